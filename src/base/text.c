#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

static void make_room(struct text *text, size_t more)
{
    if (text->length + more < text->capacity)
        return;
    text->capacity = MAX(text->capacity * 2, text->length + more + 1);
    text->chars = reallocate(text->chars, text->capacity);
}

void text_add_bytes(struct text *text, const char *bytes, size_t length)
{
    make_room(text, length);
    memcpy(text->chars + text->length, bytes, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

void text_add(struct text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

void text_add_utf8(struct text *text, uint32_t code_point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    text_add_bytes(text, &(char){(char)(leads[more] | code_point >> 6 * more)}, 1);
    while (more--)
        text_add_bytes(text, &(char){(char)(0x80 | (code_point >> 6 * more & 0x3f))}, 1);
}

void text_vformat(struct text *text, const char *format, va_list arguments)
{
    /* Not in place: an argument may be the text itself. */
    char usual[256], *longer = NULL;
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(usual, sizeof usual, format, arguments);
    if (length >= (int)sizeof usual)
        vsnprintf(longer = reallocate(NULL, length + 1UL), length + 1UL, format, again);
    va_end(again);
    if (length < 0)
        text_add(text, format);
    else
        text_add_bytes(text, longer ? longer : usual, length);
    free(longer);
}

void text_format(struct text *text, const char *format, ...)
{
    TEXT_FORMAT_REST(text, format);
}

void text_free(struct text *text)
{
    free(text->chars);
    *text = (struct text){0};
}

char *format_string(const char *format, ...)
{
    struct text text = {0};
    TEXT_FORMAT_REST(&text, format);
    return text.chars;
}

char *copy_string(const char *string)
{
    size_t size = strlen(string) + 1;
    return memcpy(allocate(size), string, size);
}

const char *format_with_commas(char buffer[27], uint64_t value)
{
    char *at = buffer + 26;
    *at = '\0';
    for (int digits = 0; !digits || value; digits++, value /= 10) {
        if (digits && digits % 3 == 0)
            *--at = ',';
        *--at = (char)('0' + value % 10);
    }
    return at;
}

/* The length of the white space at the start of `string`. Editors leave byte-order marks, and text pasted
 * from a web page has no-break spaces. */
static size_t space_at(const char *string)
{
    if (*string && strchr(" \t\r\n\v\f", *string))
        return 1;
    return starts_with(string, "\xc2\xa0") ? 2 : starts_with(string, "\xef\xbb\xbf") ? 3 : 0;
}

char *trim(char *string)
{
    while (space_at(string))
        string += space_at(string);
    char *end = string;
    for (char *at = string; *at;) {
        size_t space = (unsigned char)(*at - '!') < 0x5f ? 0 : space_at(at);
        at += MAX(space, 1);
        if (!space)
            end = at;
    }
    *end = '\0';
    return string;
}

char *next_line(char **rest)
{
    char *line = *rest;
    if (!*line)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    *rest = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
    *end = '\0';
    return line;
}

bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool take_prefix(const char **at, const char *prefix)
{
    bool is_there = starts_with(*at, prefix);
    *at += is_there ? strlen(prefix) : 0;
    return is_there;
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

uint64_t hash_string(const char *string)
{
    uint64_t hash = 0xcbf29ce484222325U; /* FNV-1a */
    for (; *string; string++)
        hash = (hash ^ (unsigned char)*string) * 0x100000001b3U;
    return hash;
}

bool pattern_matches(const char *pattern, const char *string)
{
    /* Only the latest star ever needs to take more. */
    const char *after_star = NULL, *retry = NULL;
    while (*string) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = string;
        } else if (*pattern == *string || *pattern == '?') {
            pattern++;
            string++;
        } else if (after_star) {
            pattern = after_star;
            string = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

bool any_pattern_matches(const char *const *patterns, const char *string)
{
    for (; *patterns; patterns++)
        if (pattern_matches(*patterns, string))
            return true;
    return false;
}

size_t edit_distance(const char *left, const char *right)
{
    size_t length = strlen(right), *row = allocate((length + 1) * sizeof *row);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *left; left++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t best = MIN(diagonal + (*left != right[j - 1]), MIN(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    size_t distance = row[length];
    free(row);
    return distance;
}
