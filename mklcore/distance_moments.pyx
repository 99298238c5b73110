"""A summary of weighted distances, from which a Gaussian of any width can be priced."""

import numpy as np

from libc.math cimport frexp
from libc.string cimport memset

from mklcore.guards cimport poll, require
from mklcore.vector cimport axpy


def distance_moments(const double[:, ::1] distances not None, const double[:, ::1] coef not None,
                     double unit, Py_ssize_t n_octaves, Py_ssize_t n_parts, Py_ssize_t n_moments):
    """Bin the pairs of rows by distance / unit, with the weights coef.T @ coef.

    Bin 0 is [0, 1). Then each of `n_octaves` doublings is cut into `n_parts` equal bins, and pairs
    beyond them are left out. Returns each bin's sums of weight * u ** k for k < `n_moments`, where
    u runs from -1 to 1 across the bin.
    """
    cdef Py_ssize_t n = coef.shape[1], a, b, c, k, place
    require(distances.shape[0] == distances.shape[1] == n, "The shapes do not match.")
    require(unit > 0 and 0 <= n_octaves < 1000 and 0 < n_parts < 1000 and n_moments > 0,
            "The bins are out of range.")
    result = np.zeros((1 + n_octaves * n_parts, n_moments))
    cdef double[:, ::1] moments = result
    cdef double[::1] weights = np.empty(n)
    cdef double x, term, work = 0, end = 2.0 ** n_octaves
    cdef int exponent
    with nogil:
        for a in range(n):
            memset(&weights[0], 0, (a + 1) * sizeof(double))
            for c in range(coef.shape[0]):
                axpy(a + 1, 2 * coef[c, a], &coef[c, 0], &weights[0])
            weights[a] *= 0.5
            for b in range(a + 1):
                x = distances[a, b] / unit
                if not x < end:
                    continue
                place = 0
                if x >= 1:
                    x = (2 * frexp(x, &exponent) - 1) * n_parts
                    place = min(<Py_ssize_t>x, n_parts - 1)
                    x -= place
                    place += 1 + (exponent - 1) * n_parts
                x, term = 2 * x - 1, weights[b]
                for k in range(n_moments):
                    moments[place, k] += term
                    term *= x
            poll(&work, a * n_moments)
    return result
