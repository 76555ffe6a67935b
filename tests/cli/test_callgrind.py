"""Callgrind, Cachegrind, and vigil-report on their files."""

import json
import re
from collections import Counter, defaultdict

from support import BUILD, GUESTS, VIGIL, VIGIL_REPORT, VigilTest

PLAIN = ["--compress-strings=no", "--compress-pos=no"]
CACHES = ["--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"]


class Profile:
    """A file with no compression, read apart from the product's own reader."""

    def __init__(self, path):
        self.text = path.read_text()
        self.own, self.lines, self.arcs = defaultdict(Counter), Counter(), defaultdict(Counter)
        self.total, positions, calls = Counter(), 1, None
        for line in self.text.splitlines():
            key, _, value = re.match(r"([a-z]*)([=:]?) *(.*)", line).groups()
            if key == "events":
                events = value.split()
            elif key == "positions":
                positions = len(value.split())
            elif key in ("fl", "fi", "fe"):
                file = value.rpartition("/")[2]
            elif key == "fn":
                function = value
            elif key == "cfn":
                callee = value
            elif key == "calls":
                calls = int(value.split()[0])
            elif value and not key and value[0].isdigit():
                cost = dict(zip(events, map(int, value.split()[positions:])))
                if calls:
                    self.arcs[function, callee].update(cost, calls=calls)
                else:
                    self.own[function].update(cost)
                    self.total.update(cost)
                    self.lines[function, file, value.split()[positions - 1]] += cost.get("Ir", 0)
                calls = None

    def callees(self, function):
        return {callee for caller, callee in self.arcs if caller == function}


class ProfileTest(VigilTest):
    def run_guest(self, mode, *flags, tool="callgrind", name="out"):
        program = self.folder / "profiled"
        if not program.exists():
            self.compile(GUESTS / "profiled.c", "-pthread")
        return self.vigil(
            f"--tool={tool}", *PLAIN, f"--{tool}-out-file={name}", *flags, program, mode, status=0
        )

    def profile(self, mode, *flags, **options):
        self.run_guest(mode, *flags, **options)
        return Profile(self.folder / "out")

    def spun(self, name):
        return Profile(self.folder / name).own["spin"]["Ir"]

    def assert_balanced(self, profile):
        """What comes into a function is what it spends and passes on."""
        for function in {callee for _, callee in profile.arcs}:
            brought = sum(cost["Ir"] for (_, to), cost in profile.arcs.items() if to == function)
            passed = sum(cost["Ir"] for (by, _), cost in profile.arcs.items() if by == function)
            self.assertEqual(brought, profile.own[function]["Ir"] + passed, function)


