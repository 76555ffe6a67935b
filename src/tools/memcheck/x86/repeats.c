/* The rules of string instructions, and of the others whose memory operands are implicit. */
#include "linux/mappings.h"
#include "tools/memcheck/x86/machine.h"

struct walk {
    guest_addr source, target; /* of the first element */
    int64_t stride;
    uint64_t count;
    unsigned size;
};

static guest_addr segment_base(const struct step *step)
{
    enum segment segment = step->form->segment;
    return segment == SEGMENT_FS ? step->cpu->fs_base : segment == SEGMENT_GS ? step->cpu->gs_base : 0;
}

static uint64_t address_bits(const struct step *step)
{
    return step->form->address.narrow ? UINT32_MAX : UINT64_MAX;
}

guest_addr implicit_address(struct step *step, enum gpr reg, bool with_segment)
{
    check_pointer(step, reg, address_bits(step));
    return (step->cpu->gpr[reg] & address_bits(step)) + (with_segment ? segment_base(step) : 0);
}

/* Cuts the walk short where it will fault. A count may be as good as endless. */
static void stop_at_fault(struct walk *walk, guest_addr first, int protection)
{
    if (LIKELY(walk->count <= PAGE_BYTES / 8 && first < GUEST_END - PAGE_BYTES && first >= PAGE_BYTES))
        return;
    uint64_t bytes = MIN(walk->count, GUEST_END) * walk->size, reached = 0;
    if (walk->stride > 0) {
        reached = mapped_length(first, bytes, protection);
    } else {
        guest_addr end = first + walk->size;
        for (struct mapping mapping;
             reached < bytes && mapping_at(end - reached - 1, &mapping) && (mapping.protection & protection);)
            reached = end - mapping.start;
    }
    walk->count = MIN(walk->count, reached >> __builtin_ctz(walk->size));
}

static guest_addr lowest(const struct walk *walk, guest_addr first)
{
    return walk->stride > 0 ? first : first - (walk->count - 1) * walk->size;
}

static void copy_elements(struct step *step, struct walk *walk)
{
    stop_at_fault(walk, walk->source, PROT_READ);
    stop_at_fault(walk, walk->target, PROT_WRITE);
    size_t length = walk->count * walk->size;
    guest_addr from = lowest(walk, walk->source), to = lowest(walk, walk->target);
    if (shadow_first_nonzero(from, length) == length && shadow_first_nonzero(to, length) == length)
        return;
    check_range(step, from, length, walk->size, false);
    check_range(step, to, length, walk->size, true);

    /* A copy that runs into its own output repeats it. */
    size_t lead = walk->stride > 0 ? to - from : from - to;
    size_t piece = lead && lead < length ? MAX(lead - lead % walk->size, walk->size) : length;
    for (size_t done = 0; done < length; done += piece) {
        piece = MIN(piece, length - done);
        size_t at = walk->stride > 0 ? done : length - done - piece;
        shadow_move(to + at, from + at, piece);
    }
}

static void store_elements(struct step *step, struct walk *walk)
{
    stop_at_fault(walk, walk->target, PROT_WRITE);
    uint64_t undefined = get_gpr(step, RAX, 0, walk->size).undefined;
    size_t length = walk->count * walk->size;
    guest_addr to = lowest(walk, walk->target);
    if (undefined) {
        for (size_t at = 0; at < length; at += walk->size)
            store_word_undefined(step, to + at, walk->size, undefined);
    } else if (shadow_first_nonzero(to, length) < length) {
        check_range(step, to, length, walk->size, true);
        shadow_define_accessible(to, length);
    }
}

static void load_elements(struct step *step, struct walk *walk)
{
    stop_at_fault(walk, walk->source, PROT_READ);
    for (uint64_t i = 0; i < walk->count; i++) {
        step->origin = 0;
        put_gpr(step, RAX, 0, walk->size,
                load_word_undefined(step, walk->source + i * walk->stride, walk->size));
    }
}

static bool load_element(struct step *step, guest_addr address, unsigned size, struct bits *element)
{
    *element = known(0);
    if (!load_value(step, address, size, (uint8_t *)&element->value))
        return false;
    element->undefined = load_word_undefined(step, address, size);
    return true;
}

static bool repeats_while_equal(const struct x86_insn *insn)
{
    int at = insn->form->prefix_bytes - 1;
    while (at > 0 && (insn->bytes[at] | 1) != 0xf3)
        at--;
    return insn->bytes[at] == 0xf3;
}

static void compare_elements(struct step *step, const struct walk *walk, bool scans)
{
    bool while_equal = step->form->repeated && repeats_while_equal(step->insn), reported = false;
    for (uint64_t i = 0; i < walk->count; i++) {
        step->origin = 0;
        struct bits a = scans ? get_gpr(step, RAX, 0, walk->size) : known(0), b;
        if ((!scans && !load_element(step, walk->source + i * walk->stride, walk->size, &a)) ||
            !load_element(step, walk->target + i * walk->stride, walk->size, &b))
            return;
        struct bits equal = put_comparison(step, a, b, walk->size);
        if (equal.undefined && i + 1 < walk->count && !reported) {
            report_condition(step, step->origin);
            reported = true;
        }
        if (reported)
            put_flags(step, 0);
        if ((bool)equal.value != while_equal)
            return;
    }
}

void rule_string(struct step *step)
{
    enum operation operation = step->plan->row.operation;
    struct walk walk = {.size = step->plan->row.element, .count = 1};
    walk.stride = step->cpu->rflags & FLAG_DF ? -(int64_t)walk.size : walk.size;
    if (step->form->repeated) {
        if (step->shadow->gpr[RCX] & address_bits(step))
            report_condition(step, step->shadow->gpr_origin[RCX]);
        step->shadow->gpr[RCX] = 0;
        walk.count = step->cpu->gpr[RCX] & address_bits(step);
    }
    if (!walk.count)
        return;
    if (operation != OP_STORE && operation != OP_SCAN)
        walk.source = implicit_address(step, RSI, true);
    if (operation != OP_LOAD)
        walk.target = implicit_address(step, RDI, false);

    if (operation == OP_COPY)
        copy_elements(step, &walk);
    else if (operation == OP_STORE)
        store_elements(step, &walk);
    else if (operation == OP_LOAD)
        load_elements(step, &walk);
    else
        compare_elements(step, &walk, operation == OP_SCAN);
}

void rule_table_lookup(struct step *step)
{
    check_pointer(step, RAX, 0xff);
    guest_addr address = implicit_address(step, RBX, true) + (step->cpu->gpr[RAX] & 0xff);
    put_gpr(step, RAX, 0, 1, load_word_undefined(step, address, 1));
}

/* movdir64b and clzero. */
void rule_line_store(struct step *step)
{
    union wide undefined = {0};
    bool copies = step->plan->row.operation == OP_COPY;
    guest_addr target = implicit_address(step, step->form->operands[0].reg, false);
    if (copies)
        get_wide_undefined(step, 1, &undefined);
    store_undefined(step, align_down(target, sizeof undefined), sizeof undefined, undefined.bytes);
}
