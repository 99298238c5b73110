"""Vector loops, run with the widest instruction set that the CPU has."""

from cython cimport floating
from libc.stdint cimport uint8_t, uint64_t


cdef extern from "simd.h" nogil:
    ctypedef struct mkl_loops:
        void (*decay)(ptrdiff_t, double, const double*, double*) noexcept nogil
        void (*decay_float)(ptrdiff_t, float, const float*, float*) noexcept nogil
        void (*matern)(ptrdiff_t, int, double, const double*, double*, double*) noexcept nogil
        void (*matern_float)(ptrdiff_t, int, float, const float*, float*, float*) noexcept nogil
        void (*look_up)(ptrdiff_t, double, double, const double*, const double*,
                        double*) noexcept nogil
        void (*add_moments)(ptrdiff_t, double, double, const double*, const double*,
                            double*) noexcept nogil
        void (*multiply)(ptrdiff_t, const double*, const double*, double*) noexcept nogil
        void (*multiply_float)(ptrdiff_t, const float*, const float*, float*) noexcept nogil
        void (*from_products)(ptrdiff_t, double, const double*, const double*,
                              double*) noexcept nogil
        void (*from_products_float)(ptrdiff_t, float, const float*, const float*,
                                    float*) noexcept nogil
        void (*add_cusps)(ptrdiff_t, double, double, const double*, const double*,
                          double*) noexcept nogil
        void (*add_cusps_float)(ptrdiff_t, float, float, const float*, const float*,
                                float*) noexcept nogil
        void (*weigh_cusps)(ptrdiff_t, double, double, double, const double*, const double*,
                            const double*, const double*, double*, double*) noexcept nogil
        void (*weigh_cusps_float)(ptrdiff_t, float, float, float, const float*, const float*,
                                  const float*, const float*, float*, float*) noexcept nogil
        void (*square)(ptrdiff_t, double*) noexcept nogil
        void (*power)(ptrdiff_t, double, double, int, const double*, double*) noexcept nogil
        void (*axpy)(ptrdiff_t, double, const double*, double*) noexcept nogil
        void (*axpy_float)(ptrdiff_t, float, const float*, float*) noexcept nogil
        double (*dot)(ptrdiff_t, const double*, const double*) noexcept nogil
        double (*dot_float)(ptrdiff_t, const float*, const float*) noexcept nogil
        double (*dot_single)(ptrdiff_t, const float*, const double*) noexcept nogil
        void (*distances)(ptrdiff_t, ptrdiff_t, const double*, const double*, ptrdiff_t,
                          double*) noexcept nogil
        void (*compare)(int, ptrdiff_t, ptrdiff_t, const double*, const double*, ptrdiff_t,
                        double*) noexcept nogil
        void (*compare_float)(int, ptrdiff_t, ptrdiff_t, const float*, const float*, ptrdiff_t,
                              float*) noexcept nogil
        void (*add_matches)(ptrdiff_t, double, double, const double*, double*) noexcept nogil
        void (*add_matches_float)(ptrdiff_t, float, float, const float*, float*) noexcept nogil
        double (*weigh_comparisons)(int, ptrdiff_t, ptrdiff_t, const double*, const double*,
                                    const double*) noexcept nogil
        double (*weigh_comparisons_float)(int, ptrdiff_t, ptrdiff_t, const float*, const float*,
                                          const float*) noexcept nogil
        void (*add_mismatches)(ptrdiff_t, ptrdiff_t, const uint8_t*, const uint8_t*, ptrdiff_t,
                               double*) noexcept nogil
        void (*match_runs)(double, ptrdiff_t, ptrdiff_t, const double*, const double*, ptrdiff_t,
                           double*, double*) noexcept nogil
        void (*match_words)(int, int, ptrdiff_t, const uint8_t*, ptrdiff_t, const uint8_t*,
                            uint64_t*) noexcept nogil
        ptrdiff_t (*add_norms)(ptrdiff_t, double, const double*, double, double*) noexcept nogil
        double (*deflate)(ptrdiff_t, double, const double*, double*, double*) noexcept nogil
        double (*peak)(ptrdiff_t, const double*) noexcept nogil
        void (*scan_row)(ptrdiff_t, const double*, const double*, ptrdiff_t, double, const double*,
                         double*) noexcept nogil
        ptrdiff_t (*find)(ptrdiff_t, const double*, double) noexcept nogil
        void (*move_slopes)(ptrdiff_t, double, const double*, double, const double*, const double*,
                            const double*, double*, double*, double*) noexcept nogil
        void (*pair_gains)(ptrdiff_t, double, double, double, const double*, const double*,
                           const double*, double*) noexcept nogil

    const mkl_loops* mkl_find_loops(int level)

