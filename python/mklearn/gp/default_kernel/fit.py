"""The exact fit of the default kernels: their search, and what is measured once it ends."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from mklcore.deadline import OutOfTime
from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Indices
from mklearn.gp import importances
from mklearn.gp.calibration import Calibration, calibrate, probit_slope
from mklearn.gp.default_kernel.evidence import Evidence
from mklearn.gp.default_kernel.search import HyperparameterSearch, blocks
from mklearn.gp.default_kernel.structure import Structure, ViewColumns
from mklearn.gp.ep import MOST_SWEEPS, Conditioned
from mklearn.gp.likelihoods import Normal, Probit
from mklearn.gp.memory import MemoryPlan
from mklearn.gp.outcome import ExactFit, run_search, search_weights
from mklearn.gp.problem import Problem
from mklearn.gp.reml import Estimate, information_of, sizes_beside, total_information
from mklearn.gp.variance_errors import errors_under_prior
from mklearn.inputs.codings import log_probabilities
from mklearn.inputs.digest import row_hashes
from mklearn.kernels.normalization import Normalization
from mklearn.model.details import COPIES
from mklearn.solvers.loop import Limits

ON_A_SAMPLE = "The fit reached max_time={}, so the model rests on {:,} of the rows. Raise max_time."
LEAST_SHARE = 0.05  # of the fixed kernels' weight, for one to be tried with less
CUT, LEAST_GAIN = 8.0, 1.0  # The gain is in the log-likelihood of the rows left out.


def fit_default_kernels(
    problem: Problem, structure: Structure, plan: MemoryPlan, limits: Limits, is_sample: bool
) -> ExactFit:
    """Learn the default kernels, and condition on all the rows. Time cuts off the later steps."""
    evidence = Evidence(problem, structure, plan.workspace)
    # On a sample, folds would cost many classes more time than they gain.
    has_folds = not is_sample or problem.response.n_covariances == 1
    search, rows = HyperparameterSearch(problem, evidence, has_folds), np.arange(len(problem.rows))
    history, shortfall = run_search(search, problem.settings, limits, problem.evidence_shifts.sum())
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
    estimate = Estimate.of(conditioned, weights)
    fit = ExactFit(problem, rows, kernels, history, shortfall, **vars(estimate))
    fit.left_out = fit.cavity = conditioned.left_out(problem.repeats(rows))
    views = ViewColumns.of(structure, problem.training.resolved)
    fit.importances = dict.fromkeys(views.columns, math.nan)
    if len(rows) < len(problem.rows):
        return fit
    fit.order = search.order
    with suppress(OutOfTime):
        normalization = Normalization(problem.settings.normalize)
        bank = problem.bank(kernels, normalization, plan.workspace, kept=evidence.geometries)
        sizes, fit.normalization = sizes_beside(fit.targets, bank), bank.normalization
        fit.variances = fit.variances / np.append(bank.scales, 1.0)
        if not problem.per_target:
            _find_errors(fit, conditioned, bank, sizes)
        del conditioned, estimate  # Their matrices make room for others.
        if problem.per_target:
            _weigh_for_each_target(fit, structure, bank, sizes, plan, limits)
        if is_sample:
            return fit
        _cross_fit(fit, search)
        fit.importances = importances.of_default_kernels(problem, search, views)
    if problem.groups is None and structure.joint:
        _add_kernel_for_copies(fit, evidence)
    return fit


def _weigh_for_each_target(
    fit: ExactFit, structure: Structure, bank: Bank, sizes: Floats, plan: MemoryPlan, limits: Limits
) -> None:
    """Give each target its own noise, and its own factor on each of the structure's groups."""
    problem, fit.covariance = fit.problem, None
    groups = fit.variances[0, :-1] * structure.groups(fit.kernels)
    search = search_weights(problem, fit.targets, bank, sizes, groups, plan)
    more, shortfall = run_search(search, problem.settings, limits, problem.evidence_shifts.sum())
    fit.history, fit.shortfall = fit.history + more, fit.shortfall or shortfall
    found, to_kernels = search.estimate(), block_diag(groups, 1.0)
    pairs = zip(found.information, found.variances, strict=True)
    errors = [errors_under_prior(*pair, groups @ sizes) for pair in pairs]
    fit.errors, fit.variances = errors @ to_kernels, found.variances @ to_kernels
    fit.parts = fit.variances * np.append(sizes, 1.0)
    fit.targets, fit.sites, fit.values = found.targets, found.sites, found.values
    fit.coef, fit.effects, fit.dispersion = found.coef, found.effects, found.dispersion
    mean = found.alone.mean + fit.left_out.mean - fit.alone.mean
    fit.left_out = fit.left_out._replace(mean=mean)
    if problem.groups is not None:
        fit.left_out = fit.left_out_by_group(bank)


