/* The short way through `rep stos` and `rep movs`. Translated code calls these with the guest's registers,
 * which must be defined. */
#pragma once

#include "translate/x86/gate.h"

/* The caller sets it to the size of an element. It becomes 0 unless the exact rules have to do the work. */
extern PER_THREAD uint64_t repeat_pending;

LIGHT void light_repeat_store(guest_addr rdi, guest_addr rsi, uint64_t rdx, uint64_t rcx);
LIGHT void light_repeat_copy(guest_addr rdi, guest_addr rsi, uint64_t rdx, uint64_t rcx);
