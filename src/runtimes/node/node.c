/* Recognises Node.js, and enters V8's code in the JIT code map. Bytecode is entered too: an interpreted frame
 * holds an address in it, which then serves as that of any other frame. */
#include "runtimes/node/node.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/map.h"
#include "linux/peek.h"
#include "linux/threads.h"
#include "runtimes/agent.h"
#include "runtimes/node/services.h"

AGENT_IMAGE(node);

typedef ARRAY(struct script_position) position_list;

DEFINE_LOCK(lock, RANK_LEAF)
static struct map waiting_positions; /* by code that is yet to be announced */
static PER_THREAD position_list positions, lines;
static const struct source_place *interpreter_entry;
static guest_addr collect_function;

/* --- Positions. --- */

static void push_position(position_list *list, const struct cpu *cpu)
{
    ARRAY_PUSH(list, (struct script_position){cpu->gpr[RDI], (int32_t)cpu->gpr[RSI]});
}

static bool note_position(struct cpu *cpu)
{
    push_position(&positions, cpu);
    return true;
}

static bool note_line(struct cpu *cpu)
{
    if ((int32_t)cpu->gpr[RSI] > 0)
        push_position(&lines, cpu);
    return true;
}

/* Returns those that `list`, which may be NULL, replaces. */
static position_list *swap_positions(guest_addr code, position_list *list)
{
    lock_take(&lock);
    position_list *old = (position_list *)map_get(&waiting_positions, code);
    if (list)
        map_put(&waiting_positions, code, (uint64_t)list);
    else if (old)
        map_remove(&waiting_positions, code);
    lock_release(&lock);
    return old;
}

static void free_positions(position_list *list)
{
    if (list)
        free(list->items);
    free(list);
}

static bool end_positions(struct cpu *cpu)
{
    position_list *list = allocate(sizeof *list);
    *list = positions;
    positions = (position_list){0};
    free_positions(swap_positions(cpu->gpr[RDI], list));
    return true;
}

static bool take_position(struct cpu *cpu)
{
    lock_take(&lock);
    const position_list *list = (const position_list *)map_get(&waiting_positions, cpu->gpr[RDI]);
    lock_release(&lock);
    bool exists = list && cpu->gpr[RSI] < list->count;
    if (exists)
        give_to_guest(cpu->gpr[RDX], &list->items[cpu->gpr[RSI]], sizeof *list->items);
    return service_returns(cpu, exists);
}

/* --- Code. --- */

/* Cuts ":NUMBER" off the end, and returns the number. */
static unsigned cut_number(char *text)
{
    char *colon = strrchr(text, ':'), *end = NULL;
    unsigned number = colon ? strtoul(colon + 1, &end, 10) : 0;
    if (!colon || *end)
        return 0;
    *colon = '\0';
    return number;
}

/* Takes apart "~NAME PATH:LINE:COLUMN". Both the name and the path may have spaces. */
static struct source_place place_of_function(char *text)
{
    static const char *const path_starts[] = {" /", " file:", " node:", " "};
    text += strspn(text, "~*^+'");
    char *space = NULL;
    for (size_t i = 0; i < COUNT_OF(path_starts) && !space; i++)
        space = strstr(text, path_starts[i]);
    struct source_place place = {.function = *text && space != text ? text : "(anonymous)"};
    if (space) {
        *space++ = '\0';
        cut_number(space);
        place.line = cut_number(space);
        place.path = space + (starts_with(space, "file://") ? strlen("file://") : 0);
    }
    return place;
}

static bool is_function(const char *name)
{
    static const char *const tags[] = {"JS:", "Function:", "LazyCompile:", "Script:", "Eval:"};
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (starts_with(name, tags[i]))
            return true;
    return false;
}

static bool code_added(struct cpu *cpu)
{
    char name[PATH_MAX] = "";
    guest_read(name, cpu->gpr[RDX], MIN(cpu->gpr[RCX], sizeof name - 1));
    struct source_place place = {.function = name};
    struct generated_code code = {.start = cpu->gpr[RDI], .size = cpu->gpr[RSI], .role = ROLE_INTERPRETER};
    if (is_function(name))
        place = place_of_function(strchr(name, ':') + 1);
    else if (starts_with(name, "Builtin:InterpreterEntryTrampoline"))
        place = *interpreter_entry;
    /* WebAssembly and regular expressions. */
    if (!place.path && !starts_with(name, "Builtin:") && !starts_with(name, "BytecodeHandler:"))
        code.role = ROLE_MANAGED;
    code.place = place_intern(place);

    struct code_line *code_lines = allocate((lines.count + 1) * sizeof *code_lines);
    for (size_t i = 0; i < lines.count; i++) {
        if (code.line_count && place.line == (unsigned)lines.items[i].where)
            continue;
        place.line = lines.items[i].where;
        code_lines[code.line_count++] = (struct code_line){lines.items[i].offset, place_intern(place)};
    }
    code.lines = code_lines;
    generated_add(&code);
    free(code_lines);
    lines.count = 0;
    free_positions(swap_positions(code.start, NULL));
    return true;
}

