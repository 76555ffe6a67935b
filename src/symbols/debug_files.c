/* Finds debug information that is kept outside an object: by build id, by .gnu_debuglink, from debuginfod, in
 * dwz's shared file and in .dwo files. Whatever opens a file runs apart from the guest's descriptors. */
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <libdeflate.h>
#include <lzma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/descriptors.h"
#include "base/options.h"
#include "base/text.h"
#include "symbols/image.h"

#define DEBUG_ROOT "/usr/lib/debug"

struct search {
    /* What identifies the file: a build id, or failing that a checksum. */
    const void *id;
    ssize_t id_size;
    GElf_Word checksum;
    Elf *found;
    char *path;
};

static bool is_wanted(const struct search *search, Elf *elf)
{
    const void *id;
    if (search->id_size > 0)
        return dwelf_elf_gnu_build_id(elf, &id) == search->id_size &&
               !memcmp(id, search->id, search->id_size);
    size_t size;
    const char *bytes = elf_rawfile(elf, &size);
    return libdeflate_crc32(0, bytes, size) == search->checksum;
}

static bool has_dwarf(Elf *elf)
{
    Elf_Scn *section = find_section(elf, ".debug_info");
    return section ? elf64_getshdr(section)->sh_type != SHT_NOBITS
                   : find_section(elf, ".zdebug_info") != NULL;
}

/* Takes `path`. */
static void try_file(struct search *search, char *path, bool may_mismatch)
{
    Elf *elf = search->found ? NULL : map_elf_file(path);
    bool is_useful =
        elf && (has_dwarf(elf) || find_section(elf, ".symtab") || find_section(elf, ".debug_str"));
    if (is_useful && (may_mismatch || is_wanted(search, elf))) {
        search->found = elf;
        search->path = path;
        return;
    }
    free(path);
    if (elf) {
        size_t size;
        char *bytes = elf_rawfile(elf, &size);
        elf_end(elf);
        munmap(bytes, size);
    }
}

static void try_build_id(struct search *search, const char *root)
{
    if (search->id_size <= 0 || !root)
        return;
    struct text path = {0};
    text_format(&path, "%s/.build-id/", root);
    for (ssize_t i = 0; i < search->id_size; i++)
        text_format(&path, i ? "%02x" : "%02x/", ((const uint8_t *)search->id)[i]);
    text_add(&path, ".debug");
    try_file(search, path.chars, false);
}

/* The client library brings in curl and its dozens of libraries, so it is loaded only for those who use it.
 */
static void try_debuginfod(struct search *search)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (search->found || search->id_size <= 0 || !options.enable_debuginfod || !servers || !*servers)
        return;
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
    if (!library)
        return;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const void *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    void *client = begin();
    char *path;
    if (client && find(client, search->id, (int)search->id_size, &path) >= 0)
        try_file(search, path, false);
    end(client);
}

static void seek_debug_file(void *argument)
{
    struct image *image = argument;
    struct search search = {0};
    search.id_size = dwelf_elf_gnu_build_id(image->elf, &search.id);
    const char *link = dwelf_elf_gnu_debuglink(image->elf, &search.checksum),
               *extra = options.extra_debuginfo_path;
    const char *path = image->path;
    int folder = (int)(base_name(path) - path);
    try_build_id(&search, DEBUG_ROOT);
    if (link) {
        if (strcmp(link, base_name(path)) != 0)
            try_file(&search, format_string("%.*s%s", folder, path, link), false);
        try_file(&search, format_string("%.*s.debug/%s", folder, path, link), false);
        try_file(&search, format_string(DEBUG_ROOT "%.*s%s", folder, path, link), false);
        if (starts_with(path, "/usr/"))
            try_file(&search, format_string(DEBUG_ROOT "%.*s%s", folder - 4, path + 4, link), false);
    }
    try_build_id(&search, extra);
    if (extra && link)
        try_file(&search, format_string("%s%.*s%s", extra, folder, path, link),
                 options.allow_mismatched_debuginfo);
    if (extra)
        try_file(&search, format_string("%s%s", extra, path), options.allow_mismatched_debuginfo);
    try_debuginfod(&search);
    image->debug_elf = search.found;
    image->debug_path = search.path;
}

Elf *image_debug_file(struct image *image)
{
    if (!image->has_sought_debug_file && image->elf && !has_dwarf(image->elf))
        descriptors_run_apart(seek_debug_file, image);
    image->has_sought_debug_file = true;
    return image->debug_elf;
}

