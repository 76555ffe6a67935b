/* The tracked path of logic and arithmetic in general registers. It gives just the bits that the exact rules
 * do: inline where the flags do not matter, and otherwise through a light function. */

#include "base/options.h"
#include "tools/memcheck/x86/instrumenting.h"
#include "tools/memcheck/x86/light_integer.h"

enum { MOST_INPUTS = 3, SCRATCH_COUNT = 3 };
enum { SHIFT_ROTATE_RIGHT = 1, SHIFT_LEFT = 4, SHIFT_RIGHT = 5 };

/* The instruction at hand. */
struct computation {
    struct builder *b;
    const struct x86_insn *insn;
    const struct method *method;
    unsigned size, input_count, output_count;
    struct place inputs[MOST_INPUTS], outputs[2]; /* the low half of a product comes first */
    enum gpr scratch[SCRATCH_COUNT];
};

enum trait {
    MASKS = 1 << 0,   /* it often makes a defined value out of a partly undefined one */
    BITWISE = 1 << 1, /* no bit moves, and the flags are defined if the result is */
    INVERTS_FIRST = 1 << 2,
    INVERTS_SECOND = 1 << 3,
    WIDE_ONLY = 1 << 4, /* operands of 4 or 8 bytes */
    SIGNED = 1 << 5,
    ADDS = 1 << 6, /* the rules have special cases for the sum of two registers */
};

struct method {
    /* Leaves the result's shadow in the first scratch register. A BITWISE one sets ZF if that is 0. */
    void (*add_inline)(struct computation *);
    void (*light)(void); /* for where flags are read, or written and not dead */
    unsigned traits;
};

static enum gpr scratch(struct computation *c, int number)
{
    if (c->scratch[number] == NO_GPR)
        c->scratch[number] = borrow(c->b, c->insn->form->gprs_used);
    return c->scratch[number];
}

static struct place constant(int64_t value)
{
    return (struct place){.kind = OPERAND_IMMEDIATE, .value = value};
}

static bool may_be_undefined(const struct place *place)
{
    return place->kind == OPERAND_MEMORY || is_suspect(place);
}

static void load_value(const struct computation *c, enum gpr reg, const struct place *place)
{
    if (place->kind == OPERAND_IMMEDIATE)
        emit_load_constant(c->b->code, reg, c->size == 8 ? (uint64_t)place->value : (uint32_t)place->value);
    else if (place->kind == OPERAND_GPR)
        emit_reg(c->b->code, OP_LOAD, 8, reg, (int)place->reg);
    else
        emit_load_extended(c->b->code, place->bytes, reg, place->guest);
}

static void load_shadow(const struct computation *c, enum gpr reg, const struct place *place)
{
    if (may_be_undefined(place))
        emit_load_extended(c->b->code, place->bytes, reg, place->shadow);
    else
        emit_load_constant(c->b->code, reg, 0);
}

static void apply_shadow(const struct computation *c, enum opcode opcode, enum gpr reg,
                         const struct place *place)
{
    if (may_be_undefined(place))
        emit_mem(c->b->code, opcode, c->size, reg, place->shadow);
}

static void apply_unary(const struct computation *c, enum unary operation, enum gpr reg)
{
    emit_reg(c->b->code, OP_UNARY, MAX(c->size, 4), operation, reg);
}

static void apply_shift(const struct computation *c, unsigned kind, enum gpr reg, int64_t count)
{
    emit_reg(c->b->code, OP_SHIFT, c->size, (int)kind, reg);
    EMIT(c->b->code, count);
}

/* The largest that an input could be, after any inversion. */
static void load_most(const struct computation *c, enum gpr reg, int number)
{
    load_value(c, reg, &c->inputs[number]);
    if (c->method->traits & INVERTS_FIRST << number)
        apply_unary(c, UNARY_NOT, reg);
    apply_shadow(c, OP_OR, reg, &c->inputs[number]);
}

/* --- Logic --- */

static void unite(struct computation *c)
{
    enum gpr result = scratch(c, 0);
    load_shadow(c, result, &c->inputs[0]);
    if (may_be_undefined(&c->inputs[1]))
        apply_shadow(c, OP_OR, result, &c->inputs[1]);
    else
        emit_reg(c->b->code, OP_TEST, c->size, result, result);
}

