"""The steps of a fit with `correlated_targets=True`: read, search, and assemble the model."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mklcore.deadline import OutOfTime, interrupt_at
from mklcore.linalg import inner_products
from mklearn.banks.build import Reserve
from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.common.messages import name_some, show_value, warn
from mklearn.fitting.data import StackData, TableData
from mklearn.fitting.importances import Importances
from mklearn.fitting.training_set import Banks, StackTrainingSet, TrainingSet
from mklearn.gp.assembly import covariate_terms, ready_diagonals
from mklearn.gp.correlated.covariance import LEAST_NOISE, Cells, count_bytes
from mklearn.gp.correlated.posterior import CorrelatedPosterior
from mklearn.gp.correlated.search import CorrelatedReml
from mklearn.gp.covariance import NotDefinite
from mklearn.gp.ep import Targets
from mklearn.gp.importances import credit_kernels
from mklearn.gp.laws import RealLaw
from mklearn.gp.likelihoods import Gaussian
from mklearn.gp.model import GaussianProcessModel
from mklearn.gp.outcome import run_search
from mklearn.gp.outliers import MOST_ROUNDS, find_gross
from mklearn.gp.problem import CONSTANT, Units
from mklearn.gp.reml import sizes_beside
from mklearn.gp.response import Response, TargetCoding
from mklearn.gp.variance_errors import errors_along, population_sizes
from mklearn.inputs.columns import plain_labels
from mklearn.inputs.covariates import Design, independent_columns
from mklearn.inputs.source import as_frame
from mklearn.kernels.masked import count_missing_rows
from mklearn.model.details import TargetCovariances, VarianceComponents
from mklearn.model.expansion import RowExpansion
from mklearn.model.linear import has_linear, linear_changes
from mklearn.resampling.held_out import HeldOut
from mklearn.solvers.loop import Limits
from mklearn.solvers.solution import Solution


def fit_correlated(
    data: TableData | StackData, response: Response, given_y: Any, limits: Limits
) -> GaussianProcessModel:
    """Fit the multi-trait model, without any rows that are gross errors under that same fit."""
    whole = Traits.of(response.outputs, given_y)
    training = data.training_set(np.arange(data.n_rows), response.precisions)
    fit, aside = CorrelatedFit(training, whole, limits), np.zeros(0, np.intp)
    y = np.where(whole.is_known, whole.y, np.nanmedian(whole.y, axis=1, keepdims=True))
    for _ in range(MOST_ROUNDS - 1 if response.adapts else 0):
        # A gross error spoils its neighbours' predictions too, so each fit judges all rows anew.
        gross = find_gross((whole.y - fit.left_out) * np.sqrt(response.precisions), y)
        if np.array_equal(gross, aside) or time.perf_counter() > limits.deadline:
            break
        try:  # The rows that are left may be too few.
            traits = Traits.of(np.where(np.isin(training.rows, gross), np.nan, whole.y), given_y)
            units = traits.units(training.design, response.precisions)
        except ValueError:
            break
        fit.learn(traits, units)
        aside = gross
    if fit.shortfall:
        warn(fit.shortfall, ConvergenceWarning)
    return fit.model(whole, response.coding)


class Traits(NamedTuple):
    """Targets of shape (T, n), with NaN for the unknown cells; and their names, for messages."""

    y: Floats
    names: list[str]

    @classmethod
    def of(cls, y: Floats, given: Any) -> "Traits":
        """Check that each variance and covariance has cells to be estimated from."""
        frame = as_frame(given)
        labels = range(len(y)) if frame is None else plain_labels(frame.columns)
        traits = cls(y, [show_value(label) for label in labels])
        together = 1.0 * traits.is_known @ traits.is_known.T
        if not together.diagonal().all():
            raise ValueError(
                f"Target {traits.names[together.diagonal().argmin()]} has no value: every cell is "
                "missing. Drop that column of y."
            )
        if not together.all():
            a, b = (traits.names[k] for k in np.argwhere(together == 0)[0].tolist())
            raise ValueError(
                f"Targets {a} and {b} are never known in the same row, so the covariance of their "
                "noise cannot be estimated. Fit them apart; or stack them as one target, with a "
                "column that says which, and give the product of its Delta and your kernel too."
            )
        return traits

    @property
    def is_known(self) -> Mask:
        return ~np.isnan(self.y)

    def units(self, design: Design, precisions: Floats) -> Units:
        """Regress each target on the fixed effects, and measure what is left."""
        each = []
        for name, y, is_known in zip(self.names, self.y, self.is_known, strict=True):
            own = design.take(rows := np.flatnonzero(is_known))
            if len(rows) <= len(own.values):
                raise ValueError(
                    f"Target {name} has {len(rows)} values, and a variance beside its fixed "
                    f"effects needs at least {len(own.values) + 1}. Drop that column of y."
                )
            if design.coding and len(kept := independent_columns(own.values.T)) < len(own.values):
                term = design.coding.kept[np.delete(np.arange(len(own.values)), kept)[0] - 1]
                raise ValueError(
                    f'Covariate "{design.coding.names[term]}" is constant, or follows from the '
                    f"others, in the rows that have target {name}, so its effect there is unknown. "
                    "Merge rare categories, or give that column a Delta kernel instead."
                )
            each.append(Units.of(y[None, rows], own, precisions[rows], False))
            if each[-1].scales[0] <= 10 * CONSTANT * (np.abs(y[rows]).max() + 1e-100):
                raise ValueError(
                    f"Target {name} is constant, or follows from the covariates, so it has no "
                    "correlation with the others. Drop that column of y."
                )
        trend, scales = (np.concatenate([own[k] for own in each]) for k in (0, 1))
        return Units(trend, scales, design.from_terms, float(precisions.mean()))


class CorrelatedFit:
    """The latest search, on the kernels that are `used`: those that no fixed effect absorbs."""

    def __init__(self, training: TrainingSet, traits: Traits, limits: Limits) -> None:
        design, precisions = training.design.values, training.row_weights
        units = traits.units(training.design, precisions)
        training.warn_of_omissions()
        training.warn_of_misuse()
        n_bytes = count_bytes(traits.is_known, len(training.resolved), len(design))
        bank = Banks(training, Reserve(n_bytes)).listed
        if bank.indefinite:
            names = name_some([str(training.kernels[j].name) for j in bank.indefinite])
            raise ValueError(
                f"Kernel {names} is not positive semidefinite, and so is no covariance. Set its "
                "negative eigenvalues to zero or add a constant to its diagonal."
            )
        self.training, self.limits, self.normalization = training, limits, bank.normalization
        self.roots = roots = np.sqrt(precisions / precisions.mean())
        self.sizes = sizes_beside(Targets(Gaussian(), roots[None], roots**2, design), bank)
        self.population_sizes = population_sizes(bank, list(training.kernels))
        self.used = np.flatnonzero(self.sizes)
        self.grams = [bank.matrix(j) * roots * roots[:, None] for j in self.used.tolist()]
        self.learn(traits, units)

    def learn(self, traits: Traits, units: Units) -> None:
        """Search, and predict each row from all the known cells, and without any of its own."""
        design, roots, is_known = self.training.design.values, self.roots, traits.is_known
        y = np.nan_to_num(units.standardize(traits.y, design)) * roots
        cells = Cells(y, is_known, design * roots, self.grams)
        self.search, self.units = (search := CorrelatedReml(cells, self.sizes[self.used])), units
        # From the standardised targets, covariates and rows to the user's.
        shift = (is_known.sum(axis=1) - len(design)) @ np.log(units.scales)
        shift -= len(y) * np.log(units.from_terms[1:, 1:].sum(axis=1)).sum()
        shift -= (is_known @ np.log(roots)).sum()
        settings, limits = self.training.settings, self.limits
        with interrupt_at(limits.cutoff):
            self.history, self.shortfall = run_search(search, settings, limits, shift)
        inverses = np.linalg.pinv(search.covariance.row_blocks(), 1e-12, hermitian=True)
        images, effects = search.images()
        terms = (search.matrices @ images).sum(axis=0) / roots
        self.completed = units.outputs(effects @ design + terms, design)
        errors = np.einsum("iab,bi->ai", inverses, images[-1]) / roots
        # This means nothing for an unknown cell in a row that has others.
        self.left_out = self.completed - units.scales[:, None] * errors

    def model(self, whole: Traits, coding: TargetCoding) -> GaussianProcessModel:
        """Return the model, in the units of y. `whole` has the rows that were set aside too."""
        training, units, search, scales = self.training, self.units, self.search, self.units.scales
        (images, latent), is_aside = search.images(), whole.is_known & ~search.cells.is_known
        left_out = np.where(whole.is_known, self.left_out, np.nan)
        by_pair = self._covariances(images)
        variances, errors, shares, share_errors = np.einsum("kjaa->kaj", by_pair)
        weights, effects = variances[:, :-1].mean(axis=0), units.effects(latent)
        relative = search.matrices[:-1] / weights[self.used, None, None]
        coef = scales[:, None] * (relative @ (images[-1] * self.roots))
        solution = Solution(weights, coef, effects[:, 0], self.completed, training.rows)
        function = training.expansion(training.kernels, solution, self.normalization)
        root = search.covariance.effects_root.reshape(-1, *latent.shape) @ units.from_terms
        deviations = np.linalg.norm(root, axis=0) * scales[:, None]
        y, relevances = np.where(is_aside, np.nan, whole.y), None
        if isinstance(function, RowExpansion):
            known, others = linear_changes(function, training.X)
            sizes = scales**-2 @ known  # Only `Linear` kernels memorise no row.
            relevances = None if others else sizes / (sizes.sum() or 1.0)
        completed = np.where(whole.is_known, whole.y, self.completed)
        details = VarianceComponents(
            likelihood="gaussian",
            weights=variances[:, :-1],
            weight_errors=errors[:, :-1],
            noise=variances[:, -1],
            noise_error=errors[:, -1],
            log_evidence=-self.history[-1]["objective"],
            shares=shares.mean(axis=0),
            relevances=relevances,
            left_out=left_out.T,
            score=float(np.mean(1 - np.nanmean((y - left_out) ** 2, 1) / np.nanvar(y, axis=1))),
            outliers=np.flatnonzero(is_aside.any(axis=0)),
            variance_shares=shares[:, :-1],
            variance_share_errors=share_errors[:, :-1],
            intercept_errors=deviations[:, 0],
            covariances=TargetCovariances(by_pair, completed.T),
            has_slopes=has_linear(training.kernels),
        )
        return GaussianProcessModel(
            schema=training.schema,
            function=function,
            coding=coding,
            history=self.history,
            view_importances=self._importances(),
            view_missing_rows=count_missing_rows(training.kernels, training.X),
            details=details,
            covariates=covariate_terms(training, effects, deviations),
            posterior=self._posterior(weights, relative),
            link=None,
            law=RealLaw(noise=variances[:, -1]),
        )

    def _covariances(self, images: Floats) -> Floats:
        """Return the matrices with their shares and correlations, and all the standard errors."""
        search, units, size = self.search, self.units, len(self.units.scales)
        rows, columns = np.tril_indices(size)
        basis = np.zeros((len(rows), size, size))
        basis[range(len(rows)), rows, columns] = basis[range(len(rows)), columns, rows] = 1.0
        matrices = search.matrices.copy()
        matrices[-1] += LEAST_NOISE * np.eye(size)
        # The noise is that of a row whose precision is 1.
        sizes = np.append(self.population_sizes[self.used], units.precision)[:, None]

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
        used = [*self.used, -1]
        result[:2, used] = matrices * to_units, errors[0] * to_units
        result[2:, used] = found, errors[1]
        return result

    def _posterior(self, weights: Floats, relative: Floats) -> CorrelatedPosterior:
        grams, roots, used = None, self.roots, self.used
        diagonals = (weights * ready_diagonals(self.training, weights, self.normalization))[used]
        if isinstance(self.training, StackTrainingSet):  # Its matrices will not come again.
            grams = np.array(self.grams).reshape(len(used), len(roots), len(roots))
            grams *= weights[used, None, None] / roots / roots[:, None]
        return CorrelatedPosterior(
            matrices=np.concatenate([relative, self.search.matrices[-1:]]),
            is_known=self.search.cells.is_known,
            roots=roots,
            design=self.training.design.values,
            from_terms=self.units.from_terms,
            scales=self.units.scales,
            grams=grams,
            diagonals=None if np.isnan(diagonals).any() else diagonals,
        )

    def _importances(self) -> Importances:
        """Return each view's share of cov(f, y), on rows whose cells are all left out."""
        cells, matrices, views = self.search.cells, self.search.matrices, self.training.views
        if len(kept := {views[j] for j in self.used.tolist()}) < 2:
            return {view: float(view in kept) for view in views}
        draws = self.training.draws

        def held_out(order: Indices, rows: Indices) -> HeldOut:
            is_known = cells.is_known & ~np.isin(self.training.rows, rows)
            (coef,), _ = replace(cells, is_known=is_known).under(matrices).solve(cells.y[None])
            images = np.array([inner_products(coef, K[rows]) for K in cells.grams])
            terms = matrices[:-1] @ images * cells.is_known[:, rows]
            batches = [(order, terms[order])]
            return HeldOut(np.ones(len(rows)), draws[rows], terms.sum(0), cells.y[:, rows], batches)

        with suppress(OutOfTime, NotDefinite), interrupt_at(self.limits.cutoff):
            return credit_kernels(views, self.used, held_out, draws, len(draws))
        return dict.fromkeys(views, math.nan)
