/* The vector loops, compiled once for each instruction set.
 *
 * They are in C because Cython cannot give a function a `target` attribute. The loops are plain,
 * branch-free code that the compiler vectorises; vector.pyx picks a set when it is imported. */
#ifndef MKLCORE_SIMD_H
#define MKLCORE_SIMD_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
#define MKL_INLINE static inline __attribute__((always_inline))
#else
#define MKL_INLINE static __forceinline
#endif

#if defined(__GNUC__) && defined(__x86_64__) && !defined(_MSC_VER)
#define MKL_DISPATCH_X86 1
#endif

#define MKL_PIECE 256

/* out = exp(-rate * x) for rate * x >= 0, within one unit in the last place, and 0 in place of a
 * subnormal. In one loop the chain of dependent steps would be too long for the CPU to overlap. */
MKL_INLINE void mkl_decay(ptrdiff_t n, double rate, const double *x, double *out) {
    /* Adding 1.5 * 2^52 rounds to an integer k and leaves k in the low bits. */
    const double shifter = 6755399441055744.0;
    double rest[MKL_PIECE], two_to_k[MKL_PIECE];
    for (ptrdiff_t first = 0; first < n; first += MKL_PIECE) {
        ptrdiff_t count = n - first < MKL_PIECE ? n - first : MKL_PIECE;
        for (ptrdiff_t i = 0; i < count; i++) {
            double exponent = -rate * x[first + i];
            double y = exponent < -708.0 ? -709.0 : exponent; /* There, 2^k has no bits set. */
            double shifted = y * 1.4426950408889634 + shifter;
            double k = shifted - shifter;
            uint64_t bits;
            /* y - k ln 2, with ln 2 in two parts so that the first product is exact. */
            rest[i] = (y - k * 6.93147180369123816490e-01) - k * 1.90821492927058770002e-10;
            memcpy(&bits, &shifted, sizeof bits);
            bits = (bits + 1023) << 52;
            memcpy(&two_to_k[i], &bits, sizeof bits);
        }
        for (ptrdiff_t i = 0; i < count; i++) {
            /* The Chebyshev interpolant of (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2. */
            double r = rest[i], r2 = r * r;
            double even = 2.7620085455018414e-07 * r2 + 2.4801521302241082e-05;
            double odd = 2.510038319586702e-08 * r2 + 2.7557268464831627e-06;
            even = (even * r2 + 0.001388888891720967) * r2 + 0.041666666666624136;
            odd = (odd * r2 + 0.00019841269863050506) * r2 + 0.008333333333330063;
            even = even * r2 + 0.5000000000000001;
            odd = odd * r2 + 0.16666666666666669;
            out[first + i] = two_to_k[i] * (1 + (r + r2 * (even + r * odd)));
        }
    }
}

/* A table holds a function of u = rate * x + 1 as polynomials of MKL_TERMS coefficients: one on each
 * of 16 equal bins in every doubling of u. The leading bits of u number its bin, and the others give
 * t, which runs from -1 to 1 across the bin. A u beyond `top` counts as `top`. */
#define MKL_TERMS 8
#if defined(__GNUC__) /* If a short loop were unrolled first, it would stay scalar. */
#define MKL_AS_VECTOR _Pragma("GCC unroll 1")
#else
#define MKL_AS_VECTOR
#endif

MKL_INLINE void mkl_locate(ptrdiff_t n, double rate, double top, const double *__restrict x,
                           uint64_t *__restrict starts, double *__restrict t) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double u = rate * x[i] + 1;
        uint64_t bits;
        u = u < top ? u : top;
        u = u > 1 ? u : 1.0;
        memcpy(&bits, &u, sizeof bits);
        starts[i] = ((bits >> 48) - (1023 << 4)) * MKL_TERMS;
        bits = (bits << 16 >> 12) | (uint64_t)1024 << 52;
        memcpy(&u, &bits, sizeof bits);
        t[i] = u - 3;
    }
}

