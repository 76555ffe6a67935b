/* The tracked path: carries undefined bits inline through the instructions that move them. Anything
 * unusual, such as an inaccessible byte, leaves for step_instruction. */

#include "base/options.h"
#include "tools/memcheck/x86/instrumenting.h"

enum kind { CARRY_NONE, CARRY_MOVE, CARRY_SIGN_EXTEND, CARRY_VECTOR };

#define VECTOR_MOVE(name) [ZYDIS_MNEMONIC_##name] = CARRY_VECTOR, [ZYDIS_MNEMONIC_V##name] = CARRY_VECTOR
static const uint8_t kinds[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
    [ZYDIS_MNEMONIC_MOV] = CARRY_MOVE,
    [ZYDIS_MNEMONIC_MOVZX] = CARRY_MOVE,
    [ZYDIS_MNEMONIC_PUSH] = CARRY_MOVE,
    [ZYDIS_MNEMONIC_POP] = CARRY_MOVE,
    [ZYDIS_MNEMONIC_MOVSX] = CARRY_SIGN_EXTEND,
    [ZYDIS_MNEMONIC_MOVSXD] = CARRY_SIGN_EXTEND,
    [ZYDIS_MNEMONIC_CDQE] = CARRY_SIGN_EXTEND,
    [ZYDIS_MNEMONIC_VMOVDQU8] = CARRY_VECTOR,
    [ZYDIS_MNEMONIC_VMOVDQU16] = CARRY_VECTOR,
    [ZYDIS_MNEMONIC_VMOVDQU32] = CARRY_VECTOR,
    [ZYDIS_MNEMONIC_VMOVDQU64] = CARRY_VECTOR,
    [ZYDIS_MNEMONIC_VMOVDQA32] = CARRY_VECTOR,
    [ZYDIS_MNEMONIC_VMOVDQA64] = CARRY_VECTOR,
    VECTOR_MOVE(MOVUPS),
    VECTOR_MOVE(MOVUPD),
    VECTOR_MOVE(MOVAPS),
    VECTOR_MOVE(MOVAPD),
    VECTOR_MOVE(MOVDQU),
    VECTOR_MOVE(MOVDQA),
    VECTOR_MOVE(MOVD),
    VECTOR_MOVE(MOVQ),
    VECTOR_MOVE(MOVSS),
    VECTOR_MOVE(MOVSD),
};

/* The instruction at hand. */
struct carry {
    struct builder *b;
    const struct effects *effects;
    struct place to, from;
    enum gpr scratch;
};

static enum gpr borrow_more(const struct carry *c)
{
    return borrow(c->b, c->b->now->insn.form->gprs_used);
}

/* --- Accessibility --- */

void require_no_escape(struct builder *b, struct mem shadow, unsigned bytes, enum gpr scratch)
{
    /* The usual test for a zero byte, on the shadow xor SHADOW_ESCAPE. */
    _Static_assert(SHADOW_ESCAPE & 0x80, "the shadow itself stands in for the complement of that");
    static const uint64_t ones = ~0UL / 0xff, escapes = ones * SHADOW_ESCAPE, tops = ones << 7;
    for (unsigned at = 0, size; at < bytes; at += size) {
        size = piece_of(bytes - at);
        struct mem piece = mem_offset(shadow, at);
        if (size == 1) {
            emit_alu_mem(b->code, ALU_CMP, 1, piece, (int8_t)SHADOW_ESCAPE);
            bail_out(b, IF_EQUAL, TO_STEP);
            continue;
        }
        emit_load_extended(b->code, size, scratch, piece);
        emit_mem(b->code, OP_XOR, size, scratch, mem_near(&escapes));
        emit_mem(b->code, OP_SUB, size, scratch, mem_near(&ones));
        emit_mem(b->code, OP_AND, size, scratch, piece);
        emit_mem(b->code, OP_TEST, size, scratch, mem_near(&tops));
        bail_out(b, IF_NOT_EQUAL, TO_STEP);
    }
}

