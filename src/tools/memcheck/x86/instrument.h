/* The code that Memcheck adds to a block. docs/architecture.md explains the clean and tracked paths. */
#pragma once

extern const struct instrumenter memcheck_instrumenter;

/* Stores near rsp go untested until this says that a stack may hold inaccessible bytes. Any thread may call.
 */
void instrument_test_stack_stores(void);
