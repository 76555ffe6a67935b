/* What is known about the guest's code and data by address. Any thread may call. Loading an object is cheap:
 * DWARF is read only to describe an address. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/layout.h"

/* A code address that keeps its meaning after its object is unloaded and the address reused: the address in
 * the low CODE_REF_SHIFT bits and the object's number above. */
typedef uint64_t code_ref;
enum { CODE_REF_SHIFT = 47 };

struct object;

/* Notes that the ELF file open on `fd` has its executable segment at file offset `offset` mapped at `start`.
 * Returns NULL if it is no ELF object, or is already known there. Does not keep `fd`. */
struct object *symbols_load(const char *path, int fd, guest_addr start, uint64_t offset);
/* Retires the objects whose code lay in the range, and says whether there were any. Their names remain. */
bool symbols_unload(guest_addr start, size_t length);

const char *object_path(const struct object *object);
const char *object_soname(const struct object *object); /* "" if none */

struct function_symbol {
    const char *name; /* mangled, without a version */
    guest_addr address;
    size_t size;
    bool is_ifunc, is_global;
};

/* Visits the functions that the object's own symbol tables define. A name may come twice. */
void object_for_each_function(struct object *object, void (*visit)(const struct function_symbol *, void *),
                              void *context);

/* Frames at exactly `pc` are shown as the function `name` (mangled; must last) in `object`, with no line. */
void symbols_label(guest_addr pc, const char *name, struct object *object);

code_ref symbols_ref(guest_addr pc);
