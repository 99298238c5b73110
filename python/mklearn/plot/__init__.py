"""Figures of models and findings. They need matplotlib, which comes with the extra "plot".

Each function draws on the axes `ax`, or on a new figure, and returns the axes. Those that take a
model also take a tuner, and a pipeline that ends in either.
"""

from mklearn.plot.clusters import samples
from mklearn.plot.findings import (
    feature_importances,
    view_score_test,
    view_significance,
    view_stability,
)
from mklearn.plot.models import (
    bounds,
    convergence,
    feature_relevances,
    kernel_weights,
    predictions,
    survival_curves,
    tuning_path,
    view_importances,
)

__all__ = [
    "bounds",
    "convergence",
    "feature_importances",
    "feature_relevances",
    "kernel_weights",
    "predictions",
    "samples",
    "survival_curves",
    "tuning_path",
    "view_importances",
    "view_score_test",
    "view_significance",
    "view_stability",
]
