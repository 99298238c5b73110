"""Screening very many kernels by coarse factors, so that few need exact ones.

A sketch leaves out more of its kernel and is held in single precision, which makes it a quarter of
the size. It only ever bounds a price from above: whatever enters a model is computed exactly.
"""

import numpy as np

from mklcore.rows import RowSource
from mklearn.banks.low_rank import Factoring, Grade, rank_limit
from mklearn.banks.stores import Block, Diagonals, OnDemand, PriceBounds
from mklearn.common.arrays import Floats, Indices
from mklearn.common.memory import Budget

# Exact factors have about twice the rank of these.
COARSE = Grade(tolerance=1e-6, dtype=np.float32, rank_share=0.5)
SINGLE_ROUNDING = float(np.finfo(np.float32).eps)
SINGLE_RANGE = 1e40  # Roots of a diagonal within this factor of 1 are safe in single precision.
LEAST_KERNELS = 256  # With fewer, most would be needed exactly anyway.
LEAST_BYTES = 2**26  # Exact factors smaller than this are priced as quickly.
N_SAMPLED = 24


def is_worth_sketching(factoring: Factoring, candidates: list[int], room: float) -> bool:
    """Say, from a sample, whether exact factors of `candidates` pass LEAST_BYTES or `room`."""
    n_rows, least = len(factoring.X), min(LEAST_BYTES, room)
    max_rank = min(rank_limit(n_rows), int(least / (8 * n_rows)))
    if len(candidates) < LEAST_KERNELS or max_rank < 1:
        return False
    sample = np.random.RandomState(0).choice(candidates, N_SAMPLED).tolist()
    sampled_bytes = sum(factoring.slab([j], max_rank).factors.nbytes for j in sample)
    return sampled_bytes * len(candidates) / N_SAMPLED > least


def sketch_kernels(
    factoring: Factoring, candidates: list[int], budget: Budget, share: float
) -> Block:
    """Return a block of coarse factors, for the candidates that are within float32's range."""
    table, row_of = factoring.diagonals
    largest = table.max(axis=1)
    is_safe = ((largest > 1 / SINGLE_RANGE) & (largest < SINGLE_RANGE))[row_of]
    return factoring.store([j for j in candidates if is_safe[j]], budget, share, COARSE)


class Sketched:
    """A store that bounds prices from coarse `sketches`, and does all other work through `exact`.

    `roots` may still hold the diagonals here, but must hold their square roots before any call.
    """

    def __init__(self, sketches: Block, exact: OnDemand, roots: Diagonals) -> None:
        self._sketches, self._exact, self._roots = sketches, exact, roots
        self._residuals = np.asarray(sketches.residuals)

    def estimate(self, coef: Floats, kernels: Indices) -> PriceBounds:
        is_exact, prices = self._exact.held.holds(kernels), np.empty(len(kernels))
        prices[is_exact] = self._exact.held.price(coef, kernels[is_exact])
        others = kernels[~is_exact]
        magnitudes = self._roots.against(np.abs(coef), self._sketches.kernels[others])
        magnitudes = np.square(magnitudes).sum(axis=1)
        norms = np.sqrt(self._sketches.store.price(coef, others)) + SINGLE_ROUNDING * np.sqrt(
            magnitudes
        )
        prices[~is_exact] = norms**2 + self._residuals[others] * magnitudes
        return PriceBounds(prices, is_exact)

    def price(self, coef: Floats, kernels: Indices) -> Floats:
        return self._exact.price(coef, kernels)

    def apply(self, coef: Floats, kernels: Indices, outputs: Indices, rows: Indices) -> Floats:
        return self._exact.apply(coef, kernels, outputs, rows)

    def rows(self, kernels: Indices, weights: Floats) -> list[RowSource]:
        return self._exact.rows(kernels, weights)
