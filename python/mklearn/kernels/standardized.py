"""Kernels that scale and encode their own columns, and so take raw rows."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.random import RandomState
from scipy.sparse import hstack

from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_flag
from mklearn.inputs.arrays import as_objects
from mklearn.inputs.categories import Categories, category_key, places_among
from mklearn.inputs.columns import Header
from mklearn.inputs.needs import Reads
from mklearn.inputs.statistics import Samples, column_samples
from mklearn.inputs.table import (
    Rows,
    Table,
    column_values,
    dense_numbers,
    is_sparse,
    numbers_of,
    take_columns,
    to_sparse,
    widen,
    with_values,
)
from mklearn.kernels._entrywise import Laplacian
from mklearn.kernels.base import Kernel, Memo
from mklearn.kernels.formulas import EuclideanKernel
from mklearn.kernels.profile import ProfileKernel

KNEE = 2.0  # median distances from the centre. Beyond that, a damped tail turns logarithmic.
# A tail that reaches this many median distances is heavy: new rows will lie far beyond it, and a
# line would make too much of them. So to keep trends, the knee is at its end; and for a lighter
# tail so much further out that the column stays linear.
HEAVY = 16.0
# No column spans more units than this. In one that is nearly constant, a rare value would
# otherwise lie so far out that it hid all the other columns.
WIDEST_RANGE = 20.0
ROUNDING = 8 * float(np.finfo(np.float64).eps)  # A column that varies by less is constant.
MOST_DENSE_COLUMNS = 64  # of a sparse matrix. So few are quicker to compare dense.

StandardizedT = TypeVar("StandardizedT", bound="Standardized")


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
    scaled = np.arcsinh((values - centres[:, None]) / knees[:, None])
    means = Samples(scaled, weights).means()
    deviations = np.sqrt(Samples((scaled - means[:, None]) ** 2, weights).means())
    factors = 1 / np.where(
        varies, np.maximum(deviations, np.ptp(scaled, axis=1) / WIDEST_RANGE), np.inf
    )
    return Scaling(centres, knees, factors, means * factors)


class Standardized(ProfileKernel):
    """Another kernel, on columns that are brought to one scale. It takes raw rows.

    Each column of numbers or dates is centred on its median, has its tails damped, and is divided
    by its standard deviation, or by a twentieth of its range if that is more. All of this is
    measured in `fit`, so no column's unit or origin matters. A missing cell counts as its column's
    mean, and a column that is constant in `fit` is ignored.

    Parameters
    ----------
    kernel : Gaussian, Laplacian, Linear or Polynomial
        The formula to apply. Its columns, name and view become this one's.
    keep_trends : bool, default=False
        By default a tail is damped by an asinh, which turns logarithmic at twice the median
        distance from the median. With True a column stays linear, unless its tail is heavy; and
        then it does up to its farthest training value.
    categories : sequence of int, default=()
        Which of the kernel's columns hold categories, counted from its first. Each category with
        2% of the rows becomes an indicator. A rarer, new or missing one has none.

    Examples
    --------
    >>> from mklearn.kernels import Linear
    >>> Standardized(Linear())([[1000.0], [3000.0]])
    array([[ 1., -1.],
           [-1.,  1.]])
    """

    kernel: ProfileKernel
    keep_trends: bool
    categories: tuple[int, ...]
    _parameters: tuple[str, ...] = ("keep_trends", "categories", "_scaling", "_levels")
    fills_missing = keeps_features = True
    _least_share = 0.02  # of the rows, for a category to get an indicator of its own
    # Measured in `fit`: the fields of a `Scaling`, and each categorical column's common values.
    _scaling: Any = None
    _levels: tuple[tuple[Hashable, ...], ...] = ()

    def __init__(
        self, kernel: ProfileKernel, *, keep_trends: bool = False, categories: Iterable[int] = ()
    ) -> None:
        if not isinstance(kernel, EuclideanKernel | Laplacian):
            raise ValueError(
                f"kernel must be a Gaussian, Laplacian, Linear or Polynomial; got {kernel!r}. To "
                "compose or mask kernels, standardise each part first."
            )
        check_flag("keep_trends", keep_trends)
        places: Any = list(categories) if isinstance(categories, Iterable) else [None]
        if not all(
            isinstance(k, Integral) and not isinstance(k, bool) and int(k) >= 0 for k in places
        ):
            raise ValueError(
                f"categories must be positions among the kernel's columns; got {categories!r}."
            )
        vars(self).update(
            kernel=kernel.with_changes(columns=None, name=None, view=None),
            keep_trends=bool(keep_trends),
            categories=tuple(sorted(set(map(int, places)))),
            columns=kernel.columns,
            name=kernel.name,
            view=kernel.view,
        )

    def with_formula(self, kernel: ProfileKernel) -> "Standardized":
        return self.with_changes(kernel=kernel)

    def features(self, X: Rows) -> Rows:
        numbers = Scaling(*self._scaling).apply(self._numbers(X))
        if not self.categories:
            return numbers
        indicators = list(self._indicators(X))
        if is_sparse(numbers):
            return Table(hstack([numbers_of(numbers), *indicators], format="csr"))
        return np.hstack([numbers_of(numbers), *indicators])

    @property
    def feature_columns(self) -> Indices:
        """For each feature, the place of its column among the kernel's own."""
        numbers = np.delete(
            np.arange(len(self._scaling[0]) + len(self.categories)), self.categories
        )
        widths = [max(len(levels), 1) for levels in self._levels]
        return np.concatenate([numbers, np.repeat(self.categories, widths)]).astype(np.intp)

    def spread_changes(self, places: Indices, changes: Floats) -> tuple[Indices, Floats]:
        """Return which features change, and by how much, when those at `places` get `changes`.

        Here no others do. A subclass that mixes its features adds those that depend on them.
        """
        return places, changes

    def column_reads(self) -> Iterator[tuple[tuple[int, ...], Reads]]:
        if self.categories:
            yield tuple(self.columns[k] for k in self.categories), Reads.CATEGORIES
            yield tuple(np.delete(self.columns, self.categories).tolist()), Reads.NUMBERS
        else:
            yield from super().column_reads()

    @property
    def formula_kernel(self) -> ProfileKernel:
        return self.kernel

    @property
    def has_unit_diagonal(self) -> bool:  # type: ignore[override]
        return self.kernel.has_unit_diagonal

    @property
    def measured_rule(self) -> str | None:
        return "standardize" if self._scaling is None else self.kernel.measured_rule

    @property
    def _metric(self) -> Hashable:
        return self.kernel._metric, self.keep_trends, self.categories, id(self._scaling)

    def profile(self) -> tuple[float, float, float]:
        return self.kernel.profile()

    def may_have_low_rank(self, n_columns: int, max_rank: int) -> bool:
        return self.kernel.may_have_low_rank(n_columns, max_rank)

    def _positions(self, header: Header) -> tuple[int, ...]:
        positions = super()._positions(header)
        if self.categories and self.categories[-1] >= len(positions):
            raise ValueError(
                f"{self.label()} has {len(positions)} columns, so its categories cannot include "
                f"{self.categories[-1]}. They count from the kernel's own first column."
            )
        return positions

    def _measure(
        self, X: Rows, weights: Floats, random_state: RandomState, memo: Memo
    ) -> "Standardized":
        kernel = self
        if self._scaling is None:
            key: Hashable = (Standardized, self.keep_trends, self.categories)
            if key not in memo:
                memo[key] = self._with_scaling(X, weights)
            kernel = self.with_changes(_scaling=memo[key]._scaling, _levels=memo[key]._levels)
        key = id(kernel._scaling)
        if key not in memo:
            memo[key] = kernel.features(X), {}
        features, widths = memo[key]
        return kernel.with_formula(self.kernel._measure(features, weights, random_state, widths))

    def _with_scaling(self: StandardizedT, X: Rows, weights: Floats) -> StandardizedT:
        scaling = np.array(Scaling.measure(self._numbers(X), weights, self.keep_trends))
        levels = tuple(self._common_values(X, k, weights) for k in self.categories)
        return self.with_changes(_scaling=scaling, _levels=levels)

    def _numbers(self, X: Rows) -> Rows:
        if self.categories:
            X = take_columns(X, np.delete(np.arange(X.shape[1]), self.categories))
        return X if is_sparse(X) and X.shape[1] > MOST_DENSE_COLUMNS else dense_numbers(X)

    def _common_values(self, X: Rows, position: int, weights: Floats) -> tuple[Hashable, ...]:
        totals: Counter[Hashable] = Counter()
        first: dict[Hashable, Hashable] = {}
        for value, weight in zip(column_values(X, position), weights.tolist(), strict=True):
            if not isinstance(value, Hashable):
                raise ValueError(
                    f"{self.label()} needs categories that can be hashed, such as strings; got a "
                    f"value of type {type(value).__name__}."
                )
            totals[first.setdefault(category_key(value), value)] += weight
        least = self._least_share * weights.sum() * (1 - 1e-9)
        return tuple(
            value for value, total in totals.items() if total >= least and value is not None
        )

    def _indicators(self, X: Rows) -> Iterator[Floats]:
        for position, levels in zip(self.categories, self._levels, strict=True):
            values = column_values(X, position).tolist()
            distinct = as_objects(dict.fromkeys(values))
            known = Categories(levels, "a column").match_all(distinct)
            places = dict(zip(distinct, places_among(levels, known).tolist(), strict=True))
            codes = np.fromiter(map(places.get, values), np.intp, len(values))
            width = max(len(levels), 1)  # A formula needs a column, even one of zeros.
            yield (codes[:, None] == np.arange(width)).astype(np.float64)

    def not_finite_error(self) -> ValueError:
        return ValueError(
            f"{self.label()} overflows on these rows: a value lies too far from the training rows."
        )

    def formula(self) -> str:
        return self.kernel.formula()

    def _key(self) -> tuple[object, ...]:
        return (*super()._key(), self.kernel._key())

    def __repr__(self) -> str:
        inner = self.kernel.with_changes(columns=self.columns, name=self.name, view=self.view)
        options = ["keep_trends=True"] * self.keep_trends
        options += [f"categories={list(self.categories)}"] * bool(self.categories)
        return f"Standardized({', '.join([repr(inner), *options])})"


def has_standardized(kernels: object) -> bool:
    """Say whether an estimator's argument `kernels` has a `Standardized` kernel anywhere in it."""
    listed = kernels if isinstance(kernels, list | tuple) else [kernels]
    return any(
        isinstance(kernel, Standardized)
        or (
            isinstance(kernel, Kernel)
            and kernel.reads is None
            and has_standardized(kernel._parts())
        )
        for kernel in listed
    )
