# The body of metric.pyx and metric_single.pyx, which define `real` and its NumPy type `REAL`.

import numpy as np

from libc.string cimport memcpy, memset

from mklcore.guards cimport poll, require
from mklcore.linalg cimport gemm
from mklcore.threads cimport Job, count_parts
from mklcore.vector cimport (
    Metric, add_cusps, add_matches, axpy, compare, decay, dot, from_products, matern, multiply,
    weigh_comparisons, weigh_cusps,
)

cdef enum:
    HEIGHT = 32
    WIDTH = 128
    AREA = HEIGHT * WIDTH
    CHUNK = 24  # features of a Manhattan distance at a time, which then stay in the nearest cache
    N_BUFFERS = 8  # tiles of scratch, beside two for each space
    # Each has its own sums, so that the result does not depend on the number of threads.
    MOST_PARTS = 8


cdef struct Tile:
    Py_ssize_t top, left, height, width, area


cdef object cast(object values):
    return np.ascontiguousarray(values, REAL)


cdef class MetricSum:
    """A sum of kernels on prepared features. Each argument holds the terms of one kind.

    The Euclidean terms are Σ_t weights[t] · shapes[t](rates[t] · squared distance in spaces[t]).
    Space s is the columns starts[s] to starts[s + 1] of `features`. One more, the last, is joint:
    its squared distance is the sum of the others' times their `shares`. A row whose entry of
    present[s] is 0 is the zero vector for the kernels of space s. `spaces` must not decrease.

    The other three are pairs of an array, with the rows on its last axis, and weights:

    - `manhattan`: one kernel exp(-Σ |x - z|) on all its features, with the joint space's rows.
    - `columns`: a kernel exp(-|x - z|) on each feature, whose entries must be under 300 in size;
      or under 40, in single precision.
    - `categories`: a kernel x == z on each feature.

    In the last two, NaN is the zero vector.
    """

    cdef const real[:, ::1] features, present, columns, ups, downs, norms, manhattan, codes
    cdef const Py_ssize_t[::1] starts, shapes, first_terms
    cdef const double[::1] shares, rates, weights, column_weights, code_weights
    cdef unsigned char[::1] is_masked, has_distances
    cdef Py_ssize_t n_rows, n_spaces
    cdef double cost, manhattan_weight

    def __cinit__(self, *, features, starts, shares, present, const Py_ssize_t[::1] spaces not None,
                  shapes, rates, weights, manhattan=None, columns=None, categories=None):
        self.features, self.present, self.starts = cast(features), cast(present), starts
        self.shares, self.shapes, self.rates, self.weights = shares, shapes, rates, weights
        self.n_rows, self.n_spaces = len(features), len(shares)
        nothing = np.zeros((0, self.n_rows))
        manhattan, self.manhattan_weight = manhattan or (nothing, 0.0)
        columns, self.column_weights = columns or (nothing, np.zeros(0))
        codes, self.code_weights = categories or (nothing, np.zeros(0))
        self.manhattan, self.codes, columns = cast(manhattan), cast(codes), cast(columns)
        require(len(starts) == len(present) == self.n_spaces + 1 and self.starts[0] == 0
                and self.starts[self.n_spaces] == features.shape[1]
                and present.shape[1] == columns.shape[1] == self.n_rows
                and self.manhattan.shape[1] == self.codes.shape[1] == self.n_rows
                and len(columns) == self.column_weights.shape[0]
                and self.codes.shape[0] == self.code_weights.shape[0],
                "The spaces do not match the features.")
        require(len(spaces) == len(shapes) == len(rates) == len(weights),
                "Each term must have a space, a shape, a rate and a weight.")
        self.measure_spaces()
        self.sort_terms(spaces)
        is_known = columns == columns
        self.columns = columns = np.where(is_known, columns, 0)
        self.ups, self.downs = np.exp(columns) * is_known, np.exp(-columns) * is_known
        self.cost = (0.05 * features.shape[1] + 2 * len(shapes)
                     + 0.2 * (len(columns) + self.manhattan.shape[0] + self.codes.shape[0]))

    cdef int measure_spaces(self) except -1:
        """Find the rows' squared norms in each space, and whether any row is masked there."""
        cdef real[:, ::1] norms = np.empty((self.n_spaces, self.n_rows), REAL)
        cdef const real* row
        cdef Py_ssize_t s, i
        self.norms, self.is_masked = norms, bytearray(self.n_spaces + 1)
        for s in range(self.n_spaces + 1):
            for i in range(self.n_rows):
                self.is_masked[s] |= self.present[s, i] == 0
        for s in range(self.n_spaces):
            require(self.starts[s] < self.starts[s + 1] <= self.starts[self.n_spaces],
                    "The spaces do not match the features.")
            for i in range(self.n_rows):
                row = &self.features[i, self.starts[s]]
                norms[s, i] = dot(self.starts[s + 1] - self.starts[s], row, row)
        return 0

    cdef int sort_terms(self, const Py_ssize_t[::1] spaces) except -1:
        """Find each space's first term, and whether any term needs its distances."""
        cdef Py_ssize_t[::1] first_terms = np.zeros(self.n_spaces + 2, np.intp)
        cdef Py_ssize_t s, t = 0
        self.first_terms, self.has_distances = first_terms, bytearray(self.n_spaces + 1)
        for s in range(self.n_spaces + 1):
            self.has_distances[s] = s < self.n_spaces and self.shares[s] > 0
            while t < spaces.shape[0] and spaces[t] == s:
                require(self.shapes[t] != LAPLACIAN, "A Laplacian kernel is not Euclidean.")
                require(self.shapes[t] != LINEAR or s < self.n_spaces,
                        "A joint term is not linear.")
                self.has_distances[s] |= self.shapes[t] != LINEAR
                t += 1
            first_terms[s + 1] = t
        return require(t == spaces.shape[0], "Each term must have a space, in order.")

    def add_to(self, real[:, ::1] out not None):
        """Add the sum's matrix to the upper triangle of `out`. What is below may change too."""
        require(out.shape[0] == out.shape[1] == self.n_rows, "The matrix has the wrong shape.")
        cdef Adding job = Adding(self)
        job.out = out
        job.start()

    def between(self, Py_ssize_t top, Py_ssize_t bottom, MetricSum others not None):
        """Return the sum between the rows `top` to `bottom`, and those of one of the same terms."""
        require(0 <= top <= bottom <= self.n_rows, "The rows are outside the matrix.")
        require(self.n_spaces == others.n_spaces
                and self.features.shape[1] == others.features.shape[1]
                and self.manhattan.shape[0] == others.manhattan.shape[0]
                and self.columns.shape[0] == others.columns.shape[0]
                and self.codes.shape[0] == others.codes.shape[0], "The sums have other features.")
        cdef Adding job = Adding(self, others)
        job.out = result = np.zeros((bottom - top, others.n_rows), REAL)
        job.top, job.bottom = top, bottom
        job.start()
        return result

    def gradients(self, const real[:, ::1] against not None):
        """Differentiate sum(W * K), for the symmetric W whose upper triangle is that of `against`.

        Returns a dict. "features" has the gradient in those. The others are in logarithms: of the
        "shares", the terms' "rates" and "weights", the "manhattan weight", the "column weights" and
        the "category weights"; and of a factor on each feature of "manhattan" and of "columns".
        """
        require(against.shape[0] == against.shape[1] == self.n_rows, "W has the wrong shape.")
        cdef Differentiating job = Differentiating(self)
        cdef Py_ssize_t n_parts = job.n_sums
        job.against = against
        job.by_features = features = np.zeros((n_parts, self.n_rows, self.features.shape[1]), REAL)
        job.pulls = pulls = np.zeros((n_parts, self.n_spaces, self.n_rows), REAL)
        job.by_shares = shares = np.zeros((n_parts, self.n_spaces))
        job.by_terms = terms = np.zeros((n_parts, 2, self.shapes.shape[0]))
        job.by_columns = columns = np.zeros((n_parts, 2, self.columns.shape[0], WIDTH), REAL)
        job.by_manhattan = manhattan = np.zeros((n_parts, self.manhattan.shape[0] + 1))
        job.by_codes = codes = np.zeros((n_parts, self.codes.shape[0]))
        job.start()
        by_features = features.sum(axis=0, dtype=float)
        by_features += 2 * np.repeat(pulls.sum(axis=0).T, np.diff(self.starts), 1) * self.features
        by_rate, by_weight = terms.sum(axis=0) * self.weights
        sums, moments = columns.sum(axis=(0, 3), dtype=float) * self.column_weights
        by_manhattan = manhattan.sum(axis=0) * self.manhattan_weight
        return {
            "features": by_features,
            "shares": shares.sum(axis=0) * self.shares,
            "rates": by_rate,
            "weights": by_weight,
            "manhattan": -by_manhattan[1:],
            "manhattan weight": by_manhattan[:1],
            "columns": -moments,
            "column weights": sums,
            "category weights": codes.sum(axis=0) * self.code_weights,
        }


