/* The engine's entry: undoes what the launcher did, reads the options, and runs the guest under a tool. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "base/options.h"
#include "cli/launch.h"
#include "gdb/server.h"
#include "linux/process.h"
#include "linux/rlimits.h"
#include "report/observer.h"
#include "report/report.h"
#include "runtimes/runtime.h"
#include "tools/callgrind/callgrind.h"
#include "tools/massif/massif.h"
#include "tools/memcheck/memcheck.h"

static const struct tool none_tool = {.name = "none", .title = "None, a run with no checks"};
/* The first is the default. */
static const struct tool *const tools[] = {&memcheck_tool, &massif_tool, &callgrind_tool, &cachegrind_tool,
                                           &none_tool};

/* Removes the last variable if it starts with `prefix`, and returns the rest of it; else NULL. */
static char *take_last_variable(size_t *count, const char *prefix)
{
    if (!*count || !starts_with(environ[*count - 1], prefix))
        return NULL;
    char *value = environ[--*count] + strlen(prefix);
    environ[*count] = NULL;
    return value;
}

static void undo_launch(size_t *count)
{
    char *launch = take_last_variable(count, LAUNCH_PREFIX);
    if (!launch)
        fatal(1, "this is vigil's engine; run `vigil` instead");
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    stack.rlim_cur = strtoul(launch, &launch, 16);
    setrlimit(RLIMIT_STACK, &stack);
    limits_init(launch);
    process.launcher = strchr(launch, ':') + 1;
    for (size_t i = 0; i < *count; i++)
        if (starts_with(environ[i], HIDDEN_PREFIX))
            environ[i] += strlen(HIDDEN_PREFIX);
}

static const struct tool *tool_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        if (strcmp(tools[i]->name, name) == 0)
            return tools[i];
    internal_error("no tool is named %s", name);
}

/* The guest's argv: the command, under another name if one is given. */
static char **guest_arguments(char *name)
{
    size_t count = 0;
    while (options.command[count])
        count++;
    char **arguments = allocate((count + 1) * sizeof *arguments);
    memcpy(arguments, options.command, count * sizeof *arguments);
    if (name)
        arguments[0] = name;
    return arguments;
}

int main(int argc, char **argv)
{
    (void)argc;
    size_t count = 0;
    while (environ[count])
        count++;
    process.auxiliary = (const Elf64_auxv_t *)(environ + count + 1);
    undo_launch(&count);
    const char *exec_descriptor = take_last_variable(&count, EXEC_DESCRIPTOR_VARIABLE "=");
    const char *exec_limits = take_last_variable(&count, EXEC_LIMITS_VARIABLE "=");
    if (exec_limits)
        limits_init(exec_limits);
    char *exec_name = take_last_variable(&count, EXEC_NAME_VARIABLE "=");

    for (size_t i = 0; i < COUNT_OF(tools); i++)
        options_add_tool(tools[i]->name);
    options_parse(argv);
    static struct program program;
    const char *path = program_search(options.command[0]);
    if (!path)
        fatal(STATUS_NOT_FOUND, "%s: command not found", options.command[0]);
    if (!program_open(&program, path, true))
        fatal(program.status, "%s: %s", path, program.problem);
    if (exec_descriptor)
        close((int)strtol(exec_descriptor, NULL, 10));

    process.tool = tool_named(options.tool);
    process.runtimes = &runtime_hooks;
    process.observer = &report_observer;
    process.debugger = &gdb_server;
    process.program = &program;
    process.arguments = guest_arguments(exec_name);
    process.environment = environ;
    report_start();
    process_run();
}
