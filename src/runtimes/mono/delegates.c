#include "runtimes/mono/delegates.h"

#include <stdlib.h>

#include "base/lock.h"
#include "base/map.h"

struct delegate {
    uint64_t handle; /* the agent's */
    const char *type;
    const struct generated_code *thunk;
    trace_id allocated_at, passed_at;
    const struct collection *collection; /* that took it */
};

static const struct error_kind collected_delegate = {"CollectedDelegate", "Memcheck:Delegate", false};

DEFINE_LOCK(lock, RANK_LEAF)
static struct map
    allocation_stacks; /* by address; that of a dead delegate stays until the address is reused */
static ARRAY(struct delegate *) living;
static size_t judged; /* how many of those the collection under way has been given */
static struct map dead_by_thunk;

/* The latest delegate that this thread began to marshal. */
static PER_THREAD struct {
    guest_addr delegate, marshaller, sp;
    const struct generated_code *thunk;
} passing;

void delegates_note_allocation(const struct managed_object *delegate)
{
    lock_take(&lock);
    map_put(&allocation_stacks, delegate->address, delegate->allocated_at);
    lock_release(&lock);
}

void delegates_note_move(guest_addr from, guest_addr to)
{
    lock_take(&lock);
    trace_id stack = map_get(&allocation_stacks, from);
    if (stack) {
        map_remove(&allocation_stacks, from);
        map_put(&allocation_stacks, to, stack);
    }
    lock_release(&lock);
}

static void begin_passing(void)
{
    passing.delegate = vcpu.cpu.gpr[RDI];
    passing.marshaller = vcpu.cpu.rip;
    passing.sp = vcpu.cpu.gpr[RSP];
}

void delegates_watch_marshaller(guest_addr entry)
{
    if (heap_listener.set_accessible)
        translate_watch(entry, begin_passing);
}

guest_addr delegates_note_thunk(guest_addr thunk)
{
    struct stack_frame frame;
    bool is_still_passing = passing.delegate && trace_frame_holding(&vcpu, passing.sp, &frame) &&
                            frame.end == passing.sp + sizeof(guest_addr) &&
                            generated_at(frame.pc) == generated_at(passing.marshaller);
    passing.thunk = generated_of(symbols_ref(thunk)); /* which keeps it */
    return is_still_passing && passing.thunk ? passing.delegate : 0;
}

bool delegate_passed(struct cpu *cpu)
{
    struct delegate *delegate = allocate(sizeof *delegate);
    *delegate = (struct delegate){.handle = cpu->gpr[RDI],
                                  .type = (const char *)cpu->gpr[RSI],
                                  .thunk = passing.thunk,
                                  .passed_at = trace_here(cpu->rip)};
    lock_take(&lock);
    delegate->allocated_at = map_get(&allocation_stacks, passing.delegate);
    ARRAY_PUSH(&living, delegate);
    lock_release(&lock);
    passing.delegate = 0;
    return true;
}

static void report_call(void)
{
    guest_addr pc = vcpu.cpu.rip;
    lock_take(&lock);
    const struct delegate *delegate = (const struct delegate *)map_get(&dead_by_thunk, pc);
    lock_release(&lock);
    if (generated_at(pc) != delegate->thunk) {
        translate_watch(pc, NULL);
        return;
    }
    struct error *error =
        error_begin(&(struct error_key){.kind = &collected_delegate, .stack = trace_of_caller()});
    if (!error)
        return;
    error_headline(error, "Call through a collected delegate of type %s", delegate->type);
    collection_describe(error, delegate->collection, "The delegate was collected");
    error_note(error, "It was passed to native code at");
    error_stack(error, delegate->passed_at);
    if (delegate->allocated_at) {
        error_note(error, "It was alloc'd at");
        error_stack(error, delegate->allocated_at);
    }
    error_end(error);
}

bool next_delegate(struct cpu *cpu)
{
    const struct collection *collection = collection_at_hand();
    struct delegate *dead = NULL;
    lock_take(&lock);
    if ((uint8_t)cpu->gpr[RDI]) {
        dead = living.items[--judged];
        living.items[judged] = living.items[--living.count];
        dead->collection = collection;
        map_put(&dead_by_thunk, dead->thunk->start, (uint64_t)dead);
    }
    uint64_t handle = judged < living.count ? living.items[judged]->handle : 0;
    judged = handle ? judged + 1 : 0;
    lock_release(&lock);
    if (dead)
        translate_watch(dead->thunk->start, report_call);
    return service_returns(cpu, handle);
}
