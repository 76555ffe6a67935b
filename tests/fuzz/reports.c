/* vigil-report's readers: XML, JSON, Massif and Callgrind. */
#define main report_main
#include "cli/report/main.c" /* NOLINT(bugprone-suspicious-include): the choice of reader is private to it */
#undef main

#include "harness.h"

static void parse(const char *path, int fd)
{
    (void)fd;
    read_file(&(struct merged){0}, path);
}
