/* The client requests of memcheck.h, and those of valgrind.h about heaps and pools. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For struct tool. */
bool memcheck_client_request(const uint64_t words[6], uint64_t *answer);