def rebalance(search: HyperparameterSearch, classes: Indices) -> None:
    """Move weight from each fixed kernel to the others, while rows left out gain by it.

    A kernel on text, sequences or fingerprints is mostly its diagonal, which acts as noise. Where
    classes are more predictable than that allows, the evidence gives the weight to a coarser kernel
    for its confidence alone. But the log-odds are scaled on rows left out anyway, so the loss of
    those rows is the better judge.
    """
    family = search.evidence.family
    if len(fixed := list(family.structure.fixed)) < 2:
        return
    weights, kept = family.at(search.z).weights[fixed], family.prior
    try:
        least = _left_out_loss(search, classes)
        for j in np.argsort(-weights):
            while LEAST_SHARE < weights[j] / weights.sum() < 1 - 1e-4:
                factors = np.where(np.arange(len(fixed)) == j, 1 / CUT, 1.0)
                factors *= weights.sum() / (weights @ factors)
                family.prior = kept.shifted({"fixed weights": np.log(factors)})
                if (loss := _left_out_loss(search, classes)) > least - LEAST_GAIN:
                    break
                least, kept, weights = loss, family.prior, weights * factors
    finally:
        family.prior = kept


def _left_out_loss(search: HyperparameterSearch, classes: Indices) -> float:
    """Return the log-loss of the searched rows, each left out, once the log-odds are calibrated."""
    evidence, rows = search.evidence, np.sort(search.rows)
    mean, variance = search.left_out(evidence, search.z, rows, 2)
    signs, order = evidence.targets.y[:, rows], np.searchsorted(rows, search.rows)
    calibration = calibrate(mean[None][..., order], signs[:, order], probit_slope(variance))
    logs = log_probabilities(calibration.apply(mean[None]).T, calibration.link)
    return -float(logs[np.arange(len(rows)), classes[rows]].sum())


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


def _find_errors(fit: ExactFit, conditioned: Conditioned, bank: Bank, sizes: Floats) -> None:
    """Measure the variances' standard errors, and the terms' parts of the variance of y.

    A part is the term's covariance with y, since most of a wide kernel's variance never shows.
    """
    (variances,), vectors, images = fit.variances, [], []

    def products(coef: Floats) -> Floats:  # The parts need them too, and a pass is dear.
        vectors.append(coef)
        images.append(bank.products(coef))
        return images[-1]

    mean = information_of(conditioned, products, bank.n_kernels)
    fit.errors[0] = errors_under_prior(total_information(conditioned, mean), variances, sizes)
    coef, terms = np.vstack(vectors), np.concatenate(images, axis=1) * variances[:-1, None, None]
    parts, precisions = np.zeros(len(variances)), fit.targets.precisions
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
    fit.parts = (parts if parts.any() else variances)[None]


