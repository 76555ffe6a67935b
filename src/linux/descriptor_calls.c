/* The system calls that could reveal or close the engine's descriptors without naming one as their subject.
 */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptors.h"
#include "linux/emulate.h"
#include "linux/mappings.h"
#include "linux/proc_files.h"
#include "linux/task.h"

long emulate_close_range(const struct syscall *call)
{
    unsigned first = call->args[0];
    unsigned last = call->args[1];
    if (first > last)
        return -EINVAL;
    for (int hidden; (hidden = descriptor_next_hidden(first)) >= 0 && (unsigned)hidden <= last;
         first = hidden + 1) {
        long result =
            (unsigned)hidden > first ? KERNEL(SYS_close_range, first, hidden - 1, call->args[2]) : 0;
        if (result < 0)
            return result;
    }
    return first <= last ? KERNEL(SYS_close_range, first, last, call->args[2]) : 0;
}

long emulate_dup_onto(const struct syscall *call)
{
    /* A sharer has a descriptor table of its own, but not its own record of where the engine's are. */
    if (!task.thread.is_sharer)
        descriptor_vacate((int)call->args[1]);
    return pass_to_kernel(call);
}

static bool names_hidden_descriptor(const char *name, int directory)
{
    char *end;
    char buffer[PATH_MAX];
    if (name[0] < '1' || name[0] > '9')
        return false;
    long number = strtol(name, &end, 10);
    if (*end || number > INT_MAX || !descriptor_is_hidden((int)number))
        return false;
    const char *entry = own_proc_entry(directory, buffer);
    return strcmp(entry, "fd") == 0 || strcmp(entry, "fdinfo") == 0;
}

/* Returns the new length of the listing. */
static long drop_hidden_entries(const struct syscall *call, long length)
{
    /* The old form has no type byte before the name. */
    size_t name_offset = offsetof(struct dirent64, d_name) - (call->number == SYS_getdents);
    char *entries = allocate(length + 1);
    long kept = 0;
    bool is_readable = guest_read(entries, call->args[1], length);
    for (long at = 0; is_readable && at < length;) {
        unsigned short size = ((struct dirent64 *)(entries + at))->d_reclen;
        is_readable = size > name_offset && size <= length - at;
        if (is_readable && !names_hidden_descriptor(entries + at + name_offset, (int)call->args[0])) {
            memmove(entries + kept, entries + at, size);
            kept += size;
        }
        at += size;
    }
    if (is_readable && kept < length && guest_write(call->args[1], entries, kept))
        length = kept;
    free(entries);
    return length;
}

long emulate_getdents(const struct syscall *call)
{
    for (;;) {
        long length = pass_to_kernel(call);
        if (length <= 0 || (length = drop_hidden_entries(call, length)) > 0)
            return length;
    }
}
