/* vigil-ctl, which is also vgdb: sends monitor commands to a run of vigil, or connects gdb to it. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/ctl/callgrind_control.h"
#include "cli/ctl/multi.h"
#include "cli/ctl/port.h"
#include "cli/ctl/talk.h"
#include "cli/ctl/targets.h"

static const char usage[] =
    "usage: vigil-ctl [OPTION...] COMMAND [-c COMMAND]...\n"
    "       gdb -ex 'target remote | vigil-ctl [OPTION...]'\n"
    "Sends monitor commands to a program that runs under vigil, or connects gdb to it.\n"
    "The command `help` lists the others.\n\n"
    "  --pid=NUMBER            the process; needed if there are several\n"
    "  --vgdb-prefix=NAME      only processes that were given this prefix\n"
    "  --wait=SECONDS          wait this long for the process to start [0]\n"
    "  --cmd-time-out=SECONDS  give up on a process that takes longer to answer [never]\n"
    "  --port=NUMBER           wait for gdb on this port of the loopback address; 0 picks one\n"
    "  --multi                 for `target extended-remote`: gdb's `run` starts the program\n"
    "  --valgrind=PROGRAM      with this launcher [the vigil beside vigil-ctl]\n"
    "  --vargs OPTION...       and these options; it comes last\n"
    "  -l                      list the processes\n"
    "  -h, --help              show this list\n"
    "  --version               show the version\n";

static struct {
    long pid, wait, timeout, port;
    const char *prefix, *launcher;
    char **vigil_arguments;
    bool lists, is_multi;
    ARRAY(struct text) commands;
} wanted = {.port = -1};

/* For src/base. */
void fatal(int status, const char *format, ...)
{
    struct text cause = {0};
    (void)status;
    TEXT_FORMAT_REST(&cause, format);
    refuse("%s", cause.chars);
}

static bool take_number(const char *argument, const char *name, long *number)
{
    if (!starts_with(argument, name))
        return false;
    char *end;
    *number = strtol(argument + strlen(name), &end, 10);
    if (end == argument + strlen(name) || *end || *number < 0 || *number > INT_MAX)
        refuse("%s: expected a number", argument);
    return true;
}

static void take_option(const char *argument)
{
    long unused;
    if (take_number(argument, "--pid=", &wanted.pid) || take_number(argument, "--wait=", &wanted.wait) ||
        take_number(argument, "--cmd-time-out=", &wanted.timeout) ||
        take_number(argument, "--port=", &wanted.port) ||
        take_number(argument, "--max-invoke-ms=", &unused) || !strcmp(argument, "-d") ||
        !strcmp(argument, "-T"))
        return;
    if (starts_with(argument, "--vgdb-prefix=")) {
        wanted.prefix = strchr(argument, '=') + 1;
    } else if (!strcmp(argument, "-l") || !strcmp(argument, "-D")) {
        wanted.lists = true;
    } else if (!strcmp(argument, "-h") || !strcmp(argument, "--help") || !strcmp(argument, "--version")) {
        (void)fputs(strchr(argument, 'v') ? "vigil-ctl " VIGIL_VERSION "\n" : usage, stdout);
        exit(0);
    } else if (!strcmp(argument, "--multi")) {
        wanted.is_multi = true;
    } else if (starts_with(argument, "--valgrind=")) {
        wanted.launcher = strchr(argument, '=') + 1;
    } else {
        refuse("unknown option %s; see --help", argument);
    }
}

static void take_arguments(char **arguments)
{
    for (; *arguments && **arguments == '-' && strcmp(*arguments, "-c") != 0; arguments++) {
        if (!strcmp(*arguments, "--vargs")) {
            wanted.vigil_arguments = arguments + 1;
            return;
        }
        take_option(*arguments);
    }
    for (; *arguments; arguments++) {
        bool is_separator = !strcmp(*arguments, "-c");
        if (is_separator && (!arguments[1] || !strcmp(arguments[1], "-c")))
            refuse("-c needs a command");
        if (is_separator || !wanted.commands.count)
            ARRAY_PUSH(&wanted.commands, (struct text){0});
        if (starts_with(*arguments, "--pid="))
            take_option(*arguments);
        else if (!is_separator)
            text_format(&wanted.commands.items[wanted.commands.count - 1], "%s ", *arguments);
    }
}

