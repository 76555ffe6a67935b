"""vigil-report, on reports written out here and on real ones."""

import json
import random
from xml.sax.saxutils import escape

from support import ROOT, VigilTest


def frame(function, line, base=0x400000, directory="/src"):
    address = hex(base + 16 * line)
    return dict(address=address, object="/app", function=function, directory=directory, file="a.c", line=line)


def error(stack, kind="InvalidRead", what="Invalid read of size 4", **more):
    return dict(type="error", kind=kind, what=what, stack=stack, **more)


def leak(stack, size):
    what = f"{size} bytes in 1 blocks are definitely lost in loss record 1 of 2"
    return error(stack, "Leak_DefinitelyLost", what, leaked_bytes=size)


def xml_stack(stack):
    tags = dict(address="ip", object="obj", function="fn", directory="dir", file="file", line="line")
    frames = ("".join(f"<{tags[k]}>{escape(str(v))}</{tags[k]}>" for k, v in f.items()) for f in stack)
    return "<stack>" + "".join(f"<frame>{text}</frame>\n" for text in frames) + "</stack>\n"


def as_xml(pid, *errors, count=1):
    text = f'<?xml version="1.0"?>\n<valgrindoutput>\n<pid>{pid}</pid><ppid>1</ppid>\n'
    text += "<args><vargv><exe>tool</exe></vargv><argv><exe>./app</exe><arg>-x</arg></argv></args>\n"
    for number, one in enumerate(errors):
        text += f"<error><unique>{number:#x}</unique><kind>{one['kind']}</kind>\n"
        text += f"<xwhat><text>{escape(one['what'])}</text>"
        text += f"<leakedbytes>{one.get('leaked_bytes', 0)}</leakedbytes></xwhat>{xml_stack(one['stack'])}"
        for note in one.get("notes", []):
            text += f"<auxwhat>{note['text']}</auxwhat>{xml_stack(note['stack'])}"
        text += "</error>\n"
    text += f"<errorcounts><pair><count>{count}</count><unique>0x0</unique></pair></errorcounts>\n"
    return text + "</valgrindoutput>\n"


def as_json(pid, *errors, count=1, **layout):
    records = [dict(type="process", command=["./app", "-x"]), dict(type="later addition")]
    records += [one | dict(id=number) for number, one in enumerate(errors)]
    records += [dict(type="summary", counts=[dict(id=0, count=count)])]
    records = [record | dict(pid=pid) for record in records]
    return json.dumps(dict(format="vigil-report", version=1, records=records), **layout)


READ = error([frame("get", 3), frame("main", 9)])
WRITE = error([frame("main", 10)], "InvalidWrite", "Invalid write of size 1")


class ReportTest(VigilTest):
    def merge(self, *texts, flags=(), status=0):
        for number, text in enumerate(texts):
            self.write(f"r{number}", text if isinstance(text, bytes) else text.encode())
        return self.report(*flags, *(f"r{number}" for number in range(len(texts))), status=status)

    def assert_distinct(self, count, *errors):
        for write in (as_xml, as_json):
            output = self.merge(*(write(7, one) for one in errors)).stdout
            self.assertRegex(output, f"\n{count} distinct")


