"""Which columns of X matter to a fitted model, for its summary and its plots."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.gp.model import GaussianProcessModel
from mklearn.kernels import Linear
from mklearn.model.expansion import Expansion, RowExpansion
from mklearn.model.fitted import FittedModel
from mklearn.resampling.perturbations import (
    LEAST_ROWS,
    column_variances,
    count_rows,
    is_sum_over_features,
)

MOST_ROWS, ENTRIES = 500, 5e7  # that are shuffled; and of kernels, over all the columns
MOST_ENTRIES = 5e8  # Beyond that, which takes a few seconds, a summary names no columns.


def has_views(arguments: Mapping[str, Any], model: FittedModel) -> bool:
    """Say whether a model has several views, other than those that default kernels make up."""
    given = [arguments[name] for name in ("kernels", "views") if name in arguments]
    is_default = bool(given) and all(own is None for own in given)
    function = model.function
    return not isinstance(function, Expansion) or not (is_default or len(set(function.views)) == 1)


def rank_columns(arguments: Mapping[str, Any], model: Any) -> dict[Hashable, float]:
    """Return each column's share of the function's variation, if that is quick to tell.

    A Gaussian process has them with or without views. Another model gets them only without.
    """
    function, is_bayesian = model.function, isinstance(model, GaussianProcessModel)
    if is_bayesian and arguments["kernels"] is None:
        return by_column(model, model.relevances)
    if (
        not isinstance(function, RowExpansion)
        or _least_entries(function, is_bayesian) > MOST_ENTRIES
    ):
        return {}
    if is_bayesian:
        return by_column(model, model.relevances)
    return {} if has_views(arguments, model) else by_column(model, _shuffle_support(function))


def by_column(model: Any, shares: Floats | None) -> dict[Hashable, float]:
    """Name the shares of the columns of X, the largest first. Covariates are left out."""
    if shares is None:
        return {}
    labels, covariates = model.schema.labels, model.covariate_terms.coding.columns
    return {
        labels[k] if labels else f"x{k}": float(shares[k])
        for k in np.argsort(-shares, kind="stable").tolist()
        if shares[k] or k not in covariates
    }


def _least_entries(function: RowExpansion, has_slopes: bool) -> float:
    """Estimate the kernel entries that shuffling each column takes, on the fewest rows."""
    kernels = [own for own in function.kernel.kernels if not (has_slopes and type(own) is Linear)]
    parts = {(own.columns, is_sum_over_features(function.kernel, own)) for own in kernels}
    # Any other kernel is computed again from all its columns, of which 30 cost about one entry.
    work = sum(len(own) * (1 if is_quick else 1 + len(own) / 30) for own, is_quick in parts)
    return LEAST_ROWS * len(function.support) * work


def _shuffle_support(function: RowExpansion) -> Floats | None:
    rows, columns = function.support_rows, function.columns
    if len(rows) < 2 or function.is_kernel or len(columns) == 0:
        return None
    count = count_rows(LEAST_ROWS * ENTRIES / _least_entries(function, False), MOST_ROWS)
    some = rows[np.random.RandomState(0).permutation(len(rows))[:count]]
    shares = np.zeros(rows.shape[1])
    shares[columns] = column_variances(function, some, columns.tolist())
    return shares / (shares.sum() or 1.0)
