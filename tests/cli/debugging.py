"""Shared by the tests of the gdb server and vigil-ctl."""

import os
import re
import subprocess
import time

from support import BUILD, GUESTS, VIGIL, VigilTest, marked_line

CONTROL = BUILD / "bin/vigil-ctl"
DEBUGGED = GUESTS / "debugged.c"
GDB = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set debug-file-directory"]


def line_of(marker, source=DEBUGGED):
    """`file:line` of the line that ends with the comment `// @marker`."""
    return f"{source.name}:{marked_line(source, marker)}"


class DebuggingTest(VigilTest):
    def start(self, *arguments, **options):
        """Start vigil in the background, with its log in the file `log`."""
        environment = {k: v for k, v in os.environ.items() if k not in ("VALGRIND_OPTS", "DEBUGINFOD_URLS")}
        self.guest = subprocess.Popen(
            [VIGIL, "--log-file=log", *arguments],
            **{"cwd": self.folder, "env": environment, "text": True} | options,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.addCleanup(self.guest.__exit__, None, None, None)
        self.addCleanup(self.guest.kill)
        return self.guest

    def start_debugged(self, *flags, mode="plain"):
        return self.start(*flags, self.compile(DEBUGGED, "-pthread"), mode)

    def finish(self, status):
        """Let the guest end, and return the rest of its output."""
        output = self.guest.communicate(timeout=30)[0]
        self.assertEqual(self.guest.returncode, status, self.log())
        return output

    def log(self):
        return (self.folder / "log").read_text()

    def gdb_command(self, *commands):
        attach = f"target remote | '{CONTROL}' --wait=30 --pid={self.guest.pid}"
        return GDB + [word for line in ("set remotetimeout 60", attach, *commands) for word in ("-ex", line)]

    def gdb(self, *commands):
        return self.run_command(*self.gdb_command(*commands), stderr=subprocess.STDOUT, timeout=30).stdout

    def ask(self, *words, status=0):
        pid = f"--pid={self.guest.pid}"
        return self.run_command(CONTROL, "--wait=30", pid, *words, status=status, timeout=30).stdout

    def assert_in_order(self, text, *patterns):
        """Each regular expression matches after the one before it."""
        at = 0
        for pattern in patterns:
            match = re.compile(pattern, re.MULTILINE).search(text, at)
            self.assertTrue(match, f"no {pattern!r} after offset {at} in:\n{text}")
            at = match.end()

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def until_logged(self, text):
        self.until(lambda: (self.folder / "log").exists() and text in self.log())
