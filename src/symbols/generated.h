/* The JIT code map: names, lines and roles for code that no ELF file describes. A range here overrides any
 * object that it lies in. Any thread may call; looking an address up takes no lock. A range is kept for good
 * once symbols_ref has been asked about it, so a recorded stack keeps its names after the code is gone and
 * its addresses are reused. */
#pragma once

#include "symbols/symbols.h"

/* What code is to the runtime that it belongs to. */
enum code_role {
    ROLE_NATIVE,      /* the program's or a library's: no runtime has claimed it */
    ROLE_MANAGED,     /* compiled from the program's managed code */
    ROLE_STUB,        /* a wrapper or trampoline: left out of stacks, unless it is the innermost frame */
    ROLE_INTERPRETER, /* in stacks, it gives way to the frames that it is interpreting */
    ROLE_RUNTIME,     /* a run of such frames is cut to its outermost, and does not use up --num-callers */
    ROLE_COLLECTOR,   /* the same, and it may read any memory: what it loads counts as defined */
    ROLE_AGENT,       /* vigil's own: like a collector, but in no stack */
};

/* A position in managed source. Equal places are one pointer. */
struct source_place {
    const char *function;
    const char *module; /* shown where there is no file; may be NULL */
    const char *path;   /* may be NULL */
    unsigned line;
    const struct source_place *inlined_into; /* the place of the call; NULL in the real function */
    const char *interpreter; /* the native function whose frame it replaces, or NULL; not copied */
};

/* The lasting copy of the place and its strings. `inlined_into` must be such a copy. */
const struct source_place *place_intern(struct source_place place);
/* A frame with no code, such as an interpreted one, for a place from place_intern. */
code_ref place_ref(const struct source_place *place);

/* Holds from this offset to the next line's. */
struct code_line {
    uint32_t offset;
    const struct source_place *place;
};

struct generated_code {
    guest_addr start;
    size_t size;
    enum code_role role;
    /* What the runtime allocates here, or when it is called from here, is the program's to free. */
    bool allocates_for_program;
    /* Its language has no undefined values: what it reads outside the C heap counts as defined. */
    bool defines_its_memory;
    bool is_described_by_guest; /* and not by a runtime, which knows better */
    /* For offsets that no line covers. NULL leaves the names to the object, and sets only the role. */
    const struct source_place *place;
    const struct code_line *lines; /* by rising offset; copied */
    size_t line_count;
    /* The runtime's own. It goes to `release` once a named range is retired and no thread can be in it. */
    void *data;
    void (*release)(void *data);
};

/* Enters the range, retires the named ones that overlap it, and hides those parts of the others. Stacks
 * recorded there earlier get its names too. */
void generated_add(const struct generated_code *code);
/* Retires the ranges that overlap this one. The core does so for whatever the guest unmaps. */
void generated_remove(guest_addr start, size_t length);
/* Frees what can be freed of the retired ranges. All other threads must be stopped. */
void generated_reclaim(void);

/* Notes executable memory that holds no object. What has no name there is shown by its place in it. */
void generated_note_region(guest_addr start, size_t length);
/* Whether a JIT made the code at `pc`, as far as is known: it is managed, or lies in no object. */
bool code_is_generated(guest_addr pc);

typedef void code_visitor(guest_addr start, size_t size, const struct source_place *place,
                          const struct code_line *lines, size_t line_count);
/* Visits the functions of an ELF object that describes code where it lies, as a JIT gives one to a debugger.
 * It changes the bytes, and passes over damage. */
void read_jit_elf(char *bytes, size_t size, code_visitor *visit);

/* The live range that holds `pc`, or NULL. */
const struct generated_code *generated_at(guest_addr pc);
/* The range that held the address when the reference was made, or NULL. */
const struct generated_code *generated_of(code_ref ref);
/* Visits the live ranges, under a lock of RANK_SYMBOLS. */
void generated_for_each(void (*visit)(const struct generated_code *, void *), void *context);

/* The role of an object's code, outside the ranges above. Set it before that code runs. */
void object_set_role(struct object *object, enum code_role role);
enum code_role symbols_role(code_ref ref);
/* symbols_role(symbols_ref(pc)), at next to no cost in a process that has no runtime. */
enum code_role symbols_role_at(guest_addr pc);
/* That member of the range at `pc`, as cheaply. */
bool generated_defines_its_memory(guest_addr pc);

/* Changes whenever a reference or role that was given out has gone stale. */
extern _Atomic uint64_t generated_epoch;
