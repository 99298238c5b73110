"""Which views and columns matter, and whether that can be trusted."""

from mklearn.inspection.features import feature_importances
from mklearn.inspection.score_test import ScoreTest, view_score_test
from mklearn.inspection.significance import Significance, view_significance
from mklearn.inspection.stability import Stability, view_stability

__all__ = [
    "ScoreTest",
    "Significance",
    "Stability",
    "feature_importances",
    "view_score_test",
    "view_significance",
    "view_stability",
]
