#include "cli/ctl/multi.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/ctl/talk.h"
#include "cli/ctl/targets.h"

#define NO_ACKNOWLEDGEMENTS "QStartNoAckMode"

/* By the start of a request. */
static const struct {
    const char *request, *reply;
} idle_replies[] = {
    {"qSupported", CHANNEL_FEATURES},
    {NO_ACKNOWLEDGEMENTS, "OK"},
    {"!", "OK"},
    {"H", "OK"},
    {"QPassSignals:", "OK"},
    {"qSymbol:", "OK"},
    {"?", "W00"},
    {"qXfer:", "E01"},
    {"qRcmd,", "E01"},
    {"vAttach;", "E01"},
    {"", ""},
};

/* `words` are the program and its arguments, each in hexadecimal behind a semicolon. They are decoded in
 * place. Returns 0 on failure. */
static pid_t launch(const char *launcher, char **arguments, char *words)
{
    ARRAY(char *) command = {0};
    ARRAY_PUSH(&command, (char *)launcher);
    ARRAY_PUSH(&command, "--vgdb-error=0");
    for (; *arguments; arguments++)
        ARRAY_PUSH(&command, *arguments);
    ARRAY_PUSH(&command, "--vgdb=yes");
    ARRAY_PUSH(&command, "--launched-with-multi=yes");
    ARRAY_PUSH(&command, "--");
    const char *problem = *words && *words != ';' ? NULL : "name it with `set remote exec-file`";
    for (char *word; (word = strsep(&words, ";"));) {
        size_t length = strlen(word) / 2;
        if (!hex_decode(word, word, length))
            problem = "the request is malformed";
        word[length] = '\0';
        ARRAY_PUSH(&command, word);
    }
    ARRAY_PUSH(&command, NULL);

    /* The standard input and output are gdb's connection. */
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&streams, STDERR_FILENO, STDOUT_FILENO);
    pid_t pid = 0;
    (void)signal(SIGPIPE, SIG_DFL);
    int error = problem ? 0 : posix_spawnp(&pid, launcher, &streams, NULL, command.items, environ);
    (void)signal(SIGPIPE, SIG_IGN);
    posix_spawn_file_actions_destroy(&streams);
    free((void *)command.items);
    if (!problem && !error)
        return pid;
    (void)fprintf(stderr, "cannot run the program under %s: %s\n", launcher,
                  problem ? problem : strerror(error));
    return 0;
}

/* False if the process has ended instead, as it does when it cannot load the program. */
static bool await_start(pid_t pid)
{
    while (!targets_find(pid, NULL).count) {
        if (waitpid(pid, NULL, WNOHANG) != 0)
            return false;
        usleep(SEARCH_MICROSECONDS);
    }
    return true;
}

/* False if gdb has left meanwhile, or waits for a process that has gone without a word. */
static bool run(pid_t pid, bool acknowledges)
{
    static struct packet_reader reader;
    if (!pid || !await_start(pid)) {
        packet_send(STDOUT_FILENO, "E01");
        return true;
    }
    int socket = target_connect(pid, BELL_DEBUGGER, 0);
    if (!acknowledges) {
        packet_send(socket, NO_ACKNOWLEDGEMENTS);
        packet_await(socket, &reader);
    }
    packet_send(socket, "?");
    packet_send(STDOUT_FILENO, packet_await(socket, &reader) ? reader.payload : "E01");
    return target_relay(pid, socket);
}

void multi_serve(const char *launcher, char **arguments)
{
    static struct packet_reader reader;
    static char beside[PATH_MAX + sizeof "vigil"];
    if (!launcher && readlink("/proc/self/exe", beside, PATH_MAX - 1) > 0)
        memcpy(strrchr(beside, '/'), "/vigil", sizeof "/vigil");
    launcher = launcher ? launcher : beside;
    for (bool acknowledges = true; packet_await(STDIN_FILENO, &reader);) {
        if (acknowledges && write(STDOUT_FILENO, "+", 1) != 1)
            return;
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
        if (starts_with(reader.payload, "vRun;")) {
            if (!run(launch(launcher, arguments, reader.payload + strlen("vRun;")), acknowledges))
                return;
            continue;
        }
        size_t row = 0;
        while (!starts_with(reader.payload, idle_replies[row].request))
            row++;
        packet_send(STDOUT_FILENO, idle_replies[row].reply);
        acknowledges &= strcmp(reader.payload, NO_ACKNOWLEDGEMENTS) != 0;
    }
}
