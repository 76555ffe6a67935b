/* Turns what happens to the guest process into reports. */
#pragma once

#include "linux/process.h"

extern const struct observer report_observer;

/* requests.c: the client requests of valgrind.h that belong to no tool. */
bool serve_core_request(const uint64_t words[6], uint64_t *answer);

/* track_fds.c: --track-fds and --modify-fds. */
void track_fds_after_syscall(struct syscall *call);
void track_fds_report(void);
/* Lists the open descriptors in the log, and counts no error. */
void track_fds_list(void);
