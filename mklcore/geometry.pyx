"""Geometries: the distances or inner products under a kernel, stored or computed, by tiles."""

import numpy as np

from libc.string cimport memcpy

from mklcore.guards cimport require, require_indices
from mklcore.linalg cimport gemm
from mklcore.vector cimport add_norms, distances, dot, prefetch

cdef enum:
    MOST_DIRECT = 16  # Up to this many features, differences are as fast as a matrix product.
    SPARSEST_FETCHED = 6

ctypedef fused real:
    float
    double


cdef class Geometry:
    """A matrix of `n_rows` by `n_columns`, an entry of which takes about `cost` nanoseconds."""

    cdef int fill(self, Tile tile, double* out, Py_ssize_t stride, double* scratch) except -1 nogil:
        """Write a tile to `out`, whose rows are `stride` apart. `scratch` has PACKING entries."""
        with gil:
            raise NotImplementedError

    cdef const double* whole_row(self, Py_ssize_t i) noexcept nogil:
        """Return row i if the rows lie ready in memory, and otherwise NULL."""
        return NULL


cdef inline void gather(const real* start, const Py_ssize_t* offsets, Py_ssize_t count, bint blend,
                        double* out) noexcept nogil:
    cdef Py_ssize_t t
    if blend:
        for t in range(count):
            out[t] = 0.5 * (out[t] + (<const real*>(<const char*>start + offsets[t]))[0])
    else:
        for t in range(count):
            out[t] = (<const real*>(<const char*>start + offsets[t]))[0]


