"""Bringing columns of numbers to one scale, whatever their units and tails."""

from typing import NamedTuple

import numpy as np

from mklcore.deadline import check_deadline
from mklearn.common.arrays import Floats
from mklearn.inputs.statistics import ROUNDING, Samples, column_samples
from mklearn.inputs.table import (
    Rows,
    Table,
    dense_numbers,
    is_sparse,
    numbers_of,
    take_columns,
    to_sparse,
    widen,
    with_values,
)

KNEE = 2.0  # median distances from the centre. Beyond that, a damped tail turns logarithmic.
# A tail that reaches this many median distances is heavy: new rows will lie far beyond it, and a
# line would make too much of them. So to keep trends, the knee is at its end; and for a lighter
# tail so much further out that the column stays linear.
HEAVY = 16.0
# No column spans more units than this. In one that is nearly constant, a rare value would
# otherwise lie so far out that it hid all the other columns.
WIDEST_RANGE = 20.0


class Scaling(NamedTuple):
    """Each column x becomes factor · asinh((x − centre) / knee).

    The centre is the median, so a column that is mostly zero keeps its zeros. A missing value
    becomes `filler`, the mean of the results. A constant column has the factor 0.
    """

    centres: Floats
    knees: Floats
    factors: Floats
    fillers: Floats

    @classmethod
    def measure(cls, X: Rows, weights: Floats, keep_trends: bool) -> "Scaling":
        """Return the scaling that gives the weighted columns of X a deviation of 1, or less."""
        table = np.zeros((len(cls._fields), X.shape[1]))
        table[1] = 1.0
        for positions, samples in column_samples(X, weights) if len(X) else ():
            check_deadline()
            with np.errstate(all="ignore"):
                table[:, positions] = _measure(samples, keep_trends)
        return cls(*table)

    def apply(self, X: Rows) -> Rows:
        """Return the scaled rows, which are sparse if X is."""
        if not is_sparse(X):
            return self._of_values(numbers_of(X))
        columns, shifted = numbers_of(X).indices, np.flatnonzero(self.centres)
        of_entries = Scaling(*(field[columns] for field in self))
        values = of_entries._of_values(numbers_of(X).data)
        if len(shifted) == 0:
            return Table(with_values(X, values))
        # These columns lose their zeros, but those were under half of the training rows.
        of_shifted = Scaling(*(field[shifted] for field in self))
        block = of_shifted._of_values(dense_numbers(take_columns(X, shifted)))
        rest = with_values(X, values * (of_entries.centres == 0))
        return Table(rest + numbers_of(widen(to_sparse(block), shifted, X.shape[1])))

    def _of_values(self, values: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = values - self.centres
            scaled /= self.knees
            np.arcsinh(scaled, out=scaled)
            scaled *= self.factors
        np.copyto(scaled, self.fillers, where=np.isnan(scaled))
        return scaled


def _measure(samples: Samples, keep_trends: bool) -> Scaling:
    values, weights = samples
    centres, ranges = samples.medians(), np.ptp(values, axis=1)
    varies = ranges > ROUNDING * np.abs(centres)
    typical = np.where(varies, samples.median_distances(centres), 1.0)
    knees = KNEE * typical
    if keep_trends:
        reach = np.abs(values - centres[:, None]).max(axis=1)
        knees = reach * np.clip(HEAVY * typical / reach, 1, HEAVY / 2) ** 8
    knees = np.where(varies & (knees > 0), knees, 1.0)
    scaled = Samples(np.arcsinh((values - centres[:, None]) / knees[:, None]), weights)
    means, spans = scaled.means(), np.ptp(scaled.values, axis=1)
    units = np.maximum(np.sqrt(scaled.variances(means)), spans / WIDEST_RANGE)
    factors = 1 / np.where(varies, units, np.inf)
    return Scaling(centres, knees, factors, means * factors)
