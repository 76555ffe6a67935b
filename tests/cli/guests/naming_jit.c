/* A tiny JIT. Its code calls overflow(), and is named in the way that the argument says. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>
#include <vigil.h>

/* sub $8,%rsp; mov %eax,-0x4000(%rsp), which is a stack probe; call *%rdi; add $8,%rsp; ret */
static const unsigned char code[] = {0x48, 0x83, 0xec, 8,    0x89, 0x84, 0x24, 0, 0xc0,
                                     0xff, 0xff, 0xff, 0xd7, 0x48, 0x83, 0xc4, 8, 0xc3};
enum { CALL_AT = 11 };

static void overflow(void)
{
    char *block = malloc(4);
    block[4] = 0;
    free(block);
}

static int create(const char *format)
{
    char path[64];
    snprintf(path, sizeof path, format, getpid());
    return open(path, O_WRONLY | O_CREAT, 0600);
}

/* In pieces, as a buffered stream writes. */
static void write_perf_map(void *start)
{
    int fd = create("perf-%d.map");
    dprintf(fd, "nonsense\n\n10 ffffffffffff wild\n%p %zx made ", start, sizeof code);
    writev(fd, (struct iovec[]){{"in a ", 5}, {"map\r\n", 5}}, 2);
}

static void write_jitdump(void *start, uint32_t magic)
{
    int fd = create("jit-%d.dump");
    uint32_t header[10] = {magic, 1, sizeof header, 62};
    struct __attribute__((packed)) {
        uint32_t kind, size;
        uint64_t time, start, count;
        struct __attribute__((packed)) {
            uint64_t address;
            uint32_t line, discriminator;
            char path[sizeof "made.src"];
        } entries[2];
    } lines = {2, sizeof lines,
               0, (uint64_t)start,
               2, {{(uint64_t)start, 6, 0, "made.src"}, {(uint64_t)start + CALL_AT, 7, 0, "made.src"}}};
    struct __attribute__((packed)) {
        uint32_t kind, size;
        uint64_t time, ids, mapped_at, start, code_size, index;
        char name[sizeof "dumped"];
    } load = {0, sizeof load + sizeof code, 0, 0, (uint64_t)start, (uint64_t)start, sizeof code, 0, "dumped"};
    write(fd, header, sizeof header);
    write(fd, &lines, sizeof lines);
    write(fd, &load, sizeof load);
    write(fd, code, sizeof code);
}

struct jit_entry {
    struct jit_entry *next, *previous;
    void *object;
    uint64_t size;
};
struct {
    uint32_t version, action;
    struct jit_entry *relevant, *first;
} __jit_debug_descriptor = {1};

void __jit_debug_register_code(void)
{
}

/* The object describes code at its address, and only `size` bytes of it are given. */
static void register_object(const char *path, size_t size)
{
    static char object[1 << 16];
    static struct jit_entry entry = {.object = object};
    entry.size = read(open(path, O_RDONLY), object, size ? size : sizeof object);
    __jit_debug_descriptor.relevant = __jit_debug_descriptor.first = &entry;
    __jit_debug_descriptor.action = 1;
    __jit_debug_register_code();
}

int main(int argc, char **argv)
{
    char *start = mmap((void *)0x70000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(start, code, sizeof code);
    if (!strcmp(argv[1], "map"))
        write_perf_map(start);
    if (!strcmp(argv[1], "dump"))
        write_jitdump(start, argc > 2 ? 0 : 0x4a695444);
    if (!strcmp(argv[1], "gdb"))
        register_object(argv[2], argc > 3 ? atoi(argv[3]) : 0);
    if (!strcmp(argv[1], "request") && (VIGIL_NAME_CODE(start, sizeof code, 8, NULL, 0) ||
                                        !VIGIL_NAME_CODE(start, sizeof code, "asked", "made.src", 9)))
        return 1;
    ((void (*)(void (*)(void)))start)(overflow);
}
