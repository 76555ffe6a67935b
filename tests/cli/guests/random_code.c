/* Runs random machine code on a buffer with random undefined bits, and prints a digest of the results and of
 * which bits the checker calls undefined. The CPU is the oracle: a bit that changes when only undefined bits
 * do must be undefined. Arguments: the seed and the number of programs. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <valgrind/memcheck.h>

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, BASE = RBX, STEADY = 12 };
enum {
    DATA_BYTES = 128,
    REGISTERS_AT = DATA_BYTES,
    VECTORS_AT = REGISTERS_AT + 128,
    BYTES = VECTORS_AT + 128
};
enum { CODE_BYTES = 16384, VECTORS = 4, FILLS = 12 };

static uint64_t state;
static uint8_t *at;

static uint64_t random_word(void)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state ^ state >> 29;
}

static unsigned below(unsigned limit)
{
    return (random_word() >> 20) % limit;
}

static void put(uint64_t value, int bytes)
{
    memcpy(at, &value, 8);
    at += bytes;
}

static int any_register(void)
{
    static const int usable[] = {RAX, RCX, RDX, RBP, RSI, RDI, 8, 9, 10, 11, 13};
    return usable[below(sizeof usable / sizeof *usable)];
}

/* `rm` is a register, or ~offset in the buffer. */
static void modrm(int reg, int rm)
{
    put(rm >= 0 ? 0xc0 | (reg & 7) << 3 | (rm & 7) : 0x80 | (reg & 7) << 3 | BASE, 1);
    if (rm < 0)
        put(~rm, 4);
}

static void instruction(int prefix, unsigned opcode, int size, int reg, int rm)
{
    if (size == 2)
        put(0x66, 1);
    if (prefix)
        put(prefix, 1);
    put(0x40 | (size == 8) << 3 | (reg > 7) << 2 | (rm > 7), 1);
    if (opcode > 0xff)
        put(0x0f, 1);
    if (opcode > 0xfff)
        put(opcode >> 8, 1);
    put(opcode, 1);
    modrm(reg, rm);
}

static int any_memory(int size)
{
    int offset = below(DATA_BYTES - 32);
    return ~(below(4) ? offset / size * size : offset);
}

static int any_operand(int size)
{
    return below(2) ? any_register() : any_memory(size);
}

static void scalar(void)
{
    static const unsigned pairs[] = {0x88, 0x8a, 0x88, 0x8a, 0x20, 0x22, 0x08,
                                     0x0a, 0x30, 0x02, 0x28, 0x84, 0x38};
    static const unsigned extensions[] = {0xfb6, 0xfb7, 0xfbe, 0xfbf};
    static const int shifts[] = {0, 1, 4, 5, 7};
    int size = 1 << below(4), wide = size > 1;
    switch (below(8)) {
    case 0:
        return instruction(0, extensions[below(4)], 4 << below(2), any_register(), any_operand(2));
    case 1:
        instruction(0, 0x80 + wide, size, below(2) ? 1 : 4, any_operand(size));
        return put(random_word(), size < 4 ? size : 4);
    case 2:
        instruction(0, 0xc0 + wide, size, shifts[below(5)], any_operand(size));
        return put(1 + below(size * 8 - 1), 1);
    case 3:
        instruction(0, 0xc6 + wide, size, 0, any_operand(size));
        return put(random_word(), size < 4 ? size : 4);
    default:
        return instruction(0, pairs[below(sizeof pairs / sizeof *pairs)] + wide, size, any_register(),
                           any_operand(size));
    }
}

/* The operand of a three-byte VEX instruction of 4 or 8 bytes. */
static void vex(int map, int prefix, int opcode, int size, int reg, int other, int rm)
{
    put(0xc4, 1);
    put((reg < 8) << 7 | 0x40 | (rm < 8) << 5 | map, 1);
    put((size == 8) << 7 | (15 - other) << 3 | prefix, 1);
    put(opcode, 1);
    modrm(reg, rm);
}

static uint64_t any_constant(void)
{
    return below(2) ? random_word() : (uint64_t)below(12) - 2;
}

