#include "tools/memcheck/shadow.h"

#include <emmintrin.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/map.h"
#include "base/options.h"
#include "tools/memcheck/paint.h"
#include "tools/memcheck/x86/instrument.h"
#include "translate/translate.h"

enum { LINE_BYTES = 64, FILTER_PAGES = 4096, LONG_BYTES = 1 << 20 };

PER_THREAD guest_addr red_zone_written_at;
_Atomic bool shadow_has_escapes;

void shadow_init(void)
{
    paint_init();
}

static size_t guest_length(guest_addr start, size_t length)
{
    return start >= GUEST_END ? 0 : MIN(length, GUEST_END - start);
}

/* --- The side table. An entry counts only while its byte holds SHADOW_ESCAPE. --- */

static struct map escapes; /* from line_key to a bit for each listed byte */
/* How many keys there are in the pages that share a counter. Read without the lock. */
static volatile uint32_t escapes_in_page[FILTER_PAGES];
DEFINE_LOCK(escapes_lock, RANK_SHADOW)

static uint64_t line_key(guest_addr address)
{
    return address | (LINE_BYTES - 1);
}

static volatile uint32_t *page_counter(guest_addr address)
{
    return &escapes_in_page[address / PAGE_BYTES % FILTER_PAGES];
}

static bool is_listed(guest_addr address)
{
    if (LIKELY(!shadow_has_escapes || !*page_counter(address)))
        return false;
    lock_take(&escapes_lock);
    bool listed = map_get(&escapes, line_key(address)) >> (address % LINE_BYTES) & 1;
    lock_release(&escapes_lock);
    return listed;
}

static void list_byte(guest_addr address)
{
    lock_take(&escapes_lock);
    uint64_t bytes = map_get(&escapes, line_key(address));
    *page_counter(address) += !bytes;
    map_put(&escapes, line_key(address), bytes | 1UL << (address % LINE_BYTES));
    shadow_has_escapes = true;
    lock_release(&escapes_lock);
}

static void unlist_in_line(uint64_t key, guest_addr start, guest_addr end)
{
    guest_addr line = align_down(key, LINE_BYTES);
    uint64_t bytes = map_get(&escapes, key);
    if (!bytes)
        return;
    for (guest_addr at = MAX(line, start); at < MIN(line + LINE_BYTES, end); at++)
        bytes &= ~(1UL << (at - line));
    if (bytes) {
        map_put(&escapes, key, bytes);
        return;
    }
    map_remove(&escapes, key);
    --*page_counter(line);
}

static void unlist_range(guest_addr start, size_t length)
{
    guest_addr end = start + length;
    if (length <= PAGE_BYTES && !*page_counter(start) && !*page_counter(end - 1))
        return;
    lock_take(&escapes_lock);
    if (length / LINE_BYTES <= escapes.capacity) {
        for (guest_addr at = align_down(start, LINE_BYTES); at < end; at += LINE_BYTES)
            unlist_in_line(line_key(at), start, end);
    } else {
        ARRAY(uint64_t) keys = {0}; /* removal moves the map's entries */
        for (size_t i = 0; i < escapes.capacity; i++)
            if (escapes.slots[i].key >= start && escapes.slots[i].key <= line_key(end - 1))
                ARRAY_PUSH(&keys, escapes.slots[i].key);
        for (size_t i = 0; i < keys.count; i++)
            unlist_in_line(keys.items[i], start, end);
        free(keys.items);
    }
    shadow_has_escapes = escapes.count != 0;
    lock_release(&escapes_lock);
}

static bool is_marked_inaccessible(guest_addr address)
{
    return *shadow_of(address) == SHADOW_ESCAPE && !is_listed(address);
}

/* --- The dead part of the thread's stack. --- */

struct range {
    guest_addr start, end;
};

/* The part of [start, start + length) that is dead stack; empty if there is none. */
static struct range dead_stack_in(guest_addr start, size_t length)
{
    guest_addr sp = vcpu.cpu.gpr[RSP], floor = vcpu.stack_floor;
    if (LIKELY(start + RED_ZONE_BYTES >= sp || start + length <= floor))
        return (struct range){0, 0};
    struct range dead = {MAX(start, floor), MIN(start + length, sp - RED_ZONE_BYTES)};
    return dead.start < dead.end ? dead : (struct range){0, 0};
}

