/* The system calls that change the guest's address space. */
#include <elf.h>
#include <limits.h>
#include <linux/mman.h>
#include <search.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/lock.h"
#include "base/text.h"
#include "linux/chaos.h"
#include "linux/emulate.h"
#include "linux/proc_files.h"
#include "linux/process.h"
#include "linux/ranges.h"
#include "linux/space.h"
#include "linux/wrappers.h"
#include "translate/traces.h"

enum { ADVICE_DONTNEED_LOCKED = 24, ADVICE_GUARD_INSTALL = 102 };

DEFINE_LOCK(paths_lock, RANK_LEAF)
static void *paths;

static guest_addr break_start;
static _Atomic guest_addr break_end;
static guest_addr linker_start, linker_end;
static guest_addr main_stack_low = MAIN_STACK_END;

static int compare_paths(const void *left, const void *right)
{
    return strcmp(left, right);
}

static const char *lasting_path_of(int fd)
{
    char path[PATH_MAX];
    descriptor_path(fd, path);
    lock_take(&paths_lock);
    const char **known = tfind(path, &paths, compare_paths);
    if (!known)
        known = tsearch(copy_string(path), &paths, compare_paths);
    INVARIANT(known);
    const char *lasting = *known;
    lock_release(&paths_lock);
    return lasting;
}

void memory_note_reset(guest_addr start, size_t length)
{
    if (process.tool->memory_reset && length)
        process.tool->memory_reset(start, length);
}

static void retire_objects(guest_addr start, size_t length)
{
    if (symbols_unload(start, length)) {
        traces_note_unload();
        translate_forget_replacements(start, length);
    }
}

struct mmap_context {
    int flags, fd;
};

/* A start of 0 without MAP_FIXED leaves the choice to the kernel. */
static long call_mmap(const struct map_request *request, guest_addr start)
{
    const struct mmap_context *context = request->context;
    int flags = context->flags & ~(MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT);
    if (request->placement == PLACE_EXACT)
        flags |= MAP_FIXED;
    else if (start || request->placement == PLACE_IF_FREE)
        /* MAP_SHARED_VALIDATE refuses MAP_FIXED_NOREPLACE. */
        flags |= (flags & MAP_TYPE) == MAP_SHARED_VALIDATE ? MAP_FIXED : MAP_FIXED_NOREPLACE;
    return KERNEL(SYS_mmap, start, request->length, real_protection(request->attributes.protection), flags,
                  context->fd, request->attributes.offset);
}

/* Some drivers, io_uring among them, refuse an address of the caller's choice. */
static long map_where_the_kernel_likes(const struct map_request *request)
{
    long start = space_steer_kernel(request);
    if (start >= 0) {
        struct mapping mapping = request->attributes;
        mapping.start = start;
        mapping.end = start + request->length;
        space_enter(mapping);
    }
    return start;
}

long memory_map(struct map_request request, int flags, int fd)
{
    struct mapping *attributes = &request.attributes;
    attributes->shared = (flags & MAP_TYPE) != MAP_PRIVATE && (flags & MAP_SHARED);
    struct stat status = {0};
    if (!(flags & MAP_ANONYMOUS)) {
        if (fstat(fd, &status) != 0)
            return -EBADF;
        attributes->path = lasting_path_of(fd);
        bool is_device = S_ISCHR(status.st_mode) && strcmp(attributes->path, "/dev/zero") != 0;
        attributes->kind = is_device ? MAPPING_DEVICE : MAPPING_FILE;
        if (status.st_blksize == HUGE_PAGE_BYTES || status.st_blksize == 1L << 30)
            request.alignment = status.st_blksize;
    }
    request.map = call_mmap;
    request.context = &(struct mmap_context){flags, fd};
    long start = space_map(&request);
    if (start == -EINVAL && attributes->path && attributes->shared && request.placement == PLACE_HIGH &&
        !request.hint)
        start = map_where_the_kernel_likes(&request);
    if (start < 0)
        return start;

    if (request.placement == PLACE_EXACT)
        retire_objects(start, request.length);
    memory_note_reset(start, request.length);
    if (S_ISREG(status.st_mode) && (attributes->protection & PROT_EXEC) && !attributes->shared) {
        struct object *object = symbols_load(attributes->path, fd, start, attributes->offset);
        if (object) {
            process.observer->object_loaded(object);
            process.runtimes->object_loaded(object);
            chaos_note_object(object);
            wrappers_note_object(object, start);
        }
        if (object && process.tool->object_loaded)
            process.tool->object_loaded(object);
    }
    translate_invalidate(start, request.length);
    return start;
}

