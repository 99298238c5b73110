"""Where regression targets lie, and how widely."""

import numpy as np

from mklearn._typing import Floats


def weighted_median(y: Floats, weights: Floats) -> float:
    """Return one of the values, so that constant targets centre to exact zeros."""
    order = np.argsort(y)
    mass = np.cumsum(weights[order])
    return float(y[order[np.searchsorted(mass, mass[-1] / 2)]])


def spread(y: Floats, weights: Floats) -> float:
    """Return the mean distance from the median, or 1 if the targets are constant."""
    return float(np.average(np.abs(y - weighted_median(y, weights)), weights=weights)) or 1.0
