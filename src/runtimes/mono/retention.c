#include "runtimes/mono/retention.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/map.h"
#include "linux/peek.h"
#include "linux/threads.h"
#include "runtimes/mono/names.h"
#include "runtimes/mono/objects.h"
#include "runtimes/mono/services.h"
#include "symbols/generated.h"

struct reference {
    uint32_t offset;
    const char *step; /* "Receipt.Body"; NULL for an array's element */
};

/* The references in an object, in an array's element, or among a class's static fields. */
struct layout {
    struct mono_layout facts;
    const char *name;
    ARRAY(struct reference) references;
};

struct root {
    guest_addr start;
    size_t size;
    const struct layout *statics; /* or else any word may be a reference, and there is a name */
    const char *name;
};

DEFINE_LOCK(lock, RANK_LEAF)
static struct map layouts; /* of objects, by type */
static struct map roots;   /* by start */

/* --- What the agent tells. --- */

bool layout_begins(struct cpu *cpu)
{
    struct layout *layout = allocate(sizeof *layout);
    layout->facts = *(const struct mono_layout *)guest_pointer(cpu->gpr[RDI]);
    layout->name = mono_short_type_name(layout->facts.type);
    lock_take(&lock);
    if (layout->facts.klass)
        map_put(&layouts, (uint64_t)layout->facts.type, (uint64_t)layout);
    lock_release(&lock);
    return service_returns(cpu, (uint64_t)layout);
}

bool layout_has_reference(struct cpu *cpu)
{
    struct layout *layout = (struct layout *)cpu->gpr[RDI];
    struct text step = {0};
    for (const struct mono_field_path *path = guest_pointer(cpu->gpr[RDX]); path; path = path->outer) {
        /* A property's field is "<Name>k__BackingField". */
        const char *name = path->name + (*path->name == '<');
        char *longer = format_string(".%.*s%s", (int)strcspn(name, ">"), name, step.length ? step.chars : "");
        step.length = 0;
        text_add(&step, longer);
        free(longer);
    }
    struct reference reference = {cpu->gpr[RSI],
                                  step.length ? format_string("%s%s", layout->name, step.chars) : NULL};
    text_free(&step);
    lock_take(&lock);
    ARRAY_PUSH(&layout->references, reference);
    lock_release(&lock);
    return true;
}

static void set_root(guest_addr start, struct root *root)
{
    lock_take(&lock);
    free((void *)map_get(&roots, start));
    if (root)
        map_put(&roots, start, (uint64_t)root);
    else
        map_remove(&roots, start);
    lock_release(&lock);
}

bool root_added(struct cpu *cpu)
{
    struct root *root = allocate(sizeof *root);
    *root = (struct root){cpu->gpr[RDI], cpu->gpr[RSI], (const struct layout *)cpu->gpr[RDX],
                          guest_pointer(cpu->gpr[RCX])};
    set_root(root->start, root);
    return true;
}

bool root_removed(struct cpu *cpu)
{
    set_root(cpu->gpr[RDI], NULL);
    return true;
}

/* --- The search: breadth first, so that the first path to a group is a shortest one. --- */

/* The objects of one kind that one root keeps. */
struct group {
    struct retained retained;
    const struct layout *layout;
    const struct group *holder; /* of its first object; NULL if that is the root */
    const char *step;           /* from there */
    uint32_t root_number;
    bool is_programs;
};

struct visit {
    guest_addr address;
    const struct group *group;
};

struct search {
    ARRAY(struct visit) queue;
    ARRAY(struct group *) groups;
    ARRAY(guest_addr) reached; /* to be unmarked for the next search */
    struct map group_of;       /* by root and kind */
    struct map root_numbers;
};

/* For an object that the program's own fields do not keep. The JIT makes reflection objects in its frames. */
static bool is_programs(const struct layout *layout, trace_id allocated_at)
{
    if (layout->facts.is_programs && !layout->facts.element_bytes)
        return true;
    if (starts_with(layout->facts.type, "System.Runtime") ||
        starts_with(layout->facts.type, "System.Reflection."))
        return false;
    size_t count;
    const code_ref *frames = trace_frames(allocated_at, &count);
    /* The class libraries come with no lines. */
    return count && symbols_role(frames[0]) == ROLE_MANAGED && symbols_describe(frames[0], &count)->file;
}

