/* Emitted instructions decode to what was asked for. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "x86/emit.h"

static _Alignas(64) uint8_t room[128];

static struct x86_insn decode(const uint8_t *at)
{
    struct x86_insn insn;
    assert_int_equal(x86_decode(at, MAX_INSN_BYTES, (guest_addr)at, &insn), DECODED);
    return insn;
}

static void a_value_does_not_shift_a_near_address(void **state)
{
    (void)state;
    static uint64_t counter;
    struct code code = {.at = room};
    emit_alu_mem(&code, ALU_SUB, 8, mem_near(&counter), 1);
    emit_alu_mem(&code, ALU_ADD, 8, mem_near(&counter), 1000);
    emit_test_mem(&code, 2, mem_near(&counter), 1);
    emit_store_constant(&code, 8, mem_near(&counter), 1);
    emit_mem(&code, OP_LOAD, 8, RAX, mem_near(&counter));
    for (const uint8_t *at = room; at < code.at; at += decode(at).form->length)
        assert_int_equal(decode(at).disp, &counter);
}

static void a_sole_thread_needs_no_segment(void **state)
{
    (void)state;
    static uint64_t block[8];
    struct mem variable = mem_at(NO_GPR, -8);
    variable.segment = SEGMENT_FS;
    struct code code = {.at = room, .sole_thread = &block[4]};
    emit_store_constant(&code, 4, variable, 1);
    assert_int_equal(decode(room).form->segment, SEGMENT_NONE);
    assert_int_equal(decode(room).disp, &block[3]);
}

static void a_jump_to_the_next_instruction_is_a_nop_until_it_moves(void **state)
{
    (void)state;
    struct code code = {.at = room};
    uint8_t *jump = emit_jump(&code, ALWAYS, room);
    retarget_jump(jump, code.at);
    assert_int_equal(decode(room).form->mnemonic, ZYDIS_MNEMONIC_NOP);
    assert_int_equal(decode(room).form->length, code.at - room);
    retarget_jump(jump, room + 100);
    assert_int_equal(decode(room).form->flow, FLOW_JUMP);
    assert_int_equal(decode(room).imm, room + 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_does_not_shift_a_near_address),
        cmocka_unit_test(a_sole_thread_needs_no_segment),
        cmocka_unit_test(a_jump_to_the_next_instruction_is_a_nop_until_it_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
