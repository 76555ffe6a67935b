// build: gcc -O1 -fno-builtin -static -s
// about: nameless copies and searches meet undefined bytes past the terminator

#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <wchar.h>

__attribute__((noipa)) static int probe(size_t length, size_t offset)
{
    char first[200], second[400], third[200], *text = first + offset, *copy = second + offset * 5 % 16;
    wchar_t wide[200], wide_copy[200];
    for (size_t i = 0; i < length; i++)
        wide[i] = text[i] = 'a' + i % 7;
    wide[length] = text[length] = 0;
    size_t total = strlen(strcat(strcpy(copy, text), text)) + (stpcpy(third, text) - third);
    total += strlen(strncat(strcpy(copy, text), text, length + 9)) + strlen(strncpy(copy, text, length + 9));
    total += !strcmp(text, third) + !strcasecmp(text, third) + !strncmp(text, third, length + 9);
    total += !strchr(text, 'z') + !strrchr(text, 'z') + !strstr(text, "gz") + strcspn(text, "yz");
    total += strspn(text, "abcdefghijklmnopqrstuvwxyz") + strcspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return total + wcslen(wcscpy(wide_copy, wide)) + !wcscmp(wide, wide_copy) + !wcsrchr(wide, 'z');
}

int main(void)
{
    int total = 0;
    for (size_t length = 0; length < 150; length += 1 + length / 16)
        for (size_t offset = 0; offset < 16; offset++)
            total += probe(length, offset);
    printf("%d\n", total);
}
