#include "cli/report/call_view.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PERCENT_WIDTH = sizeof " (100.0%)" - 1 };

/* --- Columns --- */

static size_t parse_events(const struct call_profile *profile, const char *option, const char *list,
                           size_t *events, double *thresholds)
{
    size_t count = 0;
    for (; !list && count < profile->event_count; count++) {
        events[count] = count;
        thresholds[count] = -1;
    }
    char *copy = list ? copy_string(list) : NULL;
    for (char *rest = copy; rest && count < MOST_EVENTS; count++) {
        char *percent = strsep(&rest, ","), *name = trim(strsep(&percent, ":"));
        events[count] = 0;
        while (events[count] < profile->event_count && strcmp(profile->events[events[count]], name) != 0)
            events[count]++;
        if (events[count] == profile->event_count)
            errx(1, "--%s: %s has no event '%s'", option, profile->path, name);
        thresholds[count] = percent ? parse_percent(option, percent) : -1;
    }
    free(copy);
    return count;
}

void call_view_settle(struct call_view *view, const struct call_profile *profile)
{
    view->profile = profile;
    view->shown_count = parse_events(profile, "show", view->show, view->shown, view->thresholds);
    view->sorted_count =
        parse_events(profile, "sort", view->sort || view->is_cumulative ? view->sort : view->show,
                     view->sorted, view->thresholds);
    for (size_t i = 0; i < profile->event_count; i++)
        view->widths[i] =
            (int)MAX(strlen(signed_number(profile->totals[i], false)), strlen(profile->events[i]));
}

void write_event_names(FILE *file, const struct call_view *view)
{
    for (const size_t *event = view->shown; event < view->shown + view->shown_count; event++)
        fprintf(file, "%-*s ", view->widths[*event] + view->shows_percents * PERCENT_WIDTH,
                view->profile->events[*event]);
}

void write_costs(FILE *file, const struct call_view *view, const int64_t *cost)
{
    for (const size_t *event = view->shown; event < view->shown + view->shown_count; event++) {
        fprintf(file, "%*s", view->widths[*event], cost ? signed_number(cost[*event], false) : ".");
        double percent = cost ? percent_of(cost[*event], view->profile->totals[*event]) : 0;
        if (view->shows_percents && percent != 0)
            fprintf(file, " (%5.*f%%) ", percent < 99.995 ? 2 : 1, percent);
        else
            fprintf(file, "%*s ", view->shows_percents * PERCENT_WIDTH, "");
    }
}

static const char *relative_path(const char *path)
{
    static const char *here;
    if (!here) {
        char *folder = getcwd(NULL, 0);
        here = intern_format("%s/", folder ? folder : "");
        free(folder);
    }
    return starts_with(path, here) && here[1] ? path + strlen(here) : path;
}

const char *function_label(const struct function *function)
{
    return intern_format("%s:%s", relative_path(function->file), function->name);
}

/* --- Lists --- */

/* A function with a cost that is its own, a call's or a change. */
struct entry {
    const struct function *function;
    uint64_t calls;
    int64_t *cost;
};
typedef ARRAY(struct entry) entry_list;

static int compare_entries(const void *left, const void *right, void *context)
{
    const struct entry *a = left, *b = right;
    const struct call_view *view = context;
    for (const size_t *event = view->sorted; event < view->sorted + view->sorted_count; event++)
        if (labs(a->cost[*event]) != labs(b->cost[*event]))
            return labs(a->cost[*event]) > labs(b->cost[*event]) ? -1 : 1;
    return strcmp(a->function->name, b->function->name);
}

static void sort_entries(entry_list *list, const struct call_view *view)
{
    if (list->count)
        qsort_r(list->items, list->count, sizeof *list->items, compare_entries, (void *)view);
}

static void free_entries(entry_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].cost);
    free(list->items);
}

/* The entry for `key`, which is made for `function` if it is new. */
static struct entry *entry_for(entry_list *list, struct map *positions, const void *key,
                               const struct function *function, size_t events)
{
    if (!map_get(positions, (uintptr_t)key)) {
        ARRAY_PUSH(list, (struct entry){.function = function, .cost = allocate(events * sizeof(int64_t))});
        map_put(positions, (uintptr_t)key, list->count);
    }
    return &list->items[map_get(positions, (uintptr_t)key) - 1];
}

static void write_object(FILE *file, const struct function *function)
{
    if (function->object)
        fprintf(file, " [%s]", function->object);
    fputc('\n', file);
}

