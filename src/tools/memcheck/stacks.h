/* The shadow of registers and stacks where threads, coroutines and signal handlers begin and end. */
#pragma once

#include "tools/memcheck/x86/registers.h"
#include "translate/translate.h"

/* `parent` is the creator's, or NULL. */
void stacks_thread_started(const struct register_shadow *parent);
void stacks_thread_ending(void);
bool stacks_thread_is_alone(void);
void stacks_grown(guest_addr start, size_t length);

/* A replacement that paints the new stack and then declines. */
bool stacks_observe_makecontext(struct cpu *cpu);

void stacks_signal_entered(guest_addr frame, size_t length);
void stacks_signal_returned(guest_addr frame);
