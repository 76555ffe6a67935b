#include "report/suppressions.h"

#include "harness.h"

static void parse(const char *path, int fd)
{
    (void)fd;
    ARRAY_PUSH(&options.suppressions, path);
    suppressions_read(false);
}
