"""Figures of a fitted model, its search and its bounds."""

import textwrap
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector

from mklearn.bounds import BoundReport, ErrorCertificate
from mklearn.common.arrays import Floats
from mklearn.common.messages import check_number
from mklearn.common.text import describe_penalty
from mklearn.estimators.base import model_of, scored_targets
from mklearn.estimators.ranking import by_column, has_views, rank_columns
from mklearn.inputs.row_labels import require_same_rows, row_labels_of
from mklearn.inputs.survival import read_survival
from mklearn.inspection.pipelines import final_step
from mklearn.model.describing import describe_importances, names_the_columns
from mklearn.plot.axes import BEST, MAIN, MUTED, PLAIN, axes_or_new, fitted_with, ranking, short

MOST_BARS = 80  # Beyond so many rows, intervals are drawn as a band.
WIDEST = 2.0  # times the interval that four in five are within; wider ones may be cut off
LARGEST_BOUND = 1.5  # Longer bars are cut off.

RISK_GROUPS = {
    1: ["all"],
    2: ["low risk", "high risk"],
    3: ["low risk", "middle risk", "high risk"],
}


def view_importances(model: Any, ax: Any = None, *, top: int = 20) -> Any:
    """Draw each view's share of what the model predicts on rows left out, the largest first.

    For a tuner, dots show the share in each fold, and so how far the ranking can be trusted.
    A model that was given no views has its columns drawn instead, as `summary` ranks them, unless
    each column is a view already.

    Parameters
    ----------
    model : fitted estimator, or a pipeline that ends in one
        Any that has `view_importances_`.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.
    top : int, default=20
        The most views to name. The others are added up in one bar.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    model = fitted_with(model, "view_importances_", "Use kernel_weights.")
    shares = model.view_importances_
    views = sorted(shares, key=lambda view: -abs(shares[view]))
    if not has_views(vars(model), model_of(model)):
        columns = rank_columns(vars(model), model_of(model))
        if any(columns.values()) and not names_the_columns(shares, columns):
            return _columns(ax, columns, shares, top)
    ax = ranking(ax, views, [shares[view] for view in views], top, "views")
    for number, fold in enumerate(getattr(model, "fold_view_importances_", ())):
        places = [place for place, view in enumerate(views[:top]) if view in fold]
        values, label = [fold[views[place]] for place in places], None if number else "in a fold"
        ax.plot(values, places, "o", color="0.15", markersize=3, alpha=0.6, label=label)
        ax.legend(loc="lower right")
    if note := describe_importances(shares):
        ax.set_title(textwrap.fill(note, 70), fontsize="medium")
        ax.set_xlim(0, 1)
    kind = (
        "the score's variance"
        if is_outlier_detector(model)
        else "what is predicted on rows left out"
    )
    ax.set_xlabel(f"Share of {kind}")
    return ax


def kernel_weights(model: Any, ax: Any = None, *, top: int = 20) -> Any:
    """Draw the weights of the kept kernels, the largest first, with a colour for each view.

    For the Bayesian estimators they are variances, and lines show one standard error.

    Parameters
    ----------
    model : fitted estimator, or a pipeline that ends in one
        Any from mklearn. For `LPBoostClassifier` the weights are those of its learners.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.
    top : int, default=20
        The most kernels to name. The others are added up in one bar.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    summary = fitted_with(model, "summary", "Give an estimator from mklearn.").summary()
    names, views, weights = (
        [k[key] for k in summary.kernels] for key in ("name", "view", "weight")
    )
    ax = ranking(ax, names, weights, top, f"{summary.noun}s")
    colours = {view: f"C{place % 10}" for place, view in enumerate(dict.fromkeys(views))}
    for bar, view in zip(ax.containers[-1], views[:top], strict=False):
        bar.set_color(colours[view])
    noun = "Weight"
    if summary.noise_share is not None:
        errors, noun = [kernel["error"] for kernel in summary.kernels[:top]], "Variance"
        ax.errorbar(weights[:top], range(len(errors)), xerr=errors, fmt="none", color="0.15")
        ax.set_xlim(left=0)
    ax.set_xlabel(f"{noun} ({len(names)} of {summary.n_kernels} {summary.noun}s kept)")
    return ax


