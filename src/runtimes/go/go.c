#include "runtimes/go/go.h"

#include "runtimes/runtime.h"

static bool recognises(struct object *object)
{
    if (!object_section(object, ".go.buildinfo", NULL))
        return false;
    struct generated_code code = {.role = ROLE_MANAGED, .defines_its_memory = true};
    /* Without symbols, the C code of cgo cannot be told apart. */
    code.start = object_symbol(object, "runtime.text");
    guest_addr end = object_symbol(object, "runtime.etext");
    if (code.start && end > code.start)
        code.size = end - code.start;
    else
        code.start = object_section(object, ".text", &code.size);
    if (code.size)
        generated_add(&code);
    return true;
}

/* A nil pointer becomes a panic. */
static bool expects_fault(void)
{
    return (guest_addr)vcpu.fault.si_addr < PAGE_BYTES && vcpu.fault.si_code == SEGV_MAPERR &&
           generated_defines_its_memory(vcpu.cpu.rip);
}

const struct runtime go_runtime = {.name = "Go", .recognises = recognises, .expects_fault = expects_fault};
