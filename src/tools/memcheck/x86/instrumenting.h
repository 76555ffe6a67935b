/* What the parts of the instrumenter share. All of it runs under the cache's lock.
 *
 * A block's state has a bit for each general register that may hold undefined bits, and that of rsp stands
 * for the flags. It only says where to look: register_shadow is exact in every state. */
#pragma once

#include "tools/memcheck/x86/step.h"
#include "translate/x86/builder.h"

enum { STATE_FLAGS = 1 << RSP };

/* Where a failed test leads. Each is a version of the code from that instruction on. */
#define TO_SUSPECT TO_TOOL /* expects undefined bits, and carries them inline if it can */
#define TO_STEP TO_TOOL_2  /* calls step_instruction */
#define TO_STEPPED                                                                                           \
    TO_TOOL_MIDWAY /* step_instruction has run, and left more undefined than its block expected */

enum { CLEAN_RANGES = 8 };

/* What the code so far has established, on the way to the current instruction. */
struct knowledge {
    uint8_t suspect_bytes[GPR_COUNT];     /* of each register in the state: those that may be undefined */
    uint16_t clean_lanes[VECTOR_COUNT];   /* lane_tracked is 0 */
    uint16_t tracked_lanes[VECTOR_COUNT]; /* lane_tracked is set */
    /* Registers whose shadow has no SHADOW_ESCAPE byte; for a vector, in its `tracked_lanes`. */
    uint16_t plain_gprs;
    uint32_t plain_vectors;
    uint32_t suspect_vectors; /* were given undefined bits */
    uint8_t clean_masks;
    bool x87_clean, uppers_clean;
    bool computes_undefined; /* arithmetic has met undefined bits, so more is likely to */
    bool red_zone_noted;     /* red_zone_written_at is rsp */
    bool has_frame;          /* rbp is rsp + frame_bytes */
    int64_t frame_bytes;
    guest_addr frame_made_at;
    struct clean_range {
        struct mem start;
        unsigned bytes;           /* 0: unused */
    } clean_ranges[CLEAN_RANGES]; /* memory whose shadow is 0 */
    unsigned next_range;
};
extern struct knowledge known;

static inline struct mem shadow_operand(struct mem guest)
{
    guest.segment = SEGMENT_GS;
    guest.disp -= GS_BIAS;
    return guest;
}

static inline uint16_t registers_of(struct mem mem)
{
    return (mem.base >= 0 ? 1 << mem.base : 0) | (mem.index >= 0 ? 1 << mem.index : 0);
}

static inline unsigned low_bits(unsigned count)
{
    return (1U << count) - 1;
}

/* The widest access that fits in `bytes`. */
static inline unsigned piece_of(unsigned bytes)
{
    return bytes >= 8 ? 8 : bytes >= 4 ? 4 : bytes >= 2 ? 2 : 1;
}

/* Leaves for another version of the current instruction. */
static inline void bail_out(struct builder *b, enum condition condition, enum transfer transfer)
{
    build_exit(b, condition, transfer, b->pc, b->state);
}

/* --- instrument_filter.c: the clean path. --- */

/* Leaves unless the instruction's inputs are defined and its memory accessible; marks its outputs defined. */
void filter_instruction(struct builder *b, const struct effects *effects);

void require_zero(struct builder *b, struct mem mem, unsigned bytes, enum transfer otherwise);
void require_defined_address(struct builder *b);
/* `bytes` has a bit for each byte of the register. */
void require_defined_gpr(struct builder *b, enum gpr reg, unsigned bytes, enum transfer otherwise);
void set_suspect_bytes(struct builder *b, enum gpr reg, unsigned bytes);
void define_lanes(struct builder *b, unsigned reg, unsigned lanes);
void note_tracked_uppers(struct builder *b);
void define_flags(struct builder *b);
void forget_clean_ranges(uint16_t based_on);

/* --- instrument_carry.c: the tracked path of moves. --- */

/* An operand, with where its shadow is. */
struct place {
    enum operand_kind kind;
    unsigned reg, bytes;
    struct mem guest; /* of memory */
    struct mem shadow;
    int64_t value; /* of an immediate */
};

/* The caller fills in the addresses of memory and the value of an immediate. */
struct place place_of(const struct x86_operand *operand);
/* Whether it is a register that may hold undefined bits. */
bool is_suspect(const struct place *place);

static inline bool is_integer_storage(const struct place *place)
{
    return (place->kind == OPERAND_GPR && place->reg != RSP) || place->kind == OPERAND_MEMORY;
}

/* Gives a general register or memory the shadow that is in `from`. A `plain` one has no SHADOW_ESCAPE byte.
 */
void store_shadow(struct builder *b, const struct place *to, enum gpr from, unsigned suspect_bytes,
                  bool plain);

/* Carries undefined bits through the instruction inline, if it is of a kind that allows it. Unless
 * `expected`, it does so only if its source is likely to hold some. Adds nothing if it returns false. */
bool carry_instruction(struct builder *b, const struct effects *effects, bool expected);

/* Leaves for TO_STEP unless the memory is accessible. The flags and `scratch` must be borrowed. */
void require_accessible(struct builder *b, struct mem guest, unsigned bytes, bool is_store, enum gpr scratch);
/* The same unless no byte of the shadow is SHADOW_ESCAPE. */
void require_no_escape(struct builder *b, struct mem shadow, unsigned bytes, enum gpr scratch);

/* --- instrument_integer.c: the tracked path of logic and arithmetic. --- */

/* As carry_instruction. */
bool carry_integer_instruction(struct builder *b, const struct effects *effects, bool expected);

/* --- instrument_vector.c: vectors with undefined lanes, and gathers. --- */

/* As carry_instruction. */
bool carry_vector_instruction(struct builder *b, const struct effects *effects, bool expected);
/* Leaves for TO_STEP unless the lanes that the instruction reads, though tracked, have no undefined bit. */
void untrack_defined_lanes(struct builder *b, const struct effects *effects);
/* Makes the first bytes of register_shadow.vector true in lanes that are not tracked too. */
void zero_untracked_lanes(struct builder *b, unsigned reg, unsigned bytes);
void filter_gather(struct builder *b, const struct effects *effects);
/* Saves or restores the low 16 bytes. The side table knows nothing of it, so no fault or exit may come
 * between. */
void spill_vector(struct builder *b, unsigned reg, bool restore);

/* --- instrument_stack.c: keeping dead stack undefined. --- */

/* Whether a store here needs no test, being to the live stack. If so, notes a store to the red zone. */
bool is_stack_store(struct builder *b, struct mem guest);
/* Whether a JIT touches the stack here, far below rsp, only to meet a guard page in time. */
bool is_stack_probe(const struct x86_insn *insn, const struct effects *effects);
/* Before a return: leaves for TO_SUSPECT if the red zone needs repainting, or repaints it. */
void check_red_zone(struct builder *b, bool expected);
/* Paints what the instruction kills, and follows rsp and rbp. */
void follow_stack(struct builder *b, const struct effects *effects);
/* The instrumenter's hook. */
void stack_died(guest_addr start, guest_addr end);
void paint_return_slot(struct builder *b, unsigned bytes);
void paint_after_stack_load(struct builder *b);
/* Under --track-origins, gives the instruction's function as the origin of a red zone that it starts to use.
 */
void name_red_zone(struct builder *b);
