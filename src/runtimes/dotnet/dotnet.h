/* .NET, through a profiler that vigil loads into it. */
#pragma once

#include "runtimes/runtime.h"

extern const struct runtime dotnet_runtime;
