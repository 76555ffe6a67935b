/* HotSpot: its frames from its own tables, and its collections through JVMTI. */
#pragma once

#include "runtimes/runtime.h"

extern const struct runtime jvm_runtime;
