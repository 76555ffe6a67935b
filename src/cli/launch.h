/* What the launcher tells the engine, through the environment. */
#pragma once

/* The last variable: the soft stack limit, the soft and hard limits on address space and then those on data,
 * in hexadecimal with spaces between; then a colon and the launcher's real path. */
#define LAUNCH_PREFIX "VIGIL_LAUNCH="

/* Stands before each variable that the engine's dynamic linker and libc must not act on. */
#define HIDDEN_PREFIX "VIGIL_HIDDEN_"
