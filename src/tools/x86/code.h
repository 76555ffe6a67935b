/* What the tools' interception and fault handling need to know of the guest's machine code. Any thread may
 * call. */
#pragma once

#include "base/layout.h"
#include "base/util.h"
#include "x86/cpu.h"
#include "x86/decode.h"

/* False if no instruction can be read there. */
bool code_decode(guest_addr pc, struct x86_insn *insn);

/* Whether the function's body has a direct call of `callee`. */
bool code_calls(guest_addr function, size_t size, guest_addr callee);

/* For a function such as __errno_location, which adds a constant to the thread pointer: that constant. */
bool code_thread_offset(guest_addr function, int64_t *offset);

/* Writes a jump of at most 16 bytes, which may clobber rax, into a page of stubs. */
void code_write_jump(guest_addr at, guest_addr target);

struct memory_access {
    guest_addr address;
    size_t size;
    bool is_write; /* a read-modify-write is a read */
};

/* The access by which the instruction at cpu->rip faulted. `access` comes in as the kernel told of it, with
 * address 0 if it gave none, and stays so where the instruction says no more. False if it accesses no memory.
 */
bool code_refine_access(const struct cpu *cpu, struct memory_access *access);
