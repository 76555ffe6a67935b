/* What a managed program still holds at its end, or holds now. It is information, and counts as no error. */
#pragma once

#include <stdbool.h>

/* Before the guest runs: listens to the runtimes, if the options ask for the report. */
void retained_init(void);
/* For the `exiting` hook. */
void retained_exiting(void);
/* With the other threads stopped. */
void retained_report(bool was_killed);

/* The same for the middle of the run, with each group's growth since the last call. False if retained_init
 * had nothing listen. */
bool retained_show_growth(void);
/* Whether only a collection can tell which objects are live. */
bool retained_needs_collection(void);
