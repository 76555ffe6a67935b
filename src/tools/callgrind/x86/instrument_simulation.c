/* Feeds the simulator. The usual case is a few inline instructions; the call for the others is out of line.
 */
#include "base/options.h"
#include "tools/callgrind/simulator.h"
#include "tools/callgrind/x86/instrument.h"

enum { SHIFT_LEFT = 4, SHIFT_RIGHT = 5, SET_IF = 0x0f90, NO_LINE = -1 };

static uint64_t fetched_line; /* the latest, at this point of the block */

void simulation_forget(void)
{
    fetched_line = NO_LINE;
}

static void build_simulator_call(struct code *code, uint32_t instruction, void (*simulate)(void))
{
    emit_store_constant(code, 4, mem_thread(&simulator.instruction), (int32_t)instruction);
    build_light_call(code, simulate);
}

/* --- Caches --- */

/* Two registers stay borrowed along a run, for as long as its instructions leave them alone. They are high
 * ones, since the translator needs the others. */
static enum gpr entry, scratch;

static bool may_hold_through(const struct planned *planned)
{
    const struct x86_form *form = planned->insn.form;
    return form->flow == FLOW_PLAIN && !repeats(form) && !(form->gprs_used & (1 << entry | 1 << scratch));
}

static void hold_registers(struct builder *b)
{
    enum { LOW_REGISTERS = 0xff };
    borrow_flags(b);
    if (b->spilled & 1 << entry && entry >= R8)
        return;
    entry = borrow_idle(b, LOW_REGISTERS | b->now->insn.form->gprs_used);
    scratch = borrow_idle(b, LOW_REGISTERS | b->now->insn.form->gprs_used);
}

void simulation_finished(struct builder *b)
{
    if (!b->counted_ahead || !may_hold_through(b->now + 1))
        give_back(b, EVERYTHING);
}

/* `tick` orders the uses that one instruction makes of a cache. */
static void build_use(struct builder *b, struct mem listed, int tick)
{
    emit_mem(b->code, OP_LOAD, 8, scratch, mem_thread(&simulator.time));
    emit_alu_reg(b->code, ALU_SUB, 8, scratch, b->counted_ahead * TICKS_PER_INSTRUCTION - 1 - tick);
    emit_mem(b->code, OP_STORE, 8, scratch, mem_offset(listed, offsetof(struct line_use, time)));
}

static void build_fetch(struct builder *b, uint32_t instruction)
{
    const struct geometry *geometry = &geometries[CACHE_I1];
    uint64_t first = b->pc >> geometry->line_shift;
    uint64_t last = (b->pc + b->now->insn.form->length - 1) >> geometry->line_shift;
    first += first == fetched_line;
    fetched_line = last;
    if (first > last)
        return;
    hold_registers(b);
    struct code aside = start_aside();
    emit_mem(b->code, OP_LOAD, 8, entry, mem_thread(&simulator.caches[CACHE_I1].index));
    for (uint64_t line = first; line <= last; line++) {
        struct mem listed =
            mem_at(entry, (int64_t)(index_position(CACHE_I1, line) * sizeof(struct line_use)));
        if (fits_int32((int64_t)line)) {
            emit_alu_mem(b->code, ALU_CMP, 8, listed, (int32_t)line);
        } else {
            emit_load_constant(b->code, scratch, line);
            emit_mem(b->code, OP_CMP, 8, scratch, listed);
        }
        emit_jump(b->code, IF_NOT_EQUAL, aside.at);
        build_use(b, listed, line > first);
    }
    build_simulator_call(&aside, instruction, simulate_fetch);
    emit_jump(&aside, ALWAYS, b->code->at);
}

static void shift(struct code *code, int direction, enum gpr reg, unsigned bits)
{
    emit_reg(code, OP_SHIFT, 8, direction, reg);
    EMIT(code, bits);
}

static uint32_t access_word(const struct access *access)
{
    return access->kind << 16 | access->size;
}

/* The entry is the first byte's and the line the last byte's, so an access that straddles two never matches.
 */
