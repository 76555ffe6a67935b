#include "translate/x86/flow.h"

#include "base/map.h"
#include "translate/calls.h"

enum { FRAME_BYTES = sizeof(struct call_frame), FRAME_SP = offsetof(struct call_frame, sp) };
/* A landing drops the guest's return address and then compares. The comparison ends at this offset, and its
 * opcode tells the landing's kind. */
enum { LANDING_OPCODE_AT = 6, LANDING_COMPARE_END = 12, COMPARE_IMMEDIATE = 0x81, COMPARE_INERT = 0x39 };

/* Where a landing sends a return that is not for it, or not in state 0. The first tries the branch table if
 * the right frame was popped. The second puts the frame back and asks the dispatcher. */
static const uint8_t *return_elsewhere, *return_unforeseen;
static struct map lasting_landings;
static struct map usual_targets; /* by the address of a jump through a fixed slot */

static struct mem call_top(void)
{
    return mem_thread(&vcpu.call_top);
}

static struct mem branch_target(void)
{
    return mem_thread(&vcpu.branch_target);
}

static struct mem target_state(void)
{
    return mem_offset(branch_target(), STATE_TAG_SHIFT / 8);
}

static void jump_through_table(struct code *code)
{
    emit_mem(code, OP_INDIRECT, 4, INDIRECT_JUMP, branch_table_slot(TO_JUMP_DOOR));
}

void flow_init(void)
{
    struct code *code = &(struct code){.at = cache_code.at}; /* for any thread */
    map_clear(&lasting_landings);

    return_unforeseen = code->at;
    emit_mem(code, OP_STORE, 8, RCX, branch_target());
    const uint8_t *put_back = code->at;
    emit_alu_mem(code, ALU_ADD, 8, call_top(), FRAME_BYTES);
    emit_jump(code, ALWAYS, exit_stub(RETURN_EXIT));

    return_elsewhere = code->at;
    emit_mem(code, OP_STORE, 8, RCX, branch_target());
    emit_mem(code, OP_LOAD, 8, RCX, call_top());
    emit_mem(code, OP_LOAD, 8, RCX, mem_at(RCX, FRAME_BYTES + FRAME_SP));
    emit_alu_reg(code, ALU_ADD, 8, RCX, 8);
    emit_reg(code, OP_CMP, 8, RCX, RSP);
    emit_jump(code, IF_NOT_EQUAL, put_back);
    emit_load_extended(code, 2, RCX, branch_target());
    emit_mem(code, OP_ADD, 2, RCX, target_state());
    jump_through_table(code);
    cache_code.at = code->at;
}

/* --- Landings --- */

static struct mem literal(uint64_t value)
{
    return mem_near(cache_copy(&value, sizeof value));
}

static void open_landing(struct code *code, guest_addr return_address, bool inert)
{
    emit_mem(code, OP_LEA, 8, RSP, mem_at(RSP, 8));
    if (inert) {
        emit_mem(code, (enum opcode)COMPARE_INERT, 8, RCX, literal(return_address));
    } else if (fits_int32((int64_t)return_address)) {
        EMIT(code, 0x48, COMPARE_IMMEDIATE, 0xf9);
        emit_value(code, (int64_t)return_address, 4);
    } else {
        emit_mem(code, OP_CMP, 8, RCX, literal(return_address));
    }
}

guest_addr landing_address(const uint8_t *landing)
{
    int32_t operand;
    memcpy(&operand, landing + LANDING_COMPARE_END - sizeof operand, sizeof operand);
    return landing[LANDING_OPCODE_AT] == COMPARE_IMMEDIATE
               ? (guest_addr)operand
               : *(const guest_addr *)(landing + LANDING_COMPARE_END + operand);
}

bool landing_is_inert(const uint8_t *landing)
{
    return landing[LANDING_OPCODE_AT] == COMPARE_INERT;
}

const uint8_t *lasting_landing(guest_addr return_address, bool inert)
{
    uint64_t key = return_address << 2 | inert << 1 | 1;
    const uint8_t *landing = (const uint8_t *)map_get(&lasting_landings, key);
    if (!landing) {
        landing = cache_code.at;
        open_landing(&cache_code, return_address, inert);
        emit_jump(&cache_code, ALWAYS, inert ? return_unforeseen : return_elsewhere);
        map_put(&lasting_landings, key, (uint64_t)landing);
    }
    return landing;
}

