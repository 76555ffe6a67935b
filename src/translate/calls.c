#include "translate/calls.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/map.h"
#include "translate/x86/flow.h"

enum { MAX_FRAMES = 1 << 24 };
#define FRAMES_BYTES (MAX_FRAMES * sizeof(struct call_frame))
#define NO_FLOOR UINT64_MAX

/* longjmp and exceptions resume a function with rsp at most this far above the slot of the call that it made.
 */
enum { UNWIND_SLACK = 264 };
/* On a stack of unknown size, a load that lowers rsp by no more than this is an allocation, not a switch. */
enum { ALLOCATION_LIMIT = 2048 };
/* Stacks that are left for good are never resumed, so past this many the older half is forgotten. */
enum { MAX_PARKED = 1 << 20 };

/* The frames of a stack that no thread runs on. */
struct parked {
    uint64_t serial;
    guest_addr floor;
    size_t count;
    struct call_frame frames[];
};

DEFINE_LOCK(lock, RANK_CALL_STACKS)
static struct call_stack *all_threads;
static struct map parked_stacks; /* by the sp at which each was left */
static uint64_t park_serial;
static struct call_frame *spare_frames[16]; /* of threads that have ended */
static size_t spare_count;

/* Where the thread left its own stack, which it may come back to at any depth. */
static PER_THREAD guest_addr home_parked_at;

/* Where the thread's own stack was interrupted by a handler that runs above it, on an alternate stack. */
static PER_THREAD guest_addr floor_lifted_at;

static const uint8_t *landing_for(guest_addr address, bool inert)
{
    cache_lock();
    const uint8_t *landing = lasting_landing(address, inert);
    cache_unlock();
    return landing;
}

static bool is_call(const struct call_frame *frame)
{
    return !landing_is_inert(frame->landing);
}

static void start_stack(guest_addr sp, guest_addr floor)
{
    vcpu.call_top = vcpu.calls->frames;
    *vcpu.call_top = (struct call_frame){landing_for(0, true), sp};
    vcpu.stack_floor = floor;
}

static struct call_frame *map_frames(void)
{
    lock_take(&lock);
    struct call_frame *frames = spare_count ? spare_frames[--spare_count] : NULL;
    lock_release(&lock);
    if (!frames) {
        frames = reserve_pages(0, FRAMES_BYTES + PAGE_BYTES, PROT_READ | PROT_WRITE);
        mprotect(frames + MAX_FRAMES, PAGE_BYTES, PROT_NONE);
    }
    return frames;
}

void calls_start(void)
{
    struct call_stack *calls = vcpu.calls = allocate(sizeof *calls);
    calls->frames = map_frames();
    calls->owner = &vcpu;
    home_parked_at = 0;
    lock_take(&lock);
    start_stack(vcpu.cpu.gpr[RSP], vcpu.stack_low < vcpu.stack_high ? vcpu.stack_low : NO_FLOOR);
    calls->next = all_threads;
    if (all_threads)
        all_threads->previous = calls;
    all_threads = calls;
    lock_release(&lock);
}

static void discard(struct call_stack *calls)
{
    *(calls->previous ? &calls->previous->next : &all_threads) = calls->next;
    if (calls->next)
        calls->next->previous = calls->previous;
    if (spare_count < COUNT_OF(spare_frames))
        spare_frames[spare_count++] = calls->frames;
    else
        munmap(calls->frames, FRAMES_BYTES + PAGE_BYTES);
    free(calls);
}

void calls_end(void)
{
    lock_take(&lock);
    discard(vcpu.calls);
    lock_release(&lock);
    vcpu.calls = NULL;
}

void translate_forked(void)
{
    for (struct call_stack *calls = all_threads, *next; calls; calls = next) {
        next = calls->next;
        if (calls != vcpu.calls)
            discard(calls);
    }
}

/* Only code that keeps calling and never returns gets here. The oldest frames go first. */
static void drop_older_half(void)
{
    struct call_frame *kept = vcpu.calls->frames + MAX_FRAMES / 2;
    memmove(vcpu.calls->frames + 1, kept + 1, (vcpu.call_top - kept) * sizeof *kept);
    vcpu.call_top -= MAX_FRAMES / 2;
}

bool calls_make_room(const void *fault_address)
{
    if (!vcpu.calls || fault_address != vcpu.calls->frames + MAX_FRAMES)
        return false;
    drop_older_half();
    return true;
}

static void push(guest_addr address, guest_addr sp, bool interrupted)
{
    if (vcpu.call_top + 1 == vcpu.calls->frames + MAX_FRAMES)
        drop_older_half();
    *++vcpu.call_top = (struct call_frame){landing_for(address, interrupted), sp};
}

