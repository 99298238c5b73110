"""Evaluating bound kernels on rows. Prediction, tuning, bounds and the banks all come here.

The rows have all the columns of X, from which each kernel prepares its own features. Values have
their row factors, but not their scales, which callers put into the weights.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from mklcore.deadline import check_deadline
from mklcore.geometry import Geometry, Products
from mklcore.linalg import inner_products, matrix_product
from mklcore.threads import call_each
from mklearn.common.arrays import Floats, spans
from mklearn.inputs.packed import LEAST_PACKED
from mklearn.inputs.table import (
    Rows,
    is_sparse,
    numbers_of,
    packed_of,
    stored_like,
    stored_values,
    take_columns,
    unpacked_part,
)
from mklearn.kernels.base import Kernel, Storage
from mklearn.kernels.basis import BasisProduct
from mklearn.kernels.formulas import EuclideanKernel, Linear
from mklearn.kernels.masked import present_rows
from mklearn.kernels.normalization import UNNORMALIZED, Normalization, inverse_roots
from mklearn.kernels.products import through_slopes
from mklearn.kernels.profile import ProfileKernel, add_kernels

BATCH = 16  # kernels whose tiles go into one matrix product
FEW_MODELS = 3  # For so many, a sum of the kernels for each is quicker than each kernel apart.
# Prepared rows keep features of up to so many times their own size, plus so many for each row.
# Kernels on overlapping views could otherwise multiply that size without limit.
KEPT_COPIES, KEPT_PER_ROW = 8, 256


class Features(NamedTuple):
    """What a kernel computes from one set of rows, before it meets another."""

    values: Rows  # as a formula sees them; for any other kernel, its own columns
    # For a masked formula, the rows that are there. One of them stands in for each of the others.
    present: NDArray[np.bool_] | None = None

    @classmethod
    def of(cls, kernel: Kernel, X: Rows) -> "Features":
        own = take_columns(X, kernel.columns)
        if kernel.profiled is None:
            return cls(own)
        if not kernel.allows_missing:
            return cls(kernel.profiled.features(own))
        present = present_rows(own)
        if not present.any():
            return cls(own, present)
        if not present.all():
            own = own[np.where(present, np.arange(len(own)), present.argmax())]
        return cls(kernel.profiled.features(own), present)

    @property
    def are_absent(self) -> bool:
        return self.present is not None and not self.present.any()


class PreparedRows:
    """Rows that keep the features which kernels have scaled from them. No pickle holds those.

    Threads may share it: at worst, two compute the same features.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        size = stored_values(unpacked_part(rows)[1]).size
        self._room = KEPT_COPIES * size + KEPT_PER_ROW * len(rows)
        # A key has the identities of a kernel's arrays, so that kernel must be kept alive.
        self._kept: dict[Hashable, tuple[Features, Kernel]] = {}
        self._tiles: dict[int, list[PreparedRows]] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __reduce__(self) -> tuple[type, tuple[Rows]]:
        return PreparedRows, (self.rows,)

    def features(self, kernel: Kernel) -> Features:
        if not (kernel.profiled and kernel.profiled.keeps_features):
            return Features.of(kernel, self.rows)
        if kept := self._kept.get(key := geometry_key(kernel)):
            return kept[0]
        features = Features.of(kernel, self.rows)
        if (size := stored_values(features.values).size) <= self._room:
            self._kept[key], self._room = (features, kernel), self._room - size
        return features

    def tiles(self, side: int) -> list["PreparedRows"]:
        """Return the rows in runs of `side`, each of which keeps its own features."""
        if (tiles := self._tiles.get(side)) is None:
            tiles = [PreparedRows(self.rows[part]) for part in spans(len(self), side)]
            self._tiles = {side: tiles}
        return tiles


AnyRows: TypeAlias = Rows | PreparedRows
# From some left rows, some right rows and their coefficients, to an array for each left row.
Tile: TypeAlias = Callable[[PreparedRows, PreparedRows, Floats], Floats]


def gram_of(kernel: Kernel, X: Rows, Y: Rows) -> Floats:
    """Return one kernel's values, neither normalised nor checked."""
    check_deadline()
    left = take_columns(X, kernel.columns)
    return kernel._gram(left, left if Y is X else take_columns(Y, kernel.columns))


