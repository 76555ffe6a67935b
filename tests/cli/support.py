"""Shared by the tests that drive the built programs.

To run one module by hand: cd tests/cli && python3 -m unittest test_NAME
Guests that are too long to quote in a test live in guests/.
"""

import os
import resource
import subprocess
import tempfile
import textwrap
import unittest
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("VIGIL_BUILD", ROOT / "build"))
VIGIL = BUILD / "bin/vigil"
VIGIL_REPORT = BUILD / "bin/vigil-report"
CASES = ROOT / "tests/cases"
GUESTS = ROOT / "tests/cli/guests"
COMPILERS = {".c": "gcc", ".cpp": "g++", ".S": "gcc"}

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def marked_line(source, mark):
    """The number of the one line of `source` that ends with `@mark`."""
    lines = source.read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith("@" + mark)]
    return number


class VigilTest(unittest.TestCase):
    """Each test has a scratch folder, `self.folder`, in which its commands run."""

    maxDiff = None

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="vigil-test-")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name, content):
        """Create a file from bytes, or from text less its common indentation."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def run_command(self, *command, env=None, status=None, **options):
        """Run to the end and capture text. `env` adds variables; `status`, if given, is asserted.

        Other options go to subprocess.run. The user's own settings for vigil stay out.
        """
        inherited = {k: v for k, v in os.environ.items() if k not in ("VALGRIND_OPTS", "DEBUGINFOD_URLS")}
        defaults = {"cwd": self.folder, "timeout": 120, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        result = subprocess.run(
            [str(word) for word in command],
            env=inherited | {"HOME": str(self.folder / "home")} | (env or {}),
            encoding="utf-8",
            errors="replace",
            **(defaults | options),
        )
        if status is not None:
            self.assertEqual(result.returncode, status, f"{command}\n{result.stdout}\n{result.stderr}")
        return result

    def vigil(self, *arguments, **options):
        return self.run_command(VIGIL, *arguments, **options)

    def report(self, *arguments, status=0, **options):
        return self.run_command(VIGIL_REPORT, *arguments, status=status, **options)

    def compile(self, source, *flags, name="guest.c", compiler=None):
        """Build a Path, or source text saved as `name`, with `-g -O0` then `flags`; return the program."""
        path = source if isinstance(source, Path) else self.write(name, source)
        program = self.folder / path.stem
        compiler = compiler or COMPILERS[path.suffix]
        lenient = ["-w", "-Wno-implicit-function-declaration"]  # the second is an error since GCC 14
        self.run_command(compiler, "-g", "-O0", *lenient, path, "-o", program, *flags, status=0)
        return program

    def xml_report(self, *arguments, **options):
        """Run vigil with XML output and return the document's root."""
        path = self.folder / "report.xml"
        self.vigil("--xml=yes", f"--xml-file={path}", *arguments, **options)
        return ElementTree.parse(path).getroot()

    def error_kinds(self, *arguments, **options):
        """Run vigil and return the kinds of the errors that it reports, in order."""
        return [error.findtext("kind") for error in self.xml_report(*arguments, **options).iter("error")]

    def assert_refused(self, result, status, *causes):
        """Bad input gets one line, which names each of `causes`, and a failing status."""
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertEqual(len(result.stderr.splitlines()), 1, result.stderr)
        for cause in causes:
            self.assertIn(str(cause), result.stderr)
