#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "linux/program.h"
#include "symbols/symbols.h"

static void touch_name(const struct function_symbol *function, void *total)
{
    *(size_t *)total += strlen(function->name);
}

static void parse(const char *path, int fd)
{
    enum { START = 1 << 20 };
    struct program program;
    program_open(&program, path, true);
    program_close(&program);
    struct object *object = symbols_load(path, fd, START, PAGE_BYTES);
    size_t total = object ? strlen(object_soname(object)) : 0;
    if (object)
        object_for_each_function(object, touch_name, &total);
    symbols_unload(0, GUEST_END);
}
