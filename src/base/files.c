#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/text.h"
#include "base/util.h"

static char directory[PATH_MAX];

__attribute__((constructor)) static void note_start_directory(void)
{
    if (!getcwd(directory, sizeof directory))
        directory[0] = '.';
}

const char *start_directory(void)
{
    return directory;
}

char *absolute_path(const char *path)
{
    return *path == '/' ? copy_string(path) : format_string("%s/%s", directory, path);
}

static char *from_utf16(struct text *text)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return NULL;
    size_t left = text->length, room = 2 * left;
    char *converted = allocate(room + 1), *from = text->chars, *to = converted;
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    if (!left)
        return converted;
    free(converted);
    return NULL;
}

char *read_text_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct text text = {0};
    text_add(&text, "");
    char chunk[16384];
    ssize_t length;
    bool is_utf16 = false, is_binary = false;
    while (!is_binary && (length = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) > 0) {
        text_add_bytes(&text, chunk, length);
        is_utf16 = starts_with(text.chars, "\xff\xfe") || starts_with(text.chars, "\xfe\xff");
        is_binary = !is_utf16 && memchr(chunk, '\0', length);
    }
    int cause = length < 0 ? errno : EILSEQ;
    close(fd);
    if (length == 0 && !is_utf16)
        return text.chars;
    char *converted = length == 0 ? from_utf16(&text) : NULL;
    text_free(&text);
    errno = cause;
    return converted;
}

struct reading {
    const char *path;
    char *text;
    int cause;
};

static void read_job(void *argument)
{
    struct reading *reading = argument;
    reading->text = read_text_file(reading->path);
    reading->cause = errno;
}

char *read_text_file_apart(const char *path)
{
    struct reading reading = {path, NULL, EAGAIN};
    descriptors_run_apart(read_job, &reading);
    errno = reading.cause;
    return reading.text;
}

/* Takes back the signal that a failed write raised. */
static void discard_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigtimedwait(&set, NULL, &(struct timespec){0});
}

bool write_quietly(int fd, const char *bytes, size_t length)
{
    uint64_t mask = block_all_signals();
    while (length) {
        ssize_t written = write(fd, bytes, length);
        if (written > 0) {
            bytes += written;
            length -= written;
        } else if (written < 0 && errno == EAGAIN) {
            /* The guest shares the open file, and made it non-blocking. */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (written == 0 || errno != EINTR) {
            break;
        }
    }
    int cause = errno;
    if (length && (cause == EPIPE || cause == EFBIG))
        discard_signal(cause == EPIPE ? SIGPIPE : SIGXFSZ);
    restore_signals(mask);
    errno = cause;
    return !length;
}

struct writing {
    const char *path, *bytes;
    size_t length;
    bool appends;
    int cause;
};

static void write_job(void *argument)
{
    struct writing *writing = argument;
    int fd = open(writing->path,
                  O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC | (writing->appends ? O_APPEND : O_TRUNC), 0666);
    writing->cause = fd >= 0 && write_quietly(fd, writing->bytes, writing->length) ? 0 : errno;
    if (fd >= 0 && close(fd) != 0 && !writing->cause)
        writing->cause = errno;
}

static bool write_apart(struct writing writing)
{
    if (!descriptors_run_apart(write_job, &writing))
        write_job(&writing);
    errno = writing.cause;
    return !writing.cause;
}

bool write_file_apart(const char *path, const char *bytes, size_t length)
{
    return write_apart((struct writing){path, bytes, length, .appends = false});
}

bool append_file_apart(const char *path, const char *bytes, size_t length)
{
    return write_apart((struct writing){path, bytes, length, .appends = true});
}
