#include "gdb/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/log.h"
#include "linux/process.h"
#include "linux/raw.h"
#include "linux/signals.h"

/* gdb holds the other end of this pipe. */
static struct descriptor lifeline;
static _Atomic bool has_gdb;

char *control_program(void)
{
    return format_string("%.*svigil-ctl", (int)(base_name(process.launcher) - process.launcher),
                         process.launcher);
}

/* gdb gives it to a shell. */
static char *attach_command(void)
{
    struct text command = {0};
    char *program = control_program();
    text_add(&command, "target remote | '");
    for (const char *at = program; *at; at++)
        text_add_bytes(&command, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    text_format(&command, "' --pid=%d", getpid());
    free(program);
    return command.chars;
}

/* The guest may have redirected its own input and output. */
static void take_terminal(void)
{
    int terminal = open("/dev/tty", O_RDWR);
    for (int fd = 0; terminal >= 0 && fd <= STDERR_FILENO; fd++)
        dup2(terminal, fd);
}

static _Noreturn void become_gdb(const char *path, char *command, int pipe_end)
{
    enum { KEPT = STDERR_FILENO + 1 };
    pipe_end = fcntl(pipe_end, F_DUPFD, KEPT + 1);
    take_terminal();
    dup2(pipe_end, KEPT);
    close_range(KEPT + 1, UINT_MAX, 0);
    for (int number = 1; number <= LAST_SIGNAL; number++)
        KERNEL(SYS_rt_sigaction, number, &(struct signal_action){0}, NULL, sizeof(signal_set));
    restore_signals(0);
    execv(path, (char *[]){"gdb", "-q", "-ex", command, NULL});
    _exit(STATUS_CANNOT_EXECUTE);
}

void terminal_start_gdb(void)
{
    const char *path = program_search("gdb");
    int ends[2];
    if (!path || pipe2(ends, O_CLOEXEC) != 0) {
        log_line("Cannot start gdb: %s", path ? strerror(errno) : "it is not in PATH");
        return;
    }
    char *command = attach_command();
    uint64_t mask = block_all_signals();
    /* A go-between that ends with no signal, and is waited for here. */
    long child = KERNEL(SYS_clone, 0);
    if (child == 0) {
        if (KERNEL(SYS_clone, SIGCHLD) == 0)
            become_gdb(path, command, ends[1]);
        _exit(0);
    }
    if (child > 0)
        waitpid((pid_t)child, NULL, __WCLONE);
    restore_signals(mask);
    has_gdb = child > 0 && descriptor_keep(&lifeline, ends[0]);
    close(ends[0]);
    close(ends[1]);
    free(command);
}

bool terminal_has_gdb(void)
{
    return has_gdb;
}

void terminal_forget_gdb(void)
{
    has_gdb = false;
    descriptor_close(&lifeline);
}

void terminal_await_gdb(int milliseconds)
{
    if (has_gdb && TEMP_FAILURE_RETRY(poll(&(struct pollfd){lifeline.fd, POLLIN, 0}, 1, milliseconds)))
        terminal_forget_gdb();
}