static void require_live_stack(struct builder *b, struct mem guest, bool is_store, enum gpr scratch)
{
    bool plain_base = guest.index == NO_GPR && guest.base != NO_GPR && !guest.narrow;
    if (plain_base && guest.base == RSP && guest.disp >= (is_store ? 0 : -RED_ZONE_BYTES))
        return;
    emit_mem(b->code, OP_LEA, 8, scratch, guest);
    emit_reg(b->code, OP_CMP, 8, scratch, RSP);
    uint8_t *above = emit_skip(b->code, IF_NOT_BELOW);
    emit_alu_reg(b->code, ALU_SUB, 8, scratch, -RED_ZONE_BYTES);
    emit_reg(b->code, OP_CMP, 8, scratch, RSP);
    uint8_t *in_red_zone = emit_skip(b->code, is_store ? IF_BELOW : IF_NOT_BELOW);
    if (is_store) {
        emit_mem(b->code, OP_STORE, 8, RSP, mem_thread(&red_zone_written_at));
        uint8_t *below = in_red_zone;
        in_red_zone = emit_skip(b->code, ALWAYS);
        end_skip(b->code, below);
    }
    emit_mem(b->code, OP_CMP, 8, scratch, mem_thread(&vcpu.stack_floor));
    bail_out(b, IF_NOT_BELOW, TO_STEP);
    end_skip(b->code, above);
    end_skip(b->code, in_red_zone);
}

void require_accessible(struct builder *b, struct mem guest, unsigned bytes, bool is_store, enum gpr scratch)
{
    require_no_escape(b, shadow_operand(guest), bytes, scratch);
    require_live_stack(b, guest, is_store, scratch);
}

/* --- Origins --- */

static void require_aligned_origins(const struct carry *c, const struct place *place)
{
    if (place->kind != OPERAND_MEMORY || place->bytes == 1)
        return;
    emit_mem(c->b->code, OP_LEA, 4, c->scratch, place->guest);
    emit_alu_reg(c->b->code, ALU_AND, 4, c->scratch, (int32_t)MIN(place->bytes, sizeof(origin_id)) - 1);
    bail_out(c->b, IF_NOT_EQUAL, TO_STEP);
}

/* A general register has one origin; other places have one for every four bytes. */
static struct mem origins_of(const struct carry *c, const struct place *place)
{
    static const uint64_t offset = ORIGIN_OFFSET;
    if (place->kind == OPERAND_GPR)
        return mem_thread(&register_shadow.gpr_origin[place->reg]);
    if (place->kind == OPERAND_VECTOR)
        return mem_thread(register_shadow.lane_origin[place->reg]);
    enum gpr address = borrow_more(c);
    emit_mem(c->b->code, OP_LEA, 8, address, place->guest);
    if (place->bytes < sizeof(origin_id))
        emit_alu_reg(c->b->code, ALU_AND, 8, address, -(int)sizeof(origin_id));
    emit_mem(c->b->code, OP_ADD, 8, address, mem_near(&offset));
    return mem_at(address, 0);
}

static void copy_bytes(const struct carry *c, struct mem to, struct mem from, unsigned bytes)
{
    for (unsigned at = 0, size; at < bytes; at += size) {
        size = piece_of(bytes - at);
        emit_load_extended(c->b->code, size, c->scratch, mem_offset(from, at));
        emit_mem(c->b->code, OP_STORE, size, c->scratch, mem_offset(to, at));
    }
}

static void carry_origins(const struct carry *c, unsigned bytes)
{
    struct code *code = c->b->code;
    struct mem from = origins_of(c, &c->from), to = origins_of(c, &c->to);
    if (c->from.kind != OPERAND_GPR && c->to.kind != OPERAND_GPR) {
        copy_bytes(c, to, from, bytes);
        return;
    }
    emit_mem(code, OP_LOAD, 4, c->scratch, from);
    if (c->from.kind != OPERAND_GPR && bytes == 8) {
        emit_alu_mem(code, ALU_CMP, 4, c->from.shadow, 0);
        emit_mem(code, OP_CMOV + IF_EQUAL, 4, c->scratch, mem_offset(from, 4));
    }
    /* Defined bytes leave the origin of their neighbours alone. */
    uint8_t *defined = NULL;
    if (c->to.bytes < sizeof(origin_id)) {
        emit_alu_mem(code, ALU_CMP, bytes, c->from.shadow, 0);
        defined = emit_skip(code, IF_EQUAL);
    }
    emit_mem(code, OP_STORE, 4, c->scratch, to);
    if (c->to.kind != OPERAND_GPR && bytes == 8)
        emit_mem(code, OP_STORE, 4, c->scratch, mem_offset(to, 4));
    if (defined)
        end_skip(code, defined);
}

