/* Short sequences whose results must be exactly as defined as they really are. Each starts with these inputs:
 *
 *   rdi   points to 64 undefined bytes, then 64 defined zeros, then 32 bytes that may not be accessed
 *   rsi   points to the defined string "abc", after whose terminator all is undefined
 *   rax   is undefined, and so are xmm0 and ymm0; all else is a defined 0
 *
 * and leaves its result in rax. */
#include <stdio.h>

#include "rules_rig.h"
#include "x86/describe.h"

#define ALL (~0UL)

struct code {
    const char *text;
    const uint8_t *start, *end;
};

#define ASSEMBLE(source)                                                                                     \
    ({                                                                                                       \
        struct code assembled = {.text = source};                                                            \
        __asm__(".pushsection .rodata\n.intel_syntax noprefix\n8:\n" source                                  \
                "\n9:\n.att_syntax\n.popsection\nlea 8b(%%rip), %0\nlea 9b(%%rip), %1"                       \
                : "=r"(assembled.start), "=r"(assembled.end));                                               \
        assembled;                                                                                           \
    })

enum { UNDEFINED_AT = 0, FORBIDDEN_AT = 128, STRING_AT = 192, SOME_ORIGIN = 5, OTHER_ORIGIN = 9 };

static struct world values;

static void reset(void)
{
    struct world undefined = {.gpr[RAX] = ALL};
    values = (struct world){
        .gpr = {[RAX] = 0x1122334455667788, [RSP] = STACK, [RDI] = DATA, [RSI] = DATA + STRING_AT}};
    memset(undefined.vector[0], 0xff, sizeof undefined.vector[0]);
    memset(undefined.memory + UNDEFINED_AT, 0xff, 64);
    memset(undefined.memory + STRING_AT + 4, 0xff, 60);
    memcpy(values.memory + STRING_AT, "abc\0xyz", 8);
    x87_tags = 0;
    memset(&vcpu.cpu, 0, sizeof vcpu.cpu);
    set_undefined(&undefined);
    shadow_set_no_access(DATA + FORBIDDEN_AT, 32);
    memset(&errors, 0, sizeof errors);
}

/* Runs up to the end or to a call or return. What this CPU lacks is only stepped. */
static void run(struct code code)
{
    size_t length = code.end - code.start;
    memset(guest_pointer(CODE), 0xcc, PAGE_BYTES);
    memcpy(guest_pointer(CODE), code.start, length);
    for (guest_addr pc = CODE; pc < CODE + length;) {
        struct x86_insn insn;
        assert_int_equal(x86_decode(guest_pointer(pc), 16, pc, &insn), DECODED);
        set_values(&values);
        if (step_with_x87(&insn)) {
            memcpy(values.gpr, vcpu.cpu.gpr, sizeof values.gpr);
            memcpy(values.memory, guest_pointer(DATA), DATA_BYTES);
            values.flags = vcpu.cpu.rflags;
            pc = vcpu.cpu.rip;
            continue;
        }
        pc += insn.form->length;
        struct step step = {.cpu = &vcpu.cpu, .shadow = &register_shadow};
        const struct effects *effects = effects_of(&insn);
        if (insn.form->flow == FLOW_JUMP || insn.form->flow == FLOW_BRANCH) {
            if (insn.form->flow == FLOW_JUMP || get_condition(&step, insn.form->opcode & 15).value)
                pc = insn.imm;
        } else if (insn.form->flow != FLOW_PLAIN) {
            return;
        } else if (effects->masks_written && insn.form->operands[1].kind == OPERAND_GPR) {
            values.mask[insn.form->operands[0].reg] = values.gpr[insn.form->operands[1].reg];
        } else if (insn.form->encoding != ENCODING_EVEX && !effects->masks_read && !effects->masks_written) {
            place_for_cpu(&insn);
            assert_true(run_on_cpu(&values));
            x87_tags = rig_x87.tags;
        }
    }
}

static void expect(struct code code, uint64_t undefined, int reads, int writes, int conditions,
                   int bad_values)
{
    catch_traps();
    reset();
    run(code);
    if (register_shadow.gpr[RAX] != undefined || errors.reads != reads || errors.writes != writes ||
        errors.conditions != conditions || errors.values != bad_values)
        fail_msg("%s\nleaves %#lx undefined, with %d reads, %d writes, %d conditions and %d values reported",
                 code.text, register_shadow.gpr[RAX], errors.reads, errors.writes, errors.conditions,
                 errors.values);
}