class CallGraph(ProfileTest):
    def test_calls_tail_calls_recursion_and_stubs(self):
        for flags in [], CACHES:
            profile = self.profile("calls", *flags)
            self.assertEqual(profile.own["spin"]["Ir"], 21 + 401 + 5)
            self.assertEqual(profile.own["fill"]["Ir"], 53)
            self.assertEqual(profile.arcs["main", "tail"]["Ir"], 23)
            self.assertEqual(profile.arcs["tail", "spin"]["Ir"], 21)
            self.assertEqual(profile.arcs["recurse'2", "recurse'2"]["calls"], 3)
            self.assertEqual(profile.arcs["main", "getppid"]["calls"], 3)
            self.assertIn(f"totals: {profile.total['Ir']}", profile.text)
            self.assert_balanced(profile)

    def test_two_runs_agree(self):
        flags = [*CACHES, "--branch-sim=yes"]
        self.assertEqual(self.profile("calls", *flags).total, self.profile("calls", *flags).total)

    def test_being_ready_to_pause_changes_no_count(self):
        for mode, *flags in ["calls"], ["escapes"], ["calls", "--separate-callers=2", "--fn-skip=tail"]:
            plain = self.profile(mode, *flags)
            ready = self.profile(mode, *flags, "--toggle-collect=absent", "--collect-atstart=yes")
            self.assertEqual((plain.lines, plain.arcs), (ready.lines, ready.arcs))

    def test_reading_the_clock_costs_the_same_in_each_run(self):
        program = self.compile(
            """
            #include <time.h>
            int main(void) {
                for (int i = 0; i < 100000; i++)
                    clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
            }
            """
        )
        totals = set()
        for _ in range(3):
            self.vigil("--tool=callgrind", "--callgrind-out-file=clock.out", program, status=0)
            lines = (self.folder / "clock.out").read_text().splitlines()
            totals |= {line for line in lines if line.startswith("summary:")}
        self.assertEqual(len(totals), 1, totals)

    def test_longjmp_handlers_and_faults(self):
        profile = self.profile("escapes")
        self.assertEqual(profile.arcs["main", "spin"]["Ir"], 400001)
        self.assertLess(profile.arcs["main", "jumper"]["Ir"], 3000)
        self.assertLess(profile.arcs["main", "raiser"]["Ir"], 3000)
        self.assertEqual(profile.arcs["on_signal", "tail"]["Ir"], 4003)
        self.assertEqual(profile.own["poke"]["Ir"], 1)

    def test_signals_change_no_count(self):
        profile = self.profile("ticks")
        self.assertGreater(profile.own["on_tick"]["Ir"], 0)
        for function, cost in ("spin", 80001000), ("fill", 20003000):
            self.assertEqual(profile.own[function]["Ir"], cost)
            self.assertEqual(profile.arcs["main", function], {"Ir": cost, "calls": 1000})

    def test_a_suspended_coroutine_collects_nothing(self):
        self.assertEqual(self.profile("coroutine").arcs["coroutine", "spin"], {"Ir": 123, "calls": 3})
        self.assertEqual(self.profile("coroutine", "--toggle-collect=coroutine").own["spin"]["Ir"], 123)

    def test_exceptions_inlining_and_stripped_code(self):
        self.write("twice.h", "inline __attribute__((always_inline)) int twice(int x) { return 2 * x; }\n")
        source = """
            #include "twice.h"
            extern "C" void thrower() { throw 1; }
            extern "C" void after() { for (int i = 0; i < 9999999; i = twice(i) / 2 + 1); }
            int main() { try { thrower(); } catch (int) {} after(); }"""
        flags = ["--tool=callgrind", "--compress-strings=no", "--compress-pos=no", "--callgrind-out-file=out"]
        self.vigil(*flags, self.compile(source, name="guest.cpp"), status=0)
        profile = Profile(self.folder / "out")
        self.assertEqual(profile.arcs["main", "after"]["Ir"], profile.own["after"]["Ir"])
        self.assertLess(profile.arcs["main", "thrower"]["Ir"], 1000000)
        self.assertGreater(profile.lines["after", "twice.h", "1"], 9999999)
        self.vigil(*flags, self.compile(source, "-s", name="guest.cpp"), status=0)
        stripped = Profile(self.folder / "out").own
        self.assertIn(profile.own["after"], [cost for name, cost in stripped.items() if name[:2] == "0x"])

    def test_namesakes_are_numbered_apart(self):
        other = self.write("other.c", "static void init(void) {} void other(void) { init(); }")
        program = self.compile(
            "static void init(void) {} int main(void) { init(); other(); return 0; }", other
        )
        self.vigil("--tool=callgrind", "--callgrind-out-file=out", program, status=0)
        self.assertEqual(len(re.findall(r"(?m)fn=\(\d+\) init$", (self.folder / "out").read_text())), 2)

    def test_contexts(self):
        own = self.profile("calls", "--separate-callers=1", "--separate-recs=1").own
        self.assertEqual([own[f"spin'{by}"]["Ir"] for by in ("tail", "middle", "recurse")], [21, 401, 5])
        own = self.profile("calls", "--separate-callers2=spin", "--separate-recs4=rec*").own
        self.assertEqual(own["spin'recurse'main"]["Ir"], 5)
        self.assertEqual(own["recurse'3"], own["recurse"])
        own = self.profile("calls", "--separate-callers2=spin", "--skip-direct-rec=no").own
        self.assertEqual(own["spin'recurse'recurse"]["Ir"], 5)

    def test_skipping(self):
        plain, skipped = self.profile("calls"), self.profile("calls", "--fn-skip=mid?le")
        self.assertEqual(skipped.arcs["main", "spin"]["Ir"], 401)
        self.assertEqual(skipped.own["main"], plain.own["main"] + plain.own["middle"])
        self.assertEqual(skipped.total, plain.total)
        stubs = self.profile("calls", "--skip-plt=no")
        self.assertNotIn("getppid", stubs.callees("main"))
        self.assertEqual(stubs.total, plain.total)

    def test_threads(self):
        self.assertEqual(self.profile("threads").arcs["worker", "spin"], {"Ir": 12002000, "calls": 2000})
        self.run_guest("threads", "--separate-threads=yes", name="each")
        costs = [self.spun(path.name) for path in sorted(self.folder.glob("each-*"))]
        self.assertEqual((costs[0], sum(costs)), (0, 12002000))

    def test_threads_that_meet_in_a_function_lose_no_count(self):
        functions = "".join(f"void f{n}(void) {{ for (int i = 0; i < 20000; i++); }}\n" for n in range(50))
        calls = "".join(f"pthread_barrier_wait(&all); f{n}();" for n in range(50))
        program = self.compile(
            f"""
            #include <pthread.h>
            pthread_barrier_t all;
            {functions}
            void *work(void *unused) {{ {calls} return unused; }}
            int main(int count, char **words) {{
                pthread_t threads[4];
                pthread_barrier_init(&all, 0, count);
                for (int i = 0; i < count; i++) pthread_create(&threads[i], 0, work, 0);
                for (int i = 0; i < count; i++) pthread_join(threads[i], 0);
            }}
            """,
            "-pthread",
        )
        for tool in "callgrind", "cachegrind":
            counts = []
            for words in "", "abc":
                self.vigil(f"--tool={tool}", *PLAIN, f"--{tool}-out-file=out", program, *words, status=0)
                own = Profile(self.folder / "out").own
                counts.append([own[f"f{n}"]["Ir"] for n in range(50)])
            self.assertGreater(min(counts[0]), 20000)
            self.assertEqual([4 * count for count in counts[0]], counts[1])

    def test_fork(self):
        self.run_guest("fork", name="out.%p")
        self.assertEqual(sorted(self.spun(path.name) for path in self.folder.glob("out.*")), [5, 41])


