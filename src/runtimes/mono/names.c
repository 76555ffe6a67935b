#include "runtimes/mono/names.h"

#include <ctype.h>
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
