#include "gdb/monitor.h"

#include <ctype.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "gdb/connection.h"
#include "gdb/stops.h"
#include "linux/mappings.h"
#include "linux/process.h"
#include "linux/task.h"

#define BLANKS " \t\r\n"

/* The client whose command is running, and the one that has chosen where output goes. */
static struct connection *asker, *chooser;
static enum output_mode output_mode;
static bool (*_Atomic pending_errand)(void);

/* --- Words. --- */

void monitor_print(const char *format, ...)
{
    struct text text = {0};
    TEXT_FORMAT_REST(&text, format);
    log_write(&text);
}

void monitor_fail(struct words *words, const char *format, ...)
{
    struct text text = {0};
    TEXT_FORMAT_REST(&text, format);
    text_add(&text, "\n");
    log_write(&text);
    words->has_failed = true;
}

bool monitor_has_word(struct words *words)
{
    words->rest += strspn(words->rest, BLANKS);
    return *words->rest;
}

const char *monitor_word(struct words *words)
{
    if (!monitor_has_word(words))
        return NULL;
    char *word = words->rest;
    words->rest += strcspn(word, BLANKS);
    if (*words->rest)
        *words->rest++ = '\0';
    return word;
}

int monitor_choice(struct words *words, const char *choices)
{
    const char *word = monitor_word(words);
    int found = -1, matches = 0, index = 0;
    for (const char *at = choices; word && *at; index++) {
        size_t length = strcspn(at, "|");
        if (strlen(word) <= length && starts_with(at, word)) {
            if (strlen(word) == length)
                return index;
            found = index;
            matches++;
        }
        at += length + (at[length] != '\0');
    }
    if (matches == 1)
        return found;
    if (word)
        monitor_fail(words, "'%s' is %s: expected %s", word, matches ? "ambiguous" : "not recognised",
                     choices);
    else
        monitor_fail(words, "A word is missing: expected %s", choices);
    return -1;
}

/* Returns what follows the number, or NULL. */
static const char *parse_number(const char *word, uint64_t *number)
{
    char *end;
    if (!word || !isdigit((unsigned char)*word))
        return NULL;
    bool is_binary = starts_with(word, "0b");
    errno = 0;
    *number = strtoul(is_binary ? word + 2 : word, &end, is_binary ? 2 : 0);
    return errno ? NULL : end;
}

bool monitor_number(struct words *words, uint64_t *number)
{
    const char *word = monitor_word(words), *end = parse_number(word, number);
    if (!end || *end)
        monitor_fail(words, "Expected a number, not '%s'", word ? word : "");
    return end && !*end;
}

bool monitor_range(struct words *words, guest_addr *start, size_t *length)
{
    const char *word = monitor_word(words), *end = parse_number(word, start);
    *length = 1;
    if (end && *end == '[') {
        end = parse_number(end + 1, length);
        end = end && *end == ']' ? end + 1 : NULL;
    } else if (end && !*end && monitor_has_word(words) && !monitor_number(words, length)) {
        return false;
    }
    if (!end || *end)
        monitor_fail(words, "Expected an address, not '%s'", word ? word : "");
    else if (*start >= GUEST_END || *length > GUEST_END - *start)
        monitor_fail(words, "0x%lX len %zu is outside the program's address space", *start, *length);
    return !words->has_failed;
}

/* --- Commands. --- */

enum { TABLE_COUNT = 3 };

static void list_tables(const struct monitor_command *tables[TABLE_COUNT])
{
    tables[0] = core_commands;
    tables[1] = process.tool->monitor;
    tables[2] = process.runtimes->monitor;
}

#define FOR_EACH_COMMAND(command, tables)                                                                    \
    for (size_t table = 0; table < TABLE_COUNT; table++)                                                     \
        for (const struct monitor_command *command = (tables)[table]; command && command->name; command++)

static void add_help(const char *before, const struct monitor_command *command)
{
    if (command->run)
        monitor_print("%s%s%s%s%s\n    %s\n", before, *before ? " " : "", command->name,
                      *command->arguments ? " " : "", command->arguments, command->help);
    for (const struct monitor_command *inner = command->subcommands; inner && inner->name; inner++)
        add_help(command->name, inner);
}

void monitor_help(struct words *words)
{
    (void)words;
    const struct monitor_command *tables[TABLE_COUNT];
    list_tables(tables);
    FOR_EACH_COMMAND(command, tables)
    add_help("", command);
}

static void dispatch(const struct monitor_command *const tables[TABLE_COUNT], struct words *words)
{
    struct text names = {0};
    FOR_EACH_COMMAND(command, tables)
    text_format(&names, "%s%s", names.length ? "|" : "", command->name);
    int chosen = names.chars ? monitor_choice(words, names.chars) : -1;
    text_free(&names);
    FOR_EACH_COMMAND(command, tables)
    {
        if (chosen-- != 0)
            continue;
        if (command->run)
            command->run(words);
        else
            dispatch((const struct monitor_command *[TABLE_COUNT]){command->subcommands}, words);
    }
}

static bool run_line(char *line, struct connection *client)
{
    const struct monitor_command *tables[TABLE_COUNT];
    struct words words = {line, false};
    struct text answer = {0};
    list_tables(tables);
    asker = client;
    struct text *outer = log_capture(&answer);
    dispatch(tables, &words);
    log_capture(outer);
    if (client && (client != chooser || output_mode != OUTPUT_TO_LOG))
        connection_print(client, answer.chars, answer.length);
    else
        log_write(&answer);
    text_free(&answer);
    return !words.has_failed;
}

bool monitor_serve(struct connection *client, const char *hex)
{
    size_t length = strlen(hex) / 2;
    char *line = allocate(length + 1);
    bool has_worked = hex_decode(line, hex, length) && run_line(line, client);
    free(line);
    return has_worked;
}

bool monitor_client_request(const uint64_t words[6], uint64_t *answer)
{
    enum { MONITOR_COMMAND = 0x1202 };
    char line[PACKET_BYTES / 2];
    if (words[0] != MONITOR_COMMAND)
        return false;
    threads_stop();
    *answer = guest_read_string(line, words[1], sizeof line) < 0 || !run_line(line, NULL);
    threads_resume();
    return true;
}

/* --- Where output goes. --- */

static void divert_to_chooser(const char *bytes, size_t length)
{
    connection_print(chooser, bytes, length);
}

void monitor_set_output(enum output_mode mode)
{
    chooser = asker;
    output_mode = mode;
    log_diversion = chooser && mode == OUTPUT_TO_CLIENT ? divert_to_chooser : NULL;
}

void monitor_disconnected(const struct connection *client)
{
    asker = NULL;
    if (client == chooser)
        monitor_set_output(OUTPUT_MIXED);
}

/* --- Errands. --- */

static void defer(bool (*errand)(void))
{
    pending_errand = errand;
    debugger_is_active = true;
}

bool monitor_has_errand(void)
{
    return pending_errand;
}

void monitor_retry_errand(void)
{
    bool (*errand)(void) = atomic_exchange(&pending_errand, NULL);
    if (errand && !errand())
        defer(errand);
}

static void kick(struct thread *thread, void *unused)
{
    (void)unused;
    if (thread != current_thread)
        signals_kick(task.pid, thread->tid);
}

bool monitor_run_errand(bool (*errand)(void))
{
    if (stops_have_conductor()) {
        defer(errand);
        return false;
    }
    struct text *answer = log_capture(NULL);
    threads_resume();
    bool is_done = errand();
    if (!is_done) {
        defer(errand);
        debugged_for_each(kick, NULL);
    }
    threads_stop();
    log_capture(answer);
    return is_done;
}
