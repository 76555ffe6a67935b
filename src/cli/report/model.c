#include "cli/report/model.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_strings(const void *left, const void *right)
{
    return strcmp(left, right);
}

const char *intern(const char *text, size_t length)
{
    static void *strings;
    char *copy = allocate(length + 1);
    for (size_t i = 0; i < length; i++)
        copy[i] = iscntrl((unsigned char)text[i]) ? '?' : text[i];
    char **known = tsearch(copy, &strings, compare_strings);
    INVARIANT(known);
    if (*known != copy)
        free(copy);
    return *known;
}

const char *intern_string(const char *text)
{
    return text ? intern(text, strlen(text)) : NULL;
}

const char *intern_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct text text = {0};
    text_vformat(&text, format, arguments);
    va_end(arguments);
    const char *interned = intern(text.chars, text.length);
    text_free(&text);
    return interned;
}

const char *fatal_signal_headline(const char *signal_name)
{
    return intern_format("Process terminated by %s", signal_name);
}

const char *damage_at(const char *text, const char *position, const char *cause)
{
    size_t line = 1;
    while (text < position)
        line += *text++ == '\n';
    return intern_format("line %zu: %s", line, cause);
}

void process_add_word(struct process *process, const char *word)
{
    text_format(&process->command, "%s%s", process->command.length ? " " : "", intern_string(word));
}

void process_number_error(struct process *process, uint64_t number)
{
    if (number + 1)
        map_put(&process->positions, number + 1, process->errors.count);
}

void process_set_count(struct process *process, uint64_t number, uint64_t count)
{
    size_t position = number + 1 ? map_get(&process->positions, number + 1) : 0;
    if (position)
        process->errors.items[position - 1].count = MAX(count, 1);
}

struct error *process_add_error(struct process *process, const char *kind)
{
    ARRAY_PUSH(&process->errors, (struct error){.kind = intern_string(kind), .count = 1});
    return &process->errors.items[process->errors.count - 1];
}

struct section *error_add_section(struct error *error, const char *text)
{
    ARRAY_PUSH(&error->sections, (struct section){.text = text});
    return &error->sections.items[error->sections.count - 1];
}

void error_free(struct error *error)
{
    for (size_t i = 0; i < error->sections.count; i++)
        free(error->sections.items[i].frames.items);
    free(error->sections.items);
}

bool error_is_leak(const struct error *error)
{
    return starts_with(error->kind, "Leak_");
}

bool frame_is_in_runtime(const struct frame *frame)
{
    static const char *const names[] = {"libc.so", "libstdc++.so", "libc++.so", "ld-musl-", "vgpreload_"};
    for (size_t i = 0; frame->object && i < COUNT_OF(names); i++)
        if (starts_with(base_name(frame->object), names[i]))
            return true;
    return false;
}
