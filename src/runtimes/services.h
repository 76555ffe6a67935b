/* For agents: the engine's services that concern any collector. collections.c provides them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define AGENT_EXPORT __attribute__((visibility("default")))
#define AGENT_OPTIONAL __attribute__((weak))

/* What vigil has a use for in this run. An agent spares the runtime the rest. */
enum agent_wish {
    WANTS_ALLOCATIONS = 1,
    WANTS_SIZES = 2,   /* in collection_figures */
    WANTS_CHECKS = 4,  /* of the use of collected objects */
    WANTS_GARBAGE = 8, /* told from live objects, when the program ends */
    WANTS_DEATHS = 16,
    WANTS_LAYOUTS = 32, /* of types, and the roots */
};

enum collection_cause { CAUSE_ALLOCATION, CAUSE_REQUEST, CAUSE_START, CAUSE_LEAK_CHECK };

/* In bytes; 0 where it is not known. */
struct collection_figures {
    bool is_minor;
    bool is_opaque; /* a thread of the runtime's own collected, and tells neither how nor why */
    size_t used_before, used_after, moved, heap;
};

unsigned vigil_wishes(void);

/* Counts an allocation of the program's. True: make a full collection now, and then call vigil_set_cause. */
bool vigil_collection_is_due(void);
/* Of this thread's collections from now on. Returns the cause that it replaces. */
enum collection_cause vigil_set_cause(enum collection_cause cause);

/* These bracket the calling thread's work as a collector. `figures` is NULL if no collection was finished. */
void vigil_collection_begins(void);
void vigil_collection_ends(const struct collection_figures *figures);
/* The pause is over: what is left to do is the agent's own work. */
void vigil_pause_ends(void);

/* No live object lies in the range. */
void vigil_garbage(const void *start, size_t size);
