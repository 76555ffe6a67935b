#include "translate/x86/blocks.h"

#include "translate/debug.h"
#include "translate/replace.h"
#include "translate/run.h"
#include "translate/x86/flow.h"
#include "x86/accesses.h"

struct translation_counts translation_counts;

static struct builder begin(struct destination_key key)
{
    translation_counts.made[key.transfer]++;
    return (struct builder){
        .code = &cache_code,
        .block = block_begin(key),
        .pc = key.pc,
        .entry = key.transfer,
        .state = key.state,
        .flags_live = true,
    };
}

/* --- Instructions that do not transfer control --- */

static bool accesses_memory(const struct x86_form *form)
{
    for (unsigned i = 0; i < form->operand_count; i++)
        if (form->operands[i].kind == OPERAND_MEMORY)
            return true;
    return false;
}

static void copy_instruction(struct builder *b, const struct x86_insn *insn)
{
    const struct x86_form *form = insn->form;
    bool is_lea = form->mnemonic == ZYDIS_MNEMONIC_LEA;
    if (!form->address.rip_relative && !(form->segment && accesses_memory(form))) {
        memcpy(b->code->at, insn->bytes, sizeof insn->bytes);
        b->code->at += form->length;
    } else if (is_lea && form->operand_bytes == 8 && !form->address.narrow) {
        emit_load_constant(b->code, form->operands[0].reg, insn->disp);
    } else {
        struct mem mem = build_address(b);
        if (form->encoding == ENCODING_EVEX && mem.base != NO_GPR && mem.disp) {
            /* EVEX would scale a short displacement. */
            emit_mem(b->code, OP_LEA, 8, mem.base, mem);
            mem.disp = 0;
        }
        emit_readdressed(b->code, insn, mem);
        give_back(b, EVERYTHING);
    }
}

/* The real %fs and %gs are vigil's own, and these forms have no operand that could be rewritten. */
static bool has_fixed_segment_operand(const struct x86_form *form)
{
    return form->segment && (!form->address.present || form->address.vector_index);
}

static void build_segment_base(struct builder *b, const struct x86_form *form)
{
    bool fs = form->mnemonic == ZYDIS_MNEMONIC_RDFSBASE || form->mnemonic == ZYDIS_MNEMONIC_WRFSBASE;
    struct mem base = mem_thread(fs ? &vcpu.cpu.fs_base : &vcpu.cpu.gs_base);
    const struct x86_operand *reg = &form->operands[0];
    emit_mem(b->code, reg->written ? OP_LOAD : OP_STORE, reg->size, reg->reg, base);
    if (!reg->written && reg->size == 4)
        emit_store_constant(b->code, 4, mem_offset(base, 4), 0);
}

/* After a load of rsp: unless it stayed in its frame, or went down the thread's own stack, the call stack
 * must be told. */
static void check_loaded_stack(struct builder *b)
{
    b->flags_live = b->now->flags_live_after;
    borrow_flags(b);
    borrow_this(b, RCX);
    emit_mem(b->code, OP_LOAD, 8, RCX, mem_thread(&vcpu.call_top));
    emit_mem(b->code, OP_LOAD, 8, RCX, mem_at(RCX, 8));
    emit_reg(b->code, OP_CMP, 8, RSP, RCX);
    build_exit(b, IF_ABOVE, EXIT_STACK_MOVED, b->pc, b->state);
    emit_mem(b->code, OP_LOAD, 8, RCX, mem_thread(&vcpu.previous_sp));
    emit_mem(b->code, OP_CMP, 8, RCX, mem_thread(&vcpu.stack_floor));
    emit_mem(b->code, OP_CMOV + IF_ABOVE, 8, RCX, mem_thread(&vcpu.stack_floor));
    emit_reg(b->code, OP_CMP, 8, RSP, RCX);
    build_exit(b, IF_BELOW, EXIT_STACK_MOVED, b->pc, b->state);
    if (instrumenter)
        instrumenter->stack_loaded(b);
    give_back(b, EVERYTHING);
}

static void build_plain(struct builder *b)
{
    const struct x86_insn *insn = &b->now->insn;
    bool loads_stack = b->now->stack_change == STACK_LOADED &&
                       (instrumenter || insn->form->mnemonic != ZYDIS_MNEMONIC_LEAVE);
    if (loads_stack)
        emit_mem(b->code, OP_STORE, 8, RSP, mem_thread(&vcpu.previous_sp));
    copy_instruction(b, insn);
    if (loads_stack) {
        b->pc += insn->form->length;
        check_loaded_stack(b);
    }
}

