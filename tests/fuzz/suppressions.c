#include "report/suppressions.h"

#include "harness.h"

static void parse(const char *path, int fd)
{
    (void)fd;
    options.tool = "memcheck";
    ARRAY_PUSH(&options.suppressions, path);
    suppressions_read(false);
}
