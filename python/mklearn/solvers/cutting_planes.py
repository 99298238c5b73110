"""Solvers on a piecewise linear model from below of the optimal value, as the weights vary."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.optimize import nnls

from mklcore.linalg import cholesky, inner_products, solve_triangular
from mklcore.simplex import project
from mklearn.common.arrays import Floats, Indices, group_places
from mklearn.solvers.linear_program import LinearProgram
from mklearn.solvers.problem import Iterate, Problem

MAX_STEPS = 50


def cutting_planes(problem: Problem, level: float) -> Iterator[Iterate]:
    """Yield iterates of the extended level method: the last weights, projected on a level set.

    `level` lies between the model's lowest value (0) and the best value found (1). At 0 this is the
    semi-infinite linear programme, which minimises θ over the simplices with θ + slopes @ η >=
    offsets. Every solve gives a valid cut, however inexact.
    """
    iterate = problem.solve(problem.first_weights())
    yield iterate
    groups, unit = problem.simplices(), abs(problem.value(iterate)) or 1.0
    programme = LinearProgram(np.full(len(groups), np.inf))
    for members in group_places(groups).values():
        programme.add_row(members, np.ones(len(members)), 1.0, 1.0)
    slopes, offsets, coefs, best = [], [], [], math.inf
    while True:
        # Values are in the first one's unit, because HiGHS's tolerances are absolute.
        slopes.append(iterate.prices / (2 * unit))
        offsets.append(problem.task.dual(iterate.fit.coef) / unit)
        coefs.append(iterate.fit.coef)
        cut = np.append(slopes[-1], 1.0)
        is_added = programme.add_row(np.arange(len(cut)), cut, offsets[-1])
        if not is_added or (vertex := programme.minimize()) is None:
            return
        weights, lowest = np.maximum(vertex.point[:-1], 0.0), float(vertex.point[-1])
        weights /= np.bincount(groups, weights)[groups]
        best = min(best, problem.value(iterate) / unit)
        if not best > lowest:  # An inexact solve understated the best value, so forget it.
            best = math.inf
        elif depth := level * (best - lowest):
            floors = np.array(offsets) - (lowest + depth)
            near = project_above(iterate.weights, groups, np.array(slopes), floors, 0.01 * depth)
            weights = weights if near is None else near
        iterate = problem.solve(weights, iterate)
        # Mixed by the cuts' multipliers, the coefficients have a dual value of at least `lowest`.
        shares = np.maximum(vertex.multipliers[-len(coefs) :], 0.0)
        iterate.witness = sum(shares[t] * coefs[t] for t in np.flatnonzero(shares)) / shares.sum()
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
