/* The rules of fnsave, fxsave, xsave and their opposites. A register's shadow travels in the shadow of its
 * place in the image. Lazy binding saves and restores around each first call, so the defined case is kept
 * short. */
#include <cpuid.h>
#include <string.h>

#include "linux/mappings.h"
#include "tools/memcheck/x86/machine.h"

enum component {
    STATE_X87,
    STATE_SSE,
    STATE_AVX,
    STATE_MASKS = 5,
    STATE_UPPER_256,
    STATE_HIGH_16,
    STATE_COUNT = 32
};

enum {
    STATUS_AT = 2,
    MXCSR_AT = 24,
    X87_AT = 32,
    SSE_AT = 160,
    HEADER_AT = 512,
    EXTENDED_AT = 576,
    /* In the image of fnsave. */
    OLD_STATUS_AT = 4,
};

/* The part of which vector registers each component holds. */
static const struct {
    uint8_t first, offset, size;
} vector_parts[] = {
    [STATE_SSE] = {0, 0, 16},
    [STATE_AVX] = {0, 16, 16},
    [STATE_UPPER_256] = {0, 32, 32},
    [STATE_HIGH_16] = {16, 0, 64},
};

struct extent {
    uint32_t size, offset;
    bool aligned; /* to 64 bytes, in a compact image */
};

static struct extent standard_extent(enum component component)
{
    static _Atomic uint64_t learned[STATE_COUNT]; /* CPUID is slow under a hypervisor */
    if (component <= STATE_AVX)
        return (struct extent){component == STATE_X87 ? SSE_AT : 256,
                               component == STATE_X87   ? 0
                               : component == STATE_SSE ? SSE_AT
                                                        : EXTENDED_AT,
                               false};
    if (!learned[component]) {
        uint32_t size, offset, traits, unused;
        __cpuid_count(0xd, component, size, offset, traits, unused);
        learned[component] = size | (uint64_t)offset << 24 | (uint64_t)(traits >> 1 & 1) << 48;
    }
    uint64_t packed = learned[component];
    return (struct extent){packed & ones(3), packed >> 24 & ones(3), packed >> 48};
}

/* `layout` lists the components of a compact image, or is 0. */
static struct extent extent_of(enum component component, uint32_t layout)
{
    struct extent extent = standard_extent(component);
    if (!layout || component < STATE_AVX)
        return extent;
    uint32_t at = EXTENDED_AT;
    for (unsigned earlier = STATE_AVX; earlier < component; earlier++) {
        if (layout >> earlier & 1) {
            struct extent other = standard_extent(earlier);
            at = align_up(at, other.aligned ? 64 : 1) + other.size;
        }
    }
    extent.offset = align_up(at, extent.aligned ? 64 : 1);
    return extent;
}

static uint32_t requested_components(struct step *step)
{
    if (step->plan->row.operation == OP_LEGACY_IMAGE)
        return 1 << STATE_X87 | 1 << STATE_SSE;
    check_pointer(step, RAX, cpu_xsave_features);
    return step->cpu->gpr[RAX] & cpu_xsave_features;
}

/* Reports the first bad word only. True if the range is accessible. */
static bool check_image(struct step *step, guest_addr start, size_t size, bool is_write)
{
    size_t good = shadow_first_inaccessible(start, size);
    if (good < size)
        report_access(step, start + align_down(good, 8), 8, is_write);
    return good == size;
}

/* --- Saving. --- */

static bool define_image(struct step *step, guest_addr start, size_t size)
{
    bool accessible = check_image(step, start, size, true);
    shadow_define_accessible(start, size);
    return accessible;
}

static void save_x87(struct step *step, guest_addr status, guest_addr registers, unsigned stride)
{
    struct register_shadow *shadow = step->shadow;
    if (!shadow->x87_tracked)
        return;
    shadow_store(status, 2, (const uint8_t *)&shadow->x87_conditions, shadow->x87_conditions_origin);
    for (unsigned i = 0, top = x87_top(); i < 8; i++)
        shadow_store(registers + i * stride, X87_BYTES, shadow->x87[(top + i) % 8],
                     shadow->x87_origin[(top + i) % 8]);
}

static void save_component(struct step *step, enum component component, guest_addr start)
{
    const struct register_shadow *shadow = step->shadow;
    if (component == STATE_X87)
        save_x87(step, start + STATUS_AT, start + X87_AT, 16);
    for (int reg = 0; component == STATE_MASKS && reg < MASK_COUNT; reg++)
        shadow_store(start + 8 * reg, 8, (const uint8_t *)&shadow->mask[reg], shadow->mask_origin[reg]);
    if (component >= COUNT_OF(vector_parts) || !vector_parts[component].size)
        return;
    unsigned offset = vector_parts[component].offset, size = vector_parts[component].size;
    for (int i = 0; i < 16; i++) {
        int reg = vector_parts[component].first + i;
        uint64_t tracked[2];
        memcpy(tracked, shadow->lane_tracked[reg], sizeof tracked);
        union wide undefined;
        step->origin = 0;
        if ((tracked[0] | tracked[1]) && get_vector(step, reg, offset, size, &undefined))
            shadow_store(start + i * size, size, undefined.bytes + offset, step->origin);
    }
}