cdef class Pass(Job):
    """The tiles between two sets of rows, or of one's upper triangle.

    A part takes every `n_sums`-th strip.
    """

    cdef MetricSum kernel, others
    cdef Py_ssize_t n_sums, top, bottom
    cdef bint is_triangle

    def __cinit__(self, MetricSum kernel not None, MetricSum others=None):
        self.kernel, self.others, self.is_triangle = kernel, others or kernel, others is None
        self.top, self.bottom = 0, kernel.n_rows
        self.n_sums = max(min(count_parts(kernel.n_rows, 4 * HEIGHT), MOST_PARTS), 1)
        self.scratch_size = (N_BUFFERS + 2 * kernel.n_spaces) * AREA

    cdef int start(self) except -1:
        cdef double area = <double>(self.bottom - self.top) * self.others.n_rows
        return self.run(self.n_sums, self.kernel.cost * area / (1 + self.is_triangle))

    cdef int do(self, Py_ssize_t part, double* memory) except -1 nogil:
        cdef real* scratch = <real*>memory
        cdef Tile tile
        cdef double work = 0
        tile.top = self.top + part * HEIGHT
        while tile.top < self.bottom:
            tile.height = min(HEIGHT, self.bottom - tile.top)
            tile.left = tile.top * self.is_triangle
            while tile.left < self.others.n_rows:
                tile.width = min(WIDTH, self.others.n_rows - tile.left)
                tile.area = tile.height * tile.width
                self.measure(tile, scratch + N_BUFFERS * AREA, scratch)
                self.visit(part, tile, scratch + N_BUFFERS * AREA, scratch, scratch + AREA)
                poll(&work, self.kernel.cost * tile.area)
                tile.left += WIDTH
            tile.top += self.n_sums * HEIGHT
        return 0

    cdef void measure(self, Tile tile, real* geometry, real* joint) noexcept nogil:
        """Fill in each space's inner products and then its distances, and the joint distances."""
        cdef Py_ssize_t stride = self.kernel.features.shape[1], s, first, i
        cdef real* products
        memset(joint, 0, tile.area * sizeof(real))
        for s in range(self.kernel.n_spaces):
            products, first = geometry + 2 * s * AREA, self.kernel.starts[s]
            gemm(False, True, tile.height, tile.width, self.kernel.starts[s + 1] - first, 1,
                 &self.kernel.features[tile.top, first], stride,
                 &self.others.features[tile.left, first], stride, 0, products, tile.width)
            if self.kernel.has_distances[s]:
                for i in range(tile.height):
                    from_products(tile.width, self.kernel.norms[s, tile.top + i],
                                  &self.others.norms[s, tile.left], products + i * tile.width,
                                  products + AREA + i * tile.width)
                if self.kernel.shares[s] > 0:
                    axpy(tile.area, self.kernel.shares[s], products + AREA, joint)

    cdef void visit(self, Py_ssize_t part, Tile tile, const real* geometry, const real* joint,
                    real* scratch) noexcept nogil:
        pass

    cdef void laplacian(self, Tile tile, real* out) noexcept nogil:
        """Write the kernel on the Manhattan distance."""
        cdef Py_ssize_t first = 0, count, i, k
        cdef real[CHUNK] point
        memset(out, 0, tile.area * sizeof(real))
        while first < self.kernel.manhattan.shape[0]:
            count = min(CHUNK, self.kernel.manhattan.shape[0] - first)
            for i in range(tile.height):
                for k in range(count):
                    point[k] = self.kernel.manhattan[first + k, tile.top + i]
                compare(Metric.MANHATTAN, tile.width, count, &point[0],
                        &self.others.manhattan[first, tile.left], self.others.n_rows,
                        out + i * tile.width)
            first += CHUNK
        decay(tile.area, 1, out, out)
        self.mask(self.kernel.n_spaces, tile, out)

    cdef void mask(self, Py_ssize_t space, Tile tile, real* values) noexcept nogil:
        cdef Py_ssize_t i
        if not (self.kernel.is_masked[space] or self.others.is_masked[space]):
            return
        for i in range(tile.height):
            if self.kernel.present[space, tile.top + i] == 0:
                memset(values, 0, tile.width * sizeof(real))
            multiply(tile.width, values, &self.others.present[space, tile.left], values)
            values += tile.width


