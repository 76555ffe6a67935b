/* Watchpoints, of any number and size. Private to this folder. They change only during a stop. */
#pragma once

#include "gdb/stops.h"

/* As the protocol numbers them. */
enum watch_kind { WATCH_WRITE = 2, WATCH_READ, WATCH_ACCESS };

/* False if the range is not the guest's. */
bool watchpoint_set(enum watch_kind kind, guest_addr start, size_t length, bool is_set);
void watchpoints_clear(void);
size_t watchpoint_count(void);
/* Call at the end of a stop. */
void watchpoints_arm(void);

/* Whether the calling thread has stopped before an instruction that watchpoints_step must run. */
bool watchpoints_need_step(void);
/* translate_step, noting what the instruction touches. */
enum stop_reason watchpoints_step(void);
/* Notes what the kernel has changed. */
void watchpoints_after_syscall(void);
/* Takes the hit that the calling thread has yet to report. False if there is none. */
bool watchpoints_take_hit(struct stop *stop);
/* Whether the stop is a hit of a watchpoint that has been removed since. */
bool watchpoint_is_gone(const struct stop *stop);
