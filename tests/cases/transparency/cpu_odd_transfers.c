// build: gcc -O2 -g -no-pie -mno-red-zone
// about: calls that never return, returns with no call, loop, ret with a count, iretq and far operands

#include <stdio.h>

long leaks_frames(long count), returns_elsewhere(void), loops(long count), pops_arguments(void),
    interrupt_return(void), far_operands(void);
long cell = 41;
__asm__(".pushsection .text\n"
        "leaks_frames: xor %eax, %eax\n"
        "1: call 2f\n"
        "ud2\n"
        "2: add $8, %rsp\n"
        "inc %rax\n"
        "cmp %rdi, %rax\n"
        "jne 1b\n"
        "ret\n"
        "returns_elsewhere: call 1f\n"
        "ud2\n"
        "1: addq $2 + 3f - 1b, (%rsp)\n"
        "ret\n"
        "3: push $4f\n"
        "ret\n"
        "4: mov $7, %eax\n"
        "ret\n"
        "loops: mov %rdi, %rcx\n"
        "xor %eax, %eax\n"
        "jrcxz 2f\n"
        "1: add %rcx, %rax\n"
        "loop 1b\n"
        "2: ret\n"
        "pops_arguments: push $5\n"
        "push $6\n"
        "call 1f\n"
        "ret\n"
        "1: mov 8(%rsp), %rax\n"
        "imul 16(%rsp), %rax\n"
        "ret $16\n"
        "interrupt_return: mov %rsp, %rdx\n"
        "mov %ss, %eax\n"
        "push %rax\n"
        "push %rdx\n"
        "pushfq\n"
        "mov %cs, %eax\n"
        "push %rax\n"
        "push $1f\n"
        "iretq\n"
        "1: mov $9, %eax\n"
        "ret\n"
        "far_operands: movabs cell, %rax\n"
        "movabs $cell + 0x80000000, %rdx\n"
        "add -0x80000000(%rdx), %rax\n"
        "mov $cell - 0x7ffffffc, %rdx\n"
        "add 0x7ffffffc(%rdx), %rax\n"
        "movabs $cell + 0x500000000, %rdx\n"
        "add (%edx), %rax\n"
        "ret\n"
        ".popsection");

int main(void)
{
    printf("%ld %ld %ld %ld\n", leaks_frames(20000), returns_elsewhere(), loops(0), loops(10));
    printf("%ld %ld %ld\n", pops_arguments(), interrupt_return(), far_operands());
}
