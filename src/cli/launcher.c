/* The `vigil` command. It is static, so that variables meant for the guest's dynamic linker do nothing to it,
 * and it hides them before it executes the engine. */
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/launch.h"

/* Started by this, the engine lies beside its first thread's data, and the code cache within reach of both.
 */
#define DYNAMIC_LINKER "/lib64/ld-linux-x86-64.so.2"
#define ENGINE_FROM_BIN "/../lib/vigil/vigil-engine"

/* The kernel places an executed program's mappings below a gap as large as the stack limit. This one keeps
 * the engine's far above the shadow, and allows the longest command line. */
#define ENGINE_STACK_LIMIT (64UL << 20)

static const char *const hidden_prefixes[] = {"LD_", "GLIBC_TUNABLES=", "MALLOC_", HIDDEN_PREFIX};

static _Noreturn void fail(const char *what, const char *path)
{
    (void)fprintf(stderr, "vigil: %s%s: %s\n", what, path, strerror(errno));
    _exit(1);
}

static char *joined(const char *first, const char *second)
{
    char *both;
    if (asprintf(&both, "%s%s", first, second) < 0)
        fail("cannot start", "");
    return both;
}

static bool must_hide(const char *variable)
{
    for (size_t i = 0; i < sizeof hidden_prefixes / sizeof *hidden_prefixes; i++)
        if (strncmp(variable, hidden_prefixes[i], strlen(hidden_prefixes[i])) == 0)
            return true;
    return false;
}

static char **engine_environment(char *launch)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **environment = calloc(count + 2, sizeof *environment);
    if (!environment)
        fail("cannot start", "");
    for (size_t i = 0; i < count; i++)
        environment[i] = must_hide(environ[i]) ? joined(HIDDEN_PREFIX, environ[i]) : environ[i];
    environment[count] = launch;
    return environment;
}

/* Sets the soft limit as near to `soft` as it may be, and returns the old limits. */
static struct rlimit exchange_limit(int resource, rlim_t soft)
{
    struct rlimit old;
    getrlimit(resource, &old);
    if (old.rlim_cur != soft)
        setrlimit(resource, &(struct rlimit){MIN(soft, old.rlim_max), old.rlim_max});
    return old;
}

int main(int argc, char **argv)
{
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0 &&
        !realpath((const char *)getauxval(AT_EXECFN), self))
        fail("cannot find where vigil is installed", "");

    struct rlimit stack = exchange_limit(RLIMIT_STACK, ENGINE_STACK_LIMIT);
    struct rlimit space = exchange_limit(RLIMIT_AS, RLIM_INFINITY);
    struct rlimit data = exchange_limit(RLIMIT_DATA, RLIM_INFINITY);
    char launch[sizeof LAUNCH_PREFIX + 5 * sizeof "ffffffffffffffff" + PATH_MAX];
    (void)snprintf(launch, sizeof launch, LAUNCH_PREFIX "%lx %lx %lx %lx %lx:%s", stack.rlim_cur,
                   space.rlim_cur, space.rlim_max, data.rlim_cur, data.rlim_max, self);
    int persona = personality(0xffffffff);
    if (persona > 0 && (persona & ADDR_COMPAT_LAYOUT))
        personality(persona & ~ADDR_COMPAT_LAYOUT);

    *strrchr(self, '/') = '\0';
    char *engine = joined(self, ENGINE_FROM_BIN);
    if (access(engine, X_OK) != 0)
        fail("cannot run ", engine);
    char *head[] = {argv[0], "--argv0", argv[0], engine}, *arguments[sizeof head / sizeof *head + argc];
    memcpy(mempcpy(arguments, head, sizeof head), argv + 1, argc * sizeof *argv);
    execve(DYNAMIC_LINKER, arguments, engine_environment(launch));
    fail("cannot run ", DYNAMIC_LINKER);
}
