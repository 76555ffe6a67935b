/* The clean path: tests that an instruction meets nothing undefined, so that it needs no other care. */

#include "tools/memcheck/x86/instrumenting.h"

void require_zero(struct builder *b, struct mem mem, unsigned bytes, enum transfer otherwise)
{
    spill_set before = b->spilled;
    if (bytes > 16)
        borrow_flags(b);
    bool flags_free = !b->flags_live || b->spilled & SPILLED_FLAGS;
    for (unsigned at = 0, size; at < bytes; at += size) {
        size = piece_of(bytes - at);
        if (flags_free) {
            emit_alu_mem(b->code, ALU_CMP, size, mem_offset(mem, at), 0);
            bail_out(b, IF_NOT_EQUAL, otherwise);
            continue;
        }
        hold(b, RCX);
        emit_load_extended(b->code, size, RCX, mem_offset(mem, at));
        uint8_t *zero = emit_skip(b->code, IF_RCX_ZERO);
        bail_out(b, ALWAYS, otherwise);
        end_skip(b->code, zero);
        if (registers_of(mem) & 1 << RCX)
            give_back(b, 1 << RCX);
    }
    give_back(b, ~before);
}

static enum transfer next_resort(const struct builder *b)
{
    return b->entry == TO_SUSPECT ? TO_STEP : TO_SUSPECT;
}

static void store_zero(struct builder *b, struct mem mem, unsigned bytes)
{
    for (unsigned at = 0; at < bytes; at += piece_of(bytes - at))
        emit_store_constant(b->code, piece_of(bytes - at), mem_offset(mem, at), 0);
}

/* Takes the lowest run of set bits out of `*bits`. Returns its length. */
static unsigned take_run(unsigned *bits, unsigned *first)
{
    *first = __builtin_ctz(*bits);
    unsigned length = __builtin_ctz(~(*bits >> *first));
    *bits &= ~0U << (*first + length);
    return length;
}

/* These two act on the bytes of a per-thread array that `chosen` has bits for. */
static void require_chosen_zero(struct builder *b, const void *array, unsigned chosen,
                                enum transfer otherwise)
{
    while (chosen) {
        unsigned first, length = take_run(&chosen, &first);
        require_zero(b, mem_offset(mem_thread(array), first), length, otherwise);
    }
}

static void store_chosen_zero(struct builder *b, const void *array, unsigned chosen)
{
    while (chosen) {
        unsigned first, length = take_run(&chosen, &first);
        store_zero(b, mem_offset(mem_thread(array), first), length);
    }
}

/* --- Registers --- */

void set_suspect_bytes(struct builder *b, enum gpr reg, unsigned bytes)
{
    known.suspect_bytes[reg] = bytes;
    b->state = (b->state & ~(1 << reg)) | (bytes ? 1 << reg : 0);
}

void require_defined_gpr(struct builder *b, enum gpr reg, unsigned bytes, enum transfer otherwise)
{
    if (!(bytes & known.suspect_bytes[reg]))
        return;
    require_chosen_zero(b, &register_shadow.gpr[reg], bytes, otherwise);
    set_suspect_bytes(b, reg, known.suspect_bytes[reg] & ~bytes);
}

void require_defined_address(struct builder *b)
{
    const struct x86_address *address = &b->now->insn.form->address;
    for (int i = 0; i < 2 && address->present; i++) {
        enum gpr reg = i ? address->index : address->base;
        if (reg != NO_GPR)
            require_defined_gpr(b, reg, address->narrow ? 0x0f : 0xff, TO_STEP);
    }
}

void note_tracked_uppers(struct builder *b)
{
    emit_store_constant(b->code, 1, mem_thread(&register_shadow.uppers_tracked), 1);
    known.uppers_clean = false;
}

void define_lanes(struct builder *b, unsigned reg, unsigned lanes)
{
    store_chosen_zero(b, register_shadow.lane_tracked[reg], lanes & ~known.clean_lanes[reg]);
    known.clean_lanes[reg] |= lanes;
    known.tracked_lanes[reg] &= ~lanes;
}

void define_flags(struct builder *b)
{
    if (b->state & STATE_FLAGS)
        store_zero(b, mem_thread(&register_shadow.flags), sizeof register_shadow.flags);
    b->state &= ~STATE_FLAGS;
}

static void require_defined_registers(struct builder *b, const struct effects *effects)
{
    for (unsigned rest = effects->gprs_read & b->state; rest; rest &= rest - 1)
        require_defined_gpr(b, __builtin_ctz(rest), effects->bytes_read[__builtin_ctz(rest)], next_resort(b));
    bool keeps_some_flags = effects->flags_written && effects->flags_written != STATUS_FLAGS;
    if (b->state & STATE_FLAGS && (effects->flags_read || keeps_some_flags)) {
        require_zero(b, mem_thread(&register_shadow.flags), sizeof register_shadow.flags, TO_STEP);
        b->state &= ~STATE_FLAGS;
    }
    for (unsigned i = 0; i < effects->vector_count; i++) {
        const struct vector_effect *vector = &effects->vectors[i];
        require_chosen_zero(b, register_shadow.lane_tracked[vector->reg],
                            vector->lanes_read & ~known.clean_lanes[vector->reg], next_resort(b));
        known.clean_lanes[vector->reg] |= vector->lanes_read;
        known.tracked_lanes[vector->reg] &= ~vector->lanes_read;
    }
    for (unsigned rest = effects->masks_read & ~known.clean_masks; rest; rest &= rest - 1)
        require_zero(b, mem_thread(&register_shadow.mask[__builtin_ctz(rest)]), 8, TO_STEP);
    known.clean_masks |= effects->masks_read;
    if (effects->uses_x87 && !known.x87_clean) {
        require_zero(b, mem_thread(&register_shadow.x87_tracked), 1, TO_STEP);
        known.x87_clean = true;
    }
    if (effects->clears_uppers && !known.uppers_clean) {
        require_zero(b, mem_thread(&register_shadow.uppers_tracked), 1, TO_STEP);
        known.uppers_clean = true;
    }
}

