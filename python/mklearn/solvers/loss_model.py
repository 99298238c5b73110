"""Newton's subproblem: the exact penalty plus a quadratic model of the loss, over norms >= 0.

The loss is Φ(a), the least loss of functions whose norms are a.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from mklcore.central_path import CentralPath
from mklcore.linalg import cholesky, inner_products, solve_triangular
from mklearn.common.arrays import Floats, Indices
from mklearn.penalties import Curvature
from mklearn.solvers.problem import Iterate, Problem
from mklearn.tasks.faces import narrowed

# With a hard margin, Φ is infinitely curved across the edge of the norms that can reach it.
MOST_CURVATURE = 1e6
LEAST_FREE = 400  # coefficients, for a Hessian to serve again
MOST_MOVED = 0.5  # of the weights, by then

MAX_STEPS = 60
ROUGHNESS, FINEST = 0.05, 1e-13  # the accuracy as a share of the squared gap, and at best
SMALL_SYSTEM = 200  # Up to this order, a plain Cholesky factor is cheap and the more accurate.

Solve = Callable[[Floats], Floats]


class LossModel(NamedTuple):
    """At `norms` on `kernels`, Φ has the gradient -slopes and the Hessian factor @ factor.T."""

    kernels: Indices
    norms: Floats
    slopes: Floats
    factor: Floats

    def slopes_at(self, norms: Floats) -> Floats:
        return self.slopes - np.einsum("jk,k->j", self.factor, self._projected_step(norms))

    def change(self, norms: Floats) -> float:
        """Return the predicted change in Φ from `self.norms` to `norms`."""
        linear = (self.slopes * (norms - self.norms)).sum()
        return float(np.square(self._projected_step(norms)).sum() / 2 - linear)

    def minimize(self, penalty: Any, damping: Floats, gap: float) -> Floats:
        """Minimise Ω(a)² / 2 + change(a) + sum(damping * (a - norms)²) / 2, with exact zeros.

        This is Mehrotra's predictor-corrector method. Its iterates stay strictly positive, so it
        needs the penalty's derivatives only where they exist. While the fit's `gap` is large, a
        rough minimum serves as well.
        """
        unit = self.slopes.max()
        slopes, factor = self.slopes / unit, np.ascontiguousarray(self.factor)
        path, system = CentralPath(self.norms / unit, slopes, factor, damping), _System(factor)
        norms, slack, prices = path.norms, path.slack, slopes**2  # `path` updates the first two.
        accuracy = max(ROUGHNESS * min(gap, 0.1) ** 2, FINEST)
        for _ in range(MAX_STEPS):
            curvature = Curvature(*penalty.curvature(norms.copy(), prices, self.kernels))
            if path.arrives(np.ascontiguousarray(curvature.gradient, dtype=np.float64), accuracy):
                break
            solve = system.factorize(curvature, curvature.diagonal + damping + slack / norms)
            if solve is None or not path.advance(solve):
                break
        # Round to zero each norm that would be negative without the barrier, to first order.
        stiffness = curvature.diagonal + damping + system.diagonal
        stiffness += np.einsum("k,kj->j", curvature.coefficients, curvature.vectors**2)
        return np.where(slack > norms * stiffness, 0.0, norms * unit)

    def _projected_step(self, norms: Floats) -> Floats:
        return np.einsum("j,jk->k", norms - self.norms, self.factor)


class _System:
    """Linear systems in factor @ factor.T, plus a diagonal, plus the penalty's rank-one terms."""

    def __init__(self, factor: Floats) -> None:
        self._factor = factor
        self.diagonal = np.square(factor).sum(axis=1)
        direct = len(factor) <= max(SMALL_SYSTEM, 1.5 * factor.shape[1])
        self._matrix = inner_products(factor, factor) if direct else None

    def factorize(self, curvature: Curvature, diagonal: Floats) -> Solve | None:
        if self._matrix is None:
            return self._by_woodbury(curvature, diagonal)
        vectors = np.ascontiguousarray(curvature.vectors.T)
        matrix = inner_products(vectors * curvature.coefficients, vectors)
        matrix += self._matrix
        entries = matrix.reshape(-1)[:: len(matrix) + 1]
        entries += diagonal + 1e-13 * entries
        if not cholesky(matrix):
            return None
        return lambda right: lapack.dpotrs(matrix.T, right, lower=True)[0]

    def _by_woodbury(self, curvature: Curvature, diagonal: Floats) -> Solve | None:
        root = 1 / np.sqrt(diagonal)
        own = curvature.vectors * np.sqrt(np.abs(curvature.coefficients))[:, None]
        vectors = np.ascontiguousarray(np.vstack([own, self._factor.T]) * root)
        signs = np.ones(len(vectors))
        signs[: len(own)] = np.where(curvature.coefficients < 0, -1.0, 1.0)
        if len(vectors) == 0:
            return lambda right: right / diagonal
        lu, pivots, singular = lapack.dgetrf(inner_products(vectors, vectors) + np.diag(signs))
        if singular:
            return None

        def solve(right: Floats) -> Floats:
            small = lapack.dgetrs(lu, pivots, np.einsum("kj,j->k", vectors, root * right))[0]
            return root * (root * right - np.einsum("k,kj->j", small, vectors))

        return solve


class LossModels:
    """Builds the `LossModel`s of one search, reusing a costly Hessian while weights move little."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        # The kept model, the weights that it was made at, and the share by which they may move.
        self._kept: tuple[LossModel, Floats, float] | None = None

    def around(self, iterate: Iterate, kernels: Indices) -> LossModel:
        """Model Φ around an iterate, along increasing `kernels`, whose prices must be positive.

        The task gives the Hessian H of its optimal value in the weights η. With z = sqrt(prices)
        and B @ B.T = H / outer(z, z), the change of variables a = η z makes the Hessian of Φ
        B @ inv(I - B.T @ diag(η) @ B) @ B.T.
        """
        weights, slopes = iterate.weights[kernels], np.sqrt(iterate.prices[kernels])
        if (factor := self._reusable_factor(iterate, kernels)) is not None:
            return LossModel(kernels, weights * slopes, slopes, factor)
        whole = self._problem.curvature(iterate, kernels)
        factor = narrowed(whole / slopes[:, None])
        weighted = np.ascontiguousarray(factor.T * np.sqrt(weights))
        flexibility = -inner_products(weighted, weighted)
        flexibility.flat[:: len(flexibility) + 1] += 1 + 1 / MOST_CURVATURE
        if cholesky(flexibility):  # It fails only on indefinite kernels, or where rounding rules.
            solve_triangular(flexibility, factor, True)
        # The fewer coefficients are at a bound, the more of a round's work is the Hessian, and the
        # slower it changes. A strictly concave task has it nearly free, from its solve.
        model, self._kept = LossModel(kernels, weights * slopes, slopes, factor), None
        if whole.shape[1] >= LEAST_FREE and not self._problem.task.is_strictly_concave:
            free_share = min(whole.shape[1] / max(np.count_nonzero(iterate.fit.coef), 1), 1.0)
            self._kept = model, iterate.weights, MOST_MOVED * free_share**2
        return model

    def forget(self) -> None:
        self._kept = None

    def _reusable_factor(self, iterate: Iterate, kernels: Indices) -> Floats | None:
        if self._kept is None:
            return None
        model, weights, most_moved = self._kept
        moved = (np.abs(iterate.weights - weights) * iterate.prices).sum() / iterate.squared_norm
        if not (moved <= most_moved and np.isin(kernels, model.kernels).all()):
            return None
        return model.factor[np.searchsorted(model.kernels, kernels)]
