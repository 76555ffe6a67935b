/* The calls and jumps that have no right hint, but go along a known arc that has nothing special. */
#include "tools/callgrind/recorder.h"

LIGHT_INLINE bool fits(const struct arc *arc, const struct context *caller)
{
    return arc->caller == caller && arc->site == hinted_sites[recorder.hint] &&
           arc_function(arc) == recorder.target &&
           arc->before.word == recorder.nestings[recorder.target].word && arc->callers_counters;
}

/* No arc is known under INTO_MIDDLE. */
LIGHT_INLINE bool follow_known_arc(void)
{
    const struct context *caller = current_context();
    struct arc *arc =
        recorder
            .buckets[arc_hash(caller, hinted_sites[recorder.hint], recorder.target) & recorder.bucket_mask];
    while (arc && !fits(arc, caller))
        arc = arc->next;
    if (!arc || recorder.top == recorder.last)
        return false;
    arc->hint = recorder.hint;
    recorder.counters[arc->hint] = recorder.counters[shared_hint(arc->hint, recorder.target)] = (uint64_t)arc;
    push_call(call_at(recorder.top, 1), arc, (uintptr_t)vcpu.call_top);
    return true;
}

void record_call(void)
{
    if (!follow_known_arc())
        call_from_light(recorder_call);
}

void record_jump(void)
{
    uintptr_t depth = (uintptr_t)vcpu.call_top;
    const struct open_call *top = recorder.top;
    bool is_plain =
        top->depth < depth || (top->depth == depth && call_at(top, 1 - MAX_JUMP_CHAIN)->depth != depth);
    if (!is_plain || !follow_known_arc())
        call_from_light(recorder_jump);
}

void record_return(void)
{
    if (recorder.top->depth >= (uintptr_t)vcpu.call_top)
        call_from_light(recorder_return);
}
