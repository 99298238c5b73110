"""The variance of each target's function at new rows, under the multi-trait model.

With k and z for a new cell, it is k(x, x) − kᵀPk − 2 z·b(k) + zᵀCz. Here b(k) are the fixed effects
that k would have as targets, and C is the effects' covariance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats, Mask
from mklearn.common.memory import require_memory
from mklearn.gp.correlated.covariance import CellCovariance, Cells, count_bytes
from mklearn.gp.posterior import NO_DIAGONAL, in_batches
from mklearn.model.expansion import Expansion, RowExpansion


@dataclass(frozen=True)
class CorrelatedPosterior:
    """What predictive variances need, beyond the model's `Expansion`."""

    # For standardised targets: the factor on each of the function's weighted kernels, and then R.
    matrices: Floats
    is_known: Mask
    roots: Floats  # of the rows' precisions
    design: Floats
    from_terms: Floats  # [1, a row's covariate terms] to its column of the design
    scales: Floats  # of the targets
    # For ready matrices, times their weights: those on the training rows, and their k(x, x).
    grams: Floats | None
    diagonals: Floats | None

    def variances_at(
        self, function: Expansion, rows: Any, design: Floats, memory_limit: float | None
    ) -> Floats:
        """Return the function's variances, of shape (n_rows, n_targets)."""
        covariance, factors = self._covariance(function), self.matrices[:-1]
        n_targets, n_cells = len(self.is_known), self.is_known.size
        # Each target has effects of its own.
        design = np.kron(np.eye(n_targets), design[:, None]).astype(float)
        result = np.square(design @ covariance.effects_root.T).sum(axis=2)
        for batch, part in in_batches(function, rows, 2 * n_targets * n_cells, memory_limit):
            if not (grams := function.grams(part)):
                break
            vectors = np.einsum("jab,jik->iabk", factors, grams) * self.roots
            solved, effects = covariance.solve(vectors.reshape(-1, *self.is_known.shape))
            result[batch] += np.einsum("jaa,ji->ia", factors, self._diagonals(function, part))
            result[batch] -= (vectors * solved.reshape(vectors.shape)).sum(axis=(2, 3))
            result[batch] -= 2 * (design[batch] * effects.reshape(design[batch].shape)).sum(axis=2)
        return np.maximum(result, 0.0) * self.scales**2

    @cached_property
    def _kept(self) -> list[CellCovariance]:
        """A cache for the covariance, which no saved model holds."""
        return []

    def _covariance(self, function: Expansion) -> CellCovariance:
        if not self._kept:
            n_bytes = count_bytes(self.is_known, len(self.matrices) - 1, len(self.design))
            require_memory(n_bytes / 2, "return_std", "Fit on fewer rows.")
            grams: Any = self.grams
            if isinstance(function, RowExpansion):
                grams = function.grams(function.support_rows)
            grams = [K * self.roots * self.roots[:, None] for K in grams]
            y = np.zeros(self.is_known.shape)
            cells = Cells(y, self.is_known, self.design * self.roots, grams)
            self._kept.append(cells.under(self.matrices))
        return self._kept[0]

    def _diagonals(self, function: Expansion, rows: Any) -> Floats:
        """Return each weighted kernel's k(x, x), with an axis of rows."""
        if isinstance(function, RowExpansion):
            terms, weights = function.kernel.terms, function.kernel.weights
            return np.array([weight * terms.diagonal(j, rows) for j, weight in enumerate(weights)])
        if self.diagonals is None:
            raise ValueError(NO_DIAGONAL)
        return self.diagonals[:, None]