static void build_landing(struct builder *b, guest_addr return_address)
{
    open_landing(b->code, return_address, false);
    const uint8_t *jump = emit_jump(b->code, IF_NOT_EQUAL, return_elsewhere) - 2;
    block_add_mark(b->block, (struct mark){.host = cache_offset(jump) - b->block->code, .landing = true});
    b->pc = return_address;
    b->pushed = 0;
    b->state = 0;
    b->spilled = 1 << RCX;
    give_back(b, EVERYTHING);
    if (instrumenter)
        instrumenter->forget(b);
}

/* --- Calls, returns and jumps --- */

static void push_return_address(struct builder *b, guest_addr address)
{
    if (fits_int32((int64_t)address)) {
        EMIT(b->code, 0x68);
        emit_value(b->code, (int64_t)address, 4);
    } else {
        emit_mem(b->code, OP_INDIRECT, 4, INDIRECT_PUSH, literal(address));
    }
    b->pushed = 8;
    build_mark(b, false);
}

/* A call that pushes no frame, and leaves the flags alone. */
static void push_as_data(struct builder *b, guest_addr address)
{
    push_return_address(b, address);
    if (instrumenter)
        instrumenter->called(b);
    b->pushed = 0;
}

static void swap_rcx_bytes(struct code *code)
{
    EMIT(code, 0x48, 0x0f, 0xc9);
}

/* Puts the operand in vcpu.branch_target, and its slot's number in rcx. */
static void prepare_indirect(struct builder *b)
{
    const struct x86_operand *operand = &b->now->insn.form->operands[0];
    enum gpr target = operand->kind == OPERAND_GPR ? operand->reg : RCX;
    borrow_this(b, RCX);
    if (operand->kind != OPERAND_GPR) {
        emit_mem(b->code, OP_LOAD, 8, RCX, build_address(b));
        give_back(b, ~(1 << RCX));
    }
    if (!b->state) {
        emit_mem(b->code, OP_STORE, 8, target, branch_target());
        emit_reg(b->code, OP_MOVZX_WORD, 4, RCX, target);
        return;
    }
    /* The state goes in by way of the register: a door could not load the word quickly after two stores. */
    emit_reg(b->code, OP_LOAD, 8, RCX, target);
    swap_rcx_bytes(b->code);
    EMIT(b->code, 0x66, 0xb9, b->state >> 8, b->state & 0xff); /* mov cx */
    swap_rcx_bytes(b->code);
    emit_mem(b->code, OP_STORE, 8, RCX, branch_target());
    emit_mem(b->code, OP_LEA, 4, RCX, mem_at(RCX, b->state));
    emit_reg(b->code, OP_MOVZX_WORD, 4, RCX, RCX);
}

void build_tagged_jump(struct builder *b)
{
    enum gpr state = borrow(b, 1 << RCX);
    borrow_this(b, RCX);
    emit_load_extended(b->code, 2, RCX, branch_target());
    emit_load_extended(b->code, 2, state, target_state());
    emit_mem(b->code, OP_LEA, 4, RCX, (struct mem){.base = RCX, .index = (int8_t)state, .scale = 1});
    emit_reg(b->code, OP_MOVZX_WORD, 4, RCX, RCX);
    give_back(b, 1 << state);
    jump_through_table(b->code);
}

/* A jump through the global offset table keeps to one target. Once it has run often, it is made again with a
 * direct jump to that target in front. */