static void address_arithmetic(int size)
{
    int to = any_register(), base = any_register(), index = below(4) ? any_register() : base;
    int has_base = below(4), has_index = !has_base || below(4);
    put(0x40 | (size == 8) << 3 | (to > 7) << 2 | (has_index && index > 7) << 1 | (base > 7), 1);
    put(0x8d, 1);
    put((has_base ? 0x84 : 0x04) | (to & 7) << 3, 1);
    put(below(4) << 6 | (has_index ? index & 7 : RSP) << 3 | (has_base ? base & 7 : RBP), 1);
    put(below(2) ? any_constant() : 0, 4);
}

/* An instruction that sets all the flags, none of them to a value that the architecture leaves open. */
static void set_flags(void)
{
    static const unsigned operations[] = {0, 1, 4, 5, 6, 7, 7}; /* add, or, and, sub, xor, cmp */
    int size = 1 << below(4), wide = size > 1, operation = operations[below(7)];
    if (!below(8))
        return instruction(0, 0xf6 + wide, size, 3, any_operand(size)); /* neg */
    if (below(3))
        return instruction(0, (below(8) ? 8 * operation + 2 * below(2) : 0x84) + wide, size, any_register(),
                           any_operand(size));
    instruction(0, 0x80 + wide, size, operation, any_operand(size));
    put(any_constant(), size < 4 ? size : 4);
}

static void use_flags(void)
{
    int size = 1 << below(4);
    if (!below(3))
        instruction(0, 0xf90 + below(16), 1, 0, any_operand(1));
    else if (below(2) && size > 1)
        instruction(0, 0xf40 + below(16), size, any_register(), any_operand(size));
    else
        instruction(0, (below(2) ? 0x12 : 0x1a) + (size > 1), size, any_register(), any_operand(size));
}

static void arithmetic(void)
{
    int size = 1 << below(4), wide = size > 1, large = 4 << below(2);
    int reg = any_register(), other = any_register(), rm = any_operand(8);
    switch (below(14)) {
    case 0:
        return set_flags();
    case 1:
        return address_arithmetic(large);
    case 2:
        return instruction(0, 0xfe + wide, size, below(2), rm); /* inc, dec */
    case 3:
        return instruction(0, 0xf6 + wide, size, 2 + below(4), rm); /* not, neg, mul, imul */
    case 4:
        return instruction(0, 0xfaf, large, reg, rm); /* imul */
    case 5:
        instruction(0, 0x69, large, reg, rm); /* imul */
        return put(any_constant(), 4);
    case 6:
        return instruction(0, 0xd0 + 2 * below(2) + wide, size, (int[]){0, 1, 4, 5, 7}[below(5)], rm);
    case 7:
        instruction(0, below(2) ? 0xfa4 : 0xfac, large, reg, rm); /* shld, shrd */
        return put(below(64), 1);
    case 8:
        return put((0x40 | (large & 8) | (reg > 7)) | 0x0f << 8 | (0xc8 + (reg & 7)) << 16, 3); /* bswap */
    case 9:
        return instruction(0xf2, 0x38f0 + wide, size, reg, rm); /* crc32 */
    case 10:
        return vex(2, 1 + below(3), 0xf7, large, reg, other, rm); /* shlx, sarx, shrx */
    case 11:
        return below(2) ? vex(2, 0, 0xf2, large, reg, other, rm)
                        : vex(2, 3, 0xf6, large, reg, other, rm); /* andn, mulx */
    case 12:
        vex(3, 3, 0xf0, large, reg, 0, rm); /* rorx */
        return put(below(64), 1);
    default:
        return put(0x9848, 2); /* cdqe */
    }
}

/* Unmasked EVEX moves, of any length and through a high register too. */
static void evex_move(void)
{
    int length = below(3), reg = below(VECTORS),
        rm = below(2) ? ~below(DATA_BYTES - 64) : (int)below(VECTORS);
    for (int stores = 0; stores < 2;
         stores++, rm = below(2) ? ~below(DATA_BYTES - 64) : (int)below(VECTORS)) {
        put(0x62 | (reg ? 0xf1 : 0xe1) << 8 | (0x7e + below(2)) << 16 | (8 | length << 5) << 24, 4);
        put(stores ? 0x7f : 0x6f, 1);
        modrm(reg, rm);
    }
}

