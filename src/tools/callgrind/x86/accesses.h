/* What an instruction counts as, by the rules that Valgrind is seen to follow. */
#pragma once

#include "tools/callgrind/code.h"
#include "x86/decode.h"

struct access {
    int8_t base; /* enum gpr; NO_GPR for the explicit operand */
    int8_t disp;
    uint8_t kind;  /* READS or WRITES */
    uint8_t times; /* how many it counts as */
    uint16_t size;
};

struct access_list {
    struct access items[3];
    unsigned count;
};

/* In order. Those of a repeated instruction are one round's. */
struct access_list accesses_of(const struct x86_form *form);
/* A string instruction with a rep prefix. Its accesses are among its extra costs. */
bool repeats(const struct x86_form *form);

struct instruction describe_instruction(const struct x86_insn *insn, const struct function *function);
