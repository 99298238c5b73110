"""The model and the rows that the training-row bounds are about.

Sums over its true kernels go by factors or small tiles, so that no Gram matrix is ever whole.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklcore.linalg import inner_products
from mklearn.banks.bank import ROUNDING
from mklearn.banks.low_rank import RESIDUAL, factor_kernel, factor_source, rank_limit
from mklearn.common.arrays import Floats, Indices
from mklearn.common.memory import Budget
from mklearn.inputs.table import Rows
from mklearn.kernels import Kernel
from mklearn.kernels.evaluation import KernelSet, diagonal_of
from mklearn.kernels.normalization import Normalization

LARGEST_SIDE = 256


class Evaluated(NamedTuple):
    outputs: Floats  # (n_outputs, n_rows), summed over the kernels
    squared_norms: Floats  # (n_kernels, n_outputs), rounded up


class TrueKernels:
    """Bound kernels on the rows X, within `room` bytes."""

    def __init__(
        self, kernels: Sequence[Kernel], X: Rows, normalization: Normalization, room: float
    ) -> None:
        self.kernels = kernels
        self.X = X
        self.normalization = normalization.without_scales()
        self._set = KernelSet(kernels, self.normalization)
        self.room = room
        self._side = int(min(max(math.sqrt(room) / 16, 16), LARGEST_SIDE))

    def on(self, rows: Indices) -> "TrueKernels":
        return TrueKernels(self.kernels, self.X[rows], self.normalization, self.room)

    def slices(self, length: int) -> Iterator[slice]:
        return (slice(start, start + self._side) for start in range(0, length, self._side))

    @cached_property
    def diagonals(self) -> Floats:
        diagonals = np.empty((len(self.kernels), len(self.X)))
        for j in range(len(self.kernels)):
            diagonals[j] = np.maximum(self._set.diagonal(j, self.X), 0.0)
        return diagonals

    def expand(self, chosen: Indices, factors: Floats, coef: Floats, support: Indices) -> Evaluated:
        """Evaluate the functions factors[k] * coef[k] @ K_chosen[k](support, ·) on all the rows."""
        outputs, norms = np.zeros((coef.shape[1], len(self.X))), np.zeros(coef.shape[:2])
        dense = []
        for k, j in enumerate(chosen.tolist()):
            own = factors[k] * coef[k]
            # The sums cancel, so allow for their rounding, and for what a factor leaves out.
            reach = (np.abs(own) * np.sqrt(self.diagonals[j, support])).sum(axis=1)
            norms[k] = (16 * ROUNDING + RESIDUAL) * reach**2
            features = self._features(j)
            if features is None:
                dense.append(k)
            else:
                weights = inner_products(own, np.take(features, support, axis=1))
                outputs += np.einsum("cr,ri->ci", weights, features)
                norms[k] += np.square(weights).sum(axis=1)

        kernels = self._set.subset(chosen[dense].tolist())
        others = np.setdiff1d(np.arange(len(self.X)), support)
        centres, rest = self.X[support], self.X[others]
        for left in self.slices(len(support) if dense else 0):
            own = np.ascontiguousarray(factors[dense, None, None] * coef[dense, :, left])
            for right in self.slices(len(others)):
                for k, gram in kernels.grams(rest[right], centres[left]):
                    outputs[:, others[right]] += inner_products(own[k], gram)
            for right in self.slices(left.start + 1):  # The support's own block is symmetric.
                theirs = factors[dense, None, None] * coef[dense, :, right]
                for k, gram in kernels.grams(centres[right], centres[left]):
                    products = inner_products(own[k], gram)
                    outputs[:, support[right]] += products
                    norms[dense[k]] += (1 + (left != right)) * (products * theirs[k]).sum(axis=1)
                    if left != right:
                        outputs[:, support[left]] += np.einsum("ci,il->cl", theirs[k], gram)
        return Evaluated(outputs, np.maximum(norms, 0.0))

    def quadratic_forms(self, signs: NDArray[np.int8]) -> Floats:
        """Return σ @ K_j @ σ, or a hair more, for each kernel and each row σ of `signs`."""
        forms, dense = np.zeros((len(self.kernels), len(signs))), []
        for j in range(len(self.kernels)):
            features = self._features(j)
            if features is None:
                dense.append(j)
                continue
            projections = np.zeros((len(signs), len(features)))
            for part in self.slices(len(self.X)):
                own = np.ascontiguousarray(features[:, part])
                projections += inner_products(signs[:, part].astype(np.float64), own)
            # What the factor leaves out is semidefinite, so its trace limits it.
            left_out = len(self.X) * RESIDUAL * self.diagonals[j].sum()
            forms[j] = np.square(projections).sum(axis=1) + left_out

        kernels = self._set.subset(dense)
        for left in self.slices(len(self.X) if dense else 0):
            own = signs[:, left].astype(np.float64)
            for right in self.slices(left.start + 1):
                theirs = signs[:, right] * (1.0 if left == right else 2.0)
                for k, gram in kernels.grams(self.X[right], self.X[left]):
                    forms[dense[k]] += np.einsum("si,si->s", inner_products(own, gram), theirs)
        return np.maximum(forms, 0.0)

    def block(self, weights: Floats, rows: Indices, columns: Indices) -> Floats:
        """Return part of the kernels' weighted sum."""
        chosen = np.flatnonzero(weights).tolist()
        kernels, kept = self._set.subset(chosen), weights[chosen].tolist()
        block = np.empty((len(rows), len(columns)))
        for left in self.slices(len(rows)):
            for right in self.slices(len(columns)):
                block[left, right] = kernels.weighted_sum(
                    kept, self.X[rows[left]], self.X[columns[right]]
                )
        return block

    def stacked_features(self, weights: Floats, most: int) -> list[Floats] | None:
        """Return factors of the weighted kernels, if together they have at most `most` rows."""
        most = int(min(most, self.room / 4 / (8 * len(self.X))))
        parts = []
        for j in np.flatnonzero(weights).tolist():
            features = self._features(j) if most > 0 else None
            if features is None or len(features) > most:
                return None
            parts.append(math.sqrt(weights[j]) * features)
            most -= len(features)
        return parts

    def _features(self, j: int) -> Floats | None:
        """Return L with L.T @ L = K_j, if it has few rows."""
        kernel, n_rows = self.kernels[j], len(self.X)
        most = int(min(rank_limit(n_rows), self.room / 5 / (8 * max(n_rows, 500))))
        if not (most and kernel.profiled):
            return None
        if not kernel.profiled.may_have_low_rank(len(kernel.columns), most):
            return None
        source, factor = factor_source(kernel, self.X), np.empty((most, n_rows))
        found = factor_kernel(
            kernel, source, diagonal_of(kernel, self.X), self.normalization, factor
        )
        return factor[: found[0]].copy() if found else None  # A view would keep the unused rows.


