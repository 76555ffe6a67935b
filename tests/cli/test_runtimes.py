"""Mono, libgc, forced collections and --chaos.

VIGIL_TEST_REPEAT repeats each run of a scenario. VIGIL_TEST_MONO is a folder with another mono-sgen and
mono-boehm.
"""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from xml.etree import ElementTree

from support import GUESTS, VigilTest, marked_line

SOURCES = GUESTS / "runtimes"
REPEAT = int(os.environ.get("VIGIL_TEST_REPEAT", "1"))
SGEN, BOEHM = (os.path.join(os.environ.get("VIGIL_TEST_MONO", ""), f"mono-{gc}") for gc in ("sgen", "boehm"))
ALLOC_HGLOBAL = "System.Runtime.InteropServices.Marshal.AllocHGlobal"
REPORT_NUMBERS = count()


def at(function, source, mark):
    """The frame of `function` on the line of `source` that ends with `// @mark`."""
    return f"{function} {source}:{marked_line(SOURCES / source, mark)}"


def frames(stack):
    return [
        frame.findtext("fn", "???")
        + (f" {frame.findtext('file')}:{frame.findtext('line')}" if frame.findtext("file") else "")
        for frame in stack
    ]


def stacks(error):
    return [frames(stack) for stack in error.iter("stack")]


def kinds(errors):
    return [error.findtext("kind") for error in errors]


class RuntimeTest(VigilTest):
    def assembly(self, name, library=None):
        self.run_command("mcs", "-debug", "-unsafe", f"-out:{name}.exe", SOURCES / f"{name}.cs", status=0)
        if library:
            self.compile(SOURCES / f"{library}.c", "-shared", "-fPIC").rename(
                self.folder / f"lib{library}.so"
            )
        return f"{name}.exe"

    def checked(self, *arguments):
        """The result of a run, and the errors and leaks that it reported."""
        path = self.folder / f"report-{next(REPORT_NUMBERS)}.xml"
        result = self.vigil("--xml=yes", f"--xml-file={path}", *arguments)
        return result, list(ElementTree.parse(path).iter("error"))

    def in_parallel(self, run, cases):
        """Mono on Boehm spends two seconds waiting at exit."""
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(run, cases))

    def on_both(self, flags, *command):
        return self.in_parallel(lambda mono: self.checked(*flags, mono, *command), [SGEN, BOEHM] * REPEAT)

    def assert_starts(self, stack, *expected):
        self.assertEqual(stack[: len(expected)], list(expected))


