/* Replacements for the malloc and operator new families. family.h makes a table of them. */
#pragma once

#include "translate/translate.h"

enum allocator_role {
    ROLE_C,         /* of the C library */
    ROLE_EXTENSION, /* of jemalloc, tcmalloc or mimalloc; other code may use the name for something else */
    ROLE_OPERATOR,
    ROLE_ARRAY_OPERATOR,
};

/* A table ends with a NULL name. Where several names share one address, the earliest row wins. */
struct allocator_function {
    const char *name;
    replacement *function;
    enum allocator_role role;
};

/* A bit for each role whose functions share an address with another role's, so that no mismatch among those
 * families can be told. */
extern unsigned allocator_merged_roles;
