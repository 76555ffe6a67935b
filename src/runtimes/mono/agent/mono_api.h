/* The part of Mono's embedding and profiler interface that the agent uses. It is declared here so that vigil
 * builds without Mono. The profiler interface has had this form since Mono 5.6. */
#pragma once

#include "runtimes/mono/services.h"

struct mono_class;
struct mono_domain;
struct mono_field;
struct mono_image;
struct mono_jit_info;
struct mono_method;
struct mono_object;
struct mono_profiler;
struct mono_symbols;
struct mono_type;

enum gc_event {
    GC_EVENT_START = 0,
    GC_EVENT_END = 5,
    GC_EVENT_PRE_STOP_WORLD = 6,
    GC_EVENT_PRE_START_WORLD = 8,
    GC_EVENT_POST_START_WORLD = 9,
};

enum { DEBUG_FORMAT_MONO = 1, INSTRUMENT_TAIL_CALLS = 1 << 5 };

struct mono_line {
    uint32_t il_offset, native_offset;
};

/* Only the start of each. */
struct mono_debug_code {
    const void *start;
    uint32_t size, prologue_end, epilogue_begin;
    const void *wrapper;
    uint32_t line_count;
    const struct mono_line *lines;
};

struct mono_location {
    const char *path;
    uint32_t row;
};

struct mono_profiler *mono_profiler_create(void *context);
int mono_profiler_enable_allocations(void);

#define PROFILER_EVENT(name, ...)                                                                            \
    void mono_profiler_set_##name##_callback(struct mono_profiler *, void (*)(void *context, ##__VA_ARGS__))
PROFILER_EVENT(jit_done, struct mono_method *, struct mono_jit_info *);
PROFILER_EVENT(gc_event, enum gc_event, uint32_t generation);
PROFILER_EVENT(gc_allocation, struct mono_object *);
PROFILER_EVENT(gc_moves, struct mono_object *const *pairs, uint64_t count);
PROFILER_EVENT(gc_root_register, const void *start, uintptr_t size, int source, void *key, const char *name);
PROFILER_EVENT(gc_root_unregister, const void *start);
PROFILER_EVENT(runtime_shutdown_begin);
void mono_profiler_set_call_instrumentation_filter_callback(struct mono_profiler *,
                                                            int (*)(void *context, struct mono_method *));

void mono_free(void *memory);
struct mono_domain *mono_domain_get(void);
struct mono_domain *mono_get_root_domain(void);
struct mono_image *mono_get_corlib(void);
const char *mono_image_get_filename(struct mono_image *image);
struct mono_image *mono_class_get_image(struct mono_class *klass);
struct mono_type *mono_class_get_type(struct mono_class *klass);
int mono_class_is_delegate(struct mono_class *klass);
char *mono_type_get_name(struct mono_type *type);
struct mono_class *mono_method_get_class(struct mono_method *method);
char *mono_method_full_name(struct mono_method *method, int with_signature);
struct mono_class *mono_object_get_class(struct mono_object *object);
unsigned mono_object_get_size(struct mono_object *object);
void *mono_jit_info_get_code_start(struct mono_jit_info *info);
struct mono_method *mono_jit_info_get_method(struct mono_jit_info *info);
int mono_jit_info_get_code_size(struct mono_jit_info *info);
AGENT_OPTIONAL int mini_parse_debug_option(const char *option);

struct mono_class *mono_class_from_mono_type(struct mono_type *type);
struct mono_class *mono_class_get_element_class(struct mono_class *klass);
struct mono_class *mono_class_get_parent(struct mono_class *klass);
struct mono_class *mono_vtable_class(void *vtable);
int mono_class_get_rank(struct mono_class *klass);
int mono_class_array_element_size(struct mono_class *element);
struct mono_field *mono_class_get_fields(struct mono_class *klass, void **position);
uint32_t mono_field_get_flags(struct mono_field *field);
uint32_t mono_field_get_offset(struct mono_field *field);
const char *mono_field_get_name(struct mono_field *field);
struct mono_type *mono_field_get_type(struct mono_field *field);
int mono_type_is_reference(struct mono_type *type);
int mono_type_is_struct(struct mono_type *type);

struct mono_symbols *mono_debug_lookup_method(struct mono_method *method);
struct mono_debug_code *mono_debug_find_method(struct mono_method *method, struct mono_domain *domain);
void mono_debug_free_method_jit_info(struct mono_debug_code *code);
AGENT_OPTIONAL struct mono_location *mono_debug_method_lookup_location(struct mono_symbols *symbols,
                                                                       int il_offset);
void mono_debug_free_source_location(struct mono_location *location);

struct mono_object *mono_string_new(struct mono_domain *domain, const char *text);
int mono_gc_get_generation(struct mono_object *object);
int mono_gc_max_generation(void);
int64_t mono_gc_get_heap_size(void);
int mono_gc_walk_heap(int flags,
                      int (*visit)(struct mono_object *, struct mono_class *, uintptr_t size, uintptr_t count,
                                   struct mono_object **references, uintptr_t *offsets, void *context),
                      void *context);
uint32_t mono_gchandle_new_weakref(struct mono_object *object, int tracks_resurrection);
struct mono_object *mono_gchandle_get_target(uint32_t handle);
void mono_gchandle_free(uint32_t handle);
AGENT_OPTIONAL void *mono_threads_enter_gc_unsafe_region(void **stack_mark);
AGENT_OPTIONAL void mono_threads_exit_gc_unsafe_region(void *cookie, void **stack_mark);

/* Only where the collector is Boehm's. */
AGENT_OPTIONAL int GC_is_marked(const void *object);
AGENT_OPTIONAL void *GC_base(const void *pointer);
AGENT_OPTIONAL size_t GC_size(const void *object);
AGENT_OPTIONAL size_t GC_get_free_bytes(void);
