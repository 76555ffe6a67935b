"""The real gdb, in batch mode, against the gdb server."""

import os
import pty
import re
import signal
import subprocess

from debugging import DebuggingTest, line_of
from support import GUESTS, VIGIL

QUIET_SIGNAL = "handle SIGUSR1 nostop noprint"


class Control(DebuggingTest):
    def test_breakpoints_steps_calls_and_libraries(self):
        for tool in ("memcheck", "none"):
            with self.subTest(tool):
                self.start_debugged(f"--tool={tool}", "--vgdb-error=0")
                text = self.gdb(
                    *(
                        "break work",
                        "set breakpoint pending on",
                        "break fdim",
                        "continue",
                        "next",
                        "step",
                        "bt",
                    ),
                    *("finish", "next", "print counter", "print twice(21)", "print scale(3)", "print own"),
                    *("set var counter = 40", "next", "next", "step", "continue", "print $_siginfo.si_signo"),
                    *("continue", "info sharedlibrary", "continue"),
                )
                self.assert_in_order(
                    text,
                    f"Breakpoint 1, work .*{line_of('work')}",
                    r"#0 +twice \(number=3\)",
                    "#1 .* in work",
                    "#2 .* in main",
                    r"Value returned is \$1 = 6",
                    *(rf"^\$\d = {value}$" for value in (7, 42, 4.5, 7)),
                    f"scale .*{line_of('scale')}",
                    "received signal SIGUSR1",
                    r"^\$\d = 10$",
                    r"Breakpoint 2[.\d]*, .*fdim",
                    "libm.so.6",
                    "exited with code 051",
                )
                self.assertEqual(self.finish(41), "scaled 3.0\ncounter 41 handled 10\n")
                self.assertNotIn(" at 0x", self.log())

    def test_names_of_threads_and_libraries_stay_text(self):
        library = self.compile("void inside(void) {}", "-shared", "-fPIC", name='a"<b.c')
        source = '#include <sys/prctl.h>\nint main(void) { prctl(PR_SET_NAME, "x\\"&y"); inside(); }'
        self.start("--vgdb-stop-at=startup", self.compile(source, library))
        text = self.gdb("set breakpoint pending on", "break inside", "continue", "info threads", "detach")
        self.assertRegex(text, '"x"&y".* inside')

    def test_threads_and_registers(self):
        self.start_debugged("--vgdb-stop-at=startup")
        text = self.gdb(
            *("break scale", "continue", "info threads", "print $xmm0.v2_double[0]", "set var number = 4"),
            "set scheduler-locking on",
            *("thread 2", "bt", "print own", "print $st0", "print twice(4)", "print $st0", "print $mxcsr"),
            *("set $xmm5.v4_int32[2] = 77", "set $r12 = 5", "set $st0 = 9", "thread 1", "delete", "stepi"),
            *("thread 2", "print $xmm5.v4_int32[2]", "print $r12", "print $st0", "detach"),
        )
        self.assert_in_order(
            text,
            '"debugged".* scale',
            '"sleeper".*read',
            '"spinner"',
            r"\$1 = 2$",
            "in sleeper",
            *(rf"^\$\d+ = {value}$" for value in (8, 2.5, 8, 2.5, 8064, 77, 5, 9)),
            "detached",
        )
        self.assertEqual(self.finish(8), "scaled 6.0\ncounter 8 handled 10\n")

    def test_stepping_keeps_flags_and_vigils_own_stack(self):
        source = """
            #include <stdlib.h>
            int leaf(int *fresh) { *fresh = 1; return *fresh; }
            int (*pointer)(int *) = leaf;
            int main(void) {
                int *fresh = malloc(4);
                __asm__ volatile("xor %%eax, %%eax; stc; mov (%0), %%edx; .globl here; here: add $1, %%eax"
                                 : : "r"(&pointer) : "rax", "rdx", "cc");
                return pointer(fresh);
            }"""
        self.start("--vgdb-error=0", self.compile(source))
        text = self.gdb(
            *("break *here", "continue", "print $eflags", "step", "step", "monitor v.info scheduler"),
            *("next", "next", "continue"),
        )
        self.assert_in_order(text, r"\[ CF PF ZF IF \]", "at .*: leaf", "by .*: main", "exited with code 01")

    def test_watchpoints(self):
        self.start_debugged("--vgdb-error=0")
        crowd = [f"watch table[{index}]" for index in range(28, 38)]
        text = self.gdb(
            *("break work", "continue", "watch counter", *crowd, "watch text", "continue", "continue"),
            *(
                "continue",
                "continue",
                "bt",
                "delete",
                "rwatch handled",
                QUIET_SIGNAL,
                "continue",
                "delete",
                "continue",
            ),
        )
        self.assert_in_order(
            text,
            "Hardware watchpoint 13: text",
            "Old value = 0\nNew value = 1\n",
            "Old value = 1\nNew value = 7\n",
            r"table\[33\]\n\nOld value = 0\nNew value = 7\n",
            'New value = "copied',
            "#0 .*work",
            f"Value = 10\n.*main .*{line_of('last')}",
            "exited with code 010",
        )

    def test_a_watchpoint_sees_the_kernel_write(self):
        source = "#include <unistd.h>\nchar byte; int main(void) { return read(0, &byte, 1); }"
        self.start("--vgdb-error=0", self.compile(source)).stdin.write("x")
        self.guest.stdin.flush()
        text = self.gdb("break main", "continue", "watch byte", "continue", "bt")
        self.assert_in_order(text, "New value = 120 'x'", "#0 .*read")

    def test_signals_can_be_dropped_sent_and_fatal(self):
        self.start_debugged("--vgdb-error=0")
        text = self.gdb("continue", f"break {line_of('last')}", "signal 0", "print handled", "signal SIGTERM")
        self.assert_in_order(text, "received signal SIGUSR1", r"\$1 = 0", "terminated with signal SIGTERM")
        self.finish(-signal.SIGTERM)

    def test_a_call_at_a_fault(self):
        self.start(
            "--vgdb-stop-at=startup", self.compile("int one(void) { return 1; } main() { *(int *)8 = 0; }")
        )
        text = self.gdb("continue", "print one()", "print $_siginfo._sifields._sigfault.si_addr", "continue")
        self.assert_in_order(text, "SIGSEGV", r"\$1 = 1", "0x8", "terminated with signal SIGSEGV")
        self.finish(-signal.SIGSEGV)
        self.assertIn("1 errors from 1 contexts", self.log())

    def test_children_run_free_of_breakpoints(self):
        source = """
            #include <stdlib.h>
            #include <sys/wait.h>
            #include <unistd.h>
            int shared(void) { return 3; }
            int main(void) {
                int forked, vforked;
                if (!fork()) _exit(shared());
                wait(&forked);
                if (!vfork()) _exit(shared());
                wait(&vforked);
                return WEXITSTATUS(forked) + WEXITSTATUS(vforked) + shared() + system("true");
            }"""
        self.start("--vgdb-error=0", self.compile(source))
        text = self.gdb("break shared", "continue", "continue")
        self.assert_in_order(text, "Breakpoint 1, shared", "exited with code 011")


