/* Small things that every module needs. Any thread may call them.
 *
 * The guest's x87 state and MXCSR stay in the CPU while the engine runs, so the engine does no
 * floating-point arithmetic. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* -1, 0 or 1, as a sort in rising order wants it. */
#define ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))

/* The least `index` below `count` for which `condition` holds, or else `count`. It must hold from there on.
 */
#define FIRST_WHERE(index, count, condition)                                                                 \
    ({                                                                                                       \
        size_t first_low = 0, first_high = (count);                                                          \
        while (first_low < first_high) {                                                                     \
            const size_t index = (first_low + first_high) / 2;                                               \
            if (condition)                                                                                   \
                first_high = (index);                                                                        \
            else                                                                                             \
                first_low = (index) + 1;                                                                     \
        }                                                                                                    \
        first_low;                                                                                           \
    })

uint64_t clock_nanoseconds(clockid_t clock);

/* Per-thread data at one fixed offset from %fs in every thread, where translated code can reach it. */
#define PER_THREAD __thread __attribute__((tls_model("local-exec")))

/* Ends the run with a message that says the fault is vigil's own. */
_Noreturn void internal_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define INVARIANT(condition)                                                                                 \
    (LIKELY(condition) ? (void)0 : internal_error("%s:%d: %s", __FILE_NAME__, __LINE__, #condition))

/* These end the run when memory is exhausted. */
void *allocate(size_t bytes); /* zeroed */
void *reallocate(void *old, size_t bytes);
/* Zeroed pages that cost nothing until touched. `address` is exact, or 0 for anywhere. */
void *reserve_pages(uint64_t address, size_t bytes, int protection);
/* For all but the first bytes. Those serve a small run, since a virtual machine's host may take milliseconds
 * to supply a huge page. */
void advise_huge_pages(void *start, size_t skipped, size_t length);

/* A growable array. Zero-initialise it; free `items` when done. */
#define ARRAY(type)                                                                                          \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }
#define ARRAY_PUSH(array, ...)                                                                               \
    do {                                                                                                     \
        if ((array)->count == (array)->capacity) {                                                           \
            (array)->capacity = (array)->capacity * 2 + 8;                                                   \
            (array)->items =                                                                                 \
                reallocate((array)->items, (array)->capacity * sizeof(__typeof__(*(array)->items)));         \
        }                                                                                                    \
        (array)->items[(array)->count++] = (__VA_ARGS__);                                                    \
    } while (0)
#define ARRAY_SORT(array, compare)                                                                           \
    ((array)->count > 1                                                                                      \
         ? qsort((void *)(array)->items, (array)->count, sizeof(__typeof__(*(array)->items)), compare)       \
         : (void)0)
