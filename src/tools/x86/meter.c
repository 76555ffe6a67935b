#include "tools/x86/meter.h"

#include "translate/x86/builder.h"

PER_THREAD struct meter meter;

static bool counts;
static void (*stack_left_bounds)(void);

/* Of the block being built. */
static const struct planned *first_uncounted;
static bool stack_is_unchecked;

static void forget(struct builder *b)
{
    if (b->pc == b->block->pc)
        first_uncounted = NULL;
    stack_is_unchecked = true;
}

/* Counts up to the next transfer of control, unless a later instruction before it can do so more cheaply. */
static void count_run(struct builder *b)
{
    static unsigned next_counter;
    if (!first_uncounted)
        for (first_uncounted = b->now; first_uncounted->insn.pc != b->block->pc;)
            first_uncounted--;
    if (b->now < first_uncounted)
        return;
    const struct planned *last = b->now;
    while (last->insn.form->flow == FLOW_PLAIN && last + 1 < b->end) {
        last++;
        if (b->flags_live && !last->flags_live && !has_no_effect(last->insn.form))
            return;
    }
    int32_t length = (int32_t)(last + 1 - first_uncounted);
    first_uncounted = last + 1;
    struct mem counter = mem_thread(&meter.counters[next_counter++ % METER_COUNTERS]);
    if (b->flags_live)
        build_increase(b, counter, length);
    else
        emit_alu_mem(b->code, ALU_ADD, 8, counter, length);
}

static void call_tool(const struct callout *record)
{
    (void)record;
    stack_left_bounds();
}

static void watch_stack(struct builder *b)
{
    bool moves_stack = b->now->stack_change != STACK_KEPT;
    /* A run of pushes is checked once, at its end. */
    bool goes_lower = b->now->stack_change == STACK_STEPPED && b->now->stack_step < 0;
    if (stack_is_unchecked && !b->flags_live && !goes_lower) {
        emit_mem(b->code, OP_CMP, 8, RSP, mem_thread(&meter.lowest_sp));
        uint8_t *below = emit_skip(b->code, IF_BELOW);
        emit_mem(b->code, OP_CMP, 8, RSP, mem_thread(&meter.highest_sp));
        uint8_t *within = emit_skip(b->code, IF_NOT_ABOVE);
        end_skip(b->code, below);
        build_callout(b, &(struct callout){.function = call_tool, .pc = b->pc}, sizeof(struct callout));
        end_skip(b->code, within);
        stack_is_unchecked = false;
    }
    stack_is_unchecked |= moves_stack;
}

static void instruction(struct builder *b)
{
    if (counts)
        count_run(b);
    if (stack_left_bounds)
        watch_stack(b);
}

const struct instrumenter *meter_instrumenter(bool counts_instructions, void (*left_bounds)(void))
{
    static struct instrumenter hooks;
    hooks = idle_instrumenter;
    hooks.forget = forget;
    hooks.instruction = instruction;
    counts = counts_instructions;
    stack_left_bounds = left_bounds;
    return counts || left_bounds ? &hooks : NULL;
}
