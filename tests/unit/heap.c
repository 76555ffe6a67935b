/* Random allocations and frees on several threads: blocks never overlap, and their shadow is exact. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "linux/rlimits.h"
#include "tools/memcheck/heap/heap.h"
#include "tools/memcheck/paint.h"

enum { THREAD_COUNT = 3, HELD = 500, STEPS = 40000, CHECKED_BYTES = 2000, STACK = 7 };

struct held {
    guest_addr start;
    size_t size;
    uint8_t fill;
};

static bool all_are(const void *bytes, size_t length, uint8_t value)
{
    return first_other_byte(bytes, length, value) == length;
}

static bool has_red_zones(const struct held *held)
{
    return all_are(shadow_of(held->start - GRAIN), GRAIN, SHADOW_ESCAPE) &&
           all_are(shadow_of(held->start + held->size), GRAIN, SHADOW_ESCAPE);
}

static bool take(struct held *held, unsigned *seed)
{
    size_t limit = rand_r(seed) % 10 ? 600 : rand_r(seed) % 40 ? 20000 : 3000000;
    struct heap_request request = {.size = rand_r(seed) % limit,
                                   .alignment = rand_r(seed) % 8 ? 0 : 1UL << rand_r(seed) % 18,
                                   .zeroed = rand_r(seed) % 4 == 0,
                                   .stack = STACK};
    guest_addr start = request.size < heap_settings.quick_sizes_end && !request.alignment
                           ? heap_allocate_quickly(request.size, FAMILY_MALLOC, request.zeroed, STACK, false)
                           : heap_allocate(&request);
    *held = (struct held){start, request.size, rand_r(seed)};
    bool is_right =
        start % MAX(request.alignment, GRAIN) == 0 && has_red_zones(held) &&
        all_are(shadow_of(start), held->size, request.zeroed ? SHADOW_DEFINED : SHADOW_UNDEFINED) &&
        (!request.zeroed || all_are(guest_pointer(start), held->size, 0));
    memset(guest_pointer(start), held->fill, MIN(held->size, CHECKED_BYTES));
    return is_right;
}

static bool give_back(struct held *held)
{
    struct placed_block placed = heap_live_block_around(held->start + held->size / 2);
    if (!placed.block)
        return false;
    bool is_right = placed.start == held->start && placed.block->size == held->size && has_red_zones(held) &&
                    all_are(guest_pointer(held->start), MIN(held->size, CHECKED_BYTES), held->fill);
    if (heap_quick_block(held->start, FAMILY_MALLOC))
        heap_free_quickly(placed, STACK);
    else
        heap_free(placed, STACK);
    held->start = 0;
    return is_right;
}

/* Returns its argument if all was well. */
static void *churn(void *seed)
{
    struct held held[HELD] = {0};
    bool is_right = true;
    heap_thread_start();
    for (int step = 0; step < STEPS; step++) {
        struct held *one = &held[rand_r(seed) % HELD];
        is_right &= one->start ? give_back(one) : take(one, seed);
    }
    for (int i = 0; i < HELD; i++)
        is_right &= !held[i].start || give_back(&held[i]);
    heap_thread_end(&heap_thread);
    return is_right ? seed : NULL;
}

static void blocks_stay_apart_and_memory_is_reused(void **state)
{
    (void)state;
    pthread_t threads[THREAD_COUNT];
    unsigned seeds[THREAD_COUNT] = {1, 2, 3};
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_create(&threads[i], NULL, churn, &seeds[i]);
    for (int i = 0; i < THREAD_COUNT; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    struct heap_totals totals = heap_totals();
    assert_int_equal(totals.allocations, totals.frees);
    assert_int_equal(totals.bytes_allocated, totals.bytes_freed);
    assert_true(arena_bytes_taken(ZONE_DENSE) < totals.bytes_allocated / 4);
}

static void a_freed_block_waits_in_the_quarantine(void **state)
{
    (void)state;
    enum { SIZE = 100 };
    struct heap_request request = {.size = SIZE, .stack = STACK};
    guest_addr first = heap_allocate(&request);
    heap_free(heap_live_block_around(first), STACK + 1);
    for (long volume = SIZE; volume < options.freelist_vol * 9 / 10; volume += SIZE) {
        guest_addr other = heap_allocate(&request);
        assert_int_not_equal(other, first);
        heap_free(heap_live_block_around(other), STACK);
    }
    assert_true(all_are(shadow_of(first), SIZE, SHADOW_ESCAPE));
    assert_int_equal(heap_block_near(first + SIZE).block->freed_at, STACK + 1);
}

int main(void)
{
    options.freelist_vol = 2000000;
    limits_init("-1 -1 -1 -1"); /* no limits */
    shadow_init();
    heap_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_stay_apart_and_memory_is_reused),
        cmocka_unit_test(a_freed_block_waits_in_the_quarantine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
