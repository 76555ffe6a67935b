/* What vector instructions do to definedness, apart from their operands' whereabouts and their write masks.
 */
#pragma once

#include "tools/memcheck/x86/machine.h"

enum { MAX_SOURCES = 4 };

/* Sources are in the plan's order, and have values only if uses_values says so. */
struct vector_inputs {
    union wide undefined[MAX_SOURCES], value[MAX_SOURCES];
    unsigned count;
    unsigned bytes; /* of the vectors that are worked on */
};

bool uses_values(enum operation operation);

/* Fills a zeroed `result` with undefined bits, element for element even if the destination is a mask. */
void compute_vector(struct step *step, const struct vector_inputs *in, union wide *result);
