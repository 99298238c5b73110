"""Preconditioners for B = I + P Rᵀ K R P, the matrix of `System`. Costs are in nanoseconds."""

import numpy as np

from mklcore.linalg import cholesky, inner_products, matrix_product, solve_triangular
from mklcore.rows import RowCache
from mklearn.common.arrays import Floats
from mklearn.common.linalg import solve_with_factor
from mklearn.common.tiling import spans
from mklearn.tasks.conjugate import FACTOR_COST, partial_factor
from mklearn.tasks.faces import narrowed
from mklearn.tasks.smooth.effects import Profiled

FILL_COST = 15.0  # for an entry of a matrix
BATCH_ENTRIES = 2**16  # of B at a time, which stay in the cache
LEAST_PRIOR = 1e-11  # on a fixed effect, as a share of the curvature


class Exact:
    """The Cholesky factor of B, for outputs that are not coupled. It overwrites the kernel."""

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
