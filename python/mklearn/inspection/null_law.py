"""The law of a score statistic rᵀKr, if no view matters."""

import math
from functools import cached_property

import numpy as np
from scipy.stats import jarque_bera

from mklcore.linalg import inner_products
from mklearn.common.arrays import Floats, Indices, centred_within
from mklearn.inspection.quadratic_forms import N_LEADING, QuadraticForm
from mklearn.tasks.smooth.effects import Profiled, spread_out

CHECKED_BELOW = 0.2  # a p-value, from which skewed residuals could make it misleading
NOT_NORMAL = 0.05  # the p-value at which the residuals count as not normal, or as uneven
N_SHUFFLES, N_ORDERS = 500, 20  # Each pair of these is a draw.
PRECISE = 50  # draws that pass the statistic, after which no more are made
NOTHING_LEFT = 1e-9  # of a kernel, once the covariates are projected out


class Null:
    """The residuals r of the model without kernels, and their law if no view matters.

    The statistic is divided by rᵀr, which takes out the noise's unknown variance, and most of what
    the kernel's diagonal adds. So p is the chance that other residuals make K − qI's form positive.
    """

    def __init__(self, near: Profiled, strata: Indices | None) -> None:
        self._near, self._residuals = near, near.descent[0]
        self._strata = np.zeros(len(self._residuals), np.intp) if strata is None else strata
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (16, 1, len(self._strata)))
        self._variance = float(np.square(near.root(signs)).mean())  # of a typical residual

    def p_value(self, gram: Floats) -> float:
        """Return the p-value of a kernel, whose matrix is overwritten."""
        residuals = self._residuals
        if not residuals.any():
            return 1.0
        least = NOTHING_LEFT * abs(gram.trace()) * self._variance
        gram.flat[:: len(gram) + 1] -= residuals @ gram @ residuals / (residuals @ residuals)
        form = QuadraticForm.of(self._whitened(gram))
        if abs(form.values[0]) <= least:  # The kernel is that of the covariates, or of the noise.
            return 1.0
        if (p := form.tail()) >= CHECKED_BELOW or self._are_normal:
            return p
        return max(p, form.tail_among(self._on_shuffles(form.leading(N_LEADING), gram)))

    def _whitened(self, matrix: Floats) -> Floats:
        """Return Rᵀ M R, where the residuals are R z for standard z."""
        half = self._near.transposed_root(matrix[:, None])[:, 0]
        return self._near.transposed_root(np.ascontiguousarray(half.T)[:, None])[:, 0]

    def _on_shuffles(self, form: QuadraticForm, matrix: Floats) -> Floats:
        """Return the form's values on shuffled residuals, given its `matrix` before whitening.

        Skewed residuals show along the leading eigenvectors and on the diagonal. The rest is
        normal.
        """
        near, (block, squares, orders, noise) = self._near, self._shuffles
        # The combinations of the residuals that the eigenvectors are of the whitened ones.
        vectors = (near.root(form.vectors[:, None])[:, 0] @ matrix)[:, None]
        vectors = (vectors - spread_out(near.step(near.hessian_times(vectors)), near.design))[:, 0]
        vectors = np.array([centred_within(self._strata, own) for own in vectors])
        # Each gets the variance 1, so the shuffles change only the shape of its law.
        sizes = np.bincount(self._strata)
        spreads = np.bincount(self._strata, squares[0]) / np.maximum(sizes - 1, 1)
        lengths = np.sqrt(np.square(vectors) @ spreads[self._strata])[:, None]
        vectors /= np.where(lengths > 1e-6 * lengths.max(), lengths, np.inf)
        diagonal = matrix.diagonal() - 2 * matrix.mean(axis=1) - form.values @ np.square(vectors)
        diagonal = centred_within(self._strata, diagonal)
        rest = math.sqrt(
            max(form.variance - 2 * float(diagonal @ diagonal) * self._variance**2, 0.0)
        )
        draws, weights = form.mean + rest * noise, form.values.astype(np.float32)
        single, count = vectors.astype(np.float32), 0
        while count < N_ORDERS and np.count_nonzero(draws[:count] >= 0) < PRECISE:
            some, count = slice(count, 2 * count + 4), 2 * count + 4
            along = inner_products(
                single.take(orders[some], axis=1).reshape(-1, len(matrix)), block
            )
            draws[some] += (weights @ np.square(along).reshape(len(single), -1)).reshape(
                -1, N_SHUFFLES
            )
            draws[some] += inner_products(diagonal.astype(np.float32)[orders[some]], squares)
        return draws[:count].ravel()

    @cached_property
    def _are_normal(self) -> bool:
        return bool(jarque_bera(self._residuals).pvalue > NOT_NORMAL)

    @cached_property
    def _shuffles(self) -> tuple[Floats, Floats, Indices, Floats]:
        """Shuffles of the residuals, their squares, more orders of the rows, and normal noise.

        A draw is one of the first in one of those orders of the rows. All stay within the strata.
        """
        random, places = np.random.default_rng(0), np.argsort(self._strata, kind="stable")
        keys = self._strata + random.random((N_SHUFFLES + N_ORDERS, len(places)))
        orders = np.argsort(keys, axis=1).take(np.argsort(places), axis=1)
        scale = math.sqrt(self._variance / np.square(self._residuals).mean())
        block = (scale * self._residuals).astype(np.float32)[orders[N_ORDERS:]]
        noise = random.normal(size=(N_ORDERS, N_SHUFFLES))
        return block, np.square(block), orders[:N_ORDERS], noise
