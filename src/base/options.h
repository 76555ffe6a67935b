/* The run's options. A field is named as its option, with underscores. The fields hold their defaults from
 * the start and are set before the guest runs; only options_change alters them later. */
#pragma once

#include "base/util.h"

enum { VGDB_ERROR_NEVER = 999999999 };

/* Each enum lists its option's words in order. */
enum track_fds { TRACK_FDS_NO, TRACK_FDS_YES, TRACK_FDS_ALL, TRACK_FDS_BAD };
enum modify_fds { MODIFY_FDS_NO, MODIFY_FDS_YES, MODIFY_FDS_HIGH };
enum extent { EXTENT_NO, EXTENT_YES, EXTENT_ALL };
enum zero_realloc { ZERO_REALLOC_KEEPS, ZERO_REALLOC_FREES, ZERO_REALLOC_AS_NATIVELY };
enum color { COLOR_NO, COLOR_YES, COLOR_AUTO };
enum leak_check { LEAK_CHECK_NO, LEAK_CHECK_SUMMARY, LEAK_CHECK_FULL };
enum leak_resolution { LEAK_RESOLUTION_LOW, LEAK_RESOLUTION_MED, LEAK_RESOLUTION_HIGH };
enum xtree_memory { XTREE_MEMORY_NONE, XTREE_MEMORY_ALLOCS, XTREE_MEMORY_FULL };
enum systime { SYSTIME_NO, SYSTIME_YES, SYSTIME_MSEC, SYSTIME_USEC, SYSTIME_NSEC };
enum time_unit { TIME_INSTRUCTIONS, TIME_MILLISECONDS, TIME_BYTES };
enum vgdb { VGDB_NO, VGDB_YES, VGDB_FULL };
enum keep_stacktraces { KEEP_ALLOC, KEEP_FREE, KEEP_ALLOC_AND_FREE, KEEP_ALLOC_THEN_FREE, KEEP_NONE };

/* A set of these has the bit `1 << member`. */
enum leak_kind { LEAK_DEFINITE, LEAK_INDIRECT, LEAK_POSSIBLE, LEAK_REACHABLE, LEAK_KIND_COUNT };
enum leak_heuristic {
    HEURISTIC_STDSTRING,
    HEURISTIC_LENGTH64,
    HEURISTIC_NEWARRAY,
    HEURISTIC_MULTIPLEINHERITANCE,
    HEURISTIC_COUNT,
};
enum stop_event { STOP_AT_STARTUP, STOP_AT_EXIT, STOP_AT_ABEXIT, STOP_AT_VALGRINDABEXIT };
/* The members' names, ending with NULL. */
extern const char *const leak_kind_names[], *const leak_heuristic_names[], *const time_unit_names[];

/* What --threshold=100 is held as. */
enum { WHOLE_THRESHOLD = 1000000000 };

typedef ARRAY(const char *) string_list;

/* Both bounds are inclusive. */
struct option_range {
    uint64_t first, last;
};

struct cache_shape {
    long bytes, ways, line_bytes;
};

/* Where an output goes. The last of its options wins, so at most one member is set. */
struct destination {
    const char *file;   /* with %p, %n and %q{VAR} still in it */
    const char *socket; /* ADDRESS[:PORT] */
    long fd;            /* -1 if not set */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there is only one, grouped by subject */
struct options {
    const char *tool;
    long verbosity; /* 1; -q lowers it and -v raises it */
    bool command_line_only, stats, force_tracked, force_exact, trace_syscalls, trace_signals, trace_malloc;

    /* The process. */
    bool trace_children, child_silent_after_fork;
    string_list trace_children_skip, trace_children_skip_by_arg; /* patterns for pattern_matches */
    enum track_fds track_fds;
    enum modify_fds modify_fds;
    long main_stacksize; /* 0: as the stack limit says */
    bool run_libc_freeres, run_cxx_freeres, sigill_diagnostics;
    string_list require_text_symbol; /* each ":sonamepattern:symbolpattern" */
    string_list soname_synonyms;     /* each "synonym=pattern" */

    /* Output. */
    struct destination log, xml_to, json;
    bool xml, time_stamp;
    enum color color;
    const char *xml_user_comment;

