#include "tools/massif/massif.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/output.h"
#include "linux/threads.h"
#include "report/report.h"
#include "runtimes/collections.h"
#include "tools/heap/requests.h"
#include "tools/intercept.h"
#include "tools/massif/allocator.h"
#include "tools/massif/monitor.h"
#include "tools/massif/pages.h"
#include "tools/massif/write.h"
#include "tools/x86/meter.h"
#include "tools/xtree.h"

static bool profiles_blocks(void)
{
    return options.heap && !options.pages_as_heap;
}

/* A forked child has a name of its own. */
static const char *profile_path(void)
{
    static char *path;
    static pid_t owner;
    if (owner != getpid())
        path = expand_file_name("--massif-out-file", options.massif_out_file);
    owner = getpid();
    return path;
}

/* Better now than at the end of a long run. A program that the guest executes must run in any case. */
static void check_profile_path(void)
{
    const char *path = profile_path();
    if (access(path, W_OK) != 0 && (errno != ENOENT || access(dirname(strdupa(path)), W_OK) != 0) &&
        !options.traced_child)
        fatal(1, "cannot write the profile %s: %s", path, strerror(errno));
}

static void stack_changed(void)
{
    profile_begin();
    profile_end();
}

/* A managed heap lies in mappings of its own, so no block holds these objects too. */
static void object_allocated(const struct managed_object *object)
{
    profile_begin();
    profile_gain(site_of(object->allocated_at), object->address, object->size, 0);
    profile_end();
}

static void object_reclaimed(const struct managed_object *object)
{
    profile_begin();
    profile_lose(site_of(object->allocated_at), object->address, object->size, 0);
    profile_end();
}

static const struct instrumenter *init(void)
{
    static const struct interceptor interceptor = {.allocator_functions = profiling_functions};
    check_profile_path();
    sites_init();
    profile_init();
    if (profiles_blocks()) {
        allocator_init();
        intercept_init(&interceptor);
        heap_listener = (struct heap_listener){
            .allocated = object_allocated, .reclaimed = object_reclaimed, .follows_every_death = true};
    }
    return meter_instrumenter(options.time_unit == TIME_INSTRUCTIONS, options.pages_as_heap ? pages_stack_grew
                                                                      : options.stacks      ? stack_changed
                                                                                            : NULL);
}

static void object_loaded(struct object *object)
{
    if (profiles_blocks())
        intercept_object(object);
}

static void *thread_started(const void *parent)
{
    profile_thread_started();
    if (!parent && options.pages_as_heap)
        pages_start();
    return &profiled_thread;
}

static void thread_ending(void)
{
    profile_thread_ended(&profiled_thread);
}

static void thread_lost(void *state)
{
    profile_thread_ended(state);
}

static void before_syscall(const struct syscall *call)
{
    /* It may wait while other threads allocate. */
    profile_begin();
    profile_count_instructions(&profiled_thread);
    profile_cancel();
    if (options.pages_as_heap)
        pages_before_syscall(call);
}

static void after_syscall(const struct syscall *call)
{
    if (options.pages_as_heap)
        pages_after_syscall(call);
}

static bool client_request(const uint64_t words[6], uint64_t *answer)
{
    if (!profiles_blocks())
        return false;
    if (words[0] == MALLOCLIKE_BLOCK)
        allocator_note_custom(words[1], words[2]);
    else if (words[0] == RESIZEINPLACE_BLOCK)
        allocator_resize_custom(words[1], words[3]);
    else if (words[0] == FREELIKE_BLOCK)
        allocator_free_custom(words[1]);
    else
        return false;
    *answer = 0;
    return true;
}

static void finish(int fatal_signal)
{
    (void)fatal_signal;
    if (profiles_blocks() && !intercept_found_allocator() && !all_sites.count)
        log_line("No malloc was found in this program, so its heap was not profiled. If it is static and "
                 "stripped, run it unstripped, or with --pages-as-heap=yes.");
    profile_finish();
    write_profile(profile_path());
    if (options.json.file)
        write_site_figures();
    xtree_write_memory(note_sites_in_use);
    if (report_wants_summaries())
        log_line("Peak: %s bytes\nProfile: %s", WITH_COMMAS(profile.peak_total), profile_path());
}

const struct tool massif_tool = {
    .name = "massif",
    .title = "Massif, a heap profiler",
    .replaces_malloc = true,
    .init = init,
    .object_loaded = object_loaded,
    .thread_started = thread_started,
    .thread_ending = thread_ending,
    .thread_lost = thread_lost,
    .before_syscall = before_syscall,
    .after_syscall = after_syscall,
    .client_request = client_request,
    .monitor = massif_commands,
    .exiting = intercept_release_runtimes,
    .finish = finish,
};
