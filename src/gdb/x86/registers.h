/* A held thread's registers, as gdb numbers and lays them out. */
#pragma once

#include "base/text.h"
#include "linux/threads.h"

enum { LARGEST_REGISTER = VECTOR_BYTES };

/* The target description. */
void registers_describe(struct text *xml);
size_t register_count(void);
size_t register_bytes(size_t number);
bool register_is_pc(size_t number);

void register_read(struct thread *thread, size_t number, uint8_t *value);
/* A register whose value changes becomes defined. */
void register_write(struct thread *thread, size_t number, const uint8_t *value);

/* The calling thread's x87 state and MXCSR, to and from an FXSAVE image. */
void x87_save(uint8_t image[512]);
void x87_load(const uint8_t image[512]);

/* The address of a thread-local variable of the module with this number. False if it has no storage yet. */
bool thread_local_address(const struct thread *thread, uint64_t module, uint64_t offset, guest_addr *address);
