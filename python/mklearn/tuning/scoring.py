"""From `scoring` to one number for a model on some rows."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import check_scoring

from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_choice
from mklearn.estimators.base import Classifier, Estimator
from mklearn.estimators.cox import SurvivalEstimator, number_strata
from mklearn.fitting.losses import Posed, Targets
from mklearn.inputs.codings import ClassCoding, SurvivalCoding
from mklearn.inputs.row_labels import row_labels_of
from mklearn.inputs.survival import read_survival
from mklearn.inputs.targets import Labels
from mklearn.tasks.smooth.cox import Cox

NEED_PROBABILITIES = ("neg_log_loss", "neg_brier_score", "d2_log_loss_score", "d2_brier_score")
RARE = 0.5  # A class is rare below this part of an equal share of the rows.

Scorer = Callable[..., Any]


@dataclass(frozen=True)
class AUCScorer:
    """The area under the ROC curve, from decision values, for any number of classes.

    It averages over the classes that y has: each against the rest, or every pair of them.
    A class that the model has never seen gets a constant score, and so an area of one half. With
    only one class in y there is no area, and the score is NaN.
    """

    by_pairs: bool = False
    by_prevalence: bool = False

    def __call__(self, model: Classifier, X: Any, y: Any, sample_weight: Any = None) -> float:
        scores = model.decision_function(X)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        weights = _weights(sample_weight, len(scores))
        counted = weights > 0
        labels, codes = np.unique(np.ravel(y)[counted], return_inverse=True)
        if len(labels) < 2:
            return np.nan
        # Unknown classes have the place -1, and so read the constant column.
        places = ClassCoding(model.classes_).encode(Labels(labels, np.arange(len(labels))))
        columns = np.column_stack([scores, 0 * weights])[counted].T[places]
        sizes = np.bincount(codes, weights[counted])
        wins = np.array(
            [_wins(column, c, codes, weights[counted]) for c, column in enumerate(columns)]
        )
        others = 1 - np.eye(len(sizes))
        if self.by_pairs:
            importance = others * (sizes + sizes[:, None] if self.by_prevalence else 1)
            return float(np.average(wins / np.outer(sizes, sizes), weights=importance))
        areas = (wins * others).sum(axis=1) / (sizes * (sizes.sum() - sizes))
        return float(np.average(areas, weights=sizes if self.by_prevalence else None))


def _weights(sample_weight: Any, n_rows: int) -> Floats:
    return np.ones(n_rows) if sample_weight is None else np.asarray(sample_weight, float)


def _wins(scores: Floats, positive: int, codes: Indices, weights: Floats) -> Floats:
    """Return, for each class, the weight of pairs in which a positive row outscores one of it."""
    rows = np.flatnonzero(codes == positive)
    rows = rows[np.argsort(scores[rows])]
    below = np.append(0.0, np.cumsum(weights[rows]))
    lower = below[np.searchsorted(scores[rows], scores, "left")]
    not_higher = below[np.searchsorted(scores[rows], scores, "right")]
    return np.bincount(codes, weights * (below[-1] - (lower + not_higher) / 2)).astype(np.float64)


def read_scoring(scoring: Any, model: Estimator) -> Scorer:
    if not (isinstance(scoring, str | None) or callable(scoring)):
        raise ValueError(
            "scoring must be None, the name of one scikit-learn scorer, or a callable "
            f"scorer(model, X, y); got {scoring!r}."
        )
    if isinstance(scoring, str):
        if isinstance(model, SurvivalEstimator):
            check_choice("scoring", scoring, SURVIVAL_SCORERS)
            return SURVIVAL_SCORERS[scoring]
        if scoring in NEED_PROBABILITIES and not hasattr(model, "predict_proba"):
            raise ValueError(
                f"scoring={scoring!r} needs probabilities, which the model does not give. Use "
                '"roc_auc", or a classifier with loss="log_loss".'
            )
        if scoring == "neg_log_loss":
            return log_likelihood
        if scoring in AUC_SCORERS:
            if not is_classifier(model):
                raise ValueError(f'scoring={scoring!r} is for classes. Use one such as "r2".')
            return AUC_SCORERS[scoring]
    return check_scoring(model, scoring)


def accuracy(model: Estimator, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Return the share predicted right, without checking y: on small folds that costs a fit."""
    return float(np.average(model.predict(X) == np.ravel(y), weights=sample_weight))


