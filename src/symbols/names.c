/* The names that symbol tables give to addresses. */
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "symbols/image.h"

static void add_symbols(struct image *image, const struct symbol_table *table)
{
    for (const Elf64_Sym *symbol = table->symbols; symbol < table->symbols + table->count; symbol++) {
        int type = ELF64_ST_TYPE(symbol->st_info);
        span_list *list = type == STT_FUNC || type == STT_GNU_IFUNC ? &image->functions
                          : type == STT_OBJECT                      ? &image->data
                                                                    : NULL;
        const char *name = defined_symbol_name(table, symbol);
        if (list && name && symbol->st_size)
            ARRAY_PUSH(list,
                       (struct span){symbol->st_value, symbol->st_value + symbol->st_size, .name = name});
    }
}

/* Which of two aliases is shown. Suppression files depend on the choice, so it is the one that Valgrind is
 * seen to make: the shortest without its version, then one with a version, then the first in the alphabet. */
static bool is_preferred(const char *name, const char *other)
{
    if (starts_with(name, "PMPI_") && !strcmp(name + 1, other))
        return true;
    if (starts_with(other, "PMPI_") && !strcmp(other + 1, name))
        return false;
    size_t length = strcspn(name, "@"), other_length = strcspn(other, "@");
    if (length != other_length)
        return length < other_length;
    if (name[length] != other[length])
        return name[length];
    return strcmp(name, other) < 0;
}

static void merge_aliases(span_list *list)
{
    spans_sort(list);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct span *span = &list->items[i], *last = &list->items[kept - (kept > 0)];
        if (!kept || last->start != span->start || last->end != span->end)
            list->items[kept++] = *span;
        else if (is_preferred(span->name, last->name))
            last->name = span->name;
    }
    list->count = kept;
}

static void read_names(struct image *image)
{
    if (image->has_names)
        return;
    image->has_names = true;
    for (size_t i = 0; i < COUNT_OF(image->own_tables); i++)
        add_symbols(image, &image->own_tables[i]);
    struct symbol_table separate = find_symbol_table(image_debug_file(image), SHT_SYMTAB);
    if (!separate.count)
        separate = find_symbol_table(image_unpack_names(image), SHT_SYMTAB);
    add_symbols(image, &separate);
    merge_aliases(&image->functions);
    merge_aliases(&image->data);
}

const struct span *image_function_at(struct image *image, uint64_t address)
{
    read_names(image);
    return spans_find(&image->functions, address);
}

const struct span *image_data_at(struct image *image, uint64_t address)
{
    read_names(image);
    return spans_find(&image->data, address);
}

const char *demangle(const char *name)
{
    if (name[0] != '_' || !name[1] || !strchr("ZRD", name[1]))
        return name;
    char *unversioned = format_string("%.*s", (int)strcspn(name, "@"), name);
    char *plain =
        cplus_demangle(unversioned, DMGL_PARAMS | DMGL_ANSI | (name[1] == 'D' ? DMGL_DLANG : DMGL_AUTO));
    free(unversioned);
    return plain ? plain : name;
}