static void guess_target(struct builder *b)
{
    enum { JUMPS_BEFORE_GUESS = 200 };
    const struct x86_insn *insn = &b->now->insn;
    if (!insn->form->address.rip_relative || insn->form->segment || b->flags_live)
        return;
    guest_addr usual = map_get(&usual_targets, insn->pc);
    if (!usual) {
        emit_alu_mem(b->code, ALU_SUB, 8, literal(JUMPS_BEFORE_GUESS), 1);
        build_exit(b, IF_NEGATIVE, EXIT_HOT_JUMP, insn->pc, b->state);
        return;
    }
    struct mem slot = build_address(b);
    if (fits_int32((int64_t)usual)) {
        emit_alu_mem(b->code, ALU_CMP, 8, slot, (int32_t)usual);
    } else {
        enum gpr value = borrow(b, 0);
        emit_load_constant(b->code, value, usual);
        emit_mem(b->code, OP_CMP, 8, value, slot);
    }
    give_back(b, EVERYTHING);
    if (!instrumenter || !instrumenter->arrived) {
        build_exit(b, IF_EQUAL, TO_PLAIN, usual, b->state);
        return;
    }
    uint8_t *wrong = emit_jump(b->code, IF_NOT_EQUAL, b->code->at);
    instrumenter->arrived(b, usual, TO_PLAIN);
    build_exit(b, ALWAYS, TO_PLAIN, usual, b->state);
    retarget_jump(wrong, b->code->at);
}

guest_addr note_hot_jump(guest_addr pc)
{
    struct x86_insn insn;
    if (x86_decode_run(pc, &insn) != DECODED || !insn.form->address.rip_relative)
        return pc;
    guest_addr target = *(const guest_addr *)guest_pointer(insn.disp);
    map_put(&usual_targets, pc, target ? target : 1);
    blocks_invalidate(pc, 1);
    return target;
}

void build_return(struct builder *b, unsigned extra_bytes)
{
    hold(b, RCX);
    emit_mem(b->code, OP_LOAD, 8, RCX, call_top());
    emit_mem(b->code, OP_INDIRECT, 4, INDIRECT_PUSH, mem_at(RCX, 0));
    b->pushed = 8;
    build_mark(b, false);
    emit_mem(b->code, OP_LEA, 8, RCX, mem_at(RCX, -FRAME_BYTES));
    emit_mem(b->code, OP_STORE, 8, RCX, call_top());
    emit_mem(b->code, OP_LOAD, 8, RCX, mem_at(RSP, 8));
    if (b->state)
        emit_mem(b->code, OP_OR, 8, RCX, literal((uint64_t)b->state << STATE_TAG_SHIFT));
    EMIT(b->code, extra_bytes ? 0xc2 : 0xc3);
    emit_value(b->code, extra_bytes, extra_bytes ? 2 : 0);
}

/* A landing destroys the flags, so this goes by the dispatcher. */
static void build_careful_return(struct builder *b, unsigned extra_bytes)
{
    hold(b, RCX);
    emit_mem(b->code, OP_LOAD, 8, RCX, mem_at(RSP, 0));
    emit_mem(b->code, OP_STORE, 8, RCX, branch_target());
    emit_mem(b->code, OP_LEA, 8, RSP, mem_at(RSP, 8 + extra_bytes));
    emit_jump(b->code, ALWAYS, exit_stub(RETURN_EXIT));
}

/* These instructions have a short form only. */
static void build_loop(struct builder *b, const struct x86_insn *insn)
{
    emit_bytes(b->code, insn->bytes, insn->form->length);
    uint8_t *taken = b->code->at, *not_taken = emit_skip(b->code, ALWAYS);
    end_skip(b->code, taken);
    build_exit(b, ALWAYS, TO_PLAIN, insn->imm, b->state);
    end_skip(b->code, not_taken);
}

