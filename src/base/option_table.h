/* The table of options, which drives parsing, --help, bash completion and the manual page. */
#pragma once

#include "base/options.h"

enum option_type {
    OPTION_HEADING,    /* no option: `help` heads the rows that follow */
    OPTION_SWITCH,     /* bool */
    OPTION_NUMBER,     /* long, from `least` to `most` */
    OPTION_HEX,        /* the same, in hexadecimal even without 0x */
    OPTION_CHOICE,     /* an enum: the position of the word in `values` */
    OPTION_SET,        /* unsigned, over `names` */
    OPTION_STRING,     /* const char * */
    OPTION_REPEATED,   /* string_list: each use adds one */
    OPTION_NUMBERED,   /* the same, of "N=value": a number stands for the name's last letter */
    OPTION_LIST,       /* string_list: split at commas */
    OPTION_FILE,       /* struct destination */
    OPTION_DESCRIPTOR, /* struct destination */
    OPTION_SOCKET,     /* struct destination */
    OPTION_CUSTOM,     /* `apply` */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that a row is written */
struct option_row {
    const char *name;   /* with its dashes */
    const char *values; /* what follows the = in --help; NULL if it takes no value */
    enum option_type type;
    void *field;
    const char *help; /* NULL hides it */
    const char *short_name;
    bool is_dynamic; /* it may change while the guest runs */
    long least, most;
    const char *const *names;
    bool (*apply)(const char *value); /* false for a bad value */
};

/* The values of --tool, as "one|two". */
enum { TOOL_CHOICES_BYTES = 256 };
extern char tool_choices[TOOL_CHOICES_BYTES];

/* Ends with a row that has neither name nor help. */
extern const struct option_row option_table[];
/* Patterns of the options that are accepted and have no meaning in vigil. Ends with NULL. */
extern const char *const meaningless_options[];
/* And of those that are refused, since to ignore them would give other results than were asked for. */
extern const char *const absent_options[];

/* Settles the defaults that depend on other options, once all are applied. */
void option_table_settle(void);

/* The position of `word` among "one|two|three", or -1. */
int option_choice(const char *choices, const char *word);

/* If `argument` asks for help, the version or another listing, prints that and exits. */
void option_help_if_asked(const char *argument);
