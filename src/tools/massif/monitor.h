/* What gdb and vigil-ctl can ask of Massif. */
#pragma once

#include "gdb/monitor.h"

extern const struct monitor_command massif_commands[];
