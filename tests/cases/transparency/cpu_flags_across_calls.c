// build: gcc -O2 -g
// about: hand-written code passes the carry flag into calls and out of returns, past loads and pops

#include <stdio.h>

long returned(long carry), returned_indirectly(long carry), passed(long carry), passed_indirectly(long carry);
__asm__(".pushsection .text\n"
        "gives: push %rbx\n"
        "add $-1, %rdi\n"
        "jmp 1f\n"
        "1: mov (%rsp), %rax\n"
        "pop %rbx\n"
        "ret\n"
        "takes: mov (%rsp), %rax\n"
        "mov $0, %eax\n"
        "setc %al\n"
        "ret\n"
        "returned: call gives\n"
        "mov $0, %eax\n"
        "setc %al\n"
        "ret\n"
        "passed: add $-1, %rdi\n"
        "mov (%rsp), %rax\n"
        "call takes\n"
        "ret\n"
        ".balign 16384\n"
        "compares: push %rbx\n"
        "bt $0, %edi\n"
        "pop %rbx\n"
        "ret\n"
        "returned_indirectly: lea compares(%rip), %rax\n"
        "call *%rax\n"
        "mov $0, %eax\n"
        "setc %al\n"
        "ret\n"
        "passed_indirectly: lea takes(%rip), %rdx\n"
        "bt $0, %edi\n"
        "mov (%rsp), %rax\n"
        "call *%rdx\n"
        "ret\n"
        ".popsection");

int main(void)
{
    for (long i = 0; i < 4; i++)
        printf("%ld %ld %ld %ld\n", returned(i & 1), returned_indirectly(i & 1), passed(i & 1),
               passed_indirectly(i & 1));
}