/* out += the table's function, for n <= MKL_PIECE. Each entry's two halves are one vector each. */
MKL_INLINE void mkl_look_up(ptrdiff_t n, double rate, double top, const double *__restrict table,
                            const double *__restrict x, double *__restrict out) {
    uint64_t starts[MKL_PIECE];
    double t[MKL_PIECE], fourths[MKL_PIECE], halves[4 * MKL_PIECE];
    mkl_locate(n, rate, top, x, starts, t);
    for (ptrdiff_t i = 0; i < n; i++) fourths[i] = (t[i] * t[i]) * (t[i] * t[i]);
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *c = table + starts[i];
        MKL_AS_VECTOR
        for (int k = 0; k < 4; k++) halves[4 * i + k] = c[k] + fourths[i] * c[k + 4];
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *c = halves + 4 * i;
        out[i] += (c[0] + t[i] * c[1]) + t[i] * t[i] * (c[2] + t[i] * c[3]);
    }
}

/* The transpose of that: add weights * t^k to each entry's bin of `moments`. */
MKL_INLINE void mkl_add_moments(ptrdiff_t n, double rate, double top,
                                const double *__restrict weights, const double *__restrict x,
                                double *__restrict moments) {
    uint64_t starts[MKL_PIECE];
    /* Sums of products with these pick 1, t, t^2 and t^3 without moving a number between lanes. */
    static const double odd[4] = {0, 1, 0, 1}, even[4] = {1, 0, 1, 0};
    static const double high[4] = {0, 0, 1, 1}, low[4] = {1, 1, 0, 0};
    double t[MKL_PIECE];
    mkl_locate(n, rate, top, x, starts, t);
    for (ptrdiff_t i = 0; i < n; i++) {
        double *c = moments + starts[i], square = t[i] * t[i], fourth = square * square;
        MKL_AS_VECTOR
        for (int k = 0; k < 4; k++) {
            double term = weights[i] * (t[i] * odd[k] + even[k]) * (square * high[k] + low[k]);
            c[k] += term;
            c[k + 4] += fourth * term;
        }
    }
}

/* Subnormal results would be slow, so they become 0. */
MKL_INLINE void mkl_square(ptrdiff_t n, double *x) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double value = x[i] < 1e-150 ? 0.0 : x[i];
        x[i] = value * value;
    }
}

MKL_INLINE void mkl_power(ptrdiff_t n, double scale, double shift, int degree, const double *x,
                          double *out) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = scale * x[i] + shift;
    for (int done = 1; done < degree; done++)
        for (ptrdiff_t i = 0; i < n; i++) out[i] *= scale * x[i] + shift;
}

/* The same in single precision. Below exp(-40) it gives 0, so that no product is subnormal. */
MKL_INLINE void mkl_decay_float(ptrdiff_t n, float rate, const float *x, float *out) {
    const float shifter = 12582912.0f;
    for (ptrdiff_t i = 0; i < n; i++) {
        float exponent = -rate * x[i], y = exponent < -40.0f ? -88.0f : exponent, two_to_k;
        float shifted = y * 1.44269504f + shifter, k = shifted - shifter;
        float r = (y - k * 0.693359375f) + k * 2.12194440e-4f, r2 = r * r;
        float even = (r2 * (1.0f / 720) + 1.0f / 24) * r2 + 0.5f;
        float odd = r2 * (1.0f / 120) + 1.0f / 6;
        uint32_t bits;
        memcpy(&bits, &shifted, sizeof bits);
        bits = (bits + 127) << 23;
        memcpy(&two_to_k, &bits, sizeof bits);
        out[i] = two_to_k * (1 + (r + r2 * (even + r * odd)));
    }
}

/* Separate partial sums let the compiler vectorise without reordering additions. */
#define MKL_LANES 16

