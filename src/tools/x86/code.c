#include "tools/x86/code.h"

#include <string.h>

#include "linux/mappings.h"
#include "x86/emit.h"
#include "x86/sweep.h"

bool code_decode(guest_addr pc, struct x86_insn *insn)
{
    uint8_t bytes[MAX_INSN_BYTES];
    size_t available = sizeof bytes;
    if (!guest_read(bytes, pc, available)) {
        available = MIN(available, PAGE_BYTES - pc % PAGE_BYTES);
        if (!guest_read(bytes, pc, available))
            return false;
    }
    return x86_decode(bytes, available, pc, insn) == DECODED;
}

bool code_calls(guest_addr function, size_t size, guest_addr callee)
{
    FOR_EACH_INSTRUCTION (at, function, mapped_length(function, size, PROT_EXEC))
        if (at.insn.form->flow == FLOW_CALL && (guest_addr)at.insn.imm == callee)
            return true;
    return false;
}

bool code_thread_offset(guest_addr function, int64_t *offset)
{
    struct x86_insn insn;
    bool reads_thread_pointer = false;
    *offset = 0;
    for (guest_addr pc = function; code_decode(pc, &insn); pc += insn.form->length) {
        const struct x86_form *form = insn.form;
        int64_t term = 0;
        if (form->flow != FLOW_PLAIN)
            return form->flow == FLOW_RETURN && reads_thread_pointer;
        if (form->segment == SEGMENT_FS)
            reads_thread_pointer = true;
        else if (form->mnemonic == ZYDIS_MNEMONIC_LEA)
            term = insn.disp;
        else if (form->address.rip_relative && !guest_read(&term, insn.disp, sizeof term))
            return false;
        else if (form->imm_bytes && !form->writes_rsp)
            term = insn.imm;
        *offset += term;
    }
    return false;
}

void code_write_jump(guest_addr at, guest_addr target)
{
    struct far_jump jump = far_jump_to(target);
    guest_patch(at, &jump, sizeof jump);
}

bool code_refine_access(const struct cpu *cpu, struct memory_access *access)
{
    struct x86_insn insn;
    if (!code_decode(cpu->rip, &insn))
        return false;
    const struct x86_form *form = insn.form;
    for (int i = 0; i < form->operand_count && !form->address.vector_index; i++) {
        const struct x86_operand *operand = &form->operands[i];
        if (operand->kind != OPERAND_MEMORY)
            continue;
        guest_addr address = x86_effective_address(&insn, cpu);
        if (mapped_length(address, operand->size, PROT_READ) < operand->size) {
            *access = (struct memory_access){address, operand->size, !operand->read};
            return true;
        }
    }
    /* The stack slot of a push, pop, call or return, a string instruction, or an element of a gather. */
    access->size = form->flow == FLOW_PLAIN ? MAX(form->operand_bytes, 1) : sizeof(guest_addr);
    return access->address != 0;
}
