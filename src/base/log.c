#include "base/log.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "base/output.h"

/* The status of a run that vigil's own fault ended: EX_SOFTWARE. */
enum { INTERNAL_ERROR_STATUS = 70 };

static struct output log_output;
static bool is_opened, is_terminal;
static atomic_bool client_line_is_open;
static uint64_t started;
static PER_THREAD struct text *captured;
void (*_Atomic log_diversion)(const char *bytes, size_t length);
void (*internal_error_hook)(void);

__attribute__((constructor)) static void note_start_time(void)
{
    started = clock_nanoseconds(CLOCK_MONOTONIC);
}

void log_open(void)
{
    output_open(&log_output, "log", &options.log, options.traced_child);
    is_opened = true;
    is_terminal = log_output.is_open && isatty(log_output.descriptor.fd);
}

bool log_forked(void)
{
    return output_forked(&log_output);
}

bool log_is_terminal(void)
{
    return is_terminal && !captured;
}

struct text *log_capture(struct text *to)
{
    struct text *last = captured;
    captured = to;
    return last;
}

bool log_is_captured(void)
{
    return captured;
}

void log_add_elapsed(struct text *out)
{
    long milliseconds = (long)((clock_nanoseconds(CLOCK_MONOTONIC) - started) / 1000000);
    long seconds = milliseconds / 1000;
    text_format(out, "%02ld:%02ld:%02ld:%02ld.%03ld", seconds / 86400, seconds / 3600 % 24, seconds / 60 % 60,
                seconds % 60, milliseconds % 1000);
}

static char *make_prefix(char mark)
{
    struct text prefix = {0};
    text_format(&prefix, "%c%c", mark, mark);
    if (options.time_stamp) {
        log_add_elapsed(&prefix);
        text_add(&prefix, " ");
    }
    text_format(&prefix, "%d%c%c ", getpid(), mark, mark);
    return prefix.chars;
}

void log_add_prefixed(struct text *out, char mark, const char *lines)
{
    char *prefix = make_prefix(mark);
    while (*lines) {
        size_t length = strcspn(lines, "\n");
        length += lines[length] != '\0';
        text_add(out, prefix);
        text_add_bytes(out, lines, length);
        lines += length;
    }
    free(prefix);
}

static void write_bytes(const char *bytes, size_t length)
{
    void (*diversion)(const char *, size_t) = log_diversion;
    if (!length)
        return;
    if (captured)
        text_add_bytes(captured, bytes, length);
    else if (diversion)
        diversion(bytes, length);
    else if (is_opened)
        output_write(&log_output, bytes, length);
    else
        write_quietly(STDERR_FILENO, bytes, length);
}

void log_write(struct text *text)
{
    if (text->length && atomic_exchange(&client_line_is_open, false))
        write_bytes("\n", 1);
    write_bytes(text->chars, text->length);
    text_free(text);
}

void log_client(const char *message)
{
    if (!*message)
        return;
    struct text out = {0};
    if (atomic_exchange(&client_line_is_open, message[strlen(message) - 1] != '\n')) {
        size_t length = strcspn(message, "\n");
        length += message[length] != '\0';
        text_add_bytes(&out, message, length);
        message += length;
    }
    log_add_prefixed(&out, '*', message);
    write_bytes(out.chars, out.length);
    text_free(&out);
}

static void write_lines(char mark, struct text *lines)
{
    struct text out = {0};
    text_add(lines, "\n");
    log_add_prefixed(&out, mark, lines->chars);
    text_free(lines);
    log_write(&out);
}

void log_line(const char *format, ...)
{
    struct text lines = {0};
    TEXT_FORMAT_REST(&lines, format);
    write_lines('=', &lines);
}

void log_detail(const char *format, ...)
{
    struct text lines = {0};
    TEXT_FORMAT_REST(&lines, format);
    write_lines('-', &lines);
}

/* Allocates nothing and takes no lock, since either may be what went wrong. */
static _Noreturn void die(int status, const char *before, const char *format, va_list arguments,
                          const char *after)
{
    char cause[2048], line[sizeof cause + 256];
    vsnprintf(cause, sizeof cause, format, arguments);
    int length = snprintf(line, sizeof line, "vigil: %s%s%s\n", before, cause, after);
    if (log_output.is_open)
        write_quietly(log_output.descriptor.fd, line, length);
    if (!log_output.is_open || options.log.fd != STDERR_FILENO)
        write_quietly(STDERR_FILENO, line, length);
    if (status == INTERNAL_ERROR_STATUS && internal_error_hook)
        internal_error_hook();
    _exit(status);
}

void fatal(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    die(status, "", format, arguments, "");
}

void internal_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    die(INTERNAL_ERROR_STATUS, "internal error: ", format, arguments,
        "\nvigil: this is a fault in vigil " VIGIL_VERSION ", not in the program being checked");
}
