/* The memo of forms. The bytes before an instruction's displacement and immediates are its key. No key is a
 * prefix of another, so a lookup tries each length that keys with the same first two bytes have had. */
#include "x86/decode.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/map.h"
#include "base/util.h"
#include "x86/describe.h"

typedef unsigned __int128 byte_run; /* up to 16 bytes, the first one lowest */

struct record {
    byte_run key; /* with its length in the last byte */
    /* Forms that share a key differ in these bits of their last two bytes, or in whether those are 0. */
    uint16_t variant_mask, variant;
    bool only_zero_matters;
    bool imm_signed, imm_relative;
    uint8_t implied_imm;
    struct record *_Atomic next_variant;
    struct x86_form form;
};

/* Readers take no lock: a record is complete before it is published, and an outgrown table is kept. */
struct table {
    size_t mask;
    struct record *_Atomic slots[];
};

enum { FIRST_CAPACITY = 4096, HINT_COUNT = 1 << 13 };

static struct table *_Atomic table;
static size_t record_count;
static struct record *_Atomic single_byte_keys[256];
static _Atomic uint16_t key_lengths[HINT_COUNT]; /* a bit for each length, by a hash of the first two bytes */
DEFINE_LOCK(memo_lock, RANK_LEAF)

static byte_run first_bytes(byte_run run, unsigned count)
{
#define ONES(count) (((byte_run)1 << 8 * (count)) - 1)
    static const byte_run masks[] = {ONES(0),  ONES(1),  ONES(2),  ONES(3), ONES(4),  ONES(5),
                                     ONES(6),  ONES(7),  ONES(8),  ONES(9), ONES(10), ONES(11),
                                     ONES(12), ONES(13), ONES(14), ONES(15)};
    return run & masks[count];
}

static byte_run key_of(byte_run run, unsigned length)
{
    return first_bytes(run, length) | (byte_run)length << 120;
}

static _Atomic uint16_t *hint_for(byte_run run)
{
    return &key_lengths[(uint16_t)((uint16_t)run * 40503U) >> 3];
}

/* The slot that holds the key, or the free one where it belongs. */
static struct record *_Atomic *slot_for(struct table *in, byte_run key)
{
    for (size_t i = hash_word((uint64_t)key + (uint64_t)(key >> 64));; i++) {
        struct record *_Atomic *slot = &in->slots[i & in->mask];
        const struct record *record = *slot;
        if (!record || record->key == key)
            return slot;
    }
}

static inline struct record *find_key(byte_run run)
{
    struct record *record = single_byte_keys[(uint8_t)run];
    if (record)
        return record;
    for (unsigned lengths = *hint_for(run); lengths; lengths &= lengths - 1) {
        byte_run key = key_of(run, __builtin_ctz(lengths));
        record = *slot_for(table, key);
        /* Another thread may just have filled a slot that was free. */
        if (record && record->key == key)
            return record;
    }
    return NULL;
}

static uint16_t variant_of(const struct record *record, byte_run run)
{
    uint16_t bits = (uint16_t)(run >> 8 * (record->form.length - 2)) & record->variant_mask;
    return record->only_zero_matters ? bits != 0 : bits;
}

static inline struct record *find(byte_run run)
{
    struct record *record = find_key(run);
    if (LIKELY(!record || !record->variant_mask))
        return record;
    uint16_t variant = variant_of(record, run);
    while (record && record->variant != variant)
        record = record->next_variant;
    return record;
}

static void make_room(void)
{
    struct table *old = table;
    if (old && record_count * 2 <= old->mask)
        return;
    size_t capacity = old ? (old->mask + 1) * 4 : FIRST_CAPACITY;
    struct table *grown = allocate(sizeof *grown + capacity * sizeof grown->slots[0]);
    grown->mask = capacity - 1;
    for (size_t i = 0; old && i <= old->mask; i++) {
        struct record *record = old->slots[i];
        if (record)
            atomic_store_explicit(slot_for(grown, record->key), record, memory_order_relaxed);
    }
    table = grown;
}

static void publish(struct record *record, byte_run run)
{
    unsigned key_length = record->key >> 120;
    struct record *first = find_key(run);
    if (first) {
        record->next_variant = first->next_variant;
        first->next_variant = record;
    } else if (key_length == 1) {
        single_byte_keys[(uint8_t)run] = record;
    } else {
        record_count++;
        make_room();
        *slot_for(table, record->key) = record;
        *hint_for(run) |= 1 << key_length;
    }
}

static bool has_vector_operand(const struct x86_form *form)
{
    for (int i = 0; i < form->operand_count; i++) {
        enum operand_kind kind = form->operands[i].kind;
        if (kind == OPERAND_VECTOR || kind == OPERAND_MMX || kind == OPERAND_MASK)
            return true;
    }
    return false;
}

