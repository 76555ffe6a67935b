/* Gathers the options from their sources and applies them by the table. */
#include "base/options.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/option_table.h"

struct argument {
    const char *text;
    const char *source; /* "FILE:LINE: " or the like; "" for the command line */
};
typedef ARRAY(struct argument) argument_list;

/* Options from options_change, which a traced child inherits. */
static string_list changes;

int option_choice(const char *choices, const char *word)
{
    size_t length = strlen(word);
    for (int position = 0; *choices; position++) {
        size_t span = strcspn(choices, "|");
        if (span == length && !memcmp(choices, word, length))
            return position;
        choices += span + (choices[span] == '|');
    }
    return -1;
}

bool options_parse_set(const char *list, const char *const names[], unsigned *set)
{
    unsigned members = 0;
    bool valid = true;
    char *copy = copy_string(list), *rest = copy;
    while (rest && valid) {
        const char *word = trim(strsep(&rest, ","));
        unsigned named = 0;
        for (unsigned i = 0; names[i]; i++)
            named |= (!strcmp(word, names[i]) || !strcmp(word, "all")) << i;
        members |= named;
        valid = named || !strcmp(word, "none");
    }
    free(copy);
    if (valid)
        *set = members;
    return valid;
}

static bool parse_number(const char *value, int base, long least, long most, long *number)
{
    char *end;
    errno = 0;
    long parsed = strtol(value, &end, starts_with(value, "0x") ? 16 : base);
    if (errno || end == value || *end || parsed < least || parsed > most)
        return false;
    *number = parsed;
    return true;
}

static void split_list(string_list *list, const char *value)
{
    list->count = 0;
    for (const char *end; *value; value = end + (*end == ',')) {
        end = strchrnul(value, ',');
        if (end > value)
            ARRAY_PUSH(list, format_string("%.*s", (int)(end - value), value));
    }
}

static bool store(const struct option_row *row, const char *value)
{
    struct destination *destination = row->field;
    int choice = row->values ? option_choice(row->values, value) : -1;
    switch (row->type) {
    case OPTION_SWITCH:
        if (choice >= 0)
            *(bool *)row->field = choice;
        return choice >= 0;
    case OPTION_CHOICE:
        if (choice >= 0)
            *(int *)row->field = choice;
        return choice >= 0;
    case OPTION_NUMBER:
    case OPTION_HEX:
        return parse_number(value, row->type == OPTION_HEX ? 16 : 10, row->least, row->most, row->field);
    case OPTION_SET:
        return options_parse_set(value, row->names, row->field);
    case OPTION_STRING:
        *(const char **)row->field = value;
        return true;
    case OPTION_REPEATED:
        ARRAY_PUSH((string_list *)row->field, value);
        return true;
    case OPTION_NUMBERED:
        return false;
    case OPTION_LIST:
        split_list(row->field, value);
        return true;
    case OPTION_FILE:
        *destination = (struct destination){.file = value, .fd = -1};
        return true;
    case OPTION_SOCKET:
        *destination = (struct destination){.socket = value, .fd = -1};
        return true;
    case OPTION_DESCRIPTOR:
        *destination = (struct destination){0};
        return parse_number(value, 10, -1, INT_MAX, &destination->fd);
    default:
        return !row->apply || row->apply(value);
    }
}

static char *describe_bad_value(const struct option_row *row, const char *argument)
{
    struct text problem = {0};
    text_format(&problem, "%s: expected ", argument);
    if (row->type == OPTION_SET) {
        text_add(&problem, "all, none, or a list of");
        for (const char *const *name = row->names; *name; name++)
            text_format(&problem, "%c%s", name == row->names ? ' ' : ',', *name);
    } else if (row->type == OPTION_NUMBER && row->most < INT_MAX) {
        text_format(&problem, "a number from %ld to %ld", row->least, row->most);
    } else if (row->type == OPTION_HEX) {
        text_add(&problem, "a byte in hexadecimal, 00 to ff");
    } else {
        text_format(&problem, "%s=%s", row->name, row->values);
    }
    return problem.chars;
}

