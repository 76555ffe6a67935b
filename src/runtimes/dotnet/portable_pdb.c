#include "runtimes/dotnet/portable_pdb.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/lock.h"
#include "base/map.h"
#include "base/text.h"

/* Reading past the end gives zeros. */
struct bytes {
    const uint8_t *at;
    size_t size;
};

struct portable_pdb {
    struct bytes blobs, documents, methods;
    unsigned blob_width, guid_width, document_width; /* of indices */
};

static struct bytes take(struct bytes *from, size_t size)
{
    struct bytes taken = {from->at, MIN(size, from->size)};
    from->at += taken.size;
    from->size -= taken.size;
    return taken;
}

static struct bytes from_offset(struct bytes whole, size_t offset)
{
    take(&whole, offset);
    return whole;
}

static uint64_t take_integer(struct bytes *from, size_t size)
{
    uint64_t value = 0;
    struct bytes taken = take(from, size);
    while (taken.size--)
        value = value << 8 | taken.at[taken.size];
    return value;
}

/* ECMA-335's compressed integers, of 7, 14 or 29 bits. */
static uint32_t take_compressed(struct bytes *from, unsigned *bits)
{
    uint32_t value = take_integer(from, 1);
    *bits = value < 0x80 ? 7 : value < 0xc0 ? 14 : 29;
    for (unsigned rest = *bits / 8; rest--;)
        value = value << 8 | take_integer(from, 1);
    return value & ((1U << *bits) - 1);
}

static uint32_t take_unsigned(struct bytes *from)
{
    unsigned bits;
    return take_compressed(from, &bits);
}

static int32_t take_signed(struct bytes *from)
{
    unsigned bits;
    uint32_t value = take_compressed(from, &bits);
    return (int32_t)((value >> 1) - ((value & 1) << (bits - 1)));
}

static struct bytes blob_at(const struct portable_pdb *pdb, size_t offset)
{
    struct bytes rest = from_offset(pdb->blobs, offset);
    return take(&rest, take_unsigned(&rest));
}

/* --- Opening. --- */

static struct bytes stream_named(struct bytes file, const char *name)
{
    enum { SIGNATURE = 0x424a5342 };
    struct bytes header = file;
    if (take_integer(&header, 4) != SIGNATURE)
        return (struct bytes){0};
    take(&header, 8);
    take(&header, take_integer(&header, 4) + 2);
    for (size_t count = take_integer(&header, 2); count-- && header.size;) {
        struct bytes stream = from_offset(file, take_integer(&header, 4));
        stream = take(&stream, take_integer(&header, 4));
        size_t length = strnlen((const char *)header.at, header.size);
        if (length == strlen(name) && !memcmp(header.at, name, length))
            return stream;
        take(&header, align_up(length + 1, 4));
    }
    return (struct bytes){0};
}

/* The two tables that are needed come first. */
static bool read_tables(struct portable_pdb *pdb, struct bytes file)
{
    enum { DOCUMENT_TABLE = 0x30, BOTH_TABLES = 3, WIDE_GUIDS = 2, WIDE_BLOBS = 4 };
    struct bytes tables = from_offset(stream_named(file, "#~"), 6);
    unsigned widths = take_integer(&tables, 2);
    uint64_t present = take_integer(&tables, 8);
    if ((present & ((4UL << DOCUMENT_TABLE) - 1)) != (uint64_t)BOTH_TABLES << DOCUMENT_TABLE)
        return false;
    take(&tables, 8);
    size_t documents = take_integer(&tables, 4), methods = take_integer(&tables, 4);
    take(&tables, 4 * (__builtin_popcountl(present) - 2UL));
    pdb->blobs = stream_named(file, "#Blob");
    pdb->blob_width = widths & WIDE_BLOBS ? 4 : 2;
    pdb->guid_width = widths & WIDE_GUIDS ? 4 : 2;
    pdb->document_width = documents > UINT16_MAX ? 4 : 2;
    pdb->documents = take(&tables, documents * 2 * (pdb->blob_width + pdb->guid_width));
    pdb->methods = take(&tables, methods * (pdb->document_width + pdb->blob_width));
    return true;
}

struct loading {
    const char *path;
    struct bytes contents;
};

