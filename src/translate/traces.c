#include "translate/traces.h"

#include <sys/mman.h>

#include "base/map.h"
#include "base/options.h"
#include "symbols/generated.h"
#include "translate/calls.h"
#include "translate/x86/flow.h"

enum { MAX_DEPTH = 500, FIRST_MEMO_BITS = 10, HUGE_PAGED_MEMO_BITS = 16, MAX_MEMO_BITS = 22 };
#define TRACE_WORDS (1UL << 34)

/* A trace is stored as its depth and then its frames. */
DEFINE_LOCK(lock, RANK_TRACES)
static uint64_t *words, **trace_words;
static size_t words_used;
static trace_id trace_count;
static struct map by_hash; /* traces with equal hashes take the keys that follow */

/* From the fingerprint of a stack's innermost frames to their trace. It is read and written without a lock,
 * so `check` ties an entry's two words together: one that another thread half wrote matches nothing. */
struct memo {
    uint64_t check; /* the fingerprint, xor `trace` */
    uint64_t trace;
};
static volatile struct memo *memos;
/* Only this much of the table is used, so that a small program's stays in the caches. */
static unsigned memo_bits = FIRST_MEMO_BITS;
static size_t memo_misses;
static uint64_t multipliers[MAX_DEPTH];

/* In place of a trace in a memo: frames were folded, so it depends on the next DEEPER_FRAMES too. */
enum { LOOK_DEEPER = MAX_TRACES, DEEPER_FRAMES = 16 };
/* Plus a room: it depends on that many interpreted frames too. */
enum { ASK_INTERPRETER = LOOK_DEEPER + 1 };

frame_interpreter *traces_interpreter;
frame_fingerprinter *traces_fingerprinter;

__attribute__((constructor)) static void reserve(void)
{
    words = reserve_pages(0, TRACE_WORDS * sizeof *words, PROT_READ | PROT_WRITE);
    trace_words = reserve_pages(0, MAX_TRACES * sizeof *trace_words, PROT_READ | PROT_WRITE);
    memos = reserve_pages(0, sizeof *memos << MAX_MEMO_BITS, PROT_READ | PROT_WRITE);
    for (size_t i = 0; i < MAX_DEPTH; i++)
        multipliers[i] = hash_word(hash_word(hash_word(i + 1))) | 1;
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
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): an interpreter fills them too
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

/* --- Walking a call stack --- */

struct walk {
    const struct call_frame *frame, *root;
    guest_addr pc;       /* in the function at hand */
    guest_addr inner_sp; /* a frame below this was left without a return */
};

static struct walk start_walk(const struct vcpu *thread, guest_addr pc)
{
    const struct call_frame *root = thread->calls ? thread->calls->frames : NULL;
    return (struct walk){root ? thread->call_top : NULL, root, pc, thread->cpu.gpr[RSP]};
}

static bool walk_to_caller(struct walk *walk)
{
    for (; walk->frame > walk->root; walk->frame--) {
        bool interrupted = landing_is_inert(walk->frame->landing);
        if (interrupted || walk->frame->sp >= walk->inner_sp) {
            walk->pc = landing_address(walk->frame->landing) - !interrupted;
            walk->inner_sp = walk->frame->sp + !interrupted;
            walk->frame--;
            return true;
        }
    }
    return false;
}

/* --merge-recursive-frames: the count without a cycle of that many frames or fewer that the last one closes.
 */
static size_t merge_cycle(const code_ref *frames, size_t count)
{
    for (size_t cycle = 1; cycle <= (size_t)options.merge_recursive_frames && cycle < count; cycle++)
        if (frames[count - 1 - cycle] == frames[count - 1])
            return count - cycle;
    return count;
}

/* The frames that are kept. A runtime's own do not count, and no two of those are adjacent. */
struct choice {
    code_ref frames[2 * MAX_DEPTH + 1];
    size_t count, uncounted, callers;
    size_t first_room, first_interpreter; /* its index among the callers, or SIZE_MAX */
    bool ends_in_runtime;
    code_ref last_seen; /* the last frame seen, which serves if none is kept */
    struct interpreter_walk interpreter;
};