#define MKL_DEFINE_DOT(NAME, LEFT, TYPE, LANES)                                         \
    MKL_INLINE double NAME(ptrdiff_t n, const LEFT *x, const TYPE *y) {                 \
        TYPE lanes[LANES] = {0};                                                        \
        double total = 0.0;                                                             \
        ptrdiff_t i, lane;                                                              \
        for (i = 0; i + LANES <= n; i += LANES)                                         \
            for (lane = 0; lane < LANES; lane++) lanes[lane] += x[i + lane] * y[i + lane]; \
        for (; i < n; i++) total += x[i] * y[i];                                        \
        for (lane = 0; lane < LANES - MKL_LANES; lane++) lanes[lane] += lanes[lane + MKL_LANES]; \
        for (lane = 0; lane < 4; lane++)                                                \
            lanes[lane] = (lanes[lane] + lanes[lane + 4]) + (lanes[lane + 8] + lanes[lane + 12]); \
        return total + ((lanes[0] + lanes[2]) + (lanes[1] + lanes[3]));                 \
    }

MKL_DEFINE_DOT(mkl_dot, double, double, MKL_LANES)
MKL_DEFINE_DOT(mkl_dot_single, float, double, MKL_LANES)
MKL_DEFINE_DOT(mkl_dot_float, float, float, 2 * MKL_LANES)

/* The terms that `mkl_compare` adds up, in the order of `Metric` in vector.pxd. */
enum { MKL_MANHATTAN, MKL_CHI2, MKL_MINIMUM, MKL_EQUAL };

#define REAL double
#define NAMED(name) mkl_##name
#define MATH(name) name
#define ROUNDING 1e-13
#include "real_loops.h"

#define REAL float
#define NAMED(name) mkl_##name##_float
#define MATH(name) name##f
#define ROUNDING 1e-6f
#include "real_loops.h"

MKL_INLINE void mkl_add_squares(ptrdiff_t n, int d, int onto, const double *__restrict point,
                                const double *__restrict others, ptrdiff_t stride,
                                double *__restrict out) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double total = onto ? out[i] : 0.0;
        for (int k = 0; k < d; k++) {
            double difference = point[k] - others[k * stride + i];
            total += difference * difference;
        }
        out[i] = total;
    }
}

/* out[i] = the sum over k < d of (point[k] - others[k * stride + i])^2 */
MKL_INLINE void mkl_distances(ptrdiff_t n, ptrdiff_t d, const double *point, const double *others,
                              ptrdiff_t stride, double *out) {
    /* With the count of features fixed, each sum stays in a register. */
    switch (d % 4) {
        case 1: mkl_add_squares(n, 1, 0, point, others, stride, out); break;
        case 2: mkl_add_squares(n, 2, 0, point, others, stride, out); break;
        case 3: mkl_add_squares(n, 3, 0, point, others, stride, out); break;
        default: mkl_add_squares(n, 4, 0, point, others, stride, out);
    }
    for (ptrdiff_t k = (d - 1) % 4 + 1; k < d; k += 4)
        mkl_add_squares(n, 4, 1, point + k, others + k * stride, stride, out);
}

/* out[i] += the number of indicators in which two rows differ, for d < 128 categories held as codes.
 * The code 0 sets no indicator. */
MKL_INLINE void mkl_add_mismatches(ptrdiff_t n, ptrdiff_t d, const uint8_t *__restrict point,
                                   const uint8_t *__restrict others, ptrdiff_t stride,
                                   double *__restrict out) {
    for (ptrdiff_t first = 0; first < n; first += MKL_PIECE) {
        ptrdiff_t width = n - first < MKL_PIECE ? n - first : MKL_PIECE;
        uint8_t counts[MKL_PIECE] = {0};
        for (ptrdiff_t k = 0; k < d; k++) {
            const uint8_t own = point[k], is_set = own != 0, *codes = others + k * stride + first;
            for (ptrdiff_t i = 0; i < width; i++) {
                uint8_t n_set = is_set + (codes[i] != 0), differs = -(codes[i] != own);
                counts[i] += n_set & differs;
            }
        }
        for (ptrdiff_t i = 0; i < width; i++) out[first + i] += counts[i];
    }
}

/* Walk d letters of a string beside those of n others. runs[i] counts the matches in a row, up to
 * `degree`, and each run of r adds r (2 degree + 1 - r) to out[i]. */
