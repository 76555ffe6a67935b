#include "cli/report/call_profile.h"

#include <stdlib.h>

/* A tree leaves out the nodes with less than one part in TREE_RESOLUTION. */
enum { TREE_RESOLUTION = 5000, TREE_DEPTH = 200 };

static uint64_t key_of(char kind, const void *first, const void *second, const void *third, uint64_t line)
{
    uint64_t hash = hash_word(hash_word(kind) ^ (uintptr_t)first);
    hash = hash_word(hash_word(hash ^ (uintptr_t)second) ^ (uintptr_t)third);
    return hash_word(hash ^ line) | 1;
}

static size_t cost_bytes(const struct call_profile *profile)
{
    return profile->event_count * sizeof(int64_t);
}

struct function *profile_function(struct call_profile *profile, const char *object, const char *file,
                                  const char *name)
{
    uint64_t key = key_of('f', object, file, name, 0);
    struct function *function = (struct function *)map_get(&profile->members, key);
    if (!function) {
        function = allocate(sizeof *function);
        *function = (struct function){.name = name, .file = file, .object = object};
        function->self = allocate(2 * cost_bytes(profile));
        function->inclusive = function->self + profile->event_count;
        ARRAY_PUSH(&profile->functions, function);
        map_put(&profile->members, key, (uintptr_t)function);
    }
    return function;
}

struct line_cost *profile_line(struct call_profile *profile, struct function *function, const char *file,
                               uint64_t line)
{
    uint64_t key = key_of('l', function, file, NULL, line);
    struct line_cost *found = (struct line_cost *)map_get(&profile->members, key);
    if (!found) {
        found = allocate(sizeof *found + cost_bytes(profile));
        *found = (struct line_cost){file, line};
        ARRAY_PUSH(&function->lines, found);
        map_put(&profile->members, key, (uintptr_t)found);
    }
    return found;
}

struct call *profile_call(struct call_profile *profile, struct function *caller, struct function *callee,
                          const char *file, uint64_t line)
{
    uint64_t key = key_of('c', caller, callee, file, line);
    struct call *call = (struct call *)map_get(&profile->members, key);
    if (!call) {
        call = allocate(sizeof *call + cost_bytes(profile));
        *call = (struct call){.caller = caller, .callee = callee, .file = file, .line = line};
        ARRAY_PUSH(&caller->calls, call);
        ARRAY_PUSH(&callee->callers, call);
        map_put(&profile->members, key, (uintptr_t)call);
    }
    return call;
}

void cost_add(const struct call_profile *profile, int64_t *to, const int64_t *cost)
{
    for (size_t i = 0; i < profile->event_count; i++)
        to[i] = (int64_t)((uint64_t)to[i] + (uint64_t)cost[i]);
}

/* --- Inclusive costs --- */

typedef ARRAY(struct function *) function_list;

/* Adds what `root` reaches and is not visited yet, each function after those that it calls. */
static void list_callees_first(function_list *order, struct function *root)
{
    struct step {
        struct function *function;
        size_t next_call;
    };
    ARRAY(struct step) path = {0};
    root->is_visited = true;
    ARRAY_PUSH(&path, (struct step){root, 0});
    while (path.count) {
        struct step *step = &path.items[path.count - 1];
        if (step->next_call == step->function->calls.count) {
            ARRAY_PUSH(order, step->function);
            path.count--;
            continue;
        }
        struct function *callee = step->function->calls.items[step->next_call++]->callee;
        if (!callee->is_visited) {
            callee->is_visited = true;
            ARRAY_PUSH(&path, (struct step){callee, 0});
        }
    }
    free(path.items);
}

/* `first` and the functions that are in a cycle with it, given that all others above it are no longer marked
 * as visited (Kosaraju). Takes their marks off. The caller frees `items`. */
