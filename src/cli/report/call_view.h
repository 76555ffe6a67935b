/* Showing call profiles as text, in the layout of callgrind_annotate. */
#pragma once

#include "cli/report/call_profile.h"
#include "cli/report/figures.h"

enum call_tree { TREE_NONE, TREE_CALLERS, TREE_CALLEES, TREE_BOTH };

struct call_view {
    const char *show, *sort; /* lists of events, or NULL */
    /* In percent: the least that a listed function has or, if `is_cumulative`, what those listed add up to.
     */
    double threshold;
    bool is_cumulative, inclusive, annotates, shows_percents;
    enum call_tree tree;
    const char *function; /* a pattern; NULL for all */
    long context;
    ARRAY(const char *) folders, sources;

    /* Set by call_view_settle. The sort's thresholds are negative where none was given. */
    size_t shown[MOST_EVENTS], shown_count, sorted[MOST_EVENTS], sorted_count;
    double thresholds[MOST_EVENTS];
    int widths[MOST_EVENTS];
    const struct call_profile *profile;
};

/* Ends the run if the view names an event that the profile lacks. */
void call_view_settle(struct call_view *view, const struct call_profile *profile);

void write_event_names(FILE *file, const struct call_view *view);
/* A column of dots if `cost` is NULL. */
void write_costs(FILE *file, const struct call_view *view, const int64_t *cost);
/* "file:name", without the current folder. */
const char *function_label(const struct function *function);

void write_call_profile(FILE *file, const struct call_view *view);
void write_annotated_source(FILE *file, const struct call_view *view, const char *path, bool is_chosen);

/* The view is of the older profile. */
void write_call_difference(FILE *file, const struct call_view *view, const struct call_profile *newer);
/* An event of --show, or else the first, whose total grew by more than the threshold; or NULL. */
const char *event_past_threshold(const struct call_view *view, const struct call_profile *newer);
