/* Print what each portable vector loop gives on fixed inputs, for .ci/check-aarch64 to compare. */
#include <stdio.h>

#include "simd.h"

enum { SIZE = 8 * MKL_PIECE };

static uint64_t state = 1;

static double uniform(void) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (double)(state >> 40) / (1 << 24);
}

/* The inputs: three of positive numbers, and one of small whole numbers. Then two outputs. */
#define ARRAYS(REAL)                                                         \
    static REAL x[SIZE], y[SIZE], z[SIZE], codes[SIZE], a[SIZE], b[SIZE];    \
    for (int i = 0; i < SIZE; i++)                                           \
        x[i] = 3 * uniform(), y[i] = uniform(), z[i] = uniform(), codes[i] = (int)(3 * uniform())

/* Call a loop on fresh outputs, and print them with any result. */
#define SHOW(NAME, CALL)                                                                   \
    do {                                                                                   \
        double result = 0, tolerance = sizeof a[0] == sizeof(float) ? 1e-5 : 1e-13;        \
        for (int i = 0; i < SIZE; i++) a[i] = y[i], b[i] = z[i];                           \
        CALL;                                                                              \
        printf("%s %g %.17g\n", NAME, tolerance, result);                                  \
        for (int i = 0; i < SIZE; i++)                                                     \
            if (a[i] != y[i] || b[i] != z[i])                                              \
                printf("%s %g %.17g\n", NAME, tolerance, (double)a[i] + 3 * (double)b[i]); \
    } while (0)
#define RUN(NAME, ...) SHOW(#NAME, loops->NAME(__VA_ARGS__))
#define GET(NAME, ...) SHOW(#NAME, result = loops->NAME(__VA_ARGS__))

#define IN_BOTH_PRECISIONS(END)                                                           \
    RUN(decay##END, n, 2, x, a);                                                          \
    RUN(decay##END, n, 400, x, a);                                                        \
    for (int smooth = 0; smooth < 2; smooth++) RUN(matern##END, n, smooth, 2, x, a, b);   \
    RUN(multiply##END, n, x, z, a);                                                       \
    RUN(from_products##END, n, 3, x, z, a);                                               \
    RUN(add_cusps##END, n, 2, 0.5, x, z, a);                                              \
    RUN(weigh_cusps##END, n, 2, 0.5, 1, x, y, z, x, a, b);                                \
    RUN(axpy##END, n, -2, x, a);                                                          \
    GET(dot##END, n, x, y);                                                               \
    RUN(add_matches##END, n, 2, 1, codes, a);                                             \
    for (int metric = 0; metric < 4; metric++) {                                          \
        RUN(compare##END, metric, n, 7, codes + 9, codes, n, a);                          \
        GET(weigh_comparisons##END, metric, 5, n, codes + 9, codes, x);                   \
    }

static void in_single(const mkl_loops *loops, ptrdiff_t n) {
    ARRAYS(float);
    IN_BOTH_PRECISIONS(_float)
}

static void in_double(const mkl_loops *loops, ptrdiff_t n) {
    ARRAYS(double);
    float single[SIZE];
    for (int i = 0; i < SIZE; i++) single[i] = x[i];
    IN_BOTH_PRECISIONS()
    RUN(look_up, n, 2, 6, z, x, a);
    RUN(add_moments, n, 2, 6, z, x, a);
    RUN(square, n, a);
    RUN(power, n, 2, 1, 3, x, a);
    GET(dot_single, n, single, y);
    for (int d = 1; d < 8; d++) RUN(distances, n, d, z, x, n, a);
    RUN(match_runs, 3, n, 7, codes + 9, codes, n, b, a);
    GET(add_norms, n, 1, x, 1.2, a);
    GET(deflate, n, 0.5, x, a, b);
    GET(peak, n, x);
    RUN(scan_row, n, x, z, 3, 0.5, y, a);
    GET(find, n, x, x[n - 1]);
    RUN(move_slopes, n, 2, x, 3, y, z, codes, a, b, b + n);
    RUN(pair_gains, n, 1, 3, 1e-3, z, x, y, a);
}

static void on_letters(const mkl_loops *loops) {
    enum { LETTERS = 300, LENGTH = 6 };
    static uint8_t x[LETTERS * MKL_PAIRS], z[LETTERS * MKL_PAIRS];
    static uint64_t hits[(LENGTH + 1) * MKL_PAIRS];
    for (int i = 0; i < LETTERS * MKL_PAIRS; i++) /* Some are above 127, where a sign would show. */
        x[i] = 126 + (int)(4 * uniform()), z[i] = 126 + (int)(4 * uniform());
    loops->match_words(LENGTH, 2, LETTERS, x, LETTERS - 7, z, hits);
    for (int i = 0; i < (LENGTH + 1) * MKL_PAIRS; i++) printf("match_words 0 %d\n", (int)hits[i]);
    double distances[100] = {0};
    x[1] = z[3] = z[103] = 0;
    loops->add_mismatches(100, 5, x, z, 100, distances);
    for (int i = 0; i < 100; i++) printf("add_mismatches 0 %d\n", (int)distances[i]);
}

int main(void) {
    const ptrdiff_t lengths[] = {1, 37, MKL_PIECE};
    const mkl_loops *loops = mkl_find_loops(0);
    for (int k = 0; k < 3; k++) in_single(loops, lengths[k]), in_double(loops, lengths[k]);
    on_letters(loops);
    return 0;
}
