"""The leak check, and the client requests about memory and custom allocators."""

import re
import textwrap

from support import VigilTest


class Leaks(VigilTest):
    def guest(self, body, top=""):
        """Build a program in which `body` runs in a function of its own, so that main keeps no pointer."""
        return self.compile(
            "#include <stdio.h>\n#include <stdlib.h>\n#include <valgrind/memcheck.h>\n"
            f"{textwrap.dedent(top)}\nstatic void body() {{ {textwrap.dedent(body)} }}\n"
            'int main() { body(); getenv("HOME"); }',
            name="guest.cpp",
        )

    def records(self, *arguments):
        log = self.vigil("-q", "--leak-check=full", *arguments).stderr
        return re.findall(r"== (.*) in (?:new )?loss record", log)

    def test_heuristics(self):
        program = self.guest(
            """
            base = new Both;
            array = new Left[3];
            *prefixed++ = 16;
            text[0] = text[1] = 5;
            text += 3;
            """,
            """
            struct Left { virtual ~Left() {} };
            struct Right { virtual ~Right() {} long field; };
            struct Both : Left, Right {};
            Right *base;
            Left *array;
            long *prefixed = (long *)malloc(24), *text = (long *)malloc(30);
            """,
        )
        log = self.vigil(program).stderr
        found = re.findall(r"(\w+) *: (\d+) bytes in 1 blocks", log)
        self.assertEqual(
            found,
            [("stdstring", "30"), ("length64", "24"), ("newarray", "32"), ("multipleinheritance", "24")],
        )
        self.assertIn(
            "possibly lost: 110 bytes in 4", self.vigil("--leak-check-heuristics=none", program).stderr
        )

    def test_a_long_cycle_has_one_leader(self):
        program = self.guest(
            """
            void **first = (void **)malloc(8), **last = first;
            for (int i = 0; i < 1000000; i++)
                last = (void **)(*last = malloc(8));
            *last = first;
            """
        )
        self.assertEqual(
            self.records(program),
            ["8,000,008 (8 direct, 8,000,000 indirect) bytes in 1 blocks are definitely lost"],
        )

    def test_resolution_merges_records(self):
        program = self.guest("lose(); lose();", "void lose() { malloc(5); }")
        self.assertEqual(self.records(program), ["5 bytes in 1 blocks are definitely lost"] * 2)
        self.assertEqual(
            self.records("--leak-resolution=low", program), ["10 bytes in 2 blocks are definitely lost"]
        )

    def test_freeres_empties_the_libraries(self):
        program = self.guest('puts("buffered"); delete new int;')
        self.assertIn("All heap blocks were freed", self.vigil(program).stderr)
        for option in ("--run-libc-freeres=no", "--run-cxx-freeres=no"):
            self.assertRegex(self.vigil(option, program).stderr, r"still reachable: [\d,]+ bytes in 1 blocks")

    def test_checks_on_request_show_differences(self):
        program = self.guest(
            """
            unsigned long lost, dubious, reachable, suppressed;
            for (int round = 0; round < 3; round++) {
                lose(round < 2 ? 10 : 0);
                VALGRIND_DO_ADDED_LEAK_CHECK;
            }
            VALGRIND_COUNT_LEAKS(lost, dubious, reachable, suppressed);
            printf("%lu %lu", lost, dubious);
            """,
            """
            void lose(int size) {
                if (size)
                    malloc(size);
                asm volatile("xor %%eax, %%eax" ::: "rax");
            }
            """,
        )
        result = self.vigil("-q", program)
        self.assertEqual(result.stdout, "20 0")
        self.assertEqual(
            re.findall(r"== (.*) blocks are definitely lost in (new )?", result.stderr),
            [("10 (+10) bytes in 1 (+1)", "new "), ("20 (+10) bytes in 2 (+1)", "")],
        )

    def test_blocks_of_a_custom_allocator(self):
        program = self.guest(
            """
            char *super = (char *)malloc(1000);
            VALGRIND_MAKE_MEM_NOACCESS(super, 1000);
            VALGRIND_MALLOCLIKE_BLOCK(kept = super + 100, 10, 8, 0);
            VALGRIND_RESIZEINPLACE_BLOCK(kept, 10, 20, 8);
            kept[19] = 1;
            VALGRIND_MALLOCLIKE_BLOCK(super + 200, 30, 8, 1);
            VALGRIND_MALLOCLIKE_BLOCK(area + 16, 16, 0, 1);
            *(void **)(area + 16) = malloc(40);
            """,
            "char *kept; alignas(16) char area[100];",
        )
        self.assertEqual(
            self.records(program),
            [
                "30 bytes in 1 blocks are definitely lost",
                "56 (16 direct, 40 indirect) bytes in 1 blocks are definitely lost",
            ],
        )

    def test_pools(self):
        program = self.guest(
            """
            char bits;
            #define SHOW(offset) printf("%d", VALGRIND_GET_VBITS(area + offset, &bits, 1) == 1)
            VALGRIND_MAKE_MEM_NOACCESS(area, sizeof area);
            VALGRIND_CREATE_MEMPOOL_EXT(&first, 0, 0, VALGRIND_MEMPOOL_METAPOOL | VALGRIND_MEMPOOL_AUTO_FREE);
            for (int at = 0; at < 300; at += 100)
                VALGRIND_MEMPOOL_ALLOC(&first, area + at, 50);
            VALGRIND_MALLOCLIKE_BLOCK(area + 210, 5, 0, 0);
            VALGRIND_MOVE_MEMPOOL(&first, &second);
            printf("%d%d ", VALGRIND_MEMPOOL_EXISTS(&first), VALGRIND_MEMPOOL_EXISTS(&second));
            VALGRIND_MEMPOOL_TRIM(&second, area, 120);
            SHOW(49); SHOW(119); SHOW(120); SHOW(210);
            VALGRIND_MEMPOOL_CHANGE(&second, area, area + 10, 40);
            VALGRIND_MEMPOOL_FREE(&second, area + 10);
            VALGRIND_DESTROY_MEMPOOL(&second);
            SHOW(100);
            VALGRIND_MEMPOOL_FREE(&second, area);
            """,
            "char area[300], first, second;",
        )
        self.assertEqual(self.vigil(program).stdout, "01 11000")
        self.assertEqual(self.error_kinds(program), ["InvalidMemPool"])

    def test_named_and_silenced_ranges(self):
        program = self.guest(
            """
            VALGRIND_MAKE_MEM_NOACCESS(area, 8);
            int handle = VALGRIND_CREATE_BLOCK(area, 8, "ring buffer");
            VALGRIND_DISABLE_ADDR_ERROR_REPORTING_IN_RANGE(area, 8);
            area[1] = 1;
            VALGRIND_ENABLE_ADDR_ERROR_REPORTING_IN_RANGE(area + 2, 2);
            area[2] = 1;
            area[4] = 1;
            printf("%d", (int)VALGRIND_DISCARD(handle));
            printf("%d", (int)VALGRIND_DISCARD(handle));
            area[3] = 1;
            """,
            "char area[8];",
        )
        result = self.vigil("-q", program)
        self.assertEqual(result.stdout, "01")
        self.assertEqual(
            re.findall(r"Address 0x\w+ is (.*)", result.stderr),
            ["2 bytes inside a ring buffer of size 8 client-defined", '3 bytes inside data symbol "area"'],
        )

    def test_every_pattern_of_undefined_bits_survives(self):
        program = self.guest(
            """
            unsigned char *block = (unsigned char *)malloc(256), in[256], out[256];
            for (int i = 0; i < 256; i++)
                in[i] = i;
            VALGRIND_SET_VBITS(block, in, 256);
            block = (unsigned char *)realloc(block, 300);
            int status = VALGRIND_GET_VBITS(block, out, 256);
            free(block);
            printf("%d %d ", status, __builtin_memcmp(in, out, 256));
            printf("%d", VALGRIND_GET_VBITS(block + 0x96, out, 1));
            """
        )
        self.assertEqual(self.vigil("-q", "--error-exitcode=1", program, status=0).stdout, "1 0 3")
