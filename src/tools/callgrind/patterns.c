#include "tools/callgrind/patterns.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/options.h"

enum { NEAREST_SHOWN = 3, LONGEST_COMPARED = 200 };

static const struct rule {
    const char *option;
    const string_list *patterns;
    enum action action;
    bool is_numbered; /* each pattern is "N=pattern" */
} rules[] = {
    {"--toggle-collect", &options.toggle_collect, TOGGLES, false},
    {"--dump-before", &options.dump_before, DUMPS_BEFORE, false},
    {"--zero-before", &options.zero_before, ZEROES_BEFORE, false},
    {"--dump-after", &options.dump_after, DUMPS_AFTER, false},
    {"--fn-skip", &options.fn_skip, 0, false},
    {"--separate-callers", &options.separate_callers_of, 0, true},
    {"--separate-recs", &options.separate_recs_of, 0, true},
};

/* A copy with a dot for each `::` or `:`. */
static char *with_dots(const char *name)
{
    char *copy = copy_string(name), *to = copy;
    for (; *name; name++)
        if (name[0] != ':' || name[1] != ':')
            *to++ = *name == ':' ? '.' : *name;
    *to = '\0';
    return copy;
}

static void cut_arguments(char *name)
{
    if (*name)
        name[1 + strcspn(name + 1, "(")] = '\0';
    trim(name);
}

/* A managed name may be given without its arguments, and a qualified one without its namespaces. */
static bool matches_managed(const char *given, const char *shown)
{
    char *pattern = with_dots(given), *name = with_dots(shown);
    bool found = pattern_matches(pattern, name);
    cut_arguments(name);
    found |= pattern_matches(pattern, name);
    for (const char *dot = name; !found && strchr(pattern, '.') && (dot = strchr(dot, '.'));)
        found = pattern_matches(pattern, ++dot);
    free(pattern);
    free(name);
    return found;
}

static const char *pattern_of(const struct rule *rule, size_t index)
{
    const char *given = rule->patterns->items[index];
    return rule->is_numbered ? strchr(given, '=') + 1 : given;
}

static bool matches(const char *pattern, const struct function *function)
{
    return function->is_managed ? matches_managed(pattern, function->name)
                                : pattern_matches(pattern, function->name);
}

void patterns_apply(struct function *function)
{
    function->most_levels = options.separate_recs;
    function->most_callers = options.separate_callers;
    function->is_skipped = function->is_plt && options.skip_plt;
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        for (size_t i = 0; i < rule->patterns->count; i++) {
            if (!matches(pattern_of(rule, i), function))
                continue;
            function->actions |= rule->action;
            function->is_skipped |= rule->patterns == &options.fn_skip;
            if (rule->patterns == &options.separate_callers_of)
                function->most_callers = strtoul(rule->patterns->items[i], NULL, 10);
            if (rule->patterns == &options.separate_recs_of)
                function->most_levels = strtoul(rule->patterns->items[i], NULL, 10);
        }
    function->most_levels = MAX(function->most_levels, 1);
}

/* --- Patterns that matched nothing --- */

struct candidate {
    const char *name;
    size_t distance;
};

/* The whole name counts, or else its last part, so that a missing class or argument list is a near miss. */
static size_t distance_to(const char *pattern, const char *shown)
{
    char *name = with_dots(shown);
    name[MIN(strlen(name), LONGEST_COMPARED)] = '\0';
    if (!strchr(pattern, '('))
        cut_arguments(name);
    const char *last = strrchr(name, '.');
    size_t distance = edit_distance(pattern, name);
    if (last)
        distance = MIN(distance, edit_distance(pattern, last + 1) + 1);
    if (strstr(name, pattern))
        distance = MIN(distance, 2);
    free(name);
    return distance;
}

static void consider(struct candidate nearest[NEAREST_SHOWN], struct candidate next)
{
    for (int i = 0; i < NEAREST_SHOWN; i++)
        if (nearest[i].name && !strcmp(nearest[i].name, next.name))
            return;
    for (int i = 0; i < NEAREST_SHOWN && next.name; i++)
        if (!nearest[i].name || next.distance < nearest[i].distance) {
            struct candidate displaced = nearest[i];
            nearest[i] = next;
            next = displaced;
        }
}

static void log_nearest(const char *given)
{
    struct candidate nearest[NEAREST_SHOWN] = {0};
    char *pattern = with_dots(given + strspn(given, "*"));
    pattern[strcspn(pattern, "*")] = '\0';
    for (const struct function *function = functions + 1; function < functions + function_count(); function++)
        if (function->was_called)
            consider(nearest, (struct candidate){function->name, distance_to(pattern, function->name)});
    for (int i = 0; i < NEAREST_SHOWN && nearest[i].name; i++)
        if (nearest[i].distance <= strlen(pattern) / 2 + 1)
            log_line("%s%s", i ? "                  " : "  Nearest names:  ", nearest[i].name);
    free(pattern);
}

static bool has_matched(const char *pattern)
{
    for (const struct function *function = functions + 1; function < functions + function_count(); function++)
        if (function->was_called && matches(pattern, function))
            return true;
    return false;
}

void patterns_warn(void)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        for (size_t i = 0; i < rule->patterns->count; i++)
            if (!has_matched(pattern_of(rule, i))) {
                log_line("Warning: %s%s%s matched no function that ran.", rule->option,
                         rule->is_numbered ? "" : "=", rule->patterns->items[i]);
                log_nearest(pattern_of(rule, i));
            }
}
