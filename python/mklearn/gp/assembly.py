"""From an exact fit on the latent scale to a model in the units of y."""

from dataclasses import replace

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.fitting.training_set import StackTrainingSet, TrainingSet
from mklearn.gp.calibration import Calibration, calibrate, probit_slope
from mklearn.gp.importances import defer_relevances
from mklearn.gp.iterative_posterior import IterativePosterior
from mklearn.gp.laws import Law, ProbitLaw, RealLaw
from mklearn.gp.likelihoods import Poisson, Probit
from mklearn.gp.model import GaussianProcessModel
from mklearn.gp.outcome import ExactFit
from mklearn.gp.posterior import Posterior
from mklearn.gp.predictive import LeftOut, Scorer, choose_law, describe
from mklearn.gp.problem import Problem
from mklearn.gp.stray_cells import StrayCells
from mklearn.inputs.kinds import Kind
from mklearn.kernels.masked import count_missing_rows, unmasked
from mklearn.kernels.normalization import Normalization
from mklearn.model.details import VarianceComponents
from mklearn.model.fitted import CovariateTerms
from mklearn.model.linear import has_linear
from mklearn.solvers.solution import Solution

QUICK_TO_FACTOR = 500  # rows. Up to so many, the model does not keep its factor for intervals.


def assemble(fit: ExactFit) -> GaussianProcessModel:
    """Return the model of an exact fit, with a classifier's outputs scaled to log-odds."""
    problem, likelihood, count = fit.problem, fit.targets.likelihood, fit.n_listed
    training, units, is_real = problem.training, problem.units, problem.response.is_real
    squares = np.square(units.scales)[:, None]
    squares = squares if problem.per_target else squares.mean(keepdims=True)
    variances, errors = fit.variances * squares, fit.errors * squares
    weights = variances[:, :count].mean(axis=0)
    diagonals = ready_diagonals(training, weights, fit.listed_normalization)
    # Under given kernels rows can differ much in their variance, as new and known levels do.
    has_own_variance = not problem.structure and all(np.isfinite(diagonals))
    calibration, means = _calibrate(fit, has_own_variance)
    scales = calibration.slopes[0] * units.scales
    effects = np.dot(calibration.slopes[0] * calibration.mixing, units.effects(fit.effects))
    effects[:, 0] += calibration.biases
    spreads = scales**2 * fit.dispersion
    if problem.groups is not None and is_real and len(variances) < len(scales):
        # Targets that share their variances can differ in how much of y is the group's.
        totals = fit.left_out.variance + fit.variances[0, -1] / fit.targets.precisions
        ratios = np.square(fit.targets.y - fit.left_out.mean) / totals
        spreads = scales**2 * np.nan_to_num(ratios, nan=1.0).mean(axis=1)
    law, left_out = _law(fit, means.T, spreads, has_own_variance)

    factors = np.ascontiguousarray((variances[:, :count][:, weights > 0] / weights[weights > 0]).T)
    solution = Solution(
        weights,
        np.dot(calibration.mixing, fit.coef * scales[:, None] / squares),
        effects[:, 0],
        means,
        support=problem.rows[fit.support],
        factors=factors if problem.per_target else None,
    )
    function = training.expansion(fit.kernels[:count], solution, fit.listed_normalization)
    evidences = -(fit.values + problem.evidence_shifts)
    first = slice(None) if problem.per_target else 0
    of_draws = likelihood.latent_noise(problem.y)
    shares = fit.parts
    if fit.share_errors is None:
        shares = shares * np.append(np.ones(len(fit.kernels)), of_draws)
        shares = shares / shares.sum(axis=1, keepdims=True)
    shares = shares.mean(axis=0)
    deviations = None  # of the fixed effects. Least squares on classes has no likelihood for them.
    has_errors = not problem.per_target and (is_real or not likelihood.has_noise)
    if has_errors and (solved := fit.covariance or fit.iterated):
        root = solved.effects_root @ units.from_terms
        deviations = np.outer(np.sqrt(spreads), np.linalg.norm(root, axis=0))
    left_out, scorer = left_out[problem.place_of], Scorer.of(problem, calibration.link)
    kept = problem.response.take(np.flatnonzero(problem.place_of >= 0))
    noise = (variances[:, -1] + fit.shared_noise * squares[:, 0]) * units.precision * of_draws
    details = VarianceComponents(
        likelihood=likelihood.name,
        weights=variances[first, :count],
        weight_errors=errors[first, :count],
        noise=noise[first],
        noise_error=errors[first, -1] * units.precision,
        log_evidence=None if fit.iterated else evidences if problem.per_target else evidences.sum(),
        shares=np.append(shares[:count], shares[-1 if problem.groups is None else count :].sum()),
        relevances=defer_relevances(fit, function, scales),
        left_out=left_out,
        score=scorer.score(scorer.sums(kept.y, kept.precisions, left_out[problem.place_of >= 0])),
        outliers=np.flatnonzero(problem.place_of < 0),
        between=None if problem.groups is None else fit.between(variances)[first],
        between_error=None if problem.groups is None else fit.between(errors)[first],
        choices=describe(law, problem),
        has_slopes=fit.share_errors is not None and has_linear(fit.kernels),
        variance_shares=None if fit.share_errors is None else fit.parts[first, :count],
        variance_share_errors=None if fit.share_errors is None else fit.share_errors[first, :count],
        intercept_errors=None if deviations is None else deviations[:, 0],
    )
    return GaussianProcessModel(
        schema=training.schema,
        function=function,
        coding=problem.response.coding,
        history=fit.history,
        view_importances=fit.importances,
        view_missing_rows=count_missing_rows(fit.kernels[:count], training.X),
        details=details,
        covariates=covariate_terms(training, effects, deviations),
        posterior=_posterior(fit, spreads, diagonals) if is_real or law.typical is None else None,
        link=calibration.link,
        law=law,
        strays=_stray_cells(problem),
        on_categories=None if problem.joint is None else unmasked(fit.kernels[problem.joint]),
    )


