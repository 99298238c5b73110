"""The figure of a clustering."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from mklearn.common.arrays import Floats
from mklearn.inputs.arrays import with_gaps
from mklearn.inputs.row_labels import require_same_rows, row_labels_of
from mklearn.inputs.targets import require_length
from mklearn.inspection.pipelines import final_step
from mklearn.plot.axes import PLAIN, axes_or_new, fitted_with, short

MOST_DRAWN = 2000  # rows
MOST_IN_LEGEND = 20
JITTER = 0.03  # Different clusters are about 1.4 apart.


def samples(model: Any, X: Any = None, y: Any = None, ax: Any = None) -> Any:
    """Draw the rows of a clustering as points in the plane, with a colour for each cluster.

    Two clusters lie along one axis, and are spread out at random along the other. Three are turned
    to their principal axes, with a little jitter so that rows do not hide each other. More are laid
    out by t-SNE, which keeps neighbours together, but not the distances between clusters. At most
    2,000 rows are drawn.

    Parameters
    ----------
    model : fitted estimator, or a pipeline that ends in one
        An `MKLClustering`.
    X : array, sparse matrix or dataframe, default=None
        Rows in the form that the model predicts on, to draw over the training rows in grey. None
        draws the training rows in colour.
    y : array, default=None
        A value to colour each row by, such as a known subtype, the batch or the age. Without X, it
        must be in the order of the training rows.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    final = fitted_with(model, "embedding_", "Fit an MKLClustering.")
    points, clusters, random = final.embedding_, final.labels_, np.random.RandomState(0)
    behind = points[random.permutation(len(points))[: 0 if X is None else MOST_DRAWN]]
    if X is not None:
        require_same_rows(row_labels_of(X), y=y)
        rows = final_step(model, X)[1]
        points, clusters = np.asarray(final.transform(rows)), final.predict(rows)
    values = with_gaps(clusters if y is None else y).ravel()
    require_length(values, len(points), "y", "values")
    drawn = random.permutation(len(points))[:MOST_DRAWN]  # In this order no colour hides another.
    plane, (across, up) = _in_the_plane(np.vstack([behind, points[drawn]]), final.embedding_)
    ax, size = axes_or_new(ax, 5), np.clip(4000 / len(plane), 8, 30)
    ax.scatter(*plane[: len(behind)].T, size, "0.85", linewidths=0)
    ax.set(xlabel=across, ylabel=up, xticks=[], yticks=[])
    scatter = partial(ax.scatter, *plane[len(behind) :].T, size, alpha=0.8, linewidths=0)
    is_number = values.dtype.kind in "iuf"
    keys = values if is_number else np.array(list(map(str, values)))
    names, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    if is_number and y is not None and len(names) > MOST_IN_LEGEND:
        ax.figure.colorbar(scatter(values[drawn]), ax=ax)
        return ax
    from matplotlib import colormaps

    count = len(names)
    colours = colormaps["tab10" if count <= 10 else "tab20"](np.arange(count) % MOST_IN_LEGEND)
    scatter(colours[groups[drawn]])
    if count <= MOST_IN_LEGEND:
        handles = [ax.plot([], [], "o", color=colour)[0] for colour in colours]
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        legend = ax.legend(handles, ["-"] * count, title="Cluster" if y is None else None, **place)
        for text, name, rows in zip(legend.get_texts(), names, counts, strict=True):
            text.set(text=f"{short(name)} ({rows})", **PLAIN)
    return ax


def _in_the_plane(points: Floats, training: Floats) -> tuple[Floats, tuple[str, str]]:
    """Return two coordinates for each of some embedded rows, and their names."""
    if points.shape[1] > 3 and len(points) > 3:
        layout = TSNE(perplexity=min(30, (len(points) - 1) / 3), random_state=0)
        return layout.fit_transform(points), ("t-SNE 1", "t-SNE 2")
    centre = training.mean(axis=0)
    turned = (points - centre) @ np.linalg.svd(training - centre, full_matrices=False)[2].T
    jitter = np.random.RandomState(0).randn(len(points), 2)
    if points.shape[1] > 2:
        return turned[:, :2] + JITTER * jitter, ("Principal axis 1", "Principal axis 2")
    plane = np.column_stack([turned[:, 0] + JITTER * jitter[:, 0], jitter[:, 1]])
    return plane, ("Position in the embedding", "Random jitter")
