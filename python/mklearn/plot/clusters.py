"""The figure of a clustering."""

from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from mklearn.common.arrays import Floats
from mklearn.inputs.targets import read_labels
from mklearn.inspection.pipelines import final_step
from mklearn.plot.axes import PLAIN, axes_or_new, fitted_with, short

MOST_DRAWN = 2000  # rows
MOST_IN_LEGEND = 20
MARKERS = "os^Dv"


def samples(model: Any, X: Any = None, y: Any = None, ax: Any = None) -> Any:
    """Draw the rows of a clustering as points in the plane, with a colour for each cluster.

    Two clusters lie along one axis, and are spread out at random along the other. Three are turned
    to their principal axes. More are laid out by t-SNE, which keeps neighbours together, but not
    the distances between clusters. At most 2,000 rows are drawn.

    Parameters
    ----------
    model : fitted estimator, or a pipeline that ends in one
        An `MKLClustering`.
    X : array, sparse matrix or dataframe, default=None
        The rows to draw, in the form that the model predicts on. None draws the training rows.
    y : array, default=None
        A label for each of those rows, such as a known subtype or the batch, to colour them by.
    ax : matplotlib axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib axes
        The axes that were drawn on.
    """
    final = fitted_with(model, "embedding_", "Fit an MKLClustering.")
    points, clusters = final.embedding_, final.labels_
    if X is not None:
        rows = final_step(model, X)[1]
        points, clusters = np.asarray(final.transform(rows)), final.predict(rows)
    names, groups = read_labels(clusters if y is None else y, len(points))
    drawn = np.random.RandomState(0).permutation(len(points))[:MOST_DRAWN]
    plane, (across, up) = _in_the_plane(points[drawn], final.embedding_)
    ax, handles = axes_or_new(ax, 5), []
    size = np.clip(4000 / len(drawn), 8, 30)
    for k in range(len(names)):
        style = {"c": f"C{k % 10}", "marker": MARKERS[k // 10 % len(MARKERS)], "alpha": 0.7}
        handles.append(ax.scatter(*plane[groups[drawn] == k].T, size, linewidths=0, **style))
    if len(names) <= MOST_IN_LEGEND:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        title = "Cluster (rows)" if y is None else None
        legend = ax.legend(handles, ["-"] * len(names), title=title, frameon=False, **place)
        for handle in legend.legend_handles:
            handle.set_sizes([40])
        for text, name, count in zip(legend.get_texts(), names, np.bincount(groups), strict=True):
            text.set(text=f"{short(name)} ({count})", **PLAIN)
    ax.set(xlabel=across, ylabel=up, xticks=[], yticks=[])
    return ax


def _in_the_plane(points: Floats, training: Floats) -> tuple[Floats, tuple[str, str]]:
    """Return two coordinates for each of some embedded rows, and their names."""
    if points.shape[1] > 3 and len(points) > 3:
        layout = TSNE(perplexity=min(30, (len(points) - 1) / 3), random_state=0)
        return layout.fit_transform(points), ("t-SNE 1", "t-SNE 2")
    centre = training.mean(axis=0)
    turned = (points - centre) @ np.linalg.svd(training - centre, full_matrices=False)[2].T
    if points.shape[1] > 2:
        return turned[:, :2], ("Principal axis 1", "Principal axis 2")
    jitter = np.random.RandomState(0).rand(len(points))
    return np.column_stack([turned[:, 0], jitter]), ("Position in the embedding", "Random jitter")
