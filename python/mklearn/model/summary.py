"""A fitted model on one page."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.common.messages import name_rows
from mklearn.common.text import (
    Cells,
    escape,
    html_block,
    html_table,
    printable,
    shortened,
    text_table,
)
from mklearn.inputs.codings import RealCoding, SurvivalCoding
from mklearn.inputs.schema import Schema
from mklearn.model.details import VarianceComponents
from mklearn.model.estimates import list_covariances, list_fixed_effects
from mklearn.model.expansion import RowExpansion
from mklearn.model.fitted import FittedModel
from mklearn.model.vote import Vote
from mklearn.searches.boosting.stumps import Stump

OFFSETTING = -0.01  # An importance below this is worth a word.
NOTHING_LEARNED = (
    "The model has learned nothing that clearly holds on rows left out, so no view has any "
    "importance, and the weights are not findings."
)
VARIANCE_COLUMNS = (
    ("variance", "variance", ".4g"),
    ("standard error", "variance_error", ".3g"),
    ("share of variance", "share", ".3f"),
    ("its standard error", "share_error", ".3f"),
)
COVARIANCE_COLUMNS = (
    ("covariance", "covariance", ".4g"),
    ("standard error", "error", ".3g"),
    ("share or correlation", "ratio", ".3f"),
    ("its standard error", "ratio_error", ".3f"),
)
NO_TIME = "There was no time within max_time to measure the importances."


@dataclass(frozen=True, repr=False)
class Summary:
    """A fitted model's views, kernels and convergence, as its ``summary`` method returns them.

    Print it, or let a notebook show it. A long table is cut to 30 rows when it is shown, but the
    lists ``views`` and ``kernels`` are complete, and go into ``pandas.DataFrame`` or
    ``polars.DataFrame`` as they are.

    Attributes
    ----------
    estimator : str
        The name of the estimator's class.
    views : list of dict
        One for each view, by decreasing size of importance and then of weight. The keys are:

        - ``"view"``: the view's name.
        - ``"importance"``: its entry in ``view_importances_``, or None if it has none.
        - ``"weight"``: the sum of its kernels' weights.
        - ``"kept"``: how many of its kernels have a weight other than 0.
        - ``"kernels"``: how many kernels it has.
        - ``"missing_rows"``: how many training rows lack it.
        - ``"share"``, for the Bayesian estimators only: the sum of its kernels' shares.
    kernels : list of dict
        One for each kernel whose weight is not 0, by decreasing size of weight. The keys are:

        - ``"name"``, ``"view"`` and ``"weight"``: the kernel's name, view and weight.
        - ``"error"``, for the Bayesian estimators only: the standard error of the weight.
        - ``"share"``, for the Bayesian estimators only: the kernel's share of the variance that
          the covariates leave.
        - ``"variance"`` and ``"variance_error"``, for their given kernels only: the factor on the
          kernel as it was given, before normalisation, and its standard error. For a ``Delta``
          that is the variance of the random effect, as lme4 reports it.
        - ``"share_error"``, likewise: the standard error of the share.
    n_kernels : int
        The number of candidate kernels, with or without weight.
    duality_gap : float or None
        The relative duality gap at the end of the fit. It is None if the estimator has no gap,
        and NaN if this fit has no certificate, as with an indefinite kernel.
    notes : list of str
        Sentences on convergence, the objective, and how to read the importances.
    noun : str
        What the entries of ``kernels`` are: ``"kernel"``, or ``"learner"`` for the weak learners
        of :class:`~mklearn.LPBoostClassifier`.
    noise_share : float or None
        For the Bayesian estimators, the noise's share of the variance that the covariates leave.
        It is None for the others.
    covariates : list of dict
        One for each fixed effect that has a standard error. The keys are:

        - ``"name"``, ``"coef"`` and ``"error"``: the term, its coefficient and that one's error.
          With several outputs, the name ends with the class or the target.
        - ``"ratio"``, ``"low"`` and ``"high"``, for Cox's model and the log-loss of two classes:
          the hazard ratio or odds ratio, and the ends of its 95% Wald interval.
        - ``"p_value"``, likewise: that of Wald's test, for the hypothesis that the ratio is 1.
    covariances : list of dict
        For ``correlated_targets``, one for each kernel and for the noise, and each pair of targets.
        The keys are:

        - ``"name"`` and ``"targets"``: the kernel's name or ``"noise"``, and the pair.
        - ``"covariance"`` and ``"error"``: the entry of its matrix, for the kernel as it was given,
          and the standard error.
        - ``"ratio"`` and ``"ratio_error"``: the correlation, or for a target with itself the share
          of its variance; and the standard error.
    ratio : str
        What the key ``"ratio"`` of ``covariates`` holds: ``"hazard ratio"`` or ``"odds ratio"``.

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn import MKLRidge
    >>> from mklearn.kernels import Linear, per_feature
    >>> X = np.random.RandomState(0).randn(50, 3)
    >>> summary = MKLRidge(per_feature(Linear(), 3)).fit(X, X[:, 1]).summary()
    >>> summary.n_kernels, summary.views[0]["view"]
    (3, 'x1')
    """

    estimator: str
    views: list[dict[str, Any]]
    kernels: list[dict[str, Any]]
    n_kernels: int
    duality_gap: float | None
    notes: list[str]
    noun: str = "kernel"
    noise_share: float | None = None
    covariates: list[dict[str, Any]] = field(default_factory=list)
    covariances: list[dict[str, Any]] = field(default_factory=list)
    ratio: str = "odds ratio"

    def __repr__(self) -> str:
        lines = [self._headline(), *map(printable, self.notes)]
        for headings, rows in self._tables():
            lines += ["", *text_table(headings, rows)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return html_block(self._headline(), notes + "".join(html_table(*t) for t in self._tables()))

    def _headline(self) -> str:
        if not self.n_kernels and self.noun == "kernel":
            return f"{self.estimator} has no kernels."
        used = sum(view["kept"] > 0 for view in self.views)
        kept = f"{len(self.kernels)} of {self.n_kernels} {self.noun}s"
        return f"{self.estimator} kept {kept}, on {used} of {len(self.views)} views."

    def _tables(self) -> list[tuple[Cells, list[Cells]]]:
        views = {
            "view": [str(view["view"]) for view in self.views],
            "importance": [_show(view["importance"]) for view in self.views],
            "weight": [f"{view['weight']:.3g}" for view in self.views],
            f"{self.noun}s kept": [f"{view['kept']} of {view['kernels']}" for view in self.views],
            "rows missing": [str(view["missing_rows"]) for view in self.views],
        }
        kernels = {
            self.noun: [str(kernel["name"]) for kernel in self.kernels],
            "view": [str(kernel["view"]) for kernel in self.kernels],
            "weight": [f"{kernel['weight']:.3g}" for kernel in self.kernels],
        }
        if self.noise_share is not None:
            kernels["standard error"] = [f"{kernel['error']:.2g}" for kernel in self.kernels]
            for table, rows in ((views, self.views), (kernels, self.kernels)):
                table["share of variance"] = [_show(row["share"]) for row in rows]
        if self.kernels and "variance" in self.kernels[0]:
            names = {"kernel": kernels["kernel"], "view": kernels["view"]}
            kernels = names | _columns(self.kernels, VARIANCE_COLUMNS)
        tables = [views, kernels] * bool(self.views)
        if rows := self.covariances:
            names = {"kernel": [str(row["name"]) for row in rows]}
            names["targets"] = [" with ".join(dict.fromkeys(map(str, r["targets"]))) for r in rows]
            tables[1:] = [names | _columns(rows, COVARIANCE_COLUMNS)]
        tables += [self._covariate_table()] * bool(self.covariates)
        return [(tuple(own), shortened(list(zip(*own.values(), strict=True)))) for own in tables]

    def _covariate_table(self) -> dict[str, list[str]]:
        forms = {
            "covariate": "{name}",
            "coefficient": "{coef:.4g}",
            "standard error": "{error:.3g}",
        }
        if any("ratio" in row for row in self.covariates):
            forms |= {self.ratio: "{ratio:.3g}", "95% interval": "{low:.3g} to {high:.3g}"}
            forms["p"] = "{p_value:.2g}"
        return {key: [form.format(**row) for row in self.covariates] for key, form in forms.items()}


def summarize(estimator: str, model: FittedModel, tol: float) -> Summary:
    """Return the summary of a model that the class `estimator` fitted to the tolerance `tol`."""
    function, importances = model.function, model.view_importances or {}
    if isinstance(function, Vote):
        (names, views), weights, noun = _describe_learners(model), function.shares, "learner"
    else:
        names, views = function.names.tolist(), function.views.tolist()
        weights, noun = function.weights, "kernel"
    order = np.argsort(-np.abs(weights), kind="stable")[: np.count_nonzero(weights)].tolist()
    kernels = [{"name": names[j], "view": views[j], "weight": float(weights[j])} for j in order]
    totals, kept = dict.fromkeys(views, 0.0), Counter(views[j] for j in order)
    for j in order:
        totals[views[j]] += float(weights[j])
    missing = model.view_missing_rows or {}
    by_view: list[dict[str, Any]] = [
        {
            "view": view,
            "importance": importances.get(view),
            "weight": totals[view],
            "kept": kept[view],
            "kernels": count,
            "missing_rows": missing.get(view, 0),
        }
        for view, count in Counter(views).items()
    ]
    by_view.sort(
        key=lambda view: (
            view["importance"] is None,
            -abs(np.nan_to_num(view["importance"] or 0)),
            -abs(view["weight"]),
        )
    )
    notes = _describe_fit(model, tol)
    if model.covariates and (coding := model.covariates.coding).stratifiers:
        assert isinstance(model.schema, Schema)
        columns = model.schema.header.describe(coding.stratifiers)
        notes.append(f"Each of {len(coding.strata)} strata, by {columns}, has its own baseline.")
    if note := describe_importances(importances):
        notes.append(note)
    elif min(importances.values(), default=0) < OFFSETTING:
        notes.append("Importances sum to 1. A view with a negative one offsets others.")
    shared = _widest_of_overlapping(function) if any(importances.values()) else None
    if shared is not None and shared not in importances:
        notes.append(f'The part of view "{shared}" is credited to the views that it spans.')
    elif shared is not None:
        notes.append(
            f'View "{shared}" reads columns of other views, and holds part of their effect. A '
            "column with little importance of its own may still matter there."
        )
    summary = Summary(estimator, by_view, kernels, len(names), model.final("gap"), notes, noun)
    summary = replace(summary, covariances=list_covariances(model))
    ratio = "hazard ratio" if isinstance(model.coding, SurvivalCoding) else summary.ratio
    summary = replace(summary, covariates=list_fixed_effects(model), ratio=ratio)
    if isinstance(model.details, VarianceComponents):
        return _with_variances(summary, model, model.details, order)
    return summary


def _with_variances(
    summary: Summary, model: Any, details: VarianceComponents, order: list[int]
) -> Summary:
    """Add the shares of the variance and the standard errors. `order` is that of the kernels."""
    errors, totals = _error_of_mean(details.weight_errors), Counter[Hashable]()
    scales = model.function.normalization.scaled(np.ones(len(errors)))
    for kernel, j in zip(summary.kernels, order, strict=True):
        kernel.update(error=float(errors[j]), share=float(details.shares[j]))
        if details.variance_share_errors is not None:
            kernel["variance"] = kernel["weight"] * float(scales[j])
            kernel["variance_error"] = kernel["error"] * float(scales[j])
            kernel["share_error"] = float(_error_of_mean(details.variance_share_errors)[j])
    for view, share in zip(model.function.views.tolist(), details.shares.tolist(), strict=False):
        totals[view] += share
    for view in summary.views:
        view["share"] = float(totals[view["view"]])
    noise, share = float(np.mean(details.noise)), float(details.shares[-1])
    notes = [
        _describe_inference(details),
        f"The noise has the variance {noise:.4g}{_plus_minus(details.noise_error)}, a share of "
        f"{_show(share)}.",
    ]
    lost = [f'kernel "{name}"' for name in model.function.names[np.isinf(errors)].tolist()]
    others = {"the groups": details.between_error, "the noise": details.noise_error}
    lost += [name for name, own in others.items() if own is not None and np.isinf(own).any()]
    if lost:
        notes.append(
            f"Not identifiable: the variance of {' and of '.join(lost[:4])}. On these rows such a "
            "term repeats another or the covariates, as a category with a level for each row "
            "repeats the noise, so how they divide the variance is arbitrary."
        )
    if details.likelihood == "probit":
        notes.append("The likelihood is the probit, so variances are on its latent scale.")
        notes += ["Coefficients are those of decision_function, in log-odds."] * bool(
            summary.covariates
        )
    if details.between is not None:
        notes.append(
            f"Each group has a random effect, of variance {np.mean(details.between):.4g}"
            f"{_plus_minus(details.between_error)}, which counts in the noise's share. "
            "Predictions and left-out scores are for new groups."
        )
    if len(details.outliers):
        notes.append(f"Set aside for a gross error in y: {name_rows(details.outliers.tolist())}.")
    notes += details.choices
    if details.score is not None:
        measure = "R²" if isinstance(model.coding, RealCoding) else "log-loss"
        notes.append(f"On rows left out, the {measure} is {details.score:.3g}.")
    if np.ndim(details.noise):
        notes.append(f"Weights and shares are means over the {len(details.noise)} targets.")
    return replace(
        summary, notes=[*summary.notes[:2], *notes, *summary.notes[2:]], noise_share=share
    )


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
        f"and {sizes.n_experts:,} local experts. The figures above are of the search for the "
        f"kernel, on {sizes.n_sampled:,} rows."
    )


def describe_importances(importances: Mapping[Hashable, float]) -> str | None:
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


def _columns(rows: list[dict[str, Any]], columns: Any) -> dict[str, list[str]]:
    return {heading: [_show(row[key], form) for row in rows] for heading, key, form in columns}


def _show(value: float | None, form: str = ".3f") -> str:
    is_known = value is not None and math.isfinite(value)
    return format(value, form).replace("-0.000", "0.000") if is_known else "-"
