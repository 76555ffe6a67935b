#include "x86/thunk.h"

#include <string.h>
#include <sys/mman.h>

#include "base/lock.h"
#include "base/util.h"
#include "x86/describe.h"

struct thunk {
    bool uses_mmx;
    uint8_t code[]; /* takes the frame in rdi, with its flags as lahf and seto leave them in ax */
};

struct assembly {
    uint8_t *code;
    size_t length;
    bool failed;
};

static void emit_bytes(struct assembly *out, const void *bytes, size_t count)
{
    memcpy(out->code + out->length, bytes, count);
    out->length += count;
}

static void emit_request(struct assembly *out, const ZydisEncoderRequest *request)
{
    ZyanUSize length = MAX_INSN_BYTES;
    if (ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(request, out->code + out->length, &length)))
        out->length += length;
    else
        out->failed = true;
}

static ZydisEncoderOperand frame_field(size_t offset, unsigned size)
{
    return (ZydisEncoderOperand){
        .type = ZYDIS_OPERAND_TYPE_MEMORY,
        .mem = {.base = ZYDIS_REGISTER_RDI, .displacement = (int64_t)offset, .size = size},
    };
}

static void emit_transfer(struct assembly *out, ZydisRegister reg, size_t offset, bool store, bool legacy)
{
    ZydisEncoderRequest request = {.machine_mode = ZYDIS_MACHINE_MODE_LONG_64, .operand_count = 2};
    int memory_at = !store;
    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
        request.mnemonic = legacy ? ZYDIS_MNEMONIC_MOVDQU : ZYDIS_MNEMONIC_VMOVDQU;
        break;
    case ZYDIS_REGCLASS_ZMM:
        request.mnemonic = ZYDIS_MNEMONIC_VMOVDQU64;
        request.operands[1] =
            (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = ZYDIS_REGISTER_K0};
        request.operand_count = 3;
        break;
    case ZYDIS_REGCLASS_MASK:
        request.mnemonic = ZYDIS_MNEMONIC_KMOVQ;
        break;
    case ZYDIS_REGCLASS_MMX:
        request.mnemonic = ZYDIS_MNEMONIC_MOVQ;
        break;
    default:
        request.mnemonic = ZYDIS_MNEMONIC_MOV;
        reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    }
    int last = request.operand_count - 1;
    request.operands[memory_at ? last : 0] =
        frame_field(offset, ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg) / 8);
    request.operands[memory_at ? 0 : last] =
        (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = reg};
    emit_request(out, &request);
}

/* A register like `reg` that the ABI lets a callee change, and that no instruction uses implicitly. */
static ZydisRegister own_register(ZydisRegister reg, int number)
{
    ZydisRegisterClass class = ZydisRegisterGetClass(reg);
    if (class == ZYDIS_REGCLASS_GPR8)
        return ZYDIS_REGISTER_R8B + number;
    bool general =
        class == ZYDIS_REGCLASS_GPR16 || class == ZYDIS_REGCLASS_GPR32 || class == ZYDIS_REGCLASS_GPR64;
    return ZydisRegisterEncode(class, number + (general ? R8 : 1));
}

static bool can_supply(const struct x86_operand *operand, const ZydisDecodedOperand *source)
{
    if (operand->kind == OPERAND_GPR && source->visibility != ZYDIS_OPERAND_VISIBILITY_EXPLICIT)
        return operand->reg <= RDX && !operand->offset;
    return operand->kind != OPERAND_X87 && operand->kind != OPERAND_ADDRESS &&
           operand->kind != OPERAND_OTHER && operand->size <= VECTOR_BYTES;
}

/* Points the request's operands at the frame and at registers of their own, which `registers` receives. */
static bool rename_operands(const struct x86_form *form, const struct zydis_insn *decoded,
                            ZydisEncoderRequest *request, ZydisRegister *registers)
{
    int number = 0;
    for (int i = 0; i < decoded->insn.operand_count; i++) {
        const ZydisDecodedOperand *source = &decoded->operands[i];
        if (!operand_is_listed(decoded, source))
            continue;
        if (!can_supply(&form->operands[number], source))
            return false;
        if (source->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            request->operands[i] = frame_field(number * sizeof(union wide), request->operands[i].mem.size);
        } else if (source->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            registers[number] = source->reg.value;
            if (source->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT)
                request->operands[i].reg.value = registers[number] = own_register(source->reg.value, number);
        }
        number++;
    }
    request->prefixes = 0;
    request->address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_NONE;
    return number == form->operand_count;
}

