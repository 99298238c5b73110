"""The views' importances and the columns' relevances, from rows that are left out of the fit."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Indices
from mklearn.fitting.importances import Importances
from mklearn.gp.default_kernel.search import HyperparameterSearch
from mklearn.gp.default_kernel.structure import ViewColumns
from mklearn.gp.ep import Conditioned, Targets
from mklearn.gp.outcome import ExactFit
from mklearn.gp.problem import Problem
from mklearn.inputs.duplicates import number_distinct
from mklearn.inputs.table import Rows
from mklearn.kernels.normalization import Normalization
from mklearn.model.expansion import Expansion, RowExpansion
from mklearn.model.linear import linear_changes
from mklearn.resampling.folds import sample_folds
from mklearn.resampling.held_out import HeldOut, add_up, credits_of, residualize, shares_of
from mklearn.resampling.perturbations import changes, column_variances, count_rows, only_terms
from mklearn.resampling.refits import terms_of
from mklearn.solvers.solution import Solution

MOST_OUTPUTS = 32  # that are scored
MOST_FITTED, MOST_HELD_OUT = 1200, 500  # rows of one refit with the default kernels
ENTRIES = 4e7  # of kernels, over all the sets of columns that are shuffled

Deferred = Callable[[], Floats]


def of_given_kernels(fit: ExactFit, whole: Bank, on_support: Bank) -> Importances:
    """Return each view's share of cov(f, y) on rows left out, under the learned weights.

    If each target has its own weights, the kernel is their mean.
    """
    problem, (*listed, noise) = fit.problem, fit.variances.mean(axis=0)
    views, weights, outputs = problem.training.views, np.array(listed), _some_outputs(fit.targets)
    weights[len(views) :] = 0.0  # A group that is left out has no effect to predict.
    if not (weights.any() and fit.coef.any()):
        return dict.fromkeys(views, 0.0)
    if len(set(views)) == 1:
        return dict.fromkeys(views, 1.0)
    targets, sites = fit.targets.of_outputs(outputs), fit.sites.of_outputs(outputs)
    draws = problem.training.draws[problem.rows] if problem.groups is None else problem.groups
    draws, y = number_distinct(draws.tolist()), _residuals(targets)

    def held_out(order: Indices, rows: Indices) -> HeldOut:
        kept, low_rank = np.delete(np.arange(len(draws)), rows), targets.low_rank
        gram = partial(on_support.sum_matrix, np.array(listed), None if low_rank else kept)
        coef = np.zeros(targets.y.shape)
        coef[:, low_rank.support if low_rank else kept] = _coef_for_y(
            Conditioned(targets.take(kept), sites.take(kept), gram, noise)
        )
        f = whole.combine(weights).dot(coef, np.sort(rows))[:, rows.argsort().argsort()]
        terms = terms_of(whole, weights, coef, rows, order)
        return HeldOut(targets.precisions[rows], draws[rows], f, y[:, rows], terms)

    return credit_kernels(views, np.flatnonzero(weights), held_out, draws, targets.precisions.sum())


def credit_kernels(
    views: Sequence[Hashable],
    used: Indices,
    held_out: Callable[[Indices, Indices], HeldOut],
    draws: Indices,
    total_weight: float,
) -> Importances:
    """Return each view's share of cov(f, y) over some folds, where each kernel has one view.

    `held_out` takes the order in which to give the `used` kernels' terms, and a fold's rows.
    """
    view_of = number_distinct(kept := [views[j] for j in used.tolist()])
    folds = map(partial(held_out, np.argsort(view_of)), sample_folds(draws))
    credits = credits_of(add_up(folds, view_of, total_weight), view_of, np.ones(len(kept)))
    return dict.fromkeys(views, 0.0) | shares_of(dict.fromkeys(kept), credits)


def of_default_kernels(
    problem: Problem, search: HyperparameterSearch, views: ViewColumns
) -> Importances:
    """Return the views' importances, each fold scored under hyperparameters that never saw it."""
    if not search.folds:  # The rows are too few for folds, or else time was short.
        return dict.fromkeys(views.columns, np.nan if search.can_cross_fit else 0.0)
    evidence, outputs = search.evidence, _some_outputs(search.evidence.targets)
    y, n_listed = _residuals(evidence.targets.of_outputs(outputs)), len(problem.training.resolved)

    def folds() -> Iterator[HeldOut]:
        for fold in search.folds:
            kept = fold.kept[:MOST_FITTED]
            coef = _coef_for_y(evidence.condition(fold.z, kept, outputs=outputs).conditioned)
            kernels, weights = evidence.bind(fold.z)
            kernels, weights = kernels[:n_listed], weights[:n_listed]
            solution = Solution(weights, coef, np.zeros(len(coef)), coef, problem.rows[kept])
            unscaled = Normalization(None, np.ones(n_listed))
            function = problem.training.expansion(kernels, solution, unscaled)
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


