"""Memcheck's allocator: the functions it replaces, its options, and other people's allocators."""

import re

from support import VigilTest

OVERRUN = """
    #include <stdlib.h>
    int main(void) {
        volatile char *block = malloc(10);
        char past = block[10];
        free((void *)block);
        return past & 0;
    }
"""

USE_AFTER_FREE = """
    #include <stdlib.h>
    void *make(void) { return malloc(8); }
    void drop(void *block) { free(block); }
    int main(void) {
        volatile char *block = make();
        drop((void *)block);
        *block = 1;
    }
"""

BUMP_ALLOCATOR = """
    #include <stddef.h>
    static char pool[1 << 20] __attribute__((aligned(16))), *next = pool;
    void *PREFIXED(malloc)(size_t size) { return (next += size + 15 & -16) - (size + 15 & -16); }
    void PREFIXED(free)(void *block) {}
"""


class Functions(VigilTest):
    def test_misuse_of_each_function_has_its_kind(self):
        cases = {
            "free(realloc(malloc(1), 0))": ["ReallocSizeZero"],
            "free(realloc(new char, 2))": ["MismatchedFree"],
            "realloc(&argc, 2)": ["InvalidFree"],
            "free(memalign(24, 8))": ["InvalidAlignment"],
            "free(memalign(32, 0))": ["InvalidSize"],
            "posix_memalign(&block, 4, 8)": ["InvalidAlignment"],
            "posix_memalign((void **)((char *)(block = malloc(8)) + 8), 8, 1 << 30); exit(0)": [
                "InvalidWrite"
            ],
            "operator delete(operator new(8), 9)": ["MismatchedAllocateDeallocateSize"],
            "operator delete[](operator new[](8, align_val_t(64)))": [
                "MismatchedAllocateDeallocateAlignment"
            ],
            "operator new(-8, align_val_t(64), nothrow)": ["FishyValue"],
            "size_t unset; free(malloc(unset & 1))": ["UninitCondition"],
            "free(valloc(1)); free(pvalloc(1)); free(reallocarray(0, 2, 3)); free(calloc(0, 0))": [],
        }
        branches = "".join(f"case {i}: {{ {code}; break; }}\n" for i, code in enumerate(cases))
        program = self.compile(
            "#include <cstdlib>\n#include <malloc.h>\n#include <new>\nusing namespace std;\nvoid *block;\n"
            f"int main(int argc, char **argv) {{ switch (atoi(argv[1])) {{ {branches} }} }}",
            "-std=c++17",
            "-fno-builtin",
            name="guest.cpp",
        )
        for index, (code, kinds) in enumerate(cases.items()):
            with self.subTest(code):
                self.assertEqual(self.error_kinds("--show-leak-kinds=none", program, index), kinds)

    def test_mallinfo_and_usable_size_tell_of_live_blocks(self):
        program = self.compile(
            """
            #include <malloc.h>
            int main(void) {
                size_t before = mallinfo2().uordblks;
                void *block = malloc(1001);
                return mallinfo2().uordblks - before != 1001 || malloc_usable_size(block) != 1001;
            }
            """
        )
        self.assertEqual(self.vigil("-q", program, status=0).stderr, "")

    def test_addresses_are_described(self):
        program = self.compile(
            """
            #include <stdlib.h>
            #include <sys/mman.h>
            int table[4];
            int main(void) {
                int local;
                free(&local);
                free(table + 1);
                free(mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
                free((void *)64);
                free(main);
            }
            """
        )
        log = self.vigil("-q", program).stderr
        for words in (
            "is on thread 1's stack",
            "in frame #1, created by main (guest.c:5)",
            'is 4 bytes inside data symbol "table"',
            "is in a r-- anonymous segment",
            "0x40 is not stack'd, malloc'd or (recently) free'd",
            f"is in the Text segment of {program}",
        ):
            self.assertIn(words, log)
        log = self.vigil("-q", "--read-var-info=yes", program).stderr
        self.assertIn('is 0 bytes inside local var "local"', log)
        self.assertIn("is 0 bytes inside table[1],", log)

    def test_faults_are_reported_once(self):
        program = self.compile(
            """
            #include <stdlib.h>
            #include <string.h>
            int main(int argc, char **argv) {
                long wild = strtoul(argv[2], 0, 16);
                switch (*argv[1]) {
                case 'r': return *(short *)wild;
                case 'w': return *(long *)wild = 1;
                case 's': return strlen((char *)wild);
                case 'j': return ((int (*)(void))wild)();
                }
            }
            """
        )
        headlines = {
            "r": "Invalid read of size 2",
            "w": "Invalid write of size 8",
            "s": "Invalid read of size 1",
            "j": "Jump to the invalid address",
        }
        for action, headline in headlines.items():
            for address in ("0x10", "0x7f0000001000", "0xdeadbeefdeadbeef"):
                with self.subTest(action=action, address=address):
                    log = self.vigil(program, action, address, status=-11).stderr
                    self.assertIn(headline, log)
                    self.assertIn(f"Address {address} is not stack'd", log)
                    self.assertIn("ERROR SUMMARY: 1 errors", log)


