/* Choosing a block's instructions, and finding where the flags are live. Needs the cache's lock.
 *
 * The flags count as dead at a return and at a call through a pointer, as the calling convention has it,
 * unless the code shows otherwise: it has just set them and not used them, or a caller reads them after the
 * call. */
#pragma once

#include "translate/x86/builder.h"

enum { MAX_BLOCK_INSNS = 64, MARKER_BYTES = 19 };

/* The guest's code around an address. */
struct code_region {
    guest_addr start, end;
    enum code_kind kind;
};

struct plan {
    struct planned insns[MAX_BLOCK_INSNS];
    unsigned count;
    /* Where control goes if it runs off the last instruction. */
    enum transfer ending;
    guest_addr next_pc;
};

void plan_block(struct plan *plan, struct destination_key key, const struct code_region *region);

/* Decodes one instruction, with the flags taken to be live. False if there is none. */
bool plan_one(struct planned *planned, guest_addr pc, const struct code_region *region);

/* The status flags that the code at `pc` may read. */
uint16_t flags_live_at(guest_addr pc, const struct code_region *region);
