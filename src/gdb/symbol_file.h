/* ELF files with no code in them, made for gdb to read. The other threads must be stopped. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "symbols/generated.h"

typedef ARRAY(const struct generated_code *) code_list;

/* Whether there is anything to tell gdb about it. It may be NULL. */
static inline bool code_is_named(const struct generated_code *code)
{
    return code && (code->place || code->line_count);
}

/* Symbols, lines, inlined calls and unwind information for the code, which it sorts. `frame_sizes` is as for
 * x86/unwind.h, and may have addresses that are in no named code. */
void symbol_file_write(struct text *out, code_list *codes, const struct map *frame_sizes);

/* A library with the two symbols of gdb's JIT interface. */
void symbol_file_write_interface(struct text *out, guest_addr hook, guest_addr descriptor);
