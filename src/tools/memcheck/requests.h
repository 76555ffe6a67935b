/* The client requests of memcheck.h, and those of valgrind.h about heaps and pools. */
#pragma once

#include "base/layout.h"
#include "base/util.h"

/* For struct tool. */
bool memcheck_client_request(const uint64_t words[6], uint64_t *answer);

/* How many bytes from `start` on are so. The second is for accessible ranges. */
size_t accessible_length(guest_addr start, size_t length);
size_t defined_length(guest_addr start, size_t length);
