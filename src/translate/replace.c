#include "translate/replace.h"

#include <stdlib.h>

#include "base/map.h"
#include "translate/cache.h"

#define HIDES_ORIGINAL (1UL << 63)

static struct map replacements, wrappers; /* by entry */

replacement *replacement_at(guest_addr entry)
{
    return (replacement *)map_get(&replacements, entry);
}

guest_addr wrapper_of(guest_addr entry)
{
    return map_get(&wrappers, entry) & ~HIDES_ORIGINAL;
}

bool wrapper_hides_original(guest_addr entry)
{
    return map_get(&wrappers, entry) & HIDES_ORIGINAL;
}

bool is_replaced(guest_addr entry)
{
    return replacement_at(entry) || wrapper_of(entry);
}

static void redirect(struct map *map, guest_addr entry, uint64_t to)
{
    cache_lock();
    map_put(map, entry, to);
    blocks_invalidate(entry, 1);
    cache_unlock();
}

void translate_replace(guest_addr entry, replacement *function)
{
    redirect(&replacements, entry, (uint64_t)function);
}

void translate_wrap(guest_addr entry, guest_addr wrapper, bool hide_original)
{
    redirect(&wrappers, entry, wrapper | (hide_original ? HIDES_ORIGINAL : 0));
}

static void forget(struct map *map, guest_addr start, size_t length)
{
    ARRAY(guest_addr) entries = {0};
    for (size_t i = 0; i < map->capacity; i++) {
        struct map_slot slot = map->slots[i];
        if (slot.key &&
            (slot.key - start < length || (map == &wrappers && wrapper_of(slot.key) - start < length)))
            ARRAY_PUSH(&entries, slot.key);
    }
    for (size_t i = 0; i < entries.count; i++) {
        map_remove(map, entries.items[i]);
        blocks_invalidate(entries.items[i], 1);
    }
    free(entries.items);
}

void translate_forget_replacements(guest_addr start, size_t length)
{
    cache_lock();
    forget(&replacements, start, length);
    forget(&wrappers, start, length);
    cache_unlock();
}
