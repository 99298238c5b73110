"""What every estimator has: one fitted model, views of it, and saving."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from mklearn.batches.dask_rows import by_rows, computed_together, is_lazy
from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_flag
from mklearn.common.threads import threads
from mklearn.estimators.docstrings import NEW_ROWS, TRAINING_ROWS
from mklearn.estimators.ranking import has_views, rank_columns
from mklearn.fitting.fit import Recipe, fit_model
from mklearn.fitting.methods.penalized import Penalized, WarmStart
from mklearn.fitting.settings import Settings, is_precomputed
from mklearn.inputs.codings import LabelCoding, RealCoding, in_order
from mklearn.inputs.row_labels import require_same_rows, row_labels_of
from mklearn.inputs.targets import read_present
from mklearn.kernels import Kernel
from mklearn.model.describing import summarize
from mklearn.model.expansion import Expansion
from mklearn.model.fitted import FittedModel
from mklearn.model.summary import Summary
from mklearn.saving.state import loaded_attributes, saved_state

EstimatorT = TypeVar("EstimatorT", bound="Estimator")


class Fitted:
    """An attribute that `read` takes from the fitted model.

    It is absent before `fit`, and from models for which `read` returns None.
    """

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        value = None if estimator._model is None else self._read(estimator._model)
        if value is None:
            raise AttributeError(
                f"{type(estimator).__name__!r} object has no attribute {self._name!r}"
            )
        return value

    def __set__(self, estimator: Any, value: Any) -> None:
        raise AttributeError(f"{self._name} describes the fitted model, and cannot be set.")


class FeatureNames(Fitted):
    """`feature_names_in_`. shap sets it to None on a copy, which then reads columns by position."""

    def __set__(self, estimator: Any, value: Any) -> None:
        if value is not None:
            super().__set__(estimator, value)
        owner, model = vars(estimator).get("best_estimator_", estimator), estimator._model
        owner._model = replace(model, schema=replace(model.schema, labels=None))


def of_expansion(read: Callable[[Expansion], object]) -> Fitted:
    """Return an attribute of the models whose function is an expansion of kernels."""
    return Fitted(
        lambda model: read(model.function) if isinstance(model.function, Expansion) else None
    )


class Estimator(BaseEstimator):
    """The base of all estimators. A subclass declares its arguments, and builds a `Recipe` of them.

    A fit ends by setting `_model`, so one that fails leaves the estimator as it was.
    """

    _model: Any = None
    _training_bounds: Any = None  # one of the `TrainingBounds` in `mklearn.bounds.for_model`

    n_features_in_ = Fitted(lambda model: model.schema.n_columns)
    feature_names_in_ = FeatureNames(lambda model: model.schema.feature_names)
    kernel_weights_ = of_expansion(lambda function: function.weights)
    kernel_scales_ = of_expansion(lambda function: function.normalization.scales)
    kernel_names_ = of_expansion(lambda function: function.names)
    kernel_views_ = of_expansion(lambda function: function.views)
    kernel_ = of_expansion(lambda function: function.kernel)
    support_ = of_expansion(lambda function: function.support)
    support_vectors_ = of_expansion(lambda function: function.support_vectors)
    dual_coef_ = of_expansion(lambda function: function.shared_coef)
    intercept_ = of_expansion(lambda function: None if function.is_kernel else function.intercept)
    view_importances_ = Fitted(lambda model: model.view_importances)
    view_missing_rows_ = Fitted(lambda model: model.view_missing_rows)
    history_ = Fitted(lambda model: model.history)
    n_iter_ = Fitted(lambda model: model.history and len(model.history))
    objective_ = Fitted(lambda model: model.final("objective"))
    duality_gap_ = Fitted(lambda model: model.final("gap"))

    @fill_docstring(TRAINING_ROWS)
    def fit(self: EstimatorT, X: Any, y: Any, sample_weight: Any = None) -> EstimatorT:
        """Learn the kernel and the predictor.

        Parameters
        ----------
        {X, y, sample_weight}

        Returns
        -------
        self
            The fitted estimator.
        """
        self._model = self._fit(settings_of(self), X, y, sample_weight).with_target_labels(y)
        return self

    def summary(self) -> Summary:
        """Describe the fitted model, for printing or for display in a notebook.

        Returns
        -------
        Summary
            Any score on rows left out, the columns and views that matter, the kept kernels, and
            how the fit ended.
        """
        model, arguments = model_of(self), vars(self)
        with threads(arguments.get("n_jobs")):
            columns = rank_columns(arguments, model)
        name, tol, score = type(self).__name__, arguments.get("tol", 0.0), self._describe_score()
        return summarize(name, model, tol, score, columns, has_views(arguments, model))

    def _describe_score(self) -> str | None:
        """Return the score on rows left out, in words, if the fit has measured one."""
        return None

    def _recipe(self) -> Recipe:
        """Check the estimator's own arguments, and return its loss and its method."""
        raise NotImplementedError

    def _fit(self, settings: Settings, X: Any, y: Any, weights: Any) -> FittedModel:
        return fit_model(settings, self._recipe(), X, y, weights)

    def _evaluate(self, method: Any, X: Any) -> Floats:
        """Call a method of `FittedModel` on new rows, with the threads and memory allowed."""
        arguments = vars(self)
        with threads(arguments.get("n_jobs")):
            return method(model_of(self), X, arguments.get("memory_limit"))

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(vars(self).get("kernels"))
        tags.input_tags.sparse = True
        kernels, missing = vars(self).get("kernels", ()), vars(self).get("missing")
        are_default = kernels is None or vars(self).get("gamma_range", ()) is None
        listed = kernels if isinstance(kernels, list | tuple) else [kernels]
        fill = bool(listed) and all(isinstance(k, Kernel) and k.takes_missing for k in listed)
        tags.input_tags.allow_nan = (are_default or fill) and missing != "error"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return saved_state(vars(self), self._model)

    def __setstate__(self, state: dict[str, Any]) -> None:
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.__dict__.update(loaded_attributes(state, type(self).__name__, defaults))

    # Saving drops what prediction does not need, and a copy must not.

    def __copy__(self: EstimatorT) -> EstimatorT:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def __deepcopy__(self: EstimatorT, memo: dict[int, Any]) -> EstimatorT:
        other = memo[id(self)] = object.__new__(type(self))
        other.__dict__.update(copy.deepcopy(vars(self), memo))
        return other


