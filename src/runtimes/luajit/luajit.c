/* Recognises LuaJIT, and follows its traces.
 *
 * A trace keeps no record of the functions that it has inlined around a call through the FFI. But while it is
 * being recorded the interpreter makes the same calls in the same order, so their frames are noted then, and
 * are matched with the trace's call instructions when that first runs. */
#include "runtimes/luajit/luajit.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/map.h"
#include "linux/peek.h"
#include "runtimes/luajit/stack.h"
#include "x86/sweep.h"

/* Offsets in a trace; and in the compiler's state, which has the trace being recorded before its lua_State.
 */
enum {
    TRACE_TYPE = 9,
    TRACE_LENGTH = 12,
    TRACE_PROTOTYPE = 64,
    TRACE_PC = 72,
    TRACE_CODE_SIZE = 84,
    TRACE_CODE = 88,
    TRACE_NUMBER = 104,
    RECORDED_TRACE = -128,
    TRACE_TABLE_SIZE = 12,
    TYPE_TRACE = 9,
};
enum { COMPILER_REACH = 4096, DEEPEST_INLINING = 24, MOST_FRAMES = 128, NEAREST_FRAMES = 8 };

struct foreign_call {
    guest_addr target;
    size_t count;
    struct lua_frame frames[DEEPEST_INLINING];
};

struct recording {
    guest_addr start_pc;
    uint32_t length; /* of the trace, at the latest call */
    ARRAY(struct foreign_call) calls;
};

/* The data of a trace's entry in the JIT code map. */
struct trace {
    guest_addr start_pc;
    struct recording *recording; /* may be NULL */
    struct map calls;            /* by the last byte of the instruction */
};

DEFINE_LOCK(lock, RANK_LEAF)
static struct map recordings;   /* by recording_key */
static struct object *own_file; /* unless LuaJIT is linked into a program */

/* --- Finding things. --- */

static struct machine_frame running_machine(void)
{
    struct stack_frame frame = {.end = vcpu.cpu.gpr[RSP]};
    struct machine_frame machine = {0};
    for (int i = 0; i < NEAREST_FRAMES && !machine.state && trace_frame_holding(&vcpu, frame.end, &frame);
         i++)
        machine = machine_frame_ending_at(frame.end);
    return machine;
}

/* Versions differ in the compiler's offsets, so its fields are known by what they hold. */
static guest_addr find_field(guest_addr state, _Atomic unsigned *offset,
                             bool (*is_it)(guest_addr word, guest_addr state))
{
    guest_addr from = trace_base_field(state);
    for (unsigned at = sizeof(guest_addr); from && !*offset && at < COMPILER_REACH; at += sizeof(guest_addr))
        if (is_it(peek64(from + at), state))
            *offset = at;
    return *offset ? from + *offset : 0;
}

static bool is_state(guest_addr word, guest_addr state)
{
    return word == state;
}

static bool is_trace_table(guest_addr word, guest_addr state)
{
    (void)state;
    guest_addr first = mapped_length(word, 1, PROT_READ) && !peek64(word) ? peek64(word + sizeof word) : 0;
    return peek8(first + TRACE_TYPE) == TYPE_TRACE && peek16(first + TRACE_NUMBER) == 1;
}

static guest_addr trace_holding(guest_addr state, guest_addr pc)
{
    static _Atomic unsigned offset;
    guest_addr field = find_field(state, &offset, is_trace_table), table = peek64(field);
    for (size_t i = MIN(peek32(field + TRACE_TABLE_SIZE), UINT16_MAX); i-- > 0;) {
        guest_addr trace = peek64(table + i * sizeof trace);
        if (pc - peek64(trace + TRACE_CODE) < peek32(trace + TRACE_CODE_SIZE))
            return trace;
    }
    return 0;
}

/* --- Recording. --- */

static uint64_t recording_key(guest_addr state, guest_addr trace)
{
    return globals_of(state) << 16 | peek16(trace + TRACE_NUMBER);
}

/* At the function by which the interpreter calls through the FFI. Its argument starts with the target. */
static bool observe_foreign_call(struct cpu *cpu)
{
    static _Atomic unsigned offset;
    struct machine_frame machine = running_machine();
    guest_addr field = machine.state ? find_field(machine.state, &offset, is_state) : 0;
    guest_addr trace = field + RECORDED_TRACE;
    if (!field || !peek16(trace + TRACE_NUMBER))
        return false;
    struct foreign_call call = {.target = peek64(cpu->gpr[RDI])};
    call.count = lua_frames(machine, 0, call.frames, COUNT_OF(call.frames));
    uint64_t key = recording_key(machine.state, trace);
    guest_addr start_pc = peek64(trace + TRACE_PC);
    uint32_t length = peek32(trace + TRACE_LENGTH);

    lock_take(&lock);
    struct recording *recording = (struct recording *)map_get(&recordings, key);
    if (!recording) {
        recording = allocate(sizeof *recording);
        map_put(&recordings, key, (uint64_t)recording);
    }
    /* An attempt that was given up leaves its number to the next. */
    if (recording->start_pc != start_pc || recording->length >= length)
        recording->calls.count = 0;
    recording->start_pc = start_pc;
    recording->length = length;
    ARRAY_PUSH(&recording->calls, call);
    lock_release(&lock);
    return false;
}

/* A loop has each call twice. LuaJIT's helpers are called too: directly, or through a constant just loaded.
 */
