#include "tools/callgrind/graph.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/options.h"
#include "translate/cache.h"

#define PLANE_BYTES (PLANE_SLOTS * sizeof(uint64_t))
_Static_assert(PLANE_BYTES <= CACHE_ANNEX_BYTES, "the first plane must fit");

/* A function's contexts past MAX_PLANES have their costs as a whole, and not by line. */
enum { MAX_PLANES = 4096, FIRST_BUCKET_COUNT = 256, MOST_CALLERS = 500 };
enum { CACHE_LINE = 64, MOST_ROOM_BYTES = 1 << 20 };

uint64_t *first_plane;

static uint64_t *new_plane(void)
{
    return reserve_pages(0, PLANE_BYTES, PROT_READ | PROT_WRITE);
}

static uint64_t *plane_of(const struct ledger *ledger, const struct context *context)
{
    return context->counters ? context->counters : ledger->spare_plane;
}

static struct arc *new_arc(struct ledger *ledger, const struct arc *model)
{
    size_t bytes = sizeof *model + events.count * sizeof *model->cost, cold = offsetof(struct arc, caller);
    if ((size_t)(ledger->room_end - ledger->room) < bytes + CACHE_LINE) {
        size_t more = MIN(PAGE_BYTES + ledger->arc_count * bytes, MOST_ROOM_BYTES);
        ledger->room = allocate(more);
        ledger->room_end = ledger->room + more;
    }
    struct arc *arc = (struct arc *)(align_up((uintptr_t)ledger->room + cold, CACHE_LINE) - cold);
    ledger->room = (char *)arc + bytes;
    *arc = *model;
    arc->counters = plane_of(ledger, arc->callee);
    arc->running = arc->callee->running;
    return arc;
}

struct ledger *ledger_make(unsigned thread_id)
{
    struct ledger *ledger = allocate(sizeof *ledger);
    struct context *root = allocate(sizeof *root);
    *ledger = (struct ledger){
        .thread_id = thread_id,
        .spare_plane = new_plane(),
        .nestings = reserve_pages(0, MAX_FUNCTIONS * sizeof(union nesting), PROT_READ | PROT_WRITE),
        .buckets = allocate(FIRST_BUCKET_COUNT * sizeof *ledger->buckets),
        .bucket_count = FIRST_BUCKET_COUNT,
    };
    if (thread_id == 1)
        first_plane = cache_annex();
    /* Without a call graph the thread never leaves the root. */
    if (!events.has_call_graph)
        root->counters = thread_id == 1 ? first_plane : ledger_plane(ledger, 0);
    ledger->root = new_arc(ledger, &(struct arc){.callee = root});
    return ledger;
}

uint64_t *ledger_plane(struct ledger *ledger, size_t index)
{
    while (ledger->planes.count <= index)
        ARRAY_PUSH(&ledger->planes, new_plane());
    return ledger->planes.items[index];
}

void ledger_for_each_arc(const struct ledger *ledger, void (*visit)(struct arc *, void *), void *context)
{
    for (size_t i = 0; i < ledger->bucket_count; i++)
        for (struct arc *arc = ledger->buckets[i], *next; arc; arc = next) {
            next = arc->next;
            visit(arc, context);
        }
}

static void zero_arc(struct arc *arc, void *unused)
{
    (void)unused;
    arc->calls = 0;
    memset(arc->cost, 0, events.count * sizeof *arc->cost);
}

void ledger_zero(struct ledger *ledger)
{
    ledger_for_each_arc(ledger, zero_arc, NULL);
    if (ledger->thread_id == 1)
        madvise(first_plane, PLANE_BYTES, MADV_DONTNEED);
    for (size_t i = 0; i < ledger->planes.count; i++)
        madvise(ledger->planes.items[i], PLANE_BYTES, MADV_DONTNEED);
    for (size_t i = 0; i < ledger->jumps.capacity; i++)
        free((void *)ledger->jumps.slots[i].value);
    map_clear(&ledger->jumps);
}

/* --- Contexts --- */

struct activity *activity_of(struct ledger *ledger, uint32_t function)
{
    struct map *activities = &ledger->activities;
    struct activity *activity = (struct activity *)map_get(activities, function);
    if (!activity) {
        activity = allocate(sizeof *activity);
        map_put(activities, function, (uint64_t)activity);
    }
    return activity;
}

static uint64_t *take_plane(struct function *function, struct activity *activity)
{
    if (has_fixed_plane(function) && !function->is_skipped &&
        !atomic_exchange(&function->has_first_plane, true))
        return first_plane;
    function->changes_planes = true;
    if (!function->was_remade && !may_pause && !threads_count_apart)
        ARRAY_PUSH(&recorder.due, (struct due){REMAKES, function});
    return activity->planes_used < MAX_PLANES ? ledger_plane(recorder.ledger, activity->planes_used++) : NULL;
}

