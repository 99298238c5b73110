"""Low-rank factors of kernel matrices, from only as many of their rows as the rank."""

import numpy as np

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from mklcore.geometry cimport PACKING, TILE_COLUMNS, Geometry, Tile
from mklcore.guards cimport poll, require
from mklcore.profile cimport apply_profile, takes_distances
from mklcore.vector cimport axpy, deflate, distances, find

cdef enum:
    SPAN = 1024  # entries of a new row that stay in the first-level cache while it is formed


cdef void read_features(const double[:, ::1] features, bint subtract, const double* point,
                        Py_ssize_t first, Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t k
    if subtract:
        distances(count, features.shape[0], point, &features[0, first], features.shape[1], out)
    else:
        memset(out, 0, count * sizeof(double))
        for k in range(features.shape[0]):
            axpy(count, point[k], &features[k, first], out)


cdef int read_geometry(Geometry geometry, Py_ssize_t row, Py_ssize_t first, Py_ssize_t count,
                       double* out, double* scratch) except -1 nogil:
    cdef Py_ssize_t[TILE_COLUMNS] columns
    cdef Py_ssize_t done = 0, width, t
    while done < count:
        width = min(TILE_COLUMNS, count - done)
        for t in range(width):
            columns[t] = first + done + t
        geometry.fill(Tile(&row, &columns[0], 1, width), out + done, width, scratch)
        done += width
    return 0


def pivoted_cholesky(source, const double[::1] profile not None,
                     const double[::1] diagonal not None, double tolerance,
                     double[:, ::1] factor not None):
    """Write rows L to `factor` until K - L.T @ L is small, or `factor` is full.

    K is the `profile` of `source`: a Geometry, or features of shape (n_features, n_samples), whose
    squared distances or inner products come faster. Rows whose `diagonal` entry is 0 are no pivots.
    Returns the number of rows and the residual: the largest share of a diagonal entry that is left.
    What is left is positive semidefinite, so its entry (i, j) is at most
    residual * sqrt(K[i, i] * K[j, j]) in size.
    """
    cdef Geometry geometry = source if isinstance(source, Geometry) else None
    cdef Py_ssize_t n = diagonal.shape[0]
    cdef const double[:, ::1] features = source if geometry is None else np.empty((0, n))
    require(features is not None and features.shape[1] == factor.shape[1] == n > 0
            and profile.shape[0] == 3, "The shapes do not match.")
    cdef Py_ssize_t d = features.shape[0]
    require(d > 0 if geometry is None else geometry.n_rows == geometry.n_columns == n,
            "The source has the wrong shape.")
    cdef double[::1] scratch = np.empty(2 * n + (d or PACKING))
    cdef double[SPAN] entries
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
                if d > 0:
                    read_features(features, takes_distances(&profile[0]), point, first, count,
                                  entries)
                else:
                    read_geometry(geometry, pivot, first, count, entries, point)
                if apply_profile(&profile[0], count, entries, row + first) != row + first:
                    memcpy(row + first, entries, count * sizeof(double))
                for k in range(rank):
                    axpy(count, -factor[k, pivot], &factor[k, first], row + first)
                first += count
            left[pivot] = 0
            residual = deflate(n, 1 / sqrt(residual * diagonal[pivot]), reciprocal, row, left)
            rank += 1
            poll(&work, <double>n * (rank + d))
    return rank, residual
