"""Geometries that compare two dense rows entry by entry, which no matrix product can."""

from libc.string cimport memset

from mklcore.geometry cimport TILE_COLUMNS, Geometry, Tile
from mklcore.guards cimport poll, require
from mklcore.vector cimport Metric, compare, match_runs

cdef enum:
    DEPTH = 16  # entries of each row at a time, so that a tile's columns stay in the nearest cache


cdef class Entrywise(Geometry):
    cdef const double[:, ::1] X, Y

    def __cinit__(self, const double[:, ::1] X not None, const double[:, ::1] Y not None, setting):
        require(X.shape[1] == Y.shape[1], "X and Y must have the same number of columns.")
        self.X, self.Y = X, Y
        self.n_rows, self.n_columns, self.packs = X.shape[0], Y.shape[0], True

    cdef void add(self, Py_ssize_t width, Py_ssize_t depth, const double* point,
                  const double* others, double* state, double* out) noexcept nogil:
        """Add the terms of `depth` more entries. `state` has a number for each pair, at first 0."""

    cdef int fill(self, Tile tile, double* out, Py_ssize_t stride, double* scratch) except -1 nogil:
        cdef double* states = scratch + DEPTH * TILE_COLUMNS
        cdef Py_ssize_t first = 0, depth, i, k
        cdef double work = 0
        memset(states, 0, tile.height * tile.width * sizeof(double))
        for i in range(tile.height):
            memset(out + i * stride, 0, tile.width * sizeof(double))
        while first < self.X.shape[1]:
            depth = min(DEPTH, self.X.shape[1] - first)
            for i in range(tile.width):
                for k in range(depth):
                    scratch[k * TILE_COLUMNS + i] = self.Y[tile.columns[i], first + k]
            for i in range(tile.height):
                self.add(tile.width, depth, &self.X[tile.rows[i], first], scratch,
                         states + i * tile.width, out + i * stride)
            poll(&work, depth * tile.height * tile.width)
            first += depth
        return 0


cdef class Comparisons(Entrywise):
    """A `Metric`, up to EQUAL, between the rows of X and of Y."""

    cdef Metric metric

    def __cinit__(self, X, Y, Metric metric):
        require(Metric.MANHATTAN <= metric <= Metric.EQUAL, "That metric is a matrix product.")
        self.metric = metric
        self.cost = 0.3 + (0.4 if metric == Metric.CHI2 else 0.1) * self.X.shape[1]

    cdef void add(self, Py_ssize_t width, Py_ssize_t depth, const double* point,
                  const double* others, double* state, double* out) noexcept nogil:
        compare(self.metric, width, depth, point, others, TILE_COLUMNS, out)


cdef class MatchingRuns(Entrywise):
    """Equal substrings at equal places, between rows of letters. NaN pads the shorter strings.

    One of d <= `degree` letters counts 2 (degree + 1 - d), so the sums are exact whole numbers.
    """

    cdef double degree

    def __cinit__(self, X, Y, int degree):
        self.degree = degree
        self.cost = 0.3 + 0.25 * self.X.shape[1]

    cdef void add(self, Py_ssize_t width, Py_ssize_t depth, const double* point,
                  const double* others, double* state, double* out) noexcept nogil:
        match_runs(self.degree, width, depth, point, others, TILE_COLUMNS, state, out)