/* Undefined where either input is, and neither has a defined bit that decides. */
static void intersect(struct computation *c)
{
    enum gpr result = scratch(c, 0);
    int first = !may_be_undefined(&c->inputs[0]);
    if (may_be_undefined(&c->inputs[first]) && !may_be_undefined(&c->inputs[!first])) {
        load_most(c, result, !first);
        apply_shadow(c, OP_AND, result, &c->inputs[first]);
        return;
    }
    unite(c);
    for (int number = 0; number < 2; number++) {
        load_most(c, scratch(c, 1), number);
        emit_reg(c->b->code, OP_AND, c->size, result, scratch(c, 1));
    }
}

static void keep(struct computation *c)
{
    load_shadow(c, scratch(c, 0), &c->inputs[0]);
}

static void spoil(struct computation *c)
{
    enum gpr result = scratch(c, 0);
    load_shadow(c, result, &c->inputs[1]);
    apply_shadow(c, OP_OR, result, &c->inputs[0]);
    apply_unary(c, UNARY_NEG, result);
    emit_reg(c->b->code, OP_SBB, c->size, result, result);
}

/* --- Shifts: the shadow goes the way of the value. --- */

static void shift(struct computation *c)
{
    const struct x86_form *form = c->insn->form;
    const struct place *count = &c->inputs[1];
    enum gpr result = scratch(c, 0);
    if (count->kind == OPERAND_GPR)
        require_defined_gpr(c->b, count->reg, 1, TO_STEP);
    keep(c);
    unsigned kind =
        form->encoding == ENCODING_VEX ? SHIFT_ROTATE_RIGHT : c->insn->bytes[form->modrm_at] >> 3 & 7;
    if (count->kind == OPERAND_IMMEDIATE)
        apply_shift(c, kind, result, form->imm_bytes ? count->value : 1);
    else if (form->encoding == ENCODING_LEGACY)
        emit_reg(c->b->code, OP_SHIFT_BY_CL, c->size, (int)kind, result);
    else /* its third byte names the count and the kind of shift */
        EMIT(c->b->code, 0xc4, result < R8 ? 0xe2 : 0x42, c->insn->bytes[form->prefix_bytes + 2],
             form->opcode, 0xc0 | (result & 7) * 9);
}

static void shift_pair(struct computation *c)
{
    keep(c);
    load_shadow(c, scratch(c, 1), &c->inputs[1]);
    emit_reg(c->b->code, 0x0f00 | c->insn->form->opcode, c->size, scratch(c, 1), scratch(c, 0));
    EMIT(c->b->code, c->inputs[2].value);
}

static void swap_bytes(struct computation *c)
{
    keep(c);
    enum gpr result = scratch(c, 0);
    EMIT(c->b->code, 0x40 | (c->size & 8) | (result >= R8), 0x0f, 0xc8 + (result & 7));
}

/* --- Sums --- */

static bool is_doubled(const struct computation *c)
{
    return c->inputs[0].kind == OPERAND_GPR && c->inputs[1].kind == OPERAND_GPR &&
           c->inputs[0].reg == c->inputs[1].reg;
}

/* As bits_add, from the largest values of the terms in the first two scratch registers. */
static void spread_carries(struct computation *c, const struct place *a, const struct place *b)
{
    enum gpr first = scratch(c, 0), second = scratch(c, 1), largest = scratch(c, 2);
    emit_mem(c->b->code, OP_LEA, 8, largest,
             (struct mem){.base = (int8_t)first, .index = (int8_t)second, .scale = 1});
    apply_shadow(c, OP_XOR, first, a);
    apply_shadow(c, OP_XOR, second, b);
    emit_reg(c->b->code, OP_ADD, c->size, first, second);
    emit_reg(c->b->code, OP_XOR, c->size, first, largest);
    apply_shadow(c, OP_OR, first, a);
    apply_shadow(c, OP_OR, first, b);
}

/* A difference is the inverse of a sum whose first term is inverted. */
static void add(struct computation *c)
{
    if (is_doubled(c)) {
        keep(c);
        apply_shift(c, SHIFT_LEFT, scratch(c, 0), 1);
        return;
    }
    load_most(c, scratch(c, 0), 0);
    load_most(c, scratch(c, 1), 1);
    spread_carries(c, &c->inputs[0], &c->inputs[1]);
}

