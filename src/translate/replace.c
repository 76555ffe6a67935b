#include "translate/replace.h"

#include <stdlib.h>

#include "base/map.h"
#include "translate/cache.h"

#define HIDES_ORIGINAL (1UL << 63)

static struct map replacements, wrappers, bypasses, watchers; /* by entry */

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

guest_addr bypass_to(guest_addr stub)
{
    return map_get(&bypasses, stub);
}

void (*watcher_at(guest_addr pc))(void)
{
    return (void (*)(void))map_get(&watchers, pc);
}

bool is_replaced(guest_addr entry)
{
    return replacement_at(entry) || wrapper_of(entry) || bypass_to(entry) || watcher_at(entry);
}

static void redirect(struct map *map, guest_addr entry, uint64_t to)
{
    cache_lock();
    if (map != &watchers || map_get(map, entry) != to) {
        if (to)
            map_put(map, entry, to);
        else
            map_remove(map, entry);
        blocks_invalidate(entry, 1);
    }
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

void translate_bypass(guest_addr stub, guest_addr entry)
{
    redirect(&bypasses, stub, entry);
}

void translate_watch(guest_addr pc, void (*watcher)(void))
{
    redirect(&watchers, pc, (uint64_t)watcher);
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
    forget(&watchers, start, length);
    cache_unlock();
}
