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

LIGHT_INLINE bool line_misses(enum cache_level level, uint64_t line)
{
    const struct geometry *geometry = &geometries[level];
    if (level == CACHE_D1)
        simulator.recent_data[line & geometry->recent_mask] = line;
    else if (level == CACHE_I1)
        simulator.recent_code[line & geometry->recent_mask] = recent_code_tag(line);
    uint64_t *way = simulator.tags[level] + (line & geometry->set_mask) * geometry->ways;
    uint64_t *end = way + geometry->ways, wanted = line + 1, moving = wanted;
    do {
        uint64_t found = *way;
        *way = moving;
        if (found == wanted)
            return false;
        moving = found;
    } while (++way < end);
    return true;
}

/* An access that straddles lines is one access, and misses once. */
LIGHT_INLINE bool misses(enum cache_level level, guest_addr address, unsigned size)
{
    uint64_t line = address >> geometries[level].line_shift;
    uint64_t last = (address + size - 1) >> geometries[level].line_shift;
    bool missed = line_misses(level, line);
    while (UNLIKELY(line < last))
        missed |= line_misses(level, ++line);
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
