#include "translate/x86/builder.h"

static block_state no_state(void)
{
    return 0;
}

static void build_nothing(struct builder *b)
{
    (void)b;
}

static void ignore_event(void)
{
}

static void ignore_range(guest_addr start, guest_addr end)
{
    (void)start, (void)end;
}

static void ignore_writes(uint16_t gprs, size_t pushed)
{
    (void)gprs, (void)pushed;
}

const struct instrumenter idle_instrumenter = {
    .current_state = no_state,
    .forget = build_nothing,
    .instruction = build_nothing,
    .detour = build_nothing,
    .called = build_nothing,
    .replaced = build_nothing,
    .stack_loaded = build_nothing,
    .stack_died = ignore_range,
    .stack_switched = ignore_event,
    .emulated = ignore_writes,
    .log_stats = ignore_event,
};
