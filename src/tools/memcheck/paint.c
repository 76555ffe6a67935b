#include "tools/memcheck/paint.h"

#include <emmintrin.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/lock.h"
#include "base/options.h"
#include "linux/threads.h"

enum {
    FRESH_PAGES_FROM = 64 << 10, /* from this length on, a new mapping beats reading the old one */
    TEMPLATE_FROM = 256 << 10,
    LEAST_PIECE = 256 << 10,
    TEMPLATE_BYTES = 64 << 20,
    TEMPLATE_COUNT = 32,
    /* Mappings count against the guest's limit, so the piece doubles each time that this many are spent. */
    PIECES_PER_DOUBLING = 256,
};

/* One sparse file holds a template for each pattern. Forked children share it, and so share `patterns`. */
static struct descriptor template_file;
static _Atomic uint32_t *patterns;
static struct template_use {
    size_t filled, mapped;
} templates[TEMPLATE_COUNT];
DEFINE_LOCK(template_lock, RANK_SHADOW)

/* For each huge page of guest addresses, whether a template was ever mapped into its shadow. */
static bool *had_template;

void paint_init(void)
{
    had_template = reserve_pages(0, GUEST_END / HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE);
    reserve_pages(SHADOW_OFFSET, GUEST_END, PROT_READ | PROT_WRITE);
    if (options.track_origins)
        reserve_pages(ORIGIN_OFFSET, GUEST_END, PROT_READ | PROT_WRITE);

    const size_t file_bytes = (size_t)TEMPLATE_COUNT * TEMPLATE_BYTES;
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < file_bytes)
        return;
    int fd = memfd_create("vigil-shadow", MFD_CLOEXEC);
    if (fd < 0)
        return;
    void *page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED && ftruncate(fd, (off_t)file_bytes) == 0 && descriptor_keep(&template_file, fd)) {
        patterns = page;
        patterns[0] = SHADOW_UNDEFINED * 0x01010101U;
        patterns[1] = SHADOW_ESCAPE * 0x01010101U;
    }
    close(fd);
}

static __m128i load_vector(const void *from)
{
    return _mm_loadu_si128(from);
}

size_t first_other_byte(const uint8_t *bytes, size_t length, uint8_t value)
{
    const __m128i wanted = _mm_set1_epi8((char)value);
    size_t at = 0;
    for (; at + 64 <= length; at += 64) {
        __m128i differences = (load_vector(bytes + at) ^ wanted) | (load_vector(bytes + at + 16) ^ wanted) |
                              (load_vector(bytes + at + 32) ^ wanted) |
                              (load_vector(bytes + at + 48) ^ wanted);
        if (_mm_movemask_epi8(_mm_cmpeq_epi8(differences, _mm_setzero_si128())) != 0xffff)
            break;
    }
    if (length < 16) {
        while (at < length && bytes[at] == value)
            at++;
        return at;
    }
    for (; at < length; at += 16) {
        at = MIN(at, length - 16);
        unsigned same = _mm_movemask_epi8(_mm_cmpeq_epi8(load_vector(bytes + at), wanted));
        if (same != 0xffff)
            return at + __builtin_ctz(~same);
    }
    return length;
}

/* The range is whole words, unless the pattern's bytes are all alike. */
static void write_pattern(uint8_t *to, size_t length, uint32_t pattern)
{
    if (pattern == (pattern & 0xff) * 0x01010101U) {
        memset(to, (int)(pattern & 0xff), length);
        return;
    }
    const __m128i vector = _mm_set1_epi32((int)pattern);
    size_t at = 0;
    for (; at + 16 <= length; at += 16)
        _mm_storeu_si128((__m128i *)(to + at), vector);
    for (; at < length; at += 4)
        memcpy(to + at, &pattern, 4);
}

/* Leaves alone each page that is right already: it may be shared with a template, or be the zero page. */
static void write_changes(uint8_t *to, size_t length, uint8_t value)
{
    for (size_t at = 0; (at += first_other_byte(to + at, length - at, value)) < length;) {
        size_t run = MIN(length - at, PAGE_BYTES - (uintptr_t)(to + at) % PAGE_BYTES);
        memset(to + at, value, run);
        at += run;
    }
}

static bool map_over(uint8_t *to, size_t length, int fd, size_t offset)
{
    int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
    return mmap(to, length, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset) != MAP_FAILED;
}

static bool map_zeroes(uint8_t *to, size_t length)
{
    if (!map_over(to, length, -1, 0))
        return false;
    madvise(to, length, MADV_DONTDUMP); /* also lets the mapping merge with its neighbours */
    return true;
}

