"""Code that a JIT names by itself, and the runtimes whose frames vigil reads."""

import json
import os
import re
import shutil
import unittest
from pathlib import Path

from support import GUESTS, ROOT, VigilTest, marked_line

SCENARIO = GUESTS / "jit_frames"


def needs(program):
    return unittest.skipUnless(shutil.which(program), f"{program} is not installed")


def prefix_of(program):
    return Path(shutil.which(program)).resolve().parents[1]


def frames_of(stack):
    return [(f.findtext("fn"), f.findtext("file"), int(f.findtext("line", "0"))) for f in stack.iter("frame")]


class NamedCode(VigilTest):
    def caller(self, *arguments):
        program = self.compile(GUESTS / "naming_jit.c", f"-I{ROOT}/include")
        (error,) = self.xml_report(program, *arguments).iter("error")
        frames = frames_of(error.find("stack"))
        self.assertEqual([frames[0][0], frames[2][0]], ["overflow", "main"])
        return frames[1]

    def assert_nameless(self, *arguments):
        self.assertEqual(self.caller(*arguments), ("<JIT code in region 1+0xc>", None, 0))

    def test_code_without_a_name_shows_its_region(self):
        self.assert_nameless("none")

    def test_perf_map(self):
        self.assertEqual(self.caller("map"), ("made in a map", None, 0))

    def test_jitdump(self):
        self.assertEqual(self.caller("dump"), ("dumped", "made.src", 7))
        self.assert_nameless("dump", "damaged")

    def test_client_request(self):
        self.assertEqual(self.caller("request"), ("asked", "made.src", 9))

    def test_gdb_interface(self):
        source = """
            .file 1 "made.src"
            .type registered, @function
            registered: .loc 1 3; nop; .skip 10; .loc 1 4; nop; .skip 6
            .size registered, . - registered
        """
        self.run_command("as", self.write("made.s", source), "-o", "made.o", status=0)
        self.run_command("objcopy", "--change-section-address=.text=0x70000000", "made.o", status=0)
        self.assertEqual(self.caller("gdb", "made.o"), ("registered", "made.src", 4))
        self.assert_nameless("gdb", "made.o", "200")


class ManagedTest(VigilTest):
    def build_library(self, name, *more):
        self.run_command("gcc", "-g", "-shared", "-fPIC", "-o", name, SCENARIO / "fill.c", *more, status=0)

    def assert_scenario(self, source, functions, *command):
        """One error, and both of its stacks go on with the managed callers. The guest notices nothing."""
        marks = ["call-native", "call-inner", "call-outer"]
        expected = [
            (name, source, marked_line(SCENARIO / source, mark)) for name, mark in zip(functions, marks)
        ]
        files = set(os.listdir(self.folder)) | {"report.xml"}
        errors = list(self.xml_report("--leak-check=full", *command).iter("error"))
        self.assertEqual([error.findtext("kind") for error in errors], ["InvalidWrite"])
        self.assertEqual(len(errors[0].findall("stack")), 2)
        for stack in errors[0].iter("stack"):
            frames = frames_of(stack)
            self.assertEqual([frame for frame in frames if frame[1] == source][:3], expected, frames)
            self.assertNotIn(None, [frame[0] for frame in frames[: frames.index(expected[2])]], frames)
        self.assertEqual(set(os.listdir(self.folder)), files)

    def assert_profiled(self, compiled, line, *command):
        """Callgrind names a compiled function, and Massif's stacks have a managed line."""
        self.vigil("--tool=callgrind", "--callgrind-out-file=calls", *command, status=0)
        self.assertTrue(re.search(rf"^c?fn=\(\d+\) {compiled}", (self.folder / "calls").read_text(), re.M))
        self.vigil("--tool=massif", "--massif-out-file=heap", "--threshold=0", *command, status=0)
        self.assertTrue(line in (self.folder / "heap").read_text())

    def assert_quiet(self, *command):
        result = self.vigil("-q", "--leak-check=full", *command, status=0)
        self.assertEqual(result.stderr, "")
        return result.stdout

    def collections(self, *command):
        log = self.vigil("-q", "--tool=none", "--gc-trace=yes", *command, status=0).stderr
        self.assertNotIn("Warning", log)
        return re.findall(r"GC #\d+: .*", log)


