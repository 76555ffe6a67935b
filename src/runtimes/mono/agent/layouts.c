/* Tells the engine where the references lie in each type, and where the roots are. */
#include "runtimes/mono/agent/agent.h"

enum { OBJECT_HEADER_BYTES = 16, FIELD_STATIC = 0x10, FIELD_LITERAL = 0x40, FIELD_HAS_RVA = 0x100 };
enum root_source { SOURCE_STATIC = 3, SOURCE_THREAD_STATIC, SOURCE_CONTEXT_STATIC, SOURCE_HANDLE };

static void tell_fields(void *layout, struct mono_class *klass, bool of_statics, int base,
                        const struct mono_field_path *outer);

static void tell_value(void *layout, struct mono_type *type, int offset, const struct mono_field_path *path)
{
    if (mono_type_is_reference(type))
        vigil_layout_has_reference(layout, offset, path);
    else if (mono_type_is_struct(type))
        tell_fields(layout, mono_class_from_mono_type(type), false, offset - OBJECT_HEADER_BYTES, path);
}

static void tell_fields(void *layout, struct mono_class *klass, bool of_statics, int base,
                        const struct mono_field_path *outer)
{
    void *position = NULL;
    for (struct mono_field *field; (field = mono_class_get_fields(klass, &position));) {
        uint32_t flags = mono_field_get_flags(field);
        if (!(flags & FIELD_STATIC) == of_statics || flags & (FIELD_LITERAL | FIELD_HAS_RVA))
            continue;
        struct mono_type *type = mono_field_get_type(field);
        if (type)
            tell_value(layout, type, base + (int)mono_field_get_offset(field),
                       &(struct mono_field_path){mono_field_get_name(field), outer});
    }
}

void tell_layout(struct mono_class *klass, const void *type)
{
    struct mono_class *element = mono_class_get_rank(klass) ? mono_class_get_element_class(klass) : NULL;
    void *layout = vigil_layout_begins(&(struct mono_layout){
        type, klass, element ? mono_class_array_element_size(element) : 0, is_programs(klass)});
    if (element)
        tell_value(layout, mono_class_get_type(element), 0, NULL);
    for (; klass && !element; klass = mono_class_get_parent(klass))
        tell_fields(layout, klass, false, 0, NULL);
}

static void on_root(void *context, const void *start, uintptr_t size, int source, void *key, const char *name)
{
    (void)context, (void)name;
    if (source == SOURCE_STATIC) {
        struct mono_class *klass = mono_vtable_class(key);
        void *layout = vigil_layout_begins(
            &(struct mono_layout){.type = name_type(klass), .is_programs = is_programs(klass)});
        tell_fields(layout, klass, true, 0, NULL);
        vigil_root_added(start, size, layout, NULL);
    } else if (source > SOURCE_STATIC && source <= SOURCE_HANDLE) {
        vigil_root_added(start, size, NULL,
                         source == SOURCE_HANDLE ? "(a GCHandle)" : "(a thread-static field)");
    }
}

static void on_root_removed(void *context, const void *start)
{
    (void)context;
    vigil_root_removed(start);
}

void watch_roots(struct mono_profiler *profiler)
{
    mono_profiler_set_gc_root_register_callback(profiler, on_root);
    mono_profiler_set_gc_root_unregister_callback(profiler, on_root_removed);
}