MKL_INLINE void mkl_match_runs(double degree, ptrdiff_t n, ptrdiff_t d,
                               const double *__restrict point, const double *__restrict others,
                               ptrdiff_t stride, double *__restrict runs, double *__restrict out) {
    for (ptrdiff_t k = 0; k < d; k++)
        for (ptrdiff_t i = 0; i < n; i++) {
            double longer = runs[i] + 1 < degree ? runs[i] + 1 : degree;
            double run = point[k] == others[k * stride + i] ? longer : 0.0;
            runs[i] = run;
            out[i] += run * (2 * degree + 1 - run);
        }
}

/* Compares every word of `length` letters in a string of x with every word in its partner in z, for
 * MKL_PAIRS pairs of strings that are interleaved letter by letter. A 0 follows a string's end, and
 * no letter is below `length`. hits[m * MKL_PAIRS + pair] counts the words that agree in at least m
 * places, for m >= least. */
#define MKL_PAIRS 64

MKL_INLINE void mkl_match_words(int length, int least, ptrdiff_t n_x, const uint8_t *__restrict x,
                                ptrdiff_t n_z, const uint8_t *__restrict z,
                                uint64_t *__restrict hits) {
    uint8_t found[255][MKL_PAIRS]; /* So few can be counted in a byte. */
    for (ptrdiff_t shift = length - n_x; shift <= n_z - length; shift++) {
        ptrdiff_t i = shift < 0 ? -shift : 0, stop = n_x < n_z - shift ? n_x : n_z - shift;
        const uint8_t *a = x + i * MKL_PAIRS, *b = z + (i + shift) * MKL_PAIRS;
        ptrdiff_t back = (1 - length) * MKL_PAIRS, n_left = stop - i - length + 1;
        uint8_t window[MKL_PAIRS] = {0};
        for (int k = 1; k < length; k++, a += MKL_PAIRS, b += MKL_PAIRS)
            for (int p = 0; p < MKL_PAIRS; p++) window[p] += a[p] == b[p];
        for (; n_left > 0; n_left -= 255) {
            int count = n_left < 255 ? n_left : 255;
            uint8_t best[MKL_PAIRS] = {0}, most = 0;
            for (int k = 0; k < count; k++, a += MKL_PAIRS, b += MKL_PAIRS)
                for (int p = 0; p < MKL_PAIRS; p++) {
                    uint8_t all = window[p] + (a[p] == b[p]), end = a[p] < b[p] ? a[p] : b[p];
                    uint8_t own = found[k][p] = all < end ? all : end;
                    best[p] = best[p] > own ? best[p] : own;
                    window[p] = all - (a[back + p] == b[back + p]);
                }
            for (int p = 0; p < MKL_PAIRS; p++) most = most > best[p] ? most : best[p];
            for (uint8_t m = least; m <= most; m++) {
                uint8_t sums[MKL_PAIRS] = {0};
                for (int k = 0; k < count; k++)
                    for (int p = 0; p < MKL_PAIRS; p++) sums[p] += (int8_t)found[k][p] >= (int8_t)m;
                for (int p = 0; p < MKL_PAIRS; p++) hits[m * MKL_PAIRS + p] += sums[p];
            }
        }
    }
}

/* Add own + norms[i] to out[i]. Return how many sums are then not above `share` of what was added. */
MKL_INLINE ptrdiff_t mkl_add_norms(ptrdiff_t n, double own, const double *norms, double share,
                                   double *out) {
    ptrdiff_t sound = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        double added = own + norms[i], sum = out[i] + added;
        out[i] = sum;
        sound += sum > share * added;
    }
    return n - sound;
}

/* The largest entry that is not NaN, or minus infinity. A running maximum would not vectorise, so
 * each piece is folded entry by entry onto a shorter one. */
