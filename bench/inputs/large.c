/* Jobs that are large in one way each. Usage: large JOB COUNT. Some are wrong on purpose. Compile with -O0.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MEGABYTE = 1 << 20, FAN = 32 };

static long sum;

/* --- A different stack for each number below FAN cubed. --- */

typedef void action(long number);

#define STEP(name)                                                                                           \
    static void step_##name(action *last, long number, int levels)                                           \
    {                                                                                                        \
        if (levels)                                                                                          \
            steps[number % FAN](last, number / FAN, levels - 1);                                             \
        else                                                                                                 \
            last(number);                                                                                    \
    }
#define NAME(name) step_##name,
#define EIGHT(each, x) each(x##0) each(x##1) each(x##2) each(x##3) each(x##4) each(x##5) each(x##6) each(x##7)
#define ALL(each) EIGHT(each, a) EIGHT(each, b) EIGHT(each, c) EIGHT(each, d)

static void (*const steps[FAN])(action *, long, int);
ALL(STEP)
static void (*const steps[FAN])(action *, long, int) = {ALL(NAME)};

static void from_many_stacks(action *last, long count)
{
    for (long i = 0; i < count; i++)
        step_a0(last, i, 3);
}

/* --- Errors. --- */

static void overrun(long number)
{
    volatile char *block = malloc(10);
    block[10] = (char)number;
    free((void *)block);
}

static void leak(long number)
{
    sum += malloc(16 + number) != NULL;
}

static void errors(long count)
{
    from_many_stacks(overrun, count);
}

static void leaks(long count)
{
    from_many_stacks(leak, count);
}

static void repeats(long count)
{
    volatile char *block = malloc(10);
    while (count--)
        block[10] = 1;
    free((void *)block);
}

static void undefined(long count)
{
    volatile char *block = malloc(10), sink;
    while (count--)
        if (*block == 77)
            sink = 1;
    free((void *)block);
}

/* --- Blocks for the leak check. --- */

struct node {
    struct node *left, *right;
};

static struct node *root;

static struct node *node(struct node *left, struct node *right)
{
    struct node *made = malloc(sizeof *made);
    *made = (struct node){left, right};
    return made;
}

static void list(long count)
{
    while (count--)
        root = node(root, NULL);
}

static struct node *subtree(long count)
{
    return count ? node(subtree(count / 2), subtree((count - 1) / 2)) : NULL;
}

static void tree(long count)
{
    root = subtree(count);
}

/* Lost pairs that point to each other. */
static void cycles(long count)
{
    for (; count > 0; count -= 2) {
        struct node *first = node(NULL, NULL);
        first->left = node(first, NULL);
    }
}

/* --- Large heaps. --- */

/* Fills the start of each block, and reads it again once all are there. */
static void hold(long count, size_t size, size_t filled)
{
    char **blocks = malloc(count * sizeof *blocks);
    for (long i = 0; i < count; i++)
        memset(blocks[i] = malloc(size), (int)i, filled);
    for (long i = 0; i < count; i++) {
        for (size_t at = 0; at < filled; at += 64)
            sum += blocks[i][at];
        free(blocks[i]);
    }
    free(blocks);
}

static void big_blocks(long megabytes)
{
    hold(8, megabytes * MEGABYTE / 8, megabytes * MEGABYTE / 8);
}

static void small_blocks(long megabytes)
{
    hold(megabytes * MEGABYTE / 256, 256, 256);
}

static void untouched(long count)
{
    hold(count, MEGABYTE, 0);
}

static void churn(long count)
{
    while (count--)
        hold(1, MEGABYTE, 64);
}

static void churn_filled(long count)
{
    while (count--)
        hold(1, MEGABYTE, MEGABYTE);
}

/* --- Growing a block. --- */

static void grow(size_t limit, size_t step, size_t factor)
{
    char *block = NULL;
    for (size_t old = 0, size; (size = old * factor + step) <= limit; old = size) {
        block = realloc(block, size);
        memset(block + old, 1, size - old);
        sum += block[old / 2];
    }
    free(block);
}

static void grow_by_bytes(long bytes)
{
    grow(bytes, 1, 1);
}

static void grow_by_pages(long megabytes)
{
    grow(megabytes * MEGABYTE, 4096, 1);
}

static void grow_by_doubling(long megabytes)
{
    grow(megabytes * MEGABYTE, 1, 2);
}

int main(int argc, char **argv)
{
#define JOB(name) {#name, name},
    static const struct {
        const char *name;
        action *run;
    } jobs[] = {JOB(errors) JOB(leaks) JOB(repeats) JOB(undefined) JOB(list) JOB(tree) JOB(cycles)
                    JOB(big_blocks) JOB(small_blocks) JOB(untouched) JOB(churn) JOB(churn_filled)
                        JOB(grow_by_bytes) JOB(grow_by_pages) JOB(grow_by_doubling)};
    for (size_t i = 0; argc == 3 && i < sizeof jobs / sizeof *jobs; i++)
        if (!strcmp(argv[1], jobs[i].name)) {
            jobs[i].run(atol(argv[2]));
            printf("%ld\n", sum);
            return 0;
        }
    fputs("usage: large JOB COUNT\n", stderr);
    return 2;
}
