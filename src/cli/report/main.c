/* vigil-report: shows and merges reports and profiles. Under the name ms_print it stands in for that. */
#include <err.h>
#include <errno.h>
#include <fts.h>
#include <getopt.h>
#include <glob.h>
#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/report/read.h"
#include "cli/report/write.h"

#define VIEW_USAGE                                                                                           \
    "  --threshold=PERCENT   lump together the nodes of a tree that hold less [1]\n"                         \
    "  --x=COLUMNS           the chart's width, from 4 to 1000 [72]\n"                                       \
    "  --y=ROWS              and its height [20]\n"                                                          \
    "  -h, --help            show this message\n"                                                            \
    "  --version             show the version\n"

#define CALLS_USAGE                                                                                          \
    "  --show=A,B            the events to show [all]\n"                                                     \
    "  --sort=A[:PERCENT],B  the events to sort by, each with a threshold of its own if need be\n"           \
    "  --inclusive=yes|no    add the cost of a function's calls to its own [no]\n"                           \
    "  --tree=none|caller|calling|both  show each function's callers or callees [none]\n"                    \
    "  --show-percs=yes|no   show percentages [yes]\n"                                                       \
    "  --context=N           lines of source around each that has a cost [8]\n"                              \
    "  -I, --include=DIR     also look for source files there\n"

enum { STATUS_COSTS_GREW = 2 };

static const char usage[] =
    "usage: vigil-report [options] FILE...\n"
    "Reads XML or JSON reports and prints each distinct error once, with the processes that hit it.\n"
    "Reads Massif profiles and prints a chart and the tree of the peak; several are added together.\n"
    "Reads Callgrind and Cachegrind profiles, adds them together and prints the costliest functions.\n"
    "A folder stands for the .xml, .json and *.out.* files of those tools below it, and - for standard "
    "input.\n"
    "\n"
    "  --html=FILE           also write a page for a browser; - writes it in place of the text\n"
    "  --sarif=FILE          also write SARIF 2.1 to FILE; - writes it in place of the text\n"
    "  --source-root=DIR     SARIF names source files relative to DIR [the current folder]\n"
    "  --error-exitcode=N    exit with N if the reports hold any error [0]\n"
    "  -q, --quiet           print no text\n"
    "  --diff                show what changed from the first profile to the second\n"
    "  --snapshot=N          show this snapshot's tree instead of the peak's\n" VIEW_USAGE
    "\nFor Callgrind and Cachegrind profiles:\n"
    "  --threshold=PERCENT   leave out functions with less [1]; with --diff, exit with 2 if a total grew "
    "more\n"
    "  --function=PATTERN    list only these functions, with their callers and callees\n"
    "  --merge=FILE          also write the sum as one profile; - writes it in place of the text\n"
    "  --auto=yes|no         annotate the source of the listed functions [no]\n" CALLS_USAGE;

static const char annotate_usage[] =
    "usage: callgrind_annotate [options] [FILE [SOURCE...]]\n"
    "Prints a Callgrind profile: the costliest functions, and their source.\n\n"
    "  --threshold=PERCENT   list functions until they add up to this much [99]\n"
    "  --auto=yes|no         annotate the source of the listed functions [yes]\n" CALLS_USAGE
    "  -h, --help            show this message\n"
    "  --version             show the version\n";

static const char ms_print_usage[] = "usage: ms_print [options] FILE\n"
                                     "Prints a Massif profile: a chart, and every snapshot.\n"
                                     "\n" VIEW_USAGE;

struct settings {
    const char *sarif, *html, *merge, *source_root;
    struct view view;
    int error_exitcode;
    bool quiet, has_threshold;
};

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

static int parse_number(const char *option, const char *word, int least, int most)
{
    char *end;
    long number = strtol(word, &end, 10);
    if (end == word || *end || number < least || number > most)
        errx(1, "--%s needs a number from %d to %d, not '%s'", option, least, most, word);
    return number;
}

static double parse_threshold(const char *word)
{
    char *end;
    double percent = strtod(word, &end);
    if (end == word || end[*end == '%'] || !(percent >= 0 && percent <= 100))
        errx(1, "--threshold needs a percentage from 0 to 100, not '%s'", word);
    return percent;
}

static bool is_ms_print(void)
{
    return strcmp(program_invocation_short_name, "ms_print") == 0;
}

static bool is_annotate(void)
{
    return strcmp(program_invocation_short_name, "callgrind_annotate") == 0;
}

/* The position of the word among the choices, which end with NULL. */
static int parse_choice(const char *option, const char *word, const char *const *choices)
{
    struct text all = {0};
    for (int i = 0; choices[i]; i++) {
        if (strcmp(word, choices[i]) == 0) {
            text_free(&all);
            return i;
        }
        text_format(&all, "%s%s", i ? "|" : "", choices[i]);
    }
    errx(1, "--%s needs %s, not '%s'", option, all.chars, word);
}

