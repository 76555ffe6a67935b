/* What the dispatcher shares with the signal handler's side of the translator. */
#pragma once

#include "translate/cache.h"

/* Bits of vcpu.interrupted: the caller's own, and a step that the guest's trap flag asks for. */
enum { INTERRUPT_REQUESTED = 1, INTERRUPT_TRAP_FLAG = 2 };

enum { TRAP_DEBUG = 1, TRAP_INVALID_OPCODE = 6, TRAP_PROTECTION = 13, TRAP_PAGE = 14 };

/* The status flags that vcpu.saved_flags holds, merged into `rflags`. */
uint64_t with_saved_flags(uint64_t rflags);

void set_fault(int signal, int code, guest_addr address, uint64_t trap, uint64_t error);

static inline bool is_canonical(guest_addr address)
{
    return (int64_t)(address << 16) >> 16 == (int64_t)address;
}