static void note_definition(guest_addr start, size_t length)
{
    guest_addr sp = vcpu.cpu.gpr[RSP];
    if (start < sp && start + length + RED_ZONE_BYTES > sp)
        red_zone_written_at = sp;
}

/* --- Ranges. --- */

void shadow_set_defined(guest_addr start, size_t length)
{
    length = guest_length(start, length);
    note_definition(start, length);
    paint_shadow(start, length, SHADOW_DEFINED);
}

void shadow_set_undefined(guest_addr start, size_t length, origin_id origin)
{
    length = guest_length(start, length);
    if (options.track_origins && length)
        paint_origins(start, length, origin);
    paint_shadow(start, length, SHADOW_UNDEFINED);
}

void shadow_set_no_access(guest_addr start, size_t length)
{
    length = guest_length(start, length);
    if (UNLIKELY(start >= vcpu.stack_low && start < vcpu.stack_high))
        instrument_test_stack_stores();
    if (UNLIKELY(shadow_has_escapes) && length)
        unlist_range(start, length);
    paint_shadow(start, length, SHADOW_ESCAPE);
}

size_t shadow_first_nonzero(guest_addr start, size_t length)
{
    return first_other_byte(shadow_of(start), guest_length(start, length), SHADOW_DEFINED);
}

/* The offset of the first byte whose shadow is SHADOW_ESCAPE, listed or not. */
static size_t first_escape(guest_addr start, size_t length)
{
    const uint8_t *found = length ? memchr(shadow_of(start), SHADOW_ESCAPE, length) : NULL;
    return found ? (size_t)(found - shadow_of(start)) : length;
}

size_t shadow_first_inaccessible(guest_addr start, size_t length)
{
    length = guest_length(start, length);
    struct range dead = dead_stack_in(start, length);
    if (dead.end)
        length = dead.start - start;
    size_t at = 0;
    while ((at += first_escape(start + at, length - at)) < length && is_listed(start + at))
        at++;
    return at;
}

static void define_unless_marked(guest_addr start, size_t length)
{
    for (size_t at = 0; (at += shadow_first_nonzero(start + at, length - at)) < length;) {
        /* A page at a time, so that pages which are defined already are never written. A long stretch gets
         * fresh pages instead. */
        size_t run = MIN(length - at, PAGE_BYTES - (start + at) % PAGE_BYTES);
        if (length - at >= LONG_BYTES)
            run = length - at;
        size_t plain = first_escape(start + at, run);
        if (plain > PAGE_BYTES)
            paint_shadow(start + at, plain, SHADOW_DEFINED);
        else
            memset(shadow_of(start + at), SHADOW_DEFINED, plain);
        at += plain;
        for (run -= plain; run && *shadow_of(start + at) == SHADOW_ESCAPE; run--, at++)
            if (is_listed(start + at))
                *shadow_of(start + at) = SHADOW_DEFINED;
    }
}

void shadow_define_accessible(guest_addr start, size_t length)
{
    length = guest_length(start, length);
    note_definition(start, length);
    struct range dead = dead_stack_in(start, length);
    if (LIKELY(!dead.end)) {
        define_unless_marked(start, length);
        return;
    }
    define_unless_marked(start, dead.start - start);
    define_unless_marked(dead.end, start + length - dead.end);
}

/* --- Up to a line of bytes. --- */

static uint64_t bits_between(size_t first, size_t end)
{
    return first >= end ? 0 : (~0UL >> (LINE_BYTES - (end - first))) << first;
}

static uint64_t inaccessible_bytes(guest_addr start, size_t length)
{
    size_t inside = guest_length(start, length);
    uint64_t bytes = bits_between(inside, length);
    struct range dead = dead_stack_in(start, inside);
    if (dead.end)
        bytes |= bits_between(dead.start - start, dead.end - start);
    for (size_t at = 0; at < inside; at++)
        if (UNLIKELY(is_marked_inaccessible(start + at)))
            bytes |= 1UL << at;
    return bytes;
}

/* Whether the bytes are surely accessible: the quick test in front of inaccessible_bytes. */
static bool is_plain(guest_addr start, size_t length)
{
    if (start >= GUEST_END - LINE_BYTES || dead_stack_in(start, length).end)
        return false;
    uint64_t escaped = 0;
    for (size_t at = 0; at < length; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)shadow_of(start + at));
        escaped |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)SHADOW_ESCAPE)))
                   << at;
    }
    return !(escaped & bits_between(0, length));
}