static void write_neighbours(FILE *file, const struct call_view *view, const call_list *calls,
                             bool are_callers)
{
    entry_list list = {0};
    struct map positions = {0};
    for (size_t i = 0; i < calls->count; i++) {
        const struct function *other = are_callers ? calls->items[i]->caller : calls->items[i]->callee;
        struct entry *entry = entry_for(&list, &positions, other, other, view->profile->event_count);
        entry->calls += calls->items[i]->count;
        cost_add(view->profile, entry->cost, calls->items[i]->cost);
    }
    sort_entries(&list, view);
    for (const struct entry *entry = list.items; entry < list.items + list.count; entry++) {
        write_costs(file, view, entry->cost);
        fprintf(file, " %s %s (%sx)", are_callers ? "<" : ">  ", function_label(entry->function),
                WITH_COMMAS(entry->calls));
        write_object(file, entry->function);
    }
    map_clear(&positions);
    free_entries(&list);
}

static void write_function(FILE *file, const struct call_view *view, const struct entry *entry)
{
    if (view->tree != TREE_NONE)
        fputc('\n', file);
    if (view->tree & TREE_CALLERS)
        write_neighbours(file, view, &entry->function->callers, true);
    write_costs(file, view, entry->cost);
    fprintf(file, " %s%s", view->tree != TREE_NONE ? "*  " : "", function_label(entry->function));
    write_object(file, entry->function);
    if (view->tree & TREE_CALLEES)
        write_neighbours(file, view, &entry->function->calls, false);
}

static bool has_own_thresholds(const struct call_view *view)
{
    bool any = false;
    for (size_t i = 0; i < view->sorted_count; i++)
        any |= view->thresholds[i] >= 0;
    return any;
}

/* `listed` is the own cost of the functions before it. */
static bool is_worth_listing(const struct call_view *view, const struct entry *entry, const int64_t *listed)
{
    if (view->function)
        return pattern_matches(view->function, entry->function->name);
    for (size_t i = 0; i < view->sorted_count; i++) {
        double threshold = !i && !has_own_thresholds(view) ? view->threshold : view->thresholds[i];
        int64_t cost = entry->cost[view->sorted[i]], total = view->profile->totals[view->sorted[i]];
        if (threshold < 0)
            continue;
        if (view->is_cumulative ? percent_of(listed[view->sorted[i]], total) < threshold || threshold == 100
                                : cost && fabs(percent_of(cost, total)) >= threshold)
            return true;
    }
    return false;
}

static void write_event_list(FILE *file, const char *label, const struct call_view *view,
                             const size_t *events, size_t count)
{
    fprintf(file, "%-17s", label);
    for (size_t i = 0; i < count; i++)
        fprintf(file, " %s", view->profile->events[events ? events[i] : i]);
    fputc('\n', file);
}

static void write_preamble(FILE *file, const struct call_view *view)
{
    const struct call_profile *profile = view->profile;
    fputs(RULE, file);
    fprintf(file, "Profile data file '%s'", profile->path);
    if (profile->creator)
        fprintf(file, " (creator: %s)", profile->creator);
    if (profile->parts > 1)
        fprintf(file, " and others: the sum of %zu parts", profile->parts);
    fputc('\n', file);
    fputs(RULE, file);
    for (size_t i = 0; i < profile->descriptions.count; i++)
        fprintf(file, "%s\n", profile->descriptions.items[i]);
    fprintf(file, "Profiled target:  %s\n", profile->command ? profile->command : "(unknown)");
    write_event_list(file, "Events recorded:", view, NULL, profile->event_count);
    write_event_list(file, "Events shown:", view, view->shown, view->shown_count);
    write_event_list(file, "Event sort order:", view, view->sorted, view->sorted_count);
}

static void write_heading(FILE *file, const struct call_view *view, const char *last)
{
    fputc('\n', file);
    fputs(RULE, file);
    write_event_names(file, view);
    fprintf(file, "%s\n", last);
    fputs(RULE, file);
}

static void write_sources(FILE *file, const struct call_view *view, const entry_list *listed)
{
    struct map done = {0};
    for (size_t i = 0; i < view->sources.count; i++) {
        write_annotated_source(file, view, view->sources.items[i], true);
        map_put(&done, (uintptr_t)intern_string(relative_path(view->sources.items[i])), 1);
    }
    for (size_t i = 0; i < listed->count && view->annotates; i++) {
        const struct function *function = listed->items[i].function;
        for (size_t n = 0; n < function->lines.count; n++) {
            const char *path = function->lines.items[n]->file;
            const char *shown = intern_string(relative_path(path));
            if (!map_get(&done, (uintptr_t)shown) && function->lines.items[n]->line)
                write_annotated_source(file, view, path, false);
            if (function->lines.items[n]->line)
                map_put(&done, (uintptr_t)shown, 1);
        }
    }
    map_clear(&done);
}