/* Adds the partial result, whose shadow is in the first scratch register, to another term. */
static void add_term(struct computation *c, struct mem partial_value, const struct place *term)
{
    static PER_THREAD uint64_t shadow;
    struct place partial = {.kind = OPERAND_MEMORY, .shadow = mem_thread(&shadow)};
    emit_mem(c->b->code, OP_STORE, 8, scratch(c, 0), partial.shadow);
    emit_mem(c->b->code, OP_LEA, 8, scratch(c, 1), partial_value);
    emit_reg(c->b->code, OP_OR, c->size, scratch(c, 0), scratch(c, 1));
    load_value(c, scratch(c, 1), term);
    apply_shadow(c, OP_OR, scratch(c, 1), term);
    spread_carries(c, &partial, term);
}

static void add_address(struct computation *c)
{
    const struct x86_address *address = &c->insn->form->address;
    struct mem partial = {.base = NO_GPR, .index = address->index, .scale = address->scale};
    bool doubles = is_doubled(c) && address->scale == 1;
    load_shadow(c, scratch(c, 0), &c->inputs[address->index != NO_GPR]);
    if (address->scale > 1 || doubles)
        apply_shift(c, SHIFT_LEFT, scratch(c, 0), __builtin_ctz(address->scale) + doubles);
    if (address->base != NO_GPR && address->index != NO_GPR && !doubles)
        add_term(c, partial, &c->inputs[0]);
    partial.base = address->base;
    struct place displacement = constant(c->insn->disp);
    if (displacement.value)
        add_term(c, partial, &displacement);
}

/* --- Light functions --- */

static void call_light(struct computation *c, void (*function)(void), unsigned detail)
{
    struct code *code = c->b->code;
    enum gpr reg = scratch(c, 0);
    for (int i = 0; i < 2; i++) {
        load_value(c, reg, &c->inputs[i]);
        emit_mem(code, OP_STORE, 8, reg, mem_thread(&light_step.inputs[i].value));
        load_shadow(c, reg, &c->inputs[i]);
        emit_mem(code, OP_STORE, 8, reg, mem_thread(&light_step.inputs[i].undefined));
    }
    emit_store_constant(code, 1, mem_thread(&light_step.size), (int32_t)c->size);
    emit_store_constant(code, 1, mem_thread(&light_step.detail), (int32_t)detail);
    build_light_call(code, function);
    emit_mem(code, OP_LOAD, 8, reg, mem_thread(&light_step.result));
}

static void call_light_unless_defined(struct computation *c)
{
    struct code *code = c->b->code;
    define_flags(c->b);
    (c->method->traits & BITWISE ? c->method->add_inline : unite)(c);
    uint8_t *defined = emit_jump(code, IF_EQUAL, code->at);
    call_light(c, c->method->light, 0);
    retarget_jump(defined, code->at);
}

static void multiply(struct computation *c)
{
    struct code *code = c->b->code;
    enum gpr result = scratch(c, 0);
    uint8_t *known_result = NULL;
    /* The usual case: a factor that could be anything, times an odd one, could be anything. */
    if (c->output_count == 1 && may_be_undefined(&c->inputs[0])) {
        load_most(c, result, 1);
        emit_alu_reg(code, ALU_AND, 4, result, 1);
        apply_unary(c, UNARY_NEG, result);
        apply_shadow(c, OP_AND, result, &c->inputs[0]);
        emit_alu_reg(code, ALU_CMP, c->size, result, -1);
        known_result = emit_jump(code, IF_EQUAL, code->at);
    }
    call_light(c, light_multiply, !!(c->method->traits & SIGNED));
    if (known_result)
        retarget_jump(known_result, code->at);
}

/* --- Origins --- */

static void load_memory_origin(struct computation *c, enum gpr reg, const struct place *place)
{
    static const uint64_t offset = ORIGIN_OFFSET;
    struct code *code = c->b->code;
    enum gpr address = scratch(c, 2);
    /* That of the first undefined byte. */
    load_shadow(c, reg, place);
    emit_reg(code, OP_BSF, 8, reg, reg);
    emit_reg(code, OP_SHIFT, 4, SHIFT_RIGHT, reg);
    EMIT(code, 3);
    emit_mem(code, OP_LEA, 8, address, place->guest);
    emit_reg(code, OP_ADD, 8, address, reg);
    emit_alu_reg(code, ALU_AND, 8, address, -(int)sizeof(origin_id));
    emit_mem(code, OP_ADD, 8, address, mem_near(&offset));
}

