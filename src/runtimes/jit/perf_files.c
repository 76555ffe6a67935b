/* Perf maps (perf-PID.map) and jitdump files (jit-PID.dump). What the guest writes to one is parsed on its
 * way, so the file is never opened and may be anywhere. Damage costs only names. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/lock.h"
#include "base/map.h"
#include "base/text.h"
#include "linux/mappings.h"
#include "runtimes/jit/jit.h"

enum { LONGEST_RECORD = 1 << 27 };

struct perf_file {
    bool is_dump, has_header, is_damaged;
    struct text pending; /* the start of a record */
    struct text lines;   /* a jitdump's record of the lines of the code that comes next */
};

DEFINE_LOCK(lock, RANK_TOOL)
static struct map files; /* by descriptor + 1 */
static _Atomic size_t file_count;

/* --- Perf maps: lines of "START SIZE NAME", in hexadecimal. --- */

static size_t take_map_line(char *bytes, size_t length)
{
    char *end = memchr(bytes, '\n', length), *after_start, *name;
    if (!end)
        return 0;
    *end = '\0';
    guest_addr start = strtoul(bytes, &after_start, 16);
    size_t size = strtoul(after_start, &name, 16);
    name = trim(name);
    /* A jitdump of the same code has told more. */
    const struct generated_code *known = generated_at(start);
    bool is_known = known && known->line_count && known->start == start && known->size == size &&
                    !strcmp(known->place->function, name);
    if (*name && !is_known)
        jit_add_code(start, size, place_intern((struct source_place){.function = name}), NULL, 0);
    return end + 1 - bytes;
}

/* --- Jitdump files. --- */

enum { DUMP_MAGIC = 0x4a695444 };
enum record_kind { CODE_LOAD, CODE_MOVE, DEBUG_INFO };

struct record {
    uint32_t kind, size;
    uint64_t time;
    union {
        struct {
            uint64_t ids, mapped_at, start, size, index;
        } load; /* the name and the code follow */
        struct {
            uint64_t ids, mapped_at, from, to, size, index;
        } move;
        struct {
            uint64_t start, count;
        } debug; /* each entry is followed by its path */
    };
};

struct debug_entry {
    uint64_t address;
    uint32_t line, discriminator;
};

#define RECORD_BYTES(member) (offsetof(struct record, member) + sizeof((struct record){0}.member))

static void load_code(const struct record *load, const char *name, const struct text *debug)
{
    ARRAY(struct code_line) lines = {0};
    struct source_place place = {.function = name};
    for (size_t at = RECORD_BYTES(debug); at + sizeof(struct debug_entry) < debug->length;) {
        struct debug_entry entry;
        memcpy(&entry, debug->chars + at, sizeof entry);
        const char *path = debug->chars + at + sizeof entry;
        at += sizeof entry + strlen(path) + 1;
        if (strcmp(path, "\xff") != 0) /* which stands for the previous path */
            place.path = path;
        place.line = entry.line;
        uint64_t offset = entry.address - load->load.start;
        if (offset < load->load.size && (!lines.count || offset >= lines.items[lines.count - 1].offset))
            ARRAY_PUSH(&lines, (struct code_line){offset, place_intern(place)});
    }
    jit_add_code(load->load.start, load->load.size, place_intern((struct source_place){.function = name}),
                 lines.items, lines.count);
    free(lines.items);
}

static void read_record(struct perf_file *file, const struct record *record, const char *bytes)
{
    if (record->kind == DEBUG_INFO) {
        text_free(&file->lines);
        text_add_bytes(&file->lines, bytes, record->size);
    } else if (record->kind == CODE_LOAD && record->size > RECORD_BYTES(load)) {
        const char *name = bytes + RECORD_BYTES(load);
        if (memchr(name, '\0', record->size - RECORD_BYTES(load)))
            load_code(record, name, &file->lines);
        text_free(&file->lines);
    } else if (record->kind == CODE_MOVE) {
        const struct generated_code *old = generated_at(record->move.from);
        if (old && old->place)
            jit_add_code(record->move.to, record->move.size, old->place, old->lines, old->line_count);
    }
}

