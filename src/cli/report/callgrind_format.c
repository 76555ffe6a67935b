/* Reads and writes Callgrind's format, of which Cachegrind's is a subset. Instructions and jumps are left
 * out. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/call_profile.h"

enum name_kind { OBJECT, FILE_NAME, FUNCTION, NAME_KINDS };
enum { MOST_POSITIONS = 3 };

struct reader {
    struct call_profile *profile;
    struct map names[NAME_KINDS]; /* by number + 1 */
    const char *current[NAME_KINDS], *called[NAME_KINDS];
    struct function *function;
    size_t position_count, line_column;
    uint64_t positions[MOST_POSITIONS];
    bool has_events, is_call, owes_totals, is_from_profiler;
    uint64_t calls;
};

bool is_callgrind_file(const char *text)
{
    enum { HEADER_BYTES = 1 << 16 };
    size_t length = strnlen(text, HEADER_BYTES);
    return starts_with(text, "# callgrind format") || starts_with(text, "events:") ||
           (*text != '<' && memmem(text, length, "\nevents:", strlen("\nevents:")));
}

static char *skip_spaces(char *at)
{
    return at + strspn(at, " \t");
}

static bool read_number(char **at, uint64_t *number)
{
    if (!isdigit((unsigned char)**at))
        return false;
    *number = strtoul(*at, at, (*at)[1] == 'x' ? 16 : 10);
    return true;
}

/* "(3) name", "(3)" or "name". NULL for a number that has no name. */
static const char *read_name(struct reader *reader, enum name_kind kind, char *value)
{
    char *at = value + (*value == '(');
    uint64_t number;
    if (at == value || !read_number(&at, &number) || *at != ')')
        return intern_string(value);
    at = skip_spaces(at + 1);
    if (*at)
        map_put(&reader->names[kind], number + 1 ? number + 1 : 1, (uintptr_t)intern_string(at));
    return (const char *)map_get(&reader->names[kind], number + 1 ? number + 1 : 1);
}

static const char *read_costs(struct reader *reader, char *at)
{
    struct call_profile *profile = reader->profile;
    for (size_t i = 0; i < reader->position_count; i++, at = skip_spaces(at)) {
        char sign = *at;
        uint64_t number = 0;
        at += sign == '+' || sign == '-' || sign == '*';
        if (sign != '*' && !read_number(&at, &number))
            return "a position is missing";
        reader->positions[i] =
            isdigit((unsigned char)sign) ? number : reader->positions[i] + (sign == '-' ? -number : number);
    }
    int64_t cost[MOST_EVENTS];
    for (size_t i = 0; i < profile->event_count; i++, at = skip_spaces(at)) {
        bool is_negative = *at == '-';
        uint64_t number = 0;
        at += is_negative || *at == '.';
        read_number(&at, &number);
        cost[i] = (int64_t)(is_negative ? -number : number);
    }
    if (*at)
        return isdigit((unsigned char)*at) ? "there are more costs than events" : "a cost is not a number";
    if (!reader->function)
        return "costs come before any function";
    uint64_t line = reader->line_column < MOST_POSITIONS ? reader->positions[reader->line_column] : 0;
    const char *file = reader->current[FILE_NAME];
    if (!reader->is_call) {
        cost_add(profile, profile_line(profile, reader->function, file, line)->cost, cost);
        cost_add(profile, reader->function->self, cost);
        cost_add(profile, profile->totals, cost);
        return NULL;
    }
    const char **called = reader->called;
    if (!called[FUNCTION])
        return "a call has no cfn";
    struct function *callee =
        profile_function(profile, called[OBJECT] ? called[OBJECT] : reader->current[OBJECT],
                         called[FILE_NAME] ? called[FILE_NAME] : file, called[FUNCTION]);
    struct call *call = profile_call(profile, reader->function, callee, file, line);
    call->count += reader->calls;
    cost_add(profile, call->cost, cost);
    called[OBJECT] = called[FILE_NAME] = NULL;
    reader->is_call = false;
    return NULL;
}

