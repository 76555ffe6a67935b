/* A correct program on libgc: threads, finalizers that use what their objects point to, weak links, explicit
 * frees and an event handler of its own. */
#define GC_THREADS
#include <gc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { THREADS = 3, ROUNDS = 20000, WEAK_LINKS = 100 };

struct node {
    struct node *next;
    char *text;
};

static _Atomic int finalized, events;
static GC_hidden_pointer weak[WEAK_LINKS];

static void finalize(void *object, void *unused)
{
    finalized += !strcmp(((struct node *)object)->text, "text");
}

static void count_event(GC_EventType event)
{
    events += event == GC_EVENT_START;
}

static void *churn(void *unused)
{
    struct node *list = NULL;
    long sum = 0;
    for (int i = 0; i < ROUNDS; i++) {
        char uninitialised[64];
        __asm__ volatile("" : : "r"(uninitialised) : "memory");
        struct node *node = GC_MALLOC(sizeof *node + i % 200);
        *node = (struct node){i % 50 ? list : NULL, GC_STRDUP("text")};
        list = node;
        if (i % 1000 == 49)
            GC_REGISTER_FINALIZER(node, finalize, NULL, NULL, NULL);
        char *grown = GC_REALLOC(GC_MALLOC_ATOMIC(8), 8 + i % 5000);
        grown[7 + i % 5000] = 1;
        if (i % 2)
            GC_FREE(grown);
        void **many = i % 500 ? NULL : GC_malloc_many(32);
        for (; many; many = GC_NEXT(many))
            many[1] = NULL;
        sum += list->next ? list->next->text[0] : 0;
    }
    return (void *)sum;
}

int main(void)
{
    GC_INIT();
    GC_set_on_collection_event(count_event);
    for (int i = 0; i < WEAK_LINKS; i++) {
        void *object = GC_MALLOC(16);
        weak[i] = GC_HIDE_POINTER(object);
        GC_general_register_disappearing_link((void **)&weak[i], object);
    }
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    GC_gcollect();
    GC_invoke_finalizers();
    int cleared = 0;
    for (int i = 0; i < WEAK_LINKS; i++)
        cleared += !weak[i];
    printf("%d %d %d %d\n", finalized > 0, events > 0, cleared > WEAK_LINKS / 2,
           GC_get_on_collection_event() == count_event);
    return 0;
}