def covariate_terms(
    training: TrainingSet, effects: Floats, errors: Floats | None
) -> CovariateTerms | None:
    """Return the covariates' part of the fixed effects and their errors: all but the intercept."""
    coding, errors = training.covariates, None if errors is None else errors[:, 1:]
    return CovariateTerms(coding, effects[:, 1:], errors) if coding else None


def _stray_cells(problem: Problem) -> StrayCells | None:
    """Return the check on the learned numbers. A date is never stray, since forecasts need it."""
    if problem.joint is None:
        return None
    columns = np.array(problem.training.resolved[problem.joint].columns)
    is_number = problem.training.schema.kinds[columns] == Kind.NUMBER
    return StrayCells.learn(problem.X, columns[is_number])


def _calibrate(fit: ExactFit, has_own_variance: bool) -> tuple[Calibration, Floats]:
    """Return the calibration of the function, and its values on the rows if they are left out."""
    problem, targets, cavity = fit.problem, fit.problem.targets, fit.left_out
    y = problem.units.outputs(targets.y, targets.design)
    left_out = np.full(y.shape, np.nan)
    left_out[:, fit.rows] = problem.units.outputs(cavity.mean, fit.targets.design)
    # A row that alone decides a covariate's effect, or that there was no time for, gets the mean.
    typical = y if targets.likelihood.has_noise else cavity.mean
    left_out = np.where(np.isnan(left_out), typical.mean(axis=1, keepdims=True), left_out)
    if not problem.response.has_signs:
        return Calibration.none(len(y)), left_out
    slope = None if targets.likelihood.has_noise else probit_slope(cavity.variance)
    if slope and len(y) == 1 and has_own_variance:
        return Calibration.none(1, slope), slope * left_out
    rows = fit.rows[fit.order]
    seen = left_out.copy()
    if slope and fit.cavity is not None:
        # The folds' hyperparameters understate how sure the final ones can be.
        seen[:, fit.rows] = fit.cavity.mean
        slope = probit_slope(fit.cavity.variance)
    calibration = fit.calibration or calibrate(
        seen[None][..., rows], y[:, rows], slope, problem.classes is not None
    )
    # Outputs can be mixed into one expansion only if they share a kernel.
    if slope and len(y) > 1 and problem.classes is not None and not problem.per_target:
        calibration = calibration.with_mixing(seen[:, rows], y[:, rows])
    return calibration, calibration.apply(left_out[None])


