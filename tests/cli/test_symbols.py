"""Names and lines from each form of debug information."""

import functools
import http.server
import lzma
import random
import re
import threading

from support import VigilTest

SOURCE = """#include <stdlib.h>
#include <unistd.h>
static inline __attribute__((always_inline)) int peek(volatile int *p) { return p[1]; }
__attribute__((noinline)) int caller(int *p) { return peek(p) + 1; }
int main(void) { int before = dup(0); caller(malloc(4)); return dup(0) - before - 1; }
"""
WHOLE = [("peek", "3"), ("caller", "4"), ("main", "5")]


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class SymbolTest(VigilTest):
    def frames(self, *arguments, **options):
        """The first error's stack. The guest fails if reading it left a descriptor open."""
        stack = self.xml_report(*arguments, status=0, **options).find("error/stack")
        return [(frame.findtext("fn"), frame.findtext("line")) for frame in stack]

    def split_off(self, program, debug_file):
        (self.folder / debug_file).parent.mkdir(parents=True, exist_ok=True)
        self.run_command("objcopy", "--only-keep-debug", program, debug_file, status=0)
        self.run_command("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program, status=0)


class Forms(SymbolTest):
    def test_compilers_and_formats(self):
        for compiler in "gcc", "clang":
            for flags in "-gdwarf-4", "-gdwarf-5 -O1", "-gz", "-gsplit-dwarf", "-gsplit-dwarf -gdwarf-4":
                with self.subTest(compiler=compiler, flags=flags):
                    program = self.compile(SOURCE, *flags.split(), compiler=compiler)
                    self.assertEqual(self.frames(program), WHOLE)

    def test_without_inlined_frames(self):
        self.assertEqual(
            self.frames("--read-inline-info=no", self.compile(SOURCE)), [("caller", "3"), WHOLE[2]]
        )

    def test_a_file_is_named_as_its_compiler_named_it(self):
        self.write("sub/guest.c", SOURCE)
        for compiler, name in ("gcc", "guest.c"), ("clang", "sub/guest.c"):
            self.run_command(compiler, "-g", "-w", "sub/guest.c", status=0)
            frame = self.xml_report("./a.out").find("error/stack/frame")
            self.assertEqual(frame.findtext("file"), name)
            self.assertEqual(f"{frame.findtext('dir')}/{name}", f"{self.folder}/sub/guest.c")

    def test_a_separate_file(self):
        for identity in "-Wl,--build-id", "-Wl,--build-id=none":
            program = self.compile(SOURCE, identity)
            self.split_off(program, ".debug/guest.debug")
            self.assertEqual(self.frames(program), WHOLE)
            self.compile("\n" + SOURCE, identity, name="other.c").rename(self.folder / ".debug/guest.debug")
            self.assertEqual(self.frames(program)[0], (None, None))

    def test_names_in_a_compressed_section(self):
        program = self.compile(SOURCE)
        self.run_command("objcopy", "--only-keep-debug", program, "names", status=0)
        self.run_command("strip", "--strip-debug", "names", status=0)
        whole = lzma.compress((self.folder / "names").read_bytes())
        for section, name in (whole, "caller"), (whole[:-100], None):
            self.write("names.xz", section)
            self.run_command(
                "objcopy", "-S", "--add-section=.gnu_debugdata=names.xz", program, "small", status=0
            )
            self.assertEqual(self.frames("./small")[0], (name, None))

    def test_an_extra_path(self):
        program = self.compile(SOURCE)
        self.split_off(program, f"extra{program}.debug")
        self.assertEqual(self.frames(f"--extra-debuginfo-path={self.folder}/extra", program), WHOLE)

    def test_debuginfod(self):
        program = self.compile(SOURCE, "-Wl,--build-id=0x" + "ab" * 20)
        self.split_off(program, f"served/buildid/{'ab' * 20}/debuginfo")
        handler = functools.partial(QuietHandler, directory=self.folder / "served")
        server = http.server.HTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        env = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
            "DEBUGINFOD_CACHE_PATH": str(self.folder / "cache"),
            "no_proxy": "127.0.0.1",
        }
        self.assertEqual(self.frames("--enable-debuginfod=no", program, env=env)[0], (None, None))
        self.assertEqual(self.frames(program, env=env), WHOLE)

    def test_damage_costs_lines_only(self):
        program = self.compile(SOURCE)
        image = program.read_bytes()
        listing = self.run_command("readelf", "-SW", program, status=0).stdout
        generator = random.Random(1)
        for name, offset, size in re.findall(r"(\.debug_\w+) +PROGBITS +\w+ (\w+) (\w+)", listing) * 2:
            damaged = bytearray(image)
            for _ in range(8):
                damaged[int(offset, 16) + generator.randrange(int(size, 16))] = generator.randrange(256)
            program.write_bytes(damaged)
            with self.subTest(name):
                self.assertEqual([function for function, _ in self.frames(program)[-2:]], ["caller", "main"])


class Names(SymbolTest):
    def test_demangling(self):
        source = "namespace n { int f(int *p) { return p[1]; } }\nint main() { n::f(new int); }"
        program = self.compile(source, name="guest.cpp")
        self.assertEqual(self.frames(program)[0], ("n::f(int*)", "1"))
        self.assertEqual(self.frames("--demangle=no", program)[0], ("_ZN1n1fEPi", "1"))

    def test_the_shortest_alias_is_shown(self):
        aliases = "".join(
            f'int {name}(int *) __attribute__((alias("caller")));' for name in ("zz", "yy", "aaa")
        )
        self.assertEqual(self.frames(self.compile(SOURCE + aliases))[1], ("yy", "4"))

    def test_a_plugin_that_is_unloaded_and_overwritten(self):
        for name in "first", "second":
            source = (
                f"void *malloc(); void *{name}(void) {{ return malloc(8); }} void run(void) {{ {name}(); }}"
            )
            self.compile(source, "-shared", "-fPIC", name=f"{name}.c")
        program = self.compile(
            """
            #include <dlfcn.h>
            #include <stdlib.h>
            void use(const char *copy)
            {
                system(copy);
                void *plugin = dlopen("./plugin.so", RTLD_NOW);
                ((void (*)(void))dlsym(plugin, "run"))();
                dlclose(plugin);
            }
            int main(void) { use("cp first plugin.so"); use("cp second plugin.so"); system(":>plugin.so"); }
            """
        )
        leaks = self.xml_report(program, status=0).findall("error/stack/frame[2]")
        self.assertCountEqual([frame.findtext("file") for frame in leaks], ["first.c", "second.c"])

    def test_variables(self):
        source = """#include <stdlib.h>
            struct { int id; char name[4][6]; } table[3];
            int main(void) { long local; free(&table[2].name[1][3]); free((char *)&local + 2); return 0; }
        """
        for compiler in "gcc", "clang":
            log = self.vigil("--read-var-info=yes", self.compile(source, compiler=compiler)).stderr
            self.assertRegex(log, r"0 bytes inside table\[2\].name\[1\]\[3\],\n.* declared at guest.c:2")
            self.assertRegex(log, r'2 bytes inside local var "local"\n.* declared at guest.c:3, in frame #1')
