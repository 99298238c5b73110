"""Composite kernel learning."""

import math
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_number
from mklearn.penalties._groups import GroupPenalty
from mklearn.penalties.base import one_simplex, p_norm


class Composite(GroupPenalty):
    """Sparsity among groups, inside them, or both: Ω(a) = ‖(n_g^(p/2) ‖a_g‖_u)_g‖_v.

    Here n_g is a group's size, u = 2 / (q + 1) and v = 2 / (p + q + 1). Whole groups drop out when
    p + q = 1, and single kernels when q = 1. (0, 1) is `L1`, and (1, 0) is the group lasso on each
    group's summed kernel.

    Parameters
    ----------
    p : float, default=0.5
        The exponent on the groups' weights. For convexity, p + q must be from 0 to 1.
    q : float, default=0.5
        The exponent on the kernels' weights inside a group. For convexity, from 0 to 1.
    groups : sequence of labels, default=None
        Each kernel's group. None groups the kernels by view.

    Examples
    --------
    >>> import numpy as np
    >>> Composite(1, 0, groups=["a", "a", "b"]).weights(np.array([3.0, 4.0, 0.0]), np.ones(3))
    array([0.5, 0.5, 0. ])
    """

    def __init__(self, p: float = 0.5, q: float = 0.5, groups: Any = None) -> None:
        check_number("p", p, -math.inf)
        check_number("q", q, -math.inf)
        if not (0 <= q <= 1 and -1e-12 <= p + q <= 1 + 1e-12):
            raise ValueError(
                f"Composite(p={p}, q={q}) is not convex, so no fit could be certified. Choose "
                "0 <= q <= 1 and 0 <= p + q <= 1, such as p=0.5, q=0.5."
            )
        self._check_groups(groups)
        self.p = p
        self.q = q
        self.groups = groups

    @property
    def _exponents(self) -> tuple[float, float]:
        p, q = float(self.p), float(self.q)
        return 2 / (q + 1), min(max(2 / (p + q + 1), 1), 2)

    def _factors(self, sizes: Indices) -> Floats:
        return np.power(sizes, float(self.p) / 2)

    def weights(self, a: Floats, s: Floats) -> Floats:
        groups, (u, v) = self._partition(len(a)), self._exponents
        factors, inner = self._factors(groups.sizes), groups.norms(a, u)
        of_group = (inner / p_norm(factors * inner, v)) ** (2 - v) / factors**v
        return groups.shares(a, inner) ** (2 - u) * of_group[groups.codes]

    def simplices(self, n_kernels: int) -> Indices | None:
        return one_simplex(n_kernels) if (self.p, self.q) == (0, 1) else None
