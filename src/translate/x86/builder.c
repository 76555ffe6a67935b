#include "translate/x86/builder.h"

void build_mark(struct builder *b, bool boundary)
{
    struct mark mark = {
        .host = cache_offset(b->code->at) - b->block->code,
        .guest = b->pc - b->block->pc,
        .spilled = b->spilled,
        .pushed = b->pushed,
        .tentative = b->tentative,
        .boundary = boundary,
        .counted_ahead = b->counted_ahead,
    };
    block_add_mark(b->block, mark);
}

void build_tentative(struct builder *b, bool tentative)
{
    /* A boundary keeps its own row. */
    emit_nops(b->code, tentative && cache_offset(b->code->at) == b->instruction_start);
    b->tentative = tentative;
    build_mark(b, false);
}

static void spill(struct builder *b, enum gpr reg)
{
    emit_mem(b->code, OP_STORE, 8, reg, mem_thread(&vcpu.spill[reg]));
}

static void unspill(struct builder *b, enum gpr reg)
{
    emit_mem(b->code, OP_LOAD, 8, reg, mem_thread(&vcpu.spill[reg]));
}

void borrow_this(struct builder *b, enum gpr reg)
{
    INVARIANT(!(b->spilled & 1 << reg));
    spill(b, reg);
    b->spilled |= 1 << reg;
    build_mark(b, false);
}

void hold(struct builder *b, enum gpr reg)
{
    if (!(b->spilled & 1 << reg))
        borrow_this(b, reg);
}

enum gpr borrow(struct builder *b, uint16_t avoid)
{
    static const enum gpr order[] = {RDX, RBX, RSI, RDI, RCX, R8, R9, R10, R11};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        if (!((avoid | b->spilled) & 1 << order[i])) {
            borrow_this(b, order[i]);
            return order[i];
        }
    internal_error("no register to borrow at %#lx", b->pc);
}

/* A register comes back some seven cycles after it was borrowed, so they take turns. */
enum gpr borrow_idle(struct builder *b, uint16_t avoid)
{
    enum { NEARBY_INSNS = 4 };
    static unsigned turn;
    avoid |= b->spilled | 1 << RAX | 1 << RCX | 1 << RSP;
    uint16_t busy = avoid;
    for (const struct planned *near = b->now; near < b->end && near < b->now + NEARBY_INSNS; near++)
        busy |= near->insn.form->gprs_used;
    busy = busy == UINT16_MAX ? avoid : busy;
    do
        turn = (turn + 1) % GPR_COUNT;
    while (busy & 1 << turn);
    borrow_this(b, turn);
    return turn;
}

/* vcpu.saved_flags has lahf's byte second, and OF as the first. */
void borrow_flags(struct builder *b)
{
    if (!b->flags_live || b->spilled & SPILLED_FLAGS)
        return;
    spill(b, RAX);
    EMIT(b->code, 0x9f, 0x0f, 0x90, 0xc0); /* lahf; seto al */
    emit_mem(b->code, OP_STORE, 4, RAX, mem_thread(&vcpu.saved_flags));
    unspill(b, RAX);
    b->spilled |= SPILLED_FLAGS;
    build_mark(b, false);
}

void give_back(struct builder *b, spill_set set)
{
    set &= b->spilled;
    if (!set)
        return;
    if (set & SPILLED_FLAGS) {
        emit_mem(b->code, OP_LOAD, 4, RAX, mem_thread(&vcpu.saved_flags));
        EMIT(b->code, 0x04, 0x7f, 0x9e); /* add al, 127; sahf */
        unspill(b, RAX);
    }
    for (unsigned rest = set & ~SPILLED_FLAGS; rest; rest &= rest - 1)
        unspill(b, __builtin_ctz(rest));
    b->spilled &= ~set;
    build_mark(b, false);
}

const uint8_t *build_exit(struct builder *b, enum condition condition, enum transfer transfer, guest_addr pc,
                          block_state state)
{
    if (transfer <= TO_CALLEE && __builtin_popcount(state) > KEYED_STATE_BITS)
        state = ANY_STATE;
    struct exit exit = {
        .pc = pc,
        .state = state,
        .transfer = transfer,
        .spilled = b->spilled,
        .back = b->instruction_start,
        .flags_live = b->flags_live,
    };
    return exit_emit(b->code, condition, exit);
}

