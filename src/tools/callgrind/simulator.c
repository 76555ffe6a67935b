#include "tools/callgrind/simulator.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "base/options.h"

struct geometry geometries[CACHE_COUNT];
PER_THREAD struct simulator simulator;

uint64_t *last_level_tags;

static bool is_power_of_two(long value)
{
    return value > 0 && !(value & (value - 1));
}

/* The machine's own, with ways added until the sets are a power of two. `name` is that of its size. */
static struct cache_shape detect(int name)
{
    struct cache_shape shape = {sysconf(name), sysconf(name + 1), sysconf(name + 2)};
    if (shape.bytes <= 0 || !is_power_of_two(shape.line_bytes))
        return (struct cache_shape){0};
    shape.ways = shape.ways > 0 ? shape.ways : name > _SC_LEVEL1_DCACHE_SIZE ? 16 : 8;
    long sets = 1L << (63 - __builtin_clzl(MAX(shape.bytes / shape.line_bytes / shape.ways, 1)));
    shape.ways = shape.bytes / shape.line_bytes / sets;
    shape.bytes = sets * shape.ways * shape.line_bytes;
    return shape;
}

static struct cache_shape default_shape(enum cache_level level)
{
    static const int names[] = {_SC_LEVEL1_ICACHE_SIZE, _SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
    struct cache_shape shape = detect(names[level]);
    if (!shape.bytes && level == CACHE_LL)
        shape = detect(_SC_LEVEL2_CACHE_SIZE);
    if (!shape.bytes)
        shape =
            level == CACHE_LL ? (struct cache_shape){8 << 20, 16, 64} : (struct cache_shape){32 << 10, 8, 64};
    return shape;
}

static size_t line_count(enum cache_level level)
{
    return (geometries[level].set_mask + 1) * geometries[level].ways;
}

void simulator_init(void)
{
    enum { LEAST_LINE_BYTES = 16, LEAST_INDEX_BITS = 10, MOST_INDEX_BITS = 20 };
    static const char *const names[] = {"--I1", "--D1", "--LL"};
    if (!options.cache_sim)
        return;
    for (enum cache_level level = 0; level < CACHE_COUNT; level++) {
        struct cache_shape shape = options.caches[level].bytes ? options.caches[level] : default_shape(level);
        long sets = shape.bytes / shape.line_bytes / shape.ways;
        const char *problem = NULL;
        if (!is_power_of_two(shape.line_bytes) || shape.line_bytes < LEAST_LINE_BYTES)
            problem = "the line size must be a power of two, and at least 16";
        else if (!is_power_of_two(sets) || sets * shape.ways * shape.line_bytes != shape.bytes)
            problem = "size / associativity / line size must be a power of two";
        if (problem)
            fatal(1, "%s=%ld,%ld,%ld: %s", names[level], shape.bytes, shape.ways, shape.line_bytes, problem);
        geometries[level] = (struct geometry){
            __builtin_ctzl(shape.line_bytes), shape.ways, sets - 1,
            MIN(MAX(64 - __builtin_clzl(sets * shape.ways) + 2, LEAST_INDEX_BITS), MOST_INDEX_BITS)};
    }
    last_level_tags =
        reserve_pages(0, line_count(CACHE_LL) * sizeof *last_level_tags, PROT_READ | PROT_WRITE);
}

void simulator_start(void)
{
    if (options.branch_sim)
        simulator.predictors = allocate(sizeof *simulator.predictors);
    simulator_reset(false);
}

static void discard(struct first_level *cache)
{
    free(cache->index);
    free(cache->ways);
    free(cache->spares);
    free(cache->unlisted);
}

void simulator_end(void)
{
    free(simulator.predictors);
    discard(&simulator.caches[CACHE_I1]);
    discard(&simulator.caches[CACHE_D1]);
}

static struct first_level empty_cache(enum cache_level level)
{
    const struct geometry *geometry = &geometries[level];
    struct first_level cache = {
        .index = allocate(sizeof *cache.index << geometry->index_bits),
        .ways = allocate(line_count(level) * sizeof *cache.ways),
        .spares = allocate(line_count(level) * sizeof *cache.spares),
        .unlisted = allocate((geometry->set_mask + 1) * sizeof *cache.unlisted),
    };
    for (size_t i = 0; i < line_count(level); i++) {
        cache.ways[i] = &cache.spares[i];
        cache.unlisted[i / geometry->ways]++;
    }
    return cache;
}

void simulator_reset(bool shared_too)
{
    if (!options.cache_sim)
        return;
    for (enum cache_level level = 0; level < CACHE_LL; level++) {
        discard(&simulator.caches[level]);
        simulator.caches[level] = empty_cache(level);
    }
    if (shared_too)
        madvise(last_level_tags, line_count(CACHE_LL) * sizeof *last_level_tags, MADV_DONTNEED);
}

void simulator_describe(struct text *out, enum cache_level level)
{
    const struct geometry *geometry = &geometries[level];
    if (!options.cache_sim)
        return;
    text_format(out, "%lu B, %u B, ", (geometry->set_mask + 1) * geometry->ways << geometry->line_shift,
                1U << geometry->line_shift);
    if (geometry->ways == 1)
        text_add(out, "direct-mapped");
    else
        text_format(out, "%u-way associative", geometry->ways);
}
