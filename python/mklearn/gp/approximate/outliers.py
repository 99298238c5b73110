"""Gross errors in y among many rows, by the rule of the exact fit, from the Nyström residuals."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from mklearn.batches.base import Batches
from mklearn.common.arrays import Floats, Indices
from mklearn.gp.approximate.points import ASIDE, Points, is_among, pick
from mklearn.gp.approximate.pool import Pool
from mklearn.gp.exact import fit_exactly
from mklearn.gp.memory import MemoryPlan
from mklearn.gp.outliers import (
    DOUBTFUL,
    FALSE_ALARMS,
    MOST_SHARE,
    N_TAIL,
    are_explained,
    beyond_gap,
    error_sizes,
    of_one_kind,
    robust_spreads,
)
from mklearn.gp.problem import Problem
from mklearn.solvers.loop import Limits

MOST_GROSS = 2**18  # rows, which this process holds the errors of
N_SCALED = 4000  # rows, that measure the usual error
N_JUDGED = 500  # rows of the fit that may clear the suspects, who are a fifth of them at most


def set_aside(numbers: Indices, points: Points) -> Points:
    return replace(points, shares=np.where(is_among(numbers, points.numbers), ASIDE, points.shares))


def without_residuals(points: Points) -> Points:
    """Return the points with no residual in the rows that are set aside."""
    return replace(points, residuals=points.residuals * (points.shares > ASIDE)[:, None])


def find_gross(fitted: Batches, pool: Pool, n_rows: int, on_trial: bool) -> Indices:
    """Return the increasing numbers of the rows with gross residuals; `on_trial`, doubtful."""
    scales, some = pool.problem.units.scales, pool.order[:N_SCALED]
    errors = _errors(pick(fitted, pool.numbers[some])) * scales[:, None]
    spreads = robust_spreads(errors, pool.problem.y[:, some]) / scales
    count = min(math.ceil(MOST_SHARE * n_rows), MOST_GROSS) + N_TAIL + 2
    sizes, numbers = fitted.reduce(partial(_sizes, spreads), partial(_largest, count))
    return np.sort(
        numbers[beyond_gap(sizes, n_rows, DOUBTFUL if on_trial else FALSE_ALARMS)]
    ).astype(np.intp)


def _errors(points: Points) -> Floats:
    return points.residuals.T * np.sqrt(points.precisions / (1 - points.leverages))


def _sizes(spreads: Floats, points: Points) -> Floats:
    return np.array([error_sizes(_errors(points), spreads), points.numbers])


def _largest(count: int, *parts: Floats) -> Floats:
    both = np.hstack(parts)
    return both[:, np.argpartition(-both[0], min(count, both.shape[1]) - 1)[:count]]


def find_explained(
    suspects: Indices, batches: Batches, pool: Pool, sample: Problem, limits: Limits
) -> Indices:
    """Return the suspects that predict each other, in an exact fit to them and a few more rows.

    They are rows of a rare but real kind, which the sample that chose the kernel may have lacked.
    """
    size = min(N_JUDGED, len(sample.rows))
    tried = suspects[:: 5 * len(suspects) // size + 1]
    others = np.setdiff1d(pool.numbers[pool.order[: size - len(tried)]], suspects)
    points = pick(batches, np.append(tried, others))
    rows, precisions = np.arange(len(points)), points.given_precisions
    whole = pool.problem.training
    training = replace(
        whole, settings=sample.training.settings, X=points.rows, rows=rows, row_weights=precisions
    )
    training.design = whole.design._replace(values=np.ascontiguousarray(points.design.T))
    given = {"y": points.given_y, "precisions": precisions, "groups": points.groups}
    problem = Problem.of(training, sample.response._replace(adapts=False, **given), False)
    found = fit_exactly(problem, MemoryPlan.of(problem, math.inf), limits, is_sample=True)
    if found is None or len(found.rows) < len(problem.rows):
        return suspects[:0]
    places = problem.place_of[: len(tried)]
    errors, y = (own[:, places] for own in (found.targets.y - found.alone.mean, found.targets.y))
    is_cleared = are_explained(errors, y - np.median(found.targets.y, axis=1, keepdims=True))
    untried = np.setdiff1d(suspects, tried)
    return np.append(
        of_one_kind(tried, is_cleared), untried if is_cleared.mean() > 0.5 else untried[:0]
    )