static function_list take_cycle(struct function *first)
{
    function_list members = {0};
    first->is_visited = false;
    ARRAY_PUSH(&members, first);
    for (size_t n = 0; n < members.count; n++) {
        struct function *member = members.items[n];
        member->cycle = first;
        for (size_t i = 0; i < member->callers.count; i++) {
            struct function *caller = member->callers.items[i]->caller;
            if (caller->is_visited)
                ARRAY_PUSH(&members, caller);
            caller->is_visited = false;
        }
    }
    return members;
}

/* A call of itself is within a function's cost already. Calls around a longer cycle lie within each other
 * too, and a file does not say how far. But no member costs more than the cycle as a whole. */
static void settle_cycle(const struct call_profile *profile, const function_list *members)
{
    int64_t whole[MOST_EVENTS] = {0};
    for (size_t n = 0; n < members->count; n++) {
        struct function *member = members->items[n];
        cost_add(profile, member->inclusive, member->self);
        cost_add(profile, whole, member->self);
        for (size_t i = 0; i < member->calls.count; i++) {
            const struct call *call = member->calls.items[i];
            if (call->callee != member)
                cost_add(profile, member->inclusive, call->cost);
            if (call->callee->cycle != member->cycle)
                cost_add(profile, whole, call->cost);
        }
    }
    for (size_t n = 0; n < members->count; n++)
        for (size_t i = 0; i < profile->event_count; i++)
            members->items[n]->inclusive[i] =
                MIN(members->items[n]->inclusive[i], MIN(whole[i], profile->totals[i]));
}

void call_profile_finish(struct call_profile *profile)
{
    function_list order = {0};
    for (size_t n = 0; n < profile->functions.count; n++)
        if (!profile->functions.items[n]->is_visited)
            list_callees_first(&order, profile->functions.items[n]);
    while (order.count--) {
        if (!order.items[order.count]->is_visited)
            continue;
        function_list members = take_cycle(order.items[order.count]);
        settle_cycle(profile, &members);
        free(members.items);
    }
    free(order.items);
}

/* --- The tree --- */

struct unfolding {
    size_t event;
    double least;
};

static struct tree unfold(const struct unfolding *how, struct function *function, double amount, int depth)
{
    double whole = (double)function->self[how->event];
    function->is_visited = true;
    for (size_t i = 0; i < function->calls.count; i++)
        if (!function->calls.items[i]->callee->is_visited)
            whole += (double)function->calls.items[i]->cost[how->event];
    ARRAY(struct tree) children = {0};
    for (size_t i = 0; i < function->calls.count && depth < TREE_DEPTH && whole > 0; i++) {
        const struct call *call = function->calls.items[i];
        double share = MIN(amount * (double)call->cost[how->event] / whole, amount);
        if (!call->callee->is_visited && share >= how->least)
            ARRAY_PUSH(&children, unfold(how, call->callee, share, depth + 1));
    }
    function->is_visited = false;
    const char *place = *function->file == '?' && function->object ? function->object : function->file;
    return (struct tree){.label = intern_format("%s (%s)", function->name, base_name(place)),
                         .amount = (int64_t)(amount + 0.5),
                         .count = children.count,
                         .children = children.items};
}

struct tree call_profile_tree(struct call_profile *profile, size_t event)
{
    struct unfolding how = {event, MAX((double)profile->totals[event] / TREE_RESOLUTION, 1)};
    ARRAY(struct tree) roots = {0};
    for (size_t n = 0; n < profile->functions.count; n++) {
        struct function *function = profile->functions.items[n];
        double uncalled = (double)function->self[event];
        for (size_t i = 0; i < function->calls.count; i++)
            uncalled += (double)function->calls.items[i]->cost[event];
        for (size_t i = 0; i < function->callers.count; i++)
            uncalled -= (double)function->callers.items[i]->cost[event];
        if (uncalled >= how.least)
            ARRAY_PUSH(&roots, unfold(&how, function, MIN(uncalled, (double)profile->totals[event]), 1));
    }
    return (struct tree){.label = intern_string("all"),
                         .amount = profile->totals[event],
                         .count = roots.count,
                         .children = roots.items};
}
