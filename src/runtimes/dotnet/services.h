/* What the agent for .NET asks of the engine. Strings of uint16_t are UTF-16, and end with 0. */
#pragma once

#include "runtimes/services.h"

/* As the profiling interface gives it. The highest IL offsets mark prologues and the like. */
struct il_range {
    uint32_t il_offset, start, end;
};

struct dotnet_method {
    uintptr_t start;
    size_t size;
    const uint16_t *module, *type, *name; /* `name` is NULL for a stub */
    uint32_t token;
    uint32_t range_count;
    const struct il_range *ranges;
};

void vigil_dotnet_method(const struct dotnet_method *method);
/* Whether the module has a symbol file, so that IL ranges are of use. */
bool vigil_has_lines(const uint16_t *module);

/* The address of the C library's dlsym, or NULL. */
void *vigil_dlsym(void);
/* From now on the runtime finds this function as any library's DllGetClassObject, and strdup gives the
 * agent's own strings back uncopied. NULL ends that. */
void vigil_offer_profiler(void *get_class_object);
