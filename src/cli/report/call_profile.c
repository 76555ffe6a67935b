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

/* A call of itself is within a function's cost already. A longer cycle is not found, but cannot pass the
 * total. */
void call_profile_finish(struct call_profile *profile)
{
    for (size_t n = 0; n < profile->functions.count; n++) {
        struct function *function = profile->functions.items[n];
        cost_add(profile, function->inclusive, function->self);
        for (size_t i = 0; i < function->calls.count; i++)
            if (function->calls.items[i]->callee != function)
                cost_add(profile, function->inclusive, function->calls.items[i]->cost);
        for (size_t i = 0; i < profile->event_count; i++)
            function->inclusive[i] = MIN(function->inclusive[i], profile->totals[i]);
    }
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