def feature_relevances(model: Any, ax: Any = None, *, top: int = 20) -> Any:
    """Draw how much a Bayesian model's function varies with each column, the largest first.

    Parameters
    ----------
    model : fitted estimator, or a pipeline that ends in one
        A `BayesianMKLRegressor` or `BayesianMKLClassifier`, fitted to a table.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.
    top : int, default=20
        The most columns to name. The others are added up in one bar.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    model = fitted_with(model, "feature_relevances_", "Fit a Bayesian estimator to a table.")
    return _columns(
        ax, by_column(model_of(model), model.feature_relevances_), model.view_importances_, top
    )


def _columns(ax: Any, shares: dict[Any, float], importances: dict[Any, float], top: int) -> Any:
    ax = ranking(ax, list(shares), list(shares.values()), top, "columns")
    if note := describe_importances(importances):
        ax.set_title(textwrap.fill(note, 70), fontsize="medium")
    ax.set_xlabel("Share of the function's variation")
    return ax


def predictions(
    model: Any, X: Any, y: Any = None, ax: Any = None, *, level: float = 0.95, target: int = 0
) -> Any:
    """Draw predictions in increasing order, with the intervals that should hold new observations.

    They lie between two quantiles, and so can be skewed. The axes cut off any far wider than most.

    Parameters
    ----------
    model : fitted estimator, or a pipeline that ends in one
        A `BayesianMKLRegressor`.
    X : array, sparse matrix or dataframe
        New rows, in the form that the model predicts on. On the training rows the intervals
        would seem too wide.
    y : array, default=None
        What was observed. The legend says how much of it lies inside.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.
    level : float, default=0.95
        The probability of each interval.
    target : int, default=0
        Which one to draw, if there are several.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    check_number("level", level, 0, 1)
    final = fitted_with(model, "noise_variance_", "Only BayesianMKLRegressor gives intervals.")
    if is_classifier(final):
        raise ValueError("A classifier has no intervals. Use its predict_proba.")
    rows = final_step(model, X)[1]
    limits = np.asarray(final.predict_quantiles(rows, [(1 - level) / 2, (1 + level) / 2]))
    found = [np.asarray(final.predict(rows)), limits[:, 0], limits[:, 1]]
    if y is not None:
        coding: Any = model_of(final).coding
        found.append(coding.read(scored_targets(final, X, y, None), len(limits)))
    columns = np.array([np.reshape(own, (len(own), -1)) for own in found])
    check_number("target", target, 0, columns.shape[2], closed="left", integer=True)
    order = np.argsort(columns[0, :, target], kind="stable")
    mean, low, high, *observed = columns[:, order, target]
    ax, places = axes_or_new(ax, 4), np.arange(1, len(mean) + 1)
    label = f"{100 * level:.12g}% interval"
    if len(mean) > MOST_BARS:
        ax.fill_between(places, low, high, color=MAIN, alpha=0.25, lw=0, label=label)
    else:
        ax.vlines(places, low, high, color=MAIN, alpha=0.35, lw=3, label=label)
    ax.plot(places, mean, color=MAIN, marker="_" if len(mean) == 1 else None, label="predicted")
    for values in observed:
        inside = (low <= values) & (values <= high)
        for marks, colour, word in ((inside, "0.15", "inside"), (~inside, BEST, "outside")):
            label = f"observed, {word} ({marks.mean():.0%})"
            ax.plot(places[marks], values[marks], ".", color=colour, markersize=4, label=label)
    # The widest intervals run off the axes, where they would flatten all the others.
    is_usual = high - low <= WIDEST * np.quantile(high - low, 0.8)
    shown = np.concatenate([mean, low[is_usual], high[is_usual], *observed])
    if margin := 0.05 * np.ptp(shown):
        ax.set_ylim(shown.min() - margin, shown.max() + margin)
    ax.legend(frameon=False, loc="upper left")
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    ax.set(xlabel="Rows, in the order of their predictions", ylabel="Target")
    return ax


