/* Which guest functions Memcheck replaces. Symbols are matched when an object is loaded. An IFUNC's resolver
 * is replaced by one that hands out a stub address for that name alone, so aliases stay apart. */
#pragma once

#include "symbols/symbols.h"
#include "translate/translate.h"

struct replaced_function {
    const char *name; /* mangled; the innermost frame of its reports shows it */
    replacement *function;
};

/* Each table ends with a NULL name. Where several names share one address, the first row wins. */

/* The mem* and str* family: replaced in the C library, the dynamic loader and static programs. */
extern const struct replaced_function string_replacements[];
/* The malloc and operator new families: replaced in every object that defines them. */
extern const struct replaced_function allocator_replacements[];

void intercept_object(struct object *object);

/* Whether the code at `pc` may hold vector string routines that have no name to be replaced by: the dynamic
 * loader, or a stripped static program. Bytes that its vector loads read past a block become undefined. */
bool memcheck_tolerates_overread(guest_addr pc);
