"""Counting, the outputs, and the options that shape a report."""

import json
import os
import pty
import re
import socket
from xml.etree import ElementTree

from support import VigilTest

PRELUDE = """#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
int *p; volatile int sink;
#define FAULT (sink = p[1])
"""


class ReportTest(VigilTest):
    def guest(self, body, functions="", name="guest.c"):
        return self.compile(
            f"{PRELUDE}{functions}\nint main(int argc, char **argv) {{ p = malloc(4);\n{body}\nreturn 0; }}",
            name=name,
        )

    def log(self, *arguments, **options):
        """The log without its prefixes and code addresses."""
        return re.sub(r"(?m)^==\d+== |0x[0-9A-F]+: ", "", self.vigil(*arguments, **options).stderr)

    def records(self, name="report.json"):
        document = json.loads((self.folder / name).read_text())
        self.assertEqual((document["format"], document["version"]), ("vigil-report", 1))
        return document["records"]


class Counting(ReportTest):
    def test_repeats_fold(self):
        log = self.log("-s", self.guest("for (int i = 0; i < 100000; i++) FAULT;\nFAULT;"))
        self.assertIn("ERROR SUMMARY: 100001 errors from 2 contexts", log)
        self.assertIn("100000 errors in context 2 of 2:\nInvalid read of size 4", log)

    def test_the_limit(self):
        program = self.guest("FAULT;" * 1100)
        log = self.log(program)
        self.assertEqual(log.count("Invalid read"), 1000)
        self.assertIn("More than 1000 different errors", log)
        self.assertIn("1100 errors from 1100 contexts", log)
        self.assertEqual(self.log("--error-limit=no", program).count("Invalid read"), 1100)

    def test_exit_on_first_error(self):
        flags = ["--exit-on-first-error=yes", "--error-exitcode=5", self.guest("FAULT; FAULT;")]
        self.assertEqual(self.log(*flags, status=5).count("Invalid read"), 1)
        self.assertEqual(self.error_kinds(*flags, status=5), ["InvalidRead"])


class Layout(ReportTest):
    def test_markers_and_threads(self):
        program = self.guest(
            "pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); FAULT;",
            'void *work(void *a) { prctl(PR_SET_NAME, "a<b"); FAULT; return a; }',
        )
        log = self.log("-q", "--error-markers=BEGIN,END", program)
        self.assertRegex(
            log, r"(?s)^BEGIN\nThread 2 a<b:\nInvalid.*\n\nEND\nBEGIN\nThread 1:\nInvalid.*END\n$"
        )
        self.assertEqual(self.xml_report(program).findtext("error/threadname"), "a<b")

    def test_stacks_end_at_main(self):
        program = self.guest("FAULT; atexit(last);", "void last(void) { FAULT; }")
        log = self.log("-q", program)
        self.assertIn("at main (guest.c:12)\n Address", log)
        self.assertRegex(log, r"by \(below main\) .*\n Address")
        self.assertIn("by _start", self.log("-q", "--show-below-main=yes", program))

    def test_paths_offsets_and_times(self):
        program = self.guest("FAULT;", name="src/lib/guest.c")
        self.assertIn(
            "main (lib/guest.c:12)", self.log("--fullpath-after=no", "--fullpath-after=src/", program)
        )
        self.assertIn(f"main ({self.folder}/src/lib/guest.c:12)", self.log("--fullpath-after=", program))
        self.assertRegex(self.log("--sym-offsets=yes", program), r"at main\+\d+ ")
        self.assertRegex(self.log("--time-stamp=yes", program), r"==00:00:\d\d:\d\d\.\d{3} \d+== Invalid")

    def test_recursion_merges(self):
        program = self.guest("down(6);", "void down(int n) { if (n) down(n - 1); else FAULT; }")
        self.assertEqual(self.log(program).count("by down"), 6)
        self.assertEqual(self.log("--merge-recursive-frames=1", program).count("by down"), 1)

    def test_only_a_terminal_gets_colour_and_source(self):
        program = self.guest("FAULT; /* here */")
        self.assertNotRegex(self.log(program), "\033|here")
        reader, terminal = pty.openpty()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, terminal)
        self.vigil("-q", program, stderr=terminal, env={"TERM": "xterm", "NO_COLOR": ""})
        shown = os.read(reader, 4096).decode()
        self.assertIn("\033[1;31mInvalid read of size 4\033[0m", shown)
        self.assertIn("12 | \033[0mFAULT; /* here */", shown)

    def test_fatal_signals(self):
        program = self.guest("if (argc > 1) abort(); return argc / sink;")
        log = self.log("-q", program, status=-8)
        self.assertIn("signal 8 (SIGFPE)\n Integer divide by zero at address", log)
        self.assertIn("signal 6 (SIGABRT)", self.log(program, "abort", status=-6))
        self.assertEqual(self.log("-q", program, "abort"), "")
        self.assertEqual(self.xml_report(program).findtext("fatal_signal/signame"), "SIGFPE")


