/* The vector loops that exist in both precisions. simd.h includes this file once for each, with the
 * type in REAL, the loops' names in NAMED, math.h's in MATH, and a few units of ROUNDING. */

#define LANES (128 / (int)sizeof(REAL))

/* The Matern kernel of smoothness 1/2 or 5/2, at r = MATH(sqrt)(rate * x) for squared distances x. If
 * `slopes` is not NULL it gets the derivative in x, where 0 stands for the cusp's at x = 0. */
MKL_INLINE void NAMED(matern)(ptrdiff_t n, int is_smooth, REAL rate, const REAL *x, REAL *out,
                              REAL *slopes) {
    REAL r[MKL_PIECE], falls[MKL_PIECE];
    for (ptrdiff_t first = 0; first < n; first += MKL_PIECE) {
        ptrdiff_t count = n - first < MKL_PIECE ? n - first : MKL_PIECE, i;
        for (i = 0; i < count; i++) {
            REAL square = rate * x[first + i];
            r[i] = MATH(sqrt)(square > 1000000 ? 1000000 : square);
        }
        NAMED(decay)(count, 1, r, falls);
        if (slopes && is_smooth)
            for (i = 0; i < count; i++) slopes[first + i] = -rate / 6 * (1 + r[i]) * falls[i];
        else if (slopes)
            for (i = 0; i < count; i++)
                slopes[first + i] = -rate / 2 * falls[i] / (r[i] > 0 ? r[i] : INFINITY);
        if (is_smooth)
            for (i = 0; i < count; i++) out[first + i] = (1 + r[i] * (1 + r[i] * (REAL)(1.0 / 3))) * falls[i];
        else
            memcpy(out + first, falls, count * sizeof(REAL));
    }
}

/* out = x * y, where `out` may be either. */
MKL_INLINE void NAMED(multiply)(ptrdiff_t n, const REAL *x, const REAL *y, REAL *out) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = x[i] * y[i];
}

/* Squared distances from inner products and norms. What is lost in the rounding counts as 0. */
MKL_INLINE void NAMED(from_products)(ptrdiff_t n, REAL own, const REAL *__restrict norms,
                                     const REAL *__restrict products, REAL *__restrict out) {
    for (ptrdiff_t i = 0; i < n; i++) {
        REAL added = own + norms[i], distance = added - 2 * products[i];
        out[i] = distance > ROUNDING * added ? distance : 0;
    }
}

/* exp(-|x - z|) needs no exp if exp(x) and exp(-x) are known: it is the lesser of two products.
 * out += min(up * downs, down * ups) */
MKL_INLINE void NAMED(add_cusps)(ptrdiff_t n, REAL up, REAL down, const REAL *__restrict ups,
                                 const REAL *__restrict downs, REAL *__restrict out) {
    for (ptrdiff_t i = 0; i < n; i++) {
        REAL first = up * downs[i], second = down * ups[i];
        out[i] += first < second ? first : second;
    }
}

/* With k as above, sums[i] += weights * k, and moments[i] += weights * k * |own - others|. */
MKL_INLINE void NAMED(weigh_cusps)(ptrdiff_t n, REAL up, REAL down, REAL own,
                                   const REAL *__restrict ups, const REAL *__restrict downs,
                                   const REAL *__restrict others, const REAL *__restrict weights,
                                   REAL *__restrict sums, REAL *__restrict moments) {
    for (ptrdiff_t i = 0; i < n; i++) {
        REAL first = up * downs[i], second = down * ups[i];
        REAL term = weights[i] * (first < second ? first : second);
        sums[i] += term;
        moments[i] += term * MATH(fabs)(own - others[i]);
    }
}

MKL_INLINE void NAMED(axpy)(ptrdiff_t n, REAL a, const REAL *x, REAL *y) {
    for (ptrdiff_t i = 0; i < n; i++) y[i] += a * x[i];
}

MKL_INLINE REAL NAMED(term)(int metric, REAL x, REAL z) {
    REAL sum = x + z;
    switch (metric) {
        case MKL_MANHATTAN: return MATH(fabs)(x - z);
        case MKL_CHI2: return (x - z) * ((x - z) / (sum > 0 ? sum : 1));
        case MKL_MINIMUM: return x < z ? x : z;
        default: return x == z ? 1 : 0;
    }
}

MKL_INLINE void NAMED(add_terms)(int metric, ptrdiff_t n, ptrdiff_t d, const REAL *__restrict point,
                                 const REAL *__restrict others, ptrdiff_t stride,
                                 REAL *__restrict out) {
    ptrdiff_t k = 0;
    for (; k + 4 <= d; k += 4)
        for (ptrdiff_t i = 0; i < n; i++) {
            REAL total = out[i];
            for (int j = 0; j < 4; j++)
                total += NAMED(term)(metric, point[k + j], others[(k + j) * stride + i]);
            out[i] = total;
        }
    for (; k < d; k++)
        for (ptrdiff_t i = 0; i < n; i++)
            out[i] += NAMED(term)(metric, point[k], others[k * stride + i]);
}

/* out[i] += the sum over k < d of term(point[k], others[k * stride + i]) */
MKL_INLINE void NAMED(compare)(int metric, ptrdiff_t n, ptrdiff_t d, const REAL *point,
                               const REAL *others, ptrdiff_t stride, REAL *out) {
    switch (metric) {
        case MKL_MANHATTAN: NAMED(add_terms)(MKL_MANHATTAN, n, d, point, others, stride, out); break;
        case MKL_CHI2: NAMED(add_terms)(MKL_CHI2, n, d, point, others, stride, out); break;
        case MKL_MINIMUM: NAMED(add_terms)(MKL_MINIMUM, n, d, point, others, stride, out); break;
        default: NAMED(add_terms)(MKL_EQUAL, n, d, point, others, stride, out);
    }
}

/* out += weight where others == own. NaN equals nothing. */
MKL_INLINE void NAMED(add_matches)(ptrdiff_t n, REAL weight, REAL own,
                                   const REAL *__restrict others, REAL *__restrict out) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] += own == others[i] ? weight : 0;
}

MKL_INLINE REAL NAMED(weigh_tile)(int metric, ptrdiff_t height, ptrdiff_t width,
                                  const REAL *__restrict own, const REAL *__restrict others,
                                  const REAL *__restrict weights) {
    REAL lanes[LANES] = {0}, total = 0;
    ptrdiff_t whole = width - width % LANES;
    for (ptrdiff_t row = 0; row < height; row++, weights += width) {
        for (ptrdiff_t i = 0; i < whole; i += LANES)
            MKL_AS_VECTOR
            for (int k = 0; k < LANES; k++)
                lanes[k] += weights[i + k] * NAMED(term)(metric, own[row], others[i + k]);
        for (ptrdiff_t i = whole; i < width; i++)
            total += weights[i] * NAMED(term)(metric, own[row], others[i]);
    }
    for (int k = 0; k < LANES; k++) total += lanes[k];
    return total;
}

/* The sum over a tile of weights[row, i] * term(own[row], others[i]), for MANHATTAN or EQUAL. */
MKL_INLINE REAL NAMED(weigh_comparisons)(int metric, ptrdiff_t height, ptrdiff_t width,
                                         const REAL *own, const REAL *others,
                                         const REAL *weights) {
    if (metric == MKL_EQUAL) return NAMED(weigh_tile)(MKL_EQUAL, height, width, own, others, weights);
    return NAMED(weigh_tile)(MKL_MANHATTAN, height, width, own, others, weights);
}

#undef LANES
#undef REAL
#undef NAMED
#undef MATH
#undef ROUNDING
