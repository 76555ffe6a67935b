/* vigil-report's readers: XML, JSON, Massif and Callgrind. */
#include "cli/report/inputs.h"
#include "harness.h"

static void parse(const char *path, int fd)
{
    (void)fd;
    read_file(&(struct merged){0}, path);
}
