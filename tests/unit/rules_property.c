/* Random instructions on random states with random undefined bits, against the CPU:
 *   - an output bit that changes when undefined input bits do is marked undefined;
 *   - an instruction's effects list all that it reads and writes;
 *   - a trial computes what the CPU does.
 * Arguments: a seed, and how many rounds to make through all the opcodes. */
#include <stdio.h>
#include <stdlib.h>

#include "rules_rig.h"
#include "x86/describe.h"

static uint64_t seed = 1;
static long rounds = 6;
static int failures;
static bool failed_before[ZYDIS_MNEMONIC_MAX_VALUE + 1];

static uint64_t random_word(void)
{
    seed += 0xa0761d6478bd642fU;
    unsigned __int128 product = (unsigned __int128)seed * (seed ^ 0xe7037ed1a0b428dbU);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static unsigned below(unsigned bound)
{
    return random_word() % bound;
}

/* --- Instructions. --- */

/* Each opcode map has 256 opcodes under each of four prefixes. */
enum { MAP_OPCODES = 4 * 256, FIRST_VEX_MAP = 4, FIRST_EVEX_MAP = 7, MAP_COUNT = 13 };

static bool random_instruction(unsigned number, struct x86_insn *insn)
{
    static const uint8_t prefixes[] = {0, 0x66, 0xf3, 0xf2};
    uint8_t bytes[32], *at = bytes;
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = below(2) ? random_word() : below(34);
    unsigned opcode = number % 256, prefix = number / 256 % 4, map = number / MAP_OPCODES;
    if (!below(16))
        *at++ = 0x67;
    if (map >= FIRST_EVEX_MAP) {
        enum { ZEROING = 0x80, BROADCAST = 0x10, LOW_REGISTERS = 8 };
        bool has_third = below(2);
        *at++ = 0x62;
        *at++ = (below(2) ? 15 : below(16)) << 4 | (map - FIRST_EVEX_MAP + 1);
        *at++ = (random_word() & 0x80) | (has_third ? below(16) : 15) << 3 | 4 | prefix;
        *at++ = (below(4) ? 0 : ZEROING) | below(3) << 5 | (below(4) ? 0 : BROADCAST) |
                (has_third && below(2) ? 0 : LOW_REGISTERS) | (below(2) ? below(MASK_COUNT) : 0);
    } else if (map >= FIRST_VEX_MAP) {
        *at++ = 0xc4;
        *at++ = (below(2) ? 7 : below(8)) << 5 | (map - FIRST_VEX_MAP + 1);
        *at++ = (random_word() & 0x84) | (below(2) ? 15 : below(16)) << 3 | prefix;
    } else {
        if (prefix)
            *at++ = prefixes[prefix];
        if (below(2))
            *at++ = 0x40 + below(16);
        if (map)
            *at++ = 0x0f;
        if (map > 1)
            *at++ = map == 2 ? 0x38 : 0x3a;
    }
    *at++ = opcode;
    *at = below(2) ? random_word() | 0xc0 : below(0xc0);
    if (!below(8))
        *at = 0xc0 + 9 * below(8);
    return x86_decode(bytes, sizeof bytes, CODE + PAGE_BYTES, insn) == DECODED;
}

/* Those that compute their outputs from the world, and leave the rest of the process alone. */
static bool is_testable(const struct x86_insn *insn, const struct zydis_insn *decoded)
{
    static const char *const extensions =
        " BASE LONGMODE X87 MMX SSE SSE2 SSE3 SSSE3 SSE4 SSE4A AVX AVX2 AVX2GATHER "
        "FMA F16C BMI1 BMI2 LZCNT MOVBE ADOX_ADCX AES AVXAES VAES PCLMULQDQ "
        "VPCLMULQDQ SHA GFNI AVX_VNNI AVX512VEX AVX512EVEX ";
    static const char *const excluded = " ldmxcsr vldmxcsr fldcw fldenv fnstenv popf popfq int int1 int3 ";
    const struct x86_form *form = insn->form;
    char word[32];
    (void)snprintf(word, sizeof word, " %s ", ZydisISAExtGetString(decoded->insn.meta.isa_ext));
    if (!strstr(extensions, word) || form->flow != FLOW_PLAIN || form->segment)
        return false;
    (void)snprintf(word, sizeof word, " %s ", ZydisMnemonicGetString(form->mnemonic));
    ZydisInstructionCategory category = decoded->insn.meta.category;
    if (strstr(excluded, word) || category == ZYDIS_CATEGORY_SYSTEM || category == ZYDIS_CATEGORY_IO ||
        category == ZYDIS_CATEGORY_IOSTRINGOP || (decoded->insn.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED))
        return false;
    for (int i = 0; i < form->operand_count; i++)
        if (form->operands[i].kind == OPERAND_OTHER)
            return false;
    enum rule rule = plan_of(insn)->row.rule;
    bool undefined_result = form->mnemonic == ZYDIS_MNEMONIC_BSWAP && form->operand_bytes == 2;
    return rule != RULE_SAVE_STATE && rule != RULE_RESTORE_STATE && !undefined_result && !form->locked &&
           form->mnemonic != ZYDIS_MNEMONIC_LSS;
}

/* --- States. --- */

static uint64_t random_value(uint64_t common)
{
    static const uint8_t edges[] = {0, 0, 1, 2, 0x7f, 0x80, 0xff, 0xff};
    uint64_t word = 0;
    switch (below(8)) {
    case 0:
        return below(70);
    case 1:
        return -(uint64_t)below(3);
    case 2:
    case 3:
        return common ^ (uint64_t)below(2) << below(64);
    case 4:
        for (int i = 0; i < 8; i++)
            word = word << 8 | edges[below(8)];
        return word;
    case 5:
        return random_word() >> below(64);
    default:
        return random_word();
    }
}

static uint64_t random_undefined(unsigned sparseness)
{
    if (below(sparseness))
        return 0;
    switch (below(8)) {
    case 0:
        return ~0UL << below(64);
    case 1:
        return ~0UL >> below(64);
    case 2:
        return 0xffUL << 8 * below(8);
    case 3:
        return 1UL << below(8);
    case 4:
        return 0x80UL << 8 * below(8);
    case 5:
        return random_word() & random_word(); // NOLINT(misc-redundant-expression)
    default:
        return 1UL << below(64);
    }
}

static void random_worlds(const struct x86_insn *insn, struct world *values, struct world *undefined)
{
    uint64_t common = random_value(0);
    unsigned sparseness = 1 + below(4);
    for (size_t i = 0; i < sizeof *values / 8; i++) {
        ((uint64_t *)values)[i] = random_value(common);
        ((uint64_t *)undefined)[i] = random_undefined(sparseness);
    }
    for (unsigned reg = 0; reg < VECTOR_COUNT && cpu_vector_bytes < VECTOR_BYTES; reg++) {
        unsigned present = reg < vector_register_count() ? cpu_vector_bytes : 0;
        memset(values->vector[reg] + present, 0, VECTOR_BYTES - present);
        memset(undefined->vector[reg] + present, 0, VECTOR_BYTES - present);
    }
    values->flags = random_word() & (STATUS_FLAGS | FLAG_DF);
    undefined->flags = below(3) ? 0 : random_word() & STATUS_FLAGS;
    values->gpr[RSP] = STACK;
    undefined->gpr[RSP] = 0;

    unsigned top = below(8);
    values->x87_status = (random_word() & X87_CONDITIONS) | top << 11;
    undefined->x87_status = below(2) ? 0 : random_word() & X87_CONDITIONS;
    x87_tags = ~(1 << (top + 7) % 8);
    for (int reg = 0; reg < 8; reg++) {
        uint64_t exponent = 0x3fff + below(20) - 4 + (below(2) << 15);
        memcpy(values->x87[reg] + 8, &exponent, 8);
        memset(undefined->x87[reg] + X87_BYTES, 0, 16 - X87_BYTES);
        if (plan_of(insn)->row.rule == RULE_X87)
            values->x87[reg][7] |= 0x80;
    }
}

static void pin(struct world *values, struct world *undefined, int reg, uint64_t value)
{
    if (reg != RSP && reg != NO_GPR) {
        values->gpr[reg] = value;
        undefined->gpr[reg] = 0;
    }
}

/* Makes every access fall in the world's memory. */
static bool aim(const struct x86_insn *insn, struct world *values, struct world *undefined)
{
    const struct x86_form *form = insn->form;
    const struct x86_address *address = &form->address;
    const struct plan *plan = plan_of(insn);
    guest_addr target = DATA + 128 + (below(4) ? 32 * below(4) : below(128));
    if (plan->row.rule == RULE_STRING || plan->row.rule == RULE_MASKED_MOVE) {
        pin(values, undefined, RCX, below(8));
        pin(values, undefined, RSI, DATA + 128 + below(64));
        pin(values, undefined, RDI, DATA + 128 + below(64));
    } else if (plan->row.rule == RULE_TABLE_LOOKUP) {
        pin(values, undefined, RBX, DATA);
    } else if (plan->row.rule == RULE_ENTER || plan->row.rule == RULE_LEAVE) {
        pin(values, undefined, RBP, DATA + DATA_BYTES - 8);
    }
    if (!plan->accesses_memory)
        return true;
    if (address->vector_index) {
        memset(undefined->vector[address->index], 0, VECTOR_BYTES);
        memset(values->vector[address->index], 0, VECTOR_BYTES);
        for (unsigned at = 0; at < cpu_vector_bytes; at += form->opcode & 1 ? 8 : 4)
            values->vector[address->index][at] = below(16);
    } else {
        pin(values, undefined, address->index, below(4) * 32);
    }
    pin(values, undefined, address->base, 0);
    struct cpu cpu = {0};
    memcpy(cpu.gpr, values->gpr, sizeof cpu.gpr);
    pin(values, undefined, address->base, target - x86_effective_address(insn, &cpu));
    if (plan->row.rule == RULE_BIT_TEST && plan->effects.always_step)
        pin(values, undefined, form->operands[1].reg, (uint64_t)below(512) - 256);
    memcpy(cpu.gpr, values->gpr, sizeof cpu.gpr);
    bool offset_is_small = plan->row.rule != RULE_BIT_TEST || form->operands[1].kind != OPERAND_GPR ||
                           form->operands[1].reg != RSP;
    return x86_effective_address(insn, &cpu) == target && offset_is_small;
}

/* All the bits that the effects list as read, or as written. */
static void listed_bits(const struct x86_insn *insn, const struct world *values, bool written,
                        struct world *bits)
{
    const struct effects *effects = effects_of(insn);
    memset(bits, 0, sizeof *bits);
    for (int reg = 0; reg < GPR_COUNT; reg++)
        for (int byte = 0; byte < 8; byte++)
            if ((written ? effects->bytes_written : effects->bytes_read)[reg] >> byte & 1)
                bits->gpr[reg] |= 0xffUL << 8 * byte;
    bits->gpr[RSP] = ~0UL;
    bits->flags = (written ? effects->flags_written : effects->flags_read) | FLAG_DF;
    for (int i = 0; i < effects->vector_count; i++)
        for (int lane = 0; lane < LANE_COUNT; lane++)
            if ((written ? effects->vectors[i].lanes_written : effects->vectors[i].lanes_read) >> lane & 1)
                memset(bits->vector[effects->vectors[i].reg] + lane * LANE_BYTES, 0xff, LANE_BYTES);
    for (int reg = 0; written && effects->clears_uppers && reg < 16; reg++)
        memset(bits->vector[reg] + 16, 0xff, VECTOR_BYTES - 16);
    for (int reg = 0; reg < MASK_COUNT; reg++)
        bits->mask[reg] = all_if((written ? effects->masks_written : effects->masks_read) >> reg & 1);
    if (effects->uses_x87) {
        memset(bits->x87, 0xff, sizeof bits->x87);
        bits->x87_status = ~0UL;
    }
    struct cpu cpu = {0};
    memcpy(cpu.gpr, values->gpr, sizeof cpu.gpr);
    if (insn->form->address.vector_index && written == effects->writes_memory)
        memset(bits->memory, 0xff, DATA_BYTES);
    else if (written ? effects->writes_memory : effects->reads_memory)
        memset(bits->memory + (x86_effective_address(insn, &cpu) - DATA), 0xff, effects->memory_bytes);
    enum rule rule = plan_of(insn)->row.rule;
    unsigned slot = insn->form->operand_bytes;
    if (rule == (written ? RULE_PUSH : RULE_POP))
        memset(bits->memory + (STACK - DATA) - (written ? slot : 0), 0xff, slot);
    if (rule == RULE_LEAVE && !written)
        memset(bits->memory + DATA_BYTES - 8, 0xff, slot);
}

/* --- Checks. --- */

#define WORDS(world) ((uint64_t *)(world))
enum { WORLD_WORDS = sizeof(struct world) / 8 };

static void complain(const struct x86_insn *insn, const char *fault, size_t word, uint64_t bits)
{
    static const struct {
        const char *name;
        size_t offset, unit;
    } parts[] = {{"memory", offsetof(struct world, memory), 8},
                 {"x87", offsetof(struct world, x87), 16},
                 {"vector", offsetof(struct world, vector), VECTOR_BYTES},
                 {"mask", offsetof(struct world, mask), 8},
                 {"x87 status", offsetof(struct world, x87_status), 8},
                 {"flags", offsetof(struct world, flags), 8},
                 {"gpr", 0, 8}};
    failures++;
    if (failed_before[insn->form->mnemonic])
        return;
    failed_before[insn->form->mnemonic] = true;
    size_t part = 0;
    while (parts[part].offset > 8 * word)
        part++;
    size_t offset = 8 * word - parts[part].offset;
    char text[128];
    x86_format(insn, text, sizeof text);
    print_error("%s: %s: %s %zu+%zu, bits %#lx\n", text, fault, parts[part].name, offset / parts[part].unit,
                offset % parts[part].unit, bits);
}

/* Runs it, and clears what the architecture leaves open. False if the outcome says nothing. */
static bool observe(const struct x86_insn *insn, const struct zydis_insn *decoded, struct world *values)
{
    enum { STACK_FAULT = 0x40, OUT_OF_RANGE = 0x400 };
    struct row row = plan_of(insn)->row;
    if (!run_on_cpu(values) || values->x87_status & STACK_FAULT)
        return false;
    if (row.traits & PUSHES && row.traits & SETS_CONDITIONS && values->x87_status & OUT_OF_RANGE)
        return false;
    values->x87_status &= X87_CONDITIONS;
    if (row.traits & SETS_CONDITIONS && decoded->insn.fpu_flags->undefined)
        values->x87_status &= OUT_OF_RANGE;
    for (int reg = 0; reg < 8; reg++)
        if (insn->form->uses_x87 && !(rig_x87.tags >> reg & 1))
            memset(values->x87[reg], 0, sizeof values->x87[reg]);
    if (decoded->insn.cpu_flags)
        values->flags &= ~decoded->insn.cpu_flags->undefined;
    return true;
}

static uint16_t condition_values(uint64_t flags, bool undefined)
{
    struct cpu cpu = {.rflags = flags};
    struct step step = {.cpu = &cpu, .shadow = &register_shadow};
    uint16_t all = 0;
    for (unsigned code = 0; code < 16; code++) {
        struct bits holds = get_condition(&step, code);
        all |= ((undefined ? holds.undefined : holds.value) & 1) << code;
    }
    return all;
}

static void check_flips(const struct x86_insn *insn, const struct zydis_insn *decoded,
                        const struct world *values, const struct world *undefined,
                        const struct world *outputs, const struct world *marked)
{
    uint16_t unsure_conditions = condition_values(outputs->flags, true);
    for (int flip = 0; flip < 6; flip++) {
        struct world other = *values;
        for (size_t i = 0; i < WORLD_WORDS; i++) {
            uint64_t bits = WORDS(undefined)[i];
            if (bits)
                WORDS(&other)
            [i] = (WORDS(&other)[i] & ~bits) | (bits & (flip < 2 ? all_if(flip) : random_word()));
        }
        if (!observe(insn, decoded, &other))
            continue;
        for (size_t i = 0; i < WORLD_WORDS; i++)
            if ((WORDS(&other)[i] ^ WORDS(outputs)[i]) & ~WORDS(marked)[i])
                complain(insn, "changes but is defined", i,
                         (WORDS(&other)[i] ^ WORDS(outputs)[i]) & ~WORDS(marked)[i]);
        uint16_t changed = condition_values(other.flags, false) ^ condition_values(outputs->flags, false);
        if (changed & ~unsure_conditions)
            complain(insn, "a decided condition changes", GPR_COUNT, changed & ~unsure_conditions);
    }
}

static void check_trial(const struct x86_insn *insn, const struct world *values, const struct world *outputs,
                        uint64_t open_flags)
{
    struct trial trial;
    trial_start(&trial);
    trial_take_vectors(&trial);
    trial_run(&trial, insn);
    if (trial.failed)
        return;
    struct world tried = *outputs;
    memcpy(tried.gpr, trial.cpu.gpr, sizeof tried.gpr);
    tried.flags = trial.cpu.rflags & ~open_flags;
    memcpy(tried.vector, trial.cpu.vector, vector_register_count() * sizeof tried.vector[0]);
    memcpy(tried.memory, values->memory, DATA_BYTES);
    trial_overlay(&trial, DATA, DATA_BYTES, tried.memory, true);
    for (size_t i = 0; i < WORLD_WORDS; i++)
        if (WORDS(&tried)[i] != WORDS(outputs)[i])
            complain(insn, "its trial differs", i, WORDS(&tried)[i] ^ WORDS(outputs)[i]);
}

/* True if the case counted. */
static bool check_case(const struct x86_insn *insn, const struct zydis_insn *decoded, bool filtered)
{
    const struct effects *effects = effects_of(insn);
    struct world values, undefined, outputs, marked, read, written;
    random_worlds(insn, &values, &undefined);
    if (!aim(insn, &values, &undefined))
        return false;
    /* The case that translated code handles by itself: all that is listed as read is defined. */
    if (!effects->always_step) {
        listed_bits(insn, &values, false, &read);
        listed_bits(insn, &values, true, &written);
        for (size_t i = 0; filtered && i < WORLD_WORDS; i++)
            WORDS(&undefined)[i] &= ~WORDS(&read)[i];
    }
    outputs = values;
    if (!observe(insn, decoded, &outputs))
        return false;
    uint64_t open_flags = decoded->insn.cpu_flags ? decoded->insn.cpu_flags->undefined : 0;
    set_values(&values);
    set_undefined(&undefined);
    if (trial_accepts(insn))
        check_trial(insn, &values, &outputs, open_flags);
    memset(&errors, 0, sizeof errors);
    step_with_x87(insn);
    if (errors.reads || errors.writes || (filtered && !effects->always_step && error_count()))
        complain(insn, "is reported", 0, 0);
    if (error_count())
        return false;
    get_undefined_world(&marked);
    check_flips(insn, decoded, &values, &undefined, &outputs, &marked);

    values.x87_status &= X87_CONDITIONS;
    values.flags &= ~open_flags;
    for (size_t i = 0; !effects->always_step && i < WORLD_WORDS; i++) {
        uint64_t kept = ~WORDS(&written)[i];
        if ((WORDS(&outputs)[i] ^ WORDS(&values)[i]) & kept)
            complain(insn, "writes what is not listed", i, (WORDS(&outputs)[i] ^ WORDS(&values)[i]) & kept);
        uint64_t stray = (WORDS(&marked)[i] ^ (WORDS(&undefined)[i] & kept)) &
                         (filtered && !effects->is_masked ? ~0UL : kept);
        if (stray)
            complain(insn, "its step and its effects disagree", i, stray);
    }
    return true;
}

static void rules_agree_with_the_cpu(void **state)
{
    (void)state;
    catch_traps();
    static bool covered[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    long cases = 0, mnemonics = 0;
    bool has_evex = cpu_vector_bytes == VECTOR_BYTES;
    unsigned opcodes = (has_evex ? MAP_COUNT : FIRST_EVEX_MAP) * MAP_OPCODES;
    for (long i = 0; i < rounds * opcodes; i++) {
        unsigned number = i % opcodes;
        /* These opcodes stand for many instructions each. */
        bool is_group = number < MAP_OPCODES && (number % 256 >= 0xc0 || (number % 256 & 0xfc) == 0x80);
        for (int variant = 0; variant < (is_group || number >= FIRST_EVEX_MAP * MAP_OPCODES ? 8 : 2);
             variant++) {
            struct x86_insn insn;
            struct zydis_insn decoded;
            if (!random_instruction(number, &insn) ||
                zydis_decode(insn.bytes, insn.form->length, &decoded) != DECODED ||
                !is_testable(&insn, &decoded))
                continue;
            place_for_cpu(&insn);
            for (int j = 0; j < 5; j++) {
                bool counted = check_case(&insn, &decoded, j == 0);
                cases += counted;
                mnemonics += counted && !covered[insn.form->mnemonic];
                covered[insn.form->mnemonic] |= counted;
            }
        }
    }
    print_message("%ld cases of %ld instructions\n", cases, mnemonics);
    assert_int_equal(failures, 0);
    assert_true(mnemonics > (has_evex ? 1000 : 700));
}

int main(int argc, char **argv)
{
    if (argc > 1)
        seed = strtoul(argv[1], NULL, 0);
    if (argc > 2)
        rounds = strtol(argv[2], NULL, 0);
    const struct CMUnitTest tests[] = {cmocka_unit_test(rules_agree_with_the_cpu)};
    return cmocka_run_group_tests(tests, set_up_rig, NULL);
}
