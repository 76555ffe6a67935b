/* From Zydis's view of an instruction to a form. Private to src/x86. Any thread may call. */
#pragma once

#include <Zydis/Zydis.h>

#include "x86/decode.h"

struct zydis_insn {
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

enum decode_result zydis_decode(const uint8_t *bytes, size_t available, struct zydis_insn *decoded);

/* Fills in a zeroed form. `bytes` are those that `decoded` came from. */
void describe_form(const uint8_t *bytes, const struct zydis_insn *decoded, struct x86_form *form);

/* Whether this operand of Zydis's has a place in x86_form.operands. Those that do keep their order. */
bool operand_is_listed(const struct zydis_insn *decoded, const ZydisDecodedOperand *operand);

/* The bits of its count that a shift or rotation of general registers uses; 0 for any other instruction. */
uint8_t shift_count_mask(const ZydisDecodedInstruction *insn);
