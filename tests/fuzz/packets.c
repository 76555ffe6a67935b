#include "gdb/packets.h"

#include <stdlib.h>
#include <string.h>

#include "harness.h"

static void parse(const char *path, int fd)
{
    static struct packet_reader reader, again;
    static char bytes[3 * PACKET_BYTES];
    (void)path;
    reader.state = BETWEEN_PACKETS;
    for (ssize_t i = 0, length = read(fd, bytes, sizeof bytes); i < length; i++) {
        if (packet_feed(&reader, bytes[i]) != PACKET_READY)
            continue;
        /* What is framed again reads the same. */
        struct text framed = {0};
        enum packet_event event = PACKET_INCOMPLETE;
        packet_frame(&framed, reader.payload, reader.length);
        for (size_t at = 0; at < framed.length; at++)
            event = packet_feed(&again, framed.chars[at]);
        if (event != PACKET_READY || again.length != reader.length ||
            memcmp(again.payload, reader.payload, reader.length) != 0)
            abort();
        text_free(&framed);
        uint64_t number;
        hex_take(&(const char *){reader.payload}, &number);
        hex_decode(reader.payload, reader.payload, reader.length);
    }
}
