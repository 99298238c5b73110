"""Screening very many kernels by coarse factors, so that few need exact ones.

A sketch leaves out more of its kernel and is held in single precision, which makes it a quarter of
the size. It only ever bounds a price from above: whatever enters a model is computed exactly.
"""

import numpy as np

from mklearn.banks.low_rank import FACTOR_SHARE, FINE, Grade, factor_slab, rank_limit, store_factors
from mklearn.banks.stores import Build, Grams, OnDemand
from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.common.memory import Budget

# Exact factors have about twice the rank of these.
COARSE = Grade(tolerance=1e-6, dtype=np.float32, rank_share=0.5)
SINGLE_ROUNDING = float(np.finfo(np.float32).eps)
SINGLE_RANGE = 1e40  # Roots of a diagonal within this factor of 1 are safe in single precision.
LEAST_KERNELS = 256  # With fewer, most would be needed exactly anyway.
LEAST_BYTES = 2**26  # Exact factors smaller than this are priced as quickly.
N_SAMPLED = 24


def is_worth_sketching(grams: Grams, candidates: list[int], budget: Budget) -> bool:
    """Say, from a sample, whether exact factors of `candidates` pass LEAST_BYTES or their share."""
    n_rows, least = len(grams.X), min(LEAST_BYTES, FACTOR_SHARE * budget.left)
    max_rank = min(rank_limit(n_rows), int(least / (8 * n_rows)))
    if len(candidates) < LEAST_KERNELS or max_rank < 1:
        return False
    sample = np.random.RandomState(0).choice(candidates, N_SAMPLED).tolist()
    sampled_bytes = sum(factor_slab(grams, FINE, max_rank, [j]).factors.nbytes for j in sample)
    return sampled_bytes * len(candidates) / N_SAMPLED > least


class Sketched(OnDemand):
    """A store that bounds prices from coarse factors, and builds exact ones for all other work.

    It takes the candidates that are within float32's range. The diagonals of `grams` must have been
    turned into their roots before any call.
    """

    def __init__(self, grams: Grams, candidates: list[int], build: Build, budget: Budget) -> None:
        table, row_of = self._roots = grams.diagonals
        largest = table.max(axis=1)
        is_safe = ((largest > 1 / SINGLE_RANGE) & (largest < SINGLE_RANGE))[row_of]
        self._sketches = store_factors(grams, [j for j in candidates if is_safe[j]], budget, COARSE)
        super().__init__(build, self._sketches.kernels, budget)

    def estimate(self, coef: Floats, kernels: Indices) -> tuple[Floats, Mask]:
        is_exact, prices = self._held.holds(kernels), np.empty(len(kernels))
        prices[is_exact] = self._held.price(coef, kernels[is_exact])
        others, (store, members, residuals) = kernels[~is_exact], self._sketches
        magnitudes = np.square(self._roots.against(np.abs(coef), members[others])).sum(axis=1)
        norms = np.sqrt(store.price(coef, others)) + SINGLE_ROUNDING * np.sqrt(magnitudes)
        prices[~is_exact] = norms**2 + np.asarray(residuals)[others] * magnitudes
        return prices, is_exact
