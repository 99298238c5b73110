"""Low-rank factors of kernel matrices, from only as many of their rows as the rank."""

import numpy as np

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from mklcore.guards cimport poll, require
from mklcore.profile cimport apply_profile, takes_distances
from mklcore.vector cimport axpy, deflate, distances, find

cdef enum:
    SPAN = 1024  # entries of a new row that stay in the first-level cache while it is formed


cdef void kernel_row(const double[:, ::1] features, const double* profile, const double* point,
                     Py_ssize_t first, Py_ssize_t count, double* out) noexcept nogil:
    cdef double[SPAN] buffer
    cdef Py_ssize_t k
    if takes_distances(profile):
        distances(count, features.shape[0], point, &features[0, first], features.shape[1], buffer)
    else:
        memset(buffer, 0, count * sizeof(double))
        for k in range(features.shape[0]):
            axpy(count, point[k], &features[k, first], buffer)
    if apply_profile(profile, count, buffer, out) != out:
        memcpy(out, buffer, count * sizeof(double))


def pivoted_cholesky(const double[:, ::1] features not None, const double[::1] profile not None,
                     const double[::1] diagonal not None, double tolerance,
                     double[:, ::1] factor not None):
    """Write rows L to `factor` until K - L.T @ L is small, or `factor` is full.

    K is the matrix of the kernel `profile` on `features`, of shape (n_features, n_samples), and
    `diagonal` is its diagonal. Returns the number of rows and the residual: the largest share of a
    diagonal entry that is left. What is left is positive semidefinite, so its entry (i, j) is at
    most residual * sqrt(K[i, i] * K[j, j]) in size.
    """
    cdef Py_ssize_t d = features.shape[0], n = features.shape[1]
    require(n > 0 and d > 0 and diagonal.shape[0] == factor.shape[1] == n
            and profile.shape[0] == 3, "The shapes do not match.")
    cdef double[::1] scratch = np.empty(2 * n + d)
    cdef double* left = &scratch[0]
    cdef double* reciprocal = left + n
    cdef double* point = reciprocal + n
    cdef double* row
    cdef double residual = 0, work = 0
    cdef Py_ssize_t rank = 0, pivot, first, count, i, k
    with nogil:
        for i in range(n):
            left[i] = diagonal[i] > 1e-300
            reciprocal[i] = left[i] / max(diagonal[i], 1e-300)
            if left[i] > 0:
                residual = 1
        while residual > tolerance and rank < factor.shape[0]:
            pivot = find(n, left, residual)
            for k in range(d):
                point[k] = features[k, pivot]
            row, first = &factor[rank, 0], 0
            while first < n:
                count = min(SPAN, n - first)
                kernel_row(features, &profile[0], point, first, count, row + first)
                for k in range(rank):
                    axpy(count, -factor[k, pivot], &factor[k, first], row + first)
                first += count
            left[pivot] = 0
            residual = deflate(n, 1 / sqrt(residual * diagonal[pivot]), reciprocal, row, left)
            rank += 1
            poll(&work, <double>n * (rank + d))
    return rank, residual
