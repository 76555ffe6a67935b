#include "gdb/memory.h"

#include <fcntl.h>
#include <unistd.h>

#include "linux/mappings.h"
#include "linux/process.h"
#include "linux/raw.h"

/* The kernel overrides the protection of private pages. */
static size_t force(long call, const void *bytes, guest_addr address, size_t length)
{
    int fd = open("/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return 0;
    long done = KERNEL(call, fd, bytes, mapped_length(address, length, 0), address);
    close(fd);
    return MAX(done, 0);
}

size_t memory_peek(void *to, guest_addr from, size_t length)
{
    length = mapped_length(from, length, 0);
    return !length || guest_read(to, from, length) ? length : force(SYS_pread64, to, from, length);
}

bool memory_poke(guest_addr to, const void *from, size_t length)
{
    if (!length)
        return true;
    if (mapped_length(to, length, 0) < length ||
        (!guest_write(to, from, length) && force(SYS_pwrite64, from, to, length) < length))
        return false;
    if (process.tool->memory_written)
        process.tool->memory_written(to, length);
    translate_invalidate(to, length);
    return true;
}
