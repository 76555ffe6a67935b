/* The text log. Any thread may write to it, and nothing is buffered past the end of a call. Until log_open it
 * goes to the standard error. */
#pragma once

#include "base/text.h"

/* Writes the text, each line of it behind `==PID== `, and a final newline. */
void log_line(const char *format, ...) PRINTF_LIKE(1);
/* The same behind `--PID-- `, for what -v, --stats and the --trace options add. */
void log_detail(const char *format, ...) PRINTF_LIKE(1);

/* Refuses to go on for a cause that is not vigil's fault: one line `vigil: ...`, then exit with `status`. */
_Noreturn void fatal(int status, const char *format, ...) PRINTF_LIKE(2);

/* --- For the gdb server. --- */

/* Appends what the calling thread logs to `to`, in place of the log; NULL ends that. Returns the last `to`.
 */
struct text *log_capture(struct text *to);
bool log_is_captured(void);
/* If set, it gets all else that is logged, in place of the log. */
extern void (*_Atomic log_diversion)(const char *bytes, size_t length);
/* If set, it is called once an internal error has been written. */
extern void (*internal_error_hook)(void);

/* --- For the report module. --- */

void log_open(void);
/* In the child of a fork. True if the child has a new file of its own. */
bool log_forked(void);
bool log_is_terminal(void);

/* Appends `lines` to `out`, each behind the prefix made with `mark`, such as '='. */
void log_add_prefixed(struct text *out, char mark, const char *lines);
/* Writes the text as it is, in one piece, and frees it. */
void log_write(struct text *text);
/* Writes what the guest prints, behind `**PID** `. A line may be left open for the next call. */
void log_client(const char *message);
/* Appends the time since the start, as DD:HH:MM:SS.mmm. */
void log_add_elapsed(struct text *out);
