"""Reading, matching and generating suppressions."""

import re

from support import VigilTest

PROGRAM = """
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    volatile int sink;
    static inline __attribute__((always_inline)) void peek(int *p) { sink = p[1]; }
    void inner(int *p) { peek(p); }
    void outer(int *p) { inner(p); }
    int main(void)
    {
        int *p = malloc(4);
        char copy[1];
        outer(p);
        write(-1, p, 4);
        memcpy(copy, (char *)p + 4, 1);
        p = 0;
        return 0;
    }
"""
ALL = ["InvalidRead", "SyscallParam", "InvalidRead", "Leak_DefinitelyLost"]


def entry(*lines, name="known"):
    return "{\n" + "".join(f"   {line}\n" for line in (name, *lines)) + "}\n"


class Matching(VigilTest):
    def setUp(self):
        super().setUp()
        self.program = self.compile(PROGRAM, "-fno-builtin")

    def kinds_left(self, content):
        return self.error_kinds(f"--suppressions={self.write('known.supp', content)}", self.program)

    def test_each_form_hides_its_error_and_no_other(self):
        for hidden, *lines in [
            (0, "Memcheck:Addr4", "fun:peek", "fun:inner", "fun:outer", "fun:main", "fun:(below main)"),
            (0, "Helgrind,Memcheck:Addr4", "...", "fun:ou?er", "..."),
            (0, "Memcheck:Addr4", "fun:UnknownInlinedFun", "obj:*/guest", "src:guest.c:8"),
            (0, "Memcheck:Addr4", "...", "fun:*nn?r"),
            (0, "Memcheck:Addr4", "...", "fun:*ute*"),
            (0, "Memcheck:Addr4", "src:*est.c"),
            (None, "Memcheck:Addr4", "...", "fun:nner"),
            (None, "Memcheck:Addr4", "fun:inner"),
            (None, "Memcheck:Addr4", "src:guest.c:7"),
            (None, "Memcheck:Addr8", "fun:*"),
            (None, "Helgrind:Race", "fun:*"),
            (1, "Memcheck:Param", "write(buf)", "...", "fun:main"),
            (None, "Memcheck:Param", "read(buf)", "...", "fun:main"),
            (2, "Memcheck:Addr1", "fun:memmove", "fun:main"),
            (2, "Memcheck:Addr1", "fun:memcpy@@GLIBC_2.14"),
            (2, "Memcheck:Addr1", "fun:__memmove_avx_unaligned_erms"),
            (3, "Memcheck:Leak", "obj:/usr/local/lib/valgrind/vgpreload_memcheck-amd64-linux.so", "fun:main"),
            (3, "Memcheck:Leak", "match-leak-kinds: possible,definite", "src:vg_replace_malloc.c:381"),
            (None, "Memcheck:Leak", "match-leak-kinds: reachable", "fun:malloc"),
        ]:
            with self.subTest(lines):
                self.assertEqual(
                    self.kinds_left(entry(*lines)), [k for i, k in enumerate(ALL) if i != hidden]
                )

    def test_files_as_editors_save_them(self):
        text = "# café\n\n" + entry("Memcheck:Addr4 ", "\t# why", "", "fun:peek\t")
        for content in text.replace("\n", "\r\n").encode("utf-8-sig"), text.rstrip().encode("utf-16"):
            self.assertEqual(self.kinds_left(content), ALL[1:])

    def test_one_among_ten_thousand(self):
        others = [entry("Memcheck:Addr4", "fun:peek", f"fun:inner{i}*") for i in range(10000)]
        others.insert(5000, entry("Memcheck:Addr4", "fun:peek", "fun:inn*"))
        self.assertEqual(self.kinds_left("".join(others)), ALL[1:])

    def test_generated_ones_hide_everything_and_are_listed(self):
        log = self.vigil("--gen-suppressions=all", "--leak-check=full", self.program).stderr
        self.write("made.supp", "".join(re.findall(r"^\{\n.*?^\}\n", log, re.M | re.S)))
        log = self.vigil("--suppressions=made.supp", "--leak-check=full", "-s", self.program).stderr
        self.assertIn("0 errors from 0 contexts (suppressed: 4 from 4)", log)
        self.assertIn("used_suppression:      1 <insert_a_suppression_name_here> made.supp:2\n", log)
        self.assertIn("suppressed: 4 bytes in 1 blocks\n", log)

    def test_asking_before_each(self):
        log = self.vigil("-q", "--gen-suppressions=yes", self.program, input="n\ny\nc\n").stderr
        self.assertEqual(re.findall(r"Memcheck:\w+", log), ["Memcheck:Param"])

    def test_stacks_that_differ_under_valgrind(self):
        self.program = self.compile(
            """
            #include <pthread.h>
            #include <stdlib.h>
            void *work(void *p) { p = realloc(p, 4); p = 0; return p; }
            int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); return pthread_join(t, 0); }
            """
        )
        lines = "fun:malloc", "fun:realloc", "fun:work", "obj:*/libc.so*", "obj:*/libc.so*"
        self.assertEqual(self.kinds_left(entry("Memcheck:Leak", "fun:malloc", "fun:work")), [ALL[3]])
        self.assertEqual(self.kinds_left(entry("Memcheck:Leak", *lines)), [])

    def test_a_suppressed_error_does_not_hide_one_from_another_caller(self):
        self.program = self.compile(
            """
            #include <stdlib.h>
            int deep(int *p, int n) { return n ? deep(p, n - 1) : p[1]; }
            int known(int *p) { return deep(p, 5); }
            int main(void) { int *p = malloc(4); known(p); deep(p, 5); free(p); return 0; }
            """
        )
        self.assertEqual(self.kinds_left(entry("Memcheck:Addr4", "...", "fun:known")), ["InvalidRead"])


class Malformed(VigilTest):
    def test_file_line_and_cause(self):
        for content, line, cause in [
            ("\nMemcheck:Leak\n", 2, "expected '{'"),
            ("{\n name\n Memcheck:Leak\n fun:f\n", 4, "ends before"),
            ("{\n Memcheck:Leak\n fun:f\n}\n", 3, "expected a name"),
            (entry("Memcheck:Leek", "fun:f"), 3, "'Leek'"),
            (entry("Memcheck:Param", "fun:f"), 4, "names the parameter"),
            (entry("Memcheck:Leak", "match-leak-kinds: some", "fun:f"), 4, "match-leak-kinds"),
            (entry("Memcheck:Cond", "fun:f", "func:g"), 5, "'func:g'"),
            (entry("Memcheck:Cond", "..."), 5, "at least one"),
        ]:
            with self.subTest(cause):
                self.write("bad.supp", content)
                result = self.vigil("--suppressions=bad.supp", "/bin/true")
                self.assert_refused(result, 1, f"bad.supp:{line}:", cause)

    def test_unreadable_files(self):
        for path, cause in ("absent.supp", "No such file"), (".", "directory"), ("/bin/true", "not text"):
            self.assert_refused(self.vigil(f"--suppressions={path}", "/bin/true"), 1, path, cause)