class Outputs(ReportTest):
    FORK_AND_EXEC = """
        FAULT;
        if (argc == 1 && !fork()) {
            FAULT;
            execl("/absent", "absent", NULL);
            execl(argv[0], argv[0], "again", NULL);
        }
        wait(0);
    """

    def test_a_file_for_each_process(self):
        program = self.guest(self.FORK_AND_EXEC)
        self.vigil("--xml=yes", "--xml-file=%q{RANK}.%%.%p.xml", program, env={"RANK": "7"})
        for_each = [len(ElementTree.parse(path).findall("error")) for path in self.folder.glob("7.%.*.xml")]
        self.assertEqual(for_each, [1, 1])

    def test_processes_share_a_file(self):
        flags = ["--trace-children=yes", "--json-file=report.json", self.guest(self.FORK_AND_EXEC)]
        self.assertEqual(self.error_kinds(*flags), ["InvalidRead"] * 3)
        self.assertEqual([record["type"] for record in self.records()].count("error"), 3)
        self.vigil("--log-file=log", *flags)
        self.assertEqual((self.folder / "log").read_text().count("Invalid read"), 3)

    def test_a_child_outlives_the_document(self):
        program = self.guest("int first = getpid(); if (!fork()) { while (getppid() == first); FAULT; }")
        self.assertEqual(self.error_kinds(program), ["InvalidRead"])

    def test_the_first_process_keeps_its_document_across_exec(self):
        program = self.guest('FAULT; if (argc == 1) execl(argv[0], argv[0], "again", NULL);')
        self.assertEqual(len(self.error_kinds(program)), 1)
        self.assertEqual(len(self.error_kinds("--trace-children=yes", program)), 2)

    def test_a_silent_child(self):
        log = self.log("--child-silent-after-fork=yes", self.guest(self.FORK_AND_EXEC))
        self.assertEqual(log.count("Invalid read"), 1)

    def test_a_socket(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            self.vigil("--xml=yes", f"--xml-socket=127.0.0.1:{server.getsockname()[1]}", self.guest("FAULT;"))
            with server.accept()[0] as connection, connection.makefile("rb") as stream:
                root = ElementTree.parse(stream)
        self.assertEqual(
            (root.findtext("protocolversion"), root.findtext("error/kind")), ("4", "InvalidRead")
        )

    def test_a_closed_pipe_does_not_kill_the_guest(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.vigil(self.guest("FAULT; return 3;"), stderr=writer, status=3)

    def test_json_is_whole_after_a_kill(self):
        self.vigil("--json-file=report.json", self.guest("FAULT; kill(getpid(), SIGKILL);"), status=-9)
        error = self.records()[-1]
        self.assertEqual(error["what"], "Invalid read of size 4")
        self.assertEqual((error["stack"][0]["function"], error["stack"][0]["line"]), ("main", 12))
        self.assertTrue(error["notes"][0]["stack"][0]["replaced"])

    def test_names_stay_text(self):
        program = self.guest("FAULT;", name='é <&"]]>.c')
        argument = os.fsdecode(b"\x01\xff\\\n")
        root = self.xml_report("--json-file=report.json", "--gen-suppressions=all", program, argument)
        self.assertEqual(root.findtext("error/stack/frame/obj"), str(program))
        self.assertEqual(self.records()[0]["command"], [str(program), "\x01\ufffd\\\n"])