/* --- Moves --- */

static void store_lanes_tracked(struct builder *b, unsigned reg, unsigned count)
{
    for (unsigned at = 0; at < count && low_bits(count) & ~known.tracked_lanes[reg]; at += 8)
        emit_store_constant(b->code, MIN(count, 8), mem_thread(&register_shadow.lane_tracked[reg][at]), -1);
    known.tracked_lanes[reg] |= low_bits(count);
    known.clean_lanes[reg] &= ~low_bits(count);
    known.suspect_vectors |= 1U << reg;
    if (count * LANE_BYTES > 16 && reg < 16)
        note_tracked_uppers(b);
}

static bool is_plain(const struct place *place)
{
    return place->kind == OPERAND_MEMORY ||
           (place->kind == OPERAND_GPR ? known.plain_gprs : known.plain_vectors) >> place->reg & 1;
}

void store_shadow(struct builder *b, const struct place *to, enum gpr from, unsigned suspect_bytes,
                  bool plain)
{
    bool whole = to->kind == OPERAND_GPR && to->bytes >= 4;
    emit_mem(b->code, OP_STORE, whole ? 8 : to->bytes, from, to->shadow);
    if (to->kind != OPERAND_GPR)
        return;
    plain &= whole || is_plain(to);
    known.plain_gprs = (known.plain_gprs & ~(1 << to->reg)) | plain << to->reg;
    set_suspect_bytes(b, to->reg, suspect_bytes | (whole ? 0 : known.suspect_bytes[to->reg]));
}

static void carry_move(struct carry *c, enum kind kind)
{
    struct builder *b = c->b;
    const struct place *to = &c->to, *from = &c->from;
    unsigned bytes = MIN(to->bytes, from->bytes), lanes = bytes / LANE_BYTES;
    bool plain = is_plain(from);
    if (to->kind != OPERAND_GPR || from->kind != OPERAND_GPR || options.track_origins)
        borrow_flags(b);
    if (from->kind == OPERAND_VECTOR && low_bits(lanes) & ~known.tracked_lanes[from->reg]) {
        struct mem tracked = mem_thread(register_shadow.lane_tracked[from->reg]);
        emit_load_extended(b->code, MIN(lanes, 8), c->scratch, tracked);
        if (lanes > 8)
            emit_mem(b->code, OP_AND, 8, c->scratch, mem_offset(tracked, 8));
        emit_alu_reg(b->code, ALU_CMP, MIN(lanes, 8), c->scratch, -1);
        uint8_t *all_tracked = emit_jump(b->code, IF_EQUAL, b->code->at);
        zero_untracked_lanes(b, from->reg, bytes);
        retarget_jump(all_tracked, b->code->at);
        plain = false;
    }
    if (options.track_origins) {
        require_aligned_origins(c, from);
        require_aligned_origins(c, to);
    }
    if (from->kind == OPERAND_MEMORY)
        require_accessible(b, from->guest, bytes, false, c->scratch);
    /* A load that faults is run again, and then needs the shadow of its address. */
    if (from->kind == OPERAND_MEMORY && c->effects->gprs_read & c->effects->gprs_written)
        emit_load_extended(b->code, bytes, c->scratch, from->guest);
    if (to->kind == OPERAND_MEMORY) {
        if (!plain)
            require_no_escape(b, from->shadow, bytes, c->scratch);
        if (b->now->stack_change == STACK_KEPT && !is_stack_store(b, to->guest))
            require_accessible(b, to->guest, bytes, true, c->scratch);
        forget_clean_ranges(EVERYTHING);
    }
    if (options.track_origins)
        carry_origins(c, bytes);

    if (to->kind == OPERAND_GPR) {
        if (kind == CARRY_SIGN_EXTEND && bytes < to->bytes)
            emit_mem(b->code,
                     bytes == 1   ? OP_MOVSX_BYTE
                     : bytes == 2 ? OP_MOVSX_WORD
                                  : OP_MOVSXD,
                     to->bytes, c->scratch, from->shadow);
        else
            emit_load_extended(b->code, bytes, c->scratch, from->shadow);
        store_shadow(b, to, c->scratch, low_bits(kind == CARRY_SIGN_EXTEND ? to->bytes : bytes), plain);
        return;
    }
    copy_bytes(c, to->shadow, from->shadow, bytes);
    if (to->kind != OPERAND_VECTOR)
        return;
    for (unsigned i = 0; i < c->effects->vector_count; i++)
        if (c->effects->vectors[i].reg == to->reg)
            define_lanes(b, to->reg, c->effects->vectors[i].lanes_written & ~low_bits(lanes));
    plain &= !(known.tracked_lanes[to->reg] & ~low_bits(lanes));
    known.plain_vectors = (known.plain_vectors & ~(1U << to->reg)) | (uint32_t)plain << to->reg;
    store_lanes_tracked(b, to->reg, lanes);
}

