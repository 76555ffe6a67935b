/* Massif, the heap profiler. */
#pragma once

#include "linux/tool.h"

extern const struct tool massif_tool;
