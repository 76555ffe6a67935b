"""Monitor commands, vigil-ctl and the channel between it and the engine."""

import os
import random
import re
import shutil
import signal
import subprocess
import unittest

from debugging import CONTROL, DebuggingTest, line_of
from support import BUILD, ROOT

NOBODY = 65534

REQUEST = """
    static unsigned long monitor(const char *command) {
        volatile unsigned long words[6] = {0x1202, (unsigned long)command}, answer;
        __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
                         "xchgq %%rbx, %%rbx"
                         : "=d"(answer) : "a"(words), "0"(0) : "cc", "memory");
        return answer;
    }"""


def packet(payload):
    return b"$%s#%02x" % (payload, sum(payload) % 256)


class Waiting(DebuggingTest):
    def start_waiting(self, *flags):
        self.start_debugged(*flags, mode="wait")
        self.guest.stdout.readline()
        self.guest.stdout.readline()

    def lose_more(self):
        self.guest.stdin.write("x")
        self.guest.stdin.flush()
        self.assertEqual(self.guest.stdout.readline(), "lost\n")


class Commands(Waiting):
    def test_leaks_their_growth_and_their_blocks(self):
        self.start_waiting("-q", "--error-exitcode=99")
        first = self.ask("leak_check", "full", "any")
        record = re.search(r"32 \(16 direct, 16 indirect\) bytes in 1 blocks .* record (\d+)", first)[1]
        self.assertIn(line_of("head"), first)
        listing = self.ask("block_list", record)
        head, tail = re.search(
            r"(0x\w+)\[16\]\n==\d+== +(0x\w+)\[16\] indirect loss record", listing
        ).groups()
        self.assert_in_order(
            self.ask("who_points_at", tail), rf"\*{head.lower()} points at", "inside a block"
        )
        self.assertIn(line_of("head"), self.ask("v.info", "location", head))
        self.assertNotIn("loss record", self.ask("l"))
        self.lose_more()
        self.assert_in_order(
            self.ask("leak_check"), r"32 \(\+32\) .* new loss record", r"definitely lost: 32 \(\+16\)"
        )
        self.assertEqual(self.ask("leak_check", "reachable", "any", "limited", "2").count("loss record"), 2)
        self.finish(8)
        self.assertEqual(self.log(), "")

    def test_the_cores_commands(self):
        self.start_waiting("--track-fds=yes", "--xml=yes", "--xml-file=report.xml")
        threads = self.ask("v.info", "scheduler")
        self.assert_in_order(
            threads, "Thread 1 debugged", "by .*: main", "Thread 2 sleeper", "by .*: sleeper"
        )
        address = re.search(r"(0x\w+): sleeper", threads)[1]
        self.assert_in_order(self.ask("v.i", "un", address), "sleeper", r"cfa=BP\+16", "thread 2, frame 1")
        self.assert_in_order(self.ask("v.info", "open_fds"), "5 open", "Open file descriptor 4", "main")
        self.assertIn("from 999999999 to 5", self.ask("v.set", "vgdb-error", "5"))
        answer = self.ask("v.clo", "--vgdb-error=70", "-c", "v.info", "n_errs_found", "mark")
        self.assertEqual(answer, "n_errs_found 0 n_errs_shown 0 (vgdb-error 70) mark\n")
        self.assertEqual(self.ask("v.set", "log_output", "-c", "v.info", "last_error"), "")
        self.assertIn("No errors yet", self.log())
        self.assertIn("who_points_at ADDRESS", self.ask("help"))
        self.assertIn("definitely lost in", self.ask("leak_check"))
        self.assertNotIn("<error>", (self.folder / "report.xml").read_text())
        self.ask("v.kill")
        self.finish(-signal.SIGKILL)

    def test_bad_commands(self):
        self.start_waiting()
        for command, cause in {
            "frobnicate": "not recognised",
            "v.": "ambiguous",
            "v.info": "missing",
            "xb": "address",
            "xb 0x10 lots": "number",
            "xb 0xffffffffffffffff 2": "outside",
            "make_memory undefined 16 0xfffffff": "not all mapped",
            "block_list 1": "loss record",
            "leak_check kinds some": "list",
            "gc": "no garbage collector",
        }.items():
            self.assertIn(cause, self.ask(command, status=1))
        self.finish(8)

    def test_a_command_from_the_program(self):
        main = 'int main(void) { malloc(5); return monitor("leak_check summary") + 2 * monitor("nonsense"); }'
        log = self.vigil("-q", self.compile(REQUEST + main), status=2).stderr
        self.assert_in_order(log, "LEAK SUMMARY", "'nonsense' is not recognised")

    def test_waits_are_not_disturbed(self):
        source = """
            #include <poll.h>
            #include <signal.h>
            #include <stdio.h>
            #include <time.h>
            int main(void) {
                sigset_t all;
                struct timespec time = {0, 300000000};
                sigfillset(&all);
                sigprocmask(SIG_BLOCK, &all, NULL);
                printf("%d", poll(NULL, 0, 300));
                printf(" %d", nanosleep(&time, NULL));
                printf(" %d\\n", sigtimedwait(&all, NULL, &time));
            }"""
        self.start(self.compile(source))
        ask = (CONTROL, "--wait=1", f"--pid={self.guest.pid}", "v.info", "n_errs_found")
        self.until(lambda: self.run_command(*ask) and self.guest.poll() is not None)
        self.assertEqual(self.finish(0), "0 0 -1\n")


