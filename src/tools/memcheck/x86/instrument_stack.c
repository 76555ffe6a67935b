/* Keeps the stack below rsp undefined. A frame is painted once, when it dies, so making one costs nothing. */

#include <stdatomic.h>

#include "base/options.h"
#include "symbols/generated.h"
#include "tools/memcheck/paint.h"
#include "tools/memcheck/x86/instrument.h"
#include "tools/memcheck/x86/instrumenting.h"
#include "translate/traces.h"

enum { WORD_FILL_LIMIT = 40, UNROLLED_FILL_LIMIT = 256, INLINE_FILL_LIMIT = 2048 };
enum { FILL_VECTOR = 7, SSE_BYTES = 16, LOOP_BYTES = 64 };
/* A note on the red zone that is further than this below rsp belongs to another stack. */
enum { RED_ZONE_REACH = 1 << 20 };

/* Repeats a pattern over a multiple of four bytes. `start` has no index. Leaves the caller to give back. */
static void fill(struct builder *b, struct mem start, unsigned bytes, uint32_t pattern)
{
    struct code *code = b->code;
    unsigned word = pattern == UINT32_MAX ? 8 : 4;
    if (bytes <= WORD_FILL_LIMIT * word / 8) {
        for (unsigned at = 0, size; at < bytes; at += size) {
            size = piece_of(MIN(bytes - at, word));
            emit_store_constant(code, size, mem_offset(start, at), (int32_t)pattern);
        }
        return;
    }
    spill_vector(b, FILL_VECTOR, false);
    if (pattern == UINT32_MAX)
        emit_reg(code, OP_PCMPEQB, 4, FILL_VECTOR, FILL_VECTOR);
    else
        emit_mem(code, OP_LOAD_XMM, 4, FILL_VECTOR,
                 mem_near(cache_copy((uint32_t[]){pattern, pattern, pattern, pattern}, SSE_BYTES)));
    unsigned looped = bytes > UNROLLED_FILL_LIMIT ? align_down(bytes, LOOP_BYTES) : 0;
    if (looped) {
        borrow_flags(b);
        struct mem at = start;
        at.index = (int8_t)borrow(b, registers_of(start));
        emit_load_constant(code, at.index, looped - LOOP_BYTES);
        const uint8_t *again = code->at;
        for (unsigned i = 0; i < LOOP_BYTES; i += SSE_BYTES)
            emit_mem(code, OP_STORE_XMM, 4, FILL_VECTOR, mem_offset(at, i));
        emit_alu_reg(code, ALU_SUB, 4, at.index, LOOP_BYTES);
        emit_jump(code, IF_NOT_BELOW, again);
    }
    for (unsigned at = looped; at < bytes; at += SSE_BYTES)
        emit_mem(code, OP_STORE_XMM, 4, FILL_VECTOR, mem_offset(start, MIN(at, bytes - SSE_BYTES)));
    spill_vector(b, FILL_VECTOR, true);
}

/* A range near rsp that is too large, or too uncertain, to paint inline. */
struct paint_callout {
    struct callout callout;
    int64_t offset, bytes;
    enum gpr lowered_by; /* if any, the range is that many bytes below rsp */
    origin_id origin;
};

static void paint_in_c(const struct callout *callout)
{
    const struct paint_callout *paint = (const struct paint_callout *)callout;
    int64_t bytes = paint->lowered_by == NO_GPR ? paint->bytes : (int64_t)vcpu.cpu.gpr[paint->lowered_by];
    int64_t offset = paint->lowered_by == NO_GPR ? paint->offset : -bytes;
    guest_addr start = vcpu.cpu.gpr[RSP] + offset;
    if (bytes <= 0 || start >= GUEST_END || start + bytes > GUEST_END)
        return;
    if (paint->origin)
        paint_origins(start, bytes, paint->origin);
    else
        paint_shadow(start, bytes, SHADOW_UNDEFINED);
}

static void call_to_paint(struct builder *b, int64_t offset, int64_t bytes, enum gpr lowered_by,
                          origin_id origin)
{
    struct paint_callout record = {{.function = paint_in_c, .pc = b->pc}, offset, bytes, lowered_by, origin};
    build_callout(b, &record.callout, sizeof record);
}

static void paint_dead(struct builder *b, int64_t bytes)
{
    if (bytes > INLINE_FILL_LIMIT)
        call_to_paint(b, 0, bytes, NO_GPR, 0);
    else if (bytes > 0)
        fill(b, shadow_operand(mem_at(RSP, 0)), bytes, UINT32_MAX);
    give_back(b, EVERYTHING);
}

/* --- Origins --- */

