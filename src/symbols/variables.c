/* Names the variable, and the element or member of it, that holds an address. */
#include <dwarf.h>
#include <stdlib.h>

#include "base/text.h"
#include "symbols/image.h"

enum { DWARF_RBP = 6, DWARF_RSP = 7, DEPTH_LIMIT = 64, RANK_LIMIT = 16 };

/* One frame of the guest. Addresses are the guest's; 0 if unknown. */
struct activation {
    struct object *object;
    uint64_t pc; /* in the file */
    guest_addr frame_address, frame_base;
};

static bool type_of(Dwarf_Die *die, Dwarf_Die *type, Dwarf_Word *size)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) &&
           !dwarf_peel_type(type, type) && !dwarf_aggregate_size(type, size);
}

/* Each of these two narrows `*type` and `*offset` to the part that holds the offset, and extends the path. */
static bool enter_array(Dwarf_Die *type, size_t *offset, struct text *path)
{
    uint64_t counts[RANK_LIMIT];
    size_t rank = 0;
    FOR_EACH_CHILD (range, type) {
        if (dwarf_tag(&range) == DW_TAG_subrange_type && rank < RANK_LIMIT)
            counts[rank++] = die_number(&range, DW_AT_count, die_number(&range, DW_AT_upper_bound, 0) + 1);
    }
    Dwarf_Word size;
    if (!type_of(type, type, &size) || !size)
        return false;
    for (size_t i = 0; i < rank; i++) {
        uint64_t stride = size;
        for (size_t inner = i + 1; inner < rank; inner++)
            stride *= counts[inner];
        if (!stride)
            return false;
        text_format(path, "[%lu]", *offset / stride);
        *offset %= stride;
    }
    return true;
}

static bool enter_structure(Dwarf_Die *type, size_t *offset, struct text *path)
{
    FOR_EACH_CHILD (member, type) {
        Dwarf_Die inner;
        Dwarf_Word size;
        uint64_t start = die_number(&member, DW_AT_data_member_location, UINT64_MAX);
        if (start > *offset || !type_of(&member, &inner, &size) || *offset - start >= size)
            continue;
        if (die_string(&member, DW_AT_name))
            text_format(path, ".%s", die_string(&member, DW_AT_name));
        *offset -= start;
        *type = inner;
        return true;
    }
    return false;
}

/* The value that a register had, if the frame's address was reckoned from it. Else 0. */
static guest_addr register_value(const struct activation *frame, unsigned number)
{
    Dwarf_CFI *rules = dwarf_getcfi_elf(frame->object->image->elf);
    Dwarf_Frame *row = NULL;
    Dwarf_Op *rule;
    size_t length;
    guest_addr value = 0;
    if (rules && !dwarf_cfi_addrframe(rules, frame->pc, &row) && !dwarf_frame_cfa(row, &rule, &length) &&
        length == 1 && rule->atom == DW_OP_bregx && rule->number == number)
        value = frame->frame_address - rule->number2;
    free(row);
    dwarf_cfi_end(rules);
    return value;
}

/* Evaluates the forms of location that put a whole variable in memory. 0 for any other. */
static guest_addr locate(const struct activation *frame, Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute, indexed;
    Dwarf_Op *operation;
    size_t length;
    Dwarf_Addr address;
    if (!dwarf_attr(die, name, &attribute) ||
        dwarf_getlocation_addr(&attribute, frame->pc, &operation, &length, 1) != 1 || length != 1)
        return 0;
    switch (operation->atom) {
    case DW_OP_addr:
        return frame->object->bias + operation->number;
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        if (dwarf_getlocation_attr(&attribute, operation, &indexed) || dwarf_formaddr(&indexed, &address))
            return 0;
        return frame->object->bias + address;
    case DW_OP_call_frame_cfa:
        return frame->frame_address;
    case DW_OP_fbreg:
        return frame->frame_base ? frame->frame_base + operation->number : 0;
    case DW_OP_reg0 + DWARF_RBP:
    case DW_OP_reg0 + DWARF_RSP:
        return name == DW_AT_frame_base ? register_value(frame, operation->atom - DW_OP_reg0) : 0;
    case DW_OP_breg0 + DWARF_RBP:
    case DW_OP_breg0 + DWARF_RSP:
        address = frame->frame_address ? register_value(frame, operation->atom - DW_OP_breg0) : 0;
        return address ? address + operation->number : 0;
    default:
        return 0;
    }
}

