#include "translate/x86/plan.h"

#include "base/map.h"
#include "translate/debug.h"
#include "translate/replace.h"

enum { LOOKAHEAD_INSNS = 96 };
/* Past this many instructions a block ends at the next branch: what lies beyond may never run. */
enum { EAGER_INSNS = 40 };

static struct map careful_pages; /* by page number + 1: its returns keep the flags */
/* By address. A block that starts after the flags were set has to know of them too. */
static struct map careful_transfers;
/* A JIT's convention, as Lisp's for several values, and so true of all code that may change. */
static bool generated_code_returns_flags;

static bool in_careful_page(guest_addr pc)
{
    return map_get(&careful_pages, pc / PAGE_BYTES + 1);
}

static void make_returns_careful(guest_addr function)
{
    for (guest_addr pc = function; pc <= function + PAGE_BYTES; pc += PAGE_BYTES)
        if (!in_careful_page(pc)) {
            map_put(&careful_pages, pc / PAGE_BYTES + 1, 1);
            blocks_invalidate(align_down(pc, PAGE_BYTES), PAGE_BYTES);
        }
}

static void make_generated_returns_careful(void)
{
    if (!generated_code_returns_flags)
        blocks_invalidate(0, GUEST_END);
    generated_code_returns_flags = true;
}

static bool is_careful(const struct x86_insn *insn, const struct code_region *region)
{
    return map_get(&careful_transfers, insn->pc) ||
           (insn->form->flow == FLOW_RETURN &&
            (in_careful_page(insn->pc) || (generated_code_returns_flags && region->kind == CODE_CHANGEABLE)));
}

static enum decode_result fetch(struct x86_insn *insn, guest_addr pc, const struct code_region *region)
{
    if (region->kind < CODE_STABLE || pc < region->start || pc >= region->end)
        return DECODE_TRUNCATED;
    return x86_decode(guest_pointer(pc), region->end - pc, pc, insn);
}

/* A jump through a slot of the global offset table is a call in all but name. */
static bool leaves_function(const struct x86_form *form)
{
    return form->flow == FLOW_RETURN || form->flow == FLOW_CALL_INDIRECT ||
           (form->flow == FLOW_JUMP_INDIRECT && form->address.rip_relative);
}

/* Which flags the code at `pc` may read before it overwrites them. With `proven`, those that it does read. */
static uint16_t flags_needed(guest_addr pc, const struct code_region *region, bool proven)
{
    uint16_t open = STATUS_FLAGS;
    struct x86_insn insn;
    for (int i = 0; i < LOOKAHEAD_INSNS && open && fetch(&insn, pc, region) == DECODED; i++) {
        const struct x86_form *form = insn.form;
        if (form->flow == FLOW_SYSCALL || (proven && form->mnemonic == ZYDIS_MNEMONIC_PUSHFQ))
            break;
        if (form->flags_read & open)
            return open;
        if (leaves_function(form) && !in_careful_page(pc) && !is_careful(&insn, region))
            return 0;
        open &= ~form->flags_killed;
        if (form->flow == FLOW_PLAIN)
            pc += form->length;
        else if (form->flow == FLOW_JUMP || (form->flow == FLOW_CALL && !proven))
            pc = insn.imm;
        else
            break;
    }
    return proven ? 0 : open;
}

/* Code that may change cannot be trusted beyond the block, whose bytes alone are checked. Without a tool, too
 * little depends on the answer to pay for it. */
uint16_t flags_live_at(guest_addr pc, const struct code_region *region)
{
    return region->kind == CODE_STABLE && instrumenter ? flags_needed(pc, region, false) : STATUS_FLAGS;
}

static bool only_sets_flags(const struct x86_form *form)
{
    /* Runtimes compare with memory only to see whether that faults. */
    if (!form->flags_written || form->address.present)
        return false;
    for (unsigned i = 0; i < form->operand_count; i++)
        if (form->operands[i].written)
            return false;
    return true;
}

static void classify_stack_change(struct planned *planned)
{
    const struct x86_insn *insn = &planned->insn;
    const struct x86_form *form = insn->form;
    bool constant = form->operands[1].kind == OPERAND_IMMEDIATE, wide = form->operand_bytes == 8;
    enum stack_change change = form->writes_rsp ? STACK_LOADED : STACK_KEPT;
    int64_t step = 0;
    switch (form->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHF:
    case ZYDIS_MNEMONIC_PUSHFQ:
        step = -form->operand_bytes;
        break;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPF:
    case ZYDIS_MNEMONIC_POPFQ:
        step = form->writes_rsp ? 0 : form->operand_bytes;
        break;
    case ZYDIS_MNEMONIC_ADD:
        step = form->writes_rsp && wide && constant ? insn->imm : 0;
        break;
    case ZYDIS_MNEMONIC_LEA:
        if (form->writes_rsp && wide && form->address.base == RSP && form->address.index == NO_GPR)
            step = insn->disp;
        break;
    case ZYDIS_MNEMONIC_SUB:
        step = form->writes_rsp && wide && constant ? -insn->imm : 0;
        __attribute__((fallthrough));
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_ENTER:
        change = form->writes_rsp ? STACK_LOWERED : STACK_KEPT;
        break;
    default:
        break;
    }
    planned->stack_change = step && fits_int32(step) ? STACK_STEPPED : change;
    planned->stack_step = (int32_t)step;
}

bool plan_one(struct planned *planned, guest_addr pc, const struct code_region *region)
{
    if (fetch(&planned->insn, pc, region) != DECODED)
        return false;
    classify_stack_change(planned);
    planned->flags_live = planned->flags_live_after = true;
    planned->careful = false;
    return true;
}

