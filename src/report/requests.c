/* The client requests of valgrind.h that belong to no tool. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "linux/emulate.h"
#include "linux/mappings.h"
#include "linux/threads.h"
#include "report/observer.h"
#include "report/report.h"

enum core_request {
    RUNNING_ON_VALGRIND = 0x1001,
    DISCARD_TRANSLATIONS,
    REPLACES_MALLOC,
    GET_TOOL_NAME,
    CALL_0 = 0x1101,
    CALL_1,
    CALL_2,
    CALL_3,
    COUNT_ERRORS = 0x1201,
    CHANGE_OPTION = 0x1203,
    PRINTF = 0x1401,
    PRINTF_BACKTRACE,
    PRINTF_BY_REFERENCE,
    PRINTF_BACKTRACE_BY_REFERENCE,
    STACK_REGISTER = 0x1501,
    STACK_DEREGISTER,
    STACK_CHANGE,
    MAP_IP_TO_SOURCE = 0x1701,
    CHANGE_ERROR_DISABLEMENT = 0x1801,
};

enum { LONGEST_STRING = 1 << 16, WIDEST_FIELD = 1 << 16, SOURCE_PLACE_BYTES = 64 };

/* A va_list, as the ABI lays it out. */
struct guest_arguments {
    uint32_t integer_offset, float_offset;
    guest_addr on_stack, in_registers;
};

static uint64_t next_argument(struct guest_arguments *list, bool is_float)
{
    enum { INTEGER_END = 6 * 8, FLOAT_END = INTEGER_END + 8 * 16 };
    uint32_t *offset = is_float ? &list->float_offset : &list->integer_offset;
    guest_addr address = list->on_stack;
    if (*offset < (is_float ? FLOAT_END : INTEGER_END)) {
        address = list->in_registers + *offset;
        *offset += is_float ? 16 : 8;
    } else {
        list->on_stack += 8;
    }
    uint64_t value = 0;
    guest_read(&value, address, sizeof value);
    return value;
}

/* At most `limit` bytes of it. The caller frees the copy. */
static char *copy_guest_string(guest_addr string, size_t limit)
{
    char *copy = allocate(limit + sizeof "(null)");
    if (guest_read_string(copy, string, limit) == -EFAULT && !copy[0])
        memcpy(copy, "(null)", sizeof "(null)");
    return copy;
}

static int take_count(const char **format, struct guest_arguments *list)
{
    char *end = (char *)*format + 1;
    long count = **format == '*' ? (int)next_argument(list, false) : strtol(*format, &end, 10);
    *format = end;
    return (int)MAX(MIN(count, WIDEST_FIELD), -WIDEST_FIELD);
}

/* Formats the conversion that follows a '%', and returns what comes after it. */
static const char *add_conversion(struct text *out, const char *format, struct guest_arguments *list)
{
    int flag_count = (int)strspn(format, "-+ #0'");
    const char *flags = format;
    format += flag_count;
    int width = take_count(&format, list);
    int precision = -1;
    if (*format == '.') {
        format++;
        precision = take_count(&format, list);
    }
    bool is_wide = strspn(format, "lzjtq");
    format += strspn(format, "hlzjtq");
    char kind = *format;
    if (!kind)
        return format;
    char own[32];
    (void)snprintf(own, sizeof own, "%%%.*s*.*%s%c", MIN(flag_count, 8), flags,
                   strchr("diuoxX", kind) ? "l" : "", kind);
    if (strchr("diuoxX", kind)) {
        uint64_t value = next_argument(list, false);
        if (!is_wide)
            value = strchr("di", kind) ? (uint64_t)(int32_t)value : (uint32_t)value;
        text_format(out, own, width, precision, value);
    } else if (strchr("aAeEfFgG", kind)) {
        union {
            uint64_t bits;
            double number;
        } value = {next_argument(list, true)};
        text_format(out, own, width, precision, value.number);
    } else if (kind == 's') {
        char *string =
            copy_guest_string(next_argument(list, false), precision < 0 ? LONGEST_STRING : precision);
        text_format(out, own, width, precision, string);
        free(string);
    } else if (kind == 'c') {
        text_format(out, "%*c", memchr(flags, '-', flag_count) ? -width : width,
                    (int)next_argument(list, false));
    } else if (kind == 'p') {
        text_format(out, "0x%lX", next_argument(list, false));
    } else {
        text_add_bytes(out, &kind, 1);
    }
    return format + 1;
}

