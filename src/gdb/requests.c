#include "gdb/requests.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "gdb/channel.h"
#include "gdb/documents.h"
#include "gdb/jit.h"
#include "gdb/memory.h"
#include "gdb/monitor.h"
#include "gdb/watchpoints.h"
#include "gdb/x86/registers.h"
#include "linux/mappings.h"
#include "linux/signals.h"
#include "translate/debug.h"

/* glibc says with this symbol where a link map keeps its module's number. */
#define MODULE_FIELD_SYMBOL "_thread_db_link_map_l_tls_modid"

static struct {
    struct stop stop;
    struct thread *selected;
    signal_set passed;
    guest_addr module_field;
    /* The made-up stop that the debugger is being shown first: see jit.h. 0 for none. */
    guest_addr pretended_pc;
} session;

struct request {
    struct connection *connection;
    const char *at, *end; /* what follows the packet's name */
    struct text reply;
    enum outcome outcome;
};

/* False if the request is malformed or cannot be met. With nothing in `reply` the answer is OK. */
typedef bool handler(struct request *request);

/* --- Signals, which the protocol numbers in its own way. --- */

static unsigned protocol_signal(int number)
{
    enum { UNKNOWN = 143, FIRST_REAL_TIME = 32, REAL_TIME_32 = 77, REAL_TIME_33 = 45, REAL_TIME_64 = 78 };
    static const uint8_t numbers[FIRST_REAL_TIME] = {
        [SIGHUP] = 1,   [SIGINT] = 2,    [SIGQUIT] = 3,  [SIGILL] = 4,          [SIGTRAP] = 5,
        [SIGABRT] = 6,  [SIGFPE] = 8,    [SIGKILL] = 9,  [SIGBUS] = 10,         [SIGSEGV] = 11,
        [SIGSYS] = 12,  [SIGPIPE] = 13,  [SIGALRM] = 14, [SIGTERM] = 15,        [SIGURG] = 16,
        [SIGSTOP] = 17, [SIGTSTP] = 18,  [SIGCONT] = 19, [SIGCHLD] = 20,        [SIGTTIN] = 21,
        [SIGTTOU] = 22, [SIGIO] = 23,    [SIGXCPU] = 24, [SIGXFSZ] = 25,        [SIGVTALRM] = 26,
        [SIGPROF] = 27, [SIGWINCH] = 28, [SIGUSR1] = 30, [SIGSTKFLT] = UNKNOWN, [SIGUSR2] = 31,
        [SIGPWR] = 32,
    };
    if (number < FIRST_REAL_TIME)
        return numbers[number];
    return number == FIRST_REAL_TIME ? REAL_TIME_32
           : number == LAST_SIGNAL   ? REAL_TIME_64
                                     : REAL_TIME_33 + number - 33;
}

/* 0 if Linux has no such signal. */
static int linux_signal(uint64_t protocol_number)
{
    int number = LAST_SIGNAL;
    while (number && protocol_signal(number) != protocol_number)
        number--;
    return number;
}

static bool set_passed_signals(struct request *request)
{
    session.passed = 0;
    for (uint64_t number; hex_take(&request->at, &number); take_prefix(&request->at, ";"))
        if (linux_signal(number))
            session.passed |= SIGNAL_BIT(linux_signal(number));
    return true;
}

bool requests_pass_signal(int number)
{
    return session.passed & SIGNAL_BIT(number);
}

/* --- Threads. --- */

struct thread_search {
    uint64_t tid;
    struct thread *found;
};

static void match_tid(struct thread *thread, void *context)
{
    struct thread_search *search = context;
    if ((uint64_t)thread->tid == search->tid)
        search->found = thread;
}

/* "Any" and "all" are the thread that has stopped. NULL if there is no such thread. */
static struct thread *take_thread(const char **at)
{
    struct thread_search search = {0};
    if (!take_prefix(at, "-1") && !hex_take(at, &search.tid))
        return NULL;
    debugged_for_each(match_tid, &search);
    return search.tid ? search.found : current_thread;
}

static bool select_thread(struct request *request)
{
    struct thread *thread = take_thread(&request->at);
    session.selected = thread ? thread : session.selected;
    return thread;
}

