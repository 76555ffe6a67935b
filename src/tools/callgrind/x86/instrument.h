/* The code that the profilers add to the guest's. */
#pragma once

#include "tools/callgrind/x86/accesses.h"
#include "translate/x86/builder.h"

/* --- instrument.c --- */

/* Changes only while the other threads are stopped, and then every translation is dropped. */
extern bool instrumenting;

/* `resuming` and `stack_switched` are the tool's to set. */
extern struct instrumenter profile_instrumenter;

/* The number of the calling thread's latest system call instruction. */
extern PER_THREAD uint32_t syscall_instruction;

/* --- instrument_steps.c --- */

/* Such an instruction starts a run, since an interpreted line may start with it. */
bool may_be_step(const struct x86_insn *insn);
/* At the start of a run, before it is counted. */
void build_step(struct builder *b);

/* --- instrument_simulation.c: for the current instruction, whose number is given --- */

void build_simulation(struct builder *b, uint32_t instruction);
/* Control has come from elsewhere, so any line of code may be the most recent. */
void simulation_forget(void);

/* Around a repeated instruction. */
void build_repeat_start(struct builder *b, uint32_t instruction);
void build_repeat_end(struct builder *b);
/* Counts the rounds so far of one that a signal has cut short, if there is one. */
void repeat_interrupted(void);
