/* Who keeps the managed objects alive. The agent describes types and roots as they appear, so the search
 * itself runs no guest code, and works in a process that a signal has killed. */
#pragma once

#include "runtimes/collections.h"

/* Services for the agent. */
replacement layout_begins, layout_has_reference, root_added, root_removed;

/* With the other threads stopped. */
void mono_find_retained(retained_list *found, bool scans_stacks);