static void build_data(struct builder *b, uint32_t instruction, const struct access *access, int tick)
{
    const struct geometry *geometry = &geometries[CACHE_D1];
    hold_registers(b);
    spill_set held = b->spilled;
    struct mem address = access->base == NO_GPR ? build_address(b) : mem_at(access->base, access->disp);
    emit_mem(b->code, OP_LEA, 8, entry, address);
    emit_mem(b->code, OP_LEA, 8, scratch, mem_at(entry, access->size - 1));
    shift(b->code, SHIFT_RIGHT, entry, geometry->line_shift);
    shift(b->code, SHIFT_RIGHT, scratch, geometry->line_shift);
    emit_reg(b->code, OP_MULTIPLY, 4, entry, entry);
    emit_value(b->code, index_factor(CACHE_D1), 4);
    shift(b->code, SHIFT_RIGHT, entry, 32 - geometry->index_bits);
    shift(b->code, SHIFT_LEFT, entry, __builtin_ctz(sizeof(struct line_use)));
    emit_mem(b->code, OP_ADD, 8, entry, mem_thread(&simulator.caches[CACHE_D1].index));
    emit_mem(b->code, OP_CMP, 8, scratch, mem_at(entry, 0));
    struct code aside = start_aside();
    emit_jump(b->code, IF_NOT_EQUAL, aside.at);
    build_use(b, mem_at(entry, 0), tick);

    emit_mem(&aside, OP_LEA, 8, entry, address);
    emit_mem(&aside, OP_STORE, 8, entry, mem_thread(&simulator.address));
    emit_store_constant(&aside, 4, mem_thread(&simulator.access), (int32_t)access_word(access));
    build_simulator_call(&aside, instruction, simulate_data);
    emit_jump(&aside, ALWAYS, b->code->at);
    give_back(b, ~held);
}

static void simulate_access(uint32_t instruction, const struct access *access, guest_addr address)
{
    /* Or the simulator would use call_from_light, and save our vector registers over the guest's. */
    if (!instructions[instruction].extra)
        instruction_extend(instruction);
    simulator.instruction = instruction;
    simulator.address = address;
    simulator.access = access_word(access);
    simulate_data();
}

struct gather {
    struct callout callout;
    struct x86_insn insn;
    uint32_t instruction;
};

/* Every element counts, whatever the mask. */
static void simulate_gather(const struct callout *record)
{
    const struct gather *gather = (const struct gather *)record;
    const struct x86_form *form = gather->insn.form;
    struct access access = accesses_of(form).items[0];
    const void *indices = vcpu.cpu.vector[form->address.index];
    for (unsigned i = 0; i < access.times; i++) {
        int64_t index = form->opcode & 1 ? ((const int64_t *)indices)[i] : ((const int32_t *)indices)[i];
        simulate_access(gather->instruction, &access,
                        x86_effective_address(&gather->insn, &vcpu.cpu) + index * form->address.scale);
    }
}

static void build_caches(struct builder *b, uint32_t instruction)
{
    const struct x86_insn *insn = &b->now->insn;
    build_fetch(b, instruction);
    struct access_list list = repeats(insn->form) ? (struct access_list){0} : accesses_of(insn->form);
    if (list.count && insn->form->address.vector_index) {
        give_back(b, EVERYTHING);
        struct gather gather = {{.function = simulate_gather, .pc = insn->pc}, *insn, instruction};
        build_callout(b, &gather.callout, sizeof gather);
        return;
    }
    for (unsigned i = 0; i < list.count; i++)
        build_data(b, instruction, &list.items[i], (int)i);
    give_back(b, may_hold_through(b->now) ? SPILLED_FLAGS : EVERYTHING);
}

/* --- Branches --- */

static void build_branch(struct builder *b, uint32_t instruction)
{
    const struct x86_insn *insn = &b->now->insn;
    struct mem taken = mem_thread(&simulator.taken);
    if (insn->form->flow == FLOW_BRANCH) {
        emit_mem(b->code, SET_IF + (insn->form->opcode & 15), 4, 0, taken);
    } else {
        /* A rehearsal, on a borrowed rcx. */
        borrow_this(b, RCX);
        emit_store_constant(b->code, 1, taken, true);
        emit_bytes(b->code, insn->bytes, insn->form->length);
        uint8_t *skip = b->code->at;
        emit_store_constant(b->code, 1, taken, false);
        end_skip(b->code, skip);
    }
    borrow_flags(b);
    build_simulator_call(b->code, instruction, simulate_branch);
    give_back(b, EVERYTHING);
}

