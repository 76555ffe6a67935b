#include "runtimes/cpython/code.h"

#include <stdlib.h>

#include "base/lock.h"
#include "base/map.h"
#include "base/text.h"
#include "runtimes/cpython/state.h"

enum { CODE_FILE_NAME = 112, CODE_QUALIFIED_NAME = 128, CODE_LINE_TABLE = 136, UNIT_BYTES = 2 };

struct line_run {
    uint32_t offset, line;
    const struct source_place *place; /* made when first needed */
};

struct code_record {
    const struct source_place *function;
    ARRAY(struct line_run) runs; /* at least one */
};

guest_addr code_of_shim;
uint32_t code_generations[CODE_GENERATION_COUNT];

DEFINE_LOCK(lock, RANK_TRACES)
static struct map records; /* by code object */

/* --- Strings. --- */

enum { LONGEST_STRING = 4096 };
enum { ESCAPED_BYTES = 0xdc80 }; /* how Python keeps a file name that is not UTF-8 */

/* The caller frees the result. */
static char *read_string(guest_addr string)
{
    enum { STATE = 32, WIDTH_SHIFT = 2, IS_COMPACT = 1 << 5, IS_ASCII = 1 << 6 };
    uint64_t state = guest_peek(string + STATE);
    size_t width = state >> WIDTH_SHIFT & 7, length = guest_peek(string + OBJECT_LENGTH);
    guest_addr characters = string + python.layout.wide_characters;
    if (!(state & IS_COMPACT))
        characters = guest_peek(characters);
    else if (state & IS_ASCII)
        characters = string + python.layout.ascii_characters;
    length = width && width <= sizeof(uint32_t) ? MIN(length, LONGEST_STRING) : 0;
    struct text text = {0};
    text_add(&text, "");
    for (size_t i = 0; i < length; i++) {
        guest_addr at = characters + i * width;
        uint32_t character = guest_peek(align_down(at, 8)) >> at % 8 * 8 & ((1UL << width * 8) - 1);
        if (character - ESCAPED_BYTES < 0x80)
            text_add_bytes(&text, &(char){(char)character}, 1);
        else
            text_add_utf8(&text, character < ' ' ? '?' : character);
    }
    return text.chars;
}

/* --- Line tables. An entry starts at each byte that has its top bit set. --- */

static int32_t read_signed(const uint8_t *at, const uint8_t *end)
{
    enum { CHUNK_BITS = 6, MORE = 1 << CHUNK_BITS };
    uint32_t value = 0;
    for (unsigned shift = 0; at < end && shift < 32; shift += CHUNK_BITS) {
        value |= (uint32_t)(*at % MORE) << shift;
        if (!(*at++ & MORE))
            break;
    }
    return value & 1 ? -(int32_t)(value >> 1) : (int32_t)(value >> 1);
}

static int32_t line_step(const uint8_t *entry, const uint8_t *end)
{
    enum { SAME_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15 };
    int form = *entry >> 3 & 15;
    if (form < SAME_LINE || form == NO_LOCATION)
        return 0;
    return form < NO_COLUMNS ? form - SAME_LINE : read_signed(entry + 1, end);
}

static void read_lines(struct code_record *record, guest_addr table, uint32_t first_line)
{
    enum { BYTES_CONTENT = 32, LONGEST_TABLE = 1 << 28 };
    ARRAY_PUSH(&record->runs, (struct line_run){.line = first_line});
    size_t length = guest_peek(table + OBJECT_LENGTH);
    if (length > LONGEST_TABLE)
        return;
    uint8_t *bytes = allocate(length + 1);
    const uint8_t *end = guest_read(bytes, table + BYTES_CONTENT, length) ? bytes + length : bytes;
    uint32_t offset = 0, line = first_line;
    for (const uint8_t *entry = bytes; entry < end; entry++) {
        if (*entry < 0x80)
            continue;
        line += line_step(entry, end);
        /* A module's first instruction is on line 0. */
        if (line && line != record->runs.items[record->runs.count - 1].line)
            ARRAY_PUSH(&record->runs, (struct line_run){.offset = offset, .line = line});
        offset += ((*entry & 7) + 1) * UNIT_BYTES;
    }
    free(bytes);
}

/* --- Records. --- */

static bool is_code(guest_addr object)
{
    return guest_peek(type_of(object) + TYPE_DEALLOC) == python.code_dealloc;
}

bool code_is_shim(guest_addr code)
{
    guest_addr name = guest_peek(code + CODE_QUALIFIED_NAME);
    if (!code_of_shim && name && name == guest_peek(code + CODE_FILE_NAME) && is_code(code) &&
        !(uint32_t)guest_peek(code + python.layout.code_first_line))
        code_of_shim = code;
    return code && code == code_of_shim;
}

static struct code_record *read_code(guest_addr code)
{
    if (!is_code(code) || code_is_shim(code))
        return NULL;
    guest_addr name = guest_peek(code + CODE_QUALIFIED_NAME), file = guest_peek(code + CODE_FILE_NAME);
    uint32_t first_line = guest_peek(code + python.layout.code_first_line);
    char *function = read_string(name), *path = read_string(file);
    struct code_record *record = allocate(sizeof *record);
    record->function = place_intern((struct source_place){.function = function,
                                                          .module = object_path(python.object),
                                                          .path = path,
                                                          .line = first_line,
                                                          .interpreter = EVAL_FUNCTION});
    free(function);
    free(path);
    read_lines(record, guest_peek(code + CODE_LINE_TABLE), first_line);
    map_put(&records, code, (uint64_t)record);
    return record;
}

static struct position position_in(struct code_record *record, guest_addr first, guest_addr instruction)
{
    size_t low =
        1 + FIRST_WHERE(i, record->runs.count - 1, first + record->runs.items[i + 1].offset > instruction);
    struct line_run *run = &record->runs.items[low - 1];
    if (!run->place) {
        struct source_place place = *record->function;
        place.line = run->line;
        run->place = place_intern(place);
    }
    return (struct position){record->function, run->place, first + run->offset,
                             low < record->runs.count ? first + run[1].offset : UINT64_MAX};
}

static struct position look_up(guest_addr code, guest_addr instruction)
{
    struct position position = {0};
    lock_take(&lock);
    struct code_record *record = (struct code_record *)map_get(&records, code);
    if (!record)
        record = read_code(code);
    if (record)
        position = position_in(record, code + python.layout.code_instructions, instruction);
    lock_release(&lock);
    return position;
}

struct position code_position(guest_addr code, guest_addr instruction)
{
    enum { RECENT_COUNT = 128 };
    static PER_THREAD struct recent {
        guest_addr code;
        uint32_t generation;
        struct position position;
    } recents[RECENT_COUNT];
    if (!code)
        return (struct position){0};
    struct recent *recent = &recents[instruction / UNIT_BYTES % RECENT_COUNT];
    uint32_t generation = *code_generation(code);
    if (recent->code != code || recent->generation != generation || instruction < recent->position.start ||
        instruction >= recent->position.end)
        *recent = (struct recent){code, generation, look_up(code, instruction)};
    return recent->position;
}

void code_forget(guest_addr code)
{
    lock_take(&lock);
    struct code_record *record = (struct code_record *)map_get(&records, code);
    if (record) {
        ++*code_generation(code);
        map_remove(&records, code);
        free(record->runs.items);
        free(record);
    }
    lock_release(&lock);
}
