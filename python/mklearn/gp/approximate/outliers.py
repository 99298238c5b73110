"""Gross errors in y among many rows, by the rule of the exact fit, from the Nyström residuals."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from mklearn.batches.on_cluster import Batches
from mklearn.common.arrays import Floats, Indices
from mklearn.gp import outliers as rule
from mklearn.gp.approximate.nystrom import Nystrom
from mklearn.gp.approximate.points import ASIDE, Points, is_among, pick
from mklearn.gp.approximate.pool import Pool
from mklearn.gp.exact import fit_exactly
from mklearn.gp.memory import MemoryPlan
from mklearn.gp.outcome import ExactFit
from mklearn.gp.problem import Problem
from mklearn.solvers.loop import Limits

MOST_GROSS = 2**18  # rows, which this process holds the errors of
N_SCALED = 4000  # rows, that measure the usual error
N_JUDGED = 500  # rows of the fit that may clear the suspects, who are a fifth of them at most


def fit_without_gross_errors(
    nystrom: Nystrom, batches: Batches, pool: Pool, sample: ExactFit, limits: Limits
) -> tuple[Pool, Batches, Batches]:
    """Fit the Nyström part, and return the pool and the batches with gross errors set aside.

    The batches come twice: as they were fitted, and with their residuals.
    """
    problem, adapts = pool.problem, pool.problem.response.adapts
    with_scores = bool(problem.training.covariates) and problem.response.is_real
    outliers = examined = cleared = pool.outliers
    if adapts:  # These would spoil the first fit, so they start aside, on trial.
        in_sample = pool.sampled[sample.problem.place_of < 0]
        outliers = pool.numbers[np.union1d(in_sample, rule.find_extremes(problem.y))]
    for round_ in range(1, rule.MOST_ROUNDS + 1):
        kept = batches.map(partial(_set_aside, outliers)) if len(outliers) else batches
        nystrom.fit(kept)
        if problem.groups is None:
            fitted = nystrom.subtract(kept, pool.n_rows, with_scores)
        else:
            fitted = kept.map(nystrom.leave_batch_out)
        if not adapts or round_ == rule.MOST_ROUNDS:
            break
        gross = np.setdiff1d(_find_gross(fitted, pool, round_ == 1), cleared)
        if len(gross) >= rule.LEAST_KIND and len(np.setdiff1d(gross, examined)):
            explained = _find_explained(gross, batches, pool, sample.problem, limits)
            cleared, examined = np.append(cleared, explained), np.append(examined, gross)
        if np.array_equal(gross := np.setdiff1d(gross, cleared), outliers):
            break
        outliers = gross
    return pool.without(outliers), kept, fitted.map(_without_residuals) if len(outliers) else fitted


def _set_aside(numbers: Indices, points: Points) -> Points:
    return replace(points, shares=np.where(is_among(numbers, points.numbers), ASIDE, points.shares))


def _without_residuals(points: Points) -> Points:
    """Return the points with no residual in the rows that are set aside."""
    return replace(points, residuals=points.residuals * (points.shares > ASIDE)[:, None])


def _find_gross(fitted: Batches, pool: Pool, on_trial: bool) -> Indices:
    """Return the increasing numbers of the rows with gross residuals; `on_trial`, doubtful."""
    scales, some = pool.problem.units.scales, pool.order[:N_SCALED]
    errors = _errors(pick(fitted, pool.numbers[some])) * scales[:, None]
    spreads = rule.robust_spreads(errors, pool.problem.y[:, some]) / scales
    count = min(math.ceil(rule.MOST_SHARE * pool.n_rows), MOST_GROSS) + rule.N_TAIL + 2
    sizes, numbers = fitted.reduce(partial(_sizes, spreads), partial(_largest, count))
    gross = rule.beyond_gap(sizes, pool.n_rows, rule.DOUBTFUL if on_trial else rule.FALSE_ALARMS)
    return np.sort(numbers[gross]).astype(np.intp)


def _errors(points: Points) -> Floats:
    return points.residuals.T * np.sqrt(points.precisions / (1 - points.leverages))


def _sizes(spreads: Floats, points: Points) -> Floats:
    return np.array([rule.error_sizes(_errors(points), spreads), points.numbers])


def _largest(count: int, *parts: Floats) -> Floats:
    both = np.hstack(parts)
    return both[:, np.argpartition(-both[0], min(count, both.shape[1]) - 1)[:count]]


def _find_explained(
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
    is_cleared = rule.are_explained(errors, y - np.median(found.targets.y, axis=1, keepdims=True))
    untried = np.setdiff1d(suspects, tried) if is_cleared.mean() > 0.5 else tried[:0]
    return np.append(rule.of_one_kind(tried, is_cleared), untried)
