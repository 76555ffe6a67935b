/* io_uring. Each submission is walked as the system call that it stands for.
 *
 * The guest can reap a completion without entering the kernel. So a read counts as having written just its
 * result only if it completes within the io_uring_enter that submits it, with no other thread to see it
 * first. Any other read counts as filling its whole buffer when it is submitted.
 *
 * A ring that the kernel polls takes submissions with no system call, and any ring takes provided buffers so.
 * These are walked when the guest looks at how far the kernel has got. */
#include <limits.h>
#include <linux/io_uring.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/lock.h"
#include "base/map.h"
#include "linux/syscalls/rows.h"
#include "linux/threads.h"

/* Newer than the oldest supported kernel headers. */
enum {
    SETUP_NO_MMAP = 1 << 14,
    SETUP_REGISTERED_FD_ONLY = 1 << 15,
    SETUP_NO_SQARRAY = 1 << 16,
    ENTER_EXT_ARG_REG = 1 << 6,
    OP_WAITID = 50,
    OP_BIND = 56,
    OP_EPOLL_WAIT = 59,
    OP_READV_FIXED = 60,
    OP_WRITEV_FIXED = 61,
    OP_PIPE = 62,
    REGISTER_PBUF_STATUS = 26,
    BUFFER_RING_GROUP_SHIFT = 16,
};
#define USE_REGISTERED_RING (1U << 31)
#define BUFFER_RING_OFFSET 0x80000000U

/* Buffers that the guest provides through shared memory, for the kernel to choose from. */
struct buffer_ring {
    struct buffer_ring *next;
    guest_addr start; /* 0 while it is not mapped, or not registered */
    uint32_t entries;
    uint16_t group, seen;
};

/* A ring lasts, and is used again for the next one with its descriptor. */
struct ring {
    struct io_uring_params setup;
    guest_addr submissions, completions, entries;
    uint32_t seen; /* submissions before this one have been walked; for a ring that the kernel polls */
    struct buffer_ring *buffer_rings;
};

DEFINE_LOCK(rings_lock, RANK_LEAF);
static struct map rings;   /* by ring_key */
static struct map notices; /* the same, by the addresses of counters that the kernel advances */

/* A registered ring has a small index of its thread's own in place of a descriptor. */
static uint64_t ring_key(uint32_t fd, bool is_registered)
{
    return (is_registered ? (uint64_t)current_thread->id << 32 : 0) + fd + 1;
}

static struct ring *find_ring(uint32_t fd, bool is_registered)
{
    lock_take(&rings_lock);
    struct ring *ring = (struct ring *)map_get(&rings, ring_key(fd, is_registered));
    lock_release(&rings_lock);
    return ring;
}

static void name_ring(uint32_t fd, bool is_registered, struct ring *ring)
{
    lock_take(&rings_lock);
    map_put(&rings, ring_key(fd, is_registered), (uintptr_t)ring);
    lock_release(&rings_lock);
}

static uint32_t word_at(guest_addr address)
{
    return peek(address, sizeof(uint32_t));
}

static size_t completion_bytes(const struct ring *ring)
{
    return sizeof(struct io_uring_cqe) << !!(ring->setup.flags & IORING_SETUP_CQE32);
}

static bool is_polled(const struct ring *ring)
{
    return ring->setup.flags & IORING_SETUP_SQPOLL;
}

static void post_notices(const struct walk *walk, const struct ring *ring, guest_addr counter)
{
    lock_take(&rings_lock);
    map_put(&notices, counter, (uintptr_t)ring);
    lock_release(&rings_lock);
    walk->visitor->posts_notices(counter);
}

static void watch_counters(const struct walk *walk, const struct ring *ring)
{
    if (!ring->submissions || !walk->visitor->posts_notices)
        return;
    if (is_polled(ring))
        post_notices(walk, ring, ring->submissions + ring->setup.sq_off.head);
    if (is_polled(ring) || ring->buffer_rings)
        post_notices(walk, ring, ring->completions + ring->setup.cq_off.tail);
}

