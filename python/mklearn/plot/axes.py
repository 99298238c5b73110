"""What the figures share: their axes, colours and bars, and names as plain text."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mklearn.common.messages import check_number
from mklearn.common.text import printable

# Without these, matplotlib would read dollar signs and backslashes in a name as mathematics.
PLAIN = {"parse_math": False, "usetex": False}
LONGEST_LABEL = 50
MAIN, BEST, MUTED = "C0", "C1", "0.7"


def fitted_with(model: Any, attribute: str, advice: str) -> Any:
    """Return the fitted estimator, in any pipelines or searches, that has `attribute`."""
    while isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if hasattr(step, attribute)]
        model = steps[-1] if steps else model[-1]
    check_is_fitted(model)
    if not hasattr(model, attribute):
        if hasattr(model, "best_estimator_"):
            return fitted_with(model.best_estimator_, attribute, advice)
        raise ValueError(f"{type(model).__name__} has no {attribute}. {advice}")
    return model


def axes_or_new(ax: Any, height: float) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            'mklearn.plot needs matplotlib, which comes with mklearn\'s extra "plot". Install it '
            "with pip install matplotlib."
        ) from error
    return pyplot.subplots(figsize=(7, height), layout="constrained")[1]


def ranking(ax: Any, names: Sequence[Any], values: Sequence[float], top: int, noun: str) -> Any:
    """Draw a bar for each of the first `top` values, from the top down, and one for the rest."""
    check_number("top", top, 1, closed="left", integer=True)
    labels, lengths = [short(name) for name in names[:top]], list(values[:top])
    colours = [MAIN] * len(labels)
    if len(names) > top:
        labels.append(f"{len(names) - top} other {noun}")
        lengths.append(sum(values[top:]))
        colours.append(MUTED)
    ax = axes_or_new(ax, 1.2 + 0.3 * len(labels))
    ax.barh(range(len(labels)), lengths, color=colours)
    ax.set_yticks(range(len(labels)), labels, **PLAIN)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    return ax


def short(name: Any) -> str:
    """Return a name as a label, with the middle of a long one left out."""
    text, half = printable(name), LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"
