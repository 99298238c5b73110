"""Solvers that move the weights by the prices alone, without any model of the objective."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mklcore.simplex import entropy_step, project
from mklearn.common.arrays import Floats, Indices
from mklearn.solvers.problem import NORM_FLOOR, Iterate, Problem

LEAST_NORM = 1e-10  # of the largest

MAX_HALVINGS = 30
MAX_FACTOR_UPDATES = 5
SETTLED = 0.3  # New factors are worth a solve while they change by this share of the gap.

ARMIJO = 1e-4
MAX_SHRINKS = 12


def alternating(problem: Problem) -> Iterator[Iterate]:
    """Alternate a fit on the combined kernel with the penalty's closed-form weights.

    It is quick for dense weights, but a weight never reaches 0.
    """
    iterate = problem.solve(problem.first_weights(NORM_FLOOR))
    while True:
        yield iterate
        weights, prices = iterate.weights, iterate.prices
        if prices.any():
            # The update multiplies, so a norm that touched zero could never come back.
            floor = LEAST_NORM * (iterate.norms.max() or 1.0) * np.sqrt(prices / prices.max())
            weights = problem.weights_for(np.maximum(iterate.norms, floor), prices)
        iterate = problem.solve(weights, iterate)


class RecentMean:
    """The weighted mean of what was added since the count was last a power of two.

    It is for methods whose last iterate certifies poorly.
    """

    def __init__(self) -> None:
        self._count = 0
        self._weight = 0.0
        self._total: Floats | float = 0.0

    def add(self, coef: Floats, weight: float) -> Floats:
        """Add one, and return the mean. A mean of feasible coefficients is feasible."""
        self._count += 1
        if self._count.bit_count() == 1:
            self._weight, self._total = 0.0, 0.0
        self._weight += weight
        self._total = total = self._total + weight * coef
        return total / self._weight


def projected_subgradient(problem: Problem) -> Iterator[Iterate]:
    """Projected subgradient descent on the weights, with steps that shrink like 1 / sqrt(t)."""
    groups = problem.simplices()
    sizes = np.bincount(groups)
    mean = RecentMean()
    iterate = problem.solve(problem.first_weights())
    for count in itertools.count(1):
        yield iterate
        # Only the part of the gradient that lies along the simplices moves the weights.
        ascent = iterate.prices - (np.bincount(groups, iterate.prices) / sizes)[groups]
        length, weights = math.sqrt(np.square(ascent).sum()), iterate.weights
        witness = None
        if length > 0:
            step = math.sqrt(2 * len(sizes) / count) / length
            witness = mean.add(iterate.fit.coef, step)
            weights = project(weights + step * ascent, groups)
        iterate = replace(problem.solve(weights, iterate), witness=witness)


def mirror_descent(problem: Problem) -> Iterator[Iterate]:
    """Entropic mirror descent on a product of simplices, with a backtracking step.

    Under VSKL with q > 1 the weights are factors[group] * shares. The shares take the entropic
    steps, and between steps the factors are brought to their closed form.
    """
    groups = problem.simplices()
    sizes = np.bincount(groups)
    mean, witness = RecentMean(), None
    iterate = problem.solve(problem.first_weights(NORM_FLOOR))
    logs = np.log(iterate.weights / np.bincount(groups, iterate.weights)[groups])
    step = 2 / (float(iterate.prices.max()) or 1.0)
    for count in itertools.count(1):
        shares = np.exp(logs)
        iterate = _settle_factors(problem, iterate, shares)
        iterate.witness = witness
        yield iterate
        factors = np.bincount(groups, iterate.weights)[groups].astype(np.float64)
        gradient = -factors * iterate.prices / 2
        spread = _largest_spread(gradient, groups)
        if spread == 0:
            iterate = problem.solve(iterate.weights, iterate)
            continue
        # The step that theory guarantees, which needs no test.
        safe_step = math.sqrt(2 * math.log(sizes.max()) / count) / (spread / 2)
        value = problem.value(iterate)
        for halvings in range(MAX_HALVINGS + 1):
            step = safe_step if halvings == MAX_HALVINGS else min(step, 1e3 / spread)
            moved, divergence = entropy_step(logs, gradient, step, groups)
            trial = problem.solve(factors * np.exp(moved), iterate)
            bound = value + (gradient * (np.exp(moved) - shares)).sum() + divergence / step
            if problem.value(trial) <= bound or problem.is_out_of_time():
                break
            step /= 2
        witness = mean.add(trial.fit.coef, step)
        logs, iterate, step = moved, trial, 1.5 * step


def _settle_factors(problem: Problem, iterate: Iterate, shares: Floats) -> Iterate:
    """Alternate solves with closed-form updates of the groups' factors, at fixed `shares`.

    On a plain simplex the factors are 1, and nothing is solved.
    """
    for _ in range(MAX_FACTOR_UPDATES):
        weights = problem.weights_for(shares, iterate.prices)
        # At q = inf the gap is as large as the worst factor's error, however small its group.
        settled = np.allclose(weights, iterate.weights, rtol=SETTLED * problem.gap + 1e-12, atol=0)
        if settled or problem.is_out_of_time():
            break
        iterate = problem.solve(weights, iterate)
    return iterate


def _largest_spread(gradient: Floats, groups: Indices) -> float:
    lowest = np.full(groups.max() + 1, np.inf)
    np.minimum.at(lowest, groups, gradient)
    return float((gradient - lowest[groups]).max())


def simplemkl(problem: Problem) -> Iterator[Iterate]:
    """The reduced gradient method, where every value in the line search is an SVM solve."""
    groups = problem.simplices()
    iterate = problem.solve(problem.first_weights())
    while True:
        yield iterate
        moved = _descend(problem, iterate, groups)
        if moved is iterate:  # The values were too noisy to search, or the weights are optimal.
            problem.tighten(problem.accuracy / 10)
            moved = problem.solve(iterate.weights, iterate)
        iterate = moved


def _descend(problem: Problem, current: Iterate, groups: Indices) -> Iterate:
    """Follow one reduced gradient, dropping kernels while the value falls; then line-search."""
    gradient = -current.prices / 2
    order = np.lexsort((-current.weights, groups))
    pivots = order[np.searchsorted(groups[order], np.arange(groups.max() + 1))]
    direction = gradient[pivots][groups] - gradient
    while not problem.is_out_of_time():
        weights = current.weights
        direction[(weights == 0) & (direction < 0)] = 0.0
        direction[pivots] = 0.0
        direction[pivots] = -np.bincount(groups, direction)
        direction[np.isin(groups, np.flatnonzero(weights[pivots] == 0))] = 0.0
        slope = float((gradient * direction).sum())
        if not slope < 0:
            break
        falling = np.flatnonzero(direction < 0)
        lengths_to_zero = weights[falling] / -direction[falling]
        longest = float(lengths_to_zero.min())
        edge = np.maximum(weights + longest * direction, 0.0)
        edge[falling[lengths_to_zero <= longest * (1 + 1e-12)]] = 0.0
        trial = problem.solve(edge / np.bincount(groups, edge)[groups], current)
        if not problem.value(trial) < problem.value(current):
            return _line_search(problem, current, trial, slope * longest)
        current = trial
    return current


def _line_search(problem: Problem, start: Iterate, end: Iterate, slope: float) -> Iterate:
    """Backtrack from `end` towards `start` by Armijo's rule, and return `start` on failure.

    `slope` is the directional derivative along the whole segment.
    """
    move: Floats = end.weights - start.weights
    length, rise = 1.0, problem.value(end) - problem.value(start)
    for _ in range(MAX_SHRINKS):
        # The least of the parabola through the start, its slope and the last trial.
        length *= min(max(slope * length / (2 * (slope * length - rise)), 0.1), 0.5)
        trial = problem.solve(start.weights + length * move, start)
        rise = problem.value(trial) - problem.value(start)
        if rise <= ARMIJO * slope * length:
            return trial
        if problem.is_out_of_time():
            break
    return start
