/* What is known about the guest's code and data by address. Any thread may call. Loading an object is cheap:
 * DWARF is read only to describe an address. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/layout.h"
#include "base/util.h"

/* A code address that keeps its meaning after its object is unloaded and the address reused: the address in
 * the low CODE_REF_SHIFT bits and the object's number above. */
typedef uint64_t code_ref;
enum { CODE_REF_SHIFT = 47 };

struct object;

/* Notes that the ELF file open on `fd` has its executable segment at file offset `offset` mapped at `start`.
 * Returns NULL if it is no ELF object, or is already known there. Does not keep `fd`. */
struct object *symbols_load(const char *path, int fd, guest_addr start, uint64_t offset);
/* Retires the objects whose code lay in the range, and says whether there were any. Their names remain. */
bool symbols_unload(guest_addr start, size_t length);

const char *object_path(const struct object *object);
const char *object_soname(const struct object *object); /* "" if none */
/* For a user's pattern, in which NONE stands for an object that has no soname. */
bool object_soname_matches(const struct object *object, const char *pattern);
bool object_has_interpreter(const struct object *object);
/* Whether the object leaves this symbol for the dynamic loader to find. */
bool object_imports(const struct object *object, const char *name);

struct function_symbol {
    const char *name; /* mangled, without a version */
    guest_addr address;
    size_t size;
    bool is_ifunc, is_global;
};

/* Visits the functions that the object's own symbol tables define. A name may come twice. */
void object_for_each_function(struct object *object, void (*visit)(const struct function_symbol *, void *),
                              void *context);

/* Where the guest's loader will read the value of this dynamic symbol, or 0. It scans the table. */
guest_addr object_export_slot(const struct object *object, const char *name);

/* The address of the function or variable that those tables define under this name, or 0. It scans them. */
guest_addr object_symbol(const struct object *object, const char *name);

struct section {
    guest_addr address;
    const uint8_t *bytes; /* as they are in the file; NULL if it has none */
    size_t size;          /* 0 if there is no such section */
};

/* Read the bytes only as the object is loaded: its file may change later. */
struct section object_section(const struct object *object, const char *name);

/* Frames at exactly `pc` are shown as the function `name` (mangled; must last) in `object`, with no line. */
void symbols_label(guest_addr pc, const char *name, struct object *object);

code_ref symbols_ref(guest_addr pc);

static inline guest_addr code_ref_address(code_ref ref)
{
    return ref & ((1UL << CODE_REF_SHIFT) - 1);
}

/* NULL if the address was in no object, or is named by the JIT code map. Takes no lock. */
struct object *object_of(code_ref ref);

/* The loaded object whose segments span `address`, or NULL. */
struct object *symbols_object_at(guest_addr address);

/* --- Describing addresses. These may read debug information. What they return lasts for the whole run. ---
 */

/* The name of an inlined function whose own is lost. Suppression files have it. */
#define UNKNOWN_INLINED_FUNCTION "UnknownInlinedFun"

/* A string is NULL, and the line 0, where it is not known. */
struct frame {
    guest_addr address;
    const char *function;     /* as shown: demangled, unless --demangle=no */
    const char *linkage_name; /* as suppressions name it */
    const char *interpreter;  /* of an interpreted frame: the native function whose place it takes */
    const char *object, *directory, *file;
    unsigned line;
    unsigned offset;  /* from the start of the function that was not inlined */
    bool is_inlined;  /* into the next frame */
    bool is_managed;  /* named by the JIT code map */
    bool is_replaced; /* named by symbols_label */
};

typedef ARRAY(struct frame) frame_list;

/* The frames at one code address, innermost first: the inlined calls, then the real function. At least one.
 */
const struct frame *symbols_describe(code_ref ref, size_t *count);

/* `name` itself if it is not mangled; else a string that the caller may free. */
const char *demangle(const char *name);

/* The innermost frame's file, directory and line alone, which cost far less to find. */
struct frame symbols_position(code_ref ref);

/* A function of an object. One with no symbol reaches from an entry of the unwind table to the next. */
struct function_extent {
    guest_addr start, end;
    const char *name; /* as shown; NULL if it has none */
    bool is_plt;      /* the whole table counts as one */
};

struct function_extent symbols_function_at(struct object *object, guest_addr pc);
/* What was added to the addresses in the object's file. */
uint64_t object_bias(const struct object *object);

/* Whether the object's own DWARF says that gcc or clang compiled this code without optimising. */
bool symbols_is_unoptimised(guest_addr pc);

/* The data symbol that holds `address`, and the offset into it. NULL if there is none. */
const char *symbols_data_name(guest_addr address, size_t *offset);

/* "Text", "Data", "BSS", "GOT", "PLT" or "GOTPLT", if `address` lies in that section of `*object`; else NULL.
 */
const char *symbols_section_name(guest_addr address, struct object **object);

/* A place in a variable, for --read-var-info. */
struct variable {
    char *path;       /* such as "table[3].name"; the caller frees it */
    bool is_whole;    /* the path is just the variable's name */
    size_t offset;    /* into what the path names */
    const char *file; /* of the declaration, without its directory; may be NULL */
    unsigned line;
};

bool symbols_find_global(guest_addr address, struct variable *found);
/* Among the locals of the frame that is running `pc`. `frame_address` is the stack pointer before the call
 * that made the frame: 8 above its return address. */
bool symbols_find_local(guest_addr address, code_ref pc, guest_addr frame_address, struct variable *found);
