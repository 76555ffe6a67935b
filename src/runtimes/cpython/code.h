/* The names and lines of code objects, which are read once for each. Any thread may call. */
#pragma once

#include "symbols/generated.h"

/* A run of instructions on one line. */
struct position {
    const struct source_place *function; /* at its first line; NULL if the code is no function's */
    const struct source_place *line;
    guest_addr start, end;
};

struct position code_position(guest_addr code, guest_addr instruction);

/* Whether it is the code of the frame that the interpreter puts beneath an inlined `__init__`. */
bool code_is_shim(guest_addr code);
/* That code, once it has been met. */
extern guest_addr code_of_shim;

/* The code object is about to be freed. */
void code_forget(guest_addr code);

enum { CODE_GENERATION_COUNT = 4096 };
extern uint32_t code_generations[CODE_GENERATION_COUNT];

/* Tells the code object from those that had its address earlier. */
static inline uint32_t *code_generation(guest_addr code)
{
    return &code_generations[code / 64 % CODE_GENERATION_COUNT];
}
