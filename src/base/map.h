/* A hash map from a non-zero 64-bit key to a non-zero 64-bit value. Zero-initialise it. Not locked. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_slot {
    uint64_t key, value;
};

struct map {
    struct map_slot *slots; /* `capacity` of them; a key of 0 marks a free one */
    size_t count, capacity;
};

static inline uint64_t hash_word(uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)word * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* 0 if the key is absent. */
uint64_t map_get(const struct map *map, uint64_t key);
void map_put(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);
/* Empties the map and frees its memory. */
void map_clear(struct map *map);
