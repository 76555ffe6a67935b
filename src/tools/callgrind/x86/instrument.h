/* The code that the profilers add to the guest's. */
#pragma once

#include "tools/callgrind/x86/accesses.h"
#include "translate/x86/builder.h"

/* --- instrument.c --- */

/* Changes only while the other threads are stopped, and then every translation is dropped. */
extern bool instrumenting;

/* `resuming` and `stack_switched` are the tool's to set. */
struct instrumenter profile_instrumenter(void);

/* The number of the calling thread's latest system call instruction. */
extern PER_THREAD uint32_t syscall_instruction;

/* --- instrument_calls.c. Functions go by their numbers. --- */

/* Room for a few instructions that seldom run, away from the block. */
struct code start_aside(void);

/* Control is at `pc`, the function's entry, and recorder.hint tells from where. */
void build_entering(struct builder *b, guest_addr pc, uint32_t function, bool by_call, bool is_computed);
/* It has jumped to elsewhere in a function, perhaps from within. `target` is for recorder.target. */
void build_jump_into(struct builder *b, guest_addr pc, uint32_t target);
/* Before a return. Leaves rcx borrowed. */
void build_leaving(struct builder *b);

/* --- instrument_steps.c --- */

/* Such an instruction starts a run, since an interpreted line may start with it. */
bool may_be_step(const struct x86_insn *insn);
/* At the start of a run, before it is counted. */
void build_step(struct builder *b);

/* --- instrument_simulation.c: for the current instruction, whose number is given --- */

void build_simulation(struct builder *b, uint32_t instruction);
/* After the instruction, with `counted_ahead` lowered. Up to here, registers may stay borrowed. */
void simulation_finished(struct builder *b);
/* Control has come from elsewhere, so any line of code may be the most recent. */
void simulation_forget(void);

/* Around a repeated instruction. */
void build_repeat_start(struct builder *b, uint32_t instruction);
void build_repeat_end(struct builder *b);
/* Counts the rounds so far of one that a signal has cut short, if there is one. */
void repeat_interrupted(void);
