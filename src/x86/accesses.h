/* Which memory an instruction touches. Any thread may call. */
#pragma once

#include "x86/decode.h"

struct x86_access {
    guest_addr start;
    size_t length;
    bool reads, writes;
};

enum { MAX_ACCESSES = 16 };

bool x86_may_access_memory(const struct x86_form *form);

/* What the instruction touches when it runs from `cpu`. Returns the count. A masked operand counts whole. A
 * repeated instruction is taken to run until rcx is `final_count`. */
size_t x86_accesses(const struct x86_insn *insn, const struct cpu *cpu, uint64_t final_count,
                    struct x86_access accesses[MAX_ACCESSES]);
