/* What the agent uses of .NET's profiling interface, which is COM: an object points to a table of functions.
 * The numbers are places in those tables. */
#pragma once

#include "runtimes/dotnet/services.h"

typedef int32_t com_function(const void *self, ...);
typedef com_function *const *com_object;

/* True if it succeeded. */
#define COM_CALL(object, function, ...) ((*(object))[function](object, ##__VA_ARGS__) >= 0)

struct guid {
    uint32_t first;
    uint16_t second, third;
    uint8_t rest[8];
};

enum { QUERY_INTERFACE, ADD_REFERENCE, RELEASE };

/* ICorProfilerInfo9 */
enum {
    GET_FUNCTION_INFO = 15,
    GET_MODULE_INFO = 20,
    GET_MODULE_METADATA = 21,
    GET_GENERATION_BOUNDS = 54,
    SET_EVENT_MASKS = 82,
    GET_CODE_STARTS = 90,
    GET_IL_RANGES = 91,
    GET_CODE_EXTENTS = 92,
};

/* IMetaDataImport */
enum { GET_TYPE_PROPERTIES = 12, GET_METHOD_PROPERTIES = 30 };

extern com_object *profiler_info;

/* Tells the engine of each version of the function's code. False if it has none yet. */
bool announce_function(uintptr_t function, bool is_stub);
