/* Chooses each instruction's path: the filter, inline carrying, or the exact rules in C. */

#include "tools/memcheck/x86/instrument.h"

#include "base/log.h"
#include "base/options.h"
#include "linux/threads.h"
#include "symbols/generated.h"
#include "tools/memcheck/paint.h"
#include "tools/memcheck/x86/instrumenting.h"
#include "tools/memcheck/x86/light_repeats.h"

enum { CALLER_SAVED = 1 << RAX | 1 << RCX | 1 << RDX | 1 << RSI | 1 << RDI | 0xf << R8 };

struct knowledge known;
static uint64_t steps_taken;

static block_state current_state(void)
{
    unsigned state = register_shadow.flags ? STATE_FLAGS : 0;
#pragma GCC unroll 16
    for (int reg = 0; reg < GPR_COUNT; reg++)
        state |= (register_shadow.gpr[reg] != 0) << reg;
    return state;
}

static void forget(struct builder *b)
{
    /* A call keeps rbp and rsp. One that did not would only have a store to the stack go untested. */
    bool has_frame = b->now && known.has_frame;
    known = (struct knowledge){.has_frame = has_frame,
                               .frame_bytes = known.frame_bytes,
                               .frame_made_at = known.frame_made_at,
                               .plain_gprs = ~b->state};
    for (unsigned rest = b->state & ~STATE_FLAGS; rest; rest &= rest - 1)
        known.suspect_bytes[__builtin_ctz(rest)] = 0xff;
    uint16_t absent_lanes = ~0U << cpu_vector_bytes / LANE_BYTES;
    for (int reg = 0; reg < VECTOR_COUNT; reg++)
        known.clean_lanes[reg] = absent_lanes;
}

/* --- The exact rules --- */

struct step_callout {
    struct callout callout;
    struct x86_insn insn;
    block_state expected; /* by the code that follows */
    bool flags_matter;
};

static PER_THREAD block_state unexpected_state;

/* A program that fills a large block leaves a shadow of zeroes behind it, which need take no memory. */
static void reclaim_shadow(const struct x86_insn *insn)
{
    guest_addr address = x86_effective_address(insn, &vcpu.cpu);
    if (address % HUGE_PAGE_BYTES < VECTOR_BYTES && address > ARENA_START + 2 * HUGE_PAGE_BYTES &&
        address < GUEST_END && *shadow_of(address) == SHADOW_UNDEFINED)
        paint_follow_fill(address);
}

static void take_step(const struct callout *callout)
{
    const struct step_callout *step = (const struct step_callout *)callout;
    if (options.stats)
        steps_taken++;
    if (step->insn.form->writes_memory)
        reclaim_shadow(&step->insn);
    if (step_instruction(&step->insn))
        gate_leave_callout();
    if (!step->flags_matter)
        register_shadow.flags = 0;
    unexpected_state = current_state() & ~step->expected;
}

/* The rules only report a store into the shadow or the engine. Reading its shadow makes it fault too. */
static void probe_store(struct builder *b)
{
    struct mem shadow = shadow_operand(build_address(b));
    emit_load_extended(b->code, 1, borrow(b, b->now->insn.form->gprs_used), shadow);
    give_back(b, EVERYTHING);
}

static void call_exact_rules(struct builder *b, const struct effects *effects)
{
    const struct x86_insn *insn = &b->now->insn;
    if (effects->writes_memory && !effects->always_step && !effects->is_masked)
        probe_store(b);
    bool flags_matter = b->now->flags_live_after;
    block_state written = effects->gprs_written | (effects->flags_written ? STATE_FLAGS : 0);
    block_state at_worst = insn->form->flow == FLOW_BRANCH ? ANY_STATE : b->state | written;
    if (!flags_matter)
        at_worst &= ~STATE_FLAGS;
    b->state &= at_worst & ~written;
    struct step_callout step = {{.function = take_step, .pc = b->pc}, *insn, b->state, flags_matter};
    build_callout(b, &step.callout, sizeof step);

    block_state expected = b->state;
    b->state = at_worst;
    if (at_worst != expected)
        require_zero(b, mem_thread(&unexpected_state), sizeof unexpected_state, TO_STEPPED);
    b->state = expected;
    forget(b);
}

/* --- Hooks --- */

static bool must_step(const struct builder *b)
{
    return b->entry == TO_STEP || options.force_exact;
}

/* The usual memory fence adds 0 to some word near rsp, often an undefined one. */
static bool is_fence(const struct x86_insn *insn)
{
    const struct x86_form *form = insn->form;
    return form->locked && (form->mnemonic == ZYDIS_MNEMONIC_OR || form->mnemonic == ZYDIS_MNEMONIC_ADD) &&
           form->imm_bytes && !insn->imm && form->address.base == RSP && form->address.index == NO_GPR;
}

static void instrument_return(struct builder *b, unsigned extra_bytes)
{
    /* A JIT need not leave a red zone: Erlang's heap ends just below its stack. */
    if (code_is_generated(b->pc))
        emit_store_constant(b->code, 8, mem_thread(&red_zone_written_at), 0);
    else
        check_red_zone(b, b->entry == TO_SUSPECT || known.red_zone_noted);
    paint_return_slot(b, 8 + extra_bytes);
}

