#include "translate/traces.h"

#include <sys/mman.h>

#include "base/map.h"
#include "base/options.h"
#include "translate/calls.h"
#include "translate/x86/flow.h"

enum { MAX_TRACES = 1 << 30, MAX_DEPTH = 500, MEMO_BITS = 18 };
#define TRACE_WORDS (1UL << 34)

/* A trace is stored as its depth and then its frames. */
DEFINE_LOCK(lock, RANK_TRACES)
static uint64_t *words, **trace_words;
static size_t words_used;
static trace_id trace_count;
static struct map by_hash; /* traces with equal hashes take the keys that follow */

/* What a frame on top of a trace makes. It is read and written without a lock, so `check` ties an entry's two
 * words together: one that another thread half wrote matches nothing. */
struct memo {
    uint64_t check;  /* the frame's address, xor `traces` */
    uint64_t traces; /* the callers' in the low half and the result in the high */
};
static volatile struct memo *memos;

__attribute__((constructor)) static void reserve(void)
{
    words = reserve_pages(0, TRACE_WORDS * sizeof *words, PROT_READ | PROT_WRITE);
    trace_words = reserve_pages(0, MAX_TRACES * sizeof *trace_words, PROT_READ | PROT_WRITE);
    memos = reserve_pages(0, sizeof *memos << MEMO_BITS, PROT_READ | PROT_WRITE);
}

const code_ref *trace_frames(trace_id trace, size_t *count)
{
    *count = trace ? trace_words[trace][0] : 0;
    return trace ? trace_words[trace] + 1 : NULL;
}

static trace_id intern(const code_ref *frames, size_t count)
{
    uint64_t hash = count;
    for (size_t i = 0; i < count; i++)
        hash = hash_word(hash ^ frames[i]);
    lock_take(&lock);
    trace_id trace;
    for (hash |= 1; (trace = map_get(&by_hash, hash)); hash += 2)
        if (trace_words[trace][0] == count && !memcmp(trace_words[trace] + 1, frames, count * sizeof *frames))
            break;
    if (!trace) {
        INVARIANT(trace_count + 1 < MAX_TRACES && words_used + count < TRACE_WORDS);
        trace = ++trace_count;
        uint64_t *stored = trace_words[trace] = words + words_used;
        words_used += count + 1;
        stored[0] = count;
        memcpy(stored + 1, frames, count * sizeof *frames);
        map_put(&by_hash, hash, trace);
    }
    lock_release(&lock);
    return trace;
}

static size_t depth_limit(void)
{
    return MIN(options.num_callers, MAX_DEPTH);
}

/* --merge-recursive-frames: drops a cycle of that many frames or fewer, if the innermost frame closes one. */
static size_t merge_cycle(code_ref *frames, size_t count)
{
    for (size_t cycle = 1; cycle <= (size_t)options.merge_recursive_frames && cycle < count; cycle++)
        if (frames[cycle] == frames[0]) {
            memmove(frames, frames + cycle, (count - cycle) * sizeof *frames);
            return count - cycle;
        }
    return count;
}

__attribute__((noinline)) static trace_id extend_slowly(trace_id callers, guest_addr pc)
{
    code_ref frames[MAX_DEPTH + 1];
    size_t count;
    const code_ref *outer = trace_frames(callers, &count);
    frames[0] = symbols_ref(pc);
    if (count)
        memcpy(frames + 1, outer, count * sizeof *frames);
    count = merge_cycle(frames, count + 1);
    return intern(frames, MIN(count, depth_limit()));
}

static inline trace_id extend(trace_id callers, guest_addr pc)
{
    volatile struct memo *memo =
        &memos[(pc + ((uint64_t)callers << 32)) * 0x9e3779b97f4a7c15U >> (64 - MEMO_BITS)];
    uint64_t traces = memo->traces;
    if (LIKELY((memo->check ^ traces) == pc && (trace_id)traces == callers && traces >> 32))
        return traces >> 32;
    trace_id trace = extend_slowly(callers, pc);
    traces = (uint64_t)trace << 32 | callers;
    memo->traces = traces;
    memo->check = pc ^ traces;
    return trace;
}

trace_id trace_of(struct vcpu *stopped, guest_addr pc)
{
    struct call_stack *calls = stopped->calls;
    if (!calls)
        return extend(0, pc);

    /* Go out to the first frame that knows its trace, then come back in and tell the others theirs. */
    struct call_frame *pending[2 * MAX_DEPTH];
    size_t count = 0, exact = options.merge_recursive_frames ? MAX_DEPTH : depth_limit();
    guest_addr inner_sp = stopped->cpu.gpr[RSP];
    trace_id trace = 0;
    struct call_frame *frame = stopped->call_top;
    for (; frame > calls->frames && count < 2 * exact; frame--) {
        uint32_t note = frame_note(calls, frame);
        if (!(note & NOTE_INTERRUPTED) && frame_is_stale(frame, inner_sp))
            continue;
        trace = note & ~NOTE_INTERRUPTED;
        if (trace)
            break;
        pending[count++] = frame;
        inner_sp = frame_sp(frame) + !(note & NOTE_INTERRUPTED);
    }
    /* If the walk was cut short, the outermost traces lack callers and must not be kept. */
    if (trace || frame == calls->frames)
        exact = count;
    while (count--) {
        frame = pending[count];
        uint32_t interrupted = frame_note(calls, frame);
        trace = extend(trace, landing_address(frame->landing) - !interrupted);
        if (count < exact)
            set_frame_note(calls, frame, trace | interrupted);
    }
    return extend(trace, pc);
}

bool trace_frame_holding(const struct vcpu *thread, guest_addr address, struct stack_frame *found)
{
    const struct call_stack *calls = thread->calls;
    guest_addr inner_sp = thread->cpu.gpr[RSP];
    if (!calls || address + RED_ZONE_BYTES < inner_sp)
        return false;
    *found = (struct stack_frame){.pc = thread->cpu.rip};
    const struct call_frame *frame = thread->call_top;
    if ((size_t)(frame - calls->frames) > UINT32_MAX) /* it is switching stacks */
        return false;
    for (; frame > calls->frames; frame--) {
        bool interrupted = frame_note(calls, frame) & NOTE_INTERRUPTED;
        if (!interrupted && frame_is_stale(frame, inner_sp))
            continue;
        found->end = frame_sp(frame) + sizeof(guest_addr);
        if (address < found->end)
            return true;
        found->number++;
        found->pc = landing_address(frame->landing) - !interrupted;
        inner_sp = frame_sp(frame) + !interrupted;
    }
    return false;
}

trace_id trace_of_one_frame(guest_addr pc)
{
    return extend(0, pc);
}

trace_id trace_here(guest_addr pc)
{
    return trace_of(&vcpu, pc);
}

void traces_note_unload(void)
{
    madvise((void *)memos, sizeof *memos << MEMO_BITS, MADV_DONTNEED);
}
