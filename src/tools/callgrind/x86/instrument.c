/* Counts straight runs, and tells the recorder of every way from one function to another. */
#include "tools/callgrind/x86/instrument.h"

#include "base/options.h"
#include "tools/callgrind/recorder.h"
#include "tools/callgrind/simulator.h"
#include "tools/x86/code.h"

bool instrumenting;
PER_THREAD uint32_t syscall_instruction;

/* Of the block that is being built. */
static struct function *function;
static uint32_t instruction, slot;

static bool follows_calls(void)
{
    return instrumenting && events.has_call_graph;
}

/* Where only instructions are counted, a stub of the PLT is no call of its own. It adds them to the run that
 * came to it, and its target records the call or jump. */
static bool is_folded(const struct function *stub)
{
    return stub->is_plt && stub->is_skipped && events.has_call_graph && events.count == 1 && !stub->actions;
}

static struct function *function_near(guest_addr pc)
{
    return function && pc >= function->start && pc < function->end ? function : function_at(pc);
}

/* --- Runs --- */

/* Whether `next` runs exactly when `last` does, barring signals. */
static bool continues_run(const struct planned *last, const struct planned *next)
{
    return last->insn.form->flow == FLOW_PLAIN && last->stack_change != STACK_LOADED &&
           next->insn.form->flow != FLOW_FAR && next->insn.form->mnemonic != ZYDIS_MNEMONIC_POPFQ &&
           function_near(next->insn.pc) == function && !(events.has_call_graph && may_be_step(&next->insn));
}

/* A register that the run overwrites before it uses it, and before anything that may fault; or NO_GPR. */
static enum gpr dead_register(const struct planned *first, unsigned count)
{
    uint16_t used = 1 << RSP;
    for (const struct planned *planned = first; planned < first + count; planned++) {
        const struct x86_form *form = planned->insn.form;
        const struct x86_operand *target = form->operands;
        bool is_safe = form->flow == FLOW_PLAIN && !form->uses_x87 && form->mnemonic != ZYDIS_MNEMONIC_DIV &&
                       form->mnemonic != ZYDIS_MNEMONIC_IDIV &&
                       !(form->gprs_used & 1 << RCX && form->repeated);
        uint16_t read = 0;
        if (form->address.present && !form->address.rip_relative)
            read = (form->address.base < 0 ? 0 : 1 << form->address.base) |
                   (form->address.index < 0 ? 0 : 1 << (form->address.index & 15));
        for (const struct x86_operand *operand = target; operand < target + form->operand_count; operand++) {
            if (operand->kind == OPERAND_GPR && operand->read)
                read |= 1 << operand->reg;
            is_safe &= operand->kind != OPERAND_MEMORY || form->address.rip_relative || read == 1 << RSP;
        }
        if (!is_safe)
            break;
        bool clears = form->mnemonic == ZYDIS_MNEMONIC_XOR && target[1].kind == OPERAND_GPR &&
                      target[1].reg == target->reg;
        if (form->operand_count && target->kind == OPERAND_GPR && target->written && target->size >= 4 &&
            !form->may_skip_write && !((used | (clears ? 0 : read)) & 1 << target->reg))
            return target->reg;
        used |= form->gprs_used;
    }
    return NO_GPR;
}

/* Through `scratch` where the flags are live. */
static void build_add(struct code *code, struct mem counter, int32_t amount, enum gpr scratch)
{
    if (scratch == NO_GPR) {
        emit_alu_mem(code, ALU_ADD, 8, counter, amount);
        return;
    }
    emit_mem(code, OP_LOAD, 8, scratch, counter);
    emit_mem(code, OP_LEA, 8, scratch, mem_at(scratch, amount));
    emit_mem(code, OP_STORE, 8, scratch, counter);
}

static void add_run_cost(const struct run *run, uint64_t times, uint64_t *cost)
{
    for (uint32_t i = 0; i < run->count; i++)
        instruction_add_cost(&instructions[run->first + i], times, cost);
}

