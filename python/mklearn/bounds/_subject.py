"""The model and the rows that the training-row bounds are about.

Sums over its true kernels go by factors or small tiles, so that no Gram matrix is ever whole.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklcore.linalg import inner_products
from mklearn.banks.bank import ROUNDING
from mklearn.banks.build import build_bank
from mklearn.banks.low_rank import RESIDUAL, factor_kernel, factor_source, rank_limit
from mklearn.common.arrays import Floats, Indices
from mklearn.common.memory import Budget
from mklearn.inputs.codings import ClassCoding
from mklearn.inputs.matrices import StackSchema
from mklearn.inputs.table import Rows
from mklearn.kernels import Kernel
from mklearn.kernels.base import Storage
from mklearn.kernels.evaluation import KernelSet, diagonal_of
from mklearn.kernels.normalization import Normalization
from mklearn.kernels.supplied import stack_as_kernels
from mklearn.model.details import MarginDetails
from mklearn.model.expansion import Expansion
from mklearn.model.fitted import FittedModel

LARGEST_SIDE = 256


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

    def expand(
        self, chosen: Indices, factors: Floats, coef: Floats, support: Indices
    ) -> tuple[Floats, Floats]:
        """Evaluate the functions factors[k] * coef[k] @ K_chosen[k](support, ·) on all the rows.

        Return their sum, (n_outputs, n_rows); and their squared norms, rounded up, (k, n_outputs).
        """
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
        return outputs, np.maximum(norms, 0.0)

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
        """Return part of the kernels' weighted sum, for `rows` that fill at most one slice."""
        chosen = np.flatnonzero(weights).tolist()
        kernels, kept = self._set.subset(chosen), weights[chosen].tolist()
        left, parts = self.X[rows], self.slices(len(columns))
        return np.hstack([kernels.weighted_sum(kept, left, self.X[columns[own]]) for own in parts])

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


class Subject:
    """A classifier on its training rows, with the `delta` and the `inputs` that the user gave.

    It is sum_j weights[j] * scales[j] * coef[k] @ kernels[j](X[support], ·) + bias, where j is the
    k-th kernel that has weight, and the scales are those of `normalization`.
    """

    X: Rows
    asked: Sequence[Kernel]  # as the user gave them
    kernels: Sequence[Kernel]  # with their columns and widths settled

    def __init__(
        self,
        model: FittedModel,
        rows: Any,
        codes: Indices,
        delta: float,
        inputs: str | None,
        memory_limit: float | None,
    ) -> None:
        assert model.record is not None
        assert isinstance(model.function, Expansion)
        assert isinstance(model.coding, ClassCoding)
        self.record, self.details = model.record, model.details
        self.delta, self.inputs, self.memory_limit = delta, inputs, memory_limit
        self.room = Budget.within(memory_limit).limit  # the bytes that an entry may use
        self.classes, self.has_other_labels = model.coding.classes.tolist(), (codes < 0).any()
        self.signs, self.n_rows = model.coding.signs(codes), len(codes)  # (n_outputs, n_rows)
        # The largest output is the right one whenever each is right against the rest.
        self.each_delta = delta / len(self.signs)
        # Entries are computed later, when the user may have written to X or to the model.
        names = ("weights", "support", "coef", "intercept")
        copies = {name: getattr(model.function, name).copy() for name in names}
        self.function = function = replace(model.function, **copies)
        if isinstance(model.schema, StackSchema):
            self.kernels, self.X = stack_as_kernels(rows)
            self.asked = self.kernels
        else:
            self.asked, self.kernels = self.record.asked, self.record.kernels
            self.X = model.schema.stored_as_in_fit(rows).copy()
        self.normalization, self.support = function.normalization, function.support
        self.active: Indices = np.flatnonzero(function.weights)
        self.factors = self.normalization.scaled(function.weights)[self.active]  # on `coef`
        self.coef = np.broadcast_to(function.coef, (len(self.active), *function.coef.shape[-2:]))
        # LPBoost has no intercept, and aims at a margin of its own.
        boosted = model.details if isinstance(model.details, MarginDetails) else None
        self.has_bias, self.margin = not boosted, boosted.margin if boosted else 1.0
        self.bias = function.intercept * self.has_bias

    @cached_property
    def indefinite(self) -> Sequence[int]:
        """The kernels that are not semidefinite. Of large ready ones, a fit tests only some."""
        ready = [j for j, kernel in enumerate(self.kernels) if kernel.storage is Storage.MATRIX]
        if self.record.indefinite or not ready:
            return self.record.indefinite
        kernels, ones = [self.kernels[j] for j in ready], np.ones(self.n_rows)
        bank = build_bank(kernels, self.X, ones, Normalization(), self.memory_limit)
        return [ready[k] for k in bank.indefinite]

    @cached_property
    def tiles(self) -> TrueKernels:
        return TrueKernels(self.kernels, self.X, self.normalization, self.room)

    @cached_property
    def _expansion(self) -> tuple[Floats, Floats]:
        return self.tiles.expand(self.active, self.factors, self.coef, self.support)

    @property
    def squared_norms(self) -> Floats:
        """Of the active kernels' functions, before normalisation: (n_active, n_outputs)."""
        return self._expansion[1]

    @cached_property
    def predictions(self) -> Floats:
        return self._expansion[0] + self.bias[:, None]

    @cached_property
    def margins(self) -> Floats:
        return self.signs * self.predictions

    @cached_property
    def weighted_traces(self) -> Floats:
        """Each active kernel's part of the learned kernel's trace."""
        return self.factors * self.tiles.diagonals[self.active].sum(axis=1)
