#include "base/lock.h"

static struct lock *locks[RANK_COUNT];

void lock_enlist(struct lock *lock, enum lock_rank rank)
{
    lock->next = locks[rank];
    locks[rank] = lock;
}

static void for_each_lock(void (*action)(struct lock *))
{
    for (int rank = 0; rank < RANK_COUNT; rank++)
        for (struct lock *lock = locks[rank]; lock; lock = lock->next)
            action(lock);
}

void locks_take_all(void)
{
    for_each_lock(lock_take);
}

void locks_release_all(void)
{
    for_each_lock(lock_release);
}
