// build: gcc -O1 -g
// about: generated code returns a flag to an indirect call, as Lisp does, and has data just below its stack, as Erlang does

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

extern const char code_start[], code_end[], returns_flag[], fills_below_stack[];
__asm__(".pushsection .rodata\n"
        "code_start:\n"
        "gives: add $-1, %rdi\n"
        "mov (%rsi), %rdx\n"
        "ret\n"
        "returns_flag: lea gives(%rip), %rax\n"
        "call *%rax\n"
        "mov $0, %eax\n"
        "setc %al\n"
        "ret\n"
        "fills: movq $7, -64(%rsp)\n"
        "ret\n"
        "fills_below_stack: mov %rsp, %rdx\n"
        "mov %rdi, %rsp\n"
        "call fills\n"
        "mov %rdx, %rsp\n"
        "ret\n"
        "code_end:\n"
        ".popsection");

/* A load of undefined bits comes between the instruction that sets the flag and the return. */
long returns_flag_in_text(long carry, const long *unset);
__asm__(".pushsection .text\n"
        "compares: bt $0, %edi\n"
        "mov (%rsi), %rdx\n"
        "ret\n"
        "returns_flag_in_text: lea compares(%rip), %rax\n"
        "call *%rax\n"
        "mov $0, %eax\n"
        "setc %al\n"
        "ret\n"
        ".popsection");

int main(void)
{
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, code_start, code_end - code_start);
    long *heap = malloc(64 * sizeof *heap);
    for (long i = 0; i < 4; i++)
        printf("%ld %ld\n", ((long (*)(long, long *))(code + (returns_flag - code_start)))(i & 1, heap),
               returns_flag_in_text(i & 1, heap));
    ((void (*)(long *))(code + (fills_below_stack - code_start)))(heap + 64);
    printf("%ld\n", heap[55]);
    free(heap);
}
