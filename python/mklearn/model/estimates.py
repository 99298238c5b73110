"""A summary's tables of estimates with their errors: fixed effects, and targets' covariances."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from mklearn.inputs.codings import ClassCoding
from mklearn.model.details import VarianceComponents
from mklearn.model.expansion import Expansion
from mklearn.model.fitted import FittedModel


def list_fixed_effects(model: FittedModel) -> list[dict[str, Any]]:
    """Return `Summary.covariates`. A redundant term was not estimated, and is left out."""
    terms, details, function = model.covariates, model.details, model.function
    columns = []
    if isinstance(details, VarianceComponents) and details.variance_shares is not None:
        assert isinstance(function, Expansion)
        if details.intercept_errors is not None:
            columns.append(("intercept", function.intercept, details.intercept_errors))
    if terms and terms.errors is not None:
        columns += [
            (terms.names[k], terms.coef[:, k], terms.errors[:, k]) for k in terms.coding.kept
        ]
    rows = []
    for name, coef, errors in columns:
        labels = getattr(model.coding, "labels", None) or range(len(coef))
        labels = model.coding.classes if isinstance(model.coding, ClassCoding) else labels
        for label, own, error in zip(labels, coef.tolist(), errors.tolist(), strict=False):
            row = {"name": f"{name}, for {label}" if len(coef) > 1 else name}
            rows.append(row | {"coef": own, "error": error})
            if len(coef) == 1 and not isinstance(details, VarianceComponents):
                rows[-1] |= _ratio(own, error)
    return rows


def list_covariances(model: Any) -> list[dict[str, Any]]:
    """Return `Summary.covariances`: each matrix's variances, and then its covariances."""
    if not (isinstance(model.details, VarianceComponents) and (found := model.details.covariances)):
        return []
    targets = range(found.completed.shape[1])
    labels, keys = model.coding.labels or targets, ("covariance", "error", "ratio", "ratio_error")
    scales = np.append(model.function.normalization.scaled(np.ones(len(model.function.names))), 1.0)
    values = np.concatenate([found.by_pair[:2] * scales[:, None, None], found.by_pair[2:]])
    return [
        {"name": name, "targets": (labels[a], labels[b])}
        | dict(zip(keys, values[:, j, a, b].tolist(), strict=True))
        for j, name in enumerate([*model.function.names, "noise"])
        for a, b in [*zip(targets, targets, strict=True), *combinations(targets, 2)]
    ]


def _ratio(coef: float, error: float) -> dict[str, float]:
    with np.errstate(over="ignore"):
        ratios = np.exp(coef + error * ndtri([0.5, 0.025, 0.975])).tolist()
    p_value = float(2 * ndtr(-abs(coef) / error))
    return dict(zip(("ratio", "low", "high"), ratios, strict=True)) | {"p_value": p_value}
