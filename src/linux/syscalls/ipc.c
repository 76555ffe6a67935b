/* Futexes, System V IPC and message queues. */
#include <fcntl.h>
#include <linux/futex.h>
#include <mqueue.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "linux/syscalls/rows.h"

void walk_futex(struct walk *walk)
{
#define TIMEOUT READS_IF(timeout, struct timespec)
    static const struct command commands[] = {
        {FUTEX_WAKE, {INT(val)}},
        {FUTEX_WAIT_BITSET, {INT(val), TIMEOUT, UNUSED, INT(val3)}},
        {FUTEX_WAIT, {INT(val), TIMEOUT}},
        {FUTEX_WAKE_BITSET, {INT(val), UNUSED, UNUSED, INT(val3)}},
        {FUTEX_REQUEUE, {INT(val), INT(val2), LONG(uaddr2)}},
        {FUTEX_CMP_REQUEUE, {INT(val), INT(val2), LONG(uaddr2), INT(val3)}},
        {FUTEX_CMP_REQUEUE_PI, {INT(val), INT(val2), READS(futex2, int), INT(val3)}},
        {FUTEX_WAKE_OP, {INT(val), INT(val2), FILLS(futex2, int), INT(val3)}},
        {FUTEX_WAIT_REQUEUE_PI, {INT(val), TIMEOUT, READS(futex2, int)}},
        {FUTEX_LOCK_PI, {UNUSED, TIMEOUT}},
        {FUTEX_LOCK_PI2, {UNUSED, TIMEOUT}},
    };
    int command = (int)walk->args[1] & FUTEX_CMD_MASK;
    WALK_COMMAND(walk, commands, command, 2);
    /* To a wake-up the word is only a key. Its owner may well have freed it by now. */
    if (command != FUTEX_WAKE && command != FUTEX_WAKE_BITSET && command != FUTEX_REQUEUE &&
        command != FUTEX_WAKE_OP)
        walk_reads(walk, "futex", walk->args[0], sizeof(int));
}

void walk_futex_waitv(struct walk *walk)
{
    for (size_t i = 0; i < MIN(int_count(walk->args[1]), FUTEX_WAITV_MAX) && !walk->after; i++) {
        struct futex_waitv waiter;
        if (guest_read(&waiter, walk->args[0] + i * sizeof waiter, sizeof waiter))
            walk_reads(walk, "waiters->uaddr", waiter.uaddr, sizeof(int));
    }
}

/* What IPC_SET takes of the struct ipc_perm that each description starts with. */
static void walk_new_permissions(struct walk *walk, guest_addr description)
{
    walk_reads(walk, "IPC_SET, arg.buf", description + offsetof(struct ipc_perm, uid),
               sizeof(uid_t) + sizeof(gid_t));
    walk_reads(walk, "IPC_SET, arg.buf", description + offsetof(struct ipc_perm, mode), sizeof(short));
}

#define FILLS_AS(name, type) POINTER(name, USE_FILL, false, 0, sizeof(type))

static size_t semaphore_array_bytes(int id)
{
    struct semid_ds set = {0};
    return semctl(id, 0, IPC_STAT, &set) == 0 ? set.sem_nsems * sizeof(short) : 0;
}

void walk_semctl(struct walk *walk)
{
    static const struct command commands[] = {
        {GETVAL, {INT(semnum)}},
        {GETPID, {INT(semnum)}},
        {GETNCNT, {INT(semnum)}},
        {GETZCNT, {INT(semnum)}},
        {SETVAL, {INT(semnum), UNUSED, INT(arg)}},
        {IPC_STAT, {UNUSED, UNUSED, FILLS_AS("IPC_STAT, arg.buf", struct semid_ds)}},
        {SEM_STAT, {UNUSED, UNUSED, FILLS_AS("IPC_STAT, arg.buf", struct semid_ds)}},
        {SEM_STAT_ANY, {UNUSED, UNUSED, FILLS_AS("IPC_STAT, arg.buf", struct semid_ds)}},
        {IPC_INFO, {UNUSED, UNUSED, FILLS_AS("IPC_INFO, arg.buf", struct seminfo)}},
        {SEM_INFO, {UNUSED, UNUSED, FILLS_AS("IPC_INFO, arg.buf", struct seminfo)}},
    };
    int command = walk->args[2];
    WALK_COMMAND(walk, commands, command, 1);
    if (command == IPC_SET)
        walk_new_permissions(walk, walk->args[3]);
    if (command == GETALL)
        walk_fills(walk, "IPC_GETALL, arg.array", walk->args[3], semaphore_array_bytes(walk->args[0]));
    if (command == SETALL && !walk->after)
        walk_reads(walk, "IPC_SETALL, arg.array", walk->args[3], semaphore_array_bytes(walk->args[0]));
}

void walk_shmctl(struct walk *walk)
{
    static const struct command commands[] = {
        {IPC_STAT, {FILLS_AS("IPC_STAT, buf", struct shmid_ds)}},
        {SHM_STAT, {FILLS_AS("IPC_STAT, buf", struct shmid_ds)}},
        {SHM_STAT_ANY, {FILLS_AS("IPC_STAT, buf", struct shmid_ds)}},
        {IPC_INFO, {FILLS_AS("IPC_INFO, buf", struct shminfo)}},
        {SHM_INFO, {FILLS_AS("SHM_INFO, buf", struct shm_info)}},
    };
    WALK_COMMAND(walk, commands, walk->args[1], 2);
    if ((int)walk->args[1] == IPC_SET)
        walk_new_permissions(walk, walk->args[2]);
}

void walk_msgctl(struct walk *walk)
{
    static const struct command commands[] = {
        {IPC_STAT, {FILLS_AS("IPC_STAT, buf", struct msqid_ds)}},
        {MSG_STAT, {FILLS_AS("IPC_STAT, buf", struct msqid_ds)}},
        {MSG_STAT_ANY, {FILLS_AS("IPC_STAT, buf", struct msqid_ds)}},
        {IPC_INFO, {FILLS_AS("IPC_INFO, buf", struct msginfo)}},
        {MSG_INFO, {FILLS_AS("IPC_INFO, buf", struct msginfo)}},
    };
    WALK_COMMAND(walk, commands, walk->args[1], 2);
    if ((int)walk->args[1] == IPC_SET) {
        walk_new_permissions(walk, walk->args[2]);
        walk_reads(walk, "IPC_SET, arg.buf", walk->args[2] + offsetof(struct msqid_ds, msg_qbytes),
                   sizeof(long));
    }
}

void walk_msgsnd(struct walk *walk)
{
    walk_reads(walk, "msgp->mtype", walk->args[1], sizeof(long));
    walk_reads(walk, "msgp->mtext", walk->args[1] + sizeof(long), walk->args[2]);
}

void walk_msgrcv(struct walk *walk)
{
    walk_fills(walk, "msgp->mtype", walk->args[1], sizeof(long));
    walk_returns(walk, "msgp->mtext", walk->args[1] + sizeof(long), walk->args[2], result_count(walk));
}

void walk_mq_open(struct walk *walk)
{
    if (!(walk->args[1] & O_CREAT))
        return;
    WALK_ARGUMENT(walk, 2, SHORT(mode));
    WALK_ARGUMENT(walk, 3, LONG(attr));
    if (walk->args[3]) {
        WALK_FIELD(walk, "attr->", struct mq_attr, walk->args[3], mq_maxmsg);
        WALK_FIELD(walk, "attr->", struct mq_attr, walk->args[3], mq_msgsize);
    }
}