long memory_unmap(guest_addr start, size_t length)
{
    retire_objects(start, length);
    memory_note_reset(start, length);
    long result = space_unmap(start, length);
    translate_invalidate(start, length);
    return result;
}

void memory_set_linker(guest_addr start, guest_addr end)
{
    linker_start = start;
    linker_end = end;
}

/* Whether this is the dynamic linker reserving the range of an object. */
static bool is_for_object(int protection, int flags, int fd)
{
    /* glibc's linker marks its mappings. It is apart from libc, unlike musl's, so all that it reserves is for
     * objects. */
    static _Atomic bool is_glibc;
    bool from_linker = vcpu.cpu.rip >= linker_start && vcpu.cpu.rip < linker_end;
    if (flags & MAP_ANONYMOUS)
        return from_linker && is_glibc && protection == PROT_NONE;
    if (flags & MAP_DENYWRITE) {
        is_glibc = true;
        return true;
    }
    char magic[SELFMAG];
    return from_linker && !is_glibc && !(flags & MAP_SHARED) && pread(fd, magic, SELFMAG, 0) == SELFMAG &&
           memcmp(magic, ELFMAG, SELFMAG) == 0;
}

long emulate_mmap(const struct syscall *call)
{
    int protection = (int)call->args[2];
    int flags = (int)call->args[3];
    int fd = (int)call->args[4];
    if (call->args[1] == 0 || call->args[5] % PAGE_BYTES)
        return -EINVAL;
    if (!(flags & MAP_ANONYMOUS) && descriptor_is_hidden(fd))
        return -EBADF;
    if (call->args[1] > GUEST_END)
        return -ENOMEM;
    struct map_request request = {
        .hint = call->args[0],
        .length = align_up(call->args[1], PAGE_BYTES),
        .attributes = {.protection = protection, .offset = flags & MAP_ANONYMOUS ? 0 : call->args[5]},
    };
    if (flags & MAP_HUGETLB) {
        unsigned shift = (unsigned)flags >> MAP_HUGE_SHIFT;
        request.alignment = shift ? 1UL << shift : HUGE_PAGE_BYTES;
        request.length = align_up(request.length, request.alignment);
    } else if ((flags & MAP_ANONYMOUS) && !request.hint && request.length % HUGE_PAGE_BYTES == 0) {
        request.alignment = HUGE_PAGE_BYTES; /* as the kernel does, for transparent huge pages */
    }
    if (flags & (MAP_FIXED_NOREPLACE | MAP_FIXED)) {
        if (request.hint % PAGE_BYTES)
            return -EINVAL;
        request.placement = flags & MAP_FIXED_NOREPLACE ? PLACE_IF_FREE : PLACE_EXACT;
    } else if (flags & MAP_32BIT) {
        request.placement = PLACE_32_BIT;
    } else if (is_for_object(protection, flags, fd)) {
        request.placement = PLACE_LOW;
    }
    /* The kernel would grow such a mapping without the map's knowledge. */
    request.attributes.grows_down = flags & MAP_GROWSDOWN;
    if (request.attributes.grows_down && (!(flags & MAP_ANONYMOUS) || (flags & MAP_TYPE) != MAP_PRIVATE))
        return -EINVAL;
    return memory_map(request, flags & ~MAP_GROWSDOWN, fd);
}

long emulate_munmap(const struct syscall *call)
{
    guest_addr start = call->args[0];
    size_t length = align_up(call->args[1], PAGE_BYTES);
    if (start % PAGE_BYTES || !length || start > USER_SPACE_END || length > USER_SPACE_END - start)
        return -EINVAL;
    return start < GUEST_END ? memory_unmap(start, MIN(length, GUEST_END - start)) : 0;
}

