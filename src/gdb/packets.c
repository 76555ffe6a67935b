#include "gdb/packets.h"

#include <string.h>

enum { CONTROL_C = 3, ESCAPE = '}', ESCAPE_BITS = 0x20 };

static void store(struct packet_reader *reader, uint8_t byte)
{
    if (reader->length < PACKET_BYTES)
        reader->payload[reader->length] = (char)byte;
    reader->length += reader->length <= PACKET_BYTES;
}

static enum packet_event finish(struct packet_reader *reader)
{
    uint8_t sum;
    if (!hex_decode(&sum, reader->checksum, 1) || sum != reader->sum)
        return PACKET_DAMAGED;
    if (reader->length > PACKET_BYTES)
        return PACKET_TOO_LONG;
    reader->payload[reader->length] = '\0';
    return PACKET_READY;
}

enum packet_event packet_feed(struct packet_reader *reader, uint8_t byte)
{
    if (byte == '$') {
        reader->state = IN_PAYLOAD;
        reader->length = reader->sum = 0;
        return PACKET_INCOMPLETE;
    }
    switch (reader->state) {
    case BETWEEN_PACKETS:
        return byte == CONTROL_C ? PACKET_INTERRUPT : PACKET_INCOMPLETE;
    case IN_PAYLOAD:
        reader->state = byte == '#' ? AT_CHECKSUM : byte == ESCAPE ? IN_ESCAPE : IN_PAYLOAD;
        reader->sum += byte == '#' ? 0 : byte;
        if (reader->state == IN_PAYLOAD)
            store(reader, byte);
        break;
    case IN_ESCAPE:
        reader->state = IN_PAYLOAD;
        reader->sum += byte;
        store(reader, byte ^ ESCAPE_BITS);
        break;
    case AT_CHECKSUM:
        reader->state = IN_CHECKSUM;
        reader->checksum[0] = (char)byte;
        break;
    case IN_CHECKSUM:
        reader->state = BETWEEN_PACKETS;
        reader->checksum[1] = (char)byte;
        return finish(reader);
    }
    return PACKET_INCOMPLETE;
}

void packet_frame(struct text *out, const char *payload, size_t length)
{
    text_add(out, "$");
    size_t start = out->length;
    for (const char *at = payload; length--; at++) {
        if (*at && strchr("$#}*", *at))
            text_add_bytes(out, (char[]){ESCAPE, (char)(*at ^ ESCAPE_BITS)}, 2);
        else
            text_add_bytes(out, at, 1);
    }
    uint8_t sum = 0;
    while (start < out->length)
        sum += out->chars[start++];
    text_format(out, "#%02x", sum);
}

void hex_encode(struct text *out, const void *bytes, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    for (const uint8_t *at = bytes; length--; at++)
        text_add_bytes(out, (char[]){digits[*at >> 4], digits[*at & 15]}, 2);
}

static int digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    digit |= 'a' - 'A';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

bool hex_decode(void *bytes, const char *hex, size_t length)
{
    for (uint8_t *to = bytes; length--; hex += 2) {
        if (digit_value(hex[0]) < 0 || digit_value(hex[1]) < 0)
            return false;
        *to++ = digit_value(hex[0]) * 16 + digit_value(hex[1]);
    }
    return true;
}

bool hex_take(const char **at, uint64_t *number)
{
    const char *start = *at;
    for (*number = 0; digit_value(**at) >= 0; ++*at) {
        if (*number >> 60)
            return false;
        *number = *number * 16 + digit_value(**at);
    }
    return *at > start;
}
