"""The piped text and the XML for tests/cases/bugs/NAME equal expected/NAME.txt and expected/NAME.xml.

To write those files anew, from vigil or from the Valgrind that it must match:

    python3 test_expected.py COMMAND NAME...

heap_write_past_end departs from Valgrind 3.27.1 on purpose: Valgrind counts its bad 2-byte store twice.
"""

import importlib.machinery
import re
import sys
import tempfile
import types
from pathlib import Path
from xml.etree import ElementTree

from support import CASES, VIGIL, VigilTest

EXPECTED = Path(__file__).with_name("expected")
# Elements that name the tool or the run, and those that came after protocol 4.
LEFT_OUT = set(
    "protocolversion preamble pid ppid vargv time ip dir "
    "heap_summary all_heap_blocks_freed leak_summary error_summary".split()
)

runner = sys.modules["runner"] = types.ModuleType("runner")
importlib.machinery.SourceFileLoader("runner", str(CASES / "run")).exec_module(runner)


def mask(text, program):
    text = text.replace(str(program), program.name)
    text = re.sub(r"(?<!<unique>)0x[0-9a-fA-F]+", "0x?", text)
    return re.sub(r"\d+ bytes below stack pointer", "? bytes below stack pointer", text)


def steady_text(text, case, program):
    """Frames outside the case's own file depend on the tool and on the machine's debug packages."""
    lines = [re.sub(r"^==\d+== ", "==PID== ", line).rstrip() for line in mask(text, program).splitlines()]
    start = next(number for number, line in enumerate(lines) if line.startswith("==PID== Command:"))
    kept = []
    for line in lines[start:]:
        if re.match(r"==PID==    (at|by) 0x", line):
            if f"({case.path.name}:" not in line:
                continue
            line = line.replace(" at ", " by ", 1)
        kept.append(line + "\n")
    text = "".join(kept)
    # What the libraries of C++ and Rust allocate depends on their versions.
    if case.path.suffix == ".cpp":
        return re.sub(r"total heap usage: .*", "total heap usage: ?", text)
    if case.path.suffix == ".rs":
        return re.sub(r"(?s)HEAP SUMMARY:.*(?=\n==PID== For lists)", "HEAP SUMMARY: ?", text)
    return text


def steady_xml(text, case, program):
    root = ElementTree.fromstring(text)
    for parent in list(root.iter()):
        for child in list(parent):
            foreign = child.tag == "frame" and child.findtext("file") != case.path.name
            if foreign or child.tag in LEFT_OUT:
                parent.remove(child)
    numbers = {}  # only their being distinct has a meaning
    for unique in root.iter("unique"):
        unique.text = numbers.setdefault(unique.text, hex(len(numbers)))
    for element in root.iter():
        element.text = (element.text or "").strip()
    ElementTree.indent(root)
    text = mask(ElementTree.tostring(root, encoding="unicode"), program) + "\n"
    return re.sub(r"(?s)<(frame|pair)>.*?</\1>", lambda whole: re.sub(r"\n *", "", whole[0]), text)


def reports(command, name):
    """Map each of the two suffixes to the report that belongs in that file."""
    case = runner.parse_case(next((CASES / "bugs").glob(f"{name}.*")))
    program = runner.build_case(case)
    with tempfile.TemporaryDirectory() as scratch:

        def run(*flags):
            argv = [command, "--command-line-only=yes", *flags, *case.flags, program]
            return runner.execute(name, argv, Path(scratch), 120).stderr.decode()

        text = run()
        run("--xml=yes", "--xml-file=%p.xml")
        documents = [steady_xml(path.read_text(), case, program) for path in Path(scratch).glob("*.xml")]
    return {".txt": steady_text(text, case, program), ".xml": "".join(sorted(documents))}


class ExpectedReports(VigilTest):
    def test_reports_equal_the_expected_files(self):
        names = sorted(path.stem for path in EXPECTED.glob("*.txt"))
        self.assertTrue(names)
        for name in names:
            for suffix, report in reports(VIGIL, name).items():
                with self.subTest(name + suffix):
                    self.assertEqual((EXPECTED / (name + suffix)).read_text(), report)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        for suffix, report in reports(sys.argv[1], name).items():
            (EXPECTED / (name + suffix)).write_text(report)
