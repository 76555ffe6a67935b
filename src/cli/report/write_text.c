#include <inttypes.h>

#include "cli/report/write.h"

static const char *plural(uint64_t count, const char *ending)
{
    return count == 1 ? "" : ending;
}

static void write_frame(FILE *file, const struct frame *frame, bool innermost)
{
    fprintf(file, "   %s 0x%" PRIX64 ": %s\n", innermost ? "at" : "by", frame->address, frame_label(frame));
}

static void write_process(FILE *file, const struct process *process)
{
    fprintf(file, "   %s: pid %" PRIu64, process->path, process->pid);
    if (process->command.length)
        fprintf(file, ", %s", process->command.chars);
}

static void write_error(FILE *file, const struct distinct_error *distinct)
{
    for (size_t i = 0; i < distinct->error.sections.count; i++) {
        const struct section *section = &distinct->error.sections.items[i];
        if (i == 0)
            fprintf(file, "%s\n", *section->text ? section->text : distinct->error.kind);
        else if (*section->text)
            fprintf(file, " %s\n", section->text);
        for (size_t j = 0; j < section->frames.count; j++)
            write_frame(file, &section->frames.items[j], j == 0);
    }
    fprintf(file, " Seen %" PRIu64 " time%s in %zu process%s\n", distinct->count,
            plural(distinct->count, "s"), distinct->hits.count, plural(distinct->hits.count, "es"));
    for (size_t i = 0; i < distinct->hits.count; i++) {
        const struct hit *hit = &distinct->hits.items[i];
        write_process(file, hit->process);
        if (hit->count > 1)
            fprintf(file, " (%" PRIu64 " times)", hit->count);
        fputc('\n', file);
    }
    fputc('\n', file);
}

static void write_unfinished(FILE *file, const struct merged *merged)
{
    bool any = false;
    for (size_t i = 0; i < merged->processes.count; i++) {
        if (merged->processes.items[i]->finished)
            continue;
        if (!any)
            fputs("Cut short, as by a kill or an exec, so leaks and later errors are missing:\n", file);
        any = true;
        write_process(file, merged->processes.items[i]);
        fputc('\n', file);
    }
    if (any)
        fputc('\n', file);
}

void write_text(FILE *file, const struct merged *merged)
{
    for (size_t i = 0; i < merged->errors.count; i++)
        write_error(file, &merged->errors.items[i]);
    write_unfinished(file, merged);
    fprintf(file, "%zu distinct error%s in %zu of %zu process%s\n", merged->errors.count,
            plural(merged->errors.count, "s"), merged->processes_with_errors, merged->processes.count,
            plural(merged->processes.count, "es"));
}
