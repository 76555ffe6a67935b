/* SARIF 2.1, with a line for each result, so that only one is in memory at a time. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "cli/report/write.h"
#include "report/json.h"
#include "report/system_paths.h"

#define ROOT_NAME "SRCROOT"

/* An object with one string in it. */
static void add_wrapped(struct text *out, const char *name, const char *inner_name, const char *string)
{
    json_add(out, name, "{");
    json_add_string(out, inner_name, string);
    text_add(out, "}");
}

static void add_uri(struct text *out, const char *path)
{
    json_add(out, "uri", "\"%s", *path == '/' ? "file://" : "");
    for (; *path; path++) {
        if (isalnum((unsigned char)*path) || strchr("/-._~", *path))
            text_add_bytes(out, path, 1);
        else
            text_format(out, "%%%02X", (unsigned char)*path);
    }
    text_add(out, "\"");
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
            text_add(&path, "/");
            text_add_bytes(&path, rest, length);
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

/* The members of a location. */
static void add_place(struct text *out, const struct frame *frame, const char *root)
{
    const char *path = frame->file ? source_path(frame) : frame->object;
    if (path && *path) {
        const char *relative = below(root, path);
        json_add(out, "physicalLocation", "{\"artifactLocation\":{");
        add_uri(out, relative && *relative ? relative : path);
        json_add_string(out, "uriBaseId", relative && *relative ? ROOT_NAME : NULL);
        text_add(out, "}");
        if (frame->file && frame->line)
            json_add(out, "region", "{\"startLine\":%" PRIu64 "}", frame->line);
        text_add(out, "}");
    }
    if (frame->function) {
        json_add(out, "logicalLocations", "[{");
        json_add_string(out, "fullyQualifiedName", frame->function);
        json_add_string(out, "kind", "function");
        text_add(out, "}]");
    }
}

/* A list with the user's own frame from each of the sections `first` up to `end`. */
static void add_locations(struct text *out, const char *name, const struct error *error, size_t first,
                          size_t end, const char *root)
{
    json_add(out, name, "[");
    for (size_t i = first; i < end; i++) {
        const struct section *section = &error->sections.items[i];
        const struct frame *frame = own_frame(section, root);
        if (!frame)
            continue;
        json_add(out, NULL, "{");
        add_place(out, frame, root);
        if (i) {
            json_add(out, "id", "%zu", i);
            add_wrapped(out, "message", "text", *section->text ? section->text : "Related place");
        }
        text_add(out, "}");
    }
    text_add(out, "]");
}

static void add_stack(struct text *out, const struct section *section, const char *root)
{
    json_add(out, NULL, "{");
    if (*section->text)
        add_wrapped(out, "message", "text", section->text);
    json_add(out, "frames", "[");
    for (size_t i = 0; i < section->frames.count; i++) {
        json_add(out, NULL, "{\"location\":{");
        add_place(out, &section->frames.items[i], root);
        text_add(out, "}");
        json_add_string(out, "module", section->frames.items[i].object);
        text_add(out, "}");
    }
    text_add(out, "]}");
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

static void add_processes(struct text *out, const struct distinct_error *distinct)
{
    json_add(out, "properties", "{\"processes\":[");
    for (size_t i = 0; i < distinct->hits.count; i++) {
        const struct hit *hit = &distinct->hits.items[i];
        json_add(out, NULL, "{");
        json_add_string(out, "report", hit->process->path);
        json_add(out, "pid", "%" PRIu64, hit->process->pid);
        json_add_string(out, "command", hit->process->command.chars);
        json_add(out, "count", "%" PRIu64 "}", hit->count);
    }
    text_add(out, "]}");
}

static void add_result(struct text *out, const struct distinct_error *distinct, size_t rule, const char *root)
{
    const struct error *error = &distinct->error;
    json_add(out, NULL, "{");
    json_add_string(out, "ruleId", error->kind);
    json_add(out, "ruleIndex", "%zu", rule);
    json_add_string(out, "level", level(error->kind));
    add_wrapped(out, "message", "text", summary(error));
    add_locations(out, "locations", error, 0, 1, root);
    add_locations(out, "relatedLocations", error, 1, error->sections.count, root);
    json_add(out, "stacks", "[");
    for (size_t i = 0; i < error->sections.count; i++)
        if (error->sections.items[i].frames.count)
            add_stack(out, &error->sections.items[i], root);
    text_add(out, "]");
    json_add(out, "occurrenceCount", "%" PRIu64, distinct->count);
    json_add(out, "partialFingerprints", "{\"vigilError/v1\":\"%016" PRIx64 "\"}",
             hash_string(distinct->identity));
    add_processes(out, distinct);
    text_add(out, "}");
}

/* A rule for each kind of error. `positions` gets each kind's position plus 1. */
static void add_rules(struct text *out, const struct merged *merged, struct map *positions)
{
    json_add(out, "rules", "[");
    for (size_t i = 0, count = 0; i < merged->errors.count; i++) {
        const char *kind = merged->errors.items[i].error.kind;
        if (map_get(positions, (uintptr_t)kind))
            continue;
        map_put(positions, (uintptr_t)kind, ++count);
        json_add(out, NULL, "{");
        json_add_string(out, "id", kind);
        add_wrapped(out, "defaultConfiguration", "level", level(kind));
        text_add(out, "}");
    }
    text_add(out, "]");
}

void write_sarif(FILE *file, const struct merged *merged, const char *source_root)
{
    const char *root =
        intern_format("%s%s", source_root, source_root[strlen(source_root) - 1] == '/' ? "" : "/");
    struct text out = {0};
    struct map rules = {0};
    text_add(&out, "{\"$schema\":\"https://json.schemastore.org/sarif-2.1.0.json\",\"version\":\"2.1.0\","
                   "\"runs\":[{\"tool\":{\"driver\":{\"name\":\"vigil\",\"version\":\"" VIGIL_VERSION "\"");
    add_rules(&out, merged, &rules);
    text_add(&out, "}},\"originalUriBaseIds\":{\"" ROOT_NAME "\":{");
    add_uri(&out, root);
    fprintf(file, "%s}},\"results\":[", out.chars);
    for (size_t i = 0; i < merged->errors.count; i++) {
        const struct distinct_error *distinct = &merged->errors.items[i];
        out.length = 0;
        add_result(&out, distinct, map_get(&rules, (uintptr_t)distinct->error.kind) - 1, root);
        fprintf(file, "%s\n%s", i ? "," : "", out.chars);
    }
    fputs("\n]}]}\n", file);
    map_clear(&rules);
    text_free(&out);
}
