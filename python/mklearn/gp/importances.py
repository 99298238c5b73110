"""The views' importances and the columns' relevances, from rows that are left out of the fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Indices
from mklearn.fitting.importances import Importances
from mklearn.gp.default_kernel.search import HyperparameterSearch
from mklearn.gp.default_kernel.structure import ViewColumns
from mklearn.gp.ep import Conditioned, Targets
from mklearn.gp.likelihoods import Sites
from mklearn.gp.outcome import ExactFit
from mklearn.gp.problem import Problem
from mklearn.gp.reml import Estimate
from mklearn.inputs.duplicates import number_distinct
from mklearn.inputs.table import Rows
from mklearn.kernels.normalization import Normalization
from mklearn.model.expansion import RowExpansion
from mklearn.model.linear import linear_changes
from mklearn.resampling.folds import sample_folds
from mklearn.resampling.held_out import HeldOut, add_up, credits_of, residualize, shares_of
from mklearn.resampling.perturbations import changes, count_rows, only_terms
from mklearn.resampling.refits import terms_of
from mklearn.solvers.solution import Solution

MOST_OUTPUTS = 32  # that are scored
MOST_FITTED, MOST_HELD_OUT = 1200, 500  # rows of one refit with the default kernels
ENTRIES = 4e7  # of kernels, over all the sets of columns that are shuffled


def of_given_kernels(
    problem: Problem, targets: Targets, estimate: Estimate, whole: Bank, on_support: Bank
) -> Importances:
    """Return each view's share of cov(f, y) on rows left out, under the learned weights.

    If each target has its own weights, the kernel is their mean.
    """
    views, (*listed, noise) = problem.training.views, estimate.variances.mean(axis=0)
    weights, importances = np.array(listed), dict.fromkeys(views, 0.0)
    weights[len(views) :] = 0.0  # A group that is left out has no effect to predict.
    if not (weights.any() and estimate.coef.any()):
        return importances
    if len(importances) == 1:
        return dict.fromkeys(views, 1.0)
    kept_views = [views[j] for j in np.flatnonzero(weights).tolist()]
    view_of, outputs = number_distinct(kept_views), _some_outputs(targets)
    targets, sites = targets.of_outputs(outputs), estimate.sites.of_outputs(outputs)
    draws = problem.training.draws[problem.rows] if problem.groups is None else problem.groups
    draws, y = number_distinct(draws.tolist()), _residuals(targets)

    def held_out(rows: Indices) -> HeldOut:
        kept, low_rank = np.delete(np.arange(len(draws)), rows), targets.low_rank
        gram = partial(on_support.sum_matrix, np.array(listed), None if low_rank else kept)
        coef = np.zeros(targets.y.shape)
        coef[:, low_rank.support if low_rank else kept] = _coef_for_y(
            Conditioned(targets.take(kept), sites.take(kept), gram, noise)
        )
        f = whole.combine(weights).dot(coef, np.sort(rows))[:, rows.argsort().argsort()]
        terms = terms_of(whole, weights, coef, rows, np.argsort(view_of))
        return HeldOut(targets.precisions[rows], draws[rows], f, y[:, rows], terms)

    sums = add_up(map(held_out, sample_folds(draws)), view_of, targets.precisions.sum())
    credits = credits_of(sums, view_of, freedom=np.ones(len(view_of)))
    return importances | shares_of(dict.fromkeys(kept_views), credits)


def of_default_kernels(
    problem: Problem, search: HyperparameterSearch, views: ViewColumns
) -> Importances:
    """Return the views' importances, each fold scored under hyperparameters that never saw it."""
    if not search.folds:  # The rows are too few for folds, or else time was short.
        return dict.fromkeys(views.columns, np.nan if search.can_cross_fit else 0.0)
    evidence, outputs = search.evidence, _some_outputs(search.evidence.targets)
    y, normalization = _residuals(evidence.targets.of_outputs(outputs)), Normalization()
    n_listed = len(problem.training.resolved)

    def folds() -> Iterator[HeldOut]:
        for fold in search.folds:
            kept = fold.kept[:MOST_FITTED]
            coef = _coef_for_y(evidence.condition(fold.z, kept, outputs=outputs).conditioned)
            kernels, weights = evidence.bind(fold.z)
            kernels, weights = kernels[:n_listed], weights[:n_listed]
            solution = Solution(weights, coef, np.zeros(len(coef)), coef, problem.rows[kept])
            function = problem.training.expansion(
                kernels, solution, replace(normalization, scales=np.ones(len(kernels)))
            )
            assert isinstance(function, RowExpansion)
            count = count_rows(ENTRIES / len(kept) / len(views.columns), MOST_HELD_OUT)
            rows = mixed_groups(problem, fold.held_out)[:count]
            weights = evidence.targets.precisions[rows]
            found = held_out_by_view(function, views, problem.X[rows], y[:, rows], weights)
            yield by_group(found, None if problem.groups is None else problem.groups[rows])

    return credit_views(folds(), views, len(search.rows))


def mixed_groups(problem: Problem, rows: Indices) -> Indices:
    """Break up the runs of a group's rows, so that each row's donor is another subject."""
    return rows if problem.groups is None else np.random.RandomState(0).permutation(rows)