long emulate_mprotect(const struct syscall *call)
{
    guest_addr start = call->args[0];
    size_t length = align_up(call->args[1], PAGE_BYTES);
    int protection = (int)call->args[2];
    if (start % PAGE_BYTES)
        return -EINVAL;
    if (!call->args[1])
        return 0;
    if (!length || !within_guest(start, length))
        return -ENOMEM;
    struct mapping mapping;
    bool is_mapped = mapping_at(start, &mapping);
    if ((protection & PROT_GROWSDOWN) && is_mapped &&
        (mapping.kind == MAPPING_MAIN_STACK || mapping.grows_down)) {
        length += start - mapping.start;
        start = mapping.start;
        protection &= ~PROT_GROWSDOWN;
    }
    long result =
        space_protect(start, length, protection, call->number == SYS_pkey_mprotect ? (int)call->args[3] : -1);
    /* Runtimes often repeat a protection, which leaves their code as it was. */
    if (!is_mapped || mapping.protection != protection || start + length > mapping.end)
        translate_invalidate(start, length);
    return result;
}

/* Extends the mapping that ends at `start`. */
static long call_mremap_in_place(const struct map_request *request, guest_addr start)
{
    const struct syscall *call = request->context;
    long result = KERNEL(SYS_mremap, call->args[0], call->args[1], call->args[2], 0);
    return result < 0 ? result : (long)start;
}

static long call_mremap_to(const struct map_request *request, guest_addr start)
{
    const struct syscall *call = request->context;
    return KERNEL(SYS_mremap, call->args[0], call->args[1], call->args[2], call->args[3] | MREMAP_FIXED,
                  start);
}

static long resize_in_place(const struct syscall *call, struct mapping old, size_t old_length,
                            size_t new_length)
{
    guest_addr start = call->args[0];
    if (new_length <= old_length) {
        long result = new_length < old_length ? memory_unmap(start + new_length, old_length - new_length) : 0;
        return result < 0 ? result : (long)start;
    }
    struct map_request request = {
        .hint = start + old_length,
        .length = new_length - old_length,
        .placement = PLACE_IF_FREE,
        .attributes = mapping_clipped(old, start + old_length, UINT64_MAX),
        .map = call_mremap_in_place,
        .context = call,
    };
    long result = space_map(&request);
    if (result < 0)
        return result == -EEXIST ? -ENOMEM : result;
    memory_note_reset(request.hint, request.length);
    translate_invalidate(request.hint, request.length);
    return (long)start;
}

static long move_mapping(const struct syscall *call, struct mapping old, size_t old_length, size_t new_length)
{
    guest_addr from = call->args[0];
    uint64_t flags = call->args[3];
    long to = space_map(&(struct map_request){
        .hint = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? call->args[4] : 0,
        .length = new_length,
        .placement = flags & MREMAP_FIXED ? PLACE_EXACT : PLACE_HIGH,
        .attributes = mapping_clipped(old, from, UINT64_MAX),
        .map = call_mremap_to,
        .context = call,
    });
    if (to < 0)
        return to;
    retire_objects(to, new_length);
    memory_note_reset(to, new_length);
    translate_invalidate(to, new_length);
    if (!old_length)
        return to;
    if (process.tool->memory_moved)
        process.tool->memory_moved(from, to, MIN(old_length, new_length));
    /* The old range stays in the map until now, so that no other thread is given it. */
    retire_objects(from, old_length);
    memory_note_reset(from, old_length);
    if (!(flags & MREMAP_DONTUNMAP))
        space_remove(from, old_length);
    translate_invalidate(from, old_length);
    return to;
}

