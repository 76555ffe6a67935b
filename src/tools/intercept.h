/* Which guest functions a tool replaces. Symbols are matched when an object is loaded. An IFUNC's resolver
 * is replaced by one that hands out a stub address for that name alone, so aliases stay apart. Any thread may
 * call. */
#pragma once

#include "symbols/symbols.h"
#include "tools/heap/functions.h"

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

/* A tool's replacements. Any member but the first may be NULL. */
struct interceptor {
    const struct allocator_function *allocator_functions;
    /* The row for a symbol of a C library or static program, or NULL. */
    const struct string_function *(*string_function_for)(const struct function_symbol *,
                                                         const struct object *);
    replacement *makecontext;
    /* A resolver's result has been put in rax. */
    void (*result_given)(void);
};

void intercept_init(const struct interceptor *tool);
void intercept_object(struct object *object);

/* Whether the code at `pc` may hold vector string routines that have no name to be replaced by: the dynamic
 * loader, a stripped static program, or a pattern that PCRE has compiled and the calling thread runs. */
bool intercept_has_nameless_string_code(guest_addr pc);

bool intercept_found_allocator(void);
/* Whether realloc to size 0 is to return NULL, as the option or else the first allocator has it. */
bool intercept_zero_realloc_frees(void);
/* Whether `pc` is the entry of a replaced function. */
bool intercept_is_replaced(guest_addr pc);
/* Whether `pc` is an entry that only one operator has, despite allocator_merged_roles. */
bool intercept_is_separate_operator(guest_addr pc);
/* Whether what the code at `pc` allocates is an allocator library's own. */
bool intercept_is_allocator_setup(guest_addr pc);

/* Whether `address` may be a block that the allocator library at `pc` made through an entry of its own. */
bool intercept_is_foreign_block(guest_addr pc, guest_addr address);

/* Sets the calling thread's errno, in the guest. */
void intercept_set_errno(const struct cpu *cpu, int error);

/* Has the C++ and C libraries free what they keep to the end, as the options ask. For the `exiting` hook. */
void intercept_release_runtimes(void);
