"""Solvers on a piecewise linear model from below of the optimal value, as the weights vary."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from mklcore.linalg import cholesky, inner_products, solve_triangular
from mklcore.simplex import project
from mklearn.common.arrays import Floats, Indices
from mklearn.solvers.linear_program import LinearProgram
from mklearn.solvers.problem import Iterate, Problem

LEVEL = 0.5  # between the model's lowest value (0) and the best value found (1)
MAX_STEPS = 50


class Lowest(NamedTuple):
    """The minimum of the cutting-plane model."""

    weights: Floats
    value: float  # in the model's `unit`
    coef: Floats  # the cuts' coefficients, mixed so that their dual value is at least `value`


class CuttingPlanes:
    """The linear programme: minimise θ over the simplices, with θ + slopes @ η >= offsets.

    Every solve gives a valid cut, however inexact.
    """

    def __init__(self, problem: Problem, first: Iterate) -> None:
        self._task = problem.task
        self.groups = problem.simplices()
        self.unit = abs(problem.value(first)) or 1.0  # HiGHS's tolerances are absolute.
        self.slopes: list[Floats] = []
        self.offsets: list[float] = []
        self._coefs: list[Floats] = []
        self._lp = LinearProgram(np.full(len(self.groups), np.inf))
        for group in range(self.groups.max() + 1):
            members = np.flatnonzero(self.groups == group)
            self._lp.add_row(members, np.ones(len(members)), 1.0, 1.0)

    def cut_and_minimize(self, iterate: Iterate) -> Lowest | None:
        """Add an iterate's cut and return the model's lowest point, or None if the LP fails."""
        self.slopes.append(iterate.prices / (2 * self.unit))
        self.offsets.append(self._task.dual(iterate.fit.coef) / self.unit)
        self._coefs.append(iterate.fit.coef)
        row = np.append(self.slopes[-1], 1.0)
        added = self._lp.add_row(np.arange(len(row)), row, self.offsets[-1])
        vertex = self._lp.minimize() if added else None
        if vertex is None:
            return None
        weights, value = np.maximum(vertex.point[:-1], 0.0), float(vertex.point[-1])
        shares = np.maximum(vertex.multipliers[-len(self._coefs) :], 0.0)
        coef = sum(shares[t] * self._coefs[t] for t in np.flatnonzero(shares).tolist())
        weights /= np.bincount(self.groups, weights)[self.groups]
        return Lowest(weights, value, coef / shares.sum())


def silp(problem: Problem) -> Iterator[Iterate]:
    """Yield iterates of the semi-infinite linear programme, each where the model is lowest."""
    iterate = problem.solve(problem.first_weights())
    yield iterate
    planes = CuttingPlanes(problem, iterate)
    while lowest := planes.cut_and_minimize(iterate):
        iterate = problem.solve(lowest.weights, iterate).with_witness(lowest.coef)
        yield iterate


def level(problem: Problem) -> Iterator[Iterate]:
    """Yield iterates of the extended level method: the last weights, projected on a level set."""
    iterate = problem.solve(problem.first_weights())
    yield iterate
    planes = CuttingPlanes(problem, iterate)
    best = math.inf
    while lowest := planes.cut_and_minimize(iterate):
        best = min(best, problem.value(iterate) / planes.unit)
        weights = None
        if best > lowest.value:
            depth = LEVEL * (best - lowest.value)
            floors = np.array(planes.offsets) - (lowest.value + depth)
            slopes = np.array(planes.slopes)
            weights = project_above(iterate.weights, planes.groups, slopes, floors, 0.01 * depth)
        else:  # An inexact solve understated the best value, so forget it.
            best = math.inf
        iterate = problem.solve(lowest.weights if weights is None else weights, iterate)
        iterate = iterate.with_witness(lowest.coef)
        yield iterate


def project_above(
    point: Floats, groups: Indices, slopes: Floats, floors: Floats, tolerance: float
) -> Floats | None:
    """Return the nearest weights on the simplices with slopes @ weights >= floors, or None.

    This is Newton's method on the cuts' multipliers, which are few however many kernels there are.
    """

    def evaluate(multipliers: Floats) -> tuple[Floats, Floats, float]:
        weights = project(point + np.einsum("t,tj->j", multipliers, slopes), groups)
        shortfalls = floors - np.einsum("tj,j->t", slopes, weights)
        dual = np.square(weights - point).sum() / 2 + (multipliers * shortfalls).sum()
        return weights, shortfalls, dual

    multipliers = np.zeros(len(floors))
    weights, shortfalls, dual = evaluate(multipliers)
    for _ in range(MAX_STEPS):
        cuts = np.flatnonzero((multipliers > 0) | (shortfalls > 0))
        if np.abs(shortfalls[cuts]).max(initial=0.0) <= tolerance:
            return weights
        move = np.zeros(len(floors))
        tangents = _along_face(slopes[cuts], weights, groups)
        ridge = 1e-12 * np.square(slopes[cuts]).sum(axis=1).max()
        target = _newton_point(tangents, ridge, multipliers[cuts], shortfalls[cuts])
        if target is None:
            return None
        move[cuts] = target - multipliers[cuts]
        for length in 0.25 ** np.arange(25):
            trial = evaluate(multipliers + length * move)
            if trial[2] > dual:
                break
        else:
            return None
        multipliers = multipliers + length * move
        weights, shortfalls, dual = trial
    return None


def _along_face(vectors: Floats, weights: Floats, groups: Indices) -> Floats:
    """Project each vector onto the directions in which `weights` can move both ways."""
    used = np.flatnonzero(weights)
    part, labels = np.take(vectors, used, axis=1), groups[used]
    means = np.array([np.bincount(labels, row) for row in part]) / np.bincount(labels)
    return np.ascontiguousarray(part - means[:, labels])


def _newton_point(tangents: Floats, ridge: float, start: Floats, gradient: Floats) -> Floats | None:
    """Maximise gradient @ d - |d @ tangents|² / 2 over start + d >= 0, as least squares."""
    factor = inner_products(tangents, tangents) + ridge * np.eye(len(tangents))
    if not cholesky(factor):
        return None
    factor, right = np.triu(factor), gradient[None].copy()
    solve_triangular(factor, right, True)
    try:
        return nnls(factor, right[0] + np.einsum("st,t->s", factor, start))[0]
    except (RuntimeError, np.linalg.LinAlgError):
        return None
