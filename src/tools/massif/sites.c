#include "tools/massif/sites.h"

#include <string.h>
#include <sys/mman.h>

#include "base/map.h"
#include "base/options.h"
#include "base/text.h"

#define IGNORED UINT32_MAX

struct site *sites;
site_list all_sites;
static struct map by_hash; /* sites with equal hashes take the keys that follow */

void sites_init(void)
{
    /* A replaced function, and up to two of the guest's own operators new. */
    enum { BUILT_IN_FUNCTIONS = 3 };
    sites = reserve_pages(0, MAX_TRACES * sizeof *sites, PROT_READ | PROT_WRITE);
    options.num_callers = options.depth + BUILT_IN_FUNCTIONS + 2 * (long)options.alloc_fn.count;
}

static bool is_listed(const struct frame *frame, const string_list *names)
{
    for (size_t i = 0; frame->function && frame->linkage_name && i < names->count; i++)
        if (!strcmp(names->items[i], frame->function) || !strcmp(names->items[i], frame->linkage_name))
            return true;
    return false;
}

static bool is_allocation_function(const struct frame *frame)
{
    const char *name = frame->linkage_name ? frame->linkage_name : "";
    return frame->is_replaced || starts_with(name, "_Znwm") || starts_with(name, "_Znam") ||
           starts_with(name, "operator new") || is_listed(frame, &options.alloc_fn);
}

/* Nearly every program allocates from within these, whose debug information is slow to unpack. */
static bool is_inside_c_library(code_ref ref)
{
    guest_addr pc = code_ref_address(ref);
    struct object *object = symbols_object_at(pc);
    const char *soname = object ? object_soname(object) : "";
    return (starts_with(soname, "libc.so") || starts_with(soname, "ld-linux")) &&
           symbols_function_at(object, pc).start != pc;
}

/* Passes over the allocation functions, but keeps the outermost frame. False if it stops at an ignored one.
 */
static bool find_start(struct site *site, const code_ref *refs, size_t count)
{
    for (;; site->first_frame++) {
        if (!options.alloc_fn.count && !options.ignore_fn.count && site->first_frame &&
            is_inside_c_library(refs[site->first_frame]))
            return true;
        size_t inlined;
        const struct frame *frames = symbols_describe(refs[site->first_frame], &inlined);
        bool is_last = site->first_frame + 1UL == count;
        /* What is inlined into an allocation function is part of it. */
        size_t first = inlined;
        while (first && !is_allocation_function(&frames[first - 1]))
            first--;
        if (first < inlined || is_last) {
            site->first_inlined = MIN(first, inlined - 1);
            return !is_listed(&frames[site->first_inlined], &options.ignore_fn);
        }
    }
}

static trace_id first_with_same_frames(trace_id trace)
{
    const code_ref *refs = site_frames(trace);
    size_t depth = sites[trace].depth;
    uint64_t hash = depth;
    for (size_t i = 0; i < depth; i++)
        hash = hash_word(hash ^ refs[i]);
    trace_id other;
    for (hash |= 1; (other = map_get(&by_hash, hash)); hash += 2)
        if (sites[other].depth == depth && !memcmp(site_frames(other), refs, depth * sizeof *refs))
            return other;
    map_put(&by_hash, hash, trace);
    ARRAY_PUSH(&all_sites, trace);
    return trace;
}

trace_id site_find(trace_id trace)
{
    struct site *site = &sites[trace];
    if (!site->same_as) {
        size_t count;
        const code_ref *refs = trace_frames(trace, &count);
        bool is_counted = find_start(site, refs, count);
        site->depth = MIN(count - site->first_frame, (size_t)options.depth);
        site->same_as = is_counted ? first_with_same_frames(trace) : IGNORED;
    }
    return site->same_as == IGNORED ? 0 : site->same_as;
}
