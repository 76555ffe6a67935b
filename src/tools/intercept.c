#include "tools/intercept.h"

#include <stdlib.h>
#include <string.h>

#include "base/lock.h"
#include "base/map.h"
#include "base/options.h"
#include "base/text.h"
#include "linux/mappings.h"
#include "linux/threads.h"
#include "tools/x86/code.h"
#include "translate/traces.h"

/* Symbols that say what an object is, or that a tool needs the address of. */
enum landmark {
    START_MAIN,
    ERRNO_LOCATION,
    CHECK_FAILED,
    MAKE_CONTEXT,
    LIBC_FREERES,
    CXX_FREERES,
    GET_NEW_HANDLER,
    ALLOCATOR_LIBRARY,
    ALLOCATOR_SETUP,
    KEEPS_EMPTY_BLOCKS,
    LANDMARK_COUNT,
};

static const struct {
    const char *name;
    enum landmark landmark;
} landmark_names[] = {
    {"__libc_start_main", START_MAIN},
    {"__errno_location", ERRNO_LOCATION},
    {"__chk_fail", CHECK_FAILED},
    {"makecontext", MAKE_CONTEXT},
    {"__libc_freeres", LIBC_FREERES},
    {"_ZN9__gnu_cxx9__freeresEv", CXX_FREERES},
    {"_ZSt15get_new_handlerv", GET_NEW_HANDLER},
    {"mallctl", ALLOCATOR_LIBRARY},
    {"je_mallctl", ALLOCATOR_LIBRARY},
    {"_rjem_mallctl", ALLOCATOR_LIBRARY},
    {"tc_version", ALLOCATOR_LIBRARY},
    {"mi_version", ALLOCATOR_LIBRARY},
    {"_ZN15MallocExtension8RegisterEPS_", ALLOCATOR_SETUP}, /* tcmalloc's, which drops a block */
    {"__dls3", KEEPS_EMPTY_BLOCKS},                         /* musl, shared */
    {"__init_libc", KEEPS_EMPTY_BLOCKS},                    /* musl, static */
    {"mi_heap_realloc", KEEPS_EMPTY_BLOCKS},
};

/* Under these, an allocator library has the same functions again. */
static const char *const vendor_prefixes[] = {"je_", "_rjem_", "tc_", "mi_"};

struct candidate {
    struct function_symbol symbol;
    const struct allocator_function *row;
    bool is_prefixed;
};

struct survey {
    struct object *object;
    guest_addr landmarks[LANDMARK_COUNT];
    ARRAY(struct candidate) candidates;
    bool defines_malloc;
    struct map replaced; /* from an address in this object to its row */
};

enum { STUB_BYTES = 16, INITIALS_COUNT = 4096, MARKED_OBJECT_COUNT = 8 };

struct exit_function {
    struct object *object;
    guest_addr entry;
};

/* A few objects, which are read without the lock. */
struct object_set {
    struct object *members[MARKED_OBJECT_COUNT];
    _Atomic size_t count;
};

unsigned allocator_merged_roles;

static const struct interceptor *interceptor;
static struct map names;              /* from hash_string to 1 + a row, or to minus (1 + a landmark's row) */
static bool initials[INITIALS_COUNT]; /* spares most symbols the hashing */
static struct map stubs_of_resolvers, replaced_entries, operator_stubs;
static guest_addr next_stub, errno_location, allocator_setup;
static size_t allocator_setup_bytes;
static struct exit_function libc_freeres;
static ARRAY(struct exit_function) cxx_freeres;
static struct object_set nameless_string_code, pattern_compilers, allocator_libraries;
static bool found_allocator, keeps_empty_blocks, replaced_operators, guest_has_own_operators;
static size_t objects_seen;
DEFINE_LOCK(intercept_lock, RANK_TOOL)

static void add_object(struct object_set *set, struct object *object)
{
    if (set->count < MARKED_OBJECT_COUNT) {
        set->members[set->count] = object;
        set->count++;
    }
}

static bool has_object_at(const struct object_set *set, guest_addr pc)
{
    struct object *object = set->count ? symbols_object_at(pc) : NULL;
    for (size_t i = 0; i < set->count; i++)
        if (set->members[i] == object)
            return true;
    return false;
}

/* --- Matching names. --- */

static bool *initials_of(const char *name)
{
    size_t hash = 0;
    for (int i = 0; i < 4 && name[i]; i++)
        hash = hash * 61 + (unsigned char)name[i];
    return &initials[hash % INITIALS_COUNT];
}

static void index_name(const char *name, int64_t value)
{
    *initials_of(name) = true;
    map_put(&names, hash_string(name) | 1, value);
}