class Events(ProfileTest):
    def test_caches(self):
        own = self.profile("caches", *CACHES, "--collect-bus=yes").own
        self.assertEqual([own["walk"][event] for event in ("Dr", "DLmr")], [2050, 1024])
        self.assertAlmostEqual(own["walk"]["D1mr"], 2049, delta=1)
        self.assertEqual(
            [own["modify"][event] for event in ("Dr", "Dw", "D1mw", "D1mr", "Ge")], [3, 2, 1, 1, 1]
        )
        own = self.profile("caches", *CACHES, "--D1=131072,2,128").own
        self.assertAlmostEqual(own["walk"]["D1mr"], 512, delta=2)

    def test_a_first_miss_spares_the_vector_registers(self):
        program = self.compile(
            r"""
            static char cold[2][4096];
            int main(void)
            {
                void *to = cold[0];
                int count = 4096, after_repeat, after_gather;
                __asm__("vpcmpeqd %%ymm1, %%ymm1, %%ymm1; rep stosb; vpmovmskb %%ymm1, %0"
                        : "=r"(after_repeat), "+D"(to), "+c"(count) : : "xmm1", "memory");
                __asm__("vpcmpeqd %%ymm1, %%ymm1, %%ymm1; vmovdqa %%ymm1, %%ymm2;"
                        "vpgatherdd %%ymm2, 512(%1, %%ymm1), %%ymm3; vpmovmskb %%ymm1, %0"
                        : "=r"(after_gather) : "r"(cold[1]) : "xmm1", "xmm2", "xmm3");
                return (after_repeat != -1) | (after_gather != -1) << 1;
            }
            """
        )
        self.vigil("--tool=callgrind", *CACHES, program, status=0)

    def test_branches_jumps_and_system_calls(self):
        flags = ["--branch-sim=yes", "--collect-jumps=yes", "--collect-systime=nsec", "--dump-instr=yes"]
        profile = self.profile("calls", *flags)
        self.assertEqual(profile.own["spin"]["Bc"], 106)
        self.assertIn(profile.own["spin"]["Bcm"], range(2, 30))
        self.assertEqual([profile.own["pick"][event] for event in ("Bi", "Bim")], [3, 2])
        self.assertEqual(profile.own["getppid"]["sysCount"], 3)
        self.assertGreater(profile.arcs["main", "getppid"]["sysTime"], 0)
        self.assertIn("\njcnd=103/106 0x", profile.text)
        self.assertRegex(profile.text, r"fn=pick\n(0x.*\n)+jump=1 0x.*\n.*\njump=2 0x")

    def test_a_guest_that_uses_up_its_descriptors(self):
        program = self.compile('int main() { while (open("/dev/null", 0) >= 0); }')
        command = [VIGIL, "--tool=callgrind", "--callgrind-out-file=out", "--compress-strings=no", program]
        self.run_command("prlimit", "--nofile=64:", *command, status=0)
        self.assertIn("fn=main", (self.folder / "out").read_text())

    def test_cachegrind(self):
        result = self.run_guest("caches", *CACHES, tool="cachegrind")
        profile = Profile(self.folder / "out")
        self.assertIn("events: Ir I1mr ILmr Dr D1mr DLmr Dw D1mw DLmw\n", profile.text)
        self.assertEqual([profile.own["modify"][event] for event in ("Ir", "Dr", "Dw")], [4, 5, 0])
        self.assertRegex(result.stderr, rf"I refs: +{profile.total['Ir']:,}\n")
        self.assertNotIn("ERROR SUMMARY", result.stderr)
        self.run_guest("switches", "--instr-at-start=no", tool="cachegrind")
        self.assertEqual(self.spun("out"), 41 + 4001)


