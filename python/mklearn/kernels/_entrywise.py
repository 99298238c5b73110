"""Kernels that compare two rows column by column: for heavy tails, histograms and categories."""

from collections.abc import Hashable
from dataclasses import KW_ONLY

import numpy as np
from numpy.random import RandomState

from mklcore.geometry import Geometry
from mklcore.vector import Metric
from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.inputs.categories import category_key
from mklearn.inputs.needs import Reads
from mklearn.inputs.statistics import column_samples
from mklearn.inputs.table import (
    Rows,
    column_values,
    dense_numbers,
    objects_of,
    row_sums,
    stored_values,
)
from mklearn.kernels.base import Kernel, Sample, with_constructor
from mklearn.kernels.profile import DecayKernel, ProfileKernel


@fill_docstring(Kernel)
@with_constructor
class Laplacian(DecayKernel):
    """The kernel `exp(-multiplier * gamma * Σ |x - z|)`, which is less smooth than a Gaussian.

    Parameters
    ----------
    gamma : float, "scale", "median" or None, default=None
        None is 1 / n_columns, as in scikit-learn. "scale" is 2 / the mean distance, and "median" is
        1 / the median non-zero distance on at most 2,000 rows, both on the kernel's own columns.
    multiplier : float, default=1.0
        A factor on gamma, for a range of widths around one of the rules.
    {columns, name, view}

    Examples
    --------
    >>> Laplacian(0.5)([[0.0, 0.0]], [[1.0, -1.0]]).round(3)
    array([[0.368]])
    """

    gamma: float | str | None = None
    _: KW_ONLY
    multiplier: float = 1.0

    _metric = Metric.MANHATTAN
    _rules = (*DecayKernel._rules, None)

    def _measure(self, sample: Sample) -> "Laplacian":
        if self.gamma is None:
            return self.with_changes(gamma=self.multiplier / sample.X.shape[1], multiplier=1.0)
        return super()._measure(sample)

    def _half_mean_distance(self, X: Rows, weights: Floats, random_state: RandomState) -> float:
        samples = column_samples(X, weights)
        return sum(float(columns.mean_differences().sum()) for _, columns in samples) / 2


class HistogramKernel(ProfileKernel):
    """A kernel that is positive semidefinite only if no entry is negative."""

    def _tiles(self, X: Rows, Y: Rows) -> Geometry:
        return super()._tiles(self._checked(X), self._checked(Y))

    def _checked(self, X: Rows) -> Rows:
        least = stored_values(X).min(initial=0.0)
        if least < 0:
            raise ValueError(
                f"{self.label()} is for counts and histograms, but X has negative values in its "
                f"columns, down to {least:.3g}. Keep them out of any scaler that centres, or use "
                "Laplacian."
            )
        return X


@fill_docstring(Kernel)
@with_constructor
class Chi2(DecayKernel, HistogramKernel):
    """The kernel `exp(-multiplier * gamma * Σ (x - z)² / (x + z))`, for histograms.

    No entry may be negative.

    Parameters
    ----------
    gamma : float, "scale" or "median", default=1.0
        "scale" is 2 / the mean distance, and "median" is 1 / the median non-zero distance. Both are
        measured in `fit`, on the kernel's own columns and at most 2,000 rows.
    multiplier : float, default=1.0
        A factor on gamma, for a range of widths around one of the rules.
    {columns, name, view}

    Examples
    --------
    >>> Chi2()([[1.0, 0.0]], [[0.5, 0.5]]).round(3)
    array([[0.513]])
    """

    gamma: float | str = 1.0
    _: KW_ONLY
    multiplier: float = 1.0

    _metric = Metric.CHI2

    def _diagonal(self, X: Rows) -> Floats:
        return super()._diagonal(self._checked(X))


@fill_docstring(Kernel)
class Intersection(HistogramKernel):
    """The histogram intersection Σ min(x, z), for entries that are not negative.

    Parameters
    ----------
    {columns, name, view}

    Examples
    --------
    >>> Intersection()([[3, 1]], [[2, 2]])
    array([[3.]])
    """

    _metric = Metric.MINIMUM

    def _diagonal_geometry(self, X: Rows) -> Floats:
        with np.errstate(over="ignore"):
            return row_sums(X, stored_values(self._checked(X)))


@fill_docstring(Kernel)
class Delta(ProfileKernel):
    """The share of its columns in which two rows are equal, for categories of any type.

    It needs no encoding, and a category that is new in `predict` simply matches no training row.
    A known one is recognised in another type, so that 1, 1.0 and "1" are one, and also if only
    its case or outer blanks differ.

    Parameters
    ----------
    {columns, name, view}

    Examples
    --------
    >>> Delta()([["red", 1]], [["red", 2], ["blue", 2]])
    array([[0.5, 0. ]])
    """

    _metric = Metric.EQUAL
    reads = Reads.CATEGORIES
    has_unit_diagonal = True
    _n_columns = 1

    def _measure(self, sample: Sample) -> "Delta":
        return self.with_changes(_n_columns=sample.X.shape[1])

    def profile(self) -> tuple[float, float, float]:
        return (1 / self._n_columns, 0.0, 1.0)

    def may_have_low_rank(self, n_columns: int, max_rank: int) -> bool:
        return n_columns <= max_rank  # Its rank is at most the number of categories.

    def _tiles(self, X: Rows, Y: Rows) -> Geometry:
        positions = objects_of(X).keys() | objects_of(Y).keys()
        if not positions:
            return super()._tiles(X, Y)
        codes: dict[Hashable, int] = {}
        left = self._encode(X, positions, codes)
        return super()._tiles(left, left if Y is X else self._encode(Y, positions, codes))

    def _encode(self, X: Rows, positions: set[int], codes: dict[Hashable, int]) -> Floats:
        table = dense_numbers(X).copy()
        for position in positions:
            column = column_values(X, position)
            try:
                table[:, position] = [codes.setdefault(category_key(v), len(codes)) for v in column]
            except TypeError as error:
                raise ValueError(
                    f"{self.label()} needs categories that can be hashed, such as strings or "
                    f"tuples ({error}). Convert them, or use a callable kernel."
                ) from None
        return table
