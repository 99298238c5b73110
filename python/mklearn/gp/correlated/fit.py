"""The steps of a fit with `correlated_targets=True`: read, search, and assemble the model."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mklcore.deadline import OutOfTime, interrupt_at
from mklcore.linalg import inner_products
from mklearn.banks.build import Reserve
from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import name_some, warn
from mklearn.fitting.data import StackData, TableData
from mklearn.fitting.importances import Importances
from mklearn.fitting.training_set import Banks, StackTrainingSet, TrainingSet
from mklearn.gp.correlated.covariance import LEAST_NOISE, Cells, count_bytes
from mklearn.gp.correlated.posterior import CorrelatedPosterior
from mklearn.gp.correlated.search import CorrelatedReml
from mklearn.gp.correlated.targets import Traits
from mklearn.gp.covariance import NotDefinite
from mklearn.gp.ep import Targets
from mklearn.gp.laws import RealLaw
from mklearn.gp.likelihoods import Gaussian
from mklearn.gp.model import GaussianProcessModel
from mklearn.gp.outliers import MOST_ROUNDS, beyond_gap, error_sizes, robust_spreads
from mklearn.gp.problem import Units
from mklearn.gp.reml import sizes_beside
from mklearn.gp.response import Options, Piece
from mklearn.gp.variance_errors import errors_along, population_sizes
from mklearn.inputs.codings import RealCoding
from mklearn.inputs.duplicates import number_distinct
from mklearn.inputs.row_labels import require_same_rows
from mklearn.inputs.targets import read_precision, read_with_gaps, require_targets
from mklearn.kernels.masked import count_missing_rows
from mklearn.model.details import TargetCovariances, VarianceComponents
from mklearn.model.expansion import Expansion, RowExpansion
from mklearn.model.fitted import CovariateTerms
from mklearn.model.linear import has_linear, linear_changes
from mklearn.resampling.folds import sample_folds
from mklearn.resampling.held_out import HeldOut, add_up, credits_of, shares_of
from mklearn.solvers.loop import History, Limits, run
from mklearn.solvers.progress import progress
from mklearn.solvers.solution import Solution


def fit_correlated(
    data: TableData | StackData, options: Options, given: Piece, limits: Limits, owner: str
) -> GaussianProcessModel:
    """Fit the multi-trait model, without any rows that are gross errors under that same fit."""
    require_targets(owner, given.y)
    require_same_rows(data.row_labels, y=given.y, precision=given.precision)
    values = read_with_gaps(given.y, data.n_rows)
    whole, precisions = Traits.of(values, given.y), read_precision(given.precision, data.n_rows)
    training = data.training_set(np.arange(data.n_rows), precisions)
    traits, units = whole, whole.units(training.design, precisions)
    training.warn_of_omissions()
    training.warn_of_misuse()
    kernels, aside = Grams.of(training, whole), np.zeros(0, np.intp)
    y = np.where(whole.is_known, whole.y, np.nanmedian(whole.y, axis=1, keepdims=True))
    for _ in range(MOST_ROUNDS):
        fit = Fit.of(training, kernels, traits, units, limits)
        # A gross error spoils its neighbours' predictions too, so each fit judges all rows anew.
        errors = (whole.y - fit.left_out) * np.sqrt(precisions)
        gross = beyond_gap(error_sizes(errors, robust_spreads(errors, y)))
        is_done = np.array_equal(gross, aside) or time.perf_counter() > limits.deadline
        if is_done or options.likelihood != "auto":
            break
        try:  # The rows that are left may be too few.
            traits = Traits.of(np.where(np.isin(training.rows, gross), np.nan, whole.y).T, given.y)
            aside, units = gross, traits.units(training.design, precisions)
        except ValueError:
            break
    if fit.shortfall:
        warn(fit.shortfall, ConvergenceWarning)
    return fit.model(whole, RealCoding(values.ndim), limits)


def _relevances(function: Expansion, training: TrainingSet, scales: Floats) -> Floats | None:
    """Return the columns' relevances if every kernel is `Linear`, and so memorises no row."""
    if not isinstance(function, RowExpansion):
        return None
    known, others = linear_changes(function, training.X)
    sizes = scales**-2 @ known
    return None if others else sizes / (sizes.sum() or 1.0)


