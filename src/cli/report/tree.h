/* Trees of code locations with amounts. A node's amount includes its children's. */
#pragma once

#include "cli/report/model.h"

/* Readers refuse deeper trees, so that all code may recurse. */
enum { TREE_DEPTH_LIMIT = 5000 };

struct tree {
    const char *label; /* interned */
    uint64_t address;  /* 0 if it has none */
    int64_t amount;    /* below 0 only in a difference */
    bool has_address;
    uint32_t count;
    struct tree *children;
};

/* The sum of the trees, less those from `first_subtracted` on. Nodes with equal labels are one, wherever
 * their code was loaded. The largest child comes first. */
struct tree tree_sum(const struct tree *const *trees, size_t count, size_t first_subtracted);
void tree_free(struct tree *tree);

/* The largest amount, of either sign, in the tree. */
uint64_t tree_weight(const struct tree *tree);
