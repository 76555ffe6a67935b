/* A small program with four bugs, none of which shows when it runs alone. `make demo` checks it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct item {
    char *name;
    int count;
    int on_order;
};

static struct item *new_item(const char *name, int count)
{
    struct item *item = malloc(sizeof *item);
    size_t length = strlen(name);
    item->name = malloc(length);
    memcpy(item->name, name, length);
    item->name[length] = '\0'; /* one byte past the block */
    item->count = count;
    return item;
}

int main(void)
{
    struct item *bolts = new_item("bolts", 40);
    if (bolts->on_order) /* never set */
        puts("more are on order");
    free(bolts);                           /* loses the name */
    printf("%d in stock\n", bolts->count); /* already freed */
    return 0;
}
