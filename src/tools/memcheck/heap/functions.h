/* Replacements for the malloc and operator new families. They check their arguments and report misuse. */
#pragma once

#include "translate/translate.h"

enum allocator_role {
    ROLE_C,         /* of the C library */
    ROLE_EXTENSION, /* of jemalloc, tcmalloc or mimalloc; other code may use the name for something else */
    ROLE_OPERATOR,
    ROLE_ARRAY_OPERATOR,
};

struct allocator_function {
    const char *name;
    replacement *function;
    enum allocator_role role;
};

/* Ends with a NULL name. Where several names share one address, the earliest row wins. */
extern const struct allocator_function allocator_functions[];

/* Functions of different families share an address, so no mismatch between families can be told. */
extern bool allocator_families_merged;
