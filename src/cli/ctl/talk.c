#include "cli/ctl/talk.h"

#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/ctl/targets.h"

static bool write_all(int fd, const char *bytes, size_t length)
{
    for (ssize_t written; length; bytes += written, length -= written)
        if ((written = write(fd, bytes, length)) < 0)
            return false;
    return true;
}

void packet_send(int fd, const char *payload)
{
    struct text packet = {0};
    packet_frame(&packet, payload, strlen(payload));
    write_all(fd, packet.chars, packet.length);
    text_free(&packet);
}

bool packet_await(int fd, struct packet_reader *reader)
{
    for (uint8_t byte; read(fd, &byte, 1) == 1;)
        if (packet_feed(reader, byte) == PACKET_READY)
            return true;
    return false;
}

bool target_ask(int socket, const char *command, long seconds, struct text *answer)
{
    static struct packet_reader reader;
    struct text payload = {0};
    text_add(&payload, "qRcmd,");
    hex_encode(&payload, command, strlen(command));
    if (payload.length > PACKET_BYTES)
        refuse("the command is too long");
    packet_send(socket, payload.chars);
    text_free(&payload);
    for (;;) {
        uint8_t bytes[PACKET_BYTES];
        if (!is_readable(socket, seconds ? seconds * 1000 : -1))
            refuse("`%s` has not finished in %ld seconds", command, seconds);
        ssize_t length = read(socket, bytes, sizeof bytes);
        if (length <= 0 && starts_with(command, "v.k"))
            return true;
        if (length <= 0)
            refuse("the process ended during `%s`", command);
        for (ssize_t i = 0; i < length; i++) {
            if (packet_feed(&reader, bytes[i]) != PACKET_READY)
                continue;
            if (reader.length % 2 == 0 || *reader.payload != 'O')
                return !strcmp(reader.payload, "OK");
            if (hex_decode(reader.payload, reader.payload + 1, reader.length / 2))
                text_add_bytes(answer, reader.payload, reader.length / 2);
        }
    }
}

/* Returns how many bytes were carried; 0 if either end is closed. */
static size_t carry(int from, int to, char bytes[PACKET_BYTES])
{
    ssize_t length = read(from, bytes, PACKET_BYTES);
    return length > 0 && write_all(to, bytes, length) ? length : 0;
}

/* What the relay has overheard. */
struct conversation {
    struct packet_reader requests, replies;
    bool is_interrupting; /* gdb waits for the guest to stop */
    bool is_leaving;      /* the last request was to kill or to detach */
    bool is_over;
};

static bool carry_requests(int socket, struct conversation *heard)
{
    char bytes[PACKET_BYTES];
    size_t length = carry(STDIN_FILENO, socket, bytes);
    for (size_t i = 0; i < length; i++) {
        enum packet_event event = packet_feed(&heard->requests, bytes[i]);
        const char *request = heard->requests.payload;
        heard->is_interrupting |= event == PACKET_INTERRUPT;
        if (event == PACKET_READY)
            heard->is_leaving = *request == 'D' || *request == 'k' || starts_with(request, "vKill;");
    }
    return length;
}

static bool carry_replies(int socket, struct conversation *heard)
{
    char bytes[PACKET_BYTES];
    size_t length = carry(socket, STDOUT_FILENO, bytes);
    const char *reply = heard->replies.payload;
    heard->is_interrupting = false;
    for (size_t i = 0; i < length; i++)
        if (packet_feed(&heard->replies, bytes[i]) == PACKET_READY)
            heard->is_over |= *reply == 'W' || *reply == 'X' || (heard->is_leaving && !strcmp(reply, "OK"));
    return length;
}

bool target_relay(pid_t pid, int socket)
{
    struct conversation heard = {0};
    sigset_t endings, before;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, &before);
    struct pollfd inputs[] = {
        {STDIN_FILENO, POLLIN, 0}, {socket, POLLIN, 0}, {signalfd(-1, &endings, SFD_CLOEXEC), POLLIN, 0}};
    while (!inputs[2].revents) {
        if (poll(inputs, COUNT_OF(inputs), heard.is_interrupting ? RING_MILLISECONDS : -1) < 0)
            continue;
        /* The socket outlives the last reply for a while, and would swallow gdb's next request. */
        if (inputs[1].revents && (!carry_replies(socket, &heard) || heard.is_over))
            break;
        if (inputs[0].revents && !carry_requests(socket, &heard))
            break;
        if (heard.is_interrupting)
            target_ring(pid, BELL_LOOK);
    }
    close(socket);
    /* A guest that is running must learn that its debugger is gone. */
    if (!heard.is_over && !(inputs[1].revents & POLLHUP))
        target_ring(pid, BELL_LOOK);
    close(inputs[2].fd);
    if (!inputs[2].revents)
        sigprocmask(SIG_SETMASK, &before, NULL);
    return heard.is_over && !inputs[2].revents;
}
