/* Tells the engine of each method, with its lines. */
#include "runtimes/mono/agent/agent.h"

bool program_has_started;

/* --- Lines need Mono's debugging support. Unless the user asked for it, the program must not notice it in
 * the text of an exception. --- */

static bool is_debugging, user_is_debugging;

void __real_mono_debug_init(int format);
struct mono_location *__real_mono_debug_lookup_source_location(struct mono_method *method, uint32_t offset,
                                                               struct mono_domain *domain);
int __real_mono_debug_il_offset_from_address(struct mono_method *method, struct mono_domain *domain,
                                             uint32_t offset);

static void start_debugging(int format)
{
    if (!is_debugging)
        __real_mono_debug_init(format);
    is_debugging = true;
}

AGENT_EXPORT void __wrap_mono_debug_init(int format)
{
    user_is_debugging = true;
    start_debugging(format);
}

AGENT_EXPORT struct mono_location *__wrap_mono_debug_lookup_source_location(struct mono_method *method,
                                                                            uint32_t offset,
                                                                            struct mono_domain *domain)
{
    return user_is_debugging ? __real_mono_debug_lookup_source_location(method, offset, domain) : NULL;
}

AGENT_EXPORT int __wrap_mono_debug_il_offset_from_address(struct mono_method *method,
                                                          struct mono_domain *domain, uint32_t offset)
{
    return user_is_debugging ? __real_mono_debug_il_offset_from_address(method, domain, offset) : -1;
}

static void tell_lines(struct mono_method *method)
{
    struct mono_domain *domain = mono_domain_get();
    struct mono_symbols *symbols = mono_debug_lookup_method(method);
    struct mono_debug_code *code = symbols && domain ? mono_debug_find_method(method, domain) : NULL;
    if (!code)
        return;
    for (const struct mono_line *line = code->lines; line < code->lines + code->line_count; line++) {
        struct mono_location *location =
            mono_debug_method_lookup_location
                ? mono_debug_method_lookup_location(symbols, (int)line->il_offset)
                : __real_mono_debug_lookup_source_location(method, line->native_offset, domain);
        if (location && location->path)
            vigil_method_line(line->native_offset, location->path, location->row);
        mono_debug_free_source_location(location);
    }
    mono_debug_free_method_jit_info(code);
}

/* --- Code. --- */

static void on_method(void *context, struct mono_method *method, struct mono_jit_info *info)
{
    (void)context;
    if (!info)
        return;
    /* A wrapper is also announced under the method that it wraps. */
    method = mono_jit_info_get_method(info);
    struct mono_image *image = mono_class_get_image(mono_method_get_class(method));
    char *name = mono_method_full_name(method, false);
    bool is_in_corlib = image == mono_get_corlib();
    program_has_started |= !is_in_corlib;
    if (name[0] != '(')
        tell_lines(method);
    struct mono_object *delegate = vigil_method_compiled(
        &(struct mono_method_code){mono_jit_info_get_code_start(info), mono_jit_info_get_code_size(info),
                                   name, mono_image_get_filename(image), is_in_corlib});
    mono_free(name);
    if (delegate)
        watch_delegate(delegate);
}

static bool contains(const char *text, const char *part)
{
    for (size_t at = 0; text && *text; text++) {
        for (at = 0; part[at] && part[at] == text[at];)
            at++;
        if (!part[at])
            return true;
    }
    return false;
}

bool is_programs(struct mono_class *klass)
{
    struct mono_image *image = mono_class_get_image(klass);
    return mono_get_corlib() && image != mono_get_corlib() &&
           !contains(mono_image_get_filename(image), "/mono/gac/");
}

/* The JIT does not inline a method that is instrumented, and this kind of instrumenting adds no code to a
 * method without tail calls. The class libraries have no lines to lose. */
static int keep_from_inlining(void *context, struct mono_method *method)
{
    (void)context;
    return is_programs(mono_method_get_class(method)) ? INSTRUMENT_TAIL_CALLS : 0;
}

void watch_code(struct mono_profiler *profiler)
{
    start_debugging(DEBUG_FORMAT_MONO);
    mono_profiler_set_jit_done_callback(profiler, on_method);
    mono_profiler_set_call_instrumentation_filter_callback(profiler, keep_from_inlining);
}