class Grams(NamedTuple):
    """The matrices of the kernels that the fixed effects do not absorb, times the rows' roots."""

    banks: Banks
    used: Indices
    matrices: list[Floats]
    roots: Floats  # of the precisions, whose mean is 1
    sizes: Floats  # beside the fixed effects, for the search's start
    population_sizes: Floats

    @classmethod
    def of(cls, training: TrainingSet, traits: Traits) -> "Grams":
        design, precisions = training.design.values, training.row_weights
        n_bytes = count_bytes(traits.is_known, len(training.resolved), len(design))
        bank = (banks := Banks(training, Reserve(n_bytes))).listed
        if bank.indefinite:
            names = name_some([str(training.kernels[j].name) for j in bank.indefinite])
            raise ValueError(
                f"Kernel {names} is not positive semidefinite, and so is no covariance. Set its "
                "negative eigenvalues to zero or add a constant to its diagonal."
            )
        roots = np.sqrt(precisions / precisions.mean())
        sizes = sizes_beside(Targets(Gaussian(), roots[None], roots**2, design), bank)
        used = np.flatnonzero(sizes)
        matrices = [bank.matrix(j) * roots * roots[:, None] for j in used.tolist()]
        whole = population_sizes(bank, list(training.kernels))
        return cls(banks, used, matrices, roots, sizes[used], whole[used])


