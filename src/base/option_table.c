#include "base/option_table.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

const char *const leak_kind_names[] = {"definite", "indirect", "possible", "reachable", NULL};
const char *const leak_heuristic_names[] = {"stdstring", "length64", "newarray", "multipleinheritance", NULL};
const char *const time_unit_names[] = {"i", "ms", "B", NULL};

static const char *const stop_event_names[] = {"startup", "exit", "abexit", "valgrindabexit", NULL};

char tool_choices[TOOL_CHOICES_BYTES];

struct options options = {

    .verbosity = 1,
    .chaos = -1,
    .run_libc_freeres = true,
    .run_cxx_freeres = true,
    .sigill_diagnostics = true,
    .log = {.fd = 2},
    .xml_to = {.fd = -1},
    .json = {.fd = -1},
    .color = COLOR_AUTO,
    .error_limit = true,
    .vgdb = VGDB_YES,
    .vgdb_error = VGDB_ERROR_NEVER,
    .num_callers = 12,
    .demangle = true,
    .read_inline_info = true,
    .enable_debuginfod = true,
    .alignment = 16,
    .redzone_size = 16,
    .freelist_vol = 20000000,
    .freelist_big_blocks = 1000000,
    .malloc_fill = -1,
    .free_fill = -1,
    .realloc_zero_bytes_frees = ZERO_REALLOC_AS_NATIVELY,
    .show_mismatched_frees = true,
    .show_realloc_size_zero = true,
    .keep_stacktraces = KEEP_ALLOC_AND_FREE,
    .xtree_memory_file = "xtmemory.kcg.%p",
    .undef_value_errors = true,
    .partial_loads_ok = true,
    .leak_check = LEAK_CHECK_SUMMARY,
    .leak_resolution = LEAK_RESOLUTION_HIGH,
    .show_leak_kinds = 1 << LEAK_DEFINITE | 1 << LEAK_POSSIBLE,
    .errors_for_leak_kinds = 1 << LEAK_DEFINITE | 1 << LEAK_POSSIBLE,
    .leak_check_heuristics = (1 << HEURISTIC_COUNT) - 1,
    .xtree_leak_file = "xtleak.kcg.%p",
    .callgrind_out_file = "callgrind.out.%p",
    .cachegrind_out_file = "cachegrind.out.%p",
    .dump_line = true,
    .compress_strings = true,
    .compress_pos = true,
    .instr_atstart = true,
    .collect_atstart = true,
    .skip_plt = true,
    .skip_direct_rec = true,
    .separate_recs = 2,
    .heap = true,
    .heap_admin = 8,
    .depth = 30,
    .threshold = WHOLE_THRESHOLD / 100,
    .detailed_freq = 10,
    .max_snapshots = 100,
    .massif_out_file = "massif.out.%p",
};

/* These two follow the verbosity unless they are given. */
static int given_error_list = -1, given_sigill_diagnostics = -1;

static bool be_quieter(const char *value)
{
    (void)value;
    options.verbosity -= options.verbosity > 0;
    return true;
}

static bool be_louder(const char *value)
{
    (void)value;
    options.verbosity++;
    return true;
}

static bool set_error_list(const char *value)
{
    int choice = *value ? option_choice("no|yes|all", value) : EXTENT_YES;
    if (choice >= 0)
        options.show_error_list = given_error_list = choice;
    return choice >= 0;
}

