#include "report/json.h"

#include <string.h>

#include "report/escape.h"

static void add_key(struct text *out, const char *name)
{
    if (out->length && !strchr("{[", out->chars[out->length - 1]))
        text_add(out, ",");
    if (!name)
        return;
    add_json_string(out, name);
    text_add(out, ":");
}

void json_add(struct text *out, const char *name, const char *format, ...)
{
    add_key(out, name);
    TEXT_FORMAT_REST(out, format);
}

void json_add_string(struct text *out, const char *name, const char *value)
{
    if (!value)
        return;
    add_key(out, name);
    add_json_string(out, value);
}
