#include "base/output.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"

enum { DEFAULT_PORT = 1500 };

/* `at` is at "%q". Returns the last character of the specifier. */
static const char *expand_variable(struct text *name, const char *option, const char *pattern, const char *at)
{
    const char *end = strchr(at, '}');
    if (at[2] != '{' || !end)
        fatal(1, "%s=%s: %%q must be followed by {VARIABLE}", option, pattern);
    char *variable = format_string("%.*s", (int)(end - at - 3), at + 3);
    const char *value = getenv(variable);
    if (!value)
        fatal(1, "%s=%s: the environment variable %s is not set", option, pattern, variable);
    text_add(name, value);
    free(variable);
    return end;
}

char *expand_file_name(const char *option, const char *pattern)
{
    static _Atomic unsigned sequence;
    static _Atomic pid_t sequence_owner;
    if (sequence_owner != getpid()) {
        sequence_owner = getpid();
        sequence = 0;
    }
    if (!*pattern)
        fatal(1, "%s needs a file name", option);
    struct text name = {0};
    for (const char *at = pattern; *at; at++) {
        if (*at != '%')
            text_add_bytes(&name, at, 1);
        else if (at[1] == 'q')
            at = expand_variable(&name, option, pattern, at);
        else if (*++at == 'p')
            text_format(&name, "%d", getpid());
        else if (*at == 'n')
            text_format(&name, "%u", ++sequence);
        else if (*at == '%')
            text_add(&name, "%");
        else
            fatal(1, "%s=%s: %% must be followed by p, n, q{VARIABLE} or %%", option, pattern);
    }
    char *path = absolute_path(name.chars);
    text_free(&name);
    return path;
}

bool is_per_process(const struct destination *destination)
{
    for (const char *at = destination->file; at && (at = strchr(at, '%')) && at[1]; at += 2)
        if (at[1] == 'p')
            return true;
    return false;
}

static void adopt(struct output *output, int fd)
{
    output->is_open = fd >= 0 && descriptor_keep(&output->descriptor, fd);
    if (fd >= 0)
        close(fd);
}

static void open_file(struct output *output, bool continues)
{
    char *option = format_string("--%s-file", output->name);
    free(output->path);
    output->path = expand_file_name(option, output->destination->file);
    free(option);
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC | (continues ? 0 : O_TRUNC);
    adopt(output, open(output->path, flags, 0666));
}

static void open_socket(struct output *output)
{
    const char *given = output->destination->socket;
    char *host = copy_string(given), *colon = strchr(host, ':'), *end = "";
    unsigned long port = colon ? strtoul(colon + 1, &end, 10) : DEFAULT_PORT;
    if (colon)
        *colon = '\0';
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    if (*end || !port || port > UINT16_MAX || inet_pton(AF_INET, host, &address.sin_addr) != 1)
        fatal(1, "--%s-socket=%s: expected an IPv4 address and a port, such as 127.0.0.1:1500", output->name,
              given);
    free(host);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && !connect(fd, (struct sockaddr *)&address, sizeof address)) {
        adopt(output, fd);
        return;
    }
    log_line("Cannot connect to --%s-socket=%s: %s. Writing to the standard error instead.", output->name,
             given, strerror(errno));
    close(fd);
    output->is_open = descriptor_keep(&output->descriptor, STDERR_FILENO);
}

static void open_descriptor(struct output *output)
{
    int fd = (int)output->destination->fd;
    int flags = fcntl(fd, F_GETFL);
    output->is_open =
        flags >= 0 && (flags & O_ACCMODE) != O_RDONLY && descriptor_keep(&output->descriptor, fd);
    /* A program may be run without a standard error, and may close a descriptor before it executes another.
     */
    if (!output->is_open && fd >= 0 && fd != STDERR_FILENO && !options.traced_child)
        fatal(1, "--%s-fd=%d: that descriptor is not open for writing", output->name, fd);
}

void output_open(struct output *output, const char *name, const struct destination *destination,
                 bool continues)
{
    output->name = name;
    output->destination = destination;
    if (destination->socket) {
        open_socket(output);
    } else if (!destination->file) {
        open_descriptor(output);
    } else {
        open_file(output, continues);
        if (!output->is_open)
            fatal(1, "cannot write the %s file %s: %s", name, output->path, strerror(errno));
    }
}

static void output_close(struct output *output)
{
    if (output->is_open)
        descriptor_close(&output->descriptor);
    output->is_open = false;
}

bool output_forked(struct output *output)
{
    if (options.child_silent_after_fork)
        output_close(output);
    if (!output->is_open || !is_per_process(output->destination))
        return false;
    output_close(output);
    open_file(output, false);
    if (!output->is_open)
        log_line("Cannot write the %s file %s: %s", output->name, output->path, strerror(errno));
    return output->is_open;
}

void output_write(struct output *output, const char *bytes, size_t length)
{
    if (!output->is_open || write_quietly(output->descriptor.fd, bytes, length))
        return;
    if (output->path && !output->has_failed) {
        char *line = format_string("vigil: cannot write the %s file %s: %s\n", output->name, output->path,
                                   strerror(errno));
        write_quietly(STDERR_FILENO, line, strlen(line));
        free(line);
    }
    output->has_failed = true;
}
