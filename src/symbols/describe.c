/* Answers questions about addresses, and remembers the frames of each code address. */
#include <string.h>

#include "base/map.h"
#include "base/options.h"
#include "symbols/image.h"

struct label {
    const char *name;
    struct object *object;
};

/* All are keyed by the complement of a code_ref, which is never 0. */
static struct map labels, descriptions, optimisations;

void symbols_label(guest_addr pc, const char *name, struct object *object)
{
    uint64_t key = ~symbols_ref(pc);
    symbols_lock();
    struct label *label = (struct label *)map_get(&labels, key);
    if (!label) {
        label = allocate(sizeof *label);
        map_put(&labels, key, (uint64_t)label);
    }
    *label = (struct label){name, object};
    map_remove(&descriptions, key);
    symbols_unlock();
}

static void set_name(struct frame *frame, const char *name)
{
    frame->linkage_name = name;
    frame->function = options.demangle ? demangle(name) : name;
}

static frame_list *describe(code_ref ref)
{
    frame_list *frames = allocate(sizeof *frames);
    if (generated_add_frames(ref, frames))
        return frames;
    const struct label *label = (const struct label *)map_get(&labels, ~ref);
    struct object *object = label && label->object ? label->object : object_of(ref);
    struct frame frame = {.address = code_ref_address(ref), .object = object ? object_path(object) : NULL};
    if (label) {
        set_name(&frame, label->name);
        frame.is_replaced = true;
    } else if (!object) {
        frame.function = generated_region_name(frame.address);
    }
    if (label || !object || !image_is_intact(object->image)) {
        ARRAY_PUSH(frames, frame);
    } else {
        uint64_t address = frame.address - object->bias;
        const struct span *function = image_function_at(object->image, address);
        if (function) {
            set_name(&frame, function->name);
            frame.offset = address - function->start;
        }
        image_add_frames(object->image, address, &frame, frames);
    }
    frames->capacity = frames->count;
    frames->items = reallocate(frames->items, frames->count * sizeof *frames->items);
    return frames;
}

const struct frame *symbols_describe(code_ref ref, size_t *count)
{
    symbols_lock();
    frame_list *frames = (frame_list *)map_get(&descriptions, ~ref);
    /* The JIT code map may have learnt of the address since. */
    if (!frames || (!frames->items->linkage_name && !frames->items->object && generated_of(ref))) {
        frames = describe(ref);
        if (~ref)
            map_put(&descriptions, ~ref, (uint64_t)frames);
    }
    symbols_unlock();
    *count = frames->count;
    return frames->items; /* NOLINT(clang-analyzer-unix.Malloc): the map keeps the list */
}

struct frame symbols_position(code_ref ref)
{
    struct object *object = object_of(ref);
    size_t count;
    if (!object)
        return generated_of(ref) || ref & GENERATED_REF ? *symbols_describe(ref, &count) : (struct frame){0};
    /* Asking the kernel costs more than the answer, and callers ask about a function at a time. */
    static PER_THREAD code_ref intact_page;
    struct frame frame = {0};
    symbols_lock();
    if (intact_page == ref / PAGE_BYTES || image_is_intact(object->image)) {
        intact_page = ref / PAGE_BYTES;
        image_set_position(object->image, code_ref_address(ref) - object->bias, &frame);
    }
    symbols_unlock();
    return frame;
}

bool symbols_is_unoptimised(guest_addr pc)
{
    enum { UNKNOWN, OPTIMISED, UNOPTIMISED };
    code_ref ref = symbols_ref(pc);
    struct object *object = object_of(ref);
    if (!object)
        return false;
    symbols_lock();
    uint64_t answer = map_get(&optimisations, ~ref);
    if (answer == UNKNOWN) {
        struct image *image = object->image;
        /* Separate files are for released code, and may have to be downloaded. */
        bool is_described = image_is_intact(image) && find_section(image->elf, ".debug_info");
        answer = is_described && image_is_unoptimised_at(image, pc - object->bias) ? UNOPTIMISED : OPTIMISED;
        map_put(&optimisations, ~ref, answer);
    }
    symbols_unlock();
    return answer == UNOPTIMISED;
}

const char *symbols_data_name(guest_addr address, size_t *offset)
{
    struct object *object = symbols_object_at(address);
    if (!object)
        return NULL;
    symbols_lock();
    const struct span *symbol =
        image_is_intact(object->image) ? image_data_at(object->image, address - object->bias) : NULL;
    symbols_unlock();
    if (!symbol)
        return NULL;
    *offset = address - object->bias - symbol->start;
    return symbol->name;
}

const char *symbols_section_name(guest_addr address, struct object **object)
{
    static const struct {
        const char *section, *shown;
    } names[] = {{".text", "Text"}, {".data", "Data"}, {".bss", "BSS"},
                 {".got", "GOT"},   {".plt", "PLT"},   {".got.plt", "GOTPLT"}};
    *object = symbols_object_at(address);
    if (!*object)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(names) && image_is_intact((*object)->image); i++) {
        struct section section = object_section(*object, names[i].section);
        if (address - section.address < section.size)
            return names[i].shown;
    }
    return NULL;
}
