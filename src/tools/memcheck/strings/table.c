/* Which symbol gets which string replacement. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tools/memcheck/strings.h"
#include "tools/memcheck/strings/functions.h"

struct row {
    const char *symbol; /* without the prefixes of internal names */
    struct string_function function;
};

// clang-format off
#define ALIAS(symbol, name, binding) {#symbol, {#name, replace_##name, binding}}
#define ALWAYS(name) ALIAS(name, name, BIND_ALWAYS)
#define IFUNC(name) ALIAS(name, name, BIND_IFUNC)
#define FORTIFIED(name) {#name "_chk", {"__" #name "_chk", replace_##name##_chk, BIND_IFUNC}}

/* Sorted by symbol. */
static const struct row rows[] = {
    ALIAS(bcmp, memcmp, BIND_ALWAYS),
    ALWAYS(bcopy),
    ALWAYS(bzero),
    ALIAS(index, strchr, BIND_IFUNC),
    ALWAYS(memccpy),
    ALWAYS(memchr),
    ALWAYS(memcmp),
    ALIAS(memcmpeq, memcmp, BIND_IFUNC),
    ALWAYS(memcpy),
    FORTIFIED(memcpy),
    ALWAYS(memmove),
    FORTIFIED(memmove),
    ALWAYS(mempcpy),
    FORTIFIED(mempcpy),
    ALWAYS(memrchr),
    ALWAYS(memset),
    FORTIFIED(memset),
    ALWAYS(rawmemchr),
    ALIAS(rindex, strrchr, BIND_IFUNC),
    ALWAYS(stpcpy),
    ALWAYS(stpncpy),
    IFUNC(strcasecmp),
    IFUNC(strcasecmp_l),
    ALWAYS(strcat),
    ALWAYS(strchr),
    ALWAYS(strchrnul),
    ALWAYS(strcmp),
    ALWAYS(strcpy),
    ALWAYS(strcspn),
    ALWAYS(strlcpy),
    ALWAYS(strlen),
    IFUNC(strncasecmp),
    IFUNC(strncasecmp_l),
    ALWAYS(strncat),
    ALWAYS(strncmp),
    ALWAYS(strncpy),
    ALWAYS(strnlen),
    ALWAYS(strpbrk),
    ALWAYS(strrchr),
    ALWAYS(strspn),
    ALWAYS(strstr),
    IFUNC(wcpcpy),
    IFUNC(wcpncpy),
    IFUNC(wcscat),
    ALWAYS(wcschr),
    IFUNC(wcscmp),
    IFUNC(wcscpy),
    ALWAYS(wcslen),
    IFUNC(wcsncat),
    IFUNC(wcsncmp),
    IFUNC(wcsncpy),
    ALWAYS(wcsnlen),
    ALWAYS(wcsrchr),
    ALWAYS(wmemchr),
    IFUNC(wmemcmp),
    IFUNC(wmemset),
    FORTIFIED(wmemset),
};
// clang-format on

static const char *public_name(const char *name)
{
    static const char *const prefixes[] = {"__GI_", "__libc_", "__new_", "__"};
    for (size_t i = 0; i < COUNT_OF(prefixes) && *name == '_'; i++)
        if (starts_with(name, prefixes[i]))
            name += strlen(prefixes[i]);
    return name;
}

static int compare_with_row(const void *name, const void *row)
{
    return strcmp(name, ((const struct row *)row)->symbol);
}

static const struct string_function *function_named(const char *name)
{
    const struct row *row = bsearch(name, rows, COUNT_OF(rows), sizeof *rows, compare_with_row);
    return row ? &row->function : NULL;
}

const struct string_function *string_function_for(const struct function_symbol *symbol,
                                                  const struct object *object)
{
    const char *name = public_name(symbol->name);
    if (*name == 'c' && strcmp(symbol->name, "__ctype_tolower_loc") == 0)
        note_case_table_locator(symbol->address);
    /* This spares most symbols the search. */
    if (!strchr("bimrsw", *name))
        return NULL;

    const struct string_function *found = function_named(name);
    if (!found || symbol->is_ifunc)
        return found;
    /* glibc keeps a plain memcpy for programs so old that they may rely on its being memmove. */
    if (found->function == replace_memcpy && strcmp(object_soname(object), "libc.so.6") == 0)
        return function_named("memmove");
    return found->binding == BIND_ALWAYS ? found : NULL;
}
