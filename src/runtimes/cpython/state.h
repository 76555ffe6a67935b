/* The interpreter's threads and frames. The guest may be changing or corrupting them, so no read faults and
 * no walk is endless. Any thread may call, once state_init has succeeded. */
#pragma once

#include "linux/mappings.h"
#include "translate/translate.h"

#define EVAL_FUNCTION "_PyEval_EvalFrameDefault"

/* Offsets that are the same in every version. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16,
    TYPE_DEALLOC = 48,
    THREAD_NEXT = 8,
    THREAD_INTERPRETER = 16,
    FRAME_INSTRUCTION = 56,
};

/* Those that are not. */
struct layout {
    unsigned minor;
    unsigned newest_interpreter, next_interpreter, newest_thread;
    unsigned thread_id, thread_frame;
    int c_frame_current; /* `thread_frame` leads to a record that has the frame here; -1: to the frame */
    unsigned frame_previous, frame_code;
    /* The outermost frame of each call of the eval function has a byte of at least `entry_least` here. */
    unsigned frame_entry, entry_least;
    bool entry_is_shim; /* that frame is no function's */
    unsigned code_first_line, code_instructions;
    unsigned ascii_characters, wide_characters;
};

extern struct python {
    struct object *object;
    struct layout layout;
    guest_addr runtime, code_dealloc;
} python;

/* Once the object is relocated. False, after a line in the log, if its version is not known. */
bool state_init(struct object *object);

/* The thread state that the calling thread found last. */
extern PER_THREAD guest_addr latest_state;
guest_addr search_current_frame(const struct vcpu *thread);

static inline guest_addr frame_of_state(guest_addr state)
{
    guest_addr found = guest_peek(state + python.layout.thread_frame);
    return python.layout.c_frame_current < 0 ? found : guest_peek(found + python.layout.c_frame_current);
}

/* The thread's innermost frame, whether or not it holds the GIL; or 0. */
static inline guest_addr current_frame(const struct vcpu *thread)
{
    guest_addr state = latest_state, frame = 0;
    if (LIKELY(state && guest_peek(state + python.layout.thread_id) == thread->cpu.fs_base &&
               guest_peek(state + THREAD_INTERPRETER) ==
                   guest_peek(python.runtime + python.layout.newest_interpreter)))
        frame = frame_of_state(state);
    return LIKELY(frame) ? frame : search_current_frame(thread);
}

static inline guest_addr frame_previous(guest_addr frame)
{
    return guest_peek(frame + python.layout.frame_previous);
}

static inline guest_addr frame_code(guest_addr frame)
{
    enum { TAG_BITS = 7 };
    return guest_peek(frame + python.layout.frame_code) & ~(guest_addr)TAG_BITS;
}

static inline guest_addr frame_instruction(guest_addr frame)
{
    return guest_peek(frame + FRAME_INSTRUCTION);
}

static inline bool frame_is_entry(guest_addr frame)
{
    unsigned at = python.layout.frame_entry;
    return (uint8_t)(guest_peek(frame + align_down(at, 8)) >> at % 8 * 8) >= python.layout.entry_least;
}

static inline bool frame_is_entry_shim(guest_addr frame)
{
    return python.layout.entry_is_shim && frame_is_entry(frame);
}

static inline guest_addr type_of(guest_addr object)
{
    return guest_peek(object + OBJECT_TYPE);
}
