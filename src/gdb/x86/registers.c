#include "gdb/x86/registers.h"

#include <stdio.h>
#include <string.h>

#include "base/options.h"
#include "gdb/stops.h"
#include "linux/mappings.h"
#include "linux/process.h"

/* Offsets in an FXSAVE image. */
enum { STATUS_AT = 2, TAGS_AT = 4, MXCSR_AT = 24, MXCSR_MASK_AT = 28, STACK_AT = 32, X87_COUNT = 8 };
enum { TAG_EMPTY = 3 };

enum place { IN_GENERAL, IN_FLAGS, IN_VECTOR, IN_MASK, IN_CPU, IN_X87, IN_TAGS, CONSTANT };
_Static_assert(IN_MASK == (int)REGISTERS_MASK, "the first places are the tool's register files");

struct register_row {
    char name[16];
    const char *feature, *type;
    enum place place;
    unsigned number, offset; /* which of its file, and where in that; a constant is its offset */
    unsigned bytes, kept_bytes;
    bool is_shadow;
};

static ARRAY(struct register_row) rows;

/* --- The table. --- */

static const char *feature;

static void add_row(const char *name, unsigned name_number, struct register_row row)
{
    const char *mark = strchrnul(name, '#');
    if (*mark)
        (void)snprintf(row.name, sizeof row.name, "%.*s%u%s", (int)(mark - name), name, name_number,
                       mark + 1);
    else
        (void)snprintf(row.name, sizeof row.name, "%s", name);
    row.feature = feature;
    row.kept_bytes = row.kept_bytes ? row.kept_bytes : row.bytes;
    ARRAY_PUSH(&rows, row);
}

static void add(const char *name, const char *type, enum place place, unsigned offset, unsigned bytes,
                unsigned kept_bytes)
{
    add_row(name, 0,
            (struct register_row){
                .type = type, .place = place, .offset = offset, .bytes = bytes, .kept_bytes = kept_bytes});
}

static void add_vectors(const char *name, const char *type, unsigned first, unsigned end, unsigned offset,
                        unsigned bytes)
{
    for (unsigned i = first; i < end; i++)
        add_row(name, i,
                (struct register_row){
                    .type = type, .place = IN_VECTOR, .number = i, .offset = offset, .bytes = bytes});
}

static void add_core(void)
{
    static const char *const names[GPR_COUNT] = {"rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp"};
    static const enum gpr numbers[] = {RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP};
    feature = "org.gnu.gdb.i386.core";
    for (unsigned i = 0; i < GPR_COUNT; i++) {
        unsigned number = names[i] ? (unsigned)numbers[i] : i;
        const char *type = number == RSP || number == RBP ? "data_ptr" : "int64";
        add_row(names[i] ? names[i] : "r#", i,
                (struct register_row){.type = type, .place = IN_GENERAL, .number = number, .bytes = 8});
    }
    add("rip", "code_ptr", IN_CPU, offsetof(struct cpu, rip), 8, 0);
    add("eflags", "status", IN_FLAGS, 0, 4, 0);
    static const char *const segments[] = {"cs", "ss", "ds", "es", "fs", "gs"};
    static const unsigned selectors[COUNT_OF(segments)] = {0x33, 0x2b};
    for (size_t i = 0; i < COUNT_OF(segments); i++)
        add(segments[i], "int32", CONSTANT, selectors[i], 4, 0);
    for (unsigned i = 0; i < X87_COUNT; i++)
        add_row("st#", i,
                (struct register_row){
                    .type = "i387_ext", .place = IN_X87, .offset = STACK_AT + 16 * i, .bytes = 10});
    static const struct {
        const char *name;
        unsigned offset, bytes;
    } controls[] = {{"fctrl", 0, 2}, {"fstat", STATUS_AT, 2}, {"ftag", TAGS_AT, 2}, {"fiseg", 12, 4},
                    {"fioff", 8, 4}, {"foseg", 20, 4},        {"fooff", 16, 4},     {"fop", 6, 2}};
    for (size_t i = 0; i < COUNT_OF(controls); i++)
        add(controls[i].name, "int", controls[i].offset == TAGS_AT ? IN_TAGS : IN_X87, controls[i].offset, 4,
            controls[i].bytes);
}

static void add_shadows(void)
{
    feature = "org.gnu.gdb.i386.vigil.shadows";
    for (size_t i = 0, count = rows.count; i < count; i++) {
        struct register_row row = rows.items[i];
        if (row.place > IN_MASK)
            continue;
        char name[sizeof row.name + 2];
        (void)snprintf(name, sizeof name, "%ss1", row.name);
        row.is_shadow = true;
        row.type = row.place == IN_VECTOR ? row.type : row.bytes == 4 ? "uint32" : "uint64";
        add_row(name, 0, row);
    }
}