/* -1 unless all of the text is a decimal number. */
static long whole_number(const char *text)
{
    char *end;
    long number = strtol(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && number < LONG_MAX ? number : -1;
}

static bool add_collection_point(const char *value)
{
    const char *count = strrchr(value, '@');
    ARRAY_PUSH(&options.gc_at, copy_string(value));
    return *value && count != value && (!count || whole_number(count + 1) > 0);
}

static bool set_chaos(const char *value)
{
    options.chaos =
        strcmp(value, "random") ? whole_number(value) : (long)(__builtin_ia32_rdtsc() % 1000000007);
    return options.chaos >= 0;
}

static bool set_sigill_diagnostics(const char *value)
{
    given_sigill_diagnostics = option_choice("no|yes", value);
    return given_sigill_diagnostics >= 0;
}

static bool set_error_markers(const char *value)
{
    char *end = copy_string(value), *begin = strsep(&end, ",");
    options.error_markers[0] = *begin ? begin : NULL;
    options.error_markers[1] = end && *end ? end : NULL;
    return true; /* NOLINT(clang-analyzer-unix.Malloc): the markers last for the run */
}

static bool set_leak_check(const char *value)
{
    int choice = option_choice("no|summary|full|yes", value);
    if (choice >= 0)
        options.leak_check = MIN(choice, LEAK_CHECK_FULL);
    return choice >= 0;
}

static bool set_show_reachable(const char *value)
{
    int choice = option_choice("no|yes", value);
    if (choice == 1)
        options.show_leak_kinds = (1 << LEAK_KIND_COUNT) - 1;
    else if (choice == 0)
        options.show_leak_kinds &= ~(1U << LEAK_REACHABLE | 1U << LEAK_INDIRECT);
    return choice >= 0;
}

static bool set_show_possibly_lost(const char *value)
{
    int choice = option_choice("no|yes", value);
    if (choice >= 0)
        options.show_leak_kinds = (options.show_leak_kinds & ~(1U << LEAK_POSSIBLE)) | choice
                                                                                           << LEAK_POSSIBLE;
    return choice >= 0;
}

/* Reads "A-B" and returns what follows it, or NULL. */
static const char *parse_pair(const char *at, int base, uint64_t *left, uint64_t *right)
{
    char *end;
    if (!isdigit((unsigned char)*at))
        return NULL;
    *left = strtoul(at, &end, base);
    if (*end != '-' || !isdigit((unsigned char)end[1]))
        return NULL;
    *right = strtoul(end + 1, &end, base);
    return end;
}

static bool add_ignored_ranges(const char *value)
{
    for (;; value++) {
        struct option_range range;
        value = parse_pair(value, 16, &range.first, &range.last);
        if (!value || range.first > range.last)
            return false;
        ARRAY_PUSH(&options.ignore_ranges, range);
        if (*value != ',')
            return !*value;
    }
}

static bool set_range_below_sp(const char *value)
{
    struct option_range range;
    value = parse_pair(value, 10, &range.last, &range.first);
    if (!value || *value || range.first > range.last)
        return false;
    options.ignore_range_below_sp = range;
    return true;
}

static bool set_gcc296_workaround(const char *value)
{
    int choice = option_choice("no|yes", value);
    return choice == 1 ? set_range_below_sp("1024-1") : choice == 0;
}

static bool add_required_symbol(const char *value)
{
    /* The first character is the separator. */
    const char *second = *value ? strchr(value + 1, *value) : NULL;
    if (!second || second == value + 1 || !second[1])
        return false;
    ARRAY_PUSH(&options.require_text_symbol, value);
    return true;
}

static bool add_toggle(const char *value)
{
    ARRAY_PUSH(&options.toggle_collect, value);
    options.collect_atstart = false;
    return true;
}

static bool set_cache(struct cache_shape *shape, const char *value)
{
    long *parts[] = {&shape->bytes, &shape->ways, &shape->line_bytes};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char *end;
        *parts[i] = strtol(value, &end, 10);
        if (*parts[i] <= 0 || *parts[i] > INT_MAX || *end != (i + 1 < COUNT_OF(parts) ? ',' : '\0'))
            return false;
        value = end + 1;
    }
    return true;
}

static bool set_instruction_cache(const char *value)
{
    return set_cache(&options.caches[0], value);
}

static bool set_data_cache(const char *value)
{
    return set_cache(&options.caches[1], value);
}

static bool set_last_cache(const char *value)
{
    return set_cache(&options.caches[2], value);
}

static bool set_threshold(const char *value)
{
    size_t whole = strspn(value, "0123456789");
    const char *fraction = value + whole + (value[whole] == '.');
    long percent = strtol(value, NULL, 10), weight = WHOLE_THRESHOLD / 100;
    if ((!whole && !*fraction) || fraction[strspn(fraction, "0123456789")] || percent > 100)
        return false;
    for (options.threshold = percent * weight; *fraction; fraction++)
        options.threshold += (*fraction - '0') * (weight /= 10);
    return options.threshold <= WHOLE_THRESHOLD;
}

#define HEADING(title)                                                                                       \
    {                                                                                                        \
        .type = OPTION_HEADING, .help = (title)                                                              \
    }
