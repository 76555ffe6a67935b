#include "cli/ctl/targets.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

void refuse(const char *format, ...)
{
    struct text cause = {0};
    TEXT_FORMAT_REST(&cause, format);
    (void)fprintf(stderr, "%s: %s\n", program_invocation_short_name, cause.chars);
    exit(1);
}

/* --- Finding. --- */

static FILE *open_entry(pid_t pid, const char *name)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return fopen(path, "re");
}

/* Any thread will do, and the first may have exited. vigil's program is the dynamic linker. */
static pid_t live_thread(pid_t pid)
{
    char path[64], program[PATH_MAX];
    (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    pid_t found = 0;
    for (const struct dirent *entry; threads && !found && (entry = readdir(threads));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        (void)snprintf(path, sizeof path, "/proc/%d/exe", tid);
        ssize_t length = tid ? readlink(path, program, sizeof program - 1) : -1;
        if (length < 0)
            continue;
        program[length] = '\0';
        found = starts_with(base_name(program), "ld-") ? tid : -1;
    }
    if (threads)
        closedir(threads);
    return MAX(found, 0);
}

/* What follows `name` in the first line of the process's map that has it, or NULL. The caller frees it. */
static char *find_mapping(pid_t pid, const char *name)
{
    pid_t tid = live_thread(pid);
    FILE *maps = tid ? open_entry(tid, "maps") : NULL;
    char *line = NULL, *found = NULL;
    for (size_t capacity; maps && !found && getline(&line, &capacity, maps) > 0;)
        found = strstr(line, name);
    if (maps)
        (void)fclose(maps);
    found = found ? copy_string(found + strlen(name)) : NULL;
    free(line);
    return found;
}

/* Fills in the tool and the prefix. False if the process does not answer rings. */
static bool read_marker(struct target *target)
{
    char *line = find_mapping(target->pid, "/memfd:" MARKER " "), *found = line;
    /* In another namespace a process has another id for itself. The child of a vfork shows its parent's. */
    bool is_own = found && strtol(found, &found, 10) == target->pid && *found++ && strchr(found, ' ') &&
                  strrchr(found, '(') > strchr(found, ' ');
    if (is_own) {
        strrchr(found, '(')[-1] = '\0';
        target->tool = copy_string(strsep(&found, " "));
        target->prefix = copy_string(found ? found : "");
    }
    free(line);
    return is_own;
}

static char *read_command(pid_t pid)
{
    struct text command = {0};
    FILE *file = open_entry(pid, "cmdline");
    text_add(&command, "");
    for (int byte; file && (byte = getc(file)) != EOF;)
        text_add_bytes(&command, &(char){byte < ' ' ? ' ' : byte}, 1);
    if (file)
        (void)fclose(file);
    return trim(command.chars);
}

target_list targets_find(pid_t pid, const char *prefix)
{
    target_list found = {0};
    DIR *processes = opendir("/proc");
    if (!processes)
        refuse("cannot read /proc: %s", strerror(errno));
    for (const struct dirent *entry; (entry = readdir(processes));) {
        struct target target = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};
        if (!target.pid || (pid && target.pid != pid) || !read_marker(&target) ||
            (prefix && strcmp(prefix, target.prefix) != 0))
            continue;
        target.command = read_command(target.pid);
        ARRAY_PUSH(&found, target);
    }
    closedir(processes);
    return found;
}

const char *target_absence(pid_t pid)
{
    if (kill(pid, 0) != 0)
        return errno == EPERM ? "belongs to another user" : "does not exist";
    char *engine = find_mapping(pid, "/vigil-engine");
    bool is_vigil = engine;
    free(engine);
    if (!is_vigil)
        return "is not running under vigil, or is out of this user's reach";
    return read_marker(&(struct target){.pid = pid}) ? "has another --vgdb-prefix"
                                                     : "was started with --vgdb=no";
}

/* --- Connecting. --- */

bool target_ring(pid_t pid, uint64_t number)
{
    struct target target = {.pid = pid};
    siginfo_t info = {.si_signo = BELL_SIGNAL, .si_code = BELL_CODE};
    info.si_value.sival_ptr = (void *)number;
    bool has_rung = read_marker(&target) && syscall(SYS_rt_sigqueueinfo, pid, BELL_SIGNAL, &info) == 0;
    free(target.tool);
    free(target.prefix);
    return has_rung;
}

bool is_readable(int fd, long milliseconds)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)MIN(milliseconds, INT_MAX)) > 0;
}

/* Anyone may connect to an abstract socket. -1 unless it is the process. */
static int accept_only(int listener, pid_t pid)
{
    struct ucred peer;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 ||
        (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 && peer.pid == pid))
        return fd;
    close(fd);
    return -1;
}

int target_connect(pid_t pid, enum bell kind, long seconds)
{
    uint64_t number = 0;
    struct sockaddr_un address;
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), fd = -1;
    bool is_random = getrandom(&number, sizeof number, 0) == sizeof number;
    number = (number & ~(uint64_t)BELL_MASK) | kind;
    if (!is_random || listener < 0 ||
        bind(listener, (struct sockaddr *)&address, channel_address(&address, number)) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        refuse("cannot make a socket: %s", strerror(errno));
    for (long waited = 0; fd < 0; waited += RING_MILLISECONDS) {
        if (seconds && waited / 1000 >= seconds)
            refuse("process %d has not answered in %ld seconds", pid, seconds);
        if (!target_ring(pid, number))
            refuse("process %d %s", pid, target_absence(pid));
        if (is_readable(listener, RING_MILLISECONDS))
            fd = accept_only(listener, pid);
    }
    close(listener);
    char greeting;
    if (read(fd, &greeting, 1) != 1)
        refuse("process %d refused the connection: only its owner may connect", pid);
    if (greeting != CHANNEL_ACCEPTED)
        refuse("process %d already has a debugger", pid);
    return fd;
}