static void match_calls(struct trace *trace, guest_addr start, size_t size)
{
    const struct recording *recording = trace->recording;
    guest_addr loaded = 0;
    size_t matched = 0;
    FOR_EACH_INSTRUCTION (at, start, size) {
        const struct x86_form *form = at.insn.form;
        const struct foreign_call *next = &recording->calls.items[matched % recording->calls.count];
        guest_addr target = form->flow == FLOW_CALL ? (guest_addr)at.insn.imm : loaded;
        if ((form->flow == FLOW_CALL || form->flow == FLOW_CALL_INDIRECT) &&
            (!target || target == next->target)) {
            map_put(&trace->calls, at.next - 1, (uint64_t)next);
            matched++;
        }
        bool loads_rax = form->mnemonic == ZYDIS_MNEMONIC_MOV && form->operands[0].kind == OPERAND_GPR &&
                         form->operands[0].reg == RAX && form->operands[1].kind == OPERAND_IMMEDIATE;
        loaded = loads_rax && at.insn.imm > UINT16_MAX ? at.insn.imm : 0;
    }
}

static void free_trace(void *data)
{
    struct trace *trace = data;
    if (trace->recording)
        free(trace->recording->calls.items);
    free(trace->recording);
    map_clear(&trace->calls);
    free(trace);
}

static void code_reached(guest_addr pc)
{
    struct machine_frame machine = generated_at(pc) ? (struct machine_frame){0} : running_machine();
    guest_addr found = machine.state ? trace_holding(machine.state, pc) : 0;
    struct generated_code code = {.start = peek64(found + TRACE_CODE),
                                  .size = peek32(found + TRACE_CODE_SIZE),
                                  .role = ROLE_INTERPRETER};
    if (!found || mapped_length(code.start, code.size, PROT_READ) < code.size)
        return;
    struct trace *trace = allocate(sizeof *trace);
    trace->start_pc = peek64(found + TRACE_PC);
    struct source_place place = *lua_place(peek64(found + TRACE_PROTOTYPE), trace->start_pc);
    char *name =
        format_string("TRACE %u %s:%u", peek16(found + TRACE_NUMBER), base_name(place.path), place.line);
    place.function = name;
    code.place = place_intern(place);
    free(name);

    uint64_t key = recording_key(machine.state, found);
    lock_take(&lock);
    struct recording *recording = (struct recording *)map_get(&recordings, key);
    if (recording && recording->start_pc == trace->start_pc) {
        map_remove(&recordings, key);
        trace->recording = recording;
    }
    lock_release(&lock);
    if (trace->recording)
        match_calls(trace, code.start, code.size);
    code.data = trace;
    code.release = free_trace;
    generated_add(&code);
}

/* --- Stacks. --- */

static void add_frames(struct interpreter_walk *walk, const struct lua_frame *frames, size_t count)
{
    for (size_t i = 0; i < count && walk->count < walk->room; i++)
        walk->frames[walk->count++] = place_ref(frames[i].place);
}

static bool interpreted_frames(struct interpreter_walk *walk)
{
    struct machine_frame machine = machine_frame_ending_at(walk->end);
    const struct generated_code *code = generated_at(walk->pc);
    if (!machine.state) {
        /* The rest of LuaJIT is stripped, and says nothing. */
        return own_file && object_of(walk->pc) == own_file && walk->start != walk->thread->cpu.gpr[RSP] &&
               !options.show_runtime;
    }
    const struct trace *trace = code && code->release == free_trace ? code->data : NULL;
    struct lua_frame frames[MOST_FRAMES];
    size_t count = lua_frames(machine, trace ? trace->start_pc : 0, frames, MIN(walk->room, MOST_FRAMES));
    const struct foreign_call *call =
        trace ? (const struct foreign_call *)map_get(&trace->calls, walk->pc) : NULL;
    if (!call || !call->count || !count) {
        add_frames(walk, frames, count);
        return true;
    }
    /* The noted frames hold up to the function that the trace runs in, whose callers may be others by now. */
    size_t last = 0;
    while (last < call->count && call->frames[last].prototype != frames[0].prototype)
        last++;
    add_frames(walk, call->frames, last < call->count ? last + 1 : 1);
    add_frames(walk, frames + 1, count - 1);
    return true;
}

static bool recognises(struct object *object)
{
    /* lj_vm_ffi_call, which is not exported: its prologue, up to the `sub %rax,%rsp`. */
    static const uint8_t foreign_caller[] = {0x55, 0x48, 0x89, 0xe5, 0x53, 0x48, 0x89,
                                             0xfb, 0x8b, 0x43, 0x08, 0x48, 0x29, 0xc4};
    if (!object_symbol(object, "luaJIT_setmode"))
        return false;
    const char *file = base_name(object_path(object));
    if (starts_with(file, "luajit") || starts_with(file, "libluajit"))
        own_file = object;
    object_set_role(object, ROLE_INTERPRETER);
    struct section text = object_section(object, ".text");
    const uint8_t *found =
        text.bytes ? memmem(text.bytes, text.size, foreign_caller, sizeof foreign_caller) : NULL;
    if (found)
        translate_replace(text.address + (found - text.bytes), observe_foreign_call);
    return true;
}

const struct runtime luajit_runtime = {.name = "LuaJIT",
                                       .recognises = recognises,
                                       .lacks_gc_trace = true,
                                       .lacks_gc_stress = true,
                                       .interpreted_frames = interpreted_frames,
                                       .code_reached = code_reached};