static bool code_moved(struct cpu *cpu)
{
    guest_addr from = cpu->gpr[RDI], to = cpu->gpr[RSI];
    position_list *waiting = swap_positions(from, NULL);
    if (waiting)
        free_positions(swap_positions(to, waiting));
    const struct generated_code *old = generated_at(from);
    if (old && old->start == from) {
        struct generated_code moved = *old;
        moved.start = to;
        generated_add(&moved);
    }
    return true;
}

static bool keep_number(struct cpu *cpu)
{
    static PER_THREAD uint64_t kept;
    uint64_t previous = kept;
    kept = cpu->gpr[RDI];
    return service_returns(cpu, previous);
}

/* --- Stacks. --- */

/* An interpreted frame has the offset of the bytecode at hand, as a small integer, just below the tagged
 * pointer to its array. Returns that bytecode's frame, or 0 if the words are no such pair. */
static code_ref bytecode_frame(uint64_t small_integer, guest_addr array)
{
    enum { LONGEST_HEADER = 128 };
    if ((uint32_t)small_integer || !(array & 1))
        return 0;
    guest_addr address = array + (small_integer >> 32);
    const struct generated_code *code = generated_at(MAX(address, array));
    return code && code->start - array < LONGEST_HEADER ? symbols_ref(address) : 0;
}

static bool returns_to_interpreter(guest_addr address)
{
    const struct generated_code *code = generated_at(address);
    return code && code->place == interpreter_entry;
}

/* A frame that V8 has deoptimised was made by no call. It shows only by the return address of its callee. */
static bool interpreted_frames(struct interpreter_walk *walk)
{
    enum { LARGEST_FRAME = 1 << 14 };
    const struct generated_code *code = generated_at(walk->pc);
    if (!code || !code->place)
        return false;
    if (code->place->path && walk->room)
        walk->frames[walk->count++] = symbols_ref(walk->pc);
    bool is_expected = code->place == interpreter_entry;
    guest_addr end = MIN(walk->end, walk->start + LARGEST_FRAME);
    uint64_t below = 1;
    for (guest_addr at = walk->start; at < end && walk->count < walk->room; at += sizeof below) {
        uint64_t word = peek64(at);
        code_ref frame = is_expected ? bytecode_frame(below, word) : 0;
        if (frame) {
            walk->frames[walk->count++] = frame;
            is_expected = false;
        } else if (at < below && below < end) {
            is_expected |= returns_to_interpreter(word);
        }
        below = word;
    }
    return true;
}

/* --- The runtime. --- */

static const struct agent_service services[] = {
    {"vigil_position", note_position},      {"vigil_positions_end", end_positions},
    {"vigil_take_position", take_position}, {"vigil_code_line", note_line},
    {"vigil_code_added", code_added},       {"vigil_code_moved", code_moved},
    {"vigil_keep_number", keep_number},
};
static const struct agent agent = {"Node.js", node_agent_image, services, COUNT_OF(services)};

static bool recognises(struct object *object)
{
    if (!object_symbol(object, "napi_module_register") || !object_symbol(object, "_ZN2v82V810GetVersionEv"))
        return false;
    object_set_role(object, ROLE_RUNTIME);
    /* V8 maps a part of the file again, to have its builtins near its compiled code. */
    if (interpreter_entry)
        return true;
    interpreter_entry = place_intern((struct source_place){.function = "Builtin:InterpreterEntryTrampoline"});
    collect_function = agent_load_collector(&agent, object);
    return true;
}

/* V8 can collect only where it has called out to an addon. */
static bool collect(void)
{
    return !thread_is_collecting && symbols_role_at(vcpu.cpu.rip) == ROLE_NATIVE &&
           !runtimes_own_stack(trace_here(vcpu.cpu.rip)) && agent_collect(collect_function);
}

const struct runtime node_runtime = {.name = "Node.js",
                                     .recognises = recognises,
                                     .lacks_gc_stress = true,
                                     .interpreted_frames = interpreted_frames,
                                     .collect = collect};
