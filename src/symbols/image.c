/* Maps ELF files and finds their parts. A file is mapped when the guest maps it, because later it may be
 * deleted, replaced, or outside a chroot. */
#include "symbols/image.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/map.h"
#include "base/text.h"

/* For the copies of unloaded files, all together. */
static size_t copy_budget = 256 << 20;
static struct map images_by_inode;

/* Writable, because libelf marks a section's header when it decompresses it. */
static char *map_whole(int fd, size_t size)
{
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

static bool read_header(int fd, Elf64_Ehdr *header, struct stat *status)
{
    return !fstat(fd, status) && S_ISREG(status->st_mode) &&
           pread(fd, header, sizeof *header, 0) == sizeof *header &&
           !memcmp(header->e_ident, ELFMAG, SELFMAG) && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_machine == EM_X86_64;
}

Elf *map_elf_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    Elf64_Ehdr header;
    struct stat status;
    char *bytes = read_header(fd, &header, &status) ? map_whole(fd, status.st_size) : NULL;
    close(fd);
    return bytes ? elf_memory(bytes, status.st_size) : NULL;
}

Elf_Scn *find_section(Elf *elf, const char *name)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names))
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        Elf64_Shdr *header = elf64_getshdr(section);
        const char *found = header ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (found && !strcmp(found, name))
            return section;
    }
    return NULL;
}

struct symbol_table find_symbol_table(Elf *elf, unsigned type)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        Elf64_Shdr *header = elf64_getshdr(section);
        if (!header || header->sh_type != type)
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL),
                 *names = elf_getdata(elf_getscn(elf, header->sh_link), NULL);
        if (symbols && symbols->d_buf && names && names->d_buf && names->d_size &&
            !((char *)names->d_buf)[names->d_size - 1])
            return (struct symbol_table){symbols->d_buf, symbols->d_size / sizeof(Elf64_Sym), names->d_buf,
                                         names->d_size};
    }
    return (struct symbol_table){0};
}

const char *defined_symbol_name(const struct symbol_table *table, const Elf64_Sym *symbol)
{
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS || symbol->st_name >= table->names_size)
        return NULL;
    return table->names[symbol->st_name] ? table->names + symbol->st_name : NULL;
}

/* The file's bytes at one of its addresses, and how many follow. */
static const void *bytes_at(const struct image *image, uint64_t address, size_t *room)
{
    for (const Elf64_Phdr *segment = image->segments; segment < image->segments + image->segment_count;
         segment++) {
        uint64_t into = address - segment->p_vaddr, offset = segment->p_offset + into;
        if (segment->p_type == PT_LOAD && into < segment->p_filesz && offset < image->size) {
            *room = MIN(segment->p_filesz - into, image->size - offset);
            return image->bytes + offset;
        }
    }
    *room = 0;
    return NULL;
}

/* The value of an entry in the dynamic segment, or UINT64_MAX. */
static uint64_t dynamic_value(const struct image *image, int64_t tag)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        size_t room = 0;
        const Elf64_Dyn *entry = image->segments[i].p_type == PT_DYNAMIC
                                     ? bytes_at(image, image->segments[i].p_vaddr, &room)
                                     : NULL;
        for (; room >= sizeof *entry && entry->d_tag != DT_NULL; entry++, room -= sizeof *entry)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    }
    return UINT64_MAX;
}

/* The loader needs no section headers, so a file may lack them. */
static void read_dynamic_segment(struct image *image)
{
    size_t room, names_size = dynamic_value(image, DT_STRSZ);
    const char *names = bytes_at(image, dynamic_value(image, DT_STRTAB), &room);
    if (!names_size || names_size > room || names[names_size - 1])
        return;
    if (dynamic_value(image, DT_SONAME) < names_size)
        image->soname = copy_string(names + dynamic_value(image, DT_SONAME));
    const char *symbols = bytes_at(image, dynamic_value(image, DT_SYMTAB), &room);
    /* Nothing gives the number of symbols. Linkers put the names next. */
    if (!image->own_tables[0].count && symbols && symbols < names && (size_t)(names - symbols) <= room)
        image->own_tables[0] = (struct symbol_table){
            (const void *)symbols, (names - symbols) / sizeof(Elf64_Sym), names, names_size};
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_same_content(const struct stat *a, const struct stat *b)
{
    return a->st_size == b->st_size && !memcmp(&a->st_mtim, &b->st_mtim, sizeof a->st_mtim);
}

/* A file can be rewritten within one tick of the clock, so a copy is compared too. */
static bool still_holds(const struct image *image, int fd)
{
    char *now = image->is_copied ? map_whole(fd, image->size) : NULL;
    bool same = true;
    for (size_t i = 0; now && same && i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD && segment->p_offset < image->size)
            same = !memcmp(now + segment->p_offset, image->bytes + segment->p_offset,
                           MIN(MIN(segment->p_filesz, image->size - segment->p_offset), PAGE_BYTES));
    }
    if (now)
        munmap(now, image->size);
    return same;
}

struct image *image_open(const char *path, int fd)
{
    Elf64_Ehdr header;
    struct stat status;
    if (!read_header(fd, &header, &status) || header.e_phoff > (size_t)status.st_size ||
        header.e_phnum > (status.st_size - header.e_phoff) / sizeof(Elf64_Phdr))
        return NULL;
    uint64_t key = status.st_ino << 1 | 1;
    struct image *known = (struct image *)map_get(&images_by_inode, key);
    for (struct image *image = known; image; image = image->next)
        if (is_same_file(&image->status, &status) && is_same_content(&image->status, &status) &&
            !strcmp(image->path, path) && still_holds(image, fd))
            return image;

    char *bytes = map_whole(fd, status.st_size);
    if (!bytes)
        return NULL;
    elf_version(EV_CURRENT);
    struct image *image = allocate(sizeof *image);
    *image = (struct image){
        .next = known,
        .path = copy_string(path),
        .soname = "",
        .status = status,
        .bytes = bytes,
        .size = status.st_size,
        .elf = elf_memory(bytes, status.st_size),
        .segments = (const void *)(bytes + header.e_phoff),
        .segment_count = header.e_phnum,
    };
    image->own_tables[0] = find_symbol_table(image->elf, SHT_DYNSYM);
    image->own_tables[1] = find_symbol_table(image->elf, SHT_SYMTAB);
    read_dynamic_segment(image);
    map_put(&images_by_inode, key, (uint64_t)image);
    return image;
}

bool image_is_intact(const struct image *image)
{
    struct stat now;
    return image->is_copied || stat(image->path, &now) || !is_same_file(&now, &image->status) ||
           now.st_size >= image->status.st_size;
}

void image_detach(struct image *image)
{
    /* Only a file that is still there, and that this user can write, is at risk. Root can write any, but does
     * not overwrite the system's libraries. */
    if (image->is_copied || image->size > copy_budget || starts_with(image->path, "/usr/lib") ||
        access(image->path, W_OK) || !image_is_intact(image))
        return;
    char *copy = mmap(NULL, image->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return;
    memcpy(copy, image->bytes, image->size);
    image->is_copied =
        mremap(copy, image->size, image->size, MREMAP_MAYMOVE | MREMAP_FIXED, image->bytes) != MAP_FAILED;
    if (image->is_copied)
        copy_budget -= image->size;
    else
        munmap(copy, image->size);
}