class Errors(DebuggingTest):
    def test_stops_at_each_error(self):
        self.start_debugged(
            "--vgdb-error=0", "--vgdb-shadow-registers=yes", "--track-origins=yes", mode="errors"
        )
        text = self.gdb(
            *("continue", "print twice(5)", 'eval "monitor xb %p 11", block', "monitor v.info last_error"),
            *(
                "next",
                "next",
                "print/x $raxs1",
                "set $raxs1 = 0",
                'eval "monitor check_memory defined %p", block',
            ),
            *('eval "monitor make_memory noaccess %p", block + 2', 'eval "monitor get_vbits %p 5", block'),
            *("monitor v.set gdb_output", "continue", "bt", "print twice(6)", "monitor v.info all_errors"),
            *(QUIET_SIGNAL, "continue"),
        )
        self.assert_in_order(
            text,
            f"SIGTRAP.*\n.*make_errors .*{line_of('overrun')}",
            r"\$1 = 10",
            r"ff\s+00\s+ff.*\n0x\w+:\s+0x\w\w\s+0x41",
            "len 11 has 1 bytes unaddressable",
            "Invalid write of size 1",
            f"stopped.*\n.*make_errors .*{line_of('undefined')}",
            r"\$2 = 0xff\b",
            "not defined:\nUninitialised value at .* was created by a heap allocation",
            "ff00__ff ff",
            "Invalid free",
            "#0 .*free",
            f"#1 .*make_errors .*{line_of('double-free')}",
            r"\$3 = 12",
            "3 errors from 3 contexts",
            "ERROR SUMMARY: 3 errors from 3 contexts",
            "exited with code 010",
        )

    def test_waits_for_gdb_until_told_otherwise(self):
        self.start("--vgdb-stop-at=abexit", "/bin/sh", "-c", "echo; exit 3").stdout.readline()
        self.until_logged("Stopped at the end")
        self.assertIn("_exit", self.ask("v.info", "scheduler"))
        self.assertIsNone(self.guest.poll())
        self.ask("v.wait")
        self.finish(3)
        self.vigil("--vgdb-stop-at=abexit", "/bin/true", status=0)
        self.vigil("--vgdb=no", "--vgdb-error=0", "/bin/true", status=0)

    def test_a_fatal_signal_ends_the_wait(self):
        self.start_debugged("--vgdb-error=1", mode="errors")
        self.until_logged("Stopped at the error")
        self.guest.terminate()
        self.finish(-signal.SIGTERM)

    def test_inlined_frames_agree_with_gdb(self):
        source = """
            #include <stdlib.h>
            static inline void poke(char *volatile at) { free(at + 1); }
            static inline void fill(char *at) { poke(at); }
            __attribute__((noinline)) void build(void) {
                char *block = malloc(8);
                fill(block);
                free(block);
            }
            int main(void) { build(); return 0; }"""
        self.start("--vgdb-error=0", self.compile(source, "-O3"))
        text = self.gdb(
            "continue", "bt", "monitor v.info scheduler", "up", 'eval "monitor v.info location %p", $pc - 1'
        )
        in_gdb = re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+) .* at .*guest.c:(\d+)", text, re.MULTILINE)[:-1]
        in_vigil = re.findall(r"0x\w+: (\w+) \(guest.c:(\d+)\)", text)
        self.assertEqual([name for name, _ in in_gdb], ["poke", "fill", "build", "main"])
        self.assertEqual(in_vigil, in_gdb + in_gdb[:3])

    def test_gdb_on_the_terminal(self):
        program = self.compile("#include <sys/wait.h>\nmain() { free(main); return wait(0) == -1 ? 4 : 5; }")
        for option in ("--gdb=yes", "--db-attach=yes"):
            pid, terminal = pty.fork()
            if not pid:
                os.execve(VIGIL, [VIGIL, "-q", option, program], {"PATH": os.environ["PATH"], "TERM": "dumb"})
            os.write(terminal, b"bt\ndetach\nquit\n")
            text = b""
            try:
                while piece := os.read(terminal, 4096):
                    text += piece
            except OSError:
                os.close(terminal)
            self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), 4, text)
            self.assert_in_order(text.decode(), "Invalid free", "#1 .* in main", "detached")