class Control(ProfileTest):
    def test_toggling(self):
        profile = self.profile("calls", "--toggle-collect=tail", "--toggle-collect=recurse")
        self.assertEqual(set(profile.own), {"tail", "spin", "recurse", "recurse'2"})
        self.assertEqual(profile.own["spin"]["Ir"], 26)
        inverse = self.profile("calls", "--toggle-collect=middle", "--collect-atstart=yes")
        self.assertEqual(inverse.own["spin"]["Ir"], 26)

    def test_requests(self):
        self.run_guest("dumps")
        self.assertEqual([self.spun(name) for name in ("out.1", "out.2", "out")], [41, 401, 4001])
        self.assertIn("desc: Trigger: Client Request: first\n", (self.folder / "out.1").read_text())
        self.assertEqual(self.profile("dumps", "--combine-dumps=yes").own["spin"]["Ir"], 4443)
        profile = self.profile("switches", "--instr-atstart=no")
        self.assertEqual(profile.arcs["main", "spin"], {"Ir": 41 + 4001, "calls": 2})

    def test_dumps_at_functions(self):
        self.run_guest("calls", "--dump-before=middle", "--dump-after=middle", "--zero-before=fill")
        self.assertEqual([self.spun(name) for name in ("out.1", "out.2", "out")], [21, 401, 0])
        self.assertEqual(set(Profile(self.folder / "out.2").own), {"middle", "spin"})

    def test_a_pattern_that_matches_nothing(self):
        log = self.run_guest("calls", "--toggle-collect=midle", "--fn-skip=tail").stderr
        self.assertRegex(log, r"--toggle-collect=midle matched no function.*\n.*Nearest names: +middle\n")
        self.assertNotIn("--fn-skip", log)

    def test_bad_input(self):
        for flag, cause in {
            "--D1=1000,3,64": "power of two",
            "--LL=1,2": "SIZE,WAYS,LINE",
            "--separate-callersx=f": "unknown option",
            "--callgrind-out-file=missing/out": "missing/out",
        }.items():
            self.assert_refused(self.vigil("-q", "--tool=callgrind", *CACHES, flag, "true"), 1, cause)


