/* Private to this folder: the files behind the guest's objects. Unless a comment says otherwise, the caller
 * holds the symbols lock. Nothing here is ever freed. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <sys/stat.h>

#include "base/util.h"
#include "symbols/generated.h"

/* An ELF symbol table, with bounds that have been checked. */
struct symbol_table {
    const Elf64_Sym *symbols;
    size_t count;
    const char *names;
    size_t names_size;
};

/* [start, end) in a file's own addresses, and what lies there. */
struct span {
    uint64_t start, end;
    uint64_t reach; /* the greatest end of this span and those before it */
    union {
        const char *name;
        Dwarf_Off offset;
        struct unit *unit;
    };
};
typedef ARRAY(struct span) span_list;

void spans_sort(span_list *spans);
/* The span that holds `address` and starts last, or NULL. */
const struct span *spans_find(const span_list *spans, uint64_t address);

/* One ELF file, mapped whole. Every object loaded from it shares it. */
struct image {
    struct image *next;
    char *path;
    const char *soname;
    struct stat status;
    char *bytes;
    size_t size;
    bool is_copied; /* the bytes no longer depend on the file */
    Elf *elf;       /* NULL if the section headers are damaged */
    const Elf64_Phdr *segments;
    size_t segment_count;
    struct symbol_table own_tables[2];

    /* Read when first needed. */
    bool has_sought_debug_file, has_names, has_units;
    Elf *debug_elf; /* the separate file, if there is one */
    char *debug_path;
    span_list functions, data, units;
    Dwarf *dwarf;
};

struct object {
    struct image *image;
    struct object *next_of_bias; /* objects that were loaded with the same bias */
    uint64_t bias;               /* added to the file's addresses */
    guest_addr start, end;       /* of all its segments */
    unsigned number;
    bool is_loaded;
    enum code_role role;
};

void symbols_lock(void);
void symbols_unlock(void);

/* --- generated.c --- */

/* Marks a reference into the JIT code map. In place of an object's number it has its range's generation. */
#define GENERATED_REF (1UL << 63)

/* 0 unless the map has names for `pc`. Needs no lock. */
code_ref generated_ref(guest_addr pc);
/* For code that has no name. NULL outside the noted regions. */
const char *generated_region_name(guest_addr pc);
/* Says whether the map had any. */
bool generated_add_frames(code_ref ref, frame_list *frames);

/* --- image.c --- */

/* NULL unless `fd` is an x86-64 ELF object. */
struct image *image_open(const char *path, int fd);
/* The guest may now overwrite the file, as programs that reload a plug-in do. */
void image_detach(struct image *image);
/* False if the file was cut short since it was mapped, so that reading its bytes would fault. */
bool image_is_intact(const struct image *image);
/* Maps an ELF file for good. NULL on failure. Needs no lock. */
Elf *map_elf_file(const char *path);

Elf_Scn *find_section(Elf *elf, const char *name);
/* `type` is SHT_SYMTAB or SHT_DYNSYM. The table is empty if there is none. */
struct symbol_table find_symbol_table(Elf *elf, unsigned type);
/* NULL if the symbol is undefined or has no name. Needs no lock. */
const char *defined_symbol_name(const struct symbol_table *table, const Elf64_Sym *symbol);

/* --- debug_files.c --- */

/* The separate debug file, or NULL. */
Elf *image_debug_file(struct image *image);
/* Unpacks the file of function names in .gnu_debugdata, which Fedora leaves in stripped objects; or NULL. */
Elf *image_unpack_names(struct image *image);
/* Opens the image's DWARF, its own or separate. NULL if it has none. */
Dwarf *image_open_dwarf(struct image *image);
/* The entry that has the children of a unit: in its .dwo file for a skeleton. */
Dwarf_Die unit_contents(Dwarf_Die *unit);

/* --- names.c --- */

const struct span *image_function_at(struct image *image, uint64_t address);
const struct span *image_data_at(struct image *image, uint64_t address);

/* --- source.c --- */

struct unit {
    Dwarf_Die header; /* has the line table */
    Dwarf_Die contents;
    bool is_indexed;
    span_list functions;
};

typedef ARRAY(Dwarf_Die) scope_list;

/* Opens the DWARF and lists its units, once. False if there is none. */
bool image_read_units(struct image *image);
/* The scopes that hold `address`, from its function inwards. The caller frees `items`. */
scope_list image_scopes_at(struct image *image, uint64_t address);
bool image_is_unoptimised_at(struct image *image, uint64_t address);
/* Adds a copy of `real` for each call inlined at `address`, and then `real`, each with its source position.
 */
void image_add_frames(struct image *image, uint64_t address, const struct frame *real, frame_list *frames);
/* Sets the frame's file, directory and line. */
void image_set_position(struct image *image, uint64_t address, struct frame *frame);
/* An attribute of the entry, or of the one that it is an instance of. NULL or `absent` if it has none. */
const char *die_string(Dwarf_Die *die, unsigned attribute);
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t absent);
/* The path of the source file that `attribute` names, or NULL. */
const char *die_file(Dwarf_Die *die, unsigned attribute);

#define FOR_EACH_CHILD(child, parent)                                                                        \
    for (Dwarf_Die child, *more_##child = dwarf_child(parent, &child) ? NULL : &child; more_##child;         \
         more_##child = dwarf_siblingof(&child, &child) ? NULL : &child)
