/* The memo of forms gives what Zydis would, and the corrections to its lists hold. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/map.h"
#include "x86/describe.h"

enum { PC = 0x400000 };

static struct x86_insn decode(const char *bytes, size_t length)
{
    struct x86_insn insn;
    assert_int_equal(x86_decode((const uint8_t *)bytes, length, PC, &insn), DECODED);
    assert_int_equal(insn.form->length, length);
    return insn;
}

#define DECODE(bytes) decode(bytes, sizeof(bytes) - 1)

static void check_against_zydis(const uint8_t *bytes, size_t available)
{
    struct x86_insn insn;
    struct zydis_insn decoded;
    enum decode_result result = x86_decode(bytes, available, PC, &insn);
    assert_int_equal(result, zydis_decode(bytes, available, &decoded));
    if (result != DECODED)
        return;
    struct x86_form fresh;
    memset(&fresh, 0, sizeof fresh);
    describe_form(bytes, &decoded, &fresh);
    assert_memory_equal(&fresh, insn.form, sizeof fresh);
    assert_memory_equal(bytes, insn.bytes, fresh.length);

    guest_addr next = PC + fresh.length;
    bool first = true;
    for (int i = 0; i < decoded.insn.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &decoded.operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            assert_int_equal(insn.disp, operand->mem.disp.value + (fresh.address.rip_relative ? next : 0));
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && first && fresh.encoding == ENCODING_LEGACY)
            assert_int_equal(insn.imm, operand->imm.value.u + (operand->imm.is_relative ? next : 0));
        first &= operand->type != ZYDIS_OPERAND_TYPE_IMMEDIATE;
    }
    assert_int_equal(x86_decode(bytes, fresh.length - 1, PC, &insn), DECODE_TRUNCATED);
}

static void random_bytes(void **state)
{
    (void)state;
    static const uint8_t leaders[] = {0x0f, 0x48, 0x62, 0x66, 0xc1, 0xc4, 0xc5, 0xf3};
    for (uint64_t i = 1; i < 200000; i++) {
        uint64_t words[2] = {hash_word(hash_word(i)), hash_word(hash_word(~i))};
        uint8_t *bytes = (uint8_t *)words;
        if (i % 2)
            bytes[0] = leaders[bytes[0] % sizeof leaders];
        check_against_zydis(bytes, sizeof words);
    }
}

static void forms_are_shared(void **state)
{
    (void)state;
    assert_ptr_equal(DECODE("\x83\x40\x08\x01").form, DECODE("\x83\x40\xf0\x7f").form); /* add [rax+d], i */
    assert_ptr_equal(DECODE("\xc1\xe0\x03").form, DECODE("\xc1\xe0\x04").form);         /* shl eax, i */
    assert_int_equal(DECODE("\xc4\xe3\x71\x4c\xc2\x30").form->operands[3].reg, 3);      /* vpblendvb */
    assert_int_equal(DECODE("\xc4\xe3\x71\x4c\xc2\x50").form->operands[3].reg, 5);
    assert_int_equal(DECODE("\xcd\x80").form->flow, FLOW_FAR);
    assert_int_equal(DECODE("\xcd\x03").form->flow, FLOW_PLAIN);
}

static void flags_that_may_survive(void **state)
{
    (void)state;
    assert_int_equal(DECODE("\xc1\xe0\x03").form->flags_killed, STATUS_FLAGS);
    assert_int_equal(DECODE("\xc1\xe0\x20").form->flags_killed, 0);            /* shl eax, 32 */
    assert_int_equal(DECODE("\xd3\xe0").form->flags_killed, 0);                /* shl eax, cl */
    assert_int_equal(DECODE("\xf3\xa6").form->flags_killed, 0);                /* repe cmpsb */
    assert_int_equal(DECODE("\x0f\xa3\xc8").form->flags_killed, FLAG_CF);      /* bt */
    assert_int_equal(DECODE("\xff\xc0").form->flags_killed, STATUS_FLAGS - 1); /* inc */
}

static void addresses(void **state)
{
    (void)state;
    struct cpu cpu = {.gpr = {[RAX] = 0x100000010, [RCX] = 2, [RSP] = 0x1000}, .fs_base = 0x7000};
    struct x86_insn insn = DECODE("\x64\x8b\x44\xc8\xff"); /* mov eax, fs:[rax+rcx*8-1] */
    assert_int_equal(x86_effective_address(&insn, &cpu), 0x10000701f);
    insn = DECODE("\x67\x8b\x00"); /* mov eax, [eax] */
    assert_int_equal(x86_effective_address(&insn, &cpu), 0x10);
    insn = DECODE("\x8f\x04\x24"); /* pop [rsp] */
    assert_int_equal(x86_effective_address(&insn, &cpu), 0x1008);
    assert_int_equal(DECODE("\x62\xf1\x7c\x48\x10\x40\x02").disp, 128);       /* vmovups zmm0, [rax+128] */
    assert_int_equal(DECODE("\x64\x48\x8d\x00").form->segment, SEGMENT_NONE); /* lea */
    assert_int_equal(DECODE("\xa6").form->gprs_used, 1 << RSI | 1 << RDI);    /* cmpsb */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_bytes),
        cmocka_unit_test(forms_are_shared),
        cmocka_unit_test(flags_that_may_survive),
        cmocka_unit_test(addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
