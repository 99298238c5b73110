"""Placing rows in a spectral embedding, by their nearest neighbours among the training rows.

The training rows are placed in the same way as new ones, so `predict` repeats `labels_`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import pairwise_distances_argmin

from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.inputs.table import Rows, stored_values, take_columns, with_values
from mklearn.kernels import Kernel, Laplacian
from mklearn.kernels.masked import present_rows
from mklearn.kernels.supplied import is_ready
from mklearn.model.expansion import Expansion, RowExpansion

LEAST_WEIGHT = 0.1  # of a row's views together, as a share of the largest view's
TIED = 1e-9  # Squared distances, whose mean is 2, count as equal within this.


@dataclass(frozen=True)
class Neighbourhoods:
    """What linking a row to its nearest support rows needs."""

    diagonals: Floats  # (n_kept, n_support): each weighted k(z, z), or NaN if z lacks the view
    counts: Indices  # of the training rows that equal each support row
    offsets: Floats  # taken off the distances to each support row
    n_neighbours: int

    def links(self, distances: Floats) -> csr_array:
        """Return each row's weights on the support rows, which sum to 1, or to 0 if it has none.

        They fall in a line from the nearest neighbour to the last, so that ties and rounding cause
        no jump. The very nearest row, which for a training row is itself, counts at most double.
        """
        distances = distances - self.offsets
        nearest = nearest_distances(distances, self.n_neighbours)
        last = np.fmax.reduce(nearest, axis=1) + TIED
        first = np.fmin(nearest[:, 1], last - TIED)
        rows, columns = np.divmod(np.flatnonzero(distances < last[:, None]), len(self.counts))
        heights = (last[rows] - distances[rows, columns]) / (last - first)[rows]
        weights = np.minimum(heights, 2.0) * self.counts[columns]
        weights /= np.bincount(rows, weights)[rows]
        return csr_array((weights, (rows, columns)), shape=distances.shape)

    def embed(self, vectors: Floats, function: Expansion, rows: Any) -> Floats:
        """Return, for rows that the model has read, their neighbours' mean of the `vectors`."""
        return on_sphere(self.links(kernel_distances(function, rows, self.diagonals)) @ vectors)


@dataclass(frozen=True)
class Clusters:
    """A clustering: the graph's eigenvectors, the centres among them, and the training rows."""

    neighbourhoods: Neighbourhoods
    vectors: Floats  # (n_support, n_clusters)
    centres: Floats
    embedding: Floats  # of all the training rows

    def embed(self, function: Expansion, rows: Any) -> Floats:
        return self.neighbourhoods.embed(self.vectors, function, rows)

    def label(self, embedding: Floats) -> Indices:
        """Return each embedded row's nearest centre, or -1 for a row that has no neighbour."""
        nearest = pairwise_distances_argmin(embedding, self.centres)
        return np.where(embedding.any(axis=1), nearest, -1)


def kernel_distances(function: Expansion, rows: Any, diagonals: Floats) -> Floats:
    """Return squared distances to the support rows, as weighted means over each row's own views.

    A view that the support row lacks counts at its mean distance, which is 2. The result is NaN
    between rows that share no view, and for a row whose views have almost no weight. Ready matrices
    lack k(x, x) for a new row, so each kernel's distances are counted from the nearest support row.
    """
    weights = function.weights[function.weights != 0]
    kernels: Any = [None] * len(weights)
    gaps = None
    if isinstance(function, RowExpansion):
        kernels, gaps = function.kernel.kernels, _gaps(rows, function.support_rows)
    total: Any = 0.0
    present = {}
    for j, gram in function.each_gram(rows):
        present[j] = has_view(kernels[j], rows, gram)
        halves = np.subtract(diagonals[j] / 2, gram, out=gram)
        halves -= np.fmin.reduce(halves, axis=1, keepdims=True)
        if gaps is not None:
            lost, usual = _lost_by_filling(kernels[j], gaps, np.isfinite(diagonals[j]))
            halves = (1 - usual) * halves + weights[j] * lost
        halves[~present[j]] = halves[:, np.isnan(diagonals[j])] = 0.0
        total += halves
    owned = np.transpose([present[j] for j in range(len(weights))]) * weights
    shared, own = owned @ np.isfinite(diagonals), owned.sum(axis=1, keepdims=True)
    is_known = (shared > 0) & (own >= LEAST_WEIGHT * weights.max())
    return np.where(is_known, 2 + 2 * (total - shared) / own.clip(1e-300), np.nan)


def _gaps(*tables: Rows) -> list[Any] | None:
    """Return for each table a sparse matrix with 1 in each missing cell; or None if none is."""
    marks = [np.isnan(stored_values(own)) for own in tables]
    if not any(map(np.any, marks)):
        return None
    return [csr_array(with_values(*pair), dtype=float) for pair in zip(tables, marks, strict=True)]


def _lost_by_filling(kernel: Any, gaps: list[Any], present: Mask) -> tuple[Floats, float]:
    """Return the share of a distance that filling cells with their means takes off.

    It is given for each pair of rows, and as the mean among the `present` support rows. Rows that
    lack the same cells would otherwise be each other's neighbours. If both lack a cell, all its
    part is lost. If one does, half of a squared difference is, and 0.3 of an absolute one.
    """
    left, right = (own[:, list(kernel.columns)] for own in gaps)
    formula, width = kernel.profiled and kernel.profiled.formula_kernel, len(kernel.columns)
    alone = 0.3 if isinstance(formula, Laplacian) else 0.5
    counts = np.add.outer(left @ np.ones(width), right @ np.ones(width))
    lost = (alone * counts + (1 - 2 * alone) * (left @ right.T).toarray()) / width
    rates = present @ right / max(present.sum(), 1)
    return lost, float(np.mean(2 * alone * rates + (1 - 2 * alone) * rates**2))


def has_view(kernel: Kernel | None, X: Rows, values: Floats) -> Mask:
    """Mark the rows that have what a kernel reads. None stands for a matrix of a stack.

    A ready matrix has zeros for a missing object. `values` are its diagonal, or its rows.
    """
    if kernel is None or is_ready(kernel):
        return np.any(values.reshape(len(values), -1), axis=1)
    return present_rows(take_columns(X, kernel.columns))


def nearest_distances(distances: Floats, count: int) -> Floats:
    """Return each row's least `count` + 1 distances, in order, with any NaN last."""
    return np.sort(np.partition(distances, count, axis=1)[:, : count + 1], axis=1)


def on_sphere(points: Floats) -> Floats:
    """Scale each row to length 1, unless it is 0."""
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return points / np.where(lengths > 0, lengths, 1.0)