@needs("javac")
class Java(ManagedTest):
    def build_scenario(self):
        headers = prefix_of("javac") / "include"
        self.build_library("libfilljni.so", SCENARIO / "fill_jni.c", f"-I{headers}", f"-I{headers}/linux")
        self.run_command("javac", "-g", "-d", ".", SCENARIO / "Frames.java", status=0)

    def test_frames_and_collections(self):
        self.build_scenario()
        java = ["java", "-Djava.library.path=."]
        functions = ["Frames.inner", "Frames.outer", "Frames.main"]
        # The third waits for the compilers, so that the callers are surely compiled and inlined.
        for arguments in ["Frames", "1"], ["Frames"], ["-Xbatch", "Frames", "100000"]:
            with self.subTest(arguments):
                self.assert_scenario("Frames.java", functions, *java, *arguments)
        self.assertEqual(len(self.collections("--gc-at=Java_Frames_fill", *java, "Frames", "3")), 3)
        self.assert_profiled("Frames.outer", "Frames.outer (Frames.java:11)", *java, "-Xbatch", "Frames")

    def test_null_checks_overflow_and_collections_are_no_errors(self):
        source = """
            public class Noise {
                static int depth(int n) { return depth(n + 1) + 1; }
                static int length(int[] array) { return array.length; }
                public static void main(String[] arguments) {
                    int caught = 0;
                    for (int i = 1; i <= 20000; i++)
                        try { length(i % 5000 == 0 ? null : new int[50]); }
                        catch (NullPointerException e) { caught++; }
                    try { depth(0); } catch (StackOverflowError e) { caught++; }
                    System.gc();
                    System.out.println(caught);
                }
            }
        """
        self.assert_quiet("javac", self.write("Noise.java", source))
        self.assertEqual(self.assert_quiet("java", "Noise"), "5\n")
        self.assertGreater(len(self.collections("--gc-stress=1000", "java", "Noise")), 5)


@needs("node")
class Node(ManagedTest):
    def build_scenario(self):
        headers = prefix_of("node") / "include/node"
        if not (headers / "node_api.h").exists():
            self.skipTest("Node's headers are not installed")
        self.build_library("fill.node", SCENARIO / "fill_napi.c", f"-I{headers}")
        shutil.copy(SCENARIO / "frames.js", self.folder)

    def test_frames(self):
        self.build_scenario()
        for arguments in ["frames.js", "1"], ["--no-concurrent-recompilation", "frames.js"]:
            with self.subTest(arguments):
                self.assert_scenario("frames.js", ["inner", "outer", "main"], "node", *arguments)
        self.assert_profiled("inner", "outer (frames.js:10)", "node", *arguments)

    def test_deoptimised_frame_and_collections(self):
        self.build_scenario()
        source = """\
            const native = require('./fill.node');
            function call(count) { return native.fill(count); }
            function dropped(count) {
              if (count > 16) %DeoptimizeNow();
              return call(count) + 1;
            }
            %PrepareFunctionForOptimization(dropped);
            dropped(1);
            %OptimizeFunctionOnNextCall(dropped);
            dropped(17);
        """
        node = ["node", "--allow-natives-syntax", self.write("with space.js", source)]
        log = self.vigil("-q", "--gc-trace=yes", "--gc-at=call_fill@2", "--gc-stress=5", *node).stderr
        self.assertRegex(log, r"call \(with space.js:2\)\n.*dropped \(with space.js:5\)\n.*space.js:10\)")
        self.assertRegex(log, r"GC #\d+: major, cause --gc-at=call_fill@2, .* in use [\d,]+ -> ")
        self.assertIn("--gc-stress is not available for Node.js", log)

    @needs("npm")
    def test_npm_is_clean(self):
        self.assertRegex(self.assert_quiet("node", shutil.which("npm"), "--version"), r"^\d+\.")


