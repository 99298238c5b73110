"""Gross errors in y, such as typos and codes for "missing": finding them, and fitting without them.

An error is gross if a gap parts it from the others' left-out errors, and if that gap is too wide
for their own tail. So the long tail of a skewed y stays in the fit, and its mean stays right.
"""

import math
import time
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from mklcore.deadline import OutOfTime, interrupt_at
from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.common.messages import name_rows, show_value, warn
from mklearn.gp.covariance import NotDefinite
from mklearn.gp.ep import Conditioned
from mklearn.gp.exact import fit_exactly
from mklearn.gp.memory import MemoryPlan
from mklearn.gp.outcome import ExactFit
from mklearn.gp.problem import Problem
from mklearn.solvers.loop import Limits

LEAST_SIZE, LEAST_GAP = 6.0, 1.5  # in robust deviations; and over the largest error that stays
MOST_SHARE, LEAST_ROWS = 0.1, 12
N_TAIL, FALSE_ALARMS = 30, 0.002  # errors that measure the tail; and the level of its test
DOUBTFUL = 0.05  # the level at which rows are set aside on trial
# Rows whose squared errors add under this share to the others' cannot have spoiled the fit.
HARMLESS = 0.25
NORMAL_SLACK = 1.25  # Up to so many times the largest normal score, the rest has no long tail.
FINEST = 1e-3  # of the spread of y. Without noise, any kink would be gross.
LEAST_KIND, MOST_ROUNDS = 2, 4


def fit_robustly(
    whole: Problem, plan: MemoryPlan, limits: Limits, is_sample: bool = False
) -> ExactFit | None:
    """Return the exact fit without the rows that are gross errors under that same fit.

    Such rows spoil the fit that should show them. So doubtful ones are set aside on trial, and each
    fit judges all the rows anew.
    """
    if not whole.response.adapts:
        return fit_exactly(whole, plan, limits, is_sample)
    extremes, started = find_extremes(whole.y), time.perf_counter()
    # A fit to values that stand out by themselves is likely to be made again, and leaves time.
    kept = (limits.deadline - started) * 0.6 if len(extremes) and limits.max_time else 0.0
    first = fit_exactly(whole, plan, limits._replace(reserve=limits.reserve + kept), is_sample)
    if first is None:
        return None
    fit, seconds = first, time.perf_counter() - started
    aside = tried = cleared = extremes[:0]
    # Rows that were set aside on trial mostly come back, and the first fit is then judged again.
    judge_first = cache(partial(_judge, whole, first, first, extremes, plan))
    for rounds_left in reversed(range(MOST_ROUNDS)):
        try:
            with interrupt_at(limits.cutoff):
                sizes, is_explained = (
                    judge_first() if fit is first else _judge(whole, first, fit, extremes, plan)
                )
            gross = beyond_gap(sizes)
            doubtful = np.union1d(beyond_gap(sizes, level=DOUBTFUL), extremes)
            cleared = np.union1d(cleared, of_one_kind(doubtful, is_explained[doubtful]))
            if np.square(sizes[doubtful]).sum() < HARMLESS * len(sizes):
                doubtful = gross
        except (OutOfTime, NotDefinite):
            gross = doubtful = np.union1d(aside, extremes)
        n_fits = (limits.deadline - time.perf_counter()) / seconds  # that there is time for
        if rounds_left and (n_fits > 2 or (kept and fit is first)):
            gross = np.union1d(gross, np.setdiff1d(doubtful, tried))
        gross = np.setdiff1d(gross, cleared)
        if np.array_equal(gross, aside) or (n_fits < 0.5 and (len(aside) or not kept)):
            break
        aside, tried = gross, np.union1d(tried, gross)
        fit.covariance = None  # Its matrix makes room for the next.
        refit = fit_exactly(whole.without(aside), plan, limits, is_sample) if len(aside) else first
        fit = refit or fit
    if fit is first and kept and first.shortfall and n_fits > 1:
        return fit_exactly(whole, plan, limits, is_sample)
    return fit


def find_extremes(y: Floats) -> Indices:
    """Return the positions of the rows whose y stands out by itself, whatever X says."""
    return find_gross(_centred(y), y)


def find_gross(errors: Floats, y: Floats) -> Indices:
    """Return the positions of the rows whose errors in y are gross."""
    return beyond_gap(error_sizes(errors, robust_spreads(errors, y)))


def error_sizes(errors: Floats, spreads: Floats) -> Floats:
    """Return each row's largest error over its output's spread; 0 if it cannot be predicted."""
    return np.nan_to_num(np.abs(errors) / spreads[:, None]).max(axis=0)


def robust_spreads(errors: Floats, y: Floats) -> Floats:
    """Return the deviation of each output's errors, or infinity if y has too few values to judge.

    Rows at a value that most of y has, as insurance claims have 0, say nothing about the others.
    A y of a few grades has at least the error of its rounding, so the next grade is not gross.
    """
    spreads = np.full(len(y), np.inf)
    for k, (own, offsets) in enumerate(zip(errors, _centred(y), strict=True)):
        counts = np.isfinite(own) & ((offsets != 0) | (np.mean(offsets == 0) <= 0.5))
        if counts.sum() >= LEAST_ROWS:
            quartiles = np.quantile(np.abs([own[counts], FINEST * offsets[counts]]), 0.75, axis=1)
            steps = np.diff(np.unique(offsets))
            rounding = np.quantile(steps, 0.5, method="lower") / math.sqrt(12)
            spreads[k] = max(quartiles.max() / ndtri(0.875), rounding)
    return spreads


