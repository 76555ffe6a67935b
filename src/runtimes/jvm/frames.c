#include "runtimes/jvm/frames.h"

#include "linux/peek.h"
#include "runtimes/jvm/structures.h"
#include "translate/translate.h"

/* From rbp, in an interpreted frame; and in that of the stub by which C++ calls Java. */
enum { CALLER_SP_AT = -8, METHOD_AT = -24, BYTECODE_AT = -64, CALL_WRAPPER_AT = -48 };
/* In the walk's cursor: the stack address up to which frames have been given, and the next run's anchor. */
enum { DONE_BELOW, NEXT_ANCHOR };
enum { DEEPEST_INLINING = 64 };

struct java_frame {
    guest_addr pc, sp, fp;
};

static void add_scope(struct interpreter_walk *walk, struct scope scope)
{
    const struct source_place *place = walk->count < walk->room ? scope_place(scope) : NULL;
    if (place)
        walk->frames[walk->count++] = place_ref(place);
}

/* `pointer` is the address of the bytecode at hand. */
static void add_interpreted(struct interpreter_walk *walk, guest_addr fp, guest_addr pointer)
{
    guest_addr method = peek64(fp + METHOD_AT), constants = peek64(method + hotspot.method_constants);
    guest_addr first = constants + hotspot.constants_bytes;
    if (pointer - first >= peek16(constants + hotspot.constants_code_size))
        pointer = peek64(fp + BYTECODE_AT);
    add_scope(walk, (struct scope){method, (uint16_t)(pointer - first)});
}

static void add_compiled(struct interpreter_walk *walk, const struct blob *blob, struct java_frame frame)
{
    /* A frame that awaits deoptimisation returns to a handler, and keeps the real address in a slot. */
    guest_addr pc = frame.pc;
    if (pc == blob_deoptimiser(blob))
        pc = peek64(frame.sp + (int32_t)peek32(blob->address + hotspot.original_pc));
    struct scope scopes[DEEPEST_INLINING];
    size_t count = blob_scopes(blob, pc, scopes, COUNT_OF(scopes));
    for (size_t i = 0; i < count; i++)
        add_scope(walk, scopes[i]);
}

static struct java_frame caller_of(const struct blob *blob, struct java_frame frame)
{
    guest_addr top = blob->frame_bytes ? frame.sp + blob->frame_bytes : frame.fp + 2 * sizeof(guest_addr);
    return (struct java_frame){.pc = peek64(top - sizeof(guest_addr)),
                               .sp = blob->kind == BLOB_INTERPRETER ? peek64(frame.fp + CALLER_SP_AT) : top,
                               .fp = peek64(top - 2 * sizeof(guest_addr))};
}

/* Where Java code last left for the VM or for native code. Its `sp` is 0 while Java code runs. */
static struct java_frame anchored_frame(guest_addr anchor)
{
    struct java_frame frame = {peek64(anchor + hotspot.anchor_pc), peek64(anchor + hotspot.anchor_sp),
                               peek64(anchor + hotspot.anchor_fp)};
    if (frame.sp && !frame.pc)
        frame.pc = peek64(frame.sp - sizeof(guest_addr));
    return frame;
}

bool java_frames(struct interpreter_walk *walk)
{
    if (walk->start < walk->cursor[DONE_BELOW])
        return true;
    if (!blob_at(walk->pc).kind)
        return false;
    guest_addr thread = java_thread_at(walk->start), anchor = walk->cursor[NEXT_ANCHOR];
    if (!thread)
        return false;
    struct java_frame frame = anchored_frame(anchor ? anchor : thread + hotspot.thread_anchor);
    guest_addr bytecode = 0;
    const uint64_t *registers = walk->thread->cpu.gpr;
    if (frame.sp < walk->start) {
        frame = (struct java_frame){walk->pc + 1, walk->start, registers[RBP]};
        bytecode = walk->start == registers[RSP] ? registers[R13] : 0;
    }
    while (walk->count < walk->room && frame.pc != peek64(hotspot.call_stub_return)) {
        struct blob blob = blob_at(frame.pc);
        if (blob.kind == BLOB_INTERPRETER)
            add_interpreted(walk, frame.fp, bytecode);
        else if (blob.kind == BLOB_METHOD)
            add_compiled(walk, &blob, frame);
        struct java_frame caller = caller_of(&blob, frame);
        if (!blob.kind || caller.sp <= frame.sp) {
            walk->cursor[DONE_BELOW] = UINT64_MAX;
            return true;
        }
        frame = caller;
        bytecode = 0;
    }
    walk->cursor[DONE_BELOW] = frame.fp;
    walk->cursor[NEXT_ANCHOR] = peek64(frame.fp + CALL_WRAPPER_AT) + hotspot.wrapper_anchor;
    return true;
}