def convergence(model: Any, ax: Any = None) -> Any:
    """Draw the duality gap after each iteration, and `tol`.

    A non-convex fit has its stationarity drawn, and one with no certificate its objective.

    Parameters
    ----------
    model : fitted estimator, or a pipeline that ends in one
        Any that has a `history_`.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    model = fitted_with(model, "history_", "It does not iterate towards a tolerance.")
    ax, last = axes_or_new(ax, 3.5), model.history_[-1]
    key = "stationarity" if "gap" not in last else "objective" if np.isnan(last["gap"]) else "gap"
    values = np.array([step[key] for step in model.history_])
    if key != "objective":
        values = np.maximum(values, np.finfo(float).eps)  # 0 has no logarithm.
        ax.set_yscale("log")
    ax.plot(np.arange(1, len(values) + 1), values, marker="o" if len(values) < 60 else None)
    if key != "objective" and model.tol > 0:
        ax.axhline(model.tol, color=MUTED, linestyle="--", label="tol")
        ax.legend(frameon=False)
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    ax.set(xlabel="Iteration", ylabel="Relative duality gap" if key == "gap" else key.title())
    return ax


def tuning_path(model: Any, ax: Any = None) -> Any:
    """Draw each penalty's cross-validated score against C or alpha, and mark the choice.

    The band, for the chosen penalty, is one standard deviation over the folds.

    Parameters
    ----------
    model : fitted estimator, or a pipeline that ends in one
        A tuner: `MKLClassifierCV`, `MKLRegressorCV`, `MKLRidgeCV` or `MKLCoxCV`.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    model = fitted_with(model, "comparison_", "Fit a tuner, such as MKLClassifierCV.")
    ax, results = axes_or_new(ax, 4), model.cv_results_
    (tuned,) = model.best_params_.keys() - {"penalty"}
    values = np.array([params[tuned] for params in results["params"]])
    penalties = [params["penalty"] for params in results["params"]]
    means, spreads = results["mean_test_score"], results["std_test_score"]
    keys = np.array(list(map(repr, penalties)))
    handles, labels = [], []
    for key in dict.fromkeys(keys):
        path = np.flatnonzero(keys == key)
        labels.append(describe_penalty(penalties[path[0]]).strip("'"))
        path = path[np.argsort(values[path])]
        handles += ax.plot(values[path], means[path], marker=".")
        if model.best_index_ in path:
            band = means[path] - spreads[path], means[path] + spreads[path]
            ax.fill_between(values[path], *band, color=handles[-1].get_color(), alpha=0.15, lw=0)
    best = values[model.best_index_], means[model.best_index_]
    handles += ax.plot(*best, "o", color="black", fillstyle="none", markersize=11)
    # Set afterwards, since a legend drops labels that start with an underscore.
    legend = ax.legend(handles, ["-"] * len(handles), frameon=False)
    for text, label in zip(legend.get_texts(), [*labels, "chosen"], strict=True):
        text.set(text=short(label), **PLAIN)
    score = model.scoring_.replace("_", " ") if isinstance(model.scoring_, str) else "score"
    ax.set(xscale="log", xlabel=tuned, ylabel=f"Mean {score} over {model.n_splits_} folds")
    return ax