void intercept_init(const struct interceptor *tool)
{
    interceptor = tool;
    for (int64_t i = 0; interceptor->allocator_functions[i].name; i++)
        index_name(interceptor->allocator_functions[i].name, 1 + i);
    for (int64_t i = 0; i < (int64_t)COUNT_OF(landmark_names); i++)
        index_name(landmark_names[i].name, -1 - i);
}

static int64_t look_up(const char *name)
{
    return *initials_of(name) ? (int64_t)map_get(&names, hash_string(name) | 1) : 0;
}

static void survey_symbol(const struct function_symbol *symbol, void *context)
{
    struct survey *survey = context;
    int64_t found = look_up(symbol->name);
    bool is_prefixed = false;
    for (size_t i = 0; !found && i < COUNT_OF(vendor_prefixes); i++) {
        const char *prefix = vendor_prefixes[i];
        if (symbol->name[0] == prefix[0] && symbol->name[1] == prefix[1] &&
            starts_with(symbol->name, prefix)) {
            found = MAX(look_up(symbol->name + strlen(prefix)), 0);
            is_prefixed = true;
        }
    }
    if (found < 0) {
        enum landmark landmark = landmark_names[-1 - found].landmark;
        /* A hidden copy of mimalloc, such as CPython's, has its heaps walked by its owner. */
        if (symbol->is_global || !starts_with(symbol->name, "mi_"))
            survey->landmarks[landmark] = symbol->address;
        if (landmark == ALLOCATOR_SETUP) {
            allocator_setup = symbol->address;
            allocator_setup_bytes = symbol->size;
        }
    } else if (found) {
        ARRAY_PUSH(&survey->candidates,
                   (struct candidate){*symbol, &interceptor->allocator_functions[found - 1], is_prefixed});
        survey->defines_malloc |= symbol->is_global && strcmp(symbol->name, "malloc") == 0;
    }
}

/* --- Installing. --- */

static bool hand_out_stub(struct cpu *cpu)
{
    lock_take(&intercept_lock);
    cpu->gpr[RAX] = map_get(&stubs_of_resolvers, cpu->rip);
    lock_release(&intercept_lock);
    if (interceptor->result_given)
        interceptor->result_given();
    return true;
}

/* The code of a stub, which runs when its replacement declines, is a jump to `fallback`. */
static guest_addr make_stub(guest_addr fallback)
{
    if (next_stub % PAGE_BYTES == 0)
        next_stub = mappings_add_stubs(PAGE_BYTES);
    guest_addr stub = next_stub;
    next_stub += STUB_BYTES;
    if (fallback)
        code_write_jump(stub, fallback);
    return stub;
}

static void install(struct survey *survey, const struct function_symbol *symbol, const char *name,
                    replacement *function)
{
    guest_addr entry = symbol->address;
    if (symbol->is_ifunc) {
        entry = make_stub(strstr(name, "_chk") ? survey->landmarks[CHECK_FAILED] : 0);
        map_put(&stubs_of_resolvers, symbol->address, entry);
        translate_replace(symbol->address, hand_out_stub);
    }
    symbols_label(entry, name, survey->object);
    translate_replace(entry, function);
    map_put(&replaced_entries, entry, 1);
}

static void install_string_function(const struct function_symbol *symbol, void *context)
{
    struct survey *survey = context;
    const struct string_function *row = interceptor->string_function_for(symbol, survey->object);
    if (!row || map_get(&survey->replaced, symbol->address))
        return;
    map_put(&survey->replaced, symbol->address, (uint64_t)row);
    install(survey, symbol, row->name, row->function);
}

static bool is_operator(const struct allocator_function *row)
{
    return row->role == ROLE_OPERATOR || row->role == ROLE_ARRAY_OPERATOR;
}

/* Whether the object's operators new and delete are a runtime's, and so do nothing but allocate. */
static bool has_standard_operators(const struct survey *survey)
{
    const char *soname = object_soname(survey->object);
    if (survey->landmarks[ALLOCATOR_LIBRARY] || starts_with(soname, "libstdc++.") ||
        starts_with(soname, "libc++"))
        return true;
    guest_addr get_handler = survey->landmarks[GET_NEW_HANDLER];
    for (size_t i = 0; i < survey->candidates.count; i++) {
        const struct function_symbol *symbol = &survey->candidates.items[i].symbol;
        if (strcmp(symbol->name, "_Znwm") == 0)
            return survey->defines_malloc && !survey->landmarks[START_MAIN]
                       ? true
                       : get_handler && code_calls(symbol->address, symbol->size, get_handler);
    }
    return get_handler;
}

