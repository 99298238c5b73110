"""The upper tail of a quadratic form zᵀMz, for normal z and for shuffled residuals."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lu, qr
from scipy.optimize import brentq
from scipy.special import ndtr

from mklearn.common.arrays import Floats

N_LEADING = 16  # eigenvalues that are kept apart
ENOUGH, FEWEST = 200, 20  # the farthest draws, between which a tail is measured


class QuadraticForm(NamedTuple):
    """A symmetric matrix, as its leading eigenpairs and two moments of what they leave.

    The many other eigenvalues add up to nearly a normal variable (Lumley et al. 2018).
    """

    values: Floats  # from the largest in size
    vectors: Floats  # (n_leading, n)
    mean: float
    variance: float

    @classmethod
    def of(cls, matrix: Floats) -> "QuadraticForm":
        if len(matrix) <= 8 * N_LEADING:
            values, vectors = np.linalg.eigh(matrix)
        else:  # Subspace iteration
            single = matrix.astype(np.float32)  # It only finds the subspace.
            basis = np.random.default_rng(0).random((len(matrix), N_LEADING), np.float32) - 0.5
            basis = lu(single @ (single @ basis), permute_l=True, check_finite=False)[0]
            basis = qr((single @ basis).astype(float), mode="economic", check_finite=False)[0]
            values, vectors = np.linalg.eigh(basis.T @ (matrix @ basis))
            vectors = basis @ vectors
        order = np.argsort(-np.abs(values))
        squares = max(float(np.vdot(matrix, matrix) - values @ values), 0.0)
        return cls(values[order], vectors.T[order], matrix.trace() - values.sum(), 2 * squares)

    def leading(self, count: int) -> "QuadraticForm":
        """Return the form with only so many eigenvalues kept apart."""
        rest = self.values[count:]
        mean, variance = self.mean + rest.sum(), self.variance + 2 * float(rest @ rest)
        return QuadraticForm(self.values[:count], self.vectors[:count], mean, variance)

    def tail(self, least: float = 0.0) -> float:
        """Return the chance that the form reaches `least`, for standard normal z.

        It is then Σ λ χ². Barndorff-Nielsen's saddlepoint formula (Kuonen 1999) has a small
        relative error, however far out that is.
        """
        if not (size := math.sqrt(2 * self.values @ self.values + self.variance)):
            return 1.0
        values, variance = self.values / size, self.variance / size**2
        mean = (self.mean - least) / size

        def slope(t: float) -> float:
            return float((values / (1 - 2 * t * values)).sum() + mean + variance * t)

        low, high = (sign * (0.5 - 1e-9) / (sign * values).max(initial=1e-9) for sign in (-1, 1))
        low, high = (low, 0.0) if slope(0.0) > 0 else (0.0, high)
        if slope(low) > 0 or slope(high) < 0:  # The form is all but never on the other side.
            return float(slope(low) > 0)
        if abs(t := brentq(slope, low, high, xtol=1e-8)) < 1e-3:
            return float(ndtr(slope(0.0) - 4 * (values**3).sum() / 3))
        cumulant = t * (mean + variance * t / 2) - np.log1p(-2 * t * values).sum() / 2
        root = math.copysign(math.sqrt(-2 * cumulant), t)
        curvature = 2 * np.square(values / (1 - 2 * t * values)).sum() + variance
        return float(ndtr(-root - math.log(t * math.sqrt(curvature) / root) / root))

    def tail_among(self, draws: Floats) -> float:
        """Return the chance that the form reaches 0, from its values on some `draws` of z.

        Where too few get so far, the logarithm of the normal `tail` is stretched to fit those that
        get farthest.
        """
        # Few distinct residuals give ties, which rounding must not break.
        if (count := int(np.sum(draws >= -1e-5 * draws.std()))) >= FEWEST:
            return count / len(draws)
        marks = np.partition(draws, [-ENOUGH, -FEWEST])[[-ENOUGH, -FEWEST]]
        near, far, own = (math.log(self.tail(least) + 1e-300) for least in (*marks, 0.0))
        stretch = math.log(ENOUGH / FEWEST) / max(near - far, math.log(ENOUGH / FEWEST))
        return max(FEWEST * math.exp(stretch * min(own - far, 0.0)), count) / len(draws)
