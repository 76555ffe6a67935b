/* The rule of conditional branches.
 *
 * An optimiser may branch on a payload that is undefined before it tests the flag that says so. Such a branch
 * is an error only if it can make a difference, so both arms are tried. If they meet again, having stored the
 * same, the thread goes on from there, and the bits in which the arms differ are undefined: as after a cmov.
 */
#include <string.h>

#include "symbols/symbols.h"
#include "tools/memcheck/x86/trial.h"

enum {
    ARM_LENGTH = 24, /* instructions before the arms must meet */
    LOOK_AHEAD = 24, /* and after they have met */
    MAX_NESTING = 4, /* of further branches on undefined flags */
    TOTAL_STEPS = 256,
};

struct search {
    int steps_left, depth;
    origin_id origin;
    bool met_guard; /* a branch that defined values decide, such as the test of a payload's flag */
};

/* Where an arm has been. All returns count as one place, since epilogues are often duplicated. */
struct place {
    guest_addr pc, sp;
};

struct arm {
    struct trial trial;
    struct x86_insn next;
    bool fetched, stuck;
    unsigned length; /* instructions run */
    struct place places[ARM_LENGTH + 1];
};

static bool join_arms(struct search *search, struct trial *trial, const struct x86_insn *branch, bool taken);

static struct place place_of(const struct arm *arm)
{
    bool returns = arm->fetched && arm->next.form->flow == FLOW_RETURN && !arm->next.form->imm_bytes;
    return (struct place){returns ? 0 : arm->trial.cpu.rip, arm->trial.cpu.gpr[RSP]};
}

static bool same_place(struct place a, struct place b)
{
    return a.pc == b.pc && a.sp == b.sp;
}

static guest_addr destination(const struct x86_insn *branch, bool taken)
{
    return taken ? (guest_addr)branch->imm : branch->pc + branch->form->length;
}

static void start_arm(struct arm *arm, const struct trial *from, guest_addr pc)
{
    trial_copy(&arm->trial, from);
    arm->trial.cpu.rip = pc;
    arm->trial.written = 0;
    arm->fetched = trial_fetch(&arm->trial, &arm->next);
    arm->stuck = false;
    arm->length = 0;
    arm->places[0] = place_of(arm);
}

/* Runs one instruction, or a whole inner branch up to where its arms meet. */
static bool advance(struct search *search, struct arm *arm)
{
    struct trial *trial = &arm->trial;
    const struct x86_insn *insn = &arm->next;
    arm->stuck |= !arm->fetched || search->steps_left-- <= 0;
    if (arm->stuck)
        return false;
    if (insn->form->flow == FLOW_BRANCH) {
        struct step step = {.cpu = &trial->cpu, .shadow = &trial->shadow};
        struct bits taken = get_condition(&step, insn->form->opcode & 15);
        search->met_guard |= !taken.undefined;
        if (!taken.undefined)
            trial->cpu.rip = destination(insn, taken.value);
        else
            arm->stuck = !join_arms(search, trial, insn, taken.value);
    } else if (trial_accepts(insn)) {
        trial_run(trial, insn);
        arm->stuck = trial->failed;
    } else {
        arm->stuck = true;
    }
    if (!arm->stuck)
        arm->fetched = trial_fetch(trial, &arm->next);
    return !arm->stuck;
}

/* How far the arm had run when it was at this place, or -1. */
static int visited(const struct arm *arm, struct place place)
{
    for (unsigned i = 0; i <= arm->length; i++)
        if (same_place(arm->places[i], place))
            return (int)i;
    return -1;
}

