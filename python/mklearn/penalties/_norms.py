"""Penalties that treat all kernels alike."""

import math
from typing import Any

import numpy as np

from mklcore.smooth_duals import NormDual, SmoothDual
from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_number
from mklearn.penalties.base import Curvature, Penalty, conic_norm, conjugate, one_simplex, p_norm


class Lp(Penalty):
    """Weights on the unit sphere of the p-norm: Ω(a) = ‖a‖_r, with r = 2p / (p + 1).

    p = 1 selects a few kernels, and larger p spreads the weight more evenly. p = inf gives every
    kernel weight 1: their sum, not their average.

    Parameters
    ----------
    p : float, default=2
        The order of the norm on the weights. At least 1.

    Examples
    --------
    >>> import numpy as np
    >>> Lp(2).dual(np.array([3.0, 4.0]))
    5.0
    """

    def __init__(self, p: float = 2) -> None:
        advice = "Below 1 the problem is not convex; p=1 is the sparsest choice."
        check_number("p", p, 1, math.inf, closed="both", advice=advice)
        self.p = p

    @property
    def _r(self) -> float:
        return 2 - 2 / (float(self.p) + 1)

    def value(self, a: Floats) -> float:
        return p_norm(a, self._r) ** 2

    def dual(self, s: Floats) -> float:
        return p_norm(s, conjugate(self.p))

    def weights(self, a: Floats, s: Floats) -> Floats:
        weights = (a / a.max()) ** (2 - self._r)
        return weights / p_norm(weights, self.p)

    def curvature(self, a: Floats, s: Floats, kernels: Indices) -> Curvature:
        r = self._r
        if r == 1:
            ones = np.ones(len(a))
            return Curvature(ones * a.sum(), 0 * ones, ones[None], ones[:1])
        norm = p_norm(a, r)
        slope = (a / norm) ** (r - 1)
        gradient = norm * slope
        return Curvature(gradient, (r - 1) * gradient / a, slope[None], np.array([2 - r]))

    def simplices(self, n_kernels: int) -> Indices | None:
        return one_simplex(n_kernels) if self.p == 1 else None

    def conic_dual(self, z: Any) -> Any:
        return conic_norm(z, 2 * conjugate(self.p)) ** 2

    def smooth_dual(self, n_kernels: int) -> SmoothDual | None:
        return NormDual(conjugate(self.p)) if self.p > 1 else None


class L1(Lp):
    """Weights that sum to 1, most of them exactly 0: Ω(a) = Σa.

    Examples
    --------
    >>> import numpy as np
    >>> L1().weights(np.array([3.0, 0.0, 1.0]), np.ones(3))
    array([0.75, 0.  , 0.25])
    """

    p = 1

    def __init__(self) -> None:
        pass


class Uniform(Penalty):
    """The plain average of the D kernels, with nothing to learn: Ω(a)² = D Σa²."""

    def value(self, a: Floats) -> float:
        return len(a) * float(np.square(a).sum())

    def dual(self, s: Floats) -> float:
        return float(s.mean())

    def weights(self, a: Floats, s: Floats) -> Floats:
        return np.full(len(a), 1 / len(a))

    def conic_dual(self, z: Any) -> Any:
        return conic_norm(z, 2) ** 2 / z.size

    def smooth_dual(self, n_kernels: int) -> SmoothDual:
        return NormDual(1, 1 / n_kernels)
