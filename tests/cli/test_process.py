"""How the guest is started, what it inherits, and what follows it into other programs."""

import os
import re
import resource
import signal

from support import VIGIL, VigilTest

BARE = ("-q", "--tool=none")

SHOW_ARGUMENTS = r"""
    #include <stdio.h>
    int main(int argc, char **argv) { while (*argv) printf("[%s]", *argv++); return argc; }
"""

SAY_IF_CHECKED = r"""
    #include <stdio.h>
    #include <valgrind/valgrind.h>
    int main(int argc, char **argv) { printf("%s %d\n", argv[0], RUNNING_ON_VALGRIND); }
"""


def with_limit(which, soft):
    return {"preexec_fn": lambda: resource.setrlimit(which, (soft, resource.getrlimit(which)[1]))}


class Starting(VigilTest):
    def assert_as_native(self, *command, **options):
        native = self.run_command(*command, **options)
        checked = self.vigil(*BARE, *command, **options)
        self.assertEqual(
            (checked.stdout, checked.stderr, checked.returncode),
            (native.stdout, native.stderr, native.returncode),
        )
        return checked.stdout

    def test_each_kind_of_link(self):
        for flag in ("-pie", "-no-pie", "-static", "-static-pie", "-Wl,-z,max-page-size=0x200000"):
            with self.subTest(flag):
                self.assert_as_native(self.compile(SHOW_ARGUMENTS, "-fPIE", flag), "", "two words", "é")

    def test_gigabytes_of_static_data(self):
        source = "char big[3L << 30]; int main(void) { big[sizeof big - 1] = 4; return big[sizeof big - 1]; }"
        for flag in ("-pie", "-no-pie"):
            with self.subTest(flag):
                self.vigil("-q", self.compile(source, "-mcmodel=medium", flag), status=4)

    def test_an_executable_stack(self):
        source = """
            int apply(int (*function)(void)) { return function(); }
            int main(int count) { int nested(void) { return count + 5; } return apply(nested); }"""
        self.vigil("-q", self.compile(source), status=6)

    def test_the_vsyscall_page(self):
        source = """
            #include <time.h>
            int main(void) {
                long before = time(0), stored, given = ((long (*)(long *))0xffffffffff600400)(&stored);
                return given != stored || given < before;
            }
        """
        self.assertEqual(self.vigil("-q", self.compile(source), status=0).stderr, "")

    def test_the_dynamic_linker_as_the_program(self):
        self.assert_as_native("/lib64/ld-linux-x86-64.so.2", self.compile(SHOW_ARGUMENTS), "x")

    def test_nested_scripts(self):
        self.write("inner", f"#! {self.compile(SHOW_ARGUMENTS)}\t one argument \n").chmod(0o755)
        self.write("outer", "#!./inner").chmod(0o755)
        self.assertIn("[one argument][./inner][./outer][x]", self.assert_as_native("./outer", "x"))

    def test_text_without_an_interpreter_line_is_for_the_shell(self):
        self.write("plain", "echo $1\n").chmod(0o755)
        self.assertEqual(self.vigil(*BARE, "./plain", "x", status=0).stdout, "x\n")

    def test_a_script_with_dos_line_endings(self):
        self.write("dos", b"#!/bin/sh\r\ntrue\r\n").chmod(0o755)
        self.assert_refused(self.vigil("./dos"), 127, "DOS line endings")

    def test_the_search_skips_what_cannot_be_executed(self):
        self.write("first/guest", "")
        self.compile(SHOW_ARGUMENTS)
        self.assertEqual(self.assert_as_native("guest", env={"PATH": "first::/bin"}), "[guest]")

    def test_the_environment_is_untouched_and_does_not_reach_the_engine(self):
        library = self.compile(
            '#include <stdio.h>\n__attribute__((constructor)) void hello(void) { puts("preloaded"); }',
            "-shared",
            "-fPIC",
        )
        env = {"LD_PRELOAD": str(library), "MALLOC_PERTURB_": "7", "VIGIL_HIDDEN_X": "1", "VIGIL_LAUNCH": "2"}
        self.assertEqual(self.assert_as_native("/usr/bin/env", env=env).count("preloaded"), 1)

    def test_origin_through_a_link(self):
        library = self.compile("int seven(void) { return 7; }", "-shared", "-fPIC", name="libseven.c")
        library.rename(self.folder / "libseven.so")
        program = self.compile("int main(void) { return seven(); }", "-L.", "-lseven", "-Wl,-rpath,$ORIGIN")
        link = self.folder / "elsewhere/link"
        link.parent.mkdir()
        link.symlink_to(program)
        self.vigil(*BARE, link, status=7)

    def test_inherited_limits(self):
        most_stack = resource.getrlimit(resource.RLIMIT_STACK)[1]
        for which, soft in (
            (resource.RLIMIT_STACK, most_stack),
            (resource.RLIMIT_STACK, 128 << 10),
            (resource.RLIMIT_AS, 1 << 30),
            (resource.RLIMIT_DATA, 1 << 28),
            (resource.RLIMIT_NOFILE, 12),
        ):
            for tool in ("none", "memcheck"):
                with self.subTest(which=which, soft=soft, tool=tool):
                    command = ("/bin/sh", "-c", "ulimit -a; /bin/sh -c 'ulimit -a'")
                    native = self.run_command(*command, **with_limit(which, soft))
                    flags = ("-q", f"--tool={tool}", "--trace-children=yes")
                    checked = self.vigil(*flags, *command, status=0, **with_limit(which, soft))
                    self.assertEqual(checked.stdout, native.stdout)

    def test_main_stacksize(self):
        program = self.compile("int main(void) { volatile char frame[30 << 20]; return frame[0] = 3; }")
        usual = with_limit(resource.RLIMIT_STACK, 8 << 20)
        log = self.vigil(*BARE, program, status=-signal.SIGSEGV, **usual).stderr
        self.assertIn("Stack overflow in thread #1", log)
        self.assertIn("--main-stacksize=", log)
        self.vigil(*BARE, "--main-stacksize=40000000", program, status=3, **usual)

    def test_the_log_survives_a_guest_that_takes_every_descriptor(self):
        program = self.compile(
            """
            #include <unistd.h>
            #include <valgrind/valgrind.h>
            int main(void) {
                for (int fd = 2; fd < 2000 && dup2(1, fd) == fd; fd++) close(fd);
                VALGRIND_PRINTF("still here\\n");
            }"""
        )
        lowered = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))}
        result = self.vigil(*BARE, program, status=0, **lowered)
        self.assertEqual(result.stdout, "")
        self.assertIn("still here", result.stderr)

    def test_the_launcher_works_through_a_link(self):
        os.symlink(VIGIL, self.folder / "link")
        self.run_command("./link", *BARE, "/bin/false", status=1)


