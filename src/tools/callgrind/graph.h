/* Finding and making the contexts and arcs of the calling thread's ledger. */
#pragma once

#include "tools/callgrind/recorder.h"

struct ledger *ledger_make(unsigned thread_id);
/* Makes it if need be. */
uint64_t *ledger_plane(struct ledger *ledger, size_t index);
void ledger_for_each_arc(const struct ledger *ledger, void (*visit)(struct arc *, void *), void *context);
/* Forgets the costs. The open calls must have been settled. */
void ledger_zero(struct ledger *ledger);

struct activity *activity_of(struct ledger *ledger, uint32_t function);

/* The arc for a call of `function` from the current context. */
struct arc *arc_to_function(uint32_t site, struct function *function);
/* The arc from an interpreted function to one of its lines. */
struct arc *arc_to_line(const struct source_place *line);
