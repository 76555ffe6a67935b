/* The guest's RLIMIT_AS and RLIMIT_DATA. The real ones would count the shadow, so these two are virtual. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Sets the guest's limits from text such as limits_describe gives. The launcher has lifted the real ones. */
void limits_init(const char *description);

enum { LIMITS_TEXT_BYTES = 96 };
void limits_describe(char text[LIMITS_TEXT_BYTES]);

/* Makes the guest's limits real for a program that will run natively, or lifts them again. Hard limits can
 * never be lifted, so they are imposed only if `for_good`. */
void limits_impose(bool for_good);
void limits_lift(void);

bool limits_allow(size_t total_bytes, size_t data_bytes);

/* How large the first thread's stack should be. */
size_t limits_stack_bytes(void);
