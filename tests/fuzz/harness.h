/* What the libFuzzer harnesses share. A refusal of the input ends that one run. */
#pragma once

#include <setjmp.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static jmp_buf refusal;

/* The linker sends `fatal` here. */
void __wrap_fatal(int status, const char *format, ...)
{
    (void)status, (void)format;
    longjmp(refusal, 1);
}

/* Reads the file, which is executable and open on `fd`. */
static void parse(const char *path, int fd);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    int fd = memfd_create("input", 0);
    char *path = format_string("/proc/self/fd/%d", fd);
    if (write(fd, bytes, length) == (ssize_t)length && lseek(fd, 0, SEEK_SET) == 0 && !setjmp(refusal))
        parse(path, fd);
    close(fd);
    return 0;
}
