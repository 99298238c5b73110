"""What a summary says of a fitted model: its tables' records, and its sentences."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.common.messages import name_rows, name_some
from mklearn.inputs.codings import SurvivalCoding
from mklearn.inputs.kinds import Kind
from mklearn.inputs.schema import Schema
from mklearn.model.clusters import Clusters
from mklearn.model.details import COPIES, VarianceComponents
from mklearn.model.estimates import list_covariances, list_fixed_effects
from mklearn.model.expansion import RowExpansion
from mklearn.model.fitted import FittedModel
from mklearn.model.summary import Records, Summary
from mklearn.model.vote import Vote
from mklearn.searches.boosting.stumps import Stump

OFFSETTING = -0.01  # An importance below this is worth a word.
NOTHING_LEARNED = (
    "The model has learned nothing that clearly holds on rows left out, so no view has any "
    "importance, and the weights are not findings."
)
NO_TIME = "There was no time within max_time to measure the importances."

Shares = Mapping[Hashable, float]


def summarize(
    estimator: str,
    model: FittedModel,
    tol: float,
    score: str | None,
    columns: Shares,
    has_views: bool,
) -> Summary:
    """Return the summary of a model that the class `estimator` fitted to the tolerance `tol`."""
    importances, details = model.view_importances or {}, model.details
    unmeasured = describe_importances(importances)
    listed = [] if unmeasured == NOTHING_LEARNED else _list_columns(columns, importances)
    views, kernels, order = _list_views_and_kernels(model)
    findings, closing = [unmeasured] if unmeasured else [], _describe_fit(model, tol)
    if shows_views := has_views or not listed:
        findings += _describe_views(model)
    elif lacking := [str(view["view"]) for view in views if view["missing_rows"]]:
        findings.append(f"Some training rows lack {name_some(lacking)}.")
    if model.covariates and (coding := model.covariates.coding).stratifiers:
        assert isinstance(model.schema, Schema)
        strata = model.schema.header.describe(coding.stratifiers)
        findings.append(f"Each of {len(coding.strata)} strata, by {strata}, has its own baseline.")
    if isinstance(details, Clusters):
        lost, *sizes = np.bincount(details.label(details.embedding) + 1).tolist()
        findings.append(f"The clusters have {', '.join(map(str, sizes))} rows.")
        findings += [f"{lost} more lack every view that has weight, and are in none."] * (lost > 0)
    if isinstance(details, VarianceComponents):
        _add_variances(views, kernels, order, model)
        findings += _describe_variances(model, details)
        closing.insert(0, _describe_inference(details))
    return Summary(
        estimator=estimator,
        views=views,
        kernels=kernels,
        n_kernels=sum(view["kernels"] for view in views),
        duality_gap=model.final("gap"),
        notes=[*findings, *closing],
        noun="learner" if isinstance(model.function, Vote) else "kernel",
        noise_share=float(details.shares[-1]) if isinstance(details, VarianceComponents) else None,
        covariates=list_fixed_effects(model),
        covariances=list_covariances(model),
        ratio="hazard ratio" if isinstance(model.coding, SurvivalCoding) else "odds ratio",
        score=score,
        columns=listed,
        findings=findings,
        shows_views=shows_views,
    )


def names_the_columns(importances: Shares, columns: Shares) -> bool:
    """Say whether each column that matters is a view, and no wider view matters most."""
    names = {str(column) for column, share in columns.items() if share}
    first = max(importances, key=lambda view: abs(importances[view]), default=None)
    return str(first) in names and names <= set(map(str, importances))


def _list_columns(columns: Shares, importances: Shares) -> Records:
    """Return `Summary.columns`."""
    rows: Records = [{"column": key, "share": own} for key, own in columns.items()]
    if names_the_columns(importances, columns):
        by_name = {str(view): own for view, own in importances.items()}
        rows = [row | {"importance": by_name.get(str(row["column"]), 0.0)} for row in rows]
    return [row for row in rows if row["share"] > 0]


def _list_views_and_kernels(model: FittedModel) -> tuple[Records, Records, list[int]]:
    """Return `Summary.views`, `Summary.kernels`, and the latter's positions among all."""
    function, importances = model.function, model.view_importances or {}
    if isinstance(function, Vote):
        (names, views), weights = _describe_learners(model), function.shares
    else:
        names, views = function.names.tolist(), function.views.tolist()
        weights = function.weights
    order = np.argsort(-np.abs(weights), kind="stable")[: np.count_nonzero(weights)].tolist()
    kernels = [{"name": names[j], "view": views[j], "weight": float(weights[j])} for j in order]
    totals, kept = dict.fromkeys([*views, *importances], 0.0), Counter(views[j] for j in order)
    for j in order:
        totals[views[j]] += float(weights[j])
    missing, counts = model.view_missing_rows or {}, Counter[Hashable](views)
    by_view: Records = [
        {
            "view": view,
            "importance": importances.get(view),
            "weight": totals[view],
            "kept": kept[view],
            "kernels": counts[view],
            "missing_rows": missing.get(view, 0),
        }
        for view in totals
    ]
    by_view.sort(
        key=lambda view: (
            view["importance"] is None,
            -abs(np.nan_to_num(view["importance"] or 0)),
            -abs(view["weight"]),
        )
    )
    return by_view, kernels, order


