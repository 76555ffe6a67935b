/* The usual calls, jumps and returns, inline: those along the hinted arc, if it has nothing special. This is
 * the recorder's push_call and pop_call in machine code. The others go aside to light_calls.c. */
#include "tools/callgrind/recorder.h"
#include "tools/callgrind/x86/instrument.h"

#define SCRATCH RCX
#define CALL R10
#define ARC R11
#define OF_CALL(steps, field)                                                                                \
    mem_at(CALL, (steps) * (int64_t)open_call_bytes() + offsetof(struct open_call, field))
#define OF_ARC(field) mem_at(ARC, offsetof(struct arc, field))

struct code start_aside(void)
{
    static const uint8_t room[96];
    return (struct code){.at = cache_copy(room, sizeof room)};
}

static struct mem element(enum gpr array, enum gpr index, unsigned bytes)
{
    return (struct mem){.base = (int8_t)array, .index = (int8_t)index, .scale = bytes};
}

/* Returns what was not borrowed yet. */
static spill_set borrow_working_set(struct builder *b)
{
    spill_set before = b->spilled;
    borrow_flags(b);
    hold(b, SCRATCH);
    borrow_this(b, CALL);
    borrow_this(b, ARC);
    return b->spilled & ~before;
}

/* As clock_reading, into SCRATCH. `now` holds recorder.now where that can change. */
static void read_clock(struct code *code, enum gpr now, unsigned column)
{
    struct mem clock = may_pause ? mem_at(now, 0) : mem_thread(recorder.clock);
    if (may_pause && !column)
        emit_mem(code, OP_LOAD, 8, now, mem_thread(&recorder.now));
    emit_mem(code, OP_LOAD, 8, SCRATCH, mem_offset(clock, column * sizeof(uint64_t)));
    if (!column)
        emit_mem(code, OP_ADD, 8, SCRATCH, mem_offset(clock, events.count * sizeof(uint64_t)));
}

/* Counts in the plane that SCRATCH points to. If the thread may pause, the carry is then set unless it has.
 */
static void switch_plane(struct code *code)
{
    if (may_pause) {
        emit_alu_mem(code, ALU_CMP, 1, mem_thread(&recorder.is_paused), 1);
        emit_mem(code, OP_CMOV + IF_NOT_BELOW, 8, SCRATCH, mem_thread(&recorder.spare_plane));
    }
    emit_mem(code, OP_STORE, 8, SCRATCH, mem_thread(&recorder.counters));
}

/* Fills the aside, which comes back to here. What the recorder leaves due is done before the code at `pc`
 * runs. */
static void call_recorder(const struct builder *b, struct code aside, guest_addr pc, uint32_t target,
                          void (*record)(void))
{
    struct builder away = *b;
    away.code = &aside;
    emit_store_constant(&aside, 4, mem_thread(&recorder.target), (int32_t)target);
    build_light_call(&aside, record);
    emit_alu_mem(&aside, ALU_CMP, 8, mem_thread(&recorder.due.count), 0);
    emit_jump(&aside, IF_EQUAL, b->code->at);
    build_exit(&away, ALWAYS, EXIT_INTERRUPT, pc, 0);
}

/* --- Entering --- */

static void leave_unless_equal(struct code *code, unsigned size, enum gpr reg, struct mem mem,
                               const uint8_t *otherwise)
{
    emit_mem(code, OP_CMP, size, reg, mem);
    emit_jump(code, IF_NOT_EQUAL, otherwise);
}

/* As the tests at the head of record_jump, with the depth in SCRATCH. */
static void check_chain(struct code *code, const uint8_t *otherwise)
{
    emit_mem(code, OP_LOAD, 8, SCRATCH, mem_thread(&vcpu.call_top));
    emit_mem(code, OP_CMP, 8, SCRATCH, OF_CALL(0, depth));
    emit_jump(code, IF_BELOW, otherwise);
    emit_mem(code, OP_CMP, 8, SCRATCH, OF_CALL(1 - MAX_JUMP_CHAIN, depth));
    emit_jump(code, IF_EQUAL, otherwise);
}

static void find_arc(struct code *code, uint32_t function, bool is_computed, const uint8_t *otherwise)
{
    emit_mem(code, OP_LOAD, 4, ARC, mem_thread(&recorder.hint));
    if (is_computed) {
        emit_alu_reg(code, ALU_ADD, 4, ARC, (int32_t)shared_hint(0, function));
        emit_alu_reg(code, ALU_AND, 4, ARC, SHARED_HINTS - 1);
    }
    emit_mem(code, OP_LOAD, 8, SCRATCH, mem_thread(&recorder.counters));
    emit_mem(code, OP_LOAD, 8, ARC, element(SCRATCH, ARC, sizeof(uint64_t)));
    emit_reg(code, OP_TEST, 8, ARC, ARC);
    emit_jump(code, IF_EQUAL, otherwise);
    if (is_computed) {
        emit_mem(code, OP_LOAD, 4, SCRATCH, mem_thread(&recorder.hint));
        leave_unless_equal(code, 4, SCRATCH, OF_ARC(hint), otherwise);
    }
    emit_mem(code, OP_LOAD, 8, SCRATCH, OF_CALL(0, arc));
    emit_mem(code, OP_LOAD, 8, SCRATCH, mem_at(SCRATCH, offsetof(struct arc, callee)));
    leave_unless_equal(code, 8, SCRATCH, OF_ARC(caller), otherwise);
    emit_mem(code, OP_CMP, 8, CALL, mem_thread(&recorder.last));
    emit_jump(code, IF_EQUAL, otherwise);
}

