"""SciPy's BLAS and LAPACK for row-major arrays, in pieces short enough to interrupt.

The solvers multiply matrices here and not with NumPy. Each of the two libraries ships its own
BLAS, and when calls alternate, one's idle threads spin on the cores that the other needs.

Products, the Cholesky factor, its inverse and the square of that take single precision too.
"""

import numpy as np

from cython cimport floating
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport (
    dgemm, dsymv, dsyrk, dtrmm, dtrsm, dtrsv, sgemm, ssyrk, strmm, strsm,
)
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri, spotrf, strtri

from mklcore.guards cimport poll, require
from mklcore.threads cimport Job, count_parts

cdef enum:
    PANEL = 128
    STRIP = 192
    BAND = 96
    CORNER = 32


cdef void gemm(bint transpose_a, bint transpose_b, Py_ssize_t rows, Py_ssize_t columns,
               Py_ssize_t inner, double alpha, const floating* a, Py_ssize_t a_stride,
               const floating* b, Py_ssize_t b_stride, double beta, floating* out,
               Py_ssize_t out_stride) noexcept nogil:
    """out = alpha * op(a) @ op(b) + beta * out, where out is (rows, columns)."""
    cdef char op_a = b"T" if transpose_a else b"N"
    cdef char op_b = b"T" if transpose_b else b"N"
    cdef int m = columns, n = rows, k = inner
    cdef int lda = max(a_stride, 1), ldb = max(b_stride, 1), ldc = max(out_stride, 1)
    cdef floating times = alpha, kept = beta
    # Fortran sees every matrix transposed, so it computes out.T = op(b).T @ op(a).T.
    if floating is float:
        sgemm(&op_b, &op_a, &m, &n, &k, &times, <float*>b, &ldb, <float*>a, &lda, &kept, out, &ldc)
    else:
        dgemm(&op_b, &op_a, &m, &n, &k, &times, <double*>b, &ldb, <double*>a, &lda, &kept, out,
              &ldc)


def inner_products(const floating[:, ::1] X, const floating[:, ::1] Y):
    """Return X @ Y.T."""
    require(X.shape[1] == Y.shape[1], "X and Y must have the same number of columns.")
    cdef Py_ssize_t n = X.shape[0], m = Y.shape[0], d = X.shape[1], start = 0, count
    cdef double work = 0
    result = np.empty((n, m), np.float32 if floating is float else np.float64)
    cdef floating[:, ::1] out = result
    with nogil:
        while start < n:
            count = min(2 * PANEL, n - start)
            gemm(False, True, count, m, d, 1, &X[start, 0], d, &Y[0, 0], d, 0, &out[start, 0], m)
            poll(&work, <double>count * m * d)
            start += count
    return result


def symmetric_product(const double[:, ::1] matrix not None, const double[::1] vector not None):
    """Return matrix @ vector. It reads only the lower triangle, and that is most of its time."""
    cdef int n = vector.shape[0], step = 1
    cdef double one = 1, work = 0
    require(matrix.shape[0] == matrix.shape[1] == n, "The matrix has the wrong shape.")
    result = np.zeros(n)
    if n == 0:
        return result
    cdef double[::1] out = result
    with nogil:
        dsymv("U", &n, &one, <double*>&matrix[0, 0], &n, <double*>&vector[0], &step, &one, &out[0],
              &step)
        poll(&work, 5.0 * n * n)
    return result


def matrix_product(const floating[:, ::1] X not None, const floating[:, ::1] Y not None):
    """Return X @ Y."""
    require(X.shape[1] == Y.shape[0], "X must have as many columns as Y has rows.")
    cdef Py_ssize_t n = X.shape[0], m = Y.shape[1], d = X.shape[1], start = 0, count
    cdef double work = 0
    result = np.zeros((n, m), np.float32 if floating is float else np.float64)
    cdef floating[:, ::1] out = result
    with nogil:
        while start < d:
            count = min(2 * PANEL, d - start)
            gemm(False, False, n, m, count, 1, &X[0, start], d, &Y[start, 0], m, 1, &out[0, 0], m)
            poll(&work, <double>count * m * n)
            start += count
    return result


