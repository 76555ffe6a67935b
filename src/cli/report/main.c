/* vigil-report: merges the XML or JSON reports of many processes. */
#include <err.h>
#include <errno.h>
#include <fts.h>
#include <getopt.h>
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

static const char usage[] =
    "usage: vigil-report [options] FILE...\n"
    "Reads XML or JSON reports and prints each distinct error once, with the processes that hit it.\n"
    "A folder stands for the .xml and .json files below it, and - for standard input.\n"
    "\n"
    "  --sarif=FILE          also write SARIF 2.1 to FILE; - writes it in place of the text\n"
    "  --source-root=DIR     SARIF names source files relative to DIR [the current folder]\n"
    "  --error-exitcode=N    exit with N if the reports hold any error [0]\n"
    "  -q, --quiet           print no text\n"
    "  -h, --help            show this message\n"
    "  --version             show the version\n";

struct settings {
    const char *sarif, *source_root;
    int error_exitcode;
    bool quiet;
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

static int parse_exit_code(const char *word)
{
    char *end;
    long code = strtol(word, &end, 10);
    if (end == word || *end || code < 0 || code > 255)
        errx(1, "--error-exitcode needs a number from 0 to 255, not '%s'", word);
    return code;
}

static struct settings parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"sarif", required_argument, NULL, 's'},
        {"source-root", required_argument, NULL, 'r'},
        {"error-exitcode", required_argument, NULL, 'e'},
        {"quiet", no_argument, NULL, 'q'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    struct settings settings = {.source_root = "."};
    argv[0] = program_invocation_short_name; /* getopt starts its messages with it */
    for (int option; (option = getopt_long(argc, argv, "qh", known, NULL)) != -1;) {
        switch (option) {
        case 's':
            settings.sarif = optarg;
            break;
        case 'r':
            settings.source_root = optarg;
            break;
        case 'e':
            settings.error_exitcode = parse_exit_code(optarg);
            break;
        case 'q':
            settings.quiet = true;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(0);
        case 'V':
            puts("vigil-report " VIGIL_VERSION);
            exit(0);
        default:
            exit(1);
        }
    }
    if (optind == argc)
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
    return suffix && (strcmp(suffix, ".xml") == 0 || strcmp(suffix, ".json") == 0);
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
static bool read_argument(struct merged *merged, char *path)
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
        else if (is_new(entry->fts_statp))
            complete &= complain(entry->fts_path, read_file(merged, entry->fts_path));
    }
    fts_close(walk);
    return complain(path, found ? NULL : "the folder holds no .xml or .json file") && complete;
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

int main(int argc, char **argv)
{
    /* The locale serves mbrtowc; it classes ASCII as the C locale does, and no byte above it. */
    setlocale(LC_CTYPE, "C.UTF-8");
    struct settings settings = parse_options(argc, argv);
    static struct merged merged;
    bool complete = true;
    for (int i = optind; i < argc; i++)
        complete &= read_argument(&merged, argv[i]);
    if (!merged.processes.count)
        return 1;

    bool sarif_to_stdout = settings.sarif && strcmp(settings.sarif, "-") == 0;
    if (settings.sarif) {
        const char *root = absolute_folder(settings.source_root);
        FILE *file = sarif_to_stdout ? stdout : fopen(settings.sarif, "w");
        if (!file)
            err(1, "cannot write %s", settings.sarif);
        write_sarif(file, &merged, root);
        finish_writing(file, settings.sarif);
    }
    if (!settings.quiet && !sarif_to_stdout) {
        write_text(stdout, &merged);
        finish_writing(stdout, "standard output");
    }
    return !complete ? 1 : merged.errors.count ? settings.error_exitcode : 0;
}
