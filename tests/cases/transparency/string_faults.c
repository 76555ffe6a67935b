// build: gcc -O1 -g -fno-builtin -w
// about: string functions that fault half-way resume after the handler, and a fortified overflow aborts

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern void *__memcpy_chk(void *, const void *, size_t, size_t);

static char *pages;

static void unprotect(int signal, siginfo_t *info, void *context)
{
    if (mprotect((void *)((size_t)info->si_addr & -4096), 4096, PROT_READ | PROT_WRITE))
        _exit(1);
}

static void protect(void)
{
    for (int i = 0; i < 3 * 4096; i++)
        pages[i] = 'a' + i % 23;
    pages[4000] = pages[9000] = 0;
    mprotect(pages + 4096, 4096, PROT_NONE);
}

static void show(void)
{
    unsigned digest = 0;
    for (int i = 0; i < 3 * 4096; i++)
        digest = digest * 31 + pages[i];
    printf("%x\n", digest);
}

static void aborted(int signal)
{
    puts("aborted");
    exit(0);
}

int main(void)
{
    pages = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO}, NULL);
    for (size_t length = 24; length < 6000; length *= 6) {
        protect(), memmove(pages + 4080, pages + 4075, length), show();
        protect(), memmove(pages + 4070, pages + 4075, length), show();
        protect(), memset(pages + 4090, 'x', length), show();
    }
    protect(), strcat(pages, pages + 8500), show();
    protect(), printf("%zu\n", strlen(pages + 4001));
    signal(SIGABRT, aborted);
    close(2);
    __memcpy_chk(pages, "twelve bytes", 12, 8);
}