/* Gives the outputs the origin of the first undefined input. */
static void carry_origin(struct computation *c, bool to_flags)
{
    struct code *code = c->b->code;
    const struct place *chosen[MOST_INPUTS];
    unsigned count = 0;
    for (const struct place *input = c->inputs; input < c->inputs + c->input_count; input++)
        if (may_be_undefined(input))
            chosen[count++] = input;
    bool stays = count == 1 && c->output_count == 1 && chosen[0]->kind == OPERAND_GPR &&
                 chosen[0]->reg == c->outputs[0].reg;
    if (!count || (!to_flags && (stays || !c->output_count)))
        return;

    enum gpr origin = scratch(c, 1);
    for (unsigned i = 0; i < count; i++)
        if (chosen[i]->kind == OPERAND_MEMORY)
            load_memory_origin(c, origin, chosen[i]);
    for (unsigned i = count; i--;) {
        struct mem from = chosen[i]->kind == OPERAND_MEMORY
                              ? mem_at(scratch(c, 2), 0)
                              : mem_thread(&register_shadow.gpr_origin[chosen[i]->reg]);
        if (i < count - 1)
            emit_alu_mem(code, ALU_CMP, chosen[i]->bytes, chosen[i]->shadow, 0);
        emit_mem(code, i < count - 1 ? OP_CMOV + IF_NOT_EQUAL : OP_LOAD, 4, origin, from);
    }
    if (to_flags)
        emit_mem(code, OP_STORE, 4, origin, mem_thread(&register_shadow.flags_origin));
    for (unsigned i = 0; i < c->output_count; i++) {
        struct mem to = mem_thread(&register_shadow.gpr_origin[c->outputs[i].reg]);
        /* A defined result leaves the origin of the register's other bytes alone. */
        if (c->size < 4) {
            emit_reg(code, OP_TEST, c->size, scratch(c, 0), scratch(c, 0));
            emit_mem(code, OP_CMOV + IF_EQUAL, 4, origin, to);
        }
        emit_mem(code, OP_STORE, 4, origin, to);
    }
}

/* --- Choosing --- */

#define M(name) [ZYDIS_MNEMONIC_##name]
// clang-format off
static const struct method methods[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
    M(AND) = {intersect, light_and, BITWISE | MASKS},
    M(TEST) = {intersect, light_and, BITWISE | MASKS},
    M(ANDN) = {intersect, NULL, BITWISE | INVERTS_FIRST},
    M(OR) = {intersect, light_or, BITWISE | MASKS | INVERTS_FIRST | INVERTS_SECOND},
    M(XOR) = {unite, light_xor, BITWISE},
    M(NOT) = {keep, NULL, 0},
    M(SHL) = {shift, NULL, MASKS}, M(SHR) = {shift, NULL, MASKS}, M(SAR) = {shift, NULL, MASKS},
    M(ROL) = {shift, NULL, MASKS}, M(ROR) = {shift, NULL, MASKS}, M(RORX) = {shift, NULL, MASKS},
    M(SHLX) = {shift, NULL, 0}, M(SHRX) = {shift, NULL, 0}, M(SARX) = {shift, NULL, 0},
    M(SHLD) = {shift_pair, NULL, WIDE_ONLY}, M(SHRD) = {shift_pair, NULL, WIDE_ONLY},
    M(BSWAP) = {swap_bytes, NULL, WIDE_ONLY},
    M(ADD) = {add, light_add, ADDS}, M(INC) = {add, NULL, 0}, M(ADC) = {NULL, light_add, ADDS},
    M(SUB) = {add, light_subtract, INVERTS_FIRST}, M(DEC) = {add, NULL, INVERTS_FIRST},
    M(CMP) = {keep, light_subtract, 0}, M(NEG) = {add, light_subtract, INVERTS_FIRST},
    M(SBB) = {NULL, light_subtract, 0},
    M(LEA) = {add_address, NULL, WIDE_ONLY},
    M(IMUL) = {multiply, NULL, WIDE_ONLY | SIGNED}, M(MUL) = {multiply, NULL, WIDE_ONLY},
    M(MULX) = {multiply, NULL, WIDE_ONLY},
    M(CRC32) = {spoil, NULL, 0},
    [ZYDIS_MNEMONIC_CMOVB ... ZYDIS_MNEMONIC_CMOVZ] = {NULL, light_select, 0},
    [ZYDIS_MNEMONIC_SETB ... ZYDIS_MNEMONIC_SETS] = {NULL, light_select, 0}, M(SETZ) = {NULL, light_select, 0},
};
// clang-format on