void walk_io_uring_setup(struct walk *walk)
{
    guest_addr start = walk->args[1];
    WALK_FIELD(walk, "p->", struct io_uring_params, start, flags);
    WALK_FIELD(walk, "p->", struct io_uring_params, start, resv);
    walk_fills(walk, "p", start, sizeof(struct io_uring_params));

    struct io_uring_params setup;
    if (!succeeded(walk) || !guest_read(&setup, start, sizeof setup))
        return;
    bool is_registered = setup.flags & SETUP_REGISTERED_FD_ONLY;
    struct ring *ring = is_registered ? NULL : find_ring(walk->call->result, false);
    if (!ring)
        ring = allocate(sizeof *ring);
    for (struct buffer_ring *buffers = ring->buffer_rings; buffers; buffers = buffers->next)
        buffers->start = buffers->entries = 0;
    *ring = (struct ring){.setup = setup, .buffer_rings = ring->buffer_rings};
    if (setup.flags & SETUP_NO_MMAP) {
        /* The last word of each table of offsets holds the guest's memory. */
        ring->entries = peek(start + offsetof(struct io_uring_params, cq_off) - sizeof start, sizeof start);
        ring->submissions = ring->completions = peek(start + sizeof setup - sizeof start, sizeof start);
        walk_wrote(walk, ring->completions, setup.cq_off.cqes + setup.cq_entries * completion_bytes(ring));
    }
    name_ring(walk->call->result, is_registered, ring);
    watch_counters(walk, ring);
}

static struct buffer_ring *buffer_ring_of(struct ring *ring, uint16_t group)
{
    lock_take(&rings_lock);
    struct buffer_ring *buffers = ring->buffer_rings;
    while (buffers && buffers->group != group)
        buffers = buffers->next;
    if (!buffers) {
        buffers = allocate(sizeof *buffers);
        *buffers = (struct buffer_ring){.next = ring->buffer_rings, .group = group};
        __atomic_store_n(&ring->buffer_rings, buffers, __ATOMIC_RELEASE);
    }
    lock_release(&rings_lock);
    return buffers;
}

void walk_io_uring_mapping(struct walk *walk)
{
    struct ring *ring = find_ring(walk->args[4], false);
    guest_addr start = walk->call->result;
    uint64_t offset = walk->args[5];
    if (!ring)
        return;
    /* Only the first mapping counts: the ring may be closed by now, and its descriptor be a file's. */
    if (offset == IORING_OFF_SQ_RING && !ring->submissions) {
        ring->submissions = start;
        ring->completions = ring->completions ? ring->completions : start;
        watch_counters(walk, ring);
    } else if (offset == IORING_OFF_CQ_RING && ring->completions == ring->submissions) {
        ring->completions = start;
        watch_counters(walk, ring);
    } else if (offset == IORING_OFF_SQES && !ring->entries) {
        ring->entries = start;
    } else if (offset >> 31 == BUFFER_RING_OFFSET >> 31) {
        buffer_ring_of(ring, offset >> BUFFER_RING_GROUP_SHIFT & INT16_MAX)->start = start;
    }
}

static void fill_buffer_rings(const struct walk *walk, const struct ring *ring)
{
    for (struct buffer_ring *buffers = ring->buffer_rings; buffers; buffers = buffers->next) {
        if (!buffers->start || !buffers->entries)
            continue;
        uint16_t tail = PEEK_FIELD(struct io_uring_buf, buffers->start, resv);
        for (uint16_t next = buffers->seen; next != tail; next++) {
            struct io_uring_buf buffer;
            guest_addr slot = buffers->start + next % buffers->entries * sizeof buffer;
            if (guest_read(&buffer, slot, sizeof buffer) && buffer.len)
                walk->visitor->wrote(buffer.addr, buffer.len);
        }
        buffers->seen = tail;
    }
}

