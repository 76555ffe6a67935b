/* The system-call table against the kernel's headers, and the walker on calls that follow no pointer. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include <cmocka.h>

#include "base/text.h"
#include "linux/syscalls/rows.h"

static void every_call_in_the_headers_has_its_row(void **state)
{
    (void)state;
    FILE *macros = popen("cc -dM -E -include asm/unistd_64.h - </dev/null", "r");
    assert_non_null(macros);
    size_t count = 0;
    for (char line[256], name[64]; fgets(line, sizeof line, macros);) {
        long number;
        if (sscanf(line, "#define __NR_%63s %ld", name, &number) != 2)
            continue;
        if (!syscall_name(number))
            fail_msg("%s has no row", name);
        assert_string_equal(syscall_name(number), name);
        count++;
    }
    assert_int_equal(pclose(macros), 0);
    assert_true(count > 300);
    assert_null(syscall_name(-1));
    assert_null(syscall_name(400));
}

static void every_count_is_a_value(void **state)
{
    (void)state;
    for (long number = 0; number < 1024; number++) {
        const struct syscall_row *row = syscall_row(number);
        for (size_t i = 0; row && i < COUNT_OF(row->arguments); i++) {
            const struct argument *argument = &row->arguments[i];
            if (argument->count && row->arguments[argument->count - 1].use != USE_VALUE)
                fail_msg("%s(%s) is counted by no value", row->name, argument->name);
            if (argument->use == USE_FILL_SIZED && argument[1].use != USE_READ)
                fail_msg("%s(%s) is followed by no length", row->name, argument->name);
        }
    }
}

static struct text visits;

static void note_use(const struct syscall_parameter *parameter, unsigned index, unsigned bytes)
{
    (void)index;
    text_format(&visits, "%s:%u ", parameter->name, bytes);
}

static void note_access(const struct syscall_parameter *parameter, enum syscall_access access,
                        guest_addr start, size_t length)
{
    char *name = syscall_parameter_text(parameter);
    text_format(&visits, "%s %s %lu+%zu ", access == ACCESS_WRITE ? "room" : "read", name, start, length);
    free(name);
}

static void note_write(guest_addr start, size_t length)
{
    text_format(&visits, "wrote %lu+%zu ", start, length);
}

static void assert_visits(struct syscall call, const char *expected)
{
    static const struct syscall_visitor visitor = {note_use, note_access, note_write, NULL};
    syscall_walk_before(&call, &visitor);
    syscall_walk_after(&call, &visitor);
    assert_string_equal(visits.chars, expected);
    text_free(&visits);
}

static void a_result_bounds_what_was_written(void **state)
{
    (void)state;
    assert_visits((struct syscall){SYS_read, {0, 100, 20}, 5},
                  "fd:4 buf:8 room read(buf) 100+20 count:8 wrote 100+5 ");
    assert_visits((struct syscall){SYS_read, {0, 100, 20}, -1}, "fd:4 buf:8 room read(buf) 100+20 count:8 ");
    assert_visits((struct syscall){SYS_getgroups, {0, 100}, 3}, "size:4 ");
}

static void an_ignored_argument_is_not_visited(void **state)
{
    (void)state;
    assert_visits((struct syscall){SYS_accept, {3, 0, 100}, 4}, "s:4 addr:8 ");
    assert_visits((struct syscall){SYS_sendto, {3, 100, 2, 0, 0, 16}, 2},
                  "s:4 msg:8 read socketcall.sendto(msg) 100+2 len:8 flags:4 to:8 ");
    assert_visits((struct syscall){SYS_futex, {100, 129, 1, 200, 300}, 0}, "futex:8 op:4 val:4 ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_call_in_the_headers_has_its_row),
        cmocka_unit_test(every_count_is_a_value),
        cmocka_unit_test(a_result_bounds_what_was_written),
        cmocka_unit_test(an_ignored_argument_is_not_visited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