/* The pattern of --soname-synonyms=somalloc, or NULL. */
static const char *allocator_pattern(void)
{
    const char *pattern = NULL;
    for (size_t i = 0; i < options.soname_synonyms.count; i++)
        if (starts_with(options.soname_synonyms.items[i], "somalloc="))
            pattern = strchr(options.soname_synonyms.items[i], '=') + 1;
    return pattern;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->is_prefixed != b->is_prefixed ? a->is_prefixed - b->is_prefixed : (int)(a->row - b->row);
}

static void install_allocator_function(struct survey *survey, const struct candidate *candidate)
{
    const struct allocator_function *row = candidate->row;
    const struct allocator_function *alias = (void *)map_get(&survey->replaced, candidate->symbol.address);
    if (alias) {
        if (is_operator(row) && alias->role != row->role)
            allocator_merged_roles |= 1U << row->role | 1U << alias->role;
        if (is_operator(row) && alias == interceptor->allocator_functions)
            allocator_merged_roles = ~0U;
        return;
    }
    map_put(&survey->replaced, candidate->symbol.address, (uint64_t)row);
    install(survey, &candidate->symbol, row->name, row->function);
    if (!found_allocator)
        keeps_empty_blocks = survey->landmarks[KEEPS_EMPTY_BLOCKS];
    found_allocator |= row == interceptor->allocator_functions;
    replaced_operators |= is_operator(row);
}

/* Libraries give free, delete and delete[] one address. So the loader is made to bind each operator to a stub
 * of its own, at which its family is known. */
static void separate_operator(struct survey *survey, const struct candidate *candidate)
{
    struct function_symbol symbol = candidate->symbol;
    guest_addr slot = object_export_slot(survey->object, symbol.name), value;
    if (!slot || !guest_read(&value, slot, sizeof value) ||
        symbols_object_at(symbol.address - value) != survey->object)
        return;
    symbol.address = make_stub(symbol.address);
    value += symbol.address - candidate->symbol.address;
    install(survey, &symbol, candidate->row->name, candidate->row->function);
    map_put(&operator_stubs, symbol.address, 1);
    guest_patch(slot, &value, sizeof value);
}

/* Whether the object's malloc passes the work on to the next one, as a counter or a fault injector does. */
static bool wraps_malloc(const struct object *object)
{
    static const char *const memory_sources[] = {"mmap", "mmap64", "sbrk", "brk"};
    if (object_imports(object, "__libc_malloc"))
        return true;
    for (size_t i = 0; i < COUNT_OF(memory_sources); i++)
        if (object_imports(object, memory_sources[i]))
            return false;
    return object_imports(object, "dlsym");
}

static void install_allocator(struct survey *survey)
{
    /* A wrapper has to run, and to see the calls that operator new makes. */
    if (survey->defines_malloc && !survey->landmarks[ALLOCATOR_LIBRARY] && wraps_malloc(survey->object)) {
        survey->defines_malloc = false;
        guest_has_own_operators |= !replaced_operators;
    }
    const char *soname = object_soname(survey->object), *pattern = allocator_pattern();
    bool is_libc = survey->landmarks[START_MAIN], is_library = survey->landmarks[ALLOCATOR_LIBRARY];
    bool is_named = pattern && object_soname_matches(survey->object, pattern);
    bool takes_functions = is_libc || is_named || (!pattern && (survey->defines_malloc || is_library));
    /* A guest's own operators have to run. They end in malloc or in the standard ones, which then must not be
     * told from it. */
    bool takes_operators = is_named || has_standard_operators(survey);
    if (pattern && is_library && !is_named)
        takes_operators = false;
    if (takes_functions && is_library)
        add_object(&allocator_libraries, survey->object);

    ARRAY_SORT(&survey->candidates, compare_candidates);
    for (size_t i = 0; i < survey->candidates.count; i++) {
        const struct candidate *candidate = &survey->candidates.items[i];
        bool is_wanted =
            takes_functions && (is_library || (!candidate->is_prefixed && candidate->row->role == ROLE_C &&
                                               (candidate->symbol.is_global || !*soname)));
        if (is_operator(candidate->row)) {
            guest_has_own_operators |= !takes_operators && !replaced_operators && candidate->symbol.is_global;
            is_wanted = takes_operators && (!guest_has_own_operators || is_library);
            if (is_wanted && guest_has_own_operators)
                allocator_merged_roles = ~0U;
        }
        if (is_wanted)
            install_allocator_function(survey, candidate);
    }
    if (!is_library || !*soname || !takes_operators || !allocator_merged_roles || guest_has_own_operators)
        return;
    for (size_t i = 0; i < survey->candidates.count; i++)
        if (is_operator(survey->candidates.items[i].row) && !survey->candidates.items[i].is_prefixed)
            separate_operator(survey, &survey->candidates.items[i]);
}

