"""CPython as a runtime. VIGIL_TEST_PYTHON names another interpreter than the system's."""

import os
import re

from support import VigilTest

PYTHON = os.environ.get("VIGIL_TEST_PYTHON", "/usr/bin/python3")

EXTENSION = """
    #include <stdlib.h>
    void *PyBytes_FromStringAndSize(const char *, long);
    void Py_DecRef(void *);
    char ***PyEval_GetFrame(void);

    void overflow(int count) { char *block = malloc(16); block[count] = 1; free(block); }
    void overflow_in_broken_frame(int previous_offset)
    {
        char **previous = PyEval_GetFrame()[3] + previous_offset / 8, *kept = *previous;
        *previous = (char *)0x1230;
        overflow(16);
        *previous = kept;
    }
    void leak(void) { PyBytes_FromStringAndSize("abcdefg", 7); }
    int use_after_free(void)
    {
        char *object = PyBytes_FromStringAndSize("abcdefg", 7);
        Py_DecRef(object);
        return object[32];
    }
    int past_object(void)
    {
        char *object = PyBytes_FromStringAndSize("abcdefg", 7);
        int byte = object[40];
        Py_DecRef(object);
        return byte;
    }
"""
PRELUDE = "import ctypes; native = ctypes.PyDLL('./native'); released = ctypes.CDLL('./native')"


def python_frames(stack):
    return [
        f"{frame.findtext('fn')}:{frame.findtext('line')}"
        for frame in stack.iter("frame")
        if frame.findtext("file", "").endswith(".py")
    ]


class Memcheck(VigilTest):
    def setUp(self):
        super().setUp()
        self.compile(EXTENSION, "-shared", "-fPIC", name="native.c")
        self.write("prelude.py", PRELUDE)

    def errors(self, script, *options):
        """The script's first line is line 2."""
        self.write("script.py", script)
        return self.xml_report("--num-callers=40", *options, PYTHON, "-S", "script.py").findall("error")

    def test_frames_take_the_place_of_the_eval_function(self):
        (error,) = self.errors(
            """
            from prelude import released
            class Größe:
                def __init__(self, count):
                    released.overflow(count)
            def 生成(counts):
                for count in counts:
                    yield Größe(count)
            def outer():
                return list(生成([0] * 200 + [16]))
            outer()
            """
        )
        for stack in error.iter("stack"):
            self.assertEqual(python_frames(stack), ["Größe.__init__:5", "生成:8", "outer:10", "<module>:11"])
            self.assertNotIn("_PyEval_EvalFrameDefault", [name.text for name in stack.iter("fn")])

    def test_each_thread_has_its_own_frames(self):
        (error,) = self.errors(
            """
            from prelude import released
            import threading
            def work():
                released.overflow(16)
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()  # CPython leaks the record of a thread that it ends at exit
            """
        )
        frames = python_frames(error.find("stack"))
        self.assertEqual(frames[0], "work:5")
        self.assertEqual(
            [frame.split(":")[0] for frame in frames[1:]],
            ["Thread.run", "Thread._bootstrap_inner", "Thread._bootstrap"],
        )

    def test_code_at_a_reused_address_gets_its_own_names(self):
        errors = self.errors(
            """
            from prelude import native
            for i in range(30):
                exec(compile("\\n" * i + "native.leak()", f"made{i % 3}.py", "exec"))
            """,
            "--freelist-vol=0",
            "--leak-check=full",
        )
        found = sorted(python_frames(error.find("stack"))[0] for error in errors)
        self.assertEqual(found, sorted(f"<module>:{line}" for line in range(1, 31)))

    def test_a_broken_chain_of_frames_costs_only_names(self):
        (error,) = self.errors(
            """
            from prelude import native
            import sys
            def inner():
                native.overflow_in_broken_frame(48 if sys.version_info < (3, 12) else 8)
            inner()
            """
        )
        self.assertEqual(python_frames(error.find("stack")), ["inner:5"])

    def test_small_objects_are_blocks(self):
        errors = self.errors(
            """
            from prelude import native
            native.use_after_free()
            native.past_object()
            native.leak()
            """,
            "--leak-check=full",
        )
        self.assertEqual(
            [(error.findtext("kind"), python_frames(error.find("stack"))) for error in errors],
            [
                ("InvalidRead", ["<module>:3"]),
                ("InvalidRead", ["<module>:4"]),
                ("Leak_DefinitelyLost", ["<module>:5"]),
            ],
        )
        self.assertIn("32 bytes inside a block of size 40 free'd", errors[0].findtext("auxwhat"))
        self.assertIn("0 bytes after a block of size 40 alloc'd", errors[1].findtext("auxwhat"))

    def test_live_objects_are_no_leaks(self):
        script = """
            import os
            class Plain: pass
            kept = [Plain(), {"a": (1.5, "b" * 9)}, int.from_bytes(bytes(2), "big"), (1 << 70) >> 80]
            kept[0].field = kept
            """
        for ending in ("", "os._exit(0)"):
            self.assertEqual(self.errors(script + ending, "--leak-check=full"), [])

    def test_the_program_sees_its_usual_allocator(self):
        self.write(
            "script.py",
            """
            import os, sys
            before = sys.getallocatedblocks()
            kept = [str(i) for i in range(1000, 2000)]
            print((sys.getallocatedblocks() - before) // 100, [n for n in os.environ if "MALLOC" in n])
            """,
        )
        self.assertEqual(self.vigil("-q", PYTHON, "-S", "script.py", status=0).stdout, "10 []\n")

    def test_a_suppression_may_name_either_kind_of_frame(self):
        script = """
            from prelude import native
            def inner(): native.overflow(16)
            def outer(): inner()
            outer()
            """
        for frames in ("fun:_PyEval_EvalFrameDefault", "fun:inner\nfun:outer\nsrc:script.py:5"):
            self.write("known.supp", f"{{\nknown\nMemcheck:Addr1\nfun:overflow\n...\n{frames}\n}}\n")
            self.assertEqual(self.errors(script, "--suppressions=known.supp"), [])


class Massif(VigilTest):
    def test_small_objects_are_charged_to_their_line(self):
        self.write(
            "script.py",
            """
            def fill(kept):
                for i in range(len(kept)):
                    kept[i] = bytes(167)
            fill([None] * 20000)
            """,
        )
        command = ["--tool=massif", "--massif-out-file=out", PYTHON, "-S", "script.py"]
        self.vigil(*command, env={"PYTHONMALLOC": "malloc"}, status=0)
        sizes = re.findall(r"n\d+: (\d+) \w+: fill \(script.py:4\)", (self.folder / "out").read_text())
        self.assertAlmostEqual(max(map(int, sizes)), 20000 * 200, delta=40000)
