/* Feeds the simulator. The usual case is a few inline instructions; the call for the others is out of line.
 */
#include "base/options.h"
#include "tools/callgrind/simulator.h"
#include "tools/callgrind/x86/instrument.h"

enum { SHIFT_RIGHT = 5, SET_IF = 0x0f90, NO_LINE = -1 };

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

/* Jumps to room in the cache's data if the condition holds. The code there ends with end_aside. */
static struct code start_aside(struct builder *b, enum condition condition)
{
    static const uint8_t room[96];
    struct code aside = {cache_copy(room, sizeof room)};
    emit_jump(b->code, condition, aside.at);
    return aside;
}

static void end_aside(struct builder *b, struct code *aside)
{
    emit_jump(aside, ALWAYS, b->code->at);
}

/* --- Caches --- */

static void build_fetch(struct builder *b, uint32_t instruction)
{
    const struct geometry *geometry = &geometries[CACHE_I1];
    uint64_t first = b->pc >> geometry->line_shift;
    uint64_t last = (b->pc + b->now->insn.form->length - 1) >> geometry->line_shift;
    first += first == fetched_line;
    fetched_line = last;
    if (first > last)
        return;
    borrow_flags(b);
    emit_alu_mem(b->code, ALU_CMP, 4, mem_thread(&simulator.recent_code[last & geometry->recent_mask]),
                 (int32_t)recent_code_tag(last));
    struct code aside = start_aside(b, IF_NOT_EQUAL);
    if (first < last) {
        emit_alu_mem(b->code, ALU_CMP, 4, mem_thread(&simulator.recent_code[first & geometry->recent_mask]),
                     (int32_t)recent_code_tag(first));
        emit_jump(b->code, IF_NOT_EQUAL, aside.at);
    }
    build_simulator_call(&aside, instruction, simulate_fetch);
    end_aside(b, &aside);
}

static void shift_to_line(struct code *code, enum gpr reg)
{
    emit_reg(code, OP_SHIFT, 8, SHIFT_RIGHT, reg);
    EMIT(code, geometries[CACHE_D1].line_shift);
}

static uint32_t access_word(const struct access *access)
{
    return access->kind << 16 | access->size;
}

/* The slot is the first byte's and the line the last byte's, so an access that straddles two never matches.
 */
static void build_data(struct builder *b, uint32_t instruction, const struct access *access)
{
    const struct geometry *geometry = &geometries[CACHE_D1];
    uint16_t used = b->now->insn.form->gprs_used;
    borrow_flags(b);
    struct mem address = access->base == NO_GPR ? build_address(b) : mem_at(access->base, access->disp);
    enum gpr slot = borrow(b, used), line = borrow(b, used);
    emit_mem(b->code, OP_LEA, 8, slot, address);
    emit_mem(b->code, OP_LEA, 8, line, mem_at(slot, access->size - 1));
    shift_to_line(b->code, slot);
    shift_to_line(b->code, line);
    emit_alu_reg(b->code, ALU_AND, 4, slot, (int32_t)geometry->recent_mask);
    struct mem recent = mem_thread(simulator.recent_data);
    recent.index = (int8_t)slot;
    recent.scale = sizeof *simulator.recent_data;
    emit_mem(b->code, OP_CMP, 8, line, recent);

    bool can_tell = (uint64_t)geometry->recent_mask << geometry->line_shift >= access->size;
    struct code aside = start_aside(b, can_tell ? IF_NOT_EQUAL : ALWAYS);
    emit_mem(&aside, OP_LEA, 8, slot, address);
    emit_mem(&aside, OP_STORE, 8, slot, mem_thread(&simulator.address));
    emit_store_constant(&aside, 4, mem_thread(&simulator.access), (int32_t)access_word(access));
    build_simulator_call(&aside, instruction, simulate_data);
    end_aside(b, &aside);
    give_back(b, (spill_set)~SPILLED_FLAGS);
}

static void simulate_access(uint32_t instruction, const struct access *access, guest_addr address)
{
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
        build_data(b, instruction, &list.items[i]);
    give_back(b, EVERYTHING);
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
    int64_t step = vcpu.cpu.rflags & FLAG_DF ? -list->items->size : list->items->size;
    for (uint64_t round = 0; round < rounds; round++)
        for (const struct access *access = list->items; access < list->items + list->count; access++) {
            guest_addr address = (access->base == RSI ? repeat.source : repeat.destination) + round * step;
            if (simulator.recent_data[address >> geometry->line_shift & geometry->recent_mask] !=
                (address + access->size - 1) >> geometry->line_shift)
                simulate_access(repeat.instruction, access, address);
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
