"""Spectral projected gradient descent on the weights of a non-linear combination."""

import math
import time
from typing import NamedTuple

import numpy as np

from mklcore.linalg import inner_products
from mklcore.rows import RowCache
from mklearn.common.arrays import Floats
from mklearn.searches.nonlinear.combinations import Combination
from mklearn.searches.nonlinear.restraints import Restraint
from mklearn.solvers.problem import FINEST_ACCURACY
from mklearn.solvers.solution import Solution
from mklearn.solvers.weight_search import stall_advice_for
from mklearn.tasks.base import Fit, Task

MEMORY = 10  # A step must improve on the worst of so many earlier values.
MAX_HALVINGS = 20
LARGEST_ENTRY = 1e100
SOLVED = 1e-3  # Beyond this inner gap, rounding has ruined a solve and its value is too low.
VANISHING = 1e-3  # of the first weights
N_MATRICES = 5  # of n × n numbers, at the most


class WeightTrial(NamedTuple):
    """The fit at some weights, with the objective and its gradient in them."""

    weights: Floats
    fit: Fit
    value: float  # from the dual, so its error is the square of the solve's
    gradient: Floats
    model: Solution
    objective: float  # the model's

    @property
    def inner_gap(self) -> float:
        return abs(self.objective - self.value) / (self.objective or 1.0)


