"""Support vector regression: the ε-insensitive loss."""

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.tasks.pair_form import PairForm
from mklearn.tasks.pair_task import PairTask
from mklearn.tasks.targets import spread, weighted_median


class Tube(PairTask):
    """The loss sum(costs * max(0, |y - predictions| - epsilon)), for one output."""

    name = "epsilon-insensitive"

    def __init__(self, y: Floats, costs: Floats, epsilon: float) -> None:
        # The coefficients sum to 0 only up to rounding, which a large offset in y would magnify.
        self.origin = weighted_median(y, costs)
        self.y, self.costs, self.epsilon = y - self.origin, costs, epsilon
        self.targets = self.y[None]
        self.form = PairForm(self.targets, -costs[None], costs[None], epsilon)
        self.spread = spread(y, costs)

    def probe(self) -> Floats:
        shares, sides = self.costs / self.costs.sum(), np.clip(self.targets / self.spread, -1, 1)
        return shares * (sides - (shares * sides).sum())

    def loss(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> float:
        distances = np.abs(self.targets - outputs - intercept[:, None]) + errors
        return float((self.costs * np.maximum(distances - self.epsilon, 0.0)).sum())
