#include "runtimes/agent.h"

#include <elf.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "linux/space.h"
#include "linux/threads.h"
#include "runtimes/collections.h"
#include "symbols/generated.h"

#define WRAP_PREFIX "__wrap_"
#define REAL_PREFIX "__real_"

enum { STUB_BYTES = 16 };

/* The image is of vigil's own making, and is trusted. */
struct image_view {
    const char *bytes;
    const Elf64_Phdr *segments, *segments_end;
    const Elf64_Shdr *sections, *sections_end;
    const Elf64_Sym *symbols;
    size_t symbol_count;
    const char *names;
};

static struct image_view view_of(const struct agent *agent)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)agent->image;
    struct image_view view = {.bytes = agent->image,
                              .segments = (const Elf64_Phdr *)(agent->image + header->e_phoff),
                              .sections = (const Elf64_Shdr *)(agent->image + header->e_shoff)};
    view.segments_end = view.segments + header->e_phnum;
    view.sections_end = view.sections + header->e_shnum;
    const Elf64_Shdr *table = view.sections;
    while (table->sh_type != SHT_DYNSYM)
        table++;
    view.symbols = (const Elf64_Sym *)(view.bytes + table->sh_offset);
    view.symbol_count = table->sh_size / sizeof *view.symbols;
    view.names = view.bytes + view.sections[table->sh_link].sh_offset;
    return view;
}

static replacement *service_among(const struct agent_service *services, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (!strcmp(services[i].name, name))
            return services[i].function;
    return NULL;
}

static replacement *service_named(const struct agent *agent, const char *name)
{
    replacement *own = service_among(agent->services, agent->service_count, name);
    return own ? own : service_among(collection_services, collection_service_count, name);
}

static const char *without_prefix(const char *name, const char *prefix)
{
    return starts_with(name, prefix) ? name + strlen(prefix) : name;
}

/* The first symbol that the agent needs and the object lacks, or NULL. */
static const char *missing_symbol(const struct agent *agent, const struct image_view *view,
                                  struct object *object)
{
    for (const Elf64_Sym *symbol = view->symbols + 1; symbol < view->symbols + view->symbol_count; symbol++) {
        const char *name = without_prefix(view->names + symbol->st_name, REAL_PREFIX);
        if (!symbol->st_shndx && ELF64_ST_BIND(symbol->st_info) != STB_WEAK && !service_named(agent, name) &&
            !object_symbol(object, name))
            return name;
    }
    return NULL;
}

/* `stub` is a spare address for this symbol. */
static guest_addr resolve(const struct agent *agent, struct object *object, const char *name, guest_addr stub)
{
    replacement *service = service_named(agent, name);
    if (service) {
        translate_replace(stub, service);
        return stub;
    }
    guest_addr address = object_symbol(object, without_prefix(name, REAL_PREFIX));
    if (!address || !starts_with(name, REAL_PREFIX))
        return address;
    translate_bypass(stub, address);
    return stub;
}

static void relocate(const struct agent *agent, const struct image_view *view, struct object *object,
                     guest_addr base, guest_addr stubs)
{
    for (const Elf64_Shdr *section = view->sections; section < view->sections_end; section++) {
        const Elf64_Rela *entries = (const Elf64_Rela *)(view->bytes + section->sh_offset);
        for (size_t i = 0; section->sh_type == SHT_RELA && i < section->sh_size / sizeof *entries; i++) {
            size_t number = ELF64_R_SYM(entries[i].r_info);
            const Elf64_Sym *symbol = &view->symbols[number];
            guest_addr value =
                !number || symbol->st_shndx
                    ? base + symbol->st_value
                    : resolve(agent, object, view->names + symbol->st_name, stubs + number * STUB_BYTES);
            *(guest_addr *)guest_pointer(base + entries[i].r_offset) = value + entries[i].r_addend;
        }
    }
}

static void install_wrappers(const struct image_view *view, struct object *object, guest_addr base)
{
    for (const Elf64_Sym *symbol = view->symbols; symbol < view->symbols + view->symbol_count; symbol++) {
        const char *name = view->names + symbol->st_name;
        guest_addr wrapped =
            starts_with(name, WRAP_PREFIX) ? object_symbol(object, name + strlen(WRAP_PREFIX)) : 0;
        if (wrapped)
            translate_wrap(wrapped, base + symbol->st_value, true);
    }
}

static size_t mapped_bytes(const struct image_view *view)
{
    size_t bytes = 0;
    for (const Elf64_Phdr *segment = view->segments; segment < view->segments_end; segment++)
        if (segment->p_type == PT_LOAD)
            bytes = MAX(bytes, align_up(segment->p_vaddr + segment->p_memsz, PAGE_BYTES));
    return bytes;
}

guest_addr agent_load(const struct agent *agent, struct object *object)
{
    struct image_view view = view_of(agent);
    const char *missing = missing_symbol(agent, &view, object);
    if (missing) {
        log_line("This version of %s is not known to vigil, which will not see into it: %s has no %s.",
                 agent->runtime, object_path(object), missing);
        return 0;
    }
    size_t bytes = mapped_bytes(&view), stub_bytes = view.symbol_count * STUB_BYTES;
    /* High, since the loader may not have mapped all of the object yet. */
    long base =
        memory_map((struct map_request){.length = bytes, .attributes.protection = PROT_READ | PROT_WRITE},
                   MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (base < 0) {
        log_line("vigil will not see into %s: its agent cannot be mapped: %s.", agent->runtime,
                 strerror((int)-base));
        return 0;
    }
    guest_addr stubs = mappings_add_stubs(stub_bytes);
    for (const Elf64_Phdr *segment = view.segments; segment < view.segments_end; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        memcpy(guest_pointer(base + segment->p_vaddr), view.bytes + segment->p_offset, segment->p_filesz);
        if (segment->p_flags & PF_X)
            space_protect(base + segment->p_vaddr, align_up(segment->p_memsz, PAGE_BYTES),
                          PROT_READ | PROT_EXEC, -1);
    }
    relocate(agent, &view, object, base, stubs);
    generated_add(&(struct generated_code){.start = base, .size = bytes, .role = ROLE_AGENT});
    generated_add(&(struct generated_code){.start = stubs, .size = stub_bytes, .role = ROLE_AGENT});
    install_wrappers(&view, object, base);
    return base;
}

static guest_addr exported_function(const struct agent *agent, guest_addr base, const char *name)
{
    struct image_view view = view_of(agent);
    for (const Elf64_Sym *symbol = view.symbols; symbol < view.symbols + view.symbol_count; symbol++)
        if (symbol->st_shndx && !strcmp(view.names + symbol->st_name, name))
            return base + symbol->st_value;
    internal_error("the agent for %s has no %s", agent->runtime, name);
}

guest_addr agent_load_collector(const struct agent *agent, struct object *object)
{
    guest_addr base = agent_load(agent, object);
    return base ? exported_function(agent, base, "vigil_collect") : 0;
}

bool agent_collect(guest_addr function)
{
    uint64_t collected;
    return function && guest_call_anywhere(function, NULL, &collected) && (uint8_t)collected;
}