static int template_for(uint32_t pattern)
{
    for (int index = 0; patterns && index < TEMPLATE_COUNT; index++) {
        uint32_t held = 0;
        if (atomic_compare_exchange_strong(&patterns[index], &held, pattern) || held == pattern)
            return index;
    }
    return -1;
}

/* How many bytes can be mapped from one template at a time, as far as a range that ends here tells. The
 * sparse arena is painted over and over, but is only so long. */
static size_t most_mapped(guest_addr end)
{
    enum { LEAST = 1 << 30 }; /* so that a busy template gets pieces of a few megabytes */
    return end > DENSE_ARENA_END ? MAX(end - DENSE_ARENA_END, LEAST) : SIZE_MAX;
}

/* Grows the template to suit `length` more bytes, up to `end`, and returns how much of it is filled. */
static size_t prepare_template(int index, uint32_t pattern, size_t length, guest_addr end)
{
    struct template_use *use = &templates[index];
    lock_take(&template_lock);
    use->mapped = MAX(use->mapped, MIN(use->mapped + length, most_mapped(end)));
    size_t piece = MAX(use->filled, LEAST_PIECE);
    while (piece < TEMPLATE_BYTES && piece * PIECES_PER_DOUBLING < use->mapped)
        piece *= 2;
    if (piece > use->filled) {
        size_t more = piece - use->filled;
        uint8_t *view = mmap(NULL, more, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, template_file.fd,
                             (off_t)((size_t)index * TEMPLATE_BYTES + use->filled));
        if (view != MAP_FAILED) {
            write_pattern(view, more, pattern);
            munmap(view, more);
            use->filled = piece;
        }
    }
    piece = use->filled;
    lock_release(&template_lock);
    return piece;
}

/* Offsets follow addresses, so that the kernel merges the mappings of neighbouring ranges. */
static bool map_template(uint8_t *to, size_t length, uint32_t pattern, guest_addr end)
{
    int index = template_for(pattern);
    size_t piece = index < 0 ? 0 : prepare_template(index, pattern, length, end);
    if (!piece)
        return false;
    for (size_t at = 0, run; at < length; at += run) {
        size_t offset = (uintptr_t)(to + at) % piece;
        run = MIN(length - at, piece - offset);
        if (!map_over(to + at, run, template_file.fd, (size_t)index * TEMPLATE_BYTES + offset))
            return false;
    }
    madvise(to, length, MADV_DONTDUMP);
    return true;
}

static bool is_dense(guest_addr start, size_t length)
{
    return start < DENSE_ARENA_END && start + length > ARENA_START;
}

/* In the sparse arena the neighbours are templates too, so one more costs no mapping. */
static size_t template_threshold(guest_addr start)
{
    return start >= DENSE_ARENA_END ? FRESH_PAGES_FROM : TEMPLATE_FROM;
}

/* Gives back the huge pages that become all 0. Reading them then costs no memory. */
static void zero_dense(uint8_t *to, size_t length)
{
    size_t head = -(uintptr_t)to % HUGE_PAGE_BYTES, body = align_down(length - head, HUGE_PAGE_BYTES);
    memset(to, 0, head);
    if (madvise(to + head, body, MADV_DONTNEED) != 0)
        memset(to + head, 0, body);
    memset(to + head + body, 0, length - head - body);
}

/* How many entries of had_template a range has, from that of `start` on. */
static size_t huge_pages_in(guest_addr start, size_t length)
{
    return (start + length - 1) / HUGE_PAGE_BYTES - start / HUGE_PAGE_BYTES + 1;
}

/* Whole pages. Dropping them is far cheaper than a new mapping, but would only uncover a template. */
static bool replace_pages(guest_addr start, size_t length, uint8_t value)
{
    enum { MOST_DROPPED = 64 << 20 };
    bool *marks = &had_template[start / HUGE_PAGE_BYTES];
    if (value) {
        memset(marks, true, huge_pages_in(start, length));
        return map_template(shadow_of(start), length, value * 0x01010101U, start + length);
    }
    if (length > MOST_DROPPED || memchr(marks, true, huge_pages_in(start, length)))
        return map_zeroes(shadow_of(start), length);
    return madvise(shadow_of(start), length, MADV_DONTNEED) == 0;
}

static void paint_by_pages(guest_addr start, size_t length, uint8_t value)
{
    size_t head = -start % PAGE_BYTES, body = align_down(length - head, PAGE_BYTES);
    if (!replace_pages(start + head, body, value))
        body = 0;
    write_changes(shadow_of(start), head, value);
    write_changes(shadow_of(start + head + body), length - head - body, value);
}

