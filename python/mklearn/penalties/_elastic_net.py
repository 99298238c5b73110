"""The mixture of the 1-norm and the 2-norm."""

from typing import Any

import numpy as np

from mklcore.smooth_duals import ElasticDual, SmoothDual
from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_number
from mklearn.penalties.base import Curvature, Penalty, one_simplex


class ElasticNet(Penalty):
    """Sparse weights that similar kernels share: Ω(a)² = μ (Σa)² + (1 − μ) Σa².

    Parameters
    ----------
    mu : float, default=0.5
        From 0, which gives every kernel weight 1, to 1, which is `L1`.

    Examples
    --------
    >>> import numpy as np
    >>> ElasticNet(0.5).value(np.array([3.0, 1.0]))
    13.0
    """

    def __init__(self, mu: float = 0.5) -> None:
        check_number("mu", mu, 0, 1, closed="both", advice="Values near 1 keep the fewest kernels.")
        self.mu = mu

    @property
    def _mu(self) -> float:
        return float(self.mu)  # A float32 would round the objective.

    def value(self, a: Floats) -> float:
        return float(self._mu * a.sum() ** 2 + (1 - self._mu) * np.square(a).sum())

    def dual(self, s: Floats) -> float:
        if self._mu in (0, 1):
            return float(s.max() if self._mu else s.sum())
        z = np.sort(np.sqrt(s))[::-1]
        cut = (np.cumsum(z) / (1 / self._mu + np.arange(len(z)))).max()
        return float(cut**2 / self._mu + np.square(np.maximum(z - cut, 0)).sum() / (1 - self._mu))

    def weights(self, a: Floats, s: Floats) -> Floats:
        return a / self._gradient(a) if self._mu else np.ones(len(a))

    def curvature(self, a: Floats, s: Floats, kernels: Indices) -> Curvature:
        ones = np.ones(len(a))
        return Curvature(self._gradient(a), (1 - self._mu) * ones, ones[None], np.full(1, self._mu))

    def simplices(self, n_kernels: int) -> Indices | None:
        return one_simplex(n_kernels) if self._mu == 1 else None

    def conic_dual(self, z: Any) -> Any:
        import cvxpy as cp

        if self._mu in (0, 1):
            return cp.square(cp.max(z)) if self._mu else cp.sum_squares(z)
        cut = cp.Variable()  # The solver minimises over it.
        return cp.square(cut) / self._mu + cp.sum_squares(cp.pos(z - cut)) / (1 - self._mu)

    def smooth_dual(self, n_kernels: int) -> SmoothDual | None:
        return ElasticDual(self._mu, 1 - self._mu) if self._mu < 1 else None

    def _gradient(self, a: Floats) -> Floats:
        return self._mu * a.sum() + (1 - self._mu) * a
