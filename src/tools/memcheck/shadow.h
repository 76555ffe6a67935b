/* Shadow memory: one byte for each guest byte, at SHADOW_OFFSET. A set bit marks the guest's bit undefined.
 *
 * SHADOW_ESCAPE means "no access", unless a side table lists that byte as really having those bits. Unmapped
 * memory has shadow 0. Stack memory below a stack pointer is kept undefined, not inaccessible: it is painted
 * when a frame dies, and an access to it is told from a valid one by its address. Any thread may call. */
#pragma once

#include "base/layout.h"
#include "base/util.h"

enum { SHADOW_DEFINED = 0, SHADOW_UNDEFINED = 0xff, SHADOW_ESCAPE = 0x96 };

static inline uint8_t *shadow_of(guest_addr address)
{
    return (uint8_t *)(address + SHADOW_OFFSET);
}

/* Whether any byte of a word of shadow is SHADOW_ESCAPE. LIGHT functions use it too. */
static inline __attribute__((always_inline)) bool has_escape(uint64_t word)
{
    const uint64_t each = 0x0101010101010101;
    word ^= SHADOW_ESCAPE * each;
    return (word - each) & ~word & each << 7;
}

/* Under --track-origins, where the undefined bits of each aligned four bytes came from: a trace_id shifted
 * left by 2, with an enum origin_kind below. 0: unknown. Stale wherever the shadow is 0. */
typedef uint32_t origin_id;
enum origin_kind { ORIGIN_HEAP = 1, ORIGIN_STACK, ORIGIN_CLIENT };

static inline origin_id make_origin(uint32_t trace, enum origin_kind kind)
{
    return trace << 2 | kind;
}

static inline origin_id *origin_of(guest_addr address)
{
    return (origin_id *)(align_down(address, 4) + ORIGIN_OFFSET);
}

void shadow_init(void);

/* Ranges of any size; huge ones cost little time and no memory. */
void shadow_set_defined(guest_addr start, size_t length);
void shadow_set_undefined(guest_addr start, size_t length, origin_id origin);
void shadow_set_no_access(guest_addr start, size_t length);
/* As the guest's stores would: inaccessible bytes stay so. */
void shadow_define_accessible(guest_addr start, size_t length);
/* As the guest's memmove would, origins included: inaccessible bytes stay so, and read as defined. */
void shadow_move(guest_addr to, guest_addr from, size_t length);
/* For mremap: whole pages take their state along, inaccessible bytes included. */
void shadow_move_pages(guest_addr to, guest_addr from, size_t length);

/* The offset of the first byte that the calling thread may not access, or `length`. Such a byte is marked so,
 * lies at or past GUEST_END, or is in the thread's stack below the red zone. Unmapped memory is not noticed.
 */
size_t shadow_first_inaccessible(guest_addr start, size_t length);
/* The offset of the first byte whose shadow is not 0, or `length`. */
size_t shadow_first_nonzero(guest_addr start, size_t length);

/* The undefined bits of up to 64 bytes. Returns a bit for each inaccessible byte, whose `bits` are 0. */
uint64_t shadow_load(guest_addr start, size_t length, uint8_t *bits);
/* Sets them, skipping inaccessible bytes, and returns a bit for each of those. */
uint64_t shadow_store(guest_addr start, size_t length, const uint8_t *bits, origin_id origin);

/* The stack pointer at the latest store into this thread's red zone, or 0. The next return repaints that
 * zone. Each function above that defines memory there sets it. */
extern PER_THREAD guest_addr red_zone_written_at;

/* Whether the side table lists anything. While it does not, writing SHADOW_ESCAPE makes a byte inaccessible.
 */
extern _Atomic bool shadow_has_escapes;
