#include "tools/massif/pages.h"

#include <search.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "linux/mappings.h"
#include "tools/massif/profile.h"
#include "tools/x86/meter.h"
#include "tools/xtree.h"

struct stretch {
    guest_addr start, end;
    trace_id site;
};

/* Under the profile's lock. */
static void *stretches;
static guest_addr break_top;

/* Stretches that overlap are equal. */
static int compare_stretches(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

static void enter(struct stretch stretch)
{
    struct stretch *copy = allocate(sizeof *copy);
    *copy = stretch;
    INVARIANT(tsearch(copy, &stretches, compare_stretches));
}

/* What a cut leaves of a block is a block. */
static void keep_piece(struct stretch piece)
{
    if (piece.start < piece.end) {
        enter(piece);
        sites[piece.site].blocks++;
    }
}

static void unmap(guest_addr start, guest_addr end)
{
    const struct stretch range = {start, end, 0};
    for (struct stretch **found; start < end && (found = tfind(&range, &stretches, compare_stretches));) {
        struct stretch *old = *found;
        tdelete(old, &stretches, compare_stretches);
        size_t bytes = MIN(old->end, end) - MAX(old->start, start);
        profile_lose(old->site, bytes == old->end - old->start ? old->start : UINT64_MAX, bytes, 0);
        if (options.xtree_memory == XTREE_MEMORY_FULL)
            xtree_note_free(trace_here(vcpu.cpu.rip - 1), bytes);
        keep_piece((struct stretch){old->start, start, old->site});
        keep_piece((struct stretch){end, old->end, old->site});
        free(old);
    }
}

static void map(guest_addr start, guest_addr end, trace_id stack)
{
    unmap(start, end);
    trace_id site = start < end ? site_of(stack) : 0;
    if (!site)
        return;
    enter((struct stretch){start, end, site});
    profile_gain(site, start, end - start, 0);
    xtree_note_allocation(site, end - start);
}

void pages_start(void)
{
    meter.lowest_sp = align_down(vcpu.cpu.gpr[RSP], PAGE_BYTES);
    profile_begin();
    for (struct mapping mapping = {0}; mapping_next(mapping.end, &mapping);) {
        guest_addr start = mapping.kind == MAPPING_MAIN_STACK ? meter.lowest_sp : mapping.start;
        map(start, mapping.end, trace_of_one_frame(start));
    }
    profile_end();
}

void pages_stack_grew(void)
{
    guest_addr low = align_down(vcpu.cpu.gpr[RSP], PAGE_BYTES);
    if (low < vcpu.stack_low)
        return;
    profile_begin();
    map(low, meter.lowest_sp, trace_here(vcpu.cpu.rip));
    profile_end();
    meter.lowest_sp = low;
}

/* The end of the System V segment that is attached at `start`, or `start`. */
static guest_addr segment_end(guest_addr start)
{
    struct mapping piece = {.end = start};
    guest_addr end = start;
    while (mapping_next(end, &piece) && piece.kind == MAPPING_SYSTEM_V && piece.start - piece.offset == start)
        end = piece.end;
    return end;
}

static guest_addr range_end(guest_addr start, size_t length)
{
    return align_up(start + length, PAGE_BYTES);
}

/* A range is given up before the call, since another thread may be given it at once. */
void pages_before_syscall(const struct syscall *call)
{
    guest_addr start = call->args[0];
    if ((call->number != SYS_munmap && call->number != SYS_shmdt) || start % PAGE_BYTES)
        return;
    guest_addr end = call->number == SYS_munmap ? range_end(start, call->args[1]) : segment_end(start);
    if (end <= start || end > USER_SPACE_END)
        return;
    profile_begin();
    unmap(start, end);
    profile_end();
}

void pages_after_syscall(const struct syscall *call)
{
    long number = call->number;
    if (call->result < 0 ||
        (number != SYS_mmap && number != SYS_mremap && number != SYS_brk && number != SYS_shmat))
        return;
    guest_addr start = call->result, end;
    profile_begin();
    if (number == SYS_brk) {
        end = range_end(start, 0);
        struct mapping mapping;
        if (!break_top) /* the first call need not be a question */
            break_top = mapping_at(end - 1, &mapping) && mapping.kind == MAPPING_BREAK ? mapping.start : end;
        start = break_top;
        break_top = end;
        unmap(end, start);
    } else if (number == SYS_mremap) {
        if (!(call->args[3] & MREMAP_DONTUNMAP))
            unmap(call->args[0], range_end(call->args[0], call->args[1]));
        end = range_end(start, call->args[2]);
    } else {
        end = number == SYS_mmap ? range_end(start, call->args[1]) : segment_end(start);
    }
    map(start, end, trace_here(vcpu.cpu.rip - 1));
    profile_end();
}
