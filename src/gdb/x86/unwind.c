/* One pass over the function, in the order of its addresses. After a return or a jump, the frame is taken to
 * be as it was at the last call or branch. */
#include "gdb/x86/unwind.h"

#include <dwarf.h>

#include "gdb/bytes.h"
#include "gdb/memory.h"
#include "x86/decode.h"

enum { SLOT = 8, RETURN_COLUMN = 16, LONGEST_FUNCTION = 1 << 20 };
enum { CALLEE_SAVED = 1 << RBX | 1 << RBP | 0xf << R12 };

static const uint8_t columns[GPR_COUNT] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};

/* Distances below the end of the frame; 0 for none. */
struct shape {
    int64_t rsp, rbp;
};

struct sweep {
    guest_addr pc, next, end; /* the instruction at hand, and the function's end */
    struct shape shape, in_body;
    int64_t saved[GPR_COUNT]; /* the same distances, of the callers' values */
    uint16_t unsaved;         /* callee-saved registers that still hold those */
    struct x86_insn insn;
};

static bool is_register(const struct x86_operand *operand, enum gpr reg)
{
    return operand->kind == OPERAND_GPR && operand->reg == reg && operand->size == SLOT;
}

static void note_store(struct sweep *sweep, const struct x86_operand *source, int64_t distance)
{
    if (source->kind == OPERAND_GPR && source->size == SLOT && sweep->unsaved >> source->reg & 1 &&
        distance > SLOT) {
        sweep->saved[source->reg] = distance;
        sweep->unsaved &= ~(1 << source->reg);
    }
}

/* Of the memory operand; 0 if it is not in the frame. */
static int64_t operand_distance(const struct sweep *sweep)
{
    const struct x86_address *address = &sweep->insn.form->address;
    int64_t base = address->base == RSP ? sweep->shape.rsp : address->base == RBP ? sweep->shape.rbp : 0;
    return address->present && address->index == NO_GPR && base ? base - sweep->insn.disp : 0;
}

static void follow_frame(struct sweep *sweep)
{
    const struct x86_form *form = sweep->insn.form;
    const struct x86_operand *first = &form->operands[0], *second = &form->operands[1];
    struct shape *shape = &sweep->shape;
    switch (form->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        note_store(sweep, first, shape->rsp += SLOT);
        break;
    case ZYDIS_MNEMONIC_POP:
        shape->rsp -= SLOT;
        shape->rbp = is_register(first, RBP) ? 0 : shape->rbp;
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        *shape = (struct shape){MAX(shape->rbp - SLOT, SLOT), 0};
        break;
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_ADD:
        if (is_register(first, RSP) && second->kind == OPERAND_IMMEDIATE)
            shape->rsp += form->mnemonic == ZYDIS_MNEMONIC_SUB ? sweep->insn.imm : -sweep->insn.imm;
        break;
    case ZYDIS_MNEMONIC_LEA:
        if (is_register(first, RSP) && operand_distance(sweep))
            shape->rsp = operand_distance(sweep);
        break;
    case ZYDIS_MNEMONIC_MOV:
        if (is_register(first, RBP) && is_register(second, RSP) && sweep->saved[RBP] == shape->rsp)
            shape->rbp = shape->rsp;
        else if (is_register(first, RSP) && is_register(second, RBP) && shape->rbp)
            shape->rsp = shape->rbp;
        else if (first->kind == OPERAND_MEMORY)
            note_store(sweep, second, operand_distance(sweep));
        break;
    default:
        break;
    }
}

static void apply(struct sweep *sweep)
{
    const struct x86_form *form = sweep->insn.form;
    follow_frame(sweep);
    for (unsigned i = 0; i < form->operand_count; i++)
        if (form->operands[i].kind == OPERAND_GPR && form->operands[i].written)
            sweep->unsaved &= ~(1 << form->operands[i].reg);
    if (form->flow == FLOW_RETURN || form->flow == FLOW_JUMP_INDIRECT ||
        (form->flow == FLOW_JUMP && sweep->shape.rsp <= SLOT))
        sweep->shape = sweep->in_body;
    else if (form->flow != FLOW_PLAIN && sweep->shape.rsp > SLOT)
        sweep->in_body = sweep->shape;
}

