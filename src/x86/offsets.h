/* The layout of struct cpu, for assembly. */
#pragma once

#define CPU_RIP 128
#define CPU_RFLAGS 136
#define CPU_MASK 160
#define CPU_VECTOR 256
#define CPU_SIZE 2304

#ifndef __ASSEMBLER__
#include <stddef.h>

#include "x86/cpu.h"

_Static_assert(offsetof(struct cpu, rip) == CPU_RIP && offsetof(struct cpu, rflags) == CPU_RFLAGS &&
                   offsetof(struct cpu, mask) == CPU_MASK && offsetof(struct cpu, vector) == CPU_VECTOR &&
                   sizeof(struct cpu) == CPU_SIZE,
               "struct cpu has changed");
#endif
