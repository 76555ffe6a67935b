"""--tool=massif. Valgrind's ms_print must read every file that these tests make."""

import json
import re
import signal

from support import GUESTS, VigilTest, marked_line

# The example of Valgrind's manual.
EXAMPLE = """
    #include <stdlib.h>
    void g(void) { malloc(4000); }
    void f(void) { malloc(2000); g(); }
    int main(void) {
        int *a[10];
        for (int i = 0; i < 10; i++) a[i] = malloc(1000);
        f();
        g();
        for (int i = 0; i < 10; i++) free(a[i]);
    }
"""


def parse(text):
    """The snapshots. Each has its fields, and `paths`: the bytes under each chain of frames."""
    snapshots = []
    for part in text.split("#-----------\nsnapshot=")[1:]:
        snapshot = {
            key: int(value) for key, value in re.findall(r"^(?:mem_)?(\w+?)(?:_B)?=(\d+)$", part, re.M)
        }
        snapshot |= {"kind": re.search(r"heap_tree=(\w+)", part)[1], "paths": {}}
        chain = []
        for indent, size, label in re.findall(r"^ ( *)n\d+: (\d+) (?:0x\w+: )?(.*)", part, re.M):
            chain[len(indent) :] = [label]
            snapshot["paths"][tuple(chain)] = snapshot["paths"].get(tuple(chain), 0) + int(size)
        snapshots.append(snapshot)
    return snapshots


def peak_of(snapshots):
    (peak,) = [snapshot for snapshot in snapshots if snapshot["kind"] == "peak"]
    return peak


def by_function(snapshot):
    sums = {}
    for path, size in snapshot["paths"].items():
        key = " ".join(label.split(" (")[0] for label in path)
        sums[key] = sums.get(key, 0) + size
    return sums


def marked(source, function, marker):
    return f"{function} ({source.name}:{marked_line(source, marker)})"


