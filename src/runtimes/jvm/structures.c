#include "runtimes/jvm/structures.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/map.h"
#include "base/text.h"
#include "linux/peek.h"

struct hotspot_facts hotspot;

/* --- The published tables. --- */

#define FACT_ROW(member, is_needed, ...) {&hotspot.member, is_needed, {__VA_ARGS__}},
#define NEEDED_ROW(member, ...) FACT_ROW(member, true, __VA_ARGS__)
#define OPTIONAL_ROW(member, ...) FACT_ROW(member, false, __VA_ARGS__)

static const struct fact {
    uint64_t *value;
    bool is_needed;
    const char *names[2];
} facts[] = {FOR_EACH_FACT(NEEDED_ROW, OPTIONAL_ROW)};

static uint64_t published(const struct object *library, const char *table, const char *suffix)
{
    char *name = format_string("gHotSpotVM%s%s", table, suffix);
    uint64_t value = peek64(object_symbol(library, name));
    free(name);
    return value;
}

static void keep(struct map *values, const char *name, uint64_t value)
{
    map_put(values, hash_string(name) | 1, value + 1);
}

static void read_fields(const struct object *library, struct map *values)
{
    enum { NAME_BYTES = 128 };
    uint64_t type = published(library, "Struct", "EntryTypeNameOffset"),
             field = published(library, "Struct", "EntryFieldNameOffset"),
             is_static = published(library, "Struct", "EntryIsStaticOffset"),
             offset = published(library, "Struct", "EntryOffsetOffset"),
             address = published(library, "Struct", "EntryAddressOffset"),
             stride = published(library, "Struct", "EntryArrayStride");
    char name[2 * NAME_BYTES + 2];
    for (guest_addr entry = published(library, "Struct", "s"); stride; entry += stride) {
        long length = guest_read_string(name, peek64(entry + type), NAME_BYTES);
        if (length < 0)
            break;
        name[length++] = ':';
        name[length++] = ':';
        if (guest_read_string(name + length, peek64(entry + field), NAME_BYTES) >= 0)
            keep(values, name, peek64(entry + (peek32(entry + is_static) ? address : offset)));
    }
}

static void read_sizes(const struct object *library, struct map *values)
{
    uint64_t type = published(library, "Type", "EntryTypeNameOffset"),
             size = published(library, "Type", "EntrySizeOffset"),
             stride = published(library, "Type", "EntryArrayStride");
    char name[256];
    for (guest_addr entry = published(library, "Type", "s");
         stride && guest_read_string(name, peek64(entry + type), sizeof name) >= 0; entry += stride)
        keep(values, name, peek64(entry + size));
}

const char *hotspot_read_facts(const struct object *library)
{
    struct map values = {0};
    read_fields(library, &values);
    read_sizes(library, &values);
    const char *missing = NULL;
    for (const struct fact *fact = facts; fact < facts + COUNT_OF(facts); fact++) {
        *fact->value = ABSENT;
        for (size_t i = 0; i < COUNT_OF(fact->names) && fact->names[i] && *fact->value == ABSENT; i++)
            *fact->value = map_get(&values, hash_string(fact->names[i]) | 1) - 1;
        if (*fact->value == ABSENT && fact->is_needed)
            missing = fact->names[0];
    }
    map_clear(&values);
    return missing;
}

/* HotSpot's numbers of up to five bytes. From version 20 they avoid the byte 0. */
static uint32_t take_number(guest_addr *stream)
{
    enum { FIRST_CONTINUED = 192, SHIFT = 6, MOST_BYTES = 5 };
    uint32_t excluded = peek32(hotspot.major_version) >= 20, sum = 0;
    for (unsigned i = 0; i < MOST_BYTES; i++) {
        uint8_t byte = peek8((*stream)++);
        sum += (byte - excluded) << i * SHIFT;
        if (byte < FIRST_CONTINUED)
            break;
    }
    return sum;
}

static int32_t take_signed_number(guest_addr *stream)
{
    uint32_t number = take_number(stream);
    return (int32_t)(number >> 1 ^ -(number & 1));
}

/* --- The code cache. --- */

