/* What gdb and vigil-ctl can ask of Callgrind. */
#pragma once

#include "gdb/monitor.h"

extern const struct monitor_command callgrind_commands[];
