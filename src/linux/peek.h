/* Reading the guest's data where it may be half made or gone. What cannot be read counts as 0. */
#pragma once

#include "linux/mappings.h"

static inline uint64_t peek(guest_addr address, size_t size)
{
    uint64_t value = 0;
    /* Most bad addresses come of a null pointer, and a fault is slow. */
    return address >= PAGE_BYTES && guest_read(&value, address, size) ? value : 0;
}

static inline uint8_t peek8(guest_addr address)
{
    return peek(address, sizeof(uint8_t));
}

static inline uint16_t peek16(guest_addr address)
{
    return peek(address, sizeof(uint16_t));
}

static inline uint32_t peek32(guest_addr address)
{
    return peek(address, sizeof(uint32_t));
}

static inline uint64_t peek64(guest_addr address)
{
    return peek(address, sizeof(uint64_t));
}
