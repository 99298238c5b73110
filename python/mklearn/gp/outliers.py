"""Gross errors in y, such as typos and codes for "missing": finding them, and fitting without them.

An error is gross if a gap parts it from the others' left-out errors, and if that gap is too wide
for their own tail. So the long tail of a skewed y stays in the fit, and its mean stays right.
"""

import math
import time
from dataclasses import replace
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
NORMAL_SLACK = 1.25  # Up to so many times the largest normal score, the rest has no long tail.
FINEST = 1e-3  # of the spread of y. Without noise, any kink would be gross.
MOST_ROUNDS = 4


def fit_robustly(
    problem: Problem, plan: MemoryPlan, limits: Limits, is_sample: bool = False
) -> ExactFit | None:
    """Return the exact fit, made again without gross errors for as long as it shows any."""
    if not problem.response.adapts:
        return fit_exactly(problem, plan, limits, is_sample)
    for round_ in range(1, MOST_ROUNDS + 1):
        started, y = time.perf_counter(), _centred(problem.y)
        # A fit to values that stand out by themselves is likely to be made again, and leaves time.
        stands_out = len(beyond_gap(error_sizes(y, robust_spreads(y, y))))
        kept = (limits.deadline - started) * 0.6 if stands_out and limits.max_time else 0.0
        fit = fit_exactly(problem, plan, limits._replace(reserve=limits.reserve + kept), is_sample)
        is_late = limits.deadline - time.perf_counter() < (time.perf_counter() - started) / 2
        if fit is None or round_ == MOST_ROUNDS or (is_late and not stands_out):
            break
        if not len(gross := _gross_errors(fit, plan, limits)):
            if kept and fit.shortfall and not is_late:
                return fit_exactly(problem, plan, limits, is_sample)
            break
        problem = problem.without(gross)
    return fit


def error_sizes(errors: Floats, spreads: Floats) -> Floats:
    """Return each row's largest error over its output's spread; 0 if it cannot be predicted."""
    return np.nan_to_num(np.abs(errors) / spreads[:, None]).max(axis=0)


def robust_spreads(errors: Floats, y: Floats) -> Floats:
    """Return the deviation of each output's errors, or infinity if y has too few values to judge.

    Rows at a value that most of y has, as insurance claims have 0, say nothing about the others.
    """
    spreads = np.full(len(y), np.inf)
    for k, (own, offsets) in enumerate(zip(errors, _centred(y), strict=True)):
        counts = np.isfinite(own) & ((offsets != 0) | (np.mean(offsets == 0) <= 0.5))
        if counts.sum() >= LEAST_ROWS:
            quartiles = np.quantile(np.abs([own[counts], FINEST * offsets[counts]]), 0.75, axis=1)
            spreads[k] = quartiles.max() / ndtri(0.875)
    return spreads


def _centred(y: Floats) -> Floats:
    return y - np.median(y, axis=1, keepdims=True)


def beyond_gap(sizes: Floats, n_rows: int | None = None) -> Indices:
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
        if is_normal or count * math.log1p(spacings[k] / tail) > -math.log(FALSE_ALARMS):
            return np.sort(order[: k + 1])
    return order[:0]


def _gross_errors(fit: ExactFit, plan: MemoryPlan, limits: Limits) -> Indices:
    """Return the positions of the gross errors among the problem's distinct rows.

    One spoils its neighbours' predictions too, so all the suspects are hidden and judged again.
    """
    targets, y, noise = fit.targets, fit.problem.y[:, fit.rows], fit.estimate.variances[:, -1:]

    def sizes(errors: Floats, variances: Floats) -> Floats:
        totals = np.nan_to_num(variances) + noise / targets.precisions
        errors = errors * np.sqrt(np.median(totals, axis=1, keepdims=True) / totals)
        errors *= fit.problem.units.scales[:, None]
        return error_sizes(errors, robust_spreads(errors, y))

    first = sizes(seen := targets.y - fit.alone.mean, fit.alone.variance)
    suspects = np.argsort(-first)[: math.ceil(MOST_SHARE * len(first))]
    suspects = suspects[first[suspects] >= LEAST_SIZE]
    if not len(suspects):
        return suspects
    try:
        with interrupt_at(limits.cutoff):
            support = None if len(fit.support) == len(fit.problem.rows) else fit.support
            bank = fit.bank or fit.problem.bank(
                list(fit.kernels), fit.normalization, plan.workspace, support
            )
            *weights, shared = fit.estimate.variances.mean(axis=0)
            hidden = replace(targets, y=targets.y.copy(), precisions=targets.precisions.copy())
            hidden.y[:, suspects], hidden.precisions[suspects] = 0.0, 1e-7 * shared
            gram = lambda: bank.sum_matrix(np.array(weights))  # noqa: E731
            mean, variance = Conditioned(hidden, hidden.sites(), gram, shared).cavity
    except (OutOfTime, NotDefinite):
        mean, variance = fit.alone
    gross = beyond_gap(sizes(targets.y - mean, variance))
    return fit.rows[gross[~are_explained(seen[:, gross], (targets.y - mean)[:, gross])]]


def are_explained(with_others: Floats, without: Floats) -> Mask:
    """Mark the suspects that the others predict, as the rows of a rare but real kind do."""
    return np.abs(with_others).max(axis=0) < np.abs(without).max(axis=0) / 2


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