void write_call_profile(FILE *file, const struct call_view *view)
{
    const struct call_profile *profile = view->profile;
    write_preamble(file, view);
    write_heading(file, view, "");
    write_costs(file, view, profile->totals);
    fputs(" PROGRAM TOTALS\n", file);
    write_heading(file, view, " file:function");
    entry_list list = {0};
    for (size_t i = 0; i < profile->functions.count; i++) {
        const struct function *function = profile->functions.items[i];
        ARRAY_PUSH(&list, (struct entry){.function = function,
                                         .cost = view->inclusive ? function->inclusive : function->self});
    }
    sort_entries(&list, view);
    int64_t listed[MOST_EVENTS] = {0};
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++)
        if (is_worth_listing(view, &list.items[i], listed)) {
            write_function(file, view, &list.items[i]);
            cost_add(profile, listed, list.items[i].function->self);
            list.items[count++] = list.items[i];
        }
    list.count = count;
    if (!count && view->function)
        fprintf(file, "No function matches '%s'.\n", view->function);
    write_sources(file, view, &list);
    free(list.items);
}

/* --- Differences --- */

static bool exceeds(const struct call_view *view, const struct call_profile *newer, size_t event)
{
    double before = (double)view->profile->totals[event];
    return (double)newer->totals[event] - before > before * view->threshold / 100;
}

const char *event_past_threshold(const struct call_view *view, const struct call_profile *newer)
{
    for (size_t i = 0; i < (view->show ? view->shown_count : 1); i++)
        if (exceeds(view, newer, view->shown[i]))
            return newer->events[view->shown[i]];
    return NULL;
}

/* Functions are matched by name and the base name of the file, so that builds may be in different folders. */
static void add_changes(entry_list *list, struct map *positions, const struct call_view *view,
                        const struct call_profile *profile, int sign)
{
    for (size_t n = 0; n < profile->functions.count; n++) {
        const struct function *function = profile->functions.items[n];
        const char *key = intern_format("%s:%s", base_name(function->file), function->name);
        struct entry *entry = entry_for(list, positions, key, function, profile->event_count);
        for (size_t i = 0; i < profile->event_count; i++)
            entry->cost[i] += sign * (view->inclusive ? function->inclusive : function->self)[i];
    }
}

void write_call_difference(FILE *file, const struct call_view *view, const struct call_profile *newer)
{
    enum { WIDTH = 18, MOST_SHOWN = 30 };
    const struct call_profile *older = view->profile;
    fprintf(file, "From %s to %s\n\n%-10s %*s %*s %*s\n", older->path, newer->path, "Event", WIDTH, "before",
            WIDTH, "after", WIDTH, "change");
    for (const size_t *event = view->shown; event < view->shown + view->shown_count; event++) {
        int64_t before = older->totals[*event], after = newer->totals[*event];
        fprintf(file, "%-10s %*s %*s %*s", older->events[*event], WIDTH, signed_number(before, false), WIDTH,
                signed_number(after, false), WIDTH, signed_number(after - before, true));
        fprintf(file, before ? "  %+.2f%%\n" : "\n", percent_of(after - before, before));
    }
    entry_list list = {0};
    struct map positions = {0};
    add_changes(&list, &positions, view, newer, 1);
    add_changes(&list, &positions, view, older, -1);
    sort_entries(&list, view);
    fputc('\n', file);
    for (const size_t *event = view->shown; event < view->shown + view->shown_count; event++)
        fprintf(file, "%*s ", view->widths[*event] + 2, older->events[*event]);
    fputs(" file:function\n", file);
    size_t shown = 0;
    for (const struct entry *entry = list.items; entry < list.items + list.count; entry++) {
        if (!entry->cost[*view->sorted] ||
            (view->function ? !pattern_matches(view->function, entry->function->name)
                            : shown++ >= MOST_SHOWN))
            continue;
        for (const size_t *event = view->shown; event < view->shown + view->shown_count; event++)
            fprintf(file, "%*s ", view->widths[*event] + 2, signed_number(entry->cost[*event], true));
        fprintf(file, " %s\n", function_label(entry->function));
    }
    if (shown > MOST_SHOWN)
        fprintf(file, "and %zu functions that changed less\n", shown - MOST_SHOWN);
    map_clear(&positions);
    free_entries(&list);
}