static void drop_frames_below(guest_addr sp)
{
    while (is_call(vcpu.call_top) && vcpu.call_top->sp < sp)
        vcpu.call_top--;
}

void calls_drop_stale(guest_addr sp, size_t live_frames)
{
    struct call_frame *from = vcpu.call_top, *to = from;
    for (; from > vcpu.calls->frames && live_frames; from--) {
        if (is_call(from) && from->sp < sp)
            continue;
        sp = from->sp + is_call(from);
        *to-- = *from;
        live_frames--;
    }
    if (to == from)
        return;
    memmove(from + 1, to + 1, (vcpu.call_top - to) * sizeof *to);
    vcpu.call_top -= to - from;
}

void calls_push(guest_addr return_address)
{
    push(return_address, vcpu.cpu.gpr[RSP], false);
}

void calls_returned(void)
{
    guest_addr sp = vcpu.cpu.gpr[RSP];
    drop_frames_below(sp);
    struct call_frame *root = vcpu.calls->frames;
    if (vcpu.call_top == root)
        root->sp = MAX(root->sp, sp);
}

/* --- Unwinding --- */

static void stack_died(guest_addr start, guest_addr end)
{
    if (instrumenter && start < end)
        instrumenter->stack_died(start, end);
}

/* The frame whose function goes on, if rsp now looks as longjmp or an exception would leave it. */
static struct call_frame *resumed_frame(guest_addr sp)
{
    for (struct call_frame *frame = vcpu.call_top; frame > vcpu.calls->frames; frame--)
        if (sp - frame->sp <= UNWIND_SLACK && (!is_call(frame - 1) || frame[-1].sp >= sp))
            return frame;
    return NULL;
}

static void leave_handler(const struct call_frame *interrupted)
{
    if (interrupted->sp == floor_lifted_at) {
        vcpu.stack_floor = vcpu.stack_low;
        floor_lifted_at = 0;
    }
}

static bool unwind(guest_addr previous_sp, guest_addr sp)
{
    struct call_frame *resumed = resumed_frame(sp);
    if (!resumed)
        return false;
    /* A handler may have run on another stack, so each stretch between signals dies on its own. */
    guest_addr low = previous_sp;
    for (struct call_frame *frame = vcpu.call_top; frame >= resumed; frame--) {
        if (is_call(frame) || (low >= vcpu.stack_floor && low < frame->sp && frame->sp < vcpu.stack_high))
            continue;
        if (frame < vcpu.call_top)
            stack_died(low, frame[1].sp);
        low = frame->sp - RED_ZONE_BYTES;
        leave_handler(frame);
    }
    stack_died(low, sp);
    vcpu.call_top = resumed - 1;
    return true;
}

/* --- Switching stacks --- */

static void forget_older_parked(void)
{
    struct map old = parked_stacks;
    parked_stacks = (struct map){0};
    for (size_t i = 0; i < old.capacity; i++) {
        struct parked *parked = (struct parked *)old.slots[i].value;
        if (parked && park_serial - parked->serial < MAX_PARKED / 2)
            map_put(&parked_stacks, old.slots[i].key, (uint64_t)parked);
        else
            free(parked);
    }
    map_clear(&old);
}

static void park(guest_addr sp)
{
    if (!sp)
        return;
    calls_drop_stale(sp, SIZE_MAX);
    size_t count = vcpu.call_top - vcpu.calls->frames + 1;
    struct parked *parked = (struct parked *)map_get(&parked_stacks, sp);
    parked = reallocate(parked, sizeof *parked + count * sizeof *parked->frames);
    *parked = (struct parked){.serial = park_serial++, .floor = vcpu.stack_floor, .count = count};
    memcpy(parked->frames, vcpu.calls->frames, count * sizeof *parked->frames);
    map_put(&parked_stacks, sp, (uint64_t)parked);
    if (vcpu.stack_floor != NO_FLOOR)
        home_parked_at = sp;
    if (parked_stacks.count > MAX_PARKED)
        forget_older_parked();
}

static struct parked *take_parked(guest_addr sp)
{
    struct parked *parked = sp ? (struct parked *)map_get(&parked_stacks, sp) : NULL;
    if (parked)
        map_remove(&parked_stacks, sp);
    return parked;
}

static void resume(struct parked *parked)
{
    memcpy(vcpu.calls->frames, parked->frames, parked->count * sizeof *parked->frames);
    vcpu.call_top = vcpu.calls->frames + parked->count - 1;
    vcpu.stack_floor = parked->floor == vcpu.stack_low ? parked->floor : NO_FLOOR;
    free(parked);
}

