"""Managed objects under Massif, and in Memcheck's section on what is retained."""

import json
import re
import signal

from support import GUESTS, VIGIL_REPORT, VigilTest
from test_massif import marked, parse, peak_of

COLLECTORS = ["mono-sgen", "mono-boehm"]
RETAIN = GUESTS / "Retain.cs"
SERVER = """
    using System;
    using System.Collections.Generic;
    using System.Runtime.InteropServices;
    class Session { public string Name { get; set; } }
    class Link { public Link Next; }
    class Local { } class Handled { } class PerThread { } class Weak { }
    class Server {
        static Dictionary<int, Session> sessions = new Dictionary<int, Session>();
        static Link chain;
        static WeakReference weak = new WeakReference(new Weak());
        [ThreadStatic] static PerThread mine;
        [DllImport("libc")] static extern int raise(int signal);
        static void Fill() {
            for (int i = 0; i < 100; i++) sessions[i] = new Session { Name = new string('x', 20) };
            for (int i = 0; i < 50000; i++) chain = new Link { Next = chain };
            GCHandle.Alloc(new Handled());
            mine = new PerThread();
        }
        static void Main() {
            Fill();
            var locals = new List<Local>();
            for (int i = 0; i < 7; i++) locals.Add(new Local());
            GC.Collect();
            raise(15);
            GC.KeepAlive(locals);
        }
    }
"""
LIBGC = """
    #include <gc.h>
    void *kept[100];
    void keep(void) { for (int i = 0; i < 100; i++) kept[i] = GC_MALLOC(1000); }
    void churn(void) { for (int i = 0; i < 20000; i++) GC_MALLOC(500); }
    int main(void) { GC_INIT(); keep(); churn(); }
"""


def place(record):
    frame = record["stack"][0]
    return f"{frame.get('function')} ({frame.get('file')}:{frame.get('line')})"


class ManagedHeapTest(VigilTest):
    def assembly(self, source):
        self.run_command("mcs", "-debug", "-out:guest.exe", source, status=0)
        return "guest.exe"

    def records(self, kind, *arguments, status=0):
        self.log = self.vigil("--json-file=report.json", *arguments, status=status).stderr
        records = json.loads((self.folder / "report.json").read_text())["records"]
        return [record for record in records if record["type"] == kind]

    def test_what_is_retained_and_why(self):
        program = self.assembly(RETAIN)
        history, tick = "Audit.History -> List<Receipt>._items", "Clock.Tick -> Action.delegates"
        expected = [
            ("byte[]", 1000, 1032000, "Receipt..ctor", "alloc-body", f"{history} -> Receipt.Body"),
            (
                "int[]",
                250,
                508000,
                "Widget..ctor",
                "alloc-pixels",
                f"{tick} -> Action.m_target -> Widget.pixels",
            ),
            ("Action", 250, 32000, "Shop.ShowWidget", "alloc-handler", tick),
            ("Receipt", 1000, 24000, "Shop.Sell", "alloc-receipt", history),
            ("Widget", 250, 6000, "Shop.ShowWidget", "alloc-widget", f"{tick} -> Action.m_target"),
        ]
        for mono in COLLECTORS:
            with self.subTest(mono):
                groups = self.records("retained", "--leak-check=full", "--error-exitcode=9", mono, program)
                self.assertEqual(
                    [
                        (g["class"], g["objects"], g["bytes"], place(g), g["path"])
                        for g in groups
                        if g["objects"] > 1
                    ],
                    [(*row[:3], marked(RETAIN, *row[3:5]), row[5]) for row in expected],
                )
                self.assertEqual(re.findall(r"(\S+) holds ", self.log), ["Audit.History", "Clock.Tick"])
                self.assertIn(f"Retained by {history} -> Receipt.Body\n", self.log)
        self.assertIn("Widget.pixels", self.run_command(VIGIL_REPORT, "--html=-", "report.json").stdout)

    def test_a_killed_server_and_every_kind_of_root(self):
        program = self.assembly(self.write("Server.cs", SERVER))
        for mono in COLLECTORS:
            with self.subTest(mono):
                groups = self.records("retained", "--leak-check=full", mono, program, status=-signal.SIGTERM)
                found = {group["class"]: (group["objects"], group["path"]) for group in reversed(groups)}
                self.assertEqual(found["Link"], (50000, "Server.chain"))
                self.assertEqual(found["string"][0], 100)
                self.assertRegex(
                    found["string"][1], r"^Server.sessions -> .*entries -> .*\.value -> Session.Name$"
                )
                self.assertEqual(found["Handled"], (1, "(a GCHandle)"))
                self.assertEqual(found["PerThread"], (1, "(a thread-static field)"))
                self.assertEqual(found["Local"][0], 7)
                self.assertIn("(the stack of thread 1)", found["Local"][1])
                self.assertNotIn("Weak", found)

    def test_massif_follows_objects_until_they_die(self):
        program = self.assembly(RETAIN)
        body, churn = marked(RETAIN, "Receipt..ctor", "alloc-body"), marked(RETAIN, "Shop.Churn", "churn")
        for mono in COLLECTORS:
            with self.subTest(mono):
                records = self.records("site", "--tool=massif", "--massif-out-file=out", mono, program)
                sites = {place(record): record["bytes"] for record in records}
                self.assertEqual((sites[body]["most"], sites[body]["at_exit"]), (1032000, 1032000))
                self.assertAlmostEqual(sites[churn]["allocated"], 24000000, delta=1000)
                self.assertLess(sites[churn]["most"], 5000000)
                self.assertLess(sites[churn]["at_exit"], 1000)
                self.assertIn((body,), peak_of(parse((self.folder / "out").read_text()))["paths"])
                self.run_command("ms_print", "out", status=0)

    def test_libgc(self):
        program = self.compile(LIBGC, "-lgc")
        largest, *others = self.records("retained", "--leak-check=full", program)
        self.assertEqual((largest["objects"], largest["bytes"]), (100, 100000))
        self.assertIn("keep", [frame.get("function") for frame in largest["stack"]])
        self.assertLess(sum(group["objects"] for group in others), 10)
        sites = {place(site): site["bytes"] for site in self.records("site", "--tool=massif", program)}
        self.assertEqual(sites["keep (guest.c:4)"]["at_exit"], 100000)
        self.assertLess(sites["churn (guest.c:5)"]["most"], 2000000)
