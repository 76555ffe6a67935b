/* Appending the numbers and strings of ELF and DWARF to a buffer. */
#pragma once

#include <string.h>

#include "base/text.h"

#define ADD_BYTES(out, ...)                                                                                  \
    text_add_bytes(out, (const char *)(const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static inline void add_fixed(struct text *out, uint64_t value, size_t bytes)
{
    text_add_bytes(out, (const char *)&value, bytes);
}

static inline void add_string(struct text *out, const char *string)
{
    text_add_bytes(out, string, strlen(string) + 1);
}

/* LEB128. A value that is not negative reads the same signed or unsigned. */
static inline void add_varying(struct text *out, int64_t value)
{
    for (; value < -64 || value > 63; value >>= 7)
        ADD_BYTES(out, value | 0x80);
    ADD_BYTES(out, value & 0x7f);
}

/* These bracket what a 32-bit length goes before. */
static inline size_t begin_counted(struct text *out)
{
    add_fixed(out, 0, sizeof(uint32_t));
    return out->length;
}

static inline void end_counted(struct text *out, size_t start)
{
    uint32_t length = out->length - start;
    memcpy(out->chars + start - sizeof length, &length, sizeof length);
}
