/* Python's calls, lines and returns, for a profiler. */
#pragma once

#include "base/layout.h"

/* Call it before the eval function first runs. */
void python_calls_follow(guest_addr eval_entry);
