/* Building a block: what the translator and a tool's instrumenter share. All of it runs under the cache's
 * lock.
 *
 * Guest registers stay in the real ones. Added code borrows what it needs, and may destroy the status flags
 * only while they are dead or saved. The side table knows of both, so a fault or an exit may come at any
 * point. */
#pragma once

#include "translate/cache.h"
#include "translate/x86/gate.h"

/* What an instruction does to rsp, apart from the slot of a call or return. */
enum stack_change {
    STACK_KEPT,
    STACK_STEPPED, /* by `stack_step` */
    STACK_LOWERED, /* by an amount that is not known */
    STACK_LOADED,
};

/* A guest instruction of the block. */
struct planned {
    struct x86_insn insn;
    enum stack_change stack_change;
    int32_t stack_step;
    bool flags_live, flags_live_after;
    bool careful; /* a return or indirect call across which the flags may matter, against convention */
};

struct builder {
    struct code *code;
    struct block *block;
    const struct planned *now, *end; /* the rest of the block */
    guest_addr pc;
    enum transfer entry; /* how the current instruction was reached: TO_PLAIN for all but the block's first */
    block_state state;
    bool flags_live;
    spill_set spilled;
    uint8_t pushed;
    bool tentative;
    uint8_t counted_ahead; /* a profiler's: instructions from this one on that it has counted already */
    uint32_t instruction_start;
};

struct instrumenter {
    /* The least state that is true of the calling thread. */
    block_state (*current_state)(void);
    /* Nothing but `state` is known here: at the start of a block, and after a call. */
    void (*forget)(struct builder *);
    /* Adds code before the current instruction, and sets `state` to what follows it. */
    void (*instruction)(struct builder *);
    /* The body of a TO_DETOUR for the current instruction. */
    void (*detour)(struct builder *);
    /* A call has just pushed its return address. Flags are live. */
    void (*called)(struct builder *);
    /* A replacement has run, and is about to return. */
    void (*replaced)(struct builder *);
    /* rsp was loaded, and stayed in its frame: what lies between vcpu.previous_sp and a higher rsp is dead.
     */
    void (*stack_loaded)(struct builder *);

    /* These run on the thread concerned, outside the cache. */
    void (*stack_died)(guest_addr start, guest_addr end);
    void (*stack_switched)(void);
    /* The dispatcher did an instruction's work, and wrote these registers and this many bytes at rsp. */
    void (*emulated)(uint16_t gprs, size_t pushed);
    void (*log_stats)(void);

    /* For a profiler, which sets all of these. Its `instruction` sees nops too. */
    /* Adds code after the current instruction, if control can run on. */
    void (*finished)(struct builder *);
    /* Adds code where a call or an indirect jump reaches `pc`. A call has its frame, and rcx points to it.
     * `how` is TO_CALLEE, a door, or TO_PLAIN where the current instruction's target was guessed. */
    void (*arrived)(struct builder *, guest_addr pc, enum transfer how);
    /* Outside the cache: so many instructions from `pc` ran uncounted, or, if negative, did not run after
     * all.
     */
    void (*recount)(guest_addr pc, int instructions);
    /* The dispatcher is about to go on at rip. This may stop the other threads. */
    void (*resuming)(void);
};

extern const struct instrumenter *instrumenter;
/* Its hooks do nothing. A tool that needs few starts from a copy. */
extern const struct instrumenter idle_instrumenter;

/* Such an instruction is dropped, and shown to a profiler only. */
static inline bool has_no_effect(const struct x86_form *form)
{
    return form->mnemonic == ZYDIS_MNEMONIC_NOP || form->mnemonic == ZYDIS_MNEMONIC_ENDBR64;
}

/* Records in the side table that the code from here on belongs to `pc`. */
void build_mark(struct builder *b, bool boundary);

/* Starts or ends code in which a fault is not the guest's, and leads to TO_TOOL_2. */
void build_tentative(struct builder *b, bool tentative);

/* A register that is neither borrowed yet nor in `avoid`. Never rax; rcx comes after the other low ones. */
enum gpr borrow(struct builder *b, uint16_t avoid);
/* The same for code that runs often and can use any register. Never rax or rcx. */
enum gpr borrow_idle(struct builder *b, uint16_t avoid);
void borrow_this(struct builder *b, enum gpr reg);
/* The same, but it may be borrowed already. */
void hold(struct builder *b, enum gpr reg);
/* Makes the status flags free to destroy. It costs nothing where they are dead. */
void borrow_flags(struct builder *b);
/* Restores those of the set that are borrowed. */
void give_back(struct builder *b, spill_set set);
enum { EVERYTHING = 0xffff };

/* Leaves the block, giving everything back on the way. Returns the exit's stub. */
const uint8_t *build_exit(struct builder *b, enum condition condition, enum transfer transfer, guest_addr pc,
                          block_state state);

/* The current instruction's memory operand, as one with no segment that is not relative to rip. May borrow.
 */
struct mem build_address(struct builder *b);

/* Calls record->function with a lasting copy of the record, and every guest register in vcpu.cpu. Nothing may
 * be borrowed. */
void build_callout(struct builder *b, const struct callout *record, size_t record_bytes);
/* The same for record->replacement. Sets ZF if that declined. */
void build_replacement_call(struct builder *b, const struct callout *record);

/* Calls a LIGHT function. Anything may be borrowed, and the flags must be free. */
void build_light_call(struct code *code, void (*function)(void));

/* Adds to a counter of the engine's, with no care for races. Spares the flags. */
void build_increase(struct builder *b, struct mem counter, int32_t amount);
