/* execve and execveat. A traced program is run by executing the launcher. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/options.h"
#include "base/text.h"
#include "linux/emulate.h"
#include "linux/filters.h"
#include "linux/mappings.h"
#include "linux/proc_files.h"
#include "linux/process.h"
#include "linux/rlimits.h"
#include "linux/task.h"

enum { LONGEST_ARGUMENT = 32 * PAGE_BYTES, MOST_ARGUMENTS = 1 << 22, ENGINE_VARIABLES = 3 };

struct exec {
    int directory, flags;
    char path[PATH_MAX];
    guest_addr arguments, environment;
};

/* -1 if the vector is not readable. */
static long vector_length(guest_addr vector)
{
    for (long count = 0; count < MOST_ARGUMENTS; count++) {
        guest_addr word = 0;
        if (vector && !guest_read(&word, vector + count * sizeof word, sizeof word))
            break;
        if (!word)
            return count;
    }
    return -1;
}

static bool matches_any(const string_list *patterns, const char *string)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (pattern_matches(patterns->items[i], string))
            return true;
    return false;
}

static bool read_argument(char to[LONGEST_ARGUMENT], guest_addr arguments, long index)
{
    guest_addr string;
    return guest_read(&string, arguments + index * sizeof string, sizeof string) &&
           guest_read_string(to, string, LONGEST_ARGUMENT) >= 0;
}

static bool is_skipped(const char *path, guest_addr arguments, long count)
{
    char argument[LONGEST_ARGUMENT];
    for (long i = 1; options.trace_children_skip_by_arg.count && i < count; i++)
        if (read_argument(argument, arguments, i) &&
            matches_any(&options.trace_children_skip_by_arg, argument))
            return true;
    return matches_any(&options.trace_children_skip, path);
}

/* `is_likely`: the file exists and may be executed. */
static long replace_process(const struct syscall *call, bool is_traced, bool is_likely)
{
    bool owns_engine = !task.thread.is_sharer;
    if (owns_engine) {
        threads_stop();
        if (is_likely) {
            process.debugger->exec_starting();
            process.observer->exec_starting();
        }
        threads_release_sharers();
    }
    signals_before_exec();
    if (!is_traced)
        limits_impose(is_likely);
    long result = is_likely && !is_traced ? seccomp_impose() : 0;
    if (result == 0)
        result = pass_to_kernel(call);
    limits_lift();
    signals_after_failed_exec();
    if (owns_engine) {
        if (is_likely) {
            process.observer->exec_failed();
            process.debugger->exec_failed();
        }
        threads_resume();
    }
    return result;
}

static long exec_launcher(const struct exec *exec, const char *path, int passed_fd)
{
    char name[sizeof EXEC_NAME_VARIABLE + LONGEST_ARGUMENT] = EXEC_NAME_VARIABLE "=";
    char limits[sizeof EXEC_LIMITS_VARIABLE + LIMITS_TEXT_BYTES] = EXEC_LIMITS_VARIABLE "=";
    char descriptor[sizeof EXEC_DESCRIPTOR_VARIABLE + 16];
    long argument_count = vector_length(exec->arguments);
    long variable_count = vector_length(exec->environment);
    if (argument_count < 0 || variable_count < 0 ||
        (argument_count && !read_argument(name + strlen(name), exec->arguments, 0)))
        return -EFAULT;
    limits_describe(limits + strlen(limits));
    (void)snprintf(descriptor, sizeof descriptor, EXEC_DESCRIPTOR_VARIABLE "=%d", passed_fd);

    string_list own = options_for_child();
    size_t rest = argument_count ? argument_count - 1 : 0;
    const char **arguments =
        allocate((own.count + rest + variable_count + ENGINE_VARIABLES + 4) * sizeof *arguments);
    task.exec_scratch = arguments;
    const char **next = arguments;
    *next++ = options.launcher;
    for (size_t i = 0; i < own.count; i++)
        *next++ = own.items[i];
    free(own.items);
    *next++ = path;
    guest_read(next, exec->arguments + sizeof *next, rest * sizeof *next);
    const char **environment = next + rest + 1;
    guest_read(environment, exec->environment, variable_count * sizeof *environment);
    memcpy(environment + variable_count, (const char *[ENGINE_VARIABLES]){name, limits, descriptor},
           ENGINE_VARIABLES * sizeof *environment);

    const struct syscall call = {
        SYS_execve, {(uint64_t)process.launcher, (uint64_t)arguments, (uint64_t)environment}, 0};
    long result = replace_process(&call, true, true);
    task.exec_scratch = NULL;
    free(arguments);
    return result;
}