/* Adds nothing if it returns false. */
static bool filter_repeat(struct builder *b, const struct effects *effects)
{
    const struct x86_form *form = b->now->insn.form;
    enum { MOVS = 0xa5, STOS = 0xab }; /* the forms for bytes are one less */
    unsigned opcode = form->opcode | 1;
    if (!form->repeated || (opcode != MOVS && opcode != STOS) || !form->writes_memory || form->segment ||
        form->address.narrow || b->state & effects->gprs_read || must_step(b))
        return false;
    borrow_flags(b);
    emit_store_constant(b->code, 8, mem_thread(&repeat_pending), form->opcode & 1 ? form->operand_bytes : 1);
    build_light_call(b->code, (void (*)(void))(opcode == MOVS ? light_repeat_copy : light_repeat_store));
    require_zero(b, mem_thread(&repeat_pending), 8, TO_STEP);
    give_back(b, EVERYTHING);
    return true;
}

static void check_instruction(struct builder *b, const struct effects *effects, bool expected)
{
    if (!expected && filter_repeat(b, effects))
        return;
    /* A load tracks all its lanes, and mostly those that are then used turn out to be defined. */
    bool second_try = expected && effects->vector_count && !options.force_tracked;
    if ((expected && !second_try) || must_step(b) || effects->always_step) {
        call_exact_rules(b, effects);
        return;
    }
    if (second_try)
        untrack_defined_lanes(b, effects);
    filter_instruction(b, effects);
}

static void instrument(struct builder *b)
{
    const struct x86_insn *insn = &b->now->insn;
    const struct effects *effects = effects_of(insn);
    bool expected = b->entry == TO_SUSPECT || options.force_tracked;
    if (!b->flags_live && b->entry != TO_STEPPED)
        define_flags(b);
    if (is_fence(insn) && !b->now->flags_live_after)
        return;
    if (insn->form->flow == FLOW_RETURN) {
        instrument_return(b, insn->form->imm_bytes ? (uint16_t)insn->imm : 0);
        return;
    }
    if (is_stack_probe(insn, effects)) {
        if (effects->flags_written)
            define_flags(b);
        return;
    }
    if (b->entry != TO_STEPPED) {
        if (options.track_origins)
            name_red_zone(b);
        bool may_carry = !must_step(b) && options.undef_value_errors;
        /* The exact rules know whether a runtime's load is a collector's. */
        if ((expected || b->state) && effects->reads_memory &&
            (symbols_role_at(b->pc) >= ROLE_RUNTIME || generated_defines_its_memory(b->pc)))
            may_carry = false;
        if (!may_carry ||
            !(carry_instruction(b, effects, expected) || carry_integer_instruction(b, effects, expected) ||
              carry_vector_instruction(b, effects, expected)))
            check_instruction(b, effects, expected);
    }
    if (effects->gprs_written)
        forget_clean_ranges(effects->gprs_written);
    follow_stack(b, effects);
}

/* A store met shadow that is not 0. Mostly it is the first to fresh memory, which then needs only clearing.
 */
static void clear_for_store(struct builder *b)
{
    unsigned bytes = effects_of(&b->now->insn)->memory_bytes;
    struct mem guest = build_address(b);
    borrow_flags(b);
    enum gpr scratch = borrow(b, b->now->insn.form->gprs_used);
    emit_mem(b->code, OP_LEA, 4, scratch, guest);
    emit_alu_reg(b->code, ALU_AND, 4, scratch, (int32_t)(HUGE_PAGE_BYTES - bytes));
    bail_out(b, IF_EQUAL, TO_STEP); /* for reclaim_shadow */
    require_accessible(b, guest, bytes, true, scratch);
    for (unsigned at = 0; at < bytes; at += piece_of(bytes - at))
        emit_store_constant(b->code, piece_of(bytes - at), mem_offset(shadow_operand(guest), at), 0);
    give_back(b, EVERYTHING);
}

static void define_return_address(struct builder *b)
{
    emit_store_constant(b->code, 8, shadow_operand(mem_at(RSP, 0)), 0);
}

static void return_from_replacement(struct builder *b)
{
    define_flags(b);
    for (unsigned rest = b->state & CALLER_SAVED; rest; rest &= rest - 1)
        emit_store_constant(b->code, 8, mem_thread(&register_shadow.gpr[__builtin_ctz(rest)]), 0);
    b->state &= ~CALLER_SAVED;
    paint_return_slot(b, 8);
}

static void stack_switched(void)
{
    red_zone_written_at = 0;
}

static void emulated(uint16_t gprs, size_t pushed)
{
    for (unsigned rest = gprs; rest; rest &= rest - 1)
        register_shadow.gpr[__builtin_ctz(rest)] = 0;
    shadow_set_defined(vcpu.cpu.gpr[RSP], pushed);
}

static void log_stats(void)
{
    log_line("memcheck: %lu instructions went through the exact rules in C", steps_taken);
}

const struct instrumenter memcheck_instrumenter = {
    .current_state = current_state,
    .forget = forget,
    .instruction = instrument,
    .detour = clear_for_store,
    .called = define_return_address,
    .replaced = return_from_replacement,
    .stack_loaded = paint_after_stack_load,
    .stack_died = stack_died,
    .stack_switched = stack_switched,
    .emulated = emulated,
    .log_stats = log_stats,
};