static bool try_variable(const struct activation *frame, Dwarf_Die *die, guest_addr address,
                         struct variable *found)
{
    int tag = dwarf_tag(die);
    guest_addr start =
        tag == DW_TAG_variable || tag == DW_TAG_formal_parameter ? locate(frame, die, DW_AT_location) : 0;
    Dwarf_Die type;
    Dwarf_Word size;
    if (!start || start > address || !type_of(die, &type, &size) || address - start >= size ||
        !die_string(die, DW_AT_name))
        return false;
    const char *file = die_file(die, DW_AT_decl_file);
    *found = (struct variable){.offset = address - start,
                               .file = file ? base_name(file) : NULL,
                               .line = die_number(die, DW_AT_decl_line, 0)};
    struct text path = {0};
    text_add(&path, die_string(die, DW_AT_name));
    size_t name_length = path.length;
    for (int depth = 0; depth < DEPTH_LIMIT; depth++) {
        tag = dwarf_tag(&type);
        bool is_structure = tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
        if (!(tag == DW_TAG_array_type ? enter_array(&type, &found->offset, &path)
                                       : is_structure && enter_structure(&type, &found->offset, &path)))
            break;
    }
    found->path = path.chars;
    found->is_whole = path.length == name_length;
    return true;
}

/* Looks among the entry's children, and down to `depth` more levels. */
static bool search(const struct activation *frame, Dwarf_Die *parent, int depth, guest_addr address,
                   struct variable *found)
{
    FOR_EACH_CHILD (child, parent) {
        int tag = dwarf_tag(&child);
        bool is_scope = tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
                        tag == DW_TAG_lexical_block;
        if (is_scope ? depth && search(frame, &child, depth - 1, address, found)
                     : try_variable(frame, &child, address, found))
            return true;
    }
    return false;
}

bool symbols_find_global(guest_addr address, struct variable *found)
{
    struct activation frame = {.object = symbols_object_at(address)};
    if (!frame.object)
        return false;
    struct image *image = frame.object->image;
    bool is_found = false;
    symbols_lock();
    Dwarf_Die header;
    if (image_is_intact(image) && image_read_units(image))
        for (Dwarf_CU *at = NULL;
             !is_found && !dwarf_get_units(image->dwarf, at, &at, NULL, NULL, &header, NULL);) {
            if (!header.addr)
                continue;
            Dwarf_Die contents = unit_contents(&header);
            is_found = search(&frame, &contents, DEPTH_LIMIT, address, found);
        }
    symbols_unlock();
    return is_found;
}

bool symbols_find_local(guest_addr address, code_ref pc, guest_addr frame_address, struct variable *found)
{
    struct activation frame = {.object = object_of(pc), .frame_address = frame_address};
    if (!frame.object)
        return false;
    frame.pc = code_ref_address(pc) - frame.object->bias;
    bool is_found = false;
    symbols_lock();
    scope_list scopes = image_is_intact(frame.object->image) ? image_scopes_at(frame.object->image, frame.pc)
                                                             : (scope_list){0};
    if (scopes.count)
        frame.frame_base = locate(&frame, &scopes.items[0], DW_AT_frame_base);
    for (size_t i = scopes.count; i-- > 0 && !is_found;)
        is_found = search(&frame, &scopes.items[i], 0, address, found);
    symbols_unlock();
    free(scopes.items);
    return is_found;
}
