// build: gcc -O1 -g
// libs: -lpcre2-8
// about: PCRE's compiled patterns search by whole vectors, past both ends of the subject

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    static const char *const patterns[] = {"include", "z", "[yz]\\d", "a.*q"};
    int found = 0;
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        int error;
        size_t offset;
        pcre2_code *code =
            pcre2_compile((PCRE2_SPTR)patterns[i], PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
        pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
        pcre2_match_data *match = pcre2_match_data_create_from_pattern(code, NULL);
        for (size_t length = 1; length < 80; length++) {
            unsigned char *subject = memset(malloc(length), 'a', length);
            subject[length - 1] = length % 3 ? 'b' : 'z';
            found += pcre2_match(code, subject, length, 0, 0, match, NULL) > 0;
            free(subject);
        }
        pcre2_match_data_free(match);
        pcre2_code_free(code);
    }
    printf("%d\n", found);
}