static struct sweep sweep_start(guest_addr start, size_t size)
{
    return (struct sweep){.next = start,
                          .end = start + MIN(size, LONGEST_FUNCTION),
                          .shape.rsp = SLOT,
                          .in_body.rsp = SLOT,
                          .unsaved = CALLEE_SAVED};
}

/* Moves to the next instruction, with the frame as it is before that runs. */
static bool sweep_on(struct sweep *sweep)
{
    uint8_t bytes[MAX_INSN_BYTES + 1];
    if (sweep->insn.form)
        apply(sweep);
    sweep->pc = sweep->next;
    if (sweep->pc >= sweep->end)
        return false;
    if (x86_decode(bytes, memory_peek(bytes, sweep->pc, MAX_INSN_BYTES), sweep->pc, &sweep->insn) != DECODED)
        sweep->insn.form = NULL;
    sweep->next += sweep->insn.form ? sweep->insn.form->length : 1;
    return true;
}

void unwind_add_header(struct text *out)
{
    size_t start = begin_counted(out);
    add_fixed(out, DW_CIE_ID_32, 4);
    ADD_BYTES(out, 1, 0, 1, 0x7f, RETURN_COLUMN); /* version, no augmentation, factors of 1 and -1 */
    ADD_BYTES(out, DW_CFA_def_cfa, columns[RSP], SLOT, DW_CFA_offset | RETURN_COLUMN, SLOT, 0, 0);
    end_counted(out, start);
}

static struct shape corrected_shape(const struct sweep *sweep, const struct map *frame_sizes)
{
    for (guest_addr pc = sweep->pc; frame_sizes->count && pc < MIN(sweep->next, sweep->end); pc++)
        if (map_get(frame_sizes, pc))
            return (struct shape){(int64_t)map_get(frame_sizes, pc), 0};
    return (struct shape){sweep->shape.rbp ? 0 : MAX(sweep->shape.rsp, SLOT), MAX(sweep->shape.rbp, 0)};
}

void unwind_add_function(struct text *out, guest_addr start, size_t size, const struct map *frame_sizes)
{
    size_t entry = begin_counted(out);
    add_fixed(out, 0, 4);
    add_fixed(out, start, 8);
    add_fixed(out, size, 8);
    struct sweep told = sweep_start(start, size);
    for (struct sweep sweep = told; sweep_on(&sweep);) {
        struct shape shape = corrected_shape(&sweep, frame_sizes);
        if (!memcmp(&shape, &told.shape, sizeof shape) && !memcmp(sweep.saved, told.saved, sizeof told.saved))
            continue;
        ADD_BYTES(out, DW_CFA_set_loc);
        add_fixed(out, sweep.pc, 8);
        ADD_BYTES(out, DW_CFA_def_cfa, columns[shape.rbp ? RBP : RSP]);
        add_varying(out, shape.rbp + shape.rsp);
        for (int reg = 0; reg < GPR_COUNT; reg++)
            if (sweep.saved[reg] != told.saved[reg]) {
                ADD_BYTES(out, DW_CFA_offset | columns[reg]);
                add_varying(out, sweep.saved[reg]);
            }
        told = sweep;
        told.shape = shape;
    }
    add_fixed(out, DW_CFA_nop, -out->length % SLOT);
    end_counted(out, entry);
}

bool unwind_disagrees(guest_addr start, guest_addr pc, size_t frame_size)
{
    struct sweep sweep = sweep_start(start, pc + 1 - start);
    while (sweep_on(&sweep) && sweep.next <= pc)
        continue;
    return !sweep.shape.rbp && sweep.shape.rsp != (int64_t)frame_size;
}

void unwind_explain(struct text *out, guest_addr start, guest_addr from, guest_addr to)
{
    struct shape told = {0};
    for (struct sweep sweep = sweep_start(start, to - start); sweep_on(&sweep);) {
        struct shape shape = corrected_shape(&sweep, &(struct map){0});
        if (sweep.next <= from || !memcmp(&shape, &told, sizeof shape))
            continue;
        text_format(out, "  from 0x%lX: cfa=%s+%ld RA=*(cfa-8)\n", sweep.pc, shape.rbp ? "BP" : "SP",
                    shape.rbp + shape.rsp);
        told = shape;
    }
}
