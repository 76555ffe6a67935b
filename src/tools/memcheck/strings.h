/* Replacements for the C library's mem*, str* and wcs* functions, whose own code reads whole words and
 * vectors past the end of its operands. Each checks the bytes that a byte-wise version would touch.
 *
 * Only the fortified (_chk) functions ever decline, when the destination is too small. The guest's own
 * version, or its __chk_fail, must then run. */
#pragma once

#include "symbols/symbols.h"
#include "translate/translate.h"

enum string_binding {
    BIND_ALWAYS,
    /* Only where the symbol is an IFUNC. A plain function of this name is byte-wise, is not glibc's, or
     * ends in another function of the table. */
    BIND_IFUNC,
};

struct string_function {
    const char *name;
    replacement *function;
    enum string_binding binding;
};

/* Offer each function symbol of a C library or static program. Returns the row that replaces it, or NULL.
 * Its `name`, which aliases share, is the one to show in a stack. Any thread may call. */
const struct string_function *string_function_for(const struct function_symbol *symbol,
                                                  const struct object *object);
