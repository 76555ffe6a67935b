#include "tools/memcheck/handlers.h"

#include <stdlib.h>
#include <string.h>

#include "linux/mappings.h"
#include "tools/memcheck/shadow.h"
#include "tools/memcheck/x86/registers.h"
#include "translate/translate.h"

/* A handler that is left by longjmp never returns, so the oldest entry gives way to the newest. */
enum { SAVED_COUNT = 8 };

struct saved_state {
    struct register_shadow registers;
    guest_addr frame; /* 0 once the handler has returned */
    guest_addr red_zone_written_at;
    uint64_t serial;
    size_t length, capacity;
    uint8_t contents[]; /* of the frame, to tell what the handler has edited */
};

static PER_THREAD struct saved_state *saved_states[SAVED_COUNT];
static PER_THREAD uint64_t signals_entered;

void handlers_thread_ending(void)
{
    for (int i = 0; i < SAVED_COUNT; i++) {
        free(saved_states[i]);
        saved_states[i] = NULL;
    }
}

static void define_registers(void)
{
    const size_t start = offsetof(struct register_shadow, gpr);
    memset((char *)&register_shadow + start, 0, offsetof(struct register_shadow, gpr_origin) - start);
}

static struct saved_state **entry_for(guest_addr frame)
{
    struct saved_state **best = saved_states;
    for (struct saved_state **entry = saved_states; entry < saved_states + SAVED_COUNT && *best; entry++) {
        if (*entry && (*entry)->frame == frame)
            return entry;
        if (*entry ? (*entry)->serial < (*best)->serial : (*best)->frame != 0)
            best = entry;
    }
    return best;
}

void handler_entered(guest_addr frame, size_t length)
{
    struct saved_state **entry = entry_for(frame);
    if (!*entry || (*entry)->capacity < length) {
        free(*entry);
        size_t bytes = align_up(sizeof **entry + length, _Alignof(struct saved_state));
        *entry = aligned_alloc(_Alignof(struct saved_state), bytes);
        INVARIANT(*entry);
        (*entry)->capacity = length;
    }
    struct saved_state *saved = *entry;
    saved->registers = register_shadow;
    saved->frame = frame;
    saved->red_zone_written_at = red_zone_written_at;
    saved->serial = ++signals_entered;
    saved->length = guest_read(saved->contents, frame, length) ? length : 0;
    define_registers();
    shadow_set_defined(frame, length);
    red_zone_written_at = 0;
}

static bool was_edited(const struct saved_state *saved, size_t offset, size_t length)
{
    if (offset >= saved->length)
        return false;
    length = MIN(length, saved->length - offset);
    return memcmp(saved->contents + offset, guest_pointer(saved->frame + offset), length) != 0;
}

/* `image` is the offset of the XSAVE image in the frame. */
static void define_edited_vectors(const struct saved_state *saved, size_t image)
{
    enum { X87_AT = 32, XMM_AT = 160, YMM_AT = 576, WIDER_AT = 832, PART_BYTES = 16, LEGACY_COUNT = 16 };
    enum { PART_LANES = PART_BYTES / LANE_BYTES };
    struct register_shadow *shadow = &register_shadow;
    if (was_edited(saved, image + X87_AT, XMM_AT - X87_AT))
        memset(shadow->x87, 0, sizeof shadow->x87);
    bool wider_edited = was_edited(saved, image + WIDER_AT, SIZE_MAX);
    if (wider_edited)
        memset(shadow->mask, 0, sizeof shadow->mask);
    for (size_t reg = 0; reg < VECTOR_COUNT; reg++) {
        size_t first_wider = reg < LEGACY_COUNT ? 2 * PART_LANES : 0;
        if (wider_edited)
            memset(shadow->lane_tracked[reg] + first_wider, 0, LANE_COUNT - first_wider);
        if (reg < LEGACY_COUNT && was_edited(saved, image + XMM_AT + reg * PART_BYTES, PART_BYTES))
            memset(shadow->lane_tracked[reg], 0, PART_LANES);
        if (reg < LEGACY_COUNT && was_edited(saved, image + YMM_AT + reg * PART_BYTES, PART_BYTES))
            memset(shadow->lane_tracked[reg] + PART_LANES, 0, PART_LANES);
    }
}

static void define_edited_registers(const struct saved_state *saved)
{
    const size_t context =
        sizeof(guest_addr) + offsetof(ucontext_t, uc_mcontext); /* past the return address */
    for (int reg = 0; reg < GPR_COUNT; reg++)
        if (was_edited(saved, context + gpr_context_index[reg] * sizeof(greg_t), sizeof(greg_t)))
            register_shadow.gpr[reg] = 0;
    if (was_edited(saved, context + REG_EFL * sizeof(greg_t), sizeof(greg_t)))
        register_shadow.flags = 0;
    guest_addr image;
    memcpy(&image, saved->contents + context + offsetof(mcontext_t, fpregs), sizeof image);
    if (image - saved->frame < saved->length)
        define_edited_vectors(saved, image - saved->frame);
}

void handler_returned(guest_addr frame)
{
    struct saved_state *saved = *entry_for(frame);
    if (!saved || saved->frame != frame || !saved->length) {
        define_registers();
        return;
    }
    register_shadow = saved->registers;
    if (was_edited(saved, 0, saved->length))
        define_edited_registers(saved);
    shadow_set_undefined(frame, saved->length, 0);
    red_zone_written_at = saved->red_zone_written_at;
    saved->frame = saved->serial = 0;
}