def balanced_accuracy(model: Estimator, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Return the mean, over the classes that y has, of the share of each that is found."""
    codes = np.unique(np.ravel(y), return_inverse=True)[1]
    weights = _weights(sample_weight, len(codes))
    totals, found = (
        np.bincount(codes, weights * hit) for hit in (1, model.predict(X) == np.ravel(y))
    )
    return float((found[totals > 0] / totals[totals > 0]).mean()) if totals.any() else np.nan


def log_likelihood(model: Estimator, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Return minus the log-loss. A class that a fold's model lacks is left out: all would fail."""
    logs = model.predict_log_proba(X)
    codes = ClassCoding(model.classes_).read(np.ravel(y), len(logs))
    weights = (codes >= 0) * _weights(sample_weight, len(codes))
    own = logs[np.arange(len(logs)), codes]
    return float(np.average(own, weights=weights)) if weights.any() else np.nan


def partial_likelihood(model: Estimator, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Return how far the log partial likelihood is above that of equal risks, for each event."""
    risks = model.predict(X)[None]
    weights = _weights(sample_weight, risks.size)
    events, times = SurvivalCoding.as_numbers(read_survival(y, risks.size))[weights > 0].T
    if not events.any():
        return np.nan
    strata, risks = number_strata(model, X), risks[:, weights > 0]
    strata = None if strata is None else strata[weights > 0]
    loss = Cox(events, times, weights[weights > 0], 1.0, model.ties, strata)
    return (loss.value(0 * risks) - loss.value(risks)) / float(loss.deaths.sum())


def concordance(model: Estimator, X: Any, y: Any, sample_weight: Any = None) -> float:
    return model.score(X, y, sample_weight)


AUC_SCORERS = {
    "roc_auc": AUCScorer(),
    "roc_auc_ovr": AUCScorer(),
    "roc_auc_ovr_weighted": AUCScorer(by_prevalence=True),
    "roc_auc_ovo": AUCScorer(by_pairs=True),
    "roc_auc_ovo_weighted": AUCScorer(by_pairs=True, by_prevalence=True),
}
SURVIVAL_SCORERS = {"concordance": concordance, "partial_likelihood": partial_likelihood}
QUICK_SCORERS = {"accuracy": accuracy, "balanced_accuracy": balanced_accuracy}


def usual_scoring(model: Estimator, posed: Posed, weights: Floats) -> str:
    """Return what `scoring=None` stands for. With a rare class, accuracy favours a constant."""
    if not isinstance(posed.coding, ClassCoding):
        return "partial_likelihood" if isinstance(posed.coding, SurvivalCoding) else "r2"
    if posed.coding.are_log_odds and model.class_weight is None:
        return "neg_log_loss"
    totals = np.bincount(posed.targets[posed.rows], weights[posed.rows])
    return "balanced_accuracy" if totals.min() < RARE * totals.mean() else "accuracy"


def for_scorer(y: Any, targets: Targets) -> Any:
    """Return y as scorers take it, given what the loss has read: records, pandas, or an array."""
    if not isinstance(targets, Labels) and targets.dtype.names:
        return targets
    if row_labels_of(y) is not None:
        return y.infer_objects()
    return targets.classes[targets.codes] if isinstance(targets, Labels) else targets


def requests_of(scorer: Any) -> dict[str, Any]:
    """Return what `set_score_request` has asked for a scorer or an estimator, under routing.

    Each argument has True, False, or the name by which its value is passed to `fit`.
    """
    if not (get_config()["enable_metadata_routing"] and hasattr(scorer, "set_score_request")):
        return {}
    is_estimator = isinstance(scorer, BaseEstimator)  # A tuner's own routing includes its scorer.
    routing = (
        BaseEstimator.get_metadata_routing(scorer)
        if is_estimator
        else scorer.get_metadata_routing()
    )
    return {
        name: request for name, request in routing.score.requests.items() if request is not None
    }


def score_arguments(requests: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the scorer's further arguments. It gets the sample weights unless it has declined."""
    sources = {
        name: name if request is True else request
        for name, request in {"sample_weight": True, **requests}.items()
        if request is not False
    }
    if unused := sorted(metadata.keys() - {"sample_weight", "groups", *sources.values()}):
        raise TypeError(
            f"Got the unexpected argument {unused[0]!r}. To pass it to the scorer, enable "
            "scikit-learn's metadata routing, and ask for it with the scorer's set_score_request."
        )
    return {name: metadata[key] for name, key in sources.items() if metadata.get(key) is not None}


def apply_scorer(
    scorer: Scorer, model: Estimator, X: Any, y: Any, arguments: dict[str, Any]
) -> float:
    """Return the score. A scorer that takes no sample weights gets none."""
    try:
        score = scorer(model, X, y, **arguments)
    except TypeError as error:
        if "sample_weight" not in arguments or "sample_weight" not in str(error):
            raise
        score = scorer(model, X, y, **{k: v for k, v in arguments.items() if k != "sample_weight"})
    if not isinstance(score, numbers.Real):
        raise ValueError(f"scoring must return one number; got {score!r}.")
    return float(score)