MKL_INLINE double mkl_peak(ptrdiff_t n, const double *x) {
    double lanes[2 * MKL_LANES], peak = -HUGE_VAL;
    ptrdiff_t i, lane;
    for (lane = 0; lane < 2 * MKL_LANES; lane++) lanes[lane] = peak;
    for (i = 0; i + 2 * MKL_LANES <= n; i += 2 * MKL_LANES)
        for (lane = 0; lane < 2 * MKL_LANES; lane++)
            lanes[lane] = x[i + lane] > lanes[lane] ? x[i + lane] : lanes[lane];
    for (lane = 0; lane < n - i; lane++)
        lanes[lane] = x[i + lane] > lanes[lane] ? x[i + lane] : lanes[lane];
    for (i = MKL_LANES; i > 0; i /= 2)
        for (lane = 0; lane < i; lane++)
            lanes[lane] = lanes[i + lane] > lanes[lane] ? lanes[i + lane] : lanes[lane];
    return lanes[0];
}

/* Hold a row of a matrix against its mirror image, whose entries are `stride` apart. `found` has
 * four rows, MKL_PIECE apart, in which each column gathers: the largest |entry|, the largest
 * difference, the largest |entry| - root * roots[i], and the sum of the differences, for NaN. */
MKL_INLINE void mkl_scan_row(ptrdiff_t n, const double *__restrict row,
                             const double *__restrict mirror, ptrdiff_t stride, double root,
                             const double *__restrict roots, double *__restrict found) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double size = fabs(row[i]), difference = fabs(row[i] - mirror[i * stride]);
        double excess = size - root * roots[i];
        double *own = found + i;
        own[0] = size > own[0] ? size : own[0];
        own[MKL_PIECE] = difference > own[MKL_PIECE] ? difference : own[MKL_PIECE];
        own[2 * MKL_PIECE] = excess > own[2 * MKL_PIECE] ? excess : own[2 * MKL_PIECE];
        own[3 * MKL_PIECE] += difference;
    }
}

/* The first place of `value`, or n. */
MKL_INLINE ptrdiff_t mkl_find(ptrdiff_t n, const double *x, double value) {
    ptrdiff_t i = 0;
    for (; i + 2 * MKL_LANES <= n; i += 2 * MKL_LANES) {
        int64_t found = 0;
        for (ptrdiff_t lane = 0; lane < 2 * MKL_LANES; lane++) found += x[i + lane] == value;
        if (found) break;
    }
    while (i < n && x[i] != value) i++;
    return i;
}

/* Scale a new row of a Cholesky factor, take its squares times `shares` off what is `left` of the
 * diagonal, and return the largest entry of that, or 0. */
MKL_INLINE double mkl_deflate(ptrdiff_t n, double scale, const double *shares, double *row,
                              double *left) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double value = scale * row[i], rest = left[i] - value * value * shares[i];
        row[i] = value;
        left[i] = rest > 0 ? rest : 0.0;
    }
    return mkl_peak(n, left);
}

/* SMO's step: slope -= a * x + b * y. Then gains = slope + up, and losses = -(slope + down). */
MKL_INLINE void mkl_move_slopes(ptrdiff_t n, double a, const double *__restrict x, double b,
                                const double *__restrict y, const double *__restrict up,
                                const double *__restrict down, double *__restrict slope,
                                double *__restrict gains, double *__restrict losses) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double value = slope[i] - (a * x[i] + b * y[i]);
        slope[i] = value;
        gains[i] = value + up[i];
        losses[i] = -(value + down[i]);
    }
}

/* What each row would gain, to second order, as the partner of one with the gain `highest`, the
 * diagonal entry `own` and the kernel values `row`. */
MKL_INLINE void mkl_pair_gains(ptrdiff_t n, double highest, double own, double flat,
                               const double *losses, const double *diagonal, const double *row,
                               double *__restrict out) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double gain = highest + losses[i], curvature = own + diagonal[i] - 2 * row[i];
        gain = gain > 0 ? gain : 0.0;
        out[i] = gain * gain / (curvature > flat ? curvature : flat);
    }
}