static void identify(struct record *record, const ZydisDecodedInstruction *insn, byte_run run)
{
    const struct x86_form *form = &record->form;
    bool opcode_is_last = insn->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW;
    unsigned key_length = form->length - opcode_is_last;
    if (form->disp_bytes || form->imm_bytes)
        key_length = form->disp_bytes ? form->disp_at : form->imm_at;
    record->key = key_of(run, key_length);

    uint8_t count_mask = shift_count_mask(insn);
    if (count_mask && form->imm_bytes) {
        record->variant_mask = count_mask << 8;
        record->only_zero_matters = true;
    } else if (opcode_is_last || form->mnemonic == ZYDIS_MNEMONIC_INT ||
               (form->imm_bytes && has_vector_operand(form))) {
        record->variant_mask = insn->raw.imm[1].size ? 0xffff : 0xff00;
    }
    if (record->variant_mask)
        record->variant = variant_of(record, run);
    record->imm_signed = insn->raw.imm[0].is_signed;
    record->imm_relative = insn->raw.imm[0].is_relative;
    record->implied_imm = count_mask && (form->opcode == 0xd0 || form->opcode == 0xd1);
}

static __attribute__((noinline)) enum decode_result learn(byte_run run, size_t available,
                                                          struct record **result)
{
    struct zydis_insn decoded;
    enum decode_result status = zydis_decode((const uint8_t *)&run, MIN(available, sizeof run), &decoded);
    if (status != DECODED)
        return status;
    struct record *record = allocate(sizeof *record);
    describe_form((const uint8_t *)&run, &decoded, &record->form);
    identify(record, &decoded.insn, run);

    lock_take(&memo_lock);
    *result = find(run);
    if (*result) {
        free(record);
    } else {
        publish(record, run);
        *result = record;
    }
    lock_release(&memo_lock);
    return DECODED;
}

/* The field of 0 to 8 bytes at this offset, moved to the top of a word. */
static uint64_t field_at_top(const uint8_t *padded, unsigned at, unsigned bytes)
{
    uint64_t word;
    memcpy(&word, padded + at, sizeof word);
    return (word << (-8 * bytes & 63)) & -(uint64_t)(bytes != 0);
}

enum decode_result x86_decode(const uint8_t *bytes, size_t available, guest_addr pc, struct x86_insn *insn)
{
    byte_run padded[2] = {0, 0};
    if (LIKELY(available >= sizeof padded[0]))
        memcpy(padded, bytes, sizeof padded[0]);
    else if (available)
        memcpy(padded, bytes, available);
    else
        return DECODE_TRUNCATED;
    byte_run run = padded[0];

    struct record *record = find(run);
    if (UNLIKELY(!record)) {
        enum decode_result status = learn(run, available, &record);
        if (status != DECODED)
            return status;
    }
    struct x86_form *form = &record->form;
    if (form->length > available)
        return DECODE_TRUNCATED;

    guest_addr next = pc + form->length;
    uint64_t disp = field_at_top((const uint8_t *)padded, form->disp_at, form->disp_bytes);
    uint64_t imm = field_at_top((const uint8_t *)padded, form->imm_at, form->imm_bytes);
    unsigned imm_shift = -8U * form->imm_bytes & 63;
    disp = (uint64_t)((int64_t)disp >> (-8U * form->disp_bytes & 63)) * form->disp_scale;
    imm = record->imm_signed ? (uint64_t)((int64_t)imm >> imm_shift) : imm >> imm_shift;
    insn->form = form;
    insn->pc = pc;
    insn->disp = (int64_t)(disp + (next & -(uint64_t)form->address.rip_relative));
    insn->imm = (int64_t)(imm + record->implied_imm + (next & -(uint64_t)record->imm_relative));
    run = first_bytes(run, form->length);
    memcpy(insn->bytes, &run, sizeof insn->bytes);
    return DECODED;
}

enum decode_result x86_decode_run(guest_addr pc, struct x86_insn *insn)
{
    enum decode_result result = x86_decode(guest_pointer(pc), PAGE_BYTES - pc % PAGE_BYTES, pc, insn);
    return result == DECODE_TRUNCATED ? x86_decode(guest_pointer(pc), MAX_INSN_BYTES, pc, insn) : result;
}

guest_addr x86_effective_address(const struct x86_insn *insn, const struct cpu *cpu)
{
    const struct x86_form *form = insn->form;
    guest_addr address = insn->disp;
    if (form->address.base != NO_GPR)
        address += cpu->gpr[form->address.base];
    /* pop forms its operand's address after it has moved the stack pointer. */
    if (form->mnemonic == ZYDIS_MNEMONIC_POP && form->address.base == RSP)
        address += form->operand_bytes;
    if (form->address.index != NO_GPR && !form->address.vector_index)
        address += cpu->gpr[form->address.index] * form->address.scale;
    if (form->address.narrow)
        address = (uint32_t)address;
    if (form->segment != SEGMENT_NONE)
        address += form->segment == SEGMENT_FS ? cpu->fs_base : cpu->gs_base;
    return address;
}

void x86_format(const struct x86_insn *insn, char *text, size_t size)
{
    struct zydis_insn decoded;
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
    if (zydis_decode(insn->bytes, insn->form->length, &decoded) != DECODED ||
        ZYAN_FAILED(ZydisFormatterFormatInstruction(&formatter, &decoded.insn, decoded.operands,
                                                    decoded.insn.operand_count_visible, text, size, insn->pc,
                                                    NULL)))
        (void)snprintf(text, size, "%s", ZydisMnemonicGetString(insn->form->mnemonic));
}
