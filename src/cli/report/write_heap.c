/* Heap profiles for a terminal. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cli/report/chart.h"
#include "cli/report/write.h"

struct printer {
    FILE *file;
    double whole, least;
    bool is_difference;
};

static void begin_row(const struct printer *printer, int64_t bytes, int indent)
{
    fprintf(printer->file, "%15s %6.1f%%  %*s", signed_number(bytes, printer->is_difference),
            100 * (double)bytes / MAX(printer->whole, 1), 2 * indent, "");
}

/* In a difference, changes below a node may cancel out. */
static bool is_shown(const struct printer *printer, const struct tree *tree)
{
    uint64_t weight = printer->is_difference ? tree_weight(tree) : (uint64_t)tree->amount;
    return weight && (double)weight >= printer->least;
}

/* A caller that accounts for all of a node follows it with no figures and no further indent. */
static void write_callers(const struct printer *printer, const struct tree *tree, int indent)
{
    int64_t rest = 0;
    size_t others = 0;
    for (const struct tree *child = tree->children; child < tree->children + tree->count; child++) {
        if (!is_shown(printer, child)) {
            rest += child->amount;
            others += child->amount != 0;
            continue;
        }
        begin_row(printer, child->amount, indent);
        const struct tree *last = child;
        for (;; last = last->children) {
            if (last->address && starts_with(last->label, "???"))
                fprintf(printer->file, "0x%" PRIX64 ": ", last->address);
            fprintf(printer->file, "%s\n", last->label);
            if (last->count != 1 || last->children->amount != last->amount)
                break;
            fprintf(printer->file, "%*s< ", 25 + 2 * indent, "");
        }
        write_callers(printer, last, indent + 1);
    }
    if (rest) {
        begin_row(printer, rest, indent);
        fprintf(printer->file, "(%zu smaller)\n", others);
    }
}

static void write_tree(struct printer printer, const struct view *view, const struct tree *tree)
{
    printer.least = printer.whole * view->threshold / 100;
    fprintf(printer.file, "\n%15s %7s  allocated at, < called from\n", "bytes", "share");
    write_callers(&printer, tree, 0);
}

const struct snapshot *chosen_snapshot(const struct heap_profile *profile, const struct view *view)
{
    if (view->snapshot < 0)
        return &profile->peak;
    struct text known = {0};
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        if (snapshot->kind == SNAPSHOT_EMPTY)
            continue;
        if (snapshot->number == (uint64_t)view->snapshot) {
            text_free(&known);
            return snapshot;
        }
        text_format(&known, " %" PRIu64, snapshot->number);
    }
    errx(1, "%s: snapshot %ld has no tree; those that have one:%s", profile->path, view->snapshot,
         known.length ? known.chars : " none");
}

static void write_figures(FILE *file, const char *title, const struct snapshot *snapshot)
{
    fprintf(file, "%s: %s bytes (heap %s, extra %s, stacks %s)", title, WITH_COMMAS(snapshot_total(snapshot)),
            WITH_COMMAS(snapshot->heap), WITH_COMMAS(snapshot->extra), WITH_COMMAS(snapshot->stacks));
}

static void write_source(FILE *file, const struct heap_profile *profile, const struct snapshot *snapshot)
{
    fprintf(file, "%s: %s\n", profile->path, profile->command);
    write_figures(file, snapshot->kind == SNAPSHOT_PEAK ? "Peak" : "In use", snapshot);
    fprintf(file, " in snapshot %" PRIu64 ", at %s %s\n", snapshot->number, WITH_COMMAS(snapshot->time),
            profile->time_unit);
}

void write_heap_profiles(FILE *file, const heap_profile_list *profiles, const struct view *view)
{
    struct heap_profile shown = profiles->count > 1 ? heap_profiles_merge(profiles) : profiles->items[0];
    const struct snapshot *snapshot = chosen_snapshot(&shown, view);
    for (size_t i = 0; i < profiles->count; i++)
        write_source(file, &profiles->items[i], profiles->count > 1 ? &profiles->items[i].peak : snapshot);
    fputc('\n', file);
    write_chart(file, &shown, view->columns, view->rows);
    if (profiles->count > 1) {
        write_figures(file, "\nSum of the peaks", snapshot);
        fputc('\n', file);
    }
    if (snapshot->kind == SNAPSHOT_EMPTY)
        return;
    struct tree tree = tree_sum((const struct tree *[]){&snapshot->tree}, 1, 1);
    write_tree((struct printer){file, .whole = (double)snapshot_total(snapshot)}, view, &tree);
    tree_free(&tree);
}

void write_heap_difference(FILE *file, const heap_profile_list *pair, const struct view *view)
{
    const struct snapshot *before = chosen_snapshot(&pair->items[0], view);
    const struct snapshot *after = chosen_snapshot(&pair->items[1], view);
    write_source(file, &pair->items[0], before);
    write_source(file, &pair->items[1], after);
    fprintf(file, "\nChange: %s bytes (heap %s)\n",
            signed_number((int64_t)(snapshot_total(after) - snapshot_total(before)), true),
            signed_number((int64_t)(after->heap - before->heap), true));
    struct tree tree = snapshots_subtract(before, after);
    uint64_t weight = tree_weight(&tree);
    if (weight)
        write_tree((struct printer){file, (double)weight, .is_difference = true}, view, &tree);
    tree_free(&tree);
}

static int compare_sites(const void *left, const void *right)
{
    const struct site *a = left, *b = right;
    return ORDER_OF(b->most_bytes, a->most_bytes);
}

void write_sites(FILE *file, struct merged *merged)
{
    enum { FRAMES_SHOWN = 3 };
    ARRAY_SORT(&merged->sites, compare_sites);
    fprintf(file, "%15s %15s %15s %13s %13s  site\n", "most bytes", "at the peak", "at exit", "allocations",
            "temporaries");
    for (const struct site *site = merged->sites.items; site < merged->sites.items + merged->sites.count;
         site++) {
        fprintf(file, "%15s %15s %15s %13s %13s ", WITH_COMMAS(site->most_bytes),
                WITH_COMMAS(site->bytes_at_peak), WITH_COMMAS(site->bytes_at_exit),
                WITH_COMMAS(site->allocations), WITH_COMMAS(site->temporaries));
        for (size_t i = 0; i < MIN(site->stack.frames.count, FRAMES_SHOWN); i++)
            fprintf(file, " %s%s", i ? "< " : "", frame_label(&site->stack.frames.items[i]));
        fputc('\n', file);
    }
}
