/* The files under /proc that would show the engine instead of the guest. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The path of an open file, or "" if /proc cannot tell. */
void descriptor_path(int fd, char path[PATH_MAX]);

/* If the open file is /proc/PID/NAME or /proc/PID/task/TID/NAME of this process, returns NAME; else "". The
 * result lies in `buffer`. */
const char *own_proc_entry(int fd, char buffer[PATH_MAX]);

/* If `path` names this process's `exe` link, replaces it by a link to the guest's executable. */
bool redirect_own_executable(int directory, char path[PATH_MAX]);