/* --- Code that may change --- */

static bool may_change_code(const struct planned *planned)
{
    const struct x86_form *form = planned->insn.form;
    return form->flow == FLOW_CALL || form->flow == FLOW_CALL_INDIRECT ||
           (form->writes_memory && planned->stack_change != STACK_STEPPED && form->address.base != RSP);
}

/* Compares the guest's bytes with the block's own copy, from `from` to past the next instruction that could
 * change them or leave the block. Returns how far that is. */
static guest_addr check_bytes(struct builder *b, const uint8_t *copy, guest_addr from)
{
    const struct planned *last = b->now;
    while (last + 1 < b->end && last->insn.form->flow == FLOW_PLAIN && !may_change_code(last))
        last++;
    /* Whole aligned words where the block has them, since the guest may have turned on alignment checks. */
    guest_addr start = b->block->pc, end = b->end[-1].insn.pc + b->end[-1].insn.form->length;
    from = MAX(align_down(from, 4), start);
    end = MIN(align_up(last->insn.pc + last->insn.form->length, 4), end);

    borrow_flags(b);
    struct mem first = mem_at(NO_GPR, (int64_t)from);
    if (!fits_int32((int64_t)end)) {
        first = mem_at(borrow(b, 0), 0);
        emit_load_constant(b->code, first.base, from);
    }
    const uint8_t *changed = NULL;
    for (guest_addr at = from, size; at < end; at += size) {
        for (size = 4; size > 1 && (size > end - at || at % size);)
            size /= 2;
        int32_t word;
        memcpy(&word, copy + (at - start), sizeof word);
        word = size == 4 ? word : size == 2 ? (int16_t)word : (int8_t)word;
        emit_alu_mem(b->code, ALU_CMP, size, mem_offset(first, (int64_t)(at - from)), word);
        if (changed)
            emit_jump(b->code, IF_NOT_EQUAL, changed);
        else
            changed = build_exit(b, IF_NOT_EQUAL, EXIT_CODE_CHANGED, b->pc, b->state);
    }
    give_back(b, EVERYTHING);
    return end;
}

/* --- Atomic instructions --- */

void (*translate_at_atomics)(guest_addr pc);

static bool is_atomic(const struct x86_form *form)
{
    return form->locked || (form->mnemonic == ZYDIS_MNEMONIC_XCHG && form->address.present);
}

static void tell_of_atomic(const struct callout *record)
{
    translate_at_atomics(record->pc);
}

static void build_atomic_call(struct builder *b)
{
    give_back(b, EVERYTHING);
    build_callout(b, &(struct callout){.function = tell_of_atomic, .pc = b->pc}, sizeof(struct callout));
    if (instrumenter)
        instrumenter->forget(b);
}

/* --- Watching memory --- */

struct watch_callout {
    struct callout callout;
    struct x86_insn insn;
    uint8_t counted_ahead;
};

static void ask_watcher(const struct callout *record)
{
    const struct watch_callout *watch = (const struct watch_callout *)record;
    if (!memory_watcher || !memory_watcher->stops_before(&watch->insn))
        return;
    vcpu.counted_ahead = watch->counted_ahead;
    __atomic_or_fetch(&vcpu.interrupted, INTERRUPT_REQUESTED, __ATOMIC_RELAXED);
    gate_leave_callout();
}

static void tell_watcher(const struct callout *record)
{
    (void)record;
    if (memory_watcher)
        memory_watcher->replacement_ran();
}

static void build_watch(struct builder *b)
{
    struct watch_callout record = {{.function = ask_watcher, .pc = b->pc}, b->now->insn, b->counted_ahead};
    give_back(b, EVERYTHING);
    if (x86_may_access_memory(record.insn.form))
        build_callout(b, &record.callout, sizeof record);
}

/* --- Blocks --- */