def diagonal_of(kernel: Kernel, X: Rows) -> Floats:
    """Return one kernel's k(x, x), not normalised, or raise if any is not finite."""
    return kernel._require_finite(kernel._diagonal(take_columns(X, kernel.columns)))


def each_diagonal(
    kernels: Sequence[Kernel], chosen: Iterable[int], X: Rows
) -> Iterator[tuple[int, Floats]]:
    """Yield the position and the unchecked diagonal of the `chosen`, which may share columns."""
    for group in group_by_geometry(kernels, chosen):
        check_deadline()
        features = take_columns(X, kernels[group[0]].columns)
        for j in group:
            yield j, kernels[j]._diagonal(features)


def geometry_of(kernel: Kernel, X: Rows) -> Geometry:
    """Return the compiled source of the distances or inner products that a formula is built on."""
    check_deadline()
    if isinstance(kernel, EuclideanKernel) and not (is_sparse(X) or packed_of(X)):
        return kernel._dense_tiles(numbers_of(X), numbers_of(X), kernel.columns)
    features = Features.of(kernel, X)
    if features.are_absent:
        return Products(np.zeros((len(X), 1)), np.zeros((len(X), 1)), np.arange(1))
    return kernel.profiled.tiles_among(features.values)


def geometry_between(formula: ProfileKernel, X: Rows, Y: Rows) -> Floats:
    """Return a formula's distances or inner products, between rows of its own features."""
    return formula._geometry(X, Y)


def features_of(kernels: Sequence[Kernel], X: Rows) -> Floats:
    """Return φ(x) for kernels that are φ(x) φ(z), one kernel to a row."""
    products = cast(Sequence[BasisProduct], kernels)
    return np.array([kernel._feature(take_columns(X, kernel.columns)) for kernel in products])


def is_wide_linear(kernel: Kernel) -> bool:
    """Say whether a resolved kernel is a plain `Linear` on hundreds of columns, as on markers."""
    return type(kernel) is Linear and len(kernel.columns) >= LEAST_PACKED


def geometry_key(kernel: Kernel) -> Hashable:
    """Return what formulas have in common if they are functions of one geometry."""
    return kernel.columns, kernel.profiled._metric, kernel.allows_missing


def group_by_geometry(kernels: Sequence[Kernel], chosen: Iterable[int]) -> list[list[int]]:
    """Group the `chosen` kernels by the matrix that they are computed from."""
    groups: dict[Hashable, list[int]] = {}
    for j in chosen:
        groups.setdefault(geometry_key(kernels[j]) if kernels[j].profiled else j, []).append(j)
    return list(groups.values())