static void count_in_folded_stub(struct builder *b, unsigned count)
{
    enum gpr base = borrow_idle(b, 0), hint = borrow_idle(b, 0);
    emit_mem(b->code, OP_LOAD, 8, base, mem_thread(&recorder.counters));
    emit_mem(b->code, OP_LOAD, 4, hint, mem_thread(&recorder.hint));
    struct mem counter = {
        .base = (int8_t)base, .index = (int8_t)hint, .scale = 8, .disp = 8 * (STUBS_SLOT - HINT_SLOT)};
    borrow_flags(b);
    build_add(b->code, counter, (int32_t)count, NO_GPR);
    build_add(b->code, mem_thread(recorder.clock), (int32_t)count, NO_GPR);
}

static enum gpr free_register(struct builder *b, const struct run *run)
{
    enum gpr dead = b->entry == TO_SINGLE ? NO_GPR : dead_register(b->now, run->count);
    return dead == NO_GPR ? borrow_idle(b, 0) : dead;
}

static void count_run(struct builder *b, const struct run *run)
{
    enum gpr scratch = NO_GPR;
    if (has_fixed_plane(function) && b->pc >= function->start && b->pc < function->end) {
        if (b->flags_live)
            scratch = free_register(b, run);
        if (!function->is_skipped || !events.has_call_graph)
            build_add(b->code, mem_near(&first_plane[run->slot]), 1, scratch);
    } else {
        enum gpr base = free_register(b, run);
        if (b->flags_live)
            scratch = borrow_idle(b, 1 << base);
        emit_mem(b->code, OP_LOAD, 8, base, mem_thread(&recorder.counters));
        build_add(b->code, mem_at(base, run->slot * sizeof(uint64_t)), 1, scratch);
    }
    if (options.cache_sim)
        build_add(b->code, mem_thread(&simulator.time), (int32_t)run->count * TICKS_PER_INSTRUCTION, scratch);
    uint64_t cost[EVENT_COUNT] = {0};
    if (events.has_call_graph)
        add_run_cost(run, 1, cost);
    for (unsigned i = 0; i < events.count; i++)
        if (cost[i])
            build_add(b->code, mem_thread(&recorder.clock[!i && run->slot % 2 ? events.count : i]),
                      (int32_t)cost[i], scratch);
}

static void start_run(struct builder *b)
{
    function = function_near(b->pc);
    struct instruction list[MAX_RUN_LENGTH];
    unsigned count = 0;
    do
        list[count] = describe_instruction(&b->now[count].insn, function);
    while (++count < MAX_RUN_LENGTH && b->now + count < b->end &&
           continues_run(&b->now[count - 1], &b->now[count]));
    const struct run *run = run_of(function, list, count);
    instruction = run->first;
    slot = run->slot;

    if (is_folded(function))
        count_in_folded_stub(b, count);
    else
        count_run(b, run);
    give_back(b, EVERYTHING);
    b->counted_ahead = count;
    build_mark(b, false);
}

/* The instructions get a run of their own, whose count may well be negative. */
static void recount(guest_addr pc, int amount)
{
    if (!instrumenting)
        return;
    repeat_interrupted();
    struct function *owner = function_at(pc);
    struct instruction list[MAX_RUN_LENGTH];
    unsigned count = 0;
    struct x86_insn insn;
    for (; (int)count < MAX(amount, -amount) && code_decode(pc, &insn); pc += insn.form->length)
        list[count++] = describe_instruction(&insn, owner);
    if (!count)
        return;
    const struct run *run = run_of(owner, list, count);
    uint64_t times = amount > 0 ? 1 : -1UL;
    if (is_folded(owner))
        recorder.counters[recorder.hint + STUBS_SLOT - HINT_SLOT] += times * count;
    else
        recorder.counters[run->slot] += times;
    add_run_cost(run, times, recorder.clock);
}

/* --- From one function to another --- */

