#include "tools/memcheck/stacks.h"

#include <stdatomic.h>
#include <sys/syscall.h>

#include "base/lock.h"
#include "linux/mappings.h"
#include "linux/threads.h"
#include "tools/memcheck/heap/heap.h"
#include "tools/memcheck/paint.h"

/* A painted stack that adjoins no other costs two mappings, and the kernel allows a process 65,530. Past this
 * many threads, or this many such coroutines, only the top of a stack is painted. */
enum { MOST_APART = 4096, TOP_BYTES = 16 << 10 };

struct bounds {
    guest_addr low, high;
};

static void paint_top(guest_addr low, guest_addr high)
{
    size_t length = MIN(high - low, TOP_BYTES);
    shadow_set_undefined(high - length, length, 0);
}

/* A stack that came from malloc ends with its block, whatever the guest says. */
static struct bounds usable_part(guest_addr low, guest_addr high)
{
    if (high <= ARENA_START)
        return (struct bounds){low, high};
    struct placed_block placed = heap_live_block_around(high - 1);
    if (!placed.block)
        return (struct bounds){0, 0};
    return (struct bounds){MAX(low, placed.start), MIN(high, placed.start + placed.block->size)};
}

/* --- Threads. One that ends has the kernel drop its dead stack, which the next thread is then given. --- */

DEFINE_LOCK(spares_lock, RANK_LEAF)
static struct bounds spares[16]; /* undefined throughout */
static _Atomic size_t spare_count;

static PER_THREAD bool is_wholly_painted;

/* Removes the spares that overlap the range, and returns one of them. */
static struct bounds take_spares(guest_addr low, guest_addr high)
{
    struct bounds taken = {0, 0};
    if (!spare_count)
        return taken;
    lock_take(&spares_lock);
    for (size_t i = spare_count; i-- > 0;) {
        if (spares[i].low < high && spares[i].high > low) {
            taken = spares[i];
            spares[i] = spares[--spare_count];
        }
    }
    lock_release(&spares_lock);
    return taken;
}

void stacks_forget(guest_addr start, size_t length)
{
    take_spares(start, start + length);
}

bool stacks_keep_shadow(guest_addr start, size_t length)
{
    /* glibc counts the guard in. */
    guest_addr low = MAX(start, vcpu.stack_low), high = start + length;
    if (!is_wholly_painted || vcpu.stack_floor != vcpu.stack_low || low >= high ||
        high + RED_ZONE_BYTES > vcpu.cpu.gpr[RSP] || (start < low && mapped_length(start, 1, PROT_READ)) ||
        low - start > LARGEST_GUARD)
        return false;
    take_spares(low, high);
    lock_take(&spares_lock);
    if (spare_count < COUNT_OF(spares))
        spares[spare_count++] = (struct bounds){low, high};
    lock_release(&spares_lock);
    return true;
}

void stacks_thread_started(void)
{
    guest_addr sp = vcpu.cpu.gpr[RSP];
    if (!vcpu.stack_low || sp <= vcpu.stack_low || sp > vcpu.stack_high)
        return;
    struct bounds stack = usable_part(vcpu.stack_low, sp), spare = take_spares(stack.low, stack.high);
    if (stack.low >= stack.high)
        return;
    bool is_spare = spare.low == stack.low && spare.high <= stack.high;
    is_wholly_painted = is_spare || threads_count() <= MOST_APART;
    if (is_spare)
        shadow_set_undefined(spare.high, stack.high - spare.high, 0);
    else if (is_wholly_painted)
        paint_untouched(stack.low, stack.high - stack.low);
    else
        paint_top(stack.low, stack.high);
}

void stacks_grown(guest_addr start, size_t length)
{
    paint_untouched(start, length);
}

/* --- Waiting. A thread knows its own dead frames by their addresses, but the others have only the shadow.
 * --- */

static bool may_wait(long number)
{
    static const bool waits[] = {
        [SYS_futex] = true,       [SYS_nanosleep] = true, [SYS_clock_nanosleep] = true,
        [SYS_pause] = true,       [SYS_poll] = true,      [SYS_ppoll] = true,
        [SYS_select] = true,      [SYS_pselect6] = true,  [SYS_epoll_wait] = true,
        [SYS_epoll_pwait] = true, [SYS_read] = true,      [SYS_accept] = true,
        [SYS_accept4] = true,     [SYS_wait4] = true,
    };
    return (size_t)number < COUNT_OF(waits) && waits[number];
}

void stacks_in_syscall(long number, bool is_inside)
{
    enum { CLOSED_BYTES = 4096 };
    static PER_THREAD guest_addr closed;
    guest_addr low = vcpu.cpu.gpr[RSP] - RED_ZONE_BYTES - CLOSED_BYTES;
    if (closed)
        paint_shadow(closed, CLOSED_BYTES, SHADOW_UNDEFINED);
    bool closes = is_inside && threads_count() > 1 && may_wait(number) && low >= vcpu.stack_floor &&
                  low < vcpu.stack_high &&
                  first_other_byte(shadow_of(low), CLOSED_BYTES, SHADOW_UNDEFINED) == CLOSED_BYTES;
    closed = closes ? low : 0;
    if (closed)
        shadow_set_no_access(closed, CLOSED_BYTES);
}

/* --- Coroutines. --- */

static bool is_painted(guest_addr address)
{
    return address < GUEST_END && *shadow_of(address) == SHADOW_UNDEFINED;
}

/* A stack that is used again has only the frames to lose that its last coroutine left. */
static void repaint(struct bounds stack)
{
    for (size_t length; stack.high > stack.low; stack.high -= length) {
        length = MIN(stack.high - stack.low, TOP_BYTES);
        if (first_other_byte(shadow_of(stack.high - length), length, SHADOW_UNDEFINED) == length)
            return;
        paint_top(stack.low, stack.high);
    }
}

/* A guard is painted with its stack, so that the mappings of neighbouring stacks merge. */
static guest_addr with_guard(guest_addr low)
{
    struct mapping guard;
    bool is_guarded = mapping_at(low - 1, &guard) && guard.protection == PROT_NONE && guard.end == low &&
                      low - guard.start <= LARGEST_GUARD;
    return is_guarded ? guard.start : low;
}

static void paint_coroutine(struct bounds stack)
{
    static _Atomic size_t apart_count;
    if (is_painted(stack.low)) {
        repaint(stack);
        return;
    }
    guest_addr low = with_guard(stack.low);
    bool adjoins = (low % PAGE_BYTES == 0 && is_painted(low - 1)) ||
                   (stack.high % PAGE_BYTES == 0 && is_painted(stack.high));
    if (stack.high - stack.low > TOP_BYTES && (adjoins || apart_count++ < MOST_APART))
        paint_untouched(low, stack.high - low);
    else
        paint_top(stack.low, stack.high);
}

bool stacks_observe_makecontext(struct cpu *cpu)
{
    stack_t given;
    if (!guest_read(&given, cpu->gpr[RDI] + offsetof(ucontext_t, uc_stack), sizeof given))
        return false;
    guest_addr low = (guest_addr)given.ss_sp;
    bool is_in_use = cpu->gpr[RSP] - low < given.ss_size;
    if (is_in_use || mapped_length(low, given.ss_size, 0) < given.ss_size)
        return false;
    struct bounds stack = usable_part(low, low + given.ss_size);
    if (stack.low < stack.high)
        paint_coroutine(stack);
    return false;
}
