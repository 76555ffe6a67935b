"""A program or an option that cannot be used gets one line that names the cause, and the shell's status."""

import re
import struct
from pathlib import Path

from support import VigilTest

NOT_FOUND, CANNOT_RUN = 127, 126
TRUE = Path("/bin/true").read_bytes()


class BadProgram(VigilTest):
    def refuse(self, content, status, *causes):
        self.write("program", content).chmod(0o755)
        self.assert_refused(self.vigil("./program"), status, "program", *causes)

    def test_missing(self):
        self.assert_refused(self.vigil("./absent"), NOT_FOUND, "./absent", "No such file")
        self.assert_refused(self.vigil("absent-from-path"), NOT_FOUND, "absent-from-path", "not found")

    def test_not_executable(self):
        self.write("program", TRUE)
        self.assert_refused(self.vigil("./program"), CANNOT_RUN, "./program", "Permission denied")

    def test_a_folder(self):
        self.assert_refused(self.vigil("/usr"), CANNOT_RUN, "/usr", "directory")

    def test_truncated(self):
        for length in (8, 63, 200, 1000, len(TRUE) // 2):
            with self.subTest(length):
                self.refuse(TRUE[:length], CANNOT_RUN, "truncated")

    def test_a_missing_script_interpreter(self):
        self.refuse("#!/absent/shell\n", NOT_FOUND, "/absent/shell")

    def test_a_missing_dynamic_loader(self):
        self.refuse(TRUE.replace(b"/lib64/ld-linux", b"/lost4/ld-linux"), NOT_FOUND, "/lost4/ld-linux")

    def test_other_machines_are_named(self):
        for word_size, machine, name in ((1, 3, "32-bit"), (2, 183, "AArch64"), (2, 243, "RISC-V")):
            with self.subTest(name):
                header = TRUE[:4] + bytes([word_size]) + TRUE[5:18] + struct.pack("<H", machine)
                self.refuse(header + TRUE[20:], CANNOT_RUN, name)


class BadOption(VigilTest):
    def test_the_nearest_option_is_suggested(self):
        self.assert_refused(self.vigil("--leek-check=full", "true"), 1, "--leek-check", "--leak-check")

    def test_an_unwritable_log(self):
        for flags in (["--log-file=absent/log"], ["--xml=yes", "--xml-file=absent/log"]):
            self.assert_refused(self.vigil(*flags, "true"), 1, "absent/log", "No such file")


class SuddenEnd(VigilTest):
    def test_reports_survive_a_kill_and_a_crash(self):
        program = self.compile(
            """\
            #include <signal.h>
            #include <stdlib.h>
            int main(int argc, char **argv)
            {
                ((volatile char *)malloc(1))[1] = 0;
                raise(atoi(argv[1]));
            }
            """
        )
        for signal in (9, 11):
            for flags in (["--log-file=out"], ["--xml=yes", "--xml-file=out"], ["--json-file=out"]):
                with self.subTest(signal=signal, flags=flags):
                    self.vigil(*flags, program, signal, status=-signal)
                    report = (self.folder / "out").read_text()
                    self.assertEqual(len(re.findall("Invalid write of size 1", report)), 1, report)
                    (self.folder / "out").unlink()
