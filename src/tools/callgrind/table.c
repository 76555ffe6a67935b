#include "tools/callgrind/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/text.h"
#include "tools/callgrind/graph.h"

static const char unknown[] = "???";

/* --- Names and positions --- */

/* A line break would end the record that the name stands in. */
static char *on_one_line(char *name)
{
    for (char *at = name; (at = strpbrk(at, "\r\n"));)
        *at = '?';
    return name;
}

static const char *intern_path(const char *directory, const char *name)
{
    static struct map by_pointers, by_text;
    if (!name)
        return unknown;
    uint64_t key = hash_word(hash_word((uint64_t)name) ^ (uint64_t)directory) | 1;
    const char *path = (const char *)map_get(&by_pointers, key);
    if (path)
        return path;
    char *joined = on_one_line(directory ? format_string("%s/%s", directory, name) : copy_string(name));
    path = (const char *)map_get(&by_text, hash_string(joined) | 1);
    if (path)
        free(joined);
    else
        map_put(&by_text, hash_string(joined) | 1, (uint64_t)(path = joined));
    map_put(&by_pointers, key, (uint64_t)path);
    return path;
}

static struct position position_of(code_ref ref)
{
    struct frame frame = symbols_position(ref);
    struct position position = {.file = intern_path(frame.directory, frame.file)};
    if (options.dump_line || !events.has_call_graph)
        position.line = frame.line;
    if (options.dump_instr && events.has_call_graph)
        position.address = code_ref_address(ref) - (object_of(ref) ? object_bias(object_of(ref)) : 0);
    return position;
}

char *context_name(const struct context *context)
{
    struct text name = {0};
    text_add(&name, context->function->name);
    if (context->level > 1)
        text_format(&name, "'%u", context->level);
    for (unsigned i = 0; i < context->caller_count; i++)
        text_format(&name, "'%s", context->callers[i]->name);
    return on_one_line(name.chars);
}

static struct node *node_of(struct table *table, const struct context *context)
{
    uint64_t key = hash_word((uint64_t)context->function->number << 32 | MAX(context->level, 1));
    for (unsigned i = 0; i < context->caller_count; i++)
        key = hash_word(key ^ context->callers[i]->number);
    struct node *node = (struct node *)map_get(&table->by_name, key | 1);
    if (!node) {
        node = allocate(sizeof *node);
        node->name = context_name(context);
        node->object = intern_path(NULL, context->function->object);
        node->entry = position_of(context->function->entry);
        ARRAY_PUSH(&table->nodes, node);
        map_put(&table->by_name, key | 1, (uint64_t)node);
    }
    return node;
}

/* --- Rows --- */

#define COMPARE(left, right)                                                                                 \
    if ((left) != (right))                                                                                   \
    return (left) < (right) ? -1 : 1

static int compare_positions(const struct position *a, const struct position *b)
{
    COMPARE(a->address, b->address);
    if (a->file != b->file)
        return strcmp(a->file ? a->file : "", b->file ? b->file : "");
    COMPARE(a->line, b->line);
    return 0;
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    COMPARE(compare_positions(&a->at, &b->at), 0);
    COMPARE(a->kind, b->kind);
    if (a->callee && b->callee && a->callee != b->callee) {
        COMPARE(strcmp(a->callee->name, b->callee->name), 0);
        COMPARE(a->callee, b->callee);
    }
    return compare_positions(&a->target, &b->target);
}

static bool is_zero(const uint64_t *cost)
{
    uint64_t any = 0;
    for (unsigned i = 0; i < events.count; i++)
        any |= cost[i];
    return !any;
}

static void add_cost(uint64_t *to, const uint64_t *cost, int sign)
{
    for (unsigned i = 0; i < events.count; i++)
        to[i] += sign * cost[i];
}

static void join_rows(struct table *table, struct row *into, const struct row *row, const uint64_t *cost)
{
    into->count += row->count;
    into->reached += row->reached;
    add_cost(&table->costs.items[into->cost], cost, 1);
}

static void add_row(struct table *table, struct node *node, struct row row, const uint64_t *cost)
{
    if (row.kind == ROW_SELF)
        add_cost(table->totals, cost, 1);
    if (node->rows.count && !compare_rows(&node->rows.items[node->rows.count - 1], &row)) {
        join_rows(table, &node->rows.items[node->rows.count - 1], &row, cost);
        return;
    }
    row.cost = table->costs.count;
    for (unsigned i = 0; i < events.count; i++)
        ARRAY_PUSH(&table->costs, cost[i]);
    ARRAY_PUSH(&node->rows, row);
}

static const uint64_t no_cost[EVENT_COUNT];

static void add_direct_jump(struct table *table, struct node *node, const struct instruction *instruction,
                            uint64_t times, const uint64_t *plane)
{
    struct row row = {.at = position_of(instruction->ref), .kind = ROW_JUMP, .count = times};
    row.target = position_of(instruction->ref + instruction->jump_distance);
    if (instruction->jump == CONDITIONAL_JUMP) {
        row.kind = ROW_BRANCH;
        row.count = instruction->extra ? plane[instruction->extra + events.count] : 0;
        row.reached = times;
    }
    add_row(table, node, row, no_cost);
}

