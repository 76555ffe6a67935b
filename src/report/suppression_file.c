/* Reads suppression files in Valgrind's format. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "base/option_table.h"
#include "report/suppressions.h"

/* Addr and Value take a size. */
static const char kinds[] =
    "Cond|Jump|Param|Free|Overlap|Leak|User|CoreMem|Mempool|FishyValue|ReallocZero|"
    "BadAlign|BadSize|UnsafeZeroSize|SizeMismatch|AlignMismatch|FdBadClose|FdNotClosed|FdBadUse|Delegate";

struct reader {
    const char *path;
    char *rest;
    unsigned line;
};

static _Noreturn PRINTF_LIKE(2) void refuse(const struct reader *reader, const char *format, ...)
{
    struct text cause = {0};
    TEXT_FORMAT_REST(&cause, format);
    fatal(1, "%s:%u: bad suppression: %s", reader->path, reader->line, cause.chars);
}

/* The next line that is neither blank nor a comment, trimmed; NULL at the end. */
static char *next(struct reader *reader)
{
    for (char *line; (line = next_line(&reader->rest));) {
        reader->line++;
        line = trim(line);
        if (*line && *line != '#')
            return line;
    }
    return NULL;
}

static char *next_inside(struct reader *reader)
{
    char *line = next(reader);
    if (!line)
        refuse(reader, "the file ends before its '}'");
    if (!strcmp(line, "{"))
        refuse(reader, "'{' before the '}' of the one above");
    return line;
}

static bool is_sized(const char *kind, const char *prefix)
{
    if (!starts_with(kind, prefix))
        return false;
    const char *digits = kind + strlen(prefix);
    return *digits && !digits[strspn(digits, "0123456789")];
}

/* Reads "Tool,Tool:Kind". NULL if it is meant for other tools. */
static const char *read_kind(struct reader *reader)
{
    char *line = next_inside(reader), *colon = strchr(line, ':');
    if (!colon || starts_with(line, "fun:") || starts_with(line, "obj:") || starts_with(line, "src:"))
        refuse(reader, "expected a name and then a line such as Memcheck:Leak, not '%.60s'", line);
    *colon = '\0';
    bool is_ours = false, has_known_kinds = false;
    while (line) {
        const char *tool = trim(strsep(&line, ","));
        has_known_kinds |= !strcasecmp(tool, "Memcheck") || !strcasecmp(tool, "CoreError");
        is_ours |= has_known_kinds || !strcasecmp(tool, options.tool);
    }
    const char *kind = trim(colon + 1);
    if (has_known_kinds && option_choice(kinds, kind) < 0 && !is_sized(kind, "Addr") &&
        !is_sized(kind, "Value"))
        refuse(reader, "there is no kind of error '%.60s'", kind);
    return !is_ours ? NULL : !strcmp(kind, "Value0") ? "Cond" : kind;
}

static bool parse_location(char *line, struct location *location)
{
    *location = (struct location){.type = LOCATION_ANY_FRAMES};
    if (starts_with(line, "fun:"))
        location->type = LOCATION_FUNCTION;
    else if (starts_with(line, "obj:"))
        location->type = LOCATION_OBJECT;
    else if (starts_with(line, "src:"))
        location->type = LOCATION_SOURCE;
    else
        return !strcmp(line, "...");
    char *pattern = trim(line + strlen("fun:")), *colon = strrchr(pattern, ':');
    if (location->type == LOCATION_SOURCE && colon && isdigit((unsigned char)colon[1])) {
        location->line = strtoul(colon + 1, NULL, 10);
        *colon = '\0';
    }
    location->pattern = pattern;
    return true;
}

/* Files from before Valgrind 3.22 name every element of a vector at once, as in writev(vector[...]). */
static void match_any_index(char *parameter)
{
    char *dots = strstr(parameter, "[...]");
    if (dots)
        memset(dots + 1, '*', strlen("..."));
}

static void read_extra_line(struct reader *reader, struct suppression *suppression, char *line)
{
    static const char leak_kinds[] = "match-leak-kinds:";
    if (!strcmp(suppression->kind, "Leak") && starts_with(line, leak_kinds)) {
        if (!options_parse_set(line + strlen(leak_kinds), leak_kind_names, &suppression->leak_kinds))
            refuse(reader, "%s takes all, none, or a list of definite,indirect,possible,reachable",
                   leak_kinds);
    } else if (option_choice("Param|FishyValue", suppression->kind) >= 0 && !suppression->extra) {
        match_any_index(line);
        suppression->extra = line;
    } else {
        refuse(reader, "expected fun:, obj:, src:, '...' or '}', not '%.60s'", line);
    }
}

static void read_body(struct reader *reader, struct suppression *suppression)
{
    bool names_a_frame = false;
    for (char *line; strcmp(line = next_inside(reader), "}") != 0;) {
        struct location location;
        if (parse_location(line, &location)) {
            if (!suppression->extra && !strcmp(suppression->kind, "Param"))
                refuse(reader, "Memcheck:Param needs a line that names the parameter, such as write(buf)");
            ARRAY_PUSH(&suppression->locations, location);
            names_a_frame |= location.type != LOCATION_ANY_FRAMES;
        } else if (!suppression->locations.count) {
            read_extra_line(reader, suppression, line);
        } else {
            refuse(reader, "expected fun:, obj:, src:, '...' or '}', not '%.60s'", line);
        }
    }
    if (!names_a_frame)
        refuse(reader, "it needs at least one fun:, obj: or src: line");
}

static void read_suppression(struct reader *reader)
{
    const char *name = next_inside(reader);
    if (!strcmp(name, "}"))
        refuse(reader, "it is empty");
    unsigned line = reader->line;
    const char *kind = read_kind(reader);
    if (!kind) {
        while (strcmp(next_inside(reader), "}") != 0)
            continue;
        return;
    }
    struct suppression *suppression = allocate(sizeof *suppression);
    *suppression = (struct suppression){
        .name = name, .file = reader->path, .line = line, .kind = kind, .leak_kinds = ~0U};
    read_body(reader, suppression);
    suppressions_add(suppression);
}

void suppressions_read(bool guest_is_running)
{
    static size_t files_read;
    while (files_read < options.suppressions.count) {
        struct reader reader = {.path = options.suppressions.items[files_read++]};
        reader.rest = guest_is_running ? read_text_file_apart(reader.path) : read_text_file(reader.path);
        if (!reader.rest)
            fatal(1, "cannot read the suppressions file %s: %s", reader.path,
                  errno == EILSEQ ? "it is not text" : strerror(errno));
        for (const char *line; (line = next(&reader));) {
            if (strcmp(line, "{") != 0)
                refuse(&reader, "expected '{' on a line of its own, not '%.60s'", line);
            read_suppression(&reader);
        }
    }
}