/* A byte for each segment says how many segments back to go, towards the start of its block. */
static guest_addr blob_in_heap(guest_addr heap, guest_addr pc)
{
    enum { FREE = 0xff };
    guest_addr low = peek64(heap + hotspot.heap_memory + hotspot.space_low);
    if (pc < low || pc >= peek64(heap + hotspot.heap_memory + hotspot.space_high))
        return 0;
    guest_addr steps = peek64(heap + hotspot.heap_segments + hotspot.space_low);
    unsigned shift = peek32(heap + hotspot.heap_segment_shift) % 64;
    size_t segment = (pc - low) >> shift;
    for (uint8_t step; (step = peek8(steps + segment)); segment -= step)
        if (step == FREE || step > segment)
            return 0;
    return low + (segment << shift) + hotspot.block_bytes;
}

static enum blob_kind kind_named(guest_addr name_at)
{
    char name[sizeof "native nmethod"];
    if (guest_read_string(name, name_at, sizeof name) < 0)
        return BLOB_STUB;
    return !strcmp(name, "nmethod")          ? BLOB_METHOD
           : !strcmp(name, "native nmethod") ? BLOB_NATIVE_WRAPPER
           : !strcmp(name, "Interpreter")    ? BLOB_INTERPRETER
                                             : BLOB_STUB;
}

struct blob blob_at(guest_addr pc)
{
    enum { MOST_HEAPS = 8 };
    guest_addr heaps = peek64(hotspot.heaps), address = 0;
    for (size_t i = MIN(peek32(heaps + hotspot.array_length), MOST_HEAPS); i-- > 0 && !address;)
        address = blob_in_heap(peek64(peek64(heaps + hotspot.array_data) + i * sizeof(guest_addr)), pc);
    if (!address)
        return (struct blob){0};
    int32_t frame_words = (int32_t)peek32(address + hotspot.blob_frame_words);
    struct blob blob = {.kind = kind_named(peek64(address + hotspot.blob_name)),
                        .address = address,
                        .code = hotspot.blob_code_pointer == ABSENT
                                    ? address + peek32(address + hotspot.blob_code)
                                    : peek64(address + hotspot.blob_code),
                        .end = address + peek32(address + hotspot.blob_size),
                        .frame_bytes = MAX(frame_words, 0) * sizeof(guest_addr)};
    if (blob.kind >= BLOB_METHOD)
        blob.method = peek64(address + hotspot.compiled_method);
    return pc < blob.end ? blob : (struct blob){0};
}

guest_addr blob_deoptimiser(const struct blob *blob)
{
    if (hotspot.deoptimiser_pointer != ABSENT)
        return peek64(blob->address + hotspot.deoptimiser_pointer);
    return blob->address + peek32(blob->address + hotspot.deoptimiser_offset);
}

/* Up to version 22 a method's tables lie in its blob. They have since moved out one by one. */
static guest_addr metadata_of(guest_addr blob)
{
    if (hotspot.blob_mutable_data != ABSENT)
        return peek64(blob + hotspot.blob_mutable_data) + peek32(blob + hotspot.blob_relocation_size);
    if (hotspot.immutable_data != ABSENT)
        return blob + peek32(blob + hotspot.blob_data_offset) + peek16(blob + hotspot.metadata_offset);
    return blob + peek32(blob + hotspot.metadata_offset);
}

size_t blob_scopes(const struct blob *blob, guest_addr pc, struct scope *scopes, size_t room)
{
    guest_addr at = blob->address;
    guest_addr tables = hotspot.immutable_data == ABSENT ? at : peek64(at + hotspot.immutable_data);
    guest_addr positions = tables + peek32(at + hotspot.positions_offset),
               end = tables + peek32(at + hotspot.positions_end);
    guest_addr records = hotspot.scopes_pointer == ABSENT ? end : peek64(at + hotspot.scopes_pointer);
    /* A position describes the code that ends at it. */
    size_t low = FIRST_WHERE(i, (end - positions) / hotspot.position_bytes,
                             (int32_t)peek32(positions + i * hotspot.position_bytes + hotspot.position_pc) >=
                                 (int64_t)(pc - blob->code));
    guest_addr position = positions + low * hotspot.position_bytes, metadata = metadata_of(at);
    size_t count = 0;
    for (uint32_t next = position < end ? peek32(position + hotspot.position_scope) : 0;
         next && count < room;) {
        guest_addr stream = records + next;
        next = take_number(&stream);
        guest_addr method = peek64(metadata + (take_number(&stream) - 1UL) * sizeof(guest_addr));
        scopes[count++] = (struct scope){method, (int)take_number(&stream) - 1};
    }
    if (!count && room)
        scopes[count++] = (struct scope){blob->method, 0};
    return count;
}

