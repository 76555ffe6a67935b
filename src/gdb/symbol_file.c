#include "gdb/symbol_file.h"

#include <dwarf.h>
#include <elf.h>
#include <stdlib.h>

#include "gdb/bytes.h"
#include "gdb/x86/unwind.h"
#include "linux/mappings.h"

enum section_number { STRINGS = 1, SYMBOLS, ABBREVIATIONS, INFO, LINES, FRAMES, FIRST_CODE_SECTION };
enum abbreviation { UNIT = 1, FUNCTION, INLINED_CALL };
enum { DWARF_VERSION = 4, FIRST_SPECIAL_OPCODE = 13 };

struct builder {
    struct text contents[FIRST_CODE_SECTION];
    ARRAY(Elf64_Shdr) code_sections;
    ARRAY(const char *) paths; /* of the unit at hand, which numbers them from 1 */
};

/* --- ELF. --- */

static uint32_t add_name(struct builder *b, const char *name)
{
    size_t at = b->contents[STRINGS].length;
    add_string(&b->contents[STRINGS], name);
    return at;
}

static struct builder begin(void)
{
    struct builder b = {0};
    add_name(&b, "");
    text_add_bytes(&b.contents[SYMBOLS], (const char *)&(Elf64_Sym){0}, sizeof(Elf64_Sym));
    return b;
}

/* By rising address. gdb disregards sections that overlap, so one never reaches over another's mapping. */
static void add_symbol(struct builder *b, const char *name, guest_addr start, size_t size)
{
    Elf64_Shdr *last = b->code_sections.count ? &b->code_sections.items[b->code_sections.count - 1] : NULL;
    struct mapping mapping;
    if (last && mapping_at(start, &mapping) && mapping.start <= last->sh_addr)
        last->sh_size = start + size - last->sh_addr;
    else if (b->code_sections.count + FIRST_CODE_SECTION < SHN_LORESERVE - 1)
        ARRAY_PUSH(&b->code_sections,
                   (Elf64_Shdr){add_name(b, ".text"), SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, start,
                                .sh_size = size, .sh_addralign = 1});
    else
        return;
    Elf64_Sym symbol = {add_name(b, name),
                        ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                        0,
                        FIRST_CODE_SECTION + b->code_sections.count - 1,
                        start,
                        size};
    text_add_bytes(&b->contents[SYMBOLS], (const char *)&symbol, sizeof symbol);
}

static void finish(struct builder *b, struct text *out)
{
    static const char *const names[] = {
        "", ".strtab", ".symtab", ".debug_abbrev", ".debug_info", ".debug_line", ".debug_frame"};
    Elf64_Shdr sections[FIRST_CODE_SECTION] = {
        [STRINGS].sh_type = SHT_STRTAB,
        [SYMBOLS] = {.sh_type = SHT_SYMTAB,
                     .sh_link = STRINGS,
                     .sh_info = 1,
                     .sh_entsize = sizeof(Elf64_Sym)},
    };
    /* gdb's `list` crashes on a .debug_info with no unit in it. */
    for (int i = STRINGS; i < FIRST_CODE_SECTION; i++)
        sections[i].sh_name = add_name(b, b->contents[i].length ? names[i] : ".empty");
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT, ELFOSABI_GNU},
        .e_type = ET_DYN,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_shoff = sizeof header,
        .e_ehsize = sizeof header,
        .e_shentsize = sizeof *sections,
        .e_shnum = FIRST_CODE_SECTION + b->code_sections.count,
        .e_shstrndx = STRINGS,
    };
    size_t offset = sizeof header + header.e_shnum * sizeof *sections;
    for (int i = STRINGS; i < FIRST_CODE_SECTION; i++) {
        sections[i].sh_type = sections[i].sh_type ? sections[i].sh_type : SHT_PROGBITS;
        sections[i].sh_offset = offset;
        offset += sections[i].sh_size = b->contents[i].length;
    }
    text_add_bytes(out, (const char *)&header, sizeof header);
    text_add_bytes(out, (const char *)sections, sizeof sections);
    for (size_t i = 0; i < b->code_sections.count; i++)
        text_add_bytes(out, (const char *)&b->code_sections.items[i], sizeof *sections);
    for (int i = STRINGS; i < FIRST_CODE_SECTION; i++) {
        if (b->contents[i].length)
            text_add_bytes(out, b->contents[i].chars, b->contents[i].length);
        text_free(&b->contents[i]);
    }
    free(b->code_sections.items);
    free(b->paths.items);
}

