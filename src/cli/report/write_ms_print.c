/* A heap profile in the layout of ms_print, which scripts parse. */
#include <inttypes.h>

#include "cli/report/chart.h"
#include "cli/report/write.h"

struct printer {
    FILE *file;
    double threshold, total;
    char stems[2 * TREE_DEPTH_LIMIT + 4]; /* two characters for each level */
};

static bool is_significant(const struct printer *printer, const struct tree *tree)
{
    return percent_of(tree->amount, printer->total) >= printer->threshold;
}

static void write_amount(const struct printer *printer, int depth, int64_t bytes)
{
    fprintf(printer->file, "%.*s%s%05.2f%% (%sB) ", depth ? 2 * (depth - 1) : 0, printer->stems,
            depth ? "->" : "", percent_of(bytes, printer->total), WITH_COMMAS(bytes));
}

static void write_node(struct printer *printer, const struct tree *tree, int depth)
{
    write_amount(printer, depth, tree->amount);
    if (tree->has_address)
        fprintf(printer->file, "0x%" PRIX64 ": ", tree->address);
    fprintf(printer->file, "%s\n", tree->label);
    size_t small = 0;
    int64_t small_bytes = 0;
    for (size_t i = 0; i < tree->count; i++) {
        if (!is_significant(printer, &tree->children[i])) {
            small++;
            small_bytes += tree->children[i].amount;
        }
    }
    size_t left = tree->count - small + (small > 0);
    for (size_t i = 0; i < tree->count; i++) {
        if (!is_significant(printer, &tree->children[i]))
            continue;
        printer->stems[2L * depth] = --left ? '|' : ' ';
        printer->stems[2L * depth + 1] = ' ';
        write_node(printer, &tree->children[i], depth + 1);
    }
    if (small) {
        write_amount(printer, depth + 1, small_bytes);
        fprintf(printer->file, "in %zu+ places, all below ms_print's threshold (%05.2f%%)\n", small,
                printer->threshold);
    }
    if (small || !tree->count)
        fprintf(printer->file, "%.*s\n", 2 * depth, printer->stems);
}

void write_ms_print(FILE *file, const struct heap_profile *profile, const struct view *view,
                    const char *arguments)
{
    const struct snapshot *first = profile->snapshots.items, *end = first + profile->snapshots.count;
    fprintf(file, RULE "Command:            %s\nMassif arguments:   %s\nms_print arguments:%s\n" RULE "\n\n",
            profile->command, profile->description, arguments);
    write_chart(file, profile, view->columns, view->rows);
    fprintf(file, "\nNumber of snapshots: %zu\n Detailed snapshots: [", profile->snapshots.count);
    const char *separator = "";
    for (const struct snapshot *snapshot = first; snapshot < end; snapshot++) {
        if (snapshot->kind != SNAPSHOT_EMPTY) {
            fprintf(file, "%s%zu%s", separator, (size_t)(snapshot - first),
                    snapshot->kind == SNAPSHOT_PEAK ? " (peak)" : "");
            separator = ", ";
        }
    }
    fputs("]\n\n", file);
    for (const struct snapshot *snapshot = first; snapshot < end; snapshot++) {
        if (snapshot == first || snapshot[-1].kind != SNAPSHOT_EMPTY)
            fprintf(file, RULE "  n %14s         total(B)   useful-heap(B) extra-heap(B)    stacks(B)\n" RULE,
                    intern_format("time(%s)", profile->time_unit));
        fprintf(file, "%3" PRIu64 " %14s %16s %16s %13s %12s\n", snapshot->number,
                WITH_COMMAS(snapshot->time), WITH_COMMAS(snapshot_total(snapshot)),
                WITH_COMMAS(snapshot->heap), WITH_COMMAS(snapshot->extra), WITH_COMMAS(snapshot->stacks));
        if (snapshot->kind != SNAPSHOT_EMPTY)
            write_node(&(struct printer){file, view->threshold, .total = (double)snapshot_total(snapshot)},
                       &snapshot->tree, 0);
    }
}
