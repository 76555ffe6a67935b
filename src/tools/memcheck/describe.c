#include "tools/memcheck/describe.h"

#include <stdlib.h>

#include "base/lock.h"
#include "linux/mappings.h"
#include "linux/threads.h"
#include "runtimes/runtime.h"
#include "tools/memcheck/heap/custom.h"
#include "tools/memcheck/heap/heap.h"

/* "Address 0x40 is 4 bytes inside a `noun` of size 8 `fate`", and the stack. */
static void note_position(struct error *error, guest_addr address, guest_addr start, size_t size,
                          const char *noun, const char *fate, trace_id stack)
{
    const char *relation = address < start ? "before" : address - start < size ? "inside" : "after";
    size_t distance =
        address < start ? start - address : address - start - (address - start < size ? 0 : size);
    error_note(error, "Address 0x%lx is %s bytes %s a %s of size %s %s", address, WITH_COMMAS(distance),
               relation, noun, WITH_COMMAS(size), fate);
    if (stack)
        error_stack(error, stack);
    else
        error_code_address(error, 0);
}

static void note_block(struct error *error, guest_addr address, guest_addr start, struct block block,
                       const char *noun)
{
    if (block.state == BLOCK_LIVE) {
        note_position(error, address, start, block.size, noun, "alloc'd", block.allocated_at);
        return;
    }
    note_position(error, address, start, block.size, noun, "free'd", block.freed_at);
    if (block.allocated_at && options.keep_stacktraces != KEEP_ALLOC_THEN_FREE) {
        error_note(error, "Block was alloc'd at");
        error_stack(error, block.allocated_at);
    }
}

/* --- Ranges that the guest has named. --- */

struct named_range {
    guest_addr start;
    size_t length;
    char *name; /* NULL in a free entry, whose `length` is then 1 + the next free handle, or 0 */
    trace_id stack;
};

static ARRAY(struct named_range) named_ranges;
static size_t free_handles;
DEFINE_LOCK(names_lock, RANK_TOOL)

size_t describe_name_range(guest_addr start, size_t length, const char *name, trace_id stack)
{
    lock_take(&names_lock);
    if (!free_handles) {
        ARRAY_PUSH(&named_ranges, (struct named_range){0});
        free_handles = named_ranges.count;
    }
    size_t handle = free_handles - 1;
    free_handles = named_ranges.items[handle].length;
    named_ranges.items[handle] = (struct named_range){start, length, copy_string(name), stack};
    lock_release(&names_lock);
    return handle;
}

bool describe_forget_range(size_t handle)
{
    lock_take(&names_lock);
    bool in_use = handle < named_ranges.count && named_ranges.items[handle].name;
    if (in_use) {
        free(named_ranges.items[handle].name);
        named_ranges.items[handle] = (struct named_range){.length = free_handles};
        free_handles = handle + 1;
    }
    lock_release(&names_lock);
    return in_use;
}

static bool describe_named_range(struct error *error, guest_addr address)
{
    bool found = false;
    lock_take(&names_lock);
    for (size_t i = 0; i < named_ranges.count && !found; i++) {
        const struct named_range *range = &named_ranges.items[i];
        found = range->name && address - range->start < range->length;
        if (found)
            note_position(error, address, range->start, range->length, range->name, "client-defined",
                          range->stack);
    }
    lock_release(&names_lock);
    return found;
}

/* --- Blocks. --- */

static bool describe_block(struct error *error, guest_addr address)
{
    struct custom_sighting live, freed;
    bool was_freed = custom_freed_block_near(address, &freed);
    if (custom_live_block_near(address, &live) && (live.distance == 0 || !was_freed || freed.distance > 0)) {
        if (live.in_pool)
            note_position(error, address, live.start, live.block.size, "block", "client-defined",
                          live.block.allocated_at);
        else
            note_block(error, address, live.start, live.block, "block");
        return true;
    }
    struct placed_block placed = heap_block_near(address);
    if (placed.block && (placed.block->state == BLOCK_LIVE || !was_freed))
        note_block(error, address, placed.start, *placed.block,
                   was_freed ? "recently re-allocated block" : "block");
    else if (was_freed)
        note_block(error, address, freed.start, freed.block, "block");
    return placed.block || was_freed;
}

/* --- Variables. --- */

static void note_variable(struct error *error, guest_addr address, const struct variable *variable,
                          const char *scope, const char *ending)
{
    size_t offset = variable->offset;
    if (variable->is_whole)
        error_note(error, "Location 0x%lx is %zu byte%s inside %s var \"%s\"%s", address, offset,
                   plural_s(offset), scope, variable->path, variable->file ? "" : ending);
    else
        error_note(error, "Location 0x%lx is %zu byte%s inside %s%s", address, offset, plural_s(offset),
                   variable->path, variable->file ? "," : ending);
}

