from cython cimport floating
from libc.stdint cimport uint8_t, uint64_t


# Sums over the columns of two rows: of |x - z|, (x - z)^2 / (x + z), min(x, z), x == z, x z and
# (x - z)^2. CHI2 and MINIMUM are for entries that are not negative.
cpdef enum Metric:
    MANHATTAN
    CHI2
    MINIMUM
    EQUAL
    PRODUCT
    SQUARED


cdef extern from * nogil:
    """
    #if defined(__GNUC__)
    #define mkl_prefetch(address) __builtin_prefetch(address, 0, 2)
    #else
    #define mkl_prefetch(address)
    #endif
    """
    void mkl_prefetch(const void* address)


cdef inline void prefetch(Py_ssize_t n, const double* x) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((n + 7) // 8):
        mkl_prefetch(x + 8 * line)


cdef void decay(Py_ssize_t n, double rate, const floating* x, floating* out) noexcept nogil
cdef void matern(Py_ssize_t n, bint is_smooth, double rate, const floating* x, floating* out,
                 floating* slopes) noexcept nogil
cdef void look_up(Py_ssize_t n, double rate, double top, const double* table, const double* x,
                  double* out) noexcept nogil
cdef void add_moments(Py_ssize_t n, double rate, double top, const double* weights, const double* x,
                      double* moments) noexcept nogil
cdef void multiply(Py_ssize_t n, const floating* x, const floating* y,
                   floating* out) noexcept nogil
cdef void from_products(Py_ssize_t n, double own, const floating* norms, const floating* products,
                        floating* out) noexcept nogil
cdef void add_cusps(Py_ssize_t n, double up, double down, const floating* ups,
                    const floating* downs, floating* out) noexcept nogil
cdef void weigh_cusps(Py_ssize_t n, double up, double down, double own, const floating* ups,
                      const floating* downs, const floating* others, const floating* weights,
                      floating* sums, floating* moments) noexcept nogil
cdef void power(Py_ssize_t n, double scale, double shift, int degree, const double* x,
                double* out) noexcept nogil
cdef void axpy(Py_ssize_t n, double a, const floating* x, floating* y) noexcept nogil
cdef double dot(Py_ssize_t n, const floating* x, const floating* y) noexcept nogil
cdef double dot_single(Py_ssize_t n, const float* x, const double* y) noexcept nogil
cdef void square(Py_ssize_t n, double* x) noexcept nogil
cdef void distances(Py_ssize_t n, Py_ssize_t d, const double* point, const double* others,
                    Py_ssize_t stride, double* out) noexcept nogil
cdef void compare(Metric metric, Py_ssize_t n, Py_ssize_t d, const floating* point,
                  const floating* others, Py_ssize_t stride, floating* out) noexcept nogil
cdef void add_matches(Py_ssize_t n, double weight, double own, const floating* others,
                      floating* out) noexcept nogil
cdef double weigh_comparisons(Metric metric, Py_ssize_t height, Py_ssize_t width,
                              const floating* own, const floating* others,
                              const floating* weights) noexcept nogil
cdef void add_mismatches(Py_ssize_t n, Py_ssize_t d, const uint8_t* point, const uint8_t* others,
                         Py_ssize_t stride, double* out) noexcept nogil
cdef void match_runs(double degree, Py_ssize_t n, Py_ssize_t d, const double* point,
                     const double* others, Py_ssize_t stride, double* runs,
                     double* out) noexcept nogil
cdef void match_words(int length, int least, Py_ssize_t n_x, const uint8_t* x, Py_ssize_t n_z,
                      const uint8_t* z, uint64_t* hits) noexcept nogil
cdef Py_ssize_t add_norms(Py_ssize_t n, double own, const double* norms, double share,
                          double* out) noexcept nogil
cdef double deflate(Py_ssize_t n, double scale, const double* shares, double* row,
                    double* left) noexcept nogil
cdef double peak(Py_ssize_t n, const double* x) noexcept nogil
cdef void scan_row(Py_ssize_t n, const double* row, const double* mirror, Py_ssize_t stride,
                   double root, const double* roots, double* found) noexcept nogil
cdef Py_ssize_t find(Py_ssize_t n, const double* x, double value) noexcept nogil
cdef void move_slopes(Py_ssize_t n, double a, const double* x, double b, const double* y,
                      const double* up, const double* down, double* slope, double* gains,
                      double* losses) noexcept nogil
cdef void pair_gains(Py_ssize_t n, double highest, double own, double flat, const double* losses,
                     const double* diagonal, const double* row, double* out) noexcept nogil
