/* The costs of some threads, by name and position, ready to be written. Needs the other threads stopped. */
#pragma once

#include "tools/callgrind/recorder.h"

struct position {
    guest_addr address; /* within its object; 0 unless --dump-instr */
    const char *file;   /* equal names are one pointer */
    unsigned line;      /* 0 under --dump-line=no */
};

enum row_kind { ROW_SELF, ROW_CALL, ROW_JUMP, ROW_BRANCH };

struct row {
    struct position at;
    enum row_kind kind;
    const struct node *callee;
    struct position target;  /* of a jump */
    uint64_t count, reached; /* calls or jumps; how often a branch ran */
    size_t cost;             /* where it starts in `costs` */
};

/* A function under one of its names, such as "f'2'main". */
struct node {
    char *name;
    const char *object;
    struct position entry;
    ARRAY(struct row) rows;
};

/* Zero-initialise it. */
struct table {
    ARRAY(struct node *) nodes;
    ARRAY(uint64_t) costs;
    uint64_t totals[EVENT_COUNT];
    struct map by_name;
};

/* The ledger's open calls must have been settled. */
void table_add(struct table *table, struct ledger *ledger);
/* Sorts the rows, joins those that differ in nothing but their figures, and drops the empty ones. */
void table_finish(struct table *table);
void table_free(struct table *table);

/* The caller frees it. */
char *context_name(const struct context *context);
