#include "gdb/watchpoints.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "linux/mappings.h"
#include "linux/space.h"
#include "translate/debug.h"
#include "x86/accesses.h"

enum { LONGEST_WATCH = 64 << 20 };

struct watchpoint {
    enum watch_kind kind;
    guest_addr start;
    size_t length;
    uint8_t *last_seen; /* to tell what code that is not translated has changed */
};

static const char *const reasons[] = {
    [WATCH_WRITE] = "watch:", [WATCH_READ] = "rwatch:", [WATCH_ACCESS] = "awatch:"};

static ARRAY(struct watchpoint) watchpoints;
static guest_addr lowest, highest;
DEFINE_LOCK(last_seen_lock, RANK_LEAF)
static PER_THREAD bool needs_step;
static PER_THREAD struct stop hit;

#define FOR_EACH_WATCHPOINT(name)                                                                            \
    for (struct watchpoint *name = watchpoints.items; name && name < watchpoints.items + watchpoints.count;  \
         name++)

static void discard(struct watchpoint *watchpoint)
{
    free(watchpoint->last_seen);
    *watchpoint = watchpoints.items[--watchpoints.count];
}

bool watchpoint_set(enum watch_kind kind, guest_addr start, size_t length, bool is_set)
{
    if (!length || length > LONGEST_WATCH || !within_guest(start, length))
        return false;
    FOR_EACH_WATCHPOINT(old)
    if (old->kind == kind && old->start == start && old->length == length) {
        discard(old);
        break;
    }
    if (is_set)
        ARRAY_PUSH(&watchpoints, (struct watchpoint){kind, start, length, allocate(length)});
    return true;
}

void watchpoints_clear(void)
{
    while (watchpoints.count)
        discard(&watchpoints.items[watchpoints.count - 1]);
    translate_watch_memory(NULL);
}

size_t watchpoint_count(void)
{
    return watchpoints.count;
}

static const struct watchpoint *first_touched(const struct x86_insn *insn, const struct cpu *cpu,
                                              uint64_t final_count)
{
    struct x86_access accesses[MAX_ACCESSES];
    size_t count = x86_accesses(insn, cpu, final_count, accesses);
    for (const struct x86_access *access = accesses; access < accesses + count; access++) {
        guest_addr end = access->start + access->length;
        if (access->start >= highest || end <= lowest || !access->length)
            continue;
        FOR_EACH_WATCHPOINT(watched)
        if (access->start < watched->start + watched->length && end > watched->start &&
            ((access->reads && watched->kind != WATCH_WRITE) ||
             (access->writes && watched->kind != WATCH_READ)))
            return watched;
    }
    return NULL;
}

static void note_hit(const struct watchpoint *watched)
{
    hit = (struct stop){.signal = SIGTRAP, .reason = reasons[watched->kind], .watched = watched->start};
    __atomic_or_fetch(&vcpu.interrupted, 1, __ATOMIC_RELAXED);
}

static bool has_changed(struct watchpoint *watched)
{
    bool changed = false;
    uint8_t piece[256];
    for (size_t at = 0, length; at < watched->length; at += length) {
        length = MIN(watched->length - at, sizeof piece);
        if (guest_read(piece, watched->start + at, length) &&
            memcmp(piece, watched->last_seen + at, length) != 0) {
            memcpy(watched->last_seen + at, piece, length);
            changed = true;
        }
    }
    return changed;
}

/* A thread whose instruction has touched a watchpoint reports that itself. */
static atomic_bool hit_is_under_way;

static void note_changes(void)
{
    if (!watchpoints.count || hit_is_under_way)
        return;
    lock_take(&last_seen_lock);
    FOR_EACH_WATCHPOINT(watched)
    if (watched->kind != WATCH_READ && has_changed(watched))
        note_hit(watched);
    lock_release(&last_seen_lock);
}

/* A call that counts no bytes and has no argument near the watched ones must not take the blame for another
 * thread's change. */
void watchpoints_after_syscall(void)
{
    enum { NEAR_BYTES = 64 << 10 };
    static const enum gpr arguments[] = {RDI, RSI, RDX, R10, R8, R9};
    bool is_suspect = (int64_t)vcpu.cpu.gpr[RAX] > 0;
    FOR_EACH_WATCHPOINT(watched)
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        is_suspect |=
            watched->start + watched->length - vcpu.cpu.gpr[arguments[i]] < watched->length + NEAR_BYTES;
    if (is_suspect)
        note_changes();
}

static bool stops_before(const struct x86_insn *insn)
{
    return needs_step = first_touched(insn, &vcpu.cpu, 0);
}

void watchpoints_arm(void)
{
    static const struct memory_watcher ours = {stops_before, note_changes};
    lowest = GUEST_END;
    highest = 0;
    hit_is_under_way = false;
    FOR_EACH_WATCHPOINT(watched)
    {
        lowest = MIN(lowest, watched->start);
        highest = MAX(highest, watched->start + watched->length);
        has_changed(watched);
    }
    translate_watch_memory(watchpoints.count ? &ours : NULL);
}

bool watchpoints_need_step(void)
{
    return needs_step;
}

enum stop_reason watchpoints_step(void)
{
    struct x86_insn insn;
    const struct cpu before = vcpu.cpu;
    needs_step = false;
    if (!watchpoints.count || translate_is_replaced(before.rip) || !translate_decode(before.rip, &insn) ||
        !first_touched(&insn, &before, 0))
        return translate_step();
    hit_is_under_way = true;
    enum stop_reason reason = translate_step();
    const struct watchpoint *watched =
        reason == STOP_FAULT ? NULL : first_touched(&insn, &before, vcpu.cpu.gpr[RCX]);
    if (watched)
        note_hit(watched);
    else
        hit_is_under_way = false;
    return reason;
}

bool watchpoints_take_hit(struct stop *stop)
{
    *stop = hit;
    hit.reason = NULL;
    return stop->reason;
}

bool watchpoint_is_gone(const struct stop *stop)
{
    FOR_EACH_WATCHPOINT(watched)
    if (watched->start == stop->watched)
        return false;
    return stop->watched;
}
