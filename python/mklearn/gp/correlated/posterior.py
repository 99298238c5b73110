"""The variance of each target's function at new rows, under the multi-trait model.

With k and z for a new cell, it is k(x, x) − kᵀPk − 2 z·b(k) + zᵀCz. Here b(k) are the fixed effects
that k would have as targets, and C is the effects' covariance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats, Mask, spans
from mklearn.common.memory import require_memory
from mklearn.gp.correlated.covariance import CellCovariance, Cells, count_bytes
from mklearn.gp.posterior import BATCH_ENTRIES, NO_DIAGONAL, variances_of_missing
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
        self, function: Expansion, rows: Any, terms: Floats, memory_limit: float | None
    ) -> Floats:
        """Return the function's variances, of shape (n_rows, n_targets)."""
        covariance, (n_targets, _) = self._covariance(function), self.is_known.shape
        design = np.column_stack([np.ones(len(terms)), terms]) @ self.from_terms.T
        design = np.einsum("ab,iq->iabq", np.eye(n_targets), design).reshape(
            len(terms), n_targets, -1
        )
        result = np.square(design @ covariance.effects_root.T).sum(axis=2)
        entries = min(BATCH_ENTRIES, (memory_limit or np.inf) / 64)
        for batch in spans(len(terms), max(int(entries // self.is_known.size // n_targets), 1)):
            part = rows[batch] if isinstance(function, RowExpansion) else [K[batch] for K in rows]
            if not (grams := function.grams(part)):
                break
            vectors = np.einsum("jab,jik->iabk", self.matrices[:-1], grams) * self.roots
            solved, effects = covariance.solve(vectors.reshape(-1, *self.is_known.shape))
            result[batch] += np.einsum(
                "jaa,ji->ia", self.matrices[:-1], self._diagonals(function, part)
            )
            result[batch] -= (vectors * solved.reshape(vectors.shape)).sum(axis=(2, 3))
            result[batch] -= 2 * (design[batch] * effects.reshape(design[batch].shape)).sum(axis=2)
        result = np.maximum(result, 0.0) * self.scales**2
        if isinstance(function, RowExpansion):
            result += variances_of_missing(function, rows, memory_limit)
        return result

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
            cells = Cells(
                np.zeros(self.is_known.shape), self.is_known, self.design * self.roots, grams
            )
            self._kept.append(cells.under(self.matrices))
        return self._kept[0]

    def _diagonals(self, function: Expansion, rows: Any) -> Floats:
        """Return each weighted kernel's k(x, x), with an axis of rows."""
        if isinstance(function, RowExpansion):
            kernel = function.kernel
            return np.array(
                [w * kernel.terms.diagonal(j, rows) for j, w in enumerate(kernel.weights)]
            )
        if self.diagonals is None:
            raise ValueError(NO_DIAGONAL)
        return self.diagonals[:, None]
