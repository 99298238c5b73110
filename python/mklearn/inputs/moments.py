"""Each column's mean, variance and range, over the values that are present."""

from typing import NamedTuple

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.inputs.table import Rows, is_sparse, numbers_of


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
    values = numbers_of(X)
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