Elf *image_unpack_names(struct image *image)
{
    enum { LARGEST_RATIO = 256 };
    Elf_Data *packed = elf_rawdata(find_section(image->elf, ".gnu_debugdata"), NULL);
    for (size_t ratio = 8; packed && packed->d_buf && ratio <= LARGEST_RATIO; ratio *= 2) {
        size_t room = packed->d_size * ratio, taken = 0, size = 0;
        uint64_t memory_limit = 1 << 30;
        uint8_t *bytes = allocate(room);
        lzma_ret result = lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed->d_buf, &taken,
                                                    packed->d_size, bytes, &size, room);
        if (result == LZMA_OK)
            return elf_memory((char *)bytes, size); // NOLINT(clang-analyzer-unix.Malloc): the Elf keeps them
        free(bytes);
        if (result != LZMA_BUF_ERROR)
            break;
    }
    return NULL;
}

static void seek_shared_file(void *argument)
{
    struct image *image = argument;
    struct search search = {0};
    const char *name, *owner = image->debug_path ? image->debug_path : image->path;
    search.id_size = dwelf_dwarf_gnu_debugaltlink(image->dwarf, &name, &search.id);
    if (search.id_size > 0) {
        try_file(&search,
                 format_string("%.*s%s", *name == '/' ? 0 : (int)(base_name(owner) - owner), owner, name),
                 false);
        try_build_id(&search, DEBUG_ROOT);
        try_debuginfod(&search);
    }
    if (search.found)
        dwarf_setalt(image->dwarf, dwarf_begin_elf(search.found, DWARF_C_READ, NULL));
    free(search.path);
    /* Otherwise libdw would search by itself later, among the guest's descriptors. It remembers a failure. */
    dwarf_getalt(image->dwarf);
}

/* libdw decompresses every section that it knows when it starts. Hiding the unused ones halves that. */
static void hide_unused_sections(Elf *elf)
{
    static const char *const unused[] = {".debug_macro", ".debug_macinfo", ".debug_pubnames",
                                         ".debug_aranges"};
    static const char *const for_variables[] = {".debug_loclists", ".debug_loc", ".debug_frame"};
    for (size_t i = 0; i < COUNT_OF(unused) + (options.read_var_info ? 0 : COUNT_OF(for_variables)); i++) {
        Elf_Scn *section =
            find_section(elf, i < COUNT_OF(unused) ? unused[i] : for_variables[i - COUNT_OF(unused)]);
        if (section)
            elf64_getshdr(section)->sh_type = SHT_NOBITS;
    }
}

static void inflate_section(Elf_Scn *section, struct libdeflate_decompressor *decompressor)
{
    enum { LARGEST_RATIO = 1032 }; /* of the format */
    GElf_Chdr packing;
    if (!gelf_getchdr(section, &packing) || packing.ch_type != ELFCOMPRESS_ZLIB)
        return;
    Elf_Data *raw = elf_rawdata(section, NULL), *data = elf_getdata(section, NULL);
    if (!packing.ch_size || packing.ch_size / LARGEST_RATIO > raw->d_size)
        return;
    void *bytes = reserve_pages(0, packing.ch_size, PROT_READ | PROT_WRITE);
    madvise(bytes, packing.ch_size, MADV_POPULATE_WRITE);
    if (libdeflate_zlib_decompress(decompressor, (char *)raw->d_buf + sizeof packing,
                                   raw->d_size - sizeof packing, bytes, packing.ch_size, NULL)) {
        munmap(bytes, packing.ch_size);
        return;
    }
    raw->d_buf = data->d_buf = bytes;
    raw->d_size = data->d_size = packing.ch_size;
    raw->d_type = data->d_type = ELF_T_BYTE;
    elf64_getshdr(section)->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
}

/* Three times as fast as libdw, which is left with other formats and with damaged sections. */
static void inflate_sections(Elf *elf)
{
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    INVARIANT(decompressor);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        inflate_section(section, decompressor);
    libdeflate_free_decompressor(decompressor);
}

Dwarf *image_open_dwarf(struct image *image)
{
    Elf *elf = image_debug_file(image) ? image->debug_elf : image->elf;
    if (!has_dwarf(elf))
        return NULL;
    hide_unused_sections(elf);
    inflate_sections(elf);
    image->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (image->dwarf && find_section(elf, ".gnu_debugaltlink") &&
        !descriptors_run_apart(seek_shared_file, image))
        image->dwarf = NULL;
    return image->dwarf;
}

static void open_split_unit(void *argument)
{
    Dwarf_Die *unit = argument, split;
    if (!dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL) && split.addr)
        *unit = split;
}

Dwarf_Die unit_contents(Dwarf_Die *unit)
{
    Dwarf_Die contents = *unit;
    uint8_t type;
    if (!dwarf_cu_info(unit->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL) && type == DW_UT_skeleton)
        descriptors_run_apart(open_split_unit, &contents);
    return contents;
}
