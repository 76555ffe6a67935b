"""Prints suppressions that match nothing in large.c, in the styles that people write."""

import sys

STYLES = [
    "Memcheck:Addr1\nfun:overrun\nfun:caller_{0}",
    "Memcheck:Leak\nmatch-leak-kinds: definite\nfun:malloc\nfun:leak\nfun:step_a0\nfun:caller_{0}",
    "Memcheck:Leak\nfun:malloc\n...\nfun:caller_{0}",
    "Memcheck:Leak\nfun:*alloc\n...\nobj:*/library_{0}.so*",
    "Memcheck:Addr1\n...\nfun:*Class{0}*",
]
for number in range(int(sys.argv[1])):
    print(f"{{\nrule_{number}\n{STYLES[number % len(STYLES)].format(number)}\n}}")
