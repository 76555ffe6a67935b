/* Memcheck's errors. Each is reported on the calling thread, with vcpu.cpu.rip as its innermost frame. */
#pragma once

#include "tools/memcheck/shadow.h"

void error_invalid_access(guest_addr address, size_t size, bool is_write);
void error_invalid_jump(guest_addr target);
void error_undefined_condition(origin_id origin);
void error_undefined_value(size_t size, origin_id origin);

/* `parameter` is such as "write(buf)". */
void error_syscall_value(const char *parameter, origin_id origin);
void error_syscall_memory(const char *parameter, guest_addr first_bad, bool inaccessible, origin_id origin);

/* `length` is 0 for a function that takes none, such as strcpy. `function` must last. */
void error_overlap(const char *function, guest_addr to, guest_addr from, size_t length);
