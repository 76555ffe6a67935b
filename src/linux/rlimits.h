/* The guest's RLIMIT_AS and RLIMIT_DATA. The real ones would count the shadow, so these two are virtual. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Takes over the process's limits as the guest's, and lifts the real ones. Call it before anything large is
 * mapped. `inherited` is NULL, or what limits_describe gave before an exec. */
void limits_init(const char *inherited);

enum { LIMITS_TEXT_BYTES = 96 };
void limits_describe(char text[LIMITS_TEXT_BYTES]);

/* Makes the guest's limits real for a program that will run natively, or lifts them again. Hard limits can
 * never be lifted, so they are imposed only if `for_good`. */
void limits_impose(bool for_good);
void limits_lift(void);

bool limits_allow(size_t total_bytes, size_t data_bytes);

/* How large the first thread's stack should be. */
size_t limits_stack_bytes(void);
