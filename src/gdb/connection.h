/* The engine's end of the channel that channel.h describes. */
#pragma once

#include "base/descriptors.h"
#include "gdb/packets.h"

struct connection {
    struct descriptor socket;
    bool is_broken, skips_acknowledgements;
    size_t taken, received;
    uint8_t bytes[4096];
    struct packet_reader reader;
};

/* Makes the process known to vigil-ctl, under its present id; or unknown. */
void marker_show(void);
void marker_hide(void);

/* Answers a ring. NULL if nobody listens, the listener is another user, or `is_busy`, which it is told. The
 * other threads must be stopped. */
struct connection *connection_open(uint64_t number, bool is_busy);
void connection_close(struct connection *connection);

enum reception { RECEIVED, INTERRUPTED, TIMED_OUT, CLOSED };

/* Waits for a whole packet, which is then in `reader`, and answers bad ones itself. vcpu.interrupted ends the
 * wait. With no connection it only waits. A negative time is for ever. */
enum reception connection_receive(struct connection *connection, int milliseconds);
/* Whether more than an acknowledgement has come, or the other end is closed. */
bool connection_has_input(struct connection *connection);

/* Any thread may send, holding no lock of RANK_LEAF. A peer that does not read is given up. */
void connection_send(struct connection *connection, const char *payload, size_t length);
/* Sends text for the user to read. */
void connection_print(struct connection *connection, const char *text, size_t length);
