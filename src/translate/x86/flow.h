/* Translating transfers of control. Needs the cache's lock, but to read a landing.
 *
 * A guest call pushes the guest's return address and then makes a real call, whose own return address, the
 * landing, the callee's prologue moves to the call stack. A guest return makes a real return to the landing
 * on top of that stack, with the guest's address in rcx. The landing compares it with its own. */
#pragma once

#include "translate/x86/builder.h"

/* Emits the code that all blocks share, into an empty cache. */
void flow_init(void);

/* The current instruction, which is a jump, branch, call or return. Says whether control can run on. */
bool build_transfer(struct builder *b);

void build_return(struct builder *b, unsigned extra_bytes);
/* Jumps to vcpu.branch_target, which has its state in the top bits. */
void build_tagged_jump(struct builder *b);

/* For EXIT_HOT_JUMP: has the jump at `pc` made again for the target that it now has, and returns that. */
guest_addr note_hot_jump(guest_addr pc);

/* What a TO_CALLEE block or a door does before the code at its address. */
void build_prologue(struct builder *b);

/* A landing that belongs to no block. A return to it has its frame popped, unless it is `inert`. */
const uint8_t *lasting_landing(guest_addr return_address, bool inert);
guest_addr landing_address(const uint8_t *landing);
bool landing_is_inert(const uint8_t *landing);

/* Where the direct call that ends at `end` leads, or 0. The guest's bytes from `start` on must be readable.
 */
guest_addr direct_call_target(guest_addr start, guest_addr end);
