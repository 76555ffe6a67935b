"""The other ways in which gdb reaches vigil-ctl: --port and --multi."""

import os
import re
import socket
import subprocess
import unittest

from debugging import CONTROL, GDB, DebuggingTest
from support import BUILD

NOBODY = 65534
OVERRUN = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(int count, char **words) {
        char *block = malloc(4);
        block[4] = 1;
        printf("given %s\\n", words[count - 1]);
        return count;
    }"""


class Connections(DebuggingTest):
    def run_gdb(self, *commands):
        words = [word for line in commands for word in ("-ex", line)]
        return self.run_command(*GDB, *words, stderr=subprocess.STDOUT, timeout=60).stdout

    def listen(self, *flags):
        relay = subprocess.Popen([CONTROL, "--port=0", *flags], stderr=subprocess.PIPE, text=True)
        self.addCleanup(relay.__exit__, None, None, None)
        self.addCleanup(relay.kill)
        return int(re.search(r"port (\d+)", relay.stderr.readline())[1])

    def listen_for_guest(self):
        self.start("--vgdb-error=0", self.compile(OVERRUN))
        return self.listen("--wait=30", f"--pid={self.guest.pid}")

    def test_a_port(self):
        output = self.run_gdb(f"target remote 127.0.0.1:{self.listen_for_guest()}", "continue", "continue")
        self.assert_in_order(output, "SIGTRAP", r"block\[4\] = 1", "exited with code 01")
        self.finish(1)

    @unittest.skipIf(os.geteuid(), "only root can be a second user")
    def test_a_port_is_its_owners_alone(self):
        port = self.listen_for_guest()
        script = f"exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&3"
        stranger = self.run_command("bash", "-c", script, user=NOBODY, cwd="/", timeout=30, status=0)
        self.assertEqual(stranger.stdout, "")
        self.assertIn("SIGTRAP", self.run_gdb(f"target remote 127.0.0.1:{port}", "continue", "kill"))

    def test_gdb_runs_the_program_again_and_again(self):
        program = self.compile(OVERRUN)
        output = self.run_gdb(
            f"file {program}",
            f"set remote exec-file {program}",
            "set sysroot /",
            f"target extended-remote | '{BUILD}/compat/vgdb' --multi --vargs -q --log-file=log",
            "run first",
            "continue",
            "start second third",
            "print words[2]",
            "kill",
            "run",
            "info registers xmm0",
        )
        self.assert_in_order(
            output,
            "SIGTRAP",
            "exited with code 02",
            "Temporary breakpoint",
            '"third"',
            "killed",
            "SIGTRAP",
            "v4_float",
        )
        self.assertIn("given first", output)
        self.assertNotIn("given third", output)
        self.assertRegex(self.log(), r"\A==\d+== Invalid write")

    def test_a_request_straight_after_the_end_of_a_run_is_answered(self):
        start = f"vRun;{bytes(self.compile(OVERRUN)).hex()}"
        port = self.listen("--multi", "--vargs", "--tool=none", "--log-file=/dev/null")
        with socket.create_connection(("127.0.0.1", port), timeout=30) as relay:

            def ask(request):
                relay.sendall(f"${request}#{sum(request.encode()) % 256:02x}".encode())
                reply = ""
                while not re.search(r"#..\Z", reply):
                    reply += (byte := relay.recv(1).decode())
                    self.assertTrue(byte, "the relay has gone")
                return reply[reply.index("$") + 1 : -3]

            self.assertEqual(ask("QStartNoAckMode"), "OK")
            for request, reply in [("vKill;1", "OK"), ("c", "W01"), ("D", "OK")] * 5:
                self.assertRegex(ask(start), "^T05")
                self.assertEqual(ask(request), reply)

    def test_gdb_learns_of_a_run_that_ends_without_a_word(self):
        program = self.compile("#include <signal.h>\nint main(void) { raise(SIGKILL); }")
        target = f"target extended-remote 127.0.0.1:{self.listen('--multi')}"
        output = self.run_gdb(f"file {program}", f"set remote exec-file {program}", target, "run")
        self.assertIn("Remote connection closed", output)

    def test_a_program_that_cannot_be_run(self):
        target = f"target extended-remote 127.0.0.1:{self.listen('--multi')}"
        program = self.compile(OVERRUN)
        output = self.run_gdb(
            f"file {program}",
            target,
            "run",
            "set remote exec-file /absent",
            "run",
            f"set remote exec-file {program}",
            "run",
        )
        self.assert_in_order(
            output, "Running the default executable .* failed", 'Running "/absent" .* failed', "SIGTRAP"
        )
