/* What gdb and vigil-ctl can ask of Memcheck. */
#pragma once

#include "gdb/monitor.h"
#include "linux/tool.h"

extern const struct monitor_command memcheck_commands[];

void *memcheck_register_shadow(struct thread *thread, enum register_file file, unsigned number);