cdef class Stored(Geometry):
    """A symmetric array, read where it lies: float32 or float64, with any strides.

    `index` gives its row for each sample. With `symmetrize`, it is read as the mean of itself and
    its transpose. `after_reading`, if given, is called after each tile.
    """

    cdef object array, after_reading
    cdef const Py_ssize_t[::1] index
    cdef const char* data
    cdef Py_ssize_t row_stride, column_stride  # in bytes
    cdef bint single_precision, symmetrize, is_plain

    def __cinit__(self, array, const Py_ssize_t[::1] index not None, bint symmetrize=False,
                  after_reading=None):
        require(isinstance(array, np.ndarray) and array.ndim == 2 and array.flags.aligned
                and array.shape[0] == array.shape[1] and array.dtype in (np.float32, np.float64),
                "A matrix must be square, aligned, and float32 or float64.")
        require_indices(index, array.shape[0])
        self.array, self.index, self.after_reading = array, index, after_reading
        self.n_rows = self.n_columns = index.shape[0]
        self.data = <const char*><size_t>array.ctypes.data
        # Read along the axis that is closer together in memory.
        self.column_stride, self.row_stride = sorted(array.strides, key=abs)
        self.single_precision = array.dtype == np.float32
        self.symmetrize = symmetrize
        self.is_plain = (self.column_stride == sizeof(double) and not self.single_precision
                         and np.array_equal(index, np.arange(self.n_rows)))
        self.cost = 4 if symmetrize else 1

    cdef int fill(self, Tile tile, double* out, Py_ssize_t stride, double* scratch) except -1 nogil:
        cdef Py_ssize_t i
        if self.is_plain and is_run(tile.columns, tile.width):
            for i in range(tile.height):
                memcpy(out + i * stride,
                       <const double*>(self.data + tile.rows[i] * self.row_stride)
                       + tile.columns[0], tile.width * sizeof(double))
        else:
            self.read(tile, self.row_stride, self.column_stride, False, out, stride)
        if self.symmetrize:
            self.read(tile, self.column_stride, self.row_stride, True, out, stride)
        if self.after_reading is not None:
            with gil:
                self.after_reading()
        return 0

    cdef const double* whole_row(self, Py_ssize_t i) noexcept nogil:
        if self.is_plain and not self.symmetrize and self.after_reading is None:
            return <const double*>(self.data + i * self.row_stride)
        return NULL

    cdef void read(self, Tile tile, Py_ssize_t row_stride, Py_ssize_t column_stride, bint blend,
                   double* out, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t[TILE_COLUMNS] offsets
        cdef Py_ssize_t i
        cdef const char* start
        for i in range(tile.width):
            offsets[i] = self.index[tile.columns[i]] * column_stride
        # Later rows are prefetched if the tile's columns touch most of their cache lines.
        cdef Py_ssize_t span = (offsets[tile.width - 1] - offsets[0]) // 8 + 1
        if not 0 < span <= SPARSEST_FETCHED * tile.width:
            span = 0
        for i in range(tile.height):
            start = self.data + self.index[tile.rows[min(i + 2, tile.height - 1)]] * row_stride
            prefetch(span, <const double*>(start + offsets[0]))
            start = self.data + self.index[tile.rows[i]] * row_stride
            if self.single_precision:
                gather(<const float*>start, &offsets[0], tile.width, blend, out + i * stride)
            else:
                gather(<const double*>start, &offsets[0], tile.width, blend, out + i * stride)


cdef class Products(Geometry):
    """Inner products between the rows of X and of Y, over the columns `features`."""

    cdef const double[:, ::1] X, Y
    cdef const Py_ssize_t[::1] features
    cdef const double[::1] centre  # taken off both sides

    def __cinit__(self, const double[:, ::1] X not None, const double[:, ::1] Y not None,
                  const Py_ssize_t[::1] features not None):
        require(X.shape[1] == Y.shape[1], "X and Y must have the same number of columns.")
        require(features.shape[0] > 0, "There must be a feature.")
        require_indices(features, X.shape[1])
        self.X, self.Y, self.features = X, Y, features
        self.n_rows, self.n_columns = X.shape[0], Y.shape[0]
        self.centre = np.zeros(features.shape[0])
        self.cost, self.packs = 0.5 + 0.07 * features.shape[0], True

    cdef int fill(self, Tile tile, double* out, Py_ssize_t stride, double* scratch) except -1 nogil:
        self.multiply(tile, 1, out, stride, scratch)
        return 0

    cdef void multiply(self, Tile tile, double factor, double* out, Py_ssize_t stride,
                       double* scratch) noexcept nogil:
        """Write `factor` times the products. The scratch then starts with both sides' norms."""
        cdef double* left = scratch + 2 * TILE_COLUMNS
        cdef double* right = left + DEPTH * TILE_COLUMNS
        cdef Py_ssize_t first = 0, depth
        while first < self.features.shape[0]:
            depth = min(DEPTH, self.features.shape[0] - first)
            self.pack(&self.X[0, 0], tile.rows, tile.height, first, depth, left, scratch)
            self.pack(&self.Y[0, 0], tile.columns, tile.width, first, depth, right,
                      scratch + TILE_COLUMNS)
            gemm(False, True, tile.height, tile.width, depth, factor, left, depth, right, depth,
                 first > 0, out, stride)
            first += depth

    cdef void pack(self, const double* table, const Py_ssize_t* rows, Py_ssize_t count,
                   Py_ssize_t first, Py_ssize_t depth, double* out, double* norms) noexcept nogil:
        cdef const Py_ssize_t* features = &self.features[first]
        cdef const double* centre = &self.centre[first]
        cdef const double* row
        cdef Py_ssize_t i, k
        cdef bint adjacent = True
        for k in range(depth):
            adjacent &= features[k] == features[0] + k
        for i in range(count):
            row = table + rows[i] * self.X.shape[1]
            if adjacent:
                row += features[0]
                for k in range(depth):
                    out[k] = row[k] - centre[k]
            else:
                for k in range(depth):
                    out[k] = row[features[k]] - centre[k]
            norms[i] = dot(depth, out, out) + (norms[i] if first > 0 else 0)
            out += depth


cdef class Distances(Products):
    """Squared distances between the rows of X and of Y, over the columns `features`."""

    def __cinit__(self, X, Y, features):
        cdef double[::1] centre = np.zeros(self.features.shape[0])
        cdef Py_ssize_t i, k
        if centre.shape[0] <= MOST_DIRECT:
            self.cost = 0.2 + 0.07 * centre.shape[0]
            return
        # Centred on Y alone, so that a row's result does not depend on the other rows of X.
        for i in range(self.n_columns):
            for k in range(centre.shape[0]):
                centre[k] += self.Y[i, self.features[k]] * (1.0 / self.n_columns)
        self.centre = centre

    cdef int fill(self, Tile tile, double* out, Py_ssize_t stride, double* scratch) except -1 nogil:
        cdef const double* norms = scratch + TILE_COLUMNS
        cdef double* row
        cdef Py_ssize_t i, t
        if self.features.shape[0] <= MOST_DIRECT:
            self.subtract(tile, out, stride, scratch)
            return 0
        self.multiply(tile, -2, out, stride, scratch)
        for i in range(tile.height):
            row = out + i * stride
            if add_norms(tile.width, scratch[i], norms, cancellation(), row):
                for t in range(tile.width):
                    if not row[t] > cancellation() * (scratch[i] + norms[t]):
                        row[t] = self.between(tile.rows[i], tile.columns[t])
        return 0

    cdef void subtract(self, Tile tile, double* out, Py_ssize_t stride,
                       double* scratch) noexcept nogil:
        cdef double[MOST_DIRECT] point
        cdef Py_ssize_t d = self.features.shape[0], i, k
        for i in range(tile.width):
            for k in range(d):
                scratch[k * TILE_COLUMNS + i] = self.Y[tile.columns[i], self.features[k]]
        for i in range(tile.height):
            for k in range(d):
                point[k] = self.X[tile.rows[i], self.features[k]]
            distances(tile.width, d, point, scratch, TILE_COLUMNS, out + i * stride)

    cdef double between(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef double total = 0, difference
        cdef Py_ssize_t k
        for k in range(self.features.shape[0]):
            difference = self.X[i, self.features[k]] - self.Y[j, self.features[k]]
            total += difference * difference
        return total


cdef class Normalized(Geometry):
    """Inner products p over the rows' squared lengths a and b: the cosine, or p / (a + b - p).

    The second is Tanimoto's coefficient. Under either, an empty row is like other empty rows alone.
    """

    cdef Geometry products
    cdef const double[::1] left, right
    cdef bint is_tanimoto

    def __cinit__(self, Geometry products not None, left, right, bint is_tanimoto):
        require((len(left), len(right)) == (products.n_rows, products.n_columns),
                "Each row needs a length.")
        self.left, self.right = (left, right) if is_tanimoto else (np.sqrt(left), np.sqrt(right))
        self.products, self.is_tanimoto, self.packs = products, is_tanimoto, products.packs
        self.n_rows, self.n_columns, self.cost = len(left), len(right), products.cost + 1

    cdef int fill(self, Tile tile, double* out, Py_ssize_t stride, double* scratch) except -1 nogil:
        cdef Py_ssize_t i, t
        cdef double a, b, whole
        self.products.fill(tile, out, stride, scratch)
        for i in range(tile.height):
            a = self.left[tile.rows[i]]
            for t in range(tile.width):
                b = self.right[tile.columns[t]]
                whole = a + b - out[t] if self.is_tanimoto else a * b
                out[t] = out[t] / whole if whole != 0 else <double>(a == b)
            out += stride
        return 0