static void load_job(void *context)
{
    struct loading *loading = context;
    struct stat status;
    int fd = open(loading->path, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode))
        return;
    uint8_t *bytes = malloc(status.st_size + 1);
    ssize_t size = bytes ? read(fd, bytes, status.st_size) : 0;
    loading->contents = (struct bytes){bytes, MAX(size, 0)};
}

/* The caller frees `at`. */
static struct bytes load(const char *path)
{
    struct loading loading = {.path = path};
    descriptors_run_apart(load_job, &loading);
    return loading.contents;
}

/* The assembly's debug directory has the PDB's id. */
static bool belongs_to(struct bytes file, const char *assembly)
{
    enum { GUID_BYTES = 16 };
    struct bytes id = stream_named(file, "#Pdb"), code = load(assembly);
    bool belongs = id.size >= GUID_BYTES && code.size && memmem(code.at, code.size, id.at, GUID_BYTES);
    free((void *)code.at);
    return belongs;
}

static struct portable_pdb *open_pdb(const char *assembly)
{
    const char *dot = strrchr(base_name(assembly), '.');
    char *path =
        format_string("%.*s.pdb", (int)(dot ? (size_t)(dot - assembly) : strlen(assembly)), assembly);
    struct bytes file = load(path);
    free(path);
    struct portable_pdb *pdb = allocate(sizeof *pdb);
    if (!read_tables(pdb, file) || !belongs_to(file, assembly)) {
        free((void *)file.at);
        *pdb = (struct portable_pdb){0};
    }
    return pdb; /* NOLINT(clang-analyzer-unix.Malloc): its tables point into the file */
}

DEFINE_LOCK(lock, RANK_TOOL)
static struct map by_assembly;

const struct portable_pdb *pdb_of(const char *assembly)
{
    uint64_t key = hash_string(assembly) | 1;
    lock_take(&lock);
    struct portable_pdb *pdb = (struct portable_pdb *)map_get(&by_assembly, key);
    if (!pdb) {
        pdb = open_pdb(assembly);
        map_put(&by_assembly, key, (uint64_t)pdb);
    }
    lock_release(&lock);
    return pdb->methods.size ? pdb : NULL;
}

/* --- Lines. --- */

static char *document_path(const struct portable_pdb *pdb, size_t number)
{
    struct bytes row = from_offset(pdb->documents, (number - 1) * 2 * (pdb->blob_width + pdb->guid_width));
    struct bytes parts = blob_at(pdb, take_integer(&row, pdb->blob_width));
    bool has_separator = take_integer(&parts, 1);
    struct text path = {0};
    while (parts.size) {
        struct bytes part = blob_at(pdb, take_unsigned(&parts));
        text_add_bytes(&path, part.size ? (const char *)part.at : "", part.size);
        /* Not the file's own, since it may have been built on Windows. */
        text_add(&path, has_separator && parts.size ? "/" : "");
    }
    return path.chars;
}

bool pdb_find_line(const struct portable_pdb *pdb, uint32_t token, uint32_t il_offset, char **path,
                   unsigned *line)
{
    enum { ROW_MASK = 0xffffff };
    struct bytes row =
        from_offset(pdb->methods, ((token & ROW_MASK) - 1UL) * (pdb->document_width + pdb->blob_width));
    size_t document = take_integer(&row, pdb->document_width), found_document = 0;
    struct bytes points = blob_at(pdb, take_integer(&row, pdb->blob_width));
    take_unsigned(&points); /* the signature of the locals */
    if (!document)
        document = take_unsigned(&points);
    uint32_t offset = 0;
    for (bool is_first = true; points.size; is_first = false) {
        uint32_t step = take_unsigned(&points);
        if (!step && !is_first) {
            document = take_unsigned(&points);
            continue;
        }
        offset += step;
        if (offset > il_offset && found_document)
            break;
        /* A point that spans no lines and no columns is hidden. */
        uint32_t lines = take_unsigned(&points);
        if (!(lines | take_unsigned(&points)))
            continue;
        *line = found_document ? *line + take_signed(&points) : take_unsigned(&points);
        take_unsigned(&points); /* the column */
        found_document = document;
    }
    *path = found_document ? document_path(pdb, found_document) : NULL;
    return *path;
}
