/* Writers of the merged errors and of profiles. */
#pragma once

#include <stdio.h>

#include "cli/report/call_view.h"
#include "cli/report/merge.h"

void write_text(FILE *file, const struct merged *merged);

/* SARIF 2.1.0. Source files below `source_root`, an absolute path, are named relative to it. */
void write_sarif(FILE *file, const struct merged *merged, const char *source_root);

/* How to show profiles. */
struct view {
    double threshold; /* in percent */
    size_t columns, rows;
    long snapshot; /* -1 for the peak */
    bool compares; /* there are two, and their difference is wanted */
    struct call_view calls;
};

/* Ends the run if the view asks for one that has no tree. */
const struct snapshot *chosen_snapshot(const struct heap_profile *profile, const struct view *view);

void write_heap_profiles(FILE *file, const heap_profile_list *profiles, const struct view *view);
void write_heap_difference(FILE *file, const heap_profile_list *pair, const struct view *view);
/* Sorts them. */
void write_sites(FILE *file, struct merged *merged);
/* `arguments` are the command's own, each behind a space. */
void write_ms_print(FILE *file, const struct heap_profile *profile, const struct view *view,
                    const char *arguments);

void write_html(FILE *file, struct merged *merged, const struct view *view);