class Fit(NamedTuple):
    """A finished search, with each row's prediction when all its cells are left out."""

    training: TrainingSet
    kernels: Grams
    units: Units
    search: CorrelatedReml
    history: History
    shortfall: str | None
    completed: Floats  # (T, n): each cell's mean, given all the known ones
    left_out: Floats  # It means nothing for an unknown cell in a row that has others.

    @classmethod
    def of(
        cls, training: TrainingSet, kernels: Grams, traits: Traits, units: Units, limits: Limits
    ) -> "Fit":
        design, roots, is_known = training.design.values, kernels.roots, traits.is_known
        y = np.nan_to_num(units.standardize(traits.y, design)) * roots
        search = CorrelatedReml(Cells(y, is_known, design * roots, kernels.matrices), kernels.sizes)
        with progress(training.settings.verbose, limits.tol) as report, interrupt_at(limits.cutoff):
            history, shortfall = run(search, limits, report)
        # From the standardised targets, covariates and rows to the user's.
        shift = (is_known.sum(axis=1) - len(design)) @ np.log(units.scales)
        shift -= len(y) * np.log(units.from_terms[1:, 1:].sum(axis=1)).sum()
        shift -= (is_known @ np.log(roots)).sum()
        history = [step | {"objective": step["objective"] + float(shift)} for step in history]
        inverses = np.linalg.pinv(search.covariance.row_blocks(), 1e-12, hermitian=True)
        images, effects = search.images()
        terms = (search.matrices @ images).sum(axis=0) / roots
        completed = units.outputs(effects @ design + terms, design)
        errors = np.einsum("iab,bi->ai", inverses, images[-1]) / roots
        left_out = completed - units.scales[:, None] * errors
        return cls(training, kernels, units, search, history, shortfall, completed, left_out)

    def model(self, whole: Traits, coding: RealCoding, limits: Limits) -> GaussianProcessModel:
        """Return the model, in the units of y. `whole` has the rows that were set aside too."""
        training, (banks, used, _, roots, *_), units, search = self[:4]
        (images, latent), matrices, scales = search.images(), search.matrices, units.scales
        is_aside, completed = whole.is_known & ~search.cells.is_known, self.completed
        left_out = np.where(whole.is_known, self.left_out, np.nan)
        covariances = self._covariances(images, np.where(whole.is_known, whole.y, completed))
        variances, errors, shares, share_errors = (
            np.diagonal(own, axis1=1, axis2=2).T for own in covariances.by_pair
        )
        weights, effects = variances[:, :-1].mean(axis=0), units.effects(latent)
        relative = matrices[:-1] / weights[used, None, None]
        coef = scales[:, None] * (relative @ (images[-1] * roots))
        solution = Solution(weights, coef, effects[:, 0], completed, training.rows)
        function = training.expansion(training.kernels, solution, banks.listed.normalization)
        root = search.covariance.effects_root.reshape(-1, *latent.shape) @ units.from_terms
        deviations = np.linalg.norm(root, axis=0) * scales[:, None]
        y = np.where(is_aside, np.nan, whole.y)
        details = VarianceComponents(
            likelihood="gaussian",
            weights=variances[:, :-1],
            weight_errors=errors[:, :-1],
            noise=variances[:, -1],
            noise_error=errors[:, -1],
            log_evidence=-self.history[-1]["objective"],
            shares=shares.mean(axis=0),
            relevances=_relevances(function, training, scales),
            left_out=left_out.T,
            score=float(np.mean(1 - np.nanmean((y - left_out) ** 2, 1) / np.nanvar(y, axis=1))),
            outliers=np.flatnonzero(is_aside.any(axis=0)),
            variance_shares=shares[:, :-1],
            variance_share_errors=share_errors[:, :-1],
            intercept_errors=deviations[:, 0],
            covariances=covariances,
            has_slopes=has_linear(training.kernels),
        )
        terms = None
        if training.covariates:
            terms = CovariateTerms(training.covariates, effects[:, 1:], deviations[:, 1:])
        return GaussianProcessModel(
            schema=training.schema,
            function=function,
            coding=coding,
            history=self.history,
            view_importances=self._importances(limits),
            view_missing_rows=count_missing_rows(training.kernels, training.X),
            details=details,
            covariates=terms,
            posterior=self._posterior(weights[used], relative),
            link=None,
            law=RealLaw(noise=variances[:, -1]),
        )

    def _covariances(self, images: Floats, completed: Floats) -> TargetCovariances:
        """Return the matrices with their shares and correlations, and all the standard errors."""
        search, units, size = self.search, self.units, len(self.units.scales)
        rows, columns = np.tril_indices(size)
        basis = np.zeros((len(rows), size, size))
        basis[range(len(rows)), rows, columns] = basis[range(len(rows)), columns, rows] = 1.0
        matrices = search.matrices.copy()
        matrices[-1] += LEAST_NOISE * np.eye(size)
        # The noise is that of a row whose precision is 1.
        sizes = np.append(self.kernels.population_sizes, units.precision)[:, None]

        def ratios(matrices: Floats) -> Floats:
            variances = np.diagonal(matrices, axis1=-2, axis2=-1) + 1e-100
            shares = variances * sizes / (variances * sizes).sum(axis=-2, keepdims=True)
            correlations = matrices / np.sqrt(variances[..., None] * variances[..., None, :])
            return np.where(np.eye(size, dtype=bool), shares[..., None], correlations)

        changes = np.einsum("jk,pab->jpkab", np.eye(len(sizes)), basis).reshape(-1, *matrices.shape)
        # A tiny imaginary step gives the derivatives to full precision.
        slopes = np.stack([changes, ratios(matrices + 1e-60j * changes).imag / 1e-60], axis=1)
        information = search.information(basis[None], images)
        errors = errors_along(
            slopes.reshape(len(changes), -1).T, information, np.ones(len(changes), bool)
        ).reshape(slopes.shape[1:])
        to_units = np.outer(units.scales, units.scales) * np.ones(matrices.shape)
        to_units[-1] *= units.precision
        found = np.where(np.isinf(errors[1]), np.nan, ratios(matrices))
        result = np.empty((4, len(self.training.kernels) + 1, size, size))
        result.T[:] = 0.0, math.inf, math.nan, math.inf  # for a kernel that is absorbed
        result[:, [*self.kernels.used, -1]] = (
            matrices * to_units,
            errors[0] * to_units,
            found,
            errors[1],
        )
        return TargetCovariances(result, completed.T)

    def _posterior(self, weights: Floats, relative: Floats) -> CorrelatedPosterior:
        grams = diagonals = None
        roots = self.kernels.roots
        if isinstance(self.training, StackTrainingSet):  # Its matrices will not come again.
            grams = np.array(self.kernels.matrices).reshape(len(weights), len(roots), len(roots))
            grams *= weights[:, None, None] / roots / roots[:, None]
            entries = np.diagonal(grams, axis1=1, axis2=2)
            is_constant = (np.ptp(entries, axis=1) <= 1e-6 * entries.max(axis=1)).all()
            diagonals = entries.mean(axis=1) if is_constant else None
        return CorrelatedPosterior(
            matrices=np.concatenate([relative, self.search.matrices[-1:]]),
            is_known=self.search.cells.is_known,
            roots=roots,
            design=self.training.design.values,
            from_terms=self.units.from_terms,
            scales=self.units.scales,
            grams=grams,
            diagonals=diagonals,
        )

    def _importances(self, limits: Limits) -> Importances:
        """Return each view's share of cov(f, y), on rows whose cells are all left out."""
        cells, matrices, views = self.search.cells, self.search.matrices, self.training.views
        kept = [views[j] for j in self.kernels.used.tolist()]
        if len(set(kept)) < 2:
            return dict.fromkeys(views, 0.0) | dict.fromkeys(kept, 1.0)
        view_of, draws = number_distinct(kept), self.training.draws
        order = np.argsort(view_of)

        def folds() -> Iterator[HeldOut]:
            for rows in sample_folds(draws):
                is_known = cells.is_known & ~np.isin(self.training.rows, rows)
                (coef,), _ = replace(cells, is_known=is_known).under(matrices).solve(cells.y[None])
                images = np.array([inner_products(coef, K[rows]) for K in cells.grams])
                terms = matrices[:-1] @ images * cells.is_known[:, rows]
                batches = [(order, terms[order])]
                yield HeldOut(
                    np.ones(len(rows)), draws[rows], terms.sum(0), cells.y[:, rows], batches
                )

        with suppress(OutOfTime, NotDefinite), interrupt_at(limits.cutoff):
            credits = credits_of(add_up(folds(), view_of, len(draws)), view_of, np.ones(len(kept)))
            return dict.fromkeys(views, 0.0) | shares_of(dict.fromkeys(kept), credits)
        return dict.fromkeys(views, math.nan)
