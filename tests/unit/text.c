#include <fnmatch.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/text.h"

static void fill(char *string, const char *alphabet, int letters, unsigned *seed)
{
    int length = rand_r(seed) % 8;
    for (int i = 0; i < length; i++)
        string[i] = alphabet[rand_r(seed) % letters];
    string[length] = '\0';
}

static void patterns_agree_with_fnmatch(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 100000; round++) {
        char pattern[8], string[8];
        fill(pattern, "ab*?", 4, &seed);
        fill(string, "ab*", 3, &seed);
        if (pattern_matches(pattern, string) != !fnmatch(pattern, string, 0))
            fail_msg("'%s' against '%s'", pattern, string);
    }
}

static void commas_separate_thousands(void **state)
{
    (void)state;
    assert_string_equal(WITH_COMMAS(0), "0");
    assert_string_equal(WITH_COMMAS(999), "999");
    assert_string_equal(WITH_COMMAS(1000), "1,000");
    assert_string_equal(WITH_COMMAS(UINT64_MAX), "18,446,744,073,709,551,615");
}

static void lines_end_in_any_style(void **state)
{
    (void)state;
    char text[] = "\xef\xbb\xbf one\r\n\n\ttwo \xc3\xa0\xc2\xa0\rthree", *rest = text;
    assert_string_equal(trim(next_line(&rest)), "one");
    assert_string_equal(trim(next_line(&rest)), "");
    assert_string_equal(trim(next_line(&rest)), "two \xc3\xa0");
    assert_string_equal(trim(next_line(&rest)), "three");
    assert_null(next_line(&rest));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_agree_with_fnmatch),
        cmocka_unit_test(commas_separate_thousands),
        cmocka_unit_test(lines_end_in_any_style),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