static void build_indirect(struct builder *b, uint32_t instruction)
{
    const struct x86_operand *operand = b->now->insn.form->operands;
    enum gpr target = operand->reg;
    if (operand->kind != OPERAND_GPR) {
        target = borrow(b, b->now->insn.form->gprs_used);
        emit_mem(b->code, OP_LOAD, 8, target, build_address(b));
    }
    emit_mem(b->code, OP_STORE, 8, target, mem_thread(&simulator.address));
    borrow_flags(b);
    build_simulator_call(b->code, instruction, simulate_indirect);
    give_back(b, EVERYTHING);
}

void build_simulation(struct builder *b, uint32_t instruction)
{
    const struct instruction *described = &instructions[instruction];
    if (options.cache_sim)
        build_caches(b, instruction);
    if (described->is_branch && (options.branch_sim || options.collect_jumps))
        build_branch(b, instruction);
    if (described->is_indirect && (options.branch_sim || options.collect_jumps))
        build_indirect(b, instruction);
}

/* --- Repeated instructions. Each round is an execution, and so is the test that ends them. --- */

static PER_THREAD struct {
    const struct x86_form *form; /* NULL unless one is under way */
    uint32_t instruction;
    uint64_t count, source, destination;
} repeat;

void build_repeat_start(struct builder *b, uint32_t instruction)
{
    emit_mem(b->code, OP_STORE, 8, RCX, mem_thread(&repeat.count));
    emit_mem(b->code, OP_STORE, 8, RSI, mem_thread(&repeat.source));
    emit_mem(b->code, OP_STORE, 8, RDI, mem_thread(&repeat.destination));
    emit_store_constant(b->code, 4, mem_thread(&repeat.instruction), (int32_t)instruction);
    enum gpr form = borrow(b, 0);
    emit_load_constant(b->code, form, (uint64_t)b->now->insn.form);
    emit_mem(b->code, OP_STORE, 8, form, mem_thread(&repeat.form));
    give_back(b, EVERYTHING);
    /* A signal must not have to step through the rounds. */
    build_mark(b, b->entry != TO_SINGLE);
}

static void simulate_rounds(const struct access_list *list, uint64_t rounds)
{
    const struct geometry *geometry = &geometries[CACHE_D1];
    uint64_t latest[COUNT_OF(list->items)] = {0};
    int64_t step = vcpu.cpu.rflags & FLAG_DF ? -list->items->size : list->items->size;
    for (uint64_t round = 0; round < rounds; round++)
        for (const struct access *access = list->items; access < list->items + list->count; access++) {
            guest_addr address = (access->base == RSI ? repeat.source : repeat.destination) + round * step;
            uint64_t first = address >> geometry->line_shift, *line = &latest[access - list->items];
            uint64_t last = (address + access->size - 1) >> geometry->line_shift;
            /* Staying in its line changes nothing, unless the other access shares the set. */
            if (first != *line || last != first ||
                (list->count > 1 && !((latest[0] ^ latest[1]) & geometry->set_mask)))
                simulate_access(repeat.instruction, access, address);
            *line = last;
        }
    for (const struct access *access = list->items; access < list->items + list->count; access++)
        recorder_add(repeat.instruction, access->kind, rounds);
}

static void count_rounds(bool has_ended)
{
    enum { WHILE_EQUAL = 0xf3 };
    const struct x86_form *form = repeat.form;
    uint64_t rounds = repeat.count - vcpu.cpu.gpr[RCX];
    repeat.form = NULL;
    if (form->address.narrow)
        rounds = (uint32_t)rounds;
    /* A comparison that ends it does so within its round. */
    bool was_stopped = has_ended && rounds && form->flags_written &&
                       !(vcpu.cpu.rflags & FLAG_ZF) ==
                           !!memchr(guest_pointer(vcpu.cpu.rip), WHILE_EQUAL, form->prefix_bytes);
    recorder_add(repeat.instruction, INSTRUCTIONS, rounds - was_stopped);
    recorder_add(repeat.instruction, BRANCHES, rounds * (form->flags_written ? 2 : 1));
    if (options.cache_sim) {
        struct access_list list = accesses_of(form);
        simulate_rounds(&list, rounds);
    }
}

static void repeat_ended(const struct callout *record)
{
    (void)record;
    count_rounds(true);
}

void build_repeat_end(struct builder *b)
{
    build_mark(b, false);
    build_callout(b, &(struct callout){.function = repeat_ended, .pc = b->now->insn.pc},
                  sizeof(struct callout));
}

void repeat_interrupted(void)
{
    if (repeat.form)
        count_rounds(false);
}
