#include "linux/proc_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/emulate.h"
#include "linux/loader.h"
#include "linux/process.h"
#include "linux/space.h"
#include "linux/task.h"

enum { MAPS_NAME_COLUMN = 73 };

static _Atomic bool memory_file_was_opened;

void descriptor_path(int fd, char path[PATH_MAX])
{
    char link[64];
    /* /proc/self is empty once the first thread has exited. */
    (void)snprintf(link, sizeof link, "/proc/thread-self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[MAX(length, 0)] = '\0';
}

const char *own_proc_entry(int fd, char buffer[PATH_MAX])
{
    descriptor_path(fd, buffer);
    if (!starts_with(buffer, "/proc/"))
        return "";
    char *rest;
    long pid = strtol(buffer + strlen("/proc/"), &rest, 10);
    if (pid != task.pid && pid != task.thread.tid)
        return "";
    if (starts_with(rest, "/task/"))
        (void)strtol(rest + strlen("/task/"), &rest, 10);
    return *rest == '/' ? rest + 1 : "";
}

bool redirect_own_executable(int directory, char path[PATH_MAX])
{
    if (strcmp(base_name(path), "exe") != 0)
        return false;
    int fd = openat(directory, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    char buffer[PATH_MAX];
    bool is_own = strcmp(own_proc_entry(fd, buffer), "exe") == 0;
    close(fd);
    if (is_own)
        (void)snprintf(path, PATH_MAX, "/proc/self/fd/%d", (int)guest_image.executable.fd);
    return is_own;
}

static unsigned path_index(long number)
{
    return number == SYS_openat || number == SYS_openat2 || number == SYS_readlinkat ||
           number == SYS_newfstatat || number == SYS_statx || number == SYS_faccessat ||
           number == SYS_faccessat2;
}

/* Leaves the path that was used in `path`, or "" if it cannot be read. */
static long pass_with_path(const struct syscall *call, char path[PATH_MAX])
{
    unsigned index = path_index(call->number);
    int directory = index ? (int)call->args[0] : AT_FDCWD;
    struct syscall changed = *call;
    if (!call->args[index] || guest_read_string(path, call->args[index], PATH_MAX) < 0)
        path[0] = '\0';
    if (path[0] != '/' && descriptor_is_hidden(directory))
        return -EBADF;
    if (redirect_own_executable(directory, path))
        changed.args[index] = (uint64_t)path;
    return pass_to_kernel(&changed);
}

long emulate_on_path(const struct syscall *call)
{
    char path[PATH_MAX];
    return pass_with_path(call, path);
}

static void add_guest_bytes(struct text *out, guest_addr start, guest_addr end)
{
    char *bytes = allocate(end - start + 1);
    if (guest_read(bytes, start, end - start))
        text_add_bytes(out, bytes, end - start);
    free(bytes);
}

static void add_command_line(struct text *out, int fd)
{
    (void)fd;
    add_guest_bytes(out, guest_image.arguments, guest_image.environment);
    /* A program that sets its title may let it run on into the environment. */
    if (out->length && out->chars[out->length - 1]) {
        add_guest_bytes(out, guest_image.environment, guest_image.environment_end);
        out->length = MIN(strlen(out->chars) + 1, out->length);
    }
}

static void add_environment(struct text *out, int fd)
{
    (void)fd;
    add_guest_bytes(out, guest_image.environment, guest_image.environment_end);
}

static void add_auxiliary_vector(struct text *out, int fd)
{
    (void)fd;
    text_add_bytes(out, (const char *)guest_image.auxiliary,
                   guest_image.auxiliary_count * sizeof(Elf64_auxv_t));
}

static void add_mapping_line(struct text *out, const char *line, guest_addr start)
{
    struct mapping mapping;
    const char *label = NULL;
    if (mapping_at(start, &mapping) && !strchr(line, '['))
        label = mapping.kind == MAPPING_MAIN_STACK ? "[stack]"
                : mapping.kind == MAPPING_BREAK    ? "[heap]"
                                                   : NULL;
    if (label)
        text_format(out, "%-*s%s\n", MAPS_NAME_COLUMN, line, label);
    else
        text_format(out, "%s\n", line);
}

/* The kernel's own list, without the engine's part. It serves smaps too, where lines of figures follow. */
static void add_mappings(struct text *out, int fd)
{
    struct text all = {0};
    char chunk[PAGE_BYTES];
    for (ssize_t got; (got = read(fd, chunk, sizeof chunk)) > 0;)
        text_add_bytes(&all, chunk, got);
    char *rest = all.chars;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        char *after;
        guest_addr start = strtoul(line, &after, 16);
        if (*after != '-')
            text_format(out, "%s\n", line);
        else if (start < GUEST_END)
            add_mapping_line(out, line, start);
        else
            break;
    }
    text_free(&all);
}

static const struct {
    const char *name;
    void (*add_contents)(struct text *out, int fd);
} replaced_files[] = {
    {"cmdline", add_command_line}, {"environ", add_environment}, {"auxv", add_auxiliary_vector},
    {"maps", add_mappings},        {"smaps", add_mappings},
};

static void replace_contents(int fd, const char *name, void (*add_contents)(struct text *, int))
{
    int copy = memfd_create(name, MFD_CLOEXEC);
    if (copy < 0)
        return;
    struct text contents = {0};
    add_contents(&contents, fd);
    if (pwrite(copy, contents.chars, contents.length, 0) == (ssize_t)contents.length)
        dup3(copy, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
    else
        lseek(fd, 0, SEEK_SET);
    close(copy);
    text_free(&contents);
}

long emulate_open(const struct syscall *call)
{
    char path[PATH_MAX];
    char buffer[PATH_MAX];
    long fd = pass_with_path(call, path);
    if (fd < 0)
        return fd;
    const char *name = base_name(path);
    if (strcmp(name, "mem") == 0 && strcmp(own_proc_entry((int)fd, buffer), name) == 0)
        memory_file_was_opened = true;
    for (size_t i = 0; i < COUNT_OF(replaced_files); i++)
        if (strcmp(name, replaced_files[i].name) == 0 && strcmp(own_proc_entry((int)fd, buffer), name) == 0)
            replace_contents((int)fd, name, replaced_files[i].add_contents);
    return fd;
}

/* The kernel lets a process write even to its read-only code through /proc/self/mem. */
long emulate_write(const struct syscall *call)
{
    long written = pass_to_kernel(call);
    int fd = (int)call->args[0];
    char buffer[PATH_MAX];
    if (LIKELY(!memory_file_was_opened) || written <= 0 || strcmp(own_proc_entry(fd, buffer), "mem") != 0)
        return written;
    bool has_offset = call->number != SYS_write && call->number != SYS_writev && (long)call->args[3] != -1;
    guest_addr start = has_offset ? call->args[3] : (guest_addr)(lseek(fd, 0, SEEK_CUR) - written);
    if (within_guest(start, written)) {
        if (process.tool->memory_written)
            process.tool->memory_written(start, written);
        translate_invalidate(start, written);
    }
    return written;
}