uint64_t shadow_load(guest_addr start, size_t length, uint8_t *bits)
{
    if (LIKELY(is_plain(start, length))) {
        memcpy(bits, shadow_of(start), length);
        return 0;
    }
    uint64_t inaccessible = inaccessible_bytes(start, length);
    for (size_t at = 0; at < length; at++)
        bits[at] = inaccessible >> at & 1 ? SHADOW_DEFINED : *shadow_of(start + at);
    return inaccessible;
}

static void store_byte(guest_addr address, uint8_t bits, origin_id origin)
{
    if (UNLIKELY(bits == SHADOW_ESCAPE))
        list_byte(address);
    if (bits && options.track_origins)
        *origin_of(address) = origin;
    if (*shadow_of(address) != bits)
        *shadow_of(address) = bits;
}

uint64_t shadow_store(guest_addr start, size_t length, const uint8_t *bits, origin_id origin)
{
    note_definition(start, length);
    uint64_t inaccessible = is_plain(start, length) ? 0 : inaccessible_bytes(start, length);
    for (size_t at = 0; at < length; at++)
        if (!(inaccessible >> at & 1))
            store_byte(start + at, bits[at], origin);
    return inaccessible;
}

/* --- Moves. --- */

static void move_bytewise(guest_addr to, guest_addr from, size_t length)
{
    for (size_t done = 0; done < length; done++) {
        size_t at = to > from ? length - 1 - done : done;
        uint8_t bits;
        shadow_load(from + at, 1, &bits);
        shadow_store(to + at, 1, &bits, bits && options.track_origins ? *origin_of(from + at) : 0);
    }
}

/* Call it before the shadow moves. A word that gets no undefined byte keeps its origin. */
static void move_origins(guest_addr to, guest_addr from, size_t length)
{
    size_t words = (to % 4 + length + 3) / 4;
    if ((to | from | length) % 4 == 0) {
        memmove(origin_of(to), origin_of(from), length);
        return;
    }
    for (size_t done = 0; done < words; done++) {
        guest_addr word = align_down(to, 4) + 4 * (to > from ? words - 1 - done : done);
        for (guest_addr at = MAX(word, to); at < MIN(word + 4, to + length); at++) {
            if (*shadow_of(at - to + from)) {
                *origin_of(word) = *origin_of(at - to + from);
                break;
            }
        }
    }
}

/* At most a page. */
static void move_piece(guest_addr to, guest_addr from, size_t length)
{
    size_t defined = shadow_first_nonzero(from, length);
    if (defined == length) {
        shadow_define_accessible(to, length);
        return;
    }
    if (guest_length(from, length) < length ||
        first_escape(from + defined, length - defined) < length - defined ||
        dead_stack_in(from, length).end || shadow_first_inaccessible(to, length) < length) {
        move_bytewise(to, from, length);
        return;
    }
    note_definition(to, length);
    /* Untouched pages of a huge block stay so, at the price of the new block's origin. */
    if (length == PAGE_BYTES && to >= DENSE_ARENA_END && !memcmp(shadow_of(to), shadow_of(from), length))
        return;
    if (options.track_origins)
        move_origins(to, from, length);
    memmove(shadow_of(to), shadow_of(from), length);
}

void shadow_move(guest_addr to, guest_addr from, size_t length)
{
    for (size_t done = 0, piece; done < length; done += piece) {
        if (length - done >= LONG_BYTES && to - from >= length) {
            piece = shadow_first_nonzero(from + done, length - done);
            if (piece >= PAGE_BYTES) {
                shadow_define_accessible(to + done, piece);
                continue;
            }
        }
        piece = MIN(length - done, PAGE_BYTES);
        size_t at = to - from < length ? length - done - piece : done;
        move_piece(to + at, from + at, piece);
    }
}

void shadow_move_pages(guest_addr to, guest_addr from, size_t length)
{
    length = MIN(guest_length(to, length), guest_length(from, length));
    paint_move_pages(to, from, length);
    if (!shadow_has_escapes || !length)
        return;
    unlist_range(to, length);
    for (size_t at = 0; (at += first_escape(from + at, length - at)) < length; at++)
        if (is_listed(from + at))
            list_byte(to + at);
}