/* valgrind.h's markers: four rotations of rdi that change nothing, then a register exchanged with itself. */
static enum transfer marker_at(const struct x86_insn *insn, const struct code_region *region)
{
    static const uint8_t start[] = {0x48, 0xc1, 0xc7, 3,    0x48, 0xc1, 0xc7, 13,   0x48,
                                    0xc1, 0xc7, 61,   0x48, 0xc1, 0xc7, 51,   0x48, 0x87};
    const uint8_t *bytes = guest_pointer(insn->pc);
    if (insn->form->mnemonic != ZYDIS_MNEMONIC_ROL || region->end - insn->pc < MARKER_BYTES ||
        memcmp(bytes, start, sizeof start) != 0)
        return TO_PLAIN;
    switch (bytes[sizeof start]) {
    case 0xdb:
        return EXIT_CLIENT_REQUEST;
    case 0xc9:
        return EXIT_WRAPPED_ADDRESS;
    case 0xd2:
        return EXIT_CALL_ORIGINAL;
    default:
        return TO_PLAIN;
    }
}

static bool ends_block(const struct plan *plan, const struct x86_insn *insn, block_state state)
{
    switch (insn->form->flow) {
    case FLOW_PLAIN:
        return insn->form->mnemonic == ZYDIS_MNEMONIC_UD2 || insn->form->mnemonic == ZYDIS_MNEMONIC_INT3 ||
               insn->form->mnemonic == ZYDIS_MNEMONIC_HLT;
    case FLOW_SEGMENT_BASE:
        return false;
    case FLOW_BRANCH:
        /* A loop gets a block of its own, which will hold what follows it. */
        if ((guest_addr)insn->imm <= insn->pc && (guest_addr)insn->imm > plan->insns[0].insn.pc)
            return true;
        __attribute__((fallthrough));
    case FLOW_CALL:
    case FLOW_CALL_INDIRECT:
        return plan->count >= EAGER_INSNS ||
               block_find((struct destination_key){plan->next_pc, state, TO_PLAIN});
    default:
        return true;
    }
}

static void choose_instructions(struct plan *plan, struct destination_key key,
                                const struct code_region *region)
{
    unsigned limit = key.transfer == TO_SINGLE ? 1 : MAX_BLOCK_INSNS;
    bool flags_unused = false;
    *plan->insns = (struct planned){0};
    plan->count = 0;
    plan->ending = TO_PLAIN;
    plan->next_pc = key.pc;
    while (plan->count < limit) {
        struct planned *planned = &plan->insns[plan->count];
        guest_addr pc = plan->next_pc;
        if (is_breakpoint(pc) && (plan->count || key.transfer == TO_PLAIN || key.transfer == TO_GENERAL)) {
            plan->ending = plan->count ? TO_PLAIN : EXIT_BREAKPOINT;
            return;
        }
        if (!plan_one(planned, pc, region)) {
            if (!plan->count)
                plan->ending =
                    fetch(&planned->insn, pc, region) == DECODE_INVALID ? EXIT_ILLEGAL : EXIT_UNFETCHABLE;
            return;
        }
        const struct x86_form *form = planned->insn.form;
        plan->ending = marker_at(&planned->insn, region);
        if (plan->ending != TO_PLAIN) {
            plan->next_pc += MARKER_BYTES;
            return;
        }
        if (plan->count && is_replaced(pc))
            return;
        plan->count++;
        plan->next_pc += form->length;
        /* A careful call leaves no frame, which a debugger's step must. */
        bool is_stepped = key.transfer == TO_SINGLE && !(keeps_flags && form->flow == FLOW_CALL_INDIRECT);
        if (flags_unused && leaves_function(form))
            map_put(&careful_transfers, pc, 1);
        planned->careful = leaves_function(form) && (is_stepped || is_careful(&planned->insn, region));
        if (form->flags_read || form->flags_written || form->flow != FLOW_PLAIN)
            flags_unused = form->flow == FLOW_PLAIN && only_sets_flags(form);
        if (form->flow == FLOW_CALL && flags_needed(plan->next_pc, region, true))
            make_returns_careful(planned->insn.imm);
        if (form->flow == FLOW_CALL_INDIRECT && region->kind == CODE_CHANGEABLE &&
            flags_needed(plan->next_pc, region, true))
            make_generated_returns_careful();
        if (planned->careful || ends_block(plan, &planned->insn, key.state))
            return;
    }
}

static uint16_t flags_live_past(const struct planned *planned, const struct code_region *region)
{
    const struct x86_form *form = planned->insn.form;
    if (form->flow == FLOW_JUMP || form->flow == FLOW_CALL)
        return flags_live_at(planned->insn.imm, region);
    if (form->flow == FLOW_PLAIN || form->flow == FLOW_SEGMENT_BASE)
        return flags_live_at(planned->insn.pc + form->length, region);
    return leaves_function(form) && !planned->careful ? 0 : STATUS_FLAGS;
}

void plan_block(struct plan *plan, struct destination_key key, const struct code_region *region)
{
    choose_instructions(plan, key, region);
    if (key.transfer == TO_SINGLE)
        return;
    uint16_t live = 0;
    for (unsigned i = plan->count; i-- > 0;) {
        struct planned *planned = &plan->insns[i];
        const struct x86_form *form = planned->insn.form;
        if (i == plan->count - 1 || form->flow != FLOW_PLAIN)
            live = flags_live_past(planned, region);
        if (keeps_flags && !leaves_function(form))
            live = STATUS_FLAGS;
        planned->flags_live_after = live;
        live = (live & ~form->flags_killed) | form->flags_read;
        planned->flags_live = live || (keeps_flags && !leaves_function(form));
    }
}
