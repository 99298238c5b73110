"""Robust location and scale of regression targets."""

import math

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.inputs.statistics import Samples

FARTHEST = 20


def weighted_median(y: Floats, weights: Floats) -> float:
    """Return a weighted median that is one of the values, so that a constant y centres to 0."""
    order = np.argsort(y)
    mass = np.cumsum(weights[order])
    return float(y[order[np.searchsorted(mass, mass[-1] / 2)]])


def spread(y: Floats, weights: Floats) -> float:
    """Return √(π/2) times the mean absolute deviation from the median, or 1 if that is 0.

    For normal data it is the standard deviation. Deviations are clipped at FARTHEST times their
    median, so that an outlier does not decide it.
    """
    sample = Samples(y[None], weights[None])
    centre = sample.medians()
    distances = np.minimum(np.abs(y - centre), FARTHEST * sample.median_distances(centre))
    return math.sqrt(math.pi / 2) * float(np.average(distances, weights=weights)) or 1.0
