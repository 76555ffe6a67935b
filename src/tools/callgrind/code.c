#include "tools/callgrind/code.h"

#include <string.h>
#include <sys/mman.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/options.h"
#include "runtimes/steps.h"
#include "tools/callgrind/patterns.h"

enum { MAX_INSTRUCTIONS = 1 << 28, GRANULE_SHIFT = 4 };

struct function *functions;
struct instruction *instructions;
uint32_t *hinted_sites;

DEFINE_LOCK(lock, RANK_TRACES)
static uint32_t last_function, instruction_count = 1, slot_count = SHARED_HINTS + SLOTS_OF_LEAVING_RUN;
static struct map by_entry;   /* by the complement of the entry, or by the address of the range or place */
static struct map by_granule; /* a function that was last found in these few bytes */
static struct map runs, positions;

void code_init(void)
{
    functions = reserve_pages(0, MAX_FUNCTIONS * sizeof *functions, PROT_READ | PROT_WRITE);
    instructions = reserve_pages(0, MAX_INSTRUCTIONS * sizeof *instructions, PROT_READ | PROT_WRITE);
    hinted_sites = reserve_pages(0, PLANE_SLOTS * sizeof *hinted_sites, PROT_READ | PROT_WRITE);
}

uint32_t function_count(void)
{
    return last_function + 1;
}

static uint32_t take(uint32_t *used, uint32_t count, uint32_t limit)
{
    if (limit - *used <= count)
        fatal(1, "the program has run more distinct code than a profile can hold");
    return (*used += count) - count;
}

/* --- Functions --- */

static struct function *add_function(uint64_t key, struct function made)
{
    made.number = take(&last_function, 1, MAX_FUNCTIONS) + 1;
    patterns_apply(&made);
    functions[made.number] = made;
    map_put(&by_entry, key, (uint64_t)&functions[made.number]);
    return &functions[made.number];
}

static const char *shown_name(const struct function_extent *extent, uint64_t bias)
{
    if (!extent->name)
        return format_string("0x%016lx", extent->start - bias);
    bool is_below_main = !strcmp(extent->name, "_start") || !strcmp(extent->name, "__libc_start_call_main");
    return is_below_main && !options.show_below_main ? "(below main)" : extent->name;
}

static struct function *native_function(struct object *object, code_ref ref)
{
    guest_addr pc = code_ref_address(ref);
    struct function *function = (struct function *)map_get(&by_granule, (ref >> GRANULE_SHIFT) + 1);
    if (function && pc >= function->start && pc < function->end)
        return function;
    struct function_extent extent = symbols_function_at(object, pc);
    code_ref entry = ref - pc + extent.start;
    function = (struct function *)map_get(&by_entry, ~entry);
    if (!function)
        function = add_function(
            ~entry, (struct function){
                        .entry = entry,
                        .start = extent.start,
                        .end = extent.end,
                        .name = shown_name(&extent, object_bias(object)),
                        .object = object_path(object),
                        .bias = object_bias(object),
                        .is_plt = extent.is_plt,
                        .hands_over = extent.name && starts_with(extent.name, "_dl_runtime_resolve"),
                    });
    map_put(&by_granule, (ref >> GRANULE_SHIFT) + 1, (uint64_t)function);
    return function;
}

static struct function *managed_function(uint64_t key, const struct source_place *place, code_ref entry,
                                         size_t size)
{
    struct function *function = (struct function *)map_get(&by_entry, key);
    if (function)
        return function;
    guest_addr start = code_ref_address(entry);
    return add_function(key, (struct function){.entry = entry,
                                               .start = start,
                                               .end = start + size,
                                               .name = place->function,
                                               .object = place->module,
                                               .is_managed = true});
}

struct function *function_at(guest_addr pc)
{
    static const struct source_place nameless = {.function = "???"};
    code_ref ref = symbols_ref(pc);
    struct object *object = object_of(ref);
    bool is_interpreter = events.has_call_graph && code_has_steps(ref);
    if (is_interpreter)
        ref += step_source.entry - pc;
    const struct generated_code *code = object ? NULL : generated_of(ref);
    lock_take(&lock);
    struct function *function;
    if (object)
        function = native_function(object, ref);
    else if (code && code->place)
        function = managed_function((uint64_t)code, code->place, ref - pc + code->start, code->size);
    else
        function = managed_function((uint64_t)&nameless, &nameless, 0, 0);
    function->is_skipped |= is_interpreter;
    lock_release(&lock);
    return function;
}

struct function *function_of_place(const struct source_place *place)
{
    lock_take(&lock);
    struct function *function = (struct function *)map_get(&by_entry, (uint64_t)place);
    if (!function)
        function = managed_function((uint64_t)place, place, place_ref(place), 0);
    lock_release(&lock);
    return function;
}

/* --- Runs and instructions --- */

static uint64_t hash_run(const struct function *function, const struct instruction *list, unsigned count)
{
    uint64_t hash = hash_word(list->ref) + function->number;
    for (const struct instruction *each = list; each < list + count; each++)
        hash =
            hash_word(hash ^ ((uint64_t)each->jump_distance << 32 | each->length << 24 | each->reads << 16 |
                              each->writes << 8 | each->jump << 4 | each->may_leave << 3 |
                              each->is_branch << 2 | each->is_indirect << 1 | each->locks_bus));
    return hash | 1;
}

const struct run *run_of(struct function *function, const struct instruction *list, unsigned count)
{
    uint64_t key = hash_run(function, list, count);
    lock_take(&lock);
    struct run *run = (struct run *)map_get(&runs, key);
    if (!run) {
        run = allocate(sizeof *run);
        *run =
            (struct run){function->runs,
                         take(&slot_count, list[count - 1].may_leave ? SLOTS_OF_LEAVING_RUN : 1, PLANE_SLOTS),
                         take(&instruction_count, count, MAX_INSTRUCTIONS), count};
        memcpy(&instructions[run->first], list, count * sizeof *list);
        if (list[count - 1].may_leave)
            hinted_sites[run->slot + HINT_SLOT] = run->first + count - 1;
        function->runs = run;
        map_put(&runs, key, (uint64_t)run);
    }
    lock_release(&lock);
    return run;
}

uint32_t instruction_for(code_ref ref)
{
    lock_take(&lock);
    uint32_t number = map_get(&positions, ~ref);
    if (!number) {
        number = take(&instruction_count, 1, MAX_INSTRUCTIONS);
        instructions[number].ref = ref;
        map_put(&positions, ~ref, number);
    }
    lock_release(&lock);
    return number;
}

void instruction_extend(uint32_t number)
{
    lock_take(&lock);
    if (!instructions[number].extra)
        instructions[number].extra = take(&slot_count, events.count + 1, PLANE_SLOTS);
    lock_release(&lock);
}