@dataclass(frozen=True)
class Subject:
    """The function sum_j weights[j] * scales[j] * coef[k] @ kernels[j](X[support], ·) + intercept.

    Here j is the k-th kernel that has weight, and the scales are those of `normalization`.
    """

    X: Rows
    signs: Floats  # (n_outputs, m)
    classes: list[Any]
    has_other_labels: bool
    asked: Sequence[Kernel]  # as the user gave them
    kernels: Sequence[Kernel]  # with their columns and widths settled
    normalization: Normalization
    indefinite: Sequence[int]
    weights: Floats
    support: Indices
    coef: Floats
    intercept: Floats | None
    margin: float  # that training aimed at
    memory_limit: float | None

    @property
    def n_rows(self) -> int:
        return len(self.X)

    @cached_property
    def active(self) -> Indices:
        return np.flatnonzero(self.weights)

    @cached_property
    def room(self) -> float:
        """The bytes that an entry may use."""
        return Budget.within(self.memory_limit).limit

    @cached_property
    def tiles(self) -> TrueKernels:
        return TrueKernels(self.kernels, self.X, self.normalization, self.room)

    @cached_property
    def factors(self) -> Floats:
        """What multiplies each active kernel's `coef`."""
        return self.normalization.scaled(self.weights)[self.active]

    @cached_property
    def _expansion(self) -> Evaluated:
        return self.tiles.expand(self.active, self.factors, self.coef, self.support)

    @property
    def squared_norms(self) -> Floats:
        """Of the active kernels' functions, before normalisation: (n_active, n_outputs)."""
        return self._expansion.squared_norms

    @cached_property
    def bias(self) -> Floats:
        return np.zeros(len(self.signs)) if self.intercept is None else self.intercept

    @cached_property
    def predictions(self) -> Floats:
        return self._expansion.outputs + self.bias[:, None]

    @cached_property
    def margins(self) -> Floats:
        return self.signs * self.predictions

    @cached_property
    def weighted_traces(self) -> Floats:
        """Each active kernel's part of the learned kernel's trace."""
        return self.factors * self.tiles.diagonals[self.active].sum(axis=1)
