"""Penalties and constraints that bound the weights of a non-linear combination."""

from typing import NamedTuple

import numpy as np

from mklcore.simplex import project
from mklearn.common.arrays import Floats


class Charge(NamedTuple):
    """Any η >= 0, at a cost of strength * Σ η^power / power."""

    strength: float
    power: int

    def project(self, weights: Floats) -> Floats:
        """Return the nearest weights that are allowed."""
        return np.maximum(weights, 0.0)

    def charge(self, weights: Floats) -> tuple[float, Floats]:
        """Return the penalty r(η), and its gradient."""
        gradient = self.strength * weights ** (self.power - 1)
        return float(gradient @ weights) / self.power, gradient

    def first(self, n_kernels: int) -> Floats:
        """Return the weights to start from."""
        return np.full(n_kernels, 1 / n_kernels)

    def scaling(self, weights: Floats) -> Floats:
        """Return factors on the gradient under which `project` is still the right projection."""
        # The objective is far more curved along small weights than along large ones.
        return weights / weights.max() + 0.01


class Ball(NamedTuple):
    """The η within `radius` of `centre` in the 1-norm or the 2-norm, with no penalty.

    It is for kernels that grow with η, whose best weights are on the surface, above the centre.
    """

    centre: Floats
    radius: float
    power: int

    def project(self, weights: Floats) -> Floats:
        offsets = (weights - self.centre) / self.radius
        if self.power == 1:
            return self.centre + self.radius * project(offsets, np.zeros(len(offsets), np.intp))
        offsets = np.maximum(offsets, 0.0)
        return self.centre + self.radius * offsets / max(float(np.linalg.norm(offsets)), 1.0)

    def charge(self, weights: Floats) -> tuple[float, Floats]:
        return 0.0, np.zeros(len(weights))

    def first(self, n_kernels: int) -> Floats:
        return self.project(self.centre + self.radius)

    def scaling(self, weights: Floats) -> Floats:
        return np.ones(len(weights))


Restraint = Charge | Ball  # a feasible set for the weights, and a penalty r(η) on it