/* Runs the arms in turn until one comes where the other has been, and leaves both there. */
static bool meet(struct search *search, struct arm arms[2], const struct trial *start,
                 const guest_addr pcs[2])
{
    int side = 0, earlier = visited(&arms[1], arms[0].places[0]);
    /* The arm at the lower address usually has further to go. */
    while (earlier < 0) {
        bool can_run[2] = {!arms[0].stuck && arms[0].length < ARM_LENGTH,
                           !arms[1].stuck && arms[1].length < ARM_LENGTH};
        if (!can_run[0] && !can_run[1])
            return false;
        side = arms[1].trial.cpu.rip < arms[0].trial.cpu.rip;
        if (arms[side].length >= arms[!side].length + 4 || !can_run[side])
            side = can_run[!side] ? !side : side;
        struct arm *arm = &arms[side];
        if (advance(search, arm)) {
            arm->places[++arm->length] = place_of(arm);
            earlier = visited(&arms[!side], arm->places[arm->length]);
        }
    }
    struct arm *other = &arms[!side];
    if ((unsigned)earlier == other->length && !other->trial.failed)
        return true;
    start_arm(other, start, pcs[!side]);
    search->steps_left += earlier;
    while (earlier--)
        if (!advance(search, other))
            return false;
    return true;
}

/* --- Comparing the arms. --- */

/* The next store that outlives the arm, or NULL. What is pushed is either popped again or spare. */
static const struct trial_store *next_store(const struct trial *trial, unsigned *index)
{
    while (*index < trial->store_count)
        if (!trial->stores[(*index)++].pushed)
            return &trial->stores[*index - 1];
    return NULL;
}

static bool stores_agree(const struct trial *a, const struct trial *b)
{
    for (unsigned i = 0, j = 0;;) {
        const struct trial_store *x = next_store(a, &i), *y = next_store(b, &j);
        if (!x || !y)
            return x == y;
        if (x->address != y->address || x->size != y->size ||
            memcmp(x->undefined, y->undefined, x->size) != 0)
            return false;
        for (unsigned at = 0; at < x->size; at++)
            if ((x->value[at] ^ y->value[at]) & ~x->undefined[at])
                return false;
    }
}

/* Adds to `undefined` what differs in the other arm. True if some bit is defined in both and differs. */
static bool merge_word(uint64_t *undefined, uint64_t value, struct bits other)
{
    bool conflict = (value ^ other.value) & ~(*undefined | other.undefined);
    *undefined |= other.undefined | (value ^ other.value);
    return conflict;
}

static bool merge_vector(struct trial *real, struct trial *other, int reg, origin_id origin)
{
    trial_take_vectors(real);
    trial_take_vectors(other);
    struct step mine = {.shadow = &real->shadow}, theirs = {.shadow = &other->shadow};
    const uint64_t *value = (uint64_t *)real->cpu.vector[reg],
                   *other_value = (uint64_t *)other->cpu.vector[reg];
    union wide undefined, other_undefined;
    get_vector(&mine, reg, 0, cpu_vector_bytes, &undefined);
    get_vector(&theirs, reg, 0, cpu_vector_bytes, &other_undefined);
    bool conflict = false;
    for (unsigned word = 0; word < cpu_vector_bytes / 8; word++)
        conflict |= merge_word(&undefined.words[word], value[word],
                               (struct bits){other_value[word], other_undefined.words[word]});
    note_origin(&mine, origin);
    put_vector(&mine, reg, 0, cpu_vector_bytes, &undefined);
    return conflict;
}

static void merge(struct trial *real, struct trial *other, origin_id origin)
{
    struct register_shadow *shadow = &real->shadow;
    register_set conflicts = 0, written = real->written | other->written;
    for (register_set rest = written & ~(1UL << FLAGS_MEMBER); rest; rest &= rest - 1) {
        int member = __builtin_ctzl(rest);
        bool conflict;
        if (member >= FIRST_VECTOR_MEMBER) {
            conflict = merge_vector(real, other, member - FIRST_VECTOR_MEMBER, origin);
        } else {
            if (!shadow->gpr[member])
                shadow->gpr_origin[member] = origin;
            conflict = merge_word(&shadow->gpr[member], real->cpu.gpr[member],
                                  (struct bits){other->cpu.gpr[member], other->shadow.gpr[member]});
        }
        conflicts |= (register_set)conflict << member;
    }
    if (!shadow->flags)
        shadow->flags_origin = origin;
    merge_word(&shadow->flags, real->cpu.rflags, (struct bits){other->cpu.rflags, other->shadow.flags});
    shadow->flags &= STATUS_FLAGS;
    shadow->decided.conditions = 0;

    real->suspects |= other->suspects | conflicts;
    real->meant |= other->meant | (conflicts & real->written & other->written);
    real->written = written;
}