def bounds(report: BoundReport | ErrorCertificate, ax: Any = None) -> Any:
    """Draw a report's bounds on the error rate. Those that guarantee nothing are grey.

    Bars end at 1.5, and the labels give the values in full.

    Parameters
    ----------
    report : BoundReport or ErrorCertificate
        From `model.bounds(X, y, ...)`, from `mklearn.bounds.certify`, or from the `bounds` of that.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    report = report.report if isinstance(report, ErrorCertificate) else report
    if not isinstance(report, BoundReport):
        raise ValueError(
            "plot.bounds takes the result of model.bounds(X, y) or of certify; got "
            f"{type(report).__name__}."
        )
    entries, best = list(report.values()), report.best
    lengths = [0.0 if np.isnan(e.value) else min(e.value, LARGEST_BOUND) for e in entries]
    ax = ranking(ax, list(report), lengths, len(entries), "bounds")
    notes = []
    for bar, entry in zip(ax.containers[-1], entries, strict=True):
        says_something = entry.valid and not entry.vacuous
        bar.set_color((BEST if entry is best else MAIN) if says_something else MUTED)
        words = ["not available" if np.isnan(entry.value) else f"{entry.value:.3g}"]
        words += ["not valid"] * (not entry.valid and not np.isnan(entry.value))
        words += ["vacuous"] * (entry.valid and entry.vacuous) + ["to quote"] * (entry is best)
        notes.append(", ".join(words))
    box = {"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 1}
    ax.bar_label(ax.containers[-1], notes, padding=4, bbox=box)
    ax.axvline(1, color="0.3", linestyle=":", zorder=0)
    ax.set_xlim(0, max(max(lengths) * 1.5, 1.05))
    ax.set_xlabel(f"Bound on the error rate, with {100 * (1 - report.delta):.12g}% confidence")
    return ax


def survival_curves(model: Any, X: Any, y: Any = None, ax: Any = None, *, n_groups: int = 3) -> Any:
    """Draw the mean predicted survival of rows in groups of equal size, from low risk to high.

    Parameters
    ----------
    model : fitted estimator, or a pipeline that ends in one
        An `MKLCox` or `MKLCoxCV`.
    X : array, sparse matrix or dataframe
        New rows, in the form that the model predicts on. On the training rows the groups would
        seem further apart than they are.
    y : records or dataframe, default=None
        What was observed. Each group then gets its Kaplan–Meier curve too, with a tick for each
        censored row, and the predictions are dashed.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.
    n_groups : int, default=3
        The number of groups, up to 10. Rows of equal risk stay together, so there can be fewer.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    check_number("n_groups", n_groups, 1, 10, closed="both", integer=True)
    final = fitted_with(model, "unique_times_", "Only MKLCox and MKLCoxCV predict survival.")
    require_same_rows(row_labels_of(X), y=y)
    _, X = final_step(model, X)
    risks, curves = final.predict(X), final.predict_survival_function(X, return_array=True)
    records = None if y is None else read_survival(y, len(risks))
    ranks = np.searchsorted(np.sort(risks), risks)
    groups = np.unique(ranks * n_groups // len(risks), return_inverse=True)[1]
    count, ax = groups.max() + 1, axes_or_new(ax, 4)
    times, style = np.append(0.0, final.unique_times_), "-" if y is None else "--"
    for group, name in enumerate(RISK_GROUPS.get(count, [f"risk {k + 1}" for k in range(count)])):
        own, colour = groups == group, f"C{group}"
        mean, label = np.append(1.0, curves[own].mean(axis=0)), f"{name} ({own.sum()})"
        (line,) = ax.step(times, mean, style, where="post", color=colour, linewidth=1.2)
        if records is not None:
            seen, survival, is_censored = _kaplan_meier(records[own])
            (line,) = ax.step(seen, survival, where="post", color=colour, linewidth=1.8)
            ax.plot(seen[is_censored], survival[is_censored], "|", color=colour, markersize=5)
        line.set_label(label)
    if records is not None:
        ax.plot([], [], "--", color="0.4", linewidth=1.2, label="predicted")
    ax.legend(frameon=False)
    ax.set(xlabel="Time", ylabel="Probability of no event", ylim=(0, 1.02), xlim=(0, None))
    return ax


def _kaplan_meier(records: Any) -> tuple[Floats, Floats, Any]:
    """Return 0 and the distinct times, the survival from each on, and which have censoring."""
    times, places, counts = np.unique(records["time"], return_inverse=True, return_counts=True)
    events = np.bincount(places, records["event"])
    survival = np.cumprod(1 - events / np.cumsum(counts[::-1])[::-1])
    return np.append(0.0, times), np.append(1.0, survival), np.append(False, events < counts)
