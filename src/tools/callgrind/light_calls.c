/* The usual calls, jumps and returns: those along a known arc that has nothing special. */
#include "tools/callgrind/recorder.h"

LIGHT_INLINE bool follow_known_arc(unsigned count)
{
    struct context *caller = recorder.context;
    uint32_t site = recorder.site, function = recorder.target;
    struct arc *arc = recorder.buckets[arc_hash(caller, site, function) & recorder.bucket_mask];
    while (arc && UNLIKELY(arc->caller != caller || arc->site != site || arc->function != function ||
                           arc->activity->open_calls - arc->least_open > arc->open_span))
        arc = arc->next;
    if (UNLIKELY(!arc || arc->is_special || recorder.top == recorder.last))
        return false;
    push_call(arc, (uintptr_t)vcpu.call_top, count);
    return true;
}

LIGHT_INLINE void record_call(unsigned count)
{
    if (!follow_known_arc(count))
        call_from_light(recorder_call);
}

/* No arc is known under a `target` that has INTO_MIDDLE. */
LIGHT_INLINE void record_jump(unsigned count)
{
    uintptr_t depth = (uintptr_t)vcpu.call_top;
    if (recorder.top->depth != depth || recorder.top->arc->is_special ||
        call_at(recorder.top, 1 - MAX_JUMP_CHAIN, count)->depth == depth || !follow_known_arc(count))
        call_from_light(recorder_jump);
}

LIGHT_INLINE void record_return(unsigned count)
{
    uintptr_t depth = (uintptr_t)vcpu.call_top;
    struct context *context = recorder.context;
    while (recorder.top->depth >= depth) {
        if (UNLIKELY(recorder.top->arc->is_special)) {
            call_from_light(recorder_return);
            return;
        }
        context = pop_call(count);
    }
    switch_context(context);
}

#define DEFINE_RECORDERS(name, count)                                                                        \
    LIGHT static void name##_call(void)                                                                      \
    {                                                                                                        \
        record_call(count);                                                                                  \
    }                                                                                                        \
    LIGHT static void name##_jump(void)                                                                      \
    {                                                                                                        \
        record_jump(count);                                                                                  \
    }                                                                                                        \
    LIGHT static void name##_return(void)                                                                    \
    {                                                                                                        \
        record_return(count);                                                                                \
    }                                                                                                        \
    const struct call_recorders name##_recorders = {name##_call, name##_jump, name##_return}

DEFINE_RECORDERS(single_event, 1);
DEFINE_RECORDERS(general, events.count);