static bool check_thread(struct request *request)
{
    return take_thread(&request->at);
}

static bool tell_thread(struct request *request)
{
    text_format(&request->reply, "QC%x", current_thread->tid);
    return true;
}

/* --- Stopping and going on. --- */

static void add_stop_reply(struct text *reply)
{
    struct stop stop = session.stop;
    if (session.pretended_pc)
        stop =
            (struct stop){.signal = SIGTRAP, .reason = session.pretended_pc == JIT_HOOK ? "swbreak:" : NULL};
    session.selected = current_thread;
    text_format(reply, "T%02xthread:%x;", protocol_signal(stop.signal), current_thread->tid);
    if (stop.watched)
        text_format(reply, "%s%lx;", stop.reason, stop.watched);
    else if (stop.reason)
        text_format(reply, "%s;", stop.reason);
}

static bool tell_stop(struct request *request)
{
    add_stop_reply(&request->reply);
    return true;
}

static void send_and_free(struct connection *connection, struct text *reply)
{
    connection_send(connection, reply->chars, reply->length);
    text_free(reply);
}

void requests_begin(void)
{
    session.passed = session.module_field = session.pretended_pc = 0;
    jit_begin();
}

void requests_stopped(struct connection *connection, const struct stop *stop, bool is_awaited)
{
    session.stop = *stop;
    session.selected = current_thread;
    if (!is_awaited)
        return;
    /* gdb would take a stop that comes in the middle of its steps for a call. */
    session.pretended_pc = debugged.last_action != ACTION_STEP && jit_has_news() ? JIT_HOOK : 0;
    struct text reply = {0};
    add_stop_reply(&reply);
    send_and_free(connection, &reply);
}

void requests_ended(struct connection *connection, int status, int fatal_signal)
{
    struct text reply = {0};
    text_format(&reply, "%c%02x", fatal_signal ? 'X' : 'W',
                fatal_signal ? protocol_signal(fatal_signal) : (uint8_t)status);
    send_and_free(connection, &reply);
}

struct resumption {
    enum action action;
    int signal;
    const struct thread *only; /* NULL for all */
};

/* The first action that names a thread counts. */
static void give_action(struct thread *thread, void *context)
{
    const struct resumption *resumption = context;
    struct debugged_thread *state = debugged_of(thread);
    if (state->action != ACTION_STAY || (resumption->only && resumption->only != thread))
        return;
    state->action = resumption->action;
    state->signal = resumption->signal ? resumption->signal : state->signal;
}

static bool take_action(const char **at, struct resumption *resumption)
{
    char letter = **at;
    uint64_t signal = 0;
    if (!letter || !strchr("cCsS", letter))
        return false;
    ++*at;
    if (letter < 'a' && !hex_take(at, &signal))
        return false;
    *resumption =
        (struct resumption){strchr("sS", letter) ? ACTION_STEP : ACTION_CONTINUE, linux_signal(signal), NULL};
    return !take_prefix(at, ":") || take_prefix(at, "-1") || (resumption->only = take_thread(at));
}

static void take_action_back(struct thread *thread, void *unused)
{
    (void)unused;
    debugged_of(thread)->action = ACTION_STAY;
}

static bool go_on(struct request *request)
{
    if (!session.pretended_pc || debugged.action == ACTION_STAY) {
        session.pretended_pc = 0;
        request->outcome = RESUME;
        return true;
    }
    bool steps_over_hook = session.pretended_pc == JIT_HOOK && debugged.action == ACTION_STEP;
    session.pretended_pc = steps_over_hook ? JIT_HOOK + 1 : jit_has_news() ? JIT_HOOK : 0;
    debugged_for_each(take_action_back, NULL);
    return tell_stop(request);
}

static bool resume_each(struct request *request)
{
    struct resumption resumption;
    do {
        if (!take_action(&request->at, &resumption)) {
            debugged_for_each(take_action_back, NULL);
            return false;
        }
        debugged_for_each(give_action, &resumption);
    } while (take_prefix(&request->at, ";"));
    return go_on(request);
}