/* --- Choosing --- */

struct place place_of(const struct x86_operand *operand)
{
    struct place place = {.kind = operand->kind, .reg = operand->reg, .bytes = operand->size};
    if (operand->offset)
        place.kind = OPERAND_OTHER;
    else if (operand->kind == OPERAND_GPR)
        place.shadow = mem_thread(&register_shadow.gpr[operand->reg]);
    else if (operand->kind == OPERAND_VECTOR)
        place.shadow = mem_thread(register_shadow.vector[operand->reg]);
    return place;
}

bool is_suspect(const struct place *place)
{
    if (place->kind == OPERAND_VECTOR)
        return known.suspect_vectors >> place->reg & 1 &&
               ~known.clean_lanes[place->reg] & low_bits(place->bytes / LANE_BYTES);
    return place->kind == OPERAND_GPR && known.suspect_bytes[place->reg] & low_bits(place->bytes);
}

static bool is_storage(const struct place *place, enum kind kind)
{
    return is_integer_storage(place) || (place->kind == OPERAND_VECTOR && kind == CARRY_VECTOR);
}

static bool is_supported(const struct carry *c, enum kind kind)
{
    const struct x86_form *form = c->b->now->insn.form;
    return is_storage(&c->to, kind) && is_storage(&c->from, kind) && !form->write_mask &&
           (c->to.kind != OPERAND_MEMORY || c->from.kind != OPERAND_MEMORY) &&
           (kind != CARRY_VECTOR || form->operand_count == 2);
}

/* Otherwise the filter is the better bet, as it also shows a register to be defined. A narrow field of a
 * suspect register is usually a defined one. */
static bool is_likely_undefined(const struct carry *c)
{
    return is_suspect(&c->from) && (c->from.bytes >= 4 || c->to.kind == OPERAND_MEMORY);
}

bool carry_instruction(struct builder *b, const struct effects *effects, bool expected)
{
    const struct x86_form *form = b->now->insn.form;
    enum kind kind = kinds[form->mnemonic];
    if (!kind || effects->always_step ||
        (!expected && !(effects->gprs_read & b->state) && !effects->vector_count))
        return false;
    struct carry c = {b, effects, place_of(&form->operands[0]), place_of(&form->operands[1]), NO_GPR};
    bool pushes = form->mnemonic == ZYDIS_MNEMONIC_PUSH, pops = form->mnemonic == ZYDIS_MNEMONIC_POP;
    if (pushes || pops) {
        struct place slot = {.kind = OPERAND_MEMORY, .bytes = c.to.bytes};
        c.from = pushes ? c.to : slot;
        c.to = pushes ? slot : c.to;
    }
    if (!is_supported(&c, kind) || !(expected || is_likely_undefined(&c)))
        return false;

    require_defined_address(b);
    struct place *memory = c.to.kind == OPERAND_MEMORY ? &c.to : &c.from;
    if (memory->kind == OPERAND_MEMORY) {
        memory->guest = pushes ? mem_at(RSP, b->now->stack_step) : pops ? mem_at(RSP, 0) : build_address(b);
        memory->shadow = shadow_operand(memory->guest);
    }
    c.scratch = borrow_more(&c);
    carry_move(&c, kind);
    give_back(b, EVERYTHING);
    return true;
}
