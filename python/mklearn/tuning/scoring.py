"""From `scoring` to one number for a model on some rows."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from mklearn.tuning.auc import AUCScorer

AUC_SCORERS = {
    "roc_auc": AUCScorer(),
    "roc_auc_ovr": AUCScorer(),
    "roc_auc_ovr_weighted": AUCScorer(by_prevalence=True),
    "roc_auc_ovo": AUCScorer(by_pairs=True),
    "roc_auc_ovo_weighted": AUCScorer(by_pairs=True, by_prevalence=True),
}
NEED_PROBABILITIES = ("neg_log_loss", "neg_brier_score", "d2_log_loss_score", "d2_brier_score")

Scorer = Callable[..., Any]


def read_scoring(scoring: Any, model: Any) -> Scorer:
    if not (isinstance(scoring, str | None) or callable(scoring)):
        raise ValueError(
            "scoring must be None, the name of one scikit-learn scorer, or a callable "
            f"scorer(model, X, y); got {scoring!r}."
        )
    if isinstance(scoring, str):
        if scoring in NEED_PROBABILITIES:
            raise ValueError(
                f"scoring={scoring!r} needs probabilities, which the model does not give. Use "
                '"roc_auc", and wrap the tuner in CalibratedClassifierCV for probabilities.'
            )
        if scoring in AUC_SCORERS:
            if not is_classifier(model):
                raise ValueError(f'scoring={scoring!r} is for classes. Use one such as "r2".')
            return AUC_SCORERS[scoring]
    return check_scoring(model, scoring)


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """For labels that are checked already: on small folds, checking costs as much as fitting."""
    return float(np.average(model.predict(X) == np.ravel(y), weights=sample_weight))


def apply_scorer(scorer: Scorer, model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Return the score, weighted if the scorer takes weights."""
    try:
        score = scorer(
            model, X, y, **{} if sample_weight is None else {"sample_weight": sample_weight}
        )
    except TypeError as error:
        if sample_weight is None or "sample_weight" not in str(error):
            raise
        score = scorer(model, X, y)
    if not isinstance(score, numbers.Real):
        raise ValueError(f"scoring must return one number; got {score!r}.")
    return float(score)