#define LEAVES(undefined, source) expect(ASSEMBLE(source), undefined, 0, 0, 0, 0)
#define BAD_READS(count, undefined, source) expect(ASSEMBLE(source), undefined, count, 0, 0, 0)
#define BAD_WRITES(count, source) expect(ASSEMBLE("xor eax, eax;" source), 0, 0, count, 0, 0)
#define BAD_CONDITION(source) expect(ASSEMBLE(source "; mov eax, 0"), 0, 0, 0, 1, 0)
#define BAD_VALUE(source) expect(ASSEMBLE(source "; mov eax, 0"), 0, 0, 0, 0, 1)
#define CONDITION(undefined, source, code) LEAVES(undefined, source "; set" code " al; movzx eax, al")

static void logic_and_arithmetic(void **state)
{
    (void)state;
    LEAVES(0xf0, "and eax, 0xf0");
    LEAVES(0xffffff0f, "or eax, 0xf0");
    LEAVES(0, "stc; sbb rax, rax");
    LEAVES(0xffffffffffff00ff, "xor ah, ah");
    LEAVES(0xf0, "and eax, 0xf0; add eax, 0x10f");
    LEAVES(0x1f0, "and eax, 0xf0; add eax, 0x10");
    LEAVES(0x22, "and eax, 0x11; add eax, eax");
    LEAVES(0x22, "and eax, 0x11; lea eax, [rax+rax]");
    LEAVES(0x88, "and eax, 0x11; lea eax, [rcx+rax*8+1]");
    LEAVES(0x01010101, "and eax, 1; imul eax, eax, 0x01010101");
    LEAVES(0xffffff00, "shl eax, 8; mov ecx, 0x7777777; imul eax, ecx");
    LEAVES(0xffffffffffffff80, "and eax, 0x80; movsx rax, al");
    LEAVES(0xf000000f, "and eax, 0xff; ror eax, 4");
    LEAVES(0x0f, "xor ecx, ecx; shld ecx, eax, 4; mov eax, ecx");
    LEAVES(0xfffffff7, "btr eax, 3");
    LEAVES(0x10, "and eax, 0x02; mov ecx, 0x55; xor eax, 4; pdep eax, eax, ecx; shl eax, 2");
    LEAVES(0x2, "and eax, 0x0c; mov ecx, 0x55; pext eax, eax, ecx");
    LEAVES(0x7, "mov ecx, 3; bzhi eax, eax, ecx");
    LEAVES(0, "shl rax, 8; or al, 0x10; bsf rax, rax");
    LEAVES(0, "shr eax, 8; bts eax, 28; lzcnt eax, eax");
    LEAVES(0xffffff00, "shl eax, 8; or al, 0x11; blsr eax, eax");
    LEAVES(0x3, "and eax, 7; popcnt eax, eax");
    LEAVES(0, "mov ecx, 1; test ecx, ecx; cmovnz rax, rcx");
    LEAVES(0x6, "test eax, eax; mov eax, 3; mov ecx, 5; cmovnz eax, ecx");
    LEAVES(0xff, "and eax, 0xff; push rax; xor eax, eax; pop rax");
    LEAVES(0x44, "and eax, 1; pushfq; pop rax");
    LEAVES(0xfffffffe, "lock or dword ptr [rdi], 1; mov eax, [rdi]");
    LEAVES(0xfffffeff, "mov ecx, 40; lock bts [rdi], ecx; mov eax, [rdi+4]");
}

static void comparisons(void **state)
{
    (void)state;
    CONDITION(0, "mov al, 1; cmp eax, 2", "e");
    CONDITION(1, "mov al, 2; cmp eax, 2", "e");
    CONDITION(0, "and eax, 0xfd; add eax, -2", "e");
    CONDITION(0, "movzx eax, al; cmp eax, 0x101", "ae");
    CONDITION(0, "movzx eax, al; cmp eax, 0xff", "a");
    CONDITION(1, "movzx eax, al; cmp eax, 0xff", "b");
    CONDITION(0, "movzx eax, al; cmp eax, 0xff", "le");
    CONDITION(0, "btr eax, 31; cmp eax, -5", "l");
    CONDITION(1, "btr eax, 31; cmp eax, -5", "s");
    CONDITION(0, "or al, 4; test eax, eax", "z");
    CONDITION(0, "and eax, 0xff; test eax, 0x100", "z");
    CONDITION(0, "mov byte ptr [rdi], 1; mov eax, [rdi]; lock cmpxchg [rdi], ecx", "z");
}

