/* The rules' access to memory, and their errors. */
#include <string.h>

#include "base/options.h"
#include "linux/mappings.h"
#include "runtimes/runtime.h"
#include "tools/intercept.h"
#include "tools/memcheck/errors.h"
#include "tools/memcheck/syscalls.h"
#include "tools/memcheck/x86/trial.h"
#include "translate/translate.h"

static bool is_atomic(const struct step *step)
{
    return step->form->locked || step->plan->row.rule == RULE_EXCHANGE;
}

/* A conservative collector reads whatever might be a pointer, and dead objects are its own. */
static bool is_collector(const struct step *step)
{
    return role_is_collector(symbols_role_at(step->insn->pc));
}

static bool reads_as_defined(const struct step *step, guest_addr address)
{
    return is_collector(step) || (address < ARENA_START && generated_defines_its_memory(step->insn->pc));
}

void report_access(struct step *step, guest_addr address, size_t size, bool is_write)
{
    if (is_collector(step) && (!is_write || address < ARENA_START))
        return;
    /* A JIT probes the stack through any register, and rearranges frames below rsp. */
    if (address >= vcpu.stack_floor && address < step->cpu->gpr[RSP] && code_is_generated(step->insn->pc))
        return;
    if (step->trial) {
        step->trial->failed = true;
        return;
    }
    int count = 1;
    /* Valgrind folds the store of a read-modify-write into the error of its load. It takes an atomic one for
     * a load and a compare-and-swap, which is one access. */
    const struct effects *effects = &step->plan->effects;
    if (is_write && effects->reads_memory && effects->writes_memory) {
        enum rule rule = step->plan->row.rule;
        bool swaps = rule == RULE_COMPARE_EXCHANGE || rule == RULE_COMPARE_EXCHANGE_PAIR;
        count = is_atomic(step) ? 2 * !swaps : 1;
        is_write = false;
    }
    while (count--)
        error_invalid_access(address, size, is_write);
}

void report_condition(struct step *step, origin_id origin)
{
    if (step->trial)
        step->trial->failed = true;
    else if (options.undef_value_errors)
        error_undefined_condition(origin);
}

void report_value(struct step *step, origin_id origin)
{
    if (step->trial)
        step->trial->failed = true;
    else if (options.undef_value_errors)
        error_undefined_value(sizeof(guest_addr), origin);
}

void check_pointer(struct step *step, int reg, uint64_t used_bits)
{
    if (reg == NO_GPR || !(step->shadow->gpr[reg] & used_bits))
        return;
    report_value(step, step->shadow->gpr_origin[reg]);
    step->shadow->gpr[reg] = 0;
}

void check_range(struct step *step, guest_addr address, size_t length, size_t unit, bool is_write)
{
    for (size_t at = 0; at < length; at += unit) {
        at += shadow_first_inaccessible(address + at, length - at);
        if (at == length)
            break;
        at -= at % unit;
        report_access(step, address + at, unit, is_write);
    }
}

/* Whether a word's shadow can be used as it stands: the common case, which deserves no call. */
static inline bool is_plain_word(const struct step *step, guest_addr address, size_t size, uint64_t *shadow)
{
    guest_addr sp = step->cpu->gpr[RSP];
    bool maybe_dead_stack = address < sp && address + size > vcpu.stack_floor;
    if (address >= GUEST_END - sizeof *shadow || maybe_dead_stack || step->trial || step->chooses_constant)
        return false;
    const uint8_t *at = shadow_of(address);
    if (size == 8)
        *shadow = *(const uint64_t *)at;
    else if (size == 4)
        *shadow = *(const uint32_t *)at;
    else if (size <= 2)
        *shadow = size == 2 ? *(const uint16_t *)at : *at;
    else
        return false;
    return !has_escape(*shadow);
}

static void note_memory_origin(struct step *step, guest_addr address, size_t size, const uint8_t *undefined)
{
    for (size_t at = 0; at < size && !step->origin; at++)
        if (undefined[at])
            step->origin = *origin_of(address + at);
}

/* Code that scans a string by whole words or vectors reads bytes that it then ignores. */
static bool is_harmless_overread(const struct step *step, guest_addr address, size_t size, uint64_t bad)
{
    bool aligned = size >= 4 && !(size & (size - 1)) && address % size == 0;
    if (options.partial_loads_ok && aligned && bad != low_bits(size) && !step->form->writes_memory)
        return true;
    return step->plan->effects.vector_count && address < GUEST_END &&
           intercept_has_nameless_string_code(step->insn->pc);
}

void load_undefined(struct step *step, guest_addr address, size_t size, uint8_t *undefined)
{
    uint64_t bad = shadow_load(address, size, undefined);
    for (size_t at = 0; UNLIKELY(shadow_has_escapes) && at < size; at++)
        if (undefined[at] == SHADOW_ESCAPE && memcheck_take_notice(address + at))
            undefined[at] = SHADOW_DEFINED;
    if (options.track_origins)
        note_memory_origin(step, address, size, undefined);
    if (UNLIKELY(bad) && !is_harmless_overread(step, address, size, bad)) {
        report_access(step, address, size, false);
    } else {
        for (; bad; bad &= bad - 1)
            undefined[__builtin_ctzl(bad)] = SHADOW_UNDEFINED;
    }
    if (UNLIKELY(step->trial))
        trial_overlay(step->trial, address, size, undefined, false);
    if (UNLIKELY(step->chooses_constant))
        memset(undefined, SHADOW_UNDEFINED, size);
    if (!options.undef_value_errors || reads_as_defined(step, address))
        memset(undefined, 0, size);
}

