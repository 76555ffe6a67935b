/* The guest's memory as a debugger reaches it: whatever its protection. The other threads must be stopped. */
#pragma once

#include "base/layout.h"
#include "base/util.h"

/* Returns how many bytes could be read. */
size_t memory_peek(void *to, guest_addr from, size_t length);
/* The bytes become defined, and code among them is translated afresh. */
bool memory_poke(guest_addr to, const void *from, size_t length);