#define ROW(option, shown, row_type, member, ...)                                                            \
    {                                                                                                        \
        "--" option, shown, row_type, &options.member, .help = __VA_ARGS__                                   \
    }
#define SWITCH(option, member, ...) ROW(option, "no|yes", OPTION_SWITCH, member, __VA_ARGS__)
#define NUMBER(option, member, low, high, ...)                                                               \
    ROW(option, "NUMBER", OPTION_NUMBER, member, __VA_ARGS__, .least = (low), .most = (high))
#define CHOICE(option, words, member, ...) ROW(option, words, OPTION_CHOICE, member, __VA_ARGS__)
#define CUSTOM(option, shown, function, ...)                                                                 \
    {                                                                                                        \
        "--" option, shown, OPTION_CUSTOM, .apply = (function), .help = __VA_ARGS__                          \
    }
#define DYNAMIC .is_dynamic = true

const struct option_row option_table[] = {
    HEADING("General"),
    ROW("tool", tool_choices, OPTION_STRING, tool, "check memory, profile, or just run the program"),
    CUSTOM("help", NULL, NULL, "show this list", .short_name = "-h"),
    CUSTOM("help-debug", NULL, NULL, "also list the options that have no meaning in vigil"),
    CUSTOM("help-dyn-options", NULL, NULL, "list the options that a running program may change"),
    CUSTOM("version", NULL, NULL, "show the version"),
    CUSTOM("quiet", NULL, be_quieter, "print errors only", .short_name = "-q", DYNAMIC),
    CUSTOM("verbose", NULL, be_louder, "print more: options, objects, the list of errors", .short_name = "-v",
           DYNAMIC),
    SWITCH("command-line-only", command_line_only, "ignore VALGRIND_OPTS and .valgrindrc files"),

    HEADING("The process"),
    SWITCH("trace-children", trace_children, "check the programs that it executes too", DYNAMIC),
    ROW("trace-children-skip", "PATTERN,...", OPTION_LIST, trace_children_skip,
        "but not those whose path matches"),
    ROW("trace-children-skip-by-arg", "PATTERN,...", OPTION_LIST, trace_children_skip_by_arg,
        "nor those with an argument that matches"),
    SWITCH("child-silent-after-fork", child_silent_after_fork, "write nothing from the child of a fork",
           DYNAMIC),
    NUMBER("traced-from", first_pid, 1, INT_MAX, NULL),
    CHOICE(
        "track-fds", "no|yes|all|bad", track_fds,
        "report misused descriptors and those open at exit; all includes inherited ones, bad is misuse only"),
    CHOICE("modify-fds", "no|yes|high", modify_fds,
           "give out high descriptors, so that a stale one is not reused; yes spares 0, 1 and 2"),
    NUMBER("main-stacksize", main_stacksize, 0, 1L << 40,
           "bytes of the main thread's stack; 0 follows the stack limit"),
    SWITCH("run-libc-freeres", run_libc_freeres, "have libc free its own memory at exit"),
    SWITCH("run-cxx-freeres", run_cxx_freeres, "have libstdc++ free its own memory at exit"),
    CUSTOM("sigill-diagnostics", "no|yes", set_sigill_diagnostics,
           "note illegal instructions [yes, unless -q]"),
    CUSTOM("require-text-symbol", ":SONAME:SYMBOL", add_required_symbol,
           "stop if an object that matches lacks such a function"),
    ROW("soname-synonyms", "somalloc=PATTERN", OPTION_LIST, soname_synonyms,
        "name the object that holds the allocator"),

    HEADING("Output"),
    ROW("log-fd", "NUMBER", OPTION_DESCRIPTOR, log, "write the log to this descriptor [2]"),
    ROW("log-file", "FILE", OPTION_FILE, log,
        "or to a file; %p is the process id, %n a sequence number, %q{VAR} a variable"),
    ROW("log-socket", "ADDRESS:PORT", OPTION_SOCKET, log, "or to a TCP socket"),
    SWITCH("time-stamp", time_stamp, "put the elapsed time on each line", DYNAMIC),
    CHOICE("color", "no|yes|auto", color,
           "colour reports and show the source line; auto does so at a terminal"),
    SWITCH("xml", xml, "write reports as XML instead of text"),
    ROW("xml-fd", "NUMBER", OPTION_DESCRIPTOR, xml_to, "write the XML to this descriptor"),
    ROW("xml-file", "FILE", OPTION_FILE, xml_to, "or to a file"),
    ROW("xml-socket", "ADDRESS:PORT", OPTION_SOCKET, xml_to, "or to a TCP socket"),
    ROW("xml-user-comment", "XML", OPTION_STRING, xml_user_comment, "copy this into the XML as it is"),
    ROW("json-file", "FILE", OPTION_FILE, json, "also write every report as JSON"),

    HEADING("Errors"),
    NUMBER("error-exitcode", error_exitcode, INT_MIN, INT_MAX,
           "exit with this status if there were errors; 0 keeps the program's"),
    SWITCH("exit-on-first-error", exit_on_first_error, "stop at the first error; needs --error-exitcode"),
    SWITCH("error-limit", error_limit, "stop showing errors after 1,000 different ones or 10,000,000 in all"),
    CUSTOM("error-markers", "BEGIN,END", set_error_markers, "put these lines around each error", DYNAMIC),
    CUSTOM("show-error-list", "no|yes|all", set_error_list,
           "at exit, list the errors and the suppressions used; all includes suppressed errors [no]",
           .short_name = "-s", DYNAMIC),
    ROW("suppressions", "FILE", OPTION_REPEATED, suppressions,
        "hide the errors that this file describes; may be repeated", DYNAMIC),
    CHOICE("gen-suppressions", "no|yes|all", gen_suppressions,
           "print a suppression for each error; yes asks first", DYNAMIC),
    NUMBER("input-fd", input_fd, 0, INT_MAX, "read the answers from this descriptor"),

    HEADING("Debugging"),
    SWITCH("gdb", gdb, "start gdb on this terminal at the first error or fatal signal"),
    SWITCH("db-attach", gdb, "the same as --gdb"),
    CHOICE("vgdb", "no|yes|full", vgdb, "let gdb and vigil-ctl connect; full is the same as yes"),
    NUMBER("vgdb-error", vgdb_error, 0, INT_MAX,
           "once this many errors are shown, stop at each for gdb; 0 also stops at the start", DYNAMIC),
    ROW("vgdb-stop-at", "EVENT,...", OPTION_SET, vgdb_stop_at, "also stop for gdb at these events", DYNAMIC,
        .names = stop_event_names),
    SWITCH("vgdb-shadow-registers", vgdb_shadow_registers,
           "show gdb each register's undefined bits, as $raxs1"),
    SWITCH("launched-with-multi", launched_with_multi, NULL),
    ROW("vgdb-prefix", "NAME", OPTION_STRING, vgdb_prefix, "a label by which vigil-ctl can pick this run"),

    HEADING("Stacks and symbols"),
    NUMBER("num-callers", num_callers, 1, 500, "frames kept in a stack"),
    NUMBER("merge-recursive-frames", merge_recursive_frames, 0, 500,
           "show a recursive cycle of up to this many frames once", DYNAMIC),
    SWITCH("show-below-main", show_below_main, "continue stacks below main", DYNAMIC),
    SWITCH("show-runtime", show_runtime, "show a managed runtime's own frames, leaks and descriptors"),
    SWITCH("demangle", demangle, "demangle C++, Rust and D names"),
    SWITCH("sym-offsets", sym_offsets, "show functions as name+offset", DYNAMIC),
    ROW("fullpath-after", "STRING", OPTION_REPEATED, fullpath_after,
        "show source paths, from after this string; empty for whole paths; may be repeated"),
    SWITCH("read-inline-info", read_inline_info, "show inlined calls as frames"),
    SWITCH("read-var-info", read_var_info, "name the variable that holds a stack or global address"),
    ROW("extra-debuginfo-path", "DIRECTORY", OPTION_STRING, extra_debuginfo_path,
        "look for debug files here too"),
    SWITCH("allow-mismatched-debuginfo", allow_mismatched_debuginfo,
           "accept a file there that is from another build"),
    SWITCH("enable-debuginfod", enable_debuginfod, "fetch debug files from the servers in DEBUGINFOD_URLS"),

    HEADING("The heap"),
    NUMBER("alignment", alignment, 16, 4096, "least alignment of a block; a power of two"),
    NUMBER("redzone-size", redzone_size, 0, 4096, "bytes of no-access padding around a block"),
    NUMBER("freelist-vol", freelist_vol, 0, LONG_MAX, "bytes of freed blocks kept from reuse", DYNAMIC),
    NUMBER("freelist-big-blocks", freelist_big_blocks, 0, LONG_MAX,
           "freed blocks of this size or more are reused first", DYNAMIC),
    ROW("malloc-fill", "HEX", OPTION_HEX, malloc_fill, "fill new blocks with this byte", .most = 255),
    ROW("free-fill", "HEX", OPTION_HEX, free_fill, "fill freed blocks with this byte", .most = 255),
    CHOICE("keep-stacktraces", "alloc|free|alloc-and-free|alloc-then-free|none", keep_stacktraces,
           "which stacks a block keeps"),
    CHOICE("realloc-zero-bytes-frees", "no|yes|auto", realloc_zero_bytes_frees,
           "realloc to size 0 frees the block and returns NULL"),
    SWITCH("show-realloc-size-zero", show_realloc_size_zero, "report realloc to size 0", DYNAMIC),
    SWITCH("show-mismatched-frees", show_mismatched_frees,
           "report a free or delete that does not match the allocation", DYNAMIC),
    CHOICE("xtree-memory", "none|allocs|full", xtree_memory,
           "at exit, write a heap profile in Callgrind's format"),
    ROW("xtree-memory-file", "FILE", OPTION_STRING, xtree_memory_file, "where to write it"),

    HEADING("Accesses and undefined values"),
    SWITCH("undef-value-errors", undef_value_errors, "report uses of undefined values"),
    SWITCH("track-origins", track_origins, "say where an undefined value came from"),
    SWITCH("partial-loads-ok", partial_loads_ok,
           "allow an aligned load that is partly outside a block; those bytes are undefined"),
    CUSTOM("ignore-ranges", "0xFIRST-0xLAST,...", add_ignored_ranges, "allow any access to these addresses",
           DYNAMIC),
    CUSTOM("ignore-range-below-sp", "FAR-NEAR", set_range_below_sp,
           "allow accesses at these distances below the stack pointer", DYNAMIC),
    CUSTOM("workaround-gcc296-bugs", "no|yes", set_gcc296_workaround,
           "yes is --ignore-range-below-sp=1024-1 [no]"),

    HEADING("Leaks"),
    CUSTOM("leak-check", "no|summary|yes|full", set_leak_check,
           "search for leaks at exit; yes and full show each one [summary]", DYNAMIC),
    ROW("show-leak-kinds", "KIND,...", OPTION_SET, show_leak_kinds, "the leaks to show",
        .names = leak_kind_names, DYNAMIC),
    ROW("errors-for-leak-kinds", "KIND,...", OPTION_SET, errors_for_leak_kinds,
        "the leaks that count as errors", .names = leak_kind_names, DYNAMIC),
    CUSTOM("show-reachable", "no|yes", set_show_reachable, "yes is --show-leak-kinds=all [no]", DYNAMIC),
    CUSTOM("show-possibly-lost", "no|yes", set_show_possibly_lost, "show possibly lost blocks [yes]",
           DYNAMIC),
    CHOICE("leak-resolution", "low|med|high", leak_resolution,
           "merge leaks whose stacks agree in 2, 4 or all frames"),
    ROW("leak-check-heuristics", "NAME,...", OPTION_SET, leak_check_heuristics,
        "the interior pointers that keep a block reachable", .names = leak_heuristic_names, DYNAMIC),
    SWITCH("xtree-leak", xtree_leak, "write the leaks in Callgrind's format"),
    ROW("xtree-leak-file", "FILE", OPTION_STRING, xtree_leak_file, "where to write them"),

    HEADING("Collectors and threads"),
    SWITCH("gc-trace", gc_trace, "log each garbage collection; -v adds its stack"),
    NUMBER("gc-stress", gc_stress, 0, LONG_MAX, "force a full collection at every Nth allocation"),
    ROW("gc-at", "PATTERN[@N]", OPTION_CUSTOM, gc_at,
        "force one at each entry to a function, or at the Nth; allocation@N: at that allocation",
        .apply = add_collection_point),
    ROW("chaos", "SEED|random", OPTION_CUSTOM, chaos, "delay and starve threads, to bring out races",
        .apply = set_chaos),

    HEADING("Callgrind and Cachegrind"),
    ROW("cachegrind-out-file", "FILE", OPTION_STRING, cachegrind_out_file, "where Cachegrind writes"),
    ROW("callgrind-out-file", "FILE", OPTION_STRING, callgrind_out_file, "where Callgrind writes"),
    SWITCH("instr-atstart", instr_atstart, "count from the start, not only when the program asks"),
    SWITCH("instr-at-start", instr_atstart, "the same"),
    SWITCH("branch-sim", branch_sim, "simulate branch prediction"),
    SWITCH("cache-sim", cache_sim, "simulate the caches"),
    SWITCH("simulate-cache", cache_sim, NULL),
    CUSTOM("I1", "SIZE,WAYS,LINE", set_instruction_cache, "the instruction cache [the machine's]"),
    CUSTOM("D1", "SIZE,WAYS,LINE", set_data_cache, "the data cache [the machine's]"),
    CUSTOM("LL", "SIZE,WAYS,LINE", set_last_cache, "the last-level cache [the machine's]"),
    CUSTOM("L2", "SIZE,WAYS,LINE", set_last_cache, NULL),

    HEADING("Callgrind"),
    SWITCH("collect-atstart", collect_atstart, "each thread starts with collection on"),
    CUSTOM("toggle-collect", "FUNCTION", add_toggle, "flip collection within it; sets --collect-atstart=no"),
    SWITCH("collect-jumps", collect_jumps, "count the jumps within functions"),
    SWITCH("trace-jump", collect_jumps, NULL),
    SWITCH("collect-bus", collect_bus, "count atomic instructions"),
    CHOICE("collect-systime", "no|yes|msec|usec|nsec", collect_systime, "count system calls and their time"),
    ROW("dump-before", "FUNCTION", OPTION_REPEATED, dump_before, "write a profile when it is entered"),
    ROW("dump-after", "FUNCTION", OPTION_REPEATED, dump_after, "write a profile when it is left"),
    ROW("zero-before", "FUNCTION", OPTION_REPEATED, zero_before, "forget all costs when it is entered"),
    SWITCH("separate-threads", separate_threads, "write a profile for each thread"),
    NUMBER("separate-callers", separate_callers, 0, 500, "tell a function's calls apart by so many callers"),
    ROW("separate-callersN", "FUNCTION", OPTION_NUMBERED, separate_callers_of, "by N, for this function"),
    NUMBER("separate-recs", separate_recs, 0, 1000000, "tell so many levels of recursion apart"),
    ROW("separate-recsN", "FUNCTION", OPTION_NUMBERED, separate_recs_of, "N, for this function"),
    ROW("fn-skip", "FUNCTION", OPTION_REPEATED, fn_skip, "give its costs and its calls to its caller"),
    SWITCH("skip-plt", skip_plt, "do so for the procedure linkage table"),
    SWITCH("skip-direct-rec", skip_direct_rec, "leave direct recursion out of the callers"),
    SWITCH("dump-line", dump_line, "give costs by line"),
    SWITCH("dump-instr", dump_instr, "give costs by instruction"),
    SWITCH("compress-strings", compress_strings, "write each name once"),
    SWITCH("compress-pos", compress_pos, "write positions as differences"),
    SWITCH("combine-dumps", combine_dumps, "write all the profiles of a process to one file"),

    HEADING("Massif"),
    SWITCH("heap", heap, "profile heap blocks"),
    NUMBER("heap-admin", heap_admin, 0, 1024, "bytes of bookkeeping to count for each block"),
    SWITCH("stacks", stacks, "profile the threads' stacks"),
    SWITCH("pages-as-heap", pages_as_heap, "profile mapped pages instead of heap blocks"),
    NUMBER("depth", depth, 1, 200, "frames kept of an allocation's stack"),
    ROW("alloc-fn", "NAME", OPTION_REPEATED, alloc_fn,
        "treat this function as an allocator; may be repeated"),
    ROW("ignore-fn", "NAME", OPTION_REPEATED, ignore_fn,
        "leave out what this function allocates itself; may be repeated"),
    CUSTOM("threshold", "PERCENT", set_threshold,
           "lump together what holds less than this share; 0 shows every site at its most [1.0]"),
    CHOICE("time-unit", "i|ms|B", time_unit,
           "count time in instructions, milliseconds or bytes allocated and freed"),
    NUMBER("detailed-freq", detailed_freq, 1, 1000000, "one snapshot in this many has a tree"),
    NUMBER("max-snapshots", max_snapshots, 10, 1000, "snapshots kept"),
    ROW("massif-out-file", "FILE", OPTION_STRING, massif_out_file, "where to write the profile"),

    HEADING("Debugging vigil"),
    SWITCH("stats", stats, "at exit, print figures about translation and the tool", DYNAMIC),
    SWITCH("force-tracked", force_tracked, "run all code on the path that tracks undefined bits"),
    SWITCH("force-exact", force_exact, "check every instruction by the exact rules in C"),
    SWITCH("trace-syscalls", trace_syscalls, "log each system call", DYNAMIC),
    SWITCH("trace-signals", trace_signals, "log each signal", DYNAMIC),
    SWITCH("trace-malloc", trace_malloc, "log each allocation and free"),
    {0},
};

