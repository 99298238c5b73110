"""The linear system of a Newton step on one kernel: B = I + P Rᵀ K R P, with `Profiled`'s R and P.

No eigenvalue of B is under 1, and few are far above it unless C is large. So conjugate gradients
usually need a few products. Whenever they have spent what a preconditioner costs, they get a new
one, which serves the later steps too.
"""

import time

import numpy as np

from mklcore.linalg import (
    cholesky,
    inner_products,
    matrix_product,
    solve_triangular,
    symmetric_product,
)
from mklcore.rows import RowCache
from mklearn.common.arrays import Floats, spans
from mklearn.common.linalg import ConjugateGradients, dots, solve_with_factor
from mklearn.tasks.faces import (
    FACTOR_COST,
    HESSIAN_ACCURACY,
    HESSIAN_STEPS,
    has_time_for,
    narrowed,
    partial_factor,
    whiten_in_span,
)
from mklearn.tasks.smooth.effects import Profiled
from mklearn.tasks.smooth.loss import flattened

FILL_COST = 15.0  # nanoseconds, for an entry of a matrix
BATCH_ENTRIES = 2**16  # of B at a time, which stay in the cache
LEAST_PRIOR = 1e-11  # on a fixed effect, as a share of the curvature

MOST_STEPS, USUAL_HESSIAN_STEPS = 1000, 6
FIRST_RANK = 32
# Nanoseconds: for the calls of one iteration, for an entry of a vector, and for one of K.
STEP_COST, ENTRY_COST, READ_COST = 8e4, 15.0, 0.3