def _describe_views(model: FittedModel) -> list[str]:
    """Return sentences on how to read the views' importances."""
    importances, notes = model.view_importances or {}, []
    if min(importances.values(), default=0) < OFFSETTING:
        notes.append("Importances sum to 1. A view with a negative one offsets others.")
    shared = _widest_of_overlapping(model.function) if any(importances.values()) else None
    if shared is not None and shared not in importances:
        notes.append(f'The part of view "{shared}" is credited to the views that it spans.')
    elif shared is not None:
        notes.append(
            f'View "{shared}" reads columns of other views, and holds part of their effect. A '
            "column with little importance of its own may still matter there."
        )
    return notes


def _add_variances(views: Records, kernels: Records, order: list[int], model: Any) -> None:
    """Add the shares of the variance and the standard errors. `order` is that of the kernels."""
    details = model.details
    errors, totals = _error_of_mean(details.weight_errors), Counter[Hashable]()
    scales = model.function.normalization.scaled(np.ones(len(errors)))
    for kernel, j in zip(kernels, order, strict=True):
        kernel.update(error=float(errors[j]), share=float(details.shares[j]))
        if details.variance_share_errors is not None:
            kernel["variance"] = kernel["weight"] * float(scales[j])
            kernel["variance_error"] = kernel["error"] * float(scales[j])
            kernel["share_error"] = float(_error_of_mean(details.variance_share_errors)[j])
    for view, share in zip(model.function.views.tolist(), details.shares.tolist(), strict=False):
        totals[view] += share
    for view in views:
        view["share"] = float(totals[view["view"]])


def _describe_variances(model: Any, details: VarianceComponents) -> list[str]:
    errors, notes = _error_of_mean(details.weight_errors), list(details.choices)
    if details.likelihood == "probit":
        notes.append("The likelihood is the probit, so variances are on its latent scale.")
        if list_fixed_effects(model):
            notes.append("Coefficients are those of decision_function, in log-odds.")
    if details.likelihood in ("poisson", "negative_binomial"):
        notes.append("For counts, the noise is their scatter around their mean.")
    notes.append(
        f"The noise has the variance {np.mean(details.noise):.4g}"
        f"{_plus_minus(details.noise_error)}, a share of {details.shares[-1]:.3f}."
    )
    lost = [f'kernel "{name}"' for name in model.function.names[np.isinf(errors)].tolist()]
    others = {"the groups": details.between_error, "the noise": details.noise_error}
    lost += [name for name, own in others.items() if own is not None and np.isinf(own).any()]
    if lost:
        notes.append(
            f"Not identifiable: the variance of {' and of '.join(lost[:4])}. On these rows such a "
            "term repeats another or the covariates, as a category with a level for each row "
            "repeats the noise, so how they divide the variance is arbitrary."
        )
    if details.between is not None:
        notes.append(
            f"Each group has a random effect, of variance {np.mean(details.between):.4g}"
            f"{_plus_minus(details.between_error)}, which counts in the noise's share. "
            "Predictions and left-out scores are for new groups."
        )
    if COPIES in model.function.names.tolist():
        notes.append("X has copies of rows. Their kernel serves only new rows that equal old ones.")
    if isinstance(model.schema, Schema) and (model.schema.kinds == Kind.DATE).any():
        notes.append("The score is for filling gaps. To judge a forecast, test on later rows.")
    if len(details.outliers):
        notes.append(f"Set aside for a gross error in y: {name_rows(details.outliers.tolist())}.")
    if np.ndim(details.noise):
        notes.append(f"Weights and shares are means over the {len(details.noise)} targets.")
    return notes