def add_squares(const double[:, ::1] X not None, double[:, ::1] out not None):
    """Add X.T @ X to the upper triangle of `out`."""
    require(out.shape[0] == out.shape[1] == X.shape[1], "The shapes do not match.")
    cdef int n = X.shape[1], count
    cdef Py_ssize_t start = 0
    cdef double one = 1, work = 0
    with nogil:
        while n > 0 and start < X.shape[0]:
            count = min(2 * PANEL, X.shape[0] - start)
            dsyrk("L", "N", &n, &count, &one, <double*>&X[start, 0], &n, &one, &out[0, 0], &n)
            poll(&work, <double>count * n * n)
            start += count


cdef class Square(Job):
    """A job on a square matrix of either precision."""

    cdef object matrix
    cdef void* entries
    cdef int n
    cdef bint is_single

    def __cinit__(self, matrix, *others):
        self.is_single = matrix.dtype == np.float32
        self.matrix, self.entries, self.n = matrix, address(matrix, self.is_single), len(matrix)
        require(matrix.shape[1] == self.n, "The matrix must be square.")


cdef void* address(object matrix, bint is_single) except? NULL:
    cdef float[:, ::1] single
    cdef double[:, ::1] double_
    require(matrix is not None, "The matrix is missing.")
    if is_single:
        single = matrix
        return &single[0, 0]
    double_ = matrix
    return &double_[0, 0]


cdef class Elimination(Square):
    """One step of blocked Cholesky, in strips: the panel's solve, then the trailing update."""

    cdef int start, size
    cdef bint has_row

    cdef int do(self, Py_ssize_t part, double* scratch) except -1 nogil:
        if self.is_single:
            eliminate(self, part, <float*>self.entries)
        else:
            eliminate(self, part, <double*>self.entries)
        return 0


cdef void eliminate(Elimination job, Py_ssize_t part, floating* matrix) noexcept nogil:
    cdef int n = job.n, first = job.start + job.size + part * STRIP, width = min(STRIP, n - first)
    cdef floating one = 1, minus_one = -1
    cdef floating* panel = matrix + job.start * (<Py_ssize_t>n + 1)
    cdef floating* row = panel + first - job.start
    cdef floating* corner = matrix + first * (<Py_ssize_t>n + 1)
    if floating is float:
        if job.has_row:
            ssyrk("L", "N", &width, &job.size, &minus_one, row, &n, &one, corner, &n)
        else:
            strsm("R", "L", "T", "N", &width, &job.size, &one, panel, &n, row, &n)
    elif job.has_row:
        dsyrk("L", "N", &width, &job.size, &minus_one, row, &n, &one, corner, &n)
    else:
        dtrsm("R", "L", "T", "N", &width, &job.size, &one, panel, &n, row, &n)
    if job.has_row:
        gemm(True, False, width, n - first - width, job.size, -1, row, n, row + width, n, 1,
             corner + width, n)


