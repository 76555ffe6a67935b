#include "tools/massif/write.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "base/map.h"
#include "report/report.h"
#include "report/stacks.h"
#include "tools/xtree.h"

static bool is_significant(uint64_t part, uint64_t whole)
{
    return (unsigned __int128)part * WHOLE_THRESHOLD >= (unsigned __int128)whole * options.threshold;
}

/* A name or a word must not end its line. */
static void end_line(struct text *out, size_t start)
{
    for (size_t at = start; at < out->length; at++)
        if (out->chars[at] == '\n' || out->chars[at] == '\r')
            out->chars[at] = ' ';
    text_add(out, "\n");
}

/* --- Trees. --- */

/* The lines for one code address, innermost first. */
struct place {
    ARRAY(char *) lines;
    bool ends_stack;
};

/* The line that calls main is not worth unpacking the C library's debug information for. */
static frame_list frames_at(code_ref ref)
{
    struct frame frame = {.address = code_ref_address(ref)};
    struct object *object = symbols_object_at(frame.address);
    frame.linkage_name = object ? symbols_function_at(object, frame.address).name : NULL;
    if (options.show_below_main || !is_below_main(&frame))
        return stack_shown(&ref, 1);
    frame.function = BELOW_MAIN;
    frame.object = object_path(object);
    frame_list frames = {0};
    ARRAY_PUSH(&frames, frame);
    return frames;
}

static const struct place *place_of(code_ref ref)
{
    static struct map places;
    struct place *place = (struct place *)map_get(&places, ~ref);
    if (place)
        return place;
    place = allocate(sizeof *place);
    map_put(&places, ~ref, (uint64_t)place);
    frame_list frames = frames_at(ref);
    for (size_t i = 0; i < frames.count; i++) {
        struct text line = {0};
        text_format(&line, "0x%lX: ", frames.items[i].address);
        report_add_frame(&line, &frames.items[i]);
        end_line(&line, 0);
        ARRAY_PUSH(&place->lines, line.chars);
        place->ends_stack = ends_shown_stack(&frames.items[i]);
    }
    free(frames.items);
    return place;
}

/* Holdings whose sites agree in their innermost `depth` frames. */
struct branch {
    struct holding *holdings;
    size_t count, depth;
    uint64_t bytes;
};
typedef ARRAY(struct branch) branch_list;

static code_ref frame_at(const struct holding *holding, size_t depth)
{
    return depth < sites[holding->site].depth ? site_frames(holding->site)[depth] : 0;
}

static int compare_frames(const void *left, const void *right, void *depth)
{
    code_ref a = frame_at(left, *(size_t *)depth), b = frame_at(right, *(size_t *)depth);
    return ORDER_OF(a, b);
}

static int compare_branches(const void *left, const void *right)
{
    const struct branch *a = left, *b = right;
    return a->bytes != b->bytes ? ORDER_OF(b->bytes, a->bytes) : a->holdings > b->holdings ? 1 : -1;
}

/* By caller, the largest first. */
static branch_list split(struct branch branch)
{
    branch_list callers = {0};
    if (branch.count > 1)
        qsort_r(branch.holdings, branch.count, sizeof *branch.holdings, compare_frames, &branch.depth);
    code_ref previous = 0;
    for (struct holding *holding = branch.holdings; branch.count--; holding++) {
        code_ref ref = frame_at(holding, branch.depth);
        if (ref != previous)
            ARRAY_PUSH(&callers, (struct branch){holding, .depth = branch.depth + 1});
        previous = ref;
        if (callers.count) {
            callers.items[callers.count - 1].count++;
            callers.items[callers.count - 1].bytes += holding->bytes;
        }
    }
    ARRAY_SORT(&callers, compare_branches);
    return callers;
}

static void add_node(struct text *out, int indent, size_t children, uint64_t bytes, const char *line)
{
    text_format(out, "%*sn%zu: %lu %s", indent, "", children, bytes, line);
}