/* `from` stands for the holder; one with no layout is a root. */
static void reach(struct search *search, guest_addr address, const struct group *from, const char *step)
{
    struct object_entry *entry = object_entry_at(address);
    if (!entry || entry->is_reached)
        return;
    const struct object_kind *kind = object_kind_of(entry);
    uint64_t key = (uint64_t)from->root_number << 32 | entry->kind << 1 | from->is_programs;
    struct group *group = (struct group *)map_get(&search->group_of, key);
    const struct layout *layout = group ? group->layout : (void *)map_get(&layouts, (uint64_t)kind->type);
    /* A guessed reference may lead to an object that died. One that lives starts with its vtable, and that
     * with its class. */
    guest_addr vtable, klass;
    if (!layout || !guest_read(&vtable, address, sizeof vtable) ||
        !guest_read(&klass, vtable, sizeof klass) || klass != (guest_addr)layout->facts.klass)
        return;
    if (!group) {
        group = allocate(sizeof *group);
        *group = (struct group){
            .retained = {.type = layout->name,
                         .allocated_at = kind->allocated_at,
                         .root = from->retained.root},
            .layout = layout,
            .holder = from->layout ? from : NULL,
            .step = step,
            .root_number = from->root_number,
            .is_programs = from->is_programs || is_programs(layout, kind->allocated_at),
        };
        map_put(&search->group_of, key, (uint64_t)group);
        ARRAY_PUSH(&search->groups, group);
    }
    entry->is_reached = true;
    ARRAY_PUSH(&search->reached, address);
    group->retained.objects++;
    group->retained.bytes += entry->size;
    if (layout->references.count)
        ARRAY_PUSH(&search->queue, (struct visit){address, group});
}

static void follow_references(struct search *search)
{
    enum { ARRAY_HEADER_BYTES = 32 };
    for (size_t next = 0; next < search->queue.count; next++) {
        struct visit visit = search->queue.items[next];
        const struct layout *layout = visit.group->layout;
        size_t stride = layout->facts.element_bytes, size = object_entry_at(visit.address)->size;
        for (size_t at = stride ? ARRAY_HEADER_BYTES : 0; at + stride <= size;
             at += stride ? stride : size + 1)
            for (size_t i = 0; i < layout->references.count; i++) {
                const struct reference *reference = &layout->references.items[i];
                reach(search, peek64(visit.address + at + reference->offset), visit.group, reference->step);
            }
    }
    search->queue.count = 0;
}

static struct group root_group(struct search *search, const char *name, bool is_programs)
{
    if (!map_get(&search->root_numbers, (uint64_t)name))
        map_put(&search->root_numbers, (uint64_t)name, search->root_numbers.count + 1);
    return (struct group){.retained.root = name,
                          .root_number = map_get(&search->root_numbers, (uint64_t)name),
                          .is_programs = is_programs};
}

static void reach_from_words(struct search *search, guest_addr start, guest_addr end, const char *name)
{
    enum { HANDLE_TAGS = 3 };
    struct group root = root_group(search, name, false);
    for (guest_addr at = align_up(start, sizeof at); at < end; at += sizeof at)
        reach(search, peek64(at) & ~(guest_addr)HANDLE_TAGS, &root, name);
}

static void reach_from_stack(struct thread *thread, void *context)
{
    const struct vcpu *stopped = thread->vcpu;
    const char *name = format_string("(the stack of thread %u)", thread->id);
    struct group root = root_group(context, name, false);
    for (int reg = 0; reg < GPR_COUNT; reg++)
        reach(context, stopped->cpu.gpr[reg], &root, name);
    if (stopped->cpu.gpr[RSP] >= stopped->stack_low)
        reach_from_words(context, stopped->cpu.gpr[RSP], stopped->stack_high, name);
}

static void reach_from_roots(struct search *search, bool of_program)
{
    for (size_t i = 0; i < roots.capacity; i++) {
        const struct root *root = (const struct root *)roots.slots[i].value;
        if (!root || of_program != (root->statics && root->statics->facts.is_programs))
            continue;
        if (!root->statics)
            reach_from_words(search, root->start, root->start + root->size, root->name);
        for (size_t j = 0; root->statics && j < root->statics->references.count; j++) {
            const struct reference *field = &root->statics->references.items[j];
            struct group from = root_group(search, field->step, of_program);
            if (field->offset < root->size)
                reach(search, peek64(root->start + field->offset), &from, field->step);
        }
    }
}

/* A long path loses its middle. */
static char *path_to(const struct group *group)
{
    enum { STEPS_SHOWN = 16 };
    char *path = NULL;
    for (int steps = 0; group; group = group->holder) {
        if (!group->step || (++steps > STEPS_SHOWN && group->holder))
            continue;
        char *longer = format_string("%s%s%s", group->step,
                                     !path                     ? ""
                                     : steps > STEPS_SHOWN + 1 ? " -> ... -> "
                                                               : " -> ",
                                     path ? path : "");
        free(path);
        path = longer;
    }
    return path;
}

void mono_find_retained(retained_list *found, bool scans_stacks)
{
    struct search search = {0};
    /* The program's own static fields explain the most. */
    reach_from_roots(&search, true);
    follow_references(&search);
    reach_from_roots(&search, false);
    follow_references(&search);
    if (scans_stacks)
        threads_for_each(reach_from_stack, &search);
    follow_references(&search);
    for (size_t i = 0; i < search.groups.count; i++) {
        struct group *group = search.groups.items[i];
        if (group->is_programs) {
            group->retained.path = path_to(group);
            ARRAY_PUSH(found, group->retained);
        }
    }
    for (size_t i = 0; i < search.groups.count; i++)
        free(search.groups.items[i]);
    free((void *)search.groups.items);
    for (size_t i = 0; i < search.reached.count; i++)
        object_entry_at(search.reached.items[i])->is_reached = false;
    free(search.reached.items);
    free(search.queue.items);
    map_clear(&search.group_of);
    map_clear(&search.root_numbers);
}