/* A program that maps and unmaps in turn gets one range again and again, whose shadow is quicker to read than
 * to fault in anew. */
static bool is_cleared_again(guest_addr start, size_t length)
{
    enum { MOST_READ = 128 << 10 };
    static PER_THREAD guest_addr last_start;
    static PER_THREAD unsigned repeats;
    repeats = start == last_start ? repeats + 1 : 0;
    last_start = start;
    return repeats > 2 && length <= MOST_READ;
}

void paint_untouched(guest_addr start, size_t length)
{
    if (options.track_origins)
        paint_origins(start, length, 0);
    if (length < 2 * PAGE_BYTES || is_dense(start, length))
        paint_shadow(start, length, SHADOW_UNDEFINED);
    else
        paint_by_pages(start, length, SHADOW_UNDEFINED);
}

void paint_shadow(guest_addr start, size_t length, uint8_t value)
{
    uint8_t *to = shadow_of(start);
    if (start >= ARENA_START && start < DENSE_ARENA_END) {
        if (!value && length >= 2 * HUGE_PAGE_BYTES)
            zero_dense(to, length);
        else
            memset(to, value, length);
        return;
    }
    if (length < (value ? template_threshold(start) : FRESH_PAGES_FROM) || is_dense(start, length) ||
        (!value && is_cleared_again(start, length)))
        write_changes(to, length, value);
    else
        paint_by_pages(start, length, value);
}

static bool is_huge_page_of(const uint8_t *page, uint8_t value)
{
    return first_other_byte(page, HUGE_PAGE_BYTES, value) == HUGE_PAGE_BYTES;
}

static bool map_huge_zeroes(uint8_t *page)
{
    if (!map_zeroes(page, HUGE_PAGE_BYTES))
        return false;
    madvise(page, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return true;
}

static void replace_around_fill(guest_addr address, uint8_t *behind, uint8_t *ahead)
{
    if (!is_huge_page_of(behind, SHADOW_DEFINED) || !map_huge_zeroes(behind) || address < DENSE_ARENA_END ||
        address >= GUEST_END - 2 * HUGE_PAGE_BYTES || !is_huge_page_of(ahead, SHADOW_UNDEFINED) ||
        !map_huge_zeroes(ahead))
        return;
    memset(ahead, SHADOW_UNDEFINED, HUGE_PAGE_BYTES);
    madvise(guest_pointer(align_down(address, HUGE_PAGE_BYTES)), HUGE_PAGE_BYTES, MADV_HUGEPAGE);
}

void paint_follow_fill(guest_addr address)
{
    uint8_t *page = (uint8_t *)align_down((uintptr_t)shadow_of(address), HUGE_PAGE_BYTES);
    uint8_t *behind = page - HUGE_PAGE_BYTES;
    /* Another thread's store could fall between the look at a page and its replacement. */
    if (first_other_byte(behind, PAGE_BYTES, SHADOW_DEFINED) < PAGE_BYTES || page[-1] || !threads_try_stop())
        return;
    replace_around_fill(address, behind, page + HUGE_PAGE_BYTES);
    threads_resume();
}

void paint_origins(guest_addr start, size_t length, origin_id origin)
{
    uint8_t *to = (uint8_t *)origin_of(start);
    length = align_up(start % 4 + length, 4);
    if (length < (origin ? template_threshold(start) : FRESH_PAGES_FROM / 2) || is_dense(start, length)) {
        write_pattern(to, length, origin);
        return;
    }
    size_t head = -(uintptr_t)to % PAGE_BYTES, body = align_down(length - head, PAGE_BYTES);
    write_pattern(to, head, origin);
    write_pattern(to + head + body, length - head - body, origin);
    if (origin && map_template(to + head, body, origin, start + length))
        return;
    /* Without a template, an unknown origin is better than gigabytes of them. */
    if ((origin && body <= TEMPLATE_BYTES) || !map_zeroes(to + head, body))
        write_pattern(to + head, body, origin);
}

void paint_move_pages(guest_addr to, guest_addr from, size_t length)
{
    paint_shadow(to, length, SHADOW_DEFINED);
    for (size_t at = 0; (at += first_other_byte(shadow_of(from + at), length - at, 0)) < length;
         at += PAGE_BYTES) {
        at = align_down(at, PAGE_BYTES);
        memcpy(shadow_of(to + at), shadow_of(from + at), PAGE_BYTES);
        if (options.track_origins)
            memcpy(origin_of(to + at), origin_of(from + at), PAGE_BYTES);
    }
}