static char *describe_unknown(const char *name)
{
    const char *nearest = NULL;
    size_t least = strlen(name) / 2;
    for (const struct option_row *row = option_table; row->name || row->help; row++) {
        if (!row->name || !row->help)
            continue;
        size_t distance =
            strlen(name) > 4 && starts_with(row->name, name) ? 2 : edit_distance(name, row->name);
        if (distance < least) {
            least = distance;
            nearest = row->name;
        }
    }
    return nearest ? format_string("unknown option %s; did you mean %s?", name, nearest)
                   : format_string("unknown option %s; --help lists them", name);
}

static bool add_numbered(const struct option_row *row, const char *name, const char *value)
{
    size_t stem = strlen(row->name) - 1;
    long number;
    if (strncmp(name, row->name, stem) != 0 || !parse_number(name + stem, 10, 0, INT_MAX, &number))
        return false;
    ARRAY_PUSH((string_list *)row->field, format_string("%ld=%s", number, value));
    return true;
}

static char *apply_named(const char *argument, const char *name, const char *value, bool is_running)
{
    for (const struct option_row *row = option_table; row->name || row->help; row++) {
        if (row->type == OPTION_NUMBERED && value && !is_running && add_numbered(row, name, value))
            return NULL;
        bool is_short = row->short_name && !strcmp(name, row->short_name);
        if (!is_short && (!row->name || strcmp(name, row->name) != 0))
            continue;
        if (is_running && !row->is_dynamic)
            return format_string("%s cannot change while the program runs", name);
        if (value && (is_short || !row->values))
            return format_string("%s takes no value", name);
        if (!value && row->values && !is_short)
            return format_string("%s needs a value: %s=%s", name, name, row->values);
        return store(row, value ? value : "") ? NULL : describe_bad_value(row, argument);
    }
    if (any_pattern_matches(absent_options, name))
        return format_string("%s is an option of Valgrind's that vigil does not have", name);
    return any_pattern_matches(meaningless_options, name) ? NULL : describe_unknown(name);
}

/* Returns what is wrong with the argument, or NULL. The argument must last. */
static char *apply(const char *argument, bool is_running)
{
    const char *equals = strchrnul(argument, '='), *colon = memchr(argument, ':', equals - argument);
    bool is_for_one_tool = colon && starts_with(argument, "--");
    if (is_for_one_tool &&
        (argument + 2 + strlen(options.tool) != colon || !starts_with(argument + 2, options.tool)))
        return NULL;
    char *name = is_for_one_tool ? format_string("--%.*s", (int)(equals - colon - 1), colon + 1)
                                 : format_string("%.*s", (int)(equals - argument), argument);
    char *problem = apply_named(argument, name, *equals ? equals + 1 : NULL, is_running);
    free(name);
    return problem;
}

/* Splits at white space, in place. Quotes keep spaces in a word, and # starts a comment. */
static void add_words(argument_list *list, char *line, const char *source)
{
    while (*(line = trim(line)) && *line != '#') {
        char *word = line, *out = line, quote = '\0';
        for (; *line && (quote || !strchr(" \t\r\n", *line)); line++) {
            if (quote ? *line == quote : strchr("'\"", *line) && strchr(line + 1, *line))
                quote = quote ? '\0' : *line;
            else
                *out++ = *line;
        }
        line += *line != '\0';
        *out = '\0';
        ARRAY_PUSH(list, (struct argument){trim(word), source});
    }
}

/* `*last` is the file read before, so that a run in the home directory reads its file once. */
static void add_file(argument_list *list, const char *path, struct stat *last)
{
    struct stat status;
    if (stat(path, &status) || (status.st_dev == last->st_dev && status.st_ino == last->st_ino))
        return;
    *last = status;
    if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_mode & S_IWOTH) {
        log_line("%s was not read: it must be a regular file of yours that others cannot write.", path);
        return;
    }
    char *rest = read_text_file(path);
    if (!rest)
        fatal(1, "cannot read %s: %s", path, errno == EILSEQ ? "it is not text" : strerror(errno));
    unsigned number = 0;
    for (char *line; (line = next_line(&rest));)
        add_words(list, line, format_string("%s:%u: ", path, ++number));
}

