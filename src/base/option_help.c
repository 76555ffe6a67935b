/* Writes the table of options for people and for other programs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/option_table.h"
#include "base/text.h"

/* The release of Valgrind whose options and formats vigil follows. */
#define COMPATIBLE_VERSION "3.27.1"

enum { HELP_COLUMN = 36, HELP_WIDTH = 100 };

#define FOR_EACH_SHOWN(row)                                                                                  \
    for (const struct option_row *row = option_table; (row)->name || (row)->help; (row)++)                   \
        if ((row)->help)

static void add_names(struct text *out, const char *const *names, unsigned set, const char *separator)
{
    for (unsigned i = 0; names[i]; i++)
        if (set >> i & 1)
            text_format(out, "%s%s", set & ((1U << i) - 1) ? separator : "", names[i]);
}

/* No option has been applied yet, so the fields hold the defaults. */
static void add_default(struct text *out, const struct option_row *row)
{
    if (row->type == OPTION_SWITCH) {
        text_add(out, *(bool *)row->field ? " [yes]" : " [no]");
    } else if (row->type == OPTION_NUMBER) {
        text_format(out, " [%ld]", *(long *)row->field);
    } else if (row->type == OPTION_STRING && *(const char **)row->field) {
        text_format(out, " [%s]", *(const char **)row->field);
    } else if (row->type == OPTION_CHOICE) {
        const char *word = row->values;
        for (int i = 0; i < *(int *)row->field; i++)
            word += strcspn(word, "|") + 1;
        text_format(out, " [%.*s]", (int)strcspn(word, "|"), word);
    } else if (row->type == OPTION_SET) {
        text_add(out, ": all, none, or some of ");
        add_names(out, row->names, ~0U, ", ");
        text_add(out, " [");
        add_names(out, row->names, *(unsigned *)row->field, ",");
        text_add(out, "]");
    }
}

/* Calls `print` with each option's form and description, and with a NULL form for a heading. */
static void list_options(void (*print)(const char *form, const char *description))
{
    FOR_EACH_SHOWN (row) {
        struct text form = {0}, description = {0};
        if (row->short_name)
            text_format(&form, "%s, ", row->short_name);
        if (row->name)
            text_format(&form, "%s%s%s", row->name, row->values ? "=" : "", row->values ? row->values : "");
        text_add(&description, row->help);
        add_default(&description, row);
        print(form.chars, description.chars);
        text_free(&form);
        text_free(&description);
    }
}

static void print_help_row(const char *form, const char *description)
{
    if (!form) {
        printf("\n%s:\n", description);
        return;
    }
    int column = printf("  %s", form);
    if (column >= HELP_COLUMN)
        column = printf("\n") - 1;
    for (const char *word = description; *word; word += strspn(word, " ")) {
        int length = (int)strcspn(word, " ");
        if (column + 1 + length > HELP_WIDTH)
            column = printf("\n") - 1;
        column += printf("%*s%.*s", MAX(HELP_COLUMN - column, 1), "", length, word);
        word += length;
    }
    putchar('\n');
}

static void print_help(void)
{
    printf("usage: %s [options] program [arguments]\n\n"
           "Runs the program and reports its memory errors. Defaults are in [brackets].\n",
           base_name(options.launcher));
    list_options(print_help_row);
    puts("\nOptions are also read from ~/.valgrindrc, $VALGRIND_OPTS and ./.valgrindrc, in that order.");
}

static void print_debug_help(void)
{
    print_help();
    puts("\nAccepted for Valgrind's sake, with no meaning in vigil:");
    for (const char *const *name = meaningless_options; *name; name++)
        printf("  %s\n", *name);
}

static void print_dynamic_options(void)
{
    puts("A running program may change these with VALGRIND_CLO_CHANGE:");
    FOR_EACH_SHOWN (row) {
        if (row->is_dynamic)
            printf("  %s\n", row->name);
    }
}

static void print_version(void)
{
    if (starts_with(base_name(options.launcher), "valgrind"))
        puts("valgrind-" COMPATIBLE_VERSION ".vigil");
    else
        puts("vigil-" VIGIL_VERSION);
}

static void print_escaping(const char *string, char special)
{
    for (; *string; string++)
        printf(*string == special ? "\\%c" : "%c", *string);
}

static void print_manual_row(const char *form, const char *description)
{
    if (form) {
        printf(".TP\n.B ");
        print_escaping(form, '-');
        putchar('\n');
    } else {
        printf(".SS ");
    }
    print_escaping(description, '-');
    putchar('\n');
}

static void print_manual(void)
{
    list_options(print_manual_row);
}

static void print_markdown_row(const char *form, const char *description)
{
    if (!form) {
        printf("\n### %s\n\n| Option | Meaning [default] |\n|---|---|\n", description);
        return;
    }
    printf("| `");
    print_escaping(form, '|');
    printf("` | %s |\n", description);
}

static void print_markdown(void)
{
    list_options(print_markdown_row);
}

static void print_completed_values(const struct option_row *row)
{
    struct text words = {0};
    if (row->type == OPTION_SET) {
        text_add(&words, "all|none|");
        add_names(&words, row->names, ~0U, "|");
    } else if (strchr(row->values, '|')) {
        text_add(&words, row->values);
    }
    for (char *bar = words.chars; bar && (bar = strchr(bar, '|'));)
        *bar = ' ';
    if (words.chars)
        printf("    %s=*) mapfile -t COMPREPLY < <(compgen -W '%s' -- \"${word#*=}\") ;;\n", row->name,
               words.chars);
    text_free(&words);
}

static void print_completion(void)
{
    /* Bash splits words at '=', so the line is split again here. With no match it completes file names. */
    puts("# Bash completion for vigil, written by `vigil --help=bash`.\n"
         "_vigil() {\n"
         "    local line=${COMP_LINE:0:COMP_POINT} words earlier\n"
         "    local word=${line##* }\n"
         "    read -ra words <<<\"${line% *}\"\n"
         "    COMPREPLY=()\n"
         "    for earlier in \"${words[@]:1}\"; do\n"
         "        [[ $earlier == -* ]] || return 0\n"
         "    done\n"
         "    case $word in");
    FOR_EACH_SHOWN (row) {
        if (row->values)
            print_completed_values(row);
    }
    printf("    -*=*) ;;\n    -*)\n        mapfile -t COMPREPLY < <(compgen -W '");
    FOR_EACH_SHOWN (row) {
        if (row->name)
            printf("%s%s ", row->name, row->values ? "=" : "");
    }
    puts("' -- \"$word\")\n"
         "        [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace 2>/dev/null\n"
         "        ;;\n"
         "    *) mapfile -t COMPREPLY < <(compgen -c -- \"$word\") ;;\n"
         "    esac\n"
         "    return 0\n"
         "}\n"
         "complete -o default -F _vigil vigil");
}

void option_help_if_asked(const char *argument)
{
    static const struct {
        const char *argument;
        void (*print)(void);
    } listings[] = {
        {"-h", print_help},
        {"--help", print_help},
        {"--help-debug", print_debug_help},
        {"--help-dyn-options", print_dynamic_options},
        {"--help=bash", print_completion},
        {"--help=man", print_manual},
        {"--help=markdown", print_markdown},
        {"--version", print_version},
    };
    for (size_t i = 0; i < COUNT_OF(listings); i++)
        if (!strcmp(argument, listings[i].argument)) {
            listings[i].print();
            exit(fflush(stdout) ? 1 : 0);
        }
}
