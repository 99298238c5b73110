"""Variable sparsity kernel learning."""

import math
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_number
from mklearn.penalties._groups import GroupPenalty
from mklearn.penalties.base import Curvature, conjugate, p_norm

# A low-rank group can ask for infinite weight. This caps it, at a like cost in the relative gap.
LEAST_GAMMA = 1e-8
STEEPEST = 6  # Newton's method is given no larger exponent: its steps would overshoot.


class VSKL(GroupPenalty):
    """Sparse inside each group, with every group used: Ω(a) = ‖(Σ_{j in g} a_j)_g‖_{2q}.

    A group's weights are λ / γ, where λ sums to 1 and the γ of all groups have unit norm with the
    exponent q / (q − 1). So they sum to 1 at q = 1, and to more beyond it.

    Parameters
    ----------
    q : float, default=1
        From 1 to inf. The larger it is, the more equally the groups contribute.
    groups : sequence of labels, default=None
        Each kernel's group. None groups the kernels by view.

    Examples
    --------
    >>> import numpy as np
    >>> VSKL(1, groups=["a", "a", "b"]).value(np.array([2.0, 1.0, 4.0]))
    25.0
    """

    def __init__(self, q: float = 1, groups: Any = None) -> None:
        check_number("q", q, 1, math.inf, closed="both", advice="To drop groups, use Composite.")
        self._check_groups(groups)
        self.q = q
        self.groups = groups

    @property
    def _exponents(self) -> tuple[float, float]:
        return 1, 2 * float(self.q)

    def weights(self, a: Floats, s: Floats) -> Floats:
        groups = self._partition(len(a))
        shares = groups.shares(a, groups.sums(a))
        # γ comes from the prices. Taken from the norms, it would not settle.
        gamma = groups.sums(shares * s) ** (1 / (conjugate(self.q) + 1))
        return groups.shares(shares, self._normalized(gamma))

    def curvature(self, a: Floats, s: Floats, kernels: Indices) -> Curvature:
        if (power := self._exponents[1]) <= STEEPEST:
            return super().curvature(a, s, kernels)
        groups, _ = self._partition().subset(kernels)
        # A gentler norm stands in, with the same gradient where the prices say the optimum is.
        slopes = np.sqrt(groups.maxima(s))
        slopes /= p_norm(slopes, conjugate(power))
        ideal = slopes ** (1 / (power - 1))
        factors = (slopes * ideal) ** (1 / STEEPEST) / ideal
        return groups.mixed_norm_curvature(a, factors, 1, STEEPEST)

    def simplices(self, n_kernels: int) -> Indices | None:
        return self.scaled_simplices(n_kernels) if self.q == 1 else None

    def scaled_simplices(self, n_kernels: int) -> Indices:
        return self._partition(n_kernels).codes

    def weights_after_step(self, a: Floats, s: Floats, least_slope: float) -> Floats:
        """Return weights for the norms and prices that a Newton step predicts.

        The closed form assumes that the groups' sums are in their optimal proportions. A step on
        the gentler norm leaves them short of that, so γ is read from a = sqrt(s) λ / γ instead.
        """
        if 2 * self.q <= STEEPEST:
            return self.weights(a, s + least_slope**2)
        groups = self._partition(len(a))
        sums = groups.sums(a)
        shares = groups.shares(a, sums)
        gamma = np.sqrt(groups.sums(shares * s)) / np.maximum(sums / sums.max(), 1e-3)
        return groups.shares(shares, self._normalized(gamma + least_slope))

    def _normalized(self, gamma: Floats) -> Floats:
        exponent = conjugate(self.q)
        gamma = np.maximum(gamma / (p_norm(gamma, exponent) or 1.0), LEAST_GAMMA)
        return gamma / p_norm(gamma, exponent)