cdef tuple LEVELS = ("portable", "avx2", "avx512")
cdef const mkl_loops* loops


def instruction_sets():
    """Name the instruction sets that this CPU can run. The last is the default."""
    return [name for level, name in enumerate(LEVELS) if mkl_find_loops(level) != NULL]


def use_instruction_set(str name):
    """Switch the whole process to one of `instruction_sets()`, to test or time it."""
    global loops
    if name not in instruction_sets():
        raise ValueError(f"This CPU runs {instruction_sets()}, not {name!r}.")
    loops = mkl_find_loops(LEVELS.index(name))


use_instruction_set(instruction_sets().pop())


cdef void decay(Py_ssize_t n, double rate, const floating* x, floating* out) noexcept nogil:
    """out = exp(-rate * x), for rate * x >= 0."""
    if floating is float:
        loops.decay_float(n, rate, x, out)
    else:
        loops.decay(n, rate, x, out)


cdef void matern(Py_ssize_t n, bint is_smooth, double rate, const floating* x, floating* out,
                 floating* slopes) noexcept nogil:
    """The Matérn kernel, ν = 5/2 or 1/2, of sqrt(rate * x); and its `slopes` in x, unless NULL."""
    if floating is float:
        loops.matern_float(n, is_smooth, rate, x, out, slopes)
    else:
        loops.matern(n, is_smooth, rate, x, out, slopes)


cdef void look_up(Py_ssize_t n, double rate, double top, const double* table, const double* x,
                  double* out) noexcept nogil:
    """For n <= 256, add a table's function of x to `out`, as simd.h describes."""
    loops.look_up(n, rate, top, table, x, out)


cdef void add_moments(Py_ssize_t n, double rate, double top, const double* weights, const double* x,
                      double* moments) noexcept nogil:
    """For n <= 256, add the weighted powers of each x's place to its bin of `moments`."""
    loops.add_moments(n, rate, top, weights, x, moments)


cdef void multiply(Py_ssize_t n, const floating* x, const floating* y,
                   floating* out) noexcept nogil:
    """out = x * y"""
    if floating is float:
        loops.multiply_float(n, x, y, out)
    else:
        loops.multiply(n, x, y, out)


cdef void from_products(Py_ssize_t n, double own, const floating* norms, const floating* products,
                        floating* out) noexcept nogil:
    """out = own + norms - 2 * products, or 0 where that is only rounding."""
    if floating is float:
        loops.from_products_float(n, own, norms, products, out)
    else:
        loops.from_products(n, own, norms, products, out)


cdef void add_cusps(Py_ssize_t n, double up, double down, const floating* ups,
                    const floating* downs, floating* out) noexcept nogil:
    """out += min(up * downs, down * ups)"""
    if floating is float:
        loops.add_cusps_float(n, up, down, ups, downs, out)
    else:
        loops.add_cusps(n, up, down, ups, downs, out)


cdef void weigh_cusps(Py_ssize_t n, double up, double down, double own, const floating* ups,
                      const floating* downs, const floating* others, const floating* weights,
                      floating* sums, floating* moments) noexcept nogil:
    """With k = exp(-|own - others|): sums += weights * k, and moments += that * |own - others|."""
    if floating is float:
        loops.weigh_cusps_float(n, up, down, own, ups, downs, others, weights, sums, moments)
    else:
        loops.weigh_cusps(n, up, down, own, ups, downs, others, weights, sums, moments)


cdef void square(Py_ssize_t n, double* x) noexcept nogil:
    """x *= x, for x >= 0."""
    loops.square(n, x)


cdef void power(Py_ssize_t n, double scale, double shift, int degree, const double* x,
                double* out) noexcept nogil:
    """out = (scale * x + shift) ** degree, for degree >= 1. `out` must not overlap `x`."""
    loops.power(n, scale, shift, degree, x, out)


cdef void axpy(Py_ssize_t n, double a, const floating* x, floating* y) noexcept nogil:
    """y += a * x"""
    if floating is float:
        loops.axpy_float(n, a, x, y)
    else:
        loops.axpy(n, a, x, y)


cdef double dot(Py_ssize_t n, const floating* x, const floating* y) noexcept nogil:
    if floating is float:
        return loops.dot_float(n, x, y)
    else:
        return loops.dot(n, x, y)