long emulate_mremap(const struct syscall *call)
{
    guest_addr start = call->args[0];
    size_t old_length = align_up(call->args[1], PAGE_BYTES);
    size_t new_length = align_up(call->args[2], PAGE_BYTES);
    uint64_t flags = call->args[3];
    bool must_move = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP);
    if (start % PAGE_BYTES || !new_length || flags > (MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP) ||
        (must_move && !(flags & MREMAP_MAYMOVE)) || new_length > USER_SPACE_END)
        return -EINVAL;
    struct mapping old;
    if (!within_guest(start, old_length) || !mapping_at(start, &old))
        return -EFAULT;
    if (!must_move) {
        long result = resize_in_place(call, old, old_length, new_length);
        if (result != -ENOMEM || !(flags & MREMAP_MAYMOVE))
            return result;
    }
    return move_mapping(call, old, old_length, new_length);
}

long emulate_on_range(const struct syscall *call)
{
    return within_guest(call->args[0], call->args[1]) || !call->args[1] ? pass_to_kernel(call) : -ENOMEM;
}

long emulate_madvise(const struct syscall *call)
{
    guest_addr start = call->args[0];
    size_t length = align_up(call->args[1], PAGE_BYTES);
    if (start + length < start || (call->args[1] && !length) || (long)length < 0)
        return -EINVAL;
    long result = emulate_on_range(call);
    int advice = (int)call->args[2];
    if (result == 0 && length &&
        (advice == MADV_DONTNEED || advice == MADV_REMOVE || advice == ADVICE_DONTNEED_LOCKED ||
         advice == ADVICE_GUARD_INSTALL)) {
        if (process.tool->memory_discarded)
            process.tool->memory_discarded(start, length);
        else
            memory_note_reset(start, length);
        translate_invalidate(start, length);
    }
    return result;
}

/* Locking all would commit the shadow, so the guest's pages stay pageable. */
long emulate_mlockall(const struct syscall *call)
{
    int flags = (int)call->args[0];
    bool is_valid =
        (flags & (MCL_CURRENT | MCL_FUTURE)) && !(flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT));
    return is_valid ? 0 : -EINVAL;
}

static long map_anonymous(guest_addr start, guest_addr end, struct mapping attributes, int flags)
{
    struct map_request request = {
        .hint = start, .length = end - start, .placement = PLACE_IF_FREE, .attributes = attributes};
    return memory_map(request, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1);
}

bool memory_grow_down(guest_addr address)
{
    enum { GUARD_GAP = 1 << 20 };
    guest_addr start = align_down(address, PAGE_BYTES);
    struct mapping above, below;
    struct rlimit limit;
    if (start < GUARD_GAP || !mapping_next(start, &above) || !above.grows_down || above.start <= start ||
        getrlimit(RLIMIT_STACK, &limit) != 0 || above.end - start > limit.rlim_cur)
        return false;
    if (mapping_next(start - GUARD_GAP, &below) && below.start < start && below.protection &&
        !below.grows_down)
        return false;
    return map_anonymous(start, above.start, above, 0) >= 0;
}

void memory_set_break(guest_addr start)
{
    break_start = start;
    break_end = start;
}

long emulate_brk(const struct syscall *call)
{
    guest_addr wanted = call->args[0];
    guest_addr old = break_end;
    if (wanted < break_start || wanted > ARENA_START)
        return (long)old;
    guest_addr old_top = align_up(old, PAGE_BYTES);
    guest_addr new_top = align_up(wanted, PAGE_BYTES);
    const struct mapping attributes = {.kind = MAPPING_BREAK, .protection = PROT_READ | PROT_WRITE};
    if (new_top > old_top && map_anonymous(old_top, new_top, attributes, 0) < 0)
        return (long)old;
    if (new_top < old_top)
        memory_unmap(new_top, old_top - new_top);
    break_end = wanted;
    return (long)wanted;
}

