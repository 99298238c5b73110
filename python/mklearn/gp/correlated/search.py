"""REML for the covariance matrices of several targets, by Newton's method on their factors."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from mklcore.linalg import inner_products
from mklearn.common.arrays import Floats
from mklearn.gp.correlated.covariance import Cells
from mklearn.gp.covariance import NotDefinite
from mklearn.gp.reml import DAMPING_FACTOR, LEAST_DAMPING, STALL_ADVICE


class Quadratic(NamedTuple):
    """A model of L in the steps Δ, which take each matrix to F Fᵀ for F = Q (√Λ + Δ).

    Q Λ Qᵀ is the matrix now, from its largest eigenvalue on, and Δ is lower triangular. That is a
    Cholesky factor with the best pivots, so a matrix can lose rank, as the optimum's often has.
    """

    vectors: Floats  # Q
    roots: Floats  # √Λ
    gradient: Floats
    hessian: Floats

    def step(self, damping: float) -> tuple[Floats, float]:
        """Return the matrices after a damped step, and the decrease that the model predicts."""
        units = (self.hessian.diagonal() + 1e-300) ** -0.5
        scaled = self.hessian * units * units[:, None] + damping * np.eye(len(units))
        step = -units * np.linalg.solve(scaled, units * self.gradient)
        factors, size = self.roots[:, None] * np.eye(self.roots.shape[1]), self.roots.shape[1]
        factors[(slice(None), *np.tril_indices(size))] += step.reshape(len(factors), -1)
        factors = self.vectors @ factors
        fall = -self.gradient @ step - step @ self.hessian @ step / 2
        return factors @ factors.swapaxes(1, 2), max(float(fall), 0.0)


class CorrelatedReml:
    """A `Search` for each kernel's covariance among the targets, and then the noise's.

    `sizes` are the kernels' variances among the rows, which must not be 0.
    """

    max_iter, patience, stall_advice = 200, 20, STALL_ADVICE

    def __init__(self, cells: Cells, sizes: Floats) -> None:
        counts = np.sqrt(cells.is_known.sum(axis=1, keepdims=True))
        total = 0.9 * inner_products(cells.y / counts, cells.y / counts) + 0.1 * np.eye(len(counts))
        self.cells, self._damping, self._fall = cells, LEAST_DAMPING, np.inf
        self.matrices = np.multiply.outer(np.append(1 / sizes / len(sizes), 1.0), total / 2)
        self.covariance = cells.under(self.matrices)
        self._quadratic: Quadratic | None = None

    @property
    def width(self) -> float:
        return self.covariance.value

    def settle(self, tol: float) -> bool:
        self._quadratic = self._quadratic or self._differentiate()
        self._fall = self._quadratic.step(LEAST_DAMPING)[1]
        return self._fall <= tol

    def advance(self, idle: int) -> bool:
        assert self._quadratic
        matrices, expected = self._quadratic.step(self._damping)
        with suppress(NotDefinite):
            covariance = self.cells.under(matrices)
            if (fall := self.width - covariance.value) > 0:
                self.matrices, self.covariance, self._quadratic = matrices, covariance, None
                if fall > expected / 4:
                    self._damping = max(self._damping / DAMPING_FACTOR, LEAST_DAMPING)
                    return True
        self._damping = max(self._damping * DAMPING_FACTOR, 0.01)
        return True

    def summary(self) -> dict[str, Any]:
        n_kernels = len(self.cells.grams)
        return {"objective": self.width, "stationarity": self._fall, "active_kernels": n_kernels}

    def images(self) -> tuple[Floats, Floats]:
        """Return β K_j for each kernel and then β itself; and the fixed effects."""
        (coef,), (effects,) = self.covariance.solve(self.cells.y[None])
        images = np.array([*(inner_products(coef, K) for K in self.cells.grams), coef])
        return images, effects.reshape(len(coef), -1)

    def information(self, changes: Floats, images: Floats) -> Floats:
        """Return the average information along some `changes`, of shape (D + 1, count, T, T)."""
        vectors = (changes @ images[:, None]).reshape(-1, *images.shape[1:])
        solved = self.covariance.solve(vectors)[0].reshape(len(vectors), -1)
        information = inner_products(vectors.reshape(len(vectors), -1), solved)
        return (information + information.T) / 4

    def _differentiate(self) -> Quadratic:
        values, vectors = np.linalg.eigh(self.matrices)
        roots, vectors = np.sqrt(values[:, ::-1].clip(min=1e-20)), vectors[..., ::-1]
        images, (rows, columns) = self.images()[0], np.tril_indices(roots.shape[1])
        slopes = (self.covariance.traces() - images @ images[-1].T) / 2
        halves = np.einsum(
            "jap,jbp,jp->jpab", vectors[..., rows], vectors[..., columns], roots[:, columns]
        )
        changes = halves + halves.swapaxes(2, 3)
        # The factors' own curvature. Only its convex part counts: it holds an eigenvalue at 0.
        values, directions = np.linalg.eigh(vectors.swapaxes(1, 2) @ slopes @ vectors)
        bends = 2 * directions * values.clip(min=0)[:, None] @ directions.swapaxes(1, 2)
        bends = bends[:, rows[:, None], rows] * (columns[:, None] == columns)
        hessian = self.information(changes, images) + block_diag(*bends)
        gradient = np.einsum("jpab,jab->jp", changes, slopes).ravel()
        return Quadratic(vectors, roots, gradient, hessian)
