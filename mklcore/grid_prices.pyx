"""Prices of entrywise products of many small kernels, without forming any of them."""

import numpy as np

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from mklcore.guards cimport poll, require, require_indices
from mklcore.vector cimport axpy, dot

# Stands in for a factor of 0, so that it can be divided out of the product again.
cdef double TINY = 1e-100


cdef inline void multiply(Py_ssize_t n, const double* x, double* y) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        y[i] *= x[i]


def price_products(const double[:, ::1] coef not None, const double[:, :, ::1] factors not None,
                   const Py_ssize_t[::1] replaces not None,
                   const Py_ssize_t[::1] starts not None, const Py_ssize_t[::1] swaps not None):
    """Price kernels that each differ from one long product in a few of its factors.

    Factor f is the kernel factors[f].T @ factors[f]. The long product is of the first p, where
    p + len(replaces) is their number, and factor p + r can take the place of replaces[r]. Kernel t
    makes the swaps r in swaps[starts[t]:starts[t + 1]], at least one. It is quickest if neighbours
    differ only in their last swap.

    Returns each kernel's sum of c @ K @ c over the rows c of `coef`, and a bound on the sum of the
    sizes of its terms.
    """
    cdef Py_ssize_t n = coef.shape[1], n_swaps = replaces.shape[0], count = starts.shape[0] - 1
    cdef Py_ssize_t p = factors.shape[0] - n_swaps, a, b, c, f, k, t, size, last
    require(factors.shape[2] == n and p > 0 and count >= 0 and np.all(np.diff(starts) > 0),
            "The shapes do not match.")
    require_indices(replaces, p)
    require_indices(swaps, n_swaps)
    require_indices(starts, swaps.shape[0] + 1)
    cdef unsigned char[::1] is_new = np.ones(count + 1, dtype=np.uint8)
    for t in range(1, count):
        size = starts[t + 1] - starts[t]
        is_new[t] = size != starts[t] - starts[t - 1]
        for k in range(0 if is_new[t] else size - 1):
            is_new[t] |= swaps[starts[t] + k] != swaps[starts[t - 1] + k]
    result, reach = np.zeros((2, count))
    cdef double[::1] prices = result, reaches = reach
    cdef double[:, ::1] rows = np.empty((factors.shape[0], n))
    cdef double[::1] whole = np.empty(n), stem = np.empty(n)
    cdef double work = 0
    cdef double* row
    cdef const double* base
    with nogil:
        for a in range(n):
            size = a + 1  # The kernels are symmetric, so half of each row will do.
            memset(&whole[0], 0, size * sizeof(double))
            for c in range(coef.shape[0]):
                axpy(size, 2 * coef[c, a], &coef[c, 0], &whole[0])
            whole[a] *= 0.5
            for f in range(factors.shape[0]):
                row = &rows[f, 0]
                memset(row, 0, size * sizeof(double))
                for k in range(factors.shape[1]):
                    if factors[f, k, a] != 0:
                        axpy(size, factors[f, k, a], &factors[f, k, 0], row)
                if f < p:
                    for b in range(size):
                        row[b] = row[b] if fabs(row[b]) > TINY else TINY
                    multiply(size, row, &whole[0])
                else:
                    base = &rows[replaces[f - p], 0]
                    for b in range(size):
                        row[b] /= base[b]
            for t in range(count):
                last = starts[t + 1] - 1
                if is_new[t]:
                    memcpy(&stem[0], &whole[0], size * sizeof(double))
                    for k in range(starts[t], last):
                        multiply(size, &rows[p + swaps[k], 0], &stem[0])
                row = &rows[p + swaps[last], 0]
                prices[t] += dot(size, &stem[0], row)
                reaches[t] += sqrt(fabs(stem[a] * row[a]))
            poll(&work, <double>size * (count + factors.shape[0] * factors.shape[1]))
    return result, np.square(reach)
