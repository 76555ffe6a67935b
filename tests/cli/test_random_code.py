"""Random machine code through the whole translator, with the CPU as the oracle."""

from support import GUESTS, VigilTest


class RandomCode(VigilTest):
    def test_every_path_gives_the_native_results_and_the_same_undefined_bits(self):
        command = [self.compile(GUESTS / "random_code.c", "-O2"), "7", "400"]
        native = self.run_command(*command, status=0).stdout
        self.assertEqual(self.vigil("-q", "--tool=none", *command, status=0).stdout, native)

        checked = self.vigil("-q", *command, status=0)
        self.assertEqual(checked.stderr, "")
        results, shadows = checked.stdout.splitlines()
        self.assertEqual(results, native.splitlines()[0])
        self.assertNotEqual(shadows, native.splitlines()[1])
        for option in ("--force-tracked=yes", "--force-exact=yes", "--track-origins=yes"):
            self.assertEqual(self.vigil("-q", option, *command, status=0).stdout, checked.stdout, option)