/* The old packets c, C, s and S. */
static bool resume_all(struct request *request)
{
    struct resumption resumption;
    request->at--;
    if (!take_action(&request->at, &resumption) || *request->at)
        return false;
    give_action(session.selected, &resumption);
    debugged_for_each(give_action, &(struct resumption){ACTION_CONTINUE, 0, NULL});
    return go_on(request);
}

static bool detach(struct request *request)
{
    request->outcome = DETACH;
    return true;
}

static bool kill_guest(struct request *request)
{
    connection_send(request->connection, "OK", 2);
    monitor_kill();
}

/* --- Registers and memory. --- */

static void add_register(struct text *reply, size_t number)
{
    uint8_t value[LARGEST_REGISTER];
    register_read(session.selected, number, value);
    if (session.pretended_pc && session.selected == current_thread && register_is_pc(number))
        memcpy(value, &session.pretended_pc, sizeof session.pretended_pc);
    hex_encode(reply, value, register_bytes(number));
}

static bool read_registers(struct request *request)
{
    for (size_t i = 0; i < register_count(); i++)
        add_register(&request->reply, i);
    return true;
}

static bool take_register(struct request *request, uint64_t *number)
{
    return hex_take(&request->at, number) && *number < register_count();
}

static bool read_one_register(struct request *request)
{
    uint64_t number;
    if (!take_register(request, &number))
        return false;
    add_register(&request->reply, number);
    return true;
}

static bool write_one_register(struct request *request)
{
    uint64_t number;
    uint8_t value[LARGEST_REGISTER];
    if (!take_register(request, &number) || !take_prefix(&request->at, "=") ||
        !hex_decode(value, request->at, register_bytes(number)))
        return false;
    register_write(session.selected, number, value);
    return true;
}

static bool take_range(struct request *request, uint64_t *start, uint64_t *length)
{
    return hex_take(&request->at, start) && take_prefix(&request->at, ",") && hex_take(&request->at, length);
}

static bool read_memory(struct request *request)
{
    uint64_t start, length;
    uint8_t bytes[PACKET_BYTES / 2];
    if (!take_range(request, &start, &length))
        return false;
    length = MIN(length, sizeof bytes);
    length = start >= JIT_BASE ? jit_read(bytes, start, length) : memory_peek(bytes, start, length);
    hex_encode(&request->reply, bytes, length);
    return length;
}

static bool write_binary(struct request *request)
{
    uint64_t start, length;
    return take_range(request, &start, &length) && take_prefix(&request->at, ":") &&
           length == (size_t)(request->end - request->at) && memory_poke(start, request->at, length);
}

static bool write_hex(struct request *request)
{
    uint64_t start, length;
    uint8_t bytes[PACKET_BYTES / 2];
    return take_range(request, &start, &length) && take_prefix(&request->at, ":") && length <= sizeof bytes &&
           hex_decode(bytes, request->at, length) && memory_poke(start, bytes, length);
}

static bool change_point(struct request *request, bool is_set)
{
    uint64_t kind, start, length;
    if (!hex_take(&request->at, &kind) || kind > WATCH_ACCESS || !take_prefix(&request->at, ",") ||
        !take_range(request, &start, &length))
        return false;
    if (kind >= WATCH_WRITE)
        return watchpoint_set(kind, start, length, is_set);
    if (start == JIT_HOOK)
        jit_set_listening(is_set);
    else
        translate_set_breakpoint(start, is_set);
    return true;
}

static bool insert_point(struct request *request)
{
    return change_point(request, true);
}

static bool remove_point(struct request *request)
{
    return change_point(request, false);
}

/* --- Thread-local variables. --- */

static bool look_up_symbols(struct request *request)
{
    uint64_t address;
    if (hex_take(&request->at, &address)) {
        session.module_field = address;
    } else if (!strcmp(request->at, ":") && !session.module_field) {
        text_add(&request->reply, "qSymbol:");
        hex_encode(&request->reply, MODULE_FIELD_SYMBOL, strlen(MODULE_FIELD_SYMBOL));
    }
    return true;
}