static const char *read_specification(struct reader *reader, const char *key, char *value)
{
    static const struct {
        const char *key;
        enum name_kind kind;
    } keys[] = {{"fn", FUNCTION},  {"cfn", FUNCTION},  {"fl", FILE_NAME},  {"fi", FILE_NAME},
                {"fe", FILE_NAME}, {"cfi", FILE_NAME}, {"cfl", FILE_NAME}, {"ob", OBJECT},
                {"cob", OBJECT},   {"jfi", FILE_NAME}, {"jfn", FUNCTION}};
    if (!reader->has_events)
        return "the events line is missing";
    if (!strcmp(key, "calls")) {
        reader->is_call = true;
        return read_number(&value, &reader->calls) ? NULL : "the number of calls is missing";
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (strcmp(key, keys[i].key) != 0)
            continue;
        const char *name = read_name(reader, keys[i].kind, value);
        if (!name)
            return "a name's number is not defined";
        if (*key != 'j')
            (*key == 'c' ? reader->called : reader->current)[keys[i].kind] = name;
        if (!strcmp(key, "fn"))
            reader->function =
                profile_function(reader->profile, reader->current[OBJECT], reader->current[FILE_NAME], name);
        return NULL;
    }
    return !strcmp(key, "jump") || !strcmp(key, "jcnd") ? NULL : "not a line of a Callgrind profile";
}

static const char *read_events(struct reader *reader, char *value)
{
    struct call_profile *profile = reader->profile;
    const char *events[MOST_EVENTS];
    size_t count = 0;
    for (char *rest, *word = strtok_r(value, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest)) {
        if (count == MOST_EVENTS)
            return "there are too many events";
        events[count++] = intern_string(word);
    }
    if (!count)
        return "no event is named";
    if (profile->event_count &&
        (count != profile->event_count || memcmp(events, profile->events, count * sizeof *events) != 0))
        return intern_format("its events are not those of %s", profile->path);
    memcpy(profile->events, events, count * sizeof *events);
    profile->event_count = count;
    profile->parts++;
    reader->has_events = true;
    reader->owes_totals = reader->is_from_profiler;
    return NULL;
}

static const char *read_positions(struct reader *reader, char *value)
{
    reader->position_count = 0;
    reader->line_column = MOST_POSITIONS;
    for (char *rest, *word = strtok_r(value, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest)) {
        if (reader->position_count == MOST_POSITIONS)
            return "there are too many positions";
        if (!strcmp(word, "line"))
            reader->line_column = reader->position_count;
        reader->position_count++;
    }
    return NULL;
}

static const char *read_header(struct reader *reader, const char *key, char *value)
{
    struct call_profile *profile = reader->profile;
    if (!strcmp(key, "events"))
        return read_events(reader, value);
    if (!strcmp(key, "positions"))
        return read_positions(reader, value);
    if (!strcmp(key, "totals"))
        reader->owes_totals = false;
    if (!strcmp(key, "creator"))
        reader->is_from_profiler = starts_with(value, "callgrind-") || starts_with(value, "vigil-");
    if (profile->parts)
        return NULL;
    if (!strcmp(key, "cmd"))
        profile->command = intern_string(value);
    else if (!strcmp(key, "creator"))
        profile->creator = intern_string(value);
    else if (!strcmp(key, "desc") && *value && value[strlen(value) - 1] != ':')
        ARRAY_PUSH(&profile->descriptions, intern_string(value));
    return NULL;
}

static const char *read_line(struct reader *reader, char *line)
{
    if (!*line || *line == '#')
        return NULL;
    if (!isalpha((unsigned char)*line))
        return reader->has_events ? read_costs(reader, line) : "the events line is missing";
    char *end = line + strcspn(line, "=:"), separator = *end;
    if (!separator)
        return "not a line of a Callgrind profile";
    *end = '\0';
    return (separator == '=' ? read_specification : read_header)(reader, line, skip_spaces(end + 1));
}

