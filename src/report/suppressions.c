/* Matches errors against suppressions, and writes suppressions for errors.
 *
 * Each suppression is filed under a literal: a stretch of one of its patterns that has no wildcard. An error
 * is compared only with those whose literal is in one of its frames' names, so their number hardly matters.
 */
#include "report/suppressions.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"

enum { FILTER_BITS = 22 };

/* Where Valgrind has the functions that it replaces. Files written with it name these places. */
static const char *const replacement_objects[] = {
    "/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so",
    "/usr/lib/x86_64-linux-gnu/valgrind/vgpreload_memcheck-amd64-linux.so",
    NULL,
};
static const char *const replacement_sources[] = {"vg_replace_malloc.c", "vg_replace_strmem.c", NULL};

/* Functions that Valgrind may show under another's name, or under that of a variant such as __strcpy_avx2. */
static const struct synonyms {
    const char *names[4];
    const char *portable; /* a pattern that matches in both tools */
} synonyms[] = {
    {{"memcpy", "memmove"}, "*mem*"},
    {{"memcmp", "bcmp", "__memcmpeq"}, "*cmp*"},
    {{"strchr", "index"}, "*"},
    {{"strrchr", "rindex"}, "*"},
    {{"strchrnul"}, "*strchrnul*"},
    {{"strcmp"}, "*strcmp*"},
    {{"strcpy"}, "*strcpy*"},
    {{"stpcpy"}, "*stpcpy*"},
    {{"memalign", "aligned_alloc"}, "*align*"},
    {{"free", "cfree"}, "free"},
};

struct bucket {
    struct suppression *first;
    size_t count;
    uint64_t last_search; /* that looked into it */
};

static struct map buckets; /* by the hash of a literal */
/* A bit for the hash of each start of a literal. */
static uint64_t literal_starts[(1 << FILTER_BITS) / 64];
static struct bucket unfiled;
static size_t suppression_count, search_count;

static uint64_t hash_more(uint64_t hash, char next)
{
    return hash_word(hash + (unsigned char)next) | 1;
}

static const struct synonyms *synonyms_of(const char *name)
{
    for (const struct synonyms *group = synonyms; group < synonyms + COUNT_OF(synonyms); group++)
        for (const char *const *member = group->names; *member; member++)
            if (!strcmp(*member, name))
                return group;
    return NULL;
}

/* "memcpy" for "memcpy@@GLIBC_2.14" or "__memcpy_avx_unaligned". Otherwise the pattern itself. */
static const char *plain_name(const char *pattern)
{
    static const char *const variants[] = {"_sse", "_ssse", "_avx", "_evex", "_erms"};
    if (starts_with(pattern, "__GI_"))
        return pattern + strlen("__GI_");
    for (size_t i = 0; i < COUNT_OF(variants) && starts_with(pattern, "__"); i++) {
        const char *variant = strstr(pattern + 2, variants[i]);
        if (variant)
            return format_string("%.*s", (int)(variant - pattern - 2), pattern + 2);
    }
    return strchr(pattern, '@') ? format_string("%.*s", (int)strcspn(pattern, "@"), pattern) : pattern;
}

static bool matches_any(const char *pattern, const char *const *names)
{
    while (*names)
        if (pattern_matches(pattern, *names++))
            return true;
    return false;
}

/* Valgrind refuses clone3, so its threads start in clone. */
static bool starts_thread(const struct frame *frame)
{
    return frame->linkage_name &&
           (!strcmp(frame->linkage_name, "clone3") || !strcmp(frame->linkage_name, "__clone3"));
}

static bool function_matches(const struct location *location, const struct frame *frame)
{
    const char *pattern = location->pattern, *name = frame->linkage_name ? frame->linkage_name : "???";
    if (frame->is_replaced) {
        const struct synonyms *group = synonyms_of(name);
        return group ? matches_any(location->plain_name, group->names)
                     : pattern_matches(location->plain_name, name);
    }
    if (pattern_matches(pattern, name) || (starts_thread(frame) && pattern_matches(pattern, "clone")))
        return true;
    if (frame->is_inlined)
        return !strcmp(pattern, UNKNOWN_INLINED_FUNCTION);
    return *pattern == '(' && is_below_main(frame) && pattern_matches(pattern, BELOW_MAIN);
}

static bool location_matches(const struct location *location, const struct frame *frame)
{
    const char *pattern = location->pattern;
    if (location->type == LOCATION_FUNCTION)
        return function_matches(location, frame);
    if (location->type == LOCATION_OBJECT)
        return pattern_matches(pattern, frame->object ? frame->object : "???") ||
               (frame->is_replaced &&
                (strstr(pattern, "vgpreload") || matches_any(pattern, replacement_objects)));
    if (frame->is_replaced)
        return matches_any(pattern, replacement_sources);
    const char *file = frame->file ? frame->file : "???";
    return (!location->line || location->line == frame->line) &&
           (pattern_matches(pattern, file) || pattern_matches(pattern, base_name(file)));
}

