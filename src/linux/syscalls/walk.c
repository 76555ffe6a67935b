/* Walks a system call by its row. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/text.h"
#include "linux/syscalls/rows.h"

static void add_parent(struct text *text, const char *name, unsigned index)
{
    const char *mark = strchr(name, '#');
    if (mark)
        text_format(text, "%.*s%u%s", (int)(mark - name), name, index, mark + 1);
    else
        text_add(text, name);
}

char *syscall_parameter_text(const struct syscall_parameter *parameter)
{
    struct text text = {0};
    text_format(&text, "%s(", parameter->call);
    if (parameter->parent) {
        add_parent(&text, parameter->parent, parameter->parent_index);
        text_add(&text, ".");
    }
    text_add(&text, parameter->name);
    if (parameter->is_element)
        text_format(&text, "[%u]", parameter->index);
    text_add(&text, ")");
    return text.chars;
}

size_t walk_note(const struct walk *walk, size_t length)
{
    static PER_THREAD size_t noted;
    if (!walk->after)
        noted = length;
    return noted;
}

void walk_access(struct walk *walk, const char *name, enum syscall_access access, guest_addr start,
                 size_t length)
{
    if (walk->after || length == 0)
        return;
    walk->parameter.name = name;
    walk->visitor->accesses(&walk->parameter, access, start, length);
}

void walk_reads(struct walk *walk, const char *name, guest_addr start, size_t length)
{
    walk_access(walk, name, ACCESS_READ, start, length);
}

void walk_wrote(struct walk *walk, guest_addr start, size_t length)
{
    if (walk->after && start && length)
        walk->visitor->wrote(start, length);
}

void walk_returns(struct walk *walk, const char *name, guest_addr start, size_t room, size_t length)
{
    walk_access(walk, name, ACCESS_WRITE, start, room);
    if (succeeded(walk))
        walk_wrote(walk, start, MIN(room, length));
}

void walk_fills(struct walk *walk, const char *name, guest_addr start, size_t length)
{
    walk_returns(walk, name, start, length, length);
}

bool walk_fetch(struct walk *walk, const char *name, void *copy, guest_addr start, size_t length)
{
    if (guest_read(copy, start, length))
        return true;
    walk_reads(walk, name, start, length);
    return false;
}

void walk_string(struct walk *walk, const char *name, guest_addr start, size_t limit)
{
    if (walk->after)
        return;
    size_t length = 0;
    while (length < limit) {
        char piece[256];
        size_t size = MIN(sizeof piece, PAGE_BYTES - (start + length) % PAGE_BYTES);
        size_t used = guest_read(piece, start + length, size) ? strnlen(piece, size) : 0;
        length += used;
        if (used < size)
            break;
    }
    walk_reads(walk, name, start, MIN(length + 1, limit));
}

void walk_vector(struct walk *walk, const char *name, enum syscall_access access, guest_addr vector,
                 size_t count, size_t written)
{
    if (count > IOV_MAX || (walk->after && access != ACCESS_WRITE))
        return;
    for (size_t i = 0; i < count && (written || !walk->after); i++) {
        guest_addr element = vector + i * sizeof(struct iovec);
        struct iovec buffer;
        if (!walk_fetch(walk, name, &buffer, element, sizeof buffer))
            return;
        size_t ignored = buffer.iov_len ? 0 : offsetof(struct iovec, iov_len);
        walk_reads(walk, name, element + ignored, sizeof buffer - ignored);
        walk->parameter.index = i;
        walk->parameter.is_element = true;
        walk_access(walk, name, access, (guest_addr)buffer.iov_base, buffer.iov_len);
        walk->parameter.is_element = false;
        size_t filled = MIN(buffer.iov_len, written);
        walk_wrote(walk, (guest_addr)buffer.iov_base, filled);
        written -= filled;
    }
}

static void walk_sized(struct walk *walk, const char *name, guest_addr start, guest_addr length_pointer)
{
    size_t length = int_count(peek(length_pointer, sizeof(socklen_t)));
    walk_returns(walk, name, start, walk_note(walk, length), length);
}

static size_t saturating_product(size_t count, size_t size)
{
    size_t product;
    return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

static void walk_memory(struct walk *walk, unsigned index, const struct argument *argument, size_t count)
{
    const char *name = argument->name;
    guest_addr start = walk->args[index];
    size_t length = saturating_product(count, argument->size);
    if (argument->optional && !start)
        return;

    switch (argument->use) {
    case USE_NONE:
    case USE_VALUE:
    case USE_DESCRIPTOR:
        break;
    case USE_STRING:
        walk_string(walk, name, start, PATH_MAX);
        break;
    case USE_READ:
        walk_reads(walk, name, start, length);
        break;
    case USE_OPAQUE:
        walk_access(walk, name, ACCESS_OPAQUE, start, length);
        break;
    case USE_FILL:
        walk_fills(walk, name, start, length);
        break;
    case USE_FILL_RESULT:
        walk_returns(walk, name, start, length, result_count(walk) * argument->size);
        break;
    case USE_FILL_IF_CUT:
        walk_access(walk, name, ACCESS_WRITE, start, length);
        if (walk->after && walk->call->result == -EINTR)
            walk_wrote(walk, start, length);
        break;
    case USE_FILL_SIZED:
        walk_sized(walk, name, start, walk->args[index + 1]);
        break;
    case USE_VECTOR_READ:
        walk_vector(walk, name, ACCESS_READ, start, count, 0);
        break;
    case USE_VECTOR_FILL:
        walk_vector(walk, name, ACCESS_WRITE, start, count, result_count(walk));
        break;
    case USE_SOCKET_ADDRESS:
        walk_socket_address(walk, name, start, count);
        break;
    }
}

/* `arguments` describes the call's arguments from index `first` on. */
static size_t element_count(const struct walk *walk, const struct argument *arguments, unsigned first,
                            unsigned index)
{
    unsigned counter = arguments[index - first].count;
    if (counter-- == 0)
        return 1;
    return arguments[counter - first].width == sizeof(int) ? int_count(walk->args[counter])
                                                           : walk->args[counter];
}