static void vector(void)
{
    static const struct {
        int prefix, opcode;
    } forms[] = {
        {0, 0xf10},    {0, 0xf11},    {0xf3, 0xf6f}, {0xf3, 0xf7f}, {0xf2, 0xf10}, {0xf2, 0xf11},
        {0xf3, 0xf10}, {0xf3, 0xf11}, {0xf3, 0xf7e}, {0x66, 0xfd6}, {0, 0xf14},    {0, 0xf16},
        {0, 0xf12},    {0x66, 0xf6c}, {0, 0xf58},    {0x66, 0xf59}, {0xf3, 0xf58}, {0xf2, 0xf5c},
    };
    int form = below(sizeof forms / sizeof *forms), rm = below(3) ? any_memory(8) : (int)below(VECTORS);
    if (!below(8) && __builtin_cpu_supports("avx512bw")) {
        evex_move();
    } else if (!below(4)) {
        instruction(0x66, below(2) ? 0xf6e : 0xf7e, 4 << below(2), below(VECTORS), any_operand(8));
    } else if (!below(4)) {
        put(0xc5 | (below(2) ? 0xfc : 0xf8) << 8 | (0x10 + below(2)) << 16, 3); /* vmovups */
        modrm(below(VECTORS), rm);
    } else if (!below(3)) {
        static const int opcodes[] = {0x58, 0x59, 0x14, 0x15, 0x5d}; /* add, multiply, interleave, minimum */
        put(0xc5 | (0xf8 - (below(VECTORS) << 3) + below(2) * 4 + below(2)) << 8 | opcodes[below(5)] << 16,
            3);
        modrm(below(VECTORS), rm);
    } else if (!below(8)) {
        put(0x77f8c5, 3); /* vzeroupper */
    } else {
        instruction(forms[form].prefix, forms[form].opcode, 4, below(VECTORS),
                    rm < 0 && form > 9 ? rm | 15 : rm);
    }
}

static void push_or_pop(int opcode, int reg)
{
    put((0x40 | (reg > 7)) | (opcode + (reg & 7)) << 8, 2);
}

static void statements(int count, int depth);

/* A displacement to the end of a nested run of statements, which may end in a return. */
static void over_statements(int depth, int returns)
{
    uint8_t *displacement = at;
    at += 4;
    statements(1 + below(3), depth + 1);
    if (returns)
        put(0xc3, 1);
    int32_t distance = at - displacement - 4;
    memcpy(displacement, &distance, 4);
}

static void statements(int count, int depth)
{
    while (count--) {
        switch (below(depth > 1 ? 12 : 19)) {
        case 0 ... 3:
            vector();
            break;
        case 4 ... 7:
            arithmetic();
            break;
        case 12:
            push_or_pop(0x50, any_register());
            statements(below(3), depth + 1);
            push_or_pop(0x58, any_register());
            break;
        case 13: /* a branch on a defined value, with a move while its flags are live */
            instruction(0, 0x83, 8, 7, STEADY);
            put(below(256), 1);
            instruction(0, below(2) ? 0x8b : 0x89, 8, any_register(), any_memory(8));
            put(0x800f + (below(16) << 8), 2);
            over_statements(depth, 0);
            break;
        case 14: { /* a function, called directly or through r14 */
            put(0xe9, 1);
            uint8_t *function = at + 4;
            over_statements(depth, 1);
            int direct = below(2);
            put(direct ? 0xe8 : 0x358d4c, direct ? 1 : 3);
            put(function - (at + 4), 4);
            if (!direct)
                put(0xd6ff41, 3);
            break;
        }
        case 15: /* lea r14, next; jmp r14 */
            put(0x03358d4c, 7);
            put(0xe6ff41, 3);
            break;
        case 16: /* flags that may be undefined go into a register */
            set_flags();
            instruction(0, 0x8b, 8, any_register(), any_operand(8));
            for (int users = 1 + below(2); users--;)
                use_flags();
            break;
        case 17: { /* a loop of three rounds, counted in r15 */
            push_or_pop(0x50, 15);
            put(0x03bf41, 6);
            uint8_t *head = at;
            statements(1 + below(5), depth + 1);
            put(0x850f01ef8341, 6); /* sub r15d, 1; jnz */
            put(head - (at + 4), 4);
            push_or_pop(0x58, 15);
            break;
        }
        default:
            scalar();
        }
    }
}

