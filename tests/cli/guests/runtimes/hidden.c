/* For a few allocations, the only pointer to an account is kept scrambled,
   where the collector cannot see it. A collection in that window frees it.
   Argument "collect" puts one there, to show that the bug is real. */
#include <gc.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))
#define SCRAMBLE ((uintptr_t)0x5a5a5a5a5a5a5a5aULL)

struct account {
    long id;
    long balance;
};

static volatile uintptr_t handle;
static int collect_in_window;

static NOINLINE void account_open(void)
{
    struct account *a = GC_MALLOC(sizeof *a); // @alloc
    a->id = 1;
    a->balance = 500;
    handle = (uintptr_t)a ^ SCRAMBLE; // @hide
}

/* Overwrites the dead frames below the caller, as any deeper call would, so
   that no stale copy of the pointer keeps the account alive by luck. */
static NOINLINE void wipe_stack(void)
{
    volatile char pad[8192];
    for (size_t i = 0; i < sizeof pad; i++)
        pad[i] = 0;
}

static NOINLINE void write_log(void)
{
    if (collect_in_window)
        GC_gcollect();
    for (int i = 0; i < 300; i++) {
        struct account *entry = GC_MALLOC(sizeof *entry); // @window
        entry->id = entry->balance = -1;
    }
}

static NOINLINE long account_balance(void)
{
    struct account *a = (struct account *)(handle ^ SCRAMBLE);
    return a->balance; // @error
}

int main(int argc, char **argv)
{
    static void *volatile neighbour;

    collect_in_window = argc > 1 && strcmp(argv[1], "collect") == 0;
    GC_INIT();
    neighbour = GC_MALLOC(sizeof(struct account));
    account_open(); // @call-open
    wipe_stack();
    write_log();                      // @call-log
    long balance = account_balance(); // @call-balance
    printf("%s: balance %ld\n", balance == 500 ? "ok" : "CORRUPT", balance);
    return balance != 500 || !neighbour;
}