uint64_t load_word_undefined(struct step *step, guest_addr address, size_t size)
{
    uint64_t undefined;
    if (LIKELY(is_plain_word(step, address, size, &undefined) && options.undef_value_errors)) {
        if (undefined && reads_as_defined(step, address))
            return 0;
        if (undefined && options.track_origins)
            note_origin(step, *origin_of(address + __builtin_ctzl(undefined) / 8));
        return undefined;
    }
    undefined = 0;
    load_undefined(step, address, size, (uint8_t *)&undefined);
    return undefined;
}

bool load_value(struct step *step, guest_addr address, size_t size, uint8_t *value)
{
    bool readable = guest_read(value, address, size);
    if (UNLIKELY(!readable))
        memset(value, 0, size);
    if (UNLIKELY(step->trial)) {
        step->trial->failed |= !readable;
        trial_overlay(step->trial, address, size, value, true);
    }
    return readable;
}

struct bits load_word(struct step *step, guest_addr address, size_t size)
{
    struct bits word = {0, load_word_undefined(step, address, size)};
    load_value(step, address, size, (uint8_t *)&word.value);
    return word;
}

void store_undefined(struct step *step, guest_addr address, size_t size, const uint8_t *undefined)
{
    if (UNLIKELY(step->trial))
        trial_add_store(step, address, size, undefined);
    else if (UNLIKELY(shadow_store(address, size, undefined, step->origin)))
        report_access(step, address, size, true);
}

void store_word_undefined(struct step *step, guest_addr address, size_t size, uint64_t undefined)
{
    uint64_t old;
    undefined &= ones(size);
    if (!is_plain_word(step, address, size, &old) || has_escape(undefined) ||
        (undefined && options.track_origins)) {
        store_undefined(step, address, size, (const uint8_t *)&undefined);
        return;
    }
    uint8_t *at = shadow_of(address);
    if (old == undefined)
        return;
    if (size == 8)
        *(uint64_t *)at = undefined;
    else if (size == 4)
        *(uint32_t *)at = undefined;
    else if (size == 2)
        *(uint16_t *)at = undefined;
    else
        *at = undefined;
}

void update_word_undefined(struct step *step, guest_addr address, size_t size, uint64_t before,
                           uint64_t after)
{
    uint64_t now, changed = (before ^ after) & ones(size);
    if (!step->form->locked || !is_plain_word(step, address, size, &now)) {
        store_word_undefined(step, address, size, after);
        return;
    }
    for (size_t at = 0; at < size; at++, changed >>= 8, after >>= 8) {
        uint8_t *shadow = shadow_of(address + at), old = *shadow;
        while ((uint8_t)changed) {
            uint8_t new = (old & ~changed) | (after & changed);
            if (new == SHADOW_ESCAPE) {
                store_undefined(step, address + at, 1, &new);
                break;
            }
            if (new & ~old && options.track_origins)
                *origin_of(address + at) = step->origin;
            if (__atomic_compare_exchange_n(shadow, &old, new, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
                break;
        }
    }
}

void enable_elements(struct step *step, uint64_t elements, unsigned element_bytes)
{
    step->masked_element = element_bytes;
    step->enabled = element_bytes == 1 ? elements : 0;
    for (unsigned at = 0; element_bytes > 1 && at < VECTOR_BYTES; at += element_bytes, elements >>= 1)
        step->enabled |= (elements & 1) * low_bits(element_bytes) << at;
}

/* Takes the next piece of the memory operand from `rest`: a run of enabled bytes, or one element of a run
 * that holds an error. Returns its length, or 0 at the end. */
static size_t next_piece(const struct step *step, uint64_t *rest, size_t *at)
{
    if (!*rest)
        return 0;
    *at = __builtin_ctzl(*rest);
    size_t length = trailing_zeros(~(*rest >> *at), VECTOR_BYTES);
    if (shadow_first_inaccessible(step->address + *at, length) < length)
        length = MIN(length, step->masked_element);
    *rest &= ~(low_bits(length) << *at);
    return length;
}

void load_operand_undefined(struct step *step, size_t size, uint8_t *undefined)
{
    if (LIKELY(!step->masked_element)) {
        load_undefined(step, step->address, size, undefined);
        return;
    }
    for (size_t rest = step->enabled & low_bits(size), at, length; (length = next_piece(step, &rest, &at));)
        load_undefined(step, step->address + at, length, undefined + at);
}

void load_operand_value(struct step *step, size_t size, uint8_t *value)
{
    if (LIKELY(!step->masked_element)) {
        load_value(step, step->address, size, value);
        return;
    }
    for (size_t rest = step->enabled & low_bits(size), at, length; (length = next_piece(step, &rest, &at));)
        load_value(step, step->address + at, length, value + at);
}

void store_operand_undefined(struct step *step, size_t size, const uint8_t *undefined)
{
    if (LIKELY(!step->masked_element)) {
        store_undefined(step, step->address, size, undefined);
        return;
    }
    for (size_t rest = step->enabled & low_bits(size), at, length; (length = next_piece(step, &rest, &at));)
        store_undefined(step, step->address + at, length, undefined + at);
}