size_t thunk_assemble(const struct x86_insn *insn, uint8_t code[MAX_THUNK_BYTES])
{
    static const uint8_t set_flags[] = {0x04, 0x7f, 0x9e};       /* add al, 127; sahf */
    static const uint8_t get_flags[] = {0x9f, 0x0f, 0x90, 0xc0}; /* lahf; seto al */
    static const uint8_t vzeroupper[] = {0xc5, 0xf8, 0x77}, ret[] = {0xc3};
    const struct x86_form *form = insn->form;
    struct zydis_insn decoded;
    ZydisEncoderRequest request;
    ZydisRegister registers[COUNT_OF(form->operands)] = {ZYDIS_REGISTER_NONE};
    if (zydis_decode(insn->bytes, form->length, &decoded) != DECODED ||
        ZYAN_FAILED(ZydisEncoderDecodedInstructionToEncoderRequest(
            &decoded.insn, decoded.operands, decoded.insn.operand_count_visible, &request)) ||
        !rename_operands(form, &decoded, &request, registers))
        return 0;

    struct assembly out = {.code = code};
    bool legacy = form->encoding == ENCODING_LEGACY;
    emit_transfer(&out, ZYDIS_REGISTER_RAX, offsetof(struct thunk_frame, flags), false, legacy);
    emit_bytes(&out, set_flags, sizeof set_flags);
    for (int i = 0; i < form->operand_count; i++)
        if (registers[i] && form->operands[i].read)
            emit_transfer(&out, registers[i], i * sizeof(union wide), false, legacy);
    emit_request(&out, &request);
    for (int i = 0; i < form->operand_count; i++)
        if (registers[i] && form->operands[i].written)
            emit_transfer(&out, registers[i], i * sizeof(union wide), true, legacy);
    emit_bytes(&out, get_flags, sizeof get_flags);
    emit_transfer(&out, ZYDIS_REGISTER_RAX, offsetof(struct thunk_frame, flags), true, legacy);
    if (form->vector_bytes > 16)
        emit_bytes(&out, vzeroupper, sizeof vzeroupper);
    emit_bytes(&out, ret, sizeof ret);
    return out.failed ? 0 : out.length;
}

/* The extensions whose instructions thunks may run, each with its CPUID bit. */
static bool cpu_can_run(const struct x86_insn *insn)
{
    enum { EBX = 1, ECX, EDX };
    static const struct {
        const char *prefix; /* of Zydis's name for the set; the first match counts */
        uint32_t leaf;
        uint8_t reg, bit;
    } sets[] = {
        {"AVX512_VBMI2", 7, ECX, 6}, {"AVX512_VBMI", 7, ECX, 1}, {"AVX512F", 7, EBX, 31},
        {"AVX512BW", 7, EBX, 30},    {"AVX512DQ", 7, EBX, 17},   {"AVX512CD", 7, EBX, 28},
        {"AVX512_FP16", 7, EDX, 23}, {"AVX512", 0, 0, 0},        {"AVX_", 0, 0, 0},
        {"AVXAES", 0, 0, 0},         {"AVX2", 7, EBX, 5},        {"AVX", 1, ECX, 28},
        {"FMA4", 0, 0, 0},           {"FMA", 1, ECX, 12},        {"BMI1", 7, EBX, 3},
        {"BMI2", 7, EBX, 8},         {"SSE4A", 0, 0, 0},         {"SSE4", 1, ECX, 20},
        {"SSSE3", 1, ECX, 9},        {"SSE", 1, ECX, 0},         {"POPCNT", 1, ECX, 23},
        {"MOVBE", 1, ECX, 22},       {"LZCNT", 1, EDX, 0},       {"PENTIUM", 1, EDX, 0},
        {"CMOV", 1, EDX, 0},         {"LONGMODE", 1, EDX, 0},    {"I86", 1, EDX, 0},
        {"I186", 1, EDX, 0},         {"I386", 1, EDX, 0},        {"I486", 1, EDX, 0},
    };
    static uint32_t leaves[8][4]; /* CPUID is slow under a hypervisor */
    struct zydis_insn decoded;
    if (zydis_decode(insn->bytes, insn->form->length, &decoded) != DECODED ||
        insn->form->vector_bytes > cpu_vector_bytes ||
        (insn->form->encoding == ENCODING_EVEX && cpu_vector_bytes < VECTOR_BYTES))
        return false;
    if (!leaves[1][0]) {
        cpu_identify(1, 0, leaves[1]);
        cpu_identify(7, 0, leaves[7]);
    }
    const char *name = ZydisISASetGetString(decoded.insn.meta.isa_set);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        if (!strncmp(name, sets[i].prefix, strlen(sets[i].prefix)))
            return leaves[sets[i].leaf][sets[i].reg] >> sets[i].bit & 1;
    return false;
}

DEFINE_LOCK(thunk_lock, RANK_LEAF)

const struct thunk *thunk_make(const struct x86_insn *insn)
{
    enum { CHUNK_BYTES = 1 << 16 };
    static uint8_t *next, *end;
    uint8_t code[MAX_THUNK_BYTES];
    size_t length = thunk_assemble(insn, code);
    /* Whole cache lines, so that writing one thunk never disturbs a thread that runs another. */
    size_t size = align_up(sizeof(struct thunk) + length, 64);
    struct thunk *thunk = NULL;

    lock_take(&thunk_lock);
    if (length && cpu_can_run(insn)) {
        if (!next || size > (size_t)(end - next)) {
            next = reserve_pages(0, CHUNK_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC);
            end = next + CHUNK_BYTES;
        }
        thunk = (struct thunk *)next;
        next += size;
        thunk->uses_mmx = insn->form->uses_x87;
        memcpy(thunk->code, code, length);
    }
    lock_release(&thunk_lock);
    return thunk;
}

void thunk_run(const struct thunk *thunk, struct thunk_frame *frame)
{
    void (*code)(struct thunk_frame *) = (void (*)(struct thunk_frame *))(uintptr_t)thunk->code;
    frame->flags = (frame->flags & 0xff) << 8 | !!(frame->flags & FLAG_OF);
    if (thunk->uses_mmx) {
        _Alignas(16) uint8_t saved[512];
        __asm__ volatile("fxsave64 %0; fnclex" : "=m"(saved));
        code(frame);
        __asm__ volatile("fxrstor64 %0" : : "m"(saved));
    } else {
        code(frame);
    }
    frame->flags = flags_from_lahf(frame->flags);
}
