"""Kernels that scale and encode their own columns, and so take raw rows."""

from collections.abc import Hashable, Iterable, Iterator
from numbers import Integral
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy.sparse import hstack

from mklcore.comparisons import WithCategories
from mklcore.geometry import Geometry
from mklcore.vector import Metric
from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_flag, check_number
from mklearn.inputs.arrays import as_objects
from mklearn.inputs.categories import category_key, match_known, places_among
from mklearn.inputs.columns import Header
from mklearn.inputs.cycles import cycle_features
from mklearn.inputs.needs import Reads
from mklearn.inputs.quantities import unpack_vectors
from mklearn.inputs.table import (
    Rows,
    Table,
    as_rows,
    column_values,
    dense_numbers,
    is_flat,
    is_sparse,
    numbers_of,
    objects_of,
    take_columns,
    with_nones,
)
from mklearn.kernels._entrywise import Laplacian
from mklearn.kernels.base import Kernel, Sample
from mklearn.kernels.formulas import EuclideanKernel
from mklearn.kernels.profile import ProfileKernel
from mklearn.kernels.scaling import Scaling

MOST_DENSE_COLUMNS = 64  # of a sparse matrix. So few are quicker to compare dense.
# Each category has an indicator of its own. If there are more, each has one in every block of these
# sizes: its number modulo the size. They are coprime, so two categories seldom share one.
# `WithCategories` holds the number of an indicator in a byte.
MOST_INDICATORS, BLOCKS = 200, (41, 43, 47)
LEAST_CODED = 12  # indicators
ROLES = ("categories", "vectors", "cycles")  # the arguments that say what some columns hold

