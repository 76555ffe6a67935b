#include "tools/callgrind/monitor.h"

#include "base/log.h"
#include "tools/callgrind/profile.h"

static void dump(struct words *words)
{
    profile_dump(monitor_has_word(words) ? trim(words->rest) : NULL);
}

static void zero(struct words *words)
{
    (void)words;
    profile_zero();
}

static void show_status(struct words *words)
{
    (void)words;
    struct text status = {0};
    profile_status(&status);
    log_write(&status);
}

static void instrumentation(struct words *words)
{
    if (!monitor_has_word(words)) {
        monitor_print("instrumentation: %s\n", profile_is_instrumenting() ? "on" : "off");
        return;
    }
    int is_on = monitor_choice(words, "off|on");
    if (is_on >= 0)
        profile_instrument(is_on);
}

const struct monitor_command callgrind_commands[] = {
    {"dump", "[REASON]", "write the profile since the last dump", dump, NULL},
    {"zero", "", "set the counts to zero", zero, NULL},
    {"status", "", "show the events, and each thread's open calls with their costs", show_status, NULL},
    {"instrumentation", "[on|off]", "start or stop counting, or say which holds", instrumentation, NULL},
    {0},
};
