/* The dispatcher: finds or makes the block that a thread needs, and does what the cache leaves to C. */

#include "translate/run.h"

#include <asm/prctl.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/options.h"
#include "symbols/generated.h"
#include "translate/calls.h"
#include "translate/debug.h"
#include "translate/replace.h"
#include "translate/x86/blocks.h"
#include "translate/x86/flow.h"

PER_THREAD struct vcpu vcpu;
const struct instrumenter *instrumenter;

static code_query *query_code;
static _Atomic uint64_t invalidations;
static struct {
    uint64_t nanoseconds, flushes, exits[TRANSFER_COUNT];
} stats;

/* Not a stop_reason: the guest goes on. */
enum { KEEP_RUNNING = -1 };

static void reset(void)
{
    cache_reset();
    flow_init();
}

void translate_init(code_query *query, const struct instrumenter *tool)
{
    query_code = query;
    instrumenter = tool;
    translation_counts.count_runs = options.stats && options.verbosity > 1;
    cache_init();
    flow_init();
}

void translate_expect_threads(void)
{
    if (!cache_code.sole_thread)
        return;
    cache_code.sole_thread = NULL;
    translate_invalidate(0, SIZE_MAX);
}

void translate_thread_start(void)
{
    syscall(SYS_arch_prctl, ARCH_SET_GS, GS_BASE);
    calls_start();
}

void translate_thread_end(void)
{
    calls_end();
}

void translate_invalidate(guest_addr start, size_t length)
{
    cache_lock();
    invalidations++;
    blocks_invalidate(start, length);
    cache_unlock();
}

void translate_flush(void)
{
    if (!cache_is_full())
        return;
    stats.flushes++;
    calls_outlast(reset);
    generated_reclaim();
    traces_note_unload();
}

/* --- Finding blocks --- */

static struct code_region region_at(guest_addr pc)
{
    struct code_region region, next;
    region.kind = query_code(pc, &region.start, &region.end);
    /* An instruction may straddle two mappings. */
    if (region.kind >= CODE_STABLE && region.end - pc < MAX_INSN_BYTES) {
        next.kind = query_code(region.end, &next.start, &next.end);
        if (next.kind >= CODE_STABLE)
            region =
                (struct code_region){region.start, region.end + MAX_INSN_BYTES, MAX(region.kind, next.kind)};
    }
    return region;
}

static uint64_t now(void)
{
    struct timespec time = {0};
    if (options.stats)
        clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000UL + time.tv_nsec;
}

/* The code for `key`. If `from` is the number of an exit with a jump, that is linked to it. */
static const uint8_t *code_for(struct destination_key key, uint32_t from)
{
    const struct exit *exit = from && exit_numbered(from)->site ? exit_numbered(from) : NULL;
    bool private = exit && (exit->spilled || exit->transfer == TO_DETOUR);
    cache_lock();
    struct block *block = private ? NULL : block_find(key);
    while (!block) {
        uint64_t seen = invalidations, start = now();
        cache_unlock();
        struct code_region region = region_at(key.pc);
        cache_lock();
        if (seen == invalidations)
            block = private ? make_private_block(exit, &region) : make_block(key, &region);
        stats.nanoseconds += now() - start;
    }
    if (exit)
        exit_link(from, block);
    const uint8_t *code = cache_base + block->code;
    cache_unlock();
    return code;
}

static const uint8_t *code_at_rip(enum transfer transfer)
{
    if (instrumenter && instrumenter->resuming)
        instrumenter->resuming();
    block_state state = instrumenter ? instrumenter->current_state() : 0;
    if (transfer == TO_PLAIN && __builtin_popcount(state) > KEYED_STATE_BITS)
        state = ANY_STATE;
    return code_for((struct destination_key){vcpu.cpu.rip, state, transfer}, 0);
}

/* Takes vcpu.branch_target apart. The top bits of a wild address are no state. */
static struct destination_key branch_destination(enum transfer transfer)
{
    uint64_t tagged = vcpu.branch_target;
    guest_addr pc = tagged & ((1UL << STATE_TAG_SHIFT) - 1);
    if (pc != tagged && (!instrumenter || (pc >= GUEST_END && region_at(pc).kind < CODE_STABLE)))
        return (struct destination_key){tagged, 0, transfer};
    return (struct destination_key){pc, tagged >> STATE_TAG_SHIFT, transfer};
}

/* --- Exits --- */

uint64_t with_saved_flags(uint64_t rflags)
{
    return (rflags & ~(uint64_t)STATUS_FLAGS) | flags_from_lahf(vcpu.saved_flags);
}

