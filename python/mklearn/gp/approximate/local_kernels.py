"""The kernels of the local experts: the covariance of what the Nyström part leaves."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mklcore.linalg import matrix_product
from mklcore.nearby import nearby_sum
from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.digest import row_hashes
from mklearn.inputs.table import Rows, take_columns, widen
from mklearn.kernels.learned import KernelSum
from mklearn.kernels.masked import unmasked
from mklearn.kernels.metric import LearnedMetric

SHAPES = ("Matern", "Exponential")
SLOPES = np.array([0.25, 1.0])  # how fast each shape falls with the squared distance, roughly
LEAST_CORRELATION = 1e-300
N_LANDMARKS, N_COORDINATES = 64, 32

Prepared: TypeAlias = Any  # rows, as the same kernel's `prepare` returned them


@dataclass(frozen=True)
class LocalMetric:
    """A Matérn and an exponential kernel, each with its own scales on some features."""

    base: LearnedMetric
    kept: Indices  # among its features
    scales: Floats  # (2, n_kept)
    weights: Floats

    def prepare(self, X: Rows) -> Floats:
        """Return rows in the form that the other methods take, and that the experts hold."""
        return np.take(self.base.features(take_columns(X, self.base.columns)), self.kept, axis=1)

    def coordinates(self, rows: Prepared) -> Floats:
        """Return points that are near if the rows are correlated."""
        return rows * np.sqrt((self.weights * SLOPES) @ self.scales**2 / self.weights.sum())

    def gram(self, rows: Prepared) -> Floats:
        """Return the covariance, of which only the upper triangle counts."""
        return nearby_sum(rows, rows, self.scales, self.weights, True)

    def between(self, rows: Prepared, held: Prepared) -> Floats:
        return nearby_sum(rows, held, self.scales, self.weights)

    def each_between(self, rows: Prepared, held: Prepared) -> list[Floats]:
        return [nearby_sum(rows, held, self.scales, alone) for alone in np.diag(self.weights)]

    def diagonal(self, rows: Prepared) -> Floats:
        return np.full(len(rows), self.weights.sum())

    def kernels(self) -> list[LearnedMetric]:
        """Return the two as kernels on raw rows."""
        base, n_own, kernels = self.base, len(self.base.stretch), []
        for shape, scales in zip(SHAPES, self.scales, strict=True):
            factors = np.zeros(
                n_own if base.projection is None else n_own + base.projection.shape[1]
            )
            factors[self.kept] = scales
            changes: dict[str, Any] = {"stretch": base.stretch * factors[:n_own], "gamma": 1.0}
            if base.projection is not None:
                changes["projection"] = base.projection * factors[n_own:]
            name = f"{shape} nearby on {base.view}"
            kernels.append(base.with_changes(shape=shape, name=name, **changes))
        return kernels


@dataclass(frozen=True)
class LocalSum:
    """The given kernels' sum, for the experts. It has the methods of `LocalMetric`.

    Its coordinates are the classical scaling of −log(correlation) to a few landmark rows. For a
    Gaussian kernel that is a squared distance, and so they are the columns themselves, rotated.
    """

    kernel: KernelSum
    guide: KernelSum  # those of its kernels that place the rows
    landmarks: Rows
    embedding: Floats  # (n_landmarks, n_coordinates)

    @classmethod
    def of(cls, kernel: KernelSum, rows: Rows) -> "LocalSum":
        landmarks = rows[:N_LANDMARKS]
        bounded = [j for j, own in enumerate(kernel.kernels) if unmasked(own).has_unit_diagonal]
        guide = kernel.only(bounded) if bounded else kernel
        draft = cls(kernel, guide, landmarks, np.zeros(0))
        squares = draft._squared_distances(landmarks)
        squares -= squares.mean(axis=0)
        squares -= squares.mean(axis=1, keepdims=True)
        values, vectors = (own[..., -N_COORDINATES:] for own in np.linalg.eigh(-squares / 2))
        is_clear = values > 1e-9 * abs(values[-1])
        embedding = np.ascontiguousarray(vectors[:, is_clear] / np.sqrt(values[is_clear]))
        return cls(kernel, guide, draft.prepare(landmarks), embedding)

    def prepare(self, X: Rows) -> Rows:
        columns = np.array(self.kernel.columns_read(), np.intp)
        return widen(take_columns(X, columns), columns, X.shape[1])

    def coordinates(self, rows: Rows) -> Floats:
        # Rows that the landmarks cannot tell apart must still be split, or an expert has no limit.
        chance = 1e-6 * row_hashes(rows) / 2.0**64
        return np.column_stack(
            [matrix_product(self._squared_distances(rows), self.embedding), chance]
        )

    def gram(self, rows: Rows) -> Floats:
        return self.between(rows, rows)

    def between(self, rows: Rows, held: Rows) -> Floats:
        return self.kernel.terms.weighted_sum(self.kernel.weights, rows, held)

    def each_between(self, rows: Rows, held: Rows) -> list[Floats]:
        grams = dict(self.kernel.terms.grams(rows, held))
        return [weight * grams[j] for j, weight in enumerate(self.kernel.weights)]

    def diagonal(self, rows: Rows) -> Floats:
        return self.kernel.terms.weighted_diagonal(self.kernel.weights, rows)

    def _squared_distances(self, rows: Rows) -> Floats:
        terms, weights = self.guide.terms, self.guide.weights
        sizes = [terms.weighted_diagonal(weights, own) for own in (rows, self.landmarks)]
        values = terms.weighted_sum(weights, rows, self.landmarks)
        values /= np.sqrt(np.maximum(np.outer(*sizes), LEAST_CORRELATION))
        if all(unmasked(own).has_unit_diagonal for own in self.guide.kernels):
            return -np.log(np.maximum(values, LEAST_CORRELATION))
        return 2 - 2 * values


LocalKernel: TypeAlias = LocalMetric | LocalSum