static origin_id stack_origin(guest_addr pc)
{
    return trace_of_one_frame(pc) << 2 | ORIGIN_STACK;
}

/* Gives the bytes just below rsp the instruction at `pc` as their origin. */
static void name_new_frame(struct builder *b, int64_t bytes, guest_addr pc)
{
    spill_set before = b->spilled;
    enum gpr base = borrow(b, 0);
    emit_load_constant(b->code, base, ORIGIN_OFFSET);
    emit_mem(b->code, OP_LEA, 8, base, (struct mem){.base = RSP, .index = (int8_t)base, .scale = 1});
    fill(b, mem_at(base, -bytes), align_down(bytes, sizeof(origin_id)), stack_origin(pc));
    give_back(b, ~before);
}

/* --- The red zone --- */

/* How far above rsp a plain operand lies, if that is known. */
static bool stack_offset(struct mem mem, int64_t *offset)
{
    *offset = mem.disp + (mem.base == RBP ? known.frame_bytes : 0);
    return !mem.narrow && (mem.base == RSP || (mem.base == RBP && known.has_frame));
}

static void note_red_zone(struct builder *b)
{
    if (!known.red_zone_noted)
        emit_mem(b->code, OP_STORE, 8, RSP, mem_thread(&red_zone_written_at));
    known.red_zone_noted = true;
}

static _Atomic bool stack_stores_are_tested;

void instrument_test_stack_stores(void)
{
    if (!atomic_exchange(&stack_stores_are_tested, true))
        translate_invalidate(0, GUEST_END);
}

bool is_stack_store(struct builder *b, struct mem guest)
{
    int64_t offset;
    if (stack_stores_are_tested || guest.index != NO_GPR || !stack_offset(guest, &offset) ||
        offset < -RED_ZONE_BYTES)
        return false;
    if (offset < 0)
        note_red_zone(b);
    return true;
}

bool is_stack_probe(const struct x86_insn *insn, const struct effects *effects)
{
    const struct x86_address *address = &insn->form->address;
    return address->present && address->base == RSP && address->index == NO_GPR &&
           insn->disp <= -(int64_t)PAGE_BYTES && !effects->gprs_written && !insn->form->writes_rsp &&
           insn->form->flow == FLOW_PLAIN && code_is_generated(insn->pc);
}

void name_red_zone(struct builder *b)
{
    const struct x86_insn *insn = &b->now->insn;
    int64_t offset;
    if (!insn->form->address.present || insn->form->writes_rsp || known.red_zone_noted ||
        !stack_offset(mem_at(insn->form->address.base, insn->disp), &offset) || offset >= 0)
        return;
    borrow_flags(b);
    emit_alu_mem(b->code, ALU_CMP, 8, mem_thread(&red_zone_written_at), 0);
    uint8_t *in_use = emit_jump(b->code, IF_NOT_EQUAL, b->code->at);
    name_new_frame(b, RED_ZONE_BYTES, known.has_frame ? known.frame_made_at : b->pc);
    retarget_jump(in_use, b->code->at);
    give_back(b, EVERYTHING);
    note_red_zone(b);
}

void check_red_zone(struct builder *b, bool expected)
{
    struct mem note = mem_thread(&red_zone_written_at);
    if (!expected) {
        require_zero(b, note, 8, TO_SUSPECT);
        return;
    }
    borrow_flags(b);
    enum gpr top = borrow(b, 0);
    emit_reg(b->code, OP_LOAD, 8, top, RSP);
    emit_mem(b->code, OP_SUB, 8, top, note);
    emit_alu_reg(b->code, ALU_CMP, 8, top, RED_ZONE_REACH);
    uint8_t *elsewhere = emit_skip(b->code, IF_ABOVE);
    emit_mem(b->code, OP_LOAD, 8, top, note);
    fill(b, shadow_operand(mem_at(top, -RED_ZONE_BYTES)), RED_ZONE_BYTES, UINT32_MAX);
    end_skip(b->code, elsewhere);
    emit_store_constant(b->code, 8, note, 0);
    give_back(b, EVERYTHING);
}

/* --- Frames --- */

/* Whether what the instruction leaves in the red zone may still be used. Code that calls from a leaf steps
 * over the red zone and back, and some epilogues raise rsp before they restore registers. */
static bool red_zone_survives(const struct builder *b, bool steps_far)
{
    for (const struct planned *next = b->now + 1; next < b->end; next++) {
        const struct x86_form *form = next->insn.form;
        if (form->address.present && form->address.base == RSP && next->insn.disp < 0 && !form->writes_rsp)
            return true;
        if (form->flow == FLOW_RETURN || (form->mnemonic == ZYDIS_MNEMONIC_POP && next == b->now + 1))
            steps_far = false;
        if (form->flow != FLOW_PLAIN || next->stack_step < 0 ||
            (form->address.present && form->address.base != RSP))
            break;
    }
    return steps_far;
}