static bool choose_interpreted(struct choice *choice, struct walk walk, size_t limit)
{
    struct interpreter_walk *interpreter = &choice->interpreter;
    interpreter->pc = walk.pc;
    interpreter->start = align_up(walk.inner_sp, sizeof(guest_addr));
    interpreter->end = walk_to_caller(&walk) ? align_up(walk.inner_sp, sizeof(guest_addr)) : UINT64_MAX;
    interpreter->frames = choice->frames + choice->count;
    interpreter->count = 0;
    interpreter->room = limit + choice->uncounted - choice->count;
    if (choice->first_interpreter == SIZE_MAX) {
        choice->first_interpreter = choice->callers;
        choice->first_room = interpreter->room;
    }
    if (!traces_interpreter(interpreter))
        return false;
    choice->count += interpreter->count;
    choice->ends_in_runtime &= !interpreter->count;
    return true;
}

/* A JIT may enter a finally clause by a call within its method. */
static bool called_part_of_itself(const struct choice *choice, code_ref ref)
{
    const struct generated_code *code = generated_at(code_ref_address(ref));
    if (!code || !choice->count || generated_of(choice->frames[choice->count - 1]) != code)
        return false;
    guest_addr target = direct_call_target(code->start, code_ref_address(ref) + 1);
    return target > code->start && target < code->start + code->size;
}

static void choose_frame(struct choice *choice, const struct walk *walk, size_t limit)
{
    code_ref ref = symbols_ref(walk->pc);
    enum code_role role = symbols_role(ref);
    bool is_innermost = !choice->count && !choice->last_seen;
    choice->last_seen = ref;
    if (role == ROLE_AGENT || (role == ROLE_MANAGED && called_part_of_itself(choice, ref)) ||
        (role == ROLE_INTERPRETER && choose_interpreted(choice, *walk, limit)))
        return;
    if (role <= ROLE_MANAGED || role == ROLE_INTERPRETER || is_innermost || options.show_runtime) {
        choice->frames[choice->count] = ref;
        choice->count = merge_cycle(choice->frames, choice->count + 1);
        choice->uncounted = MIN(choice->uncounted, choice->count);
        choice->ends_in_runtime = false;
    } else if (role != ROLE_STUB && choice->count) {
        choice->count += !choice->ends_in_runtime;
        choice->uncounted += !choice->ends_in_runtime;
        choice->frames[choice->count - 1] = ref;
        choice->ends_in_runtime = true;
    }
}

struct walked {
    trace_id trace;
    size_t callers; /* how many the trace depends on */
    size_t first_room, first_interpreter;
};

__attribute__((noinline)) static struct walked choose_and_intern(const struct vcpu *thread, struct walk walk)
{
    struct choice choice;
    choice.count = choice.uncounted = choice.last_seen = choice.ends_in_runtime = 0;
    choice.callers = choice.first_room = 0;
    choice.first_interpreter = SIZE_MAX;
    choice.interpreter = (struct interpreter_walk){.thread = thread};
    size_t limit = MIN(options.num_callers, MAX_DEPTH);
    do
        choose_frame(&choice, &walk, limit);
    while (choice.count - choice.uncounted < limit && (choice.callers++, walk_to_caller(&walk)));
    if (!choice.count)
        choice.frames[choice.count++] = choice.last_seen;
    return (struct walked){intern(choice.frames, choice.count), choice.callers, choice.first_room,
                           choice.first_interpreter};
}

static struct walked walk_and_intern(const struct vcpu *thread, guest_addr pc)
{
    /* Or they would pile up under a function that never returns, and slow every later trace. */
    if (thread == &vcpu && vcpu.calls)
        calls_drop_stale(vcpu.cpu.gpr[RSP], options.num_callers + DEEPER_FRAMES);
    return choose_and_intern(thread, start_walk(thread, pc));
}

trace_id trace_of_caller(void)
{
    struct walk walk = start_walk(&vcpu, vcpu.cpu.rip);
    walk_to_caller(&walk);
    return choose_and_intern(&vcpu, walk).trace;
}

__attribute__((noinline)) static void note_memo_miss(void)
{
    if (++memo_misses < 1UL << (memo_bits - 1) || memo_bits >= MAX_MEMO_BITS)
        return;
    memo_misses = 0;
    memo_bits = MIN(memo_bits + 2, MAX_MEMO_BITS);
    if (memo_bits == HUGE_PAGED_MEMO_BITS)
        madvise((void *)memos, sizeof *memos << MAX_MEMO_BITS, MADV_HUGEPAGE);
}

struct fingerprint {
    uint64_t sum;
    const struct call_frame *frame; /* the next to be added */
    guest_addr inner_sp;
};