class Mono(RuntimeTest):
    def test_a_correct_program_draws_no_report(self):
        for result, errors in self.on_both([], self.assembly("Clean")):
            self.assertEqual(
                (result.returncode, result.stdout.splitlines()[0]), (0, "nodes 160000 caught 240")
            )
            self.assertEqual(kinds(errors), [])

    def test_a_native_crash_names_its_managed_callers(self):
        callers = [
            at("Station.Sample", "Crash.cs", "call-native"),
            at("Station.Poll", "Crash.cs", "call-sample"),
            at("Station.Worker", "Crash.cs", "call-poll"),
        ]
        for result, errors in self.on_both(["--track-origins=yes"], self.assembly("Crash", "sensor")):
            self.assertEqual(result.returncode, -signal.SIGABRT)
            self.assertEqual(kinds(errors), ["UninitCondition", "InvalidRead"])
            self.assertEqual([error.findtext("threadname") for error in errors], ["poller"] * 2)
            (branch, origin), (read,) = map(stacks, errors)
            self.assert_starts(branch, at("sensor_read", "sensor.c", "error-uninit"), *callers)
            self.assert_starts(read, at("sensor_read", "sensor.c", "error-null"), *callers)
            self.assertEqual([origin[1], *origin[3:6]], [at("sensor_open", "sensor.c", "alloc"), *callers])
            self.assertNotIn("???", branch + origin + read)

    def test_native_leaks_name_their_managed_lines(self):
        for _, errors in self.on_both(["--track-fds=yes"], self.assembly("Leak", "store")):
            self.assertEqual(kinds(errors), ["FdNotClosed", "Leak_DefinitelyLost", "Leak_DefinitelyLost"])
            self.assertEqual([error.findtext("xwhat/leakedbytes") for error in errors[1:]], ["7919", "12370"])
            (journal,), (record,), (buffers,) = map(stacks, errors)
            self.assert_starts(
                journal[1:],
                at("store_journal_open", "store.c", "open"),
                at("Importer.LeakJournal", "Leak.cs", "call-open"),
                at("Importer.Main", "Leak.cs", "main-journal"),
            )
            self.assert_starts(
                record[1:],
                at("store_record_new", "store.c", "alloc-malloc"),
                at("Importer.LeakRecord", "Leak.cs", "call-record"),
                at("Importer.Main", "Leak.cs", "main-record"),
            )
            caller = buffers.index(at("Importer.LeakBuffer", "Leak.cs", "alloc-hglobal"))
            self.assertTrue(buffers[caller - 1].startswith(ALLOC_HGLOBAL))
            self.assertEqual(buffers[caller + 1], at("Importer.Main", "Leak.cs", "main-buffer"))

    def test_every_kind_of_method_has_a_frame_and_wrappers_take_no_room(self):
        program = self.assembly("Frames", "frames")
        native = self.run_command(SGEN, program, status=0).stdout
        small = at("Shop.Frames.Small", "Frames.cs", "small")
        for result, errors in self.on_both(["--num-callers=5", "--show-leak-kinds=all"], program):
            self.assertTrue(result.stdout.startswith(native), result.stdout)
            generic, later, called_back, unsafe = (stacks(error)[0] for error in errors[:4])
            self.assertEqual(generic[1:3], [small, at("Shop.Box<T>.Put", "Frames.cs", "generic")])
            self.assertEqual(generic[3], at("Shop.Frames.Main", "Frames.cs", "put"))
            self.assertEqual(later[1:3], [small, at("Shop.Frames.Later", "Frames.cs", "async")])
            self.assertEqual(
                called_back[2:5],
                [
                    at("Shop.Frames.<Main>m__0", "Frames.cs", "lambda"),
                    at("call_back", "frames.c", "listener"),
                    at("Shop.Frames.Main", "Frames.cs", "call-back"),
                ],
            )
            self.assertEqual(unsafe[0], at("Shop.Frames.Main", "Frames.cs", "unsafe"))

            def verdicts(function, mark):
                frame = at(function, "Frames.cs", mark)
                return kinds(error for error in errors[4:] if frame in stacks(error)[0])

            self.assertEqual(verdicts("Shop.Frames.Main", "reachable"), ["Leak_StillReachable"])
            self.assertEqual(verdicts("Shop.Frames.Main", "reachable-field"), ["Leak_StillReachable"])
            self.assertIn("Leak_DefinitelyLost", verdicts("Shop.Frames.Lose", "garbage"))
            self.assertIn("Leak_DefinitelyLost", verdicts("Shop.Frames.Lose", "old-garbage"))

    def test_the_program_and_its_children_notice_nothing(self):
        program = self.assembly("Busy")
        native = self.run_command(SGEN, program, status=0).stdout
        result, errors = self.checked("--track-fds=yes", SGEN, program)
        self.assertEqual((result.stdout, kinds(errors)), (native, []))

    def test_the_users_own_debug_option_works(self):
        result = self.vigil("-q", SGEN, "--debug", self.assembly("Frames", "frames"), status=0)
        self.assertRegex(result.stdout, r"at Shop.Frames.Main .*Frames.cs:\d+")

    def test_suppressions_match_managed_names_and_the_runtime_is_counted_apart(self):
        program = self.assembly("Leak", "store")
        self.write("known.supp", "{\nbuffers\nMemcheck:Leak\n...\nfun:Importer.Leak*\n}\n")
        flags = ["--leak-check=full", "--error-exitcode=9", "--suppressions=known.supp"]
        report = self.vigil(*flags, SGEN, program, status=0).stderr
        self.assertIn("suppressed: 20,289 bytes in 11 blocks", report)
        self.assertRegex(report, r"the runtime's own: [1-9][\d,]+ bytes")
        self.assertNotIn(
            "runtime's own", self.vigil(*flags, "--show-runtime=yes", SGEN, program, status=9).stderr
        )

    def test_embedded(self):
        host = self.compile(SOURCES / "host.c", "-I/usr/include/mono-2.0", "-lmonosgen-2.0")
        _, errors = self.checked(host, self.assembly("Leak", "store"))
        (string,), (record,), _ = map(stacks, errors)
        self.assertEqual(string[1:], ["mono_string_to_utf8", at("main", "host.c", "string")])
        self.assertEqual(record[2], at("Importer.LeakRecord", "Leak.cs", "call-record"))

    def test_an_unknown_version_costs_one_line(self):
        program = self.compile(
            "int mono_jit_init(void) { return 7; }\nint main() { return mono_jit_init(); }"
        )
        self.assert_refused(self.vigil("-q", program), 7, "version of Mono is not known", "has no mono_")


