#include "translate/debug.h"

#include "base/map.h"
#include "translate/replace.h"
#include "translate/run.h"
#include "translate/x86/builder.h"

bool keeps_flags;
const struct memory_watcher *memory_watcher;
static struct map breakpoints; /* by address + 1 */

void translate_keep_flags(bool keeps)
{
    if (keeps == keeps_flags)
        return;
    keeps_flags = keeps;
    translate_invalidate(0, SIZE_MAX);
}

void translate_watch_memory(const struct memory_watcher *wanted)
{
    if (wanted == memory_watcher)
        return;
    memory_watcher = wanted;
    translate_invalidate(0, SIZE_MAX);
}

bool is_breakpoint(guest_addr pc)
{
    return UNLIKELY(breakpoints.count) && pc + 1 && map_get(&breakpoints, pc + 1);
}

void translate_set_breakpoint(guest_addr address, bool is_set)
{
    cache_lock();
    if (is_set && address + 1)
        map_put(&breakpoints, address + 1, true);
    else if (is_breakpoint(address))
        map_remove(&breakpoints, address + 1);
    blocks_invalidate(address, 1);
    cache_unlock();
}

void translate_clear_breakpoints(void)
{
    cache_lock();
    for (size_t i = 0; i < breakpoints.capacity; i++)
        if (breakpoints.slots[i].key)
            blocks_invalidate(breakpoints.slots[i].key - 1, 1);
    map_clear(&breakpoints);
    cache_unlock();
}

size_t translate_breakpoint_count(void)
{
    return breakpoints.count;
}

bool translate_is_replaced(guest_addr pc)
{
    cache_lock();
    bool found = replacement_at(pc) || wrapper_of(pc) || bypass_to(pc);
    cache_unlock();
    return found;
}

bool translate_is_running(void)
{
    return vcpu.engine_sp;
}

void translate_nest(void (*body)(void))
{
    struct vcpu outer = vcpu;
    vcpu.engine_sp = vcpu.in_replacement = 0;
    __atomic_and_fetch(&vcpu.interrupted, ~INTERRUPT_TRAP_FLAG, __ATOMIC_RELAXED);
    cache_pins++;
    body();
    cache_pins--;
    __atomic_or_fetch(&vcpu.interrupted, outer.interrupted & INTERRUPT_TRAP_FLAG, __ATOMIC_RELAXED);
    vcpu.engine_sp = outer.engine_sp;
    vcpu.in_replacement = outer.in_replacement;
    vcpu.previous_sp = outer.previous_sp;
    vcpu.wrapped_function = outer.wrapped_function;
    vcpu.fault = outer.fault;
    vcpu.fault_trap = outer.fault_trap;
    vcpu.fault_error = outer.fault_error;
}

void translate_stack_edited(void)
{
    if (instrumenter)
        instrumenter->stack_switched();
}