static bool stores_undefined_bits(const struct trial *trial, unsigned first)
{
    for (const struct trial_store *store; (store = next_store(trial, &first));)
        for (unsigned at = 0; at < store->size; at++)
            if (store->undefined[at])
                return true;
    return false;
}

/* Whether a suspect is soon stored, passed, returned or relied upon: then the branch has made a difference.
 */
static bool suspect_is_used(struct search *search, const struct trial *merged)
{
    const register_set arguments = 1 << RDI | 1 << RSI | 1 << RDX | 1 << RCX | 1 << R8 | 1 << R9;
    const register_set results = 1 << RAX | 1UL << FIRST_VECTOR_MEMBER;
    struct arm arm;
    struct trial *trial = &arm.trial;
    start_arm(&arm, merged, merged->cpu.rip);
    for (int i = 0; i < LOOK_AHEAD && arm.fetched && trial->suspects; i++) {
        enum flow flow = arm.next.form->flow;
        if (flow == FLOW_CALL || flow == FLOW_CALL_INDIRECT || flow == FLOW_JUMP_INDIRECT)
            return trial->meant & arguments;
        if (flow == FLOW_RETURN) {
            /* Without a guard the arms are there for their result, even if only one of them sets it. */
            if ((search->met_guard ? trial->meant : trial->suspects) & results)
                return true;
            trial_return(trial);
            trial->suspects &= results;
            trial->meant = 0;
            arm.fetched = !trial->failed && trial_fetch(trial, &arm.next);
            continue;
        }
        bool reads_suspect = trial_reads_suspect(trial, &arm.next);
        unsigned stored = trial->store_count;
        if (!advance(search, &arm))
            return reads_suspect && (flow == FLOW_BRANCH || trial->failed);
        if (reads_suspect && stores_undefined_bits(trial, stored))
            return true;
    }
    return false;
}

/* Takes the trial from a branch to where its arms meet. False, with the trial unchanged, if they differ. */
static bool join_arms(struct search *search, struct trial *trial, const struct x86_insn *branch, bool taken)
{
    if (search->depth == MAX_NESTING)
        return false;
    struct arm arms[2]; /* the real one first */
    guest_addr pcs[2] = {destination(branch, taken), destination(branch, !taken)};
    for (int side = 0; side < 2; side++)
        start_arm(&arms[side], trial, pcs[side]);
    search->depth++;
    bool joined = meet(search, arms, trial, pcs) && stores_agree(&arms[0].trial, &arms[1].trial);
    search->depth--;
    if (!joined)
        return false;
    merge(&arms[0].trial, &arms[1].trial, search->origin);
    arms[0].trial.written |= trial->written;
    trial_copy(trial, &arms[0].trial);
    return true;
}

/* Such code branches just where its source does. It always has a frame pointer, which is cheaper to see. */
static bool is_unoptimised(const struct step *step)
{
    enum { LARGEST_FRAME = 1 << 30 };
    return step->cpu->gpr[RBP] - step->cpu->gpr[RSP] < LARGEST_FRAME &&
           symbols_is_unoptimised(step->insn->pc);
}

void rule_branch(struct step *step)
{
    struct bits taken = get_condition(step, step->form->opcode & 15);
    if (!taken.undefined)
        return;
    struct search search = {.steps_left = TOTAL_STEPS, .origin = step->origin};
    struct trial trial;
    trial_start(&trial);
    step->moved_on = !is_unoptimised(step) && join_arms(&search, &trial, step->insn, taken.value) &&
                     !(trial.suspects && suspect_is_used(&search, &trial)) && trial_commit(&trial);
    if (step->moved_on)
        return;
    report_condition(step, step->origin);
    step->shadow->flags = 0;
}
