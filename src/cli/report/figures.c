#include "cli/report/figures.h"

#include <err.h>
#include <stdlib.h>

#include "cli/report/model.h"

const char *signed_number(int64_t value, bool shows_plus)
{
    const char *sign = value < 0 ? "-" : value && shows_plus ? "+" : "";
    return intern_format("%s%s", sign, WITH_COMMAS(value < 0 ? -(uint64_t)value : (uint64_t)value));
}

double parse_percent(const char *option, const char *word)
{
    char *end;
    double percent = strtod(word, &end);
    if (end == word || end[*end == '%'] || !(percent >= 0 && percent <= 100))
        errx(1, "--%s needs a percentage from 0 to 100, not '%s'", option, word);
    return percent;
}
