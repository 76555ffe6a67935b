/* Which guest functions Memcheck replaces. Symbols are matched when an object is loaded. An IFUNC's resolver
 * is replaced by one that hands out a stub address for that name alone, so aliases stay apart. Any thread may
 * call. */
#pragma once

#include "symbols/symbols.h"
#include "translate/translate.h"

void intercept_object(struct object *object);

/* Whether the code at `pc` may hold vector string routines that have no name to be replaced by: the dynamic
 * loader, or a stripped static program. Bytes that its vector loads read past a block become undefined. */
bool memcheck_tolerates_overread(guest_addr pc);

bool intercept_found_allocator(void);
/* Whether `pc` is the entry of a replaced function. */
bool intercept_is_replaced(guest_addr pc);

/* Whether `address` may be a block that the allocator library at `pc` made through an entry of its own. */
bool intercept_is_foreign_block(guest_addr pc, guest_addr address);

/* Sets the calling thread's errno, in the guest. */
void intercept_set_errno(const struct cpu *cpu, int error);

/* Has the C++ and C libraries free what they keep to the end, as the options ask. For the `exiting` hook. */
void intercept_release_runtimes(void);
