/* The usual calls, jumps and returns: those along a known arc that has nothing special. */
#include "tools/callgrind/recorder.h"

LIGHT_INLINE bool fits(const struct arc *arc, const struct context *caller)
{
    return arc->caller == caller && arc->site == recorder.site && arc->function == recorder.target &&
           arc->activity->open_calls - arc->least_open <= arc->open_span;
}

/* A jump that comes before any other record of its call is from a folded stub, and stands for the call. */
LIGHT_INLINE struct arc **hint_for(const struct open_call *top, uintptr_t depth)
{
    return top->depth == depth ? &top->arc->onward : (struct arc **)&recorder.counters[recorder.hint];
}

/* Apart, so that the usual path need not save its registers. No arc is known under INTO_MIDDLE. */
LIGHT_INLINE void look_up_arc(void (*otherwise)(void))
{
    struct open_call *top = recorder.top;
    struct arc *arc =
        recorder.buckets[arc_hash(top->context, recorder.site, recorder.target) & recorder.bucket_mask];
    while (arc && !fits(arc, top->context))
        arc = arc->next;
    if (!arc || top == recorder.last) {
        call_from_light(otherwise);
        return;
    }
    *hint_for(top, (uintptr_t)vcpu.call_top) = arc;
    push_call(call_at(top, 1, events.count), arc, arc->function, (uintptr_t)vcpu.call_top, events.count);
}

LIGHT __attribute__((used)) static void look_up_call(void)
{
    look_up_arc(recorder_call);
}

LIGHT __attribute__((used)) static void look_up_jump(void)
{
    look_up_arc(recorder_jump);
}

#define CALL_LIGHT(name)                                                                                     \
    __asm__ volatile("lea -128(%%rsp), %%rsp; call " #name "; lea 128(%%rsp), %%rsp" ::: "memory", "cc")

LIGHT_INLINE bool follow_hint(struct open_call *top, struct arc *arc, unsigned count)
{
    if (UNLIKELY(!arc || !fits(arc, top->context) || top == recorder.last))
        return false;
    push_call(call_at(top, 1, count), arc, arc->function, (uintptr_t)vcpu.call_top, count);
    return true;
}

LIGHT_INLINE void record_call(unsigned count)
{
    if (UNLIKELY(!follow_hint(recorder.top, (struct arc *)recorder.counters[recorder.hint], count)))
        CALL_LIGHT(look_up_call);
}

LIGHT_INLINE void record_jump(unsigned count)
{
    uintptr_t depth = (uintptr_t)vcpu.call_top;
    struct open_call *top = recorder.top;
    if (top->depth >= depth && UNLIKELY(top->depth > depth || top->is_special ||
                                        call_at(top, 1 - MAX_JUMP_CHAIN, count)->depth == depth))
        call_from_light(recorder_jump);
    else if (UNLIKELY(!follow_hint(top, *hint_for(top, depth), count)))
        CALL_LIGHT(look_up_jump);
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
