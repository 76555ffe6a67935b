#include "gdb/documents.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "gdb/jit.h"
#include "gdb/stops.h"
#include "gdb/x86/registers.h"
#include "linux/loader.h"
#include "linux/mappings.h"
#include "linux/proc_files.h"
#include "report/escape.h"

/* The guest may have damaged its own lists. */
enum { MOST_LIBRARIES = 1 << 16, MOST_DYNAMIC_ENTRIES = 1 << 12 };

PER_THREAD siginfo_t reported_signal;

static void write_signal(struct text *out)
{
    text_add_bytes(out, (const char *)&reported_signal, sizeof reported_signal);
}

static void write_auxiliary(struct text *out)
{
    text_add_bytes(out, (const char *)guest_image.auxiliary,
                   guest_image.auxiliary_count * sizeof *guest_image.auxiliary);
}

static void write_executable(struct text *out)
{
    char path[PATH_MAX];
    descriptor_path(guest_image.executable.fd, path);
    text_add(out, path);
}

/* --- Threads. --- */

void thread_name(pid_t tid, char name[THREAD_NAME_BYTES])
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/comm", tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, name, THREAD_NAME_BYTES);
    name[length > 0 ? length - 1 : 0] = '\0';
    if (fd >= 0)
        close(fd);
}

static void add_thread(struct thread *thread, void *out)
{
    char name[THREAD_NAME_BYTES];
    thread_name(thread->tid, name);
    text_format(out, "<thread id=\"%x\" name=\"", thread->tid);
    add_attribute_escaped(out, name);
    text_format(out, "\">tid %u</thread>", thread->id);
}

static void write_threads(struct text *out)
{
    text_add(out, "<threads>");
    debugged_for_each(add_thread, out);
    text_add(out, "</threads>");
}

/* --- Libraries, from the dynamic linker's list. --- */

static uint64_t auxiliary_value(uint64_t type)
{
    for (size_t i = 0; i < guest_image.auxiliary_count; i++)
        if (guest_image.auxiliary[i].a_type == type)
            return guest_image.auxiliary[i].a_un.a_val;
    return 0;
}

static guest_addr dynamic_section(void)
{
    guest_addr headers = auxiliary_value(AT_PHDR), bias = 0, dynamic = 0;
    Elf64_Phdr segment;
    for (size_t i = 0; i < auxiliary_value(AT_PHNUM); i++) {
        if (!guest_read(&segment, headers + i * sizeof segment, sizeof segment))
            return 0;
        bias = segment.p_type == PT_PHDR ? headers - segment.p_vaddr : bias;
        dynamic = segment.p_type == PT_DYNAMIC ? segment.p_vaddr : dynamic;
    }
    return dynamic ? dynamic + bias : 0;
}

/* 0 until the linker has made it. */
static guest_addr first_link_map(void)
{
    guest_addr dynamic = dynamic_section();
    Elf64_Dyn entry;
    struct r_debug debug;
    for (size_t i = 0; i < MOST_DYNAMIC_ENTRIES &&
                       guest_read(&entry, dynamic + i * sizeof entry, sizeof entry) && entry.d_tag;
         i++)
        if (entry.d_tag == DT_DEBUG && guest_read(&debug, entry.d_un.d_ptr, sizeof debug))
            return (guest_addr)debug.r_map;
    return 0;
}

static void add_library(struct text *out, const char *path, guest_addr link_map, guest_addr bias,
                        guest_addr dynamic)
{
    text_add(out, "<library name=\"");
    add_attribute_escaped(out, path);
    text_format(out, "\" lm=\"0x%lx\" l_addr=\"0x%lx\" l_ld=\"0x%lx\" lmid=\"0x0\"/>", link_map, bias,
                dynamic);
}

static void write_libraries(struct text *out)
{
    guest_addr first = first_link_map(), at = first;
    struct link_map map;
    text_format(out, "<library-list-svr4 version=\"1.0\" main-lm=\"0x%lx\">", first);
    for (size_t i = 0; i < MOST_LIBRARIES && guest_read(&map, at, sizeof map);
         i++, at = (guest_addr)map.l_next) {
        char name[PATH_MAX];
        struct mapping mapping;
        if (!i || guest_read_string(name, (guest_addr)map.l_name, sizeof name) <= 0 ||
            !mapping_at((guest_addr)map.l_ld, &mapping) || mapping.kind == MAPPING_KERNEL)
            continue;
        /* gdb may be in another directory. */
        add_library(out, *name != '/' && mapping.path ? mapping.path : name, at, map.l_addr,
                    (guest_addr)map.l_ld);
    }
    const char *hooks = first ? jit_library() : NULL;
    if (hooks)
        add_library(out, hooks, JIT_BASE, 0, 0);
    text_add(out, "</library-list-svr4>");
}

const struct document documents[] = {
    {"features", registers_describe},
    {"auxv", write_auxiliary},
    {"exec-file", write_executable},
    {"threads", write_threads},
    {"libraries-svr4", write_libraries},
    {"siginfo", write_signal},
    {NULL, NULL},
};
