/* The guest process from start to end. */
#pragma once

#include <elf.h>

#include "linux/debugger.h"
#include "linux/program.h"
#include "linux/tool.h"

/* What the layer that writes reports is told. No member may be NULL. They are called as a tool's hooks are.
 */
struct observer {
    /* The calling thread has started (`name` is NULL) or has named itself. */
    void (*thread_named)(unsigned id, const char *name);
    void (*object_loaded)(struct object *object);
    /* May change the result. */
    void (*after_syscall)(struct syscall *call);
    /* True if the request was one of the core's. */
    bool (*client_request)(const uint64_t words[6], uint64_t *answer);
    /* The guest's handler is about to get a SIGILL for the instruction at `pc`. */
    void (*illegal_instruction_handled)(guest_addr pc);
    void (*forked)(void); /* in the child */
    void (*exec_starting)(void);
    void (*exec_failed)(void);
    void (*dying)(const siginfo_t *info, bool dumps_core, size_t main_stack_bytes);
    void (*ended)(void); /* before the tool's `finish` */
    bool (*has_errors)(void);
    int (*finished)(int guest_status); /* after it; returns the status to exit with */
};

struct process {
    const struct tool *tool;
    /* Told before the tool, of these alone and none may be NULL: object_loaded, code_reached, thread_named,
     * after_syscall, client_request, monitor and finish. */
    const struct tool *runtimes;
    const struct observer *observer;
    const struct debugger *debugger;
    const char *launcher; /* its real path */
    /* The guest's start. */
    struct program *program;
    char **arguments, **environment;
    const Elf64_auxv_t *auxiliary; /* the engine's own */
};

extern struct process process;

/* Once `process` is filled in: loads the guest, closes the program, runs it and ends as it does. */
_Noreturn void process_run(void);

/* A traced exec leaves these in the environment for the engine that follows it. */
#define EXEC_NAME_VARIABLE "VIGIL_EXEC_NAME"             /* argv[0] */
#define EXEC_LIMITS_VARIABLE "VIGIL_EXEC_LIMITS"         /* for limits_init */
#define EXEC_DESCRIPTOR_VARIABLE "VIGIL_EXEC_DESCRIPTOR" /* one that is open only to name the program */