static void restore_borrowed(spill_set spilled)
{
    if (spilled & SPILLED_FLAGS)
        vcpu.cpu.rflags = with_saved_flags(vcpu.cpu.rflags);
    for (unsigned rest = spilled & ~SPILLED_FLAGS; rest; rest &= rest - 1)
        vcpu.cpu.gpr[__builtin_ctz(rest)] = vcpu.spill[__builtin_ctz(rest)];
}

void set_fault(int signal, int code, guest_addr address, uint64_t trap, uint64_t error)
{
    vcpu.fault = (siginfo_t){.si_signo = signal, .si_code = code};
    vcpu.fault.si_addr = guest_pointer(address);
    vcpu.fault_trap = trap;
    vcpu.fault_error = error;
}

static void emulated(uint16_t gprs, size_t pushed)
{
    if (instrumenter)
        instrumenter->emulated(gprs, pushed);
}

static int illegal_instruction(void)
{
    set_fault(SIGILL, ILL_ILLOPN, vcpu.cpu.rip, TRAP_INVALID_OPCODE, 0);
    return STOP_FAULT;
}

static int fetch_failed(guest_addr pc)
{
    enum { USER_FETCH = 0x14, PAGE_PRESENT = 1 };
    struct code_region region = region_at(pc);
    struct planned planned;
    if (plan_one(&planned, pc, &region)) {
        translate_invalidate(pc, 1);
        return KEEP_RUNNING;
    }
    guest_addr address = region.kind < CODE_STABLE ? pc : region.end;
    bool mapped = region_at(address).kind != CODE_NONE;
    if (is_canonical(pc))
        set_fault(SIGSEGV, mapped ? SEGV_ACCERR : SEGV_MAPERR, address, TRAP_PAGE,
                  USER_FETCH | (mapped ? PAGE_PRESENT : 0));
    else
        set_fault(SIGSEGV, SI_KERNEL, 0, TRAP_PROTECTION, 0);
    return STOP_FAULT;
}

static int emulate_cpuid(struct cpu *cpu)
{
    uint32_t words[4];
    cpu_identify(cpu->gpr[RAX], cpu->gpr[RCX], words);
    cpu->gpr[RAX] = words[0];
    cpu->gpr[RBX] = words[1];
    cpu->gpr[RCX] = words[2];
    cpu->gpr[RDX] = words[3];
    return KEEP_RUNNING;
}

/* Of the far instructions only iretq has a use in 64-bit programs: it serialises, and restores a context. */
static int emulate_far(struct cpu *cpu)
{
    enum { USER_CODE_SEGMENT = 0x33, USER_FLAGS = STATUS_FLAGS | FLAG_TF | FLAG_DF | FLAG_AC };
    struct code_region region = region_at(cpu->rip);
    struct planned planned;
    if (!plan_one(&planned, cpu->rip, &region))
        return fetch_failed(cpu->rip);
    const uint64_t *frame = guest_pointer(cpu->gpr[RSP]);
    if (planned.insn.form->mnemonic == ZYDIS_MNEMONIC_IRETQ && (uint16_t)frame[1] == USER_CODE_SEGMENT) {
        cpu->rip = frame[0];
        cpu->rflags = (cpu->rflags & ~(uint64_t)USER_FLAGS) | (frame[2] & USER_FLAGS);
        cpu->gpr[RSP] = frame[3];
        calls_stack_moved((guest_addr)frame);
        return KEEP_RUNNING;
    }
    char text[96];
    x86_format(&planned.insn, text, sizeof text);
    log_line("vigil cannot run `%s` at 0x%lX. This is vigil's limit, not the program's fault.", text,
             cpu->rip);
    return illegal_instruction();
}

/* The marker by which a wrapper calls the function that it wraps, whose address is in rax. */
static const uint8_t *call_original(struct cpu *cpu)
{
    cpu->gpr[RSP] -= 8;
    *(guest_addr *)guest_pointer(cpu->gpr[RSP]) = cpu->rip;
    emulated(0, 8);
    calls_push(cpu->rip);
    cpu->rip = cpu->gpr[RAX];
    return code_at_rip(TO_UNWRAPPED);
}

/* False if the watcher has sent the guest elsewhere. */
static bool call_watcher(const struct cpu *cpu)
{
    guest_addr pc = cpu->rip;
    cache_lock();
    void (*watcher)(void) = watcher_at(pc);
    cache_unlock();
    if (watcher)
        watcher();
    return cpu->rip == pc;
}

