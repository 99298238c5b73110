"""Fitting `LinRel`: kernel weights from the relevant items, then ridge regression on all."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklcore.linalg import inner_products
from mklearn.banks.bank import Bank
from mklearn.banks.build import build_bank
from mklearn.common.arrays import LARGEST_SIDE, LEAST_SIDE, Floats, spans
from mklearn.fitting.fit import reserve_banks
from mklearn.fitting.settings import Settings
from mklearn.fitting.training_set import TrainingSet
from mklearn.inputs.codings import RealCoding
from mklearn.inputs.schema import Schema
from mklearn.inputs.table import join_rows, stored_like
from mklearn.kernels.binding import measure_kernels, warn_of_indefinite
from mklearn.kernels.evaluation import KernelSet
from mklearn.kernels.masked import count_missing_rows
from mklearn.kernels.proposal import Proposal
from mklearn.model.details import Feedback
from mklearn.model.expansion import RowExpansion
from mklearn.model.fitted import FittedModel
from mklearn.penalties import ElasticNet
from mklearn.searches.boosting.kernel_routes import FastRoute
from mklearn.solvers.loop import run
from mklearn.solvers.problem import Problem
from mklearn.solvers.registry import SOLVERS
from mklearn.solvers.solution import KernelSearch, Solution
from mklearn.solvers.weight_search import WeightSearch
from mklearn.tasks.level_set import LevelSet
from mklearn.tasks.ridge import factor_with_ridge, solve_with_factor
from mklearn.tasks.soft_margin import SoftMargin


def with_more_items(settings: Settings, model: FittedModel, X: Any) -> TrainingSet:
    """Return the training set of the items that `model` has seen, and then those of X."""
    schema, function, feedback = _parts(model)
    rows = join_rows(function.support_rows, schema.read(X))
    schema, kernels = schema.having_seen(rows), feedback.resolved
    return TrainingSet(
        settings,
        schema,
        Proposal(list(kernels)),
        kernels,
        rows,
        np.arange(len(rows)),
        np.ones(len(rows)),
    )


def fit_feedback(
    training: TrainingSet, relevance: Floats, learn: str | None, nu: float, alpha: float
) -> FittedModel:
    """Learn the kernel as `learn` says, and regress the relevance on it without an intercept."""
    n_items, kernels = len(relevance), training.kernels
    bank = reserve_banks(8 * n_items**2, LevelSet(training.row_weights, nu), training).listed
    training.warn_of_omissions()
    training.warn_of_misuse()
    weights = np.zeros(len(kernels))
    if search := _search(training, bank, relevance > 0.5, learn, nu):
        run(search, training.settings.start_clock())
        weights = search.solution().weights * search.solution().coef.any()
    warn_of_indefinite([kernels[j] for j in bank.indefinite])
    weights = weights / weights.sum() if weights.any() else np.full(len(kernels), 1 / len(kernels))

    factor = factor_with_ridge(bank.combine(weights), np.full(n_items, float(alpha)))
    every_item = Solution(weights, np.ones((1, n_items)), np.zeros(1), np.zeros((1, n_items)))
    function = training.expansion(kernels, every_item, bank.normalization)
    return FittedModel(
        training.schema,
        replace(function, coef=solve_with_factor(factor, relevance[None].copy())),
        RealCoding(),
        view_missing_rows=count_missing_rows(kernels, training.X),
        details=Feedback(relevance, factor, tuple(training.resolved)),
    )


def upper_confidence(model: FittedModel, X: Any, exploration: float) -> Floats:
    """Return v · relevance + exploration ‖v‖ / 2 for each item, where v = (K + alpha I)⁻¹ k(x)."""
    _, function, feedback = _parts(model)
    items, kernel, shown = model.read(X), function.kernel, function.support_rows
    scores = []
    for rows in spans(len(items), max(LARGEST_SIDE**2 // len(shown), LEAST_SIDE)):
        gram = kernel.terms.weighted_sum(kernel.weights, stored_like(items[rows], shown), shown)
        v = solve_with_factor(feedback.factor, gram)
        estimates = inner_products(v, feedback.relevance[None])[:, 0]
        scores.append(estimates + exploration / 2 * np.linalg.norm(v, axis=1))
    return np.concatenate(scores)


def likeness_to_only_item(model: FittedModel, X: Any) -> Floats | None:
    """Return each item's kernel value with the only item shown, or None if that does not apply.

    One item has no spread on which to measure widths and scales, so they are measured on X. The
    result is None if more items were shown, or if no kernel has anything to measure.
    """
    schema, function, feedback = _parts(model)
    resolved, shown = feedback.resolved, function.support_rows
    if len(shown) > 1 or not any(part.measured_rule for k in resolved for part in k.family()):
        return None
    items = stored_like(schema.read(X), shown)
    kernels = measure_kernels(resolved, items, np.ones(len(items)), np.random.RandomState(0))
    normalization = function.normalization
    weights = normalization.scaled(function.weights).tolist()
    return KernelSet(kernels, normalization).weighted_sum(weights, items, shown)[:, 0]


def _parts(model: FittedModel) -> tuple[Schema, RowExpansion, Feedback]:
    assert isinstance(model.schema, Schema)
    assert isinstance(model.function, RowExpansion)
    assert isinstance(model.details, Feedback)
    return model.schema, model.function, model.details


def _search(
    training: TrainingSet, bank: Bank, is_relevant: NDArray[np.bool_], learn: str | None, nu: float
) -> KernelSearch | None:
    """Start the search for weights, unless the feedback is too little or too one-sided."""
    count = np.count_nonzero(is_relevant)
    if learn == "one_class" and count > 1:
        ones = np.ones(count)
        relevant = build_bank(
            training.kernels, training.X[is_relevant], ones, bank.normalization, None
        )
        return WeightSearch(
            Problem(relevant, LevelSet(ones, nu), ElasticNet(0.5)), SOLVERS["newton"]
        )
    if learn == "lpboost" and 0 < count < len(is_relevant):
        signs = np.where(is_relevant, 1.0, -1.0)[None]
        return FastRoute(bank, SoftMargin(signs, training.row_weights, nu), math.inf)
    return None
