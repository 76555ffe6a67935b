/* The vDSO lies among the engine's addresses, which have no shadow, and finds its data by relative address.
 * So both are moved. The engine's libc remembers the old addresses of the functions, and finds jumps there.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "linux/loader.h"
#include "linux/raw.h"
#include "linux/space.h"
#include "x86/emit.h"

enum { MAX_PARTS = 4 };

struct vdso {
    struct {
        uint64_t start, end;
    } parts[MAX_PARTS]; /* in rising order; the code is last */
    size_t count;
};

static bool find_parts(struct vdso *vdso, uint64_t image)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    bool found = false;
    for (char line[256]; !found && vdso->count < MAX_PARTS && fgets(line, sizeof line, maps);) {
        if (!strstr(line, " [vvar") && !strstr(line, " [vdso]"))
            continue;
        char *rest;
        uint64_t start = strtoul(line, &rest, 16);
        vdso->parts[vdso->count].start = start;
        vdso->parts[vdso->count++].end = strtoul(rest + 1, NULL, 16);
        found = start == image;
    }
    (void)fclose(maps);
    return found && vdso->count > 1;
}

static long move(uint64_t from, uint64_t to, size_t length)
{
    return KERNEL(SYS_mremap, from, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, to);
}

static long move_parts(const struct map_request *request, guest_addr start)
{
    const struct vdso *vdso = request->context;
    uint64_t shift = start - vdso->parts[0].start;
    for (size_t i = 0; i < vdso->count; i++) {
        long result = move(vdso->parts[i].start, vdso->parts[i].start + shift,
                           vdso->parts[i].end - vdso->parts[i].start);
        if (result < 0) {
            while (i-- > 0)
                move(vdso->parts[i].start + shift, vdso->parts[i].start,
                     vdso->parts[i].end - vdso->parts[i].start);
            return result;
        }
    }
    return (long)start;
}

static void leave_jumps(uint64_t old_image, guest_addr image, size_t length)
{
    uint8_t *copy = reserve_pages(old_image, length, PROT_READ | PROT_WRITE);
    memcpy(copy, guest_pointer(image), length);
    const Elf64_Ehdr *header = guest_pointer(image);
    const Elf64_Shdr *sections = guest_pointer(image + header->e_shoff);
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        if (section->sh_type != SHT_DYNSYM)
            continue;
        const Elf64_Sym *symbols = guest_pointer(image + section->sh_offset);
        for (const Elf64_Sym *symbol = symbols; symbol < symbols + section->sh_size / sizeof *symbol;
             symbol++) {
            if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF)
                continue;
            *(struct far_jump *)(copy + symbol->st_value) = far_jump_to(image + symbol->st_value);
        }
    }
    mprotect(copy, length, PROT_READ | PROT_EXEC);
}

guest_addr load_vdso(void)
{
    uint64_t old_image = getauxval(AT_SYSINFO_EHDR);
    struct vdso vdso = {0};
    if (!old_image || !find_parts(&vdso, old_image))
        return 0;
    uint64_t old_end = vdso.parts[vdso.count - 1].end;
    struct map_request request = {
        .length = old_end - vdso.parts[0].start,
        .placement = PLACE_LOW,
        .attributes = {.kind = MAPPING_KERNEL, .protection = PROT_READ},
        .map = move_parts,
        .context = &vdso,
    };
    long start = space_map(&request);
    if (start < 0)
        return 0;
    guest_addr end = start + request.length;
    guest_addr image = end - (old_end - old_image);
    leave_jumps(old_image, image, end - image);
    space_enter((struct mapping){
        .start = image, .end = end, .kind = MAPPING_KERNEL, .protection = PROT_READ | PROT_EXEC});
    memory_note_reset(start, request.length);
    return image;
}