const char *const absent_options[] = {"--cacheuse",        "--collect-alloc", "--compress-mangled",
                                      "--dump-bb",         "--dump-bbs",      "--dump-every-bb",
                                      "--fn-group*",       "--mangle-names",  "--pop-on-jump",
                                      "--simulate-hwpref", "--simulate-wb",   NULL};

const char *const meaningless_options[] = {
    "-d",
    "--aspace-minaddr",
    "--avg-transtab-entry-size",
    "--core-redzone-size",
    "--ct-verbose",
    "--ct-vstart",
    "--debug-dump",
    "--debuginfo-server",
    "--default-suppressions",
    "--dsymutil",
    "--dump-error",
    "--expensive-definedness-checks",
    "--fair-sched",
    "--keep-debuginfo",
    "--kernel-variant",
    "--max-guard-pages",
    "--max-stackframe",
    "--max-threads",
    "--num-transtab-sectors",
    "--peak-inaccuracy",
    "--profile-flags",
    "--profile-heap",
    "--profile-interval",
    "--progress-interval",
    "--px-default",
    "--px-file-backed",
    "--resync-filter",
    "--sanity-level",
    "--scheduling-quantum",
    "--show-emwarns",
    "--sim-hints",
    "--smc-check",
    "--trace-cfi",
    "--trace-flags",
    "--trace-notabove",
    "--trace-notbelow",
    "--trace-redir",
    "--trace-sched",
    "--trace-symtab",
    "--trace-symtab-patt",
    "--unw-stack-scan-frames",
    "--unw-stack-scan-thresh",
    "--valgrind-stacksize",
    "--vex-*",
    "--vgdb-poll",
    "--wait-for-gdb",
    "--xtree-compress-strings",
    NULL,
};