static void add_plane(struct table *table, const struct context *context, const uint64_t *plane)
{
    struct node *node = NULL;
    for (const struct run *run = context->function->runs; run; run = run->next) {
        uint64_t times = plane[run->slot];
        for (const struct instruction *each = &instructions[run->first];
             each < &instructions[run->first + run->count]; each++) {
            uint64_t stubs = each->may_leave ? plane[run->slot + STUBS_SLOT] : 0;
            if (!times && !stubs && (!each->extra || is_zero(&plane[each->extra])))
                continue;
            uint64_t cost[EVENT_COUNT] = {stubs};
            instruction_add_cost(each, times, cost);
            if (each->extra)
                add_cost(cost, &plane[each->extra], 1);
            node = node ? node : node_of(table, context);
            add_row(table, node, (struct row){.at = position_of(each->ref)}, cost);
            if (options.collect_jumps && (each->jump == PLAIN_JUMP || each->jump == CONDITIONAL_JUMP))
                add_direct_jump(table, node, each, times, plane);
        }
    }
}

/* Where the context's costs and calls are shown, if `site` is where they arose. */
static struct position shown_position(const struct context *context, uint32_t site)
{
    site = context->host ? context->host_site : site;
    return position_of(site ? instructions[site].ref
                            : (context->host ? context->host : context)->function->entry);
}

static void explain(struct context *context, const uint64_t *cost, int sign)
{
    if (context->counters || !context->function)
        return;
    if (!context->unexplained)
        context->unexplained = allocate(events.count * sizeof *context->unexplained);
    add_cost(context->unexplained, cost, sign);
}

static void add_arc(struct arc *arc, void *table)
{
    if (is_zero(arc->cost))
        return;
    struct context *caller = arc->caller;
    explain(arc->callee, arc->cost, 1);
    explain(caller, arc->cost, -1);
    if (!caller->function || arc->callee->host)
        return;
    struct row row = {.at = shown_position(caller, arc->site), .kind = ROW_CALL, .count = arc->calls};
    row.callee = node_of(table, arc->callee);
    add_row(table, node_of(table, caller->host ? caller->host : caller), row, arc->cost);
}

static void add_function(struct table *table, struct ledger *ledger, struct function *function)
{
    const struct activity *activity = (const struct activity *)map_get(&ledger->activities, function->number);
    for (struct context *context = activity ? activity->contexts : NULL; context; context = context->next) {
        if (context->counters)
            add_plane(table, context, context->counters);
        if (context->unexplained)
            add_row(table, node_of(table, context->host ? context->host : context),
                    (struct row){.at = shown_position(context, 0)}, context->unexplained);
        free(context->unexplained);
        context->unexplained = NULL;
    }
    /* Code that was not entered, as a wrapper is not, counts in the plane of whatever was. */
    if (ledger->thread_id == 1 && !function->has_first_plane)
        add_plane(table, &(struct context){.function = function}, first_plane);
    for (size_t i = activity ? activity->planes_used : 0; i < MIN(ledger->planes.count, 2); i++)
        add_plane(table, &(struct context){.function = function}, ledger->planes.items[i]);
}

void table_add(struct table *table, struct ledger *ledger)
{
    ledger_for_each_arc(ledger, add_arc, table);
    for (uint32_t number = 1; number < function_count(); number++)
        add_function(table, ledger, &functions[number]);
    for (size_t i = 0; i < ledger->jumps.capacity; i++) {
        const struct indirect_jump *jump = (const struct indirect_jump *)ledger->jumps.slots[i].value;
        if (!ledger->jumps.slots[i].key)
            continue;
        struct row row = {
            .at = position_of(instructions[jump->site].ref), .kind = ROW_JUMP, .count = jump->count};
        row.target = position_of(jump->target);
        add_row(table, node_of(table, jump->context), row, no_cost);
    }
}

static void finish_node(struct table *table, struct node *node)
{
    struct row *rows = node->rows.items;
    if (node->rows.count)
        qsort(rows, node->rows.count, sizeof *rows, compare_rows);
    size_t kept = 0;
    for (size_t i = 0; i < node->rows.count;) {
        struct row row = rows[i++];
        for (; i < node->rows.count && !compare_rows(&row, &rows[i]); i++)
            join_rows(table, &row, &rows[i], &table->costs.items[rows[i].cost]);
        if (row.count || !is_zero(&table->costs.items[row.cost]))
            rows[kept++] = row;
    }
    node->rows.count = kept;
}

static int compare_nodes(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    if (a->object != b->object)
        return strcmp(a->object, b->object);
    return a->entry.file != b->entry.file ? strcmp(a->entry.file, b->entry.file) : strcmp(a->name, b->name);
}

void table_finish(struct table *table)
{
    if (table->nodes.count)
        qsort(table->nodes.items, table->nodes.count, sizeof *table->nodes.items, compare_nodes);
    for (size_t i = 0; i < table->nodes.count; i++)
        finish_node(table, table->nodes.items[i]);
}

void table_free(struct table *table)
{
    for (size_t i = 0; i < table->nodes.count; i++) {
        free(table->nodes.items[i]->name);
        free(table->nodes.items[i]->rows.items);
        free(table->nodes.items[i]);
    }
    free(table->nodes.items);
    free(table->costs.items);
    map_clear(&table->by_name);
}
