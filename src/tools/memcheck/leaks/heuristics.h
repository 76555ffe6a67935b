/* The layouts in which a pointer into a block is as good as one to its start. */
#pragma once

#include "base/options.h"
#include "tools/memcheck/heap/block.h"

/* The first of --leak-check-heuristics that explains the pointer, or HEURISTIC_COUNT. */
enum leak_heuristic heuristic_for(struct placed_block placed, guest_addr pointer);