/* Says whether control can run on to the next instruction. */
static bool build_instruction(struct builder *b)
{
    const struct x86_form *form = b->now->insn.form;
    guest_addr next = b->pc + form->length;
    if (form->flow == FLOW_FAR || has_fixed_segment_operand(form)) {
        build_exit(b, ALWAYS, EXIT_FAR, b->pc, b->state);
        return false;
    }
    if (form->mnemonic == ZYDIS_MNEMONIC_POPFQ && b->entry == TO_PLAIN) {
        borrow_flags(b);
        emit_test_mem(b->code, 2, mem_at(RSP, 0), FLAG_TF);
        build_exit(b, IF_NOT_EQUAL, EXIT_TRAP_FLAG, b->pc, b->state);
        give_back(b, EVERYTHING);
    }
    if (translation_counts.count_runs)
        build_increase(b, mem_near(&translation_counts.run[b->state || b->entry >= TO_TOOL]), 1);
    if (instrumenter && (!has_no_effect(form) || instrumenter->finished))
        instrumenter->instruction(b);
    if (has_no_effect(form))
        return true;
    switch (form->flow) {
    case FLOW_PLAIN:
        build_plain(b);
        return true;
    case FLOW_SEGMENT_BASE:
        build_segment_base(b, form);
        return true;
    case FLOW_SYSCALL:
    case FLOW_CPUID:
        build_exit(b, ALWAYS, form->flow == FLOW_SYSCALL ? EXIT_SYSCALL : EXIT_CPUID, next, b->state);
        return false;
    default:
        return build_transfer(b);
    }
}

static struct block *translate_instructions(struct destination_key key, const struct code_region *region)
{
    static struct plan plan;
    plan_block(&plan, key, region);
    translation_counts.instructions += plan.count;
    translation_counts.versions += key.state != 0;

    struct builder b = begin(key);
    b.block->guest_bytes = plan.count ? plan.next_pc - key.pc : MAX_INSN_BYTES;
    b.end = plan.insns + plan.count;
    if (b.entry == TO_GENERAL)
        b.entry = TO_PLAIN;
    if (instrumenter)
        instrumenter->forget(&b);
    bool changeable = region->kind == CODE_CHANGEABLE;
    uint8_t copy[MAX_BLOCK_GUEST_BYTES + MAX_INSN_BYTES + 1];
    for (const struct planned *planned = plan.insns; changeable && planned < b.end; planned++)
        memcpy(copy + (planned->insn.pc - key.pc), planned->insn.bytes, sizeof planned->insn.bytes);
    guest_addr checked = key.pc;
    for (b.now = plan.insns; b.now < b.end; b.now++) {
        b.pc = b.now->insn.pc;
        b.flags_live = b.now->flags_live;
        /* A thread that stops at a boundary starts again as TO_PLAIN. */
        build_mark(&b, !b.spilled && (b.entry == TO_PLAIN || b.entry == TO_TOOL || b.entry == TO_TOOL_2));
        if (changeable && b.pc + b.now->insn.form->length > checked)
            checked = check_bytes(&b, copy, checked);
        if (UNLIKELY(translate_at_atomics) && b.entry == TO_PLAIN &&
            (is_atomic(b.now->insn.form) || (b.now > plan.insns && is_atomic(b.now[-1].insn.form))))
            build_atomic_call(&b);
        if (UNLIKELY(memory_watcher) && b.entry == TO_PLAIN)
            build_watch(&b);
        b.instruction_start = cache_offset(b.code->at);
        if (!build_instruction(&b))
            return b.block;
        if (instrumenter && instrumenter->finished)
            instrumenter->finished(&b);
        b.entry = TO_PLAIN;
        if (changeable && may_change_code(b.now))
            checked = b.now->insn.pc + b.now->insn.form->length;
    }
    b.pc = plan.next_pc;
    build_mark(&b, plan.ending == TO_PLAIN);
    build_exit(&b, ALWAYS, plan.ending, plan.next_pc, b.state);
    return b.block;
}

static struct block *make_wrapped(struct destination_key key)
{
    struct builder b = begin(key);
    build_mark(&b, key.transfer != TO_UNWATCHED);
    guest_addr original = wrapper_hides_original(key.pc) ? 0 : key.pc;
    struct mem wrapped = mem_thread(&vcpu.wrapped_function);
    emit_store_constant(b.code, 4, wrapped, (int32_t)original);
    emit_store_constant(b.code, 4, mem_offset(wrapped, 4), (int32_t)(original >> 32));
    build_exit(&b, ALWAYS, TO_PLAIN, wrapper_of(key.pc), b.state);
    return b.block;
}

static struct block *make_diversion(struct destination_key key, enum transfer transfer, guest_addr to)
{
    struct builder b = begin(key);
    build_mark(&b, true);
    build_exit(&b, ALWAYS, transfer, to, b.state);
    return b.block;
}

