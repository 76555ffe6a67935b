#include "runtimes/mono/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

/* The compilers put the body of Type.Run into Type.<Run>MARK.MoveNext. */
static void name_state_machine(char *name)
{
    static const char *const marks[] = {">c__async", ">c__Iterator", ">d__"};
    const char *method = strrchr(name, '.');
    if (!method || strcmp(method, ".MoveNext") != 0)
        return;
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        char *end = strstr(name, marks[i]), *start = end;
        while (start && start > name && (start[-1] != '.' || start[0] != '<'))
            start--;
        if (start && start > name) {
            *end = '\0';
            memmove(start, start + 1, end - start);
            return;
        }
    }
}

char *mono_plain_name(const char *name)
{
    char *plain = copy_string(name), *to = plain;
    while (*name) {
        if (*name == '`' && isdigit((unsigned char)name[1])) {
            name += 1 + strspn(name + 1, "0123456789");
        } else if (starts_with(name, "_REF>") || starts_with(name, "_REF,")) {
            name += strlen("_REF"); /* the mark of code that all reference types share */
        } else {
            *to++ = (char)(*name == ':' || *name == '/' ? '.' : *name);
            name++;
        }
    }
    *to = '\0';
    name_state_machine(plain);
    return plain;
}

char *mono_short_type_name(const char *name)
{
    static const char *const keywords[][2] = {
        {"Boolean", "bool"},    {"Byte", "byte"},     {"SByte", "sbyte"},   {"Char", "char"},
        {"Int16", "short"},     {"UInt16", "ushort"}, {"Int32", "int"},     {"UInt32", "uint"},
        {"Int64", "long"},      {"UInt64", "ulong"},  {"Single", "float"},  {"Double", "double"},
        {"Decimal", "decimal"}, {"Object", "object"}, {"String", "string"},
    };
    struct text shorter = {0};
    text_add(&shorter, "");
    for (size_t length; *name; name += length) {
        length = MAX(strcspn(name, "<>[], "), 1);
        char *word = format_string("%.*s", (int)length, name);
        const char *shown = starts_with(word, "System.") ? strrchr(word, '.') + 1 : word;
        for (size_t i = 0; shown != word && i < COUNT_OF(keywords); i++)
            if (!strcmp(word + strlen("System."), keywords[i][0]))
                shown = keywords[i][1];
        text_add(&shorter, shown);
        free(word);
    }
    return shorter.chars;
}
