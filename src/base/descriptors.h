/* The engine's own file descriptors. They are close-on-exec and lie above the guest's limit where the hard
 * limit leaves room, or else high below it. The guest's limit is never changed. Any thread may call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Read `fd` afresh for each use: descriptor_vacate may change it. The structure must not move while open. */
struct descriptor {
    _Atomic int fd;
    struct descriptor *next;
};

/* Makes `kept` a hidden duplicate of `fd`, which stays open. False, with errno set, on failure. */
bool descriptor_keep(struct descriptor *kept, int fd);
void descriptor_close(struct descriptor *kept);

/* Whether `fd` is the engine's. One comparison for an ordinary descriptor. */
bool descriptor_is_hidden(int fd);
/* The lowest of the engine's descriptors that is at least `from`, or -1. */
int descriptor_next_hidden(unsigned from);
/* Moves the engine's descriptor `fd`, if it is one, out of the way of the guest's dup2. */
void descriptor_vacate(int fd);

/* Runs `job` to its end on a thread with an empty descriptor table of its own, so that what it opens is never
 * seen by the guest, and is closed afterwards. The job may not log or take an engine lock. False if no
 * thread could be made. */
bool descriptors_run_apart(void (*job)(void *), void *context);

/* For the calling thread, with the signals that libc keeps for itself. Returns the mask to restore. */
uint64_t block_all_signals(void);
void restore_signals(uint64_t mask);
