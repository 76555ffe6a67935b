"""Python functions and C# methods as functions of Callgrind's profile.

Each guest calls a native `spin(n)`, which takes 2n + 1 instructions, with n a different power of ten for each
place. What `spin` has cost then tells exactly which places were collected.
"""

from support import VigilTest
from test_callgrind import Profile
from test_python import PYTHON

NATIVE = """
    #include <valgrind/callgrind.h>
    __asm__(".globl spin; .type spin, @function; spin: 1: dec %edi; jnz 1b; ret; .size spin, . - spin");
    void start(void) { CALLGRIND_START_INSTRUMENTATION; }
"""

SCRIPT = """\
    import _thread, ctypes
    native = ctypes.CDLL("./libspin.so"); spin = native.spin
    class TEST:
        def __init__(self):
            self.field = 1
        def func(self):
            for _ in range(3):
                spin(1)
            helper()
    class Other:
        def func(self):
            spin(100)
    def helper(): spin(10)
    def generator():
        for _ in range(20):
            spin(1000)
            yield
    class Pause:
        def __await__(self):
            yield
    async def inner():
        await Pause()
        spin(10000)
    async def coroutine():
        await inner()
    def thrower(depth):
        if depth:
            thrower(depth - 1)
        raise ValueError
    def catcher():
        try:
            thrower(3)
        except ValueError:
            spin(100000)
    def waiter():
        done = _thread.allocate_lock()
        done.acquire()
        _thread.start_new_thread(lambda: (Other().func(), done.release()), ())
        done.acquire()
    def make():
        return [TEST() for _ in range(50)]
    def main():
        native.start()
        make()[0].func()
        for _ in generator():
            Other().func()
        task = coroutine()
        task.send(None)
        Other().func()
        list(map(lambda _: helper(), task.__await__()))
        catcher()
        waiter()
        list(map(lambda _: helper(), range(5)))
    main()
"""

PROGRAM = """
    using System.Runtime.CompilerServices;
    using System.Runtime.InteropServices;
    namespace Space {
    class TEST {
        [DllImport("./libspin.so")] public static extern void spin(int n);
        [MethodImpl(MethodImplOptions.NoInlining)] static void Throw() { throw new System.Exception(); }
        static void func(int n) { spin(n); try { Throw(); } catch { spin(10); } }
        static void Main() { func(1); Other.func(); func(1); }
    }
    class Other { public static void func() { TEST.spin(100); } }
    }
"""


def cost_of(*counts):
    return sum(2 * count + 1 for count in counts)


class ManagedTest(VigilTest):
    def setUp(self):
        super().setUp()
        self.compile(NATIVE, "-shared", "-fPIC").rename(self.folder / "libspin.so")

    def profile(self, *flags):
        plain = ["--compress-strings=no", "--compress-pos=no", "--callgrind-out-file=out"]
        self.log = self.vigil("--tool=callgrind", *plain, *flags, *self.command, status=0).stderr
        return Profile(self.folder / "out")

    def collected(self, pattern, *flags):
        return self.profile(f"--toggle-collect={pattern}", *flags).own["spin"]["Ir"]


class Python(ManagedTest):
    command = PYTHON, "-S", "script.py"

    def setUp(self):
        super().setUp()
        self.write("script.py", SCRIPT)

    def test_calls_and_lines(self):
        profile = self.profile("--separate-recs=1")
        for caller, callee, calls in [
            ("<module>", "main", 1),
            ("main", "TEST.func", 1),
            ("TEST.func", "helper", 1),
            ("main", "Other.func", 21),
            ("catcher", "thrower", 1),
            ("thrower", "thrower", 3),
            ("main.<locals>.<lambda>", "helper", 5),
        ]:
            self.assertEqual(profile.arcs[caller, callee]["calls"], calls, (caller, callee))
        made = sum(cost["calls"] for (_, callee), cost in profile.arcs.items() if callee == "TEST.__init__")
        self.assertEqual(made, 50)
        lines = {key[1:] for key in profile.lines if key[0] == "TEST.func"}
        self.assertEqual(lines, {("script.py", str(line)) for line in range(6, 10)})
        self.assertEqual([name for name in profile.own if "EvalFrameDefault" in name], [])

    def test_patterns(self):
        for pattern in "TEST.func", "TEST::func", "T*.fu?c":
            self.assertEqual(self.collected(pattern), cost_of(1, 1, 1, 10), pattern)

    def test_what_is_suspended_or_unwound_collects_nothing(self):
        self.assertEqual(self.collected("generator"), 20 * cost_of(1000))
        self.assertEqual(self.collected("coroutine"), cost_of(10000))
        self.assertEqual(self.collected("thrower"), 0)
        self.assertEqual(self.collected("catcher"), cost_of(100000))

    def test_threads_collect_apart(self):
        self.assertEqual(self.collected("waiter"), 0)
        self.assertEqual(self.collected("Other.func"), 22 * cost_of(100))

    def test_open_functions_are_found_when_instrumentation_starts(self):
        profile = self.profile("--instr-atstart=no")
        self.assertEqual(profile.arcs["main", "TEST.func"]["calls"], 1)
        self.assertIn("main", profile.callees("<module>"))

    def test_dump_after_and_a_near_miss(self):
        self.profile("--dump-after=TEST.func", "--zero-before=TEST.func", "--dump-before=TEST.fun")
        self.assertEqual(Profile(self.folder / "out.1").own["spin"]["Ir"], cost_of(1, 1, 1, 10))
        self.assertRegex(self.log, r"--dump-before=TEST.fun matched no.*\n.*Nearest names: +TEST.func\n")


class Mono(ManagedTest):
    command = "mono", "program.exe"

    def test_patterns(self):
        self.run_command("mcs", "-debug", self.write("program.cs", PROGRAM), status=0)
        for pattern in "TEST.func", "Space.TEST::func", "*T.fu?c":
            self.assertEqual(self.collected(pattern), cost_of(1, 10, 1, 10), pattern)
        self.assertEqual(self.collected("Other.func"), cost_of(100))