class Exact:
    """B's Cholesky factor, as a preconditioner for uncoupled outputs. It overwrites the kernel."""

    def __init__(self, matrix: Floats, near: Profiled) -> None:
        for side in (matrix, matrix.T):
            for part in spans(len(matrix), max(BATCH_ENTRIES // len(matrix), 8)):
                side[part] = near.transposed_root(np.ascontiguousarray(side[part])[:, None])[:, 0]
        matrix.flat[:: len(matrix) + 1] += 1.0
        self._factor, self.exists = matrix, cholesky(matrix)

    @staticmethod
    def cost(n_rows: int) -> float:
        return FACTOR_COST * n_rows**3 + FILL_COST * n_rows**2

    def solve(self, vectors: Floats) -> Floats:
        return solve_with_factor(self._factor, vectors[:, 0].copy())[:, None]

    def whiten(self, vectors: Floats) -> Floats:
        flat = vectors.reshape(-1, len(self._factor))
        solve_triangular(self._factor, flat, True)
        return narrowed(flat.reshape(len(vectors), -1))


class LowRank:
    """B's inverse for a partial factor of the kernel, by Woodbury's identity.

    That is ridge regression on the factor's rows, beside the fixed effects.
    """

    def __init__(self, kernel: RowCache, near: Profiled, n_coupled: int, rank: int) -> None:
        self._local, size = near.local, near.local.size + 1e-300
        features = partial_factor(kernel, np.arange(kernel.size), rank, kernel.size / size).factor
        self._features = np.vstack([near.design, features])
        self.is_complete = len(features) < rank or rank >= kernel.size
        priors = np.append(np.full(len(near.design), LEAST_PRIOR * size), np.ones(len(features)))
        self.exists = len(features) > 0
        if self.exists:
            self._factor = core = near.local.gram(self._features)
            # The lift keeps the result definite where rounding would not.
            core.flat[:: len(core) + 1] = core.diagonal() * (1 + 1e-13) + np.tile(priors, n_coupled)
            self.exists = cholesky(core)

    @staticmethod
    def cost(n_rows: int, n_coupled: int, rank: int) -> float:
        size = n_coupled * rank
        return FACTOR_COST * size**2 * (size + 3 * n_rows) + FILL_COST * (size + 10 * rank) * n_rows

    def solve(self, vectors: Floats) -> Floats:
        coef = self._local.root(vectors).reshape(-1, vectors.shape[-1])
        amounts = inner_products(coef, self._features).reshape(len(vectors), -1)
        amounts = solve_with_factor(self._factor, amounts).reshape(len(coef), -1)
        fitted = matrix_product(amounts, self._features).reshape(vectors.shape)
        return vectors - self._local.transposed_root(fitted)


class System:
    """Solves with B for one kernel. Vectors have the shape (count, n_coupled, n).

    Call `move_to` first, to set the loss's Hessian.
    """

    def __init__(self, kernel: RowCache, n_coupled: int) -> None:
        self._kernel, self._shape = kernel, (n_coupled, kernel.size)
        self._inverse: Exact | LowRank | None = None
        self._whole, self._room = None, kernel.room / 8  # in numbers
        self._entry_cost = kernel.product_cost(kernel.size) / kernel.size
        if self._entry_cost > READ_COST and 2 * kernel.size**2 <= self._room:
            self._whole, self._entry_cost = kernel.whole(), READ_COST
            self._room -= kernel.size**2
        self._spent, self._rank = 0.0, min(FIRST_RANK, kernel.size)

    def move_to(self, near: Profiled) -> None:
        self._near, self._is_fresh = near, False

    def times_kernel(self, coef: Floats) -> Floats:
        flat = flattened(coef)
        if self._whole is None:
            return self._kernel.dot(flat).reshape(coef.shape)
        if len(flat) == 1:
            return symmetric_product(self._whole, flat[0]).reshape(coef.shape)
        return inner_products(flat, self._whole).reshape(coef.shape)

    def times(self, vectors: Floats) -> Floats:
        return vectors + self._near.transposed_root(self.times_kernel(self._near.root(vectors)))

    def whiten(self, vectors: Floats) -> Floats:
        """Return F, where F Fᵀ is about V inv(B) Vᵀ for the rows V, of shape (n_outputs, n)."""
        self._spent = USUAL_HESSIAN_STEPS * self._step_cost(vectors)
        if self._renew_preconditioner() and isinstance(self._inverse, Exact):
            return self._inverse.whiten(vectors)
        blocks = vectors.reshape(-1, *self._shape)
        basis = self.solve(blocks, 0.0, np.inf, HESSIAN_ACCURACY, HESSIAN_STEPS)
        parts = (blocks, basis, self.times(basis))
        return whiten_in_span(*(own.reshape(len(vectors), -1) for own in parts))

    def solve(
        self, right: Floats, allowed: float, deadline: float, forcing: float, most: int = MOST_STEPS
    ) -> Floats:
        """Return u for B u = right, with a squared residual under `allowed` or `forcing` |u|²."""
        right = right.reshape(-1, *self._shape)
        allowed /= len(right)
        search = ConjugateGradients(self.times, np.zeros(right.shape), right)
        cost = self._step_cost(right)
        for _ in range(most):
            x, residual = search.x, search.residual
            if (dots(residual, residual) <= np.maximum(forcing * dots(x, x), allowed)).all():
                break
            if self._renew_preconditioner():
                search.restart()
            step = residual if self._inverse is None else self._inverse.solve(residual)
            if not (search.step(step) > 0).any():  # The kernel is indefinite.
                break
            self._spent += cost
            if time.perf_counter() > deadline:
                break
        return search.x

    def _step_cost(self, vectors: Floats) -> float:
        n_rows = self._kernel.size
        product = self._entry_cost * n_rows * (n_rows + vectors.size / 6)  # They share one pass.
        return STEP_COST + product + ENTRY_COST * vectors.size

    def _renew_preconditioner(self) -> bool:
        """Make a new preconditioner if one is due, and say whether that has happened."""
        (n_coupled, n_rows), inverse = self._shape, self._inverse
        if self._is_fresh and (not isinstance(inverse, LowRank) or inverse.is_complete):
            return False
        rank = min(self._rank * (1 + self._is_fresh), n_rows)
        size = n_coupled * (rank + len(self._near.design))
        cost = LowRank.cost(n_rows, n_coupled, rank)
        # A kernel that is not held whole may have low rank, and then a partial factor is exact.
        is_exact = n_coupled == 1 and n_rows**2 <= self._room
        is_exact &= Exact.cost(n_rows) <= (cost if self._whole is None else 8 * cost)
        cost = Exact.cost(n_rows) if is_exact else cost
        fits = is_exact or 2 * size * (size + n_rows) <= self._room
        if self._spent < cost or not fits or not has_time_for(cost):
            return False
        self._inverse = inverse = None  # Free the old one before the new one is built.
        self._is_fresh, self._spent, self._rank = True, 0.0, rank
        if not is_exact:
            inverse = LowRank(self._kernel, self._near, n_coupled, rank)
        elif self._whole is None:
            inverse = Exact(self._kernel.submatrix(np.arange(n_rows)), self._near)
        else:
            inverse = Exact(self._whole.copy(), self._near)
        self._inverse = inverse if inverse.exists else None
        return True
