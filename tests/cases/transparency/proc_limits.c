// build: gcc -O1 -g -pthread
// about: limits on address space and stack mean what they do natively, and /proc/self/maps shows the program

#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static int descend(int megabytes)
{
    volatile char frame[1 << 20];
    frame[0] = 1;
    return megabytes ? descend(megabytes - 1) + frame[0] : 0;
}

static int can_map(size_t bytes)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static void show_mapping_of(const char *what, void *address)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], access[5];
    for (size_t start, end; fgets(line, sizeof line, maps);)
        if (sscanf(line, "%zx-%zx %4s", &start, &end, access) == 3 && (size_t)address - start < end - start)
            printf("%s: %s%s", what, access, strchr(line, '/') ? " a file\n" : strrchr(line, ' '));
    fclose(maps);
}

/* Field 28. */
static size_t start_of_stack(void)
{
    char line[1024];
    FILE *stat = fopen("/proc/self/stat", "r");
    char *field = strrchr(fgets(line, sizeof line, stat), ')');
    for (int i = 2; i < 28; i++)
        field = strchr(field + 1, ' ');
    fclose(stat);
    return strtoul(field, NULL, 10);
}

int main(int argc, char **argv)
{
    struct rlimit limit;
    show_mapping_of("stack", &limit);
    show_mapping_of("code", main);
    show_mapping_of("break", (char *)sbrk(8192) + 4096);
    printf("start of stack %d\n", start_of_stack() == (size_t)(argv - 1));

    pthread_attr_t attributes;
    char *low;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&low, &size);
    pthread_attr_destroy(&attributes);
    printf("within the stack %d\n", (size_t)((char *)&limit - low) < size);

    getrlimit(RLIMIT_STACK, &limit);
    limit.rlim_cur = 40 << 20;
    if (setrlimit(RLIMIT_STACK, &limit) == 0)
        printf("descended %d\n", descend(30));

    setrlimit(RLIMIT_AS, &(struct rlimit){256 << 20, 1 << 30});
    getrlimit(RLIMIT_AS, &limit);
    printf("limit %lu, small %d, large %d\n", limit.rlim_cur, can_map(1 << 20), can_map(512 << 20));
    fflush(stdout);
    execl("/bin/sh", "sh", "-c", "ulimit -v; ulimit -Hv", NULL);
}