/* Adds as many callers as there are, up to `callers`. False if one was left without a return. */
static inline bool add_callers(struct fingerprint *print, const struct vcpu *thread, size_t callers)
{
    callers = MIN((size_t)(print->frame - thread->calls->frames), callers);
    for (size_t i = 1; i <= callers; i++, print->frame--) {
        if (UNLIKELY(print->frame->sp <= print->inner_sp))
            return false;
        print->inner_sp = print->frame->sp;
        print->sum += (uint64_t)print->frame->landing * multipliers[i];
    }
    return true;
}

static inline uint64_t recall(uint64_t fingerprint)
{
    volatile struct memo *memo = &memos[fingerprint >> (64 - memo_bits)];
    uint64_t trace = memo->trace;
    return (memo->check ^ trace) == fingerprint ? trace : 0;
}

static void remember(uint64_t fingerprint, uint64_t trace)
{
    volatile struct memo *memo = &memos[fingerprint >> (64 - memo_bits)];
    memo->trace = trace;
    memo->check = fingerprint ^ trace;
    note_memo_miss();
}

static inline uint64_t add_interpreted(uint64_t sum, const struct vcpu *thread, uint64_t request)
{
    frame_fingerprinter *fingerprint = traces_fingerprinter;
    return hash_word(sum) + (fingerprint ? fingerprint(thread, request - ASK_INTERPRETER) : 0);
}

__attribute__((noinline)) static trace_id find_or_walk(const struct vcpu *thread, guest_addr pc,
                                                       struct fingerprint print, size_t callers)
{
    struct walked walked = {0};
    for (bool has_asked = false;;) {
        uint64_t trace = recall(print.sum);
        if (!trace) {
            if (!walked.trace)
                walked = walk_and_intern(thread, pc);
            if (walked.first_interpreter != SIZE_MAX && !traces_fingerprinter)
                return walked.trace;
            trace = !has_asked && walked.first_interpreter <= callers ? ASK_INTERPRETER + walked.first_room
                    : walked.callers > callers                        ? LOOK_DEEPER
                                                                      : walked.trace;
            remember(print.sum, trace);
        }
        if (trace < LOOK_DEEPER)
            return trace;
        if (trace >= ASK_INTERPRETER) {
            print.sum = add_interpreted(print.sum, thread, trace);
            has_asked = true;
            continue;
        }
        callers += DEEPER_FRAMES;
        print.sum = hash_word(print.sum);
        if (!add_callers(&print, thread, DEEPER_FRAMES))
            return walked.trace ? walked.trace : walk_and_intern(thread, pc).trace;
    }
}

trace_id trace_of(struct vcpu *stopped, guest_addr pc)
{
    size_t callers = MIN(options.num_callers, MAX_DEPTH) - 1;
    struct fingerprint print = {pc * multipliers[0] + generated_epoch, stopped->call_top,
                                stopped->cpu.gpr[RSP] - 1};
    if (UNLIKELY(!stopped->calls || options.merge_recursive_frames || !add_callers(&print, stopped, callers)))
        return walk_and_intern(stopped, pc).trace;
    uint64_t trace = recall(print.sum);
    if (UNLIKELY(trace >= ASK_INTERPRETER))
        trace = recall(add_interpreted(print.sum, stopped, trace));
    return LIKELY(trace && trace < LOOK_DEEPER) ? trace : find_or_walk(stopped, pc, print, callers);
}

trace_id trace_of_one_frame(guest_addr pc)
{
    code_ref frame = symbols_ref(pc);
    return intern(&frame, 1);
}

trace_id trace_here(guest_addr pc)
{
    return trace_of(&vcpu, pc);
}

bool trace_frame_holding(const struct vcpu *thread, guest_addr address, struct stack_frame *found)
{
    struct walk walk = start_walk(thread, thread->cpu.rip);
    if (address + RED_ZONE_BYTES < walk.inner_sp)
        return false;
    for (*found = (struct stack_frame){.pc = walk.pc}; walk_to_caller(&walk); found->number++) {
        found->end = walk.frame[1].sp + sizeof(guest_addr);
        if (address < found->end)
            return true;
        found->pc = walk.pc;
    }
    return false;
}

void traces_note_unload(void)
{
    madvise((void *)memos, sizeof *memos << MAX_MEMO_BITS, MADV_DONTNEED);
}