static void make_rows(void)
{
    if (rows.count)
        return;
    add_core();
    feature = "org.gnu.gdb.i386.sse";
    add_vectors("xmm#", "vec128", 0, 16, 0, 16);
    add("mxcsr", "int", IN_X87, MXCSR_AT, 4, 0);
    feature = "org.gnu.gdb.i386.linux";
    add("orig_rax", "int", CONSTANT, UINT32_MAX, 8, 0);
    feature = "org.gnu.gdb.i386.segments";
    add("fs_base", "int", IN_CPU, offsetof(struct cpu, fs_base), 8, 0);
    add("gs_base", "int", IN_CPU, offsetof(struct cpu, gs_base), 8, 0);
    feature = "org.gnu.gdb.i386.avx";
    if (cpu_vector_bytes >= 32)
        add_vectors("ymm#h", "uint128", 0, 16, 16, 16);
    feature = "org.gnu.gdb.i386.avx512";
    if (cpu_vector_bytes == 64) {
        add_vectors("xmm#", "vec128", 16, VECTOR_COUNT, 0, 16);
        add_vectors("ymm#h", "uint128", 16, VECTOR_COUNT, 16, 16);
        for (unsigned i = 0; i < MASK_COUNT; i++)
            add_row("k#", i,
                    (struct register_row){.type = "uint64", .place = IN_MASK, .number = i, .bytes = 8});
        add_vectors("zmm#h", "v2ui128", 0, VECTOR_COUNT, 32, 32);
    }
    if (options.vgdb_shadow_registers && process.tool->register_shadow)
        add_shadows();
}

/* Each feature has types of its own. */
static void describe_types(struct text *xml)
{
    static const struct {
        const char *field, *type;
        unsigned count;
    } views[] = {{"v4_float", "ieee_single", 4}, {"v2_double", "ieee_double", 2}, {"v16_int8", "int8", 16},
                 {"v8_int16", "int16", 8},       {"v4_int32", "int32", 4},        {"v2_int64", "int64", 2}};
    static const char *const flags[] = {"CF", "", "PF", "", "AF", "", "ZF", "SF", "TF", "IF", "DF", "OF"};
    for (size_t i = 0; i < COUNT_OF(views); i++)
        text_format(xml, "<vector id='%s' type='%s' count='%u'/>", views[i].field, views[i].type,
                    views[i].count);
    text_add(xml, "<vector id='v2ui128' type='uint128' count='2'/><union id='vec128'>");
    for (size_t i = 0; i < COUNT_OF(views); i++)
        text_format(xml, "<field name='%s' type='%s'/>", views[i].field, views[i].field);
    text_add(xml, "<field name='uint128' type='uint128'/></union><flags id='status' size='4'>");
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (*flags[i])
            text_format(xml, "<field name='%s' start='%zu' end='%zu'/>", flags[i], i, i);
    text_add(xml, "</flags>");
}

void registers_describe(struct text *xml)
{
    make_rows();
    text_add(xml,
             "<?xml version='1.0'?><target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>");
    for (size_t i = 0; i < rows.count; i++) {
        const struct register_row *row = &rows.items[i];
        if (!i || row->feature != row[-1].feature) {
            text_format(xml, "%s<feature name='%s'>", i ? "</feature>" : "", row->feature);
            describe_types(xml);
        }
        text_format(xml, "<reg name='%s' bitsize='%u' type='%s'/>", row->name, row->bytes * 8, row->type);
    }
    text_add(xml, "</feature></target>");
}

size_t register_count(void)
{
    make_rows();
    return rows.count;
}

size_t register_bytes(size_t number)
{
    return rows.items[number].bytes;
}

bool register_is_pc(size_t number)
{
    return rows.items[number].place == IN_CPU && rows.items[number].offset == offsetof(struct cpu, rip);
}

/* --- Values. --- */

static uint8_t *shadow_bytes(struct thread *thread, const struct register_row *row)
{
    if (row->place > IN_MASK || !process.tool->register_shadow)
        return NULL;
    return (uint8_t *)process.tool->register_shadow(thread, (enum register_file)row->place, row->number) +
           row->offset;
}

static uint8_t *bytes_of(struct thread *thread, const struct register_row *row)
{
    struct cpu *cpu = &thread->vcpu->cpu;
    if (row->is_shadow)
        return shadow_bytes(thread, row);
    switch (row->place) {
    case IN_GENERAL:
        return (uint8_t *)&cpu->gpr[row->number];
    case IN_FLAGS:
        return (uint8_t *)&cpu->rflags;
    case IN_VECTOR:
        return cpu->vector[row->number] + row->offset;
    case IN_MASK:
        return (uint8_t *)&cpu->mask[row->number];
    case IN_CPU:
        return (uint8_t *)cpu + row->offset;
    default:
        return debugged_of(thread)->x87 + row->offset;
    }
}