cdef class Adding(Pass):
    """Adds the sum's values to `out`."""

    cdef real[:, ::1] out

    cdef void visit(self, Py_ssize_t part, Tile tile, const real* geometry, const real* joint,
                    real* scratch) noexcept nogil:
        cdef real* total = scratch + AREA
        cdef const real* distances
        cdef real* row
        cdef Py_ssize_t s, t, i, q
        memset(total, 0, tile.area * sizeof(real))
        for s in range(self.kernel.n_spaces + 1):
            distances = joint if s == self.kernel.n_spaces else geometry + (2 * s + 1) * AREA
            for t in range(self.kernel.first_terms[s], self.kernel.first_terms[s + 1]):
                if self.kernel.shapes[t] == LINEAR:
                    memcpy(scratch, distances - AREA, tile.area * sizeof(real))
                elif self.kernel.shapes[t] == GAUSSIAN:
                    decay(tile.area, self.kernel.rates[t], distances, scratch)
                else:
                    matern(tile.area, self.kernel.shapes[t] == MATERN, self.kernel.rates[t],
                           distances, scratch, <real*>NULL)
                self.mask(s, tile, scratch)
                axpy(tile.area, self.kernel.weights[t], scratch, total)
        if self.kernel.manhattan_weight != 0:
            self.laplacian(tile, scratch)
            axpy(tile.area, self.kernel.manhattan_weight, scratch, total)
        for i in range(tile.height):
            row = total + i * tile.width
            for q in range(self.kernel.codes.shape[0]):
                add_matches(tile.width, self.kernel.code_weights[q],
                            self.kernel.codes[q, tile.top + i], &self.others.codes[q, tile.left],
                            row)
            for q in range(self.kernel.columns.shape[0]):
                add_cusps(tile.width,
                          self.kernel.column_weights[q] * self.kernel.ups[q, tile.top + i],
                          self.kernel.column_weights[q] * self.kernel.downs[q, tile.top + i],
                          &self.others.ups[q, tile.left], &self.others.downs[q, tile.left], row)
            axpy(tile.width, 1, row, &self.out[tile.top - self.top + i, tile.left])


