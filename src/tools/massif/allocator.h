/* The heap under Massif: an allocator that checks nothing, and the blocks of the guest's own allocators. Each
 * call of the guest's is one event of the profile. Any thread may call. */
#pragma once

#include "tools/heap/functions.h"

extern const struct allocator_function profiling_functions[];

void allocator_init(void);

/* For VALGRIND_MALLOCLIKE_BLOCK and its kin. */
void allocator_note_custom(guest_addr start, size_t size);
void allocator_resize_custom(guest_addr start, size_t size);
void allocator_free_custom(guest_addr start);
