/* Signal frames as the kernel lays them out, and the guest's alternate stack. */
#include <string.h>

#include "linux/emulate.h"
#include "linux/mappings.h"
#include "linux/process.h"
#include "linux/task.h"

#define AUTODISARM (1U << 31)

enum {
    LEAST_ALTERNATE_STACK = 2048,
    CONTEXT_FLAGS = 7, /* the frame has extended state, and a stack segment that is restored */
    XSTATE_LEGACY = 3,
    XSTATE_PKRU = 1 << 9,
    DEFAULT_MXCSR = 0x1f80,
    DEFAULT_PKRU = 0x55555554,
    FLAG_RF = 1 << 16,
    RESTORED_FLAGS = STATUS_FLAGS | FLAG_TF | FLAG_DF | FLAG_AC,
};

struct kernel_context {
    uint64_t flags, link;
    stack_t stack;
    mcontext_t registers;
    signal_set mask;
};

struct signal_frame {
    uint64_t restorer;
    struct kernel_context context;
    siginfo_t info;
};
_Static_assert(sizeof(struct signal_frame) == 440, "the kernel's rt_sigframe");

struct xsave_image {
    _Alignas(64) uint8_t x87_control[24];
    uint32_t mxcsr, mxcsr_mask;
    uint8_t registers[432];
    struct _fpx_sw_bytes software;
    uint64_t features, reserved[7];
    uint8_t extended[3520];
};
_Static_assert(offsetof(struct xsave_image, features) == 512, "the header follows the legacy area");

static const struct xsave_image initial_state = {.mxcsr = DEFAULT_MXCSR};

static bool is_within_alternate_stack(guest_addr sp)
{
    return sp > task.thread.alternate_stack &&
           sp - task.thread.alternate_stack <= task.thread.alternate_stack_size;
}

static bool is_on_alternate_stack(guest_addr sp)
{
    return !(task.signals.alternate_flags & AUTODISARM) && is_within_alternate_stack(sp);
}

static stack_t alternate_stack_seen_from(guest_addr sp)
{
    unsigned state = is_on_alternate_stack(sp) ? SS_ONSTACK : 0;
    if (!task.thread.alternate_stack_size)
        state = SS_DISABLE;
    stack_t stack;
    memset(&stack, 0, sizeof stack);
    stack.ss_sp = guest_pointer(task.thread.alternate_stack);
    stack.ss_size = task.thread.alternate_stack_size;
    stack.ss_flags = (int)(state | (task.signals.alternate_flags & AUTODISARM));
    return stack;
}

static long set_alternate_stack(const stack_t *stack, guest_addr sp)
{
    unsigned mode = stack->ss_flags & ~AUTODISARM;
    if (is_on_alternate_stack(sp))
        return -EPERM;
    if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
        return -EINVAL;
    if (mode != SS_DISABLE && stack->ss_size < LEAST_ALTERNATE_STACK)
        return -ENOMEM;
    task.thread.alternate_stack = mode == SS_DISABLE ? 0 : (guest_addr)stack->ss_sp;
    task.thread.alternate_stack_size = mode == SS_DISABLE ? 0 : stack->ss_size;
    task.signals.alternate_flags = stack->ss_flags;
    return 0;
}

long emulate_sigaltstack(const struct syscall *call)
{
    stack_t old = alternate_stack_seen_from(vcpu.cpu.gpr[RSP]);
    if (call->args[0]) {
        stack_t wanted;
        long result = guest_read(&wanted, call->args[0], sizeof wanted)
                          ? set_alternate_stack(&wanted, vcpu.cpu.gpr[RSP])
                          : -EFAULT;
        if (result < 0)
            return result;
    }
    return !call->args[1] || guest_write(call->args[1], &old, sizeof old) ? 0 : -EFAULT;
}

static bool write_extended_state(guest_addr to)
{
    const uint32_t trailer = FP_XSTATE_MAGIC2;
    struct xsave_image image;
    memset(&image, 0, cpu_xsave_bytes);
    cpu_save_xstate(&vcpu.cpu, &image);
    image.features |= XSTATE_LEGACY;
    image.software = (struct _fpx_sw_bytes){.magic1 = FP_XSTATE_MAGIC1,
                                            .extended_size = cpu_xsave_bytes + sizeof trailer,
                                            .xstate_bv = cpu_xsave_features,
                                            .xstate_size = cpu_xsave_bytes};
    memcpy((char *)&image + cpu_xsave_bytes, &trailer, sizeof trailer);
    return guest_write(to, &image, image.software.extended_size);
}

static bool read_extended_state(guest_addr from, struct xsave_image *image)
{
    const size_t legacy_bytes = offsetof(struct xsave_image, features);
    if (!guest_read(image, from, legacy_bytes))
        return false;
    if (image->software.magic1 != FP_XSTATE_MAGIC1 || image->software.xstate_size != cpu_xsave_bytes)
        image->features = image->software.xstate_bv = XSTATE_LEGACY;
    else if (!guest_read(&image->features, from + legacy_bytes, cpu_xsave_bytes - legacy_bytes))
        return false;
    image->features &= image->software.xstate_bv & cpu_xsave_features;
    memset(image->reserved, 0, sizeof image->reserved);
    /* Loading a reserved bit of MXCSR would fault. */
    struct xsave_image own;
    __asm__("fxsave64 %0" : "=m"(own));
    return !(image->mxcsr & ~own.mxcsr_mask);
}

