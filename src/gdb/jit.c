#include "gdb/jit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/files.h"
#include "gdb/stops.h"
#include "gdb/symbol_file.h"
#include "gdb/x86/unwind.h"
#include "linux/mappings.h"
#include "translate/traces.h"

enum { HOOK_BYTES = 16, DEEPEST_FRAME = 200 };
enum { NO_ACTION, REGISTER, UNREGISTER };

/* What gdb reads at JIT_BASE. The symbol file follows. */
static struct interface {
    uint8_t hook[HOOK_BYTES];
    struct {
        uint32_t version, action;
        guest_addr relevant_entry, first_entry;
    } descriptor;
    struct {
        guest_addr next, previous, file;
        uint64_t file_bytes;
    } entry;
} interface;

#define ADDRESS_OF(member) (JIT_BASE + offsetof(struct interface, member))
#define FILE_ADDRESS (JIT_BASE + sizeof interface)

static struct text file;
static uint64_t file_signature;
static bool is_listening, is_registered;
static struct descriptor library;
static char library_path[64];
/* Those that the call stacks have shown to differ from what the code suggests. */
static struct map frame_sizes;

/* --- What there is to tell. --- */

static void list_code(const struct generated_code *code, void *list)
{
    if (code->size && code_is_named(code))
        ARRAY_PUSH((code_list *)list, code);
}

static void measure_frame(guest_addr pc, size_t size)
{
    const struct generated_code *code = generated_at(pc);
    if (code_is_named(code) ? unwind_disagrees(code->start, pc, size)
                            : !symbols_object_at(pc) && mapped_length(pc, 1, PROT_EXEC))
        map_put(&frame_sizes, pc, size);
}

static void measure_frames(struct thread *thread, void *unused)
{
    (void)unused;
    struct stack_frame frame = {.end = thread->vcpu->cpu.gpr[RSP]};
    for (int depth = 0; depth < DEEPEST_FRAME; depth++) {
        guest_addr sp = frame.end, return_address = 0;
        if (!trace_frame_holding(thread->vcpu, sp, &frame))
            return;
        /* A frame that a signal interrupted has no return address below it to measure from. */
        guest_read(&return_address, sp - sizeof sp, sizeof sp);
        if (frame.pc && (!depth || return_address == frame.pc + 1))
            measure_frame(frame.pc, frame.end - sp);
    }
}

static uint64_t signature_of(const code_list *codes)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < codes->count; i++)
        sum += hash_word(hash_word((uint64_t)codes->items[i] ^ codes->items[i]->start) ^
                         (uint64_t)codes->items[i]->place);
    for (size_t i = 0; i < frame_sizes.capacity; i++)
        if (frame_sizes.slots[i].key)
            sum += hash_word(hash_word(frame_sizes.slots[i].key) + frame_sizes.slots[i].value);
    return sum;
}

/* Says whether the file was stale. It is written afresh unless gdb still has it. */
static bool refresh_file(void)
{
    code_list codes = {0};
    generated_for_each(list_code, &codes);
    debugged_for_each(measure_frames, NULL);
    uint64_t signature = signature_of(&codes);
    bool is_stale = signature != file_signature;
    if (is_stale && !is_registered) {
        text_free(&file);
        symbol_file_write(&file, &codes, &frame_sizes);
        file_signature = signature;
        interface.entry.file_bytes = file.length;
        interface.descriptor.first_entry = ADDRESS_OF(entry);
    }
    free(codes.items);
    return is_stale;
}

/* --- Telling it. --- */

void jit_begin(void)
{
    interface = (struct interface){.descriptor = {.version = 1, .relevant_entry = ADDRESS_OF(entry)},
                                   .entry.file = FILE_ADDRESS};
    refresh_file();
}

void jit_end(void)
{
    text_free(&file);
    map_clear(&frame_sizes);
    descriptor_close(&library);
    file_signature = *library_path = 0;
    is_listening = is_registered = false;
}

static void note_range(const struct generated_code *code, void *found)
{
    (void)code;
    *(bool *)found = true;
}

static bool may_generate_code(void)
{
    bool found = false;
    generated_for_each(note_range, &found);
    for (struct mapping mapping = {0}; !found && mapping_next(mapping.end, &mapping);)
        found = mapping.kind == MAPPING_ANONYMOUS && mapping.protection & PROT_EXEC;
    return found;
}

const char *jit_library(void)
{
    if (!*library_path && may_generate_code()) {
        struct text contents = {0};
        symbol_file_write_interface(&contents, JIT_HOOK, ADDRESS_OF(descriptor));
        int fd = memfd_create("vigil-jit", MFD_CLOEXEC);
        if (fd >= 0 && write_quietly(fd, contents.chars, contents.length) && descriptor_keep(&library, fd))
            (void)snprintf(library_path, sizeof library_path, "/proc/%d/fd/%d", getpid(), library.fd);
        if (fd >= 0)
            close(fd);
        text_free(&contents);
    }
    return *library_path ? library_path : NULL;
}

void jit_set_listening(bool is_set)
{
    is_listening = is_set;
}

bool jit_has_news(void)
{
    if (!is_listening)
        return false;
    bool is_stale = refresh_file();
    if (is_registered ? !is_stale : !file_signature)
        return false;
    interface.descriptor.action = is_registered ? UNREGISTER : REGISTER;
    is_registered = !is_registered;
    return true;
}

size_t jit_read(void *to, guest_addr from, size_t length)
{
    bool is_in_file = from >= FILE_ADDRESS;
    size_t offset = from - (is_in_file ? FILE_ADDRESS : JIT_BASE);
    size_t size = is_in_file ? file.length : sizeof interface;
    if (offset >= size)
        return 0;
    /* gdb looks for itself when it attaches. */
    is_registered |= is_in_file && interface.descriptor.action == NO_ACTION;
    length = MIN(length, size - offset);
    memcpy(to, (is_in_file ? file.chars : (const char *)&interface) + offset, length);
    return length;
}
