"""Stray cells in new rows, such as a height typed as 0, which the row's other cells contradict.

A trend would carry such a value into the prediction. So it is replaced by what the others imply. A
cell is stray only if its column was nearly determined by the others in the training rows, and it
alone lies outside their range. A row that is extreme in an independent column, or in several that
agree, is an extrapolation and stays as it is.
"""

from dataclasses import dataclass

import numpy as np

from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.table import Rows, as_rows, is_sparse, numbers_of, objects_of

ROWS_PER_COLUMN, MOST_COLUMNS = 10, 200
LEAST_DETERMINED = 0.9  # R² of a column on the others
GROSS = 20.0  # median residuals. Training rows beyond that are left out, as typos of their own.
FADE = 0.25  # of a column's range. A cell that far outside counts no more.


@dataclass(frozen=True)
class StrayCells:
    """A linear regression of each of some columns on the others, with its range of residuals."""

    columns: Indices
    lows: Floats
    ranges: Floats
    centres: Floats  # of the columns, once their ranges are 0 to 1
    to_residuals: Floats  # from those centred columns
    limits: Floats  # on each column's residual; infinite if the others do not determine it

    @classmethod
    def learn(cls, X: Rows, columns: Indices) -> "StrayCells | None":
        """Return the regressions among some columns of numbers, or None if all are independent."""
        if is_sparse(X) or not 1 < len(columns) <= MOST_COLUMNS:
            return None
        values = numbers_of(X)[:, columns]
        is_usable = np.isnan(values).mean(axis=0) < 0.1
        values, columns = values[:, is_usable], columns[is_usable]
        values = values[~np.isnan(values).any(axis=1)]
        for _ in range(2):
            if len(values) < ROWS_PER_COLUMN * max(len(columns), 3):
                return None
            lows, ranges = values.min(axis=0), np.ptp(values, axis=0)
            scaled = (values - lows) / np.where(ranges > 0, ranges, np.inf)
            centres, variances = scaled.mean(axis=0), scaled.var(axis=0)
            scaled -= centres
            precision = np.linalg.inv(scaled.T @ scaled / len(scaled) + 1e-7 * np.eye(len(lows)))
            sizes = np.abs(scaled @ (to_residuals := precision / precision.diagonal()))
            typical = np.maximum(np.median(sizes, axis=0), 1e-4)
            is_close = typical**2 < (1 - LEAST_DETERMINED) * variances
            values = values[(sizes <= GROSS * typical)[:, is_close].all(axis=1)]
        is_determined = np.square(sizes).mean(axis=0) < (1 - LEAST_DETERMINED) * variances
        limits = np.where(is_determined, sizes.max(axis=0) + 1e-3, np.inf)
        found = cls(
            columns, lows, np.where(ranges > 0, ranges, np.inf), centres, to_residuals, limits
        )
        return found if is_determined.any() else None

    def mended(self, X: Rows) -> Rows:
        """Return the rows with each stray cell moved, by degrees, to what the others imply."""
        if is_sparse(X):
            return X
        scaled = (numbers_of(X)[:, self.columns] - self.lows) / self.ranges
        scaled = np.where(np.isnan(scaled), self.centres, scaled)
        outside = np.maximum(np.abs(scaled - 0.5) - 0.5, 0.0)
        if not len(rows := np.flatnonzero(outside[:, np.isfinite(self.limits)].any(axis=1))):
            return X
        worst, (second, most) = outside[rows].argmax(axis=1), np.sort(outside[rows])[:, -2:].T
        residuals = np.einsum("ij,ji->i", scaled[rows] - self.centres, self.to_residuals[:, worst])
        shares = np.minimum((most - 2 * second) / FADE, np.abs(residuals) / self.limits[worst] - 1)
        numbers, moves = numbers_of(X).copy(), np.clip(shares, 0, 1) * residuals
        numbers[rows, self.columns[worst]] -= moves * self.ranges[worst]
        return as_rows(numbers, objects_of(X))
