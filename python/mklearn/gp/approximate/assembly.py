"""From the stages of an approximate fit, on the latent scale, to a model in the units of y."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

from mklcore.deadline import OutOfTime, interrupt_at
from mklearn.batches.on_cluster import Batches
from mklearn.common.arrays import Floats, sums_by
from mklearn.gp.approximate.experts import FittedExperts
from mklearn.gp.approximate.local_kernels import LocalMetric
from mklearn.gp.approximate.nystrom import Nystrom
from mklearn.gp.approximate.points import ASIDE, Points, by_batch, in_order, pick
from mklearn.gp.approximate.pool import Pool
from mklearn.gp.approximate.posterior import ApproximateExpansion, ApproximatePosterior
from mklearn.gp.approximate.random_effects import FittedEffect
from mklearn.gp.assembly import assemble, covariate_terms
from mklearn.gp.calibration import Calibration, calibrate, probit_slope
from mklearn.gp.default_kernel.structure import ViewColumns
from mklearn.gp.importances import by_group, credit_views
from mklearn.gp.laws import Law
from mklearn.gp.likelihoods import Normal, Poisson, Probit
from mklearn.gp.model import GaussianProcessModel
from mklearn.gp.outcome import ExactFit
from mklearn.gp.predictive import LeftOut, Scorer, choose_law, describe
from mklearn.model.details import Approximation
from mklearn.resampling.held_out import HeldOut, centred, residualize
from mklearn.resampling.perturbations import changes
from mklearn.solvers.solution import Solution

LEAST_VALIDATED, MOST_VALIDATED = 200, 2000  # rows
N_PREDICTIONS, ROWS_FOR_EACH = 12_000, 16  # in all; or one for so many training rows, if more
MOST_SHUFFLED = 128  # columns. More get their relevances from the sample, not from the whole model.
MOST_TILTED = 8192  # rows, to which the parameters of a likelihood are refitted
N_BLOCKS = 256  # of consecutive leaves, at most, within which residuals may be correlated


@dataclass
class Stages:
    """What the stages found. If time ran out after the Nyström part, there are no experts."""

    pool: Pool
    sample: ExactFit
    in_nystrom: Floats  # the sample's weights, less those of the random effects
    nystrom: Nystrom
    without_validation: Floats  # its coefficients, as if the validation rows had been left out
    effects: dict[int, FittedEffect]  # by the kernel's position
    left_out: Batches  # of `Points`, with their leave-one-out predictions
    residual_squares: Floats  # each output's mean, after the Nyström part
    validation: Points  # whose shares make up for how they were drawn
    experts: FittedExperts | None = None

    @property
    def needs_experts(self) -> bool:
        return self.experts is None and any(self.in_nystrom) and self.sample.problem.groups is None


def count_validation_rows(pool: Pool) -> int:
    """Return on how many rows to measure the importances and the relevances."""
    wanted = max(N_PREDICTIONS, pool.n_rows // ROWS_FOR_EACH) // max(len(_column_sets(pool)[2]), 1)
    return min(max(wanted, LEAST_VALIDATED), MOST_VALIDATED, len(pool.order) // 4 + 1)


class Assembly:
    """Builds the model of an approximate fit from its stages' results.

    The stages are not one posterior, so the experts' gain, a classifier's log-odds and the
    law of y are fitted to the pool's leave-one-out predictions.
    """

    def __init__(self, stages: Stages) -> None:
        self._stages, self._basis = stages, stages.nystrom.basis
        self._pool = pool = stages.pool
        self._problem, self._units = pool.problem, pool.problem.units
        self._experts = stages.experts.experts if stages.experts else None
        self._square = float(np.square(self._units.scales).mean())  # of y's unit, over the outputs
        self._points = pick(stages.left_out, pool.numbers[pool.order])
        self._likelihood = stages.sample.targets.likelihood
        self._is_real = pool.problem.response.is_real
        # The variance of each left-out latent value, under a likelihood without noise.
        own = (self._experts.noise if self._experts else 1.0) / self._points.precisions
        self._uncertain = np.maximum(self._points.variances - own, 0.0)
        self._gain, self._calibration = self._calibrate()
        self._scales = self._calibration.slopes[0] * self._units.scales
        self._means = partial(_means, self._gain, self._scales, self._calibration)
        self._list_kernels()

    def model(self, cutoff: float) -> GaussianProcessModel:
        """Return the model. Its importances are measured until `cutoff` at the latest."""
        pool, problem, of_sample = self._pool, self._problem, assemble(self._stages.sample)
        (function, effects), details = self._function(is_whole=True), of_sample.details
        errors = self._effect_errors() if problem.training.covariates and self._is_real else None
        posterior = self._posterior() if self._likelihood.has_noise or self._is_real else None
        if posterior and self._likelihood.has_noise and problem.structure and self._experts:
            noise = posterior.new_noise * posterior.spreads.mean()  # They have learned their own.
            details = replace(details, noise=noise, noise_error=math.nan)
        law, scorer = self._law(posterior), Scorer.of(problem, self._calibration.link)
        left_out, sums = self._left_out(law, scorer)
        n_experts = self._experts.tree.n_leaves if self._experts else 0
        sizes = Approximation(pool.n_rows, len(pool.sampled), len(function.support), n_experts)
        unknown = np.full(len(self._weights) + 1, math.nan)
        details = replace(
            details,
            weights=self._weights,
            weight_errors=self._errors,
            shares=unknown if problem.structure else details.shares,
            log_evidence=None,
            intercept_errors=None,
            left_out=left_out,
            score=scorer.score(sums),
            outliers=pool.outliers,
            choices=describe(law, problem),
            approximation=sizes,
        )
        if self._stages.effects:  # Their variances are no longer the sample's, and so its shares.
            details = replace(details, variance_shares=None, variance_share_errors=None)
        model = replace(
            of_sample,
            function=function,
            details=details,
            covariates=covariate_terms(problem.training, effects, errors),
            posterior=posterior if self._is_real else None,
            law=law,
            link=self._calibration.link,
        )
        with suppress(OutOfTime), interrupt_at(cutoff):
            return self._explained(model) if problem.structure else model
        return model

    def _calibrate(self) -> tuple[float, Calibration]:
        """Return the factor on the experts' means, and the map from the outputs to log-odds."""
        points, targets = self._points, self._problem.targets
        basis, are_exclusive = self._basis, self._problem.classes is not None
        if isinstance(self._likelihood, Probit):
            parts = np.array([points.broad.T, points.local.T])
            slope = probit_slope(basis.gap + basis.between)
            found = calibrate(parts, points.y.T, slope, are_exclusive)
            return found.slopes[1] / found.slopes[0], found._replace(slopes=found.slopes[:1])
        if not self._likelihood.has_noise:
            return self._fit_likelihood(), Calibration.none(1)
        weighted = points.local * points.precisions[:, None]
        products = (weighted * (points.y - points.broad)).sum()
        squares = (weighted * points.local).sum()
        # Under given kernels, what the inducing points leave is the experts' to fit. Left-out
        # values hide that when the rows are few, since the Nyström part then bends to each one.
        least = 0.0 if self._problem.structure else basis.gap / (basis.gap + basis.noise)
        gain = float(np.clip(products / (squares or 1.0), least, 2.0))
        if self._is_real:
            return gain, Calibration.none(len(targets.y))
        design = targets.design[:, self._pool.order]
        outputs = self._units.outputs((points.broad + gain * points.local).T, design)
        signs = self._units.outputs(points.y.T, design)
        return gain, calibrate(outputs[None], signs, None, are_exclusive)

    def _fit_likelihood(self) -> float:
        """Refit the likelihood's parameters to left-out values, and return the experts' gain."""
        points, variance = self._points[:MOST_TILTED], self._uncertain[None, :MOST_TILTED]
        y, precisions = points.y.T, points.given_precisions / self._units.precision

        def cavity(gain: float) -> Normal:
            return Normal((points.broad + gain * points.local).T, variance)

        def loss(gain: float) -> float:
            return -self._likelihood.tilt(y, precisions, cavity(gain)).log_mass.sum()

        gain = minimize_scalar(loss, bounds=(0, 2), options={"xatol": 0.01}).x
        for _ in range(6):
            self._likelihood = self._likelihood.refitted(y, precisions, cavity(gain))[0]
        return float(gain)

    def _list_kernels(self) -> None:
        """Add the experts' kernels to the sample's, and take the random effects' from all rows."""
        sample, square = self._stages.sample, self._square
        kernels = list(sample.kernels[: sample.n_listed])
        scales = sample.listed_normalization.scaled(np.ones(len(kernels)))
        weights, errors = np.array([sample.variances, sample.errors])[:, 0, : len(kernels)] * square
        for j, fitted in self._stages.effects.items():
            weights[j], errors[j] = np.array([fitted.variance, fitted.error]) * square / scales[j]
        self._in_experts = np.flatnonzero(self._stages.in_nystrom)
        if self._experts and isinstance(self._experts.kernel, LocalMetric):
            self._in_experts = len(kernels) + np.arange(2)
            kernels += self._experts.kernel.kernels()
            weights = np.append(weights, self._experts.kernel.weights * square)
            errors, scales = np.append(errors, [math.nan] * 2), np.append(scales, [1.0] * 2)
        self._kernels, self._weights, self._errors = kernels, weights, errors
        self._normalization = replace(sample.normalization, scales=scales)

    def _function(self, is_whole: bool) -> tuple[ApproximateExpansion, Floats]:
        """Return the mean, with or without the validation rows; and the fixed effects."""
        stages, nystrom, rank = self._stages, self._stages.nystrom, len(self._basis.offsets)
        coef = nystrom.coef if is_whole else stages.without_validation
        latent = coef[:, rank:].copy()
        latent[:, 0] -= coef[:, :rank] @ nystrom.basis.offsets
        effects = self._calibration.slopes[0] * self._units.effects(latent)
        effects[:, 0] += self._calibration.biases
        experts = stages.experts and (
            self._experts if is_whole else stages.experts.without_validation
        )
        coef = coef[:, :rank] * self._scales[:, None] / self._square
        kept, support = np.flatnonzero(self._weights), self._problem.rows[nystrom.inducing]
        solution = Solution(self._weights, coef, effects[:, 0], coef, support)
        plain = self._problem.training.expansion(self._kernels, solution, self._normalization)
        function = ApproximateExpansion(
            **vars(replace(plain, support=self._pool.numbers[nystrom.inducing])),
            in_nystrom=np.searchsorted(kept, np.flatnonzero(stages.in_nystrom)),
            random_effects=[
                own.effect if is_whole else own.without_validation
                for own in stages.effects.values()
            ],
            in_random_effects=np.searchsorted(kept, list(stages.effects)),
            experts=replace(experts, gain=self._gain) if experts else None,
            in_experts=np.searchsorted(kept, self._in_experts),
            units=self._scales,
        )
        return function, effects

    def _posterior(self) -> ApproximatePosterior:
        """Scale the variances to the errors of complete rows: missing cells are counted apart."""
        nystrom, points = self._stages.nystrom, self._points
        if points.is_complete.sum() >= min(500, len(points) / 2):
            points = points[points.is_complete]
        basis, dispersion, unit, new_noise = nystrom.basis, np.ones(1), 1.0, 1.0
        if self._likelihood.has_noise:
            errors = points.y - points.broad - self._gain * points.local
            weights = (1 - points.leverages) / points.variances
            dispersion = weights @ np.square(errors) / len(points)
            unit = basis.noise + basis.gap + basis.between
            new_noise = unit + basis.noise * (self._units.precision - 1)
            new_noise = self._experts.noise * self._units.precision if self._experts else new_noise
        # The factor is for the kernel in the units of y, and for a row whose noise is 1.
        factor = nystrom.factors[0] * math.sqrt(unit)
        factor[:, : len(basis.offsets)] *= self._square
        return ApproximatePosterior(
            offsets=nystrom.basis.offsets * self._square,
            from_terms=self._units.from_terms,
            factor=factor[np.triu_indices_from(factor)],
            usual_gap=nystrom.usual_gap * self._square,
            spreads=dispersion * self._units.scales**2,
            new_noise=new_noise,
        )

    def _law(self, posterior: ApproximatePosterior | None) -> Law:
        """Return the law of a new y, from the pool's left-out predictions."""
        pool, points, basis = self._pool, self._points, self._basis
        if self._problem.response.has_signs:
            return Law()
        noise = np.full(1, self._units.precision * (not isinstance(self._likelihood, Poisson)))
        totals = self._uncertain[:, None] + noise
        if posterior and self._likelihood.has_noise:
            noise = posterior.new_noise * posterior.spreads
            totals = np.outer(points.variances / (1 - points.leverages), posterior.spreads)
        else:
            noise += basis.between + basis.gap * (self._experts is None)
        problem = self._problem.take(np.append(pool.order, pool.rare))
        left_out = LeftOut(np.arange(len(points)), self._means(points), totals)
        share = basis.between / (basis.between + basis.noise)
        return choose_law(problem, self._likelihood, self._kernels, left_out, noise, share)

    def _left_out(self, law: Law, scorer: Scorer) -> tuple[Floats, Floats]:
        """Return the left-out outputs in the rows' order, and the sums for their score.

        On a cluster the outputs are Dask's array.
        """
        spans, means = self._pool.spans, self._means

        def outputs(points: Points) -> Floats:
            return law.outputs(means(points), law.typical or 0.0)

        def score(points: Points) -> Floats:
            kept, y, precisions = points.shares > ASIDE, points.given_y, points.given_precisions
            return scorer.sums(y[kept], precisions[kept], outputs(points)[kept])

        split = partial(by_batch, spans[0].stop)
        batches = self._stages.left_out.shuffle(split, len(spans), in_order)
        width = getattr(self._problem.response.coding, "n_outputs", len(self._scales))
        shapes = [(min(span.stop, self._pool.n_rows) - span.start, width) for span in spans]
        return batches.map(outputs).stacked(shapes), batches.reduce(score, np.add)

    def _effect_errors(self) -> Floats:
        """Return the standard errors of the covariates' coefficients, after the intercept's place.

        They are those for independent noise, raised by the cluster-robust variance within each
        random effect's levels and within blocks of neighbouring experts.
        """
        stages, basis = self._stages, self._basis
        inverse = stages.nystrom.covariance_with_covariates()[:, len(basis.offsets) + 1 :]
        is_measured = self._likelihood.has_noise and self._problem.groups is None
        dispersion = (stages.residual_squares / (basis.noise + basis.gap)) ** is_measured
        independent = np.outer(dispersion, inverse.diagonal())
        shared = [own.score_squares for own in stages.effects.values()]
        if self._experts:
            sum_scores = partial(_sum_scores, self._experts.tree.n_leaves)
            shared.append(np.square(stages.left_out.reduce(sum_scores, np.add)).sum(axis=0))
        variances = independent + sum(np.maximum(own - independent, 0.0) for own in shared)
        return self._units.scales[:, None] * np.sqrt(variances) @ self._units.from_terms[1:]

    def _explained(self, model: GaussianProcessModel) -> GaussianProcessModel:
        """Replace the sample's importances, relevances and shares by those of the whole model.

        With the default kernels the experts have kernels of their own, which the sample never saw.
        """
        function, points = self._function(is_whole=False)[0], self._stages.validation
        (views, columns, sets), weights = _column_sets(self._pool), points.weights
        terms = function.evaluate_apart(points.rows, None) / function.units
        y = self._likelihood.linked(points.y.T, points.given_precisions)
        whole, y = terms.sum(axis=1).T, residualize(y, points.design.T, weights)
        change = dict(zip(sets, changes(function, points.rows, sets) / function.units, strict=True))
        by_view = np.array([-change[frozenset(own)].T for own in views.columns.values()])
        batches = [(np.arange(len(by_view)), by_view)]
        held_out = HeldOut(weights, np.arange(len(points)), whole, y, batches)

        def size(values: Floats) -> float:
            return float((np.square(centred(values, weights)) * weights).sum())

        relevances = model.details.relevances
        if columns:
            relevances = np.zeros(model.schema.n_columns)
            relevances[columns] = [size(change[frozenset([k])].T) for k in columns]
            relevances /= relevances.sum() or 1.0
        has_noise = self._likelihood.has_noise
        against = y if has_noise else centred(whole, weights)
        parts = np.einsum("i,ijc,ci->j", weights, terms, against)
        of_draws = self._likelihood.latent_noise(self._problem.y) + self._basis.between
        noise = size(y) - parts.sum() if has_noise else weights.sum() * len(y) * of_draws
        shares = np.zeros(len(self._weights) + 1)
        shares[np.append(self._weights != 0, True)] = np.maximum(np.append(parts, noise), 0.0)
        shares[-1] += not shares.any()
        details = replace(model.details, shares=shares / shares.sum(), relevances=relevances)
        folds = [by_group(held_out, points.groups)]
        importances = credit_views(folds, views, len(self._problem.rows))
        return replace(model, view_importances=importances, details=details)


def _column_sets(pool: Pool) -> tuple[ViewColumns, list[int], list[frozenset[int]]]:
    """Return the views, the columns that are shuffled singly, and all the distinct sets."""
    training = pool.problem.training
    views = ViewColumns.of(training.proposal, training.resolved)
    columns = sorted({k for kernel in training.resolved for k in kernel.columns})
    columns *= len(columns) <= MOST_SHUFFLED
    sets = [*map(frozenset, views.columns.values()), *(frozenset([k]) for k in columns)]
    return views, columns, list(dict.fromkeys(sets))


def _sum_scores(n_leaves: int, points: Points) -> Floats:
    return sums_by(points.leaves * N_BLOCKS // n_leaves, points.scores, N_BLOCKS)


def _means(gain: float, scales: Floats, calibration: Calibration, points: Points) -> Floats:
    latent = points.broad + gain * points.local
    return calibration.slopes[0] * points.trend + scales * latent + calibration.biases
