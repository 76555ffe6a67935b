/* The translator's side of the signal handler: from a context in the cache back to the guest's exact state.
 */

#include "translate/calls.h"
#include "translate/run.h"
#include "translate/x86/gate.h"

enum { OPCODE_PUSHF = 0x9c, PREFIX_GS = 0x65 };

static const int context_index[GPR_COUNT] = {
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
    REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
};

static void leave_cache(greg_t *registers, guest_addr pc, uint32_t exit)
{
    vcpu.cpu.rip = pc;
    registers[REG_RIP] = (greg_t)exit_stub(exit);
    registers[REG_EFL] &= ~FLAG_TF;
}

/* Leaves the cache if this is an instruction boundary, and otherwise asks for another single step. */
static void approach_boundary(greg_t *registers)
{
    const uint8_t *host = (const uint8_t *)registers[REG_RIP];
    bool in_tail = (const char *)host >= gate_tails_start && (const char *)host < gate_tails_end;
    bool in_light = (const char *)host >= __start_light_code && (const char *)host < __stop_light_code;
    if (!in_tail && !in_light && !cache_holds(host)) {
        /* C is running, or about to. Each way back from it tests vcpu.interrupted. */
        registers[REG_EFL] &= ~FLAG_TF;
        return;
    }
    const struct block *block = block_at(host);
    const struct mark *mark = block ? mark_at(block, host) : NULL;
    /* A slow path starts the instruction again, so a step that gets there has yet to run it. */
    bool is_same_instruction =
        mark && vcpu.interrupted & INTERRUPT_TRAP_FLAG && block->transfer >= TO_TOOL && !mark->guest;
    if (mark && mark->boundary && !is_same_instruction && cache_offset(host) == block->code + mark->host) {
        vcpu.counted_ahead = mark->counted_ahead;
        leave_cache(registers, block->pc + mark->guest, INTERRUPT_EXIT);
        return;
    }
    registers[REG_EFL] |= FLAG_TF;
    vcpu.stepped_over_pushf = block && *host == OPCODE_PUSHF && !(vcpu.interrupted & INTERRUPT_TRAP_FLAG);
}

void translate_interrupt(ucontext_t *context)
{
    __atomic_or_fetch(&vcpu.interrupted, INTERRUPT_REQUESTED, __ATOMIC_RELAXED);
    /* If steps are under way, the trap for the last one may still be to come. */
    if (!(context->uc_mcontext.gregs[REG_EFL] & FLAG_TF))
        approach_boundary(context->uc_mcontext.gregs);
}

/* A check of the shadow of a wild address faults before the guest's own access can. */
static void blame_guest_address(const greg_t *registers, guest_addr pc)
{
    struct cpu cpu = {.fs_base = vcpu.cpu.fs_base, .gs_base = vcpu.cpu.gs_base};
    for (int reg = 0; reg < GPR_COUNT; reg++)
        cpu.gpr[reg] = registers[context_index[reg]];
    struct x86_insn insn;
    if (x86_decode_run(pc, &insn) != DECODED)
        return;
    guest_addr address = cpu.gpr[insn.form->mnemonic == ZYDIS_MNEMONIC_LEAVE ? RBP : RSP];
    if (insn.form->address.present)
        address = x86_effective_address(&insn, &cpu);
    enum { USER_READ = 4, USER_WRITE = 6 };
    if (is_canonical(address))
        set_fault(SIGSEGV, SEGV_MAPERR, address, TRAP_PAGE,
                  insn.form->writes_memory ? USER_WRITE : USER_READ);
    else
        set_fault(SIGSEGV, SI_KERNEL, 0, TRAP_PROTECTION, 0);
}

static void note_fault(const siginfo_t *info, const greg_t *registers)
{
    vcpu.fault = *info;
    vcpu.fault_trap = registers[REG_TRAPNO];
    vcpu.fault_error = registers[REG_ERR];
}

static bool catch_in_block(const siginfo_t *info, greg_t *registers)
{
    const uint8_t *host = (const uint8_t *)registers[REG_RIP];
    const struct block *block = block_at(host);
    const struct mark *mark = block ? mark_at(block, host) : NULL;
    if (!mark)
        return false;
    if (mark->spilled & SPILLED_FLAGS)
        registers[REG_EFL] = (greg_t)with_saved_flags(registers[REG_EFL]);
    for (int reg = 0; reg < GPR_COUNT; reg++)
        if (reg != RSP && mark->spilled & 1 << reg)
            registers[context_index[reg]] = (greg_t)vcpu.spill[reg];
    registers[REG_RSP] += mark->pushed;

    guest_addr pc = block->pc + mark->guest;
    if (mark->tentative) {
        leave_cache(registers, pc, RETRY_EXIT);
        return true;
    }
    note_fault(info, registers);
    if (info->si_addr == host && info->si_signo != SIGSEGV && info->si_signo != SIGBUS)
        vcpu.fault.si_addr = guest_pointer(pc);
    if (info->si_signo == SIGSEGV && *host == PREFIX_GS)
        blame_guest_address(registers, pc);
    vcpu.counted_ahead = mark->counted_ahead;
    leave_cache(registers, pc, FAULT_EXIT);
    return true;
}

static void abandon_replacement(const siginfo_t *info, greg_t *registers)
{
    enum { PLAIN_FLAGS = 0x202 };
    note_fault(info, registers);
    vcpu.in_replacement = false;
    vcpu.exit_taken = FAULT_EXIT;
    vcpu.cpu.rflags = PLAIN_FLAGS;
    registers[REG_RIP] = (greg_t)gate_abandon;
    registers[REG_EFL] = PLAIN_FLAGS;
}

bool translate_catch(const siginfo_t *info, ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    bool stepped_over_pushf = vcpu.stepped_over_pushf;
    vcpu.stepped_over_pushf = false;
    if (info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE) {
        if (stepped_over_pushf)
            *(uint16_t *)registers[REG_RSP] &= ~FLAG_TF;
        approach_boundary(registers);
        return true;
    }
    if (calls_make_room(info->si_addr)) {
        registers[REG_RCX] = (greg_t)vcpu.call_top;
        return true;
    }
    if (!vcpu.in_replacement)
        return catch_in_block(info, registers);
    abandon_replacement(info, registers);
    return true;
}
