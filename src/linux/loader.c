#include "linux/loader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/log.h"
#include "linux/process.h"
#include "linux/rlimits.h"
#include "linux/space.h"

#define PIE_START (4UL << 20)
/* The break of a position-independent program is high, as it is natively, and has room to grow. */
#define PIE_BREAK_START (1UL << 40 | 1UL << 36)

enum { RANDOM_BYTES = 16, AUXV_RSEQ_SIZE = 27, AUXV_RSEQ_ALIGN = 28 };

struct guest_image guest_image;

struct loaded {
    guest_addr bias, start, end, entry, headers;
};

static guest_addr checked(const struct program *program, long result)
{
    if (result < 0)
        fatal(STATUS_CANNOT_EXECUTE, "%s: cannot be mapped into memory: %s", program->path,
              strerror((int)-result));
    return result;
}

static int protection_of(const Elf64_Phdr *segment)
{
    return (segment->p_flags & PF_R ? PROT_READ : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
           (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

static void map_segment(const struct program *program, int fd, const Elf64_Phdr *segment, guest_addr bias)
{
    guest_addr address = bias + segment->p_vaddr;
    guest_addr file_end = address + segment->p_filesz;
    struct map_request request = {.hint = align_down(address, PAGE_BYTES),
                                  .placement = PLACE_EXACT,
                                  .attributes.protection = protection_of(segment)};
    if (segment->p_filesz) {
        request.length = align_up(file_end, PAGE_BYTES) - request.hint;
        request.attributes.offset = align_down(segment->p_offset, PAGE_BYTES);
        checked(program, memory_map(request, MAP_PRIVATE, fd));
        request.hint += request.length;
        request.attributes.offset = 0;
        if (segment->p_memsz > segment->p_filesz && (segment->p_flags & PF_W))
            memset(guest_pointer(file_end), 0, request.hint - file_end);
    }
    request.length = align_up(address + segment->p_memsz, PAGE_BYTES) - request.hint;
    if (request.length)
        checked(program, memory_map(request, MAP_PRIVATE | MAP_ANONYMOUS, -1));
}

static struct loaded map_elf(const struct program *program, const struct elf_file *file, guest_addr hint)
{
    const Elf64_Phdr *const end = file->segments + file->header.e_phnum;
    guest_addr low = UINT64_MAX;
    guest_addr high = 0;
    struct map_request span = {.hint = hint, .placement = PLACE_LOW};
    for (const Elf64_Phdr *segment = file->segments; segment < end; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        low = MIN(low, align_down(segment->p_vaddr, PAGE_BYTES));
        high = MAX(high, align_up(segment->p_vaddr + segment->p_memsz, PAGE_BYTES));
        if (powerof2(segment->p_align) && segment->p_align < GUEST_END)
            span.alignment = MAX(span.alignment, segment->p_align);
    }
    span.length = high - low;
    if (file->header.e_type == ET_EXEC) {
        span.hint = low;
        span.placement = PLACE_IF_FREE;
    }
    /* No other thread exists yet to take the range once it is found. */
    guest_addr start = checked(program, memory_map(span, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1));
    space_unmap(start, span.length);

    struct loaded loaded = {.bias = start - low, .start = start, .end = start + span.length};
    loaded.entry = loaded.bias + file->header.e_entry;
    for (const Elf64_Phdr *segment = file->segments; segment < end; segment++) {
        if (segment->p_type != PT_LOAD || !segment->p_memsz)
            continue;
        map_segment(program, file->fd, segment, loaded.bias);
        if (file->header.e_phoff - segment->p_offset < segment->p_filesz)
            loaded.headers = loaded.bias + segment->p_vaddr + (file->header.e_phoff - segment->p_offset);
    }
    return loaded;
}

static guest_addr push(guest_addr *sp, const void *bytes, size_t length)
{
    *sp -= length;
    memcpy(guest_pointer(*sp), bytes, length);
    return *sp;
}

static guest_addr push_string(guest_addr *sp, const char *text)
{
    return push(sp, text, strlen(text) + 1);
}

static void set_auxiliary(uint64_t type, uint64_t value)
{
    for (size_t i = 0; i < guest_image.auxiliary_count; i++)
        if (guest_image.auxiliary[i].a_type == type)
            guest_image.auxiliary[i].a_un.a_val = value;
}

static void copy_auxiliary(const Elf64_auxv_t *entry, guest_addr vdso)
{
    size_t count = 0;
    for (; entry->a_type != AT_NULL && count + 1 < COUNT_OF(guest_image.auxiliary); entry++)
        if (entry->a_type != AUXV_RSEQ_SIZE && entry->a_type != AUXV_RSEQ_ALIGN &&
            (entry->a_type != AT_SYSINFO_EHDR || vdso))
            guest_image.auxiliary[count++] = *entry;
    guest_image.auxiliary_count = count + 1;
    set_auxiliary(AT_SYSINFO_EHDR, vdso);
}

/* The words of the initial stack: the count, the arguments, a null, the environment and a null. */
struct start_words {
    ARRAY(const char *) strings;
    size_t argument_count, string_bytes;
};

static void add_strings(struct start_words *words, const char *const *strings)
{
    for (; *strings; strings++) {
        ARRAY_PUSH(&words->strings, *strings);
        words->string_bytes += strlen(*strings) + 1;
    }
}

static void map_stack(const struct program *program, size_t least_bytes)
{
    size_t bytes = MAX(limits_stack_bytes(), least_bytes);
    vcpu.stack_low = memory_size_main_stack(bytes);
    vcpu.stack_high = MAIN_STACK_END;
    if (vcpu.stack_low == vcpu.stack_high)
        fatal(1, "cannot map a stack of %zu bytes", bytes);
    for (size_t i = 0; i < program->main.header.e_phnum; i++)
        if (program->main.segments[i].p_type == PT_GNU_STACK && (program->main.segments[i].p_flags & PF_X))
            space_protect(vcpu.stack_low, vcpu.stack_high - vcpu.stack_low,
                          PROT_READ | PROT_WRITE | PROT_EXEC, -1);
}

static guest_addr build_stack(const struct program *program, char *const *arguments, char *const *environment)
{
    struct start_words words = {0};
    add_strings(&words, program->script_words);
    add_strings(&words, (const char *const *)arguments + (program->script_word_count && *arguments));
    words.argument_count = words.strings.count;
    add_strings(&words, (const char *const *)environment);
    size_t word_count = words.strings.count + 3;
    map_stack(program, words.string_bytes + word_count * sizeof(uint64_t) + (64UL << 10));

    guest_addr sp = MAIN_STACK_END - sizeof(uint64_t);
    set_auxiliary(AT_EXECFN, push_string(&sp, program->path));
    guest_image.environment = guest_image.environment_end = sp;
    uint64_t *vector = allocate(word_count * sizeof *vector);
    vector[0] = words.argument_count;
    for (size_t i = words.strings.count; i-- > 0;) {
        bool is_variable = i >= words.argument_count;
        vector[1 + i + is_variable] = push_string(&sp, words.strings.items[i]);
        if (is_variable)
            guest_image.environment = sp;
    }
    guest_image.arguments = sp;

    uint8_t random[RANDOM_BYTES] = {0};
    if (getrandom(random, sizeof random, GRND_INSECURE) < 0 && errno == EINVAL)
        (void)!getrandom(random, sizeof random, GRND_NONBLOCK);
    sp = align_down(sp, 16);
    set_auxiliary(AT_PLATFORM, push_string(&sp, "x86_64"));
    set_auxiliary(AT_RANDOM, push(&sp, random, sizeof random));
    sp = align_down(sp, 16) - word_count % 2 * sizeof *vector;
    push(&sp, guest_image.auxiliary, guest_image.auxiliary_count * sizeof(Elf64_auxv_t));
    push(&sp, vector, word_count * sizeof *vector);
    free(vector);
    free(words.strings.items);
    return sp;
}

/* Other processes, such as ps, then see the guest's command line, and /proc/self/stat gives its stack. A
 * kernel without checkpointing refuses, which leaves only what proc_files.c makes up. */
static void tell_kernel_layout(const struct loaded *main, guest_addr sp)
{
    uint64_t engine_break = (uint64_t)sbrk(0);
    struct prctl_mm_map layout = {
        .start_code = main->start,
        .end_code = main->end,
        .start_data = main->end,
        .end_data = main->end,
        .start_brk = engine_break,
        .brk = engine_break,
        .start_stack = sp,
        .arg_start = guest_image.arguments,
        .arg_end = guest_image.environment,
        .env_start = guest_image.environment,
        .env_end = guest_image.environment_end,
        .exe_fd = UINT32_MAX,
    };
    prctl(PR_SET_MM, PR_SET_MM_MAP, &layout, sizeof layout, 0);
}

void load_program(const struct program *program, char *const *arguments, char *const *environment,
                  const Elf64_auxv_t *auxiliary)
{
    if (!descriptor_keep(&guest_image.executable, program->main.fd))
        fatal(1, "cannot keep %s open: %s", program->path, strerror(errno));
    struct loaded main = map_elf(program, &program->main, PIE_START);
    memory_set_break(program->main.header.e_type == ET_EXEC ? main.end : PIE_BREAK_START);
    struct loaded linker = {0};
    if (program->linker.fd >= 0)
        linker = map_elf(program, &program->linker, 0);
    const struct loaded *first = program->linker.fd >= 0 ? &linker : &main;
    memory_set_linker(first->start, first->end);

    copy_auxiliary(auxiliary, process.tool->hides_vdso ? 0 : load_vdso());
    set_auxiliary(AT_PHDR, main.headers);
    set_auxiliary(AT_PHNUM, program->main.header.e_phnum);
    set_auxiliary(AT_ENTRY, main.entry);
    set_auxiliary(AT_BASE, linker.bias);

    vcpu.cpu.gpr[RSP] = build_stack(program, arguments, environment);
    vcpu.cpu.rip = first->entry;
    vcpu.cpu.rflags = 0x202; /* interrupts enabled, and the bit that is always set */
    tell_kernel_layout(&main, vcpu.cpu.gpr[RSP]);
    prctl(PR_SET_NAME, base_name(program->path));
}