static void vectors(void **state)
{
    (void)state;
    LEAVES(0xfff0, "movdqu xmm1, [rsi]; pcmpeqb xmm1, xmm2; pmovmskb eax, xmm1");
    LEAVES(0, "vpcmpeqb ymm1, ymm2, [rsi]; vpmovmskb eax, ymm1; tzcnt eax, eax");
    LEAVES(0, "pminub xmm0, xmm1; movq rax, xmm0");
    LEAVES(0, "pcmpeqb xmm1, xmm1; pmaxub xmm0, xmm1; movq rax, xmm0");
    LEAVES(0, "pcmpeqb xmm1, xmm1; psubusb xmm0, xmm1; movq rax, xmm0");
    LEAVES(0, "psrlw xmm0, 8; pcmpeqw xmm1, xmm1; pcmpgtw xmm0, xmm1; movq rax, xmm0");
    LEAVES(0x0f0f0f0f, "psrlw xmm0, 12; packuswb xmm0, xmm0; movd eax, xmm0");
    LEAVES(0, "movdqu xmm0, [rsi]; pshufb xmm0, xmm1; movq rax, xmm0");
    LEAVES(0, "pmaddwd xmm0, xmm1; movq rax, xmm0");
    LEAVES(0, "vpblendvb ymm0, ymm1, ymm0, ymm2; vmovq rax, xmm0");
    LEAVES(0xffffffff00000000, "movss xmm0, xmm1; addps xmm0, xmm1; movq rax, xmm0");
    LEAVES(0, "cvtsi2sd xmm0, ecx; sqrtsd xmm0, xmm0; cvttsd2si rax, xmm0");
    LEAVES(0, "vcvtsi2sd xmm1, xmm0, ecx; vfmadd231sd xmm1, xmm1, xmm1; vcvttsd2si rax, xmm1");
    LEAVES(0, "vsqrtss xmm1, xmm0, xmm2; vcvtss2sd xmm1, xmm0, xmm1; vmovq rax, xmm1");
    LEAVES(0, "blendps xmm0, xmm1, 7; dpps xmm0, xmm0, 0x71; movq rax, xmm0");
    LEAVES(0, "movsd xmm0, xmm1; pclmulqdq xmm0, xmm0, 0; movq rax, xmm0");
    LEAVES(0, "movsd xmm0, xmm1; cvtps2pd xmm0, xmm0; pextrq rax, xmm0, 1");
    LEAVES(0, "vzeroupper; vextracti128 xmm0, ymm0, 1; vmovq rax, xmm0");
    LEAVES(0, "movdqu xmm0, [rsi]; pcmpistri xmm0, [rsi], 0x3a; mov eax, ecx");
    LEAVES(0, "movdqu xmm0, [rsi]; pcmpistri xmm0, [rsi], 0x0c; mov eax, ecx");
    LEAVES(0, "mov eax, 3; mov edx, 4; movdqu xmm0, [rsi]; pcmpestrm xmm0, [rsi], 0; movq rax, xmm0");
    CONDITION(0, "movdqu xmm0, [rsi]; ptest xmm0, xmm0", "z");
    CONDITION(0, "vmovsd xmm0, xmm0, xmm1; vucomisd xmm0, xmm0", "p");
    LEAVES(0xffffffff, "mov ecx, -1; vmovd xmm1, ecx; vpgatherdd xmm2, [rdi+xmm3*4], xmm1; vmovq rax, xmm2");
    LEAVES(0xff00ff00ff00ff00, "movq mm0, rax; punpcklbw mm1, mm0; movq rax, mm1");
}

static void x87_and_saved_state(void **state)
{
    (void)state;
    LEAVES(0, "fld qword ptr [rdi]; fld1; fld1; faddp; fstp qword ptr [rsi]; mov rax, [rsi]");
    LEAVES(ALL, "fld qword ptr [rdi]; fld1; fxch; fstp qword ptr [rsi]; mov rax, [rsi]");
    LEAVES(0x4500, "fld qword ptr [rdi]; ftst; xor eax, eax; fnstsw ax");
    CONDITION(1, "fld qword ptr [rdi]; fldz; fcomip", "b");
    LEAVES(ALL,
           "fld qword ptr [rdi]; fnsave [rsi]; fld1; frstor [rsi]; fstp qword ptr [rsi]; mov rax, [rsi]");
#define AWAY "lea rbx, [rdi+1024]; mov eax, 7;"
    LEAVES(ALL, AWAY "fxsave [rbx]; pxor xmm0, xmm0; fxrstor [rbx]; movq rax, xmm0");
    LEAVES(0, AWAY "fxsave [rbx]; movdqa xmm1, xmm0; fxrstor [rbx]; movq rax, xmm1");
    LEAVES(ALL, AWAY "vpcmpeqb ymm1, ymm1, ymm1; xsave [rbx]; vzeroall; xrstor [rbx];"
                     "vextracti128 xmm0, ymm0, 1; vmovq rax, xmm0");
}

