/* Which rule each form follows, and what can be worked out about it once. Any thread may call. */
#pragma once

#include "tools/memcheck/x86/step.h"
#include "x86/thunk.h"

/* Each is the function rule_NAME. */
#define FOR_EACH_RULE(X)                                                                                     \
    X(GENERAL, general) /* one undefined input bit makes every output undefined */                           \
    X(NOTHING, nothing)                                                                                      \
    X(DEFINE, define)                                                                                        \
    X(MOVE, move)                                                                                            \
    X(EXCHANGE, exchange)                                                                                    \
    X(LOGIC, logic)                                                                                          \
    X(ADD, add)                                                                                              \
    X(LEA, lea)                                                                                              \
    X(MULTIPLY, multiply)                                                                                    \
    X(SHIFT, shift)                                                                                          \
    X(BIT_TEST, bit_test)                                                                                    \
    X(BIT_COUNT, bit_count)                                                                                  \
    X(BIT_FIELD, bit_field)                                                                                  \
    X(SET, set)                                                                                              \
    X(CMOV, cmov)                                                                                            \
    X(COMPARE_EXCHANGE, compare_exchange)                                                                    \
    X(COMPARE_EXCHANGE_PAIR, compare_exchange_pair)                                                          \
    X(MOVE_FLAGS, move_flags)                                                                                \
    X(MASK, mask)                                                                                            \
    X(PUSH, push)                                                                                            \
    X(POP, pop)                                                                                              \
    X(ENTER, enter)                                                                                          \
    X(LEAVE, leave)                                                                                          \
    X(TRANSFER, transfer)                                                                                    \
    X(BRANCH, branch)                                                                                        \
    X(LOOP, loop)                                                                                            \
    X(STRING, string)                                                                                        \
    X(TABLE_LOOKUP, table_lookup)                                                                            \
    X(LINE_STORE, line_store)                                                                                \
    X(VECTOR, vector)                                                                                        \
    X(VECTOR_TEST, vector_test)                                                                              \
    X(TEXT_COMPARE, text_compare)                                                                            \
    X(ZERO_VECTORS, zero_vectors)                                                                            \
    X(MASKED_MOVE, masked_move)                                                                              \
    X(GATHER, gather)                                                                                        \
    X(COMPRESS, compress)                                                                                    \
    X(X87, x87)                                                                                              \
    X(SAVE_STATE, save_state)                                                                                \
    X(RESTORE_STATE, restore_state)

#define RULE_ENUMERATOR(upper, lower) RULE_##upper,
enum rule { FOR_EACH_RULE(RULE_ENUMERATOR) RULE_COUNT };

/* What sets an instruction apart from the others of its rule. */
enum operation {
    OP_PLAIN,
    OP_SIGN_EXTEND,
    OP_SIGN_FILL,
    OP_SWAP_BYTES,
    OP_AND,
    OP_AND_NOT,
    OP_OR,
    OP_XOR,
    OP_ADD,
    OP_SUBTRACT,
    OP_NEGATE,
    OP_EXCHANGE_ADD,
    OP_LEFT,
    OP_RIGHT,
    OP_ROTATE_LEFT,
    OP_ROTATE_RIGHT,
    OP_FUNNEL_LEFT,
    OP_FUNNEL_RIGHT,
    OP_TRAILING,
    OP_LEADING,
    OP_POPULATION,
    OP_CLEAR_LOWEST,
    OP_KEEP_LOWEST,
    OP_FILL_TO_LOWEST,
    OP_CLEAR_HIGH,
    OP_EXTRACT_FIELD,
    OP_DEPOSIT,
    OP_EXTRACT,
    OP_JOIN,
    OP_TEST,
    OP_TEST_OR,
    OP_COPY,
    OP_LOAD,
    OP_STORE,
    OP_COMPARE,
    OP_SCAN,
    OP_SWAP,
    OP_SELECT,
    OP_RESET,
    OP_STATUS,
    OP_LEGACY_IMAGE,
    OP_X87_IMAGE,
    OP_COMPACT_IMAGE,

    /* Vectors, element by element. */
    OP_SMEAR, /* an undefined bit spoils its element */
    OP_MULTIPLY,
    OP_MULTIPLY_HALVES,
    OP_PRODUCTS, /* as OP_SMEAR, but a factor of 0 hides the other */
    OP_ADD_SATURATING,
    OP_SUBTRACT_SATURATING,
    OP_AVERAGE,
    OP_DIFFERENCES,
    OP_EQUAL,
    OP_GREATER,
    OP_MINIMUM,
    OP_MAXIMUM,
    OP_CARRYLESS,
    OP_TERNARY,
    OP_BLEND,
    /* Vectors, across elements. */
    OP_SCALAR,       /* the lowest element; the others pass through from the first source */
    OP_SCALAR_UNARY, /* the same, where only the last source feeds it */
    OP_CONVERT,
    OP_PACK,
    OP_PAIRS,
    OP_DOT_PRODUCT,
    /* Vectors whose bits only move: the instruction itself runs on the shadows. */
    OP_PERMUTE,
    OP_INDEX_FIRST, /* this source holds an index in each element */
    OP_INDEX_SECOND,
    OP_INDEX_LAST,
    OP_COUNT_EACH, /* the last source holds a count in each element */
    OP_COUNT_ALL,  /* or one count for all */
};

enum trait {
    SELF_CANCELLING = 1 << 0, /* two sources in the same register do not matter */
    SIGNED = 1 << 1,
    WITH_CARRY = 1 << 2,
    LOW_ELEMENT = 1 << 3, /* a write mask governs the lowest element only */
    PUSHES = 1 << 4,      /* the x87 stack */
    POPS = 1 << 5,
    POPS_TWICE = 1 << 6,
    SETS_CONDITIONS = 1 << 7, /* C0, C2 and C3 */
    SUMMARISES = 1 << 8,      /* tells scalar code what a search through a vector found */
    KEEPS_SECOND = 1 << 9,    /* the elements that pass through are the second source's */
};

struct row {
    uint8_t rule, operation;
    uint8_t element; /* bytes; for fcmov, the condition code */
    uint16_t traits;
};

struct row row_of(const struct x86_form *form);

struct plan {
    struct effects effects;
    struct row row;
    bool accesses_memory; /* through the explicit operand */
    uint8_t ignored;      /* a bit for each operand whose contents cannot matter */
    /* The operands that feed the result: not immediates, nor a destination that a write mask only merges. */
    uint8_t source_count, sources[8];
    struct plan_thunk *_Atomic thunks;
};

struct plan *make_plan(const struct x86_insn *insn);

static inline struct plan *plan_of(const struct x86_insn *insn)
{
    struct plan *plan = __atomic_load_n(&insn->form->notes, __ATOMIC_ACQUIRE);
    return LIKELY(plan) ? plan : make_plan(insn);
}

/* The thunk of the instruction less its write mask, or NULL. */
const struct thunk *plan_thunk(struct plan *plan, const struct x86_insn *insn);