cdef double dot_single(Py_ssize_t n, const float* x, const double* y) noexcept nogil:
    """Return x @ y for a float32 x, summed in double precision."""
    return loops.dot_single(n, x, y)


cdef void distances(Py_ssize_t n, Py_ssize_t d, const double* point, const double* others,
                    Py_ssize_t stride, double* out) noexcept nogil:
    """out[i] = |point - others[:, i]|^2, where `others` has d >= 1 rows, `stride` apart."""
    loops.distances(n, d, point, others, stride, out)


cdef void compare(Metric metric, Py_ssize_t n, Py_ssize_t d, const floating* point,
                  const floating* others, Py_ssize_t stride, floating* out) noexcept nogil:
    """out[i] += the metric between `point` and others[:, i], for a metric up to EQUAL."""
    if floating is float:
        loops.compare_float(metric, n, d, point, others, stride, out)
    else:
        loops.compare(metric, n, d, point, others, stride, out)


cdef void add_matches(Py_ssize_t n, double weight, double own, const floating* others,
                      floating* out) noexcept nogil:
    """out += weight * (others == own)"""
    if floating is float:
        loops.add_matches_float(n, weight, own, others, out)
    else:
        loops.add_matches(n, weight, own, others, out)


cdef double weigh_comparisons(Metric metric, Py_ssize_t height, Py_ssize_t width,
                              const floating* own, const floating* others,
                              const floating* weights) noexcept nogil:
    """Return the sum of weights * term(own[:, None], others), for MANHATTAN or EQUAL."""
    if floating is float:
        return loops.weigh_comparisons_float(metric, height, width, own, others, weights)
    else:
        return loops.weigh_comparisons(metric, height, width, own, others, weights)


cdef void add_mismatches(Py_ssize_t n, Py_ssize_t d, const uint8_t* point, const uint8_t* others,
                         Py_ssize_t stride, double* out) noexcept nogil:
    """Add the indicators in which one row of codes differs from n others, as simd.h describes."""
    loops.add_mismatches(n, d, point, others, stride, out)


cdef void match_runs(double degree, Py_ssize_t n, Py_ssize_t d, const double* point,
                     const double* others, Py_ssize_t stride, double* runs,
                     double* out) noexcept nogil:
    """Add the weighted-degree matches of d letters of one string with those of n others."""
    loops.match_runs(degree, n, d, point, others, stride, runs, out)


cdef void match_words(int length, int least, Py_ssize_t n_x, const uint8_t* x, Py_ssize_t n_z,
                      const uint8_t* z, uint64_t* hits) noexcept nogil:
    """Count the similar words of 64 pairs of strings, as simd.h describes."""
    loops.match_words(length, least, n_x, x, n_z, z, hits)


cdef Py_ssize_t add_norms(Py_ssize_t n, double own, const double* norms, double share,
                          double* out) noexcept nogil:
    """out += own + norms. Count the sums that are not above `share` of what was added."""
    return loops.add_norms(n, own, norms, share, out)


cdef double deflate(Py_ssize_t n, double scale, const double* shares, double* row,
                    double* left) noexcept nogil:
    """row *= scale, and left = max(left - shares * row^2, 0). Return the largest of `left`."""
    return loops.deflate(n, scale, shares, row, left)


cdef double peak(Py_ssize_t n, const double* x) noexcept nogil:
    """Return the largest entry that is not NaN, or -inf."""
    return loops.peak(n, x)


cdef void scan_row(Py_ssize_t n, const double* row, const double* mirror, Py_ssize_t stride,
                   double root, const double* roots, double* found) noexcept nogil:
    """For n <= 256, update `found`, of shape (4, 256), as simd.h describes."""
    loops.scan_row(n, row, mirror, stride, root, roots, found)


cdef Py_ssize_t find(Py_ssize_t n, const double* x, double value) noexcept nogil:
    """Return the first place of `value`, or n."""
    return loops.find(n, x, value)


cdef void move_slopes(Py_ssize_t n, double a, const double* x, double b, const double* y,
                      const double* up, const double* down, double* slope, double* gains,
                      double* losses) noexcept nogil:
    """slope -= a * x + b * y. Then gains = slope + up, and losses = -(slope + down)."""
    loops.move_slopes(n, a, x, b, y, up, down, slope, gains, losses)


cdef void pair_gains(Py_ssize_t n, double highest, double own, double flat, const double* losses,
                     const double* diagonal, const double* row, double* out) noexcept nogil:
    """Write each row's second-order gain as SMO's partner. `flat` is the least curvature."""
    loops.pair_gains(n, highest, own, flat, losses, diagonal, row, out)