struct mem build_address(struct builder *b)
{
    const struct x86_insn *insn = &b->now->insn;
    const struct x86_form *form = insn->form;
    const struct x86_address *address = &form->address;
    struct mem mem = mem_at(NO_GPR, insn->disp);
    if (!address->rip_relative) {
        mem.base = address->base;
        mem.index = address->index;
        mem.scale = address->scale;
    }
    bool absolute = mem.base == NO_GPR && mem.index == NO_GPR;
    mem.narrow = address->narrow && !absolute;
    if (absolute && address->narrow)
        mem.disp = (uint32_t)mem.disp;
    /* Callers add small offsets to the result. */
    bool far = !fits_int32(mem.disp + (int64_t)PAGE_BYTES) || !fits_int32(mem.disp - (int64_t)PAGE_BYTES);
    if (!form->segment && !far)
        return mem;

    enum gpr sum = borrow(b, form->gprs_used);
    if (far && absolute)
        emit_load_constant(b->code, sum, mem.disp);
    else if (far)
        emit_mem(b->code, OP_LEA, 8, sum, mem);
    if (!form->segment)
        return mem_at(sum, 0);
    struct mem base = mem_thread(form->segment == SEGMENT_FS ? &vcpu.cpu.fs_base : &vcpu.cpu.gs_base);
    if (!far && !mem.narrow && mem.index == NO_GPR) {
        emit_mem(b->code, OP_LOAD, 8, sum, base);
        if (absolute)
            return mem_at(sum, mem.disp);
        mem.index = (int8_t)sum;
        mem.scale = 1;
        emit_mem(b->code, OP_LEA, 8, sum, mem);
        return mem_at(sum, 0);
    }
    if (!far)
        emit_mem(b->code, OP_LEA, 8, sum, mem);
    enum gpr other = borrow(b, form->gprs_used);
    emit_mem(b->code, OP_LOAD, 8, other, base);
    emit_mem(b->code, OP_LEA, 8, sum, (struct mem){.base = (int8_t)sum, .index = (int8_t)other, .scale = 1});
    give_back(b, 1 << other);
    return mem_at(sum, 0);
}

static void call_gate(struct builder *b, const void *gate, const struct callout *record, size_t record_bytes)
{
    INVARIANT(!b->spilled);
    struct mem guest_rsp = mem_thread(&vcpu.cpu.gpr[RSP]);
    emit_mem(b->code, OP_STORE, 8, RSP, guest_rsp);
    emit_mem(b->code, OP_LOAD, 8, RSP, mem_thread(&vcpu.engine_sp));
    EMIT(b->code, 0x68); /* push */
    emit_value(b->code, cache_offset(cache_copy(record, record_bytes)), 4);
    emit_jump(b->code, AS_CALL, gate);
    emit_mem(b->code, OP_LOAD, 8, RSP, guest_rsp);
}

void build_callout(struct builder *b, const struct callout *record, size_t record_bytes)
{
    call_gate(b, gate_callout, record, record_bytes);
}

void build_replacement_call(struct builder *b, const struct callout *record)
{
    call_gate(b, gate_replacement, record, sizeof *record);
}

void build_light_call(struct code *code, void (*function)(void))
{
    struct mem guest_rsp = mem_thread(&vcpu.cpu.gpr[RSP]);
    emit_mem(code, OP_STORE, 8, RSP, guest_rsp);
    emit_mem(code, OP_LOAD, 8, RSP, mem_thread(&vcpu.engine_sp));
    emit_jump(code, AS_CALL, function);
    emit_mem(code, OP_LOAD, 8, RSP, guest_rsp);
}

void build_increase(struct builder *b, struct mem counter, int32_t amount)
{
    enum gpr scratch = borrow(b, 0);
    emit_mem(b->code, OP_LOAD, 8, scratch, counter);
    emit_mem(b->code, OP_LEA, 8, scratch, mem_at(scratch, amount));
    emit_mem(b->code, OP_STORE, 8, scratch, counter);
    give_back(b, 1 << scratch);
}