static size_t take_dump_record(struct perf_file *file, const char *bytes, size_t length)
{
    struct record record = {0};
    if (length < offsetof(struct record, load))
        return 0;
    memcpy(&record, bytes, MIN(length, sizeof record));
    /* The file's header has its size in the third word. */
    size_t size = file->has_header ? record.size : (uint32_t)record.time;
    file->is_damaged =
        size < offsetof(struct record, load) || (!file->has_header && record.kind != DUMP_MAGIC);
    if (file->is_damaged || size > length)
        return 0;
    if (file->has_header)
        read_record(file, &record, bytes);
    file->has_header = true;
    return size;
}

/* --- Following the guest's descriptors. --- */

static void take_bytes(struct perf_file *file, guest_addr from, size_t length)
{
    struct text *pending = &file->pending;
    for (size_t at = 0; at < length && !file->is_damaged; at += PAGE_BYTES) {
        char piece[PAGE_BYTES];
        size_t size = MIN(length - at, sizeof piece);
        file->is_damaged = !guest_read(piece, from + at, size) || pending->length > LONGEST_RECORD;
        if (!file->is_damaged)
            text_add_bytes(pending, piece, size);
    }
    size_t used = 0;
    for (size_t taken = 1; taken && used < pending->length && !file->is_damaged; used += taken)
        taken = file->is_dump ? take_dump_record(file, pending->chars + used, pending->length - used)
                              : take_map_line(pending->chars + used, pending->length - used);
    if (used) {
        pending->length -= used;
        memmove(pending->chars, pending->chars + used, pending->length + 1);
    }
}

static void note_write(const struct syscall *call)
{
    lock_take(&lock);
    struct perf_file *file = (struct perf_file *)map_get(&files, (uint32_t)call->args[0] + 1UL);
    size_t rest = file ? call->result : 0;
    struct iovec part = {guest_pointer(call->args[1]), rest};
    for (guest_addr next = call->args[1];
         rest && (call->number == SYS_write || guest_read(&part, next, sizeof part)); next += sizeof part) {
        take_bytes(file, (guest_addr)part.iov_base, MIN(part.iov_len, rest));
        rest -= MIN(part.iov_len, rest);
    }
    lock_release(&lock);
}

/* `file` is NULL to forget the descriptor. */
static void set_file(uint32_t fd, struct perf_file *file)
{
    lock_take(&lock);
    struct perf_file *old = (struct perf_file *)map_get(&files, fd + 1UL);
    if (old) {
        text_free(&old->pending);
        text_free(&old->lines);
        free(old);
        map_remove(&files, fd + 1UL);
    }
    if (file)
        map_put(&files, fd + 1UL, (uint64_t)file);
    file_count = files.count;
    lock_release(&lock);
}

static void note_open(uint32_t fd, guest_addr path_at)
{
    char path[PATH_MAX];
    if (guest_read_string(path, path_at, sizeof path) < 0)
        return;
    bool is_dump = pattern_matches("jit-*.dump", base_name(path));
    if (!is_dump && !pattern_matches("perf-*.map", base_name(path)))
        return;
    struct perf_file *file = allocate(sizeof *file);
    file->is_dump = is_dump;
    set_file(fd, file);
}

void perf_files_after_syscall(const struct syscall *call)
{
    long number = call->number;
    if (call->result < 0)
        return;
    if (number == SYS_open || number == SYS_creat || number == SYS_openat)
        note_open(call->result, call->args[number == SYS_openat]);
    else if (file_count && (number == SYS_write || number == SYS_writev))
        note_write(call);
    else if (file_count && (number == SYS_close || number == SYS_dup2 || number == SYS_dup3))
        set_file(call->args[number != SYS_close], NULL);
}