def credit_views(folds: Iterable[HeldOut], views: ViewColumns, n_rows: int) -> Importances:
    """Return each view's share of cov(f, y) over some folds, less what chance gives."""
    view_of = np.arange(len(views.columns))
    sums = add_up(folds, view_of, n_rows)
    return shares_of(views.columns, credits_of(sums, view_of, np.zeros(len(view_of))))


def defer_relevances(fit: ExactFit, function: Expansion, scales: Floats) -> Deferred | None:
    """Return what computes the columns' relevances. `scales` take latent values to the function's.

    They are taken on some rows that the model's coefficients are fitted again without. A narrow
    kernel memorises its own rows, and there every column would seem to matter.
    """
    if not isinstance(function, RowExpansion):
        return None
    problem, order, outputs = fit.problem, fit.order, _some_outputs(fit.targets)
    known, columns = linear_changes(function, problem.X)  # A column with a slope needs no shuffle.
    sizes = (known / scales[:, None] ** 2)[outputs].sum(axis=0)
    count = min(MOST_HELD_OUT, len(order) // 4 + 2, len(order) - 1)
    kept = np.sort(order[count:][: 2 * MOST_FITTED])
    # The model will hold what `compute` reads, so that is only these copies.
    X, held_out = (problem.X[fit.rows[own]] for own in (kept, mixed_groups(problem, order[:count])))
    targets = problem.targets.of_outputs(outputs).take(fit.rows[kept])
    sites, groups = fit.sites.of_outputs(outputs).take(kept), problem.subjects[fit.rows[kept]]
    variances, between = fit.variances.mean(axis=0), fit.between(fit.variances).mean()
    latent = function.with_weights(variances[: fit.n_listed], function.coef)

    def compute() -> Floats:
        if columns:
            gram = latent.kernel.terms.weighted_sum(latent.kernel.weights, X, X)
            gram[groups == groups[:, None]] += between
            noise = max(variances[-1], 1e-9 * gram.diagonal().max())
            coef = Conditioned(targets, sites, gram.copy, noise).coef
            refit = replace(latent, support=kept, support_rows=X, coef=coef)
            rows = held_out[: count_rows(4 * ENTRIES / len(X) / len(columns), len(held_out))]
            sizes[columns] = column_variances(refit, rows, columns)
        return sizes / (sizes.sum() or 1.0)

    return compute


def _some_outputs(targets: Targets) -> Indices:
    return np.sort(np.random.RandomState(0).permutation(len(targets.y))[:MOST_OUTPUTS])


def _residuals(targets: Targets) -> Floats:
    y = targets.likelihood.linked(targets.y, targets.precisions)
    return residualize(y, targets.design, targets.precisions)


def _coef_for_y(conditioned: Conditioned) -> Floats:
    """Return the coefficients, times the mean slope of y's expectation in the latent value.

    That slope is E[y · ∂ log p(y | f) / ∂f]. Under Gaussian noise it is 1.
    """
    targets = conditioned.targets
    if targets.likelihood.has_noise:
        return conditioned.coef
    scores = targets.likelihood.tilt(targets.y, targets.precisions, conditioned.cavity).slope
    y = targets.likelihood.linked(targets.y, targets.precisions)
    return conditioned.coef * np.abs((y * scores).mean(axis=1, keepdims=True))