static void check_combination(void)
{
    bool serves_gdb = !wanted.lists && !wanted.commands.count;
    if (wanted.port > UINT16_MAX)
        refuse("--port=%ld: expected a number up to %d", wanted.port, UINT16_MAX);
    if (!serves_gdb && (wanted.is_multi || wanted.port >= 0))
        refuse("%s is for gdb, and takes no command", wanted.is_multi ? "--multi" : "--port");
    if (!wanted.is_multi && (wanted.launcher || wanted.vigil_arguments))
        refuse("%s needs --multi", wanted.launcher ? "--valgrind" : "--vargs");
    if (serves_gdb && wanted.port < 0 && isatty(STDIN_FILENO))
        refuse("give a command, or run this from gdb with `target remote | vigil-ctl`; see --help");
}

static void await_debugger(void)
{
    if (wanted.port >= 0)
        port_await_debugger(wanted.port);
}

static target_list search(void)
{
    target_list targets = targets_find((pid_t)wanted.pid, wanted.prefix);
    for (long left = wanted.wait * 1000000; !targets.count && left > 0; left -= SEARCH_MICROSECONDS) {
        usleep(SEARCH_MICROSECONDS);
        targets = targets_find((pid_t)wanted.pid, wanted.prefix);
    }
    return targets;
}

static void list(FILE *to, target_list targets)
{
    for (const struct target *target = targets.items; targets.count--; target++)
        (void)fprintf(to, "use --pid=%d for %s: %s\n", target->pid, target->tool, target->command);
}

static pid_t choose(target_list targets)
{
    if (!targets.count && wanted.pid)
        refuse("process %ld %s", wanted.pid, target_absence((pid_t)wanted.pid));
    if (!targets.count)
        refuse("none of this user's processes runs under vigil%s", wanted.prefix ? " with that prefix" : "");
    if (targets.count > 1) {
        list(stderr, targets);
        refuse("%zu processes run under vigil: choose one with --pid", targets.count);
    }
    return targets.items[0].pid;
}

/* The program stands still while the socket is open, so the answers are written afterwards. */
static bool send_commands(int socket)
{
    struct text answers = {0};
    bool has_worked = true;
    for (size_t i = 0; i < wanted.commands.count && has_worked; i++) {
        text_add(&wanted.commands.items[i], "");
        has_worked = target_ask(socket, trim(wanted.commands.items[i].chars), wanted.timeout, &answers);
    }
    close(socket);
    if (answers.length && (fwrite(answers.chars, answers.length, 1, stdout) != 1 || fflush(stdout) != 0))
        refuse("cannot write the answer: %s", strerror(errno));
    return has_worked;
}

int main(int argc, char **argv)
{
    (void)signal(SIGPIPE, SIG_IGN);
    if (!strcmp(program_invocation_short_name, "callgrind_control"))
        return callgrind_control(argc, argv);
    take_arguments(argv + 1);
    check_combination();
    if (wanted.is_multi) {
        await_debugger();
        multi_serve(wanted.launcher, wanted.vigil_arguments ? wanted.vigil_arguments : argv + argc);
        return 0;
    }
    target_list targets = search();
    if (wanted.lists) {
        list(stdout, targets);
        return 0;
    }
    pid_t pid = choose(targets);
    if (wanted.commands.count)
        return !send_commands(target_connect(pid, BELL_COMMANDS, wanted.timeout));
    await_debugger();
    target_relay(pid, target_connect(pid, BELL_DEBUGGER, wanted.timeout));
    return 0;
}
