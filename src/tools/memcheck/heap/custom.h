/* The blocks and pools that a guest's own allocator declares through client requests. The functions that
 * change them paint the shadow and report misuse. Any thread may call, holding no lock. */
#pragma once

#include "base/util.h"
#include "tools/heap/block.h"

void custom_allocate(guest_addr start, size_t size, size_t red_zone, bool is_zeroed);
void custom_resize(guest_addr start, size_t old_size, size_t new_size, size_t red_zone);
void custom_free(guest_addr start, size_t red_zone);
/* For a block that the guest hands to free or delete: ends it. False if there is none at `start`. */
bool custom_free_mismatched(guest_addr start);

enum pool_flag { POOL_AUTO_FREE = 1, POOL_METAPOOL = 2 };

/* A pool is known by its anchor address. */
void pool_create(guest_addr anchor, size_t red_zone, bool is_zeroed, unsigned flags);
void pool_destroy(guest_addr anchor);
void pool_move(guest_addr anchor, guest_addr new_anchor);
bool pool_exists(guest_addr anchor);
void pool_allocate(guest_addr anchor, guest_addr start, size_t size);
void pool_free(guest_addr anchor, guest_addr start);
void pool_trim(guest_addr anchor, guest_addr start, size_t size);
void pool_change(guest_addr anchor, guest_addr start, guest_addr new_start, size_t new_size);

struct custom_sighting {
    guest_addr start;
    struct block block;
    bool in_pool;
    size_t distance; /* 0 inside the block */
};

/* The block that holds the address, or the nearest whose red zone does. */
bool custom_live_block_near(guest_addr address, struct custom_sighting *found);
bool custom_freed_block_near(guest_addr address, struct custom_sighting *found);

/* Visits the live blocks, in no order. Other threads must be stopped. */
void custom_for_each_block(bool pools_too, block_visitor *visit, void *context);
