/* HotSpot's data, read from outside by the offsets that it publishes for debuggers. Nothing here faults or
 * runs guest code, and any thread may call. Memory that cannot be read counts as 0. */
#pragma once

#include "symbols/generated.h"

/* Offsets of fields, addresses of static ones, and sizes of types. Versions differ in those that are
 * optional, which are ABSENT otherwise. Of several names the first that exists counts. */
#define FOR_EACH_FACT(NEEDED, OPTIONAL)                                                                      \
    NEEDED(heaps, "CodeCache::_heaps")                                                                       \
    NEEDED(array_length, "GrowableArrayBase::_len")                                                          \
    NEEDED(array_data, "GrowableArray<int>::_data")                                                          \
    NEEDED(heap_memory, "CodeHeap::_memory")                                                                 \
    NEEDED(heap_segments, "CodeHeap::_segmap")                                                               \
    NEEDED(heap_segment_shift, "CodeHeap::_log2_segment_size")                                               \
    NEEDED(space_low, "VirtualSpace::_low")                                                                  \
    NEEDED(space_high, "VirtualSpace::_high")                                                                \
    NEEDED(block_bytes, "HeapBlock")                                                                         \
    NEEDED(blob_name, "CodeBlob::_name")                                                                     \
    NEEDED(blob_size, "CodeBlob::_size")                                                                     \
    NEEDED(blob_frame_words, "CodeBlob::_frame_size")                                                        \
    NEEDED(blob_code, "CodeBlob::_code_begin", "CodeBlob::_code_offset")                                     \
    OPTIONAL(blob_code_pointer, "CodeBlob::_code_begin")                                                     \
    OPTIONAL(blob_data_offset, "CodeBlob::_data_offset")                                                     \
    OPTIONAL(blob_mutable_data, "CodeBlob::_mutable_data")                                                   \
    OPTIONAL(blob_relocation_size, "CodeBlob::_relocation_size")                                             \
    NEEDED(compiled_method, "CompiledMethod::_method", "nmethod::_method")                                   \
    OPTIONAL(deoptimiser_pointer, "CompiledMethod::_deopt_handler_begin")                                    \
    OPTIONAL(deoptimiser_offset, "nmethod::_deopt_handler_offset")                                           \
    NEEDED(original_pc, "nmethod::_orig_pc_offset")                                                          \
    NEEDED(positions_offset, "nmethod::_scopes_pcs_offset")                                                  \
    NEEDED(positions_end, "nmethod::_dependencies_offset", "nmethod::_scopes_data_offset")                   \
    OPTIONAL(scopes_pointer, "CompiledMethod::_scopes_data_begin")                                           \
    OPTIONAL(immutable_data, "nmethod::_immutable_data")                                                     \
    OPTIONAL(metadata_offset, "nmethod::_metadata_offset")                                                   \
    NEEDED(position_bytes, "PcDesc")                                                                         \
    NEEDED(position_pc, "PcDesc::_pc_offset")                                                                \
    NEEDED(position_scope, "PcDesc::_scope_decode_offset")                                                   \
    NEEDED(method_constants, "Method::_constMethod")                                                         \
    NEEDED(constants_bytes, "ConstMethod")                                                                   \
    NEEDED(constants_pool, "ConstMethod::_constants")                                                        \
    NEEDED(constants_flags, "ConstMethod::_flags", "ConstMethod::_flags._flags")                             \
    NEEDED(constants_code_size, "ConstMethod::_code_size")                                                   \
    NEEDED(constants_name, "ConstMethod::_name_index")                                                       \
    NEEDED(pool_bytes, "ConstantPool")                                                                       \
    NEEDED(pool_holder, "ConstantPool::_pool_holder")                                                        \
    NEEDED(pool_source_file, "ConstantPool::_source_file_name_index")                                        \
    NEEDED(class_name, "Klass::_name")                                                                       \
    NEEDED(symbol_length, "Symbol::_length")                                                                 \
    NEEDED(symbol_body, "Symbol::_body", "Symbol::_body[0]")                                                 \
    NEEDED(thread_list, "ThreadsSMRSupport::_java_thread_list")                                              \
    NEEDED(list_length, "ThreadsList::_length")                                                              \
    NEEDED(list_threads, "ThreadsList::_threads")                                                            \
    NEEDED(stack_base, "JavaThread::_stack_base", "Thread::_stack_base")                                     \
    NEEDED(stack_size, "JavaThread::_stack_size", "Thread::_stack_size")                                     \
    NEEDED(thread_state, "JavaThread::_thread_state")                                                        \
    NEEDED(thread_anchor, "JavaThread::_anchor")                                                             \
    NEEDED(wrapper_anchor, "JavaCallWrapper::_anchor")                                                       \
    NEEDED(anchor_sp, "JavaFrameAnchor::_last_Java_sp")                                                      \
    NEEDED(anchor_fp, "JavaFrameAnchor::_last_Java_fp")                                                      \
    NEEDED(anchor_pc, "JavaFrameAnchor::_last_Java_pc")                                                      \
    NEEDED(call_stub_return, "StubRoutines::_call_stub_return_address")                                      \
    NEEDED(major_version, "Abstract_VM_Version::_vm_major_version")

#define ABSENT UINT64_MAX
#define DECLARE_FACT(member, ...) uint64_t member;
extern struct hotspot_facts {
    FOR_EACH_FACT(DECLARE_FACT, DECLARE_FACT)
} hotspot;

/* Call once the library's constructors have run. Returns NULL, or the name of a needed fact that it lacks. */
const char *hotspot_read_facts(const struct object *library);

enum blob_kind { BLOB_NONE, BLOB_STUB, BLOB_INTERPRETER, BLOB_METHOD, BLOB_NATIVE_WRAPPER };

/* A piece of the code cache. */
struct blob {
    enum blob_kind kind;
    guest_addr address, code, end;
    size_t frame_bytes; /* with the return address; 0 if rbp marks its frame */
    guest_addr method;
};

struct blob blob_at(guest_addr pc);
/* Of a BLOB_METHOD: where its frames return to once its code is invalid. */
guest_addr blob_deoptimiser(const struct blob *blob);

struct scope {
    guest_addr method;
    int bytecode; /* the index of the one at hand */
};

/* The methods that run at `pc` in a BLOB_METHOD, innermost first. Returns how many were stored. */
size_t blob_scopes(const struct blob *blob, guest_addr pc, struct scope *scopes, size_t room);

/* NULL for a native method, or if it is no method. */
const struct source_place *scope_place(struct scope scope);

/* The JavaThread whose stack holds the address, or 0. */
guest_addr java_thread_at(guest_addr sp);