/* How many frames from this one on the location takes. One that was written for the interpreter's own frame
 * takes all those that stand for it. */
static size_t frames_matched(const struct location *location, const frame_list *frames, size_t first)
{
    const struct frame *frame = &frames->items[first];
    bool matches = location_matches(location, frame);
    bool is_for_interpreter =
        frame->interpreter &&
        (location->type == LOCATION_OBJECT ? matches
                                           : location->type == LOCATION_FUNCTION && !matches &&
                                                 pattern_matches(location->pattern, frame->interpreter));
    if (!is_for_interpreter)
        return matches;
    size_t count = 1;
    while (first + count < frames->count && frame[count].interpreter)
        count++;
    return count;
}

/* The locations must match the innermost frames. As with a star in a pattern, only the latest "..." ever
 * needs to take more. */
static bool stack_matches(const struct suppression *suppression, const frame_list *frames)
{
    size_t at = 0, frame = 0, after_dots = 0, retry = 0;
    while (at < suppression->locations.count) {
        const struct location *location = &suppression->locations.items[at];
        size_t taken;
        if (location->type == LOCATION_ANY_FRAMES) {
            after_dots = ++at;
            retry = frame;
        } else if (frame < frames->count && (taken = frames_matched(location, frames, frame))) {
            at++;
            frame += taken;
        } else if (after_dots && frame < frames->count) {
            at = after_dots;
            frame = ++retry;
        } else {
            return false;
        }
    }
    return true;
}

/* Whether its literals are sure to be in a name that search_frame tries, for any frame that it matches. */
static bool has_literals(const struct location *location)
{
    const char *pattern = location->pattern;
    return location->type != LOCATION_ANY_FRAMES && location->plain_name == pattern && *pattern != '(' &&
           strcmp(pattern, UNKNOWN_INLINED_FUNCTION) != 0 && !strstr(pattern, "vgpreload");
}

static uint64_t *filter_word(uint64_t hash)
{
    return &literal_starts[hash >> (64 - FILTER_BITS) >> 6];
}

static uint64_t filter_bit(uint64_t hash)
{
    return 1UL << (hash >> (64 - FILTER_BITS)) % 64;
}

struct literal {
    const char *start;
    size_t length, filed; /* how many suppressions are under it */
};

static size_t count_filed(const char *start, size_t length)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = hash_more(hash, start[i]);
    const struct bucket *bucket = (const struct bucket *)map_get(&buckets, hash);
    return bucket ? bucket->count : 0;
}

/* The longest of those that are least used. */
static struct literal rarest_literal(const struct suppression *suppression)
{
    struct literal rarest = {.filed = SIZE_MAX};
    for (size_t i = 0; i < suppression->locations.count; i++) {
        const struct location *location = &suppression->locations.items[i];
        const char *at = has_literals(location) ? location->pattern : "";
        for (size_t length; (length = strcspn(at += strspn(at, "*?"), "*?")); at += length) {
            size_t filed = count_filed(at, length);
            if (filed < rarest.filed || (filed == rarest.filed && length > rarest.length))
                rarest = (struct literal){at, length, filed};
        }
    }
    return rarest;
}

static struct bucket *bucket_for(struct literal literal)
{
    if (!literal.length)
        return &unfiled;
    uint64_t hash = 0;
    for (size_t i = 0; i < literal.length; i++) {
        hash = hash_more(hash, literal.start[i]);
        *filter_word(hash) |= filter_bit(hash);
    }
    if (!literal.filed)
        map_put(&buckets, hash, (uint64_t)allocate(sizeof(struct bucket)));
    return (struct bucket *)map_get(&buckets, hash);
}

/* In older releases of Valgrind one replacement called another, and both had a frame. */
static void drop_inner_replacement(struct suppression *suppression)
{
    static const char *const pairs[][2] = {{"malloc", "realloc"}, {"memalign", "posix_memalign"}};
    struct location *first = suppression->locations.items;
    if (suppression->locations.count < 2 || first[0].type != LOCATION_FUNCTION ||
        first[1].type != LOCATION_FUNCTION)
        return;
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (!strcmp(first[0].pattern, pairs[i][0]) && !strcmp(first[1].pattern, pairs[i][1])) {
            memmove(first, first + 1, --suppression->locations.count * sizeof *first);
            return;
        }
}

void suppressions_add(struct suppression *suppression)
{
    drop_inner_replacement(suppression);
    for (size_t i = 0; i < suppression->locations.count; i++) {
        struct location *location = &suppression->locations.items[i];
        location->plain_name =
            location->type == LOCATION_FUNCTION ? plain_name(location->pattern) : location->pattern;
    }
    struct bucket *bucket = bucket_for(rarest_literal(suppression));
    suppression->order = ++suppression_count;
    suppression->next = bucket->first;
    bucket->first = suppression;
    bucket->count++;
}

