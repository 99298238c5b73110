"""Conditioning by conjugate gradients, for kernels that can multiply a vector but not be stored.

V, P and the design Z are as in `mklearn.gp.covariance`, with each row times the root of its
precision. Vectors are the rows of a matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.common.linalg import ConjugateGradients, dots
from mklearn.gp.posterior import in_batches
from mklearn.model.expansion import Expansion, RowExpansion

RESIDUAL, MOST_STEPS = 1e-5, 2000  # of a vector's length


def solve_beside(
    times: Callable[[Floats], Floats], design: Floats, vectors: Floats, start: Floats | None = None
) -> Floats:
    """Return P v for each vector, where `times` multiplies by V, and the design is orthonormal.

    Working beside the design also takes out the one large eigenvalue of uncentred columns.
    """

    def beside(values: Floats) -> Floats:
        return values - values @ design.T @ design

    goal = beside(vectors)
    # A vector within the design leaves only rounding.
    allowed = RESIDUAL**2 * dots(goal, goal) + 1e-24 * dots(vectors, vectors)
    residual = goal if start is None else goal - beside(times(start))
    start = np.zeros(goal.shape) if start is None else start
    search = ConjugateGradients(lambda values: beside(times(values)), start, residual)
    for _ in range(MOST_STEPS):
        if (dots(search.residual, search.residual) <= allowed).all():
            return search.x
        search.step(search.residual)
    raise ValueError(
        f"Conjugate gradients did not converge in {MOST_STEPS} steps, as when y has almost no "
        "noise. Raise memory_limit or use fewer rows, so that the fit can be exact."
    )


@dataclass(frozen=True)
class IterativePosterior:
    """What predictive variances need, beyond the model's `Expansion`. Each row costs a solve."""

    roots: Floats  # of the rows' precisions
    design: Floats  # orthonormal
    from_terms: Floats  # [1, a row's covariate terms] to the design's coordinates
    weights: Floats  # of the kernels, on the latent scale
    noise: float
    # The best linear unbiased estimator, from targets to effects in the design's coordinates; and
    # a root of those effects' covariance, there and for the standardised covariates.
    estimator: Floats
    own_root: Floats
    effects_root: Floats
    spreads: Floats  # for each output: turns a latent variance into the output's units

    def variances_at(
        self, function: Expansion, rows: Any, design: Floats, memory_limit: float | None
    ) -> Floats:
        """Return k(x, x) − kᵀPk − 2 z·b(k) + zᵀCz, in the shape (n_rows, n_outputs)."""
        assert isinstance(function, RowExpansion)
        latent, support = function.with_weights(self.weights, function.coef), function.support_rows

        def times(vectors: Floats) -> Floats:
            images = replace(latent, coef=vectors * self.roots).evaluate(support, memory_limit)
            return images.T * self.roots + self.noise * vectors

        result = np.square(design @ self.own_root.T).sum(axis=1)
        batches = in_batches(function, rows, 4 * len(support), memory_limit)
        for batch, part in batches if self.weights.any() else ():
            across = latent.gram(part) * self.roots
            result[batch] += latent.kernel.terms.weighted_diagonal(latent.kernel.weights, part)
            result[batch] -= (across * solve_beside(times, self.design, across)).sum(axis=1)
            result[batch] -= 2 * (across @ self.estimator.T * design[batch]).sum(axis=1)
        return np.outer(np.maximum(result, 0.0), self.spreads)