void rule_save_state(struct step *step)
{
    enum operation image = step->plan->row.operation;
    guest_addr start = step->address;
    if (image == OP_X87_IMAGE) {
        size_t size = step->plan->effects.memory_bytes;
        define_image(step, start, size);
        save_x87(step, start + OLD_STATUS_AT, start + size - 8 * X87_BYTES, X87_BYTES);
        memset(step->shadow->x87, 0, sizeof step->shadow->x87);
        step->shadow->x87_conditions = step->shadow->x87_tracked = 0;
        return;
    }
    uint32_t components = requested_components(step);
    bool accessible = true;
    if (image != OP_LEGACY_IMAGE)
        accessible = define_image(step, start + HEADER_AT, image == OP_COMPACT_IMAGE ? 16 : 8);
    if (accessible && components & (1 << STATE_SSE | 1 << STATE_AVX))
        accessible = define_image(step, start + MXCSR_AT, 8);
    for (uint32_t rest = components; rest && accessible; rest &= rest - 1) {
        enum component component = __builtin_ctz(rest);
        struct extent extent = extent_of(component, image == OP_COMPACT_IMAGE ? components : 0);
        accessible = define_image(step, start + extent.offset, extent.size);
        save_component(step, component, start + extent.offset);
    }
}

/* --- Restoring. A start of 0 stands for bytes that are all defined. --- */

static void fetch(struct step *step, guest_addr start, size_t at, size_t size, uint8_t *undefined)
{
    step->origin = 0;
    if (start)
        load_undefined(step, start + at, size, undefined);
    else
        memset(undefined, 0, size);
}

static void restore_x87(struct step *step, guest_addr start, size_t status_at, size_t registers_at,
                        unsigned stride)
{
    struct register_shadow *shadow = step->shadow;
    uint16_t status = 0;
    if (start)
        guest_read(&status, start + status_at, sizeof status);
    fetch(step, start, status_at, 2, (uint8_t *)&shadow->x87_conditions);
    shadow->x87_conditions &= X87_CONDITIONS;
    shadow->x87_conditions_origin = step->origin;
    for (unsigned i = 0; i < 8; i++) {
        unsigned reg = ((status >> 11) + i) % 8;
        fetch(step, start, registers_at + i * stride, X87_BYTES, shadow->x87[reg]);
        shadow->x87_origin[reg] = step->origin;
    }
    retrack_x87(shadow);
}

static void restore_component(struct step *step, enum component component, guest_addr start)
{
    if (component == STATE_X87)
        restore_x87(step, start, STATUS_AT, X87_AT, 16);
    for (int reg = 0; component == STATE_MASKS && reg < MASK_COUNT; reg++) {
        uint64_t undefined;
        fetch(step, start, 8 * reg, 8, (uint8_t *)&undefined);
        put_mask(step, reg, undefined);
    }
    if (component >= COUNT_OF(vector_parts) || !vector_parts[component].size)
        return;
    unsigned offset = vector_parts[component].offset, size = vector_parts[component].size;
    for (int i = 0; i < 16; i++) {
        int reg = vector_parts[component].first + i;
        for (unsigned at = offset; at < offset + size; at += 16)
            memset(step->shadow->lane_tracked[reg] + at / LANE_BYTES, 0, 16 / LANE_BYTES);
        if (start && shadow_first_nonzero(start + i * size, size) < size) {
            union wide undefined;
            fetch(step, start, i * size, size, undefined.bytes + offset);
            put_vector(step, reg, offset, size, &undefined);
        }
    }
}

/* Where to fetch a part of the image from. */
static guest_addr source_for(struct step *step, guest_addr start, size_t size)
{
    return check_image(step, start, size, false) && shadow_first_nonzero(start, size) < size ? start : 0;
}

void rule_restore_state(struct step *step)
{
    enum operation image = step->plan->row.operation;
    if (image == OP_X87_IMAGE) {
        size_t size = step->plan->effects.memory_bytes;
        restore_x87(step, source_for(step, step->address, size), OLD_STATUS_AT, size - 8 * X87_BYTES,
                    X87_BYTES);
        return;
    }
    uint32_t components = requested_components(step);
    struct {
        uint64_t present, layout;
    } header = {components, 0};
    if (image != OP_LEGACY_IMAGE) {
        check_image(step, step->address + HEADER_AT, EXTENDED_AT - HEADER_AT, false);
        if (!guest_read(&header, step->address + HEADER_AT, sizeof header))
            return;
    }
    for (; components; components &= components - 1) {
        enum component component = __builtin_ctz(components);
        struct extent extent = extent_of(component, header.layout & cpu_xsave_features);
        bool present = header.present >> component & 1;
        restore_component(step, component,
                          present ? source_for(step, step->address + extent.offset, extent.size) : 0);
    }
}
