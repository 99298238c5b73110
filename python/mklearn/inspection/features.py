"""The columns that drive a fitted function: how much it changes when each one is shuffled."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin

from mklearn.common.arrays import Floats
from mklearn.common.messages import name_some
from mklearn.common.threads import threads
from mklearn.estimators.base import Estimator, model_of
from mklearn.inputs.schema import Schema
from mklearn.inputs.table import Rows
from mklearn.inspection.pipelines import final_step
from mklearn.kernels.binding import resolve_kernels
from mklearn.kernels.metric import JOINT_VIEW
from mklearn.model.expansion import RowExpansion
from mklearn.resampling.perturbations import column_variances, is_plain_sum, only_terms
from mklearn.solvers.progress import open_bar, wants_bar

LEAST_ROWS, MOST_ROWS = 100, 2000  # that are perturbed
ENTRIES = 4e8  # of kernels, over all the columns, which is a few seconds


def feature_importances(
    model: Any,
    X: Any,
    view: Hashable = None,
    *,
    n_jobs: int | None = None,
    verbose: int | None = None,
) -> dict[Hashable, float]:
    """Return each column's share of how much the model's function varies with the columns.

    That is the variance of the change in the function when the column takes its value from another
    row of X. It describes the fitted model, noise and all: ask `view_significance` or
    `view_stability` whether the view matters. Covariates have `covariate_coef_` instead.

    Parameters
    ----------
    model : fitted estimator or tuner, or a pipeline that ends in one
        Any from mklearn, unless it was fitted with `kernels="precomputed"`.
    X : array, sparse matrix or dataframe
        Rows in the form that the model predicts on. The training rows will do. 100 to 2,000 are
        used, the fewer the larger the model.
    view : name or None, default=None
        Count only this view's columns, and its kernels. None takes the whole model.
    n_jobs : int or None, default=None
        Threads. -1 is one on each core.
    verbose : int or None, default=None
        Whether to show a progress bar. None shows one in a terminal or a notebook.

    Returns
    -------
    dict
        From the label, or else the position, of each column that those kernels read to its share,
        the largest first. The shares sum to 1, or are all 0 if the kernels have no weight.

    Examples
    --------
    >>> from mklearn import MKLRidge
    >>> from mklearn.kernels import Gaussian
    >>> X = np.random.RandomState(0).randn(100, 30)
    >>> model = MKLRidge([Gaussian(view="rna")]).fit(X, X[:, 7] - 2 * X[:, 4])
    >>> list(feature_importances(model, X, "rna", verbose=0))[:2]
    [4, 7]
    """
    model, X = final_step(model, X)
    if not isinstance(model, Estimator):
        raise ValueError(f"model must be an estimator from mklearn; got {type(model).__name__}.")
    fitted: Any = model_of(model)
    if not isinstance(fitted.schema, Schema):
        raise ValueError('After kernels="precomputed" the model knows no columns to rank.')
    if isinstance(model, TransformerMixin):
        raise ValueError(
            f"{type(model).__name__} has no predictions for columns to change. To see which "
            "columns define some clusters, fit a BayesianMKLClassifier to their labels."
        )
    function, columns = _function_of_view(fitted, view)
    rows = fitted.schema.read(X, fitted.function.columns)
    if len(rows) < 2:
        raise ValueError("X has 1 row, and a column can only be shuffled among at least 2.")
    sizes = np.zeros(len(columns))
    if function is not None and columns:
        with threads(n_jobs):
            sizes = _change_variances(function, rows, columns, verbose)
    shares = sizes / (sizes.sum() or 1.0)
    labels, places = fitted.schema.labels, np.argsort(-shares, kind="stable").tolist()
    return {labels[columns[k]] if labels else columns[k]: float(shares[k]) for k in places}


def _change_variances(function: Any, X: Rows, columns: list[int], verbose: int | None) -> Floats:
    n_support = len(function.support) if isinstance(function, RowExpansion) else 0
    count = int(np.clip(ENTRIES / (3 * len(columns) + 1) / (n_support + 1), LEAST_ROWS, MOST_ROWS))
    random = np.random.RandomState(0)
    order = np.concatenate([random.permutation(len(X)) for _ in range(count // len(X) + 1)])
    rows = X[order[:count]]
    with open_bar(total=len(columns), unit="column", disable=not wants_bar(verbose)) as bar:
        return column_variances(
            function, rows, columns, lambda done: bar.update(int(done * bar.total) - bar.n)
        )


def _function_of_view(model: Any, view: Hashable) -> tuple[Any, list[int]]:
    """Return the function of a view's kernels, or None if they have no weight; and its columns."""
    function = model.function
    if view is None:
        return function, (model.columns if function.columns is None else function.columns).tolist()
    views = list(getattr(function, "views", ()))
    if view not in views:
        known = name_some(list(map(str, dict.fromkeys(views))))
        raise ValueError(f"The model has no view {view!r}. Its views are {known or 'none'}.")
    is_own = np.array([own == view for own in views])
    if not function.weights[is_own].any():
        return None, _columns_of_unused(model, is_own)
    # The view can be a whole term of the sum, or a factor of one.
    terms = [
        [leaf for leaf in kernel.leaves() if view in (kernel.view, leaf.view)]
        for kernel in function.kernel.kernels
    ]
    if is_plain_sum(function):
        pairs = enumerate(zip(terms, function.kernel.kernels, strict=True))
        function = only_terms(function, [j for j, (own, k) in pairs if own or k.view == JOINT_VIEW])
    return function, sorted({k for own in terms for leaf in own for k in leaf.columns})


def _columns_of_unused(model: Any, is_own: Any) -> list[int]:
    asked = model.record.asked if model.record else ()
    kernels = [kernel for kernel, own in zip(asked, is_own, strict=False) if own]
    resolved = resolve_kernels(kernels, model.schema.header) if kernels else []
    return sorted({k for kernel in resolved for leaf in kernel.leaves() for k in leaf.columns})