def _cross_fit(fit: ExactFit, search: HyperparameterSearch) -> None:
    """Correct the left-out values and the intervals for the hyperparameters' having seen the rows.

    On each block, the cavities under the final ones are held against those under the folds'.
    """
    if not search.folds:
        return
    evidence, rows, mean = search.evidence, search.rows, fit.left_out.mean.copy()

    def cavities(z: Floats) -> Floats:
        laws = (search.left_out(evidence, z, own) for own in blocks(rows))
        return np.concatenate([np.broadcast_arrays(*own) for own in laws], axis=2)

    final, *by_fold = map(cavities, [search.z, *(fold.z for fold in search.folds)])
    marks = [np.isin(rows, fold.held_out) for fold in search.folds]
    seen, unseen = Normal(*final), Normal(*np.select(marks, by_fold))
    targets = evidence.targets.take(rows)
    mean[:, rows] += unseen.mean - seen.mean
    if targets.likelihood.has_noise:
        noise = np.mean([evidence.family.at(fold.z).noise for fold in search.folds])
        ratios = (targets.y - unseen.mean) ** 2 / (unseen.variance + noise / targets.precisions)
        # The folds had fewer rows to learn from, and so overrate themselves more.
        fit.dispersion = fit.dispersion * math.sqrt(max(float(np.nanmean(ratios)), 1.0))
    elif isinstance(targets.likelihood, Probit):  # Each fold has a latent scale of its own.
        mean[:, rows] += unseen.mean * (np.sqrt((1 + seen.variance) / (1 + unseen.variance)) - 1)
    fit.left_out = fit.left_out._replace(mean=mean)


def _add_kernel_for_copies(fit: ExactFit, evidence: Evidence) -> None:
    """Add a kernel that is 1 between equal rows and else 0, if the table has copies of rows.

    The model is judged with each set of copies left out together, so that it is right for new rows.
    But a table that has copies will bring more, and their target is known.
    """
    *weights, noise = fit.variances.T
    features, has_noise = evidence.features.values, fit.targets.likelihood.has_noise
    problem, weight = fit.problem, 0 * noise
    if has_noise:
        weight = _shared_noise(problem, features, noise)
    elif fit.cavity and problem.has_repeats and isinstance(fit.targets.likelihood, Probit):
        weight[:], fit.calibration = _calibrate(fit, fit.cavity)
    if not weight.any():
        return
    steep = np.full(features.shape[1], 1e9)
    kernel = fit.kernels[evidence.family.structure.joint[2]].with_changes(name=COPIES)
    kernel = kernel.map_leaves(lambda leaf: leaf.with_changes(stretch=steep))
    scales = np.append(fit.normalization.scaled(np.ones(len(weights))), 1.0)
    fit.kernels, fit.shared_noise = [*fit.kernels, kernel], has_noise * weight
    fit.normalization = replace(fit.normalization, scales=scales)
    fit.variances = np.column_stack([*weights, weight, noise - fit.shared_noise])
    fit.errors = np.insert(fit.errors, -1, math.nan, axis=1)
    fit.parts = np.insert(fit.parts, -1, 0.0, axis=1)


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


def _calibrate(fit: ExactFit, together: Normal) -> tuple[float, Calibration]:
    """Fit the kernel's weight and the log-odds to each row, without its copies and with them."""
    (mean, variance), problem, alone, rows = together, fit.problem, fit.alone, fit.order
    has_copies = np.bincount(problem.subjects)[problem.subjects[rows]] > 1
    # Copies move a row's mean by its variance times their coefficients, whose sum the kernel gives.
    terms = variance.mean() * (alone.mean - mean) / variance
    parts = np.stack([[mean, 0 * terms], [alone.mean, terms]], axis=-1)[:, :, rows]
    counts = np.column_stack([np.ones(len(rows), bool), has_copies])
    signs = np.repeat(fit.targets.y[:, rows], counts.sum(axis=1), axis=1)
    slopes, biases, *_ = calibrate(
        parts[:, :, counts], signs, probit_slope(variance), problem.classes is not None
    )
    return variance.mean() * slopes[1] / slopes[0], Calibration(slopes[:1], biases)