class Options(VigilTest):
    def test_fills_and_alignment(self):
        program = self.compile(
            """
            #include <stdio.h>
            #include <stdlib.h>
            int main(void) {
                unsigned char *block = malloc(40), *zeroed = calloc(1, 40), fresh = block[39];
                free(block);
                printf("%x %x %x %d", fresh, block[39], zeroed[39], (int)((size_t)zeroed % 256));
            }
            """
        )
        result = self.vigil("--malloc-fill=a5", "--free-fill=5a", "--alignment=256", program)
        self.assertEqual(result.stdout, "a5 5a 0 0")

    def test_a_wider_red_zone_catches_a_wider_overrun(self):
        program = self.compile(
            """
            #include <stdlib.h>
            char *blocks[50];
            int main(void) {
                for (int i = 0; i < 50; i++)
                    blocks[i] = malloc(64);
                blocks[0][200] = 1;
            }
            """
        )
        self.assertIn("136 bytes after a block", self.vigil("--redzone-size=200", program).stderr)

    def test_kept_stacks(self):
        program = self.compile(USE_AFTER_FREE)
        shown = {
            "alloc-and-free": ["drop", "make"],
            "alloc-then-free": ["drop"],
            "free": ["drop"],
            "alloc": ["make"],
            "none": [],
        }
        for value, functions in shown.items():
            with self.subTest(value):
                log = self.vigil("-q", f"--keep-stacktraces={value}", program).stderr
                self.assertEqual(re.findall(r": (make|drop) ", log), functions)

    def test_ignored_ranges(self):
        program = self.compile(USE_AFTER_FREE)
        address = re.search(r"Address (0x\w+)", self.vigil("-q", program).stderr)[1]
        self.assertEqual(self.error_kinds(f"--ignore-ranges={address}-{address}", program), [])

    def test_only_addresses_are_checked_without_undefined_values(self):
        program = self.compile(
            """
            #include <stdlib.h>
            int main(void) {
                int *block = malloc(4);
                if (*block == 7)
                    return 1;
                block[1] = 0;
                free(block);
            }
            """
        )
        self.assertEqual(self.error_kinds(program), ["UninitCondition", "InvalidWrite"])
        self.assertEqual(self.error_kinds("--undef-value-errors=no", program), ["InvalidWrite"])

    def test_execution_trees(self):
        program = self.compile("#include <stdlib.h>\nint main(void) { free(malloc(5)); malloc(70); }")
        self.vigil(
            "--xtree-memory=full", "--xtree-memory-file=m", "--xtree-leak=yes", "--xtree-leak-file=l", program
        )
        self.assertIn("totals: 70 1 75 2 5 1\n", (self.folder / "m").read_text())
        self.assertRegex((self.folder / "l").read_text(), r"fn=main\n(.*\n){3}2 70 1 0 ")


class OtherAllocators(VigilTest):
    def library(self, prefix, extra=""):
        source = f"#define PREFIXED(name) {prefix}##name\n" if prefix else "#define PREFIXED(name) name\n"
        flags = ("-shared", "-fPIC", "-Wl,-soname,libbump.so")
        return self.compile(source + BUMP_ALLOCATOR + extra, *flags, name="libbump.so.c")

    def test_a_preloaded_malloc_is_checked_unless_told_not_to(self):
        program, env = self.compile(OVERRUN), {"LD_PRELOAD": str(self.library(""))}
        self.assertEqual(self.error_kinds(program, env=env), ["InvalidRead"])
        self.assertEqual(
            self.error_kinds("--soname-synonyms=somalloc=*bump*", program, env=env), ["InvalidRead"]
        )
        self.assertEqual(
            self.error_kinds("--soname-synonyms=somalloc=nouserintercepts", program, env=env), []
        )

    def test_a_prefix_counts_only_in_an_allocator_library(self):
        source = "void *je_malloc(unsigned long), je_free(void *);\n" + OVERRUN.replace(
            "malloc(", "je_malloc("
        ).replace("free(", "je_free(")
        for marker, kinds in (("void je_mallctl(void) {}", ["InvalidRead"]), ("", [])):
            program = self.compile(source, self.library("je_", marker), f"-Wl,-rpath,{self.folder}")
            self.assertEqual(self.error_kinds(program), kinds)

    def test_static_programs(self):
        for flags in (["-static"], ["-static-pie"]):
            self.assertEqual(self.error_kinds(self.compile(OVERRUN, *flags)), ["InvalidRead"])

    def test_a_blind_run_says_so(self):
        log = self.vigil(self.compile(OVERRUN, "-static", "-s")).stderr
        self.assertEqual(log.count("its heap was not checked"), 1)
        self.assertNotIn("no leaks are possible", log)
