#include "gdb/connection.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/options.h"
#include "gdb/channel.h"
#include "linux/raw.h"
#include "translate/translate.h"

enum { SEND_TIMEOUT_SECONDS = 10, LONGEST_MARKER = 249 };

DEFINE_LOCK(send_lock, RANK_LEAF)
static void *marker = MAP_FAILED;

void marker_hide(void)
{
    if (marker != MAP_FAILED)
        munmap(marker, PAGE_BYTES);
    marker = MAP_FAILED;
}

void marker_show(void)
{
    char name[LONGEST_MARKER + 1];
    (void)snprintf(name, sizeof name, MARKER " %d %s %s", getpid(), options.tool,
                   options.vgdb_prefix ? options.vgdb_prefix : "");
    marker_hide();
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0)
        return;
    marker = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE, fd, 0);
    close(fd);
}

/* Root, or the one user whose rights the process has or can take up. */
static bool is_owner(int socket)
{
    struct ucred peer;
    uid_t real, effective, saved;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           getresuid(&real, &effective, &saved) == 0 &&
           (peer.uid == 0 || (peer.uid == real && peer.uid == effective && peer.uid == saved));
}

struct connection *connection_open(uint64_t number, bool is_busy)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return NULL;
    struct sockaddr_un address;
    socklen_t length = channel_address(&address, number);
    struct connection *connection = allocate(sizeof *connection);
    char greeting = is_busy ? CHANNEL_BUSY : CHANNEL_ACCEPTED;
    bool is_open = connect(fd, (struct sockaddr *)&address, length) == 0 && is_owner(fd) &&
                   send(fd, &greeting, 1, MSG_NOSIGNAL) == 1 && !is_busy &&
                   descriptor_keep(&connection->socket, fd);
    close(fd);
    if (is_open)
        return connection;
    free(connection);
    return NULL;
}

void connection_close(struct connection *connection)
{
    descriptor_close(&connection->socket);
    free(connection);
}

static void send_bytes(struct connection *connection, const char *bytes, size_t length)
{
    lock_take(&send_lock);
    while (length && !connection->is_broken) {
        struct pollfd room = {connection->socket.fd, POLLOUT, 0};
        ssize_t sent = send(room.fd, bytes, length, MSG_NOSIGNAL);
        if (sent >= 0) {
            bytes += sent;
            length -= sent;
        } else if (errno != EAGAIN || poll(&room, 1, SEND_TIMEOUT_SECONDS * 1000) == 0) {
            connection->is_broken = true;
        }
    }
    lock_release(&send_lock);
}

void connection_send(struct connection *connection, const char *payload, size_t length)
{
    struct text packet = {0};
    packet_frame(&packet, payload, length);
    send_bytes(connection, packet.chars, packet.length);
    text_free(&packet);
}

void connection_print(struct connection *connection, const char *text, size_t length)
{
    for (size_t piece; length; text += piece, length -= piece) {
        struct text payload = {0};
        piece = MIN(length, PACKET_BYTES / 4);
        text_add(&payload, "O");
        hex_encode(&payload, text, piece);
        connection_send(connection, payload.chars, payload.length);
        text_free(&payload);
    }
}

/* False if no byte is to be had without waiting. */
static bool refill(struct connection *connection)
{
    if (connection->taken < connection->received)
        return true;
    ssize_t length = recv(connection->socket.fd, connection->bytes, sizeof connection->bytes, 0);
    connection->is_broken |= length == 0 || (length < 0 && errno != EAGAIN);
    connection->taken = 0;
    connection->received = MAX(length, 0);
    return length > 0;
}

static bool take_packet(struct connection *connection)
{
    while (refill(connection)) {
        enum packet_event event = packet_feed(&connection->reader, connection->bytes[connection->taken++]);
        if (event == PACKET_INCOMPLETE || event == PACKET_INTERRUPT)
            continue;
        if (!connection->skips_acknowledgements)
            send_bytes(connection, event == PACKET_DAMAGED ? "-" : "+", 1);
        if (event == PACKET_READY)
            return true;
        if (event == PACKET_TOO_LONG || connection->skips_acknowledgements)
            connection_send(connection, "E01", 3);
    }
    return false;
}

enum reception connection_receive(struct connection *connection, int milliseconds)
{
    for (;;) {
        if (connection && take_packet(connection))
            return RECEIVED;
        if (connection && connection->is_broken)
            return CLOSED;
        struct pollfd input = {connection ? connection->socket.fd : -1, POLLIN, 0};
        long ready =
            kernel_cancellable(&vcpu.interrupted, SYS_poll, (uint64_t[6]){(uint64_t)&input, 1, milliseconds});
        if (ready <= 0)
            return ready ? INTERRUPTED : TIMED_OUT;
    }
}

bool connection_has_input(struct connection *connection)
{
    while (refill(connection) && connection->bytes[connection->taken] == '+')
        connection->taken++;
    return connection->taken < connection->received || connection->is_broken;
}
