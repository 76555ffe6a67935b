// build: gcc -O1 -g -fno-builtin -w
// about: string functions give the C library's results on seeded random operands that end at unmapped pages

#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <wchar.h>

enum { ROOM = 8192 };

static unsigned long digest;
#define MIX(value) (digest = digest * 1000003 + (long)(value))
/* The size of these results varies with the version that the C library picks. */
#define MIX_SIGN(order) MIX(((order) > 0) - ((order) < 0))
#define MIX_OFFSET(found, base)                                                                              \
    ({                                                                                                       \
        char *at = (char *)(found);                                                                          \
        MIX(at ? at - (char *)(base) : -1);                                                                  \
    })

static char *end_of_room(void)
{
    char *start = mmap(NULL, ROOM + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(start + ROOM, 4096);
    return start + ROOM;
}

static size_t some_length(void)
{
    return rand() % (rand() % 50 ? 70 : 1500);
}

static char some_letter(void)
{
    return rand() % 8 ? 'a' : "AbB\xe9"[rand() % 4];
}

static char *some_string(char *end)
{
    size_t length = some_length();
    char *string = end - length - 1 - (rand() % 2 ? 0 : rand() % 40);
    for (size_t i = 0; i < length; i++)
        string[i] = some_letter();
    string[length] = 0;
    return string;
}

static void mix_bytes(const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        MIX(((const char *)bytes)[i]);
}

static void narrow(char *a, char *b, char *out)
{
    size_t n = some_length(), a_size = strlen(a) + 1, b_size = strlen(b) + 1;
    size_t both = a_size < b_size ? a_size : b_size;
    int c = rand() % 9 ? some_letter() : 0;
    MIX(strcmp(a, b)), MIX(strncmp(a, b, n)), MIX(strcasecmp(a, b)), MIX(strncasecmp(a, b, n));
    MIX_SIGN(memcmp(a, b, n % (both + 1))), MIX(strnlen(a, n)), MIX(strspn(a, "aA")),
        MIX(strcspn(a, "B\xe9"));
    MIX_OFFSET(strchr(a, c), a), MIX_OFFSET(strrchr(a, c), a), MIX_OFFSET(strchrnul(a, c), a);
    MIX_OFFSET(memchr(a, c, a_size), a), MIX_OFFSET(memrchr(a, c, a_size), a), MIX_OFFSET(rawmemchr(a, 0), a);
    MIX_OFFSET(strstr(a, b + b_size - 1 - n % b_size % 5), a), MIX_OFFSET(strpbrk(a, "bB"), a);
    MIX_OFFSET(stpncpy(out, a, n), out), MIX_OFFSET(stpcpy(out + n, b), out), strncat(out, a, n),
        strcat(out, b);
    mix_bytes(out, n + strlen(out + n));
    MIX_OFFSET(memccpy(out, b, c, b_size), out), MIX_OFFSET(mempcpy(out + 3, a, a_size), out);
    memmove(out + rand() % 40, out + rand() % 40, n), memset(out + rand() % 40, c, some_length());
    mix_bytes(out, n + 80);
}

static wchar_t *widen(const char *string, char *end)
{
    size_t size = strlen(string) + 1;
    wchar_t *wide = (wchar_t *)end - size;
    for (size_t i = 0; i < size; i++)
        wide[i] = string[i] * 0x100;
    return wide;
}

static void wide(wchar_t *a, wchar_t *b, wchar_t *out)
{
    size_t n = some_length(), a_size = wcslen(a) + 1, b_size = wcslen(b) + 1;
    wchar_t c = some_letter() * 0x100;
    MIX_SIGN(wcscmp(a, b)), MIX_SIGN(wcsncmp(a, b, n)),
        MIX_SIGN(wmemcmp(a, b, a_size < b_size ? a_size : b_size));
    MIX(wcsnlen(a, n)), MIX_OFFSET(wcschr(a, c), a), MIX_OFFSET(wcsrchr(a, c), a);
    MIX_OFFSET(wmemchr(a, c, a_size), a), MIX_OFFSET(wcpncpy(wmemset(out, c, n + 1), a, n), out);
    mix_bytes(out, (n + 1) * sizeof c);
    mix_bytes(wcsncat(wcscpy(out, a), b, n), a_size * sizeof c);
}

int main(void)
{
    static wchar_t out[4000];
    char *ends[] = {end_of_room(), end_of_room(), end_of_room(), end_of_room()};
    srand(1);
    for (int round = 1; round <= 8000; round++) {
        char *a = some_string(ends[0]),
             *b = rand() % 4 ? some_string(ends[1]) : strcpy(ends[1] - strlen(a) - 1, a);
        narrow(a, b, (char *)out);
        wide(widen(a, ends[2]), widen(b, ends[3]), out);
        if (round % 1000 == 0)
            printf("%lx\n", digest);
    }
}
