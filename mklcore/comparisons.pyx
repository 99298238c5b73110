"""Geometries that compare two rows entry by entry, which no matrix product can."""

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from mklcore.geometry cimport TILE_COLUMNS, Geometry, Tile
from mklcore.guards cimport poll, require, require_indices
from mklcore.vector cimport Metric, add_mismatches, compare, match_runs

cdef enum:
    DEPTH = 16  # entries of each row at a time, so that a tile's columns stay in the nearest cache


cdef void clear(Tile tile, double* out, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(tile.height):
        memset(out + i * stride, 0, tile.width * sizeof(double))


cdef class Comparisons(Geometry):
    """A `Metric`, up to EQUAL, between the rows of X and of Y."""

    cdef const double[:, ::1] X, Y
    cdef Metric metric

    def __cinit__(self, const double[:, ::1] X not None, const double[:, ::1] Y not None,
                  Metric metric):
        require(X.shape[1] == Y.shape[1], "X and Y must have the same number of columns.")
        require(Metric.MANHATTAN <= metric <= Metric.EQUAL, "That metric is a matrix product.")
        self.X, self.Y, self.metric = X, Y, metric
        self.n_rows, self.n_columns, self.packs = X.shape[0], Y.shape[0], True
        self.cost = 0.3 + (0.4 if metric == Metric.CHI2 else 0.1) * X.shape[1]

    cdef int fill(self, Tile tile, double* out, Py_ssize_t stride, double* scratch) except -1 nogil:
        cdef Py_ssize_t first = 0, depth, i, k
        cdef double work = 0
        clear(tile, out, stride)
        while first < self.X.shape[1]:
            depth = min(DEPTH, self.X.shape[1] - first)
            for i in range(tile.width):
                for k in range(depth):
                    scratch[k * TILE_COLUMNS + i] = self.Y[tile.columns[i], first + k]
            for i in range(tile.height):
                compare(self.metric, tile.width, depth, &self.X[tile.rows[i], first], scratch,
                        TILE_COLUMNS, out + i * stride)
            poll(&work, depth * tile.height * tile.width)
            first += depth
        return 0


cdef class WithCategories(Geometry):
    """A Manhattan or squared distance, plus that between indicators, which are held as codes.

    Each column of `codes` stands for one category's indicators, and 0 for none being set.
    """

    cdef Geometry others
    cdef const uint8_t[:, ::1] codes

    def __cinit__(self, Geometry others not None, const uint8_t[:, ::1] codes not None):
        require(others.n_rows == others.n_columns == codes.shape[0], "Each row needs its codes.")
        self.others, self.codes, self.packs = others, codes, True
        self.n_rows = self.n_columns = codes.shape[0]
        self.cost = others.cost + 0.1 + 0.02 * codes.shape[1]

    cdef int fill(self, Tile tile, double* out, Py_ssize_t stride, double* scratch) except -1 nogil:
        cdef uint8_t* packed = <uint8_t*>scratch
        cdef Py_ssize_t first = 0, depth, i, k
        self.others.fill(tile, out, stride, scratch)
        while first < self.codes.shape[1]:
            depth = min(DEPTH, self.codes.shape[1] - first)
            for i in range(tile.width):
                for k in range(depth):
                    packed[k * TILE_COLUMNS + i] = self.codes[tile.columns[i], first + k]
            for i in range(tile.height):
                add_mismatches(tile.width, depth, &self.codes[tile.rows[i], first], packed,
                               TILE_COLUMNS, out + i * stride)
            first += depth
        return 0


cdef class Strings:
    """Strings end to end: string i is letters[starts[i]:starts[i + 1]]."""

    cdef const uint32_t[::1] letters
    cdef const Py_ssize_t[::1] starts

    def __cinit__(self, const uint32_t[::1] letters not None, lengths):
        require((np.asarray(lengths) >= 0).all(), "A length is negative.")
        self.letters, self.starts = letters, np.append(0, np.cumsum(lengths)).astype(np.intp)
        require_indices(self.starts, letters.shape[0] + 1)

    cdef Py_ssize_t longest(self, const Py_ssize_t* strings, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, length = 0
        for i in range(count):
            length = max(length, self.starts[strings[i] + 1] - self.starts[strings[i]])
        return length

    cdef bint read(self, Py_ssize_t string, Py_ssize_t first, double* out,
                   Py_ssize_t step) noexcept nogil:
        """Write DEPTH letters, with NaN past the end, and say whether there were any."""
        cdef Py_ssize_t start = self.starts[string] + first, stop = self.starts[string + 1], k
        for k in range(DEPTH):
            out[k * step] = self.letters[start + k] if start + k < stop else NAN
        return start < stop


cdef class MatchingRuns(Geometry):
    """Equal substrings at equal places, between the strings of X and of Y.

    One of d <= `degree` letters counts 2 (degree + 1 - d), so the sums are exact whole numbers.
    """

    cdef Strings X, Y
    cdef double degree

    def __cinit__(self, Strings X not None, Strings Y not None, int degree):
        self.X, self.Y, self.degree, self.packs = X, Y, degree, True
        self.n_rows, self.n_columns = X.starts.shape[0] - 1, Y.starts.shape[0] - 1
        self.cost = 2 + 0.25 * Y.letters.shape[0] / max(self.n_columns, 1)

    cdef int fill(self, Tile tile, double* out, Py_ssize_t stride, double* scratch) except -1 nogil:
        cdef double* runs = scratch + DEPTH * TILE_COLUMNS
        cdef double[DEPTH] point
        cdef Py_ssize_t first = 0, i
        cdef Py_ssize_t length = min(self.X.longest(tile.rows, tile.height),
                                     self.Y.longest(tile.columns, tile.width))
        cdef double work = 0
        clear(tile, out, stride)
        clear(tile, runs, tile.width)
        while first < length:
            for i in range(tile.width):
                self.Y.read(tile.columns[i], first, scratch + i, TILE_COLUMNS)
            for i in range(tile.height):
                if self.X.read(tile.rows[i], first, point, 1):
                    match_runs(self.degree, tile.width, min(DEPTH, length - first), point, scratch,
                               TILE_COLUMNS, runs + i * tile.width, out + i * stride)
            poll(&work, DEPTH * tile.height * tile.width)
            first += DEPTH
        return 0
