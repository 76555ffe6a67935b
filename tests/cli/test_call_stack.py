"""The call stack that the translator keeps beside the guest's."""

from support import VigilTest


class CallStack(VigilTest):
    def test_more_calls_without_a_return_than_it_holds(self):
        """Not among the cases, since their tracked mode would take each call through the exact rules."""
        program = self.compile(
            r"""
            #include <stdio.h>
            long leak_frames(long count)
            {
                long made = 0;
                for (; made < count; made++)
                    __asm__ volatile("call 1f; ud2; 1: add $8, %%rsp" : : : "cc");
                return made;
            }
            int main(void) { printf("%ld\n", leak_frames(20000000)); }
            """,
            "-mno-red-zone",
        )
        for tool in ("memcheck", "none"):
            with self.subTest(tool):
                result = self.vigil("-q", f"--tool={tool}", program, status=0)
                self.assertEqual((result.stdout, result.stderr), ("20000000\n", ""))