static void note_landmarks(const struct survey *survey)
{
    const guest_addr *landmarks = survey->landmarks;
    if (landmarks[CXX_FREERES])
        ARRAY_PUSH(&cxx_freeres, (struct exit_function){survey->object, landmarks[CXX_FREERES]});
    if (!landmarks[START_MAIN])
        return;
    if (!errno_location)
        errno_location = landmarks[ERRNO_LOCATION];
    if (!libc_freeres.entry)
        libc_freeres = (struct exit_function){survey->object, landmarks[LIBC_FREERES]};
    if (landmarks[MAKE_CONTEXT] && interceptor->makecontext)
        translate_replace(landmarks[MAKE_CONTEXT], interceptor->makecontext);
}

void intercept_object(struct object *object)
{
    struct survey survey = {.object = object};
    lock_take(&intercept_lock);
    object_for_each_function(object, survey_symbol, &survey);
    bool is_loader = starts_with(object_soname(object), "ld-linux");
    if (is_loader || (!objects_seen && !survey.landmarks[START_MAIN] && !object_has_interpreter(object)))
        add_object(&nameless_string_code, object);
    if (starts_with(object_soname(object), "libpcre"))
        add_object(&pattern_compilers, object);
    objects_seen++;
    if (interceptor->string_function_for && (is_loader || survey.landmarks[START_MAIN]))
        object_for_each_function(object, install_string_function, &survey);
    if (!is_loader)
        install_allocator(&survey);
    note_landmarks(&survey);
    lock_release(&intercept_lock);
    map_clear(&survey.replaced);
    free(survey.candidates.items);
}

/* --- Questions. --- */

/* Whether the calling thread runs a pattern that PCRE has compiled. */
static bool is_compiled_pattern(guest_addr pc)
{
    size_t count = 0, at = 0;
    const code_ref *frames = pattern_compilers.count ? trace_frames(trace_here(pc), &count) : NULL;
    while (at < count && !object_of(frames[at]))
        at++;
    return at && at < count && has_object_at(&pattern_compilers, code_ref_address(frames[at]));
}

bool intercept_has_nameless_string_code(guest_addr pc)
{
    return has_object_at(&nameless_string_code, pc) || is_compiled_pattern(pc);
}

bool intercept_found_allocator(void)
{
    return found_allocator;
}

bool intercept_zero_realloc_frees(void)
{
    enum zero_realloc choice = options.realloc_zero_bytes_frees;
    return choice == ZERO_REALLOC_AS_NATIVELY ? !keeps_empty_blocks : choice == ZERO_REALLOC_FREES;
}

static bool is_listed(struct map *map, guest_addr pc)
{
    lock_take(&intercept_lock);
    bool is_found = map_get(map, pc);
    lock_release(&intercept_lock);
    return is_found;
}

bool intercept_is_replaced(guest_addr pc)
{
    return is_listed(&replaced_entries, pc);
}

bool intercept_is_separate_operator(guest_addr pc)
{
    return is_listed(&operator_stubs, pc);
}

bool intercept_is_allocator_setup(guest_addr pc)
{
    return pc - allocator_setup < allocator_setup_bytes;
}

bool intercept_is_foreign_block(guest_addr pc, guest_addr address)
{
    struct mapping mapping;
    return (has_object_at(&allocator_libraries, pc) || intercept_is_separate_operator(pc)) &&
           mapping_at(address, &mapping) &&
           (mapping.kind == MAPPING_ANONYMOUS || mapping.kind == MAPPING_BREAK) &&
           !thread_with_stack_at(address) && !symbols_object_at(address);
}

void intercept_set_errno(const struct cpu *cpu, int error)
{
    int64_t offset;
    if (errno_location && code_thread_offset(errno_location, &offset))
        give_to_guest(cpu->fs_base + offset, &error, sizeof error);
}

static void call_if_loaded(struct exit_function function)
{
    uint64_t result;
    if (function.entry && symbols_object_at(function.entry) == function.object)
        guest_call(function.entry, (uint64_t[4]){0}, &result);
}

void intercept_release_runtimes(void)
{
    for (size_t i = 0; options.run_cxx_freeres && i < cxx_freeres.count; i++)
        call_if_loaded(cxx_freeres.items[i]);
    if (options.run_libc_freeres)
        call_if_loaded(libc_freeres);
}
