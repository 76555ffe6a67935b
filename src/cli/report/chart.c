#include "cli/report/chart.h"

#include <stdlib.h>
#include <string.h>

/* The number at the end of an axis, in five characters. */
struct scaled {
    char number[32];
    const char *unit;
};

static struct scaled scale(uint64_t value, const char *unit)
{
    static const struct {
        const char *names[8];
        double step;
    } ladders[] = {
        {{"B", "KB", "MB", "GB", "TB", "PB", "EB"}, 1024},
        {{"i", "ki", "Mi", "Gi", "Ti", "Pi", "Ei"}, 1024},
        {{"ms", "s"}, 1000},
    };
    struct scaled scaled = {.unit = unit};
    double number = (double)value;
    for (size_t i = 0; i < COUNT_OF(ladders); i++) {
        const char *const *name = ladders[i].names;
        for (bool fits = !strcmp(*name, unit); fits && number >= 1000 && name[1]; scaled.unit = *++name)
            number /= ladders[i].step;
    }
    int decimals = scaled.unit == unit || number >= 1000 ? 0 : number >= 100 ? 1 : number >= 10 ? 2 : 3;
    snprintf(scaled.number, sizeof scaled.number, "%5.*f", decimals, number);
    return scaled;
}

/* By enum snapshot_kind. Where snapshots share a cell, the later mark in this list wins. */
static const char marks[] = ":@#";

static void draw(char *cell, char mark)
{
    if (*cell == ' ' || strchr(marks, *cell) < strchr(marks, mark))
        *cell = mark;
}

void write_chart(FILE *file, const struct heap_profile *profile, size_t columns, size_t rows)
{
    const struct snapshot *first = profile->snapshots.items, *end = first + profile->snapshots.count;
    uint64_t most = 1, duration = 1;
    for (const struct snapshot *snapshot = first; snapshot < end; snapshot++) {
        most = MAX(most, snapshot_total(snapshot));
        duration = MAX(duration, snapshot->time);
    }
    char *cells = memset(allocate(rows * columns), ' ', rows * columns);
    size_t previous_column = 0, previous_height = 0;
    char previous_mark = 0;
    for (const struct snapshot *snapshot = first; snapshot < end; snapshot++) {
        size_t column = MIN((unsigned __int128)snapshot->time * columns / duration, columns - 1);
        size_t height = (unsigned __int128)snapshot_total(snapshot) * rows / most;
        for (size_t between = previous_column + 1; previous_height && between < column; between++)
            draw(&cells[(previous_height - 1) * columns + between], previous_mark);
        for (size_t row = 0; row < height; row++)
            draw(&cells[row * columns + column], marks[snapshot->kind]);
        previous_column = column;
        previous_height = height;
        previous_mark = marks[snapshot->kind];
    }
    struct scaled top = scale(most, "B"), right = scale(duration, profile->time_unit);
    fprintf(file, "    %2s\n", top.unit);
    for (size_t row = rows; row--;)
        fprintf(file, "%5s%c%.*s\n", row + 1 == rows ? top.number : "", row + 1 == rows ? '^' : '|',
                (int)columns, &cells[row * columns]);
    fputs("   0 +", file);
    for (size_t column = 1; column < columns; column++)
        fputc('-', file);
    fprintf(file, ">%s\n     0%*s%s\n", right.unit, (int)(MAX(columns, 5) - 5), "", right.number);
    free(cells);
}
