/* What gdb and vigil-ctl can ask of a managed runtime. */
#pragma once

#include "gdb/monitor.h"

extern const struct monitor_command runtime_commands[];
