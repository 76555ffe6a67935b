#pragma once

#include "runtimes/runtime.h"

extern const struct runtime node_runtime;
