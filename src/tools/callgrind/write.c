#include "tools/callgrind/write.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/output.h"
#include "tools/callgrind/simulator.h"

enum name_kind { OBJECT, FILE_NAME, FUNCTION, NAME_KINDS };

static const char *const cache_names[] = {"I1", "D1", "LL"};

static struct text out;
static struct map numbers[NAME_KINDS]; /* by a name's hash, for the whole of a file */
static struct position previous;       /* its file is NULL where a position must be absolute */

static void add_number(char before, uint64_t number)
{
    char digits[24], *at = digits + sizeof digits;
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    if (before)
        *--at = before;
    text_add_bytes(&out, at, digits + sizeof digits - at);
}

static void add_cost(const uint64_t *cost, bool drops_zeros)
{
    unsigned count = events.count;
    while (drops_zeros && count > 1 && !cost[count - 1])
        count--;
    for (unsigned i = 0; i < count; i++)
        add_number(' ', cost[i]);
    text_add(&out, "\n");
}

static void add_command(const char *label)
{
    text_add(&out, label);
    size_t start = out.length;
    for (char **word = options.command; *word; word++)
        text_format(&out, " %s", *word);
    for (char *at = out.chars + start; (at = strpbrk(at, "\r\n"));)
        *at = ' ';
    text_add(&out, "\n");
}

static void add_caches(const char *padding)
{
    for (enum cache_level level = 0; level < CACHE_COUNT; level++) {
        text_format(&out, "desc: %s cache: %s", cache_names[level], padding);
        simulator_describe(&out, level);
        text_add(&out, "\n");
    }
}

/* --- Callgrind's format --- */

static void add_numbered(const char *key, enum name_kind kind, uint64_t hash, const char *name)
{
    text_add(&out, key);
    if (options.compress_strings) {
        uint64_t number = map_get(&numbers[kind], hash);
        add_number('(', number ? number : numbers[kind].count + 1);
        text_add(&out, number ? ")\n" : ") ");
        if (number)
            return;
        map_put(&numbers[kind], hash, numbers[kind].count + 1);
    }
    text_add(&out, name);
    text_add(&out, "\n");
}

static void add_name(const char *key, enum name_kind kind, const char *name)
{
    add_numbered(key, kind, hash_string(name) | 1, name);
}

/* KCachegrind takes equal numbers for one function, so namesakes need a number each. */
static void add_function(const char *key, const struct node *node)
{
    uint64_t home = hash_string(node->object) * 3 + hash_string(node->entry.file);
    add_numbered(key, FUNCTION, (home * 3 + hash_string(node->name)) | 1, node->name);
}

static void add_coordinate(uint64_t value, uint64_t before, bool is_address)
{
    enum { NEAR = 100 };
    uint64_t distance = value > before ? value - before : before - value;
    if (!options.compress_pos || !previous.file || !value || distance >= NEAR)
        is_address ? text_format(&out, "0x%lx", value) : add_number(0, value);
    else if (distance)
        add_number(value > before ? '+' : '-', distance);
    else
        text_add(&out, "*");
}

static bool writes_lines(void)
{
    return options.dump_line || !options.dump_instr;
}

static void add_position(const struct position *position)
{
    if (options.dump_instr)
        add_coordinate(position->address, previous.address, true);
    if (options.dump_instr && writes_lines())
        text_add(&out, " ");
    if (writes_lines())
        add_coordinate(position->line, previous.line, false);
}

static void add_call(const struct node *node, const struct row *row)
{
    if (row->callee->object != node->object)
        add_name("cob=", OBJECT, row->callee->object);
    if (row->callee->entry.file != row->at.file || row->at.file != node->entry.file)
        add_name("cfi=", FILE_NAME, row->callee->entry.file);
    add_function("cfn=", row->callee);
    /* Readers take the cost of no calls for the caller's own, so one that was open already counts again. */
    text_add(&out, "calls");
    add_number('=', MAX(row->count, 1));
    text_add(&out, " ");
    add_position(&row->callee->entry);
    text_add(&out, "\n");
}

static void add_jump(const struct row *row)
{
    if (row->target.file != row->at.file)
        add_name("jfi=", FILE_NAME, row->target.file);
    if (row->kind == ROW_JUMP)
        text_format(&out, "jump=%lu ", row->count);
    else
        text_format(&out, "jcnd=%lu/%lu ", row->count, row->reached);
    add_position(&row->target);
    text_add(&out, "\n");
}

