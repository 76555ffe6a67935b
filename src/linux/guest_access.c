/* Reading and writing the guest's memory without a fault. */
#include <errno.h>
#include <string.h>

#include "linux/raw.h"
#include "linux/space.h"

bool guest_read(void *to, guest_addr from, size_t length)
{
    return within_guest(from, length) && copy_or_fail(to, guest_pointer(from), length);
}

size_t peek_length_at(uintptr_t pc)
{
    struct peek {
        int32_t offset; /* of the load, from here */
        uint32_t length;
    };
    // NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*): the linker's
    extern const struct peek __start_peeks[] __attribute__((weak)), __stop_peeks[] __attribute__((weak));
    for (const struct peek *peek = __start_peeks; peek < __stop_peeks; peek++)
        if ((uintptr_t)peek + peek->offset == pc)
            return peek->length;
    return 0;
}

bool guest_write(guest_addr to, const void *from, size_t length)
{
    return within_guest(to, length) && copy_or_fail(guest_pointer(to), from, length);
}

bool guest_can_access(guest_addr start, size_t length, bool is_write)
{
    guest_addr last = start + length - 1;
    return within_guest(start, length) && touch_or_fail(guest_pointer(start), is_write) &&
           (start / PAGE_BYTES == last / PAGE_BYTES || touch_or_fail(guest_pointer(last), is_write));
}

bool guest_patch(guest_addr to, const void *from, size_t length)
{
    struct mapping mapping;
    void *page = guest_pointer(align_down(to, PAGE_BYTES));
    if (!mapping_at(to, &mapping) || mapping.shared ||
        mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE) != 0)
        return false;
    bool is_written = guest_write(to, from, length);
    mprotect(page, PAGE_BYTES, real_protection(mapping.protection));
    return is_written;
}

long guest_read_string(char *to, guest_addr from, size_t capacity)
{
    enum { STEP = 256 }; /* divides a page, so that no step runs into a hole after the string's end */
    for (size_t done = 0; done < capacity;) {
        size_t step = MIN(capacity - done, STEP - (from + done) % STEP);
        if (!guest_read(to + done, from + done, step))
            return -EFAULT;
        const char *end = memchr(to + done, 0, step);
        if (end)
            return end - to;
        done += step;
    }
    return -ENAMETOOLONG;
}
