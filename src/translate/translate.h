/* The translator, as the layers above see it. Each guest thread runs on an engine thread of its own, and
 * unless a comment says otherwise a function acts on the calling thread. */
#pragma once

#include <signal.h>
#include <ucontext.h>

#include "base/layout.h"
#include "base/util.h"
#include "x86/cpu.h"

struct call_frame;

/* One guest thread. The gates in gate.S know the offsets of the fields up to `replacement_returned`. */
struct vcpu {
    struct cpu
        cpu; /* exact whenever translate_run has returned, and inside a replacement (bar vectors and flags) */
    /* Non-zero makes translate_run return STOP_INTERRUPTED. The caller clears it. */
    volatile uint32_t interrupted;
    uint32_t exit_taken;
    uint64_t engine_sp, resume_at;
    uint8_t in_replacement, replacement_returned;
    bool stepped_over_pushf;
    uint8_t counted_ahead; /* of the mark at which a signal made the thread leave the cache */
    uint64_t branch_target, previous_sp, saved_flags, wrapped_function;
    uint64_t spill[GPR_COUNT];
    struct call_frame *call_top;
    struct call_stack *calls;
    /* Memory from here up to the red zone is dead stack. It is stack_low while the thread is known to run on
     * that stack, and above every address while it runs on another, such as a coroutine's. */
    guest_addr stack_floor;
    guest_addr stack_low, stack_high; /* the stack that the thread was born on */
    siginfo_t fault;                  /* after STOP_FAULT: as the kernel would give it to the guest */
    uint64_t fault_trap, fault_error; /* REG_TRAPNO and REG_ERR */
};

extern PER_THREAD struct vcpu vcpu;

enum stop_reason {
    STOP_SYSCALL,        /* rip is past the instruction; rcx and r11 are set as the CPU sets them */
    STOP_INTERRUPTED,    /* at an instruction boundary */
    STOP_FAULT,          /* see vcpu.fault; rip is what the guest's handler should see */
    STOP_CLIENT_REQUEST, /* rip is past the marker; rax points to six words; the answer goes in rdx */
    STOP_BREAKPOINT,     /* see debug.h */
    STOP_CACHE_FULL,     /* stop every thread and call translate_flush */
};

enum code_kind {
    CODE_NONE,       /* not mapped */
    CODE_FORBIDDEN,  /* mapped, but not executable */
    CODE_STABLE,     /* can change only after a call that leads to translate_invalidate */
    CODE_CHANGEABLE, /* writable, or shared and so perhaps written elsewhere: translations check their bytes
                      */
};

/* What lies at `pc`; the same holds throughout [*start, *end). Never called under the cache's
 * lock. */
typedef enum code_kind code_query(guest_addr pc, guest_addr *start, guest_addr *end);

struct instrumenter;

/* Once, after cpu_detect. `tool` is NULL to run the guest bare. */
void translate_init(code_query *query, const struct instrumenter *tool);

/* Before another thread is made. */
void translate_expect_threads(void);
/* Brackets a guest thread's life. Fill vcpu.cpu, stack_low and stack_high before the start. */
void translate_thread_start(void);
void translate_thread_end(void);
/* In the child of a fork: forgets the other threads. */
void translate_forked(void);

/* Runs the guest from vcpu.cpu until it needs the caller. */
enum stop_reason translate_run(void);

/* Call after the mapping, protection or content of the range has changed. Any thread; cheap where no code is.
 */
void translate_invalidate(guest_addr start, size_t length);
/* Every other thread must be outside translate_run. */
void translate_flush(void);

/* --- For the engine's signal handler, which must run on an alternate stack and then return. --- */

/* Sets vcpu.interrupted, and sees to it that translate_run returns at the next instruction boundary. It gets
 * there by single steps, so SIGTRAP must be unblocked in the context that the handler returns to. */
void translate_interrupt(ucontext_t *context);

/* Offers a SIGSEGV, SIGBUS, SIGILL, SIGFPE or SIGTRAP that the CPU raised. True: it was the translator's own,
 * or the guest's (in translated code or in a replacement), in which case translate_run returns STOP_FAULT. */
bool translate_catch(const siginfo_t *info, ucontext_t *context);

/* --- Keeping the call stack true. --- */

/* vcpu.cpu is set up to enter a handler, whose return address is `restorer`; it was at this pc and sp. */
void translate_signal_entered(guest_addr interrupted_pc, guest_addr interrupted_sp, guest_addr restorer);
/* vcpu.cpu has been restored by an rt_sigreturn that was made with this stack pointer. */
void translate_signal_returned(guest_addr sigreturn_sp);

/* --- Replacing guest functions. --- */

/* Runs in place of a guest function, with the arguments in `cpu` and cpu->rip at its entry. Returns true with
 * the result in rax, or false to have the guest's own code run after all. It may touch guest memory directly
 * while it holds no lock: a fault there is the guest's, at the function's entry with `cpu` as it then is. */
typedef bool replacement(struct cpu *cpu);

/* `entry` need not be mapped. Lasts until translate_forget_replacements covers it. Any thread. */
void translate_replace(guest_addr entry, replacement *function);
/* Sends calls of `entry` to the guest's own `wrapper`, which reaches the original as valgrind.h provides. */
void translate_wrap(guest_addr entry, guest_addr wrapper, bool hide_original);
/* Makes `stub` an entry to the function at `entry` that skips its wrapper and its watcher. */
void translate_bypass(guest_addr stub, guest_addr entry);
/* Calls `watcher` whenever a thread is about to run the instruction at `pc`, as a tool's hooks are called.
 * The guest goes on from vcpu.cpu. NULL ends the watch. */
void translate_watch(guest_addr pc, void (*watcher)(void));
void translate_forget_replacements(guest_addr start, size_t length);

/* If it is set before any code runs, it is called before and after each atomic instruction. */
extern void (*translate_at_atomics)(guest_addr pc);

/* Logs the figures of --stats=yes. */
void translate_log_stats(void);
