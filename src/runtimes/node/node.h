/* Node.js, through V8's code events. */
#pragma once

#include "runtimes/runtime.h"

extern const struct runtime node_runtime;
