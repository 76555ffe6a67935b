/* Which object is loaded where. Looking an address up takes no lock. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/options.h"
#include "symbols/image.h"

/* Objects beyond this many share the number 0, and their frames are named only while they are loaded. */
enum { NUMBER_LIMIT = 1 << (63 - CODE_REF_SHIFT), LOADED_LIMIT = 1 << 20 };

struct code_range {
    guest_addr start, end;
    struct object *object;
};

DEFINE_LOCK(lock, RANK_SYMBOLS)
static struct object *by_number[NUMBER_LIMIT];
static unsigned last_number;
static struct map by_bias;

/* Sorted and disjoint. `edits` is odd while they change, and a reader that sees it move tries again. */
static struct code_range *ranges;
static _Atomic size_t range_count;
static _Atomic uint64_t edits;

void symbols_lock(void)
{
    lock_take(&lock);
}

void symbols_unlock(void)
{
    lock_release(&lock);
}

/* The index of the first of `count` ranges that ends after `address`. */
static size_t first_ending_after(guest_addr address, size_t count)
{
    return FIRST_WHERE(i, count, ranges[i].end > address);
}

/* The first object with code in [start, end), or NULL. */
static struct object *first_with_code_in(guest_addr start, guest_addr end)
{
    for (;;) {
        uint64_t before = edits;
        size_t count = range_count, at = first_ending_after(start, count);
        struct object *found = at < count && ranges[at].start < end ? ranges[at].object : NULL;
        atomic_thread_fence(memory_order_acquire);
        if (LIKELY(!(before & 1) && edits == before))
            return found;
        __builtin_ia32_pause();
    }
}

code_ref symbols_ref(guest_addr pc)
{
    code_ref generated = generated_ref(pc);
    if (generated)
        return generated;
    struct object *object = first_with_code_in(pc, pc + 1);
    return object ? (code_ref)object->number << CODE_REF_SHIFT | pc : code_ref_address(pc);
}

struct object *object_of(code_ref ref)
{
    if (ref & GENERATED_REF)
        return NULL;
    return ref >> CODE_REF_SHIFT ? by_number[ref >> CODE_REF_SHIFT] : first_with_code_in(ref, ref + 1);
}

static void retire(size_t at)
{
    struct object *object = ranges[at].object;
    edits++;
    memmove(&ranges[at], &ranges[at + 1], (--range_count - at) * sizeof *ranges);
    edits++;
    object->is_loaded = false;
    image_detach(object->image);
}

/* A file that comes back to the same place is the same object, so that its stacks fold with earlier ones. */
static struct object *object_for(struct image *image, uint64_t bias)
{
    struct object *known = (struct object *)map_get(&by_bias, bias | 1);
    for (struct object *object = known; object; object = object->next_of_bias)
        if (object->image == image && object->bias == bias)
            return object;
    struct object *object = allocate(sizeof *object);
    *object = (struct object){.image = image, .next_of_bias = known, .bias = bias, .start = UINT64_MAX};
    for (const Elf64_Phdr *segment = image->segments; segment < image->segments + image->segment_count;
         segment++)
        if (segment->p_type == PT_LOAD) {
            object->start = MIN(object->start, bias + segment->p_vaddr);
            object->end = MAX(object->end, bias + segment->p_vaddr + segment->p_memsz);
        }
    if (last_number + 1 < NUMBER_LIMIT) {
        object->number = ++last_number;
        by_number[object->number] = object;
    }
    map_put(&by_bias, bias | 1, (uint64_t)object);
    return object;
}

/* Where all the image's code lies, given one mapping of it. The object is NULL if that maps no code. */
static struct code_range place(struct image *image, guest_addr start, uint64_t offset)
{
    const Elf64_Phdr *mapped = NULL;
    uint64_t low = UINT64_MAX, high = 0;
    for (const Elf64_Phdr *segment = image->segments; segment < image->segments + image->segment_count;
         segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        low = MIN(low, segment->p_vaddr);
        high = MAX(high, segment->p_vaddr + segment->p_memsz);
        if (align_down(segment->p_offset, PAGE_BYTES) <= offset &&
            offset < segment->p_offset + segment->p_filesz)
            mapped = segment;
    }
    if (!mapped)
        return (struct code_range){0};
    uint64_t bias = start - (mapped->p_vaddr - mapped->p_offset + offset);
    return (struct code_range){align_down(bias + low, PAGE_BYTES), bias + high, object_for(image, bias)};
}

static bool insert(struct code_range range, guest_addr mapped_at)
{
    if (!ranges)
        ranges = reserve_pages(0, LOADED_LIMIT * sizeof *ranges, PROT_READ | PROT_WRITE);
    size_t at = first_ending_after(mapped_at, range_count);
    if (at < range_count && ranges[at].start <= mapped_at)
        retire(at);
    /* A guest may map just a part of a file's code, between other objects. */
    if (at > 0)
        range.start = MAX(range.start, ranges[at - 1].end);
    if (at < range_count)
        range.end = MIN(range.end, ranges[at].start);
    if (range.start >= range.end || range_count == LOADED_LIMIT)
        return false;
    edits++;
    memmove(&ranges[at + 1], &ranges[at], (range_count++ - at) * sizeof *ranges);
    ranges[at] = range;
    edits++;
    return range.object->is_loaded = true;
}