guest_addr memory_size_main_stack(size_t bytes)
{
    guest_addr low = MAIN_STACK_END - align_up(MIN(bytes, MAIN_STACK_ROOM), PAGE_BYTES);
    if (low < main_stack_low) {
        struct mapping attributes = {.kind = MAPPING_MAIN_STACK, .protection = PROT_READ | PROT_WRITE};
        struct mapping top;
        if (mapping_at(MAIN_STACK_END - 1, &top))
            attributes.protection = top.protection;
        if (map_anonymous(low, main_stack_low, attributes, MAP_NORESERVE | MAP_STACK) >= 0)
            main_stack_low = low;
    } else if (low > main_stack_low) {
        /* Natively a lower limit only stops further growth, and a stack starts out with some room. */
        guest_addr sp = vcpu.cpu.gpr[RSP];
        low = MIN(low, align_down(sp, PAGE_BYTES) - (128UL << 10));
        if (sp < MAIN_STACK_END && sp > main_stack_low && low > main_stack_low) {
            memory_unmap(main_stack_low, low - main_stack_low);
            main_stack_low = low;
        }
    }
    return main_stack_low;
}

static long call_shmat(const struct map_request *request, guest_addr start)
{
    const struct syscall *call = request->context;
    return KERNEL(SYS_shmat, call->args[0], start, call->args[2]);
}

long emulate_shmat(const struct syscall *call)
{
    int flags = (int)call->args[2];
    struct shmid_ds segment = {0};
    long result = KERNEL(SYS_shmctl, call->args[0], IPC_STAT, &segment);
    if (result < 0)
        return result;
    struct map_request request = {
        .hint = flags & SHM_RND ? align_down(call->args[1], PAGE_BYTES) : call->args[1],
        .length = align_up(segment.shm_segsz, PAGE_BYTES),
        .alignment = HUGE_PAGE_BYTES, /* the segment may be of huge pages */
        .attributes = {.kind = MAPPING_SYSTEM_V,
                       .shared = true,
                       .protection = PROT_READ | (flags & SHM_RDONLY ? 0 : PROT_WRITE) |
                                     (flags & SHM_EXEC ? PROT_EXEC : 0)},
        .map = call_shmat,
        .context = call,
    };
    if (request.hint)
        request.placement = flags & SHM_REMAP ? PLACE_EXACT : PLACE_IF_FREE;
    else if (flags & SHM_REMAP)
        return -EINVAL;
    long start = space_map(&request);
    if (start < 0)
        return start == -EEXIST ? -EINVAL : start;
    memory_note_reset(start, request.length);
    translate_invalidate(start, request.length);
    return start;
}

/* Makes a call in which the kernel unmaps all the pieces of the segment or ring at `start`. */
static long detach(const struct syscall *call, enum mapping_kind kind)
{
    guest_addr start = call->args[0];
    long result = kernel_call(call->number, call->args);
    for (struct mapping piece = {.end = start}; result == 0 && mapping_next(piece.end, &piece) &&
                                                piece.kind == kind && piece.start - piece.offset == start;) {
        memory_note_reset(piece.start, piece.end - piece.start);
        space_remove(piece.start, piece.end - piece.start);
        translate_invalidate(piece.start, piece.end - piece.start);
    }
    return result;
}

long emulate_shmdt(const struct syscall *call)
{
    return detach(call, MAPPING_SYSTEM_V);
}

long emulate_io_destroy(const struct syscall *call)
{
    return detach(call, MAPPING_KERNEL);
}

static long call_io_setup(const struct map_request *request, guest_addr start)
{
    (void)start;
    const struct syscall *call = request->context;
    return kernel_call(call->number, call->args);
}

/* The context is the address of a ring, which libaio reads. */
long emulate_io_setup(const struct syscall *call)
{
    enum { SLOT_BYTES = 32, LARGEST_RING = 512 << 20 };
    long result = space_steer_kernel(
        &(struct map_request){.length = LARGEST_RING, .map = call_io_setup, .context = call});
    guest_addr ring;
    struct {
        uint32_t id, slots;
    } header;
    if (result == 0 && guest_read(&ring, call->args[1], sizeof ring) &&
        guest_read(&header, ring, sizeof header)) {
        size_t length = align_up((header.slots + 1UL) * SLOT_BYTES, PAGE_BYTES);
        space_enter((struct mapping){.start = ring,
                                     .end = ring + length,
                                     .kind = MAPPING_KERNEL,
                                     .protection = PROT_READ | PROT_WRITE,
                                     .shared = true});
        memory_note_reset(ring, length);
    }
    return result;
}