static void add_defaults(argument_list *list)
{
    struct stat last = {0};
    const char *home = getenv("HOME"), *variable = getenv("VALGRIND_OPTS");
    if (home) {
        char *path = format_string("%s/.valgrindrc", home);
        add_file(list, path, &last);
        free(path);
    }
    if (variable)
        add_words(list, copy_string(variable), "VALGRIND_OPTS: ");
    add_file(list, "./.valgrindrc", &last);
}

void options_add_tool(const char *name)
{
    size_t length = strlen(tool_choices);
    (void)snprintf(tool_choices + length, sizeof tool_choices - length, "%s%s", length ? "|" : "", name);
    options.tool = length ? options.tool : name;
}

static const char *chosen_tool(const argument_list *list)
{
    const char *tool = options.tool;
    for (size_t i = 0; i < list->count; i++)
        if (starts_with(list->items[i].text, "--tool="))
            tool = list->items[i].text + strlen("--tool=");
    if (option_choice(tool_choices, tool) < 0)
        fatal(1, "there is no tool '%s' in vigil; it has %s", tool, tool_choices);
    return tool;
}

void options_parse(char **argv)
{
    options.launcher = *argv ? *argv++ : "vigil";
    char **end = argv;
    for (; *end && **end == '-' && strcmp(*end, "--") != 0; end++)
        if (starts_with(*end, "--command-line-only="))
            options.command_line_only = strcmp(*end, "--command-line-only=yes") == 0;
    options.command = end + (*end && !strcmp(*end, "--"));

    argument_list list = {0};
    if (!options.command_line_only)
        add_defaults(&list);
    for (; argv < end; argv++)
        ARRAY_PUSH(&list, (struct argument){*argv, ""});

    const char *tool = chosen_tool(&list);
    for (size_t i = 0; i < list.count; i++)
        option_help_if_asked(list.items[i].text);
    options.tool = tool;
    for (size_t i = 0; i < list.count; i++) {
        char *problem = apply(list.items[i].text, false);
        if (problem)
            fatal(1, "%s%s", list.items[i].source, problem);
        options.tool = tool; /* whatever an earlier --tool has said */
        ARRAY_PUSH(&options.arguments, list.items[i].text);
    }
    free(list.items);
    option_table_settle();
    if (!*options.command)
        fatal(1, "no program given; usage: %s [options] program [arguments]", base_name(options.launcher));
}

static void pass_on(string_list *child, const string_list *arguments)
{
    for (size_t i = 0; i < arguments->count; i++) {
        const char *argument = arguments->items[i];
        if (starts_with(argument, "--suppressions=") || starts_with(argument, "--memcheck:suppressions=")) {
            /* The child may start in another directory. */
            char *path = absolute_path(strchr(argument, '=') + 1);
            ARRAY_PUSH(child, format_string("--suppressions=%s", path));
            free(path);
        } else if (!starts_with(argument, "--command-line-only=") &&
                   !starts_with(argument, "--traced-from=") &&
                   !starts_with(argument, "--launched-with-multi=")) {
            ARRAY_PUSH(child, argument);
        }
    }
}

string_list options_for_child(void)
{
    string_list child = {0};
    pass_on(&child, &options.arguments);
    pass_on(&child, &changes);
    ARRAY_PUSH(&child, "--command-line-only=yes");
    ARRAY_PUSH(&child, format_string("--traced-from=%ld", options.first_pid));
    return child;
}

void options_change(const char *argument)
{
    char *kept = copy_string(argument), *problem = apply(kept, true);
    if (problem) {
        log_line("Ignoring a change of option: %s", problem);
        free(problem);
        free(kept);
    } else {
        ARRAY_PUSH(&changes, kept);
    }
}
