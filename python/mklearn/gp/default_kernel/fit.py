"""The exact fit of the default kernels: their search, and what is measured once it ends."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mklcore.deadline import OutOfTime
from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats
from mklearn.gp import importances
from mklearn.gp.calibration import Calibration, calibrate, probit_slope
from mklearn.gp.default_kernel.evidence import Evidence
from mklearn.gp.default_kernel.rebalancing import rebalance
from mklearn.gp.default_kernel.search import HyperparameterSearch, blocks
from mklearn.gp.default_kernel.structure import Structure, ViewColumns
from mklearn.gp.ep import MOST_SWEEPS, Conditioned
from mklearn.gp.likelihoods import Normal, Probit
from mklearn.gp.memory import MemoryPlan
from mklearn.gp.outcome import ExactFit, left_out_by_group, run_search, search_weights
from mklearn.gp.problem import Problem
from mklearn.gp.reml import Estimate, information_of, sizes_beside, total_information
from mklearn.gp.variance_errors import errors_under_prior
from mklearn.inputs.digest import row_hashes
from mklearn.kernels.normalization import Normalization
from mklearn.solvers.loop import Limits

ON_A_SAMPLE = "The fit reached max_time={}, so the model rests on {:,} of the rows. Raise max_time."


def fit_default_kernels(
    problem: Problem, structure: Structure, plan: MemoryPlan, limits: Limits, is_sample: bool
) -> ExactFit:
    """Learn the default kernels, and condition on all the rows. Time cuts off the later steps."""
    evidence = Evidence(problem, structure, plan.workspace)
    # On a sample, folds would cost many classes more time than they gain.
    has_folds = not is_sample or problem.response.n_covariances == 1
    search, rows = HyperparameterSearch(problem, evidence, has_folds), np.arange(len(problem.rows))
    history, shortfall = run_search(search, problem, limits)
    problem, evidence = search.problem, search.evidence  # It may have warped y.
    if structure.joint and problem.classes is not None and problem.response.n_covariances > 1:
        search.z = evidence.family.amplified(search.z)
        search.folds = [own._replace(z=evidence.family.amplified(own.z)) for own in search.folds]
    try:
        if problem.classes is not None and isinstance(evidence.targets.likelihood, Probit):
            rebalance(search, problem.classes)
        z, conditioned = search.z, _condition_on_all(search)
    except OutOfTime:
        z, rows, conditioned = search.latest[:3]
        if len(rows) < len(problem.rows):
            shortfall = ON_A_SAMPLE.format(limits.max_time, len(rows))
    else:
        value = conditioned.values.sum() + problem.evidence_shifts.sum()
        history[-1]["objective"] = float(value + z @ z / 2)
    kernels, weights = evidence.bind(z)
    estimate = Estimate.of(conditioned, weights, np.full(len(kernels) + 1, math.nan))
    seen = conditioned.left_out(problem.repeats(rows))
    views = ViewColumns.of(structure, problem.training.resolved)
    fit = ExactFit(
        problem,
        conditioned.targets,
        rows,
        kernels,
        Normalization(None, np.ones(len(kernels))),
        estimate._replace(left_out=seen),
        estimate.left_out,
        parts=estimate.variances,
        importances=dict.fromkeys(views.columns, math.nan),
        history=history,
        cavity=seen,
        shortfall=shortfall,
    )
    if len(rows) < len(problem.rows):
        return fit
    fit.shuffled = search.order
    with suppress(OutOfTime):
        bank = problem.bank(
            kernels,
            Normalization(problem.training.settings.normalize),
            plan.workspace,
            kept=evidence.geometries,
        )
        weights, sizes = weights / bank.scales, sizes_beside(fit.targets, bank)
        if problem.per_target:
            del conditioned
            fit.estimate = estimate = estimate._replace(covariance=None)
            groups = weights * structure.groups(kernels)
            weighing = search_weights(problem, fit.targets, bank, sizes, groups, plan)
            more, shortfall = run_search(weighing, problem, limits)
            fit.history, fit.shortfall = history + more, fit.shortfall or shortfall
            fit.estimate = weighing.estimate()
            fit.parts = fit.estimate.variances * np.append(sizes, 1.0)
        else:
            fit.estimate, fit.parts = _with_errors(conditioned, bank, weights, sizes)
            del conditioned
        mean = fit.estimate.left_out.mean + seen.mean - estimate.left_out.mean
        left_out = seen._replace(mean=mean)
        if problem.per_target and problem.groups is not None:
            left_out = left_out_by_group(problem, fit.targets, bank, fit.estimate)
        fit.estimate = fit.estimate._replace(left_out=left_out)
        fit.normalization = bank.normalization
        if is_sample:
            return fit
        fit.estimate = _cross_fitted(fit.estimate, search)
        fit.importances = importances.of_default_kernels(problem, search, views)
    return (
        with_kernel_for_copies(fit, evidence) if problem.groups is None and structure.joint else fit
    )


def _condition_on_all(search: HyperparameterSearch) -> Conditioned:
    """Run expectation propagation on all the rows.

    It starts on blocks, where sweeps are cheap. One sweep on all the rows is then mostly enough.
    """
    evidence, z, rows = search.evidence, search.z, np.arange(len(search.order))
    for block in () if evidence.targets.likelihood.has_noise else blocks(search.order):
        evidence.remember(evidence.condition(z, block, 4, 0.01).conditioned.next_sites(), block)
    exact = evidence.exact(search.problem.targets)
    conditioned = exact.condition(z, rows, MOST_SWEEPS).conditioned
    evidence.targets = replace(evidence.targets, likelihood=exact.targets.likelihood)
    evidence.remember(conditioned.sites, rows)
    return conditioned


def _with_errors(
    conditioned: Conditioned, bank: Bank, weights: Floats, sizes: Floats
) -> tuple[Estimate, Floats]:
    """Return the estimate with its standard errors, and the terms' parts of the variance.

    A part is the term's covariance with y, since most of a wide kernel's variance never shows.
    """
    variances, vectors, images = np.append(weights, conditioned.noise), [], []

    def products(coef: Floats) -> Floats:  # The parts need them too, and a pass is dear.
        vectors.append(coef)
        images.append(bank.products(coef))
        return images[-1]

    information = total_information(
        conditioned, information_of(conditioned, products, len(weights))
    )
    errors = errors_under_prior(information, variances, np.append(sizes, 1.0))
    parts = np.zeros(len(variances))
    coef, terms = np.vstack(vectors), np.concatenate(images, axis=1) * weights[:, None, None]
    precisions = conditioned.targets.precisions
    terms -= np.average(terms, axis=2, weights=precisions)[..., None]
    latent = terms.sum(axis=0)
    if conditioned.targets.likelihood.has_noise:
        errors_of_rows = conditioned.noise * coef / precisions
        latent += errors_of_rows
        parts[-1] = np.einsum("ci,ci,i->", errors_of_rows, latent, precisions)
    else:  # The latent values hold none of the noise.
        parts[-1] = latent.size
    parts[:-1] = np.einsum("jci,ci,i->j", terms, latent, precisions)
    parts = np.maximum(parts, 0.0)
    return Estimate.of(conditioned, weights, errors), (parts if parts.any() else variances)[None]


def _cross_fitted(estimate: Estimate, search: HyperparameterSearch) -> Estimate:
    """Correct the left-out values and the intervals for the hyperparameters' having seen the rows.

    On each block, the cavities under the final ones are held against those under the folds'.
    """
    if not search.folds:
        return estimate
    evidence, rows, mean = search.evidence, search.rows, estimate.left_out.mean.copy()

    def cavities(z: Floats) -> Floats:
        laws = (search.left_out(evidence, z, own) for own in blocks(rows))
        return np.concatenate([np.broadcast_arrays(*own) for own in laws], axis=2)

    final, *by_fold = map(cavities, [search.z, *(fold.z for fold in search.folds)])
    marks = [np.isin(rows, fold.held_out) for fold in search.folds]
    seen, unseen = Normal(*final), Normal(*np.select(marks, by_fold))
    targets, dispersion = evidence.targets.take(rows), estimate.dispersion
    mean[:, rows] += unseen.mean - seen.mean
    if targets.likelihood.has_noise:
        noise = np.mean([evidence.family.at(fold.z).noise for fold in search.folds])
        ratios = (targets.y - unseen.mean) ** 2 / (unseen.variance + noise / targets.precisions)
        # The folds had fewer rows to learn from, and so overrate themselves more.
        dispersion = dispersion * math.sqrt(max(float(np.nanmean(ratios)), 1.0))
    elif isinstance(targets.likelihood, Probit):  # Each fold has a latent scale of its own.
        mean[:, rows] += unseen.mean * (np.sqrt((1 + seen.variance) / (1 + unseen.variance)) - 1)
    return estimate._replace(left_out=estimate.left_out._replace(mean=mean), dispersion=dispersion)


def with_kernel_for_copies(fit: ExactFit, evidence: Evidence) -> ExactFit:
    """Add a kernel that is 1 between equal rows and else 0, if the table has copies of rows.

    The model is judged with each set of copies left out together, so that it is right for new rows.
    But a table that has copies will bring more, and their target is known.
    """
    *weights, noise = fit.estimate.variances.T
    features, has_noise = evidence.features.values, fit.targets.likelihood.has_noise
    problem, weight = fit.problem, 0 * noise
    if has_noise:
        weight = _shared_noise(problem, features, noise)
    elif fit.cavity and problem.has_repeats and isinstance(fit.targets.likelihood, Probit):
        gain, calibration = _calibrate(fit, problem, fit.cavity, fit.alone)
        weight, fit = weight + gain, replace(fit, calibration=calibration)
    if not weight.any():
        return fit
    steep = np.full(features.shape[1], 1e9)
    kernel = fit.kernels[evidence.family.structure.joint[2]].with_changes(name="Copies of rows")
    kernel = kernel.map_leaves(lambda leaf: leaf.with_changes(stretch=steep))
    scales = np.append(fit.normalization.scaled(np.ones(len(weights))), 1.0)
    estimate = fit.estimate._replace(
        variances=np.column_stack([*weights, weight, noise - has_noise * weight]),
        errors=np.insert(fit.estimate.errors, -1, math.nan, axis=1),
    )
    return replace(
        fit,
        kernels=[*fit.kernels, kernel],
        normalization=replace(fit.normalization, scales=scales),
        estimate=estimate,
        parts=np.insert(fit.parts, -1, 0.0, axis=1),
        shared_noise=has_noise * weight,
    )


def _shared_noise(problem: Problem, features: Floats, noise: Floats) -> Floats:
    """Return the part of the merged rows' noise that their copies have in common."""
    kept = problem.place_of >= 0
    n_copies = kept.sum() - len(problem.rows)
    if not n_copies or np.ptp(problem.targets.precisions):
        return 0 * noise
    if len(np.unique(row_hashes(features))) < len(features):  # They differ in other columns.
        return 0 * noise
    latent = problem.units.standardize(problem.response.outputs, problem.training.design.values)
    squares = np.square(latent - problem.targets.y[:, problem.place_of]).mean(axis=0) @ kept
    # The prior that copies share no noise counts as two of them.
    return np.maximum(noise - (squares + 2 * noise) / (n_copies + 2), 0.0)


def _calibrate(
    fit: ExactFit, problem: Problem, together: Normal, alone: Normal
) -> tuple[float, Calibration]:
    """Fit the kernel's weight and the log-odds to each row, without its copies and with them."""
    (mean, variance), rows = together, fit.order
    has_copies = np.bincount(problem.subjects)[problem.subjects[rows]] > 1
    # Copies move a row's mean by its variance times their coefficients, whose sum the kernel gives.
    terms = variance.mean() * (alone.mean - mean) / variance
    parts = np.stack([[mean, 0 * terms], [alone.mean, terms]], axis=-1)[:, :, rows]
    counts = np.column_stack([np.ones(len(rows), bool), has_copies])
    signs = np.repeat(fit.targets.y[:, rows], counts.sum(axis=1), axis=1)
    slopes, biases, _ = calibrate(
        parts[:, :, counts], signs, probit_slope(variance), problem.classes is not None
    )
    return variance.mean() * slopes[1] / slopes[0], Calibration(slopes[:1], biases)
