"""valgrind.h's function wrapping and replacement."""

from support import VigilTest

LIBRARY = "int area(int w, int h) { return w * h; }\n"
PROGRAM = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <valgrind/valgrind.h>

    int area(int, int);
    int depth(int n) { return n ? depth(n - 1) + 1 : 0; }
    int secret(void) { return 1; }
    static int allocations;

    int I_WRAP_SONAME_FNNAME_ZU(NONE, depth)(int n) {
        OrigFn original;
        int result;
        VALGRIND_GET_ORIG_FN(original);
        CALL_FN_W_W(result, original, n);
        return result + 10;
    }
    int I_WRAP_SONAME_FNNAME_ZZ(libshapeZdsoZa, arZa)(int w, int h) {
        OrigFn original;
        int result;
        VALGRIND_GET_ORIG_FN(original);
        CALL_FN_W_WW(result, original, w + 1, h);
        return result;
    }
    void *I_WRAP_SONAME_FNNAME_ZU(libcZdsoZa, calloc)(size_t count, size_t size) {
        OrigFn original;
        void *result;
        VALGRIND_GET_ORIG_FN(original);
        CALL_FN_W_WW(result, original, count, size);
        allocations += size == 77;
        return result;
    }
    int I_REPLACE_SONAME_FNNAME_ZU(NONE, secret)(void) {
        OrigFn original;
        VALGRIND_GET_ORIG_FN(original);
        return original.nraddr ? 2 : 3;
    }

    int main(void) {
        free(calloc(1, 77));
        printf("%d %d %d %d\\n", depth(2), area(2, 5), secret(), allocations);
    }
"""


class Wrapping(VigilTest):
    def test_wrappers_reach_the_program_its_libraries_and_the_allocator(self):
        self.write("shape.c", LIBRARY)
        self.write("main.c", PROGRAM)
        library = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libshape.so.1", "shape.c", "-o", "libshape.so.1"]
        self.run_command(*library, status=0)
        self.run_command("gcc", "-g", "main.c", "libshape.so.1", "-Wl,-rpath,$ORIGIN", "-o", "main", status=0)
        self.assertEqual(self.run_command("./main").stdout, "2 10 1 0\n")
        for tool in ("none", "memcheck"):
            result = self.vigil("-q", f"--tool={tool}", "./main", status=0)
            self.assertEqual((result.stdout, result.stderr), ("32 15 3 1\n", ""))
