"""Placing rows in a spectral embedding, by their nearest neighbours among the training rows.

The training rows are placed in the same way as new ones, so `predict` repeats `labels_`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import pairwise_distances_argmin

from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.inputs.table import Rows, take_columns
from mklearn.kernels import Kernel, Precomputed
from mklearn.kernels.masked import present_rows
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
    grams = function.grams(rows)
    kernels = function.kernel.kernels if isinstance(function, RowExpansion) else [None] * len(grams)
    total, present = np.zeros(grams[0].shape), []
    for kernel, gram, diagonal in zip(kernels, grams, diagonals, strict=True):
        present.append(has_view(kernel, rows, gram))
        halves = np.subtract(diagonal / 2, gram, out=gram)
        halves -= np.fmin.reduce(halves, axis=1, keepdims=True)
        halves[~present[-1]] = halves[:, np.isnan(diagonal)] = 0.0
        total += halves
    weights = function.weights[function.weights != 0]
    owned = np.transpose(present) * weights
    shared, own = owned @ np.isfinite(diagonals), owned.sum(axis=1, keepdims=True)
    is_known = (shared > 0) & (own >= LEAST_WEIGHT * weights.max())
    return np.where(is_known, 2 + 2 * (total - shared) / own.clip(1e-300), np.nan)


def has_view(kernel: Kernel | None, X: Rows, values: Floats) -> Mask:
    """Mark the rows that have what a kernel reads. None stands for a matrix of a stack.

    A ready matrix has zeros for a missing object. `values` are its diagonal, or its rows.
    """
    if kernel is None or any(isinstance(part, Precomputed) for part in kernel.family()):
        return np.any(values.reshape(len(values), -1), axis=1)
    return present_rows(take_columns(X, kernel.columns))


def nearest_distances(distances: Floats, count: int) -> Floats:
    """Return each row's least `count` + 1 distances, in order, with any NaN last."""
    return np.sort(np.partition(distances, count, axis=1)[:, : count + 1], axis=1)


def on_sphere(points: Floats) -> Floats:
    """Scale each row to length 1, unless it is 0."""
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return points / np.where(lengths > 0, lengths, 1.0)