static void add_node(const struct table *table, const struct node *node)
{
    const char *file = node->entry.file;
    add_name("fl=", FILE_NAME, file);
    add_function("fn=", node);
    previous = (struct position){0};
    for (const struct row *row = node->rows.items; row < node->rows.items + node->rows.count; row++) {
        if (row->at.file != file)
            add_name(row->at.file == node->entry.file ? "fe=" : "fi=", FILE_NAME, file = row->at.file);
        if (row->kind == ROW_CALL)
            add_call(node, row);
        else if (row->kind != ROW_SELF)
            add_jump(row);
        add_position(&row->at);
        previous = row->at;
        if (row->kind <= ROW_CALL)
            add_cost(&table->costs.items[row->cost], true);
        else
            text_add(&out, "\n");
    }
}

static void add_header(const struct table *table, const struct part *part)
{
    static const char *const units[] = {"", "ms", "ms", "us", "ns"};
    text_format(&out, "part: %u\n", part->number);
    if (part->thread_id)
        text_format(&out, "thread: %u\n", part->thread_id);
    text_add(&out, "\n\n");
    add_caches("");
    text_format(&out, "\ndesc: Trigger: %.*s\n\n", (int)strcspn(part->trigger, "\r\n"), part->trigger);
    text_format(&out, "positions:%s%s\n", options.dump_instr ? " instr" : "", writes_lines() ? " line" : "");
    if (event_in_use(SYSCALL_TIME))
        text_format(&out, "event: sysTime : sysTime (elapsed %s)\n", units[options.collect_systime]);
    if (event_in_use(SYSCALL_CPU_TIME))
        text_add(&out, "event: sysCpuTime : sysCpuTime (system cpu ns)\n");
    text_format(&out, "events: %s\nsummary:", events.names);
    add_cost(table->totals, false);
    text_add(&out, "\n");
}

static void add_callgrind(const struct table *table, const struct part *part, bool starts_file)
{
    if (starts_file) {
        for (enum name_kind kind = 0; kind < NAME_KINDS; kind++)
            map_clear(&numbers[kind]);
        text_format(&out, "# callgrind format\nversion: 1\ncreator: vigil-" VIGIL_VERSION "\npid: %d\n",
                    getpid());
        add_command("cmd: ");
    }
    add_header(table, part);
    const char *object = NULL;
    for (size_t i = 0; i < table->nodes.count; i++) {
        const struct node *node = table->nodes.items[i];
        if (!node->rows.count)
            continue;
        text_add(&out, "\n");
        if (node->object != object)
            add_name("ob=", OBJECT, object = node->object);
        add_node(table, node);
    }
    text_add(&out, "\ntotals:");
    add_cost(table->totals, false);
}

/* --- Cachegrind's format --- */

static void add_cachegrind(const struct table *table)
{
    if (options.cache_sim)
        add_caches("        ");
    add_command("cmd:");
    text_format(&out, "events: %s\n", events.names);
    const char *file = NULL;
    for (size_t i = 0; i < table->nodes.count; i++) {
        const struct node *node = table->nodes.items[i];
        for (const struct row *row = node->rows.items; row < node->rows.items + node->rows.count; row++) {
            if (row->at.file != file)
                text_format(&out, "fl=%s\n", row->at.file);
            if (row->at.file != file || row == node->rows.items)
                text_format(&out, "fn=%s\n", node->name);
            file = row->at.file;
            add_number(0, row->at.line);
            add_cost(&table->costs.items[row->cost], false);
        }
    }
    text_add(&out, "summary:");
    add_cost(table->totals, false);
}

/* --- Files --- */

static pid_t path_owner, combined_by;

static const char *base_path(void)
{
    static char *path;
    if (path_owner != getpid()) {
        path_owner = getpid();
        free(path);
        path = events.has_call_graph ? expand_file_name("--callgrind-out-file", options.callgrind_out_file)
                                     : expand_file_name("--cachegrind-out-file", options.cachegrind_out_file);
    }
    return path;
}

void write_check(void)
{
    int fd = open(base_path(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd >= 0) {
        close(fd);
        unlink(base_path());
    } else if (errno != EEXIST || access(base_path(), W_OK)) {
        fatal(1, "cannot write the profile %s: %s", base_path(), strerror(errno));
    }
}

void write_part(const struct table *table, const struct part *part)
{
    bool combines = options.combine_dumps && events.has_call_graph;
    bool starts_file = !combines || combined_by != getpid();
    combined_by = getpid();
    struct text path = {0};
    text_add(&path, base_path());
    if (!combines && !part->is_last)
        text_format(&path, ".%u", part->number);
    if (!combines && part->thread_id)
        text_format(&path, "-%02u", part->thread_id);
    if (events.has_call_graph)
        add_callgrind(table, part, starts_file);
    else
        add_cachegrind(table);
    if (!(starts_file ? write_file_apart : append_file_apart)(path.chars, out.chars, out.length))
        log_line("Cannot write the profile %s: %s", path.chars, strerror(errno));
    text_free(&out);
    text_free(&path);
}
