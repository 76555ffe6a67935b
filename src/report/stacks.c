#include "report/stacks.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "symbols/generated.h"

static bool is_named(const struct frame *frame, const char *name)
{
    return frame->linkage_name && !frame->is_inlined && !strcmp(frame->linkage_name, name);
}

bool is_below_main(const struct frame *frame)
{
    return is_named(frame, "__libc_start_call_main") || is_named(frame, "__libc_start_main") ||
           is_named(frame, "_start");
}

bool ends_shown_stack(const struct frame *frame)
{
    /* A managed function may be called main too. */
    return !options.show_below_main && !frame->is_managed &&
           (is_named(frame, "main") || is_named(frame, BELOW_MAIN) || is_below_main(frame));
}

/* Returns the frame of the function that was not inlined. */
static struct frame *add_frames(frame_list *frames, code_ref ref)
{
    size_t count;
    const struct frame *described = symbols_describe(ref, &count);
    INVARIANT(count);
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(frames, described[i]);
    return &frames->items[frames->count - 1];
}

/* Copies `refs` to `kept`, less the cycles that --merge-recursive-frames covers. Returns the new count. */
static size_t merge_recursion(const code_ref *refs, size_t count, code_ref *kept)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t back = 1; back <= MIN(length, (size_t)options.merge_recursive_frames); back++)
            if (kept[length - back] == refs[i]) {
                length -= back;
                break;
            }
        kept[length++] = refs[i];
    }
    return length;
}

frame_list stack_shown(const code_ref *refs, size_t count)
{
    frame_list frames = {0};
    code_ref *kept = allocate(count * sizeof *kept);
    count = merge_recursion(refs, count, kept);
    bool has_ended = false;
    for (size_t i = 0; i < count && !has_ended; i++) {
        struct frame *frame = add_frames(&frames, kept[i]);
        /* A stripped runtime's own frames say nothing. */
        if (i && !frame->function && symbols_role(kept[i]) >= ROLE_RUNTIME && !options.show_runtime) {
            frames.count--;
            continue;
        }
        has_ended = ends_shown_stack(frame);
        if (has_ended && is_below_main(frame))
            frame->function = frame->linkage_name = BELOW_MAIN;
    }
    free(kept);
    return frames;
}

frame_list stack_shown_of(trace_id trace)
{
    size_t count = 0;
    const code_ref *refs = trace ? trace_frames(trace, &count) : NULL;
    return stack_shown(refs, count);
}

frame_list stack_whole(trace_id trace)
{
    frame_list frames = {0};
    size_t count = 0;
    const code_ref *refs = trace ? trace_frames(trace, &count) : NULL;
    for (size_t i = 0; i < count; i++)
        add_frames(&frames, refs[i]);
    return frames;
}
