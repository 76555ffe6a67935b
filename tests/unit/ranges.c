/* The set of mappings, against a model with one entry for each page. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/map.h"
#include "linux/ranges.h"

enum { PAGES = 200, ROUNDS = 20000 };

struct page {
    bool is_mapped;
    uint8_t protection;
    uint64_t offset;
};

static struct page model[PAGES];
static struct ranges ranges;

static unsigned random_below(unsigned bound)
{
    static uint64_t counter;
    return hash_word(hash_word(++counter)) % bound;
}

static void change_at_random(void)
{
    unsigned first = random_below(PAGES);
    unsigned end = first + 1 + random_below(PAGES - first < 12 ? PAGES - first : 12);
    struct mapping mapping = {.start = first * PAGE_BYTES,
                              .end = end * PAGE_BYTES,
                              .path = "file",
                              .offset = (first + random_below(2)) * PAGE_BYTES,
                              .protection = random_below(2) ? PROT_READ : PROT_WRITE};
    bool maps = random_below(2);
    if (maps)
        ranges_put(&ranges, mapping);
    else
        ranges_remove(&ranges, mapping.start, mapping.end);
    for (unsigned i = first; i < end; i++)
        model[i] = (struct page){maps, mapping.protection, mapping.offset + (i - first) * PAGE_BYTES};
}

static bool continues_previous(unsigned i)
{
    return i && model[i - 1].is_mapped && model[i - 1].protection == model[i].protection &&
           model[i - 1].offset + PAGE_BYTES == model[i].offset;
}

static void lookups_match_the_model(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS / 10; round++) {
        change_at_random();
        size_t total = 0;
        for (unsigned i = 0; i < PAGES; i++) {
            guest_addr address = i * PAGE_BYTES;
            const struct mapping *found = ranges_next(&ranges, address);
            assert_int_equal(found && found->start <= address, model[i].is_mapped);
            if (!found || !model[i].is_mapped)
                continue;
            total += PAGE_BYTES;
            assert_int_equal(found->protection, model[i].protection);
            assert_int_equal(found->offset + address - found->start, model[i].offset);
            assert_int_equal(found->start < address, continues_previous(i));
        }
        assert_int_equal(ranges.total_bytes, total);
    }
}

static unsigned highest_gap_end(unsigned floor, unsigned ceiling, unsigned length)
{
    unsigned end = ceiling;
    for (unsigned i = ceiling; i-- > floor;) {
        if (model[i].is_mapped)
            end = i;
        else if (end - i == length)
            return end;
    }
    return 0;
}

static void gaps_match_the_model(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        change_at_random();
        unsigned floor = random_below(PAGES);
        unsigned ceiling = random_below(PAGES + 1);
        unsigned length = 1 + random_below(15);
        assert_int_equal(
            ranges_find_gap(&ranges, floor * PAGE_BYTES, ceiling * PAGE_BYTES, length * PAGE_BYTES),
            highest_gap_end(floor, ceiling, length) * PAGE_BYTES);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(lookups_match_the_model),
                                       cmocka_unit_test(gaps_match_the_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
