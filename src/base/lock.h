/* The engine's locks. Each is defined with DEFINE_LOCK, which lists it, so that fork can take them all and
 * the child inherits none that is held. A thread takes locks in rising rank only. */
#pragma once

#include <pthread.h>

enum lock_rank {
    RANK_THREADS,
    RANK_TOOL,
    RANK_REPORT,
    RANK_HEAP,
    RANK_SHADOW,
    RANK_MAPPINGS,
    RANK_CALL_STACKS,
    RANK_CACHE,
    RANK_TRACES,
    RANK_SYMBOLS,
    RANK_LEAF, /* nothing is locked under one of these */
    RANK_COUNT,
};

struct lock {
    pthread_mutex_t mutex;
    struct lock *next;
};

void lock_enlist(struct lock *lock, enum lock_rank rank);

#define DEFINE_LOCK(name, rank)                                                                              \
    static struct lock name = {.mutex = PTHREAD_MUTEX_INITIALIZER};                                          \
    __attribute__((constructor)) static void enlist_##name(void)                                             \
    {                                                                                                        \
        lock_enlist(&(name), rank);                                                                          \
    }

static inline void lock_take(struct lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
}

static inline void lock_release(struct lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}

void locks_take_all(void);
void locks_release_all(void);
