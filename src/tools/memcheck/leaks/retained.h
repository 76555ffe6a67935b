/* What a managed program still holds at its end. It is information, and counts as no error. */
#pragma once

#include <stdbool.h>

/* Before the guest runs: listens to the runtimes, if the options ask for the report. */
void retained_init(void);
/* For the `exiting` hook. */
void retained_exiting(void);
/* With the other threads stopped. */
void retained_report(bool was_killed);