class Merging(ReportTest):
    def test_an_error_is_printed_once_with_its_processes(self):
        moved = error([frame("get", 3, 0x7000000, "/other"), frame("main", 9, 0x7000000, "/other")])
        result = self.merge(as_xml(11, READ, WRITE, count=3), as_json(12, moved), as_xml(13))
        self.assertEqual(
            result.stdout.splitlines(),
            [
                "Invalid read of size 4",
                "   at 0x400030: get (a.c:3)",
                "   by 0x400090: main (a.c:9)",
                " Seen 4 times in 2 processes",
                "   r0: pid 11, ./app -x (3 times)",
                "   r1: pid 12, ./app -x",
                "",
                "Invalid write of size 1",
                "   at 0x4000A0: main (a.c:10)",
                " Seen 1 time in 1 process",
                "   r0: pid 11, ./app -x",
                "",
                "2 distinct errors in 2 of 3 processes",
            ],
        )

    def test_sizes_and_callers_tell_errors_apart(self):
        wider = READ | dict(what="Invalid read of size 8")
        self.assert_distinct(3, READ, wider, error([frame("get", 3), frame("main", 8)]))

    def test_addresses_and_values_do_not(self):
        for what in ("overlap in memcpy(0x{0}, 0x1, {0})", "has a fishy (possibly negative) value: -{0}"):
            self.assert_distinct(1, *(READ | dict(what=what.format(n)) for n in (10, 20)))

    def test_only_leaks_are_told_apart_by_distant_callers(self):
        stacks = [[frame("f", line) for line in (1, 2, 3, 4, last)] for last in (5, 6)]
        self.assert_distinct(1, *map(error, stacks))
        self.assert_distinct(2, *(leak(stack, 8) for stack in stacks))

    def test_frames_without_lines_are_compared_by_their_offset_in_the_page(self):
        addresses = ("0x401010", "0x7f0000001010", "0x401020")
        self.assert_distinct(2, *(error([dict(address=a, object="/app")]) for a in addresses))

    def test_the_largest_leak_is_shown(self):
        output = self.merge(*(as_xml(1, leak(READ["stack"], size)) for size in (8, 64, 16))).stdout
        self.assertTrue(output.startswith("64 bytes in 1 blocks are definitely lost\n"), output)

    def test_a_folder_of_thousands_with_one_file_named_again(self):
        for rank in range(2000):
            self.write(f"all/node{rank % 7}/{rank}.xml", as_xml(rank, READ, error([frame("f", rank % 50)])))
        self.write("all/notes.txt", "not a report")
        output = self.report("all", "all/node0/0.xml").stdout
        self.assertIn("Seen 2000 times in 2000 processes", output)
        self.assertIn("51 distinct errors in 2000 of 2000 processes", output)

    def test_documents_joined_on_standard_input(self):
        for write in (as_xml, as_json):
            output = self.report("-", input=write(1, READ) + write(2, READ, WRITE)).stdout
            self.assertIn("2 distinct errors in 2 of 2 processes", output)

    def test_error_exitcode(self):
        self.assertEqual(self.merge(as_xml(1, READ), flags=["-q", "--error-exitcode=7"], status=7).stdout, "")
        self.merge(as_xml(1), flags=["--error-exitcode=7"], status=0)

    def test_real_xml_and_json_of_one_program_agree(self):
        program = self.compile(ROOT / "examples/inventory.c")
        self.vigil("--xml=yes", "--xml-file=a.xml", program, status=0)
        self.vigil("--leak-check=full", "--json-file=b.json", program, status=0)
        output = self.report("a.xml", "b.json").stdout
        self.assertEqual(output.count("Seen 2 times in 2 processes"), 4, output)
        self.assertIn("4 distinct errors", output)

    def test_a_real_crash_is_an_error(self):
        program = self.compile("int main(void) { return *(volatile int *)8; }")
        self.vigil("--xml=yes", "--xml-file=a.xml", "--json-file=b.json", program, status=-11)
        output = self.report("a.xml", "b.json").stdout
        self.assertIn("Process terminated by SIGSEGV\n   at ", output)
        self.assertIn("2 distinct errors in 2 of 2", output)


