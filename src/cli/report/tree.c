#include "cli/report/tree.h"

#include <stdlib.h>
#include <string.h>

#include "base/layout.h"

struct term {
    const struct tree *tree;
    bool is_subtracted;
};

/* Code with no name is told apart by its offset in the page, which loading keeps. */
static int compare_terms(const void *left, const void *right)
{
    const struct tree *a = ((const struct term *)left)->tree, *b = ((const struct term *)right)->tree;
    if (a->label != b->label)
        return a->label < b->label ? -1 : 1;
    return starts_with(a->label, "???") ? (int)(a->address % PAGE_BYTES) - (int)(b->address % PAGE_BYTES) : 0;
}

static int compare_amounts(const void *left, const void *right)
{
    const struct tree *a = left, *b = right;
    long first = labs(a->amount), second = labs(b->amount);
    return first != second ? ORDER_OF(second, first) : strcmp(a->label, b->label);
}

static struct tree sum_terms(const struct term *terms, size_t count)
{
    struct tree sum = *terms->tree;
    ARRAY(struct term) below = {0};
    sum.amount = sum.count = 0;
    for (const struct term *term = terms; term < terms + count; term++) {
        sum.amount += term->is_subtracted ? -term->tree->amount : term->tree->amount;
        for (size_t i = 0; i < term->tree->count; i++)
            ARRAY_PUSH(&below, (struct term){&term->tree->children[i], term->is_subtracted});
    }
    sum.children = NULL;
    if (!below.count)
        return sum;
    ARRAY_SORT(&below, compare_terms);
    sum.children = allocate(below.count * sizeof *sum.children);
    for (size_t first = 0, end = 0; first < below.count; first = end) {
        while (end < below.count && !compare_terms(&below.items[first], &below.items[end]))
            end++;
        sum.children[sum.count++] = sum_terms(below.items + first, end - first);
    }
    qsort(sum.children, sum.count, sizeof *sum.children, compare_amounts);
    free(below.items);
    return sum;
}

struct tree tree_sum(const struct tree *const *trees, size_t count, size_t first_subtracted)
{
    struct term *terms = allocate(count * sizeof *terms);
    for (size_t i = 0; i < count; i++)
        terms[i] = (struct term){trees[i], i >= first_subtracted};
    struct tree sum = sum_terms(terms, count);
    free(terms);
    return sum;
}

void tree_free(struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        tree_free(&tree->children[i]);
    free(tree->children);
    *tree = (struct tree){0};
}

uint64_t tree_weight(const struct tree *tree)
{
    uint64_t weight = labs(tree->amount);
    for (size_t i = 0; i < tree->count; i++) {
        uint64_t below = tree_weight(&tree->children[i]);
        weight = MAX(weight, below);
    }
    return weight;
}
