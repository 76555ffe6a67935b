/* A call, a return, a yield and an exception all look alike: the next step is in another frame. The frame's
 * callers then say which of the open functions have ended. */
#include "runtimes/cpython/calls.h"

#include <stdlib.h>

#include "runtimes/cpython/code.h"
#include "runtimes/cpython/state.h"
#include "runtimes/steps.h"

/* Within one call of the eval function; or 0. */
static guest_addr caller_of(guest_addr frame)
{
    if (frame_is_entry(frame))
        return 0;
    guest_addr caller = frame_previous(frame);
    if (code_is_shim(frame_code(caller)))
        caller = frame_previous(caller);
    return frame_is_entry_shim(caller) ? 0 : caller;
}

static void move(guest_addr frame, const struct position *position)
{
    step_listener.move(position->line);
    quiet_steps = (struct quiet_steps){frame, position->start, position->end};
}

static void enter_as_it_stands(guest_addr frame)
{
    struct position position = code_position(frame_code(frame), frame_instruction(frame));
    if (position.function) {
        step_listener.enter(position.function, frame);
        move(frame, &position);
    }
}

/* The profiler has none open if it was switched on just now, or if the thread has changed stacks. */
static void enter_with_callers(guest_addr frame)
{
    enum { MOST_FRAMES = 1 << 20 };
    ARRAY(guest_addr) frames = {0};
    for (; frame && frames.count < MOST_FRAMES; frame = caller_of(frame))
        ARRAY_PUSH(&frames, frame);
    while (frames.count)
        enter_as_it_stands(frames.items[--frames.count]);
    free(frames.items);
}

static void stored(guest_addr frame, guest_addr instruction)
{
    guest_addr open = step_listener.innermost();
    if (open != frame && (frame != current_frame(&vcpu) || frame_is_entry_shim(frame)))
        return;
    struct position position = code_position(frame_code(frame), instruction);
    if (!position.function)
        return;
    guest_addr caller = open == frame ? 0 : caller_of(frame);
    for (; open && open != frame && open != caller; open = step_listener.innermost())
        step_listener.leave();
    if (!open)
        enter_with_callers(caller);
    if (open != frame)
        step_listener.enter(position.function, frame);
    move(frame, &position);
}

static void entered(void)
{
    enter_as_it_stands(vcpu.cpu.gpr[RSI]);
}

void python_calls_follow(guest_addr eval_entry)
{
    step_source = (struct step_source){python.object, eval_entry, entered, FRAME_INSTRUCTION, stored};
}
