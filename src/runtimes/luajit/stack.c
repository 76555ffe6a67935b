#include "runtimes/luajit/stack.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "linux/peek.h"

/* Offsets in LuaJIT's objects. */
enum { OBJECT_TYPE = 9, TYPE_THREAD = 6, TYPE_FUNCTION = 8, STRING_CHARS = 24 };
enum { STATE_GLOBALS = 16, STATE_BASE = 32, STATE_STACK = 56, STATE_MACHINE = 80 };
enum { FUNCTION_BUILTIN = 10, FUNCTION_CODE = 32 };
enum {
    PROTO_CODE_COUNT = 12,
    PROTO_CONSTANTS = 32,
    PROTO_CHUNK = 64,
    PROTO_FIRST_LINE = 72,
    PROTO_LINE_COUNT = 76,
    PROTO_LINES = 80,
    PROTO_UPVALUES = 88,
    PROTO_VARIABLES = 96,
    PROTO_CODE = 104
};
enum { SAVED_RESULTS = 8, SAVED_STATE = 16, SAVED_PC = 24, SAVED_PREVIOUS = 32, PREVIOUS_FLAGS = 3 };

/* Below a frame's base lie its link, its function, and for a continuation a pc and a kind. */
enum { SLOT = 8, LINK_AT = -8, FUNCTION_AT = -16, CONTINUED_PC_AT = -24, CONTINUATION_AT = -32 };
enum link { LINK_C = 1, LINK_CONTINUATION, LINK_VARARGS, LINK_PROTECTED_C = 5, LINK_MASK = 7 };
enum { CONTINUES_CALLBACK = 1, POINTER_BITS = 47 };

enum { INSTRUCTION = 4, NAME_BYTES = 128, DEEPEST = 1 << 16 };
enum opcode { MOV = 18, UGET = 45, GGET = 54, TGETS = 57, CALLM = 65, CALL = 66 };

struct instruction {
    uint8_t opcode, a;
    union {
        uint8_t c;
        uint16_t d;
    };
};

static struct instruction instruction_at(guest_addr pc)
{
    struct instruction instruction = {0};
    guest_read(&instruction, pc, sizeof instruction);
    return instruction;
}

/* --- The machine. --- */

static bool has_lua_frames(guest_addr saved)
{
    return (int32_t)peek32(saved + SAVED_RESULTS) >= 0;
}

struct machine_frame machine_frame_ending_at(guest_addr end)
{
    /* A build with an unwinder of its own saves two more registers. */
    static const unsigned sizes[] = {80, 96};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct machine_frame frame = {peek64(end - sizes[i] + SAVED_STATE), end - sizes[i], 0};
        if (frame.state % SLOT || peek8(frame.state + OBJECT_TYPE) != TYPE_THREAD)
            continue;
        guest_addr saved = peek64(frame.state + STATE_MACHINE) & ~PREVIOUS_FLAGS;
        for (guest_addr inner = 0; inner < saved && saved < frame.address;) {
            frame.depth += has_lua_frames(saved);
            inner = saved;
            saved = peek64(saved + SAVED_PREVIOUS) & ~PREVIOUS_FLAGS;
        }
        if (saved == frame.address && has_lua_frames(saved))
            return frame;
    }
    return (struct machine_frame){0};
}

guest_addr globals_of(guest_addr state)
{
    return peek64(state + STATE_GLOBALS);
}

/* Versions differ in where it is. It follows the running state, and is the last such pair. */
guest_addr trace_base_field(guest_addr state)
{
    enum { FIRST = 256, LAST = 512 };
    static _Atomic unsigned offset;
    guest_addr globals = globals_of(state);
    for (unsigned at = LAST; !offset && at >= FIRST; at -= SLOT)
        if (peek64(globals + at) == state)
            offset = at + SLOT;
    return offset ? globals + offset : 0;
}

/* --- Names and lines. --- */

static size_t index_of(guest_addr prototype, guest_addr pc)
{
    return (pc - prototype - PROTO_CODE) / INSTRUCTION;
}

static bool holds(guest_addr prototype, guest_addr pc)
{
    return prototype && index_of(prototype, pc) < peek32(prototype + PROTO_CODE_COUNT);
}

static unsigned line_of(guest_addr prototype, guest_addr pc)
{
    size_t count = peek32(prototype + PROTO_LINE_COUNT), index = index_of(prototype, pc);
    size_t width = count <= UINT8_MAX ? 1 : count <= UINT16_MAX ? 2 : 4;
    guest_addr lines = peek64(prototype + PROTO_LINES);
    bool is_listed = lines && index && holds(prototype, pc);
    return peek32(prototype + PROTO_FIRST_LINE) + (is_listed ? peek(lines + (index - 1) * width, width) : 0);
}

static uint32_t take_leb128(guest_addr *stream)
{
    uint32_t value = 0;
    for (unsigned shift = 0, byte = 0x80; byte & 0x80 && shift < 32; shift += 7) {
        byte = peek8((*stream)++);
        value |= (byte & 0x7f) << shift;
    }
    return value;
}

static guest_addr past_string(guest_addr string)
{
    while (peek8(string++))
        continue;
    return string;
}