static void add_insignificant(struct text *out, int indent, const struct branch *branches, size_t count)
{
    enum { HUNDREDTH = WHOLE_THRESHOLD / 10000 };
    uint64_t bytes = 0, hundredths = (options.threshold + HUNDREDTH / 2) / HUNDREDTH;
    for (size_t i = 0; i < count; i++)
        bytes += branches[i].bytes;
    add_node(out, indent, 0, bytes, "in ");
    text_format(out, "%zu %s below massif's threshold (%lu.%02lu%%)\n", count,
                count == 1 ? "place," : "places, all", hundredths / 100, hundredths % 100);
}

/* Adds the branch's node, with `line`, and all below it. `unlisted` bytes belong to none of its holdings. */
static void add_branch(struct text *out, int indent, struct branch branch, const char *line, uint64_t total,
                       uint64_t unlisted)
{
    branch_list callers = split(branch);
    size_t shown = 0;
    while (shown < callers.count && is_significant(callers.items[shown].bytes, total))
        shown++;
    add_node(out, indent, shown + (shown < callers.count) + (unlisted > 0), branch.bytes + unlisted, line);
    for (size_t i = 0; i < shown; i++) {
        struct branch caller = callers.items[i];
        const struct place *place = place_of(frame_at(caller.holdings, branch.depth));
        size_t at =
            branch.depth ? 0 : MIN(sites[caller.holdings->site].first_inlined, place->lines.count - 1);
        int inner = indent + 1;
        for (; at + 1 < place->lines.count; at++)
            add_node(out, inner++, 1, caller.bytes, place->lines.items[at]);
        if (place->ends_stack)
            caller.count = 0;
        add_branch(out, inner, caller, place->lines.items[at], total, 0);
    }
    if (shown < callers.count)
        add_insignificant(out, indent + 1, callers.items + shown, callers.count - shown);
    if (unlisted)
        add_node(out, indent + 1, 0, unlisted, "0x0: (all other sites)\n");
    free(callers.items);
}

static void add_tree(struct text *out, struct snapshot *snapshot)
{
    struct branch root = {snapshot->holdings.items, .count = snapshot->holdings.count};
    for (size_t i = 0; i < root.count; i++)
        root.bytes += root.holdings[i].bytes;
    const char *line = options.pages_as_heap
                           ? "(page allocation syscalls) mmap/mremap/brk, --alloc-fns, etc.\n"
                           : "(heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n";
    add_branch(out, 0, root, line, moment_total(&snapshot->moment), snapshot->moment.heap - root.bytes);
}

/* --- The file. --- */

static void add_header(struct text *out)
{
    text_add(out, options.arguments.count ? "desc:" : "desc: (none)");
    for (size_t i = 0; i < options.arguments.count; i++)
        text_format(out, " %s", options.arguments.items[i]);
    end_line(out, 0);
    size_t start = out->length;
    text_add(out, "cmd:");
    for (char **word = options.command; *word; word++)
        text_format(out, " %s", *word);
    end_line(out, start);
    text_format(out, "time_unit: %s\n", time_unit_names[options.time_unit]);
}

bool write_snapshots(const char *path, struct snapshot *snapshots, size_t count)
{
    static const char *const kind_names[] = {"empty", "detailed", "peak"};
    struct text out = {0};
    add_header(&out);
    for (size_t i = 0; i < count; i++) {
        const struct moment *moment = &snapshots[i].moment;
        text_format(&out,
                    "#-----------\nsnapshot=%zu\n#-----------\ntime=%lu\nmem_heap_B=%lu\n"
                    "mem_heap_extra_B=%lu\nmem_stacks_B=%lu\nheap_tree=%s\n",
                    i, moment->time, moment->heap, moment->extra, moment->stacks,
                    kind_names[snapshots[i].kind]);
        if (snapshots[i].kind != SNAPSHOT_EMPTY)
            add_tree(&out, &snapshots[i]);
    }
    bool is_written = write_file_apart(path, out.chars, out.length);
    if (!is_written)
        log_line("Cannot write the profile %s: %s", path, strerror(errno));
    text_free(&out);
    return is_written;
}

static int compare_times(const void *left, const void *right)
{
    const struct snapshot *a = left, *b = right;
    uint64_t first = a->moment.time, second = b->moment.time;
    if (first == second) {
        first = a->event;
        second = b->event;
    }
    return ORDER_OF(first, second);
}