struct search {
    const struct suppression_subject *subject;
    frame_list frames;
    struct suppression *found;
};

static void search_bucket(struct search *search, struct bucket *bucket)
{
    if (!bucket || bucket->last_search == search_count)
        return;
    bucket->last_search = search_count;
    const struct suppression_subject *subject = search->subject;
    for (struct suppression *each = bucket->first;
         each && (!search->found || each->order > search->found->order); each = each->next)
        if (!strcmp(each->kind, subject->kind) &&
            (subject->leak_kind < 0 || each->leak_kinds >> subject->leak_kind & 1) &&
            (!each->extra || pattern_matches(each->extra, subject->extra ? subject->extra : "")) &&
            stack_matches(each, &search->frames))
            search->found = each;
}

static void search_under(struct search *search, const char *name)
{
    for (; name && *name; name++) {
        uint64_t hash = 0;
        for (const char *at = name; *at; at++) {
            hash = hash_more(hash, *at);
            if (!(*filter_word(hash) & filter_bit(hash)))
                break;
            search_bucket(search, (struct bucket *)map_get(&buckets, hash));
        }
    }
}

static void search_under_each(struct search *search, const char *const *names)
{
    while (*names)
        search_under(search, *names++);
}

static void search_frame(struct search *search, const struct frame *frame)
{
    search_under(search, frame->linkage_name);
    search_under(search, frame->interpreter);
    search_under(search, frame->object);
    search_under(search, frame->file);
    if (starts_thread(frame))
        search_under(search, "clone");
    if (!frame->is_replaced)
        return;
    search_under_each(search, replacement_objects);
    search_under_each(search, replacement_sources);
    const struct synonyms *group = synonyms_of(frame->linkage_name);
    if (group)
        search_under_each(search, group->names);
}

struct suppression *suppressions_find(const struct suppression_subject *subject)
{
    suppressions_read(true);
    if (!suppression_count)
        return NULL;
    struct search search = {subject, stack_whole(subject->stack), NULL};
    search_count++;
    search_bucket(&search, &unfiled);
    for (size_t i = 0; i < search.frames.count; i++)
        search_frame(&search, &search.frames.items[i]);
    free(search.frames.items);
    return search.found;
}

static struct location location_of(const struct frame *frame)
{
    const struct synonyms *group = frame->is_replaced ? synonyms_of(frame->linkage_name) : NULL;
    if (group)
        return (struct location){.type = LOCATION_FUNCTION, .pattern = group->portable};
    if (starts_thread(frame))
        return (struct location){.type = LOCATION_FUNCTION, .pattern = "*clone*"};
    if (frame->linkage_name)
        return (struct location){.type = LOCATION_FUNCTION, .pattern = frame->linkage_name};
    return (struct location){.type = LOCATION_OBJECT, .pattern = frame->object ? frame->object : "*"};
}

struct generated suppression_generate(const struct suppression_subject *subject)
{
    struct generated generated = {.kind = format_string("%s:%s", subject->tool, subject->kind)};
    if (subject->leak_kind >= 0)
        generated.extra = format_string("match-leak-kinds: %s", leak_kind_names[subject->leak_kind]);
    else if (subject->extra)
        generated.extra = copy_string(subject->extra);
    frame_list frames = stack_shown_of(subject->stack);
    for (size_t i = 0; i < frames.count; i++) {
        ARRAY_PUSH(&generated.locations, location_of(&frames.items[i]));
        /* Cycles that were merged may have been anywhere. */
        if (options.merge_recursive_frames && !frames.items[i].is_inlined && i + 1 < frames.count)
            ARRAY_PUSH(&generated.locations,
                       (struct location){.type = LOCATION_ANY_FRAMES, .pattern = "..."});
    }
    if (!frames.count)
        ARRAY_PUSH(&generated.locations, (struct location){.type = LOCATION_OBJECT, .pattern = "*"});
    free(frames.items);

    struct text text = {0};
    text_format(&text, "{\n   <" GENERATED_NAME ">\n   %s\n", generated.kind);
    if (generated.extra)
        text_format(&text, "   %s\n", generated.extra);
    for (size_t i = 0; i < generated.locations.count; i++) {
        const struct location *location = &generated.locations.items[i];
        const char *prefix = location->type == LOCATION_FUNCTION ? "fun:"
                             : location->type == LOCATION_OBJECT ? "obj:"
                                                                 : "";
        text_format(&text, "   %s%s\n", prefix, location->pattern);
    }
    text_add(&text, "}\n");
    generated.text = text.chars;
    return generated;
}

void generated_free(struct generated *generated)
{
    free(generated->kind);
    free(generated->extra);
    free(generated->locations.items);
    free(generated->text);
}
