"""Go programs run as they do natively, and draw no report."""


from support import BUILD, GUESTS, VigilTest

ENVIRONMENT = {"GOCACHE": str(BUILD.resolve() / "go-cache"), "GOFLAGS": "-buildvcs=false"}

WITH_C = """
    package main

    // #include <stdlib.h>
    // static int peek(int *block) { return block[1]; }
    import "C"

    func main() {
        block := (*C.int)(C.malloc(4))
        C.peek(block)
        if *block == 7 {
            println("seven")
        }
    }
"""


class Go(VigilTest):
    def build(self, source, *flags):
        self.run_command("go", "build", "-o", "guest", *flags, source, env=ENVIRONMENT, status=0)
        return self.folder / "guest"

    def test_goroutines(self):
        for flags in ([], ["-ldflags=-s"]):
            program = self.build(GUESTS / "goroutines.go", *flags)
            self.assertEqual(self.vigil(program, status=0).stdout, self.run_command(program).stdout)
            self.assertEqual(self.error_kinds(program), [])

    def test_c_is_told_from_go_in_a_stripped_program(self):
        source = """
            package main

            // #cgo CFLAGS: -O0 -w
            // #include <stdio.h>
            // static void use(void) { int unset[64]; if (unset[3] & 1) puts("odd"); }
            import "C"

            func main() { C.use() }
        """
        program = self.build(self.write("main.go", source), "-ldflags=-s")
        self.assertEqual(self.error_kinds("--leak-check=no", program), ["UninitCondition"])

    def test_the_c_heap_is_still_checked(self):
        kinds = self.error_kinds("--show-leak-kinds=none", self.build(self.write("main.go", WITH_C)))
        self.assertEqual(kinds, ["InvalidRead", "UninitCondition"])
