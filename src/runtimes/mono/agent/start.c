/* The ways in which Mono is started: by its own launcher, or by a program that embeds it. */
#include "runtimes/mono/agent/agent.h"

unsigned wishes;

static void start(void)
{
    static struct mono_profiler *profiler;
    if (profiler)
        return;
    wishes = vigil_wishes();
    profiler = mono_profiler_create(NULL);
    watch_code(profiler);
    watch_heap(profiler);
    /* After a crash Mono would have gdb list the stacks, and gdb would find those of the engine. */
    if (mini_parse_debug_option)
        mini_parse_debug_option("no-gdb-backtrace");
}

#define WRAP_START(function)                                                                                 \
    AGENT_OPTIONAL void *__real_##function(void *first, void *second);                                       \
    AGENT_EXPORT void *__wrap_##function(void *first, void *second)                                          \
    {                                                                                                        \
        start();                                                                                             \
        return __real_##function(first, second);                                                             \
    }

WRAP_START(mono_main)
WRAP_START(mono_jit_init)
WRAP_START(mono_jit_init_version)
