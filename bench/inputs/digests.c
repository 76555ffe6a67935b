/* Computes with undefined integers: hashes and checksums of records that have padding. Client requests stand
 * in for real padding, so that the digests can be printed. An argument picks one function by its number. */
#include <nmmintrin.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <valgrind/memcheck.h>

enum { WORDS = 1 << 15, BYTES = 8 * WORDS, RECORD_BYTES = 32, PADDING_AT = 9, PADDING_BYTES = 7 };

static uint64_t fnv(const uint64_t *words)
{
    uint32_t hash = 2166136261;
    for (size_t i = 0; i < BYTES; i++)
        hash = (hash ^ ((const uint8_t *)words)[i]) * 16777619;
    return hash;
}

static uint64_t multiply_and_rotate(const uint64_t *words)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < WORDS; i++) {
        uint64_t word = words[i] * 0xc2b2ae3d27d4eb4f;
        hash ^= (word << 31 | word >> 33) * 0x9e3779b185ebca87;
        hash = (hash << 27 | hash >> 37) * 5 + 0x52dce729;
    }
    return hash;
}

static uint64_t fold_products(const uint64_t *words)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < WORDS; i += 2) {
        unsigned __int128 product =
            (unsigned __int128)(words[i] ^ 0xe7037ed1a0b428db) * (words[i + 1] ^ hash);
        hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return hash;
}

static uint64_t crc(const uint64_t *words)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < WORDS; i++)
        sum = _mm_crc32_u64(sum, words[i]);
    return sum;
}

static uint64_t ones_complement(const uint64_t *words)
{
    uint64_t sum = 0, largest = 0, repeats = 0;
    for (size_t i = 1; i < WORDS; i++) {
        sum += words[i];
        sum += sum < words[i];
        largest = words[i] > largest ? words[i] : largest;
        repeats += words[i] == words[i - 1];
    }
    return sum + largest + repeats;
}

static uint32_t rotate(uint32_t word, int count)
{
    return word >> count | word << (32 - count);
}

/* The rounds of SHA-256. */
static uint64_t compress(const uint64_t *words)
{
    uint32_t a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8;
    for (size_t i = 0; i < 2 * WORDS; i++) {
        uint32_t word;
        memcpy(&word, (const char *)words + 4 * i, sizeof word);
        uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + word;
        uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first + 0x428a2f98, d = c, c = b, b = a, a = first + second;
    }
    return a;
}

int main(int argc, char **argv)
{
    static const struct {
        uint64_t (*digest)(const uint64_t *);
        int rounds;
    } functions[] = {{fnv, 50},  {multiply_and_rotate, 300}, {fold_products, 400},
                     {crc, 600}, {ones_complement, 300},     {compress, 80}};
    uint64_t *words = malloc(BYTES);
    for (size_t i = 0; i < WORDS; i++)
        words[i] = i * 0x9e3779b97f4a7c15;
    for (size_t at = 0; at < BYTES; at += RECORD_BYTES)
        VALGRIND_MAKE_MEM_UNDEFINED((char *)words + at + PADDING_AT, PADDING_BYTES);
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        uint64_t sum = 0;
        for (int round = 0; round < functions[i].rounds && (argc < 2 || atol(argv[1]) == (long)i); round++)
            sum += functions[i].digest(words);
        VALGRIND_MAKE_MEM_DEFINED(&sum, sizeof sum);
        printf("%016lx\n", sum);
    }
    free(words);
}
