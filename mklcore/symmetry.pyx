"""One pass over a user's kernel matrix, in place, for the faults that its entries can show."""

import numpy as np

from libc.math cimport NAN, fabs, isfinite, isnan, sqrt

from mklcore.geometry cimport PACKING, TILE_COLUMNS, Geometry, Tile
from mklcore.guards cimport poll, require
from mklcore.vector cimport axpy, dot, peak

cdef enum:
    SIDE = TILE_COLUMNS
    STRIDE = SIDE + 8  # With a power of two, a tile's column would crowd a few lines of the cache.


def scan_matrix(Geometry matrix not None):
    """Return the largest |K[i, j]|, |K[i, j] - K[j, i]| and |K[i, j]| - sqrt(K[i, i] * K[j, j]).

    The last is 0 for a positive semidefinite matrix. All three are NaN if an entry is not finite.
    Also returns the diagonal.
    """
    require(matrix.n_rows == matrix.n_columns, "The matrix must be square.")
    cdef Py_ssize_t n = matrix.n_rows, top = 0, left, height, width, i, j
    cdef const Py_ssize_t[::1] numbers = np.arange(n, dtype=np.intp)
    result = np.empty(n)
    cdef double[::1] diagonal = result, roots = np.empty(n), scratch = np.empty(PACKING)
    cdef double[:, :, ::1] tiles = np.empty((2, min(n, SIDE), STRIDE))
    cdef double[SIDE] differences
    cdef double* row
    cdef const double* column
    cdef double largest = 0, asymmetry = 0, excess = 0, squares = 0, work = 0
    with nogil:
        while top < n:
            height, left = min(SIDE, n - top), top
            while left >= 0:
                width = min(SIDE, n - left)
                matrix.fill(Tile(&numbers[top], &numbers[left], height, width), &tiles[0, 0, 0],
                            STRIDE, &scratch[0])
                matrix.fill(Tile(&numbers[left], &numbers[top], width, height), &tiles[1, 0, 0],
                            STRIDE, &scratch[0])
                for i in range(height):
                    row, column = &tiles[0, i, 0], &tiles[1, 0, i]
                    if left == top:
                        diagonal[top + i] = row[i]
                        roots[top + i] = sqrt(max(row[i], 0))
                        width = i + 1
                    for j in range(width):
                        differences[j] = fabs(row[j] - column[j * STRIDE])
                        row[j] = fabs(row[j])
                    squares += dot(width, differences, differences)  # `peak` passes over NaN.
                    asymmetry = max(asymmetry, peak(width, differences))
                    largest = max(largest, peak(width, row))
                    axpy(width, -roots[top + i], &roots[left], row)
                    excess = max(excess, peak(width, row))
                poll(&work, 8 * SIDE * SIDE)
                left -= SIDE
            top += SIDE
    if isnan(squares) or not isfinite(asymmetry):
        return NAN, NAN, NAN, result
    return largest, asymmetry, excess, result
