#include "tools/callgrind/recorder.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/options.h"
#include "tools/callgrind/graph.h"
#include "translate/calls.h"
#include "translate/run.h"
#include "translate/x86/flow.h"

enum { FIRST_CALLS = 64 };

PER_THREAD struct recorder recorder;
bool may_pause, threads_count_apart;

DEFINE_LOCK(lock, RANK_TOOL)
static ARRAY(struct ledger *) ledgers;

static uintptr_t current_depth(void)
{
    return (uintptr_t)vcpu.call_top;
}

static size_t offset_of(const struct recorder *owner, const struct open_call *call)
{
    return (const char *)call - (const char *)owner->first;
}

/* record_jump looks at the MAX_JUMP_CHAIN calls below the top, so there are blank ones below the root.
 * Translated code may write to the one past the last. */
static void make_room(size_t calls)
{
    size_t margin = MAX_JUMP_CHAIN * open_call_bytes(), used = offset_of(&recorder, recorder.top);
    char *bytes = reallocate(recorder.first ? (char *)recorder.first - margin : NULL,
                             margin + (calls + 2) * open_call_bytes());
    memset(bytes, 0, margin);
    recorder.first = (struct open_call *)(bytes + margin);
    recorder.top = (struct open_call *)(bytes + margin + used);
    recorder.last = call_at(recorder.first, (ptrdiff_t)calls);
}

static bool collects_at_start(void)
{
    return !events.has_call_graph || options.collect_atstart;
}

struct ledger *recorder_start(unsigned thread_id)
{
    lock_take(&lock);
    while (ledgers.count < thread_id) {
        struct ledger *made = ledger_make(ledgers.count + 1);
        ARRAY_PUSH(&ledgers, made);
    }
    struct ledger *ledger = ledgers.items[thread_id - 1];
    lock_release(&lock);
    if (thread_id > 1 && !threads_count_apart && (!events.has_call_graph || options.separate_threads)) {
        threads_count_apart = true;
        translate_invalidate(0, GUEST_END);
    }
    recorder = (struct recorder){
        .nestings = ledger->nestings,
        .buckets = ledger->buckets,
        .bucket_mask = ledger->bucket_count - 1,
        .is_paused = !collects_at_start(),
        .now = collects_at_start() ? recorder.clock : recorder.frozen,
        .hint = SHARED_HINTS + HINT_SLOT,
        .spare_plane = ledger->spare_plane,
        .ledger = ledger,
    };
    make_room(FIRST_CALLS);
    push_call(recorder.first, ledger->root, 0);
    ledger->recorder = &recorder;
    return ledger;
}

void recorder_end(struct recorder *ending)
{
    recorder_settle(ending);
    for (struct open_call *call = ending->top; call > ending->first; call = call_at(call, -1)) {
        ending->nestings[arc_function(call->arc)] = call->arc->before;
        if (functions[arc_function(call->arc)].actions & TOGGLES)
            activity_of(ending->ledger, arc_function(call->arc))->open_toggles = 0;
    }
    free(call_at(ending->first, -MAX_JUMP_CHAIN));
    free(ending->interruptions.items);
    free(ending->due.items);
    free(ending->frames.items);
    ending->ledger->recorder = NULL;
}

struct ledger *ledger_numbered(unsigned thread_id)
{
    return thread_id <= ledgers.count ? ledgers.items[thread_id - 1] : NULL;
}

/* --- The clock --- */

static void copy_clock(uint64_t *to, const uint64_t *from)
{
    memmove(to, from, CLOCK_CELLS * sizeof *to);
}

void recorder_set_collecting(bool on)
{
    uint64_t *now = on ? recorder.clock : recorder.frozen;
    copy_clock(now, recorder.now);
    recorder.now = now;
    recorder.is_paused = !on;
    make_top(recorder.top);
}

void recorder_for_each_call(struct recorder *stopped,
                            void (*visit)(struct open_call *, const uint64_t *, void *), void *context)
{
    const uint64_t *now = stopped->now;
    size_t handlers = stopped->interruptions.count;
    for (struct open_call *call = stopped->top; call > stopped->first; call = call_at(call, -1)) {
        if (call->arc->callee->function)
            visit(call, now, context);
        else
            now = stopped->interruptions.items[--handlers].clock;
    }
}

static void settle_call(struct open_call *call, const uint64_t *now, void *unused)
{
    (void)unused;
    for (unsigned i = 0; i < events.count; i++) {
        call->arc->cost[i] += clock_reading(now, i) - call->start[i];
        call->start[i] = clock_reading(now, i);
    }
}