@fill_docstring(NEW_ROWS)
def predict(self: Estimator, X: Any) -> NDArray[Any]:
    """Return the prediction for each row.

    Parameters
    ----------
    {X}

    Returns
    -------
    ndarray of shape (n_rows,), or (n_rows, n_targets) if y had that shape in `fit`
        A classifier's labels, a regressor's values, or a Cox model's log hazard ratios.
    """
    return by_rows(model_of(self).coding.predict, self._evaluate(FittedModel.outputs, X))


class Classifier(ClassifierMixin, Estimator):
    """The base of the classifiers: one output for two classes, and otherwise one for each."""

    classes_ = Fitted(lambda model: model.coding.classes)
    predict = predict

    @fill_docstring(NEW_ROWS)
    def decision_function(self, X: Any) -> Floats:
        """Return the scores from which the classes are predicted.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, one score, which is positive for `classes_[1]`. With more, a score for
            each of `classes_`, of which the highest is predicted.
        """
        return model_of(self).coding.shaped(self._evaluate(FittedModel.outputs, X))

    @fill_docstring(NEW_ROWS)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        {X}
        y : array of shape (n_rows,)
            The true labels.
        {sample_weight}

        Returns
        -------
        float
            The weighted share of the rows whose class is predicted correctly.
        """
        return _score(accuracy_score, self, X, y, sample_weight)


class Regressor(RegressorMixin, Estimator):
    """An estimator whose outputs are its predictions."""

    predict = predict

    @fill_docstring(NEW_ROWS)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R².

        Parameters
        ----------
        {X}
        y : array of shape (n_rows,) or (n_rows, n_targets)
            The true values.
        {sample_weight}

        Returns
        -------
        float
            1 for exact predictions, and 0 for the mean of y. Several targets are averaged.
        """
        return _score(r2_score, self, X, y, sample_weight)


def model_of(estimator: Estimator) -> FittedModel:
    """Return an estimator's fitted model, or raise NotFittedError."""
    if estimator._model is None:
        raise NotFittedError(
            f"This {type(estimator).__name__} instance is not fitted yet. Call 'fit' with "
            "appropriate arguments before using this estimator."
        )
    return estimator._model


def settings_of(estimator: Estimator) -> Settings:
    """Return the arguments that an estimator shares with others, checked."""
    return Settings.of(type(estimator).__name__, vars(estimator))


def recipe_of(estimator: Estimator) -> Recipe:
    """Return an estimator's loss and method, checked."""
    return estimator._recipe()


def fit_without(estimator: Estimator, columns: tuple[int, ...], X: Any, y: Any) -> FittedModel:
    """Fit with no default kernel on some `columns`. The model is not stored."""
    return estimator._fit(replace(settings_of(estimator), ignored=columns), X, y, None)


def changed_copy(
    estimator: EstimatorT, params: dict[str, Any], model: FittedModel | None = None
) -> EstimatorT:
    """Return a shallow copy with other arguments, which is fitted if a `model` is given."""
    other = copy.copy(estimator)
    other.__dict__.update(params, _model=model)
    return other


def penalized(estimator: Any) -> Penalized:
    """Return the method of an estimator with the arguments `penalty`, `solver` and `warm_start`."""
    check_flag("warm_start", estimator.warm_start)
    start = None
    if estimator.warm_start and estimator._model is not None:
        function = estimator._model.function
        start = WarmStart(function.weights, function.support, function.coef)
    return Penalized(estimator.penalty, estimator.solver, start)


def _score(metric: Any, estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    if is_lazy(X):
        X, *others = computed_together(X, y, sample_weight)
        y, sample_weight = (own.compute() if is_lazy(own) else own for own in others)
        require_same_rows(X.index.compute() if hasattr(X, "index") else None, y=y)
    targets = scored_targets(estimator, X, y, sample_weight)
    return metric(targets, np.asarray(estimator.predict(X)), sample_weight=sample_weight)


def scored_targets(estimator: Estimator, X: Any, y: Any, sample_weight: Any) -> Any:
    """Return y for scikit-learn's metrics. Raise if a value is missing or its row is not X's."""
    require_same_rows(model_of(estimator).schema.row_labels(X), y=y, sample_weight=sample_weight)
    if isinstance(coding := model_of(estimator).coding, RealCoding | LabelCoding):
        y = in_order(coding.labels, y)
    values = read_present(y, "y")
    if row_labels_of(y) is not None:
        return y.infer_objects()
    return np.array(values.tolist()) if values.dtype == object else values
