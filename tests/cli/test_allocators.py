"""The real jemalloc, tcmalloc, mimalloc and libc++ are checked like the C library's allocator."""

from support import GUESTS, VigilTest

SOURCE = GUESTS / "allocator_use.cpp"
ACCESSES = ["InvalidRead", "UninitCondition", "InvalidWrite", "InvalidFree"]
EVERY_KIND = ACCESSES + ["MismatchedFree"] * 4 + ["Leak_DefinitelyLost"]


class Allocators(VigilTest):
    def link(self, *flags):
        if not (self.folder / "use.o").exists():
            self.run_command("g++", "-g", "-w", "-std=c++17", "-c", SOURCE, "-o", "use.o", status=0)
        self.run_command("g++", "use.o", "-o", "use", *flags, status=0)
        return self.folder / "use"

    def check(self, program, kinds=EVERY_KIND, **options):
        result = self.vigil("-q", "--leak-check=full", program, status=0, **options)
        self.assertEqual((result.stdout, result.stderr.count("==")), ("1\n", 0), result.stderr)
        self.assertEqual(self.error_kinds(program, "bugs", **options), kinds)

    def test_linked(self):
        for library in ("jemalloc", "tcmalloc", "mimalloc"):
            with self.subTest(library):
                self.check(self.link(f"-l{library}"))

    def test_preloaded(self):
        program = self.link()
        for library in ("jemalloc", "tcmalloc_minimal", "mimalloc"):
            with self.subTest(library):
                self.check(program, env={"LD_PRELOAD": f"lib{library}.so"})

    def test_static(self):
        self.check(self.link("-static", "-ljemalloc"))
        # The linker has given one address to free and to the deletes that take no size.
        kinds = ACCESSES + ["MismatchedFree", "Leak_DefinitelyLost"]
        self.check(self.link("-static", "-ltcmalloc_minimal"), kinds)

    def test_realloc_to_nothing_gives_its_native_result(self):
        source = "#include <stdlib.h>\nint main(void) { return !realloc(malloc(4), 0); }"
        for compiler, flags in (
            ("gcc", []),
            ("gcc", ["-lmimalloc"]),
            ("musl-gcc", []),
            ("musl-gcc", ["-static"]),
        ):
            program = self.compile(source, *flags, compiler=compiler)
            self.vigil(program, status=self.run_command(program).returncode)

    def test_libcxx(self):
        self.check(self.compile(SOURCE, "-std=c++17", "-stdlib=libc++", compiler="clang++"))
