/* vigil's JSON, as docs/json.md describes it. Records are parsed one at a time, so that a text that ends
 * early loses only its last one, and those of several processes may be interleaved. */
#include <json-c/json.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/read.h"

#define WHITE_SPACE " \t\r\n"

struct reader {
    struct merged *merged;
    const char *path, *text, *next, *end;
    const char *problem;
    json_tokener *tokener;
    bool is_report;
    ARRAY(struct process) processes;
    struct map positions; /* a pid plus 1, to its latest position in `processes` plus 1 */
};

/* These take anything, and treat a member of the wrong type as missing. */
static json_object *member(const json_object *object, const char *key, json_type type)
{
    json_object *value = json_object_object_get(object, key);
    return json_object_is_type(value, type) ? value : NULL;
}

static const char *string_member(const json_object *object, const char *key)
{
    return intern_string(json_object_get_string(member(object, key, json_type_string)));
}

static uint64_t number_member(const json_object *object, const char *key)
{
    return MAX(json_object_get_int64(member(object, key, json_type_int)), 0);
}

static json_object *element(const json_object *object, const char *key, size_t index)
{
    json_object *array = member(object, key, json_type_array);
    return array ? json_object_array_get_idx(array, index) : NULL;
}

static void read_stack(struct section *section, const json_object *holder)
{
    const json_object *frame;
    for (size_t i = 0; (frame = element(holder, "stack", i)); i++) {
        const char *address = string_member(frame, "address");
        ARRAY_PUSH(&section->frames, (struct frame){
                                         .address = address ? strtoull(address, NULL, 16) : 0,
                                         .object = string_member(frame, "object"),
                                         .function = string_member(frame, "function"),
                                         .directory = string_member(frame, "directory"),
                                         .file = string_member(frame, "file"),
                                         .line = number_member(frame, "line"),
                                     });
    }
}

static void add_section(struct error *error, const char *text, const json_object *holder)
{
    read_stack(error_add_section(error, text ? text : ""), holder);
}

static void read_site(struct merged *merged, const json_object *record)
{
    const json_object *bytes = member(record, "bytes", json_type_object);
    const json_object *blocks = member(record, "blocks", json_type_object);
    struct site site = {
        .stack.text = intern_string(""),
        .most_bytes = number_member(bytes, "most"),
        .bytes_at_peak = number_member(bytes, "at_peak"),
        .bytes_at_exit = number_member(bytes, "at_exit"),
        .allocations = number_member(blocks, "allocated"),
        .temporaries = number_member(blocks, "temporary"),
    };
    read_stack(&site.stack, record);
    ARRAY_PUSH(&merged->sites, site);
}

static void read_retained(struct merged *merged, const json_object *record)
{
    const char *type = string_member(record, "class"), *path = string_member(record, "path");
    struct retained retained = {.stack.text = type ? type : intern_string("objects"),
                                .path = path ? path : intern_string("the collector's heap"),
                                .bytes = number_member(record, "bytes"),
                                .objects = number_member(record, "objects")};
    read_stack(&retained.stack, record);
    ARRAY_PUSH(&merged->retained, retained);
}

static void read_error(struct process *process, const json_object *record)
{
    const char *kind = string_member(record, "kind");
    struct error *error = process_add_error(process, kind ? kind : UNKNOWN_KIND);
    error->leaked_bytes = number_member(record, "leaked_bytes");
    process_number_error(process, number_member(record, "id"));
    add_section(error, string_member(record, "what"), record);
    const json_object *note;
    for (size_t i = 0; (note = element(record, "notes", i)); i++)
        add_section(error, string_member(note, "text"), note);
}

static void read_fatal_signal(struct process *process, const json_object *record)
{
    const char *name = string_member(record, "name"), *event = string_member(record, "event");
    struct error *error = process_add_error(process, FATAL_SIGNAL_KIND);
    add_section(error, fatal_signal_headline(name ? name : "a signal"), record);
    if (event)
        error_add_section(error, event);
}

static void read_command(struct process *process, const json_object *record)
{
    process->is_profile = string_member(record, "tool") == intern_string("massif");
    json_object *word;
    for (size_t i = 0; (word = element(record, "command", i)); i++)
        process_add_word(process, json_object_get_string(word));
}

