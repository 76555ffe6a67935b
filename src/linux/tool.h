/* What a tool is told about the process. Any member but the first two may be NULL. A hook runs on the guest
 * thread concerned, outside translate_run, with vcpu.cpu exact and no lock held. */
#pragma once

#include "symbols/symbols.h"
#include "translate/translate.h"

struct syscall {
    long number;
    uint64_t args[6];
    long result; /* after the call; -errno on failure */
};

struct error;
struct monitor_command;
struct thread;

enum register_file { REGISTERS_GENERAL, REGISTERS_FLAGS, REGISTERS_VECTOR, REGISTERS_MASK };

struct tool {
    const char *name;
    const char *title; /* the first line of the log */
    bool reports_errors, replaces_malloc;
    /* The vDSO runs more or fewer instructions by the time that it reads. Without it the guest asks the
     * kernel. */
    bool hides_vdso;
    /* Once, before the guest is mapped. Returns the instrumenter to translate with, or NULL. */
    const struct instrumenter *(*init)(void);

    /* The range now has fresh contents from the kernel, or is gone: mmap, munmap, brk, shmat, MADV_DONTNEED.
     * For an unmapping it is called first, since another thread may be given the range at once. */
    void (*memory_reset)(guest_addr start, size_t length);
    /* If the tool has it, this is called instead for MADV_DONTNEED and its like. */
    void (*memory_discarded)(guest_addr start, size_t length);
    /* mremap moved these bytes. memory_reset follows for the old range. */
    void (*memory_moved)(guest_addr from, guest_addr to, size_t length);
    /* The engine wrote these bytes for the guest, other than as a system call's result: a signal frame, a
     * tid. */
    void (*memory_written)(guest_addr start, size_t length);
    /* A raised limit has added this to the first thread's stack. */
    void (*stack_grown)(guest_addr start, size_t length);
    void (*object_loaded)(struct object *object);
    /* For runtimes only: code that lies in no object is about to be translated. Of vcpu.cpu, rip is not
     * exact. */
    void (*code_reached)(guest_addr pc);

    /* Returns the new thread's `tool_state`. `parent` is that of the creator, which waits; NULL for the
     * first. */
    void *(*thread_started)(const void *parent);
    void (*thread_named)(const char *name);
    void (*thread_ending)(void);
    /* In the child of a fork, for the `tool_state` of each thread that did not come along. */
    void (*thread_lost)(void *state);

    /* Around every system call, passed through or emulated. A restarted call gets `before` again. */
    void (*before_syscall)(const struct syscall *call);
    void (*after_syscall)(const struct syscall *call);
    /* Closer around the call: no guest code runs on the thread between true and false, which may never come.
     */
    void (*in_syscall)(long number, bool is_inside);

    /* A signal frame was built at [frame, frame + length) and the registers are set for the handler. */
    void (*signal_entered)(guest_addr frame, size_t length);
    /* rt_sigreturn restored the registers from the frame at this address. */
    void (*signal_returned)(guest_addr frame);
    /* vcpu.fault is about to be delivered. */
    void (*faulted)(bool guest_has_handler);

    /* A request that the core does not know. True if it was the tool's. */
    bool (*client_request)(const uint64_t words[6], uint64_t *answer);

    /* Its commands for gdb and vigil-ctl: see gdb/monitor.h. */
    const struct monitor_command *monitor;
    /* Adds notes that say what the address is. */
    void (*describe_address)(struct error *error, guest_addr address);
    /* The undefined bits of a stopped thread's register, laid out as its value is, to read or to change. */
    void *(*register_shadow)(struct thread *thread, enum register_file file, unsigned number);

    /* The guest asked to exit and every other thread is stopped for good. The hook may use guest_call. */
    void (*exiting)(void);
    /* The process is ending and every other thread is stopped for good. `fatal_signal` is 0 for an exit. */
    void (*finish)(int fatal_signal);
};
