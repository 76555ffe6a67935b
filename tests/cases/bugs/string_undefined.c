// build: gcc -O0 -g -fno-builtin -w
// about: undefined bytes and arguments in string functions are reported only where they decide a result

#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static volatile long sink;

// The volatile store makes the compiler emit a conditional jump.
#define BRANCH_ON(value) ((value) ? (void)(sink = 1) : (void)0)

static char *dead_frame(void)
{
    char local[1000], *volatile escaped = local;
    memset(local, 0, sizeof local);
    return escaped;
}

int main(void)
{
    char *text = malloc(16), *junk = malloc(8), copy[32];
    memcpy(text, "ab", 2);
    text[3] = 0;
    sink = strlen(text);           // @UninitCondition
    sink = strcmp(text, "abc");    // @UninitCondition
    sink = memcmp(text, "abc", 3); // @UninitCondition
    sink = strspn(text, "ab");     // @UninitCondition
    sink = strcmp(text, "ax") + strnlen(text, 2) + !strchr(text, 'b') + !strstr(text, "ab");

    text[2] |= 0x80;
    sink = strlen(text) + !strchr(text, 'z') + strcmp(text, "abc");
    sink = !memchr(text, 0xc0, 3); // @UninitCondition
    strcpy(copy, text);
    BRANCH_ON(copy[2] & 0x80);
    BRANCH_ON(copy[2] & 1); // @UninitCondition

    memset(copy, junk[0] & 0x0f, 20);
    BRANCH_ON(copy[19] & 0xf0);
    BRANCH_ON(copy[19] & 0x0f);                                         // @UninitCondition
    memcpy(copy, "abc", 1 + (junk[0] & 1));                             // @UninitCondition
    sink = strlen("abc" + (junk[0] & 1));                               // @UninitValue
    sink = wcslen((wchar_t *)text + 1 - (*(wchar_t *)(text + 12) = 0)); // @UninitCondition

    memcpy(copy, dead_frame(), 4); // @InvalidRead
    memset(dead_frame(), 0, 4);    // @InvalidWrite
    free(text);
    free(junk);
}