/* Each loop: its result type, `return` if it has a result, its name, parameters and arguments. */
#define MKL_EACH_REAL_LOOP(DO, SET, TARGET, REAL, END)                                             \
    DO(SET, TARGET, void, , decay##END, (ptrdiff_t n, REAL a, const REAL *x, REAL *out),           \
       (n, a, x, out))                                                                             \
    DO(SET, TARGET, void, , matern##END,                                                           \
       (ptrdiff_t n, int s, REAL a, const REAL *x, REAL *out, REAL *slopes),                       \
       (n, s, a, x, out, slopes))                                                                  \
    DO(SET, TARGET, void, , multiply##END,                                                         \
       (ptrdiff_t n, const REAL *x, const REAL *y, REAL *out), (n, x, y, out))                     \
    DO(SET, TARGET, void, , from_products##END,                                                    \
       (ptrdiff_t n, REAL a, const REAL *x, const REAL *y, REAL *z), (n, a, x, y, z))              \
    DO(SET, TARGET, void, , add_cusps##END,                                                        \
       (ptrdiff_t n, REAL a, REAL b, const REAL *x, const REAL *y, REAL *out),                     \
       (n, a, b, x, y, out))                                                                       \
    DO(SET, TARGET, void, , weigh_cusps##END,                                                      \
       (ptrdiff_t n, REAL a, REAL b, REAL c, const REAL *x, const REAL *y,                         \
        const REAL *z, const REAL *w, REAL *s, REAL *m),                                           \
       (n, a, b, c, x, y, z, w, s, m))                                                             \
    DO(SET, TARGET, void, , axpy##END, (ptrdiff_t n, REAL a, const REAL *x, REAL *y),              \
       (n, a, x, y))                                                                               \
    DO(SET, TARGET, double, return, dot##END, (ptrdiff_t n, const REAL *x, const REAL *y),         \
       (n, x, y))                                                                                  \
    DO(SET, TARGET, void, , compare##END,                                                          \
       (int m, ptrdiff_t n, ptrdiff_t d, const REAL *x, const REAL *y, ptrdiff_t s,                \
        REAL *out),                                                                                \
       (m, n, d, x, y, s, out))                                                                    \
    DO(SET, TARGET, void, , add_matches##END,                                                      \
       (ptrdiff_t n, REAL w, REAL a, const REAL *x, REAL *out), (n, w, a, x, out))                 \
    DO(SET, TARGET, double, return, weigh_comparisons##END,                                        \
       (int m, ptrdiff_t h, ptrdiff_t n, const REAL *x, const REAL *y, const REAL *w),             \
       (m, h, n, x, y, w))