static void accesses(void **state)
{
    (void)state;
    BAD_READS(1, 0, "mov rax, [rdi+128]");
    BAD_READS(1, 0, "mov rax, [rdi+124]");
    BAD_READS(2, 0, "xor eax, eax; add [rdi+128], eax");
    BAD_WRITES(1, "mov [rdi+126], eax");
    BAD_WRITES(2, "add rdi, 120; mov ecx, 10; rep stosb");
    BAD_WRITES(1, "mov eax, 1; xsave [rdi]; xor eax, eax");
    BAD_WRITES(0, "add rdi, 128; rep stosb");
    BAD_WRITES(0, "mov ecx, -1; vmovd xmm1, ecx; vmaskmovps [rdi+124], ymm1, ymm0");
    BAD_WRITES(1, "mov rcx, -1; vmovq xmm1, rcx; vmaskmovps [rdi+124], ymm1, ymm0");
    LEAVES(0xffffffff00000000, "mov ecx, 8; rep movsb; mov rax, [rdi-8]");
    LEAVES(0, "lea rdi, [rsi+1]; mov ecx, 20; rep movsb; mov rax, [rdi-8]");
    LEAVES(0, "mov rdi, rsi; xor eax, eax; or rcx, -1; repne scasb; mov rax, rcx");
    BAD_CONDITION("xor eax, eax; mov ecx, 4; repne scasb");
    BAD_VALUE("and eax, 8; mov cl, [rsi+rax]; mov cl, [rsi+rax]");
    BAD_VALUE("call rax");

    reset();
    shadow_set_no_access(DATA + 125, 3);
    run(ASSEMBLE("mov rax, [rdi+120]"));
    assert_int_equal(register_shadow.gpr[RAX], 0xffffff0000000000);
    assert_int_equal(error_count(), 0);
    overreads_tolerated = true;
    LEAVES(ALL, "movdqu xmm1, [rdi+130]; movq rax, xmm1");
    BAD_READS(1, 0, "mov rax, [rdi+130]");
    LEAVES(0, "pcmpeqb xmm0, xmm1; pmovmskb eax, xmm0");
    overreads_tolerated = false;
}

static void branches(void **state)
{
    (void)state;
    LEAVES(ALL, "cmp eax, 5; jne 1f; cmp byte ptr [rdi+64], 0; jne 2f; 1: ret; 2: call rcx");
    LEAVES(ALL, "push rbx; cmp eax, 5; jg 1f; test ecx, ecx; jne 2f; pop rbx; ret; 1: pop rbx; ret; 2: ud2");
    LEAVES(ALL, "cmp eax, 1; jle 1f; cmp eax, 5; jg 1f; test ecx, ecx; jnz 2f; 1: ret; 2: ud2");
    LEAVES(ALL, "test eax, eax; jz 1f; mov [rsi], ecx; jmp 2f; 1: mov [rsi], edx; 2: ret");
    LEAVES(ALL, "pcmpeqb xmm1, xmm1; test eax, eax; jnz 1f; comisd xmm1, xmm1; 1: nop");
    /* What the arms leave different is undefined, whichever of them runs. */
    LEAVES(2, "mov ecx, 1; test eax, eax; jz 1f; mov ecx, 3; 1: mov eax, ecx");
    LEAVES(2, "mov ecx, 1; test eax, eax; jnz 1f; mov ecx, 3; 1: mov eax, ecx");
    LEAVES(ALL, "test eax, eax; jz 1f; mov eax, 3; 1: nop");
    LEAVES(1, "inc ecx; test eax, eax; jnz 1f; movd xmm1, ecx; 1: movd eax, xmm1");
    BAD_CONDITION("test eax, eax; jz 1f; mov [rsi], ecx; 1: jz 2f; mov [rsi], ecx; 2: nop");
    BAD_CONDITION("test eax, eax; jnz 1f; call rcx; 1: nop");
    BAD_CONDITION("inc ecx; cmp eax, 5; jne 1f; test ecx, ecx; jz 1f; call rcx; 1: nop");
    BAD_CONDITION("test eax, eax; jnz 1f; mov ecx, [rdi+128]; 1: nop");
    BAD_CONDITION("test eax, eax; jz 1f; inc ecx; 1: mov [rsi], ecx");
    BAD_CONDITION("test eax, eax; jz 1f; inc ecx; 1: mov esi, ecx; mov eax, 0; call rbx");
    BAD_CONDITION("cmp eax, 1; je 1f; jb 2f; 1: inc ecx; 2: mov [rsi], ecx");
    BAD_CONDITION("inc ecx; test eax, eax; jz 1f; movd xmm1, ecx; 1: movss [rsi], xmm1");
    /* A result that the caller uses. The code lies 64 KiB above the data. */
    expect(ASSEMBLE("3: lea ecx, [rdi+0x10000+2f-3b]; push rcx; test eax, eax; mov eax, 0; jz 1f; inc eax; "
                    "1: ret; 2: mov [rsi], eax"),
           0, 0, 0, 1, 0);
}