static void store_site(struct builder *b)
{
    if (!is_folded(function) && instructions[instruction].may_leave)
        emit_store_constant(b->code, 4, mem_thread(&recorder.hint), (int32_t)slot + HINT_SLOT);
}

static void build_jump_to(struct builder *b, const struct function *target, guest_addr pc, bool is_computed)
{
    if (is_folded(target))
        return;
    if (pc == target->start || (target->is_plt && !is_computed))
        build_entering(b, pc, target->number, false, is_computed);
    else
        build_jump_into(b, pc, target->number | (target->is_plt ? 0 : INTO_MIDDLE));
}

/* Control goes to `pc` if the condition holds. */
static void build_crossing(struct builder *b, enum condition condition, guest_addr pc)
{
    const struct function *target = function_near(pc);
    if (target == function)
        return;
    uint8_t *stays = condition == ALWAYS ? NULL : emit_jump(b->code, condition ^ 1, b->code->at);
    store_site(b);
    build_jump_to(b, target, pc, false);
    if (stays)
        retarget_jump(stays, b->code->at);
}

static void follow_transfer(struct builder *b)
{
    const struct x86_insn *insn = &b->now->insn;
    switch (insn->form->flow) {
    case FLOW_CALL:
    case FLOW_CALL_INDIRECT:
    case FLOW_JUMP_INDIRECT:
        store_site(b);
        break;
    case FLOW_RETURN:
        build_leaving(b);
        break;
    case FLOW_JUMP:
        build_crossing(b, ALWAYS, insn->imm);
        break;
    case FLOW_BRANCH:
        build_crossing(b, insn->form->opcode & 15, insn->imm);
        break;
    case FLOW_SYSCALL:
        emit_store_constant(b->code, 4, mem_thread(&syscall_instruction), (int32_t)instruction);
        break;
    default:
        break;
    }
}

static void arrived(struct builder *b, guest_addr pc, enum transfer how)
{
    if (!follows_calls())
        return;
    const struct function *target = function_at(pc);
    if (how == TO_JUMP_DOOR || (how == TO_PLAIN && target != function))
        build_jump_to(b, target, pc, how == TO_JUMP_DOOR);
    else if (how != TO_PLAIN && !is_folded(target))
        build_entering(b, pc, target->number, true, how == TO_CALL_DOOR);
}

static void replaced(struct builder *b)
{
    if (follows_calls())
        build_leaving(b);
}

/* --- The hooks --- */

static void forget(struct builder *b)
{
    if (b->pc == b->block->pc)
        function = NULL;
    simulation_forget();
}

static void instrument(struct builder *b)
{
    if (!instrumenting)
        return;
    if (!b->counted_ahead && events.has_call_graph)
        build_step(b);
    if (!b->counted_ahead)
        start_run(b);
    build_simulation(b, instruction);
    if (events.has_call_graph)
        follow_transfer(b);
    if (repeats(b->now->insn.form))
        build_repeat_start(b, instruction);
}

static void finished(struct builder *b)
{
    if (!instrumenting)
        return;
    const struct x86_insn *insn = &b->now->insn;
    b->flags_live = b->now->flags_live_after || insn->form->flow != FLOW_PLAIN;
    if (repeats(insn->form))
        build_repeat_end(b);
    bool is_call = insn->form->flow == FLOW_CALL || insn->form->flow == FLOW_CALL_INDIRECT;
    b->counted_ahead--;
    simulation_finished(b);
    if (!b->counted_ahead && events.has_call_graph && !is_call)
        build_crossing(b, ALWAYS, insn->pc + insn->form->length);
    instruction++;
}

struct instrumenter profile_instrumenter(void)
{
    struct instrumenter hooks = idle_instrumenter;
    hooks.forget = forget;
    hooks.instruction = instrument;
    hooks.replaced = replaced;
    hooks.finished = finished;
    hooks.arrived = arrived;
    hooks.recount = recount;
    return hooks;
}
