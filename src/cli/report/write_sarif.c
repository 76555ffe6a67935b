#include <ctype.h>
#include <inttypes.h>
#include <json-c/json.h>
#include <string.h>

#include "base/text.h"
#include "cli/report/write.h"

#define ROOT_NAME "SRCROOT"

/* The `add_` functions give `parent` a member, or an element if `key` is NULL, and return it. */
static json_object *add(json_object *parent, const char *key, json_object *value)
{
    INVARIANT(value);
    INVARIANT((key ? json_object_object_add(parent, key, value) : json_object_array_add(parent, value)) == 0);
    return value;
}

static json_object *add_object(json_object *parent, const char *key)
{
    return add(parent, key, json_object_new_object());
}

static json_object *add_array(json_object *parent, const char *key)
{
    return add(parent, key, json_object_new_array());
}

static void add_number(json_object *parent, const char *key, uint64_t number)
{
    add(parent, key, json_object_new_uint64(number));
}

static void add_string(json_object *parent, const char *key, const char *string)
{
    if (string)
        add(parent, key, json_object_new_string(string));
}

static void add_message(json_object *parent, const char *key, const char *message)
{
    add_string(add_object(parent, key), "text", message);
}

static void add_uri(json_object *parent, const char *path)
{
    struct text uri = {0};
    text_format(&uri, "%s", *path == '/' ? "file://" : "");
    for (const unsigned char *byte = (const unsigned char *)path; *byte; byte++)
        text_format(&uri, isalnum(*byte) || strchr("/-._~", *byte) ? "%c" : "%%%02X", *byte);
    add_string(parent, "uri", uri.chars);
    text_free(&uri);
}

/* The frame's source file with no `.` or `..` inside. It need not exist on this machine. */
static const char *source_path(const struct frame *frame)
{
    const char *rest = frame->file;
    if (*rest != '/' && frame->directory && *frame->directory)
        rest = intern_format("%s/%s", frame->directory, rest);
    bool absolute = *rest == '/';
    struct text path = {0};
    size_t removable = 0;
    while (*(rest += strspn(rest, "/"))) {
        size_t length = strcspn(rest, "/");
        bool parent = length == 2 && strncmp(rest, "..", 2) == 0;
        if (parent && removable) {
            path.length = (char *)memrchr(path.chars, '/', path.length) - path.chars;
            removable--;
        } else if (length != 1 || *rest != '.') {
            text_format(&path, "/%.*s", (int)length, rest);
            removable += !parent;
        }
        rest += length;
    }
    const char *result = path.length ? intern(path.chars + !absolute, path.length - !absolute) : ".";
    text_free(&path);
    return result;
}

/* NULL if the path lies elsewhere. `root` ends in a slash. */
static const char *below(const char *root, const char *path)
{
    return starts_with(path, root) ? path + strlen(root) : NULL;
}

static bool is_system_path(const char *path)
{
    static const char *const folders[] = {"/usr/lib", "/usr/include/", "/lib", "/rustc/"};
    for (size_t i = 0; path && i < COUNT_OF(folders); i++)
        if (starts_with(path, folders[i]))
            return true;
    return false;
}

/* How likely it is that the frame is in the user's own code, where an alert should be shown. */
static int ownership(const struct frame *frame, const char *root)
{
    if (frame_is_in_runtime(frame))
        return 0;
    const char *path = frame->file ? source_path(frame) : NULL;
    if (is_system_path(frame->object) || is_system_path(path))
        return 1;
    return !path ? 2 : below(root, path) ? 4 : 3;
}

static const struct frame *own_frame(const struct section *section, const char *root)
{
    const struct frame *best = NULL;
    int highest = -1;
    for (size_t i = 0; i < section->frames.count; i++) {
        int rank = ownership(&section->frames.items[i], root);
        if (rank > highest) {
            highest = rank;
            best = &section->frames.items[i];
        }
    }
    return best;
}

static json_object *add_location(json_object *parent, const char *key, const struct frame *frame,
                                 const char *root)
{
    json_object *location = add_object(parent, key);
    const char *path = frame->file ? source_path(frame) : frame->object;
    if (path && *path) {
        json_object *physical = add_object(location, "physicalLocation");
        json_object *artifact = add_object(physical, "artifactLocation");
        const char *relative = below(root, path);
        add_uri(artifact, relative && *relative ? relative : path);
        add_string(artifact, "uriBaseId", relative && *relative ? ROOT_NAME : NULL);
        if (frame->file && frame->line)
            add_number(add_object(physical, "region"), "startLine", frame->line);
    }
    if (frame->function) {
        json_object *logical = add_object(add_array(location, "logicalLocations"), NULL);
        add_string(logical, "fullyQualifiedName", frame->function);
        add_string(logical, "kind", "function");
    }
    return location;
}

