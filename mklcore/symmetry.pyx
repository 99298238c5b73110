"""One pass over a user's kernel matrix, in place, for the faults that its entries can show."""

import numpy as np

from libc.math cimport NAN, fabs, isfinite, sqrt

from mklcore.guards cimport poll, require, require_indices
from mklcore.threads cimport count_parts

ctypedef fused real:
    float
    double

cdef enum:
    TILE = 64
    BLOCK = 512  # Reading a memory map in squares of this side touches few of its pages.


cdef struct Findings:
    double largest, asymmetry, excess
    bint finite


cdef void scan_tile(const real[:, :] matrix, const Py_ssize_t[::1] index, const double* roots,
                    Py_ssize_t top, Py_ssize_t left, Findings* findings) noexcept nogil:
    cdef Findings found = findings[0]
    cdef Py_ssize_t n = index.shape[0], i, j
    cdef double entry, difference
    for i in range(top, min(top + TILE, n)):
        for j in range(left, min(left + TILE, n)):
            entry = matrix[index[i], index[j]]
            difference = fabs(entry - matrix[index[j], index[i]])
            if not difference <= found.asymmetry:
                found.asymmetry = difference
                found.finite = found.finite and isfinite(difference)
            found.largest = max(found.largest, fabs(entry))
            found.excess = max(found.excess, fabs(entry) - roots[i] * roots[j])
    findings[0] = found


def scan_matrix(const real[:, :] matrix not None, const Py_ssize_t[::1] index not None,
                after_reading=None):
    """Return the largest |K[i, j]|, |K[i, j] - K[j, i]| and |K[i, j]| - sqrt(K[i, i] * K[j, j]).

    i and j run over `index`. The last value is 0 for a positive semidefinite matrix. All three are
    NaN if an entry is not finite. Also returns the diagonal. `after_reading`, if given, is called
    after each block.
    """
    require(matrix.shape[0] == matrix.shape[1], "The matrix must be square.")
    require_indices(index, matrix.shape[0])
    cdef Py_ssize_t n = index.shape[0], top, left, i, j
    result = np.empty(n)
    cdef double[::1] diagonal = result, roots = np.empty(n)
    cdef Findings found = Findings(0, 0, 0, True)
    cdef double work = 0
    for top in range(0, n, BLOCK):
        for i in range(top, min(top + BLOCK, n)):
            diagonal[i] = matrix[index[i], index[i]]
            roots[i] = sqrt(max(diagonal[i], 0))
        for left in range(0, top + 1, BLOCK):
            with nogil:
                for i in range(top // TILE, count_parts(min(top + BLOCK, n), TILE)):
                    for j in range(left // TILE, min((left + BLOCK) // TILE, i + 1)):
                        scan_tile(matrix, index, &roots[0], i * TILE, j * TILE, &found)
                poll(&work, 8 * BLOCK * BLOCK)
            if after_reading is not None:
                after_reading()
    if not found.finite:
        return NAN, NAN, NAN, result
    return found.largest, found.asymmetry, found.excess, result
