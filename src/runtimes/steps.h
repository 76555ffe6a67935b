/* How a profiler follows interpreted functions, with no change to the interpreter.
 *
 * An interpreter runs many of them in one call of its native function, and stores its position in the current
 * frame at each step. The profiler shows it those stores, and it answers with calls, lines and returns. */
#pragma once

#include "symbols/generated.h"

/* Set by a runtime before its ROLE_INTERPRETER code first runs. The functions are called from translated
 * code, with vcpu.cpu exact. */
extern struct step_source {
    const struct object *object;
    guest_addr entry; /* of the native function, to which all such code of the object belongs */
    void (*entered)(void);
    /* Before each store of a register this far past another. It need not be a step. */
    int32_t position_offset;
    void (*stored)(guest_addr frame, guest_addr position);
} step_source;

static inline bool code_has_steps(code_ref ref)
{
    return step_source.object && object_of(ref) == step_source.object &&
           symbols_role(ref) == ROLE_INTERPRETER;
}

/* `stored` need not be called for this frame and a position in [start, end). */
extern PER_THREAD struct quiet_steps {
    guest_addr frame, start, end;
} quiet_steps;

/* Set by the profiler. All act on the current call of the native function, and what is open in that ends with
 * it. Places come from place_intern. */
extern struct step_listener {
    /* The frame of the innermost open function, or 0. */
    guest_addr (*innermost)(void);
    /* `function` is the place of its first line. Resuming a generator is a call too. */
    void (*enter)(const struct source_place *function, guest_addr frame);
    /* These two need an open function. */
    void (*move)(const struct source_place *line);
    void (*leave)(void);
} step_listener;
