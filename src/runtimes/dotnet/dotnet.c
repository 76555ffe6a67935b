/* Recognises .NET, and enters what its agent tells in the JIT code map. */
#include "runtimes/dotnet/dotnet.h"

#include <stdlib.h>
#include <string.h>

#include "linux/peek.h"
#include "runtimes/agent.h"
#include "runtimes/dotnet/portable_pdb.h"
#include "runtimes/dotnet/services.h"

AGENT_IMAGE(dotnet);

static const struct object *c_library;
static guest_addr offered_profiler;

/* --- Loading the profiler. --- */

static guest_addr dlsym_address(void)
{
    return c_library ? object_symbol(c_library, "dlsym") : 0;
}

static bool give_dlsym(struct cpu *cpu)
{
    return service_returns(cpu, dlsym_address());
}

static bool replace_dlsym(struct cpu *cpu)
{
    char name[sizeof "DllGetClassObject"];
    return guest_read_string(name, cpu->gpr[RSI], sizeof name) > 0 && !strcmp(name, "DllGetClassObject") &&
           service_returns(cpu, offered_profiler);
}

static bool replace_strdup(struct cpu *cpu)
{
    return symbols_role_at(cpu->gpr[RDI]) == ROLE_AGENT && service_returns(cpu, cpu->gpr[RDI]);
}

static bool offer_profiler(struct cpu *cpu)
{
    if (offered_profiler != cpu->gpr[RDI]) {
        translate_replace(dlsym_address(), cpu->gpr[RDI] ? replace_dlsym : NULL);
        translate_replace(object_symbol(c_library, "strdup"), cpu->gpr[RDI] ? replace_strdup : NULL);
    }
    offered_profiler = cpu->gpr[RDI];
    return true;
}

/* --- Methods. --- */

/* The caller frees it. */
static char *from_utf16(const uint16_t *units)
{
    enum { SURROGATE_MASK = 0xfc00, HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00 };
    struct text text = {0};
    text_add(&text, "");
    while (*units) {
        uint32_t point = *units++;
        if ((point & SURROGATE_MASK) == HIGH_SURROGATE && (*units & SURROGATE_MASK) == LOW_SURROGATE)
            point = 0x10000 + ((point - HIGH_SURROGATE) << 10) + (*units++ - LOW_SURROGATE);
        text_add_utf8(&text, point);
    }
    return text.chars;
}

static bool has_lines(struct cpu *cpu)
{
    char *module = from_utf16(guest_pointer(cpu->gpr[RDI]));
    bool has = pdb_of(module);
    free(module);
    return service_returns(cpu, has);
}

static int compare_lines(const void *a, const void *b)
{
    return (int)(((const struct code_line *)a)->offset - ((const struct code_line *)b)->offset);
}

static const struct source_place *with_line(struct source_place place, uint32_t token, uint32_t il_offset)
{
    const struct portable_pdb *pdb = pdb_of(place.module);
    char *path = NULL;
    if (pdb && pdb_find_line(pdb, token, il_offset, &path, &place.line))
        place.path = path;
    const struct source_place *kept = place_intern(place);
    free(path);
    return kept;
}

static void add_method(const struct dotnet_method *method, struct generated_code code)
{
    char *module = from_utf16(method->module), *type = from_utf16(method->type),
         *own = from_utf16(method->name);
    char *name = format_string("%s.%s", type, own);
    struct source_place place = {.function = name, .module = module};
    struct code_line *lines = allocate((method->range_count + 1) * sizeof *lines);
    for (const struct il_range *range = method->ranges; range < method->ranges + method->range_count; range++)
        if ((int32_t)range->il_offset >= 0 && range->start < range->end)
            lines[code.line_count++] =
                (struct code_line){range->start, with_line(place, method->token, range->il_offset)};
    qsort(lines, code.line_count, sizeof *lines, compare_lines);
    code.role = ROLE_MANAGED;
    code.place = with_line(place, method->token, 0);
    code.lines = lines;
    const struct generated_code *known = generated_at(code.start);
    if (!known || known->start != code.start || known->place != code.place)
        generated_add(&code);
    free(lines);
    free(name);
    free(own);
    free(type);
    free(module);
}

static bool note_method(struct cpu *cpu)
{
    const struct dotnet_method *method = guest_pointer(cpu->gpr[RDI]);
    struct generated_code code = {.start = method->start, .size = method->size, .role = ROLE_STUB};
    if (method->name)
        add_method(method, code);
    else
        generated_add(&code);
    return true;
}

/* --- The runtime. --- */

static const struct agent_service services[] = {{"vigil_dlsym", give_dlsym},
                                                {"vigil_offer_profiler", offer_profiler},
                                                {"vigil_has_lines", has_lines},
                                                {"vigil_dotnet_method", note_method}};
static const struct agent agent = {".NET", dotnet_agent_image, services, COUNT_OF(services)};

static bool recognises(struct object *object)
{
    static const char *const own_files[] = {
        "dotnet", "libcoreclr.so", "libclrjit.so", "libclrgc*.so", "libhostfxr.so", "libhostpolicy.so", NULL};
    const char *file = base_name(object_path(object));
    if (!strcmp(object_soname(object), "libc.so.6"))
        c_library = object;
    if (any_pattern_matches(own_files, file))
        object_set_role(object, ROLE_RUNTIME);
    if (strcmp(file, "libcoreclr.so") != 0)
        return false;
    agent_load(&agent, object);
    return true;
}

const struct runtime dotnet_runtime = {
    .name = ".NET", .recognises = recognises, .lacks_gc_stress = true, .expects_fault = fault_is_null_check};
