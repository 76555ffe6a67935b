/* Native asynchronous I/O. A read's buffer counts as written when io_getevents hands over its completion. */
#include <linux/aio_abi.h>

#include "linux/syscalls/rows.h"

static void walk_buffers(struct walk *walk, const struct iocb *request, size_t transferred)
{
    if (request->aio_lio_opcode == IOCB_CMD_PREAD)
        walk_returns(walk, "PREAD", request->aio_buf, request->aio_nbytes, transferred);
    else if (request->aio_lio_opcode == IOCB_CMD_PWRITE)
        walk_reads(walk, "PWRITE", request->aio_buf, request->aio_nbytes);
    else if (request->aio_lio_opcode == IOCB_CMD_PREADV)
        walk_vector(walk, "PREADV", ACCESS_WRITE, request->aio_buf, request->aio_nbytes, transferred);
    else if (request->aio_lio_opcode == IOCB_CMD_PWRITEV)
        walk_vector(walk, "PWRITEV", ACCESS_READ, request->aio_buf, request->aio_nbytes, 0);
}

void walk_io_submit(struct walk *walk)
{
    long count = walk->after ? (long)result_count(walk) : (long)walk->args[1];
    for (long i = 0; i < count; i++) {
        guest_addr start = peek(walk->args[2] + i * sizeof start, sizeof start);
        struct iocb request;
        if (!walk_fetch(walk, "iocb", &request, start, sizeof request))
            return;
        /* aio_data is the guest's own, and aio_resfd needs its flag. */
        size_t first = offsetof(struct iocb, aio_rw_flags);
        size_t end = request.aio_flags & IOCB_FLAG_RESFD ? sizeof request : offsetof(struct iocb, aio_resfd);
        walk_reads(walk, "iocb", start + first, end - first);
        walk_wrote(walk, start + offsetof(struct iocb, aio_key), sizeof request.aio_key);
        walk_buffers(walk, &request, 0);
    }
}

void walk_io_getevents(struct walk *walk)
{
    for (size_t i = 0; i < result_count(walk); i++) {
        struct io_event event;
        struct iocb request;
        if (guest_read(&event, walk->args[3] + i * sizeof event, sizeof event) && event.res > 0 &&
            guest_read(&request, event.obj, sizeof request))
            walk_buffers(walk, &request, event.res);
    }
}
