/* The system calls that are not passed straight to the kernel. Each function runs on the calling guest thread
 * with no lock held, and returns the call's result, or RESULT_RESTART to have the guest make it again. */
#pragma once

#include <errno.h>

#include "linux/raw.h"
#include "linux/tool.h"

typedef long emulation(const struct syscall *call);

/* Carries out the call in vcpu.cpu. */
void dispatch_syscall(void);

/* After a fault: if it was a call of the vsyscall page, has the guest go on in code that does the same. */
bool enter_vsyscall(void);

/* Hands the call to the kernel. It may block: the thread counts as stopped meanwhile, and a signal for the
 * guest interrupts it as it would natively. */
emulation pass_to_kernel;

/* memory.c */
emulation emulate_mmap, emulate_munmap, emulate_mprotect, emulate_mremap, emulate_madvise, emulate_brk,
    emulate_shmat, emulate_shmdt, emulate_io_setup, emulate_io_destroy, emulate_mlockall, emulate_on_range;

/* signal_calls.c and signal_frame.c */
emulation emulate_sigaction, emulate_sigprocmask, emulate_sigpending, emulate_sigtimedwait,
    emulate_wait_with_mask, emulate_kill, emulate_sigaltstack, emulate_sigreturn;

/* clone.c, exec.c and process.c */
emulation emulate_clone, emulate_exec, emulate_exit, emulate_exit_group, emulate_set_tid_address;

/* rlimits.c */
emulation emulate_rlimit;

/* filters.c */
emulation emulate_seccomp;

/* descriptor_calls.c */
emulation emulate_close_range, emulate_dup_onto, emulate_getdents;

/* proc_files.c */
emulation emulate_open, emulate_on_path, emulate_write;
