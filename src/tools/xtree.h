/* Execution trees: figures by stack, in Callgrind's file format (--xtree-memory, --xtree-leak). */
#pragma once

#include "base/options.h"
#include "gdb/monitor.h"
#include "translate/traces.h"

/* These count only under --xtree-memory=full. Any thread may call. */
void xtree_note_allocation(trace_id stack, size_t size);
void xtree_note_free(trace_id stack, size_t size);
/* The two that follow call `note_heap`, which gives this all that is in use. They need the other threads
 * stopped. */
void xtree_note_in_use(trace_id stack, uint64_t bytes, uint64_t blocks);
/* Writes the file of --xtree-memory, if one is asked for. */
void xtree_write_memory(void (*note_heap)(void));
/* The monitor command xtmemory. */
void xtree_memory_command(void (*note_heap)(void), struct words *words);

/* A leak check notes each loss record and then writes the file. */
void xtree_note_loss(trace_id stack, enum leak_kind kind, uint64_t bytes, uint64_t indirect_bytes,
                     uint64_t blocks);
void xtree_write_leaks(void);