void option_table_settle(void)
{
    options.traced_child = options.first_pid;
    if (!options.traced_child)
        options.first_pid = getpid();
    if (given_error_list < 0 && options.verbosity > 1)
        options.show_error_list = EXTENT_YES;
    options.sigill_diagnostics =
        given_sigill_diagnostics < 0 ? options.verbosity > 0 : given_sigill_diagnostics;
    if (options.xml || options.xtree_leak)
        options.leak_check = LEAK_CHECK_FULL;

    if (options.gdb && options.vgdb == VGDB_NO)
        fatal(1, "--gdb=yes needs the gdb server, which --vgdb=no turns off");
    if (options.gdb && options.vgdb_error == VGDB_ERROR_NEVER)
        options.vgdb_error = 1;

    if (options.alignment & (options.alignment - 1))
        fatal(1, "--alignment=%ld: expected a power of two", options.alignment);
    if (options.xml && !options.xml_to.file && !options.xml_to.socket && options.xml_to.fd < 0)
        fatal(1, "--xml=yes needs --xml-file, --xml-fd or --xml-socket");
    if (options.xml && options.gen_suppressions == EXTENT_YES)
        fatal(1, "--xml=yes cannot ask about each suppression: use --gen-suppressions=all");
    if (options.exit_on_first_error && !options.error_exitcode)
        fatal(1, "--exit-on-first-error=yes needs a non-zero --error-exitcode");
    if (options.pages_as_heap && options.stacks)
        fatal(1, "--pages-as-heap=yes counts the stacks already: leave out --stacks=yes");
    if (options.track_origins && !options.undef_value_errors)
        fatal(1, "--track-origins=yes has no effect with --undef-value-errors=no");
}