/* The last test, which tells the function too. */
static void deepen(struct code *code, uint32_t function, const uint8_t *otherwise)
{
    struct mem nesting = mem_at(SCRATCH, nesting_offset(function));
    emit_mem(code, OP_LOAD, 8, SCRATCH, mem_thread(&recorder.nestings));
    emit_mem(code, OP_LOAD, 8, CALL, OF_ARC(before));
    leave_unless_equal(code, 8, CALL, nesting, otherwise);
    emit_mem(code, OP_LOAD, 8, CALL, OF_ARC(after));
    emit_mem(code, OP_STORE, 8, CALL, nesting);
}

static void open_call(struct code *code)
{
    emit_mem(code, OP_LOAD, 8, CALL, mem_thread(&recorder.top));
    emit_alu_reg(code, ALU_ADD, 8, CALL, (int32_t)open_call_bytes());
    emit_mem(code, OP_STORE, 8, CALL, mem_thread(&recorder.top));
    emit_mem(code, OP_STORE, 8, ARC, OF_CALL(0, arc));
    emit_mem(code, OP_LOAD, 8, SCRATCH, OF_ARC(counters));
    switch_plane(code);
    emit_alu_mem(code, may_pause ? ALU_ADC : ALU_ADD, 8, OF_ARC(calls), !may_pause);
    for (unsigned i = 0; i < events.count; i++) {
        read_clock(code, ARC, i);
        emit_mem(code, OP_STORE, 8, SCRATCH, OF_CALL(0, start[i]));
    }
}

void build_entering(struct builder *b, guest_addr pc, uint32_t function, bool by_call, bool is_computed)
{
    spill_set borrowed = borrow_working_set(b);
    struct code aside = start_aside();
    emit_mem(b->code, OP_LOAD, 8, CALL, mem_thread(&recorder.top));
    if (!by_call)
        check_chain(b->code, aside.at);
    emit_mem(b->code, OP_STORE, 8, SCRATCH, OF_CALL(1, depth));
    find_arc(b->code, function, is_computed, aside.at);
    deepen(b->code, function, aside.at);
    open_call(b->code);
    call_recorder(b, aside, pc, function, by_call ? record_call : record_jump);
    give_back(b, borrowed);
}

void build_jump_into(struct builder *b, guest_addr pc, uint32_t target)
{
    spill_set before = b->spilled;
    borrow_flags(b);
    hold(b, SCRATCH);
    struct code aside = start_aside();
    emit_mem(b->code, OP_LOAD, 8, SCRATCH, mem_thread(&recorder.top));
    emit_mem(b->code, OP_LOAD, 8, SCRATCH, mem_at(SCRATCH, offsetof(struct open_call, arc)));
    emit_alu_mem(b->code, ALU_CMP, 4, mem_at(SCRATCH, offsetof(struct arc, running)),
                 (int32_t)(target & ~INTO_MIDDLE));
    emit_jump(b->code, IF_NOT_EQUAL, aside.at);
    call_recorder(b, aside, pc, target, record_jump);
    give_back(b, b->spilled & ~before);
}

/* --- Leaving --- */

static void close_call(struct code *code, enum gpr now, const uint8_t *otherwise)
{
    emit_mem(code, OP_LOAD, 8, ARC, OF_CALL(0, arc));
    emit_mem(code, OP_LOAD, 8, SCRATCH, OF_ARC(callers_counters));
    emit_reg(code, OP_TEST, 8, SCRATCH, SCRATCH);
    emit_jump(code, IF_EQUAL, otherwise);
    switch_plane(code);
    for (unsigned i = 0; i < events.count; i++) {
        read_clock(code, now, i);
        emit_mem(code, OP_SUB, 8, SCRATCH, OF_CALL(0, start[i]));
        emit_mem(code, OP_ADD_TO, 8, SCRATCH, OF_ARC(cost[i]));
    }
    emit_alu_reg(code, ALU_SUB, 8, CALL, (int32_t)open_call_bytes());
    emit_mem(code, OP_STORE, 8, CALL, mem_thread(&recorder.top));
    emit_mem(code, OP_LOAD, 4, SCRATCH, OF_ARC(before.offset));
    emit_mem(code, OP_ADD, 8, SCRATCH, mem_thread(&recorder.nestings));
    emit_mem(code, OP_LOAD, 8, ARC, OF_ARC(before));
    emit_mem(code, OP_STORE, 8, ARC, mem_at(SCRATCH, 0));
}

static void compare_depth(struct code *code)
{
    emit_mem(code, OP_LOAD, 8, SCRATCH, mem_thread(&vcpu.call_top));
    emit_mem(code, OP_CMP, 8, SCRATCH, OF_CALL(0, depth));
}

void build_leaving(struct builder *b)
{
    struct code *code = b->code, aside = start_aside();
    borrow_working_set(b);
    enum gpr now = may_pause ? borrow_idle(b, 0) : NO_GPR;
    emit_mem(code, OP_LOAD, 8, CALL, mem_thread(&recorder.top));
    compare_depth(code);
    emit_jump(code, IF_ABOVE, aside.at);
    const uint8_t *again = code->at;
    close_call(code, now, aside.at);
    compare_depth(code);
    emit_jump(code, IF_NOT_ABOVE, again);
    build_light_call(&aside, record_return);
    emit_jump(&aside, ALWAYS, code->at);
    give_back(b, ~(1 << RCX));
}
