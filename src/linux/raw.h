/* Raw access to the kernel, past the engine's libc. Results are the kernel's: -errno on failure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

/* A result that the kernel never gives: the call did not happen, or is to be made again. */
enum { RESULT_RESTART = -512 };

/* The kernel's, which libc's headers lack. */
enum { ACTION_HAS_RESTORER = 0x04000000, PRCTL_GET_AUXV = 0x41555856 };

/* Makes the call unless `*cancelled` is set. A signal handler that sets it must also send a thread that is in
 * [cancellable_start, cancellable_end) to `cancellable_cancel`, which gives RESULT_RESTART. That covers a
 * call which the kernel has wound back in order to restart it. */
long kernel_cancellable(const volatile uint32_t *cancelled, long number, const uint64_t args[6]);
extern const char cancellable_start[], cancellable_end[], cancellable_cancel[];

long kernel_call(long number, const uint64_t args[6]);

/* KERNEL(SYS_close, fd): the arguments may be of any integer or pointer type, and missing ones are 0. */
#define KERNEL(...) KERNEL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_PADDED(number, a, b, c, d, e, f, ...)                                                         \
    kernel_call(number, (uint64_t[]){(uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d),             \
                                     (uint64_t)(e), (uint64_t)(f)})

/* Makes clone or clone3, whose arguments name a fresh stack. The child runs `body`, which does not return. */
long kernel_clone(long number, const uint64_t args[6], void (*body)(void *), void *argument);

/* The fault handler sends a thread that is between `copy_instruction` and `copy_failed` to the latter. */
bool copy_or_fail(void *to, const void *from, size_t length);
bool touch_or_fail(void *byte, bool is_write);
extern const char copy_instruction[], copy_failed[];

/* Where the engine's signal handler returns to. */
void signal_restorer(void);

_Noreturn void run_on_stack(void *stack_end, void (*body)(void));
