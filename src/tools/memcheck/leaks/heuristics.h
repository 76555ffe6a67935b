/* The layouts in which a pointer into a block is as good as one to its start. */
#pragma once

#include "base/options.h"
#include "tools/heap/block.h"

/* The first of --leak-check-heuristics that explains the pointer, or HEURISTIC_COUNT. */
enum leak_heuristic heuristic_for(struct placed_block placed, guest_addr pointer);

/* Whether it is glibc's pointer to a thread's table of TLS blocks, which always leads past a header. */
bool is_thread_storage_table(struct placed_block placed, guest_addr pointer);