@dataclass(frozen=True)
class KernelSet:
    """Some bound kernels, under one normalisation."""

    kernels: Sequence[Kernel]
    normalization: Normalization = UNNORMALIZED

    def subset(self, chosen: Iterable[int]) -> "KernelSet":
        return KernelSet([self.kernels[j] for j in chosen], self.normalization.without_scales())

    def diagonal(self, j: int, X: Rows) -> Floats:
        """Return kernel j's k(x, x)."""
        return self.normalization.diagonal(diagonal_of(self.kernels[j], X))

    def weighted_diagonal(self, weights: Sequence[float], X: Rows) -> Floats:
        """Return k(x, x) for the kernels' weighted sum."""
        return sum((w * self.diagonal(j, X) for j, w in enumerate(weights)), np.zeros(len(X)))

    def grams(self, X: AnyRows, Y: AnyRows) -> Iterator[tuple[int, Floats]]:
        """Yield each kernel's position and Gram matrix. Those that share a geometry adjoin."""
        for group in self._groups:
            yield from self._grams_of(group, _Pair(self.kernels[group[0]], X, Y))

    def weighted_sum(self, weights: Sequence[float], X: AnyRows, Y: AnyRows) -> Floats:
        """Return the kernels' weighted sum, or name the kernel whose values are not finite."""
        if self._has_features:
            left, right = (features_of(self.kernels, _plain(Z)).T for Z in (X, Y))
            return inner_products(np.ascontiguousarray(left * weights), right.copy())
        total = np.zeros((len(X), len(Y)))
        for group in self._groups:
            with np.errstate(over="ignore", invalid="ignore"):
                self._add_group(group, weights, _Pair(self.kernels[group[0]], X, Y), total)
        return self._require_finite(total, X, Y)

    def expand(
        self, weights: Sequence[float], X: Rows, Y: AnyRows, coef: Floats, side: int
    ) -> Floats:
        """Return Σ_j weights[j] · K_j(X, Y) @ coef.T, of shape (len(X), n_outputs), in tiles.

        If `coef` has three axes, each kernel has its own.
        """
        if coef.ndim == 3 or self._by_slopes(X, Y, coef):
            return self.expand_apart(weights, X, Y, coef, side).sum(axis=1)

        def tile(left: PreparedRows, right: PreparedRows, part: Floats) -> Floats:
            return inner_products(self.weighted_sum(weights, left, right), part)

        return _sum_over_tiles(tile, X, Y, coef, side, (len(coef),))

    def expand_apart(
        self, weights: Sequence[float], X: Rows, Y: AnyRows, coef: Floats, side: int
    ) -> Floats:
        """Return each term of `expand`'s sum, in an array of shape (len(X), D, n_outputs)."""
        shape = (len(self.kernels), coef.shape[-2])
        if linear := self._by_slopes(X, Y, coef):
            terms, rest = np.empty((len(X), *shape)), np.setdiff1d(range(shape[0]), linear).tolist()
            for j in linear:
                left = take_columns(X, (kernel := self.kernels[j]).columns)
                right = left if _plain(Y) is X else take_columns(_plain(Y), kernel.columns)
                values = through_slopes(left, right, coef[j] if coef.ndim == 3 else coef)
                terms[:, j] = weights[j] * kernel._require_finite(values)
            if rest:
                own, others = coef[rest] if coef.ndim == 3 else coef, [weights[j] for j in rest]
                terms[:, rest] = self.subset(rest).expand_apart(others, X, Y, own, side)
            return terms

        def tile(left: PreparedRows, right: PreparedRows, part: Floats) -> Floats:
            terms = np.zeros((len(left), *shape))
            for j, gram in self.grams(left, right):
                products = inner_products(gram, part if part.ndim == 2 else part[j])
                terms[:, j] = weights[j] * self.kernels[j]._require_finite(products)
            return terms

        return _sum_over_tiles(tile, X, Y, coef, side, shape)

    def expand_models(
        self, weights: Floats, X: Rows, Y: AnyRows, coef: Floats, side: int
    ) -> Floats:
        """Return `expand` for many models, computing each kernel once.

        `weights` and `coef` have a first axis of models, and the result has it second.
        """
        if len(weights) <= FEW_MODELS:
            Y = _prepared(Y)
            parts = [(np.flatnonzero(own).tolist(), own) for own in weights]
            sums = [
                self.subset(used).expand(own[used], X, Y, model, side)
                for (used, own), model in zip(parts, coef, strict=True)
            ]
            return np.stack(sums, axis=1)

        def tile(left: PreparedRows, right: PreparedRows, part: Floats) -> Floats:
            sums, grams = np.zeros((len(weights), len(left) * len(right))), self.grams(left, right)
            while batch := dict(islice(grams, BATCH)):
                stacked = np.array(list(batch.values())).reshape(len(batch), -1)
                self._require_finite(stacked, left, right)
                sums += matrix_product(np.take(weights, list(batch), axis=1), stacked)
            pairs = zip(sums.reshape(len(weights), len(left), len(right)), part, strict=True)
            return np.stack([inner_products(total, model) for total, model in pairs], axis=1)

        return _sum_over_tiles(tile, X, Y, coef, side, coef.shape[:2])

    def _by_slopes(self, X: Rows, Y: AnyRows, coef: Floats) -> list[int]:
        """Return the wide linear kernels, if their slopes cost less than their matrices."""
        is_cheaper = coef.shape[-2] * (len(X) + len(Y)) <= 2 * len(X) * len(Y)
        if not is_cheaper or self.normalization.has_row_factors or is_sparse(_plain(Y)):
            return []
        return [j for j, kernel in enumerate(self.kernels) if is_wide_linear(kernel)]

    @cached_property
    def _groups(self) -> list[list[int]]:
        return group_by_geometry(self.kernels, range(len(self.kernels)))

    @cached_property
    def _has_features(self) -> bool:
        storages = {kernel.storage for kernel in self.kernels}
        return storages == {Storage.FEATURE} and not self.normalization.has_row_factors

    def _grams_of(self, group: list[int], pair: "_Pair") -> Iterator[tuple[int, Floats]]:
        for j in group:
            kernel = self.kernels[j]
            gram = pair.gram(kernel)
            if self.normalization.has_row_factors:
                left, right = map(inverse_roots, pair.diagonals(kernel))
                gram = kernel._require_finite(gram) * left[:, None] * right
            yield j, gram

    def _add_group(
        self, group: list[int], weights: Sequence[float], pair: "_Pair", total: Floats
    ) -> None:
        formula = self.kernels[group[0]].profiled
        if formula and (formula.has_unit_diagonal or not self.normalization.has_row_factors):
            pair.add([self.kernels[j] for j in group], [weights[j] for j in group], total)
        else:
            for j, gram in self._grams_of(group, pair):
                total += weights[j] * gram

    def _require_finite(self, values: Floats, X: AnyRows, Y: AnyRows) -> Floats:
        if not np.isfinite(values).all():
            for kernel in self.kernels:  # Find the one to name.
                kernel._require_finite(_Pair(kernel, X, Y).gram(kernel))
            raise ValueError("The sum of the kernels overflows. Standardise their columns.")
        return values


