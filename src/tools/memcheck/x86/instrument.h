/* The code that Memcheck adds to a block. docs/architecture.md explains the clean and tracked paths. */
#pragma once

extern const struct instrumenter memcheck_instrumenter;