static size_t print_for_guest(guest_addr format_at, guest_addr list_at, bool with_stack)
{
    struct guest_arguments list;
    if (!guest_read(&list, list_at, sizeof list))
        return 0;
    char *format = copy_guest_string(format_at, LONGEST_STRING);
    struct text message = {0};
    for (const char *rest = format; *rest;) {
        size_t plain = strcspn(rest, "%");
        text_add_bytes(&message, rest, plain);
        rest = rest[plain] ? add_conversion(&message, rest + plain + 1, &list) : "";
    }
    size_t length = message.length;
    report_client_message(length ? message.chars : "", with_stack ? trace_here(vcpu.cpu.rip) : 0);
    text_free(&message);
    free(format);
    return length;
}

/* Cuts the string to fit. */
static void give_string(guest_addr to, size_t capacity, const char *string)
{
    if (!to || !capacity)
        return;
    size_t length = MIN(strlen(string), capacity - 1);
    give_to_guest(to, string, length);
    give_to_guest(to + length, "", 1);
}

static void give_source_place(guest_addr pc, guest_addr to)
{
    size_t count;
    const struct frame *frame = symbols_describe(symbols_ref(pc), &count);
    char place[SOURCE_PLACE_BYTES] = "";
    if (frame->file)
        (void)snprintf(place, sizeof place, "%.50s:%u", frame->file, frame->line);
    give_string(to, sizeof place, place);
}

static void change_option(guest_addr option_at)
{
    char *option = copy_guest_string(option_at, PATH_MAX);
    options_change(option);
    free(option);
}

bool serve_core_request(const uint64_t words[6], uint64_t *answer)
{
    /* Switches of stacks are noticed without help, so a registered stack needs only an id. */
    static _Atomic uint64_t last_stack_id;
    switch (words[0]) {
    case RUNNING_ON_VALGRIND:
        *answer = 1;
        break;
    case DISCARD_TRANSLATIONS:
        if (words[1] < GUEST_END)
            translate_invalidate(words[1], MIN(words[2], GUEST_END - words[1]));
        break;
    case REPLACES_MALLOC:
        *answer = process.tool->replaces_malloc;
        break;
    case GET_TOOL_NAME:
        give_string(words[1], words[2], process.tool->name);
        *answer = strlen(process.tool->name) + 1;
        break;
    case CALL_0 ... CALL_3:
        guest_call(words[1], (uint64_t[]){current_thread->id, words[2], words[3], words[4]}, answer);
        break;
    case COUNT_ERRORS:
        *answer = report_error_count();
        break;
    case CHANGE_OPTION:
        change_option(words[1]);
        break;
    case PRINTF ... PRINTF_BACKTRACE_BY_REFERENCE:
        *answer = print_for_guest(words[1], words[2],
                                  words[0] == PRINTF_BACKTRACE || words[0] == PRINTF_BACKTRACE_BY_REFERENCE);
        break;
    case STACK_REGISTER:
        *answer = ++last_stack_id;
        break;
    case STACK_DEREGISTER:
    case STACK_CHANGE:
        break;
    case MAP_IP_TO_SOURCE:
        give_source_place(words[1], words[2]);
        *answer = 0;
        break;
    case CHANGE_ERROR_DISABLEMENT:
        report_disable_errors((int)words[1] < 0 ? -1 : 1);
        break;
    default:
        return false;
    }
    return true;
}
