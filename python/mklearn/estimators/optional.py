"""Methods and attributes that only some estimators have. A class names those that it takes."""

from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from mklearn.bounds import BoundReport
from mklearn.bounds.for_model import report_bounds
from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.common.threads import threads
from mklearn.estimators.base import Fitted, model_of, settings_of
from mklearn.estimators.docstrings import NEW_ROWS
from mklearn.inputs.codings import log_probabilities
from mklearn.model.fitted import FittedModel


def by_output(model: Any, values: Any) -> Any:
    """Drop the first axis, that of the outputs, if y had none."""
    return None if values is None else model.coding.shaped(values.T).T


covariate_names_ = Fitted(lambda model: np.array(model.covariate_terms.names, dtype=object))
covariate_coef_ = Fitted(lambda model: by_output(model, model.covariate_terms.coef))
covariate_errors_ = Fitted(lambda model: by_output(model, model.covariate_terms.errors))
C_ = Fitted(lambda model: model.coding.cost)
epsilon_ = Fitted(lambda model: model.coding.epsilon)


def bounds(
    self: Any,
    X: Any,
    y: Any = None,
    delta: float = 0.05,
    X_holdout: Any = None,
    y_holdout: Any = None,
    *,
    inputs: str | None = None,
) -> BoundReport:
    """Bound the error on new rows, drawn independently from the same source as the others.

    For `MKLRegressor` an error is a miss by more than `epsilon_`, and for `OneClassMKL`, which
    ignores y and takes every hold-out row to be normal, it is a row called an outlier. Those
    two have the hold-out bound alone, as has any model with default or `Standardized` kernels.

    Parameters
    ----------
    X : array, sparse matrix, dataframe or list
        The training rows, exactly as they were given to `fit`.
    y : array, default=None
        Their targets, exactly as they were given to `fit`.
    delta : float, default=0.05
        Each bound may fail with this probability. Between 0 and 1.
    X_holdout : array, sparse matrix, dataframe or list, default=None
        Rows that played no part in fitting, tuning or preprocessing. They give by far the
        tightest bound.
    y_holdout : array, default=None
        The targets of the hold-out rows.
    inputs : "fixed", "rescaled", "learned" or None, default=None
        What was done to X before `fit`. "fixed" is nothing, or steps fitted on other rows.
        "rescaled" is a shift and a positive scale for each column, fitted on rows that include
        these. "learned" is anything else, such as PCA, feature selection, or centring or
        clipping a precomputed matrix. Only with the first two can a bound from the training
        rows be valid.

    Returns
    -------
    BoundReport
        A read-only mapping from names to `mklearn.bounds.Bound`. Print it, or quote its `best`.
        Entries are computed when first read. Precomputed matrices are not copied, and must
        not change until then.
    """
    model, settings = model_of(self), settings_of(self)
    if model.coding.reads_y and (X_holdout is None) != (y_holdout is None):
        raise ValueError("Give both X_holdout and y_holdout, or neither.")
    holdout = None if X_holdout is None else (X_holdout, y_holdout)
    training_bounds = type(self)._training_bounds
    with threads(settings.n_jobs):
        return report_bounds(
            model, (X, y), holdout, delta, inputs, training_bounds, settings.memory_limit
        )


@fill_docstring(NEW_ROWS)
def kernel_contributions(self: Any, X: Any) -> Floats:
    """Return each kernel's part of each row's decision value or prediction.

    `contributions.sum(axis=1) + intercept_` is `decision_function(X)`, or for a regressor
    `predict(X)`, less any covariates' terms. A kernel without weight, or whose view the row lacks,
    contributes exactly 0. Each part includes a constant of its own, so compare a row with others,
    or centre the parts. For counts and ordered classes, the parts are of the latent function.

    Parameters
    ----------
    {X}

    Returns
    -------
    ndarray of shape (n_rows, D), or (n_rows, D, n_outputs) if there are several outputs
        In the order of `kernel_names_`.
    """
    return model_of(self).coding.shaped(self._evaluate(FittedModel.contributions, X))


def _has_log_odds(self: Any) -> bool:
    if not (self._model.coding.are_log_odds if self._model else self.loss == "log_loss"):
        raise AttributeError('Only a fit with loss="log_loss" gives probabilities.')
    return True


@available_if(_has_log_odds)
@fill_docstring(NEW_ROWS)
def predict_log_proba(self: Any, X: Any) -> Floats:
    """Return the logarithm of each class's probability. It needs `loss="log_loss"`.

    Parameters
    ----------
    {X}

    Returns
    -------
    ndarray of shape (n_rows, n_classes)
        The log-probabilities, in the order of `classes_`.
    """
    return log_probabilities(self._evaluate(FittedModel.outputs, X), None)


@available_if(_has_log_odds)
@fill_docstring(NEW_ROWS)
def predict_proba(self: Any, X: Any) -> Floats:
    """Return each class's probability. It needs `loss="log_loss"`.

    Parameters
    ----------
    {X}

    Returns
    -------
    ndarray of shape (n_rows, n_classes)
        The probabilities, in the order of `classes_`.
    """
    return np.exp(self.predict_log_proba(X))
