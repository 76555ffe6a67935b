/* The options that name functions. */
#pragma once

#include "tools/callgrind/code.h"

/* Sets what those options ask for at a new function. */
void patterns_apply(struct function *function);

/* Logs a warning, with the nearest names, for each pattern that matches no function that ran. */
void patterns_warn(void);