cdef class Differentiating(Pass):
    """Accumulates the gradients of sum(against * K), separately for each part."""

    cdef const real[:, ::1] against
    cdef real[:, :, ::1] by_features, pulls
    cdef double[:, :, ::1] by_terms
    cdef double[:, ::1] by_shares, by_manhattan, by_codes
    cdef real[:, :, :, ::1] by_columns

    cdef void visit(self, Py_ssize_t part, Tile tile, const real* geometry, const real* joint,
                    real* scratch) noexcept nogil:
        cdef real* weights = scratch
        cdef real* by_joint = scratch + AREA
        cdef real* by_own = scratch + 2 * AREA
        cdef real* masked = scratch + 3 * AREA
        cdef Py_ssize_t last = self.kernel.n_spaces, s
        cdef const real* products
        cdef real* space_weights
        cdef double linear, share
        self.read_weights(tile, weights)
        self.weigh_columns(part, tile, weights)
        if self.kernel.manhattan_weight != 0:
            self.weigh_manhattan(part, tile, weights, masked)
        space_weights = weights
        if self.kernel.is_masked[last]:
            space_weights = self.masked(last, tile, weights, masked)
        self.weigh_terms(part, last, tile, joint, space_weights, masked + AREA, by_joint)
        for s in range(last):
            products = geometry + 2 * s * AREA
            share, space_weights = self.kernel.shares[s], weights
            if share > 0:
                self.by_shares[part, s] += dot(tile.area, by_joint, products + AREA)
            if self.kernel.first_terms[s] == self.kernel.first_terms[s + 1]:
                self.pull_distances(part, s, tile, share, by_joint)
                continue
            if self.kernel.is_masked[s]:
                space_weights = self.masked(s, tile, weights, masked)
            linear = self.weigh_terms(part, s, tile, products + AREA, space_weights, masked + AREA,
                                      by_own)
            if linear != 0:
                self.pull_products(part, s, tile, linear, space_weights)
            if self.kernel.has_distances[s]:
                axpy(tile.area, share, by_joint, by_own)
                self.pull_distances(part, s, tile, 1, by_own)

    cdef real* masked(self, Py_ssize_t space, Tile tile, const real* weights,
                      real* out) noexcept nogil:
        memcpy(out, weights, tile.area * sizeof(real))
        self.mask(space, tile, out)
        return out

    cdef void read_weights(self, Tile tile, real* out) noexcept nogil:
        """Copy a tile of W's upper triangle, doubling the entries off the diagonal."""
        cdef Py_ssize_t i, t, diagonal
        memset(out, 0, tile.area * sizeof(real))
        for i in range(tile.height):
            diagonal = tile.top + i - tile.left
            t = max(diagonal, 0)
            axpy(tile.width - t, 2, &self.against[tile.top + i, tile.left + t], out + t)
            if diagonal >= 0:
                out[diagonal] /= 2
            out += tile.width

    cdef void weigh_columns(self, Py_ssize_t part, Tile tile, const real* weights) noexcept nogil:
        cdef Py_ssize_t q, i, row
        for q in range(self.kernel.columns.shape[0]):
            for i in range(tile.height):
                row = tile.top + i
                weigh_cusps(tile.width, self.kernel.ups[q, row], self.kernel.downs[q, row],
                            self.kernel.columns[q, row], &self.others.ups[q, tile.left],
                            &self.others.downs[q, tile.left], &self.others.columns[q, tile.left],
                            weights + i * tile.width, &self.by_columns[part, 0, q, 0],
                            &self.by_columns[part, 1, q, 0])
        for q in range(self.kernel.codes.shape[0]):
            self.by_codes[part, q] += weigh_comparisons(
                Metric.EQUAL, tile.height, tile.width, &self.kernel.codes[q, tile.top],
                &self.others.codes[q, tile.left], weights)

    cdef void weigh_manhattan(self, Py_ssize_t part, Tile tile, const real* weights,
                              real* values) noexcept nogil:
        cdef Py_ssize_t k
        self.laplacian(tile, values)
        self.by_manhattan[part, 0] += dot(tile.area, values, weights)
        multiply(tile.area, values, weights, values)
        for k in range(self.kernel.manhattan.shape[0]):
            self.by_manhattan[part, k + 1] += weigh_comparisons(
                Metric.MANHATTAN, tile.height, tile.width, &self.kernel.manhattan[k, tile.top],
                &self.others.manhattan[k, tile.left], values)

    cdef double weigh_terms(self, Py_ssize_t part, Py_ssize_t space, Tile tile,
                            const real* distances, const real* masked, real* stretched,
                            real* by_distances) noexcept nogil:
        """Add up the gradients of a space's terms, and return the weight of its linear ones.

        `masked` has the space's weights. It uses three tiles, from `stretched` on.
        """
        cdef real* values = stretched + AREA
        cdef real* slopes
        cdef double linear = 0, factor, rate
        cdef Py_ssize_t t
        if self.kernel.has_distances[space] or space == self.kernel.n_spaces:
            memset(by_distances, 0, tile.area * sizeof(real))
            multiply(tile.area, masked, distances, stretched)
        for t in range(self.kernel.first_terms[space], self.kernel.first_terms[space + 1]):
            rate = self.kernel.rates[t]
            if self.kernel.shapes[t] == LINEAR:
                self.by_terms[part, 1, t] += dot(tile.area, masked, distances - AREA)
                linear += self.kernel.weights[t]
                continue
            if self.kernel.shapes[t] == GAUSSIAN:
                slopes, factor = values, -rate
                decay(tile.area, rate, distances, values)
            else:
                slopes, factor = values + AREA, 1
                matern(tile.area, self.kernel.shapes[t] == MATERN, rate, distances, values, slopes)
            self.by_terms[part, 0, t] += factor * dot(tile.area, stretched, slopes)
            self.by_terms[part, 1, t] += dot(tile.area, masked, values)
            axpy(tile.area, factor * self.kernel.weights[t], slopes, by_distances)
        if self.kernel.has_distances[space]:
            multiply(tile.area, by_distances, masked, by_distances)
        return linear

    cdef void pull_distances(self, Py_ssize_t part, Py_ssize_t space, Tile tile, double factor,
                             const real* slopes) noexcept nogil:
        """Pass `factor` times a gradient in a space's squared distances on to its features."""
        cdef Py_ssize_t i
        cdef real[WIDTH] ones
        for i in range(WIDTH):
            ones[i] = 1
        for i in range(tile.height):
            self.pulls[part, space, tile.top + i] += factor * dot(tile.width, &ones[0],
                                                                  slopes + i * tile.width)
            axpy(tile.width, factor, slopes + i * tile.width, &self.pulls[part, space, tile.left])
        self.pull_products(part, space, tile, -2 * factor, slopes)

    cdef void pull_products(self, Py_ssize_t part, Py_ssize_t space, Tile tile, double factor,
                            const real* slopes) noexcept nogil:
        """Likewise, a gradient in its inner products."""
        cdef Py_ssize_t first = self.kernel.starts[space], stride = self.kernel.features.shape[1]
        cdef Py_ssize_t count = self.kernel.starts[space + 1] - first
        gemm(False, False, tile.height, count, tile.width, factor, slopes, tile.width,
             &self.others.features[tile.left, first], stride, 1,
             &self.by_features[part, tile.top, first], stride)
        gemm(True, False, tile.width, count, tile.height, factor, slopes, tile.width,
             &self.kernel.features[tile.top, first], stride, 1,
             &self.by_features[part, tile.left, first], stride)