class Channel(Waiting):
    def test_finding_processes(self):
        prefix = f"--vgdb-prefix={self.folder} (a)"
        self.start_waiting(prefix)
        listed = self.run_command(BUILD / "compat/vgdb", "-l", prefix, status=0).stdout
        self.assertRegex(listed, rf"\Ause --pid={self.guest.pid} for memcheck: .*debugged wait\n\Z")
        self.run_command(BUILD / "compat/vgdb", prefix, "--max-invoke-ms=5", "help", status=0)
        self.assert_refused(
            self.run_command(CONTROL, f"--pid={os.getpid()}", "help"), 1, "not running under vigil"
        )
        self.assert_refused(self.run_command(CONTROL, "--pid=x", "help"), 1, "--pid=x")
        self.assert_refused(self.run_command(CONTROL, "--port=65536"), 1, "--port")
        self.assert_refused(self.run_command(CONTROL, "--vargs", "-q"), 1, "--multi")
        self.guest.kill()
        self.guest.wait()
        self.assertEqual(self.run_command(CONTROL, "-l", prefix).stdout, "")
        self.start_waiting("--vgdb=no")
        self.assert_refused(self.run_command(CONTROL, f"--pid={self.guest.pid}", "help"), 1, "--vgdb=no")

    @unittest.skipUnless(os.getuid() == 0, "only root can act as a second user")
    def test_a_second_user_cannot_connect(self):
        self.folder.chmod(0o755)
        control = shutil.copy(CONTROL, self.folder)
        self.start_waiting()
        result = self.run_command(control, f"--pid={self.guest.pid}", "v.kill", user=NOBODY)
        self.assert_refused(result, 1, "another user")
        # Even when its owner rings for a socket, the engine looks at who is listening.
        listener = self.compile(
            f"""
            #include <unistd.h>
            #include <sys/syscall.h>
            #include "gdb/channel.h"
            int main(void) {{
                struct sockaddr_un address;
                siginfo_t info = {{.si_signo = BELL_SIGNAL, .si_code = BELL_CODE}};
                long number = getpid() * 4L + BELL_COMMANDS;
                int fd = socket(AF_UNIX, SOCK_STREAM, 0);
                info.si_value.sival_ptr = (void *)number;
                if (seteuid({NOBODY}) || bind(fd, (void *)&address, channel_address(&address, number)) ||
                    listen(fd, 1) || seteuid(0) ||
                    syscall(SYS_rt_sigqueueinfo, {self.guest.pid}, BELL_SIGNAL, &info))
                    return 9;
                return read(accept(fd, NULL, NULL), &number, 1);
            }}""",
            f"-I{ROOT}/src",
        )
        self.run_command(listener, status=0)
        self.finish(8)

    def test_bad_packets_do_no_harm(self):
        self.start_waiting()
        payloads = [
            b"m0,ffffffffffffffff",
            b"m" + b"f" * 40,
            b"M10,8:zz",
            b"X0,9:a",
            b"pffff",
            b"P0=1",
            b"Hg7",
        ]
        payloads += [
            b"Z2,ffffffffffffffff,8",
            b"Z9,0,0",
            b"vCont;x",
            b"vCont;c:7",
            b"qXfer:threads:read",
            b"q" * 70000,
        ]
        payloads += [b"qXfer:auxv:read::zz", b"qRcmd,z1", b"qGetTLSAddr:0,0,8"]
        with subprocess.Popen(
            [CONTROL, f"--pid={self.guest.pid}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as ctl:
            for sent, answer in [(b"$g#00", b"-")] + [
                (packet(bad), b"+" + packet(b"E01")) for bad in payloads
            ]:
                ctl.stdin.write(sent)
                ctl.stdin.flush()
                self.assertEqual(ctl.stdout.read(len(answer)), answer, sent[:30])
            ctl.stdin.write(b"$unfinished")
        self.lose_more()
        self.finish(8)

    def test_random_packets_do_no_harm(self):
        """None of these may write to the guest or let it run, so it must end as it would have."""
        self.start_waiting()
        chance = random.Random(1)
        names = [
            b"?",
            b"g",
            b"p",
            b"m",
            b"Z",
            b"z",
            b"Z2,",
            b"z0,",
            b"Hg",
            b"T",
            b"qXfer:",
            b"qSymbol:",
            b"qC",
        ]
        names += [b"qGetTLSAddr:", b"QPassSignals:", b"qXfer:threads:read::", b"qXfer:libraries-svr4:read::"]
        numbers = [b"", b"0", b"1", b"-1", b"400000", b"700000000000", b"ffffffffffffffff", b"\xff", b"0,1"]
        commands = [
            "xb",
            "get_vbits",
            "check_memory defined",
            "v.info location",
            "v.info unwind",
            "block_list",
        ]
        words = [
            "0",
            "1",
            "0x400000",
            "0x401300",
            "0xe0000000000",
            "0xfffffffffff",
            "1..9",
            "5[",
            "-1",
            "9" * 30,
        ]
        packets = []
        for _ in range(3000):
            fields = [chance.choice(numbers) + chance.choice([b",", b":", b";", b""]) for _ in range(4)]
            line = " ".join([chance.choice(commands), chance.choice(words), chance.choice(["", "9", "x"])])
            packets += [chance.choice(names) + b"".join(fields), b"qRcmd," + line.encode().hex().encode()]
        relay = [CONTROL, f"--pid={self.guest.pid}"]
        with subprocess.Popen(relay, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ctl:
            for payload in packets:
                ctl.stdin.write(packet(payload))
                ctl.stdin.flush()
                answer = b""
                while not re.search(rb"\$(OK|[^O][^#]*)?#..\Z", answer):
                    piece = ctl.stdout.read1()
                    self.assertTrue(piece, payload)
                    answer += piece
        self.lose_more()
        self.finish(8)


class Profilers(Waiting):
    def test_massif(self):
        self.start_waiting("--tool=massif")
        self.ask("snapshot", "-c", "detailed_snapshot", "detailed", "-c", "all_snapshots", "all")
        self.assertIn("heap_tree=empty", (self.folder / "massif.vgdb.out").read_text())
        self.assertIn("heap_tree=detailed", (self.folder / "detailed").read_text())
        self.assertIn("heap_tree=peak", (self.folder / "all").read_text())
        self.assertIn("Cannot write", self.ask("snapshot", "no/folder", status=1))
        self.finish(8)

    def test_the_heap_by_stack(self):
        for flags in (["--xtree-memory=full"], ["--tool=massif"]):
            self.start_waiting(*flags)
            self.ask("xtmemory", "first", "-c", "xtmemory", "again")
            self.lose_more()
            self.ask("xtmemory")
            paths = ["first", "again", f"xtmemory.kcg.{self.guest.pid}.1"]
            first, again, later = [
                int(re.search(r"totals: (\d+)", (self.folder / path).read_text())[1]) for path in paths
            ]
            self.assertEqual((again, later), (first, first + 32))
            self.finish(8)

    def test_callgrind_control(self):
        def control(*words):
            return self.run_command(
                BUILD / "compat/callgrind_control", *words, self.guest.pid, status=0
            ).stdout

        self.start_waiting("--tool=callgrind", "--callgrind-out-file=calls")
        self.assert_in_order(control("-e", "-b"), "events: Ir", r"main.*: \d+", "by .*: sleeper")
        control("-z")
        self.lose_more()
        control("--dump=second")
        self.assert_in_order((self.folder / "calls.1").read_text(), "Trigger: dump second", "lose_list")
        self.assertNotIn("twice", (self.folder / "calls.1").read_text())
        control("-i", "off")
        self.assertEqual(self.ask("instrumentation"), "instrumentation: off\n")
        self.finish(8)


class Managed(DebuggingTest):
    def test_a_runtime_that_cannot_be_made_to_collect(self):
        self.start("luajit", "-e", "print() io.stdout:flush() io.read()")
        self.guest.stdout.readline()
        self.assertIn("no garbage collector", self.ask("gc", status=1))

    def test_collecting_and_growth(self):
        source = """
            class Keeper {
                static System.Collections.ArrayList kept = new System.Collections.ArrayList();
                static void Main() {
                    do {
                        kept.Add(new long[1000]);
                        System.Console.WriteLine(System.GC.CollectionCount(1));
                    } while (System.Console.ReadLine() != null);
                }
            }"""
        self.run_command("mcs", self.write("Keeper.cs", source), status=0)
        self.start("--leak-check=full", "mono-sgen", "Keeper.exe")
        self.assertEqual(self.guest.stdout.readline(), "0\n")
        self.assertIn("Keeper.kept", self.ask("managed_heap"))
        self.ask("gc")

        def go_round():
            print(file=self.guest.stdin, flush=True)
            return int(self.guest.stdout.readline())

        go_round()
        self.assertRegex(self.ask("managed_heap"), r"16,0\d\d \(\+8,0\d\d\) bytes in 2 objects")
        self.until(go_round)
        self.finish(0)