static bool parse_switch(const char *option, const char *word)
{
    return !word || parse_choice(option, word, (const char *[]){"no", "yes", NULL});
}

static void parse_call_option(struct call_view *view, int option)
{
    switch (option) {
    case 'S':
        view->show = optarg;
        break;
    case 'O':
        view->sort = optarg;
        break;
    case 'i':
        view->inclusive = parse_switch("inclusive", optarg);
        break;
    case 'a':
        view->annotates = parse_switch("auto", optarg);
        break;
    case 'p':
        view->shows_percents = parse_switch("show-percs", optarg);
        break;
    case 'T':
        view->tree =
            parse_choice("tree", optarg, (const char *[]){"none", "caller", "calling", "both", NULL});
        break;
    case 'f':
        view->function = optarg;
        view->tree = view->tree == TREE_NONE ? TREE_BOTH : view->tree;
        break;
    case 'c':
        view->context = parse_number("context", optarg, 0, INT_MAX);
        break;
    case 'I':
        ARRAY_PUSH(&view->folders, optarg + (*optarg == '='));
        break;
    default:
        exit(1);
    }
}

static struct settings parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"sarif", required_argument, NULL, 's'},
        {"source-root", required_argument, NULL, 'r'},
        {"error-exitcode", required_argument, NULL, 'e'},
        {"html", required_argument, NULL, 'H'},
        {"diff", no_argument, NULL, 'd'},
        {"snapshot", required_argument, NULL, 'n'},
        {"threshold", required_argument, NULL, 't'},
        {"x", required_argument, NULL, 'x'},
        {"y", required_argument, NULL, 'y'},
        {"merge", required_argument, NULL, 'm'},
        {"show", required_argument, NULL, 'S'},
        {"sort", required_argument, NULL, 'O'},
        {"inclusive", optional_argument, NULL, 'i'},
        {"auto", optional_argument, NULL, 'a'},
        {"show-percs", required_argument, NULL, 'p'},
        {"tree", required_argument, NULL, 'T'},
        {"function", required_argument, NULL, 'f'},
        {"context", required_argument, NULL, 'c'},
        {"include", required_argument, NULL, 'I'},
        {"quiet", no_argument, NULL, 'q'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    struct settings settings = {.source_root = ".",
                                .view = {.threshold = 1, .columns = 72, .rows = 20, .snapshot = -1}};
    settings.view.calls = (struct call_view){.threshold = is_annotate() ? 99 : 1,
                                             .is_cumulative = is_annotate(),
                                             .annotates = is_annotate(),
                                             .shows_percents = true,
                                             .context = 8};
    argv[0] = program_invocation_short_name; /* getopt starts its messages with it */
    for (int option; (option = getopt_long(argc, argv, "qhI:", known, NULL)) != -1;) {
        switch (option) {
        case 's':
            settings.sarif = optarg;
            break;
        case 'r':
            settings.source_root = optarg;
            break;
        case 'e':
            settings.error_exitcode = parse_number("error-exitcode", optarg, 0, 255);
            break;
        case 'H':
            settings.html = optarg;
            break;
        case 'd':
            settings.view.compares = true;
            break;
        case 'n':
            settings.view.snapshot = parse_number("snapshot", optarg, 0, INT_MAX);
            break;
        case 't':
            settings.view.threshold = settings.view.calls.threshold = parse_threshold(optarg);
            settings.has_threshold = true;
            break;
        case 'm':
            settings.merge = optarg;
            break;
        case 'x':
            settings.view.columns = parse_number("x", optarg, 4, 1000);
            break;
        case 'y':
            settings.view.rows = parse_number("y", optarg, 4, 1000);
            break;
        case 'q':
            settings.quiet = true;
            break;
        case 'h':
            fputs(is_ms_print() ? ms_print_usage : is_annotate() ? annotate_usage : usage, stdout);
            exit(0);
        case 'V':
            printf(is_ms_print() || is_annotate() ? "%s-" VIGIL_VERSION ".vigil\n" : "%s " VIGIL_VERSION "\n",
                   argv[0]);
            exit(0);
        default:
            parse_call_option(&settings.view.calls, option);
        }
    }
    for (int i = optind + 1; i < argc && is_annotate(); i++)
        ARRAY_PUSH(&settings.view.calls.sources, argv[i]);
    if (optind == argc && !is_annotate())
        errx(1, "no report was named; see --help");
    return settings;
}

