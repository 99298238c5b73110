"""Weighted statistics of columns, over the values that are present."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mklcore.deadline import check_deadline
from mklearn.common.arrays import Floats, Indices, spans
from mklearn.inputs.table import Rows, column_blocks, is_sparse, numbers_of

BLOCK_ENTRIES = 2**17  # at a time, so that the temporaries stay in the cache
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
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        mean, variance, low, high, count = (_sparse_moments if is_sparse(X) else _dense_moments)(
            X, weights
        )
    variance[low == high] = 0.0
    return Moments(*np.where(count > 0, [mean, variance, low, high, count], 0.0))


def _dense_moments(X: Rows, weights: Floats) -> Moments:
    blocks = [_block_moments(own, weights) for own in column_blocks(X)]
    return Moments(*np.hstack([np.zeros((5, 0)), *blocks]))


def _block_moments(values: Floats, weights: Floats) -> Moments:
    present = ~np.isnan(values)
    count = np.einsum("i,ij->j", weights, present)
    mean = np.einsum("i,ij->j", weights, np.where(present, values, 0.0)) / count
    variance = np.einsum("i,ij->j", weights, np.where(present, values - mean, 0.0) ** 2) / count
    return Moments(mean, variance, np.fmin.reduce(values), np.fmax.reduce(values), count)


def _sparse_moments(X: Rows, weights: Floats) -> Moments:
    entries, (n_rows, n_columns) = numbers_of(X).tocoo(), X.shape
    has_zeros = np.bincount(entries.col, minlength=n_columns) < n_rows
    zeros = has_zeros * (weights.sum() - np.bincount(entries.col, weights[entries.row], n_columns))
    present = ~np.isnan(entries.data)
    columns, values, entry_weights = (
        entries.col[present],
        entries.data[present],
        weights[entries.row[present]],
    )
    count = zeros + np.bincount(columns, entry_weights, n_columns)
    mean = np.bincount(columns, entry_weights * values, n_columns) / count
    squares = np.bincount(columns, entry_weights * (values - mean[columns]) ** 2, n_columns)
    low, high = np.where(has_zeros, 0.0, np.inf), np.where(has_zeros, 0.0, -np.inf)
    np.minimum.at(low, columns, values)
    np.maximum.at(high, columns, values)
    return Moments(mean, (squares + zeros * mean**2) / count, low, high, count)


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
        check_deadline()
        if (is_missing := np.isnan(values)).any():
            # A value of the column's own stands in, which leaves its range as it is.
            stand_ins = np.nan_to_num(np.fmax.reduce(values, axis=1, keepdims=True))
            values, masses = np.where(is_missing, stand_ins, values), masses * ~is_missing
        yield positions, Samples(values, masses)


def _dense(X: Rows, weights: Floats) -> Iterator[tuple[Indices, Floats, Floats]]:
    everything = np.arange(X.shape[1])
    for part in spans(X.shape[1], max(BLOCK_ENTRIES // len(X), 1)):
        values = np.ascontiguousarray(numbers_of(X)[:, part].T)
        yield everything[part], values, np.tile(weights, (len(values), 1))


def _sparse(X: Rows, weights: Floats) -> Iterator[tuple[Indices, Floats, Floats]]:
    """Columns with like numbers of entries come together, padded with values of no weight."""
    entries = numbers_of(X).tocsc()
    counts = np.diff(entries.indptr)
    sizes = np.frexp(counts)[1]
    for size in np.unique(sizes[counts > 0]).tolist():
        alike, width = np.flatnonzero(sizes == size), 2**size  # more than any of their counts
        for part in spans(len(alike), max(BLOCK_ENTRIES // width, 1)):
            positions = alike[part]
            count = counts[positions, None]
            is_stored = np.arange(width) < count
            places = entries.indptr[positions, None] + np.minimum(np.arange(width), count - 1)
            values, masses = entries.data[places], weights[entries.indices[places]] * is_stored
            has_zeros = count[:, 0] < len(X)
            values[has_zeros, -1] = 0.0
            masses[:, -1] = has_zeros * np.maximum(weights.sum() - masses.sum(axis=1), 0.0)
            yield positions, values, masses