static void define_outputs(struct builder *b, const struct effects *effects)
{
    for (unsigned rest = effects->gprs_written & b->state; rest; rest &= rest - 1) {
        enum gpr reg = __builtin_ctz(rest);
        store_chosen_zero(b, &register_shadow.gpr[reg], effects->bytes_written[reg]);
        set_suspect_bytes(b, reg, known.suspect_bytes[reg] & ~effects->bytes_written[reg]);
    }
    if (effects->flags_written)
        define_flags(b);
    for (unsigned i = 0; i < effects->vector_count; i++)
        define_lanes(b, effects->vectors[i].reg, effects->vectors[i].lanes_written);
    for (unsigned rest = effects->masks_written & ~known.clean_masks; rest; rest &= rest - 1)
        store_zero(b, mem_thread(&register_shadow.mask[__builtin_ctz(rest)]), 8);
    known.clean_masks |= effects->masks_written;
}

/* --- Memory --- */

static bool is_known_clean(struct mem mem, unsigned bytes)
{
    for (const struct clean_range *range = known.clean_ranges; range < known.clean_ranges + CLEAN_RANGES;
         range++)
        if (range->start.base == mem.base && range->start.index == mem.index &&
            range->start.scale == mem.scale && range->start.disp <= mem.disp &&
            mem.disp + bytes <= range->start.disp + range->bytes)
            return !mem.narrow;
    return false;
}

static void remember_clean(const struct builder *b, struct mem mem, unsigned bytes)
{
    if (!mem.narrow && !(registers_of(mem) & b->spilled & ~SPILLED_FLAGS))
        known.clean_ranges[known.next_range++ % CLEAN_RANGES] = (struct clean_range){mem, bytes};
}

void forget_clean_ranges(uint16_t based_on)
{
    for (struct clean_range *range = known.clean_ranges; range < known.clean_ranges + CLEAN_RANGES; range++)
        if (based_on == EVERYTHING || registers_of(range->start) & based_on)
            range->bytes = 0;
}

static void filter_access(struct builder *b, struct mem mem, unsigned bytes, bool reads)
{
    if (!(registers_of(mem) & b->spilled & ~SPILLED_FLAGS) && is_known_clean(mem, bytes))
        return;
    if (!reads && is_stack_store(b, mem))
        store_zero(b, shadow_operand(mem), bytes);
    else
        require_zero(b, shadow_operand(mem), bytes, reads ? next_resort(b) : TO_DETOUR);
    remember_clean(b, mem, bytes);
}

/* The thread's own address and the stack protector's canary, which most functions read. */
static bool reads_thread_header(const struct x86_insn *insn, const struct effects *effects)
{
    enum { HEADER_BYTES = 0x38 };
    const struct x86_address *address = &insn->form->address;
    return insn->form->segment == SEGMENT_FS && !effects->writes_memory && address->base == NO_GPR &&
           address->index == NO_GPR && (uint64_t)insn->disp < HEADER_BYTES;
}

void filter_instruction(struct builder *b, const struct effects *effects)
{
    const struct x86_insn *insn = &b->now->insn;
    ZydisMnemonic mnemonic = insn->form->mnemonic;
    require_defined_registers(b, effects);

    /* Whatever may leave for another version comes before whatever changes a shadow. */
    if (mnemonic == ZYDIS_MNEMONIC_POP || mnemonic == ZYDIS_MNEMONIC_POPF || mnemonic == ZYDIS_MNEMONIC_POPFQ)
        filter_access(b, mem_at(RSP, 0), insn->form->operand_bytes, true);
    else if (mnemonic == ZYDIS_MNEMONIC_LEAVE)
        filter_access(b, mem_at(RBP, 0), insn->form->operand_bytes, true);
    if ((effects->reads_memory || effects->writes_memory) && !reads_thread_header(insn, effects)) {
        /* What is masked off may lie where there is no shadow. */
        if (effects->is_masked)
            build_tentative(b, true);
        if (effects->index_count)
            filter_gather(b, effects);
        else
            filter_access(b, build_address(b), effects->memory_bytes,
                          effects->reads_memory || effects->is_masked);
        give_back(b, EVERYTHING);
        if (effects->is_masked)
            build_tentative(b, false);
    }
    if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_PUSHF ||
        mnemonic == ZYDIS_MNEMONIC_PUSHFQ)
        store_zero(b, shadow_operand(mem_at(RSP, b->now->stack_step)), -b->now->stack_step);
    define_outputs(b, effects);
}