static struct place address_term(const struct computation *c, enum gpr reg)
{
    return reg == NO_GPR ? constant(0)
                         : place_of(&(struct x86_operand){.kind = OPERAND_GPR, .reg = reg, .size = c->size});
}

/* False if one is of a kind that is not carried. */
static bool list_operands(struct computation *c, const struct effects *effects)
{
    const struct x86_form *form = c->insn->form;
    for (const struct x86_operand *operand = form->operands; operand < form->operands + form->operand_count;
         operand++) {
        struct place place = place_of(operand);
        if (operand->kind == OPERAND_ADDRESS) {
            c->inputs[c->input_count++] = address_term(c, form->address.base);
            c->inputs[c->input_count++] = address_term(c, form->address.index);
            return !form->address.narrow;
        }
        if (operand->kind == OPERAND_IMMEDIATE)
            place = constant(c->insn->imm);
        else if (!is_integer_storage(&place))
            return false;
        /* As in the xor of a register with itself. */
        bool is_ignored = place.kind == OPERAND_GPR && !(effects->gprs_read >> place.reg & 1);
        if (operand->read)
            c->inputs[c->input_count++] = is_ignored ? constant(0) : place;
        if (operand->written)
            c->outputs[c->output_count++] = place;
    }
    struct place first = form->mnemonic == ZYDIS_MNEMONIC_MULX ? c->outputs[0] : c->inputs[0];
    if (form->mnemonic == ZYDIS_MNEMONIC_MULX) {
        c->outputs[0] = c->outputs[1];
        c->outputs[1] = first;
    } else if (form->mnemonic == ZYDIS_MNEMONIC_NEG) {
        c->inputs[0] = constant(0);
        c->inputs[c->input_count++] = first;
    }
    return true;
}

/* Whether the flags that the instruction writes go to a branch, as far as the block tells. */
static bool feeds_branch(const struct builder *b)
{
    const struct planned *reader = b->now + 1;
    while (reader < b->end && reader->insn.form->flow == FLOW_PLAIN && !reader->insn.form->flags_read)
        reader++;
    return reader == b->end || reader->insn.form->flow != FLOW_PLAIN;
}

static bool writes_memory(const struct computation *c)
{
    return c->output_count && c->outputs[0].kind == OPERAND_MEMORY;
}

enum way {
    BY_RULES,
    INLINE,
    INLINE_IF_DEFINED, /* the flags matter, so an undefined result is left to the rules */
    BY_LIGHT_FUNCTION,
};

static enum way way_for(const struct computation *c)
{
    const struct x86_form *form = c->insn->form;
    const struct method *method = c->method;
    bool is_bitwise = method->traits & BITWISE,
         flags_matter = form->flags_written && c->b->now->flags_live_after;
    if (form->locked || (method->traits & WIDE_ONLY && c->size < 4) ||
        (method->add_inline == shift_pair && c->inputs[2].kind != OPERAND_IMMEDIATE) ||
        (options.track_origins && (form->flags_read || (writes_memory(c) && !is_bitwise))))
        return BY_RULES;
    if (method->add_inline && !flags_matter)
        return INLINE;
    if (is_bitwise && (writes_memory(c) || !method->light || feeds_branch(c->b)))
        return INLINE_IF_DEFINED;
    return !method->light || writes_memory(c) || (method->traits & ADDS && is_doubled(c)) ? BY_RULES
                                                                                          : BY_LIGHT_FUNCTION;
}

/* Otherwise the filter is the better bet, as it also shows a register to be defined. */
static bool is_likely_undefined(const struct computation *c, enum way way)
{
    const struct place *first = &c->inputs[0], *second = &c->inputs[1];
    if (c->method->traits & MASKS) {
        if (!c->output_count)
            return second->kind == OPERAND_IMMEDIATE && is_suspect(first);
        /* A narrow field of a suspect register is usually a defined one. */
        return is_suspect(first) || (is_suspect(second) && (second->bytes >= 4 || writes_memory(c)));
    }
    bool has_suspect =
        is_suspect(first) || is_suspect(second) || (c->insn->form->flags_read && c->b->state & STATE_FLAGS);
    return known.computes_undefined && has_suspect &&
           (way == INLINE || !c->insn->form->flags_written || !feeds_branch(c->b));
}

