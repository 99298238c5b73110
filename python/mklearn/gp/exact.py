"""Exact inference: variance components for given kernels, or the default kernels' whole model."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from mklcore.deadline import OutOfTime, interrupt_at
from mklcore.linalg import cholesky
from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.common.linalg import pivoted_cholesky
from mklearn.fitting.fit import no_model_in_time
from mklearn.gp import importances
from mklearn.gp.covariance import LowRank
from mklearn.gp.default_kernel.fit import fit_default_kernels
from mklearn.gp.ep import propagate
from mklearn.gp.likelihoods import Ordinal, Probit
from mklearn.gp.memory import MemoryPlan
from mklearn.gp.outcome import ExactFit, run_search, search_weights
from mklearn.gp.problem import Problem
from mklearn.gp.reml import Estimate, Reml, sizes_beside
from mklearn.gp.variance_errors import population_sizes, repeat_the_noise
from mklearn.kernels.normalization import Normalization
from mklearn.solvers.loop import Limits

RESIDUAL = 1e-12  # the share of a diagonal entry that a factor of low rank may leave out


def fit_exactly(
    problem: Problem, plan: MemoryPlan, limits: Limits, is_sample: bool = False
) -> ExactFit | None:
    """Return the exact fit; or None, before any search, if the plan has no room for it.

    On the sample of an approximate fit, the default kernels' importances are not measured.
    """
    try:
        with interrupt_at(limits.cutoff):
            if not problem.structure:
                return _fit_given(problem, plan, limits)
            if not plan.has_dense_room:
                return None
            return fit_default_kernels(problem, problem.structure, plan, limits, is_sample)
    except OutOfTime:
        return _fit_constant(problem, limits)


def _fit_given(problem: Problem, plan: MemoryPlan, limits: Limits) -> ExactFit | None:
    """Fit by plain REML, on a few support rows if the kernels' sum has low rank."""
    settings, kernels = problem.settings, [*problem.training.kernels, *problem.group_kernels]
    rows = np.arange(len(problem.rows))
    on_rows = partial(problem.bank, kernels, workspace=plan.workspace)
    sample = np.sort(np.random.RandomState(0).permutation(rows)[: max(plan.most_rank, 0) + 1])
    if not plan.has_dense_room and (
        plan.most_rank < 1 or _is_definite(on_rows(Normalization(), places=sample))
    ):
        return None
    bank = whole = on_rows(Normalization(settings.normalize), backend=settings.backend)
    is_high = whole.indefinite or _is_definite(whole, sample)
    low_rank = None if is_high else _interpolate(whole, plan.most_rank)
    if low_rank:
        bank = on_rows(whole.normalization, places=low_rank.support)
    elif not plan.has_dense_room:
        return None
    sizes = sizes_beside(targets := replace(problem.targets, low_rank=low_rank), bank)
    search = search_weights(problem, targets, bank, sizes, np.eye(len(kernels)), plan)
    history, shortfall = run_search(search, settings, limits, problem.evidence_shifts.sum())
    fit = ExactFit(problem, rows, kernels, history, shortfall, **vars(search.estimate()))
    fit.normalization, fit.indefinite = bank.normalization, list(bank.indefinite)
    fit.bank = bank if settings.is_precomputed else None
    # At low rank no row is memorised, and copies may stay.
    if isinstance(search, Reml) and (problem.groups is not None or not low_rank):
        fit.left_out = search.conditioned.left_out(problem.repeats(rows))
    elif problem.groups is not None:
        fit.left_out = fit.left_out_by_group(bank)
    with suppress(OutOfTime):
        fit.importances = importances.of_given_kernels(fit, whole, bank)
    is_lost: Mask | bool = False
    if isinstance(targets.likelihood, Probit | Ordinal):
        used = fit.variances.max(axis=0)
        is_lost = repeat_the_noise(whole, targets.design, targets.precisions, used)
    fit.find_components(population_sizes(whole, kernels) * (sizes > 0), is_lost)
    return fit


def _fit_constant(problem: Problem, limits: Limits) -> ExactFit:
    """Return the model of the fixed effects alone, for when time runs out before any other."""
    kernels = [*problem.training.resolved, *problem.group_kernels]
    rows = np.arange(len(problem.rows))
    targets = replace(problem.targets, low_rank=LowRank(rows[:1], np.ones((1, len(rows)))))
    gram = partial(np.zeros, (1, 1))
    conditioned = propagate(targets, targets.sites(), gram, tol=0.02, most_sweeps=8)
    estimate = Estimate.of(conditioned, np.zeros(len(kernels)))
    step = {
        "objective": float((estimate.values + problem.evidence_shifts).sum()),
        "stationarity": math.inf,
        "active_kernels": 0,
        "seconds": time.perf_counter() - limits.started,
    }
    fit = ExactFit(problem, rows, kernels, [step], no_model_in_time(limits), **vars(estimate))
    fit.importances, fit.gave_up = dict.fromkeys(problem.training.views, 0.0), True
    return fit


def _even_weights(bank: Bank) -> Floats:
    """Return weights for a sum of the kernels whose range holds that of any other."""
    sizes = bank.mean_diagonals()
    return 1 / np.where(sizes > 0, sizes, np.inf)


def _is_definite(bank: Bank, rows: Indices | None = None) -> bool:
    """Say whether the kernels' sum is definite on some rows, which proves that much rank."""
    gram = bank.sum_matrix(_even_weights(bank), rows)
    gram.flat[:: len(gram) + 1] *= 1 - 100 * RESIDUAL
    return cholesky(gram)


def _interpolate(bank: Bank, most_rank: int) -> LowRank | None:
    """Return rows S and T with K = Tᵀ K[S, S] T for every kernel; or None if S is too many."""
    kernel, everything = bank.combine(_even_weights(bank)), np.arange(bank.n_rows)
    diagonal = np.maximum(kernel.diagonal_entries(), 0.0)
    scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5

    def correlations(rows: Indices) -> Floats:
        return kernel.block(rows, everything) * scale[rows, None] * scale

    found = pivoted_cholesky(correlations, np.sign(diagonal), RESIDUAL, most_rank)
    if not (found.is_complete and len(pivots := found.pivots)):
        return None
    interpolation = solve_triangular(found.factor[:, pivots], found.factor)
    interpolation *= scale[pivots, None]
    interpolation *= np.sqrt(diagonal)
    return LowRank(np.sort(pivots), interpolation[np.argsort(pivots)])