static void add_stack(json_object *stacks, const struct section *section, const char *root)
{
    json_object *stack = add_object(stacks, NULL);
    if (*section->text)
        add_message(stack, "message", section->text);
    json_object *frames = add_array(stack, "frames");
    for (size_t i = 0; i < section->frames.count; i++) {
        json_object *frame = add_object(frames, NULL);
        add_location(frame, "location", &section->frames.items[i], root);
        add_string(frame, "module", section->frames.items[i].object);
    }
}

static void add_places(json_object *result, const struct error *error, const char *root)
{
    json_object *locations = add_array(result, "locations");
    json_object *related = add_array(result, "relatedLocations");
    json_object *stacks = add_array(result, "stacks");
    for (size_t i = 0; i < error->sections.count; i++) {
        const struct section *section = &error->sections.items[i];
        const struct frame *frame = own_frame(section, root);
        if (!frame)
            continue;
        add_stack(stacks, section, root);
        json_object *location = add_location(i ? related : locations, NULL, frame, root);
        if (i) {
            add_number(location, "id", i);
            add_message(location, "message", *section->text ? section->text : "Related place");
        }
    }
}

/* The headline, and what the report says of the address. */
static const char *summary(const struct error *error)
{
    const struct section *sections = error->sections.items;
    const char *headline = *sections[0].text ? sections[0].text : error->kind;
    if (error->sections.count < 2 || !*sections[1].text)
        return headline;
    return intern_format("%s. %s", headline, sections[1].text);
}

static const char *level(const char *kind)
{
    if (strcmp(kind, "Leak_StillReachable") == 0)
        return "note";
    return strcmp(kind, "Leak_PossiblyLost") == 0 || strcmp(kind, "Leak_IndirectlyLost") == 0 ? "warning"
                                                                                              : "error";
}

static void add_result(json_object *results, const struct distinct_error *distinct, size_t rule,
                       const char *root)
{
    json_object *result = add_object(results, NULL);
    add_string(result, "ruleId", distinct->error.kind);
    add_number(result, "ruleIndex", rule);
    add_string(result, "level", level(distinct->error.kind));
    add_message(result, "message", summary(&distinct->error));
    add_places(result, &distinct->error, root);
    add_number(result, "occurrenceCount", distinct->count);
    add_string(add_object(result, "partialFingerprints"), "vigilError/v1",
               intern_format("%016" PRIx64, hash_string(distinct->identity)));
    json_object *processes = add_array(add_object(result, "properties"), "processes");
    for (size_t i = 0; i < distinct->hits.count; i++) {
        const struct hit *hit = &distinct->hits.items[i];
        json_object *process = add_object(processes, NULL);
        add_string(process, "report", hit->process->path);
        add_number(process, "pid", hit->process->pid);
        add_string(process, "command", hit->process->command.chars);
        add_number(process, "count", hit->count);
    }
}

/* The position of the kind's rule, which is added if it is new. */
static size_t rule_for(json_object *rules, struct map *positions, const char *kind)
{
    if (!map_get(positions, (uintptr_t)kind)) {
        json_object *rule = add_object(rules, NULL);
        add_string(rule, "id", kind);
        add_string(add_object(rule, "defaultConfiguration"), "level", level(kind));
        map_put(positions, (uintptr_t)kind, json_object_array_length(rules));
    }
    return map_get(positions, (uintptr_t)kind) - 1;
}

void write_sarif(FILE *file, const struct merged *merged, const char *source_root)
{
    const char *root =
        intern_format("%s%s", source_root, source_root[strlen(source_root) - 1] == '/' ? "" : "/");
    json_object *log = json_object_new_object();
    add_string(log, "$schema", "https://json.schemastore.org/sarif-2.1.0.json");
    add_string(log, "version", "2.1.0");
    json_object *run = add_object(add_array(log, "runs"), NULL);
    json_object *driver = add_object(add_object(run, "tool"), "driver");
    add_string(driver, "name", "vigil");
    add_string(driver, "version", VIGIL_VERSION);
    json_object *rules = add_array(driver, "rules");
    add_uri(add_object(add_object(run, "originalUriBaseIds"), ROOT_NAME), root);

    json_object *results = add_array(run, "results");
    struct map rule_positions = {0};
    for (size_t i = 0; i < merged->errors.count; i++) {
        const struct distinct_error *distinct = &merged->errors.items[i];
        add_result(results, distinct, rule_for(rules, &rule_positions, distinct->error.kind), root);
    }
    map_clear(&rule_positions);

    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    fprintf(file, "%s\n", json_object_to_json_string_ext(log, style));
    json_object_put(log);
}
