#include "cli/report/settings.h"

#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/figures.h"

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

bool is_ms_print(void)
{
    return strcmp(program_invocation_short_name, "ms_print") == 0;
}

bool is_annotate(void)
{
    return strcmp(program_invocation_short_name, "callgrind_annotate") == 0;
}

static int parse_number(const char *option, const char *word, int least, int most)
{
    char *end;
    long number = strtol(word, &end, 10);
    if (end == word || *end || number < least || number > most)
        errx(1, "--%s needs a number from %d to %d, not '%s'", option, least, most, word);
    return number;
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

struct settings settings_parse(int argc, char **argv)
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
            settings.view.threshold = settings.view.calls.threshold = parse_percent("threshold", optarg);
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