void recorder_settle(struct recorder *stopped)
{
    recorder_for_each_call(stopped, settle_call, NULL);
}

void recorder_add(uint32_t instruction, enum event event, uint64_t amount)
{
    if (!event_in_use(event) || !amount)
        return;
    if (!instructions[instruction].extra)
        instruction_extend(instruction);
    recorder.counters[instructions[instruction].extra + events.column[event]] += amount;
    recorder.clock[events.column[event]] += amount;
}

void recorder_note_jump(uint32_t site, guest_addr target)
{
    const struct function *function = &functions[recorder.top->arc->running];
    if (recorder.counters != current_context()->counters || target < function->start ||
        target >= function->end)
        return;
    uint64_t key = hash_word(hash_word((uint64_t)current_context() ^ (uint64_t)site << 36) ^ target) | 1;
    struct indirect_jump *jump = (struct indirect_jump *)map_get(&recorder.ledger->jumps, key);
    if (!jump) {
        jump = allocate(sizeof *jump);
        *jump = (struct indirect_jump){current_context(), site, symbols_ref(target), 0};
        map_put(&recorder.ledger->jumps, key, (uint64_t)jump);
    }
    jump->count++;
}

/* --- Entering and leaving --- */

/* Dumps stop the threads, which cannot be done from inside the cache. */
static void make_due(struct function *function, enum action action)
{
    if (!(function->actions & action))
        return;
    ARRAY_PUSH(&recorder.due, (struct due){action, function});
    __atomic_or_fetch(&vcpu.interrupted, INTERRUPT_REQUESTED, __ATOMIC_RELAXED);
}

static void push(struct arc *arc, uintptr_t depth)
{
    if (recorder.top == recorder.last)
        make_room(offset_of(&recorder, recorder.top) / open_call_bytes() * 2);
    push_call(call_at(recorder.top, 1), arc, depth);
}

/* A call that is not `is_new` was open already, on a stack that is now resumed. */
static void enter(struct function *function, uint32_t site, uintptr_t depth, bool is_new)
{
    struct arc *arc = arc_to_function(site, function);
    if (function->actions & TOGGLES && !activity_of(recorder.ledger, function->number)->open_toggles++)
        recorder_set_collecting(recorder.is_paused);
    push(arc, depth);
    if (is_new) {
        make_due(function, DUMPS_BEFORE);
        make_due(function, ZEROES_BEFORE);
    } else {
        arc->calls -= !recorder.is_paused;
    }
}

static void push_handler_root(uintptr_t depth)
{
    struct interruption interruption = {.was_collecting = !recorder.is_paused, .hint = recorder.hint};
    copy_clock(interruption.clock, recorder.now);
    ARRAY_PUSH(&recorder.interruptions, interruption);
    push(recorder.ledger->root, depth);
}

static void pop_call(void)
{
    settle_call(recorder.top, recorder.now, NULL);
    recorder.nestings[arc_function(recorder.top->arc)] = recorder.top->arc->before;
    make_top(call_at(recorder.top, -1));
}

static void leave(bool has_ended)
{
    const struct arc *arc = recorder.top->arc;
    pop_call();
    if (arc == recorder.ledger->root) {
        const struct interruption *interruption =
            &recorder.interruptions.items[--recorder.interruptions.count];
        recorder.hint = interruption->hint;
        recorder.now = interruption->clock;
        recorder_set_collecting(interruption->was_collecting);
        return;
    }
    struct function *function = &functions[arc_function(arc)];
    if (function->actions & TOGGLES && !--activity_of(recorder.ledger, function->number)->open_toggles)
        recorder_set_collecting(recorder.is_paused);
    if (has_ended)
        make_due(function, DUMPS_AFTER);
}

static void leave_deeper_than(uintptr_t depth)
{
    while (recorder.top->depth > depth)
        leave(true);
}

/* The guest has dropped its return address, and so the call under way uses its place on the stack. */
static bool is_abandoned(const struct open_call *call)
{
    const struct call_frame *frame = (const struct call_frame *)call->depth;
    return call->arc->callee->function && frame > vcpu.calls->frames &&
           (frame >= vcpu.call_top || frame->sp <= vcpu.call_top->sp);
}

void recorder_call(void)
{
    if (recorder.top == recorder.last)
        while (is_abandoned(recorder.top))
            leave(true);
    enter(&functions[recorder.target], hinted_sites[recorder.hint], current_depth(), true);
}

