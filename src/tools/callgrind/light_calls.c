/* The usual calls, jumps and returns: those along a known arc that has nothing special. */
#include "tools/callgrind/recorder.h"

LIGHT_INLINE bool fits(const struct arc *arc, const struct context *caller)
{
    return arc->caller == caller && arc->site == recorder.site && arc->function == recorder.target &&
           arc->activity->open_calls - arc->least_open <= arc->open_span;
}

LIGHT_INLINE bool follow_known_arc(struct open_call *top, struct arc **hint, unsigned count)
{
    struct arc *arc = *hint;
    if (UNLIKELY(!arc || !fits(arc, top->context))) {
        arc = recorder.buckets[arc_hash(top->context, recorder.site, recorder.target) & recorder.bucket_mask];
        while (arc && !fits(arc, top->context))
            arc = arc->next;
        if (!arc)
            return false;
        *hint = arc;
    }
    if (UNLIKELY(top == recorder.last))
        return false;
    push_call(call_at(top, 1, count), arc, arc->function, (uintptr_t)vcpu.call_top, count);
    return true;
}

LIGHT_INLINE void record_call(unsigned count)
{
    if (UNLIKELY(!follow_known_arc(recorder.top, (struct arc **)&recorder.counters[recorder.hint], count)))
        call_from_light(recorder_call);
}

/* No arc is known under a `target` that has INTO_MIDDLE. */
LIGHT_INLINE void record_jump(unsigned count)
{
    uintptr_t depth = (uintptr_t)vcpu.call_top;
    struct open_call *top = recorder.top;
    if (UNLIKELY(top->depth != depth || top->is_special || call_at(top, 1 - MAX_JUMP_CHAIN, count)->depth == depth ||
        !follow_known_arc(top, &top->arc->onward, count)))
        call_from_light(recorder_jump);
}

LIGHT_INLINE void record_return(unsigned count)
{
    uintptr_t depth = (uintptr_t)vcpu.call_top;
    struct open_call *top = recorder.top;
    while (top->depth >= depth && LIKELY(!top->is_special))
        top = pop_call(top, count);
    make_top(top, top->running, top->counters);
    if (UNLIKELY(top->depth >= depth))
        call_from_light(recorder_return);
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