static void origins(void **state)
{
    (void)state;
    catch_traps();
    options.track_origins = true;
    reset();
    shadow_set_undefined(DATA, 8, SOME_ORIGIN);
    shadow_set_undefined(DATA + 8, 8, OTHER_ORIGIN);
    run(ASSEMBLE("movdqu xmm1, [rdi]; movdqa xmm2, xmm1; movdqu [rsi], xmm2; mov ecx, [rsi+8]; add ecx, 1;"
                 "push rcx; pop rdx; cmp edx, 7; jne 1f; call rbx; 1: nop"));
    options.track_origins = false;
    assert_int_equal(errors.conditions, 1);
    assert_int_equal(errors.origin, OTHER_ORIGIN);
}

static void undefined_values_can_be_ignored(void **state)
{
    (void)state;
    options.undef_value_errors = false;
    LEAVES(0, "mov rax, [rdi]");
    BAD_READS(1, 0, "mov rax, [rdi+128]");
    options.undef_value_errors = true;
}

/* Nothing here needs a CPU that has AVX-512. Braces are escaped for the compiler. */
#define K1 "%{k1%}"
#define ZEROING "%{z%}"
#define MASK(value) "mov ecx, " #value "; kmovd k1, ecx;"

static void avx512(void **state)
{
    (void)state;
    LEAVES(0xffffffff00000000, MASK(1) "vpaddd zmm0" K1 ", zmm1, zmm2; vmovq rax, xmm0");
    LEAVES(0, MASK(1) "vpaddd zmm0" K1 ZEROING ", zmm1, zmm2; vmovq rax, xmm0");
    LEAVES(0xff00ff, MASK(5) "vmovdqu8 zmm17" K1 ZEROING ", [rdi]; vmovq rax, xmm17");
    LEAVES(0, MASK(3) "vmovdqu8 zmm17" K1 ZEROING ", [rdi+126]; vmovq rax, xmm17");
    BAD_READS(1, 0, MASK(7) "vmovdqu8 zmm17" K1 ZEROING ", [rdi+126]; vmovq rax, xmm17");
    BAD_WRITES(0, MASK(1) "vmovups [rdi+124]" K1 ", zmm0");
    BAD_WRITES(1, MASK(3) "vmovups [rdi+124]" K1 ", zmm0");
    LEAVES(0xffff0000ffffffff, MASK(4) "vmovdqu16 [rdi]" K1 ", zmm1; mov rax, [rdi]");
    LEAVES(0, "vaddps zmm1, zmm2, [rsi]%{1to16%}; vmovq rax, xmm1");
    LEAVES(ALL, "vaddps zmm1, zmm2, [rdi+60]%{1to16%}; vmovq rax, xmm1");
    LEAVES(0xfffffff0, "vpcmpeqb k2, ymm16, [rsi]; kmovd eax, k2");
    LEAVES(0x30, MASK(0x3f) "vpcmpub k2" K1 ", ymm16, [rsi], 4; kmovd eax, k2");
    LEAVES(0, "vptestnmb k2, ymm0, ymm16; kmovd eax, k2");
    LEAVES(0xff00, "kmovw k2, eax; kshiftlw k2, k2, 8; kmovd eax, k2");
    LEAVES(0, "kmovq k2, rax; kxnorw k2, k2, k2; kmovq rax, k2");
    LEAVES(0, "vpternlogd zmm0, zmm0, zmm0, 0xff; vmovq rax, xmm0");
    LEAVES(0, "vpternlogd zmm0, zmm1, zmm2, 0x80; vmovq rax, xmm0");
    LEAVES(0xffffffff, MASK(2) "vpblendmd zmm1" K1 ", zmm0, zmm2; vmovq rax, xmm1");
    LEAVES(0xffffffff, MASK(4) "vpcompressd zmm1" K1 ZEROING ", zmm0; vmovq rax, xmm1");
    LEAVES(0xffffffff00000000, MASK(2) "vpexpandd zmm1" K1 ", [rdi]; vmovq rax, xmm1");
    LEAVES(0xffffffff00000000, MASK(2) "vpgatherdd zmm1" K1 ", [rdi+zmm2*4]; vmovq rax, xmm1");
    LEAVES(0xffffffff00000000,
           MASK(1) "vaddss xmm1" K1 ", xmm0, xmm2; vmovss xmm1, xmm1, xmm2; vmovq rax, xmm1");
    LEAVES(0xffff, MASK(0) "vpmovsqb xmm0" K1 ", xmm1; vmovq rax, xmm0");
    LEAVES(0, "%{evex%} vmovq xmm1, xmm0; vpextrq rax, xmm1, 1");
    LEAVES(0, "vmovsd xmm0, xmm0, xmm1; %{evex%} vucomisd xmm0, xmm0; pushfq; pop rax");
    BAD_CONDITION("kmovw k1, eax; vmovups [rsi]" K1 ", xmm1");
}

