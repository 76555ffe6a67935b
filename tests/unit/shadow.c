/* Random operations on shadow memory, against a model that keeps bits and access apart. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/options.h"
#include "tools/memcheck/shadow.h"
#include "translate/translate.h"

enum { BYTES = 3 * PAGE_BYTES, STEPS = 20000, LINE = 64 };
static const guest_addr base = 1UL << 32;

static struct model {
    uint8_t bits[BYTES];
    bool blocked[BYTES];
} model;

static size_t pick(size_t limit)
{
    return (size_t)random() % limit;
}

static void model_set(size_t at, size_t length, uint8_t bits, bool blocked)
{
    memset(model.bits + at, bits, length);
    memset(model.blocked + at, blocked, length);
}

static void model_store(size_t at, size_t length, const uint8_t *bits)
{
    for (size_t i = 0; i < length; i++)
        if (!model.blocked[at + i])
            model.bits[at + i] = bits ? bits[i] : 0;
}

static void take_random_step(void)
{
    size_t length = pick(8) ? pick(LINE + 1) : pick(2 * PAGE_BYTES);
    size_t at = pick(BYTES - length), from = pick(BYTES - length);
    static uint8_t bits[BYTES];
    switch (pick(7)) {
    case 0:
        shadow_set_defined(base + at, length);
        model_set(at, length, 0, false);
        break;
    case 1:
        shadow_set_undefined(base + at, length, 0);
        model_set(at, length, SHADOW_UNDEFINED, false);
        break;
    case 2:
        shadow_set_no_access(base + at, length / 4);
        model_set(at, length / 4, 0, true);
        break;
    case 3:
        shadow_define_accessible(base + at, length);
        model_store(at, length, NULL);
        break;
    case 4:
        shadow_move(base + at, base + from, length);
        memcpy(bits, model.bits + from, length);
        model_store(at, length, bits);
        break;
    default:
        length = MIN(length, LINE);
        for (size_t i = 0; i < length; i++)
            bits[i] = pick(3) ? pick(256) : SHADOW_ESCAPE;
        shadow_store(base + at, length, bits, 0);
        model_store(at, length, bits);
    }
}

static void compare_with_model(size_t at, size_t length)
{
    uint8_t bits[LINE];
    uint64_t blocked = shadow_load(base + at, length, bits);
    size_t accessible = length, clean = length;
    for (size_t i = length; i--;) {
        assert_int_equal(blocked >> i & 1, model.blocked[at + i]);
        assert_int_equal(bits[i], model.bits[at + i]);
        accessible = model.blocked[at + i] ? i : accessible;
        clean = model.blocked[at + i] || model.bits[at + i] ? i : clean;
    }
    assert_int_equal(shadow_first_inaccessible(base + at, length), accessible);
    assert_int_equal(shadow_first_nonzero(base + at, length), clean);
}

static void agrees_with_the_model(void **state)
{
    (void)state;
    srandom(1);
    for (int step = 0; step < STEPS; step++) {
        take_random_step();
        for (int probe = 0; probe < 8; probe++)
            compare_with_model(pick(BYTES - LINE), pick(LINE + 1));
    }
}

static void huge_ranges_have_exact_edges(void **state)
{
    (void)state;
    const guest_addr start = (1UL << 36) + 1234;
    const size_t length = (8UL << 30) + 77;
    const origin_id origin = 5 << 2 | ORIGIN_HEAP;
    shadow_set_undefined(start, length, origin);
    assert_int_equal(*shadow_of(start - 1), SHADOW_DEFINED);
    assert_int_equal(*shadow_of(start + length), SHADOW_DEFINED);
    for (size_t at = 0; at < length; at += length / 97) {
        assert_int_equal(*shadow_of(start + at), SHADOW_UNDEFINED);
        assert_int_equal(*origin_of(start + at), origin);
    }
    shadow_store(start + length / 2, 1, &(uint8_t){SHADOW_ESCAPE}, 0);
    shadow_set_no_access(start + 1, length - 2);
    assert_int_equal(shadow_first_inaccessible(start, length), 1);
    assert_int_equal(shadow_first_inaccessible(start + length / 2, 1), 0);
    assert_int_equal(*shadow_of(start + length - 1), SHADOW_UNDEFINED);
    shadow_set_undefined(start + 2, 4 << 20, origin);
    shadow_define_accessible(start, 3 << 20);
    assert_int_equal(shadow_first_nonzero(start, 3), 1);
    assert_int_equal(shadow_first_nonzero(start + 2, 4 << 20), (3 << 20) - 2);
    shadow_set_undefined(base + BYTES, 4 << 20, 0);
    shadow_move(base + BYTES, start + 2, 4 << 20);
    assert_int_equal(shadow_first_nonzero(base + BYTES, 4 << 20), (3 << 20) - 2);
    shadow_set_defined(start, length);
    assert_int_equal(shadow_first_nonzero(start + length - 9999, 20000), 20000);
}

static void dead_stack_and_foreign_addresses_are_inaccessible(void **state)
{
    (void)state;
    const guest_addr low = 1UL << 34, sp = low + 1000;
    vcpu.stack_floor = low;
    vcpu.cpu.gpr[RSP] = sp;
    assert_int_equal(shadow_first_inaccessible(low - 10, 100), 10);
    assert_int_equal(shadow_first_inaccessible(sp - RED_ZONE_BYTES, 200), 200);
    assert_int_equal(shadow_store(sp - RED_ZONE_BYTES - 2, 4, (uint8_t[4]){0}, 0), 3);
    assert_int_equal(red_zone_written_at, sp);
    assert_int_equal(shadow_first_inaccessible(GUEST_END - 3, 8), 3);
    assert_int_equal(shadow_load(UINT64_MAX - 1, 4, (uint8_t[4]){0}), 15);
}

int main(void)
{
    options.track_origins = true;
    shadow_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_model),
        cmocka_unit_test(huge_ranges_have_exact_edges),
        cmocka_unit_test(dead_stack_and_foreign_addresses_are_inaccessible),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