def _centred(y: Floats) -> Floats:
    return y - np.median(y, axis=1, keepdims=True)


def beyond_gap(sizes: Floats, n_rows: int | None = None, level: float = FALSE_ALARMS) -> Indices:
    """Return the positions of the gross ones among the `sizes`, the largest errors of `n_rows`.

    Under a Pareto tail, k times the k-th gap between the largest logarithms is exponential, and the
    gaps below it measure its mean (Hill 1975).
    """
    n_rows, order = n_rows or len(sizes), np.argsort(-sizes, kind="stable")
    ordered, count = sizes[order] + 1e-300, min(N_TAIL, n_rows // 4)
    gaps = -np.diff(np.log(ordered))
    spacings = gaps * np.arange(1, len(ordered))
    is_wide = (ordered[:-1] >= LEAST_SIZE) & (gaps >= math.log(LEAST_GAP))
    for k in np.flatnonzero(is_wide[: math.ceil(MOST_SHARE * n_rows)])[::-1].tolist():
        tail = spacings[k + 1 :][:count].sum() + 1e-300
        is_normal = ordered[k + 1] <= NORMAL_SLACK * -ndtri(0.25 / n_rows)
        if is_normal or count * math.log1p(spacings[k] / tail) > -math.log(level):
            return np.sort(order[: k + 1])
    return order[:0]


def _judge(
    whole: Problem, first: ExactFit, fit: ExactFit, extremes: Indices, plan: MemoryPlan
) -> tuple[Floats, Mask]:
    """Return the size of each row's error under a `fit`, and which rows other suspects explain.

    A gross error spoils its neighbours' predictions too, so all the suspects are hidden at once.
    """
    if len(first.rows) < len(whole.rows) or len(fit.rows) < len(fit.problem.rows):
        raise OutOfTime
    problem = replace(whole, units=fit.problem.units)
    targets = replace(problem.targets, low_rank=first.targets.low_rank)
    *weights, noise = fit.variances.mean(axis=0)

    def sizes(errors: Floats, variances: Floats) -> Floats:
        totals = np.nan_to_num(variances) + fit.variances[:, -1:] / targets.precisions
        errors = errors * np.sqrt(np.median(totals, axis=1, keepdims=True) / totals)
        errors *= problem.units.scales[:, None]
        return error_sizes(errors, robust_spreads(errors, whole.y))

    places = fit.problem.place_of[whole.rows]
    seen = np.where(places < 0, np.nan, (fit.targets.y - fit.alone.mean)[:, places])
    rough = sizes(seen, np.broadcast_to(fit.alone.variance, fit.targets.y.shape)[:, places])
    suspects = np.argsort(-rough)[: math.ceil(MOST_SHARE * len(rough))]
    suspects = np.union1d(
        suspects[rough[suspects] >= LEAST_SIZE], np.union1d(extremes, np.flatnonzero(places < 0))
    )
    if not len(suspects):
        return rough, np.zeros(len(rough), bool)
    if fit.covariance and fit is first and not targets.low_rank:
        errors, totals = fit.covariance.errors_hiding(suspects)
        return sizes(errors, totals - noise / targets.precisions), are_explained(seen, errors)
    support = first.support if targets.low_rank else None
    bank = whole.bank(list(fit.kernels), fit.normalization, plan.workspace, support)
    hidden = replace(targets, y=targets.y.copy(), precisions=targets.precisions.copy())
    hidden.y[:, suspects], hidden.precisions[suspects] = 0.0, 1e-7 * noise
    gram = partial(bank.sum_matrix, np.array(weights))
    mean, variance = Conditioned(hidden, hidden.sites(), gram, noise).cavity
    return sizes(targets.y - mean, variance), are_explained(seen, targets.y - mean)


def are_explained(with_others: Floats, without: Floats) -> Mask:
    """Mark the suspects that the others predict, as the rows of a rare but real kind do."""
    return np.abs(with_others).max(axis=0) < np.abs(without).max(axis=0) / 4


def of_one_kind(suspects: Indices, is_explained: Mask) -> Indices:
    """Return the suspects that are explained, unless they are as few as overfitting explains."""
    is_kind = is_explained.sum() >= max(LEAST_KIND, len(suspects) / 4)
    return suspects[is_explained & is_kind]


def warn_of_outliers(rows: Indices, labels: Any) -> None:
    """Name the rows that were set aside, by position, and by their `labels` if those differ."""
    names = [
        f"{row}"
        if labels is None or str(labels[row]) == str(row)
        else f"{row} ({show_value(labels[row])})"
        for row in rows.tolist()
    ]
    warn(
        f"y is far from what the other rows predict in {name_rows(names)}, so the fit sets "
        f"{'it' if len(rows) == 1 else 'them'} aside; see outliers_. Look for a typo or a code for "
        'a missing value. To make every row count, set likelihood="gaussian".'
    )