static void reset_extended_state(void)
{
    cpu_load_xstate(&vcpu.cpu, &initial_state);
    if (cpu_xsave_features & XSTATE_PKRU)
        __asm__ volatile("wrpkru" : : "a"(DEFAULT_PKRU), "c"(0), "d"(0));
}

static void save_registers(const siginfo_t *info, struct kernel_context *context)
{
    const uint64_t user_segments = 0x33 | 0x2bUL << 48;
    greg_t *saved = context->registers.gregs;
    for (int i = 0; i < GPR_COUNT; i++)
        saved[gpr_context_index[i]] = (greg_t)vcpu.cpu.gpr[i];
    bool is_fault = (SIGNAL_BIT(info->si_signo) & FAULT_SIGNALS) && info->si_code > 0;
    saved[REG_RIP] = (greg_t)vcpu.cpu.rip;
    saved[REG_EFL] = (greg_t)(vcpu.cpu.rflags | (is_fault && info->si_signo != SIGTRAP ? FLAG_RF : 0));
    saved[REG_CSGSFS] = (greg_t)user_segments;
    saved[REG_ERR] = (greg_t)vcpu.fault_error;
    saved[REG_TRAPNO] = (greg_t)vcpu.fault_trap;
    saved[REG_OLDMASK] = (greg_t)context->mask;
    if (is_fault && (info->si_signo == SIGSEGV || info->si_signo == SIGBUS))
        saved[REG_CR2] = (greg_t)info->si_addr;
}

bool signal_enter_handler(const siginfo_t *info, const struct signal_action *action, signal_set saved_mask)
{
    struct cpu *cpu = &vcpu.cpu;
    guest_addr pc = cpu->rip;
    guest_addr sp = cpu->gpr[RSP];
    bool on_alternate = is_on_alternate_stack(sp);
    guest_addr top = sp - RED_ZONE_BYTES;
    if ((action->flags & SA_ONSTACK) && task.thread.alternate_stack_size && !is_on_alternate_stack(top)) {
        top = task.thread.alternate_stack + task.thread.alternate_stack_size;
        on_alternate = true;
    }
    guest_addr extended = align_down(top - cpu_xsave_bytes - sizeof(uint32_t), 64);
    guest_addr start = align_down(extended - sizeof(struct signal_frame), 16) - sizeof(uint64_t);
    if (!(action->flags & ACTION_HAS_RESTORER) || (on_alternate && !is_within_alternate_stack(start)))
        return false;

    struct signal_frame frame = {
        .restorer = action->restorer,
        .context = {.flags = CONTEXT_FLAGS, .stack = alternate_stack_seen_from(0), .mask = saved_mask},
        .info = *info,
    };
    save_registers(info, &frame.context);
    frame.context.registers.fpregs = guest_pointer(extended);
    if (!write_extended_state(extended) || !guest_write(start, &frame, sizeof frame))
        return false;
    if (task.signals.alternate_flags & AUTODISARM)
        set_alternate_stack(&(stack_t){.ss_flags = SS_DISABLE}, sp);

    reset_extended_state();
    cpu->gpr[RDI] = info->si_signo;
    cpu->gpr[RSI] = start + offsetof(struct signal_frame, info);
    cpu->gpr[RDX] = start + offsetof(struct signal_frame, context);
    cpu->gpr[RAX] = 0;
    cpu->gpr[RSP] = start;
    cpu->rip = action->handler;
    cpu->rflags &= ~(uint64_t)(FLAG_DF | FLAG_TF | FLAG_RF);
    translate_signal_entered(pc, sp, action->restorer);
    size_t length = extended + cpu_xsave_bytes + sizeof(uint32_t) - start;
    if (process.tool->memory_written)
        process.tool->memory_written(start, length);
    if (process.tool->signal_entered)
        process.tool->signal_entered(start, length);
    return true;
}

long emulate_sigreturn(const struct syscall *call)
{
    (void)call;
    struct cpu *cpu = &vcpu.cpu;
    guest_addr sp = cpu->gpr[RSP];
    struct kernel_context context;
    struct xsave_image image;
    if (!guest_read(&context, sp, sizeof context) ||
        (context.registers.fpregs && !read_extended_state((guest_addr)context.registers.fpregs, &image))) {
        signals_force(&(siginfo_t){.si_signo = SIGSEGV, .si_code = SI_KERNEL});
        return 0;
    }
    if (!signals_set_mask(context.mask))
        return RESULT_RESTART;
    const greg_t *saved = context.registers.gregs;
    for (int i = 0; i < GPR_COUNT; i++)
        cpu->gpr[i] = saved[gpr_context_index[i]];
    cpu->rip = saved[REG_RIP];
    cpu->rflags = (cpu->rflags & ~(uint64_t)RESTORED_FLAGS) | (saved[REG_EFL] & RESTORED_FLAGS);
    cpu_load_xstate(cpu, context.registers.fpregs ? &image : &initial_state);
    set_alternate_stack(&context.stack, sp);
    translate_signal_returned(sp);
    if (process.tool->signal_returned)
        process.tool->signal_returned(sp - offsetof(struct signal_frame, context));
    return 0;
}
