"""Figures of what `mklearn.inspection` finds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mklearn.common.messages import check_number
from mklearn.inspection import ScoreTest, Significance, Stability
from mklearn.plot.axes import MAIN, MUTED, ranking


def view_significance(result: Significance, ax: Any = None, *, top: int = 20) -> Any:
    """Draw what each view adds, with its interval and adjusted p-value; in colour if significant.

    Parameters
    ----------
    result : Significance
        From `mklearn.inspection.view_significance`.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.
    top : int, default=20
        The most views to show, from the most significant.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    _require(result, Significance, "view_significance")
    ax, views = _first_views(ax, result.gains, result.significant, top)
    lows, highs = np.nan_to_num(ends := np.array([result.intervals[view] for view in views])).T
    ax.hlines(range(len(views)), lows, highs, color="0.15")
    for place, view in enumerate(views):
        spot, options = (max(highs[place], 0.0), place), {"textcoords": "offset points"}
        text = (
            "never had weight" if np.isnan(ends[place, 0]) else f"p = {result.p_values[view]:.2g}"
        )
        ax.annotate(text, spot, (5, 0), va="center", **options)
    low, high = min(lows.min(), 0.0), max(highs.max(), 0.0)
    span = high - low or 1.0
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.set_xlim(low - 0.03 * span, high + 0.3 * span)
    ax.set_xlabel(
        f"Gain in {result.measure}, with {100 * (1 - result.alpha):g}% interval"
        + _count(views, result.gains)
    )
    return ax


def view_score_test(result: ScoreTest, ax: Any = None, *, top: int = 20) -> Any:
    """Draw each view's p-value on a logarithmic scale; in colour if it is significant.

    Parameters
    ----------
    result : ScoreTest
        From `mklearn.inspection.view_score_test`.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.
    top : int, default=20
        The most views to show, from the most significant.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    _require(result, ScoreTest, "view_score_test")
    lengths = {view: -np.log10(max(p, 1e-300)) for view, p in result.p_values.items()}
    ax, views = _first_views(ax, lengths, result.significant, top)
    alone, shared = -np.log10(result.alpha / np.array([1, len(lengths)]))
    ax.axvline(alone, color="0.3", linestyle=":", label=f"p = {result.alpha:g}")
    ax.axvline(shared, color="0.3", linestyle="--", label=f"p = {result.alpha:g} / {len(lengths)}")
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    ax.set_xlim(0, 1.05 * max(*lengths.values(), shared))
    ax.set_xlabel("−log₁₀ p, for each view by itself" + _count(views, lengths))
    return ax


def view_stability(result: Stability, ax: Any = None, *, top: int = 20) -> Any:
    """Draw how often each view was chosen, and how often it had weight. Selected ones have colour.

    Parameters
    ----------
    result : Stability
        From `mklearn.inspection.view_stability`.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.
    top : int, default=20
        The most views to show, from the most frequent.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    _require(result, Stability, "view_stability")
    ax, views = _first_views(ax, result.frequencies, result.selected, top)
    kept = [result.weight_frequencies[view] for view in views]
    ax.plot(kept, range(len(views)), "o", color="0.15", markersize=4, label="had weight")
    ax.axvline(result.threshold, color="0.3", linestyle="--", label="threshold")
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    ax.set_xlim(0, 1.03)
    ax.set_xlabel(
        f"Share of {result.n_subsamples} halves that chose it" + _count(views, result.frequencies)
    )
    return ax


def feature_importances(result: Mapping[Any, float], ax: Any = None, *, top: int = 20) -> Any:
    """Draw the columns that drive a model or a view, the largest first.

    Parameters
    ----------
    result : dict
        From `mklearn.inspection.feature_importances`.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.
    top : int, default=20
        The most columns to draw. The label gives the share of the others.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    _require(result, Mapping, "feature_importances")
    check_number("top", top, 1, closed="left", integer=True)
    columns = sorted(result, key=lambda column: -result[column])
    shares = [result[column] for column in columns]
    ax, label = ranking(ax, columns[:top], shares[:top], top, "columns"), ""
    if len(columns) > top:  # As one bar, thousands would dwarf those that are named.
        label = f" ({len(columns) - top:,} others have {sum(shares[top:]):.0%})"
    ax.set_xlabel(f"Share of the function's variation{label}")
    ax.set_xlim(left=0)
    return ax


def _first_views(ax: Any, values: Mapping[Any, float], marked: list[Any], top: int) -> Any:
    check_number("top", top, 1, closed="left", integer=True)
    views = list(values)[:top]
    ax = ranking(ax, views, [values[view] for view in views], top, "views")
    for bar, view in zip(ax.containers[-1], views, strict=True):
        bar.set_color(MAIN if view in marked else MUTED)
    return ax, views


def _count(shown: list[Any], views: Mapping[Any, float]) -> str:
    return f" ({len(shown)} of {len(views)} views)" * (len(shown) < len(views))


def _require(result: Any, kind: type, name: str) -> None:
    if not isinstance(result, kind):
        raise ValueError(
            f"plot.{name} takes the result of inspection.{name}; got {type(result).__name__}."
        )
