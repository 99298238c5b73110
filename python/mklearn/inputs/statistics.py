"""Weighted statistics of columns, over the values that are present."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mklcore.deadline import check_deadline
from mklearn.common.arrays import Floats, Indices, spans
from mklearn.inputs.table import Rows, column_blocks, is_sparse, numbers_of

CACHED_ENTRIES = 2**17  # at a time, so that the temporaries stay in the cache
ROUNDING = 8 * float(np.finfo(np.float64).eps)  # A column that varies by less is constant.
HALF = 0.5 * np.array([1 - 1e-12, 1 + 1e-12])


class Moments(NamedTuple):
    """Weighted statistics of each column. One without any value has 0 for all of them."""

    mean: Floats
    variance: Floats
    low: Floats
    high: Floats
    mass: Floats  # the total weight of the values


def column_moments(X: Rows, weights: Floats) -> Moments:
    """Return each column's statistics under the rows' `weights`, skipping missing values."""
    moments = Moments(*np.zeros((5, X.shape[1])))
    moments.mass[:] = weights.sum()  # A sparse column without entries has only zeros.
    for positions, samples in column_samples(X, weights):
        low, high = samples.values.min(axis=1), samples.values.max(axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            moments.mean[positions] = means = samples.means()
            moments.variance[positions] = np.where(low < high, samples.variances(means), 0.0)
        moments.low[positions], moments.high[positions] = low, high
        moments.mass[positions] = samples.weights.sum(axis=1)
    return moments


class Samples(NamedTuple):
    """Weighted samples, each a row of `values`. A missing value has the weight 0."""

    values: Floats
    weights: Floats

    def ordered(self) -> "Samples":
        """Return each sample sorted by value."""
        order = np.argsort(self.values, axis=1)
        order += np.arange(0, order.size, order.shape[1])[:, None]
        return Samples(self.values.take(order), self.weights.take(order))

    def means(self) -> Floats:
        """Return each sample's mean, which is 0 if it has no weight."""
        totals = self.weights.sum(axis=1)
        return np.einsum("ki,ki->k", self.values, self.weights) / np.where(totals > 0, totals, 1.0)

    def variances(self, means: Floats) -> Floats:
        return Samples((self.values - means[:, None]) ** 2, self.weights).means()

    def medians(self) -> Floats:
        """Return each weighted median. If a gap splits the weight in half, take its midpoint."""
        values, weights = self.ordered()
        mass, rows = np.cumsum(weights, axis=1), np.arange(len(values))
        low, high = (values[rows, (mass >= half * mass[:, -1:]).argmax(axis=1)] for half in HALF)
        return low + (high / 2 - low / 2)

    def median_distances(self, centres: Floats) -> Floats:
        """Return the median distance from each centre, among the values that differ from it."""
        distances = np.abs(self.values - centres[:, None])
        return Samples(distances, self.weights * (distances > 0)).medians()

    def mean_differences(self) -> Floats:
        """Return the mean of |a − b| over all pairs of each sample's values."""
        check_deadline()
        values, weights = self.ordered()
        below = np.cumsum(weights, axis=1)
        below /= np.where(below[:, -1:] > 0, below[:, -1:], 1.0)
        return 2 * np.einsum("ki,ki->k", np.diff(values), (below * (1 - below))[:, :-1])


def column_samples(X: Rows, weights: Floats) -> Iterator[tuple[Indices, Samples]]:
    """Yield the positions and the samples of a few columns at a time.

    A sparse column's zeros are one value with their total weight. A column without any stored entry
    is skipped.
    """
    for positions, values, masses in (_sparse if is_sparse(X) else _dense)(X, weights):
        if (is_missing := np.isnan(values)).any():
            # A value of the column's own stands in, which leaves its range as it is.
            stand_ins = np.nan_to_num(np.fmax.reduce(values, axis=1, keepdims=True))
            values, masses = np.where(is_missing, stand_ins, values), masses * ~is_missing
        yield positions, Samples(values, masses)


def _dense(X: Rows, weights: Floats) -> Iterator[tuple[Indices, Floats, Floats]]:
    stop = 0
    for block in column_blocks(X, max(CACHED_ENTRIES // max(len(X), 1), 1)):
        start, stop = stop, stop + block.shape[1]
        yield np.arange(start, stop), block.T.copy(), np.tile(weights, (stop - start, 1))


def _sparse(X: Rows, weights: Floats) -> Iterator[tuple[Indices, Floats, Floats]]:
    """Columns with like numbers of entries come together, padded with values of no weight."""
    entries = numbers_of(X).tocsc()
    counts = np.diff(entries.indptr)
    sizes = np.frexp(counts)[1]
    for size in np.unique(sizes[counts > 0]).tolist():
        alike, width = np.flatnonzero(sizes == size), 2**size  # more than any of their counts
        for part in spans(len(alike), max(CACHED_ENTRIES // width, 1)):
            positions = alike[part]
            count = counts[positions, None]
            is_stored = np.arange(width) < count
            places = entries.indptr[positions, None] + np.minimum(np.arange(width), count - 1)
            values, masses = entries.data[places], weights[entries.indices[places]] * is_stored
            has_zeros = count[:, 0] < len(X)
            values[has_zeros, -1] = 0.0
            masses[:, -1] = has_zeros * np.maximum(weights.sum() - masses.sum(axis=1), 0.0)
            yield positions, values, masses
