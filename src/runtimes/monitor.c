#include "runtimes/monitor.h"

#include "runtimes/runtime.h"

static void collect(struct words *words)
{
    if (!runtimes_can_collect())
        monitor_fail(words, "The program has no garbage collector that vigil can start");
    else if (monitor_run_errand(runtimes_collect))
        monitor_print("Collected.\n");
    else
        monitor_print("The program will collect as soon as one of its threads can.\n");
}

const struct monitor_command runtime_commands[] = {
    {"gc", "", "have the managed runtime make a full collection", collect, NULL},
    {0},
};
