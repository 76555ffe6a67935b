#include "runtimes/go/go.h"

#include "runtimes/runtime.h"

/* The head of the pclntab, since Go 1.18. */
struct table_header {
    uint32_t magic;
    uint8_t padding[2], instruction_bytes, pointer_bytes;
    uint64_t function_count, file_count, text_start;
    uint64_t names_at, units_at, files_at, lines_at, functions_at;
};

/* One more follows the last function's, for its end. */
struct table_entry {
    uint32_t text_offset, record_at;
};

static bool is_table(const struct table_header *header, size_t size)
{
    return (header->magic & ~1U) == 0xfffffff0 && header->instruction_bytes == 1 &&
           header->pointer_bytes == 8 && header->names_at < size && header->functions_at < size &&
           header->function_count < (size - header->functions_at) / sizeof(struct table_entry);
}

/* An external linker merges the table into a section of its own choosing. */
static struct section find_table(const struct object *object)
{
    static const char *const names[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        for (struct section rest = object_section(object, names[i]);
             rest.bytes && rest.size >= sizeof(struct table_header); rest.bytes += 8, rest.size -= 8)
            if (is_table((const struct table_header *)rest.bytes, rest.size))
                return rest;
    return (struct section){0};
}

/* Go's own part of the text, without the C code of cgo. */
static struct section go_text(const struct object *object)
{
    struct section text = object_section(object, ".text");
    guest_addr start = object_symbol(object, "runtime.text"), end = object_symbol(object, "runtime.etext");
    if (start && end > start)
        return (struct section){.address = start, .size = end - start};
    struct section table = find_table(object);
    const struct table_header *header = (const struct table_header *)table.bytes;
    if (!table.size || !header->text_start)
        return text;
    const struct table_entry *entries = (const struct table_entry *)(table.bytes + header->functions_at);
    return (struct section){.address = object_bias(object) + header->text_start,
                            .size = MIN(entries[header->function_count].text_offset, text.size)};
}

static bool recognises(struct object *object)
{
    if (!object_section(object, ".go.buildinfo").size)
        return false;
    struct section text = go_text(object);
    generated_add(&(struct generated_code){
        .start = text.address, .size = text.size, .role = ROLE_MANAGED, .defines_its_memory = true});
    return true;
}

/* A nil pointer becomes a panic. */
static bool expects_fault(void)
{
    return (guest_addr)vcpu.fault.si_addr < PAGE_BYTES && vcpu.fault.si_code == SEGV_MAPERR &&
           generated_defines_its_memory(vcpu.cpu.rip);
}

const struct runtime go_runtime = {.name = "Go",
                                   .lacks_gc_trace = true,
                                   .lacks_gc_stress = true,
                                   .recognises = recognises,
                                   .expects_fault = expects_fault};
