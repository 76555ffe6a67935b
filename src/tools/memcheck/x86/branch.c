/* The rule of conditional branches.
 *
 * An optimiser may branch on a payload that is undefined before it tests the flag that says so. Such a branch
 * is an error only if it can make a difference, so both arms are tried. If they meet again, having stored the
 * same, the thread goes on from there, and the bits in which the arms differ are undefined: as after a cmov.
 */
#include <string.h>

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
    arm->trial.gprs_written = 0;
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

/* Bits that are defined in both arms, and differ. */
static uint64_t conflict(uint64_t a, uint64_t a_undefined, uint64_t b, uint64_t b_undefined)
{
    return (a ^ b) & ~(a_undefined | b_undefined);
}

/* The next store that outlives the arm, or NULL. What is pushed is either popped again or spare. */
static const struct trial_store *next_store(const struct trial *trial, unsigned *index)
{
    while (*index < trial->store_count)
        if (!trial->stores[(*index)++].pushed)
            return &trial->stores[*index - 1];
    return NULL;
}

/* With `exactly`, a bit may not be defined in one arm only. */
static bool stores_agree(const struct trial *a, const struct trial *b, bool exactly)
{
    for (unsigned i = 0, j = 0;;) {
        const struct trial_store *x = next_store(a, &i), *y = next_store(b, &j);
        if (!x || !y)
            return x == y;
        if (x->address != y->address || x->size != y->size ||
            (exactly && memcmp(x->undefined, y->undefined, x->size)))
            return false;
        for (unsigned at = 0; at < x->size; at++)
            if (conflict(x->value[at], x->undefined[at], y->value[at], y->undefined[at]))
                return false;
    }
}

static uint16_t conflicting_gprs(const struct trial *a, const struct trial *b)
{
    uint16_t regs = 0;
    for (unsigned rest = a->gprs_written | b->gprs_written; rest; rest &= rest - 1) {
        int reg = __builtin_ctz(rest);
        regs |= (conflict(a->cpu.gpr[reg], a->shadow.gpr[reg], b->cpu.gpr[reg], b->shadow.gpr[reg]) != 0)
                << reg;
    }
    return regs;
}

static void merge_vectors(struct trial *real, struct trial *other, origin_id origin)
{
    trial_take_vectors(real);
    trial_take_vectors(other);
    struct step mine = {.shadow = &real->shadow}, theirs = {.shadow = &other->shadow};
    for (unsigned reg = 0; reg < vector_register_count(); reg++) {
        union wide a = {0}, b = {0}, a_value, b_value;
        memcpy(&a_value, real->cpu.vector[reg], sizeof a_value);
        memcpy(&b_value, other->cpu.vector[reg], sizeof b_value);
        get_vector(&mine, reg, 0, cpu_vector_bytes, &a);
        get_vector(&theirs, reg, 0, cpu_vector_bytes, &b);
        uint64_t added = 0;
        for (unsigned word = 0; word < cpu_vector_bytes / 8; word++) {
            uint64_t differing = b.words[word] | (a_value.words[word] ^ b_value.words[word]);
            added |= differing & ~a.words[word];
            a.words[word] |= differing;
        }
        mine.origin = origin;
        if (added)
            put_vector(&mine, reg, 0, cpu_vector_bytes, &a);
    }
}

static void merge(struct trial *real, struct trial *other, origin_id origin)
{
    struct register_shadow *shadow = &real->shadow;
    real->gprs_written |= other->gprs_written;
    for (unsigned rest = real->gprs_written; rest; rest &= rest - 1) {
        int reg = __builtin_ctz(rest);
        uint64_t differing = other->shadow.gpr[reg] | (real->cpu.gpr[reg] ^ other->cpu.gpr[reg]);
        if (differing && !shadow->gpr[reg])
            shadow->gpr_origin[reg] = origin;
        shadow->gpr[reg] |= differing;
    }
    uint64_t differing = (other->shadow.flags | (real->cpu.rflags ^ other->cpu.rflags)) & STATUS_FLAGS;
    if (differing && !shadow->flags)
        shadow->flags_origin = origin;
    shadow->flags |= differing;
    shadow->decided.conditions = 0;
    if (real->has_vectors || other->has_vectors)
        merge_vectors(real, other, origin);
}

/* Whether values in which the arms plainly conflict are soon put to use. The use would be reported anyway,
 * but the branch is the better place. This runs copies of the arms on, side by side. */
static bool conflict_is_used(struct search *search, const struct arm met[2])
{
    enum { ARGUMENTS = 1 << RDI | 1 << RSI | 1 << RDX | 1 << RCX | 1 << R8 | 1 << R9 };
    struct arm arms[2];
    struct trial *a = &arms[0].trial, *b = &arms[1].trial;
    for (int side = 0; side < 2; side++) {
        start_arm(&arms[side], &met[side].trial, met[side].trial.cpu.rip);
        arms[side].trial.gprs_written = met[side].trial.gprs_written;
    }
    for (int i = 0; i < LOOK_AHEAD && arms[0].fetched && conflicting_gprs(a, b); i++) {
        enum flow flow = arms[0].next.form->flow;
        /* A register that only one arm has set is more likely its scratch. */
        uint16_t meant = conflicting_gprs(a, b) & a->gprs_written & b->gprs_written;
        if (flow == FLOW_RETURN)
            return meant & 1 << RAX;
        if (flow == FLOW_CALL || flow == FLOW_CALL_INDIRECT || flow == FLOW_JUMP_INDIRECT)
            return meant & ARGUMENTS;
        if (!advance(search, &arms[0]) || !advance(search, &arms[1]) ||
            !same_place(place_of(&arms[0]), place_of(&arms[1])))
            return false;
        if (!stores_agree(a, b, false))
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
    bool outermost = search->depth++ == 0;
    bool joined =
        meet(search, arms, trial, pcs) && stores_agree(&arms[0].trial, &arms[1].trial, true) &&
        !(outermost && conflicting_gprs(&arms[0].trial, &arms[1].trial) && conflict_is_used(search, arms));
    search->depth--;
    if (!joined)
        return false;
    merge(&arms[0].trial, &arms[1].trial, search->origin);
    arms[0].trial.gprs_written |= trial->gprs_written;
    trial_copy(trial, &arms[0].trial);
    return true;
}

void rule_branch(struct step *step)
{
    struct bits taken = get_condition(step, step->form->opcode & 15);
    if (!taken.undefined)
        return;
    struct search search = {.steps_left = TOTAL_STEPS, .origin = step->origin};
    struct trial trial;
    trial_start(&trial);
    step->moved_on = join_arms(&search, &trial, step->insn, taken.value) && trial_commit(&trial);
    if (step->moved_on)
        return;
    report_condition(step, step->origin);
    step->shadow->flags = 0;
}