/* False if the operation uses no guest memory. The result is left as large as it can be. */
static bool equivalent_call(const struct io_uring_sqe *entry, struct syscall *call)
{
#define SAME_AS(name, ...) (*call = (struct syscall){SYS_##name, {__VA_ARGS__}, INT_MAX}, true)
    uint64_t fd = entry->fd, address = entry->addr, second = entry->addr2, length = entry->len;
    if (entry->flags & IOSQE_BUFFER_SELECT)
        return entry->opcode == IORING_OP_RECVMSG &&
               SAME_AS(read, fd, address + offsetof(struct msghdr, msg_flags), sizeof(int));

    switch (entry->opcode) {
    case IORING_OP_READ:
    case IORING_OP_READ_FIXED:
        return SAME_AS(read, fd, address, length);
    case IORING_OP_WRITE:
    case IORING_OP_WRITE_FIXED:
        return SAME_AS(write, fd, address, length);
    case IORING_OP_READV:
    case OP_READV_FIXED:
        return SAME_AS(readv, fd, address, length);
    case IORING_OP_WRITEV:
    case OP_WRITEV_FIXED:
        return SAME_AS(writev, fd, address, length);
    case IORING_OP_RECV:
        return SAME_AS(recvfrom, fd, address, length, entry->msg_flags);
    case IORING_OP_SEND:
    case IORING_OP_SEND_ZC:
        return SAME_AS(sendto, fd, address, length, entry->msg_flags, second, entry->addr_len);
    case IORING_OP_RECVMSG:
        return SAME_AS(recvmsg, fd, address);
    case IORING_OP_SENDMSG:
    case IORING_OP_SENDMSG_ZC:
        return SAME_AS(sendmsg, fd, address);
    case IORING_OP_ACCEPT:
        return SAME_AS(accept, fd, address, second);
    case IORING_OP_CONNECT:
        return SAME_AS(connect, fd, address, second);
    case OP_BIND:
        return SAME_AS(bind, fd, address, second);
    case IORING_OP_OPENAT:
        return SAME_AS(openat, fd, address);
    case IORING_OP_OPENAT2:
        return SAME_AS(openat2, fd, address, second, length);
    case IORING_OP_STATX:
        return SAME_AS(statx, fd, address, 0, length, second);
    case IORING_OP_UNLINKAT:
        return SAME_AS(unlinkat, fd, address);
    case IORING_OP_MKDIRAT:
        return SAME_AS(mkdirat, fd, address);
    case IORING_OP_RENAMEAT:
        return SAME_AS(renameat, fd, address, length, second);
    case IORING_OP_LINKAT:
        return SAME_AS(linkat, fd, address, length, second);
    case IORING_OP_SYMLINKAT:
        return SAME_AS(symlinkat, address, fd, second);
    case IORING_OP_GETXATTR:
    case IORING_OP_FGETXATTR:
        return SAME_AS(fgetxattr, fd, address, second, length);
    case IORING_OP_SETXATTR:
    case IORING_OP_FSETXATTR:
        return SAME_AS(fsetxattr, fd, address, second, length);
    case IORING_OP_EPOLL_CTL:
        return SAME_AS(epoll_ctl, fd, length, entry->off, address);
    case OP_EPOLL_WAIT:
        return SAME_AS(epoll_wait, fd, address, length);
    case OP_WAITID:
        return SAME_AS(waitid, length, fd, second);
    case OP_PIPE:
        return SAME_AS(pipe, address);
    case IORING_OP_PROVIDE_BUFFERS:
        return SAME_AS(read, 0, address, length * int_count(fd));
    default:
        return false;
    }
}

static bool fetch_submission(const struct ring *ring, uint32_t position, struct io_uring_sqe *entry)
{
    uint32_t index = position % ring->setup.sq_entries;
    if (!(ring->setup.flags & SETUP_NO_SQARRAY))
        index = word_at(ring->submissions + ring->setup.sq_off.array + index * sizeof index);
    size_t size = sizeof *entry << !!(ring->setup.flags & IORING_SETUP_SQE128);
    return index < ring->setup.sq_entries && guest_read(entry, ring->entries + index * size, sizeof *entry);
}

/* The ring's counters at one moment. Each submission has completed when they are equal. */
struct progress {
    uint32_t submitted, completed;
};

