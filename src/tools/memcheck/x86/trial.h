/* Running the guest ahead on a copy of its state, with its shadows, to see what it would do. Nothing is
 * reported and nothing real changes until trial_commit. */
#pragma once

#include "tools/memcheck/x86/machine.h"

enum { MAX_TRIAL_STORES = 8, MAX_TRIAL_STORE_BYTES = 32 };

struct trial_store {
    guest_addr address;
    uint8_t size;
    bool pushed;
    origin_id origin;
    uint8_t value[MAX_TRIAL_STORE_BYTES], undefined[MAX_TRIAL_STORE_BYTES];
};

/* A bit for each general register, for the flags, and for each vector register. */
typedef uint64_t register_set;
enum { FLAGS_MEMBER = GPR_COUNT, FIRST_VECTOR_MEMBER = 32 };

struct trial {
    struct cpu cpu;
    struct register_shadow shadow;
    /* Vectors are copied only when an instruction needs them. Until then they are those of the real thread.
     */
    bool has_vectors;
    bool failed; /* it met an error, or an instruction that cannot be tried; its state means nothing */
    register_set written;
    /* Undefined because two arms left different defined values, there or in what it was computed from. */
    register_set suspects;
    register_set meant; /* suspects that were set on purpose, and are hardly the scratch of one arm */
    uint8_t exceptions; /* the flags that it has raised in MXCSR */
    uint8_t store_count;
    struct trial_store stores[MAX_TRIAL_STORES];
};

static inline unsigned vector_register_count(void)
{
    return cpu_vector_bytes == VECTOR_BYTES ? VECTOR_COUNT : VECTOR_COUNT / 2;
}

/* Starts from the calling thread's state. */
void trial_start(struct trial *trial);
void trial_copy(struct trial *to, const struct trial *from);
void trial_take_vectors(struct trial *trial);

/* The instruction at the trial's rip. False if there is none. */
bool trial_fetch(const struct trial *trial, struct x86_insn *insn);
/* Whether trial_run accepts the instruction: a computation, a move, a push or pop, or a direct jump. */
bool trial_accepts(const struct x86_insn *insn);
void trial_run(struct trial *trial, const struct x86_insn *insn);
/* A plain return. A trial that has made one is not to be committed. */
void trial_return(struct trial *trial);
bool trial_reads_suspect(const struct trial *trial, const struct x86_insn *insn);

/* Makes the trial's state the calling thread's. False, with nothing changed, if a store would fault. */
bool trial_commit(const struct trial *trial);

/* For the rules' memory accesses: lays the trial's stores over bytes just read, and adds a store. */
void trial_overlay(const struct trial *trial, guest_addr address, size_t size, uint8_t *bytes, bool values);
void trial_add_store(struct step *step, guest_addr address, size_t size, const uint8_t *undefined);