static void move_all_registers(int stores)
{
    for (int reg = 0; reg < 14; reg++)
        if (reg != RSP && reg != BASE && reg != STEADY)
            instruction(0, stores ? 0x89 : 0x8b, 8, reg, ~(REGISTERS_AT + reg * 8));
    for (int reg = 0; reg < VECTORS; reg++) {
        put(0x10fcc5 + (stores << 16), 3);
        modrm(reg, ~(VECTORS_AT + reg * 32));
    }
}

static void generate(uint8_t *code)
{
    static const int saved[] = {RBX, RBP, 12, 13, 14};
    at = code;
    for (int i = 0; i < 5; i++)
        push_or_pop(0x50, saved[i]);
    instruction(0, 0x8b, 8, BASE, RDI);
    instruction(0, 0x8b, 8, STEADY, RSI);
    move_all_registers(0);
    statements(4 + below(24), 0);
    move_all_registers(1);
    for (int i = 5; i--;)
        push_or_pop(0x58, saved[i]);
    put(0xc3, 1);
}

static uint8_t random_undefined_bits(int density)
{
    static const uint8_t patterns[] = {0xff, 0xff, 0xff, 0x96, 0xf0, 0x01};
    return (int)below(16) >= density ? 0 : below(4) ? patterns[below(6)] : below(256);
}

static uint64_t mix(uint64_t digest, const uint8_t *bytes)
{
    for (int i = 0; i < BYTES; i++)
        digest = (digest ^ bytes[i]) * 0x100000001b3;
    return digest;
}

int main(int argc, char **argv)
{
    state = strtoul(argv[1], NULL, 10);
    int programs = atoi(argv[2]);
    uint64_t results = 0, shadows = 0;
    uint8_t *buffer = malloc(BYTES);
    for (int number = 0; number < programs; number++) {
        uint8_t *code = mmap(NULL, CODE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        generate(code);
        mprotect(code, CODE_BYTES, PROT_READ | PROT_EXEC | (number % 4 ? 0 : PROT_WRITE));
        void (*run)(uint8_t *, long) = (void (*)(uint8_t *, long))code;

        /* The same code meets several patterns, and so runs in several versions. */
        for (int round = 0; round < 6; round++) {
            uint8_t input[BYTES], undefined[BYTES], output[BYTES], reported[BYTES] = {0};
            long steady = (int8_t)below(256);
            for (int i = 0, density = 0; i < BYTES; i++) {
                if (i % 8 == 0)
                    density = (int)below(12) < round ? 1 + below(16) : 0;
                input[i] = random_word() >> 32;
                undefined[i] = random_undefined_bits(density);
            }
            memcpy(buffer, input, BYTES);
            (void)VALGRIND_SET_VBITS(buffer, undefined, BYTES);
            run(buffer, steady);
            int checked = VALGRIND_GET_VBITS(buffer, reported, BYTES) == 1;
            (void)VALGRIND_MAKE_MEM_DEFINED(buffer, BYTES);
            memcpy(output, buffer, BYTES);
            results = mix(results, output);
            shadows = mix(shadows, reported);
            if (argc > 3)
                printf("%d %d %016lx\n", number, round, mix(0, reported));

            for (int fill = 0; fill < FILLS; fill++) {
                for (int i = 0; i < BYTES; i++)
                    buffer[i] = input[i] ^ (random_word() >> 32 & undefined[i]);
                run(buffer, steady);
                for (int i = 0; checked && i < BYTES; i++)
                    if ((buffer[i] ^ output[i]) & ~reported[i])
                        return printf("program %d: byte %d is wrongly defined\n", number, i);
            }
        }
        munmap(code, CODE_BYTES);
    }
    printf("results %016lx\nshadows %016lx\n", results, shadows);
    free(buffer);
}