static void read_summary(struct process *process, const json_object *record)
{
    const json_object *pair;
    for (size_t i = 0; (pair = element(record, "counts", i)); i++)
        process_set_count(process, number_member(pair, "id"), number_member(pair, "count"));
    process->finished = true;
}

static void read_record(struct reader *reader, const json_object *record)
{
    static const struct {
        const char *type;
        void (*read)(struct process *, const json_object *);
    } types[] = {
        {"process", read_command},
        {"error", read_error},
        {"fatal_signal", read_fatal_signal},
        {"summary", read_summary},
    };
    const char *type = string_member(record, "type");
    uint64_t pid = number_member(record, "pid");
    if (type == intern_string("site"))
        read_site(reader->merged, record);
    if (type == intern_string("retained"))
        read_retained(reader->merged, record);
    for (size_t i = 0; type && i < COUNT_OF(types); i++) {
        if (strcmp(type, types[i].type) != 0)
            continue;
        if (types[i].read == read_command || !map_get(&reader->positions, pid + 1)) {
            ARRAY_PUSH(&reader->processes, (struct process){.path = reader->path, .pid = pid});
            map_put(&reader->positions, pid + 1, reader->processes.count);
        }
        types[i].read(&reader->processes.items[map_get(&reader->positions, pid + 1) - 1], record);
    }
}

/* The next value, for the caller to release. Where there is none, the reading ends. */
static json_object *parse_value(struct reader *reader)
{
    json_tokener_reset(reader->tokener);
    json_object *value =
        json_tokener_parse_ex(reader->tokener, reader->next, MIN(reader->end - reader->next, INT_MAX));
    enum json_tokener_error status = json_tokener_get_error(reader->tokener);
    reader->next += json_tokener_get_parse_end(reader->tokener);
    if (status != json_tokener_success && status != json_tokener_continue)
        reader->problem = damage_at(reader->text, reader->next, json_tokener_error_desc(status));
    if (status != json_tokener_success)
        reader->next = reader->end;
    return value;
}

/* A member of the outermost object. It stops at the opening of the list of records. */
static void read_member(struct reader *reader)
{
    json_object *key = parse_value(reader);
    const char *name = key ? json_object_get_string(key) : "";
    reader->next += strspn(reader->next, WHITE_SPACE ":");
    if (*reader->next && strcmp(name, "records") != 0) {
        json_object *value = parse_value(reader);
        if (value && strcmp(name, "format") == 0)
            reader->is_report = strcmp(json_object_get_string(value), "vigil-report") == 0;
        else if (value && strcmp(name, "version") == 0 && reader->is_report &&
                 json_object_get_int(value) != 1)
            reader->problem = intern_format("format version %s is not known", json_object_get_string(value));
        json_object_put(value);
    }
    json_object_put(key);
}

const char *read_json(struct merged *merged, const char *path, const char *text)
{
    struct reader reader = {
        .merged = merged, .path = path, .text = text, .next = text, .end = text + strlen(text)};
    reader.tokener = json_tokener_new();
    INVARIANT(reader.tokener);
    /* A record follows `[` or a comma, even after the document's end: a child may outlive its parent. */
    char previous = 0;
    while (!reader.problem && *(reader.next += strspn(reader.next, WHITE_SPACE))) {
        char first = *reader.next;
        if (first == '"') {
            read_member(&reader);
        } else if (first == '{' && (previous == '[' || previous == ',')) {
            json_object *record = parse_value(&reader);
            read_record(&reader, record);
            json_object_put(record);
        } else if (strchr("{}[],", first)) {
            reader.next++;
        } else {
            reader.problem = damage_at(text, reader.next, "unexpected character");
        }
        previous = first;
    }
    json_tokener_free(reader.tokener);

    for (size_t i = 0; i < reader.processes.count; i++)
        if (!reader.processes.items[i].is_profile || reader.processes.items[i].errors.count)
            merge_process(merged, &reader.processes.items[i]);
    free(reader.processes.items);
    map_clear(&reader.positions);
    if (!reader.is_report)
        return NOT_A_REPORT;
    return reader.problem || reader.processes.count ? reader.problem
                                                    : "the report ends before its first record";
}