static struct progress progress_of(const struct ring *ring)
{
    return (struct progress){word_at(ring->submissions + ring->setup.sq_off.head),
                             word_at(ring->completions + ring->setup.cq_off.tail)};
}

/* The largest result that completions in [first, end) give for this tag, or INT_MAX if there is none. */
static long result_for(const struct ring *ring, uint64_t tag, uint32_t first, uint32_t end)
{
    long result = LONG_MIN;
    for (uint32_t position = first; position != end; position++) {
        struct io_uring_cqe completion;
        guest_addr slot = ring->completions + ring->setup.cq_off.cqes +
                          position % ring->setup.cq_entries * completion_bytes(ring);
        if (guest_read(&completion, slot, sizeof completion) && completion.user_data == tag)
            result = MAX(result, completion.res);
    }
    return result == LONG_MIN ? INT_MAX : result;
}

static PER_THREAD struct progress before_entering;
static PER_THREAD bool awaits_results;

/* A polled entry may have completed, and its memory been freed, long ago. So its input is not checked. */
static void walk_unannounced(const struct walk *walk, struct ring *ring)
{
    fill_buffer_rings(walk, ring);
    if (!is_polled(ring))
        return;
    uint32_t seen = __atomic_load_n(&ring->seen, __ATOMIC_ACQUIRE);
    uint32_t tail = word_at(ring->submissions + ring->setup.sq_off.tail);
    for (uint32_t position = tail - MIN(tail - seen, ring->setup.sq_entries); position != tail; position++) {
        struct io_uring_sqe entry;
        struct syscall call;
        if (fetch_submission(ring, position, &entry) && equivalent_call(&entry, &call))
            walk_inner_call(walk, &call, true);
    }
    __atomic_compare_exchange_n(&ring->seen, &seen, tail, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

bool syscall_walk_notice(guest_addr address, const struct syscall_visitor *visitor)
{
    lock_take(&rings_lock);
    struct ring *ring = (struct ring *)map_get(&notices, address);
    lock_release(&rings_lock);
    if (ring && ring->submissions && ring->entries)
        walk_unannounced(&(struct walk){.visitor = visitor}, ring);
    return ring;
}

static void walk_before_entering(struct walk *walk, struct ring *ring)
{
    /* Matching results to submissions takes quadratic time. */
    enum { MOST_MATCHED = 16 };
    walk_unannounced(walk, ring);
    before_entering = progress_of(ring);
    uint32_t tail = word_at(ring->submissions + ring->setup.sq_off.tail);
    uint32_t count = MIN(tail - before_entering.submitted, ring->setup.sq_entries);
    uint32_t first = tail - count;
    count = is_polled(ring) ? 0 : MIN(count, (uint32_t)walk->args[1]);
    awaits_results = count && count <= MOST_MATCHED &&
                     before_entering.submitted == before_entering.completed && threads_count() == 1;

    for (uint32_t i = 0; i < count; i++) {
        struct io_uring_sqe entry;
        struct syscall call;
        if (!fetch_submission(ring, first + i, &entry) || !equivalent_call(&entry, &call))
            continue;
        walk_inner_call(walk, &call, false);
        /* The next in a chain may send what this one receives. */
        if (!awaits_results || (entry.flags & (IOSQE_IO_LINK | IOSQE_IO_HARDLINK)))
            walk_inner_call(walk, &call, true);
    }
}

static void walk_after_entering(struct walk *walk, const struct ring *ring)
{
    struct progress now = progress_of(ring);
    if (!awaits_results || now.submitted - before_entering.submitted > ring->setup.sq_entries)
        return;
    for (uint32_t position = before_entering.submitted; position != now.submitted; position++) {
        struct io_uring_sqe entry;
        struct syscall call;
        if (!fetch_submission(ring, position, &entry) || !equivalent_call(&entry, &call))
            continue;
        bool result_is_a_length =
            entry.opcode != IORING_OP_PROVIDE_BUFFERS && !(entry.flags & IOSQE_BUFFER_SELECT);
        if (now.submitted == now.completed && result_is_a_length)
            call.result = result_for(ring, entry.user_data, before_entering.completed, now.completed);
        walk_inner_call(walk, &call, true);
    }
}

void walk_io_uring_enter(struct walk *walk)
{
    uint32_t flags = walk->args[3];
    if (flags & IORING_ENTER_GETEVENTS) {
        WALK_ARGUMENT(walk, 2, INT(min_complete));
        WALK_ARGUMENT(walk, 4, LONG(sig));
        if (walk->args[4] && !(flags & (IORING_ENTER_EXT_ARG | ENTER_EXT_ARG_REG)))
            walk_reads(walk, "sig", walk->args[4], sizeof(uint64_t));
    }
    struct ring *ring = find_ring(walk->args[0], flags & IORING_ENTER_REGISTERED_RING);
    if (!ring || !ring->submissions || !ring->entries)
        return;
    if (walk->after)
        walk_after_entering(walk, ring);
    else
        walk_before_entering(walk, ring);
}

static void note_registration(struct walk *walk, struct ring *ring, uint32_t opcode)
{
    struct io_uring_buf_reg request;
    if ((opcode == IORING_REGISTER_PBUF_RING || opcode == IORING_UNREGISTER_PBUF_RING) &&
        guest_read(&request, walk->args[2], sizeof request)) {
        struct buffer_ring *buffers = buffer_ring_of(ring, request.bgid);
        buffers->start = opcode == IORING_REGISTER_PBUF_RING ? request.ring_addr : 0;
        buffers->entries = request.ring_entries;
        buffers->seen = 0;
        watch_counters(walk, ring);
    }
    for (size_t i = 0; opcode == IORING_REGISTER_RING_FDS && i < result_count(walk); i++) {
        struct io_uring_rsrc_update update;
        struct ring *named;
        if (guest_read(&update, walk->args[2] + i * sizeof update, sizeof update) &&
            (named = find_ring(update.data, false)))
            name_ring(update.offset, true, named);
    }
}

void walk_io_uring_register(struct walk *walk)
{
    static const struct command commands[] = {
        {IORING_REGISTER_BUFFERS, {READS_N_IF(arg, 4, struct iovec), INT(nr_args)}},
        {IORING_REGISTER_FILES, {READS_N_IF(arg, 4, int), INT(nr_args)}},
        {IORING_REGISTER_EVENTFD, {READS(arg, int)}},
        {IORING_REGISTER_EVENTFD_ASYNC, {READS(arg, int)}},
        {IORING_REGISTER_FILES_UPDATE, {READS(arg, struct io_uring_rsrc_update), INT(nr_args)}},
        {IORING_REGISTER_PROBE, {READS(arg, struct io_uring_probe), INT(nr_args)}},
        {IORING_REGISTER_FILES2, {READS_N(arg, 4, char), INT(nr_args)}},
        {IORING_REGISTER_FILES_UPDATE2, {READS_N(arg, 4, char), INT(nr_args)}},
        {IORING_REGISTER_BUFFERS2, {READS_N(arg, 4, char), INT(nr_args)}},
        {IORING_REGISTER_BUFFERS_UPDATE, {READS_N(arg, 4, char), INT(nr_args)}},
        {IORING_REGISTER_IOWQ_AFF, {READS_N(arg, 4, char), INT(nr_args)}},
        {IORING_REGISTER_IOWQ_MAX_WORKERS, {READS(arg, uint32_t[2])}},
        {IORING_REGISTER_RING_FDS, {READS_N(arg, 4, struct io_uring_rsrc_update), INT(nr_args)}},
        {IORING_REGISTER_PBUF_RING, {READS(arg, struct io_uring_buf_reg)}},
        {REGISTER_PBUF_STATUS, {FILLS(arg, uint32_t[2])}},
    };
    uint32_t opcode = walk->args[1] & ~USE_REGISTERED_RING;
    WALK_COMMAND(walk, commands, opcode, 2);
    struct ring *ring =
        succeeded(walk) ? find_ring(walk->args[0], walk->args[1] & USE_REGISTERED_RING) : NULL;
    if (ring)
        note_registration(walk, ring, opcode);
}