/* A switch goes back to where the stack was left, or to just past the return address that lay there. */
static bool switch_to_parked(guest_addr previous_sp, guest_addr sp)
{
    lock_take(&lock);
    struct parked *parked = take_parked(sp);
    if (!parked)
        parked = take_parked(sp - 8);
    if (parked) {
        park(previous_sp);
        resume(parked);
    }
    lock_release(&lock);
    return parked;
}

static void switch_to_unknown(guest_addr previous_sp, guest_addr sp)
{
    bool in_own_stack = sp >= vcpu.stack_low && sp < vcpu.stack_high;
    lock_take(&lock);
    struct parked *home = in_own_stack && vcpu.stack_floor == NO_FLOOR ? take_parked(home_parked_at) : NULL;
    guest_addr home_sp = home_parked_at;
    park(previous_sp);
    if (home)
        resume(home);
    lock_release(&lock);
    if (home && unwind(home_sp, sp))
        return;

    lock_take(&lock);
    if (home)
        park(home_sp);
    if (in_own_stack && vcpu.stack_floor != NO_FLOOR) {
        /* Either a coroutine's stack is a local array, or frames were unwound in some way of the guest's own.
         * The outer frames are its callers in both cases, but nothing may be taken for dead. */
        drop_frames_below(sp);
        vcpu.stack_floor = NO_FLOOR;
    } else {
        start_stack(sp, NO_FLOOR);
    }
    lock_release(&lock);
}

void calls_stack_moved(guest_addr previous_sp)
{
    guest_addr sp = vcpu.cpu.gpr[RSP];
    drop_frames_below(previous_sp);
    bool raised = sp >= previous_sp;
    if (raised ? sp <= vcpu.call_top->sp && vcpu.call_top->sp - previous_sp < UNWIND_SLACK
               : sp >= vcpu.stack_floor) {
        stack_died(previous_sp, sp);
        return;
    }
    if (!switch_to_parked(previous_sp, sp)) {
        if (raised && is_call(vcpu.call_top) && sp <= vcpu.call_top->sp) {
            stack_died(previous_sp, sp);
            return;
        }
        if (unwind(previous_sp, sp) || (!raised && previous_sp - sp <= ALLOCATION_LIMIT))
            return;
        switch_to_unknown(previous_sp, sp);
    }
    if (instrumenter)
        instrumenter->stack_switched();
}

/* --- Signals --- */

void translate_signal_entered(guest_addr interrupted_pc, guest_addr interrupted_sp, guest_addr restorer)
{
    drop_frames_below(interrupted_sp);
    push(interrupted_pc, interrupted_sp, true);
    calls_push(restorer);
    if (vcpu.cpu.gpr[RSP] > interrupted_sp && vcpu.stack_floor != NO_FLOOR) {
        vcpu.stack_floor = NO_FLOOR;
        floor_lifted_at = interrupted_sp;
    }
}

void translate_signal_returned(guest_addr sigreturn_sp)
{
    struct call_frame *frame = vcpu.call_top;
    while (is_call(frame))
        frame--;
    guest_addr previous_sp = sigreturn_sp;
    if (frame > vcpu.calls->frames) {
        previous_sp = frame->sp;
        vcpu.call_top = frame - 1;
        leave_handler(frame);
    }
    if (vcpu.cpu.gpr[RSP] != previous_sp)
        calls_stack_moved(previous_sp);
}

/* --- Emptying the cache --- */

/* Meanwhile, a frame's landing holds its return address, shifted, and whether it is inert. */
static void detach(struct call_frame *frame)
{
    frame->landing =
        (const uint8_t *)(landing_address(frame->landing) << 1 | landing_is_inert(frame->landing));
}

static void attach(struct call_frame *frame)
{
    uint64_t detached = (uint64_t)frame->landing;
    frame->landing = lasting_landing(detached >> 1, detached & 1);
}

static void for_each_frame(void (*action)(struct call_frame *))
{
    for (struct call_stack *calls = all_threads; calls; calls = calls->next)
        for (struct call_frame *frame = calls->frames; frame <= calls->owner->call_top; frame++)
            action(frame);
    for (size_t i = 0; i < parked_stacks.capacity; i++) {
        struct parked *parked = (struct parked *)parked_stacks.slots[i].value;
        for (size_t n = 0; parked && n < parked->count; n++)
            action(&parked->frames[n]);
    }
}

void calls_outlast(void (*reset)(void))
{
    lock_take(&lock);
    cache_lock();
    for_each_frame(detach);
    reset();
    for_each_frame(attach);
    cache_unlock();
    lock_release(&lock);
}