class SpectralSearch:
    """A `Search` for a stationary point of J(η) + r(η), which is not convex and so has no gap.

    J is the task's optimal value on the combined kernel, and r is the restraint's penalty.
    """

    max_iter, patience = 1000, 60

    _best: WeightTrial
    _current: WeightTrial
    _values: list[float]  # of the latest steps
    _rate: float  # the next step, as a multiple of the gradient

    def __init__(
        self,
        task: Task,
        combination: Combination,
        restraint: Restraint,
        tol: float,
        deadline: float,
    ) -> None:
        self.stall_advice = stall_advice_for(task)
        self.combination = combination
        self._task, self._restraint, self._deadline = task, restraint, deadline
        self._accuracy, self._n_solves = max(min(tol, 1e-3) / 100, FINEST_ACCURACY), 0
        start = task.start()
        self._cache = RowCache(start.shape[1], start.shape[1])
        first = self.evaluate(restraint.first(len(combination.scales)), start)
        if first is None:
            raise ValueError(
                "The combined kernel overflows. Standardise the features, normalise the kernels, "
                "or use a smaller degree."
            )
        self._first_size, self._least = float(first.weights.max()), math.inf
        self._restart(first)

    @property
    def width(self) -> float:
        """A stand-in for the gap, which falls when the objective or the least stationarity does."""
        return self._best.value * (1 + self._least)

    def evaluate(
        self, weights: Floats, start: Floats, limit: float = math.inf
    ) -> WeightTrial | None:
        """Solve at some weights.

        Returns None if the kernel overflows, or if the value is not reliably at most `limit`.
        """
        sources, diagonal = self.combination.rows(weights)
        if not diagonal.max() < LARGEST_ENTRY:
            return None
        self._cache.reset(sources, diagonal)
        self._n_solves += 1
        fit = self._task.solve(self._cache, start, 0.0, self._accuracy, self._deadline)
        fit = fit._replace(face=None)  # Points outlive their solves, and a factor is large.
        charge, gradient = self._restraint.charge(weights)
        value = self._task.dual(fit.coef) - fit.squared_norm / 2 + charge
        squared_norm = max(fit.squared_norm, 0.0)
        t, intercept = self._task.polish(fit, np.zeros(fit.outputs.shape), squared_norm)
        model = Solution(weights, t * fit.coef, intercept, t * fit.outputs)
        objective = t * t * squared_norm / 2 + self._task.loss(model.outputs, intercept, 0) + charge
        point = WeightTrial(weights, fit, value, gradient, model, objective)
        if not value <= limit or (limit < math.inf and point.inner_gap > SOLVED):
            return None
        support = np.flatnonzero(fit.coef.any(axis=0))
        if len(support):
            coef = np.ascontiguousarray(fit.coef[:, support].T)
            block, pairs = self._cache.submatrix(support), inner_products(coef, coef)
            gradient = gradient - self.combination.slopes(weights, support, pairs, block) / 2
        return point._replace(gradient=gradient)

    def settle(self, tol: float) -> bool:
        self._least = min(self._least, self._stationarity(self._current))
        if self._current is not self._best and self._stationarity(self._current) <= tol:
            self._restart(self._best)  # The steps have converged to a worse point than the best.
        return self._stationarity(self._best) <= tol and self._best.inner_gap <= SOLVED

    def summary(self) -> dict[str, float]:
        best = self._best
        return {
            "objective": best.objective,
            "stationarity": self._stationarity(best),
            "inner_gap": best.inner_gap,
            "active_kernels": int(np.count_nonzero(best.weights)),
            "svm_solves": self._n_solves,
        }

    def advance(self, idle: int) -> bool:
        current = self._current
        if 0 < current.weights.max() < VANISHING * self._first_size:
            # Steps only ever shrink the largest weight, so try the limit that they head for.
            nothing = self._restraint.project(0 * current.weights)
            if limit := self.evaluate(nothing, current.fit.coef, self._best.value):
                self._restart(limit)
                return True
        moved = self._step(current) if current.weights.any() else None
        if moved is None:
            if self._accuracy <= FINEST_ACCURACY:
                return False
            self._accuracy = max(self._accuracy / 100, FINEST_ACCURACY)
            best = self._best
            self._restart(self.evaluate(best.weights, best.fit.coef, best.objective) or best)
            return True
        change = moved.weights - current.weights
        curvature = float(change @ (moved.gradient - current.gradient))
        length = float(change @ (change / self._restraint.scaling(moved.weights)))
        self._rate = length / curvature if curvature > 0 else 2 * self._rate
        self._current, self._values = moved, [*self._values[1 - MEMORY :], moved.value]
        if moved.value <= self._best.value + self._accuracy * abs(self._best.value):
            self._best = moved
        return True

    def solution(self) -> Solution:
        return self._best.model

    def _restart(self, point: WeightTrial) -> None:
        self._best = self._current = point
        self._values, self._rate = [point.value], math.inf

    def _step(self, current: WeightTrial) -> WeightTrial | None:
        """Take a projected gradient step with a non-monotone line search, or return None."""
        weights = current.weights
        gradient = self._restraint.scaling(weights) * current.gradient
        movable = np.abs(gradient[(weights > 0) | (gradient < 0)]).max(initial=1e-300)
        self._rate = min(self._rate, 1e6 * float(weights.max()) / float(movable))
        move = self._restraint.project(weights - self._rate * gradient) - weights
        # A longer step could end at all zeros, a constant kernel from which there is no way back.
        while np.abs(move).max() > weights.max() * 0.7:
            self._rate /= 2
            move = self._restraint.project(weights - self._rate * gradient) - weights
        slope = float(current.gradient @ move)
        for length in 0.5 ** np.arange(MAX_HALVINGS if slope < 0 else 0):
            limit = max(self._values) + 1e-4 * length * slope
            moved = self.evaluate(weights + length * move, current.fit.coef, limit)
            if moved is not None or time.perf_counter() > self._deadline:
                return moved
        return None

    def _stationarity(self, point: WeightTrial) -> float:
        """Return how far a projected gradient step on the objective's logarithm moves a weight."""
        if point.objective <= 0:  # No model has a lower one.
            return 0.0
        target = self._restraint.project(point.weights - point.gradient / point.objective)
        # Otherwise weights would pass merely by being smaller than the tolerance.
        unit = min(float(point.weights.max()) / self._first_size, 1.0) or 1.0
        return float(np.abs(target - point.weights).max()) / unit
