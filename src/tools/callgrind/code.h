/* The guest's code as the profile knows it: functions, their straight runs and the instructions of those. It
 * is made at translation, outlasts the cache and is never freed. Any thread may call.
 *
 * Counters live in planes. A run has the same slot in every plane, and a thread counts in one plane for each
 * context that the run's function has: the first context in the first plane, and so on. */
#pragma once

#include "symbols/generated.h"
#include "tools/callgrind/events.h"

enum { PLANE_SLOTS = 1 << 25, MAX_FUNCTIONS = 1 << 24, MAX_RUN_LENGTH = 63 };
/* A plane opens with this many hints that belong to no run. */
enum { SHARED_HINTS = 1 << 11 };

/* What is to be done at a function. The options ask for all but the last. */
enum action { TOGGLES = 1, DUMPS_BEFORE = 2, ZEROES_BEFORE = 4, DUMPS_AFTER = 8, REMAKES = 16 };

struct function {
    uint32_t number;
    code_ref entry;
    guest_addr start, end;
    const char *name, *object; /* `object` may be NULL */
    uint64_t bias;             /* of its object */
    struct run *runs;
    unsigned most_levels, most_callers; /* that its contexts tell apart */
    uint8_t actions;
    bool is_managed, is_skipped, is_plt;
    bool hands_over; /* a jump from it takes its place: it is the dynamic linker's resolver */
    bool was_called;
    _Atomic bool has_first_plane, changes_planes, was_remade; /* see `first_plane` */
};

enum jump_kind { NO_JUMP, PLAIN_JUMP, CONDITIONAL_JUMP, COMPUTED_JUMP };

struct instruction {
    code_ref ref;
    /* The slot of the costs that differ from one execution to the next, and after those, of how often it
     * jumped. 0 until it has any. */
    uint32_t extra;
    int32_t jump_distance;
    uint8_t length, reads, writes;
    uint8_t jump; /* enum jump_kind, within the function */
    bool may_leave, is_branch, is_indirect, locks_bus;
};

/* A run's slots: how often it ran and, if its last instruction may leave the function, the recorder's hint
 * and the instructions of the folded stubs that it went through. */
enum { TIMES_SLOT, HINT_SLOT, STUBS_SLOT, SLOTS_OF_LEAVING_RUN };

struct run {
    struct run *next;
    uint32_t slot;         /* the first of its own */
    uint32_t first, count; /* in `instructions` */
};

/* By number; 0 is none. The arrays do not move. */
extern struct function *functions;
extern struct instruction *instructions;
/* By the slot of a hint: the number of the instruction that it is for. */
extern uint32_t *hinted_sites;

void code_init(void);
uint32_t function_count(void);

/* The function that holds `pc` now. All code that has neither an object nor a name is one function. */
struct function *function_at(guest_addr pc);
/* An interpreted function, given the place of its first line. */
struct function *function_of_place(const struct source_place *place);

/* The run of `function` that is made of these instructions, whose `extra` is 0. */
const struct run *run_of(struct function *function, const struct instruction *list, unsigned count);
/* The number of an instruction that stands only for a position. */
uint32_t instruction_for(code_ref ref);
/* Gives the instruction its `extra`. */
void instruction_extend(uint32_t number);

/* Adds the costs that every execution has. */
static inline void instruction_add_cost(const struct instruction *instruction, uint64_t times, uint64_t *cost)
{
    const struct {
        enum event event;
        unsigned each;
    } parts[] = {{INSTRUCTIONS, 1},
                 {READS, instruction->reads},
                 {WRITES, instruction->writes},
                 {BRANCHES, instruction->is_branch},
                 {INDIRECT_BRANCHES, instruction->is_indirect},
                 {BUS_LOCKS, instruction->locks_bus}};
    for (size_t i = 0; i < (events.count > 1 ? COUNT_OF(parts) : 1); i++)
        if (event_in_use(parts[i].event))
            cost[events.column[parts[i].event]] += times * parts[i].each;
}
