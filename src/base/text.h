/* Strings: building them, and matching them against patterns. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* A growable string. Zero-initialise it; `chars` is NULL until something is added, and then ends with NUL. */
struct text {
    char *chars;
    size_t length, capacity;
};

void text_add(struct text *text, const char *string);
void text_add_bytes(struct text *text, const char *bytes, size_t length);
void text_add_utf8(struct text *text, uint32_t code_point);
void text_format(struct text *text, const char *format, ...) PRINTF_LIKE(2);
void text_vformat(struct text *text, const char *format, va_list arguments);
/* In a function that takes `format, ...`: appends those. */
#define TEXT_FORMAT_REST(text, format)                                                                       \
    do {                                                                                                     \
        va_list rest;                                                                                        \
        va_start(rest, format);                                                                              \
        text_vformat(text, format, rest);                                                                    \
        va_end(rest);                                                                                        \
    } while (0)
/* Frees the characters and leaves the text empty. */
void text_free(struct text *text);

/* Each returns a string for the caller to free. */
char *format_string(const char *format, ...) PRINTF_LIKE(1);
char *copy_string(const char *string);

/* `value` with commas between thousands. The result lasts to the end of the enclosing block. */
#define WITH_COMMAS(value) format_with_commas((char[27]){0}, value)
const char *format_with_commas(char buffer[27], uint64_t value);

/* What follows a noun that counts this many. */
static inline const char *plural_s(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Cuts white space off both ends, in place. */
char *trim(char *string);
/* Cuts the next line, ended by LF, CRLF or CR, off `*rest`. NULL at the end. */
char *next_line(char **rest);
bool starts_with(const char *string, const char *prefix);
/* Takes `prefix` off `*at`, if it is there. */
bool take_prefix(const char **at, const char *prefix);
/* What follows the last slash. */
const char *base_name(const char *path);
uint64_t hash_string(const char *string);

/* Whether all of `string` matches. In the pattern `*` stands for any run of bytes and `?` for one. */
bool pattern_matches(const char *pattern, const char *string);
/* `patterns` ends with NULL. */
bool any_pattern_matches(const char *const *patterns, const char *string);
/* How many bytes must be added, dropped or changed to make one the other. */
size_t edit_distance(const char *left, const char *right);
