"""Where options come from, how bad ones are refused, and the listings made from their table."""

import re

from support import BUILD, ROOT, VIGIL, VigilTest

LEAK = "#include <stdlib.h>\nint main(void) { malloc(7); return !malloc(0); }"


class Sources(VigilTest):
    def test_later_sources_win(self):
        program = self.compile(LEAK)
        self.write("home/.valgrindrc", "--leak-check=full --error-exitcode=11\n")
        self.vigil(program, status=11)
        variable = {"VALGRIND_OPTS": " --error-exitcode=12 "}
        self.vigil(program, env=variable, status=12)
        self.write(".valgrindrc", b"\xef\xbb\xbf# a comment\r\n\r\n  --error-exitcode=13  # another\r\n")
        self.vigil(program, env=variable, status=13)
        self.vigil("--error-exitcode=14", program, env=variable, status=14)
        self.vigil("--command-line-only=yes", program, env=variable, status=0)

    def test_a_file_that_others_can_write_is_not_read(self):
        self.write(".valgrindrc", "--no-such-option").chmod(0o666)
        self.assertIn(".valgrindrc was not read", self.vigil("-q", "/bin/true", status=0).stderr)

    def test_a_bad_option_names_its_source(self):
        self.assert_refused(self.vigil("/bin/true", env={"VALGRIND_OPTS": "--bad"}), 1, "VALGRIND_OPTS")
        self.write(".valgrindrc", "-q\n--leak-chek=full\n")
        self.assert_refused(self.vigil("/bin/true"), 1, ".valgrindrc:2", "--leak-check?")

    def test_a_prefix_limits_an_option_to_one_tool(self):
        flags = ["--memcheck:leak-check=full", "--massif:depth=3", "--error-exitcode=9"]
        self.vigil(*flags, self.compile(LEAK), status=9)

    def test_options_end_at_the_program(self):
        self.assertEqual(self.vigil("-q", "--", "/bin/echo", "--bad", "-v").stdout, "--bad -v\n")


class Refusals(VigilTest):
    def test_bad_values(self):
        for option, cause in {
            "--num-callers=0": "from 1 to 500",
            "--num-callers=12x": "from 1 to 500",
            "--leak-check": "needs a value",
            "--track-origins=true": "no|yes",
            "--show-leak-kinds=definate": "definite,indirect",
            "--malloc-fill=100": "hexadecimal",
            "--alignment=24": "power of two",
            "--ignore-ranges=0x20-0x10": "0xFIRST-0xLAST",
            "--command-line-only=maybe": "yes",
            "--cacheuse=yes": "vigil does not have",
            "--quiet=yes": "takes no value",
            "--tool=helgrind": "no tool 'helgrind'",
            "--xml=yes": "--xml-file",
            "--exit-on-first-error=yes": "--error-exitcode",
            "--log-file=%z": "% must be followed",
            "--log-file=%q{VIGIL_UNSET}": "VIGIL_UNSET is not set",
            "--log-fd=77": "not open",
            "--log-socket=nowhere": "IPv4",
        }.items():
            with self.subTest(option):
                self.assert_refused(self.vigil(option, "/bin/true"), 1, cause)

    def test_no_program(self):
        self.assert_refused(self.vigil(), 1, "no program")

    def test_options_with_no_meaning_are_silent(self):
        flags = ["--smc-check=all", "--vex-iropt-register-updates=allregs-at-mem-access", "--vgdb=no", "-d"]
        self.assertEqual(self.vigil("-q", *flags, "/bin/true", status=0).stderr, "")


class Listings(VigilTest):
    def test_versions(self):
        self.assertRegex(self.vigil("--version", status=0).stdout, r"^vigil-\d+\.\d+\.\d+\n$")
        alias = self.run_command(BUILD / "compat/valgrind", "--tool=memcheck", "--version", status=0)
        self.assertRegex(alias.stdout, r"^valgrind-3\.\d+\.\d+\.vigil\n$")

    def test_the_page_lists_every_option(self):
        page = (ROOT / "docs/options.md").read_text()
        self.assertIn(self.vigil("--help=markdown", status=0).stdout, page)
        meaningless = self.vigil("--help-debug", status=0).stdout.split("no meaning in vigil:\n")[1]
        for name in meaningless.split():
            self.assertIn(f"`{name}`", page)

    def test_help_gives_the_defaults(self):
        text = re.sub(r"\s+", " ", self.vigil("--num-callers=3", "-h", status=0).stdout)
        self.assertIn("--num-callers=NUMBER frames kept in a stack [12]", text)

    def test_completion(self):
        for line, expected in {
            "vigil --track-o": "--track-origins=",
            "vigil -q --leak-check=f": "full",
            "vigil ./program --track-o": "",
        }.items():
            script = f'. <("$0" --help=bash); COMP_LINE="{line}" COMP_POINT=99 _vigil; echo ${{COMPREPLY[@]}}'
            self.assertEqual(self.run_command("bash", "-c", script, VIGIL, status=0).stdout.strip(), expected)