static void check_evex_form(const struct x86_insn *insn)
{
    reset();
    values.gpr[RDI] = DATA + 256;
    values.mask[1] = 0x55;
    set_values(&values);
    step_instruction(insn);
    if (error_count())
        fail_msg("%s is reported", ZydisMnemonicGetString(insn->form->mnemonic));

    struct row row = plan_of(insn)->row;
    if (row.rule != RULE_VECTOR || row.operation < OP_PERMUTE || insn->form->write_mask)
        return;
    uint8_t code[MAX_THUNK_BYTES];
    size_t length = thunk_assemble(insn, code), found = 0;
    struct x86_insn part;
    for (size_t at = 0; at < length; at += part.form->length) {
        assert_int_equal(x86_decode(code + at, length - at, 0, &part), DECODED);
        found += part.form->mnemonic == insn->form->mnemonic && part.imm == insn->imm &&
                 part.form->vector_bytes == insn->form->vector_bytes &&
                 part.form->broadcast == insn->form->broadcast;
    }
    if (!found)
        fail_msg("no thunk for %s", ZydisMnemonicGetString(insn->form->mnemonic));
}

/* Each can be stepped, and each whose rule needs a thunk has one. */
static void every_evex_form(void **state)
{
    (void)state;
    catch_traps();
    int forms = 0;
    for (unsigned i = 0; i < 1 << 20; i++) {
        unsigned opcode = i & 255, prefix = i >> 8 & 3, map = i >> 10 & 7, wide = i >> 13 & 1,
                 length = i >> 14 & 3;
        unsigned masked = i >> 16 & 1, broadcast = i >> 17 & 1, in_memory = i >> 18 & 1, second = i >> 19;
        /* zmm2 or zmm6, then zmm0 unless unused, then zmm0 or [rdi + zmm1]. */
        uint8_t bytes[16] = {0x62,
                             0xf0 | map,
                             wide << 7 | 0x7c | prefix,
                             length << 5 | broadcast << 4 | 8 | masked,
                             opcode,
                             (in_memory ? 4 : 0xc0) | (2 + 4 * second) << 3,
                             0x0f,
                             1};
        struct x86_insn insn;
        if (x86_decode(bytes, sizeof bytes, CODE, &insn) == DECODED) {
            check_evex_form(&insn);
            forms++;
        }
    }
    assert_true(forms > 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logic_and_arithmetic),
        cmocka_unit_test(comparisons),
        cmocka_unit_test(vectors),
        cmocka_unit_test(x87_and_saved_state),
        cmocka_unit_test(accesses),
        cmocka_unit_test(branches),
        cmocka_unit_test(origins),
        cmocka_unit_test(undefined_values_can_be_ignored),
        cmocka_unit_test(avx512),
        cmocka_unit_test(every_evex_form),
    };
    return cmocka_run_group_tests(tests, set_up_rig, NULL);
}
