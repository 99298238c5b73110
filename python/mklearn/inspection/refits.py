"""Fitting one estimator again and again, to some of the rows, and without some view."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mklearn.common.arrays import Floats, Indices
from mklearn.estimators.base import Estimator, changed_copy, fit_without, recipe_of, settings_of
from mklearn.estimators.bayesian import BayesianEstimator, options_of
from mklearn.fitting.fit import (
    MANY_SEARCHES,
    open_data,
    pose_on,
    read_supervision,
    reserve_banks,
    solve,
)
from mklearn.fitting.losses import Loss, RidgeLoss
from mklearn.fitting.methods.penalized import Penalized, WarmStart
from mklearn.fitting.smooth_losses import LogLoss
from mklearn.fitting.training_set import Banks
from mklearn.gp.default_kernel.structure import ViewColumns
from mklearn.gp.fit import open_training_rows
from mklearn.gp.model import GaussianProcessModel
from mklearn.inputs.codings import ClassCoding, NoveltyCoding
from mklearn.inputs.source import take_rows
from mklearn.inputs.table import Rows, with_columns
from mklearn.inputs.targets import read_order
from mklearn.model.expansion import Expansion
from mklearn.model.fitted import FittedModel
from mklearn.resampling.refits import solve_roughly, terms_of, weight_factors, without_rows
from mklearn.tasks.ridge import Ridge
from mklearn.tuning.scoring import for_scorer

APPROXIMATION_RIDGE = 0.3  # of the kernel's mean diagonal


class Refit(NamedTuple):
    """A model's kernel part on all the rows, of shape (n_outputs, n). Covariates have no part."""

    outputs: Floats
    terms: Callable[[], dict[Hashable, Floats]]  # of the views that it uses
    start: WarmStart | None = None
    # Maps another function's values to their ridge fit, by this model's kernel and training rows.
    approximate: Callable[[Floats], Floats] = np.zeros_like


class Refits(ABC):
    """An estimator with all its data, checked. Rows are numbered as in X."""

    n_stopped_early = 0  # of its fits, before reaching `tol`

    def __init__(self, estimator: Estimator, X: Any, y: Any) -> None:
        self.estimator, settings = estimator, settings_of(estimator)
        settings.start_clock()
        if isinstance(estimator, BayesianEstimator):
            options = options_of(estimator)
            self.data = open_training_rows(settings, options, X)
            # The loss by which its outputs are scored reads y, and tells how to deal the folds.
            loss: Loss = LogLoss(1.0) if options.are_classes else RidgeLoss(1.0)
        else:
            loss = recipe_of(estimator).loss
            self.data = open_data(settings, recipe_of(estimator), X)
        self.targets, weights = read_supervision(settings, loss, self.data, y, None)
        self.posed, self.training = pose_on(self.data, loss, self.targets, weights)
        if len(self.posed.rows) < len(weights):
            raise ValueError("class_weight gives some class the weight 0. Drop its rows instead.")
        self.views, self.warning = list(dict.fromkeys(self.training.views)), None
        if self.training.covariates:
            self.warning = loss.check_covariates(self.posed, self.training.schema.header)

    @cached_property
    def y(self) -> Floats:
        """The targets in the shape of a model's outputs, (n_outputs, n)."""
        assert not isinstance(self.posed.coding, NoveltyCoding)
        return self.posed.coding.as_outputs(self.posed.targets)

    @cached_property
    def columns(self) -> dict[Hashable, set[int]]:
        """The positions of the columns of X that each view reads. Empty for ready matrices."""
        if self.training.settings.is_precomputed:
            return {}
        return ViewColumns.of(self.training.proposal, self.training.resolved).columns

    def fit(
        self, rows: Indices, without: Sequence[Hashable] = (), start: WarmStart | None = None
    ) -> Refit:
        """Fit to some rows, `without` the views that it lists."""
        if len(without) < len(self.views):
            return self._fit(rows, without, start)
        return Refit(np.zeros(self.y.shape), dict)

    @abstractmethod
    def _fit(
        self, rows: Indices, without: Sequence[Hashable], start: WarmStart | None
    ) -> Refit: ...


def open_refits(estimator: Estimator, X: Any, y: Any) -> Refits:
    """Return the quickest refits that suit an estimator."""
    is_listed = settings_of(estimator).kernels is not None
    has_one_bank = is_listed and not isinstance(estimator, BayesianEstimator)
    return (OnOneBank if has_one_bank else FromScratch)(estimator, X, y)


