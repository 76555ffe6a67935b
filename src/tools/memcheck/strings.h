/* Replacements for the C library's mem*, str* and wcs* functions, whose own code reads whole words and
 * vectors past the end of its operands. Each checks the bytes that a byte-wise version would touch.
 *
 * Only the fortified (_chk) functions ever decline, when the destination is too small. The guest's own
 * version, or its __chk_fail, must then run. */
#pragma once

#include "tools/intercept.h"

/* Offer each function symbol of a C library or static program. Returns the row that replaces it, or NULL.
 * Its `name`, which aliases share, is the one to show in a stack. Any thread may call. */
const struct string_function *string_function_for(const struct function_symbol *symbol,
                                                  const struct object *object);
