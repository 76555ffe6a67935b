"""What the string replacements and the system-call checks print."""

import re
import signal

from support import CASES, VigilTest


class StringFunctions(VigilTest):
    def test_musl_and_static_programs_get_native_results(self):
        for compiler, flags in ("musl-gcc", ()), ("musl-gcc", ("-static",)), ("gcc", ("-static",)):
            for case in "string_results.c", "static_string_functions.c":
                with self.subTest(compiler=compiler, flags=flags, case=case):
                    stand_in = ["-Drawmemchr=strchr"] if compiler == "musl-gcc" else []
                    options = ["-O1", "-fno-builtin", *stand_in, *flags]
                    program = self.compile(CASES / "clean" / case, *options, compiler=compiler)
                    result = self.vigil("-q", program, status=0)
                    self.assertEqual(result.stdout, self.run_command(program).stdout)
                    self.assertNotIn(" at 0x", result.stderr)

    def test_nameless_versions_for_older_processors_are_silent(self):
        source = CASES / "clean/stripped_static_copies.c"
        program = self.compile(source, "-O1", "-fno-builtin", "-static", "-s")
        for lacks in ("", ",-Fast_Unaligned_Load", ",-Fast_Unaligned_Load,-SSSE3,-SSE4_1,-SSE4_2"):
            tunables = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-AVX512VL" + lacks}
            self.assertEqual(self.error_kinds(program, env=tunables), [], lacks)

    def test_case_follows_the_threads_locale(self):
        # In this locale the byte 0xe9 is the lower case of 0xc9, and `I` has no other case.
        charmap = "".join(f"<U{byte:04X}> \\x{byte:02x}\n" for byte in range(256))
        self.write("bytes", f"<code_set_name> ISO-8859-1\nCHARMAP\n{charmap}END CHARMAP\n")
        self.write(
            "source",
            """\
            LC_CTYPE
            upper <U0041>..<U005A>;<U00C9>
            lower <U0061>..<U007A>;<U00E9>
            toupper (<U0061>,<U0041>);(<U00E9>,<U00C9>)
            tolower (<U0041>,<U0061>);(<U00C9>,<U00E9>)
            END LC_CTYPE
            """,
        )
        self.run_command("localedef", "-c", "-f", "./bytes", "-i", "./source", "./odd")
        source = r"""
            #include <locale.h>
            #include <stdio.h>
            #include <strings.h>
            static void show(void) { printf("%d%d ", !strcasecmp("A\xc9", "a\xe9"), !strcasecmp("I", "i")); }
            int main(void) {
                locale_t odd = newlocale(LC_CTYPE_MASK, "odd", NULL);
                show();
                printf("%d ", !strncasecmp_l("\xc9", "\xe9", 1, odd));
                uselocale(odd);
                show();
            }
            """
        for flags in (), ("-static",):
            program = self.compile(source, "-fno-builtin", *flags)
            result = self.vigil("-q", program, env={"LOCPATH": str(self.folder)})
            self.assertEqual((result.stdout, result.stderr), ("01 1 10 ", ""))

    def test_a_wild_pointer_is_reported_before_it_kills(self):
        program = self.compile(
            """
            #include <stdlib.h>
            #include <string.h>
            int main(int count, char **words) {
                char *wild = (char *)strtoul(words[2], NULL, 0);
                return *words[1] == 'r' ? strcmp(wild, "text") : !memset(wild, 0, 1);
            }
            """,
            "-fno-builtin",
        )
        for access in "read", "write":
            for address in "0x8", "0x200000000000", "0xdeadbeefdeadbeef", "0xffffffffffffffff":
                result = self.vigil("-q", program, access, address, status=-signal.SIGSEGV)
                self.assertEqual(re.findall(r"Invalid \w+", result.stderr), [f"Invalid {access}"])
                self.assertIn(f"Address {address} is not stack'd", result.stderr)


class SystemCalls(VigilTest):
    def test_parameters_have_valgrinds_names(self):
        result = self.vigil("-q", self.compile(CASES / "bugs/syscall_structures.c"))
        self.assertEqual(
            re.findall(r"Syscall param (\S+)", result.stderr),
            [
                "writev(vector[1])",
                "sendmsg(msg.msg_iov[1])",
                "write(buf)",
                "access(pathname)",
                "fstatat(buf)" if "fstatat" in result.stderr else "fstat(buf)",
                "ioctl(FIONBIO)",
                "fcntl(arg)",
                *(f"fcntl(lock->l_{field})" for field in ("type", "whence", "start", "len")),
                "epoll_ctl(event)",
                "execve(argv[i])",
                "socketcall.bind(my_addr.sin_addr)",
                "poll(ufds.events)",
            ],
        )

    def test_an_older_suppression_covers_every_element_of_a_vector(self):
        self.write("old.supp", "{\nold\nMemcheck:Param\nwritev(vector[...])\n...\nfun:main\n}\n")
        program = self.compile(CASES / "bugs/syscall_structures.c")
        calls = re.findall(
            r"Syscall param (\w+)", self.vigil("-q", "--suppressions=old.supp", program).stderr
        )
        self.assertEqual(calls[:2], ["sendmsg", "write"])

    def test_an_unknown_call_runs_with_one_note(self):
        program = self.compile(
            """
            #include <errno.h>
            #include <unistd.h>
            int main(void) { return syscall(400) != -1 || syscall(400) != -1 || errno != ENOSYS; }
            """
        )
        self.assertEqual(self.vigil(program, status=0).stderr.count("system call 400"), 1)
