/* LuaJIT: the frames of its interpreter and of its traces. */
#pragma once

#include "runtimes/runtime.h"

extern const struct runtime luajit_runtime;
