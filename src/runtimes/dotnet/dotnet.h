#pragma once

#include "runtimes/runtime.h"

extern const struct runtime dotnet_runtime;
