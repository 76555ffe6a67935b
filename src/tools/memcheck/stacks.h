/* Makes the stacks of new threads and coroutines undefined. Each function is called on the thread concerned.
 */
#pragma once

#include "translate/translate.h"

void stacks_thread_started(void);
void stacks_grown(guest_addr start, size_t length);
/* While the thread waits, its nearest dead frames are inaccessible to the others. */
void stacks_in_syscall(long number, bool is_inside);

/* A replacement that paints the new stack and then declines. */
bool stacks_observe_makecontext(struct cpu *cpu);

/* The kernel has dropped the range's contents. True if it is dead stack, whose shadow is to stay as it is. */
bool stacks_keep_shadow(guest_addr start, size_t length);
/* The range's shadow is about to be made defined. */
void stacks_forget(guest_addr start, size_t length);
