#include "cli/report/model.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *intern(const char *text, size_t length)
{
    static struct map strings; /* those with equal hashes take the keys that follow */
    static struct text clean;
    clean.length = 0;
    text_add_bytes(&clean, text, length);
    for (size_t i = 0; i < length; i++)
        if (iscntrl((unsigned char)text[i]))
            clean.chars[i] = '?';
    for (uint64_t key = hash_string(clean.chars) | 1;; key += 2) {
        char *known = (char *)(uintptr_t)map_get(&strings, key);
        if (!known) {
            known = copy_string(clean.chars);
            map_put(&strings, key, (uintptr_t)known);
        }
        if (strcmp(known, clean.chars) == 0)
            return known;
    }
}

const char *intern_string(const char *text)
{
    return text ? intern(text, strlen(text)) : NULL;
}

const char *intern_format(const char *format, ...)
{
    struct text text = {0};
    TEXT_FORMAT_REST(&text, format);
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

const char *frame_label(const struct frame *frame)
{
    const char *function = frame->function ? frame->function : "???";
    if (frame->file)
        return intern_format("%s (%s:%" PRIu64 ")", function, frame->file, frame->line);
    return frame->object ? intern_format("%s (in %s)", function, frame->object) : intern_string(function);
}

bool frame_is_in_runtime(const struct frame *frame)
{
    static const char *const names[] = {"libc.so", "libstdc++.so", "libc++.so", "ld-musl-", "vgpreload_"};
    for (size_t i = 0; frame->object && i < COUNT_OF(names); i++)
        if (starts_with(base_name(frame->object), names[i]))
            return true;
    return false;
}