class _Pair:
    """Two sets of rows, as one kernel sees them; and so any that share its geometry."""

    def __init__(self, kernel: Kernel, X: AnyRows, Y: AnyRows) -> None:
        check_deadline()
        self._left = left = _features(kernel, X)
        self._right = right = left if Y is X else _features(kernel, Y)
        self._geometry = None  # if the kernel is no formula, or a whole side is missing
        if kernel.profiled and not (left.are_absent or right.are_absent):
            self._geometry = kernel.profiled.formula_kernel._geometry(left.values, right.values)

    def gram(self, kernel: Kernel) -> Floats:
        if kernel.profiled is None:
            return np.ascontiguousarray(kernel._gram(self._left.values, self._right.values))
        gram = np.zeros((len(self._left.values), len(self._right.values)))
        self.add([kernel], [1.0], gram)
        return gram

    def add(self, kernels: Sequence[Kernel], weights: Sequence[float], total: Floats) -> None:
        """Add a weighted sum of formulas to `total`."""
        if self._geometry is None:
            return
        formulas = [kernel.profiled for kernel in kernels]
        if self._left.present is None or self._right.present is None:
            add_kernels(formulas, weights, self._geometry, total)
            return
        values = np.zeros(total.shape)
        add_kernels(formulas, weights, self._geometry, values)
        values[~self._left.present] = values[:, ~self._right.present] = 0.0
        total += values

    def diagonals(self, kernel: Kernel) -> Iterator[Floats]:
        """Yield k(x, x) on the left rows and on the right ones, or raise if it is not finite."""
        formula = kernel.profiled
        for side in (self._left, self._right):
            if formula is None:
                diagonal = kernel._diagonal(side.values)
            elif formula.has_unit_diagonal or side.are_absent:
                diagonal = np.ones(len(side.values))
            else:
                diagonal = formula._apply_to(formula.formula_kernel._diagonal_geometry(side.values))
            yield kernel._require_finite(diagonal)


def _features(kernel: Kernel, X: AnyRows) -> Features:
    return X.features(kernel) if isinstance(X, PreparedRows) else Features.of(kernel, X)


def _prepared(X: AnyRows) -> PreparedRows:
    return X if isinstance(X, PreparedRows) else PreparedRows(X)


def _plain(X: AnyRows) -> Rows:
    return X.rows if isinstance(X, PreparedRows) else X


def _sum_over_tiles(
    tile: Tile, X: Rows, Y: AnyRows, coef: Floats, side: int, shape: tuple[int, ...]
) -> Floats:
    """Add tile(rows of X, rows of Y, their coef) over Y. Threads share the rows of X."""
    coefs = [np.ascontiguousarray(coef[..., rows]) for rows in spans(len(Y), side)]
    parts = list(zip(_prepared(Y).tiles(side), coefs, strict=True))

    def strip(rows: slice) -> Floats:
        left = PreparedRows(stored_like(X[rows], _plain(Y)))
        return sum((tile(left, right, own) for right, own in parts), np.zeros((len(left), *shape)))

    return np.concatenate(call_each(strip, spans(len(X), side)))
