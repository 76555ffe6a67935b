/* The text log. Any thread may write to it, and nothing is buffered past the end of a call. */
#pragma once

/* Writes the text, each line of it behind `==PID== `, and a final newline. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Refuses to go on for a cause that is not vigil's fault: one line `vigil: ...`, then exit with `status`. */
_Noreturn void fatal(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
