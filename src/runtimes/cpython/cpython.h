/* CPython 3.11 to 3.14. Everything is read from the interpreter's memory, so its symbols may be stripped. */
#pragma once

#include "runtimes/runtime.h"

extern const struct runtime cpython_runtime;
