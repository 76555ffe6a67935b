/* Source positions and inlined calls, from DWARF. Units are found by their own ranges, since compilers often
 * leave out .debug_aranges, and a unit's entries are read only when one of its addresses is described. */
#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/options.h"
#include "base/text.h"
#include "symbols/image.h"

/* Entries nest deeper than this only in a damaged file. */
enum { NESTING_LIMIT = 200 };

const char *die_string(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    return dwarf_formstring(dwarf_attr_integrate(die, attribute, &found));
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t absent)
{
    Dwarf_Attribute found;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &value) ? absent : value;
}

const char *die_file(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Word index;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &index) ||
        !dwarf_cu_die(found.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL))
        return NULL;
    return dwarf_filesrc(files, index, NULL, NULL);
}

static void add_ranges(span_list *spans, Dwarf_Die *die, struct span span)
{
    Dwarf_Addr base;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &span.start, &span.end)) > 0;)
        if (span.start > 1 && span.start < span.end) /* the linker puts discarded code at 0 or 1 */
            ARRAY_PUSH(spans, span);
}

bool image_read_units(struct image *image)
{
    if (image->has_units)
        return image->dwarf;
    image->has_units = true;
    if (!image_open_dwarf(image))
        return false;
    Dwarf_Die header;
    for (Dwarf_CU *at = NULL; !dwarf_get_units(image->dwarf, at, &at, NULL, NULL, &header, NULL);) {
        if (!header.addr)
            continue;
        struct unit *unit = allocate(sizeof *unit);
        unit->header = header;
        size_t before = image->units.count;
        add_ranges(&image->units, &header, (struct span){.unit = unit});
        if (image->units.count == before)
            free(unit);
    }
    spans_sort(&image->units);
    return true;
}

static void index_functions(struct unit *unit, Dwarf_Die *parent, int depth)
{
    FOR_EACH_CHILD (child, parent) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram)
            add_ranges(&unit->functions, &child, (struct span){.offset = dwarf_dieoffset(&child)});
        /* Lambdas, methods and nested functions are defined inside these. */
        bool may_hold_functions = tag == DW_TAG_subprogram || tag == DW_TAG_namespace ||
                                  tag == DW_TAG_module || tag == DW_TAG_structure_type ||
                                  tag == DW_TAG_class_type || tag == DW_TAG_union_type ||
                                  tag == DW_TAG_enumeration_type || tag == DW_TAG_lexical_block;
        if (may_hold_functions && depth < NESTING_LIMIT)
            index_functions(unit, &child, depth + 1);
    }
}

static struct unit *unit_at(struct image *image, uint64_t address)
{
    const struct span *span = image_read_units(image) ? spans_find(&image->units, address) : NULL;
    return span ? span->unit : NULL;
}

/* Adds the scopes inside `parent` that hold the address, and says whether there were any. */
static bool add_inner_scopes(scope_list *scopes, Dwarf_Die *parent, uint64_t address, int depth)
{
    FOR_EACH_CHILD (child, parent) {
        int tag = dwarf_tag(&child);
        if (depth >= NESTING_LIMIT || (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block &&
                                       tag != DW_TAG_try_block && tag != DW_TAG_catch_block))
            continue;
        if (dwarf_haspc(&child, address) > 0) {
            ARRAY_PUSH(scopes, child);
            add_inner_scopes(scopes, &child, address, depth + 1);
            return true;
        }
        /* A block's ranges do not always cover the calls inlined within it. */
        if (tag != DW_TAG_inlined_subroutine && add_inner_scopes(scopes, &child, address, depth + 1))
            return true;
    }
    return false;
}

scope_list image_scopes_at(struct image *image, uint64_t address)
{
    scope_list scopes = {0};
    struct unit *unit = unit_at(image, address);
    if (!unit)
        return scopes;
    if (!unit->is_indexed) {
        unit->is_indexed = true;
        unit->contents = unit_contents(&unit->header);
        index_functions(unit, &unit->contents, 0);
        spans_sort(&unit->functions);
    }
    const struct span *span = spans_find(&unit->functions, address);
    Dwarf_Die function;
    if (span && dwarf_offdie(dwarf_cu_getdwarf(unit->contents.cu), span->offset, &function)) {
        ARRAY_PUSH(&scopes, function);
        add_inner_scopes(&scopes, &function, address, 0);
    }
    return scopes;
}

/* gcc lists its options, of which the last -O counts. clang describes calls only where it optimises. */
bool image_is_unoptimised_at(struct image *image, uint64_t address)
{
    scope_list scopes = image_scopes_at(image, address);
    if (!scopes.count)
        return false;
    Dwarf_Die function = scopes.items[0];
    free(scopes.items);
    struct unit *unit = unit_at(image, address);
    const char *producer = die_string(&unit->contents, DW_AT_producer), *level = " -O0";
    if (!producer)
        return false;
    if (strstr(producer, "clang version"))
        return dwarf_hasattr(&function, DW_AT_frame_base) &&
               !dwarf_hasattr(&function, DW_AT_call_all_calls) &&
               !dwarf_hasattr(&function, DW_AT_GNU_all_call_sites);
    for (const char *option = producer; (option = strstr(option, " -O")); option++)
        level = option;
    return starts_with(producer, "GNU ") && strstr(producer, " -g") && starts_with(level, " -O0");
}