def _law(
    fit: ExactFit, means: Floats, spreads: Floats, has_own_variance: bool
) -> tuple[Law, Floats]:
    """Return the law of a new y, and the outputs on the rows whose left-out `means` are given."""
    problem, likelihood = fit.problem, fit.targets.likelihood
    own = fit.variances[:, -1] * (not isinstance(likelihood, Poisson))
    between = fit.between(fit.variances)
    noise = (own * problem.units.precision + between) * spreads
    variances = np.full(means.shape, np.mean(fit.left_out.variance))
    variances[fit.rows] = fit.left_out.variance.T
    totals = (variances + (own + fit.shared_noise) / problem.targets.precisions[:, None]) * spreads
    places = fit.rows[fit.order[np.isfinite(fit.left_out.mean[0, fit.order])]]
    share = float(np.mean(between / (own + between + 1e-300)))
    left_out = LeftOut(places, means[places], totals[places])
    law = choose_law(problem, likelihood, fit.kernels, left_out, noise, share)
    if isinstance(law, RealLaw) and not problem.structure:  # No prior keeps the noise from 0.
        doubt = np.fmax(np.hypot(own, fit.errors[:, -1]) - own, 0.0)
        law = replace(law, doubt=np.minimum(doubt, 1 / len(fit.rows)) * spreads)
    if has_own_variance and not likelihood.has_noise and means.shape[1] == 1:
        law = ProbitLaw(noise=noise) if isinstance(likelihood, Probit) else law
        return replace(law, typical=None), law.outputs(means, totals)
    return law, law.outputs(means, law.typical or 0.0)


def ready_diagonals(training: TrainingSet, weights: Floats, normalization: Normalization) -> Floats:
    """Return k(x, x) of each ready matrix that has weight, or NaN if that is not constant."""
    if not (isinstance(training, StackTrainingSet) and weights.any()):
        return np.zeros(len(weights))
    entries = np.array([matrix.diagonal() for matrix in training.matrices], np.float64)
    is_known = (np.ptp(entries, axis=1) <= 1e-6 * entries.max(axis=1)) | (weights == 0)
    return np.where(is_known, normalization.scaled(entries.mean(axis=1)), np.nan)


def _posterior(fit: ExactFit, spreads: Floats, diagonals: Floats) -> Posterior | IterativePosterior:
    if fit.iterated:
        return replace(fit.iterated, spreads=spreads)
    (observations,) = fit.targets.of_outputs(slice(1)).observe(fit.sites.of_outputs(slice(1)))
    problem, variances, grams = fit.problem, fit.variances.copy(), None
    listed = variances[:, :-1] * (np.arange(len(fit.kernels)) < fit.n_listed)
    variances[:, fit.n_listed : -1] = fit.between(variances)[:, None]
    if isinstance(problem.training, StackTrainingSet):  # Its matrices will not come again.
        grams, kept = np.zeros((0, 0, 0)), np.flatnonzero(listed.any(axis=0)).tolist()
        if fit.bank and kept and len(variances) == 1:
            grams = fit.bank.sum_matrix(listed[0])[None]
        elif fit.bank and kept:
            grams = np.array([fit.bank.matrix(j) for j in kept])
    posterior = Posterior(
        mixing=observations.mixing,
        design=observations.design,
        from_terms=observations.from_design @ problem.units.from_terms,
        effect_precisions=observations.effect_precision / observations.lengths**2,
        variances=variances,
        spreads=spreads,
        grams=grams,
        diagonals=diagonals,
        groups=None if problem.groups is None else problem.groups[fit.support],
    )
    root = fit.covariance.root if fit.covariance else np.zeros(0)
    if len(root) > QUICK_TO_FACTOR and root.dtype == np.float64:
        posterior.ready_root.append(root)
    return posterior
