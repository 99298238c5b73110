"""Each view's share of what the model predicts on rows that it has not seen.

On its own training rows a view of noise looks useful, since it memorises them. On rows left out it
can still earn a little: by chance, and because the kernel weights have seen those rows. Both are
taken off. docs/architecture.md has the formulas.
"""

import math
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mklcore.deadline import OutOfTime, interrupt_at
from mklearn.banks.bank import Bank
from mklearn.banks.build import build_bank
from mklearn.common.arrays import Floats, Indices
from mklearn.fitting.losses import Posed
from mklearn.fitting.methods.base import Outcome
from mklearn.fitting.training_set import TrainingSet
from mklearn.inputs.duplicates import number_distinct
from mklearn.resampling.folds import sample_folds
from mklearn.resampling.held_out import HeldOut, LeftOut, add_up, centred, credits_of, shares_of
from mklearn.resampling.refits import solve_roughly, terms_of, weight_factors, without_rows
from mklearn.solvers.solution import Solution

CONSTANT = 1e-8  # f counts as constant if it varies by less than this share of its size
# Out of time, a sample of rows stands in: as many as take this many kernel entries and seconds.
SAMPLED_ENTRIES, MOST_SAMPLED, SAMPLED_SECONDS = 2e7, 400, 0.25

Importances = dict[Hashable, float]


def view_importances(
    outcome: Outcome,
    posed: Posed,
    training: TrainingSet,
    views: Sequence[Hashable],
    cutoff: float,
) -> Importances | None:
    """Return each view's share of cov(f, y) on rows left out, summed over the outputs.

    The shares sum to 1, or are all 0 if the model has learned nothing, or NaN if there was no time
    to tell. The result is None if the model is not a sum over its kernels. `views` has the view of
    every candidate kernel, though `outcome` need list only those with weight.
    """
    if outcome.bank is None:
        return None
    solution, importances = outcome.solution, dict.fromkeys(views, 0.0)
    if np.ptp(solution.outputs, axis=1).max() <= CONSTANT * np.abs(solution.outputs).max():
        return importances
    if len(importances) == 1:
        return dict.fromkeys(views, 1.0)
    kept = [outcome.kernels[j].view for j in np.flatnonzero(solution.weights).tolist()]
    view_of = number_distinct(kept)
    is_sparse = len(view_of) < len(views)
    try:
        with interrupt_at(cutoff):
            credits = _credits(outcome.bank(), solution, view_of, is_sparse, posed, training)
    except OutOfTime:
        credits = _credits_on_a_sample(outcome, view_of, is_sparse, posed, training)
    return importances | shares_of(dict.fromkeys(kept), credits)


def _credits(
    bank: Bank,
    solution: Solution,
    view_of: Indices,
    is_sparse: bool,
    posed: Posed,
    training: TrainingSet,
) -> Floats:
    """Return a number for each view that has weight, in proportion to its importance."""
    if posed.task.targets is None:
        return _shares_of_variance(bank, solution, view_of, training.row_weights)
    sums = score_left_out(bank, solution, view_of, posed, training)
    freedom = _freedom_of_weights(sums, is_sparse) * (is_sparse or np.ptp(solution.weights) > 0)
    return credits_of(sums, view_of, freedom)


def _freedom_of_weights(sums: LeftOut, is_sparse: bool) -> Floats:
    """Return the degrees of freedom that learning each weight adds, by Stein's lemma.

    A sparse weight adds at most 1, as in the lasso. A dense one counts as an ℓ2 weight on a kernel
    of rank one, which adds 2 s (1 − s) / (1 + 2 s) if the fit shrinks that kernel's term by s.
    """
    if is_sparse:
        return np.ones(len(sums.products))
    shrinkage = sums.squares / np.maximum(np.abs(sums.products), sums.squares + 1e-300)
    return 2 * shrinkage * (1 - shrinkage) / (1 + 2 * shrinkage)


def _shares_of_variance(
    bank: Bank, solution: Solution, view_of: Indices, weights: Floats
) -> Floats:
    """Without a target there is nothing to memorise: return cov(f_view, f) on the training rows."""
    against, covariances = weights * centred(solution.outputs, weights), np.zeros(len(view_of))
    rows, order = np.arange(len(weights)), np.arange(len(view_of))
    for places, terms in terms_of(bank, solution.weights, solution.coef, rows, order):
        covariances[places] = np.einsum("jci,ci->j", terms, against)
    return np.bincount(view_of, covariances).astype(np.float64)


def _credits_on_a_sample(
    outcome: Outcome, view_of: Indices, is_sparse: bool, posed: Posed, training: TrainingSet
) -> Floats:
    """Return `_credits` from a quick refit to a few rows, once time is up; NaN if that fails."""
    kept, normalization = np.flatnonzero(outcome.solution.weights), outcome.normalization
    size = int(min(math.sqrt(SAMPLED_ENTRIES / len(kept)), MOST_SAMPLED))
    # A ValueError says that the sample has only one class.
    with suppress(OutOfTime, ValueError), interrupt_at(time.perf_counter() + SAMPLED_SECONDS):
        sample = training.sample(size)
        posed = posed.on_sample(sample)
        kernels = [outcome.kernels[j] for j in kept.tolist()]
        weights = outcome.solution.weights[kept]
        normalization = replace(normalization, scales=np.asarray(normalization.scales)[kept])
        bank = build_bank(kernels, sample.features, sample.row_weights, normalization, None)
        fit = solve_roughly(posed.task, bank.combine(weights))
        solution = Solution(weights, fit.coef, fit.intercept, fit.outputs)
        if (credits := _credits(bank, solution, view_of, is_sparse, posed, sample)).any():
            return credits
    return np.full(view_of.max() + 1, np.nan)


def score_left_out(
    bank: Bank, solution: Solution, view_of: Indices, posed: Posed, training: TrainingSet
) -> LeftOut:
    """Fit the coefficients again without each of some folds, and score on that fold.

    `view_of` numbers the view of each kernel that has weight.
    """
    numbers, row_weights = training.draws, training.row_weights

    def held_out(rows: Indices) -> HeldOut:
        task = posed.reweighted(weight_factors(len(training.X), training.rows[rows])).task
        start = without_rows(solution.coef, rows) if solution.coef.ndim == 2 else None
        kernel = bank.combine(solution.weights)
        coef = without_rows(solve_roughly(task, kernel, start).coef, rows)
        terms = terms_of(bank, solution.weights, coef, rows, np.argsort(view_of))
        f, y = kernel.dot(coef, np.sort(rows))[:, rows.argsort().argsort()], posed.task.targets
        return HeldOut(row_weights[rows], numbers[rows], f, y[:, rows], terms)

    return add_up(map(held_out, sample_folds(numbers)), view_of, row_weights.sum())
