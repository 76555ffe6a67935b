/* Lines of the user's source files, to show at a terminal. */
#include <stdlib.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/map.h"
#include "report/system_paths.h"
#include "report/writer.h"

/* Empty if the file cannot be read. */
static const string_list *lines_of(const char *path)
{
    static struct map files;
    uint64_t key = hash_string(path) | 1;
    string_list *lines = (string_list *)map_get(&files, key);
    if (lines)
        return lines;
    lines = allocate(sizeof *lines);
    map_put(&files, key, (uint64_t)lines);
    struct stat status;
    char *rest = !stat(path, &status) && S_ISREG(status.st_mode) ? read_text_file_apart(path) : NULL;
    for (char *line; rest && (line = next_line(&rest));)
        ARRAY_PUSH(lines, trim(line));
    return lines;
}

const char *own_source_line(const struct frame *frame)
{
    if (!frame->line)
        return NULL;
    char *relative = format_string("%s/%s", frame->directory ? frame->directory : ".", frame->file);
    char *path = absolute_path(relative);
    const string_list *lines = is_system_path(path) ? NULL : lines_of(path);
    free(relative);
    free(path);
    return lines && frame->line <= lines->count ? lines->items[frame->line - 1] : NULL;
}
