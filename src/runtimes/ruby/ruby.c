/* Ruby's collector takes any word of a stack for a possible pointer. The loop that reads those words has no
 * name in a stripped interpreter, but an exported function leads to it. */
#include "runtimes/ruby/ruby.h"

#include "linux/mappings.h"
#include "runtimes/runtime.h"
#include "x86/sweep.h"

/* An unoptimised build has two functions in between. */
enum { DEEPEST_CALL = 3 };

static size_t size_of(struct function_extent function)
{
    return mapped_length(function.start, function.end - function.start, PROT_EXEC);
}

static bool has_loop(struct function_extent function)
{
    FOR_EACH_INSTRUCTION (at, function.start, size_of(function))
        if (at.insn.form->flow == FLOW_BRANCH && (guest_addr)at.insn.imm < at.insn.pc)
            return true;
    return false;
}

static void find_scanner(struct object *object, guest_addr entry, int depth)
{
    struct function_extent function = symbols_function_at(object, entry);
    if (function.is_plt || function.start != entry)
        return;
    if (has_loop(function)) {
        generated_add(
            &(struct generated_code){.start = entry, .size = size_of(function), .role = ROLE_COLLECTOR});
        return;
    }
    FOR_EACH_INSTRUCTION (at, entry, depth < DEEPEST_CALL ? size_of(function) : 0)
        if ((at.insn.form->flow == FLOW_CALL || at.insn.form->flow == FLOW_JUMP) &&
            symbols_object_at(at.insn.imm) == object)
            find_scanner(object, at.insn.imm, depth + 1);
}

static bool recognises(struct object *object)
{
    guest_addr entry = object_symbol(object, "rb_gc_mark_locations");
    if (entry)
        find_scanner(object, entry, 0);
    return entry;
}

const struct runtime ruby_runtime = {
    .name = "Ruby", .lacks_gc_trace = true, .lacks_gc_stress = true, .recognises = recognises};
