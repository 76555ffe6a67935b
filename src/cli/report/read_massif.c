/* Massif's file format: a header, then snapshots, each a fixed series of fields and perhaps a tree. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/read.h"

struct reader {
    const char *text, *next, *text_end;
    const char *line, *end; /* the current line, trimmed; empty at the end of the text */
    const char *problem;
};

static void advance(struct reader *reader)
{
    do {
        const char *line = reader->next;
        while (isspace((unsigned char)*line))
            line++;
        reader->line = line;
        reader->end = reader->next = line + strcspn(line, "\r\n");
    } while (*reader->line == '#');
    while (reader->end > reader->line && isspace((unsigned char)reader->end[-1]))
        reader->end--;
}

/* Returns false. */
static bool expected(struct reader *reader, const char *what)
{
    bool is_cut = !*reader->next;
    const char *position = MIN(reader->line, reader->text_end - 1);
    reader->problem =
        damage_at(reader->text, position,
                  intern_format("%s %s", is_cut ? "the file is cut off before" : "expected", what));
    return false;
}

/* Moves `*at` past the number. */
static bool parse_number(const char **at, uint64_t *number)
{
    /* Sums of many such numbers still fit. */
    enum { BITS = 56 };
    while (**at == ' ' || **at == '\t')
        ++*at;
    const char *start = *at;
    for (*number = 0; isdigit((unsigned char)**at) && !(*number >> BITS); ++*at)
        *number = *number * 10 + (**at - '0');
    return *at > start && !(*number >> BITS);
}

static const char *intern_rest(const struct reader *reader, const char *at)
{
    while (at < reader->end && isspace((unsigned char)*at))
        at++;
    return intern(at, reader->end - at);
}

static bool read_string(struct reader *reader, const char *key, const char **value)
{
    if (!starts_with(reader->line, key))
        return expected(reader, intern_format("\"%s\"", key));
    *value = intern_rest(reader, reader->line + strlen(key));
    advance(reader);
    return true;
}

static bool read_number(struct reader *reader, const char *key, uint64_t *value)
{
    const char *at = starts_with(reader->line, key) ? reader->line + strlen(key) : NULL;
    if (!at || !parse_number(&at, value) || at != reader->end)
        return expected(reader, intern_format("\"%s\" and a number", key));
    advance(reader);
    return true;
}

static bool read_tree(struct reader *reader, struct tree *tree, int depth)
{
    const char *at = reader->line + 1;
    uint64_t children, bytes;
    if (*reader->line != 'n' || !parse_number(&at, &children) || *at++ != ':' || !parse_number(&at, &bytes))
        return expected(reader, "a node of the tree, such as \"n0: 16 0x4011: main (a.c:1)\"");
    if (!*reader->next && !strchr(")?.", reader->end[-1]))
        return expected(reader, "the end of the line");
    if (depth > TREE_DEPTH_LIMIT)
        return expected(reader, intern_format("a tree of at most %d levels", TREE_DEPTH_LIMIT));
    char *colon = NULL;
    uint64_t address = starts_with(at, " 0x") ? strtoull(at, &colon, 16) : 0;
    bool has_address = colon && *colon == ':';
    *tree = (struct tree){intern_rest(reader, has_address ? colon + 1 : at), address, (int64_t)bytes,
                          .has_address = has_address};
    advance(reader);
    /* The stated number is not trusted with memory. */
    for (size_t room = 0; tree->count < children;) {
        if (tree->count == room) {
            room = MIN(children, 2 * room + 8);
            tree->children = reallocate(tree->children, room * sizeof *tree->children);
        }
        struct tree *child = &tree->children[tree->count++];
        *child = (struct tree){0};
        if (!read_tree(reader, child, depth + 1))
            return false;
    }
    return true;
}

/* A snapshot whose tree is damaged keeps its figures. */
static bool read_snapshot(struct reader *reader, struct heap_profile *profile)
{
    static const char *const kinds[] = {"heap_tree=empty", "heap_tree=detailed", "heap_tree=peak"};
    struct snapshot snapshot = {0};
    if (!read_number(reader, "snapshot=", &snapshot.number) ||
        !read_number(reader, "time=", &snapshot.time) ||
        !read_number(reader, "mem_heap_B=", &snapshot.heap) ||
        !read_number(reader, "mem_heap_extra_B=", &snapshot.extra) ||
        !read_number(reader, "mem_stacks_B=", &snapshot.stacks))
        return false;
    while (snapshot.kind < COUNT_OF(kinds) &&
           strcmp(intern_rest(reader, reader->line), kinds[snapshot.kind]) != 0)
        snapshot.kind++;
    bool is_whole =
        snapshot.kind < COUNT_OF(kinds) || expected(reader, "\"heap_tree=\" and empty, detailed or peak");
    advance(reader);
    is_whole = is_whole && (snapshot.kind == SNAPSHOT_EMPTY || read_tree(reader, &snapshot.tree, 0));
    if (!is_whole) {
        tree_free(&snapshot.tree);
        snapshot.kind = SNAPSHOT_EMPTY;
    }
    ARRAY_PUSH(&profile->snapshots, snapshot);
    return is_whole;
}

static bool is_at_header(const struct reader *reader)
{
    return starts_with(reader->line, "desc:") || starts_with(reader->line, "cmd:");
}

static void read_profile(struct reader *reader, struct heap_profile *profile)
{
    for (const char *more; starts_with(reader->line, "desc:") && read_string(reader, "desc:", &more);)
        profile->description =
            *profile->description ? intern_format("%s %s", profile->description, more) : more;
    if (read_string(reader, "cmd:", &profile->command) &&
        read_string(reader, "time_unit:", &profile->time_unit))
        while (read_snapshot(reader, profile) && *reader->line && !is_at_header(reader))
            continue;
}

bool is_massif_file(const char *text)
{
    struct reader reader = {.next = text};
    advance(&reader);
    return is_at_header(&reader);
}

const char *read_massif(struct merged *merged, const char *path, const char *text)
{
    struct reader reader = {.text = text, .next = text, .text_end = text + strlen(text)};
    for (advance(&reader); *reader.line && !reader.problem;) {
        struct heap_profile profile = {.path = path, .description = ""};
        read_profile(&reader, &profile);
        if (profile.snapshots.count) {
            heap_profile_find_peak(&profile);
            ARRAY_PUSH(&merged->heap_profiles, profile);
        }
    }
    return reader.problem;
}
