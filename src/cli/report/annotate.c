/* A source file, with the costs of its lines and of the calls that they make. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/report/call_view.h"

/* The cost of one line in one function, or a call from it. */
struct note {
    uint64_t line;
    const int64_t *cost;
    const struct call *call;
};
typedef ARRAY(struct note) note_list;

/* A file that the user chose may be named by the end of its path. */
static bool is_named(const char *file, const char *path, bool is_chosen)
{
    if (!is_chosen)
        return file == path;
    path += starts_with(path, "./") ? 2 : 0;
    size_t length = strlen(file), wanted = strlen(path);
    return length >= wanted && !strcmp(file + length - wanted, path) &&
           (length == wanted || file[length - wanted - 1] == '/');
}

static int compare_notes(const void *left, const void *right)
{
    const struct note *a = left, *b = right;
    if (a->line != b->line)
        return ORDER_OF(a->line, b->line);
    if (!a->call || !b->call)
        return !!a->call - !!b->call;
    return strcmp(a->call->callee->name, b->call->callee->name);
}

static note_list gather_notes(const struct call_profile *profile, const char *path, bool is_chosen)
{
    note_list notes = {0};
    for (size_t n = 0; n < profile->functions.count; n++) {
        const struct function *function = profile->functions.items[n];
        for (size_t i = 0; i < function->lines.count; i++) {
            const struct line_cost *line = function->lines.items[i];
            if (is_named(line->file, path, is_chosen))
                ARRAY_PUSH(&notes, (struct note){line->line, line->cost, NULL});
        }
        for (size_t i = 0; i < function->calls.count; i++) {
            const struct call *call = function->calls.items[i];
            if (is_named(call->file, path, is_chosen))
                ARRAY_PUSH(&notes, (struct note){call->line, call->cost, call});
        }
    }
    ARRAY_SORT(&notes, compare_notes);
    return notes;
}

static FILE *open_regular(const char *path)
{
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode) ? fopen(path, "r") : NULL;
}

/* Below an included folder, any end of the path will do. */
static FILE *open_source(const struct call_view *view, const char *path)
{
    FILE *source = open_regular(path);
    for (size_t i = 0; i < view->folders.count; i++)
        for (const char *end = path; end && !source; end = *end ? strchr(end + 1, '/') : NULL)
            source = open_regular(intern_format("%s/%s", view->folders.items[i], end));
    return source;
}

/* Writes the notes up to those of `line`, and returns the next. */
static const struct note *write_line(FILE *file, const struct call_view *view, const struct note *note,
                                     const struct note *end, uint64_t line, const char *text)
{
    int64_t cost[MOST_EVENTS] = {0};
    const struct note *first = note;
    for (; note < end && note->line <= line; note++)
        if (!note->call)
            cost_add(view->profile, cost, note->cost);
    write_costs(file, view, note > first ? cost : NULL);
    fprintf(file, " %s\n", text);
    for (const struct note *each = first; each < note; each++)
        if (each->call) {
            write_costs(file, view, each->cost);
            fprintf(file, " => %s (%sx)\n", function_label(each->call->callee),
                    WITH_COMMAS(each->call->count));
        }
    return note;
}

static void write_lines(FILE *file, const struct call_view *view, FILE *source, const note_list *notes)
{
    const struct note *note = notes->items, *end = note + notes->count;
    uint64_t context = view->context, line = 0, written = 0, latest = 0;
    if (!note->line)
        note = write_line(file, view, note, end, 0, "<counts for unidentified lines>");
    char *text = NULL;
    for (size_t capacity = 0; getline(&text, &capacity, source) >= 0;) {
        line++;
        if (note < end && note->line == line)
            latest = line;
        if (!(latest && line - latest <= context) && !(note < end && note->line - line <= context))
            continue;
        if (written + 1 != line)
            fprintf(file, "-- line %" PRIu64 " ----------------------------------------\n", line);
        written = line;
        text[strcspn(text, "\r\n")] = '\0';
        for (char *at = text; *at; at++)
            if ((unsigned char)*at < ' ' && *at != '\t')
                *at = '?';
        note = write_line(file, view, note, end, line, text);
    }
    free(text);
    if (note < end)
        write_line(file, view, note, end, UINT64_MAX, "<counts past the end of the file, which has changed>");
}

void write_annotated_source(FILE *file, const struct call_view *view, const char *path, bool is_chosen)
{
    FILE *source = open_source(view, path);
    if (!source) {
        fprintf(file, "-- Source not found: %s\n", path);
        return;
    }
    fputc('\n', file);
    fputs(RULE, file);
    fprintf(file, "-- %s source: %s\n", is_chosen ? "User-annotated" : "Auto-annotated", path);
    fputs(RULE, file);
    note_list notes = gather_notes(view->profile, path, is_chosen);
    if (notes.count) {
        write_event_names(file, view);
        fputs("\n\n", file);
        write_lines(file, view, source, &notes);
    } else {
        fprintf(file, "  No information has been collected for %s\n", path);
    }
    fputc('\n', file);
    free(notes.items);
    fclose(source);
}