static bool describe_global(struct error *error, guest_addr address)
{
    struct variable variable;
    if (options.read_var_info && symbols_find_global(address, &variable)) {
        note_variable(error, address, &variable, "global", "");
        if (variable.file)
            error_note(error, "%sdeclared at %s:%u", variable.is_whole ? "" : "a global variable ",
                       variable.file, variable.line);
        free(variable.path);
        return true;
    }
    size_t offset;
    const char *name = symbols_data_name(address, &offset);
    if (name)
        error_note(error, "Address 0x%lx is %zu bytes inside data symbol \"%s\"", address, offset, name);
    return name;
}

/* --- Stacks. --- */

struct stack_place {
    guest_addr address;
    unsigned thread;
    guest_addr sp;
    bool in_frame;
    struct stack_frame frame;
};

static void find_frame(struct thread *thread, void *context)
{
    struct stack_place *place = context;
    if (thread->id != place->thread)
        return;
    place->sp = thread->vcpu->cpu.gpr[RSP];
    place->in_frame = trace_frame_holding(thread->vcpu, place->address, &place->frame);
}

static bool describe_local(struct error *error, const struct stack_place *place, code_ref pc)
{
    struct variable variable;
    if (!options.read_var_info || !symbols_find_local(place->address, pc, place->frame.end, &variable))
        return false;
    note_variable(error, place->address, &variable, "local", ",");
    if (variable.file)
        error_note(error, "declared at %s:%u, in frame #%u of thread %u", variable.file, variable.line,
                   place->frame.number, place->thread);
    else
        error_note(error, "in frame #%u of thread %u", place->frame.number, place->thread);
    free(variable.path);
    return true;
}

static bool describe_stack(struct error *error, guest_addr address)
{
    struct stack_place place = {.address = address, .thread = thread_with_stack_at(address)};
    if (!place.thread)
        return false;
    threads_for_each(find_frame, &place);
    code_ref pc = place.in_frame ? symbols_ref(place.frame.pc) : 0;
    if (place.in_frame && describe_local(error, &place, pc))
        return true;
    error_note(error, "Address 0x%lx is on thread %u's stack", address, place.thread);
    if (place.in_frame) {
        struct text location = {0};
        size_t count;
        const struct frame *frames = symbols_describe(pc, &count);
        report_add_location(&location, pc - frames[count - 1].offset);
        error_note(error, "in frame #%u, created by %s", place.frame.number, location.chars);
        text_free(&location);
    } else if (address < place.sp) {
        error_note(error, "%lu bytes below stack pointer", place.sp - address);
    }
    return true;
}

/* --- Anything else that is mapped. --- */

static bool describe_section(struct error *error, guest_addr address)
{
    struct object *object;
    const char *section = symbols_section_name(address, &object);
    if (!section)
        return false;
    error_note(error, "Address 0x%lx is in the %s segment of %s", address, section, object_path(object));
    if (starts_with(section, "Text"))
        error_code_address(error, address);
    return true;
}

static bool describe_mapping(struct error *error, guest_addr address)
{
    struct mapping mapping;
    if (!mapping_at(address, &mapping) || mapping.kind == MAPPING_ARENA)
        return false;
    char protection[] = {mapping.protection & PROT_READ ? 'r' : '-',
                         mapping.protection & PROT_WRITE ? 'w' : '-',
                         mapping.protection & PROT_EXEC ? 'x' : '-', 0};
    if (mapping.kind == MAPPING_BREAK)
        error_note(error, "Address 0x%lx is in the brk data segment 0x%lx-0x%lx", address, mapping.start,
                   mapping.end - 1);
    else if (mapping.path)
        error_note(error, "Address 0x%lx is in a %s mapped file %s segment", address, protection,
                   mapping.path);
    else
        error_note(error, "Address 0x%lx is in a %s %s segment", address, protection,
                   mapping.kind == MAPPING_SYSTEM_V ? "shared memory" : "anonymous");
    return true;
}

void describe_address(struct error *error, guest_addr address)
{
    if (describe_named_range(error, address) || runtimes_describe_address(error, address) ||
        describe_block(error, address) || describe_global(error, address) || describe_stack(error, address) ||
        describe_section(error, address) || describe_mapping(error, address))
        return;
    error_note(error, "Address 0x%lx is not stack'd, malloc'd or (recently) free'd", address);
}
