/* What the agent for Mono asks of the engine. */
#pragma once

#include "runtimes/services.h"

struct mono_method_code {
    const void *start;
    size_t size;
    const char *name; /* as mono_method_full_name gives it */
    const char *assembly;
    bool is_in_corlib;
};

/* One line of the method that this thread will announce next. They may come in any order. */
void vigil_method_line(uint32_t offset, const char *path, uint32_t line);
/* Returns the delegate for which native code will call this method, if it is such a thunk; else NULL. */
void *vigil_method_compiled(const struct mono_method_code *method);

/* `type` is what vigil_type_named gave. */
void vigil_object_allocated(const void *object, size_t size, const void *type, bool is_delegate);
void vigil_objects_moved(const void *const *pairs, size_t count);
/* The engine's lasting name for a class. With a NULL `name` it only looks, and gives NULL for a new class. */
const void *vigil_type_named(const void *klass, const char *name);

/* The thunk announced last on this thread lives as long as the delegate that `handle` tells of. */
void vigil_delegate_passed(uintptr_t handle, const void *type);
/* Gives the handle of each delegate that is still thought to live, and then 0. `has_died` is the verdict on
 * the previous one. */
uintptr_t vigil_next_delegate(bool has_died);

/* Under WANTS_DEATHS. Before the end of a major collection, each survivor is named. */
void vigil_object_survived(const void *object);
void vigil_objects_collected(bool is_minor);
/* Gives each object that is thought to live, and then NULL. */
void *vigil_next_known_object(void);

/* Under WANTS_LAYOUTS. */
struct mono_layout {
    const void *type;     /* from vigil_type_named */
    const void *klass;    /* NULL for the layout of static fields */
    size_t element_bytes; /* 0 unless it is an array, whose layout is that of an element */
    bool is_programs;
};

/* A field, within those of the structures that hold it. */
struct mono_field_path {
    const char *name;
    const struct mono_field_path *outer;
};

void *vigil_layout_begins(const struct mono_layout *layout);
void vigil_layout_has_reference(void *layout, uint32_t offset, const struct mono_field_path *path);
/* A root has a layout, or else a lasting name. */
void vigil_root_added(const void *start, size_t size, void *layout, const char *name);
void vigil_root_removed(const void *start);
