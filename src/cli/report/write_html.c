/* One page that needs no other file: the scripts and styles of page/, and the data as JSON. page/page.js
 * describes the data. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/report/write.h"

#define EMBED(name, path)                                                                                    \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");                  \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses): a declarator */

EMBED(chart_script, CHART_LIBRARY "/dygraph.min.js");
EMBED(chart_style, CHART_LIBRARY "/dygraph.min.css");
EMBED(flame_script, PAGE_FOLDER "/flame.js");
EMBED(page_script, PAGE_FOLDER "/page.js");
EMBED(page_style, PAGE_FOLDER "/page.css");
EMBED(page_body, PAGE_FOLDER "/page.html");

/* What keeps the page of a huge profile small. Trees lose their smallest nodes first. */
enum { PAGE_NODES = 400000, MOST_TREE_NODES = 60000, MOST_TREES = 1000 };

struct page {
    FILE *file;
    ARRAY(const char *) strings;
    struct map positions; /* an interned string, to its position plus 1 */
};

/* Writes the position of an interned string, behind `before`. */
static void write_string(struct page *page, const char *before, const char *string)
{
    if (!map_get(&page->positions, (uintptr_t)string)) {
        ARRAY_PUSH(&page->strings, string);
        map_put(&page->positions, (uintptr_t)string, page->strings.count);
    }
    fprintf(page->file, "%s%" PRIu64, before, map_get(&page->positions, (uintptr_t)string) - 1);
}

/* No name may end the script element that holds the data. */
static void write_strings(const struct page *page)
{
    for (size_t i = 0; i < page->strings.count; i++) {
        fputs(i ? ",\"" : "\"", page->file);
        for (const char *at = page->strings.items[i]; *at; at++) {
            if (*at == '"' || *at == '\\' || *at == '<')
                fprintf(page->file, "\\u%04x", *at);
            else
                fputc(*at, page->file);
        }
        fputc('"', page->file);
    }
}

/* --- Trees. --- */

static bool is_kept(const struct tree *tree, int64_t least)
{
    return labs(tree->amount) >= least;
}

static size_t count_kept(const struct tree *tree, int64_t least)
{
    size_t count = 1;
    for (size_t i = 0; i < tree->count; i++)
        if (is_kept(&tree->children[i], least))
            count += count_kept(&tree->children[i], least);
    return count;
}

static void write_nodes(struct page *page, const struct tree *tree, int64_t least, int depth)
{
    bool needs_address = tree->address && starts_with(tree->label, "???");
    write_string(page, depth ? "," : "",
                 needs_address ? intern_format("0x%" PRIX64 ": %s", tree->address, tree->label)
                               : tree->label);
    fprintf(page->file, ",%" PRId64 ",%d", tree->amount, depth);
    for (size_t i = 0; i < tree->count; i++)
        if (is_kept(&tree->children[i], least))
            write_nodes(page, &tree->children[i], least, depth + 1);
}

static void write_tree(struct page *page, const struct tree *tree, size_t nodes)
{
    /* The least amount that fits, to within a factor of two. */
    int low = 0, high = 62;
    while (low < high) {
        int middle = low ? (low + high) / 2 : 0;
        if (count_kept(tree, 1L << middle) > nodes)
            low = middle + 1;
        else
            high = middle;
    }
    fputc('[', page->file);
    write_nodes(page, tree, 1L << low, 0);
    fputc(']', page->file);
}

/* --- The data. --- */

static void write_profile(struct page *page, const struct heap_profile *profile, size_t nodes)
{
    const struct snapshot *first = profile->snapshots.items, *end = first + profile->snapshots.count;
    write_string(page, "{\"path\":", profile->path);
    write_string(page, ",\"command\":", profile->command);
    write_string(page, ",\"unit\":", profile->time_unit);
    fprintf(page->file, ",\"peak\":{\"total\":%" PRIu64, snapshot_total(&profile->peak));
    if (profile->description)
        fprintf(page->file, ",\"number\":%" PRIu64 ",\"time\":%" PRIu64, profile->peak.number,
                profile->peak.time);
    if (profile->peak.kind != SNAPSHOT_EMPTY) {
        fputs(",\"tree\":", page->file);
        write_tree(page, &profile->peak.tree, MIN(nodes / 4, MOST_TREE_NODES));
    }
    size_t trees = 0, seen = 0;
    for (const struct snapshot *snapshot = first; snapshot < end; snapshot++)
        trees += snapshot->kind == SNAPSHOT_DETAILED;
    size_t stride = trees / MOST_TREES + 1;
    fputs("},\"snapshots\":[", page->file);
    for (const struct snapshot *snapshot = first; snapshot < end; snapshot++) {
        fprintf(page->file, "%s[%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64,
                snapshot > first ? "," : "", snapshot->number, snapshot->time, snapshot->heap,
                snapshot->extra, snapshot->stacks);
        if (snapshot->kind == SNAPSHOT_DETAILED && snapshot->number != profile->peak.number &&
            seen++ % stride == 0) {
            fputc(',', page->file);
            write_tree(page, &snapshot->tree, MIN(nodes / (trees / stride + 1), MOST_TREE_NODES));
        }
        fputc(']', page->file);
    }
    fputs("]}", page->file);
}

