"""The conservative collectors of Ruby and SBCL draw no report, and the C that they scan is still checked."""

from support import VigilTest

COLLECTS = """
    fiber = Fiber.new { loop { GC.start; Fiber.yield } }
    Thread.new { 3.times { GC.start } }.join
    3.times { fiber.resume }
    GC.compact
    puts (1..50000).map(&:to_s).size
"""


class Ruby(VigilTest):
    def test_collections_are_silent(self):
        result = self.vigil("-q", "ruby", "--disable-gems", self.write("main.rb", COLLECTS), status=0)
        self.assertEqual((result.stdout, result.stderr), ("50000\n", ""))

    def test_a_scanned_frame_stays_undefined(self):
        source = """
            void Init_unset(void) {
                int locals[32];
                rb_gc_start();
                if (locals[7] == 77) puts("77");
            }
        """
        library = self.compile(source, "-shared", "-fPIC", name="unset.c").rename(self.folder / "unset.so")
        result = self.vigil("-q", "ruby", "--disable-gems", "-r", library, "-e", "", status=0)
        self.assertEqual(result.stderr.count("uninitialised"), 1, result.stderr)
        self.assertIn("Init_unset (unset.c:5)", result.stderr)


class Sbcl(VigilTest):
    def test_compiles_and_collects(self):
        form = "(progn (gc :full t) (princ (funcall (compile nil '(lambda (n) (floor n 3))) 20)))"
        result = self.vigil("-q", "sbcl", "--noinform", "--non-interactive", "--eval", form, status=0)
        self.assertEqual((result.stdout, result.stderr), ("6", ""))