class MassifTest(VigilTest):
    def profile(self, *arguments, status=0):
        result = self.vigil("-q", "--tool=massif", "--massif-out-file=out", *arguments, status=status)
        self.output = result.stdout
        self.assertEqual(self.run_command("ms_print", "out", status=0).stderr, "")
        snapshots = parse((self.folder / "out").read_text())
        times = [snapshot["time"] for snapshot in snapshots]
        self.assertEqual(times, sorted(times))
        return snapshots

    def sites(self, *arguments):
        self.profile("--json-file=sites.json", *arguments)
        records = json.loads((self.folder / "sites.json").read_text())["records"]
        return {record["stack"][0]["function"]: record for record in records if record["type"] == "site"}

    def test_the_example_of_the_manual(self):
        snapshots = self.profile("--time-unit=B", "--heap-admin=8", self.compile(EXAMPLE))
        self.assertEqual(len(snapshots), 25)
        peak = snapshots[14]
        self.assertEqual(
            (peak["kind"], peak["heap"], peak["heap_extra"], peak["time"]), ("peak", 20000, 184, 20184)
        )
        expected = {
            "main": 10000,
            "g": 8000,
            "g f": 4000,
            "g f main": 4000,
            "g main": 4000,
            "f": 2000,
            "f main": 2000,
        }
        self.assertEqual(by_function(peak), expected)
        self.assertEqual((snapshots[9]["kind"], snapshots[-1]["heap"]), ("detailed", 10000))

    def test_options_that_shape_the_tree(self):
        program = self.compile(EXAMPLE)
        for options, expected in [
            (["--depth=1"], {"main": 10000, "g": 8000, "f": 2000}),
            (["--alloc-fn=g"], {"main": 14000, "f": 6000, "f main": 6000}),
            (["--alloc-fn=g", "--alloc-fn=f"], {"main": 20000}),
            (["--alloc-fn=g", "--ignore-fn=f"], {"main": 14000}),
            (["--threshold=45.5"], {"main": 10000, "in 2 places, all below massif's threshold": 10000}),
            (["--heap=no"], {}),
        ]:
            with self.subTest(options):
                self.assertEqual(by_function(peak_of(self.profile(*options, program))), expected)
        peak = peak_of(self.profile("--heap-admin=100", "--alignment=1024", "--peak-inaccuracy=0", program))
        self.assertEqual(peak["heap_extra"], 13 * 100 + 10 * 24 + 48 + 2 * 96)

    def test_inlined_frames_in_c(self):
        source = GUESTS / "inline_frames.c"
        program = self.compile(source, "-O2")
        paths = peak_of(self.profile(program))["paths"]
        grid = [
            ("grab", "alloc"),
            ("make_row", "call-row"),
            ("make_grid", "call-grid"),
            ("main", "main-grid"),
        ]
        index = [("grab", "alloc"), ("make_index", "call-index"), ("main", "main-index")]
        self.assertEqual(paths[tuple(marked(source, *frame) for frame in grid)], 2000000)
        self.assertEqual(paths[tuple(marked(source, *frame) for frame in index)], 400000)
        peak = peak_of(self.profile("--alloc-fn=grab", "--ignore-fn=make_row", program))
        self.assertEqual(by_function(peak), {"make_index": 400000, "make_index main": 400000})

    def test_inlined_frames_in_fortran_have_the_names_of_gdb(self):
        source = GUESTS / "inline_frames.f90"
        program = self.compile(source, "-O3", compiler="gfortran")
        paths = peak_of(self.profile(program))["paths"]
        first, last = ("tables::reserve", "alloc"), ("report", "main-build")
        values = [first, ("tables::add_column", "call-values"), ("tables::build_table", "call-column"), last]
        weights = [first, ("tables::build_table", "call-weights"), last]
        self.assertEqual(paths[tuple(marked(source, *frame) for frame in values)], 2000000)
        self.assertEqual(paths[tuple(marked(source, *frame) for frame in weights)], 400000)

    def test_a_brief_mapping_is_shown_at_its_one_size(self):
        source = GUESTS / "mmap_peak.c"
        program = self.compile(source)
        small = (marked(source, "read_header", "alloc-small"), marked(source, "main", "call-small"))
        large = (marked(source, "map_workspace", "alloc-large"), marked(source, "main", "call-large"))

        def sizes(snapshots, ending):
            return {size for one in snapshots for path, size in one["paths"].items() if path[-2:] == ending}

        for more in ["--detailed-freq=1000", "--detailed-freq=1"]:
            self.assertEqual(
                sizes(self.profile("--pages-as-heap=yes", "--threshold=0", more, program), small), {8192}
            )
        peak = peak_of(self.profile("--pages-as-heap=yes", "--threshold=0", program, "peak"))
        self.assertEqual((sizes([peak], small), sizes([peak], large)), ({8192}, {4 << 20}))

    def test_pages_follow_every_kind_of_change(self):
        program = self.compile(
            """
            #define _GNU_SOURCE
            #include <string.h>
            #include <sys/mman.h>
            #include <sys/shm.h>
            #include <unistd.h>
            enum { M = 1 << 20 };
            char *mapped(void) { return mmap(0, 8 * M, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
            void moved(char *p) { mremap(p, 2 * M, 16 * M, MREMAP_MAYMOVE); }
            void grown(void) { sbrk(3 * M); sbrk(-M); }
            void attached(void) { int id = shmget(0, M, 0600); shmdt(shmat(id, 0, 0)); shmat(id, 0, 0);
                                  shmctl(id, IPC_RMID, 0); }
            void deep(void) { char frame[M]; memset(frame, 1, M); }
            int main() { char *p = mapped(); munmap(p + 2 * M, M); moved(p); grown(); attached(); deep(); }
            """
        )
        self.profile("--pages-as-heap=yes", "--json-file=sites.json", program)
        held = {}
        for record in json.loads((self.folder / "sites.json").read_text())["records"]:
            names = [frame.get("function") for frame in record.get("stack", [])]
            if "main" in names:
                name = names[names.index("main") - 1]
                held[name] = held.get(name, 0) + round(record["bytes"]["at_exit"] / 2**20)
        self.assertEqual(held, {"mapped": 5, "moved": 16, "grown": 2, "attached": 1, "deep": 1})

    def test_the_peak_and_the_figures_of_sites_are_exact(self):
        program = self.compile(
            """
            #include <stdlib.h>
            void *volatile kept[3];
            void churn(void) { for (int i = 0; i < 50000; i++) free(kept[0] = malloc(100)); }
            void spike(void) { for (int i = 0; i < 3; i++) kept[i] = malloc(1000); }
            void *grow(void *p, int size) { return realloc(p, size); }
            int main(void) {
                churn(); spike();
                for (int i = 0; i < 3; i++) free(kept[i]);
                churn();
                void *p = 0;
                for (int size = 1; size <= 2990; size++) p = grow(p, size);
            }
            """
        )
        snapshots = self.profile("--max-snapshots=10", "--detailed-freq=1000000", program)
        self.assertIn(len(snapshots), range(5, 11))
        self.assertEqual(by_function(peak_of(snapshots)), {"spike": 3000, "spike main": 3000})
        sites = self.sites("--depth=1", program)
        self.assertEqual(
            sites["churn"]["bytes"], {"most": 100, "at_peak": 0, "at_exit": 0, "allocated": 10**7}
        )
        self.assertEqual(sites["churn"]["blocks"], {"at_exit": 0, "allocated": 100000, "temporary": 100000})
        self.assertEqual((sites["grow"]["bytes"]["most"], sites["grow"]["bytes"]["at_exit"]), (2990, 2990))

    def test_time_units(self):
        program = self.compile(
            r"""
            #include <stdlib.h>
            #include <unistd.h>
            int main(void) {
                void *volatile p = malloc(1);
                long n = 1000000;
                asm volatile("1: nop; test $1, %0; jz 2f; nop; nop; 2: dec %0; jnz 1b" : "+r"(n));
                usleep(50000);
                free(p);
            }
            """
        )
        for unit, least, most in [("i", 6000000, 6005000), ("ms", 50, 100000), ("B", 24, 24)]:
            first, _, second = self.profile(f"--time-unit={unit}", program)[1:4]
            self.assertTrue(least <= second["time"] - first["time"] <= most, (unit, first, second))

    def test_stacks_of_all_threads(self):
        program = self.compile(
            """
            #include <pthread.h>
            pthread_barrier_t both;
            int down(int n) { volatile char frame[10000]; frame[0] = n;
                              return n ? down(n - 1) + frame[0] : pthread_barrier_wait(&both); }
            void *run(void *unused) { down(99); return 0; }
            int main(void) { pthread_t t; pthread_barrier_init(&both, 0, 2);
                             pthread_create(&t, 0, run, 0); run(0); pthread_join(t, 0); }
            """
        )
        snapshots = self.profile("--stacks=yes", program)
        self.assertAlmostEqual(peak_of(snapshots)["stacks"], 2000000, delta=20000)
        self.assertLess(snapshots[-1]["stacks"], 20000)

    def test_the_allocator_serves_threads_and_keeps_contents(self):
        program = self.compile(
            """
            #include <cassert>
            #include <cstdlib>
            #include <cstring>
            #include <malloc.h>
            #include <new>
            #include <thread>
            void work(unsigned seed) {
                char *blocks[500] = {}; size_t sizes[500] = {};
                for (int i = 0; i < 20000; i++) {
                    int n = rand_r(&seed) % 500, kind = rand_r(&seed) % 4;
                    size_t size = 1 + rand_r(&seed) % (i % 100 ? 300 : 400000), kept = 0;
                    if (kind) free(blocks[n]); else kept = size < sizes[n] ? size : sizes[n];
                    char *p = (char *)(kind == 0 ? realloc(blocks[n], size) : kind == 1 ? calloc(1, size)
                                       : kind == 2 ? memalign(256, size) : malloc(size));
                    assert(malloc_usable_size(p) >= size && (size_t)p % (kind == 2 ? 256 : 16) == 0);
                    assert(kind != 1 || (!p[0] && !p[size - 1]));
                    assert(!kept || (p[0] == (char)n && p[kept - 1] == (char)n));
                    blocks[n] = (char *)memset(p, n, sizes[n] = size);
                }
                for (char *p : blocks) free(p);
            }
            int main() {
                std::thread other(work, 1); work(2); other.join();
                try { new char[1L << 60]; return 1; } catch (std::bad_alloc &) {}
            }
            """,
            name="guest.cpp",
        )
        self.assertEqual(self.profile(program)[-1]["heap"], 0)

    def test_the_guests_own_operators_and_allocators(self):
        program = self.compile(
            """
            #include <cstdlib>
            #include <valgrind/valgrind.h>
            void *operator new(size_t size) { return malloc(size); }
            char pool[900000];
            void carve() { VALGRIND_MALLOCLIKE_BLOCK(pool, 100, 0, 0); }
            void widen() { VALGRIND_RESIZEINPLACE_BLOCK(pool, 100, 900000, 0); }
            int main() { new char[500000]; carve(); widen(); VALGRIND_FREELIKE_BLOCK(pool, 0); }
            """,
            name="guest.cpp",
        )
        snapshots = self.profile(program)
        held = by_function(peak_of(snapshots))
        self.assertEqual((held["main"], held["widen()"], snapshots[-1]["heap"]), (500000, 900000, 500000))

    def test_a_death_by_signal_and_a_fork_leave_profiles(self):
        program = self.compile(
            """
            #include <signal.h>
            #include <stdlib.h>
            #include <unistd.h>
            int main(void) {
                malloc(1000);
                if (!fork()) { malloc(2000); return 0; }
                wait(0); chdir("/"); raise(SIGTERM);
            }
            """
        )
        self.vigil("--tool=massif", program, status=-signal.SIGTERM)
        peaks = [peak_of(parse(path.read_text()))["heap"] for path in self.folder.glob("massif.out.*")]
        self.assertEqual(sorted(peaks), [1000, 3000])

    def test_xtree_memory(self):
        self.profile("--xtree-memory=full", "--xtree-memory-file=tree", self.compile(EXAMPLE))
        self.assertIn("totals: 10000 3 20000 13 10000 10\n", (self.folder / "tree").read_text())

    def test_bad_options(self):
        for options, cause in [
            (["--threshold=101"], "--threshold"),
            (["--threshold=x"], "--threshold"),
            (["--max-snapshots=3"], "from 10 to 1000"),
            (["--stacks=yes", "--pages-as-heap=yes"], "--stacks"),
            (["--massif-out-file=missing/out"], "missing/out: No such file"),
        ]:
            self.assert_refused(self.vigil("-q", "--tool=massif", *options, "/bin/true"), 1, cause)