struct object *symbols_load(const char *path, int fd, guest_addr start, uint64_t offset)
{
    symbols_lock();
    struct image *image = image_open(path, fd);
    struct code_range range = image ? place(image, start, offset) : (struct code_range){0};
    bool is_new = range.object && !range.object->is_loaded && insert(range, start);
    symbols_unlock();
    if (is_new && options.verbosity > 1)
        log_detail("Loaded %s at 0x%lx", path, range.object->start);
    return is_new ? range.object : NULL;
}

bool symbols_unload(guest_addr start, size_t length)
{
    generated_remove(start, length);
    if (!first_with_code_in(start, start + length))
        return false;
    bool retired = false;
    symbols_lock();
    for (size_t at = first_ending_after(start, range_count);
         at < range_count && ranges[at].end <= start + length;) {
        if (ranges[at].start < start) {
            at++;
        } else {
            retire(at);
            retired = true;
        }
    }
    symbols_unlock();
    return retired;
}

struct object *symbols_object_at(guest_addr address)
{
    struct object *found = NULL;
    symbols_lock();
    /* An object's other segments are next to its code. */
    size_t at = first_ending_after(address, range_count);
    for (size_t i = at - (at > 0); i <= at && i < range_count; i++)
        if (ranges[i].object->start <= address && address < ranges[i].object->end)
            found = ranges[i].object;
    symbols_unlock();
    return found;
}

const char *object_path(const struct object *object)
{
    return object->image->path;
}

const char *object_soname(const struct object *object)
{
    return object->image->soname;
}

bool object_soname_matches(const struct object *object, const char *pattern)
{
    return pattern_matches(pattern, *object->image->soname ? object->image->soname : "NONE");
}

bool object_has_interpreter(const struct object *object)
{
    for (size_t i = 0; i < object->image->segment_count; i++)
        if (object->image->segments[i].p_type == PT_INTERP)
            return true;
    return false;
}

bool object_imports(const struct object *object, const char *name)
{
    const struct symbol_table *table = &object->image->own_tables[0];
    size_t size = strlen(name) + 1;
    for (const Elf64_Sym *symbol = table->symbols; symbol < table->symbols + table->count; symbol++)
        if (symbol->st_shndx == SHN_UNDEF && symbol->st_name + size <= table->names_size &&
            memcmp(table->names + symbol->st_name, name, size) == 0)
            return true;
    return false;
}

guest_addr object_symbol(const struct object *object, const char *name)
{
    const struct image *image = object->image;
    for (const struct symbol_table *table = image->own_tables;
         table < image->own_tables + COUNT_OF(image->own_tables); table++)
        for (const Elf64_Sym *symbol = table->symbols; symbol < table->symbols + table->count; symbol++) {
            if (symbol->st_name >= table->names_size || table->names[symbol->st_name] != name[0])
                continue;
            const char *own = defined_symbol_name(table, symbol);
            if (own && !strcmp(own, name))
                return object->bias + symbol->st_value;
        }
    return 0;
}

guest_addr object_export_slot(const struct object *object, const char *name)
{
    const struct image *image = object->image;
    const struct symbol_table *table = &image->own_tables[0];
    for (const Elf64_Sym *symbol = table->symbols; symbol < table->symbols + table->count; symbol++) {
        const char *own = defined_symbol_name(table, symbol);
        if (!own || strcmp(own, name) != 0)
            continue;
        uint64_t offset = (uintptr_t)&symbol->st_value - (uintptr_t)image->bytes;
        for (const Elf64_Phdr *segment = image->segments; segment < image->segments + image->segment_count;
             segment++)
            if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz)
                return object->bias + segment->p_vaddr + (offset - segment->p_offset);
    }
    return 0;
}

struct section object_section(const struct object *object, const char *name)
{
    const struct image *image = object->image;
    symbols_lock();
    const Elf64_Shdr *header = elf64_getshdr(find_section(image->elf, name));
    symbols_unlock();
    if (header && header->sh_type == SHT_NOBITS)
        return (struct section){object->bias + header->sh_addr, NULL, header->sh_size};
    if (!header || header->sh_offset > image->size || header->sh_size > image->size - header->sh_offset)
        return (struct section){0};
    return (struct section){object->bias + header->sh_addr, (const uint8_t *)image->bytes + header->sh_offset,
                            header->sh_size};
}

void object_for_each_function(struct object *object, void (*visit)(const struct function_symbol *, void *),
                              void *context)
{
    const struct image *image = object->image;
    for (const struct symbol_table *table = image->own_tables;
         table < image->own_tables + COUNT_OF(image->own_tables); table++)
        for (const Elf64_Sym *symbol = table->symbols; symbol < table->symbols + table->count; symbol++) {
            int type = ELF64_ST_TYPE(symbol->st_info);
            const char *name =
                type == STT_FUNC || type == STT_GNU_IFUNC ? defined_symbol_name(table, symbol) : NULL;
            if (!name)
                continue;
            /* Only the full table has versions in its names. The visitor may keep the name. */
            const char *version = table == image->own_tables ? NULL : strchr(name, '@');
            visit(
                &(struct function_symbol){
                    .name = version ? format_string("%.*s", (int)(version - name), name) : name,
                    .address = object->bias + symbol->st_value,
                    .size = symbol->st_size,
                    .is_ifunc = type == STT_GNU_IFUNC,
                    .is_global = ELF64_ST_BIND(symbol->st_info) != STB_LOCAL,
                },
                context);
        }
}