/* Whatever may leave for the rules or fault, which must come before any shadow changes. */
static void prepare(struct computation *c, const struct effects *effects)
{
    struct builder *b = c->b;
    struct place memory = {.kind = OPERAND_MEMORY, .bytes = effects->memory_bytes};
    if (memory.bytes) {
        require_defined_address(b);
        memory.guest = build_address(b);
        memory.shadow = shadow_operand(memory.guest);
    }
    borrow_flags(b);
    if (memory.bytes) { /* The guest's fault comes here, in an access that changes nothing. */
        require_accessible(b, memory.guest, memory.bytes, effects->writes_memory, scratch(c, 0));
        emit_alu_mem(b->code, effects->writes_memory ? ALU_OR : ALU_CMP, memory.bytes, memory.guest, 0);
    }
    for (int i = 0; i < 2; i++) {
        c->inputs[i] = c->inputs[i].kind == OPERAND_MEMORY ? memory : c->inputs[i];
        c->outputs[i] = c->outputs[i].kind == OPERAND_MEMORY ? memory : c->outputs[i];
    }
    /* The origin of memory stays as it is. */
    if (options.track_origins && writes_memory(c) && c->inputs[1].kind == OPERAND_GPR)
        require_defined_gpr(b, c->inputs[1].reg, low_bits(c->size), TO_STEP);
    bool adds_registers =
        c->method->traits & ADDS && c->inputs[0].kind == OPERAND_GPR && c->inputs[1].kind == OPERAND_GPR;
    for (int i = 0; adds_registers && c->size == 8 && i < 2; i++) {
        static const uint64_t minus_ones = MINUS_ONES;
        emit_mem(b->code, OP_CMP, 8, (int)c->inputs[i].reg, mem_near(&minus_ones));
        bail_out(b, IF_EQUAL, TO_STEP);
    }
}

static void store_outputs(struct computation *c, bool is_defined)
{
    struct builder *b = c->b;
    enum gpr result = scratch(c, 0);
    if (writes_memory(c) && !is_defined) {
        struct mem kept = mem_thread(&light_step.result);
        emit_mem(b->code, OP_STORE, 8, result, kept);
        require_no_escape(b, kept, c->size, result);
        emit_mem(b->code, OP_LOAD, 8, result, kept);
        forget_clean_ranges(EVERYTHING);
    }
    for (unsigned i = 0; i < c->output_count; i++) {
        if (i)
            emit_mem(b->code, OP_LOAD, 8, result, mem_thread(&light_step.high));
        store_shadow(b, &c->outputs[i], result, is_defined ? 0 : low_bits(c->size), false);
    }
}

bool carry_integer_instruction(struct builder *b, const struct effects *effects, bool expected)
{
    const struct x86_insn *insn = &b->now->insn;
    const struct x86_form *form = insn->form;
    const struct method *method = &methods[form->mnemonic];
    if ((!expected && !b->state) || (!method->add_inline && !method->light) || effects->always_step)
        return false;
    /* These constants serve inc, dec and setcc. */
    struct computation c = {b,
                            insn,
                            method,
                            form->operands[0].size,
                            .inputs = {constant(0), constant(1)},
                            .scratch = {NO_GPR, NO_GPR, NO_GPR}};
    enum way way = list_operands(&c, effects) ? way_for(&c) : BY_RULES;
    if (way == BY_RULES || !(expected || is_likely_undefined(&c, way)))
        return false;
    known.computes_undefined |= expected && !(method->traits & MASKS);

    prepare(&c, effects);
    bool sets_flags = way == BY_LIGHT_FUNCTION && form->flags_written;
    if (way != BY_LIGHT_FUNCTION)
        method->add_inline(&c);
    else if (form->flags_read)
        call_light(&c, method->light, sets_flags ? true : form->opcode & 15);
    else
        call_light_unless_defined(&c);
    if (way == INLINE_IF_DEFINED)
        bail_out(b, IF_NOT_EQUAL, TO_STEP);
    else if (options.track_origins && !writes_memory(&c))
        carry_origin(&c, sets_flags);
    store_outputs(&c, way == INLINE_IF_DEFINED);
    b->state |= sets_flags ? STATE_FLAGS : 0;
    if (form->flags_written && !(sets_flags && b->now->flags_live_after))
        define_flags(b);
    give_back(b, EVERYTHING);
    return true;
}
