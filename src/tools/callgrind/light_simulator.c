#include "base/options.h"
#include "tools/callgrind/simulator.h"

static void extend_instruction(void)
{
    instruction_extend(simulator.instruction);
}

LIGHT_INLINE uint64_t *extra_counters(void)
{
    const struct instruction *instruction = &instructions[simulator.instruction];
    if (UNLIKELY(!instruction->extra))
        call_from_light(extend_instruction);
    return &recorder.counters[instruction->extra];
}

LIGHT_INLINE void count(enum event event)
{
    extra_counters()[events.column[event]]++;
    recorder.clock[events.column[event]]++;
}

/* --- Caches --- */

/* Later than any use so far, and earlier than those that the current run has yet to make. */
LIGHT_INLINE uint64_t take_time(void)
{
    uint64_t now = simulator.time + 1;
    simulator.time = now + 1 + (uint64_t)MAX_RUN_LENGTH * TICKS_PER_INSTRUCTION;
    return now;
}

/* Moves the entry's line to its way's spare. */
LIGHT_INLINE void unlist(enum cache_level level, const struct line_use *entry)
{
    struct first_level *cache = &simulator.caches[level];
    size_t set = entry->line & geometries[level].set_mask, way = set * geometries[level].ways;
    while (cache->ways[way] != entry)
        way++;
    cache->spares[way] = *entry;
    cache->ways[way] = &cache->spares[way];
    cache->unlisted[set]++;
}

LIGHT_INLINE struct line_use **least_recent(struct line_use **way, unsigned count)
{
    struct line_use **oldest = way;
    uint64_t least = UINT64_MAX;
#pragma GCC unroll 4
    for (struct line_use **end = way + count; way < end; way++) {
        uint64_t time = (*way)->time;
        oldest = time < least ? way : oldest;
        least = MIN(time, least);
    }
    return oldest;
}

LIGHT_INLINE bool first_level_misses(enum cache_level level, uint64_t line)
{
    const struct geometry *geometry = &geometries[level];
    struct first_level *cache = &simulator.caches[level];
    struct line_use *entry = &cache->index[index_position(level, line)];
    bool missed = false;
    if (entry->line != line) {
        size_t set = line & geometry->set_mask, first = set * geometry->ways, way = first + geometry->ways;
        if (UNLIKELY(cache->unlisted[set]))
            for (way = first; way < first + geometry->ways && cache->spares[way].line != line;)
                way++;
        missed = way == first + geometry->ways;
        if (missed)
            way = least_recent(&cache->ways[first], geometry->ways) - cache->ways;
        if (UNLIKELY(cache->ways[way] == &cache->spares[way]))
            cache->unlisted[set]--;
        *cache->ways[way] = (struct line_use){0};
        if (UNLIKELY(entry->line))
            unlist(level, entry);
        cache->ways[way] = entry;
        entry->line = line;
    }
    entry->time = take_time();
    return missed;
}

LIGHT_INLINE bool line_misses(enum cache_level level, uint64_t line)
{
    if (level != CACHE_LL)
        return first_level_misses(level, line);
    const struct geometry *geometry = &geometries[level];
    uint64_t set = line & geometry->set_mask, wanted = line + 1, moving = last_level_tags[set];
    uint64_t *way = last_level_tags + geometry->set_mask + 1 + set * (geometry->ways - 1);
    last_level_tags[set] = wanted;
    for (uint64_t *end = way + geometry->ways - 1; moving && moving != wanted && way < end; way++) {
        uint64_t found = *way;
        *way = moving;
        moving = found;
    }
    return moving != wanted;
}

/* An access that straddles lines is one access, and misses once. */
LIGHT_INLINE bool misses(enum cache_level level, guest_addr address, unsigned size)
{
    uint64_t line = address >> geometries[level].line_shift;
    uint64_t last = (address + size - 1) >> geometries[level].line_shift;
    bool missed = false;
    do
        missed |= line_misses(level, line);
    while (UNLIKELY(line++ < last));
    return missed;
}

LIGHT_INLINE void simulate(enum cache_level level, enum event kind, guest_addr address, unsigned size)
{
    if (!misses(level, address, size))
        return;
    count(FIRST_LEVEL_FETCH_MISSES + kind);
    if (misses(CACHE_LL, address, size))
        count(LAST_LEVEL_FETCH_MISSES + kind);
}

void simulate_fetch(void)
{
    const struct instruction *instruction = &instructions[simulator.instruction];
    simulate(CACHE_I1, INSTRUCTIONS, code_ref_address(instruction->ref), instruction->length);
}

void simulate_data(void)
{
    simulate(CACHE_D1, simulator.access >> 16, simulator.address, (uint16_t)simulator.access);
}

/* --- Branches --- */

void simulate_branch(void)
{
    enum { ADDRESS_BITS = 7, STRONGLY_TAKEN = 3 };
    bool taken = simulator.taken;
    if (taken && options.collect_jumps)
        extra_counters()[events.count]++;
    struct predictors *predictors = simulator.predictors;
    if (!predictors)
        return;
    uint32_t low_bits = instructions[simulator.instruction].ref % (1 << ADDRESS_BITS);
    uint8_t *counter =
        &predictors->counters[(predictors->history << ADDRESS_BITS | low_bits) % PREDICTOR_COUNTERS];
    predictors->history = predictors->history << 1 | taken;
    bool predicted = *counter > STRONGLY_TAKEN / 2;
    *counter += taken ? *counter < STRONGLY_TAKEN : -(*counter > 0);
    if (predicted != taken)
        count(BRANCH_MISSES);
}

static void note_jump(void)
{
    recorder_note_jump(simulator.instruction, simulator.address);
}

void simulate_indirect(void)
{
    const struct instruction *instruction = &instructions[simulator.instruction];
    if (options.collect_jumps && instruction->jump == COMPUTED_JUMP)
        call_from_light(note_jump);
    if (!simulator.predictors)
        return;
    guest_addr *predicted = &simulator.predictors->targets[instruction->ref % PREDICTED_TARGETS];
    if (*predicted != simulator.address)
        count(INDIRECT_BRANCH_MISSES);
    *predicted = simulator.address;
}