static struct block *make_replacement(struct destination_key key)
{
    struct builder b = begin(key);
    build_mark(&b, key.transfer != TO_UNWRAPPED && key.transfer != TO_UNWATCHED);
    b.flags_live = false;
    build_replacement_call(&b, &(struct callout){.replacement = replacement_at(key.pc), .pc = key.pc});
    build_exit(&b, IF_EQUAL, TO_ORIGINAL, key.pc, b.state);
    if (memory_watcher)
        build_callout(&b, &(struct callout){.function = tell_watcher, .pc = key.pc}, sizeof(struct callout));
    if (instrumenter)
        instrumenter->replaced(&b);
    build_return(&b, 0);
    return b.block;
}

static void tag_with_exact_state(const struct callout *record)
{
    vcpu.branch_target = record->pc | (uint64_t)instrumenter->current_state() << STATE_TAG_SHIFT;
}

/* The way back from a state that says too little. */
static struct block *make_state_refresh(struct destination_key key)
{
    struct builder b = begin(key);
    build_mark(&b, true);
    build_callout(&b, &(struct callout){.function = tag_with_exact_state, .pc = key.pc},
                  sizeof(struct callout));
    build_tagged_jump(&b);
    return b.block;
}

static struct destination_key resolve(struct destination_key key)
{
    return block_find(key) ? key : block_substitute(key);
}

static struct block *make_prologue(struct destination_key key, const struct code_region *region)
{
    struct destination_key body = {key.pc, key.state, TO_PLAIN};
    body = __builtin_popcount(key.state) > KEYED_STATE_BITS
               ? (struct destination_key){key.pc, ANY_STATE, TO_PLAIN}
               : resolve(body);
    /* A refresh comes through a door, which must not lead to another. */
    if (body.state == ANY_STATE && key.transfer != TO_CALLEE)
        body.transfer = TO_GENERAL;

    struct builder b = begin(key);
    if (instrumenter && instrumenter->arrived)
        b.flags_live = key.transfer != TO_CALL_DOOR &&
                       (translation_counts.made[TO_SINGLE] || flags_live_at(key.pc, region));
    build_prologue(&b);
    if (block_find(body))
        build_exit(&b, ALWAYS, body.transfer, body.pc, body.state);
    else
        make_block(body, region);
    if (b.block->door_miss && !b.block->dead)
        door_install(b.block);
    return b.block;
}

struct block *make_block(struct destination_key key, const struct code_region *region)
{
    key = resolve(key);
    struct block *block = block_find(key);
    if (block)
        return block;
    if (key.transfer == TO_CALLEE || key.transfer == TO_JUMP_DOOR || key.transfer == TO_CALL_DOOR)
        return make_prologue(key, region);
    if (key.transfer == TO_PLAIN && key.state == ANY_STATE)
        return make_state_refresh(key);
    bool usual_entry = key.transfer == TO_PLAIN || key.transfer == TO_GENERAL;
    if (usual_entry && is_breakpoint(key.pc))
        return translate_instructions(key, region);
    if (usual_entry && bypass_to(key.pc))
        return make_diversion(key, TO_UNWRAPPED, bypass_to(key.pc));
    if (usual_entry && watcher_at(key.pc))
        return make_diversion(key, EXIT_WATCHED, key.pc);
    usual_entry |= key.transfer == TO_UNWATCHED;
    if (usual_entry && wrapper_of(key.pc))
        return make_wrapped(key);
    if ((usual_entry || key.transfer == TO_UNWRAPPED) && replacement_at(key.pc))
        return make_replacement(key);
    return translate_instructions(key, region);
}

struct block *make_private_block(const struct exit *exit, const struct code_region *region)
{
    struct builder b = begin((struct destination_key){exit->pc, exit->state, TO_DETOUR});
    b.spilled = exit->spilled;
    b.flags_live = exit->flags_live;
    b.instruction_start = exit->back;
    build_mark(&b, false);
    give_back(&b, EVERYTHING);
    struct planned planned;
    if (exit->transfer != TO_DETOUR) {
        build_exit(&b, ALWAYS, exit->transfer, exit->pc, exit->state);
    } else if (plan_one(&planned, exit->pc, region)) {
        b.now = &planned;
        b.end = b.now + 1;
        instrumenter->detour(&b);
        emit_jump(b.code, ALWAYS, cache_base + exit->back);
    } else {
        build_exit(&b, ALWAYS, TO_PLAIN, exit->pc, exit->state);
    }
    return b.block;
}
