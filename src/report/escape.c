#include "report/escape.h"

#include <string.h>

#include "base/util.h"

/* The length of the well-formed sequence of two or more bytes at `at`, or 0. XML forbids U+FFFE and U+FFFF.
 */
static size_t sequence_length(const unsigned char *at)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = *at >= 0xf8 ? 0 : *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc0 ? 2 : 0;
    uint32_t point = *at & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3f);
    }
    bool is_character = point <= 0x10ffff && (point & ~0x7ffU) != 0xd800 && (point | 1) != 0xffff;
    return point >= least[length] && is_character ? length : 0;
}

#define REPLACEMENT "\xef\xbf\xbd"

/* Printable characters that no format treats specially. */
static bool is_plain(char character)
{
    return character > '>' ? character != '\\' && character != ']' && character != 0x7f
                           : character >= ' ' && character != '"' && character != '&' && character != '<' &&
                                 character != '>';
}

/* `escape` is given each other ASCII character, and says whether it added something in its place. */
static void add_escaped(struct text *out, const char *string, bool (*escape)(struct text *, const char *))
{
    for (;;) {
        size_t plain = 0;
        while (is_plain(string[plain]))
            plain++;
        text_add_bytes(out, string, plain);
        string += plain;
        if (!*string)
            return;
        size_t length = *string > 0 ? 1 : sequence_length((const unsigned char *)string);
        if (!length)
            text_add(out, REPLACEMENT);
        else if (length > 1 || !escape(out, string))
            text_add_bytes(out, string, length);
        string += MAX(length, 1);
    }
}

static bool put(struct text *out, const char *replacement)
{
    if (replacement)
        text_add(out, replacement);
    return replacement;
}

static bool is_forbidden_in_xml(char character)
{
    return character < ' ' && !strchr("\t\n\r", character);
}

static bool escape_xml(struct text *out, const char *at)
{
    return put(out, *at == '<'                 ? "&lt;"
                    : *at == '>'               ? "&gt;"
                    : *at == '&'               ? "&amp;"
                    : is_forbidden_in_xml(*at) ? REPLACEMENT
                                               : NULL);
}

static bool escape_attribute(struct text *out, const char *at)
{
    return *at == '"' ? put(out, "&quot;") : escape_xml(out, at);
}

static bool escape_cdata(struct text *out, const char *at)
{
    return put(out, starts_with(at, "]]>") ? "]]]><![CDATA[" : is_forbidden_in_xml(*at) ? REPLACEMENT : NULL);
}

static bool escape_json(struct text *out, const char *at)
{
    if (*at >= ' ' || *at == '\n')
        return put(out, *at == '"' ? "\\\"" : *at == '\\' ? "\\\\" : *at == '\n' ? "\\n" : NULL);
    text_format(out, "\\u%04x", *at);
    return true;
}

static bool escape_terminal(struct text *out, const char *at)
{
    return put(out, *at == '\t' ? " " : *at < ' ' || *at == 0x7f ? "?" : NULL);
}

void add_xml_escaped(struct text *out, const char *string)
{
    add_escaped(out, string, escape_xml);
}

void add_attribute_escaped(struct text *out, const char *string)
{
    add_escaped(out, string, escape_attribute);
}

void add_cdata_escaped(struct text *out, const char *string)
{
    add_escaped(out, string, escape_cdata);
}

void add_json_string(struct text *out, const char *string)
{
    text_add(out, "\"");
    add_escaped(out, string, escape_json);
    text_add(out, "\"");
}

void add_terminal_escaped(struct text *out, const char *string)
{
    add_escaped(out, string, escape_terminal);
}