/* These three return the address of a name, or 0. */
static guest_addr variable_name(guest_addr prototype, size_t index, unsigned slot)
{
    enum { FIRST_LETTER = 7 }; /* a lower byte stands for a hidden variable of a loop */
    size_t start = 0;
    for (guest_addr at = peek64(prototype + PROTO_VARIABLES); peek8(at) && start <= index;) {
        guest_addr name = peek8(at) < FIRST_LETTER ? 0 : at;
        at = name ? past_string(at) : at + 1;
        start += take_leb128(&at);
        if (index - start < take_leb128(&at) && !slot--)
            return name;
    }
    return 0;
}

static guest_addr constant_name(guest_addr prototype, size_t number)
{
    return peek64(peek64(prototype + PROTO_CONSTANTS) - (number + 1) * SLOT) + STRING_CHARS;
}

/* A function has no name but the one that its caller found it by. */
static guest_addr called_name(guest_addr prototype, guest_addr call_pc)
{
    struct instruction call = instruction_at(call_pc), load;
    if (!holds(prototype, call_pc) || (call.opcode != CALL && call.opcode != CALLM))
        return 0;
    guest_addr pc = call_pc;
    do
        load = instruction_at(pc -= INSTRUCTION);
    while (holds(prototype, pc) && load.a != call.a);
    guest_addr upvalue = peek64(prototype + PROTO_UPVALUES);
    switch (load.opcode) {
    case MOV:
        return variable_name(prototype, index_of(prototype, pc), load.d);
    case UGET:
        for (unsigned i = 0; upvalue && i < load.d; i++)
            upvalue = past_string(upvalue);
        return upvalue;
    case GGET:
        return constant_name(prototype, load.d);
    case TGETS:
        return constant_name(prototype, load.c);
    default:
        return 0;
    }
}

static const struct source_place *named_place(guest_addr prototype, guest_addr pc, guest_addr name_at)
{
    char name[NAME_BYTES] = "", chunk[PATH_MAX] = "";
    guest_read_string(chunk, peek64(prototype + PROTO_CHUNK) + STRING_CHARS, sizeof chunk - 1);
    if (name_at)
        guest_read_string(name, name_at, sizeof name - 1);
    unsigned first_line = peek32(prototype + PROTO_FIRST_LINE);
    if (!*name && first_line)
        (void)snprintf(name, sizeof name, "(function at line %u)", first_line);
    return place_intern((struct source_place){.function = *name ? name : "(main chunk)",
                                              .path = *chunk == '@' || *chunk == '=' ? chunk + 1 : "[string]",
                                              .line = line_of(prototype, pc)});
}

const struct source_place *lua_place(guest_addr prototype, guest_addr pc)
{
    return named_place(prototype, pc, 0);
}

/* --- Frames. --- */

/* 0 unless the frame is a Lua function's. */
static guest_addr prototype_in(guest_addr base)
{
    guest_addr function = peek64(base + FUNCTION_AT) & ((1UL << POINTER_BITS) - 1);
    bool is_lua = peek8(function + OBJECT_TYPE) == TYPE_FUNCTION && !peek8(function + FUNCTION_BUILTIN);
    return is_lua ? peek64(function + FUNCTION_CODE) - PROTO_CODE : 0;
}

struct caller {
    guest_addr base, pc; /* the pc is 0 unless the frame's link has it */
    bool is_native;
};

static struct caller caller_of(guest_addr base)
{
    uint64_t link = peek64(base + LINK_AT);
    if ((link & LINK_MASK) == LINK_VARARGS) {
        base -= link & ~LINK_MASK;
        link = peek64(base + LINK_AT);
    }
    if (link % INSTRUCTION == 0)
        return (struct caller){base + FUNCTION_AT - instruction_at(link - INSTRUCTION).a * (size_t)SLOT,
                               link - INSTRUCTION, false};
    enum link kind = link & LINK_MASK;
    bool continues = kind == LINK_CONTINUATION;
    return (struct caller){base - (link & ~LINK_MASK),
                           continues ? peek64(base + CONTINUED_PC_AT) - INSTRUCTION : 0,
                           kind == LINK_C || kind == LINK_PROTECTED_C ||
                               (continues && peek64(base + CONTINUATION_AT) == CONTINUES_CALLBACK)};
}

size_t lua_frames(struct machine_frame machine, guest_addr trace_pc, struct lua_frame *frames, size_t room)
{
    guest_addr bottom = peek64(machine.state + STATE_STACK) - FUNCTION_AT;
    guest_addr base = peek64(trace_pc ? trace_base_field(machine.state) : machine.state + STATE_BASE);
    guest_addr pc = trace_pc;
    size_t count = 0;
    for (unsigned depth = 0, steps = 0;
         depth <= machine.depth && base > bottom && count < room && steps < DEEPEST; steps++) {
        struct caller caller = caller_of(base);
        guest_addr prototype = depth == machine.depth ? prototype_in(base) : 0;
        if (prototype) {
            if (!holds(prototype, pc))
                pc = peek64(machine.address + SAVED_PC) - INSTRUCTION;
            frames[count++] = (struct lua_frame){
                prototype, named_place(prototype, pc, called_name(prototype_in(caller.base), caller.pc))};
        }
        depth += caller.is_native;
        base = caller.base;
        pc = caller.pc;
    }
    return count;
}
