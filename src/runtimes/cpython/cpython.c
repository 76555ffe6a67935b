/* Finding the interpreter, and giving its frames to stack traces. */
#include "runtimes/cpython/cpython.h"

#include <stdatomic.h>
#include <string.h>

#include "runtimes/cpython/calls.h"
#include "runtimes/cpython/code.h"
#include "runtimes/cpython/objects.h"
#include "runtimes/cpython/state.h"
#include "x86/sweep.h"

/* A program's first call of the interpreter. The last is for one that has all the others inlined. */
static const char *const starters[] = {
    "Py_BytesMain", "Py_Main", "Py_Initialize", "Py_InitializeEx", "Py_InitializeFromConfig", EVAL_FUNCTION};

static struct object *waiting;
static guest_addr starter_entries[COUNT_OF(starters)];
static struct function_symbol eval;

/* --- Starting. --- */

static void add_interpreter_code(guest_addr start, guest_addr end)
{
    generated_add(&(struct generated_code){.start = start, .size = end - start, .role = ROLE_INTERPRETER});
}

/* The eval function makes no tail call, so a jump out of it leads to a part that the compiler set aside. */
static void add_eval_function(void)
{
    add_interpreter_code(eval.address, eval.address + eval.size);
    FOR_EACH_INSTRUCTION (at, eval.address, eval.size)
        if ((at.insn.form->flow == FLOW_JUMP || at.insn.form->flow == FLOW_BRANCH) &&
            !generated_at(at.insn.imm) && symbols_object_at(at.insn.imm) == python.object) {
            struct function_extent part = symbols_function_at(python.object, at.insn.imm);
            add_interpreter_code(part.start, part.end);
        }
}

static void code_is_dying(void)
{
    code_forget(vcpu.cpu.gpr[RDI]);
}

static void start(void)
{
    struct object *object = __atomic_exchange_n(&waiting, NULL, __ATOMIC_ACQ_REL);
    if (!object)
        return;
    for (size_t i = 0; i < COUNT_OF(starters); i++)
        if (starter_entries[i])
            translate_watch(starter_entries[i], NULL);
    if (!state_init(object))
        return;
    translate_watch(python.code_dealloc, code_is_dying);
    add_eval_function();
    python_calls_follow(eval.address);
    objects_expose();
}

static void note_function(const struct function_symbol *symbol, void *unused)
{
    (void)unused;
    for (size_t i = 0; i < COUNT_OF(starters); i++)
        if (!strcmp(symbol->name, starters[i]))
            starter_entries[i] = symbol->address;
    if (!strcmp(symbol->name, EVAL_FUNCTION))
        eval = *symbol;
}

/* An extension may be linked with a second copy of the interpreter, which never runs. */
static bool recognises(struct object *object)
{
    bool has_one = eval.address && symbols_object_at(eval.address) == (waiting ? waiting : python.object);
    if (has_one || !object_symbol(object, EVAL_FUNCTION) || !object_symbol(object, "Py_Version"))
        return false;
    waiting = object;
    object_for_each_function(object, note_function, NULL);
    for (size_t i = 0; i < COUNT_OF(starters); i++)
        if (starter_entries[i])
            translate_watch(starter_entries[i], start);
    return true;
}

/* --- Stacks. Each call of the eval function stands for the frames up to the next entry frame. --- */

/* Shims are among the frames visited for each that is shown. */
enum { STEPS_PER_FRAME = 4 };

static bool interpreted_frames(struct interpreter_walk *walk)
{
    if (symbols_object_at(walk->pc) != python.object)
        return false;
    guest_addr frame = walk->cursor[1] ? walk->cursor[0] : current_frame(walk->thread);
    bool is_known = frame;
    for (size_t steps = walk->room * STEPS_PER_FRAME; frame && steps && walk->count < walk->room; steps--) {
        bool is_entry = frame_is_entry(frame);
        if (!is_entry || !python.layout.entry_is_shim) {
            struct position position = code_position(frame_code(frame), frame_instruction(frame));
            if (position.function)
                walk->frames[walk->count++] = place_ref(position.line);
        }
        frame = frame_previous(frame);
        if (is_entry)
            break;
    }
    walk->cursor[0] = frame;
    walk->cursor[1] = true;
    return is_known;
}

static uint64_t interpreted_fingerprint(const struct vcpu *thread, size_t room)
{
    const uint64_t multiplier = 0x9e3779b97f4a7c15U;
    uint64_t sum = 0;
    guest_addr frame = python.code_dealloc ? current_frame(thread) : 0;
    for (size_t steps = room * STEPS_PER_FRAME; frame && steps && room; steps--) {
        bool is_entry = frame_is_entry(frame);
        if (!is_entry || !python.layout.entry_is_shim) {
            guest_addr code = frame_code(frame);
            sum += frame_instruction(frame) + ((uint64_t)*code_generation(code) << 40);
            room -= code != code_of_shim;
        }
        sum = (sum + is_entry) * multiplier;
        sum ^= sum >> 32;
        frame = frame_previous(frame);
    }
    return sum;
}

const struct runtime cpython_runtime = {
    .name = "CPython",
    .recognises = recognises,
    .lacks_gc_trace = true,
    .lacks_gc_stress = true,
    .interpreted_frames = interpreted_frames,
    .interpreted_fingerprint = interpreted_fingerprint,
    .points_into_block = objects_own_stack,
    .keeps_block = objects_is_immortal,
};
