/* The rules of those integer instructions that are too long to add inline and too common for
 * step_instruction. Translated code fills in `light_step` and calls one. Those that write flags set the
 * flags' shadow too, and those that read them find them in vcpu.saved_flags. */
#pragma once

#include "translate/x86/gate.h"

extern PER_THREAD struct light_step {
    struct {
        uint64_t value, undefined;
    } inputs[2];
    uint64_t result, high; /* their undefined bits */
    uint8_t size;
    uint8_t detail; /* whether a sum takes the carry flag; whether a product is signed; a condition code */
} light_step;

LIGHT void light_and(void);
LIGHT void light_or(void);
LIGHT void light_xor(void);
LIGHT void light_add(void);
LIGHT void light_subtract(void);
/* Leaves the flags alone. */
LIGHT void light_multiply(void);
/* The second input if the condition holds, or else the first. */
LIGHT void light_select(void);
