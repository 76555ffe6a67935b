/* Monitor commands: from gdb's `monitor`, from vigil-ctl, and from VALGRIND_MONITOR_COMMAND.
 *
 * A command runs on a guest thread, with the others stopped. What it logs is its answer. A word may be cut
 * short while it stays the start of one choice only. */
#pragma once

#include "base/layout.h"
#include "base/text.h"

/* What is left of the command's line. */
struct words {
    char *rest;
    bool has_failed;
};

/* A table of these ends with a row that has no name. */
struct monitor_command {
    const char *name, *arguments, *help;
    void (*run)(struct words *words);
    const struct monitor_command *subcommands; /* in place of `run` */
};

/* Adds to the answer, with no prefix and no newline. */
void monitor_print(const char *format, ...) PRINTF_LIKE(1);
/* Adds a line that says what is wrong, and has the command count as failed. */
void monitor_fail(struct words *words, const char *format, ...) PRINTF_LIKE(2);

/* NULL at the end of the line. */
const char *monitor_word(struct words *words);
bool monitor_has_word(struct words *words);
/* These fail the command if the next word is not what they take, and then return -1 or false. */
int monitor_choice(struct words *words, const char *choices /* "one|two" */);
bool monitor_number(struct words *words, uint64_t *number);
/* ADDRESS [LENGTH], or ADDRESS[LENGTH] as block_list writes it. The length is 1 if it is left out. */
bool monitor_range(struct words *words, guest_addr *start, size_t *length);

/* Says what the address is, as `v.info location` does. */
void monitor_describe(guest_addr address);

/* Runs `errand` with the threads running, so that it may use guest_call_anywhere. If gdb holds them, or it
 * returns false, this returns false, and each thread that runs tries it until it succeeds. */
bool monitor_run_errand(bool (*errand)(void));

/* --- For the rest of this folder. --- */

struct connection;

/* Runs a command that is written in hexadecimal, and sends its answer. False if it failed. */
bool monitor_serve(struct connection *client, const char *hex);
void monitor_disconnected(const struct connection *client);
bool monitor_client_request(const uint64_t words[6], uint64_t *answer);

bool monitor_has_errand(void);
void monitor_retry_errand(void);

/* commands.c: those that every tool has. */
extern const struct monitor_command core_commands[];
/* Whether `v.wait` has been given since the last call. */
bool monitor_take_release(void);
_Noreturn void monitor_kill(void);

enum output_mode { OUTPUT_MIXED, OUTPUT_TO_CLIENT, OUTPUT_TO_LOG };
void monitor_set_output(enum output_mode mode);
void monitor_help(struct words *words);
