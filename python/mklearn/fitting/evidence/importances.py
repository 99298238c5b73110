"""The views' importances and the columns' relevances in a model fitted by evidence."""

import math
from collections.abc import Hashable
from contextlib import suppress

import numpy as np

from mklcore.deadline import OutOfTime, interrupt_at
from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Indices
from mklearn.fitting.evidence.ablation import terms_apart, without_each
from mklearn.fitting.evidence.likelihood import Regression
from mklearn.fitting.evidence.stages import KernelEstimate, LearningMetric, Stage
from mklearn.fitting.importances import view_importances
from mklearn.fitting.losses import RidgeLoss
from mklearn.fitting.methods.base import Outcome
from mklearn.fitting.training_set import Banks, StackTrainingSet, TrainingSet
from mklearn.kernels.metric_proposal import JOINT_VIEW
from mklearn.resampling.held_out import HeldOut, add_up, credits_of, shares_of
from mklearn.searches.evidence.metric_search import Fold
from mklearn.solvers.solution import Solution

MOST_OUTPUTS, MOST_ROWS = 32, 500  # outputs that are scored, and rows of each fold
# For the relevances: outputs, rows, and kernel entries over all the columns together.
MOST_RELEVANT_OUTPUTS, LEAST_ROWS, ENTRIES = 12, 40, 2e7
LEAST_RIDGE = 1e-4

Importances = dict[Hashable, float]


def explain(
    first: Stage,
    found: KernelEstimate,
    banks: Banks,
    regression: Regression,
    training: TrainingSet,
    cutoff: float,
) -> tuple[Importances | None, Floats | None]:
    """Return the importances and the relevances of a fit that began with the stage `first`."""
    rest = (regression, training, cutoff)
    if isinstance(first, LearningMetric):
        return of_learned_metric(first, *rest), relevances_of_learned_metric(first, *rest)
    importances = of_given_kernels(found, banks.listed, *rest)
    return importances, relevances_of_given_kernels(found, training)


def unknown(training: TrainingSet, joint: list[int]) -> tuple[Importances, Floats]:
    """Return importances and relevances that are all NaN."""
    views = columns_of_views(training, joint)[0]
    return dict.fromkeys(views, math.nan), np.full(training.schema.n_columns, math.nan)


def of_given_kernels(
    found: KernelEstimate, bank: Bank, regression: Regression, training: TrainingSet, cutoff: float
) -> Importances | None:
    """Return the views' importances for kernels that the user gave.

    They are those of ridge regression on the learned kernel, with the covariates' part taken off y.
    If each target has its own weights, that kernel is their mean.
    """
    estimate, outputs = found.estimate, _some_outputs(regression)
    observations, (*weights, noise) = estimate.observations, estimate.variances.mean(axis=0)
    fixed = estimate.fixed[outputs] @ regression.to_orthonormal(observations, found.rows)
    targets = (regression.residuals[outputs] - fixed @ regression.design).T
    posed = RidgeLoss(max(noise, LEAST_RIDGE)).pose(targets, regression.precisions)
    fitted = posed.task.y * any(weights)  # They only say whether the model is constant.
    solution = Solution(np.array(weights), posed.task.start(), posed.task.constant(), fitted)
    outcome = Outcome(found.kernels, solution, found.normalization, bank=lambda: bank)
    return view_importances(outcome, posed, training, training.views, cutoff, are_free=True)


def of_learned_metric(
    metric: LearningMetric, regression: Regression, training: TrainingSet, cutoff: float
) -> Importances:
    """Return the views' importances for the default kernels, by cross-fitting.

    Each fold's model is scored on rows that neither it nor its metric has seen. A kernel that spans
    views has no importance itself. Each view is credited with what that kernel's term loses when
    the view's columns are set to their mean.
    """
    columns, spanning = columns_of_views(training, metric.family.roles.joint)
    if not (cross_fit := metric.search.cross_fit):
        return dict.fromkeys(columns, math.nan if metric.search.can_cross_fit else 0.0)
    outputs, view_of = _some_outputs(regression), np.arange(len(columns))
    place_of = dict(zip(columns, view_of.tolist(), strict=True))

    def held_out(fold: Fold) -> HeldOut:
        rows = metric.rows[np.random.RandomState(0).permutation(fold.held_out)[:MOST_ROWS]]
        expansion = (training.X[rows], training.X[fold.rows], fold.coef[outputs])
        kernels, weights = metric.bind(fold.z)
        f, terms = without_each(kernels, weights, spanning, list(columns.values()), *expansion)
        single_view = np.delete(np.arange(len(kernels)), spanning).tolist()
        apart = terms_apart(kernels, weights, single_view, *expansion)
        np.add.at(terms, [place_of[kernels[j].view] for j in single_view], apart)
        f += apart.sum(axis=0)
        y = regression.residuals[outputs][:, rows]
        return HeldOut(regression.precisions[rows], np.arange(len(rows)), f, y, [(view_of, terms)])

    with suppress(OutOfTime), interrupt_at(cutoff):
        sums = add_up(map(held_out, cross_fit.folds), view_of, len(metric.rows))
        return shares_of(columns, credits_of(sums, view_of, np.zeros(len(view_of))))
    return dict.fromkeys(columns, math.nan)


