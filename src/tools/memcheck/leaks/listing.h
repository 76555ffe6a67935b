/* Answers about single blocks and pointers, in the log. Other threads must be stopped. */
#pragma once

#include "base/layout.h"
#include "base/util.h"

struct block_listing {
    uint64_t first, last; /* loss records of the last check, from 1 */
    uint64_t limit;       /* on the blocks */
    unsigned heuristics;  /* if not 0, only blocks that one of these reached */
};

/* The blocks that would now be in those records, each with the blocks that are lost through it. */
void list_blocks(struct block_listing listing);

/* The defined words and registers that point into the range. */
void list_pointers(guest_addr start, size_t length);
