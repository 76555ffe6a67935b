/* Reads the ELF objects that JITs make for debuggers. Their sections have the addresses of the real code. */
#include <stdlib.h>
#include <string.h>

#include "symbols/image.h"

struct row {
    guest_addr address;
    size_t order;
    const char *path;
    int line;
};
typedef ARRAY(struct row) row_list;

static guest_addr symbol_address(Elf *elf, const Elf64_Sym *symbol)
{
    const Elf64_Shdr *section = elf64_getshdr(elf_getscn(elf, symbol->st_shndx));
    bool is_relative = section && elf64_getehdr(elf)->e_type == ET_REL;
    return symbol->st_value + (is_relative ? section->sh_addr : 0);
}

static void relocate(Elf *elf, const struct symbol_table *symbols, const Elf_Data *entries, Elf_Data *target)
{
    const Elf64_Rela *entry = entries->d_buf;
    for (size_t rest = entries->d_size / sizeof *entry; rest--; entry++) {
        unsigned type = ELF64_R_TYPE(entry->r_info);
        size_t width = type == R_X86_64_64 ? 8 : type == R_X86_64_32 ? 4 : 0;
        if (ELF64_R_SYM(entry->r_info) >= symbols->count || entry->r_offset > target->d_size ||
            width > target->d_size - entry->r_offset)
            continue;
        uint64_t value = symbol_address(elf, &symbols->symbols[ELF64_R_SYM(entry->r_info)]) + entry->r_addend;
        memcpy((char *)target->d_buf + entry->r_offset, &value, width);
    }
}

static void relocate_debug_sections(Elf *elf, const struct symbol_table *symbols)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        Elf_Scn *target = header && header->sh_type == SHT_RELA ? elf_getscn(elf, header->sh_info) : NULL;
        if (!elf64_getshdr(target) || elf64_getshdr(target)->sh_flags & SHF_ALLOC)
            continue;
        Elf_Data *entries = elf_getdata(section, NULL), *data = elf_getdata(target, NULL);
        if (entries && entries->d_buf && data && data->d_buf)
            relocate(elf, symbols, entries, data);
    }
}

static int compare_rows(const void *first, const void *second)
{
    const struct row *a = first, *b = second;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static row_list read_rows(Dwarf *dwarf)
{
    row_list rows = {0};
    Dwarf_Lines *lines;
    size_t count;
    Dwarf_CU *unit = NULL;
    for (Dwarf_Off at = 0; dwarf && !dwarf_next_lines(dwarf, at, &at, &unit, NULL, NULL, &lines, &count);)
        for (size_t i = 0; i < count; i++) {
            Dwarf_Line *line = dwarf_onesrcline(lines, i);
            struct row row = {.order = rows.count, .path = dwarf_linesrc(line, NULL, NULL)};
            bool ends;
            if (row.path && !dwarf_lineaddr(line, &row.address) && !dwarf_lineno(line, &row.line) &&
                !dwarf_lineendsequence(line, &ends) && !ends)
                ARRAY_PUSH(&rows, row);
        }
    ARRAY_SORT(&rows, compare_rows);
    return rows;
}

static void visit_function(const char *name, guest_addr start, size_t size, const row_list *rows,
                           code_visitor *visit)
{
    size_t first = FIRST_WHERE(i, rows->count, rows->items[i].address >= start);
    const char *shown = demangle(name);
    ARRAY(struct code_line) lines = {0};
    for (size_t i = first; i < rows->count && rows->items[i].address - start < size; i++) {
        const struct row *row = &rows->items[i];
        struct source_place place = {.function = shown, .path = row->path, .line = row->line};
        ARRAY_PUSH(&lines, (struct code_line){row->address - start, place_intern(place)});
    }
    visit(start, size, place_intern((struct source_place){.function = shown}), lines.items, lines.count);
    free(lines.items);
    if (shown != name)
        free((char *)shown);
}

void read_jit_elf(char *bytes, size_t size, code_visitor *visit)
{
    Elf *elf = elf_memory(bytes, size);
    struct symbol_table symbols =
        elf64_getehdr(elf) ? find_symbol_table(elf, SHT_SYMTAB) : (struct symbol_table){0};
    if (symbols.count)
        relocate_debug_sections(elf, &symbols);
    Dwarf *dwarf = symbols.count ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    row_list rows = read_rows(dwarf);
    for (size_t i = 0; i < symbols.count; i++) {
        const Elf64_Sym *symbol = &symbols.symbols[i];
        const char *name = defined_symbol_name(&symbols, symbol);
        if (name && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            visit_function(name, symbol_address(elf, symbol), symbol->st_size, &rows, visit);
    }
    free(rows.items);
    dwarf_end(dwarf);
    elf_end(elf);
}