class OddInput(ReportTest):
    def test_a_report_cut_anywhere_keeps_its_whole_errors(self):
        for text in (as_xml(5, READ, WRITE), as_json(5, READ, WRITE)):
            start = text.index("InvalidWrite")
            for length in range(start, start + 150, 7):
                output = self.merge(text[:length]).stdout
                self.assertRegex(output, r"(?s)^Invalid read.*Cut short.*r0: pid 5.*\n1 distinct error ")

    def test_layout_does_not_matter(self):
        plain = self.merge(as_xml(1, READ)).stdout
        for text in (as_xml(1, READ), as_json(1, READ, indent=2, sort_keys=True)):
            self.assertEqual(self.merge("\ufeff\n " + text.replace("\n", " \r\n\r\n")).stdout, plain)

    def test_a_child_that_closes_the_shared_document_hides_nothing(self):
        text = as_xml(1, READ, WRITE).replace("</error>", "</error></valgrindoutput>", 1)
        self.assertIn("2 distinct errors", self.merge(text).stdout)

    def test_names_stay_text(self):
        odd = error([frame("café<T>&\x1b[2J", 1)])
        for text in (as_xml(1, odd), as_json(1, odd)):
            self.assertIn("café<T>&?[2J (a.c:1)", self.merge(text).stdout)
        self.assertIn("caf?<T>", self.merge(as_xml(1, odd).encode("latin-1")).stdout)

    def test_a_bad_file_is_named_and_the_rest_are_merged(self):
        for text, cause in (
            ("", "empty"),
            ("==1== Invalid read", "not a report"),
            ('{"version": "2.1.0", "runs": []}', "not a report"),
            (as_json(1).replace('"version": 1', '"version": 2'), "version 2"),
            (as_json(1, indent=1).replace('"./app"', "?"), "line 8"),
            (as_xml(1).replace("</ppid>", "</pid>"), "line 3: mismatched tag"),
        ):
            result = self.merge(text, as_xml(2, READ), status=1)
            self.assert_refused(result, 1, "r0", cause)
            self.assertIn("1 distinct error ", result.stdout)

    def test_bad_arguments(self):
        self.write("good.xml", as_xml(1))
        (self.folder / "hollow").mkdir()
        for arguments, cause in (
            ([], "no report"),
            (["absent.xml"], "absent.xml: No such file"),
            (["hollow"], "hollow: the folder holds no"),
            (["--colour", "good.xml"], "--colour"),
            (["--error-exitcode=many", "good.xml"], "many"),
            (["--sarif=absent/out", "good.xml"], "cannot write absent/out"),
            (["--sarif=/dev/full", "good.xml"], "No space left"),
        ):
            self.assert_refused(self.report(*arguments, status=1), 1, cause)

    def test_random_damage_never_crashes_it(self):
        generator = random.Random(1)
        for number in range(400):
            text = bytearray((as_xml, as_json)[number % 2](1, READ, leak(READ["stack"], 8)).encode())
            for _ in range(generator.randint(1, 3)):
                at, source = generator.randrange(len(text)), generator.randrange(len(text))
                text[at : at + generator.randint(0, 30)] = text[source : source + generator.randint(0, 30)]
            self.write(f"all/{number}.xml", bytes(text))
        self.assertTrue(json.loads(self.report("--sarif=-", "all", status=1).stdout)["runs"][0]["results"])


class Sarif(ReportTest):
    def test_a_result_points_at_the_users_own_code(self):
        library = frame("strcpy", 7, directory="./string") | dict(object="/usr/lib/libc.so.6")
        stack = [library, frame("main", 9, directory="/src/build/../my é")]
        one = error(stack, notes=[dict(text="Block was alloc'd at", stack=[frame("make", 2)])])
        self.merge(as_xml(1, one, count=2), as_json(2, one), flags=["--sarif=out", "--source-root=/src"])

        log = json.loads((self.folder / "out").read_text())
        (run,) = log["runs"]
        (result,) = run["results"]
        self.assertEqual(log["version"], "2.1.0")
        self.assertEqual(run["originalUriBaseIds"], {"SRCROOT": {"uri": "file:///src/"}})
        self.assertEqual(run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"], "InvalidRead")
        self.assertEqual((result["level"], result["occurrenceCount"]), ("error", 3))
        self.assertEqual(
            result["locations"][0]["physicalLocation"],
            dict(artifactLocation=dict(uri="my%20%C3%A9/a.c", uriBaseId="SRCROOT"), region=dict(startLine=9)),
        )
        self.assertEqual(result["relatedLocations"][0]["physicalLocation"]["region"], dict(startLine=2))
        self.assertEqual([len(stack["frames"]) for stack in result["stacks"]], [2, 1])
        self.assertEqual([process["pid"] for process in result["properties"]["processes"]], [1, 2])

    def test_a_folder_that_starts_like_the_systems_is_the_users(self):
        stack = [frame("swap", 7, directory="/usr/include/c++"), frame("main", 9, directory="/libmine")]
        result = json.loads(self.merge(as_xml(1, error(stack)), flags=["--sarif=-"]).stdout)["runs"][0][
            "results"
        ][0]
        self.assertEqual(result["locations"][0]["logicalLocations"][0]["fullyQualifiedName"], "main")

    def test_a_clean_run_has_an_empty_list_of_results(self):
        self.assertEqual(
            json.loads(self.merge(as_xml(1), flags=["--sarif=-"]).stdout)["runs"][0]["results"], []
        )