/* Gives a snapshot of its own to each site that no other shows at its most. `holdings` has room for all. */
static void add_high_water_marks(snapshot_list *list, struct holding *holdings)
{
    struct map shown = {0};
    for (size_t i = 0; i < list->count; i++) {
        const holding_list *held = &list->items[i].holdings;
        list->items[i].event = i;
        for (size_t j = 0; j < held->count; j++)
            if (held->items[j].bytes == sites[held->items[j].site].most_bytes)
                map_put(&shown, held->items[j].site, 1);
    }
    for (size_t i = 0; i < all_sites.count; i++) {
        const struct site *site = &sites[all_sites.items[i]];
        holdings[i] = (struct holding){all_sites.items[i], site->most_bytes};
        struct snapshot own = {site->when_most, list->count, SNAPSHOT_DETAILED, {&holdings[i], 1, 1}};
        if (site->most_bytes && !map_get(&shown, holdings[i].site))
            ARRAY_PUSH(list, own);
    }
    map_clear(&shown);
    ARRAY_SORT(list, compare_times);
}

bool write_profile(const char *path)
{
    snapshot_list list = profile_snapshots();
    struct holding *holdings = allocate((all_sites.count + 1) * sizeof *holdings);
    if (!options.threshold)
        add_high_water_marks(&list, holdings);
    bool is_written = write_snapshots(path, list.items, list.count);
    free(holdings);
    free(list.items);
    return is_written;
}

/* --- Figures by site. --- */

static int compare_most(const void *left, const void *right)
{
    trace_id a = *(const trace_id *)left, b = *(const trace_id *)right;
    return sites[a].most_bytes != sites[b].most_bytes ? ORDER_OF(sites[b].most_bytes, sites[a].most_bytes)
                                                      : ORDER_OF(a, b);
}

static void report_site(trace_id id)
{
    const struct site *site = &sites[id];
    const struct report_figure figures[] = {
        {"bytes", "most", site->most_bytes},        {"bytes", "at_peak", bytes_at_peak(site)},
        {"bytes", "at_exit", site->bytes},          {"bytes", "allocated", site->allocated_bytes},
        {"blocks", "at_exit", site->blocks},        {"blocks", "allocated", site->allocations},
        {"blocks", "temporary", site->temporaries},
    };
    frame_list frames = stack_shown(site_frames(id), site->depth);
    frames.count -= site->first_inlined;
    memmove(frames.items, frames.items + site->first_inlined, frames.count * sizeof *frames.items);
    report_stack_figures("site", &frames, figures, COUNT_OF(figures));
    free(frames.items);
}

void write_site_figures(void)
{
    struct site sum = {0};
    for (size_t i = 0; i < all_sites.count; i++) {
        const struct site *site = &sites[all_sites.items[i]];
        sum.allocations += site->allocations;
        sum.allocated_bytes += site->allocated_bytes;
        sum.temporaries += site->temporaries;
    }
    const struct report_figure figures[] = {
        {"peak", "time", profile.peak.time},      {"peak", "heap", profile.peak.heap},
        {"peak", "extra", profile.peak.extra},    {"peak", "stacks", profile.peak.stacks},
        {"bytes", "at_exit", profile.now.heap},   {"bytes", "allocated", sum.allocated_bytes},
        {"blocks", "allocated", sum.allocations}, {"blocks", "temporary", sum.temporaries},
    };
    report_stack_figures("heap_profile", NULL, figures, COUNT_OF(figures));
    ARRAY_SORT(&all_sites, compare_most);
    for (size_t i = 0; i < all_sites.count; i++) {
        const struct site *site = &sites[all_sites.items[i]];
        if (is_significant(site->most_bytes, profile.peak_total) ||
            is_significant(site->allocated_bytes, sum.allocated_bytes) ||
            is_significant(site->allocations, sum.allocations))
            report_site(all_sites.items[i]);
    }
}

void note_sites_in_use(void)
{
    for (size_t i = 0; i < all_sites.count; i++) {
        const struct site *site = &sites[all_sites.items[i]];
        xtree_note_in_use(all_sites.items[i], site->bytes, site->blocks);
    }
}