class Collections(RuntimeTest):
    def hidden(self, *flags):
        return self.compile(SOURCES / "hidden.c", "-O1", *flags, "-lgc")

    def assert_reclaimed(self, errors):
        self.assertEqual(kinds(errors), ["InvalidRead"])
        use, collection, allocation = stacks(errors[0])
        self.assertEqual(use[0], at("account_balance", "hidden.c", "error"))
        self.assertEqual(allocation[0], at("account_open", "hidden.c", "alloc"))
        self.assertEqual(collection[1], at("main", "hidden.c", "call-log"))
        return collection[0], errors[0].findtext("auxwhat")

    def test_stress_exposes_a_hidden_pointer_and_one_collection_repeats_it(self):
        program = self.hidden()
        for _ in range(REPEAT):
            self.assertEqual(self.checked(program)[1], [])
            place, note = self.assert_reclaimed(self.checked("--gc-stress=1", program)[1])
            self.assertEqual(place, at("write_log", "hidden.c", "window"))
        flag = re.search(r"--gc-at=\S+", note)[0]
        self.assertEqual(self.assert_reclaimed(self.checked(flag, program)[1])[0], place)
        self.assertEqual(self.vigil("--gc-trace=yes", flag, program).stderr.count(f"cause {flag},"), 1)

    def test_a_collection_at_a_function_or_by_the_program(self):
        self.assert_reclaimed(self.checked("--gc-at=write_l*", self.hidden())[1])
        self.assert_reclaimed(self.checked(self.hidden(), "collect")[1])

    def test_a_static_libgc_can_be_stressed(self):
        result, errors = self.checked("--gc-stress=1", self.hidden("-static"))
        self.assertEqual((result.stdout, errors), ("CORRUPT: balance -1\n", []))

    def test_a_correct_program_on_libgc_draws_no_report(self):
        program = self.compile(SOURCES / "collected.c", "-O1", "-lgc")
        for flags in [], ["--gc-stress=9000"]:
            result, errors = self.checked(*flags, program)
            self.assertEqual((result.stdout, kinds(errors)), ("1 1 1 1\n", []))

    def test_a_call_through_a_collected_delegate(self):
        program = self.assembly("Callback", "notify")
        for result, errors in self.on_both([], program):
            self.assertEqual((result.returncode, errors), (0, []))
        forced = self.on_both(["--gc-stress=1"], program)
        forced += [self.checked(f"--gc-at={name}", SGEN, program) for name in ("Prepare", "notify_fire@1")]
        for _, errors in forced:
            self.assertEqual(kinds(errors)[0], "CollectedDelegate")
            call, _, passed, made = stacks(errors[0])
            self.assert_starts(
                call, at("notify_fire", "notify.c", "error"), at("Callback.Main", "Callback.cs", "call-fire")
            )
            self.assertEqual(passed[0], at("Callback.Subscribe", "Callback.cs", "call-register"))
            self.assertEqual(made[0], at("Callback.Subscribe", "Callback.cs", "alloc"))

    def test_the_trace_has_a_line_for_each_collection(self):
        clean = self.assembly("Clean")
        commands = [[SGEN, clean, "4"], [BOEHM, clean, "4"], [self.hidden(), "collect"]]
        line = (
            r"GC #(\d+): (major|minor), cause ([\w-]+), thread \d+, pause \d+\.\d+ ms, .* heap [\d,]+ bytes\n"
        )
        for result in self.in_parallel(
            lambda command: self.vigil("-v", "--gc-trace=yes", *command), commands
        ):
            numbers, generations, causes = zip(*re.findall(line, result.stderr))
            self.assertEqual([int(number) for number in numbers], list(range(1, len(numbers) + 1)))
            self.assertEqual("minor" in generations, SGEN in result.args)
            self.assertIn("request", causes)
            self.assertRegex(result.stderr, line + r"(==\d+==    (at|by) .*\n)*.*(Clean.Work|write_log) \(")

    def test_options_that_did_nothing_say_so(self):
        report = self.vigil("-q", "--gc-at=absent", "--gc-at=write_log@2", self.hidden()).stderr
        self.assertIn("--gc-at=absent forced no collection: no function of that name", report)
        self.assertIn("--gc-at=write_log@2 forced no collection: it was entered 1 time", report)
        self.assertIn("no collector", self.vigil("-q", "--gc-stress=5", "true").stderr)
        for bad in "--gc-at=", "--gc-at=f@0", "--gc-at=f@x", "--gc-stress=-1", "--chaos=soon":
            self.assert_refused(self.vigil(bad, "true"), 1, bad.split("=")[0])


class Chaos(RuntimeTest):
    def test_a_rare_race_shows_under_half_of_the_seeds(self):
        program = self.compile(SOURCES / "race.c", "-O2")
        seeds = range(40)
        results = self.in_parallel(lambda seed: self.vigil("-q", f"--chaos={seed}", program), seeds)
        self.assertGreaterEqual(sum(result.returncode for result in results), len(seeds) / 2)
        for seed, result in zip(seeds, results):
            self.assertEqual(f"--chaos={seed}\n" in result.stderr, result.returncode != 0)