StandardizedT = TypeVar("StandardizedT", bound="Standardized")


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
        Which of the kernel's columns hold categories, counted from its first. Each category gets an
        indicator, or beyond 200 of them a code of three. A new or missing one has none.
    vectors : sequence of int, default=()
        Which columns hold a list or an array in each cell. Each entry counts as a column.
    cycles : sequence of (int, float), default=()
        Columns of dates or numbers, each with a period; for dates, in seconds. The cosine and the
        sine of the phase become features too, and for the period of a week, a mark on weekends.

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
    vectors: tuple[int, ...] = ()
    cycles: tuple[tuple[int, float], ...] = ()
    _parameters: ClassVar[tuple[str, ...]] = ("keep_trends", *ROLES, "_scaling", "_levels")
    fills_missing = keeps_features = True
    _not_finite = "overflows on these rows: a value lies too far from the training rows."
    # Measured in `fit`: the fields of a `Scaling`, the categories, and the vectors' lengths.
    _scaling: Any = None
    _levels: tuple[tuple[Hashable, ...], ...] = ()
    _lengths: tuple[int, ...] = ()

    def __init__(
        self,
        kernel: ProfileKernel,
        *,
        keep_trends: bool = False,
        categories: Iterable[int] = (),
        vectors: Iterable[int] = (),
        cycles: Iterable[tuple[int, float]] = (),
    ) -> None:
        if not isinstance(kernel, EuclideanKernel | Laplacian):
            raise ValueError(
                f"kernel must be a Gaussian, Laplacian, Linear or Polynomial; got {kernel!r}. To "
                "compose or mask kernels, standardise each part first."
            )
        for _, period in (cycles := tuple(cycles)):
            check_number("A cycle's period", period, 0)
        _read_places("cycles", [place for place, _ in cycles])
        vars(self).update(
            kernel._placement,
            kernel=kernel.with_changes(columns=None, name=None, view=None),
            keep_trends=check_flag("keep_trends", keep_trends),
            categories=_read_places("categories", categories),
            vectors=_read_places("vectors", vectors),
            cycles=tuple(sorted((int(place), float(period)) for place, period in cycles)),
        )

    def with_formula(self, kernel: ProfileKernel) -> "Standardized":
        return self.with_changes(kernel=kernel)

    def features(self, X: Rows) -> Rows:
        """Return the numbers, the vectors' entries, the indicators, and the cycles' features."""
        numbers = Scaling(*self._scaling).apply(self._numbers(X))
        phases = (cycle_features(take_columns(X, (k,)), period) for k, period in self.cycles)
        if not (others := [*self._indicators(X), *phases]):
            return numbers
        if is_sparse(numbers):
            return Table(hstack([numbers_of(numbers), *others], format="csr"))
        return np.hstack([numbers_of(numbers), *others])

    def tiles_among(self, features: Rows) -> Geometry:
        """In a distance, compare each category by its code, since its indicators cost far more."""
        widths = [sum(_blocks(own)) for own in self._levels]
        is_distance = self.kernel._metric in (Metric.SQUARED, Metric.MANHATTAN)
        if not is_distance or is_sparse(features) or sum(widths) < LEAST_CODED:
            return super().tiles_among(features)
        numbers, *blocks, cycles = np.split(
            numbers_of(features), len(self._scaling[0]) + np.cumsum([0, *widths]), axis=1
        )
        codes, others = [], [numbers if numbers.size else np.zeros((len(features), 1)), cycles]
        for block in blocks:
            if ((block == 0) | (block == 1)).all():  # Else they are in blocks, or scaled.
                codes.append((block.any(axis=1) * (block.argmax(axis=1) + 1)).astype(np.uint8))
            else:
                others.append(block)
        rest = super().tiles_among(np.hstack(others))
        return WithCategories(rest, np.column_stack(codes)) if codes else rest

    @property
    def parts(self) -> tuple[Indices, Indices]:
        """The column and the number of features of each number, entry, category and cycle."""
        others = (*self.categories, *self.vectors)
        count = len(self._scaling[0]) - sum(self._lengths) + len(others)
        columns = [np.delete(np.arange(count), others), np.repeat(self.vectors, self._lengths)]
        columns += [np.array(self.categories), np.array([k for k, _ in self.cycles])]
        widths = [1] * len(self._scaling[0]) + [sum(_blocks(own)) for own in self._levels]
        widths += [cycle_features(np.zeros((1, 1)), period).size for _, period in self.cycles]
        return np.concatenate(columns).astype(np.intp), np.array(widths)

    @property
    def feature_columns(self) -> Indices:
        """For each feature, the place of its column among the kernel's own."""
        return np.repeat(*self.parts)

    def spread_changes(self, places: Indices, changes: Floats) -> tuple[Indices, Floats]:
        """Return which features change, and by how much, when those at `places` get `changes`.

        Here no others do. A subclass that mixes its features adds those that depend on them.
        """
        return places, changes

    def column_reads(self) -> Iterator[tuple[tuple[int, ...], Reads]]:
        for places, reads in ((self.categories, Reads.CATEGORIES), (self.vectors, Reads.ANYTHING)):
            if places:
                yield tuple(self.columns[k] for k in places), reads
        others = (*self.categories, *self.vectors)
        numbers = tuple(np.delete(self.columns, others).tolist()) if others else self.columns
        yield numbers, Reads.NUMBERS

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
        return self.kernel._metric, self._encoding, id(self._scaling)

    @property
    def _encoding(self) -> Hashable:
        return Standardized, self.keep_trends, self.categories, self.vectors, self.cycles

    def profile(self) -> tuple[float, float, float]:
        return self.kernel.profile()

    def may_have_low_rank(self, n_columns: int, max_rank: int) -> bool:
        n_columns += sum(self._lengths) + 2 * len(self.cycles)
        return self.kernel.may_have_low_rank(n_columns, max_rank)

    def _positions(self, header: Header) -> tuple[int, ...]:
        positions = super()._positions(header)
        last = max([*self.categories, *self.vectors, *(k for k, _ in self.cycles)], default=0)
        if last >= len(positions):
            raise ValueError(
                f"{self.label()} has {len(positions)} columns, so its categories, vectors and "
                f"cycles cannot include {last}. They count from the kernel's own first column."
            )
        return positions

    def _measure(self, sample: Sample) -> "Standardized":
        kernel, memo = self, sample.memo
        if self._scaling is None:
            if self._encoding not in memo:
                memo[self._encoding] = self._with_scaling(sample.X, sample.weights)
            kernel = memo[self._encoding].with_changes(**self._placement)
        if (key := id(kernel._scaling)) not in memo:
            memo[key] = sample._replace(X=kernel.features(sample.X), memo={})
        return kernel.with_formula(self.kernel._measure(memo[key]))

    def _with_scaling(self: StandardizedT, X: Rows, weights: Floats) -> StandardizedT:
        lengths = (unpack_vectors(column_values(X, k), self.label()).shape[1] for k in self.vectors)
        levels = tuple(self._distinct_values(X, k) for k in self.categories)
        kernel = self.with_changes(_levels=levels, _lengths=tuple(lengths))
        scaling = Scaling.measure(kernel._numbers(X), weights, self.keep_trends)
        return kernel.with_changes(_scaling=np.array(scaling))

    def _numbers(self, X: Rows) -> Rows:
        entries = [
            unpack_vectors(column_values(X, k), self.label(), length)
            for k, length in zip(self.vectors, self._lengths, strict=True)
        ]
        if others := (*self.categories, *self.vectors):
            X = take_columns(X, np.array(sorted({*range(X.shape[1])} - {*others}), np.intp))
        if entries:
            return np.hstack([dense_numbers(X), *entries])
        return X if is_sparse(X) and X.shape[1] > MOST_DENSE_COLUMNS else dense_numbers(X)

    def _distinct_values(self, X: Rows, position: int) -> tuple[Hashable, ...]:
        """Return a column's categories, in an order that does not depend on that of the rows."""
        try:
            values = dict.fromkeys(column_values(X, position).tolist())
        except TypeError as error:
            raise ValueError(
                f"{self.label()} needs categories that can be hashed, such as strings ({error})."
            ) from None
        by_key = {category_key(value): value for value in values if value is not None}
        return tuple(by_key[key] for key in sorted(by_key, key=str))

    def _codes(self, X: Rows) -> Iterator[Indices]:
        """Yield, for each column of categories, the rows' places among its levels, or -1."""
        for position, levels in zip(self.categories, self._levels, strict=True):
            values = column_values(X, position).tolist()
            places = dict(zip(levels, range(len(levels)), strict=True))
            if others := [value for value in dict.fromkeys(values) if value not in places]:
                known = match_known(as_objects(others), levels, "a column")
                places.update(zip(others, places_among(levels, known).tolist(), strict=True))
            yield np.fromiter(map(places.get, values), np.intp, len(values))

    def _indicators(self, X: Rows) -> Iterator[Floats]:
        for codes, levels in zip(self._codes(X), self._levels, strict=True):
            for width in (blocks := _blocks(levels)):
                marks = np.zeros((len(codes), width))
                marks[np.arange(len(codes)), codes % width] = (codes >= 0) / len(blocks) ** 0.5
                yield marks

    def without_new_categories(self, X: Rows) -> Rows:
        """Return whole rows, in which each category that `fit` did not see is a missing cell."""
        if not self.categories:
            return X
        codes = np.array(list(self._codes(take_columns(X, self.columns))))
        if not (codes < 0).any():
            return X
        numbers, objects = dense_numbers(X).copy(), dict(objects_of(X))
        for k, is_new in zip(np.take(self.columns, self.categories), codes < 0, strict=True):
            numbers[is_new, k] = np.nan
            if k in objects:
                objects[k] = with_nones(objects[k], is_new)
        return as_rows(numbers, objects, is_flat(X))

    def formula(self) -> str:
        return self.kernel.formula()

    def _key(self) -> tuple[object, ...]:
        return (*super()._key(), self.kernel._key())

    def __repr__(self) -> str:
        inner = self.kernel.with_changes(**self._placement)
        options = ["keep_trends=True"] * self.keep_trends
        options += [f"{key}={list(getattr(self, key))}" for key in ROLES if getattr(self, key)]
        return f"Standardized({', '.join([repr(inner), *options])})"


def _blocks(levels: tuple[Hashable, ...]) -> tuple[int, ...]:
    """Return the widths of a category's blocks of indicators. A formula needs at least a column."""
    return BLOCKS if len(levels) > MOST_INDICATORS else (max(len(levels), 1),)


def _read_places(name: str, given: Any) -> tuple[int, ...]:
    places: Any = list(given) if isinstance(given, Iterable) else [None]
    if not all(isinstance(k, Integral) and not isinstance(k, bool) and int(k) >= 0 for k in places):
        raise ValueError(f"{name} must be positions among the kernel's columns; got {given!r}.")
    return tuple(sorted(set(map(int, places))))


def has_standardized(kernels: object) -> bool:
    """Say whether an estimator's argument `kernels` has a `Standardized` kernel anywhere in it."""
    listed = kernels if isinstance(kernels, list | tuple) else [kernels]
    members = (own for kernel in listed if isinstance(kernel, Kernel) for own in kernel.family())
    return any(isinstance(own, Standardized) for own in members)