/* The image keeps one bit of each tag. */
static uint16_t whole_tags(const uint8_t *image)
{
    enum { VALID, ZERO, SPECIAL, ALL_ONES = 0x7fff };
    unsigned top = image[STATUS_AT + 1] >> 3 & 7, tags = 0;
    for (unsigned reg = 0; reg < X87_COUNT; reg++) {
        uint64_t parts[2];
        memcpy(parts, image + STACK_AT + (reg - top) % X87_COUNT * sizeof parts, sizeof parts);
        unsigned exponent = parts[1] & ALL_ONES;
        unsigned tag = exponent && exponent != ALL_ONES && parts[0] >> 63 ? VALID
                       : exponent || parts[0]                             ? SPECIAL
                                                                          : ZERO;
        tags |= (image[TAGS_AT] >> reg & 1 ? tag : TAG_EMPTY) << 2 * reg;
    }
    return tags;
}

void register_read(struct thread *thread, size_t number, uint8_t *value)
{
    const struct register_row *row = &rows.items[number];
    int64_t made = row->place == IN_TAGS ? whole_tags(debugged_of(thread)->x87) : (int32_t)row->offset;
    memset(value, 0, row->bytes);
    memcpy(value, row->place >= IN_TAGS ? (uint8_t *)&made : bytes_of(thread, row), row->kept_bytes);
}

/* Takes out what the CPU or the tool could not bear. */
static void make_loadable(struct thread *thread, const struct register_row *row, uint8_t *value)
{
    enum { USER_FLAGS = STATUS_FLAGS | FLAG_TF | FLAG_DF | FLAG_AC, USUAL_MXCSR_MASK = 0xffbf };
    uint32_t word, mask;
    memcpy(&word, value, sizeof word);
    if (row->place == IN_FLAGS) {
        word = row->is_shadow ? word & STATUS_FLAGS
                              : (word & USER_FLAGS) | (thread->vcpu->cpu.rflags & ~(uint64_t)USER_FLAGS);
    } else if (row->place == IN_X87 && row->offset == MXCSR_AT) {
        memcpy(&mask, debugged_of(thread)->x87 + MXCSR_MASK_AT, sizeof mask);
        word &= mask ? mask : USUAL_MXCSR_MASK;
    } else if (row->place == IN_TAGS) {
        mask = 0;
        for (unsigned reg = 0; reg < X87_COUNT; reg++)
            mask |= ((word >> 2 * reg & 3) != TAG_EMPTY) << reg;
        word = mask;
    }
    memcpy(value, &word, sizeof word);
}

void register_write(struct thread *thread, size_t number, const uint8_t *value)
{
    const struct register_row *row = &rows.items[number];
    uint8_t bytes[LARGEST_REGISTER];
    register_read(thread, number, bytes);
    if (row->place == CONSTANT || (row->is_shadow && row->place == IN_GENERAL && row->number == RSP) ||
        !memcmp(bytes, value, row->bytes))
        return;
    memcpy(bytes, value, row->bytes);
    make_loadable(thread, row, bytes);
    memcpy(bytes_of(thread, row), bytes, row->kept_bytes);
    debugged_of(thread)->x87_is_edited |= row->place >= IN_X87;
    uint8_t *shadow = row->is_shadow ? NULL : shadow_bytes(thread, row);
    if (shadow)
        memset(shadow, 0, row->bytes);
}

void x87_save(uint8_t image[512])
{
    __asm__ volatile("fxsave64 %0" : "=m"(*(uint8_t(*)[512])image));
}

/* The caller's vector registers are free across a call. */
__attribute__((noinline)) void x87_load(const uint8_t image[512])
{
    __asm__ volatile("fxrstor64 %0" : : "m"(*(const uint8_t(*)[512])image));
}

bool thread_local_address(const struct thread *thread, uint64_t module, uint64_t offset, guest_addr *address)
{
    /* glibc's vector has two words for each module, and its length before the first. */
    guest_addr vector, block;
    uint64_t length;
    if (!guest_read(&vector, thread->vcpu->cpu.fs_base + sizeof vector, sizeof vector) ||
        !guest_read(&length, vector - 2 * sizeof block, sizeof length) || !module || module > length ||
        !guest_read(&block, vector + module * 2 * sizeof block, sizeof block))
        return false;
    *address = block + offset;
    return block && block != UINT64_MAX;
}
