/* What a rule sees: the state before one instruction, and access to the shadows of its operands. A rule reads
 * all its inputs before it writes an output, and writes every output. */
#pragma once

#include "tools/memcheck/x86/arithmetic.h"
#include "tools/memcheck/x86/plan.h"

struct trial;

struct step {
    const struct x86_insn *insn;
    const struct x86_form *form;
    struct plan *plan;
    struct cpu *cpu;
    struct register_shadow *shadow;
    /* Set while one arm of a branch is tried out: stores then go to the trial, and an error ends it. */
    struct trial *trial;
    guest_addr address; /* of the explicit memory operand */
    /* Under a mask: a bit for each byte of that operand that is accessed, in elements of this size. */
    uint64_t enabled;
    uint8_t masked_element; /* 0: no mask */
    uint64_t loaded;        /* the undefined bits that `get` found in it */
    bool chooses_constant;  /* an undefined index picks the operand, so all of it is undefined */
    bool moved_on;          /* see step_instruction */
    origin_id origin;       /* of the first undefined input that the rule took */
};

#define RULE_DECLARATION(upper, lower) void rule_##lower(struct step *step);
FOR_EACH_RULE(RULE_DECLARATION)

/* Checks the instruction's address and applies its rule. Fill in `insn`, `cpu`, `shadow` and `trial`. */
void apply_rule(struct step *step);

static inline void note_origin(struct step *step, origin_id origin)
{
    if (!step->origin)
        step->origin = origin;
}

/* --- Errors. --- */

void report_access(struct step *step, guest_addr address, size_t size, bool is_write);
void report_condition(struct step *step, origin_id origin);
void report_value(struct step *step, origin_id origin);
/* Reports a register that forms an address and has any of these bits undefined, and then makes it defined. */
void check_pointer(struct step *step, int reg, uint64_t used_bits);

/* --- Memory, at most VECTOR_BYTES at a time. Bad accesses are reported. --- */

void load_undefined(struct step *step, guest_addr address, size_t size, uint8_t *undefined);
void store_undefined(struct step *step, guest_addr address, size_t size, const uint8_t *undefined);
/* False, with zeros, if the guest would fault. */
bool load_value(struct step *step, guest_addr address, size_t size, uint8_t *value);
/* The same for at most 8 bytes. */
uint64_t load_word_undefined(struct step *step, guest_addr address, size_t size);
void store_word_undefined(struct step *step, guest_addr address, size_t size, uint64_t undefined);
/* The store of a read-modify-write. If that is locked, other threads' changes to other bits survive. */
void update_word_undefined(struct step *step, guest_addr address, size_t size, uint64_t before,
                           uint64_t after);
struct bits load_word(struct step *step, guest_addr address, size_t size);

/* The explicit memory operand, or those elements of it that are enabled; the others are left alone. */
void load_operand_undefined(struct step *step, size_t size, uint8_t *undefined);
void load_operand_value(struct step *step, size_t size, uint8_t *value);
void store_operand_undefined(struct step *step, size_t size, const uint8_t *undefined);
/* Enables the elements whose bits are set. */
void enable_elements(struct step *step, uint64_t elements, unsigned element_bytes);

/* The address in a register that the instruction uses implicitly, which is checked. */
guest_addr implicit_address(struct step *step, enum gpr reg, bool with_segment);

/* Reports each element of `unit` bytes in the range that may not be accessed. */
void check_range(struct step *step, guest_addr address, size_t length, size_t unit, bool is_write);

/* --- Operands of at most 8 bytes, by their number in the form. --- */

struct bits get_other(struct step *step, int number, bool with_value);
void put_other(struct step *step, int number, uint64_t undefined);

static inline struct bits get_gpr(struct step *step, int reg, unsigned offset, unsigned size)
{
    struct bits whole = {step->cpu->gpr[reg], step->shadow->gpr[reg]};
    struct bits part = bits_mask(bits_right(whole, 8 * offset), ones(size));
    if (part.undefined)
        note_origin(step, step->shadow->gpr_origin[reg]);
    return part;
}

/* As the CPU writes: four bytes clear the upper four. */
static inline void put_gpr(struct step *step, int reg, unsigned offset, unsigned size, uint64_t undefined)
{
    undefined = (undefined & ones(size)) << 8 * offset;
    if (undefined) {
        if (UNLIKELY(reg == RSP)) {
            report_value(step, step->origin);
            return;
        }
        step->shadow->gpr_origin[reg] = step->origin;
    }
    uint64_t kept = size < 4 ? ~(ones(size) << 8 * offset) : 0;
    step->shadow->gpr[reg] = (step->shadow->gpr[reg] & kept) | undefined;
}

