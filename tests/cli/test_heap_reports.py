"""vigil-report and ms_print on Massif files, and the page in Chromium."""

import html
import os
import shutil

from support import BUILD, VigilTest

SOURCE = """
    #include <stdlib.h>
    void *steady(void) { return malloc(300000); }
    void *varying(int size) { return malloc(size); }
    int main(int count, char **words) {
        for (int i = 0; i < 20; i++) free(malloc(10));
        char *p = steady(), *q = varying(atoi(words[1]));
        if (count > 2) p[300000] = 1;
        free(p); free(q);
    }
"""
HOSTILE = '</script><img src=x onerror="document.body.remove()"><!--\\'


class HeapReportTest(VigilTest):
    def setUp(self):
        super().setUp()
        self.program = self.compile(SOURCE)
        for name, size in [("a", 100000), ("b", 700000)]:
            options = ["--time-unit=B", f"--massif-out-file={name}", f"--json-file={name}.json"]
            self.vigil("--tool=massif", *options, self.program, size, status=0)

    def browse(self, *arguments, script=""):
        """The page's <main> after `script` has run in it."""
        if not shutil.which("chromium"):
            self.skipTest("chromium is not installed")
        page = self.report("--html=-", *arguments).stdout
        path = self.write("page.html", f"{page}<script>{script}</script>".encode())
        options = [
            "--headless",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            f"--user-data-dir={self.folder}/profile",
            "--no-first-run",
            "--disable-component-update",
            "--disable-gpu",
            "--disable-background-networking",
            "--dump-dom",
        ]
        dom = self.run_command("chromium", *options, path.as_uri(), status=0).stdout
        return dom[dom.index("<main>") : dom.index("</main>")]

    def test_chart_tree_and_sites(self):
        text = self.report("b", "b.json").stdout
        self.assertIn("Peak: 1,000,016 bytes (heap 1,000,000, extra 16, stacks 0)", text)
        self.assertRegex(text, r"976\.6\^ +#+ +\n")
        self.assertRegex(text, r"700,000 +70\.0% +varying \(guest.c:4\)\n +< main \(guest.c:7\)\n")
        self.assertRegex(text, r"10 +0 +0 +20 +20 +main \(guest.c:6\)")
        self.assertRegex(self.report("--snapshot=9", "b").stdout, r"\n +10 +41\.7% +main")
        self.assert_refused(self.report("--snapshot=1", "b", status=1), 1, "snapshot 1 has no tree", " 9 19")

    def test_merge_and_difference(self):
        self.run_command(
            "valgrind", "--tool=massif", "--time-unit=B", "--massif-out-file=peer", self.program, 100000
        )
        text = self.report("peer", "b").stdout
        self.assertRegex(text, r"800,000 .* varying .*\n.*\n +600,000 .* steady")
        text = self.report("--diff", "peer", "b").stdout
        self.assertRegex(text, r"\+600,000 +100\.0% +varying")
        self.assertNotIn("steady", text)
        self.assertIn("-600,000", self.report("--diff", "b", "a").stdout)
        self.assertIn("Change: 0 bytes", self.report("--diff", "a", "a").stdout)
        self.assert_refused(self.report("--diff", "a", status=1), 1, "two Massif profiles")

    def test_ms_print_prints_what_valgrinds_does(self):
        for options in [[], ["--threshold=30", "--x=40", "--y=7"]]:
            ours = self.run_command(BUILD / "compat/ms_print", *options, "a", status=0)
            self.assertEqual(ours.stdout, self.run_command("ms_print", *options, "a").stdout)

    def test_damage_is_named_and_the_rest_is_shown(self):
        whole = (self.folder / "a").read_text()
        cut = whole[: whole.rindex("steady")]
        for content, line, cause in [
            (cut, cut.count("\n") + 1, "cut off"),
            (whole.replace("time=48\n", "time=x\n"), 23, 'expected "time="'),
            (
                whole.replace("\nn2: ", "\nn4000000000: "),
                whole[: whole.index("snapshot=", len(cut))].count("\n") + 1,
                "a node",
            ),
        ]:
            self.write("bad", content.encode())
            result = self.report("bad", status=1)
            self.assert_refused(result, 1, f"bad: line {line}: ", cause)
            self.assertIn("0 +-----", result.stdout)
        self.write("bad", "some other file\n")
        self.assert_refused(self.report("bad", status=1), 1, "bad: line 1", "Massif")

    def test_line_ends_and_blank_lines_do_not_matter(self):
        expected = self.report("a").stdout
        self.write("a", (self.folder / "a").read_bytes().replace(b"\n", b" \r\n\r\n").rstrip())
        self.assertEqual(self.report("a").stdout, expected)

    def test_the_page_keeps_names_as_text_and_can_be_searched_and_zoomed(self):
        self.write("b", (self.folder / "b").read_text().replace("steady", HOSTILE).encode())
        script = """
            document.querySelector('.flame [title^=varying]').click();
            const box = document.querySelector('#sites input'); box.value = 'ONERROR'; box.oninput();
        """
        page = self.browse("a", "b", script=script)
        self.assertIn("<canvas", page)
        self.assertIn("Sum of the peaks: 1.335 MiB", page)
        self.assertRegex(page, r'title="varying[^>]*width: 100%')
        self.assertIn(f"<td>{html.escape(HOSTILE, quote=False)} (guest.c:3)</td>", page)
        self.assertIn("1 of 3", page)

    def test_the_page_shows_differences_sites_and_errors(self):
        self.vigil("--xml=yes", "--xml-file=errors.xml", self.program, 1, "overrun")
        page = self.browse("--diff", "a", "b", "b.json", "errors.xml")
        for expected in [
            "+585.9 KiB",
            "Temporaries",
            "InvalidWrite: Invalid write of size 1",
            "main (guest.c:8)",
        ]:
            self.assertIn(expected, page)