def relevances_of_learned_metric(
    metric: LearningMetric, regression: Regression, training: TrainingSet, cutoff: float
) -> Floats:
    """Return each column's share of the mean squared change when it is set to its mean.

    That is on some rows that the coefficients are fitted without. A fixed kernel's variance there
    is divided equally among its columns.
    """
    point, outputs = metric.search.point, _some_outputs(regression)[:MOST_RELEVANT_OUTPUTS]
    (kernels, weights), fixed = metric.bind(point.x), metric.family.roles.fixed
    columns, n_rows = kernels[0].columns, len(metric.rows)
    count = min(max(int(ENTRIES / n_rows / len(columns)), LEAST_ROWS), MOST_ROWS, n_rows // 4 + 1)
    places = np.random.RandomState(0).permutation(n_rows)[:count]
    coef = point.result.coef_without(places, outputs) * metric.observations.roots
    expansion = (training.X[metric.rows[places]], training.X[metric.rows], coef)
    learned = np.delete(np.arange(len(kernels)), fixed).tolist()
    relevances = np.zeros(training.schema.n_columns)
    try:
        with interrupt_at(cutoff):
            changes = without_each(kernels, weights, learned, [{k} for k in columns], *expansion)[1]
            terms = terms_apart(kernels, weights, fixed, *expansion)
    except OutOfTime:
        return relevances + math.nan
    relevances[list(columns)] = changes.var(axis=2).sum(axis=1)
    for j, term in zip(fixed, terms, strict=True):
        read = list(kernels[j].columns)
        if len(read) == 1 and read[0] in columns:  # A category's two effects are one.
            relevances[read] = (changes[columns.index(read[0])] + term).var(axis=1).sum()
        else:
            relevances[read] += term.var(axis=1).sum() / len(read)
    return relevances / (relevances.sum() or 1.0)


def relevances_of_given_kernels(found: KernelEstimate, training: TrainingSet) -> Floats | None:
    """Divide each kernel's share of the variance equally among its columns."""
    if isinstance(training, StackTrainingSet):
        return None
    relevances, shares = np.zeros(training.schema.n_columns), found.shares()[:-1]
    for j in np.flatnonzero(shares).tolist():
        if columns := list({k for leaf in found.kernels[j].leaves() for k in leaf.columns}):
            relevances[columns] += shares[j] / len(columns)
    return relevances / (relevances.sum() or 1.0)


def columns_of_views(
    training: TrainingSet, joint: list[int]
) -> tuple[dict[Hashable, set[int]], list[int]]:
    """Return the columns of each view that gets an importance, and the kernels spanning views."""
    spanning = _spanning_kernels(training, joint)
    columns: dict[Hashable, set[int]] = {}
    for j, kernel in enumerate(training.resolved):
        if j not in spanning:
            columns.setdefault(kernel.view, set()).update(kernel.columns)
    return columns, spanning


def _some_outputs(regression: Regression) -> Indices:
    return np.sort(np.random.RandomState(0).permutation(len(regression.y))[:MOST_OUTPUTS])


def _spanning_kernels(training: TrainingSet, joint: list[int]) -> list[int]:
    """Return the kernels on all views, and those on columns that each count as a view."""
    pairs = list(zip(training.asked, training.resolved, strict=True))
    unnamed = {
        j: len(kernel.columns) for j, (asked, kernel) in enumerate(pairs) if asked.view is None
    }
    apart = {pairs[j][1].columns[0] for j, width in unnamed.items() if width == 1}
    return [
        j
        for j, (asked, kernel) in enumerate(pairs)
        if (j in joint and asked.view == JOINT_VIEW)
        or (unnamed.get(j, 0) > 1 and not apart.isdisjoint(kernel.columns))
    ]