/* --- Methods. --- */

static unsigned line_of(guest_addr constants, int bytecode)
{
    enum { HAS_LINES = 1, LONG_FORM = 0xff };
    if (!(peek8(constants + hotspot.constants_flags) & HAS_LINES))
        return 0;
    guest_addr stream = constants + hotspot.constants_bytes + peek16(constants + hotspot.constants_code_size);
    int start = 0, line = 0, best_start = -1, best_line = 0;
    for (uint8_t byte; (byte = peek8(stream++));) {
        start += byte == LONG_FORM ? take_signed_number(&stream) : byte >> 3;
        line += byte == LONG_FORM ? take_signed_number(&stream) : byte & 7;
        if (start <= MAX(bytecode, 0) && start > best_start) {
            best_start = start;
            best_line = line;
        }
    }
    return best_line;
}

/* The caller frees it. */
static char *symbol_text(guest_addr symbol)
{
    size_t length = peek16(symbol + hotspot.symbol_length);
    char *text = allocate(length + 1);
    guest_read(text, symbol + hotspot.symbol_body, length);
    return text;
}

static guest_addr pool_entry(guest_addr pool, guest_addr index_at)
{
    size_t index = peek16(index_at);
    return index ? peek64(pool + hotspot.pool_bytes + index * sizeof(guest_addr)) : 0;
}

static const struct source_place *make_place(guest_addr class_name, guest_addr name, guest_addr file_name,
                                             unsigned line)
{
    char *type = symbol_text(class_name), *method = symbol_text(name), *file = symbol_text(file_name);
    char *path = format_string("%.*s%s", (int)(base_name(type) - type), type, file);
    for (char *slash = type; (slash = strchr(slash, '/'));)
        *slash = '.';
    char *function = format_string("%s.%s", type, method);
    const struct source_place *place = place_intern(
        (struct source_place){.function = function, .path = *file && line ? path : NULL, .line = line});
    free(function);
    free(path);
    free(file);
    free(method);
    free(type);
    return place;
}

DEFINE_LOCK(lock, RANK_LEAF)
static struct map places;

const struct source_place *scope_place(struct scope scope)
{
    guest_addr constants = peek64(scope.method + hotspot.method_constants);
    guest_addr pool = peek64(constants + hotspot.constants_pool);
    guest_addr name = pool_entry(pool, constants + hotspot.constants_name);
    guest_addr class_name = peek64(peek64(pool + hotspot.pool_holder) + hotspot.class_name);
    if (!name || !class_name || !peek16(constants + hotspot.constants_code_size))
        return NULL;
    /* The names are in the key because an unloaded method's address is used again. */
    uint64_t key =
        hash_word(hash_word(hash_word(hash_word(constants) ^ name) ^ class_name) ^ scope.bytecode) | 1;
    lock_take(&lock);
    const struct source_place *place = (const struct source_place *)map_get(&places, key);
    lock_release(&lock);
    if (place)
        return place;
    place = make_place(class_name, name, pool_entry(pool, pool + hotspot.pool_source_file),
                       line_of(constants, scope.bytecode));
    lock_take(&lock);
    map_put(&places, key, (uint64_t)place);
    lock_release(&lock);
    return place;
}

/* --- Threads. --- */

static bool stack_holds(guest_addr thread, guest_addr sp)
{
    return peek64(thread + hotspot.stack_base) - sp - 1 < peek64(thread + hotspot.stack_size);
}

guest_addr java_thread_at(guest_addr sp)
{
    enum { MOST_THREADS = 1 << 20 };
    static PER_THREAD size_t last_index;
    guest_addr list = peek64(hotspot.thread_list), threads = peek64(list + hotspot.list_threads);
    size_t count = MIN(peek32(list + hotspot.list_length), MOST_THREADS);
    for (size_t i = 0; i < count; i++) {
        size_t index = (last_index + i) % count;
        guest_addr thread = peek64(threads + index * sizeof(guest_addr));
        if (stack_holds(thread, sp)) {
            last_index = index;
            return thread;
        }
    }
    return 0;
}
