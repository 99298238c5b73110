"""Merging copies of a row, which a Gaussian likelihood would take as proof of no noise."""

import numpy as np

from mklearn.common.arrays import Floats, Indices
from mklearn.fitting.training_set import TrainingSet, find_copies

ROUNDING = 1e-4  # of a column's or a target's spread, by which a copy may differ
LEAST_DISTINCT = 30  # rows. Fewer are the cells of a design.
VARYING = 0.25  # the largest share of the sets of copies whose targets may differ
LEAST_FOR_REML = 0.05  # Below this share of the rows, copies leave REML its usual optimum.


def merge_copies(training: TrainingSet, y: Floats, is_reml: bool) -> tuple[Indices, Floats]:
    """Return the row that represents each row, and y averaged over each set of copies.

    Equal rows are replicates, and represent themselves, unless their targets agree far more often
    than by chance. Under plain REML (`is_reml`) they are merged only if its optimum would otherwise
    have no noise at all.
    """
    everything = np.arange(len(training.X))
    numbers = find_copies(training, ROUNDING, with_covariates=True)
    if numbers is None or numbers.max() < LEAST_DISTINCT:
        return everything, y
    firsts, counts = np.unique(numbers, return_index=True, return_counts=True)[1:]

    def count_varying(y: Floats) -> int:
        differs = np.abs(y - y[:, firsts[numbers]]) > ROUNDING * y.std(axis=1, keepdims=True)
        return len(np.unique(numbers[differs.any(axis=0)]))

    by_chance = count_varying(y[:, np.random.RandomState(0).permutation(everything)])
    allowed = 0 if is_reml else min(VARYING * (counts > 1).sum(), by_chance / 3)
    if count_varying(y) > allowed or (
        is_reml and len(counts) > (1 - LEAST_FOR_REML) * len(numbers)
    ):
        return everything, y
    shifts = np.array([np.bincount(numbers, target - target[firsts[numbers]]) for target in y])
    return firsts[numbers], (y[:, firsts] + shifts / counts)[:, numbers]
