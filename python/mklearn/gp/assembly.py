"""From an exact fit on the latent scale to a model in the units of y."""

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.fitting.training_set import StackTrainingSet
from mklearn.gp.calibration import Calibration, calibrate, probit_log_odds, probit_slope
from mklearn.gp.importances import Relevances
from mklearn.gp.model import GaussianProcessModel
from mklearn.gp.outcome import ExactFit
from mklearn.gp.posterior import Posterior
from mklearn.gp.problem import Problem
from mklearn.kernels.masked import count_missing_rows
from mklearn.model.details import VarianceComponents
from mklearn.model.expansion import RowExpansion
from mklearn.model.fitted import CovariateTerms
from mklearn.solvers.solution import Solution


def assemble(problem: Problem, fit: ExactFit) -> GaussianProcessModel:
    """Return the model of an exact fit, with a classifier's outputs scaled to log-odds."""
    training, units, estimate = problem.training, problem.units, fit.estimate
    squares = np.square(units.scales)[:, None]
    squares = squares if problem.per_target else squares.mean(keepdims=True)
    variances, errors = estimate.variances * squares, estimate.errors * squares
    weights = variances[:, :-1].mean(axis=0)
    diagonals = _diagonals(problem, fit, weights)
    calibration, left_out, has_posterior = _calibrate(problem, fit, diagonals)
    scales = calibration.slopes[0] * units.scales
    effects = calibration.slopes[0] * units.effects(estimate.effects)
    effects[:, 0] += calibration.biases

    factors = np.ascontiguousarray((variances[:, :-1][:, weights > 0] / weights[weights > 0]).T)
    solution = Solution(
        weights,
        estimate.coef * scales[:, None] / squares,
        effects[:, 0],
        left_out,
        support=problem.rows[fit.support],
        factors=factors if problem.per_target else None,
    )
    function = training.expansion(fit.kernels, solution, fit.normalization)
    evidences = -(estimate.values + problem.evidence_shifts)
    first = slice(None) if problem.per_target else 0
    details = VarianceComponents(
        likelihood=fit.targets.likelihood.name,
        weights=variances[first, :-1],
        weight_errors=errors[first, :-1],
        noise=(variances[:, -1] + fit.shared_noise * squares[:, 0])[first] * units.precision,
        noise_error=errors[first, -1] * units.precision,
        log_evidence=evidences if problem.per_target else evidences.sum(),
        shares=(fit.parts / fit.parts.sum(axis=1, keepdims=True)).mean(axis=0),
        relevances=Relevances.of(problem, fit.rows, fit.order, function, estimate)
        if isinstance(function, RowExpansion)
        else None,
        left_out=np.ascontiguousarray(left_out.T[problem.place_of]),
    )
    spreads, covariates = scales**2 * estimate.dispersion, None
    if training.covariates:
        deviations = None
        if estimate.effects_root is not None and problem.classes is None and not problem.per_target:
            deviations = np.linalg.norm(estimate.effects_root @ units.from_terms[:, 1:], axis=0)
            deviations = np.outer(np.sqrt(spreads), deviations)
        covariates = CovariateTerms(training.covariates, effects[:, 1:], deviations)
    return GaussianProcessModel(
        schema=training.schema,
        function=function,
        coding=problem.response.coding,
        history=fit.history,
        view_importances=fit.importances,
        view_missing_rows=count_missing_rows(fit.kernels, training.X),
        details=details,
        covariates=covariates,
        posterior=_posterior(problem, fit, spreads, diagonals) if has_posterior else None,
        link=calibration.link,
    )


def _calibrate(
    problem: Problem, fit: ExactFit, diagonals: Floats
) -> tuple[Calibration, Floats, bool]:
    """Return the calibration, the left-out outputs, and whether the model needs its posterior."""
    targets, cavity = problem.targets, fit.estimate.left_out
    y = problem.units.outputs(targets.y, targets.design)
    left_out = np.full(y.shape, np.nan)
    left_out[:, fit.rows] = problem.units.outputs(cavity.mean, fit.targets.design)
    # A row that alone decides a covariate's effect, or that there was no time for, gets the mean.
    typical = y if targets.likelihood.has_noise else cavity.mean
    left_out = np.where(np.isnan(left_out), typical.mean(axis=1, keepdims=True), left_out)
    if problem.classes is None:
        return Calibration.none(len(y)), left_out, True
    slope = None if targets.likelihood.has_noise else probit_slope(cavity.variance)
    if slope and len(y) == 1 and not problem.structure and np.isfinite(diagonals).all():
        # Under given kernels rows can differ much in their variance, as new and known groups do.
        z = cavity.mean / np.sqrt(1 / targets.precisions + cavity.variance)
        return Calibration.none(1, slope), probit_log_odds(z), True
    rows = fit.rows[fit.order]
    seen = left_out.copy()
    if slope and fit.cavity is not None:
        # The folds' hyperparameters understate how sure the final ones can be.
        seen[:, fit.rows] = fit.cavity.mean
        slope = probit_slope(fit.cavity.variance)
    calibration = fit.calibration or calibrate(seen[None][..., rows], y[:, rows], slope)
    return calibration, calibration.apply(left_out[None]), False


def _diagonals(problem: Problem, fit: ExactFit, weights: Floats) -> Floats:
    """Return k(x, x) of each ready matrix that has weight, or NaN if that is not constant."""
    if not (isinstance(problem.training, StackTrainingSet) and weights.any()):
        return np.zeros(len(weights))
    entries = np.array([matrix.diagonal() for matrix in problem.training.matrices], np.float64)
    is_known = (np.ptp(entries, axis=1) <= 1e-6 * entries.max(axis=1)) | (weights == 0)
    return np.where(is_known, fit.normalization.scaled(entries.mean(axis=1)), np.nan)


def _posterior(problem: Problem, fit: ExactFit, spreads: Floats, diagonals: Floats) -> Posterior:
    (observations,) = fit.targets.of_outputs(slice(1)).observe(
        fit.estimate.sites.of_outputs(slice(1))
    )
    variances, grams = fit.estimate.variances, None
    if isinstance(problem.training, StackTrainingSet):  # Its matrices will not come again.
        grams, kept = np.zeros((0, 0, 0)), np.flatnonzero(variances[:, :-1].any(axis=0)).tolist()
        if fit.bank and kept and len(variances) == 1:
            grams = fit.bank.sum_matrix(variances[0, :-1])[None]
        elif fit.bank and kept:
            grams = np.array([fit.bank.matrix(j) for j in kept])
    return Posterior(
        mixing=observations.mixing,
        design=observations.design,
        from_terms=observations.from_design @ problem.units.from_terms,
        effect_precisions=observations.effect_precision / observations.lengths**2,
        variances=variances,
        spreads=spreads,
        new_noise=problem.units.precision,
        grams=grams,
        diagonals=diagonals,
    )