static void write_profiles(struct page *page, const heap_profile_list *profiles, const struct view *view)
{
    if (view->compares && profiles->count) {
        struct tree change = snapshots_subtract(chosen_snapshot(&profiles->items[0], view),
                                                chosen_snapshot(&profiles->items[1], view));
        fputs("\"difference\":", page->file);
        write_tree(page, &change, MOST_TREE_NODES);
        fputc(',', page->file);
        tree_free(&change);
    }
    fputs("\"profiles\":[", page->file);
    if (profiles->count > 1 && !view->compares) {
        struct heap_profile sum = heap_profiles_merge(profiles);
        write_profile(page, &sum, PAGE_NODES);
        fputc(',', page->file);
    }
    for (size_t i = 0; i < profiles->count; i++) {
        fputs(i ? "," : "", page->file);
        write_profile(page, &profiles->items[i], PAGE_NODES / profiles->count);
    }
    fputc(']', page->file);
}

static void write_section(struct page *page, const char *before, const struct section *section)
{
    fputs(before, page->file);
    write_string(page, "[", section->text);
    for (size_t i = 0; i < section->frames.count; i++)
        write_string(page, ",", frame_label(&section->frames.items[i]));
    fputc(']', page->file);
}

static void write_site_list(struct page *page, const struct merged *merged)
{
    fputs(",\"sites\":[", page->file);
    for (size_t i = 0; i < merged->sites.count; i++) {
        const struct site *site = &merged->sites.items[i];
        write_section(page, i ? ",[" : "[", &site->stack);
        fprintf(page->file, ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]", site->most_bytes,
                site->bytes_at_peak, site->bytes_at_exit, site->allocations, site->temporaries);
    }
    fputc(']', page->file);
}

static void write_retained(struct page *page, const struct merged *merged)
{
    fputs(",\"retained\":[", page->file);
    for (size_t i = 0; i < merged->retained.count; i++) {
        const struct retained *retained = &merged->retained.items[i];
        write_section(page, i ? ",[" : "[", &retained->stack);
        write_string(page, ",", retained->path);
        fprintf(page->file, ",%" PRIu64 ",%" PRIu64 "]", retained->bytes, retained->objects);
    }
    fputc(']', page->file);
}

static void write_errors(struct page *page, const struct merged *merged)
{
    fprintf(page->file, ",\"checked\":%zu,\"errors\":[", merged->processes.count);
    for (size_t i = 0; i < merged->errors.count; i++) {
        const struct distinct_error *distinct = &merged->errors.items[i];
        write_string(page, i ? ",{\"kind\":" : "{\"kind\":", distinct->error.kind);
        fprintf(page->file, ",\"count\":%" PRIu64 ",\"processes\":%zu,\"leaked\":%" PRIu64 ",\"sections\":[",
                distinct->count, distinct->hits.count, distinct->error.leaked_bytes);
        for (size_t j = 0; j < distinct->error.sections.count; j++)
            write_section(page, j ? "," : "", &distinct->error.sections.items[j]);
        fputs("]}", page->file);
    }
    fputc(']', page->file);
}

static void write_call_tree(struct page *page, struct call_profile profiles[2], size_t event, size_t nodes)
{
    struct tree trees[2] = {0};
    size_t count = profiles[1].parts ? 2 : 1;
    for (size_t i = 0; i < count; i++)
        trees[i] = call_profile_tree(&profiles[count - 1 - i], event);
    struct tree sum = tree_sum((const struct tree *[]){&trees[0], &trees[1]}, count, 1);
    write_tree(page, &sum, nodes);
    tree_free(&sum);
    tree_free(&trees[0]);
    tree_free(&trees[1]);
}

static void write_calls(struct page *page, struct call_profile profiles[2], const struct call_view *view)
{
    write_string(page, ",\"calls\":{\"command\":", profiles->command ? profiles->command : profiles->path);
    fprintf(page->file, ",\"isDifference\":%d,\"events\":[", profiles[1].parts > 0);
    for (size_t i = 0; i < view->shown_count; i++) {
        write_string(page, i ? ",[" : "[", profiles->events[view->shown[i]]);
        fputc(',', page->file);
        write_call_tree(page, profiles, view->shown[i], MIN(PAGE_NODES / view->shown_count, MOST_TREE_NODES));
        fputc(']', page->file);
    }
    fputs("],\"functions\":[", page->file);
    for (size_t n = 0; n < profiles->functions.count && !profiles[1].parts; n++) {
        const struct function *function = profiles->functions.items[n];
        write_string(page, n ? ",[" : "[", function_label(function));
        for (const size_t *event = view->shown; event < view->shown + view->shown_count; event++)
            fprintf(page->file, ",%" PRId64 ",%" PRId64, function->self[*event], function->inclusive[*event]);
        fputc(']', page->file);
    }
    fputs("]}", page->file);
}

void write_html(FILE *file, struct merged *merged, const struct view *view)
{
    struct page page = {.file = file};
    fprintf(file, "%s<style>%s\n%s</style>\n<script id=\"data\" type=\"application/json\">{", page_body,
            chart_style, page_style);
    write_profiles(&page, &merged->heap_profiles, view);
    if (merged->call_profiles->parts)
        write_calls(&page, merged->call_profiles, &view->calls);
    write_site_list(&page, merged);
    write_retained(&page, merged);
    write_errors(&page, merged);
    fputs(",\"strings\":[", file);
    write_strings(&page);
    fprintf(file, "]}</script>\n<script>%s</script>\n<script>%s\n%s</script>\n", chart_script, flame_script,
            page_script);
    free((void *)page.strings.items);
    map_clear(&page.positions);
}