def _error_of_mean(errors: Floats) -> Floats:
    """Bound the standard error of a mean over the targets, however they are correlated."""
    return np.atleast_2d(errors).mean(axis=0)


def _plus_minus(error: Any) -> str:
    return f" ± {error:.3g}" if np.ndim(error) == 0 and 0 < error < math.inf else ""


def _describe_inference(details: VarianceComponents) -> str:
    if details.inference == "iterative":
        return "Iterative inference on all the rows. The objective is that of a sample of them."
    if not (sizes := details.approximation):
        return f"Exact inference. Log evidence {np.sum(details.log_evidence):.6g}."
    if not sizes.n_inducing:
        return (
            f"Approximate inference: only {sizes.n_sampled:,} of the {sizes.n_rows:,} rows count."
        )
    return (
        f"Approximate inference on {sizes.n_rows:,} rows: {sizes.n_inducing:,} inducing points, "
        f"and {sizes.n_experts:,} local experts. The search for the kernel's weights saw "
        f"{sizes.n_sampled:,} of the rows."
    )


def describe_importances(importances: Shares) -> str | None:
    """Return the reason why no view has an importance, if none has."""
    if any(map(math.isnan, importances.values())):
        return NO_TIME
    return NOTHING_LEARNED if importances and not any(importances.values()) else None


def _widest_of_overlapping(function: Any) -> Hashable:
    """Return the kept view with most columns if another kept view shares any; else None."""
    if not isinstance(function, RowExpansion):
        return None
    columns: dict[Hashable, set[int]] = {}
    for kernel in function.kernel.kernels:
        columns.setdefault(kernel.view, set()).update(
            *(leaf.columns for leaf in kernel.leaves() if leaf.profiled)
        )
    widest = max(columns, key=lambda view: len(columns[view]))
    others = (read for view, read in columns.items() if view != widest)
    return widest if any(read & columns[widest] for read in others) else None


def _describe_learners(model: Any) -> tuple[list[str], list[str]]:
    """Return each weak learner's name and view. A stump's view is its feature."""
    vote, classes = model.function, model.coding.classes
    header, names, views = model.schema.header, [], []
    for number, learner in enumerate(vote.learners):
        view, name = "all", f"{type(learner).__name__} {number}"
        if isinstance(learner, Stump) and learner.threshold == -np.inf:
            view, name = "constant", f"always {learner.sign:+d}"
        elif isinstance(learner, Stump):
            view = header.describe((learner.feature,))
            name = f"{view} {'>' if learner.sign > 0 else '<='} {learner.threshold:.6g}"
        names.append(f"{name}, for class {classes[vote.output_of[number] + (len(classes) == 2)]}")
        views.append(view)
    return names, views


def _describe_fit(model: FittedModel, tol: float) -> list[str]:
    if not model.history:
        return []
    gap, function = model.final("gap"), model.function
    if gap is None:
        stationarity = model.final("stationarity")
        state = f"Not convex, so no duality gap. Stationarity {_against_tol(stationarity, tol)}."
    elif math.isnan(gap):
        state = "No duality gap: this fit has no certificate."
    else:
        state = f"Duality gap {_against_tol(gap, tol)}."
    support = "" if isinstance(function, Vote) else f", with {len(function.support)} support rows"
    objective = f"Objective {model.final('objective'):.6g} after {len(model.history)} iterations"
    return [state, f"{objective}{support}."]


def _against_tol(value: float, tol: float) -> str:
    verdict = "within" if value <= tol else "so it has not reached"
    return f"{value:.2g}, {verdict} tol={tol:g}"
