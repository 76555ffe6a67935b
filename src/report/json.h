/* Building JSON as text. Each function adds a member, or an item of a list if `name` is NULL, behind a comma
 * if one is due. The caller closes the objects and lists that it opens. */
#pragma once

#include "base/text.h"

/* The value is as formatted: a number, say, or an opening bracket. */
void json_add(struct text *out, const char *name, const char *format, ...) PRINTF_LIKE(3);
/* Nothing if `value` is NULL. */
void json_add_string(struct text *out, const char *name, const char *value);
