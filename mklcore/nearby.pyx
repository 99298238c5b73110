"""The kernel of the local experts: a Matérn and an exponential, each with its own lengthscales.

A prediction touches many experts with a few rows each, so a call must cost little beyond its sums.
"""

import numpy as np

from libc.string cimport memset

from mklcore.guards cimport poll, require
from mklcore.linalg cimport gemm
from mklcore.vector cimport axpy, dot, from_products, matern

cdef enum:
    HEIGHT = 32


def nearby_sum(const double[:, ::1] X not None, const double[:, ::1] Y not None,
               const double[:, ::1] stretch not None, const double[::1] weights not None,
               bint upper=False):
    """Return weights[0] · Matérn 5/2 + weights[1] · exp(-r) between the rows of X and of Y.

    Each has its own row of `stretch` on the features. With `upper`, X must be Y, and what is below
    the diagonal may be left 0.
    """
    cdef Py_ssize_t n = X.shape[0], m = Y.shape[0], d = Y.shape[1], k, i, top, left, height
    require(X.shape[1] == stretch.shape[1] == d > 0 and stretch.shape[0] == weights.shape[0] == 2
            and m > 0 and (n == m or not upper), "The shapes do not match.")
    result = np.empty((n, m))
    cdef double[:, ::1] out = result, held = np.empty((m, d)), new = np.empty((HEIGHT, d))
    cdef double[:, ::1] scratch = np.empty((HEIGHT + 2, m))
    cdef double* norms = &scratch[HEIGHT, 0]
    cdef double* values = &scratch[HEIGHT + 1, 0]
    cdef double work = 0
    with nogil:
        memset(&out[0, 0], 0, n * m * sizeof(double))
        for k in range(2):
            if weights[k] == 0:
                continue
            for i in range(m):
                norms[i] = place(d, &Y[i, 0], &Y[0, 0], &stretch[k, 0], &held[i, 0])
            top = 0
            while top < n:
                height, left = min(HEIGHT, n - top), top * upper
                for i in range(height):
                    place(d, &X[top + i, 0], &Y[0, 0], &stretch[k, 0], &new[i, 0])
                gemm(False, True, height, m - left, d, 1, &new[0, 0], d, &held[left, 0], d, 0,
                     &scratch[0, 0], m)
                for i in range(height):
                    from_products(m - left, dot(d, &new[i, 0], &new[i, 0]), norms + left,
                                  &scratch[i, 0], values)
                    matern(m - left, k == 0, 1, values, &scratch[i, 0], <double*>NULL)
                    axpy(m - left, weights[k], &scratch[i, 0], &out[top + i, left])
                poll(&work, <double>height * m * (4 + 0.05 * d))
                top += HEIGHT
    return result


cdef inline double place(Py_ssize_t d, const double* row, const double* origin,
                         const double* stretch, double* out) noexcept nogil:
    """Write (row - origin) * stretch, and return its squared norm. Centring saves digits."""
    cdef Py_ssize_t j
    for j in range(d):
        out[j] = (row[j] - origin[j]) * stretch[j]
    return dot(d, out, out)