/* Tells a profiler where its count of a straight run is wrong. */
static void recount(const struct exit *exit)
{
    int ahead = vcpu.counted_ahead;
    vcpu.counted_ahead = 0;
    if (exit->transfer == EXIT_CODE_CHANGED)
        ahead = mark_at(block_at(cache_base + exit->site), cache_base + exit->site)->counted_ahead;
    if (exit->transfer == EXIT_CLIENT_REQUEST)
        instrumenter->recount(exit->pc - MARKER_BYTES, 1);
    else if (ahead)
        instrumenter->recount(vcpu.cpu.rip, -ahead);
}

/* Finishes an exit that leads to no block. Sets `*code` only if the guest is not simply to go on at rip. */
static int take_exit(const struct exit *exit, const uint8_t **code)
{
    struct cpu *cpu = &vcpu.cpu;
    restore_borrowed(exit->spilled);
    if (exit->site)
        cpu->rip = exit->pc;
    if (instrumenter && instrumenter->recount)
        recount(exit);
    switch (exit->transfer) {
    case EXIT_FAULT:
        return STOP_FAULT;
    case EXIT_RETRY:
        *code = code_at_rip(TO_TOOL_2);
        return KEEP_RUNNING;
    case EXIT_SYSCALL:
        cpu->gpr[RCX] = cpu->rip;
        cpu->gpr[R11] = cpu->rflags;
        return STOP_SYSCALL;
    case EXIT_CLIENT_REQUEST:
        return STOP_CLIENT_REQUEST;
    case EXIT_BREAKPOINT:
        return STOP_BREAKPOINT;
    case EXIT_CPUID:
        return emulate_cpuid(cpu);
    case EXIT_WRAPPED_ADDRESS:
        cpu->gpr[RAX] = vcpu.wrapped_function;
        emulated(1 << RAX, 0);
        return KEEP_RUNNING;
    case EXIT_CALL_ORIGINAL:
        *code = call_original(cpu);
        return KEEP_RUNNING;
    case EXIT_WATCHED:
        *code = call_watcher(cpu) ? code_at_rip(TO_UNWATCHED) : NULL;
        return KEEP_RUNNING;
    case EXIT_RETURN:
        cpu->rip = branch_destination(TO_PLAIN).pc;
        calls_returned();
        return KEEP_RUNNING;
    case EXIT_HOT_JUMP:
        cache_lock();
        cpu->rip = note_hot_jump(cpu->rip);
        cache_unlock();
        return KEEP_RUNNING;
    case EXIT_STACK_MOVED:
        calls_stack_moved(vcpu.previous_sp);
        return KEEP_RUNNING;
    case EXIT_CODE_CHANGED:
        translate_invalidate(cpu->rip, 1);
        return KEEP_RUNNING;
    case EXIT_UNFETCHABLE:
        return fetch_failed(cpu->rip);
    case EXIT_ILLEGAL:
        return illegal_instruction();
    case EXIT_FAR:
        return emulate_far(cpu);
    default:
        return KEEP_RUNNING;
    }
}

void gate_leave_callout(void)
{
    vcpu.exit_taken = INTERRUPT_EXIT;
    ((void (*)(void))gate_abandon)();
    __builtin_unreachable();
}

/* Runs from `code`, making blocks as they are needed, until an exit leads to none. */
static const struct exit *run_blocks(const uint8_t *code)
{
    for (;;) {
        gate_enter(code);
        vcpu.engine_sp = 0;
        uint32_t number = vcpu.exit_taken;
        const struct exit *exit = exit_numbered(number);
        if (options.stats)
            stats.exits[exit->transfer]++;
        if (exit->transfer >= FIRST_EXIT)
            return exit;
        if (exit->transfer == TO_PLAIN && (vcpu.interrupted || cache_is_full()))
            return exit;
        struct destination_key key = {exit->pc, exit->state, exit->transfer};
        if (!exit->site)
            key = branch_destination(exit->transfer);
        code = code_for(key, number);
    }
}

bool translate_decode(guest_addr pc, struct x86_insn *insn)
{
    struct code_region region = region_at(pc);
    struct planned planned;
    if (!plan_one(&planned, pc, &region))
        return false;
    *insn = planned.insn;
    return true;
}

