/* Shows an interpreter's steps to its runtime, as runtimes/steps.h describes. */
#include "runtimes/steps.h"
#include "tools/callgrind/x86/instrument.h"

struct store_record {
    struct callout callout;
    uint8_t frame, position; /* enum gpr */
};

bool may_be_step(const struct x86_insn *insn)
{
    const struct x86_form *form = insn->form;
    const struct x86_address *address = &form->address;
    return step_source.entry && insn->disp == step_source.position_offset &&
           form->mnemonic == ZYDIS_MNEMONIC_MOV && form->operand_bytes == 8 &&
           form->operands[0].kind == OPERAND_MEMORY && form->operands[1].kind == OPERAND_GPR &&
           !address->rip_relative && address->base != NO_GPR && address->base != RSP &&
           address->index == NO_GPR && code_has_steps(symbols_ref(insn->pc));
}

static void tell_of_entry(const struct callout *record)
{
    (void)record;
    step_source.entered();
}

static void tell_of_store(const struct callout *record)
{
    const struct store_record *store = (const struct store_record *)record;
    step_source.stored(vcpu.cpu.gpr[store->frame], vcpu.cpu.gpr[store->position]);
}

/* Returns the jump that a quiet step takes. */
static uint8_t *build_quiet_test(struct code *code, const struct store_record *store)
{
    emit_mem(code, OP_CMP, 8, store->frame, mem_thread(&quiet_steps.frame));
    uint8_t *other_frame = emit_skip(code, IF_NOT_EQUAL);
    emit_mem(code, OP_CMP, 8, store->position, mem_thread(&quiet_steps.start));
    uint8_t *earlier = emit_skip(code, IF_BELOW);
    emit_mem(code, OP_CMP, 8, store->position, mem_thread(&quiet_steps.end));
    uint8_t *quiet = emit_skip(code, IF_BELOW);
    end_skip(code, other_frame);
    end_skip(code, earlier);
    return quiet;
}

void build_step(struct builder *b)
{
    const struct x86_form *form = b->now->insn.form;
    if (b->pc == step_source.entry && code_has_steps(symbols_ref(b->pc)))
        build_callout(b, &(struct callout){.function = tell_of_entry, .pc = b->pc}, sizeof(struct callout));
    if (!may_be_step(&b->now->insn))
        return;
    struct store_record store = {
        {.function = tell_of_store, .pc = b->pc}, form->address.base, form->operands[1].reg};
    uint8_t *quiet = b->flags_live ? NULL : build_quiet_test(b->code, &store);
    build_callout(b, &store.callout, sizeof store);
    if (quiet)
        end_skip(b->code, quiet);
}