static bool find_thread_local(struct request *request)
{
    struct {
        uint32_t bits, count, offset;
    } field;
    uint64_t offset, link_map, module = 1;
    guest_addr address;
    const struct thread *thread = take_thread(&request->at);
    if (!thread || !take_prefix(&request->at, ",") || !take_range(request, &offset, &link_map))
        return false;
    if (link_map && !(guest_read(&field, session.module_field, sizeof field) &&
                      guest_read(&module, link_map + field.offset, sizeof module)))
        return false;
    if (!thread_local_address(thread, module, offset, &address))
        return false;
    text_format(&request->reply, "%lx", address);
    return true;
}

/* --- Queries. --- */

/* When it quits, gdb kills a program that it has started, and lets another go on. */
static bool tell_if_attached(struct request *request)
{
    text_add(&request->reply, options.launched_with_multi ? "0" : "1");
    return true;
}

static bool stop_acknowledging(struct request *request)
{
    request->connection->skips_acknowledgements = true;
    return true;
}

static bool read_document(struct request *request)
{
    static struct text whole;
    const struct document *document = documents;
    while (document->name && !take_prefix(&request->at, document->name))
        document++;
    uint64_t offset, length;
    if (!document->name || !take_prefix(&request->at, ":read:"))
        return false;
    request->at = strchrnul(request->at, ':');
    if (!take_prefix(&request->at, ":") || !take_range(request, &offset, &length))
        return false;
    if (!offset) {
        text_free(&whole);
        document->write(&whole);
    }
    offset = MIN(offset, whole.length);
    length = MIN(MIN(length, PACKET_BYTES / 2 - 1), whole.length - offset);
    text_add(&request->reply, offset + length < whole.length ? "m" : "l");
    if (length)
        text_add_bytes(&request->reply, whole.chars + offset, length);
    return true;
}

static bool run_command(struct request *request)
{
    return monitor_serve(request->connection, request->at);
}

static const struct {
    const char *name;
    handler *handle;
    const char *fixed_reply;
} packets[] = {
    {"?", tell_stop, NULL},
    {"g", read_registers, NULL},
    {"p", read_one_register, NULL},
    {"P", write_one_register, NULL},
    {"m", read_memory, NULL},
    {"M", write_hex, NULL},
    {"X", write_binary, NULL},
    {"Z", insert_point, NULL},
    {"z", remove_point, NULL},
    {"Hg", select_thread, NULL},
    {"Hc", NULL, "OK"},
    {"T", check_thread, NULL},
    {"vCont?", NULL, "vCont;c;C;s;S"},
    {"vCont;", resume_each, NULL},
    {"c", resume_all, NULL},
    {"C", resume_all, NULL},
    {"s", resume_all, NULL},
    {"S", resume_all, NULL},
    {"D", detach, NULL},
    {"k", kill_guest, NULL},
    {"vKill;", kill_guest, NULL},
    {"qSupported", NULL, CHANNEL_FEATURES},
    {"qAttached", tell_if_attached, NULL},
    {"qCRC:", NULL, ""},
    {"qC", tell_thread, NULL},
    {"qXfer:", read_document, NULL},
    {"qRcmd,", run_command, NULL},
    {"qSymbol:", look_up_symbols, NULL},
    {"qGetTLSAddr:", find_thread_local, NULL},
    {"QStartNoAckMode", stop_acknowledging, NULL},
    {"QPassSignals:", set_passed_signals, NULL},
    {"", NULL, ""},
};

enum outcome requests_serve(struct connection *connection)
{
    const struct packet_reader *reader = &connection->reader;
    struct request request = {
        connection, reader->payload, reader->payload + reader->length, {0}, STAY_STOPPED};
    size_t row = 0;
    while (!take_prefix(&request.at, packets[row].name))
        row++;
    if (!packets[row].handle)
        text_add(&request.reply, packets[row].fixed_reply);
    else if (!packets[row].handle(&request))
        text_add(&request.reply, "E01");
    else if (!request.reply.length)
        text_add(&request.reply, "OK");
    if (request.outcome != RESUME)
        connection_send(connection, request.reply.chars, request.reply.length);
    text_free(&request.reply);
    return request.outcome;
}
