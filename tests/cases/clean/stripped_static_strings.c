// build: gcc -O1 -fno-builtin -static -s
// about: nameless string routines meet undefined bytes just past the lengths that they are given

#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <wchar.h>

__attribute__((noipa)) static int probe(size_t length, size_t offset)
{
    char first[400], second[400], copy[400], *a = first + offset, *b = second + offset * 5 % 64;
    wchar_t wide[300];
    for (size_t i = 0; i < length; i++)
        wide[i] = a[i] = b[i] = 'a' + i % 7;
    strncpy(copy, a, length);
    int found = !memchr(a, 'z', length) + !memrchr(a, 'z', length) + !strncmp(a, b, length) +
                !strncasecmp(a, b, length) + !memcmp(copy, a, length) + !wmemchr(wide, 'z', length) +
                (strnlen(a, length) == length) + (wcsnlen(wide, length) == length);
    a[length] = b[length] = 0;
    return found + !strrchr(a, 'z') + !strcmp(a, b) + !strstr(a, "gz") + (strspn(a, "abcdefg") == length);
}

int main(void)
{
    int total = 0;
    for (size_t length = 0; length < 290; length += 1 + length / 16)
        for (size_t offset = 0; offset < 64; offset += 7)
            total += probe(length, offset);
    printf("%d\n", total);
}
