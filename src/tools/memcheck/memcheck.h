/* Memcheck: the tool, and its options. They are fixed before the guest starts. */
#pragma once

#include "linux/tool.h"

extern const struct tool memcheck_tool;