bool build_transfer(struct builder *b)
{
    const struct x86_insn *insn = &b->now->insn;
    guest_addr next = insn->pc + insn->form->length;
    unsigned extra_bytes = insn->form->imm_bytes ? (uint16_t)insn->imm : 0;
    switch (insn->form->flow) {
    case FLOW_BRANCH:
        build_exit(b, insn->form->opcode & 15, TO_PLAIN, insn->imm, b->state);
        return true;
    case FLOW_LOOP:
        build_loop(b, insn);
        return true;
    case FLOW_JUMP:
        build_exit(b, ALWAYS, TO_PLAIN, insn->imm, b->state);
        return false;
    case FLOW_JUMP_INDIRECT:
        guess_target(b);
        prepare_indirect(b);
        jump_through_table(b->code);
        return false;
    case FLOW_CALL:
        if ((guest_addr)insn->imm == next) {
            push_as_data(b, next);
            return true;
        }
        push_return_address(b, next);
        build_exit(b, AS_CALL, TO_CALLEE, insn->imm, b->state);
        build_landing(b, next);
        return true;
    case FLOW_CALL_INDIRECT:
        prepare_indirect(b);
        if (b->now->careful) {
            push_as_data(b, next);
            jump_through_table(b->code);
            return false;
        }
        push_return_address(b, next);
        emit_mem(b->code, OP_INDIRECT, 4, INDIRECT_CALL, branch_table_slot(TO_CALL_DOOR));
        build_landing(b, next);
        return true;
    default:
        if (b->now->careful)
            build_careful_return(b, extra_bytes);
        else
            build_return(b, extra_bytes);
        return false;
    }
}

/* --- Prologues --- */

static void subtract_from_rcx(struct code *code, int64_t value)
{
    for (int64_t part; value; value -= part) {
        part = MAX(MIN(value, INT32_MAX), -INT32_MAX);
        emit_mem(code, OP_LEA, 8, RCX, mem_at(RCX, -part));
    }
}

/* Returns the jump to the next door. It subtracts a half at a time, which spares the flags. */
static uint8_t *check_jump_target(struct code *code, uint64_t tagged)
{
    int64_t low = (int32_t)tagged;
    uint32_t high = __builtin_bswap64(tagged - low);
    emit_mem(code, OP_LOAD, 8, RCX, branch_target());
    subtract_from_rcx(code, low);
    if (high) {
        swap_rcx_bytes(code);
        subtract_from_rcx(code, high);
    }
    uint8_t *matched = emit_skip(code, IF_RCX_ZERO), *miss = emit_jump(code, ALWAYS, code->at);
    end_skip(code, matched);
    return miss;
}

static uint8_t *check_call_target(struct code *code, uint64_t tagged)
{
    if (tagged <= INT32_MAX) {
        emit_alu_mem(code, ALU_CMP, 8, branch_target(), (int32_t)tagged);
    } else {
        emit_load_constant(code, RCX, tagged);
        emit_mem(code, OP_CMP, 8, RCX, branch_target());
    }
    return emit_jump(code, IF_NOT_EQUAL, code->at);
}

/* The pop may meet the guard page, and then calls_make_room gives rcx a new value. */
static void push_frame(struct builder *b)
{
    emit_mem(b->code, OP_LOAD, 8, RCX, call_top());
    emit_mem(b->code, OP_POP, 4, 0, mem_at(RCX, FRAME_BYTES));
    emit_mem(b->code, OP_LEA, 8, RCX, mem_at(RCX, FRAME_BYTES));
    emit_mem(b->code, OP_STORE, 8, RSP, mem_at(RCX, FRAME_SP));
    emit_mem(b->code, OP_STORE, 8, RCX, call_top());
    if (instrumenter)
        instrumenter->called(b);
}

void build_prologue(struct builder *b)
{
    struct block *block = b->block;
    uint64_t tagged = block->pc | (uint64_t)block->state << STATE_TAG_SHIFT;
    if (block->transfer == TO_CALLEE) {
        borrow_this(b, RCX);
    } else {
        b->spilled = 1 << RCX;
        block->door_miss = cache_offset(
            (block->transfer == TO_JUMP_DOOR ? check_jump_target : check_call_target)(b->code, tagged));
    }
    if (block->transfer != TO_JUMP_DOOR)
        push_frame(b);
    if (instrumenter && instrumenter->arrived)
        instrumenter->arrived(b, block->pc, block->transfer);
    give_back(b, EVERYTHING);
}

guest_addr direct_call_target(guest_addr start, guest_addr end)
{
    enum { CALL_OPCODE = 0xe8, CALL_BYTES = 5 };
    const uint8_t *bytes = guest_pointer(end - CALL_BYTES);
    if (end - start < CALL_BYTES || bytes[0] != CALL_OPCODE)
        return 0;
    int32_t distance;
    memcpy(&distance, bytes + 1, sizeof distance);
    return end + distance;
}