/* Runs one instruction with the real trap flag set, and keeps the guest's own. */
static int step_once(enum transfer transfer)
{
    struct cpu *cpu = &vcpu.cpu;
    struct x86_insn insn;
    bool is_known = transfer == TO_SINGLE && translate_decode(cpu->rip, &insn);
    bool pops_flags = is_known && insn.form->mnemonic == ZYDIS_MNEMONIC_POPFQ;
    uint64_t status = cpu->rflags & STATUS_FLAGS;
    uint64_t before = cpu->rflags & FLAG_TF;

    __atomic_or_fetch(&vcpu.interrupted, INTERRUPT_TRAP_FLAG, __ATOMIC_RELAXED);
    const uint8_t *code = code_at_rip(transfer);
    const struct exit *exit = run_blocks(code);
    __atomic_and_fetch(&vcpu.interrupted, ~INTERRUPT_TRAP_FLAG, __ATOMIC_RELAXED);

    if (is_known && insn.form->flow == FLOW_CALL_INDIRECT)
        cpu->rflags = (cpu->rflags & ~(uint64_t)STATUS_FLAGS) | status;
    bool popped = pops_flags && exit->transfer != EXIT_FAULT;
    cpu->rflags |= popped ? *(uint64_t *)guest_pointer(cpu->gpr[RSP] - 8) & FLAG_TF : before;
    int reason = take_exit(exit, &code);
    if (exit->transfer == EXIT_CALL_ORIGINAL)
        return step_once(TO_UNWRAPPED);
    if (reason != KEEP_RUNNING || !before)
        return reason;
    set_fault(SIGTRAP, TRAP_TRACE, cpu->rip, TRAP_DEBUG, 0);
    return STOP_FAULT;
}

enum stop_reason translate_step(void)
{
    struct cpu *cpu = &vcpu.cpu;
    if (!call_watcher(cpu))
        return STOP_INTERRUPTED;
    cache_lock();
    guest_addr bypassed = bypass_to(cpu->rip), wrapper = bypassed ? 0 : wrapper_of(cpu->rip);
    bool is_whole = bypassed || replacement_at(cpu->rip);
    if (wrapper)
        vcpu.wrapped_function = wrapper_hides_original(cpu->rip) ? 0 : cpu->rip;
    cache_unlock();
    cpu->rip = bypassed ? bypassed : wrapper ? wrapper : cpu->rip;
    int reason = wrapper ? KEEP_RUNNING : step_once(is_whole ? TO_UNWRAPPED : TO_SINGLE);
    return reason == KEEP_RUNNING ? STOP_INTERRUPTED : reason;
}

enum stop_reason translate_run(void)
{
    int reason = KEEP_RUNNING;
    const uint8_t *code = NULL;
    while (reason == KEEP_RUNNING) {
        if (!code && vcpu.interrupted)
            return STOP_INTERRUPTED;
        if (!code && cache_is_full())
            return STOP_CACHE_FULL;
        if (vcpu.cpu.rflags & FLAG_TF) {
            reason = step_once(TO_SINGLE);
            continue;
        }
        const struct exit *exit = run_blocks(code ? code : code_at_rip(TO_PLAIN));
        code = NULL;
        reason = take_exit(exit, &code);
        if (exit->transfer == EXIT_TRAP_FLAG)
            reason = step_once(TO_SINGLE);
    }
    return reason;
}

void translate_log_stats(void)
{
    const struct translation_counts *counts = &translation_counts;
    const uint64_t *made = counts->made;
    log_line("translator: %lu.%lu ms for %lu instructions, %zu KiB of code, %lu flushes",
             stats.nanoseconds / 1000000, stats.nanoseconds / 100000 % 10, counts->instructions,
             cache_code_bytes() >> 10, stats.flushes);
    log_line("translator: %lu blocks, %lu tracked versions, %lu all-tracked, %lu slow paths, %lu detours, "
             "%lu doors",
             made[TO_PLAIN], counts->versions, made[TO_GENERAL],
             made[TO_TOOL] + made[TO_TOOL_2] + made[TO_TOOL_MIDWAY], made[TO_DETOUR],
             made[TO_JUMP_DOOR] + made[TO_CALL_DOOR]);
    log_line("translator: %lu system calls, %lu unforeseen returns, %lu stack moves, %lu code changes",
             stats.exits[EXIT_SYSCALL], stats.exits[EXIT_RETURN], stats.exits[EXIT_STACK_MOVED],
             stats.exits[EXIT_CODE_CHANGED]);
    uint64_t total = counts->run[0] + counts->run[1];
    if (total) {
        uint64_t share = counts->run[0] * 1000 / total;
        log_line("translator: %lu instructions run, %lu.%lu%% of them on the clean path", total, share / 10,
                 share % 10);
    }
    if (instrumenter)
        instrumenter->log_stats();
}