class Children(VigilTest):
    def checked(self, script, *flags):
        self.compile(SAY_IF_CHECKED)
        return self.vigil(*BARE, *flags, "/bin/bash", "-c", script, status=0).stdout

    def test_children_run_natively_by_default(self):
        self.assertEqual(self.checked("./guest; :"), "./guest 0\n")

    def test_a_traced_child_keeps_its_name(self):
        self.assertEqual(self.checked("exec -a -name ./guest", "--trace-children=yes"), "-name 1\n")

    def test_skipping(self):
        traced = "--trace-children=yes"
        self.assertEqual(self.checked("./guest", traced, "--trace-children-skip=a,*gu?st"), "./guest 0\n")
        by_argument = self.checked("./guest a; ./guest b", traced, "--trace-children-skip-by-arg=b")
        self.assertEqual(by_argument, "./guest 1\n./guest 0\n")

    def test_spawned_and_in_memory_programs_are_traced(self):
        self.compile(SAY_IF_CHECKED)
        starter = self.compile(
            """
            #define _GNU_SOURCE
            #include <fcntl.h>
            #include <stddef.h>
            #include <sys/mman.h>
            int main(int argc, char **argv, char **environment) {
                system("./guest");
                int copy = memfd_create("copy", MFD_CLOEXEC);
                sendfile(copy, open("guest", O_RDONLY), NULL, 1L << 24);
                fexecve(copy, (char *[]){"copy", NULL}, environment);
            }""",
            name="starter.c",
        )
        result = self.vigil(*BARE, "--trace-children=yes", starter, status=0)
        self.assertEqual(result.stdout, "./guest 1\ncopy 1\n")


