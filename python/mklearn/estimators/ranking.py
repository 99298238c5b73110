"""Which columns of X matter to a fitted model, for its summary and its plots."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.gp.model import GaussianProcessModel
from mklearn.model.expansion import Expansion, RowExpansion
from mklearn.model.fitted import FittedModel
from mklearn.resampling.perturbations import changes, count_rows

MOST_ROWS, ENTRIES = 500, 5e7  # that are shuffled; and of kernels, over all the columns


def has_views(arguments: Mapping[str, Any], model: FittedModel) -> bool:
    """Say whether a model has several views, other than those that default kernels make up."""
    given = [arguments[name] for name in ("kernels", "views") if name in arguments]
    is_default = bool(given) and all(own is None for own in given)
    function = model.function
    return not isinstance(function, Expansion) or not (is_default or len(set(function.views)) == 1)


def rank_columns(arguments: Mapping[str, Any], model: Any) -> dict[Hashable, float]:
    """Return each column's share of the function's variation, the largest first.

    A Gaussian process knows those. Another model gets them only if it has no views to go by.
    """
    shares = None
    if isinstance(model, GaussianProcessModel):
        shares = model.relevances
    elif isinstance(model.function, RowExpansion) and not has_views(arguments, model):
        shares = _shuffle_support(model.function)
    if shares is None:
        return {}
    labels, covariates = model.schema.labels, model.covariate_terms.coding.columns
    return {
        labels[k] if labels else f"x{k}": float(shares[k])
        for k in np.argsort(-shares, kind="stable").tolist()
        if shares[k] or k not in covariates
    }


def _shuffle_support(function: RowExpansion) -> Floats | None:
    rows, columns = function.support_rows, function.columns
    if len(rows) < 2 or len(function.intercept) == 0 or len(columns) == 0:
        return None
    count = count_rows(ENTRIES / len(rows) / (len(columns) + 1), MOST_ROWS)
    some = rows[np.random.RandomState(0).permutation(len(rows))[:count]]
    shares = np.zeros(rows.shape[1])
    shares[columns] = (
        changes(function, some, [{k} for k in columns.tolist()]).var(axis=1).sum(axis=1)
    )
    return shares / (shares.sum() or 1.0)
