/* What happens on a managed heap: runtimes tell of it here, and tools listen. This module also writes
 * --gc-trace, and decides when --gc-stress and --gc-at force a collection. Any thread may call, also in a
 * replacement. */
#pragma once

#include "translate/traces.h"

struct managed_object {
    guest_addr address;
    size_t size;
    const char *type; /* lasts for the run; NULL where objects have none */
    trace_id allocated_at;
};

/* Lasts for the run. */
struct collection {
    unsigned number; /* from 1 */
    unsigned thread;
    trace_id stack;
    const char *forced_by; /* the value of --gc-at that forces it again; NULL if vigil did not force it */
};

/* Any member may be NULL. They run on the thread concerned, perhaps while the runtime has stopped the others,
 * and may not run guest code. */
struct heap_listener {
    void (*allocated)(const struct managed_object *object);
    void (*moved)(guest_addr from, guest_addr to);
    /* Only libgc tells of each object that dies or is freed. */
    void (*reclaimed)(const struct managed_object *object);
    /* Keeps dead objects from being reused for a while, and says which may be touched. */
    void (*set_accessible)(guest_addr start, size_t size, bool is_accessible);
    void (*collected)(const struct collection *collection);
};

/* The tool's. Set it before the guest runs: runtimes report only what is listened to. */
extern struct heap_listener heap_listener;
