"""The slopes that linear kernels give to single columns, such as the effects of markers."""

from collections.abc import Sequence

import numpy as np

from mklearn.common.arrays import Floats, spans
from mklearn.inputs.statistics import column_moments
from mklearn.inputs.table import Rows, numbers_of, take_columns
from mklearn.kernels import Kernel, Linear
from mklearn.model.expansion import Expansion, RowExpansion

BLOCK_ENTRIES = 2**22


def has_linear(kernels: Sequence[Kernel]) -> bool:
    return any(type(kernel) is Linear for kernel in kernels)


def linear_coef(function: Expansion) -> Floats | None:
    """Return the slopes under the plain `Linear` kernels, of shape (n_outputs, n_columns).

    It is None if their part of the function is not linear.
    """
    if type(function) is not RowExpansion or function.kernel.cosine:
        return None
    kernels, rows = function.kernel.kernels, function.support_rows
    linear = [j for j, kernel in enumerate(kernels) if type(kernel) is Linear]
    slopes = np.zeros((len(function.intercept), rows.shape[1]))
    for j in linear:
        coef = function.kernel.weights[j] * function.coef_of(j)
        for part in spans(len(kernels[j].columns), max(BLOCK_ENTRIES // len(rows), 1)):
            columns = kernels[j].columns[part]
            slopes[:, columns] += coef @ numbers_of(take_columns(rows, columns))
    return slopes


def linear_changes(function: RowExpansion, rows: Rows) -> tuple[Floats, list[int]]:
    """Return the variance of each output's change when a column takes another of the `rows`' value.

    It is 2 · slope² · variance for the columns that only `Linear` kernels read, and 0 for the
    others. Their positions are returned too.
    """
    kernels, slopes = function.kernel.kernels, linear_coef(function)
    if slopes is None or not has_linear(kernels):
        return np.zeros((len(function.intercept), rows.shape[1])), function.columns.tolist()
    others = sorted({k for own in kernels if type(own) is not Linear for k in own.columns})
    slopes[:, others] = 0.0
    return 2 * np.square(slopes) * column_moments(rows, np.ones(len(rows))).variance, others
