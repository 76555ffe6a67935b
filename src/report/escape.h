/* Keeps the guest's names and paths as text in each format. Bytes that are not UTF-8 become U+FFFD. */
#pragma once

#include "base/text.h"

void add_xml_escaped(struct text *out, const char *string);
/* For an XML attribute's value, between double quotes. */
void add_attribute_escaped(struct text *out, const char *string);
/* For the inside of a CDATA section. */
void add_cdata_escaped(struct text *out, const char *string);
/* With its quotes. */
void add_json_string(struct text *out, const char *string);
/* Tabs become spaces, and other control characters '?'. */
void add_terminal_escaped(struct text *out, const char *string);
