/* Memcheck, as the core sees it. */
#pragma once

#include "linux/tool.h"

extern const struct tool memcheck_tool;

/* For tools/xtree.h. */
void memcheck_note_heap(void);
