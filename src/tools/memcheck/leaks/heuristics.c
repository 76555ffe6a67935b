#include "tools/memcheck/leaks/heuristics.h"

#include "linux/mappings.h"
#include "tools/memcheck/shadow.h"

enum { WORD = sizeof(uint64_t) };

static bool read_word(guest_addr address, uint64_t *word)
{
    return shadow_first_nonzero(address, WORD) == WORD && guest_read(word, address, WORD);
}

/* The characters of a reference-counted string follow its length, its capacity and the count. */
static bool is_string(guest_addr start, size_t size, guest_addr pointer)
{
    uint64_t length, capacity;
    return pointer == start + 3UL * WORD && read_word(start + WORD, &capacity) &&
           3UL * WORD + capacity + 1 == size && read_word(start, &length) && length <= capacity;
}

static bool has_length_prefix(guest_addr start, size_t size, guest_addr pointer)
{
    uint64_t length;
    return pointer == start + WORD && read_word(start, &length) && length == size - WORD;
}

static bool has_array_cookie(guest_addr start, size_t size, guest_addr pointer)
{
    uint64_t count;
    return pointer == start + WORD && read_word(start, &count) && count && (size - WORD) % count == 0;
}

static bool is_in_file(guest_addr address, int protection)
{
    struct mapping mapping;
    return mapping_at(address, &mapping) && mapping.kind == MAPPING_FILE && mapping.protection & protection;
}

/* Pure or deleted functions may leave zeroes at the start of a table. */
static bool holds_virtual_table(guest_addr address)
{
    enum { ENTRIES_TRIED = 20 };
    uint64_t table, entry = 0;
    if (!read_word(address, &table) || table % WORD || table >= ARENA_START || !is_in_file(table, PROT_READ))
        return false;
    for (size_t i = 0; i < ENTRIES_TRIED && !entry; i++)
        if (!guest_read(&entry, table + i * WORD, WORD))
            return false;
    return is_in_file(entry, PROT_EXEC);
}

static bool is_secondary_base(guest_addr start, size_t size, guest_addr pointer)
{
    return pointer % WORD == 0 && pointer + WORD <= start + size && holds_virtual_table(pointer) &&
           holds_virtual_table(start);
}

bool is_thread_storage_table(struct placed_block placed, guest_addr pointer)
{
    enum { ENTRY = 2 * WORD, HEADER_ENTRIES = 2, LEAST_ENTRIES = 14 };
    uint64_t count;
    return pointer == placed.start + ENTRY && placed.block->size >= (uint64_t)LEAST_ENTRIES * ENTRY &&
           read_word(placed.start, &count) && (count + HEADER_ENTRIES) * ENTRY == placed.block->size;
}

enum leak_heuristic heuristic_for(struct placed_block placed, guest_addr pointer)
{
    static bool (*const tests[HEURISTIC_COUNT])(guest_addr, size_t, guest_addr) = {
        [HEURISTIC_STDSTRING] = is_string,
        [HEURISTIC_LENGTH64] = has_length_prefix,
        [HEURISTIC_NEWARRAY] = has_array_cookie,
        [HEURISTIC_MULTIPLEINHERITANCE] = is_secondary_base,
    };
    enum leak_heuristic heuristic = 0;
    while (heuristic < HEURISTIC_COUNT && !(options.leak_check_heuristics >> heuristic & 1 &&
                                            tests[heuristic](placed.start, placed.block->size, pointer)))
        heuristic++;
    return heuristic;
}
