/* The code cache: its memory, the blocks in it and the links between them. Private to the translator.
 * All but block_at, mark_at and cache_holds need the cache's lock. Nothing is freed before cache_reset. */
#pragma once

#include "base/lock.h"
#include "translate/translate.h"
#include "x86/emit.h"

/* What the tool assumes on entry to a block; 0 without a tool. Code made for a state is right for any subset
 * of it. A link to more than KEYED_STATE_BITS bits asks the tool for the exact state instead. */
typedef uint16_t block_state;
enum { ANY_STATE = 0xffff, KEYED_STATE_BITS = 6, STATE_TAG_SHIFT = 48 };

/* How control passes from one block to the next. */
enum transfer {
    /* To another block, which is made when first needed and then linked. */
    TO_PLAIN,
    TO_CALLEE,    /* by a real call: pushes a call frame, then goes on as TO_PLAIN */
    TO_GENERAL,   /* the version for ANY_STATE */
    TO_UNWATCHED, /* what follows a watcher, which may be a wrapper */
    TO_UNWRAPPED, /* what a wrapper wraps, which may be a replacement */
    TO_ORIGINAL,  /* a replaced function's own code */
    TO_SINGLE,    /* one instruction, for the trap flag */
    TO_TOOL,      /* the tool treats the first instruction in its own way */
    TO_TOOL_2,
    TO_TOOL_MIDWAY, /* the same, but its work on that instruction has begun */
    TO_DETOUR,      /* a private piece of the tool's, which returns to the start of the instruction */
    /* Through a branch table, whose entries check the target and its state. */
    TO_JUMP_DOOR,
    TO_CALL_DOOR,

    /* To the dispatcher, every time. */
    FIRST_EXIT,
    EXIT_INTERRUPT = FIRST_EXIT,
    EXIT_FAULT,
    EXIT_RETRY,
    EXIT_SYSCALL,
    EXIT_CPUID,
    EXIT_CLIENT_REQUEST,
    EXIT_WRAPPED_ADDRESS,
    EXIT_CALL_ORIGINAL,
    EXIT_WATCHED,
    EXIT_RETURN, /* one that the call stack did not foresee */
    EXIT_HOT_JUMP,
    EXIT_STACK_MOVED,
    EXIT_CODE_CHANGED,
    EXIT_UNFETCHABLE,
    EXIT_ILLEGAL,
    EXIT_FAR,
    EXIT_TRAP_FLAG,
    EXIT_BREAKPOINT,
    TRANSFER_COUNT,
};

struct destination_key {
    guest_addr pc;
    block_state state;
    uint8_t transfer; /* enum transfer */
};

/* A bit for each register whose guest value is in vcpu.spill. That of rsp stands for vcpu.saved_flags. */
typedef uint16_t spill_set;
enum { SPILLED_FLAGS = 1 << RSP };

/* A way out of a block. Until it is linked it leads to a stub, which tells the dispatcher its number. */
struct exit {
    guest_addr pc;
    uint32_t site;          /* the offset of the jump's displacement; 0 if it cannot be linked */
    uint32_t next_incoming; /* the next exit that is linked to the same block */
    uint32_t back;          /* the offset of the start of its instruction */
    block_state state;
    spill_set spilled;
    uint8_t transfer;
    bool flags_live;
};

/* A row of the side table: from this host offset to the next row's, how to get the guest's state back. */
struct mark {
    uint16_t host, guest; /* offsets within the block */
    spill_set spilled;
    bool tentative : 1; /* a fault here is not the guest's: the instruction starts again as TO_TOOL_2 */
    uint8_t pushed : 7; /* bytes to add to rsp */
    bool boundary : 1;  /* at exactly this offset, the CPU holds the guest's state */
    bool landing : 1;   /* here is the jump by which a return that is not for this call site leaves */
    uint8_t counted_ahead : 6;
};

struct block {
    guest_addr pc;
    uint32_t code;                                   /* an offset in the cache */
    uint32_t first_mark;                             /* its marks end where the next block's begin */
    uint32_t next_version, next_in_chunk, next_door; /* block numbers; 0 ends a list */
    uint32_t incoming;                               /* an exit's number */
    uint32_t door_miss;                              /* the offset of a door's jump to the next door */
    uint16_t guest_bytes;
    block_state state;
    uint8_t transfer;
    bool dead : 1, installed : 1;
};

/* Exits that belong to no block. */
enum {
    INTERRUPT_EXIT = 1,
    FAULT_EXIT,
    RETRY_EXIT,
    RETURN_EXIT,
    JUMP_MISS_EXIT,
    CALL_MISS_EXIT,
    FIRST_BLOCK_EXIT
};

enum { BRANCH_TABLE_SLOTS = 1 << 16, MAX_BLOCK_GUEST_BYTES = 1024 };

extern uint8_t *cache_base;
extern struct code cache_code; /* where the next block goes */

void cache_init(void);
void cache_lock(void);
void cache_unlock(void);
/* Forgets everything. No thread may be in the cache. */
void cache_reset(void);
bool cache_is_full(void);
/* The cache never counts as full while a suspended callout is still to return into it. */
extern _Atomic unsigned cache_pins;
bool cache_holds(const void *host);
size_t cache_code_bytes(void);

static inline uint32_t cache_offset(const void *host)
{
    return (const uint8_t *)host - cache_base;
}

/* Lasting zeroed memory for a tool, which blocks can address directly. */
#define CACHE_ANNEX_BYTES (256UL << 20)
static inline void *cache_annex(void)
{
    return cache_base - CACHE_ANNEX_BYTES;
}

/* Aligned to 16 bytes, and within reach of the code. */
void *cache_copy(const void *data, size_t bytes);

/* Starts a block at cache_code. It can be found at once, unless it is a detour. */
struct block *block_begin(struct destination_key key);
void block_add_mark(struct block *block, struct mark mark);
struct block *block_find(struct destination_key key);
/* For a key that has no block: another that may stand in, once the address has too many versions. Its state
 * is ANY_STATE if there is no better one. */
struct destination_key block_substitute(struct destination_key key);
void blocks_invalidate(guest_addr start, size_t length);

/* Safe in a signal handler. NULL if the address is in no block. */
struct block *block_at(const uint8_t *host);
const struct mark *mark_at(const struct block *block, const uint8_t *host);

/* Emits a jump or call out of the current block, and links it if its destination exists. Returns its stub. */
const uint8_t *exit_emit(struct code *code, enum condition condition, struct exit exit);
struct exit *exit_numbered(uint32_t number);
const uint8_t *exit_stub(uint32_t number);
void exit_link(uint32_t number, struct block *target);

/* The operand of an indirect jump or call through the table, with the slot's number in rcx. */
struct mem branch_table_slot(enum transfer door);
/* Puts a finished door at the head of its slot's chain. */
void door_install(struct block *door);