/* A path for the file that needs no descriptor argument, and that the launcher takes for a path. */
static void spell_path(const struct exec *exec, char *path, size_t capacity)
{
    if (exec->path[0] != '/' && exec->directory != AT_FDCWD)
        (void)snprintf(path, capacity, "/proc/self/fd/%d%s%s", exec->directory, exec->path[0] ? "/" : "",
                       exec->path);
    else
        (void)snprintf(path, capacity, "%s%s", exec->path[0] == '-' || !strchr(exec->path, '/') ? "./" : "",
                       exec->path);
}

static const char *obstacle_to_tracing(const struct program *program)
{
    if (program->changes_identity)
        return "it is set-user-ID or set-group-ID";
    if (task.filters)
        return "the seccomp filter would apply to vigil too";
    return access(process.launcher, X_OK) == 0 ? NULL : "vigil is out of this process's reach";
}

/* False if the program is not to be traced, or cannot be. The kernel then runs it, or says what is wrong. */
static bool exec_traced(const struct exec *exec, long *result)
{
    char path[PATH_MAX + 32];
    spell_path(exec, path, sizeof path);
    struct program program;
    bool is_traced = program_open(&program, path, false);
    int passed_fd = -1;
    /* A path through a descriptor may not outlive the exec. */
    if (is_traced && !program.script_word_count &&
        (starts_with(path, "/proc/self/fd/") || starts_with(path, "/dev/fd/"))) {
        descriptor_path(program.main.fd, path);
        if (access(path, X_OK) != 0) {
            passed_fd = dup(program.main.fd);
            (void)snprintf(path, sizeof path, "/proc/self/fd/%d", passed_fd);
        }
    }
    program_close(&program);
    is_traced = is_traced && !is_skipped(path, exec->arguments, vector_length(exec->arguments));
    const char *obstacle = is_traced ? obstacle_to_tracing(&program) : NULL;
    if (obstacle && options.verbosity > 0)
        log_line("Note: %s runs unchecked, because %s.", path, obstacle);
    is_traced = is_traced && !obstacle;
    if (is_traced)
        *result = exec_launcher(exec, path, passed_fd);
    if (passed_fd >= 0)
        close(passed_fd);
    return is_traced;
}

long emulate_exec(const struct syscall *call)
{
    bool is_at = call->number == SYS_execveat;
    struct exec exec = {
        .directory = is_at ? (int)call->args[0] : AT_FDCWD,
        .arguments = call->args[1 + is_at],
        .environment = call->args[2 + is_at],
        .flags = is_at ? (int)call->args[4] : 0,
    };
    long result = guest_read_string(exec.path, call->args[is_at], sizeof exec.path);
    if (result < 0)
        return result;
    if (vcpu.interrupted)
        return RESULT_RESTART;
    redirect_own_executable(exec.directory, exec.path);
    struct syscall changed = *call;
    changed.args[is_at] = (uint64_t)exec.path;
    bool is_likely = faccessat(exec.directory, exec.path, X_OK, AT_EACCESS | exec.flags) == 0;
    if (is_likely && options.trace_children && exec_traced(&exec, &result))
        return result;
    return replace_process(&changed, false, is_likely);
}
