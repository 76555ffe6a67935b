/* What a debugger is told about the process. No member may be NULL. Unless a comment says otherwise, they are
 * called as a tool's hooks are. */
#pragma once

#include "translate/translate.h"

struct debugger {
    /* Before the guest's first instruction. */
    void (*started)(void);
    /* Sees each signal, in the engine's handler. True if it was for the debugger: the guest does not get it,
     * and the thread soon calls `run`. */
    bool (*claims_signal)(const siginfo_t *info);
    /* Takes the place of translate_run while `debugger_is_active`. */
    enum stop_reason (*run)(void);
    /* While `debugger_is_active`: the guest is about to get the signal. May change it, or refuse it. */
    bool (*passes_signal)(siginfo_t *info);
    /* True if the request was the debugger's. */
    bool (*client_request)(const uint64_t words[6], uint64_t *answer);
    /* The other threads are still running. `fatal_signal` is 0 for an exit. */
    void (*ending)(int status, int fatal_signal);
    /* All reports are written. */
    void (*ended)(void);
    void (*forked)(void); /* in the child */
    void (*exec_starting)(void);
    void (*exec_failed)(void);
};

extern _Atomic bool debugger_is_active;

/* Runs the guest on the calling thread until `*is_done`, from wherever the engine is. It does not return if
 * the thread exits. */
void task_run_nested(const bool *is_done);
