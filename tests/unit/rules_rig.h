/* A rig for the rules of definedness: a small guest whose instructions can be run on the CPU and stepped. */
#pragma once

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/options.h"
#include "linux/mappings.h"
#include "linux/task.h"
#include "tools/intercept.h"
#include "tools/memcheck/errors.h"
#include "tools/memcheck/syscalls.h"
#include "tools/memcheck/x86/trial.h"
#include "translate/translate.h"

enum { DATA = 0x20000000, DATA_BYTES = 512, CODE = DATA + 0x10000, STACK = DATA + 384 };

/* The values of a guest's state, or its undefined bits. */
struct world {
    uint64_t gpr[GPR_COUNT], flags, x87_status, mask[MASK_COUNT];
    uint8_t vector[VECTOR_COUNT][VECTOR_BYTES];
    uint8_t x87[8][16]; /* by physical register */
    uint8_t memory[DATA_BYTES];
};

static struct {
    int reads, writes, conditions, values;
    guest_addr address;
    size_t size;
    origin_id origin;
} errors;

static bool overreads_tolerated;

void error_invalid_access(guest_addr address, size_t size, bool is_write)
{
    ++*(is_write ? &errors.writes : &errors.reads);
    errors.address = address;
    errors.size = size;
}

void error_undefined_condition(origin_id origin)
{
    errors.conditions++;
    errors.origin = origin;
}

void error_undefined_value(size_t size, origin_id origin)
{
    errors.values++;
    errors.size = size;
    errors.origin = origin;
}

bool intercept_has_nameless_string_code(guest_addr pc)
{
    (void)pc;
    return overreads_tolerated;
}

bool memcheck_take_notice(guest_addr address)
{
    (void)address;
    return false;
}

static inline int error_count(void)
{
    return errors.reads + errors.writes + errors.conditions + errors.values;
}

/* --- The CPU as the oracle. --- */

struct x87_image {
    _Alignas(16) uint16_t control;
    uint16_t status;
    uint8_t tags, unused[19];
    uint32_t mxcsr, mxcsr_mask;
    uint8_t stack[8][16], rest[352];
};

struct world rig_world;
struct x87_image rig_x87;
uint64_t rig_saved_sp, rig_code;
static uint8_t x87_tags; /* a bit for each physical register that is not empty */
static sigjmp_buf trapped;

void rig_enter(void), rig_leave(void);
__asm__(
    ".text\n"
    ".macro rig_move op, place, register, store\n"
    ".if \\store\n \\op %\\register, rig_world+\\place(%rip)\n"
    ".else\n \\op rig_world+\\place(%rip), %\\register\n .endif\n"
    ".endm\n"
    ".macro rig_vectors store\n"
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n rig_move vmovdqu, 208+64*\\n, ymm\\n, \\store\n .endr\n"
    "cmpl $64, cpu_vector_bytes(%rip)\n jne 1f\n"
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "rig_move vmovups, 208+64*\\n, zmm\\n, \\store\n .endr\n"
    ".irp n, 0,1,2,3,4,5,6,7\n rig_move kmovq, 144+8*\\n, k\\n, \\store\n .endr\n"
    "1:\n"
    ".endm\n"
    "rig_enter:\n"
    ".irp r, rbx, rbp, r12, r13, r14, r15\n push %\\r\n .endr\n"
    "mov %rsp, rig_saved_sp(%rip)\n"
    "fxrstor64 rig_x87(%rip)\n"
    "rig_vectors 0\n"
    "push rig_world+128(%rip)\n popf\n"
    ".set at, 0\n"
    ".irp r, rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"
    "mov rig_world+at(%rip), %\\r\n .set at, at+8\n .endr\n"
    "jmp *rig_code(%rip)\n"
    "rig_leave:\n"
    ".set at, 0\n"
    ".irp r, rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"
    "mov %\\r, rig_world+at(%rip)\n .set at, at+8\n .endr\n"
    "mov rig_saved_sp(%rip), %rsp\n"
    "pushf\n pop rig_world+128(%rip)\n cld\n"
    "rig_vectors 1\n"
    "fxsave64 rig_x87(%rip)\n fninit\n vzeroupper\n"
    ".irp r, r15, r14, r13, r12, rbp, rbx\n pop %\\r\n .endr\n"
    "ret\n");
_Static_assert(offsetof(struct world, flags) == 128 && offsetof(struct world, vector) == 208,
               "see rig_enter");

static inline void fill_x87_image(const struct world *values)
{
    rig_x87 =
        (struct x87_image){.control = 0x37f, .status = values->x87_status, .tags = x87_tags, .mxcsr = 0x1f80};
    for (unsigned i = 0; i < 8; i++)
        memcpy(rig_x87.stack[i], values->x87[((values->x87_status >> 11) + i) % 8], X87_BYTES);
}

static inline void place_for_cpu(const struct x86_insn *insn)
{
    static const uint8_t jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    uint8_t *code = guest_pointer(rig_code = CODE + PAGE_BYTES);
    uintptr_t back = (uintptr_t)rig_leave;
    code = mempcpy(code, insn->bytes, insn->form->length);
    code = mempcpy(code, jump_through_next_word, sizeof jump_through_next_word);
    memcpy(code, &back, sizeof back);
}