#define MKL_EACH_LOOP(DO, SET, TARGET)                                                             \
    MKL_EACH_REAL_LOOP(DO, SET, TARGET, double, )                                                  \
    MKL_EACH_REAL_LOOP(DO, SET, TARGET, float, _float)                                             \
    DO(SET, TARGET, void, , look_up,                                                               \
       (ptrdiff_t n, double a, double b, const double *c, const double *x, double *out),           \
       (n, a, b, c, x, out))                                                                       \
    DO(SET, TARGET, void, , add_moments,                                                           \
       (ptrdiff_t n, double a, double b, const double *w, const double *x, double *out),           \
       (n, a, b, w, x, out))                                                                       \
    DO(SET, TARGET, void, , square, (ptrdiff_t n, double *x), (n, x))                              \
    DO(SET, TARGET, void, , power,                                                                 \
       (ptrdiff_t n, double a, double b, int p, const double *x, double *out),                     \
       (n, a, b, p, x, out))                                                                       \
    DO(SET, TARGET, double, return, dot_single, (ptrdiff_t n, const float *x, const double *y),    \
       (n, x, y))                                                                                  \
    DO(SET, TARGET, void, , distances,                                                             \
       (ptrdiff_t n, ptrdiff_t d, const double *x, const double *y, ptrdiff_t s, double *out),     \
       (n, d, x, y, s, out))                                                                       \
    DO(SET, TARGET, void, , add_mismatches,                                                        \
       (ptrdiff_t n, ptrdiff_t d, const uint8_t *x, const uint8_t *y, ptrdiff_t s, double *out),   \
       (n, d, x, y, s, out))                                                                       \
    DO(SET, TARGET, void, , match_runs,                                                            \
       (double m, ptrdiff_t n, ptrdiff_t d, const double *x, const double *y, ptrdiff_t s,         \
        double *r, double *out),                                                                   \
       (m, n, d, x, y, s, r, out))                                                                 \
    DO(SET, TARGET, void, , match_words,                                                           \
       (int l, int m, ptrdiff_t a, const uint8_t *x, ptrdiff_t b, const uint8_t *z, uint64_t *h),  \
       (l, m, a, x, b, z, h))                                                                      \
    DO(SET, TARGET, ptrdiff_t, return, add_norms,                                                  \
       (ptrdiff_t n, double a, const double *x, double b, double *out), (n, a, x, b, out))         \
    DO(SET, TARGET, double, return, deflate,                                                       \
       (ptrdiff_t n, double a, const double *x, double *y, double *z), (n, a, x, y, z))            \
    DO(SET, TARGET, double, return, peak, (ptrdiff_t n, const double *x), (n, x))                  \
    DO(SET, TARGET, void, , scan_row,                                                              \
       (ptrdiff_t n, const double *x, const double *y, ptrdiff_t s, double a, const double *r,     \
        double *out),                                                                              \
       (n, x, y, s, a, r, out))                                                                    \
    DO(SET, TARGET, ptrdiff_t, return, find, (ptrdiff_t n, const double *x, double a),             \
       (n, x, a))                                                                                  \
    DO(SET, TARGET, void, , move_slopes,                                                           \
       (ptrdiff_t n, double a, const double *x, double b, const double *y, const double *u,        \
        const double *d, double *s, double *g, double *l),                                         \
       (n, a, x, b, y, u, d, s, g, l))                                                             \
    DO(SET, TARGET, void, , pair_gains,                                                            \
       (ptrdiff_t n, double h, double o, double f, const double *l, const double *d,               \
        const double *r, double *out),                                                             \
       (n, h, o, f, l, d, r, out))

#define MKL_FIELD(SET, TARGET, TYPE, RETURN, NAME, PARAMETERS, ARGUMENTS) TYPE(*NAME) PARAMETERS;
#define MKL_FUNCTION(SET, TARGET, TYPE, RETURN, NAME, PARAMETERS, ARGUMENTS) \
    TARGET static TYPE mkl_##NAME##_##SET PARAMETERS { RETURN mkl_##NAME ARGUMENTS; }
#define MKL_ENTRY(SET, TARGET, TYPE, RETURN, NAME, PARAMETERS, ARGUMENTS) mkl_##NAME##_##SET,

typedef struct {
    MKL_EACH_LOOP(MKL_FIELD, , )
} mkl_loops;

#define MKL_DEFINE_LOOPS(SET, TARGET)        \
    MKL_EACH_LOOP(MKL_FUNCTION, SET, TARGET) \
    static const mkl_loops mkl_loops_##SET = {MKL_EACH_LOOP(MKL_ENTRY, SET, )};

MKL_DEFINE_LOOPS(portable, )

#ifdef MKL_DISPATCH_X86
MKL_DEFINE_LOOPS(avx2, __attribute__((target("avx2,fma"))))
MKL_DEFINE_LOOPS(avx512, __attribute__((target("avx512f,avx512bw,fma"))))
#endif

/* The loops of level 0 (portable), 1 (AVX2) or 2 (AVX-512); NULL if this CPU lacks the level. */
static const mkl_loops *mkl_find_loops(int level) {
#ifdef MKL_DISPATCH_X86
    __builtin_cpu_init();
    if (level == 2 && __builtin_cpu_supports("avx512bw")) return &mkl_loops_avx512;
    if (level == 1 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &mkl_loops_avx2;
#endif
    return level == 0 ? &mkl_loops_portable : NULL;
}

#endif
