#include "tools/memcheck/leaks/pages.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "linux/mappings.h"
#include "tools/memcheck/paint.h"

enum { WINDOW_PAGES = 4096 };

static bool machine_has_swapped(void)
{
    struct sysinfo system;
    return sysinfo(&system) == 0 && system.freeswap < system.totalswap;
}

struct window {
    guest_addr start;
    size_t count;
    uint8_t *used;
};

/* mincore is much the quickest over terabytes of nothing, but to it a swapped page looks untouched. */
static void add_swapped_pages(void *context)
{
    enum { PAGEMAP_SWAPPED = 62 };
    const struct window *window = context;
    uint64_t entries[WINDOW_PAGES];
    int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    ssize_t bytes = pread(fd, entries, window->count * sizeof *entries,
                          (off_t)(window->start / PAGE_BYTES * sizeof *entries));
    for (ssize_t i = 0; i < bytes / (ssize_t)sizeof *entries; i++)
        window->used[i] |= entries[i] >> PAGEMAP_SWAPPED & 1;
}

/* A page past the end of its file, which would fault, is never resident. */
static void visit_used_pages(guest_addr start, guest_addr end, void (*visit)(guest_addr, guest_addr))
{
    bool may_be_swapped = machine_has_swapped();
    uint8_t used[WINDOW_PAGES];
    for (guest_addr window = align_down(start, PAGE_BYTES); window < end;
         window += WINDOW_PAGES * PAGE_BYTES) {
        size_t count = MIN(WINDOW_PAGES, align_up(end - window, PAGE_BYTES) / PAGE_BYTES);
        if (mincore(guest_pointer(window), count * PAGE_BYTES, used) != 0)
            continue;
        if (may_be_swapped &&
            !descriptors_run_apart(add_swapped_pages, &(struct window){window, count, used}))
            memset(used, 1, count);
        for (size_t page = 0, run; (page += first_other_byte(used + page, count - page, 0)) < count;
             page += run) {
            run = first_other_byte(used + page, count - page, used[page]);
            visit(MAX(start, window + page * PAGE_BYTES), MIN(end, window + (page + run) * PAGE_BYTES));
        }
    }
}

void for_each_used_range(guest_addr start, guest_addr end, void (*visit)(guest_addr, guest_addr))
{
    for (struct mapping mapping = {.end = start}; mapping.end < end && mapping_next(mapping.end, &mapping);)
        if (mapping.start < end && mapping.protection & (PROT_READ | PROT_WRITE) &&
            mapping.kind != MAPPING_DEVICE)
            visit_used_pages(MAX(start, mapping.start), MIN(end, mapping.end), visit);
}