/* Runs the instruction that was placed. False if it traps. Its x87 tags are left in rig_x87. */
static inline bool run_on_cpu(struct world *values)
{
    rig_world = *values;
    memcpy(guest_pointer(DATA), values->memory, DATA_BYTES);
    fill_x87_image(values);
    if (sigsetjmp(trapped, false))
        return false;
    rig_enter();
    *values = rig_world;
    values->flags &= STATUS_FLAGS | FLAG_DF;
    values->x87_status = rig_x87.status;
    for (unsigned i = 0; i < 8; i++)
        memcpy(values->x87[((rig_x87.status >> 11) + i) % 8], rig_x87.stack[i], X87_BYTES);
    memcpy(values->memory, guest_pointer(DATA), DATA_BYTES);
    return true;
}

/* --- The thread that the rules see. --- */

static inline void set_values(const struct world *values)
{
    memcpy(vcpu.cpu.gpr, values->gpr, sizeof values->gpr);
    vcpu.cpu.rflags = values->flags;
    memcpy(vcpu.cpu.mask, values->mask, sizeof values->mask);
    memcpy(vcpu.cpu.vector, values->vector, sizeof values->vector);
    memcpy(guest_pointer(DATA), values->memory, DATA_BYTES);
    fill_x87_image(values);
}

static inline void set_undefined(const struct world *undefined)
{
    struct register_shadow *shadow = &register_shadow;
    memset(shadow, 0, sizeof *shadow);
    memset(shadow->vector, 0x5a, sizeof shadow->vector); /* stale bits must not be seen */
    memcpy(shadow->gpr, undefined->gpr, sizeof undefined->gpr);
    shadow->flags = undefined->flags;
    memcpy(shadow->mask, undefined->mask, sizeof undefined->mask);
    for (int reg = 0; reg < VECTOR_COUNT; reg++) {
        for (size_t at = 0; at < sizeof undefined->vector[reg]; at += LANE_BYTES) {
            if (*(const uint32_t *)(undefined->vector[reg] + at)) {
                memcpy(shadow->vector[reg] + at, undefined->vector[reg] + at, LANE_BYTES);
                shadow->lane_tracked[reg][at / LANE_BYTES] = 0xff;
                shadow->uppers_tracked |= at >= 16 && reg < 16;
            }
        }
    }
    memcpy(shadow->x87, undefined->x87, sizeof shadow->x87);
    shadow->x87_conditions = undefined->x87_status;
    retrack_x87(shadow);
    memset(shadow_of(DATA), 0, DATA_BYTES);
    for (size_t at = 0; at < DATA_BYTES; at += 64)
        shadow_store(DATA + at, 64, undefined->memory + at, 0);
}

static inline void get_undefined_world(struct world *undefined)
{
    const struct register_shadow *shadow = &register_shadow;
    memcpy(undefined->gpr, shadow->gpr, sizeof undefined->gpr);
    undefined->flags = shadow->flags;
    memcpy(undefined->mask, shadow->mask, sizeof undefined->mask);
    for (int reg = 0; reg < VECTOR_COUNT; reg++)
        for (size_t at = 0; at < sizeof undefined->vector[reg]; at++)
            undefined->vector[reg][at] = shadow->vector[reg][at] & shadow->lane_tracked[reg][at / LANE_BYTES];
    memcpy(undefined->x87, shadow->x87, sizeof shadow->x87);
    undefined->x87_status = shadow->x87_conditions;
    memcpy(undefined->memory, shadow_of(DATA), DATA_BYTES);
}

/* After set_values. */
static inline bool step_with_x87(const struct x86_insn *insn)
{
    vcpu.cpu.rip = insn->pc;
    __asm__ volatile("fxrstor64 %0"
                     :
                     : "m"(rig_x87)
                     : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
                       "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    bool moved_on = step_instruction(insn);
    __asm__ volatile("fninit");
    return moved_on;
}

static void on_trap(int signal)
{
    (void)signal;
    __asm__ volatile("cld");
    siglongjmp(trapped, 1);
}

/* Within a test, since cmocka installs handlers of its own before each. */
static inline void catch_traps(void)
{
    static const int traps[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    static char stack[1 << 16];
    if (!__builtin_cpu_supports("avx2"))
        skip();
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (size_t i = 0; i < COUNT_OF(traps); i++)
        sigaction(traps[i], &(struct sigaction){.sa_handler = on_trap, .sa_flags = SA_ONSTACK | SA_NODEFER},
                  NULL);
}

static inline int set_up_rig(void **state)
{
    (void)state;
    cpu_detect();
    vcpu.stack_floor = UINT64_MAX; /* no part of the data is dead stack */
    options.track_origins = true;  /* so that their memory is reserved */
    static struct signal_action default_actions[NSIG];
    task.signals.actions = default_actions;
    shadow_init();
    options.track_origins = false;
    reserve_pages(DATA - PAGE_BYTES, 4 * PAGE_BYTES, PROT_READ | PROT_WRITE);
    reserve_pages(CODE, 2 * PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC);
    mappings_add_arena(DATA - PAGE_BYTES, 4 * PAGE_BYTES);
    return 0;
}
