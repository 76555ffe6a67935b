/* The ways in which any JIT can name its code, with no runtime of its own in vigil. Any thread may call. */
#pragma once

#include "linux/tool.h"
#include "symbols/generated.h"

/* Reads perf maps and jitdump files from the guest's own writes to them. */
void perf_files_after_syscall(const struct syscall *call);

/* Follows the GDB JIT interface, if the object has it. */
void gdb_jit_note_object(struct object *object);

/* True if the request was VIGIL_NAME_CODE. */
bool serve_naming_request(const uint64_t words[6], uint64_t *answer);

/* Enters managed code that the guest has described, unless it is not mapped, or a runtime has named it. */
code_visitor jit_add_code;
