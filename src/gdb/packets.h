/* The framing of gdb's remote protocol, and the hexadecimal that its packets hold. */
#pragma once

#include "base/text.h"

enum { PACKET_BYTES = 0x4000 };

/* Zero-initialise it. */
struct packet_reader {
    enum { BETWEEN_PACKETS, IN_PAYLOAD, IN_ESCAPE, AT_CHECKSUM, IN_CHECKSUM } state;
    uint8_t sum;
    char checksum[2];
    size_t length;
    char payload[PACKET_BYTES + 1]; /* without escapes; a NUL follows it */
};

enum packet_event {
    PACKET_INCOMPLETE,
    PACKET_READY,
    PACKET_DAMAGED,
    PACKET_TOO_LONG,
    PACKET_INTERRUPT, /* the user pressed Ctrl-C */
};

enum packet_event packet_feed(struct packet_reader *reader, uint8_t byte);

/* Appends the payload as a packet. */
void packet_frame(struct text *out, const char *payload, size_t length);

void hex_encode(struct text *out, const void *bytes, size_t length);
/* False unless `hex` starts with 2 * `length` digits. The two may be one buffer. */
bool hex_decode(void *bytes, const char *hex, size_t length);
/* Takes a number off `*at`. False if there is none, or it is too large. */
bool hex_take(const char **at, uint64_t *number);
