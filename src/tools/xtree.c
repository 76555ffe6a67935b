#include "tools/xtree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/output.h"
#include "report/report.h"

enum { MOST_EVENTS = 9 };

struct event {
    const char *name, *meaning;
};

/* Each count of bytes is followed by its count of blocks. */
enum memory_event { IN_USE = 0, ALLOCATED = 2, FREED = 4 };
static const struct event memory_events[] = {
    {"curB", "currently allocated Bytes"}, {"curBk", "currently allocated Blocks"},
    {"totB", "total allocated Bytes"},     {"totBk", "total allocated Blocks"},
    {"totFdB", "total Freed Bytes"},       {"totFdBk", "total Freed Blocks"},
};

enum { INDIRECT_PART = 2 * LEAK_KIND_COUNT };
static const struct event leak_events[] = {
    {"DB", "Definitely lost Bytes (direct plus indirect)"},
    {"DBk", "Definitely lost Blocks"},
    {"IB", "Indirectly lost Bytes"},
    {"IBk", "Indirectly lost Blocks"},
    {"PB", "Possibly lost Bytes"},
    {"PBk", "Possibly lost Blocks"},
    {"RB", "Reachable Bytes"},
    {"RBk", "Reachable Blocks"},
    {"DIB", "Definitely Indirectly lost Bytes (subset of DB)"},
};

/* Each maps a stack to its MOST_EVENTS figures. */
static struct map memory_tree, leak_tree;
DEFINE_LOCK(xtree_lock, RANK_LEAF)

static void add(struct map *tree, trace_id stack, size_t event, uint64_t amount)
{
    if (!stack)
        return;
    lock_take(&xtree_lock);
    uint64_t *figures = (uint64_t *)map_get(tree, stack);
    if (!figures) {
        figures = allocate(MOST_EVENTS * sizeof *figures);
        map_put(tree, stack, (uint64_t)figures);
    }
    figures[event] += amount;
    lock_release(&xtree_lock);
}

static void add_block(trace_id stack, enum memory_event event, size_t size)
{
    add(&memory_tree, stack, event, size);
    add(&memory_tree, stack, event + 1, 1);
}

void xtree_note_allocation(trace_id stack, size_t size)
{
    if (options.xtree_memory == XTREE_MEMORY_FULL)
        add_block(stack, ALLOCATED, size);
}

void xtree_note_free(trace_id stack, size_t size)
{
    if (options.xtree_memory == XTREE_MEMORY_FULL)
        add_block(stack, FREED, size);
}

void xtree_note_loss(trace_id stack, enum leak_kind kind, uint64_t bytes, uint64_t indirect_bytes,
                     uint64_t blocks)
{
    add(&leak_tree, stack, 2UL * kind, bytes + indirect_bytes);
    add(&leak_tree, stack, 2UL * kind + 1, blocks);
    add(&leak_tree, stack, INDIRECT_PART, indirect_bytes);
}

/* --- The file. --- */

/* A value ends at the end of its line. */
static void add_field(struct text *out, const char *key, const char *value)
{
    size_t start = out->length + strlen(key);
    text_format(out, "%s%s\n", key, value ? value : "???");
    for (size_t at = start; at + 1 < out->length; at++)
        if (out->chars[at] == '\n')
            out->chars[at] = ' ';
}

static void add_figures(struct text *out, const uint64_t *figures, size_t count)
{
    for (size_t i = 0; i < count; i++)
        text_format(out, " %lu", figures[i]);
    text_add(out, "\n");
}

/* The innermost frame bears the figures, and each other frame a call that includes them. */
static void add_stack(struct text *out, trace_id stack, const uint64_t *figures, size_t count)
{
    size_t depth, inlined;
    const code_ref *refs = trace_frames(stack, &depth);
    const struct frame *callee = NULL;
    for (size_t i = 0; i < depth; i++) {
        const struct frame *frames = symbols_describe(refs[i], &inlined);
        for (const struct frame *frame = frames; frame < frames + inlined; callee = frame++) {
            add_field(out, "fl=", frame->file);
            add_field(out, "fn=", frame->function);
            if (callee) {
                add_field(out, "cfi=", callee->file);
                add_field(out, "cfn=", callee->function);
                text_format(out, "calls=1 %u\n", callee->line);
            }
            text_format(out, "%u", frame->line);
            add_figures(out, figures, count);
        }
    }
    text_add(out, "\n");
}

static void add_header(struct text *out, const struct event *events, size_t count)
{
    text_format(out, "# callgrind format\nversion: 1\ncreator: xtree-1\npid: %d\n", getpid());
    add_field(out, "cmd: ", options.command[0]);
    text_add(out, "\npositions: line\n");
    for (size_t i = 0; i < count; i++)
        text_format(out, "event: %s : %s\n", events[i].name, events[i].meaning);
    text_add(out, "events:");
    for (size_t i = 0; i < count; i++)
        text_format(out, " %s", events[i].name);
    text_add(out, "\n");
}

/* `subject` is "memory" or "leak". Frees the path. */
static bool write_tree(const struct map *tree, const char *subject, char *path, const struct event *events,
                       size_t count)
{
    struct text out = {0};
    uint64_t totals[MOST_EVENTS] = {0};
    add_header(&out, events, count);
    for (size_t i = 0; i < tree->capacity; i++) {
        const uint64_t *figures = (const uint64_t *)tree->slots[i].value;
        bool has_any = false;
        for (size_t event = 0; figures && event < count; event++) {
            totals[event] += figures[event];
            has_any |= figures[event] != 0;
        }
        if (has_any)
            add_stack(&out, tree->slots[i].key, figures, count);
    }
    text_add(&out, "totals:");
    add_figures(&out, totals, count);
    bool is_written = write_file_apart(path, out.chars, out.length);
    if (!is_written)
        log_line("Cannot write %s: %s", path, strerror(errno));
    else if (report_wants_summaries())
        log_line("xtree %s report: %s", subject, path);
    free(path);
    text_free(&out);
    return is_written;
}

/* Zeroes the first `count` figures of every stack. */
static void forget(struct map *tree, size_t count)
{
    for (size_t i = 0; i < tree->capacity; i++)
        if (tree->slots[i].value)
            memset((uint64_t *)tree->slots[i].value, 0, count * sizeof(uint64_t));
}

void xtree_note_in_use(trace_id stack, uint64_t bytes, uint64_t blocks)
{
    add(&memory_tree, stack, IN_USE, bytes);
    add(&memory_tree, stack, IN_USE + 1, blocks);
}

static bool write_memory(void (*note_heap)(void), char *path)
{
    forget(&memory_tree, ALLOCATED);
    note_heap();
    return write_tree(&memory_tree, "memory", path, memory_events,
                      options.xtree_memory == XTREE_MEMORY_FULL ? COUNT_OF(memory_events) : ALLOCATED);
}

void xtree_write_memory(void (*note_heap)(void))
{
    if (options.xtree_memory != XTREE_MEMORY_NONE)
        write_memory(note_heap, expand_file_name("--xtree-memory-file", options.xtree_memory_file));
}

void xtree_memory_command(void (*note_heap)(void), struct words *words)
{
    char *path = monitor_has_word(words) ? absolute_path(trim(words->rest))
                                         : expand_file_name("xtmemory", "xtmemory.kcg.%p.%n");
    words->has_failed = !write_memory(note_heap, path);
}

void xtree_write_leaks(void)
{
    write_tree(&leak_tree, "leak", expand_file_name("--xtree-leak-file", options.xtree_leak_file),
               leak_events, COUNT_OF(leak_events));
    forget(&leak_tree, MOST_EVENTS);
}