void recorder_return(void)
{
    leave_deeper_than(current_depth() - 1);
}

/* Goes back to the open call at this depth that runs the function's code, if there is one. */
static bool return_to(uint32_t function, uintptr_t depth)
{
    struct open_call *call = recorder.top;
    while (call->depth == depth && call->arc->running != function)
        call = call_at(call, -1);
    if (call->depth != depth)
        return false;
    while (recorder.top > call)
        leave(true);
    return true;
}

void recorder_jump(void)
{
    /* An unwinder pops the return address and jumps, which leaves the translator a frame too many. */
    if (recorder.target & INTO_MIDDLE)
        calls_returned();
    uintptr_t depth = current_depth();
    uint32_t site = hinted_sites[recorder.hint], function = recorder.target & ~INTO_MIDDLE;
    for (; recorder.top->depth > depth; leave(true))
        site = recorder.top->arc->site;
    if (recorder.target & INTO_MIDDLE && return_to(function, depth))
        return;
    bool is_long = call_at(recorder.top, 1 - MAX_JUMP_CHAIN)->depth == depth &&
                   arc_function(recorder.top->arc) == recorder.top->arc->running;
    if (recorder.top->depth == depth && (is_long || functions[recorder.top->arc->running].hands_over)) {
        site = recorder.top->arc->site;
        leave(true);
    }
    enter(&functions[function], site, depth, true);
}

void recorder_resume(void)
{
    guest_addr pc = vcpu.cpu.rip;
    const struct function *function = &functions[recorder.top->arc->running];
    if (pc >= function->start && pc < function->end)
        return;
    function = function_at(pc);
    if (function->number == recorder.top->arc->running)
        return;
    recorder.target = function->number | (pc == function->start ? 0 : INTO_MIDDLE);
    recorder_jump();
}

void recorder_rebuild(void)
{
    while (recorder.top > recorder.first)
        leave(false);
    uint32_t site = 0;
    for (const struct call_frame *frame = vcpu.calls->frames; frame < vcpu.call_top; frame++) {
        bool is_interrupted = landing_is_inert(frame[1].landing);
        guest_addr pc = landing_address(frame[1].landing) - !is_interrupted;
        if (frame == vcpu.calls->frames || !landing_is_inert(frame->landing))
            enter(function_at(pc), site, (uintptr_t)frame, false);
        if (is_interrupted)
            push_handler_root((uintptr_t)&frame[1] - 1);
        site = instruction_for(symbols_ref(pc));
    }
    enter(function_at(vcpu.cpu.rip), site, current_depth(), false);
}

/* --- Signals --- */

/* The translator has pushed a frame for the interrupted code, or is about to. The root lies just below that.
 */
void recorder_enter_handler(void)
{
    const struct call_frame *frame = vcpu.call_top;
    bool is_pushed = frame > vcpu.calls->frames + 1 && frame->sp == vcpu.cpu.gpr[RSP] &&
                     landing_is_inert(frame[-1].landing);
    uintptr_t depth = (uintptr_t)(is_pushed ? frame - 1 : frame + 1) - 1;
    leave_deeper_than(depth);
    push_handler_root(depth);
    recorder_set_collecting(collects_at_start());
}

void recorder_leave_handler(void)
{
    leave_deeper_than(current_depth());
}

/* --- Interpreted functions. Each is two open calls: its own, and that of its current line. --- */

static size_t top_index(void)
{
    return offset_of(&recorder, recorder.top) / open_call_bytes();
}

guest_addr recorder_innermost_frame(void)
{
    bool is_at_line = recorder.top->depth == current_depth() && !arc_function(recorder.top->arc);
    return is_at_line && top_index() < recorder.frames.count ? recorder.frames.items[top_index()] : 0;
}

void recorder_enter_place(const struct source_place *place, guest_addr frame)
{
    struct function *function = function_of_place(place);
    enter(function, instruction_for(symbols_ref(vcpu.cpu.rip)), current_depth(), true);
    push(arc_to_line(place), current_depth());
    while (recorder.frames.count <= top_index())
        ARRAY_PUSH(&recorder.frames, 0);
    recorder.frames.items[top_index()] = frame;
}

void recorder_move_to_place(const struct source_place *place)
{
    leave(true);
    push(arc_to_line(place), current_depth());
}

void recorder_leave_place(void)
{
    leave(true);
    leave(true);
}
