/* What happens on a managed heap: runtimes tell of it here, and tools listen. This module also writes
 * --gc-trace, and decides when --gc-stress and --gc-at force a collection. Any thread may call, also in a
 * replacement. */
#pragma once

#include "report/report.h"
#include "runtimes/agent.h"

struct managed_object {
    guest_addr address;
    size_t size;
    const char *type; /* lasts for the run; NULL where objects have none */
    trace_id allocated_at;
};

/* Lasts for the run. */
struct collection {
    unsigned number; /* from 1; 0 for the one that precedes the leak check */
    unsigned thread;
    trace_id stack;
    const char *forced_by; /* the value of --gc-at that forces it again; NULL if vigil did not force it */
};

/* Any member may be NULL. They run on the thread concerned, perhaps while the runtime has stopped the others,
 * and may not run guest code. */
struct heap_listener {
    void (*allocated)(const struct managed_object *object);
    /* Mono tells of each object that dies only under `follows_every_death`. */
    void (*reclaimed)(const struct managed_object *object);
    /* For a tool that checks: dead objects are then kept from reuse for a while, and their use is an error.
     */
    void (*set_accessible)(guest_addr start, size_t size, bool is_accessible);
    /* At the program's end, for a leak check: no live object lies in the range. */
    void (*garbage)(guest_addr start, size_t size);
    bool follows_every_death;
    bool asks_what_is_retained; /* with runtimes_find_retained */
};

/* The tool's. Set it before the guest runs: runtimes report only what is listened to. */
extern struct heap_listener heap_listener;

/* --- For runtimes. --- */

/* Those of services.h, which every agent may use. */
extern const struct agent_service collection_services[];
extern const size_t collection_service_count;

/* The collection that the calling thread is making, or else the latest. Never NULL once one has begun. */
const struct collection *collection_at_hand(void);
/* Adds "`what` by GC #3, ..." and the collection's stack. */
void collection_describe(struct error *error, const struct collection *collection, const char *what);

/* Offers a function to --gc-at. */
void collections_note_function(const char *name, guest_addr entry);
void collections_note_object(struct object *object);
/* At the end: warns of options that forced nothing. */
void collections_finish(void);