class OnOneBank(Refits):
    """The kernels are built once, on all the rows. Those left out keep a negligible weight.

    Widths and scales have then seen their features, but nothing has seen their targets.
    """

    def __init__(self, estimator: Estimator, X: Any, y: Any) -> None:
        super().__init__(estimator, X, y)
        self._method = recipe_of(estimator).method
        self._workspace = self._method.workspace(self.posed.task, self.training)

    @cached_property
    def _banks(self) -> Banks:
        return reserve_banks(self._workspace, self.posed.task, self.training, MANY_SEARCHES)

    def _fit(self, rows: Indices, without: Sequence[Hashable], start: WarmStart | None) -> Refit:
        training, left_out = self.training, np.delete(self.training.rows, rows)
        factors = weight_factors(self.data.n_rows, left_out)
        dropped = np.flatnonzero([view in without for view in training.views])
        banks, limits = self._banks.without(dropped), training.settings.start_clock()
        method = self._method
        assert isinstance(method, Penalized)
        task = self.posed.reweighted(factors).task
        solved = solve(replace(method, warm_start=start), task, training, banks, limits)
        self.n_stopped_early += solved.shortfall is not None
        weights, coef, *_ = solved.outcome.solution
        coef = without_rows(coef, left_out)
        outputs = banks.listed.combine(weights).dot(coef) if weights.any() else 0 * coef
        banks.release(was_cut_short=True)

        def terms() -> dict[Hashable, Floats]:
            views, sums = list(compress(training.views, weights)), dict[Hashable, Floats]()
            order = np.arange(len(views))
            for places, batch in terms_of(banks.listed, weights, coef, training.rows, order):
                for k, term in zip(places.tolist(), batch * self.posed.units, strict=True):
                    sums[views[k]] = sums.get(views[k], 0.0) + term
            return sums

        def approximate(term: Floats) -> Floats:
            if not weights.any():
                return 0 * term
            kernel = banks.listed.combine(weights)
            alpha = APPROXIMATION_RIDGE * abs(kernel.diagonal_entries().mean())
            return solve_roughly(Ridge(term, factors, alpha), kernel).outputs

        outputs, start = outputs * self.posed.units, WarmStart(weights, training.rows, coef)
        return Refit(outputs, terms, start, approximate)


class FromScratch(Refits):
    """Each fit is the estimator's own. Default kernels are proposed anew, on the other columns."""

    def __init__(self, estimator: Estimator, X: Any, y: Any) -> None:
        super().__init__(estimator, X, y)
        training = self.training
        if training.settings.is_precomputed:
            raise ValueError(
                'A Bayesian estimator cannot be inspected with kernels="precomputed". Wrap each '
                "matrix in mklearn.kernels.Precomputed, and let X hold the row numbers."
            )
        self._y = y if read_order(y) else for_scorer(None, self.targets)
        self._is_default = training.settings.kernels is None
        if self._is_default:
            self.views = list(self.columns)

    def _fit(self, rows: Indices, without: Sequence[Hashable], start: WarmStart | None) -> Refit:
        estimator, training, dropped = self.estimator, self.training, set[int]()
        if self._is_default:
            kept = set[int]().union(*(self.columns[v] for v in self.views if v not in without))
            dropped = set[int]().union(*(self.columns[v] for v in without)) - kept
        else:
            pairs = zip(training.proposal.kernels, training.views, strict=True)
            kernels = [kernel for kernel, view in pairs if view not in without]
            estimator = changed_copy(estimator, {"kernels": kernels})
        with warnings.catch_warnings(record=True) as caught:  # The study gave the others.
            warnings.simplefilter("always")
            y = take_rows(self._y, rows)
            model = fit_without(estimator, tuple(sorted(dropped)), self.data.take(rows), y)
        self.n_stopped_early += any(issubclass(own.category, ConvergenceWarning) for own in caught)
        X: Any = model.read(self.data.take(training.rows))
        scores = model.function.evaluate(X, training.settings.memory_limit)
        return Refit(self._outputs(model, X, scores), partial(self._terms, model, X, scores))

    def _terms(self, model: FittedModel, X: Rows, scores: Floats) -> dict[Hashable, Floats]:
        """Return each view's term of the outputs, given the function's `scores`.

        Default kernels span the views, so their term is the change when the view is missing.
        """
        function, limit = model.function, self.training.settings.memory_limit
        assert isinstance(function, Expansion)
        without, read = {}, set(function.columns.tolist())
        if self._is_default:
            for view, columns in self.columns.items():
                if columns & read:
                    blanked = with_columns(X, dict.fromkeys(columns, np.full(len(X), np.nan)))
                    without[view] = function.evaluate(blanked, limit)
        else:
            apart, views = function.evaluate_apart(X, limit), function.views[function.weights != 0]
            for view in dict.fromkeys(views):
                without[view] = scores - apart[:, [own == view for own in views]].sum(axis=1)
        outputs = self._outputs(model, X, scores)
        return {view: outputs - self._outputs(model, X, own) for view, own in without.items()}

    def _outputs(self, model: FittedModel, X: Rows, scores: Floats) -> Floats:
        """Put the function's `scores` on the scale of y, or of log-odds, at the mean covariates."""
        if isinstance(model, GaussianProcessModel):
            offset, law, header = model.function.intercept, model.law, self.training.schema.header
            if model.covariates:
                offset = offset + model.covariates.evaluate(X, header).mean(axis=0)
            totals = law.noise if law.typical is None else law.typical
            scores = law.outputs(scores + offset, totals) - law.outputs(offset[None], totals)
        return self._with_all_classes(model, scores)

    def _with_all_classes(self, model: FittedModel, scores: Floats) -> Floats:
        """Return outputs in the shape of a model of all the rows, which may know more classes."""
        coding = self.posed.coding
        if not (isinstance(coding, ClassCoding) and isinstance(model.coding, ClassCoding)):
            return scores.T
        if len(coding.classes) == len(model.coding.classes):
            return scores.T
        outputs = np.zeros((len(coding.classes), len(scores)))
        places = coding.read(model.coding.classes, len(model.coding.classes))
        outputs[places] = np.vstack([-scores.T, scores.T]) / 2 if scores.shape[1] == 1 else scores.T
        return outputs