/* An immediate comes extended to 64 bits. An operand that cannot matter comes as a defined 0. */
static inline struct bits get(struct step *step, int number)
{
    const struct x86_operand *operand = &step->form->operands[number];
    if (step->plan->ignored >> number & 1)
        return known(0);
    if (operand->kind == OPERAND_GPR)
        return get_gpr(step, operand->reg, operand->offset, operand->size);
    return operand->kind == OPERAND_IMMEDIATE ? known(step->insn->imm) : get_other(step, number, true);
}

/* The same, without the cost of reading guest memory. */
static inline uint64_t get_undefined(struct step *step, int number)
{
    bool in_memory = step->form->operands[number].kind == OPERAND_MEMORY;
    return (in_memory ? get_other(step, number, false) : get(step, number)).undefined;
}

static inline void put(struct step *step, int number, uint64_t undefined)
{
    const struct x86_operand *operand = &step->form->operands[number];
    if (operand->kind == OPERAND_GPR)
        put_gpr(step, operand->reg, operand->offset, operand->size, undefined);
    else
        put_other(step, number, undefined);
}

/* Writes a general register if the truth holds, and otherwise leaves all 64 bits of it alone. */
static inline void put_if(struct step *step, struct bits holds, int number, struct bits new)
{
    const struct x86_operand *operand = &step->form->operands[number];
    unsigned size = operand->size == 4 ? 8 : operand->size;
    if (!most(holds))
        return;
    struct bits old = get_gpr(step, operand->reg, operand->offset, size);
    put_gpr(step, operand->reg, operand->offset, size,
            bits_blend(holds, bits_mask(new, ones(operand->size)), old).undefined);
}

static inline struct bits get_mask(struct step *step, int reg, uint64_t used_bits)
{
    struct bits mask = bits_mask((struct bits){step->cpu->mask[reg], step->shadow->mask[reg]}, used_bits);
    if (mask.undefined)
        note_origin(step, step->shadow->mask_origin[reg]);
    return mask;
}

static inline void put_mask(struct step *step, int reg, uint64_t undefined)
{
    step->shadow->mask[reg] = undefined;
    step->shadow->mask_origin[reg] = step->origin;
}

/* --- Flags. --- */

/* As a truth. */
static inline struct bits get_flag(struct step *step, enum flag flag)
{
    if (step->shadow->flags & flag)
        note_origin(step, step->shadow->flags_origin);
    return truth(step->cpu->rflags & flag, step->shadow->flags & flag);
}

/* Sets the shadow of those flags that the instruction writes. */
static inline void put_flags(struct step *step, uint64_t undefined)
{
    uint64_t written = step->form->flags_written;
    if (!written)
        return;
    step->shadow->flags = (step->shadow->flags & ~written) | (undefined & written);
    step->shadow->decided.conditions = 0;
    if (undefined & written)
        step->shadow->flags_origin = step->origin;
}

/* The truth of a condition code, 0 to 15. */
struct bits get_condition(struct step *step, unsigned code);

/* OP_AND, OP_AND_NOT, OP_OR or OP_XOR. */
struct bits combine_bits(enum operation operation, struct bits a, struct bits b);

/* Sets the flags as cmp does, and returns the truth of ZF. */
struct bits put_comparison(struct step *step, struct bits a, struct bits b, unsigned size);

/* --- Operands of any size. Bytes lie where they do in the register, and a broadcast is spelled out. --- */

/* Bytes that the operand does not cover become 0. True if any bit is undefined. */
bool get_wide_undefined(struct step *step, int number, union wide *undefined);
void get_wide_value(struct step *step, int number, union wide *value);
void put_wide(struct step *step, int number, const union wide *undefined);

/* Bytes [offset, offset + size) of a vector register, rounded out to lanes; other lanes are left alone. */
bool get_vector(struct step *step, int reg, unsigned offset, unsigned size, union wide *undefined);
void put_vector(struct step *step, int reg, unsigned offset, unsigned size, const union wide *undefined);

/* An element of 1 to 8 bytes. */
static inline uint64_t element_at(const union wide *wide, unsigned index, unsigned size)
{
    unsigned bit = index * size * 8;
    return wide->words[bit / 64] >> bit % 64 & ones(size);
}

static inline void set_element(union wide *wide, unsigned index, unsigned size, uint64_t element)
{
    unsigned bit = index * size * 8;
    uint64_t *word = &wide->words[bit / 64];
    *word = (*word & ~(ones(size) << bit % 64)) | (element & ones(size)) << bit % 64;
}

/* --- The x87 registers, by physical number. --- */

enum { X87_BYTES = 10, X87_CONDITIONS = 0x4500 /* C0, C2 and C3 */ };

unsigned x87_top(void);
/* Call after changing `x87` or `x87_conditions`. */
void retrack_x87(struct register_shadow *shadow);
uint64_t mmx_value(unsigned reg);
