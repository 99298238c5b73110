"""What every solver is given, and what it yields."""

import math
import time
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Indices
from mklearn.penalties import Penalty, Uniform
from mklearn.penalties.capabilities import simplices_of
from mklearn.tasks.base import Fit, Task

FINEST_ACCURACY = 1e-13
NORM_FLOOR = 1e-6  # the `floor` of `first_weights`, for solvers with multiplicative updates
# Below this |coef|², which huge kernels give, an anchor's strength would overflow.
LEAST_ANCHOR_SIZE = 1e-280


class Anchor(NamedTuple):
    """A proximal term, -strength * |coef - centre|^2 / 2, added to the dual of a solve.

    It makes the best coefficients unique, and so the optimal value smooth in the weights.
    """

    centre: Floats | float = 0.0
    strength: float = 0.0

    def cost(self, coef: Floats) -> float:
        return self.strength * float(np.square(coef - self.centre).sum()) / 2


NO_ANCHOR = Anchor()


class Start(NamedTuple):
    """An earlier model on the same kernels and rows, under any penalty and cost."""

    weights: Floats
    coef: Floats


@dataclass
class Iterate:
    """Kernel weights, and the model fitted on that combination."""

    bank: Bank
    weights: Floats
    fit: Fit
    anchor: Anchor
    accuracy: float
    weight_size: float = 1.0  # Divided by this, the weights have the size that the penalty gives.
    witness: Floats | None = None  # other feasible coefficients, to be tried for the lower bound
    is_pooled: bool = False  # whether `prices` are all their mean, which is enough for Uniform

    @cached_property
    def prices(self) -> Floats:
        """s_j = βᵀK_jβ for every kernel. The optimal value has gradient -s / 2 in the weights.

        Among very many kernels, the unused ones far from the top may be priced a little high.
        """
        if self.is_pooled:
            total = max(self.fit.squared_norm, 0.0)
            return np.full(len(self.weights), total / self.weights.sum())
        return self.bank.price_from_above(self.fit.coef, self.weights)

    @cached_property
    def norms(self) -> Floats:
        """a_j = ‖f_j‖."""
        return self.weights * np.sqrt(self.prices)

    @property
    def squared_norm(self) -> float:
        """‖f‖² under the combined kernel."""
        return float((self.weights * self.prices).sum())


@dataclass
class Problem:
    """Minimise penalty.value(norms) / 2 + task.loss over functions of the bank's kernels."""

    bank: Bank
    task: Task
    penalty: Penalty
    start: Start | None = None
    accuracy: float = 1e-3  # of the inner solves, as a relative gap
    deadline: float = math.inf  # by time.perf_counter()
    gap: float = 1.0  # the best certified so far
    n_solves: int = 0
    # The last solve's coefficients and its `Fit.face`, which can be too large to keep two of.
    _last_face: tuple[Floats | None, Any] = (None, None)

    def solve(
        self, weights: Floats, start: Iterate | Floats | None = None, anchor: Anchor = NO_ANCHOR
    ) -> Iterate:
        """Fit the task on one combination of the kernels."""
        kernel = self.bank.combine(weights, anchor.strength)
        coef = start.fit.coef if isinstance(start, Iterate) else start
        coef = self.first_coef if coef is None else coef
        self.n_solves += 1
        pull = anchor.strength * anchor.centre
        self._last_face = None, None
        fit = self.task.solve(kernel, coef, pull, self.accuracy, self.deadline)
        self._last_face = fit.coef, fit.face
        fit = Fit(fit.coef, fit.intercept, fit.outputs - anchor.strength * fit.coef)
        is_pooled = type(self.penalty) is Uniform and self.bank.is_known_definite
        return Iterate(self.bank, weights, fit, anchor, self.accuracy, is_pooled=is_pooled)

    def curvature(self, iterate: Iterate, kernels: Indices) -> Floats:
        """Return B, where B @ B.T is the optimal value's Hessian in the weights of `kernels`."""
        if self._last_face[0] is not iterate.fit.coef:
            iterate = self.solve(iterate.weights, iterate, iterate.anchor)
        fit = iterate.fit._replace(face=self._last_face[1])
        kernel = self.bank.combine(iterate.weights, iterate.anchor.strength)
        return self.task.curvature(kernel, fit, partial(self.bank.apply, fit.coef, kernels))

    @cached_property
    def first_coef(self) -> Floats:
        return self.task.start() if self.start is None else self.task.make_feasible(self.start.coef)

    def first_weights(self, floor: float = 0.0) -> Floats:
        """Return the penalty's weights for the warm start, or equal ones if there is none.

        Multiplicative updates cannot revive a weight of 0. Solvers that use them pass a `floor`:
        that share of the largest norm is added to every norm.
        """
        if self.start is None or isinstance(self.penalty, Uniform):
            return self.equal_weights()
        kernels = np.flatnonzero(self.start.weights + floor)
        prices = np.zeros(self.bank.n_kernels)
        prices[kernels] = self.bank.price(self.first_coef, kernels)
        norms = self.start.weights * np.sqrt(prices)
        groups = simplices_of(self.penalty, len(norms), scaled=True)
        if not (norms.any() if groups is None else np.bincount(groups, norms).all()):
            return self.equal_weights()
        return self.weights_for(norms + floor * norms.max(), prices)

    def value(self, iterate: Iterate) -> float:
        """Return the optimal value at the iterate's weights, from below. It needs no pricing."""
        return self.task.dual(iterate.fit.coef) - iterate.fit.squared_norm / 2

    def is_out_of_time(self) -> bool:
        return time.perf_counter() > self.deadline

    def tighten(self, accuracy: float) -> None:
        """Make all later solves at least this accurate."""
        self.accuracy = max(min(self.accuracy, accuracy), FINEST_ACCURACY)

    def gap_parts(self, iterate: Iterate) -> tuple[float, float]:
        """Split an iterate's own gap into what better weights and a better fit would close."""
        norms = self.penalty.value(iterate.norms) + self.penalty.dual(iterate.prices)
        coef, intercept, outputs, _ = iterate.fit
        losses = self.task.loss(outputs, intercept, 0.0) - self.task.dual(coef)
        return norms / 2 - iterate.squared_norm, losses + iterate.squared_norm

    def least_slope(self, norms: Floats, prices: Floats) -> float:
        """Return the sqrt(price) below which the gap cannot yet tell a price from zero.

        VSKL gives a group more weight the lower its price, and huge weights ruin the solves.
        """
        return 0.1 * min(self.gap, 1.0) * float(np.sqrt(prices[norms > 0]).mean())

    def weights_for(self, norms: Floats, prices: Floats) -> Floats:
        """Return the penalty's closed-form weights, with the prices kept off zero."""
        return self.penalty.weights(norms, prices + self.least_slope(norms, prices) ** 2)

    def equal_weights(self) -> Floats:
        ones = np.ones(self.bank.n_kernels)
        return self.penalty.weights(ones, ones)

    def simplices(self) -> Indices:
        """Return each kernel's simplex. The solver must list `SIMPLEX` or `SCALED_SIMPLEX`."""
        groups = simplices_of(self.penalty, self.bank.n_kernels, scaled=True)
        assert groups is not None
        return groups