class Reading(ProfileTest):
    SMALL = """\
        # callgrind format
        creator: callgrind-3.27.1
        positions: instr line
        events: Ir Dr
        fl=(1) a.c
        fn=(1) main
        0x10 2 10 1
        cfn=(2) work
        calls=3 +16 +5
        +1 * 900 9
        jcnd=1/2 +4 +1
        * *
        fn=(2)
        +15 +1 {} 9
        totals: 910 10
        """

    def setUp(self):
        super().setUp()
        self.write("small", self.SMALL.format(900))

    def test_functions_callers_and_source(self):
        self.write("src/a.c", "first\nsecond\nthird\n")
        self.assertRegex(
            self.report("small").stdout, r"900 \(98.90%\) +9 \(90.00%\)  a.c:work\n +10 .* a.c:main\n"
        )
        self.assertRegex(
            self.report("--inclusive=yes", "--show=Dr", "small").stdout, r"\n10 \(100.0%\)  a.c:main\n"
        )
        self.assertRegex(
            self.report("--function=work", "small").stdout, r"< a.c:main \(3x\)\n.*\*  a.c:work\n$"
        )
        alias = self.run_command(BUILD / "compat/callgrind_annotate", "-I", "src", "small", status=0).stdout
        self.assertRegex(alias, r"first\n 10 .* second\n900 .* => a.c:work \(3x\)\n900 .* third\n")

    def test_cachegrinds_files(self):
        for flags in ([], CACHES):
            self.run_guest("caches", *flags, tool="cachegrind")
            total = Profile(self.folder / "out").total["Ir"]
            self.assertRegex(self.report("out").stdout, rf"\n{total:,} .* PROGRAM TOTALS\n")

    def test_a_cycle_is_counted_once(self):
        # main calls even, which goes three times through odd. The last even calls leaf.
        calls = {"main": {"even": 170}, "even": {"odd": 160 + 140 + 120, "leaf": 100}, "odd": {"even": 390}}
        text = "events: Ir\nfl=a.c\n"
        for name, own in ("main", 1000), ("even", 40), ("odd", 30), ("leaf", 100):
            text += f"fn={name}\n1 {own}\n"
            text += "".join(f"cfn={to}\ncalls=1 1\n1 {cost}\n" for to, cost in calls.get(name, {}).items())
        listed = re.findall(
            r"([\d,]+) .*a.c:(\w+)", self.report("--inclusive=yes", self.write("cycle", text)).stdout
        )
        self.assertEqual(listed, [("1,170", "main"), ("170", "even"), ("170", "odd"), ("100", "leaf")])

    def test_compression_and_merging_lose_nothing(self):
        flags = ["--dump-instr=yes", "--collect-jumps=yes"]
        self.run_guest("calls", *flags)
        self.run_guest("calls", *flags, "--compress-strings=yes", "--compress-pos=yes", name="packed")
        self.assertEqual(self.report("--merge=-", "out").stdout, self.report("--merge=-", "packed").stdout)
        self.report("-q", "--merge=sum", "out", "packed")
        self.assertRegex(self.report("--function=tail", "sum").stdout, r" 42 .*> .*:spin \(2x\)")

    def test_namesakes_are_numbered_apart(self):
        profile = self.write("namesakes", "events: Ir\nfl=a.c\nfn=init\n1 5\nfl=b.c\nfn=init\n1 7\n")
        self.assertRegex(self.report("--merge=-", profile).stdout, r"(?s)fn=\(1\) init\n.*fn=\(2\) init\n")

    def test_a_difference_sets_the_status(self):
        self.write("slower", self.SMALL.format(991))
        text = self.report("--diff", "small", "slower").stdout
        self.assertRegex(text, r"(?s)Ir +910 +1,001 +\+91  \+10.00%.*\+91 +0  a.c:work\n$")
        self.report("--diff", "--threshold=9", "small", "slower", status=2)
        self.report("--diff", "--threshold=10", "small", "slower")
        self.report("--diff", "--threshold=0", "--show=Dr", "small", "slower")
        self.report("--diff", "--threshold=0", "slower", "small")

    def test_the_flame_graph(self):
        data = json.loads(
            re.search(r'application/json">(.*?)</script>', self.report("--html=-", "small").stdout)[1]
        )
        tree = data["calls"]["events"][0][1]
        nodes = [(data["strings"][tree[at]], *tree[at + 1 : at + 3]) for at in range(0, len(tree), 3)]
        self.assertEqual(nodes, [("all", 910, 0), ("main (a.c)", 910, 1), ("work (a.c)", 900, 2)])

    def test_untidy_and_damaged_files(self):
        text, expected = (self.folder / "small").read_text(), self.report("small").stdout
        self.write("small", text.replace("\n", " \r\n\r\n").encode())
        self.assertEqual(self.report("small").stdout, expected)
        for damaged, cause in {
            text.replace("totals: 910 10\n", ""): "cut short",
            text.replace("fn=(2)\n", "fn=(7)\n"): "line 13",
            text.replace("10 1\n", "10 x\n"): "not a number",
            text.replace("Dr", "Dw"): "events",
        }.items():
            self.write("bad", damaged)
            self.assert_refused(self.run_command(VIGIL_REPORT, "small", "bad"), 1, "bad", cause)
        self.assert_refused(self.run_command(VIGIL_REPORT, "--show=Bc", "small"), 1, "Bc")
