/* Visits the instructions of a stretch of the guest's code in the order in which they lie, up to the first
 * that cannot be decoded. The whole stretch must be readable. Any thread may call. */
#pragma once

#include "base/util.h"
#include "x86/decode.h"

/* Start it with just `next` and `end`. */
struct sweep {
    guest_addr next, end;
    struct x86_insn insn;
};

static inline bool sweep_on(struct sweep *sweep)
{
    if (sweep->next >= sweep->end || x86_decode(guest_pointer(sweep->next), sweep->end - sweep->next,
                                                sweep->next, &sweep->insn) != DECODED)
        return false;
    sweep->next += sweep->insn.form->length;
    return true;
}

#define FOR_EACH_INSTRUCTION(at, start, size)                                                                \
    for (struct sweep at = {.next = (start), .end = (start) + (size)}; sweep_on(&(at));)
