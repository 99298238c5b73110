"""The parts of a score test that both tests of views use."""

import numpy as np

from mklearn.common.arrays import Floats, Indices
from mklearn.resampling.held_out import residualize


def chance_variance(terms: Floats, residuals: Floats, draws: Indices) -> float:
    """Return the variance of Σ terms · residuals when the draws' residuals are shuffled.

    That of the products themselves can be far too low: if a rare outcome has missed the few rows
    on which a term is large, they are all small and of one sign.
    """
    sizes = np.bincount(draws)
    totals, sums = (
        np.array([np.bincount(draws, row) for row in own]) for own in (terms, residuals)
    )
    return float(((totals @ totals.T) * (sums @ sums.T)).sum() / np.square(sizes).sum())


def unexplained(outputs: Floats, design: Floats) -> Floats:
    """Return the residuals of outputs after least squares on the design, or 0 if negligible."""
    rest = residualize(outputs, design, np.ones(design.shape[1]))
    return rest * (np.abs(rest).max() > 1e-9 * np.abs(outputs).max())
