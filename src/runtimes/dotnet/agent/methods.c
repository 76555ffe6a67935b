/* Finds the code, names and IL offsets of methods. */
#include "runtimes/dotnet/agent/profiling.h"

enum { NAME_UNITS = 512, PATH_UNITS = 4096, MOST_VERSIONS = 16, MOST_RANGES = 2048 };

struct names {
    uint16_t module[PATH_UNITS], type[NAME_UNITS], method[NAME_UNITS];
};

static bool find_names(uintptr_t function, struct names *names, uint32_t *token)
{
    static const struct guid metadata_import = {
        0x7dac8207, 0xd3ae, 0x4c75, {0x9b, 0x67, 0x92, 0x80, 0x1a, 0x49, 0x7d, 0x44}};
    uintptr_t type, module;
    uint32_t type_token, length;
    com_object *metadata;
    names->module[0] = names->type[0] = 0;
    if (!COM_CALL(profiler_info, GET_FUNCTION_INFO, function, &type, &module, token) ||
        !COM_CALL(profiler_info, GET_MODULE_METADATA, module, 0, &metadata_import, &metadata) || !metadata)
        return false;
    (void)COM_CALL(profiler_info, GET_MODULE_INFO, module, NULL, PATH_UNITS, &length, names->module, NULL);
    bool is_named = COM_CALL(metadata, GET_METHOD_PROPERTIES, *token, &type_token, names->method, NAME_UNITS,
                             &length, NULL, NULL, NULL, NULL, NULL);
    if (is_named)
        (void)COM_CALL(metadata, GET_TYPE_PROPERTIES, type_token, names->type, NAME_UNITS, &length, NULL,
                       NULL);
    (void)COM_CALL(metadata, RELEASE);
    return is_named;
}

static void announce_code(struct dotnet_method method)
{
    struct {
        uintptr_t start;
        size_t size;
    } extents[2]; /* the hot code and the cold */
    struct il_range ranges[MOST_RANGES];
    uint32_t count = 0;
    if (!COM_CALL(profiler_info, GET_CODE_EXTENTS, method.start, 2, &count, extents) || !count)
        return;
    method.size = extents[0].size;
    method.ranges = ranges;
    if (method.name && vigil_has_lines(method.module) &&
        COM_CALL(profiler_info, GET_IL_RANGES, method.start, MOST_RANGES, &count, ranges))
        method.range_count = count < MOST_RANGES ? count : MOST_RANGES;
    vigil_dotnet_method(&method);
}

bool announce_function(uintptr_t function, bool is_stub)
{
    uintptr_t starts[MOST_VERSIONS];
    uint32_t count = 0;
    if (!COM_CALL(profiler_info, GET_CODE_STARTS, function, 0UL, MOST_VERSIONS, &count, starts) || !count)
        return false;
    struct names names;
    struct dotnet_method method = {.module = names.module, .type = names.type};
    if (!is_stub && find_names(function, &names, &method.token))
        method.name = names.method;
    for (uint32_t i = 0; i < count && i < MOST_VERSIONS; i++) {
        method.start = starts[i];
        announce_code(method);
    }
    return true;
}