class Requests(VigilTest):
    def test_the_core_requests(self):
        program = self.compile(
            r"""
            #include <stdio.h>
            #include <valgrind/valgrind.h>
            static long sum(long thread, long a, long b) { return thread * 100 + a + b; }
            int main(void) {
                char place[64], stack[100];
                VALGRIND_MAP_IP_TO_SRCLOC(sum, place);
                int length = VALGRIND_PRINTF("%d|%5s|%-3c|%lx|%.2s|%*u|%%|%lld|%.1f\n",
                                             -1, "ab", 'c', 1L << 40, "xyz", 3, 7, -5LL, 2.5);
                int ids_differ = VALGRIND_STACK_REGISTER(stack, stack + 49) !=
                                 VALGRIND_STACK_REGISTER(stack + 50, stack + 99);
                printf("%s %d %d %lu\n", place, length, ids_differ, VALGRIND_NON_SIMD_CALL2(sum, 20, 3));
                VALGRIND_PRINTF_BACKTRACE("from where\n");
            }"""
        )
        result = self.vigil("-q", program, status=0)
        self.assertEqual(result.stdout, "guest.c:4 41 1 123\n")
        self.assertIn("** -1|   ab|c  |10000000000|xy|  7|%|-5|2.5\n", result.stderr)
        self.assertRegex(result.stderr, r"(?s)from where\n.*main \(guest.c:13\)")

    def test_errors_are_counted_unless_disabled(self):
        program = self.compile(
            """
            #include <stdlib.h>
            #include <valgrind/valgrind.h>
            int main(void) {
                char *block = malloc(1);
                VALGRIND_DISABLE_ERROR_REPORTING;
                block[1] = 0;
                VALGRIND_ENABLE_ERROR_REPORTING;
                block[2] = 0;
                return 10 + VALGRIND_COUNT_ERRORS;
            }"""
        )
        self.vigil(program, status=11)
        self.vigil("--error-exitcode=42", program, status=42)

    def test_a_required_symbol(self):
        self.vigil(*BARE, "--require-text-symbol=:libc.so*:put?", "/bin/true", status=0)
        result = self.vigil(*BARE, "--require-text-symbol=:libc.so*:no_such", "/bin/true")
        self.assert_refused(result, 1, "libc.so", "no_such")


class Notes(VigilTest):
    def test_a_handled_trap_gets_one_line_for_each_site(self):
        program = self.compile(
            """
            #include <setjmp.h>
            #include <signal.h>
            static sigjmp_buf back;
            static void handler(int number) { siglongjmp(back, 1); }
            int main(void) {
                signal(SIGILL, handler);
                for (int i = 0; i < 3; i++)
                    if (!sigsetjmp(back, 1))
                        __builtin_trap();
            }"""
        )
        notes = [line for line in self.vigil(program, status=0).stderr.splitlines() if "trap" in line]
        self.assertEqual(len(notes), 1)
        self.assertIn("(ud2) in main (guest.c:10)", notes[0])
        self.assertEqual(self.vigil("-q", program).stderr, "")

    def test_an_unknown_system_call_gets_one_line(self):
        program = self.compile("int main(void) { syscall(900); return syscall(900); }")
        self.assertEqual(self.vigil(program, status=255).stderr.count("system call 900"), 1)

    def test_exit_does_not_flush_what_the_guest_left_buffered(self):
        program = self.compile('int main(void) { printf("lost"); _exit(0); }')
        self.assertEqual(self.vigil(program, status=0).stdout, "")


class Descriptors(VigilTest):
    MISUSE = """
        #include <sys/socket.h>
        int main(void) {
            int fd = open("/dev/null", 0);
            close(fd);
            close(fd);
            write(fd, "x", 1);
            write(77, "x", 1);
            dup2(open("/dev/zero", 0), 40);
            socket(AF_INET, SOCK_STREAM, 0);
        }"""

    def headlines(self, mode):
        log = self.vigil(*BARE, f"--track-fds={mode}", self.compile(self.MISUSE)).stderr
        return re.findall(r"^==\d+== (\S.*)", log, re.MULTILINE)

    def test_text(self):
        misuses = [
            "File descriptor 3: /dev/null is already closed",
            "File descriptor 3 was closed already",
            "File descriptor 77 was never created",
        ]
        left_open = [
            "FILE DESCRIPTORS: 6 open (3 inherited) at exit.",
            "Open AF_INET socket 4: <unbound> <-> <unbound>",
            "Open file descriptor 40: /dev/zero",
            "Open file descriptor 3: /dev/zero",
        ]
        inherited = [f"Open file descriptor {rest}" for rest in ("2:", "1:", "0: /dev/null")]
        self.assertEqual(self.headlines("bad"), misuses)
        self.assertEqual(self.headlines("yes"), misuses + left_open)
        self.assertEqual(self.headlines("all"), misuses + left_open + inherited)

    def test_xml(self):
        report = self.xml_report("--track-fds=yes", self.compile(self.MISUSE))
        self.assertEqual(
            [(error.findtext("kind"), error.findtext("fd")) for error in report.iter("error")],
            [("FdBadClose", "3"), ("FdBadUse", "3"), ("FdBadUse", "77")]
            + [("FdNotClosed", fd) for fd in ("4", "40", "3")],
        )

    def test_a_tidy_program_is_quiet(self):
        self.assertEqual(self.vigil(*BARE, "--track-fds=yes", "/bin/ls", status=0).stderr, "")

    def test_modify_fds_avoids_reuse(self):
        program = self.compile('int main(void) { int fd = dup(0); close(fd); return open("/", 0) > fd; }')
        self.vigil(*BARE, program, status=0)
        self.vigil(*BARE, "--modify-fds=high", program, status=1)