/* The low half of the address that follows the latest load of rsp whose red zone is then read. */
static PER_THREAD uint32_t red_zone_read_at;

void stack_died(guest_addr start, guest_addr end)
{
    if (end == vcpu.cpu.gpr[RSP] && red_zone_read_at == (uint32_t)vcpu.cpu.rip) {
        red_zone_written_at = end;
        end -= MIN(end - start, RED_ZONE_BYTES);
    }
    shadow_set_undefined(start, end - start, 0);
}

void paint_return_slot(struct builder *b, unsigned bytes)
{
    paint_dead(b, bytes);
}

static void follow_step(struct builder *b, int32_t step)
{
    const struct x86_form *form = b->now->insn.form;
    known.frame_bytes -= step;
    known.red_zone_noted = false;
    if (step < 0) {
        for (unsigned i = 0; i < CLEAN_RANGES; i++)
            if (known.clean_ranges[i].start.base == RSP)
                known.clean_ranges[i].start.disp -= step;
        if (!options.track_origins || !form->writes_rsp)
            return;
        if (-step > INLINE_FILL_LIMIT)
            call_to_paint(b, step, -step, NO_GPR, stack_origin(b->pc));
        else
            name_new_frame(b, -step, b->pc);
        return;
    }
    forget_clean_ranges(EVERYTHING);
    if (!red_zone_survives(b, step >= RED_ZONE_BYTES)) {
        paint_dead(b, step);
        return;
    }
    paint_dead(b, step - RED_ZONE_BYTES);
    enum gpr next = borrow(b, 0);
    emit_mem(b->code, OP_LEA, 8, next, mem_at(RSP, step));
    emit_mem(b->code, OP_STORE, 8, next, mem_thread(&red_zone_written_at));
    give_back(b, EVERYTHING);
}

static bool sets_up_frame(const struct x86_form *form)
{
    const struct x86_operand *to = &form->operands[0], *from = &form->operands[1];
    return form->mnemonic == ZYDIS_MNEMONIC_MOV && form->operand_bytes == 8 && to->kind == OPERAND_GPR &&
           to->reg == RBP && from->kind == OPERAND_GPR && from->reg == RSP;
}

void follow_stack(struct builder *b, const struct effects *effects)
{
    const struct x86_form *form = b->now->insn.form;
    if (b->now->stack_change == STACK_STEPPED) {
        follow_step(b, b->now->stack_step);
    } else if (b->now->stack_change != STACK_KEPT) {
        if (options.track_origins && form->mnemonic == ZYDIS_MNEMONIC_SUB &&
            form->operands[1].kind == OPERAND_GPR)
            call_to_paint(b, 0, 0, form->operands[1].reg, stack_origin(b->pc));
        if (red_zone_survives(b, false))
            emit_store_constant(b->code, 4, mem_thread(&red_zone_read_at), (int32_t)(b->pc + form->length));
        known.has_frame = known.red_zone_noted = false;
        forget_clean_ranges(EVERYTHING);
    }
    if (effects->gprs_written & 1 << RBP) {
        known.has_frame = sets_up_frame(form);
        known.frame_bytes = 0;
        known.frame_made_at = b->pc;
    }
}

/* The flags and rcx are borrowed. Painting runs a little past the old rsp, into what was its red zone. */
void paint_after_stack_load(struct builder *b)
{
    enum { STRIDE = 32 };
    struct code *code = b->code;
    struct mem previous_sp = mem_thread(&vcpu.previous_sp);
    bool survives = red_zone_survives(b, b->now->insn.form->mnemonic != ZYDIS_MNEMONIC_LEAVE);
    emit_mem(code, OP_LEA, 8, RCX, mem_at(RSP, survives ? -RED_ZONE_BYTES : 0));
    emit_mem(code, OP_CMP, 8, RCX, previous_sp);
    uint8_t *nothing = emit_skip(code, IF_NOT_ABOVE);
    const uint8_t *again = code->at;
    fill(b, shadow_operand(mem_at(RCX, -STRIDE)), STRIDE, UINT32_MAX);
    emit_alu_reg(code, ALU_SUB, 8, RCX, STRIDE);
    emit_mem(code, OP_CMP, 8, RCX, previous_sp);
    emit_jump(code, IF_ABOVE, again);
    end_skip(code, nothing);
    if (survives)
        note_red_zone(b);
}
