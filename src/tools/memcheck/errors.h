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

/* --- The allocator's. --- */

void error_invalid_free(guest_addr address);
void error_mismatched_free(guest_addr address);
void error_mismatched_size(guest_addr address, size_t size, bool is_array);
/* An alignment of 0 is the default one. */
void error_mismatched_alignment(guest_addr address, size_t allocated, size_t freed, bool is_array);
void error_realloc_size_zero(guest_addr address);
void error_fishy_value(const char *function, const char *argument, int64_t value);
/* `rule` is such as "should be power of 2". */
void error_invalid_alignment(size_t alignment, const char *rule);
void error_size_not_multiple(size_t size, size_t alignment);
void error_zero_size(void);

/* --- Those of client requests. --- */

void error_client_check(guest_addr first_bad, bool inaccessible, origin_id origin);
void error_invalid_pool(guest_addr pool);

/* Switches the reports of invalid accesses within a range off, or on again. */
void errors_ignore_range(guest_addr start, size_t length, bool ignored);

/* For an access that faulted: reports it, unless its check has just done so. */
void error_faulting_access(guest_addr address, size_t size, bool is_write);

/* "a heap allocation" or the like; NULL if the origin is not known. */
const char *origin_source(origin_id origin);

/* Whether any error so far was about an undefined value. */
bool errors_saw_undefined(void);
