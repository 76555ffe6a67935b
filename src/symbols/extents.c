/* Where functions begin and end, whether or not they have symbols. */
#include <dwarf.h>

#include "base/options.h"
#include "symbols/image.h"

enum { FUNCTION_ALIGNMENT = 16 };

/* Narrows the span around `address` so that it does not reach across `edge`. */
static void cut_at(struct span *span, uint64_t address, uint64_t edge)
{
    if (edge <= address)
        span->start = MAX(span->start, edge);
    else
        span->end = MIN(span->end, edge);
}

/* Returns the end of the symbol before, or 0. */
static uint64_t cut_at_symbols(struct span *span, uint64_t address, const span_list *functions)
{
    size_t low = FIRST_WHERE(i, functions->count, functions->items[i].start > address);
    if (low < functions->count)
        cut_at(span, address, functions->items[low].start);
    uint64_t before = low ? functions->items[low - 1].reach : 0;
    cut_at(span, address, before);
    return before;
}

/* .eh_frame_hdr, as every linker writes it. */
struct unwind_index {
    uint8_t version, pointer_encoding, count_encoding, table_encoding;
    int32_t pointer;
    uint32_t count;
    struct {
        int32_t start, entry;
    } table[];
};

static void cut_at_unwind_entries(struct span *span, uint64_t address, const struct image *image,
                                  const Elf64_Phdr *segment)
{
    if (segment->p_offset > image->size || image->size - segment->p_offset < sizeof(struct unwind_index))
        return;
    const struct unwind_index *index = (const void *)(image->bytes + segment->p_offset);
    if (index->count_encoding != DW_EH_PE_udata4 ||
        index->table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        index->count > (image->size - segment->p_offset - sizeof *index) / sizeof *index->table)
        return;
    for (size_t low = 0, high = index->count; low < high;) {
        size_t middle = (low + high) / 2;
        uint64_t start = segment->p_vaddr + index->table[middle].start;
        cut_at(span, address, start);
        if (start <= address)
            low = middle + 1;
        else
            high = middle;
    }
}

static struct span unnamed_span(struct image *image, uint64_t address, struct span span, bool *is_plt)
{
    const Elf64_Shdr *plt = elf64_getshdr(find_section(image->elf, ".plt"));
    if (plt) {
        cut_at(&span, address, plt->sh_addr);
        cut_at(&span, address, plt->sh_addr + plt->sh_size);
        *is_plt = address - plt->sh_addr < plt->sh_size;
    }
    if (*is_plt)
        return span;
    uint64_t symbol_end = cut_at_symbols(&span, address, &image->functions);
    for (const Elf64_Phdr *segment = image->segments; segment < image->segments + image->segment_count;
         segment++) {
        if (segment->p_type == PT_GNU_EH_FRAME)
            cut_at_unwind_entries(&span, address, image, segment);
        else if (segment->p_type == PT_LOAD)
            cut_at(&span, address, segment->p_vaddr);
    }
    /* What lies between the end of a symbol and an aligned address is padding. */
    if (symbol_end == span.start)
        cut_at(&span, address, align_up(span.start, FUNCTION_ALIGNMENT));
    return span;
}

struct function_extent symbols_function_at(struct object *object, guest_addr pc)
{
    uint64_t address = pc - object->bias;
    struct span span = {.start = object->start - object->bias, .end = object->end - object->bias};
    bool is_plt = false;
    symbols_lock();
    if (image_is_intact(object->image)) {
        const struct span *symbol = image_function_at(object->image, address);
        span = symbol ? *symbol : unnamed_span(object->image, address, span, &is_plt);
    }
    symbols_unlock();
    const char *name = span.name && options.demangle ? demangle(span.name) : span.name;
    return (struct function_extent){object->bias + span.start, object->bias + span.end, name, is_plt};
}

uint64_t object_bias(const struct object *object)
{
    return object->bias;
}
