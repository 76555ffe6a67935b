/* The JIT code map. */
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "symbols/generated.h"

static const struct source_place *named(const char *function)
{
    return place_intern((struct source_place){.function = function});
}

static const char *name_of(code_ref ref)
{
    size_t count;
    return symbols_describe(ref, &count)->function;
}

static void a_reference_outlives_its_code(void **state)
{
    (void)state;
    generated_add(&(struct generated_code){
        .start = 0x10000, .size = 0x900, .role = ROLE_MANAGED, .place = named("old")});
    code_ref old = symbols_ref(0x10800);
    uint64_t epoch = generated_epoch;
    generated_add(
        &(struct generated_code){.start = 0x107f0, .size = 0x20, .role = ROLE_STUB, .place = named("new")});
    code_ref new = symbols_ref(0x10800);
    assert_int_not_equal(generated_epoch, epoch);
    assert_null(generated_at(0x10000));
    generated_remove(0x10000, 0x1000);
    assert_string_equal(name_of(old), "old");
    assert_string_equal(name_of(new), "new");
    assert_int_equal(symbols_role(new), ROLE_STUB);
    assert_null(name_of(symbols_ref(0x10800)));
}

static void count_release(void *count)
{
    ++*(int *)count;
}

static void dead_code_costs_no_memory_unless_it_is_referenced(void **state)
{
    (void)state;
    enum { ROUNDS = 10, RANGES = 1000 };
    int released = 0;
    struct generated_code code = {.start = 0x40000,
                                  .size = 0x900,
                                  .place = named("first"),
                                  .data = &released,
                                  .release = count_release};
    generated_add(&code);
    code_ref first = symbols_ref(0x40800);
    code.place = named("later");
    size_t settled = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < RANGES; i++)
            generated_add(&code);
        generated_reclaim();
        settled = settled ? settled : mallinfo2().uordblks;
    }
    assert_int_equal(released, ROUNDS * RANGES);
    assert_true(mallinfo2().uordblks < settled + RANGES * sizeof code);
    assert_string_equal(name_of(first), "first");
    assert_string_equal(name_of(symbols_ref(0x40800)), "later");
}

static void lines_lead_to_inlined_frames(void **state)
{
    (void)state;
    const struct source_place *call =
        place_intern((struct source_place){.function = "outer", .path = "/src/a.cs", .line = 3});
    const struct code_line lines[] = {
        {4, call},
        {8, place_intern((struct source_place){
                .function = "inner", .path = "b.cs", .line = 9, .inlined_into = call})}};
    generated_add(&(struct generated_code){.start = 0x20000,
                                           .size = 16,
                                           .role = ROLE_MANAGED,
                                           .place = named("outer"),
                                           .lines = lines,
                                           .line_count = 2});
    size_t count;
    assert_int_equal(symbols_describe(symbols_ref(0x20003), &count)->line, 0);
    const struct frame *frames = symbols_describe(symbols_ref(0x20008), &count);
    assert_int_equal(count, 2);
    assert_true(frames[0].is_inlined && frames[0].line == 9 && frames[1].line == 3);
    assert_string_equal(frames[1].directory, "/src");
    assert_string_equal(name_of(place_ref(call)), "outer");
}

static void a_role_shows_between_named_ranges(void **state)
{
    (void)state;
    generated_add(&(struct generated_code){.start = 0x30000, .size = 0x1000, .role = ROLE_STUB});
    generated_add(&(struct generated_code){
        .start = 0x30100, .size = 16, .role = ROLE_MANAGED, .place = named("method")});
    assert_int_equal(symbols_role_at(0x30100), ROLE_MANAGED);
    assert_int_equal(symbols_role_at(0x30110), ROLE_STUB);
    assert_int_equal(symbols_role_at(0x31000), ROLE_NATIVE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_reference_outlives_its_code),
                                       cmocka_unit_test(dead_code_costs_no_memory_unless_it_is_referenced),
                                       cmocka_unit_test(lines_lead_to_inlined_frames),
                                       cmocka_unit_test(a_role_shows_between_named_ranges)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
