/* Callgrind, and Cachegrind, which is the same without a call graph. docs/callgrind.md says how they count.
 */
#pragma once

#include "linux/tool.h"

extern const struct tool callgrind_tool, cachegrind_tool;
