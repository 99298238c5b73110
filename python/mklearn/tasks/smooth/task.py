"""The task of a smooth loss: Newton's method on the primal, with a result that the dual accepts."""

import time
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from mklcore.rows import RowCache
from mklearn.common.arrays import Floats
from mklearn.tasks.base import Fit, Products, Task
from mklearn.tasks.smooth.effects import (
    MOST_HALVINGS,
    ROUNDING,
    Balance,
    Profiled,
    fit_effects,
    spread_out,
)
from mklearn.tasks.smooth.loss import SmoothLoss
from mklearn.tasks.smooth.system import System

MOST_STEPS = 100
FORCING = 1e-3  # the squared residual of a step, as a share of its squared length
LOOSENESS = 5.0  # The solvers ask for far more accuracy in the prices than their gap needs.
LEAST_GAP = 1e-12  # of the objective. Rounding hides a smaller one.
SLACK_ROUNDING = 1e-12  # of the largest coefficient


class Point(NamedTuple):
    coef: Floats
    effects: Floats
    outputs: Floats  # coef @ K

    def towards(self, other: "Point", share: float) -> "Point":
        if share == 1:
            return other
        return Point(*(own + share * (far - own) for own, far in zip(self, other, strict=True)))


class SmoothTask(Task):
    """A loss of the kernels' outputs plus fixed effects, for a `design` of shape (q, n).

    A fit's `intercept` holds all the effects, in the shape (n_outputs, q).
    """

    is_strictly_concave = True
    lone_accuracy = 1e-7  # The last digits cost Newton's method a step or two.

    def __init__(self, loss: SmoothLoss, design: Floats, option: str = "") -> None:
        self.smooth, self.design = loss, design
        self.name, self.remedy, self.option = loss.name, loss.remedy, option
        self._zeros = np.zeros((loss.n_outputs, len(loss.costs)))
        self.wanted_room = 16 * len(loss.costs) ** 2  # The kernel's matrix, and a factor.

    @cached_property
    def null(self) -> Balance:
        """The model that has only the fixed effects."""
        return fit_effects(self.smooth, self.design, self._zeros)

    @cached_property
    def targets(self) -> Floats:
        """What the null model leaves: residuals, or for survival the martingale residuals."""
        return self.start() / self.smooth.costs

    def start(self) -> Floats:
        return self.null.near.descent

    def probe(self) -> Floats:
        return self.start() / self.smooth.costs.sum()

    def constant(self) -> Floats:
        return self.null.effects

    def make_feasible(self, coef: Floats) -> Floats:
        coef = fit_effects(self.smooth, self.design, self.smooth.implied(coef)).near.descent
        return coef + self._share_towards_start(coef) * (self.start() - coef)

    def dual(self, coef: Floats) -> float:
        return self.smooth.dual(coef)

    def loss(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> float:
        return self.smooth.value(outputs + spread_out(intercept, self.design), errors)

    def polish(self, fit: Fit, errors: Floats, penalty: float) -> tuple[float, Floats]:
        """Keep the fit, unless an interrupted solve left its objective over twice the null's."""
        is_better = penalty / 2 + self.loss(fit.outputs, fit.intercept, 0.0) <= 2 * self.null.value
        return (1.0, fit.intercept) if is_better else (0.0, self.constant())

    def solve(
        self,
        kernel: RowCache,
        start: Floats,
        pull: Floats | float,
        accuracy: float,
        deadline: float,
    ) -> Fit:
        """Run Newton's method to a gap of about `accuracy`², as prices err by the gap's root."""

        def objective(point: Point) -> float:
            norm = float((point.coef * point.outputs).sum())
            return norm / 2 + self.loss(point.outputs - pull, point.effects, 0.0)

        system = System(kernel, self.smooth.n_coupled)
        inside = cache(lambda: system.times_kernel(self.start()))
        point = Point(self._zeros, self.constant(), self._zeros)
        value, gap = objective(point), np.inf
        # The best outputs change far less with the kernel than those of fixed coefficients do.
        at = self.smooth.implied(start)
        for step in range(MOST_STEPS):
            allowed = (LOOSENESS * accuracy) ** 2 * abs(value)
            goal = self._newton_point(system, at, point.effects, pull, allowed, deadline)
            point, value, has_moved = _search_line(objective, point, value, goal)
            found = point
            if share_back := self._share_towards_start(point.coef):
                found = point.towards(Point(self.start(), point.effects, inside()), share_back)
            norm = float((found.coef * (found.outputs / 2 - pull)).sum())
            was_closed = gap <= LEAST_GAP * abs(value)
            gap = (objective(found) if share_back else value) + norm - self.dual(found.coef)
            is_closed = max(gap, LEAST_GAP * abs(value)) <= (LOOSENESS * accuracy) ** 2 * abs(value)
            at = point.outputs - pull + spread_out(point.effects, self.design)
            if is_closed or was_closed or (step and not has_moved):
                break
            if time.perf_counter() > deadline:
                break
        return Fit(*found, face=(system, at))

    def curvature(self, kernel: RowCache, fit: Fit, products: Products) -> Floats:
        system, outputs = fit.face
        system.move_to(near := Profiled(self.smooth.near(outputs), self.design))
        vectors = products(*np.indices(fit.coef.shape).reshape(2, -1))
        return system.whiten(near.transposed_root(vectors.reshape(-1, *fit.coef.shape)))

    def effect_covariances(self, kernel: RowCache | None, outputs: Floats) -> Floats:
        """Return each output's covariance of the effects, if the objective is a log posterior.

        By Laplace's approximation at the whole `outputs`, their precision is Z (W⁻¹ + K)⁻¹ Zᵀ,
        which allows for what is unknown of the kernels' function. Coupled outputs' effects sum to
        0.
        """
        local, count, size = self.smooth.near(outputs), self.smooth.n_coupled, len(self.design)
        vectors = np.einsum("cd,qi->cqdi", np.eye(count), self.design)
        solved = whitened = local.transposed_root(vectors.reshape(count * size, *outputs.shape))
        if kernel is not None and size:
            system = System(kernel, count)
            system.move_to(Profiled(local, self.design[:0]))
            solved = system.solve(whitened, 0.0, np.inf, forcing=1e-12)
        precision = np.einsum("aci,bci->ab", whitened, solved)
        shared = np.kron(np.full((count, count), (count > 1) / count), np.eye(size))
        values, directions = np.linalg.eigh(precision + shared * local.size)
        # An effect that runs away has no curvature, and gets a huge error.
        root = (np.eye(len(shared)) - shared) @ directions
        root /= np.sqrt(np.maximum(values, ROUNDING * local.size + 1e-300))
        root = root.reshape(count, size, count * size)
        return root @ root.swapaxes(1, 2)

    def _newton_point(
        self,
        system: System,
        at: Floats,
        effects: Floats,
        pull: Floats | float,
        allowed: float,
        deadline: float,
    ) -> Point:
        """Return the optimum for the loss's quadratic model around the outputs `at`."""
        system.move_to(near := Profiled(self.smooth.near(at), self.design))
        shift = spread_out(effects, self.design) - pull - at
        right = near.transposed_root(system.times_kernel(near.descent) + shift)
        solved = system.solve(right, allowed, deadline, FORCING).reshape(at.shape)
        coef = near.descent - near.root(solved)
        outputs = system.times_kernel(coef)
        if near.rank:
            effects = effects + near.step(near.local.descent - near.hessian_times(outputs + shift))
        return Point(coef, effects, outputs)

    @cached_property
    def _start_slacks(self) -> Floats:
        return np.maximum(self.smooth.slacks(self.start()), 0.0)

    def _share_towards_start(self, coef: Floats) -> float:
        """Return the least t for which coef + t * (start - coef) is in the dual's domain."""
        slacks = self.smooth.slacks(coef)
        is_short = slacks < -SLACK_ROUNDING * np.abs(coef).max()
        shares = slacks[is_short] / (slacks[is_short] - self._start_slacks[is_short])
        return float(shares.max(initial=0.0))


def _search_line(
    objective: Callable[[Point], float], point: Point, value: float, goal: Point
) -> tuple[Point, float, bool]:
    """Halve the step from `point` to `goal` until the objective is no worse than `value`.

    Returns the point reached, its objective, and whether that counts as progress.
    """
    for halvings in range(MOST_HALVINGS):
        trial = point.towards(goal, 0.5**halvings)
        if (found := objective(trial)) <= value + 100 * ROUNDING * abs(value):
            return trial, found, halvings == 0 or found < value
    return point, value, False
