/* The ways between the code cache and C. Each keeps the guest's registers in vcpu.cpu meanwhile. */
#pragma once

#include "x86/offsets.h"

#define VCPU_INTERRUPTED CPU_SIZE
#define VCPU_ENGINE_SP (CPU_SIZE + 8)
#define VCPU_RESUME_AT (CPU_SIZE + 16)
#define VCPU_IN_REPLACEMENT (CPU_SIZE + 24)
#define VCPU_REPLACEMENT_RETURNED (CPU_SIZE + 25)

#ifndef __ASSEMBLER__
#include "translate/translate.h"

_Static_assert(offsetof(struct vcpu, interrupted) == VCPU_INTERRUPTED &&
                   offsetof(struct vcpu, engine_sp) == VCPU_ENGINE_SP &&
                   offsetof(struct vcpu, resume_at) == VCPU_RESUME_AT &&
                   offsetof(struct vcpu, in_replacement) == VCPU_IN_REPLACEMENT &&
                   offsetof(struct vcpu, replacement_returned) == VCPU_REPLACEMENT_RETURNED,
               "struct vcpu has changed");

/* What translated code calls. It switches to the engine's stack, pushes the record's offset in the cache,
 * calls a gate and switches back. */
struct callout {
    union {
        void (*function)(const struct callout *); /* through gate_callout */
        replacement *replacement;                 /* through gate_replacement */
    };
    guest_addr pc;
};

/* Runs the cache from `host`. Returns when that jumps to gate_exit or gate_abandon. */
void gate_enter(const uint8_t *host);

/* Leaves the cache from inside a callout that has changed vcpu.cpu. The guest goes on from its rip. */
_Noreturn void gate_leave_callout(void);

extern const char gate_exit[];
/* Leaves from inside a replacement, keeping what vcpu.cpu already holds. */
extern const char gate_abandon[];
extern const char gate_callout[], gate_replacement[];

/* This code leads into the cache, and may be past its test of vcpu.interrupted. */
extern const char gate_tails_start[], gate_tails_end[];

/* A function that translated code calls directly, at the cost of the registers that it uses. It stands in a
 * file named light_*.c, which is compiled to use no others, and calls only through call_from_light. The
 * guest's DF may be set. Single steps pass through it as through the cache. */
#define LIGHT __attribute__((no_caller_saved_registers, section("light_code")))
#define LIGHT_INLINE static inline __attribute__((always_inline))
extern const char __start_light_code[], __stop_light_code[];

/* Runs any C. Only the vector registers are in vcpu.cpu meanwhile, and the threads must not be stopped. */
LIGHT_INLINE void call_from_light(void (*function)(void))
{
    __asm__ volatile("lea -128(%%rsp), %%rsp; call gate_from_light; lea 128(%%rsp), %%rsp"
                     :
                     : "a"(function)
                     : "memory", "cc");
}
#endif
