/* --chaos: delays threads, by seed, where they synchronise. Any thread may call. */
#pragma once

#include <stdbool.h>

#include "symbols/symbols.h"

/* Once, before any code is translated. */
void chaos_init(void);
void chaos_note_object(struct object *object);
/* A function by which threads synchronise, although it is a runtime's: its entry and return are points. */
void chaos_note_function(guest_addr entry);
/* A second thread has started. Until then there is nothing to race with. */
void chaos_note_thread(void);
/* The calling thread is at a place where order matters, and may sleep here. It holds no lock. */
void chaos_point(guest_addr pc);
/* Names the seed, if the run has failed. */
void chaos_finish(bool has_failed);
