"""--track-origins through integer arithmetic, inline and by the exact rules."""

from support import VigilTest

# Each result is undefined because of `first` or `second`: its first undefined input decides.
CASES = [
    ("add %1, %0", "first", "second", "first"),
    ("add %1, %0", "defined", "second", "second"),
    ("xor %2, %0", "defined", "second", "second"),
    ("sub %2, %0", "first", "second", "first"),
    ("or %1, %0", "defined", "second", "second"),
    ("imul $7, %1, %0", "first", "second", "second"),
    ("lea 4(%0, %1, 2), %0", "defined", "second", "second"),
    ("cmp %1, %0; setb %b0", "defined", "second", "second"),
]


class Arithmetic(VigilTest):
    def test_a_result_has_the_origin_of_its_first_undefined_input(self):
        lines = [
            "#include <stdlib.h>",
            "static void *make_first(void) { return malloc(8); }",
            "static void *make_second(void) { return malloc(8); }",
            "int main(void) {",
            "long *first = make_first(), *second = make_second(), defined[] = {1 << 20}, result;",
        ]
        for code, target, source, _ in CASES:
            lines.append(
                f'__asm__("{code}" : "=&r"(result) : "r"(*{source}), "m"(*{source}), "0"(*{target}));'
            )
            lines.append("if (result & 0x101) srand(1);")
        program = self.compile("\n".join([*lines, "free(first); free(second); }"]))
        for option in ("--stats=no", "--force-tracked=yes", "--force-exact=yes"):
            errors = self.xml_report("--track-origins=yes", option, program).findall("error")
            makers = [error.findtext("stack[2]/frame[2]/fn") for error in errors]
            self.assertEqual(makers, [f"make_{case[3]}" for case in CASES], option)