/* Whether an argument means nothing, because of the one that it goes with. */
static bool is_ignored(const struct walk *walk, const struct argument *arguments, unsigned first,
                       unsigned index)
{
    if (element_count(walk, arguments, first, index) == 0)
        return true;
    if (index == first || walk->args[index - 1])
        return false;
    const struct argument *before = &arguments[index - 1 - first];
    return before->optional && (before->use == USE_FILL_SIZED || before->count == index + 1);
}

static void walk_arguments(struct walk *walk, const struct argument *arguments, unsigned first, unsigned end,
                           const char *memory_call)
{
    const char *call = walk->parameter.call;
    for (unsigned index = first; index < end; index++) {
        const struct argument *argument = &arguments[index - first];
        if (argument->use == USE_NONE || (walk->after && argument->use < USE_FILL) ||
            is_ignored(walk, arguments, first, index))
            continue;
        if (!walk->after) {
            walk->parameter.name = argument->name;
            walk->visitor->uses(&walk->parameter, index, argument->width);
        }
        if (argument->use > USE_DESCRIPTOR) {
            walk->parameter.call = memory_call ? memory_call : call;
            walk_memory(walk, index, argument, element_count(walk, arguments, first, index));
            walk->parameter.call = call;
        }
    }
}

void walk_argument(struct walk *walk, unsigned index, struct argument argument)
{
    walk_arguments(walk, &argument, index, index + 1, NULL);
}

void walk_command(struct walk *walk, const struct command *commands, size_t count, uint32_t code,
                  unsigned first)
{
    for (const struct command *command = commands; command < commands + count; command++)
        if (command->code == code) {
            unsigned end = MIN(first + COUNT_OF(command->arguments), COUNT_OF(walk->call->args));
            walk_arguments(walk, command->arguments, first, end, NULL);
            return;
        }
}

static void walk_call(const struct syscall *call, const struct syscall_visitor *visitor, bool after)
{
    const struct syscall_row *row = syscall_row(call->number);
    if (!row)
        return;
    struct walk walk = {
        call, call->args, visitor, after, {.call = row->shown_as ? row->shown_as : row->name}};
    walk_arguments(&walk, row->arguments, 0, COUNT_OF(row->arguments), row->memory_shown_as);
    if (row->special)
        row->special(&walk);
}

static void ignore_use(const struct syscall_parameter *parameter, unsigned index, unsigned bytes)
{
    (void)parameter, (void)index, (void)bytes;
}

static void ignore_access(const struct syscall_parameter *parameter, enum syscall_access access,
                          guest_addr start, size_t length)
{
    (void)parameter, (void)access, (void)start, (void)length;
}

void walk_inner_call(const struct walk *outer, const struct syscall *call, bool after)
{
    /* Its arguments are in no register, and it needs a walk before it to note its lengths. */
    struct syscall_visitor visitor = *outer->visitor;
    visitor.uses = ignore_use;
    if (after)
        visitor.accesses = ignore_access;
    walk_call(call, &visitor, false);
    if (after)
        walk_call(call, &visitor, true);
}

const char *syscall_name(long number)
{
    const struct syscall_row *row = syscall_row(number);
    return row ? row->name : NULL;
}

bool syscall_takes_descriptor(long number, unsigned index)
{
    const struct syscall_row *row = syscall_row(number);
    return row && row->arguments[index].use == USE_DESCRIPTOR;
}

void syscall_walk_before(const struct syscall *call, const struct syscall_visitor *visitor)
{
    walk_call(call, visitor, false);
}

void syscall_walk_after(const struct syscall *call, const struct syscall_visitor *visitor)
{
    walk_call(call, visitor, true);
}