def cholesky(matrix not None):
    """Overwrite the upper triangle with U, where U.T @ U = matrix.

    Returns False if the matrix is not positive definite.
    """
    cdef Elimination job = Elimination(matrix)
    cdef int n = job.n, start = 0, size, rest, info = 0
    while start < n and info == 0:
        size = min(PANEL if n > 1024 else PANEL // 2, n - start)
        rest = n - start - size
        with nogil:
            if job.is_single:
                spotrf("L", &size, <float*>job.entries + start * (<Py_ssize_t>n + 1), &n, &info)
            else:
                dpotrf("L", &size, <double*>job.entries + start * (<Py_ssize_t>n + 1), &n, &info)
        if info == 0 and rest > 0:
            job.start, job.size, job.has_row = start, size, False
            job.run(count_parts(rest, STRIP), 0.06 * rest * size * size)
            job.has_row = True
            job.run(count_parts(rest, STRIP), 0.03 * rest * rest * size)
        start += size
    return info == 0


def solve_triangular(const double[:, ::1] factor, double[:, ::1] vectors, bint transpose):
    """Overwrite each row v of `vectors` with inv(U) @ v, or with inv(U.T) @ v if `transpose`.

    U is the upper triangle of `factor`, as `cholesky` leaves it.
    """
    require(factor.shape[0] == factor.shape[1] == vectors.shape[1], "The shapes do not match.")
    cdef int n = factor.shape[0], count
    cdef Py_ssize_t start = 0
    cdef char op = b"N" if transpose else b"T"
    cdef double one = 1, work = 0
    with nogil:
        while n > 0 and start < vectors.shape[0]:
            count = min(PANEL, vectors.shape[0] - start)
            if count == 1:  # dtrsm would first copy the factor.
                dtrsv("L", &op, "N", &n, <double*>&factor[0, 0], &n, &vectors[start, 0], &count)
            else:
                dtrsm("L", "L", &op, "N", &n, &count, &one, <double*>&factor[0, 0], &n,
                      &vectors[start, 0], &n)
            poll(&work, <double>n * n * count)
            start += count


cdef class Inversion(Square):
    """One band of the rows of inv(U), once those below it are done, in strips of its columns.

    `band` holds the band's own part of U, times minus the inverse of its corner.
    """

    cdef void* band
    cdef int top, height

    cdef int do(self, Py_ssize_t part, double* scratch) except -1 nogil:
        if self.is_single:
            invert_strip(self, part, <float*>self.entries)
        else:
            invert_strip(self, part, <double*>self.entries)
        return 0


cdef void invert_corner(Inversion job, floating* matrix) noexcept nogil:
    """Invert the band's corner, fill `band`, and clear what lies below the diagonal."""
    cdef int n = job.n, height = job.height, rest = n - job.top - height, info, i
    cdef floating* corner = matrix + job.top * (<Py_ssize_t>n + 1)
    cdef floating* band = <floating*>job.band
    cdef floating minus_one = -1
    for i in range(height):
        memset(corner + <Py_ssize_t>i * n - job.top, 0, (job.top + i) * sizeof(floating))
        memcpy(band + <Py_ssize_t>i * n, corner + <Py_ssize_t>i * n + height,
               rest * sizeof(floating))
    if floating is float:
        strtri("L", "N", &height, corner, &n, &info)
        strmm("R", "L", "N", "N", &rest, &height, &minus_one, corner, &n, band, &n)
    else:
        dtrtri("L", "N", &height, corner, &n, &info)
        dtrmm("R", "L", "N", "N", &rest, &height, &minus_one, corner, &n, band, &n)


cdef void invert_strip(Inversion job, Py_ssize_t part, floating* matrix) noexcept nogil:
    cdef Py_ssize_t n = job.n, below = job.top + job.height, step = 2 * job.height
    cdef Py_ssize_t right = n - part * step, left = max(right - step, below)  # the longest first
    gemm(False, False, job.height, right - left, right - below, 1, <floating*>job.band, n,
         matrix + below * n + left, n, 0, matrix + job.top * n + left, n)


def invert_triangular(factor not None):
    """Overwrite `factor` with inv(U) and return it. U is its upper triangle, from `cholesky`."""
    cdef Inversion job = Inversion(factor)
    cdef int step = CORNER if job.n < 700 else BAND // 2 if job.n < 1500 else BAND, rest
    band = np.empty((step, job.n), factor.dtype)
    job.band = address(band, job.is_single)
    for top in reversed(range(0, job.n, step)):
        job.top, job.height = top, min(step, job.n - top)
        with nogil:
            if job.is_single:
                invert_corner(job, <float*>job.entries)
            else:
                invert_corner(job, <double*>job.entries)
        rest = job.n - job.top - job.height
        job.run(count_parts(rest, 2 * step), 0.015 * step * rest * rest)
    return factor


cdef class Squaring(Square):
    """The upper triangle of T @ T.T, in independent bands of columns."""

    cdef void* out
    cdef Py_ssize_t step

    cdef int do(self, Py_ssize_t part, double* scratch) except -1 nogil:
        if self.is_single:
            return square_band(self, part, <float*>self.entries)
        return square_band(self, part, <double*>self.entries)


cdef int square_band(Squaring job, Py_ssize_t part, floating* triangle) except -1 nogil:
    cdef Py_ssize_t n = job.n, left = part * job.step, width = min(job.step, n - left)
    cdef Py_ssize_t top = 0, height
    cdef double work = 0
    while top < left + width:
        height = min(8 * BAND, left + width - top)
        gemm(False, True, height, width, n - left, 1, triangle + top * n + left, n,
             triangle + left * n + left, n, 0, <floating*>job.out + top * n + left, n)
        poll(&work, <double>height * width * (n - left))
        top += height
    return 0


def square_triangular(triangle not None, out not None):
    """Write T @ T.T to the upper triangle of `out`, for a T that is 0 below its diagonal."""
    cdef Squaring job = Squaring(triangle)
    require(out.shape == triangle.shape, "The shapes do not match.")
    job.out, job.step = address(out, job.is_single), BAND // 2 if job.n < 700 else BAND
    job.run(count_parts(job.n, job.step), 0.01 * job.n * job.n * job.n)
