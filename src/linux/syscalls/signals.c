/* Calls on signals, timers and clocks whose structures have padding, opaque values or optional fields. */
#include <sys/timex.h>
#include <time.h>

#include "linux/raw.h"
#include "linux/syscalls/rows.h"

void walk_sigaction(struct walk *walk)
{
    struct action {
        uint64_t handler, flags, restorer, mask;
    };
    guest_addr action = walk->args[1];
    if (!action || walk->after)
        return;
    WALK_FIELD(walk, "act->sa_", struct action, action, handler);
    WALK_FIELD(walk, "act->sa_", struct action, action, mask);
    /* The kernel drops the upper half of the flags. */
    walk_reads(walk, "act->sa_flags", action + offsetof(struct action, flags), sizeof(int));
    if (PEEK_FIELD(struct action, action, flags) & ACTION_HAS_RESTORER)
        WALK_FIELD(walk, "act->sa_", struct action, action, restorer);
}

void walk_sigprocmask(struct walk *walk)
{
    if (!walk->args[1])
        return;
    WALK_ARGUMENT(walk, 0, INT(how));
    /* Unwinders pass a bad `how` to learn whether an address can be read. */
    if ((unsigned)walk->args[0] <= SIG_SETMASK)
        walk_reads(walk, "set", walk->args[1], sizeof(uint64_t));
}

void walk_sigaltstack(struct walk *walk)
{
    guest_addr stack = walk->args[0];
    if (!stack)
        return;
    WALK_FIELD(walk, "ss->", stack_t, stack, ss_flags);
    if (!(PEEK_FIELD(stack_t, stack, ss_flags) & SS_DISABLE)) {
        WALK_FIELD(walk, "ss->", stack_t, stack, ss_sp);
        WALK_FIELD(walk, "ss->", stack_t, stack, ss_size);
    }
}

/* The rest goes to the receiver as it is. */
static void walk_signal_code(struct walk *walk, guest_addr info)
{
    if (info)
        walk_reads(walk, "uinfo", info + offsetof(siginfo_t, si_code), sizeof(int));
}

void walk_sigqueueinfo(struct walk *walk)
{
    walk_signal_code(walk, walk->args[2]);
}

void walk_tgsigqueueinfo(struct walk *walk)
{
    walk_signal_code(walk, walk->args[3]);
}

static void walk_event(struct walk *walk, const char *name, guest_addr event)
{
    if (!event)
        return;
    int kind = PEEK_FIELD(struct sigevent, event, sigev_notify);
    walk->parameter.parent = name;
    WALK_FIELD(walk, "", struct sigevent, event, sigev_notify);
    if (kind != SIGEV_NONE)
        WALK_FIELD(walk, "", struct sigevent, event, sigev_signo);
    if (kind & SIGEV_THREAD_ID)
        walk_reads(walk, "sigev_notify_thread_id", event + offsetof(struct sigevent, _sigev_un), sizeof(int));
}

void walk_timer_create(struct walk *walk)
{
    walk_event(walk, "evp", walk->args[1]);
}

void walk_mq_notify(struct walk *walk)
{
    walk_event(walk, "notification", walk->args[1]);
}

void walk_clock_nanosleep(struct walk *walk)
{
    if (!(walk->args[1] & TIMER_ABSTIME))
        WALK_ARGUMENT(walk, 3, REMAINDER(rmtp));
}

static void walk_clock_adjustment(struct walk *walk, guest_addr request)
{
    // clang-format off
#define SETTING(mode, field) {mode, offsetof(struct timex, field), FIELD_BYTES(struct timex, field), "timex->" #field}
    // clang-format on
    static const struct {
        unsigned mode;
        uint8_t offset, size;
        const char *name;
    } settings[] = {
        SETTING(ADJ_OFFSET, offset),     SETTING(ADJ_FREQUENCY, freq),
        SETTING(ADJ_MAXERROR, maxerror), SETTING(ADJ_ESTERROR, esterror),
        SETTING(ADJ_STATUS, status),     SETTING(ADJ_TIMECONST | ADJ_TAI, constant),
        SETTING(ADJ_SETOFFSET, time),    SETTING(ADJ_TICK, tick),
    };
    unsigned modes = PEEK_FIELD(struct timex, request, modes);
    WALK_FIELD(walk, "timex->", struct timex, request, modes);
    for (size_t i = 0; i < COUNT_OF(settings) && modes != ADJ_OFFSET_SS_READ; i++)
        if (modes & settings[i].mode)
            walk_reads(walk, settings[i].name, request + settings[i].offset, settings[i].size);
    walk_fills(walk, "timex", request, sizeof(struct timex));
}

void walk_adjtimex(struct walk *walk)
{
    walk_clock_adjustment(walk, walk->args[0]);
}

void walk_clock_adjtime(struct walk *walk)
{
    walk_clock_adjustment(walk, walk->args[1]);
}
