"""Weights near those that the user expects."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mklcore.smooth_duals import NormDual, SmoothDual
from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_number
from mklearn.penalties.base import Curvature, Penalty, conic_norm, p_norm

MAX_STEPS = 60


class PriorBall(Penalty):
    """Weights within a Euclidean distance of prior ones, after Cortes et al. (2009).

    Ω(a)² is the least Σ a_j² / η_j over ‖η − prior‖ <= radius. More of a kernel never raises the
    objective, so the weights end at that distance, and none falls below its prior. A prior of 0
    with radius 1 is `Lp(2)`.

    Parameters
    ----------
    prior : float or array of shape (D,), default=1.0
        One weight for all the normalised kernels, or one for each. No weight may be negative.
    radius : float, default=1.0
        How far the weights may lie from the prior. Above 0.

    Examples
    --------
    >>> import numpy as np
    >>> PriorBall([1.0, 0.5], radius=2).weights(np.array([0.0, 3.0]), np.ones(2))
    array([1. , 2.5])
    """

    def __init__(self, prior: Any = 1.0, radius: float = 1.0) -> None:
        values = np.asarray(prior)
        is_numeric = values.dtype.kind in "iuf" and values.ndim <= 1 and values.size > 0
        if not (is_numeric and np.isfinite(values).all() and values.min() >= 0):
            raise ValueError(
                f"prior must be a finite weight >= 0, or one for each kernel; got {prior!r}."
            )
        check_number("radius", radius, 0, advice="A tiny one keeps the weights at the prior.")
        self.prior = prior
        self.radius = radius

    def with_views(self, views: Sequence[Hashable]) -> "PriorBall":
        """Return the penalty with a prior for each of a fit's kernels.

        Parameters
        ----------
        views : sequence of labels
            The view of each of the fit's kernels.

        Returns
        -------
        PriorBall
            A new penalty. This one is not changed.
        """
        return PriorBall(self.centre(len(views)), self.radius)

    def value(self, a: Floats) -> float:
        if not a.any():
            return 0.0
        weights = self.weights(a, a)
        return float((a * np.divide(a, weights, out=np.zeros(len(a)), where=weights > 0)).sum())

    def dual(self, s: Floats) -> float:
        return float((self.centre(len(s)) * s).sum()) + float(self.radius) * p_norm(s, 2)

    def weights(self, a: Floats, s: Floats) -> Floats:
        centre = self.centre(len(a))
        return centre + self._offsets(a, centre)

    def curvature(self, a: Floats, s: Floats, kernels: Indices) -> Curvature:
        centre = np.take(self.prior, kernels) if np.ndim(self.prior) else self.centre(len(a))
        offsets = self._offsets(a, centre)
        weights = centre + offsets
        gradient = a / weights
        # At the best weights, gradient² is this multiple of the offsets.
        multiplier = p_norm(gradient**2, 2) / float(self.radius)
        stiffness = 2 * gradient**2 / weights + multiplier
        vector = gradient * offsets / (weights * stiffness)
        coefficient = 2 / (offsets**2 / stiffness).sum(keepdims=True)
        return Curvature(gradient, multiplier / (weights * stiffness), vector[None], coefficient)

    def conic_dual(self, z: Any) -> Any:
        import cvxpy as cp

        centred = cp.sum_squares(cp.multiply(np.sqrt(self.centre(z.size)), z))
        return centred + float(self.radius) * conic_norm(z, 4) ** 2

    def smooth_dual(self, n_kernels: int) -> SmoothDual:
        return NormDual(2, self.radius, self.centre(n_kernels))

    def centre(self, n_kernels: int) -> Floats:
        """Return the prior weight of each kernel."""
        if np.ndim(self.prior) and len(self.prior) != n_kernels:
            raise ValueError(
                f"prior has {len(self.prior)} weights, but there are {n_kernels} kernels. Give one "
                "weight for each kernel, or a single number for all."
            )
        return np.full(n_kernels, self.prior, dtype=np.float64)

    def _offsets(self, a: Floats, centre: Floats) -> Floats:
        """Return the d of length `radius` for which d (centre + d)² is proportional to a²."""
        radius = float(self.radius)
        third = np.minimum(centre / radius, 1e30) / 3  # Lengths are in radii from here on.
        pulls = np.maximum((a / a.max()) ** 2, 1e-120)
        for _ in range(MAX_STEPS):
            # Cardano's root of η² (η - centre) = pulls, in a form that subtracts nothing.
            half, cube = pulls / 2, third**3
            root = np.cbrt(cube + half + np.sqrt(half * (half + 2 * cube)))
            weights = third + root + third**2 / root
            offsets = pulls / weights**2
            length = p_norm(offsets, 2)
            if abs(length - 1) < 1e-14:
                break
            # Newton's step, on the logarithms of the length and of a common factor on the pulls.
            slope = ((offsets / length) ** 2 / (1 + 2 * offsets / weights)).sum()
            pulls = pulls / length ** (1 / slope if 0.5 < length < 2 else 1)
        return np.where(a > 0, radius / length * offsets, 0.0)
