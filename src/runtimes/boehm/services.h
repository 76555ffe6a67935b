/* What the agent for libgc asks of the engine. */
#pragma once

#include "runtimes/services.h"

/* Whether the call that returns to this address is libgc's own, made for one that is already being watched.
 */
bool vigil_is_inner_call(const void *return_address);

void vigil_object_allocated(const void *object, size_t size);
void vigil_object_freed(const void *object);
/* The collector has found the object unreachable. True if its memory must not be reused yet. */
bool vigil_object_is_dead(const void *object);

/* Gives each object that was live at the first call, and then NULL. */
void *vigil_next_object(void);
