"""Real callers of Valgrind work through the link of that name, and notice a planted bug."""

import os
from xml.etree import ElementTree

from support import BUILD, VIGIL_REPORT, VigilTest

THROUGH_LINK = {"PATH": f"{BUILD / 'compat'}:{os.environ['PATH']}"}
SOUND = "int main(void) { return 0; }\n"
BUGGY = """\
    #include <stdlib.h>
    int main(void)
    {
        volatile char *block = malloc(4);
        block[4] = 1;
        block = 0;
        return 0;
    }
    """


class Callers(VigilTest):
    def call(self, *command, **options):
        return self.run_command(*command, env=THROUGH_LINK, **options)

    def write_programs(self):
        self.write("sound.c", SOUND)
        self.write("buggy.c", BUGGY)

    def test_ctest_counts_the_defects(self):
        self.write_programs()
        self.write(
            "CMakeLists.txt",
            """\
            cmake_minimum_required(VERSION 3.16)
            project(planted C)
            include(CTest)
            foreach(name sound buggy)
                add_executable(${name} ${name}.c)
                add_test(${name} ${name})
            endforeach()
            """,
        )
        self.call("cmake", "-S.", "-Bbuild", "-DCMAKE_BUILD_TYPE=Debug", status=0)
        self.call("cmake", "--build", "build", status=0)
        build = self.folder / "build"
        self.assertIn(f"={BUILD}/compat/valgrind\n", (build / "CMakeCache.txt").read_text())
        self.call("ctest", "-T", "memcheck", cwd=build, status=0)

        results = ElementTree.parse(next(build.glob("Testing/*/DynamicAnalysis.xml")))
        defects = {
            test.findtext("Name"): {defect.get("type"): defect.text for defect in test.iter("Defect")}
            for test in results.iterfind("DynamicAnalysis/Test")
        }
        self.assertEqual(defects, {"buggy": {"IPW": "1", "Memory Leak": "1"}})

    def test_meson_fails_only_the_buggy_test(self):
        self.write_programs()
        self.write(
            "meson.build",
            """\
            project('planted', 'c')
            foreach name : ['sound', 'buggy']
                test(name, executable(name, name + '.c'))
            endforeach
            """,
        )
        self.call("meson", "setup", "build", status=0)
        self.call("meson", "test", "-Cbuild", status=0)
        wrapper = "--wrapper=valgrind --error-exitcode=1"
        output = self.call("meson", "test", "-Cbuild", wrapper, status=1).stdout
        self.assertRegex(output, r"sound +OK")
        self.assertRegex(output, r"buggy +FAIL")
        log = (self.folder / "build/meson-logs/testlog-valgrind.txt").read_text()
        self.assertIn("main (buggy.c:5)", log)
        self.assertIn("vigil", log)

    def test_the_ranks_of_an_mpi_job_merge(self):
        program = self.compile(
            """\
            #include <mpi.h>
            #include <stdio.h>
            #include <stdlib.h>
            int main(int argc, char **argv)
            {
                int rank, sum, *cells = calloc(4, sizeof *cells);
                MPI_Init(&argc, &argv);
                MPI_Comm_rank(MPI_COMM_WORLD, &rank);
                cells[4] = rank;
                free(cells);
                if (rank == 1)
                    sum = cells[0];
                MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
                printf("%d\\n", sum);
                return MPI_Finalize();
            }
            """,
            name="job.c",
            compiler="mpicc.openmpi",
        )
        # Shared memory and loopback only.
        mpirun = "mpirun.openmpi -n 2 --host localhost:2 --bind-to none --mca plm_rsh_agent false".split()
        mpirun += "--mca pml ob1 --mca mtl ^ofi --mca btl self,vader --mca oob_tcp_if_include lo".split()
        mpirun += ["--allow-run-as-root"] if os.geteuid() == 0 else []
        checker = ["valgrind", "--xml=yes", "--xml-file=rank-%q{OMPI_COMM_WORLD_RANK}.xml"]
        result = self.call(*mpirun, *checker, "--show-leak-kinds=none", program, status=0)
        self.assertEqual(result.stdout, "1\n1\n")

        merged = self.run_command(VIGIL_REPORT, "rank-0.xml", "rank-1.xml", status=0).stdout.split("\n\n")
        (both,) = [error for error in merged if "main (job.c:9)" in error]
        self.assertRegex(both, r"(?s)^Invalid write of size 4.*in 2 processes\n +rank-0.xml.*\n +rank-1.xml")
        (one,) = [error for error in merged if "main (job.c:12)" in error]
        self.assertRegex(one, r"(?s)^Invalid read of size 4.*in 1 process\n +rank-1.xml")