    /* Errors. */
    long error_exitcode, input_fd;
    bool error_limit, exit_on_first_error;
    const char *error_markers[2]; /* NULL for none */
    enum extent show_error_list, gen_suppressions;
    string_list suppressions;

    /* Debugging. */
    enum vgdb vgdb;
    long vgdb_error;
    unsigned vgdb_stop_at; /* a set of enum stop_event */
    const char *vgdb_prefix;
    bool gdb, vgdb_shadow_registers;
    bool launched_with_multi; /* by vigil-ctl, for a gdb that is about to attach */

    /* Stacks and symbols. */
    long num_callers, merge_recursive_frames;
    bool demangle, show_below_main, show_runtime, sym_offsets, read_inline_info, read_var_info;
    bool enable_debuginfod, allow_mismatched_debuginfo;
    string_list fullpath_after;
    const char *extra_debuginfo_path;

    /* The allocator. */
    long alignment, redzone_size, freelist_vol, freelist_big_blocks;
    long malloc_fill, free_fill; /* -1: no filling */
    enum zero_realloc realloc_zero_bytes_frees;
    bool show_mismatched_frees, show_realloc_size_zero;
    enum keep_stacktraces keep_stacktraces;
    enum xtree_memory xtree_memory;
    const char *xtree_memory_file;

    /* Memcheck. */
    bool undef_value_errors, track_origins, partial_loads_ok;
    ARRAY(struct option_range) ignore_ranges;
    /* Distances below the stack pointer; {0, 0} for none. --workaround-gcc296-bugs sets it too. */
    struct option_range ignore_range_below_sp;
    enum leak_check leak_check; /* --xml=yes and --xtree-leak=yes make it full */
    enum leak_resolution leak_resolution;
    unsigned show_leak_kinds, errors_for_leak_kinds, leak_check_heuristics;
    bool xtree_leak;
    const char *xtree_leak_file;

    /* Collectors and threads. */
    bool gc_trace;
    long gc_stress;    /* 0 for none */
    string_list gc_at; /* each PATTERN or PATTERN@N */
    long chaos;        /* the seed; -1 for none */

    /* Callgrind and Cachegrind. */
    const char *callgrind_out_file, *cachegrind_out_file;
    bool dump_line, dump_instr, compress_strings, compress_pos, combine_dumps;
    bool instr_atstart, collect_atstart, collect_jumps, collect_bus;
    enum systime collect_systime;
    string_list toggle_collect, dump_before, zero_before, dump_after, fn_skip;
    bool separate_threads, skip_plt, skip_direct_rec;
    long separate_callers, separate_recs;
    string_list separate_callers_of, separate_recs_of; /* each "N=pattern" */
    bool cache_sim, branch_sim;
    struct cache_shape caches[3]; /* I1, D1 and LL; 0 bytes: as the machine's */

    /* Massif. */
    bool heap, stacks, pages_as_heap;
    long heap_admin, depth, threshold, detailed_freq, max_snapshots;
    string_list alloc_fn, ignore_fn;
    enum time_unit time_unit;
    const char *massif_out_file;

    /* What was parsed. */
    const char *launcher;  /* argv[0] */
    string_list arguments; /* vigil's own, from every source, in order */
    char **command;        /* the guest's argv, ending with NULL */
    bool traced_child;     /* this process is the exec of one that vigil ran: its logs go on */
    long first_pid;        /* of the process that the user started */
};

extern struct options options;

/* Makes a name valid for --tool. The first is the default. */
void options_add_tool(const char *name);
/* Reads ~/.valgrindrc, $VALGRIND_OPTS, ./.valgrindrc and then `argv`, whose first word is the name that
 * vigil was called by. Exits after --help or --version, and with status 1 for a bad option or no program. */
void options_parse(char **argv);

/* The options to put between the launcher and the program for a child under --trace-children. The caller
 * frees `items`. */
string_list options_for_child(void);

/* Applies one option while the guest runs (VALGRIND_CLO_CHANGE). One that is bad or cannot change gets a line
 * in the log. */
void options_change(const char *argument);

/* Parses a list such as "definite,possible", "all" or "none" over `names`. False if it is malformed. */
bool options_parse_set(const char *list, const char *const names[], unsigned *set);