/* Where the file's own entry starts in `path`. libdw joins it to its directory, and clang and rustc write
 * entries such as "core/src/ptr/mod.rs", which say more than a base name. */
static const char *entry_in(struct unit *unit, const char *path)
{
    Dwarf_Files *files;
    const char *const *directories;
    size_t count, longest = 0;
    if (dwarf_getsrcfiles(&unit->header, &files, NULL) || dwarf_getsrcdirs(files, &directories, &count))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        size_t length = directories[i] ? strlen(directories[i]) : 0;
        if (length > longest && starts_with(path, directories[i]) && path[length] == '/')
            longest = length;
    }
    return longest ? path + longest + 1 : base_name(path);
}

struct source_file {
    const char *directory, *name;
};

/* `path` is libdw's own string, so its address identifies it. */
static const struct source_file *source_file_of(struct unit *unit, const char *path)
{
    static struct map files;
    struct source_file *file = (struct source_file *)map_get(&files, (uint64_t)path);
    if (file)
        return file;
    file = allocate(sizeof *file);
    map_put(&files, (uint64_t)path, (uint64_t)file);
    file->name = entry_in(unit, path);
    const char *base = *path == '/' ? NULL : die_string(&unit->header, DW_AT_comp_dir);
    int length = (int)(file->name - path);
    length -= length > 1;
    if (base && !starts_with(path, base))
        file->directory = format_string("%s%s%.*s", base, length ? "/" : "", length, path);
    else if (length)
        file->directory = format_string("%.*s", length, path);
    return file;
}

static void set_position(struct frame *frame, struct unit *unit, const char *path, unsigned line)
{
    const struct source_file *file = path ? source_file_of(unit, path) : &(struct source_file){0};
    frame->file = file->name;
    frame->directory = file->directory;
    frame->line = path ? line : 0;
}

static bool is_fortran(struct unit *unit)
{
    int language = dwarf_srclang(&unit->header);
    return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 || language == DW_LANG_Fortran95 ||
           language == DW_LANG_Fortran03 || language == DW_LANG_Fortran08;
}

/* As gdb gives it: behind the module and the procedure that contain it. `otherwise` if it has none. */
static const char *fortran_name(Dwarf_Die procedure, const char *otherwise)
{
    const char *name = die_string(&procedure, DW_AT_name);
    if (!name)
        return otherwise;
    Dwarf_Attribute origin;
    for (int i = 0; i < NESTING_LIMIT && dwarf_attr(&procedure, DW_AT_abstract_origin, &origin); i++)
        dwarf_formref_die(&origin, &procedure);
    Dwarf_Die *scopes = NULL;
    struct text whole = {0};
    for (int i = dwarf_getscopes_die(&procedure, &scopes) - 1; i > 0; i--) {
        int tag = dwarf_tag(&scopes[i]);
        const char *outer = die_string(&scopes[i], DW_AT_name);
        if (outer && (tag == DW_TAG_module || tag == DW_TAG_subprogram))
            text_format(&whole, "%s::", outer);
    }
    free(scopes);
    text_add(&whole, name);
    return whole.chars;
}

void image_set_position(struct image *image, uint64_t address, struct frame *frame)
{
    struct unit *unit = unit_at(image, address);
    Dwarf_Line *row = unit ? dwarf_getsrc_die(&unit->header, address) : NULL;
    int line;
    if (row && !dwarf_lineno(row, &line))
        set_position(frame, unit, dwarf_linesrc(row, NULL, NULL), line);
}

void image_add_frames(struct image *image, uint64_t address, const struct frame *real, frame_list *frames)
{
    struct frame frame = *real;
    image_set_position(image, address, &frame);
    struct unit *unit = unit_at(image, address);
    bool has_fortran_names = unit && options.demangle && is_fortran(unit);
    scope_list scopes = has_fortran_names || (unit && options.read_inline_info)
                            ? image_scopes_at(image, address)
                            : (scope_list){0};
    for (size_t i = options.read_inline_info ? scopes.count : 0; i-- > 0;) {
        Dwarf_Die *call = &scopes.items[i];
        if (dwarf_tag(call) != DW_TAG_inlined_subroutine)
            continue;
        struct frame inlined = frame;
        const char *name = die_string(call, DW_AT_name);
        inlined.function = inlined.linkage_name = name ? name : UNKNOWN_INLINED_FUNCTION;
        if (has_fortran_names)
            inlined.function = fortran_name(*call, inlined.function);
        inlined.is_inlined = true;
        ARRAY_PUSH(frames, inlined);
        set_position(&frame, unit, die_file(call, DW_AT_call_file), die_number(call, DW_AT_call_line, 0));
    }
    if (has_fortran_names && scopes.count)
        frame.function = fortran_name(scopes.items[0], frame.function);
    free(scopes.items);
    ARRAY_PUSH(frames, frame);
}