const char *read_callgrind(struct call_profile *profile, const char *path, const char *text)
{
    struct reader reader = {
        .profile = profile, .position_count = 1, .current[FILE_NAME] = intern_string("???")};
    if (!profile->parts)
        profile->path = path;
    char *copy = copy_string(text), *rest = copy;
    const char *problem = NULL;
    size_t number = 0;
    for (char *line; !problem && (line = next_line(&rest)); number++)
        problem = read_line(&reader, trim(line));
    if (!problem && (!reader.has_events || reader.owes_totals))
        problem = "the profile is cut short";
    free(copy);
    for (enum name_kind kind = 0; kind < NAME_KINDS; kind++)
        map_clear(&reader.names[kind]);
    return problem ? intern_format("line %zu: %s", number, problem) : NULL;
}

/* --- Writing --- */

/* KCachegrind takes equal numbers for one function, so namesakes need a number each. */
static void write_numbered(FILE *file, const char *key, struct map *numbers, const void *thing,
                           const char *name)
{
    bool is_new = !map_get(numbers, (uintptr_t)thing);
    if (is_new)
        map_put(numbers, (uintptr_t)thing, numbers->count + 1);
    fprintf(file, "%s=(%" PRIu64 ")%s%s\n", key, map_get(numbers, (uintptr_t)thing), is_new ? " " : "",
            is_new ? name : "");
}

static void write_name(FILE *file, const char *key, struct map *numbers, const char *name)
{
    name = name ? name : intern_string("???");
    write_numbered(file, key, numbers, name, name);
}

static void write_cost(FILE *file, const struct call_profile *profile, const int64_t *cost)
{
    for (size_t i = 0; i < profile->event_count; i++)
        fprintf(file, " %" PRId64, cost[i]);
    fputc('\n', file);
}

static void write_function(FILE *file, const struct call_profile *profile, const struct function *function,
                           struct map *numbers)
{
    const char *current = function->file;
    fputc('\n', file);
    write_name(file, "ob", &numbers[OBJECT], function->object);
    write_name(file, "fl", &numbers[FILE_NAME], current);
    write_numbered(file, "fn", &numbers[FUNCTION], function, function->name);
    for (size_t i = 0; i < function->lines.count; i++) {
        const struct line_cost *line = function->lines.items[i];
        if (line->file != current)
            write_name(file, "fi", &numbers[FILE_NAME], current = line->file);
        fprintf(file, "%" PRIu64, line->line);
        write_cost(file, profile, line->cost);
    }
    for (size_t i = 0; i < function->calls.count; i++) {
        const struct call *call = function->calls.items[i];
        if (call->file != current)
            write_name(file, "fi", &numbers[FILE_NAME], current = call->file);
        write_name(file, "cob", &numbers[OBJECT], call->callee->object);
        write_name(file, "cfi", &numbers[FILE_NAME], call->callee->file);
        write_numbered(file, "cfn", &numbers[FUNCTION], call->callee, call->callee->name);
        fprintf(file, "calls=%" PRIu64 " 0\n%" PRIu64, MAX(call->count, 1), call->line);
        write_cost(file, profile, call->cost);
    }
}

void write_callgrind(FILE *file, const struct call_profile *profile)
{
    struct map numbers[NAME_KINDS] = {0};
    fprintf(file, "# callgrind format\nversion: 1\ncreator: vigil-" VIGIL_VERSION "\ncmd: %s\n",
            profile->command ? profile->command : "");
    for (size_t i = 0; i < profile->descriptions.count; i++)
        fprintf(file, "desc: %s\n", profile->descriptions.items[i]);
    fputs("positions: line\nevents:", file);
    for (size_t i = 0; i < profile->event_count; i++)
        fprintf(file, " %s", profile->events[i]);
    fputs("\nsummary:", file);
    write_cost(file, profile, profile->totals);
    for (size_t i = 0; i < profile->functions.count; i++)
        write_function(file, profile, profile->functions.items[i], numbers);
    fputs("\ntotals:", file);
    write_cost(file, profile, profile->totals);
    for (enum name_kind kind = 0; kind < NAME_KINDS; kind++)
        map_clear(&numbers[kind]);
}