def by_group(held_out: HeldOut, groups: Any) -> HeldOut:
    """Make the held-out rows of each group count as one draw."""
    if groups is None:
        return held_out
    order = np.argsort(numbers := number_distinct(groups.tolist()), kind="stable")
    weights, outputs, y = (own[..., order] for own in (held_out.weights, *held_out[2:4]))
    terms = [(places, own[..., order]) for places, own in held_out.terms]
    return HeldOut(weights, numbers[order], outputs, y, terms)


def held_out_by_view(
    function: RowExpansion, views: ViewColumns, X: Rows, y: Floats, weights: Floats
) -> HeldOut:
    """Return each view's term of a function, on rows in random order that it has not seen.

    A kernel that spans views has no importance itself. Each view is credited with the change in
    that kernel's term when the view's columns take their values from another row.
    """
    apart, names = function.evaluate_apart(X, None), list(views.columns)
    owners = [
        names.index(view) if view in views.columns else -1
        for view in function.views[function.weights != 0]
    ]
    spanning = [j for j, owner in enumerate(owners) if owner < 0]
    terms = np.zeros((len(names) + 1, *apart[:, 0].shape))
    np.add.at(terms, owners, apart.swapaxes(0, 1))
    if spanning:
        terms[:-1] -= changes(only_terms(function, spanning), X, list(views.columns.values()))
    by_view = [(np.arange(len(names)), terms[:-1].swapaxes(1, 2))]
    return HeldOut(weights, np.arange(len(X)), apart.sum(axis=1).T, y, by_view)


def credit_views(folds: Iterator[HeldOut], views: ViewColumns, n_rows: int) -> Importances:
    """Return each view's share of cov(f, y) over some folds, less what chance gives."""
    view_of = np.arange(len(views.columns))
    sums = add_up(folds, view_of, n_rows)
    return shares_of(views.columns, credits_of(sums, view_of, np.zeros(len(view_of))))


@dataclass(frozen=True)
class Relevances:
    """The columns' relevances, which are computed when they are first read.

    They are taken on some rows that the model's coefficients are fitted again without. A narrow
    kernel memorises its own rows, and there every column would seem to matter.
    """

    function: RowExpansion  # on the rows of the refit, with any coefficients
    targets: Targets
    sites: Sites
    noise: float
    held_out: Rows
    columns: list[int]  # that are shuffled
    known: Floats  # for each column of X: its variance of the change, if it has a slope
    groups: Indices  # of the refit's rows
    between: float  # the variance of their effects

    @classmethod
    def of(cls, fit: ExactFit, function: RowExpansion, scales: Floats) -> "Relevances":
        """Keep copies of what is needed. `scales` take the latent values to the function's."""
        known, columns = linear_changes(function, fit.problem.X)
        problem, estimate, fitted, order = fit.problem, fit.estimate, fit.rows, fit.order
        outputs, variances = _some_outputs(problem.targets), estimate.variances.mean(axis=0)
        count = min(MOST_HELD_OUT, len(order) // 4 + 2, len(order) - 1)
        kept, rows = np.sort(order[count:][: 2 * MOST_FITTED]), mixed_groups(problem, order[:count])
        function = function.with_weights(
            variances[: fit.n_listed], np.zeros((len(outputs), len(kept)))
        )
        return cls(
            replace(function, support=kept, support_rows=problem.X[fitted[kept]]),
            problem.targets.of_outputs(outputs).take(fitted[kept]),
            estimate.sites.of_outputs(outputs).take(kept),
            variances[-1],
            problem.X[fitted[rows]],
            columns,
            (known / scales[:, None] ** 2)[outputs].sum(axis=0),
            problem.subjects[fitted[kept]],
            fit.between(estimate.variances).mean(),
        )

    def __call__(self) -> Floats:
        return self._values

    @cached_property
    def _values(self) -> Floats:
        function, rows = self.function, self.function.support_rows
        if not self.columns:
            return self.known / (self.known.sum() or 1.0)
        gram = function.kernel.terms.weighted_sum(function.kernel.weights, rows, rows)
        gram[self.groups == self.groups[:, None]] += self.between
        noise = max(self.noise, 1e-9 * gram.diagonal().max())
        coef = Conditioned(self.targets, self.sites, gram.copy, noise).coef
        sizes, columns = self.known.copy(), [{k} for k in self.columns]
        X = self.held_out[: count_rows(4 * ENTRIES / len(rows) / len(columns), len(self.held_out))]
        sizes[self.columns] = (
            changes(replace(function, coef=coef), X, columns).var(axis=1).sum(axis=1)
        )
        return sizes / (sizes.sum() or 1.0)


def _some_outputs(targets: Targets) -> Indices:
    return np.sort(np.random.RandomState(0).permutation(len(targets.y))[:MOST_OUTPUTS])


def _residuals(targets: Targets) -> Floats:
    return residualize(targets.y, targets.design, targets.precisions)


def _coef_for_y(conditioned: Conditioned) -> Floats:
    """Return the coefficients, times the mean slope of y's expectation in the latent value.

    That slope is E[y · ∂ log p(y | f) / ∂f]. Under Gaussian noise it is 1.
    """
    targets = conditioned.targets
    if targets.likelihood.has_noise:
        return conditioned.coef
    scores = targets.likelihood.tilt(targets.y, targets.precisions, conditioned.cavity).slope
    return conditioned.coef * np.abs((targets.y * scores).mean(axis=1, keepdims=True))