@needs("dotnet")
class Dotnet(ManagedTest):
    def build(self, source):
        """With the compiler alone: a project would need packages."""
        root = Path(shutil.which("dotnet")).resolve().parent
        compilers = sorted(root.glob("sdk/*/Roslyn/bincore/csc.dll"))
        if not compilers:
            self.skipTest("the .NET SDK is not installed")
        framework = max(root.glob("shared/Microsoft.NETCore.App/*"), key=lambda p: int(p.name.split(".")[0]))
        libraries = [
            f"-r:{framework}/System.{name}.dll" for name in ("Private.CoreLib", "Runtime", "Console")
        ]
        flags = ["-optimize", "-debug:portable", "-out:guest.dll"]
        self.run_command("dotnet", compilers[-1], *flags, *libraries, source, status=0)
        options = {
            "framework": {"name": "Microsoft.NETCore.App", "version": framework.name},
            "configProperties": {"System.Globalization.Invariant": True},
        }
        self.write("guest.runtimeconfig.json", json.dumps({"runtimeOptions": options}))

    def test_frames(self):
        self.build_library("libfill.so")
        self.build(SCENARIO / "Frames.cs")
        for calls in "1", "20000":
            with self.subTest(calls):
                functions = ["Frames.Inner", "Frames.Outer", "Frames.Main"]
                self.assert_scenario("Frames.cs", functions, "dotnet", "guest.dll", calls)
        self.assert_profiled("Frames.Inner", "Frames.Outer (Frames.cs:18)", "dotnet", "guest.dll")
        symbols = self.folder / "guest.pdb"
        symbols.write_bytes(symbols.read_bytes()[:150])
        self.assertRegex(
            self.vigil("-q", "dotnet", "guest.dll", "1").stderr, r"Frames.Outer \(in .*guest.dll"
        )

    def test_null_checks_and_collections_are_no_errors(self):
        source = """
            using System;
            static class Noise {
                static int Length(int[] array) => array.Length;
                static void Main() {
                    int caught = 0;
                    for (int i = 1; i <= 20000; i++)
                        try { Length(i % 5000 == 0 ? null : new int[50]); }
                        catch (NullReferenceException) { caught++; }
                    GC.Collect();
                    foreach (string name in Environment.GetEnvironmentVariables().Keys)
                        if (name.StartsWith("CORECLR") || name.StartsWith("-")) Console.WriteLine(name);
                    Console.WriteLine(caught + Environment.GetEnvironmentVariable("CORECLR_PROFILER"));
                }
            }
        """
        self.build(self.write("Noise.cs", source))
        self.assertEqual(self.assert_quiet("dotnet", "guest.dll"), "4\n")
        self.assertRegex(self.collections("dotnet", "guest.dll")[-1], "major, cause request, .* in use")


@needs("luajit")
class LuaJit(ManagedTest):
    def setUp(self):
        super().setUp()
        self.build_library("libfill.so")

    def test_frames(self):
        for calls in "1", "20000":
            with self.subTest(calls):
                command = ["luajit", SCENARIO / "frames.lua", calls]
                self.assert_scenario("frames.lua", ["inner", "outer", "main"], *command)
        self.assert_profiled("TRACE 1 frames.lua", "outer (frames.lua:12)", *command)

    def test_each_call_in_a_trace_has_its_own_frames(self):
        source = """\
            local ffi = require("ffi")
            ffi.cdef("int fill(int count);")
            local native, module = ffi.load("./libfill.so"), {}
            function module.first(count) return native.fill(count) + 1 end
            function second(count) return native.fill(count) + 1 end
            local function loop(...)
              for i = 1, 1000 do
                module.first(16 + math.floor(math.sin(i) / 2 + 0.5))
                second(16 + math.floor(i / 1000))
              end
            end
            local function resume() coroutine.wrap(function() pcall(loop, 1, 2) end)() end
            string.gsub("a", "a", resume)
        """
        result = self.vigil("-q", "--gc-trace=yes", "luajit", self.write("two.lua", source))
        frames = re.findall(r": (.*) \(two.lua:(\d+)\)", result.stderr.split("Address")[0])
        self.assertEqual([line for _, line in frames], ["5", "9", "12", "12", "13"], result.stderr)
        self.assertEqual([frames[0][0], frames[-1][0]], ["second", "(main chunk)"])
        self.assertIn("--gc-trace is not available for LuaJIT", result.stderr)