/* Valgrind copies names into its XML byte for byte, whatever their encoding. */
static void make_valid_text(char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = bytes[i];
        wchar_t character = byte;
        size_t size = byte < 0x80 ? 1 : mbrtowc(&character, bytes + i, length - i, &(mbstate_t){0});
        bool control = byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
        if (control || size > 4 || character > 0x10ffff || (character | 1) == 0xffff)
            bytes[i] = '?';
        else
            i += size - 1;
    }
}

static const char *printable_path(const char *path)
{
    char *copy = strdupa(path);
    make_valid_text(copy, strlen(copy));
    return intern_string(copy);
}

/* NULL, or what is wrong with the stream. */
static const char *read_stream(struct merged *merged, const char *path, FILE *file)
{
    static struct text text;
    static char chunk[1 << 16];
    text.length = 0;
    for (size_t length; (length = fread(chunk, 1, sizeof chunk, file));)
        text_add_bytes(&text, chunk, length);
    if (ferror(file))
        return strerror(errno);
    if (!text.length)
        return "the file is empty";
    make_valid_text(text.chars, text.length);
    const char *start = text.chars + (starts_with(text.chars, "\xef\xbb\xbf") ? 3 : 0);
    if (start[strspn(start, " \t\r\n")] == '{')
        return read_json(merged, printable_path(path), start);
    if (is_massif_file(start))
        return read_massif(merged, printable_path(path), start);
    if (is_callgrind_file(start))
        return read_callgrind(&merged->call_profiles[merged->reads_second], printable_path(path), start);
    if (strstr(start, XML_ROOT))
        return read_xml(merged, printable_path(path), start);
    return NOT_A_REPORT;
}

/* A file counts once, however many times it is named. */
static bool is_new(const struct stat *status)
{
    static struct map seen;
    uint64_t key = (uintptr_t)intern_format("%lx %lx", status->st_dev, status->st_ino);
    bool known = map_get(&seen, key);
    map_put(&seen, key, 1);
    return !known;
}

static const char *read_file(struct merged *merged, const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return strerror(errno);
    const char *problem = read_stream(merged, path, file);
    fclose(file);
    return problem;
}

static bool has_report_suffix(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return starts_with(name, "massif.out.") || starts_with(name, "callgrind.out.") ||
           starts_with(name, "cachegrind.out.") ||
           (suffix && (strcmp(suffix, ".xml") == 0 || strcmp(suffix, ".json") == 0));
}

static int compare_entries(const FTSENT **left, const FTSENT **right)
{
    return strverscmp((*left)->fts_name, (*right)->fts_name);
}

/* Returns whether there was no problem. */
static bool complain(const char *path, const char *problem)
{
    if (problem)
        warnx("%s: %s", printable_path(path), problem);
    return !problem;
}

/* Reads all that it can, and returns whether that was everything. */
static bool read_argument(struct merged *merged, char *path, bool allows_repeats)
{
    if (strcmp(path, "-") == 0)
        return complain(path, read_stream(merged, path, stdin));
    FTS *walk = fts_open((char *[]){path, NULL}, FTS_LOGICAL, compare_entries);
    if (!walk)
        return complain(path, strerror(errno));
    bool complete = true, found = false;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        int type = entry->fts_info;
        bool unreadable = type == FTS_DNR || type == FTS_ERR || type == FTS_NS;
        bool folder = type == FTS_D || type == FTS_DP || type == FTS_DC;
        bool wanted = entry->fts_level == FTS_ROOTLEVEL || has_report_suffix(entry->fts_name);
        if (folder || (!wanted && !unreadable))
            continue;
        found = true;
        if (unreadable)
            complete &= complain(entry->fts_path, strerror(entry->fts_errno));
        else if (allows_repeats || is_new(entry->fts_statp))
            complete &= complain(entry->fts_path, read_file(merged, entry->fts_path));
    }
    fts_close(walk);
    return complain(path, found ? NULL : "the folder holds no .xml or .json file, and no profile") &&
           complete;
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

/* With no file named, callgrind_annotate takes the first profile in the current folder. */
static bool read_arguments(struct merged *merged, char **paths, bool compares)
{
    static glob_t found;
    if (!*paths && glob("callgrind.out*", 0, NULL, &found))
        errx(1, "no profile was named, and there is no callgrind.out.* here");
    if (is_annotate())
        return read_argument(merged, *paths ? *paths : *found.gl_pathv, false);
    bool complete = true;
    for (; *paths; paths++) {
        merged->reads_second = compares && merged->call_profiles->parts;
        if (merged->call_profiles[1].parts)
            errx(1, "--diff needs two profiles or folders, not more");
        complete &= read_argument(merged, *paths, compares);
    }
    return complete;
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
    struct settings settings = parse_options(argc, argv);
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
