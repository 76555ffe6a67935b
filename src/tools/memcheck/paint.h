/* Fills ranges of the shadow and of the origins, knowing nothing of what the bytes mean. A long range is not
 * written: a file full of the pattern is mapped over it, so it costs memory only where it is changed later.
 * Addresses are the guest's, and ranges lie below GUEST_END. Any thread may call. */
#pragma once

#include "tools/memcheck/shadow.h"

void paint_init(void);
void paint_shadow(guest_addr start, size_t length, uint8_t value);
/* Makes undefined, with no origin, a range of which little will be used. Even a short one then costs no
 * memory, but up to two of the process's mappings, unless it adjoins another. */
void paint_untouched(guest_addr start, size_t length);
void paint_origins(guest_addr start, size_t length, origin_id origin);
/* Copies the shadow, and the origins of undefined bytes, between whole pages that do not overlap. */
void paint_move_pages(guest_addr to, guest_addr from, size_t length);

/* For a fill of fresh heap memory that has got as far as this address: gives back the huge page of shadow
 * behind it if that is all 0, and then readies huge pages ahead. It may stop the other threads. */
void paint_follow_fill(guest_addr address);

/* The offset of the first byte that is not `value`, or `length`. */
size_t first_other_byte(const uint8_t *bytes, size_t length, uint8_t value);
