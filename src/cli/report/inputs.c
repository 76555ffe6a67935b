#include "cli/report/inputs.h"

#include <err.h>
#include <errno.h>
#include <fts.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <wchar.h>

#include "cli/report/read.h"
#include "cli/report/settings.h"

/* Valgrind copies names into its XML byte for byte, whatever their encoding. */
static void make_valid_text(char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = bytes[i];
        wchar_t character = byte;
        size_t size = byte < 0x80 ? 1 : mbrtowc(&character, bytes + i, length - i, &(mbstate_t){0});
        bool control = byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
        if (control || size > 4 || character > 0x10ffff || (character | 1) == 0xffff)
            bytes[i] = '?';
        else
            i += size - 1;
    }
}

const char *printable_path(const char *path)
{
    char *copy = strdupa(path);
    make_valid_text(copy, strlen(copy));
    return intern_string(copy);
}

/* NULL, or what is wrong with the stream. */
static const char *read_stream(struct merged *merged, const char *path, FILE *file)
{
    static struct text text;
    static char chunk[1 << 16];
    text.length = 0;
    for (size_t length; (length = fread(chunk, 1, sizeof chunk, file));)
        text_add_bytes(&text, chunk, length);
    if (ferror(file))
        return strerror(errno);
    if (!text.length)
        return "the file is empty";
    make_valid_text(text.chars, text.length);
    const char *start = text.chars + (starts_with(text.chars, "\xef\xbb\xbf") ? 3 : 0);
    if (start[strspn(start, " \t\r\n")] == '{')
        return read_json(merged, printable_path(path), start);
    if (is_callgrind_file(start))
        return read_callgrind(&merged->call_profiles[merged->reads_second], printable_path(path), start);
    /* Second, since a file of Cachegrind's starts as Massif's do. */
    if (is_massif_file(start))
        return read_massif(merged, printable_path(path), start);
    if (strstr(start, XML_ROOT))
        return read_xml(merged, printable_path(path), start);
    return NOT_A_REPORT;
}

/* A file counts once, however many times it is named. */
static bool is_new(const struct stat *status)
{
    static struct map seen;
    uint64_t key = (uintptr_t)intern_format("%lx %lx", status->st_dev, status->st_ino);
    bool known = map_get(&seen, key);
    map_put(&seen, key, 1);
    return !known;
}

const char *read_file(struct merged *merged, const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return strerror(errno);
    const char *problem = read_stream(merged, path, file);
    fclose(file);
    return problem;
}

static bool has_report_suffix(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return starts_with(name, "massif.out.") || starts_with(name, "callgrind.out.") ||
           starts_with(name, "cachegrind.out.") ||
           (suffix && (strcmp(suffix, ".xml") == 0 || strcmp(suffix, ".json") == 0));
}

static int compare_entries(const FTSENT **left, const FTSENT **right)
{
    return strverscmp((*left)->fts_name, (*right)->fts_name);
}

/* Returns whether there was no problem. */
static bool complain(const char *path, const char *problem)
{
    if (problem)
        warnx("%s: %s", printable_path(path), problem);
    return !problem;
}

/* Reads all that it can, and returns whether that was everything. */
static bool read_argument(struct merged *merged, char *path, bool allows_repeats)
{
    if (strcmp(path, "-") == 0)
        return complain(path, read_stream(merged, path, stdin));
    FTS *walk = fts_open((char *[]){path, NULL}, FTS_LOGICAL, compare_entries);
    if (!walk)
        return complain(path, strerror(errno));
    bool complete = true, found = false;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        int type = entry->fts_info;
        bool unreadable = type == FTS_DNR || type == FTS_ERR || type == FTS_NS;
        bool folder = type == FTS_D || type == FTS_DP || type == FTS_DC;
        bool wanted = entry->fts_level == FTS_ROOTLEVEL || has_report_suffix(entry->fts_name);
        if (folder || (!wanted && !unreadable))
            continue;
        found = true;
        if (unreadable)
            complete &= complain(entry->fts_path, strerror(entry->fts_errno));
        else if (allows_repeats || is_new(entry->fts_statp))
            complete &= complain(entry->fts_path, read_file(merged, entry->fts_path));
    }
    fts_close(walk);
    return complain(path, found ? NULL : "the folder holds no .xml or .json file, and no profile") &&
           complete;
}

/* With no file named, callgrind_annotate takes the first profile in the current folder. */
bool read_arguments(struct merged *merged, char **paths, bool compares)
{
    static glob_t found;
    if (!*paths && glob("callgrind.out*", 0, NULL, &found))
        errx(1, "no profile was named, and there is no callgrind.out.* here");
    if (is_annotate())
        return read_argument(merged, *paths ? *paths : *found.gl_pathv, false);
    bool complete = true;
    for (; *paths; paths++) {
        merged->reads_second = compares && merged->call_profiles->parts;
        if (merged->call_profiles[1].parts)
            errx(1, "--diff needs two profiles or folders, not more");
        complete &= read_argument(merged, *paths, compares);
    }
    return complete;
}
