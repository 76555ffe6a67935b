/* vigil-report: shows and merges reports and profiles. It stands in for ms_print and callgrind_annotate. */
#include <err.h>
#include <getopt.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cli/report/inputs.h"
#include "cli/report/settings.h"

enum { STATUS_COSTS_GREW = 2 };

/* The shared helpers call these two, which in the engine go to its log. */
void fatal(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    verrx(status, format, arguments);
}

void internal_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("vigil-report has a fault of its own:\n", stderr);
    verrx(1, format, arguments);
}

static void finish_writing(FILE *file, const char *name)
{
    if (ferror(file) | fclose(file))
        err(1, "cannot write %s", name);
}

/* The folder may be another machine's, so it need not exist here. */
static const char *absolute_folder(const char *path)
{
    if (*path == '/')
        return path;
    const char *resolved = realpath(path, NULL);
    if (!resolved)
        err(1, "--source-root=%s", path);
    return resolved;
}

static bool is_standard_output(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

static FILE *start_writing(const char *path)
{
    FILE *file = is_standard_output(path) ? stdout : fopen(path, "w");
    if (!file)
        err(1, "cannot write %s", path);
    return file;
}

static void print_all(struct merged *merged, const struct view *view, const char *arguments)
{
    const heap_profile_list *profiles = &merged->heap_profiles;
    if (merged->call_profiles[1].parts)
        write_call_difference(stdout, &view->calls, &merged->call_profiles[1]);
    else if (merged->call_profiles->parts)
        write_call_profile(stdout, &view->calls);
    if (view->compares && profiles->count)
        write_heap_difference(stdout, profiles, view);
    else if (is_ms_print())
        for (size_t i = 0; i < profiles->count; i++)
            write_ms_print(stdout, &profiles->items[i], view, arguments);
    else if (profiles->count)
        write_heap_profiles(stdout, profiles, view);
    if (merged->sites.count) {
        fputs(profiles->count ? "\n" : "", stdout);
        write_sites(stdout, merged);
    }
    if (merged->processes.count) {
        fputs(profiles->count || merged->sites.count ? "\n" : "", stdout);
        write_text(stdout, merged);
    }
}

static void settle_calls(struct call_profile profiles[2], struct settings *settings)
{
    if (!profiles->parts && (settings->merge || is_annotate()))
        errx(1, "no Callgrind or Cachegrind profile was named");
    if (!profiles->parts)
        return;
    if (settings->view.compares && !profiles[1].parts)
        errx(1, "--diff needs two Callgrind or Cachegrind profiles, not one");
    if (profiles[1].parts && memcmp(profiles[0].events, profiles[1].events, sizeof profiles->events) != 0)
        errx(1, "%s and %s have different events", profiles[0].path, profiles[1].path);
    call_profile_finish(&profiles[0]);
    call_profile_finish(&profiles[1]);
    call_view_settle(&settings->view.calls, profiles);
}

static bool have_costs_grown(const struct merged *merged, const struct settings *settings)
{
    const struct call_view *view = &settings->view.calls;
    const char *event = settings->has_threshold && merged->call_profiles[1].parts
                            ? event_past_threshold(view, &merged->call_profiles[1])
                            : NULL;
    if (event)
        warnx("%s grew by more than %g%%", event, view->threshold);
    return event;
}

int main(int argc, char **argv)
{
    /* The locale serves mbrtowc; it classes ASCII as the C locale does, and no byte above it. */
    setlocale(LC_CTYPE, "C.UTF-8");
    static struct text arguments;
    for (int i = 1; i < argc; i++)
        text_format(&arguments, " %s", printable_path(argv[i]));
    struct settings settings = settings_parse(argc, argv);
    int to_output = is_standard_output(settings.sarif) + is_standard_output(settings.html) +
                    is_standard_output(settings.merge);
    if (to_output > 1)
        errx(1, "only one of --sarif, --html and --merge can go to standard output");
    static struct merged merged;
    bool complete = read_arguments(&merged, argv + optind, settings.view.compares);
    size_t profiles = merged.heap_profiles.count;
    /* A sum that lacks a part would mislead. */
    if (!complete && (merged.call_profiles->parts ||
                      (settings.view.compares ? profiles < 2
                                              : !merged.processes.count && !profiles && !merged.sites.count)))
        return 1;
    if (settings.view.compares && profiles != 2 && (profiles || !merged.call_profiles->parts))
        errx(1, "--diff needs two Massif profiles, not %zu", profiles);
    settle_calls(merged.call_profiles, &settings);

    if (settings.merge) {
        FILE *file = start_writing(settings.merge);
        write_callgrind(file, merged.call_profiles);
        finish_writing(file, settings.merge);
    }
    if (settings.sarif) {
        const char *root = absolute_folder(settings.source_root);
        FILE *file = start_writing(settings.sarif);
        write_sarif(file, &merged, root);
        finish_writing(file, settings.sarif);
    }
    if (settings.html) {
        FILE *file = start_writing(settings.html);
        write_html(file, &merged, &settings.view);
        finish_writing(file, settings.html);
    }
    if (!settings.quiet && !to_output) {
        print_all(&merged, &settings.view, arguments.chars);
        finish_writing(stdout, "standard output");
    }
    if (have_costs_grown(&merged, &settings))
        return settings.error_exitcode ? settings.error_exitcode : STATUS_COSTS_GREW;
    return !complete ? 1 : merged.errors.count ? settings.error_exitcode : 0;
}
