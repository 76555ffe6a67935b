/* Function wrapping and replacement by the guest itself, through the symbols that valgrind.h's I_WRAP_ and
 * I_REPLACE_ macros make. Any thread may call. */
#pragma once

#include "symbols/symbols.h"

/* Applies the object's wrappers to all that is loaded, and all known wrappers to it. Its code holds
 * `address`. */
void wrappers_note_object(struct object *object, guest_addr address);
