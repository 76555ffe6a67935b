/* What the kernel's exec does, done for the guest. */
#pragma once

#include "base/descriptors.h"
#include "base/layout.h"
#include "linux/program.h"

/* Where the loader put things. Fixed once the guest runs. */
struct guest_image {
    struct descriptor executable;                       /* what /proc/self/exe should lead to */
    guest_addr arguments, environment, environment_end; /* the strings, one after another */
    Elf64_auxv_t auxiliary[64];
    size_t auxiliary_count;
};

extern struct guest_image guest_image;

/* Maps the program, builds its stack and sets the calling thread's vcpu to start it. `auxiliary` is the
 * engine's own vector. */
void load_program(const struct program *program, char *const *arguments, char *const *environment,
                  const Elf64_auxv_t *auxiliary);

/* Moves the vDSO among the guest's addresses, and returns where it now is; 0 if the kernel forbids that. */
guest_addr load_vdso(void);
