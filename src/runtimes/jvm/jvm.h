#pragma once

#include "runtimes/runtime.h"

extern const struct runtime jvm_runtime;