void symbol_file_write_interface(struct text *out, guest_addr hook, guest_addr descriptor)
{
    struct builder b = begin();
    add_symbol(&b, "__jit_debug_register_code", hook, descriptor - hook);
    add_symbol(&b, "__jit_debug_descriptor", descriptor, sizeof descriptor);
    Elf64_Sym *symbols = (Elf64_Sym *)b.contents[SYMBOLS].chars;
    symbols[2].st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT);
    b.code_sections.items[1].sh_flags = SHF_ALLOC | SHF_WRITE;
    b.code_sections.items[1].sh_name = add_name(&b, ".bss");
    finish(&b, out);
}

/* --- DWARF: a unit for each function that has lines. --- */

static void add_abbreviations(struct text *out)
{
#define NAME_AND_RANGE DW_AT_name, DW_FORM_string, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_data4
    ADD_BYTES(out, UNIT, DW_TAG_compile_unit, DW_CHILDREN_yes, NAME_AND_RANGE, DW_AT_comp_dir, DW_FORM_string,
              DW_AT_language, DW_FORM_data1, DW_AT_stmt_list, DW_FORM_sec_offset, 0, 0);
    ADD_BYTES(out, FUNCTION, DW_TAG_subprogram, DW_CHILDREN_yes, NAME_AND_RANGE, DW_AT_external,
              DW_FORM_flag_present, 0, 0);
    ADD_BYTES(out, INLINED_CALL, DW_TAG_inlined_subroutine, DW_CHILDREN_yes, NAME_AND_RANGE, DW_AT_call_file,
              DW_FORM_udata, DW_AT_call_line, DW_FORM_udata, 0, 0, 0);
}

static void add_entry(struct text *out, enum abbreviation kind, const char *name, guest_addr start,
                      size_t size)
{
    ADD_BYTES(out, kind);
    add_string(out, name);
    add_fixed(out, start, 8);
    add_fixed(out, size, 4);
}

/* 0 if the place has no file. */
static int64_t file_number(struct builder *b, const struct source_place *place)
{
    if (!place || !place->path)
        return 0;
    for (size_t i = 0; i < b->paths.count; i++)
        if (!strcmp(b->paths.items[i], place->path))
            return (int64_t)i + 1;
    ARRAY_PUSH(&b->paths, place->path);
    return (int64_t)b->paths.count;
}

/* Opens an entry for each inlined call, from the outermost. Returns how many. */
static size_t open_inlined_calls(struct builder *b, const struct source_place *place, guest_addr start,
                                 size_t size)
{
    if (!place || !place->inlined_into)
        return 0;
    size_t depth = open_inlined_calls(b, place->inlined_into, start, size);
    struct text *info = &b->contents[INFO];
    add_entry(info, INLINED_CALL, place->function, start, size);
    add_varying(info, file_number(b, place->inlined_into));
    add_varying(info, place->inlined_into->line);
    return depth + 1;
}

static void add_row(struct builder *b, struct text *program, guest_addr address,
                    const struct source_place *place, int64_t *line)
{
    int64_t file = file_number(b, place), wanted = file ? place->line : 0;
    ADD_BYTES(program, 0, 1 + sizeof address, DW_LNE_set_address);
    add_fixed(program, address, sizeof address);
    ADD_BYTES(program, DW_LNS_set_file);
    add_varying(program, MAX(file, 1));
    ADD_BYTES(program, DW_LNS_advance_line);
    add_varying(program, wanted - *line);
    ADD_BYTES(program, DW_LNS_copy);
    *line = wanted;
}

