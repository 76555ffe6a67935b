#include "runtimes/cpython/state.h"

#include "base/log.h"
#include "symbols/symbols.h"

struct python python;
PER_THREAD guest_addr latest_state;

/* From 3.13 on, the offsets of the lists of interpreters and threads come from the runtime's own table. */
static const struct layout layouts[] = {
    // clang-format off
    /*   lists      thread      frame   entry         code     string */
    {11, 40, 0, 16, 152, 56, 8, 48, 32, 68, 1, false, 72, 184, 48, 72},
    {12, 40, 0, 72, 136, 56, 0,  8,  0, 70, 3, true,  68, 192, 40, 56},
    {13,  0, 0,  0, 152, 72, -1, 8,  0, 70, 3, true,  68, 200, 40, 56},
    {14,  0, 0,  0, 152, 72, -1, 8,  0, 74, 3, true,  68, 208, 40, 56},
    // clang-format on
};

/* False for a build without the GIL, whose objects are laid out differently. */
static bool read_offset_table(struct layout *layout)
{
    enum { FREE_THREADED = 16, NEWEST_INTERPRETER = 40, NEXT_INTERPRETER = 64, NEWEST_THREAD = 72 };
    layout->newest_interpreter = guest_peek(python.runtime + NEWEST_INTERPRETER);
    layout->next_interpreter = guest_peek(python.runtime + NEXT_INTERPRETER);
    layout->newest_thread = guest_peek(python.runtime + NEWEST_THREAD);
    return !guest_peek(python.runtime + FREE_THREADED);
}

bool state_init(struct object *object)
{
    uint32_t version = guest_peek(object_symbol(object, "Py_Version"));
    unsigned major = version >> 24, minor = version >> 16 & 0xff;
    python = (struct python){.object = object,
                             .runtime = object_symbol(object, "_PyRuntime"),
                             .code_dealloc = guest_peek(object_symbol(object, "PyCode_Type") + TYPE_DEALLOC)};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (major == 3 && layouts[i].minor == minor && python.runtime && python.code_dealloc) {
            python.layout = layouts[i];
            if (python.layout.newest_interpreter || read_offset_table(&python.layout))
                return true;
        }
    log_line("This build of Python %u.%u is not known to vigil, which will not see into it.", major, minor);
    return false;
}

/* A thread that is in several interpreters is taken to have entered the newest last. */
guest_addr search_current_frame(const struct vcpu *thread)
{
    enum { MOST_STEPS = 1 << 17 };
    const struct layout *layout = &python.layout;
    unsigned steps = 0;
    for (guest_addr interpreter = guest_peek(python.runtime + layout->newest_interpreter);
         interpreter && steps++ < MOST_STEPS;
         interpreter = guest_peek(interpreter + layout->next_interpreter))
        for (guest_addr state = guest_peek(interpreter + layout->newest_thread);
             state && steps++ < MOST_STEPS; state = guest_peek(state + THREAD_NEXT)) {
            guest_addr frame =
                guest_peek(state + layout->thread_id) == thread->cpu.fs_base ? frame_of_state(state) : 0;
            if (frame) {
                latest_state = state;
                return frame;
            }
        }
    return 0;
}