/* `model` has no callers of its own. */
static struct context *intern_context(const struct context *model, struct function *const *callers)
{
    uint64_t key = hash_word((uint64_t)model->function->number << 32 | model->running);
    key =
        hash_word(hash_word(key ^ (uint64_t)model->host) ^ ((uint64_t)model->host_site << 32 | model->level));
    for (unsigned i = 0; i < model->caller_count; i++)
        key = hash_word(key ^ callers[i]->number);
    struct context *context = (struct context *)map_get(&recorder.ledger->contexts, key | 1);
    if (context)
        return context;
    context = allocate(sizeof *context + model->caller_count * sizeof *callers);
    *context = *model;
    for (unsigned i = 0; i < model->caller_count; i++)
        context->callers[i] = callers[i];
    struct activity *activity = activity_of(recorder.ledger, model->function->number);
    if (!model->host && model->running == model->function->number)
        context->counters = take_plane(model->function, activity);
    context->next = activity->contexts;
    activity->contexts = context;
    map_put(&recorder.ledger->contexts, key | 1, (uint64_t)context);
    return context;
}

static struct context *hosted_context(struct function *function, uint32_t running, uint32_t site)
{
    struct context *caller = current_context();
    return intern_context(&(struct context){.function = function,
                                            .running = running,
                                            .host = caller->host ? caller->host : caller,
                                            .host_site = caller->host ? caller->host_site : site},
                          NULL);
}

static struct context *own_context(struct function *function, uint32_t running, unsigned level)
{
    struct function *callers[MOST_CALLERS], *inner = function;
    unsigned count = 0, most = MIN(function->most_callers, MOST_CALLERS);
    for (struct open_call *call = recorder.top; count < most && call->arc->callee->function;
         call = call_at(call, -1)) {
        const struct context *caller = call->arc->callee;
        if (!caller->host && (caller->function != inner || !options.skip_direct_rec))
            inner = callers[count++] = caller->function;
    }
    return intern_context(
        &(struct context){.function = function, .running = running, .level = level, .caller_count = count},
        callers);
}

/* --- Arcs --- */

static void insert_arc(struct arc *arc, void *unused)
{
    (void)unused;
    struct arc **bucket =
        &recorder.buckets[arc_hash(arc->caller, arc->site, arc_function(arc)) & recorder.bucket_mask];
    arc->next = *bucket;
    *bucket = arc;
}

static void grow_buckets(struct ledger *ledger)
{
    size_t count = ledger->bucket_count * 4;
    recorder.buckets = allocate(count * sizeof *recorder.buckets);
    recorder.bucket_mask = count - 1;
    ledger_for_each_arc(ledger, insert_arc, NULL);
    free(ledger->buckets);
    ledger->buckets = recorder.buckets;
    ledger->bucket_count = count;
}

static struct arc *intern_arc(struct arc *model)
{
    model->caller = current_context();
    struct arc *arc =
        recorder.buckets[arc_hash(model->caller, model->site, arc_function(model)) & recorder.bucket_mask];
    for (; arc; arc = arc->next)
        if (arc->caller == model->caller && arc->site == model->site && arc->callee == model->callee)
            return arc;
    if (++recorder.ledger->arc_count > recorder.ledger->bucket_count / 2)
        grow_buckets(recorder.ledger);
    arc = new_arc(recorder.ledger, model);
    insert_arc(arc, NULL);
    return arc;
}

struct arc *arc_to_function(uint32_t site, struct function *function)
{
    struct context *caller = current_context()->host ? current_context()->host : current_context();
    bool is_interpreted = function->is_managed && function->start == function->end && function->entry;
    uint32_t running = is_interpreted ? recorder.top->arc->running : function->number;
    union nesting *nesting = &recorder.nestings[function->number];
    nesting->offset = nesting_offset(function->number);
    struct arc arc = {.site = site, .before = *nesting, .after = *nesting};
    if (function->is_skipped && caller->function)
        arc.callee = hosted_context(function, running, site);
    else
        arc.callee = own_context(function, running, nesting->open_calls + 1);
    arc.after.open_calls += !function->is_skipped && nesting->open_calls + 1 < function->most_levels;
    /* The caller's context may not tell as many callers apart as the callee's needs. */
    bool needs_stack = caller->function && function->most_callers > caller->function->most_callers + 1;
    if (!function->actions && !needs_stack)
        arc.callers_counters = recorder.top->arc->counters;
    function->was_called = true;
    return intern_arc(&arc);
}

struct arc *arc_to_line(const struct source_place *line)
{
    uint64_t key = hash_word(hash_word((uint64_t)current_context()) ^ (uint64_t)line) | 1;
    struct arc *arc = (struct arc *)map_get(&recorder.ledger->lines, key);
    if (arc)
        return arc;
    uint32_t site = instruction_for(place_ref(line));
    arc = intern_arc(&(struct arc){
        .site = site,
        .callers_counters = recorder.top->arc->counters,
        .callee = hosted_context(current_context()->function, recorder.top->arc->running, site)});
    map_put(&recorder.ledger->lines, key, (uint64_t)arc);
    return arc;
}