static void add_line_table(struct builder *b, const struct text *program)
{
    struct text *out = &b->contents[LINES];
    size_t table = begin_counted(out);
    add_fixed(out, DWARF_VERSION, 2);
    size_t header = begin_counted(out);
    ADD_BYTES(out, 1, 1, 1, 0, 1, FIRST_SPECIAL_OPCODE, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0);
    for (size_t i = 0; i < b->paths.count; i++) {
        add_string(out, i ? b->paths.items[i] : base_name(b->paths.items[i]));
        ADD_BYTES(out, 0, 0, 0);
    }
    ADD_BYTES(out, 0);
    end_counted(out, header);
    text_add_bytes(out, program->chars, program->length);
    end_counted(out, table);
}

static void add_unit(struct builder *b, const struct generated_code *code,
                     const struct source_place *function)
{
    struct text *info = &b->contents[INFO], program = {0};
    const char *name = base_name(function->path);
    b->paths.count = 0;
    file_number(b, function);
    size_t unit = begin_counted(info);
    ADD_BYTES(info, DWARF_VERSION, 0, 0, 0, 0, 0, sizeof(guest_addr));
    add_entry(info, UNIT, name, code->start, code->size);
    text_add_bytes(info, function->path, name - function->path);
    ADD_BYTES(info, 0, DW_LANG_C99);
    add_fixed(info, b->contents[LINES].length, 4);
    add_entry(info, FUNCTION, function->function, code->start, code->size);

    int64_t line = 1;
    if (!code->line_count || code->lines[0].offset)
        add_row(b, &program, code->start, function, &line);
    for (size_t i = 0; i < code->line_count; i++) {
        size_t start = code->lines[i].offset;
        size_t end = i + 1 < code->line_count ? MIN(code->lines[i + 1].offset, code->size) : code->size;
        if (start >= end)
            continue;
        add_row(b, &program, code->start + start, code->lines[i].place, &line);
        for (size_t open = open_inlined_calls(b, code->lines[i].place, code->start + start, end - start);
             open--;)
            ADD_BYTES(info, 0);
    }
    ADD_BYTES(&program, 0, 1 + sizeof code->start, DW_LNE_set_address);
    add_fixed(&program, code->start + code->size, sizeof code->start);
    ADD_BYTES(&program, 0, 1, DW_LNE_end_sequence);
    add_line_table(b, &program);
    text_free(&program);
    ADD_BYTES(info, 0, 0);
    end_counted(info, unit);
}

/* The first place in the real function that has a file, or else any. */
static const struct source_place *function_of(const struct generated_code *code)
{
    const struct source_place *found = code->place;
    for (size_t i = 0; i < code->line_count && !(found && found->path && found->line); i++) {
        const struct source_place *place = code->lines[i].place;
        while (place && place->inlined_into)
            place = place->inlined_into;
        found = place ? place : found;
    }
    return found;
}

static int lowest_first(const void *left, const void *right)
{
    guest_addr a = (*(const struct generated_code *const *)left)->start;
    guest_addr b = (*(const struct generated_code *const *)right)->start;
    return ORDER_OF(a, b);
}

void symbol_file_write(struct text *out, code_list *codes, const struct map *frame_sizes)
{
    struct builder b = begin();
    add_abbreviations(&b.contents[ABBREVIATIONS]);
    unwind_add_header(&b.contents[FRAMES]);
    ARRAY_SORT(codes, lowest_first);
    for (size_t i = 0; i < codes->count; i++) {
        const struct generated_code *code = codes->items[i];
        const struct source_place *function = function_of(code);
        if (function && !symbols_object_at(code->start))
            add_symbol(&b, function->function, code->start, code->size);
        if (function && function->path)
            add_unit(&b, code, function);
        unwind_add_function(&b.contents[FRAMES], code->start, code->size, frame_sizes);
    }
    for (size_t i = 0; i < frame_sizes->capacity; i++) {
        guest_addr pc = frame_sizes->slots[i].key;
        const struct generated_code *code = pc ? generated_at(pc) : NULL;
        if (pc && !code_is_named(code))
            unwind_add_function(&b.contents[FRAMES], pc, 1, frame_sizes);
    }
    finish(&b, out);
}