class Attaching(DebuggingTest):
    def start_waiting(self):
        self.start_debugged(mode="wait")
        self.guest.stdout.readline()
        self.guest.stdout.readline()

    def attach_and_continue(self, *more):
        gdb = subprocess.Popen(
            self.gdb_command(f"break {line_of('head')}", "echo ready\\n", "continue", *more),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.addCleanup(gdb.__exit__, None, None, None)
        self.addCleanup(gdb.kill)
        while gdb.stdout.readline() not in ("ready\n", ""):
            pass
        self.until(lambda: "breakpoints 0" not in self.ask("v.info", "gdbserver_status"))
        return gdb

    def test_interrupt_in_a_system_call_and_attach_again(self):
        self.start_waiting()
        gdb = self.attach_and_continue("bt")
        self.assertIn("already has a debugger", self.gdb())
        gdb.send_signal(signal.SIGINT)
        self.assert_in_order(gdb.communicate(timeout=60)[0], "received signal SIGINT", "#0 .*read")
        self.assert_in_order(self.gdb("thread 1", "bt", "kill"), "#0 .*read", "in main", "killed")
        self.finish(-signal.SIGKILL)

    def test_a_debugger_that_dies_does_no_harm(self):
        self.start_waiting()
        self.attach_and_continue().kill()
        self.guest.stdin.write("x")
        self.assertEqual(self.finish(8), "lost\n")


class Generated(DebuggingTest):
    def test_managed_frames_between_native_ones(self):
        sources = GUESTS / "runtimes"
        self.run_command("mcs", "-debug", "-out:Crash.exe", sources / "Crash.cs", status=0)
        self.compile(sources / "sensor.c", "-shared", "-fPIC").rename(self.folder / "libsensor.so")
        call = line_of("call-native", sources / "Crash.cs")
        # gdb learns of the code as it attaches, or else at its next stop.
        before_any_code = ["tbreak mono_class_get_checked", "continue", "list", "continue"]
        for first_stop, commands in ((1, []), (0, before_any_code)):
            self.start(f"--vgdb-error={first_stop}", "mono-sgen", "Crash.exe")
            self.until_logged("Stopped at")
            text = self.gdb(*commands, "bt", "frame 2", "list", "disassemble", "kill")
            self.assert_in_order(
                text,
                "#0 .*sensor_read .*sensor.c",
                rf"#2 .* in Station.Sample \(\) at {call}",
                r"#3 .* in Station.Poll \(\) at Crash.cs",
                r"#4 .* in Station.Worker \(\) at Crash.cs",
                "#.* from .*libc.so",
                "static int Sample",
                "Dump of assembler code for function Station.Sample",
            )
            self.finish(-signal.SIGKILL)
            (self.folder / "log").unlink()
