/* How vigil-ctl finds and reaches an engine, which has no thread, file or socket waiting for it.
 *
 * An engine shows itself by a mapping named "MARKER pid tool prefix". vigil-ctl listens on an abstract
 * socket, and *rings*: it sends a signal that carries the socket's number. The engine connects, and each side
 * checks who the other is. The engine's first byte says whether it accepts; then comes gdb's remote protocol.
 */
#pragma once

#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define MARKER "vigil-server"

/* The engine never really blocks this signal. */
enum { BELL_SIGNAL = SIGFPE, BELL_CODE = -0x7668 };

/* The low bits of the number that a ring carries. */
enum bell {
    BELL_COMMANDS = 1,
    BELL_DEBUGGER,
    BELL_LOOK, /* the attached debugger has sent something, or is gone */
    BELL_MASK = 3,
};

enum { CHANNEL_ACCEPTED = '+', CHANNEL_BUSY = '-' };

/* The answer to qSupported: PACKET_BYTES, and each row of documents.c. vigil-ctl gives it too, before there
 * is an engine. */
#define CHANNEL_FEATURES                                                                                     \
    "PacketSize=4000;QStartNoAckMode+;QPassSignals+;swbreak+;hwbreak+;qXfer:features:read+;qXfer:auxv:read+" \
    ";"                                                                                                      \
    "qXfer:exec-file:read+;qXfer:threads:read+;qXfer:libraries-svr4:read+;qXfer:siginfo:read+"

/* Returns the address's length. */
static inline socklen_t channel_address(struct sockaddr_un *address, uint64_t number)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return offsetof(struct sockaddr_un, sun_path) + 1 +
           snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "vigil-ctl-%016lx", number);
}
