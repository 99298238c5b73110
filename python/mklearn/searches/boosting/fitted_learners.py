"""Any scikit-learn classifier as a weak learner."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from mklcore.deadline import check_deadline
from mklearn.common.arrays import Floats
from mklearn.searches.boosting.learners import Column, Learners, Offer
from mklearn.searches.boosting.stumps import Stump


def check_learner(estimator: Any) -> None:
    """Refuse anything but a scikit-learn classifier whose `fit` takes `sample_weight`."""
    is_estimator = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    if not (is_estimator and is_classifier(estimator)):
        raise ValueError(
            "estimator must be a scikit-learn classifier, such as DecisionTreeClassifier("
            f"max_depth=2), or None for exact stumps; got {estimator!r}."
        )
    if not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(
            f"{type(estimator).__name__} cannot be boosted, because its fit has no sample_weight. "
            "Choose a classifier that has one, or estimator=None for exact stumps."
        )


class FittedLearners(Learners):
    """Clones of a classifier, each fitted to the labels ±1 on the rows that have weight."""

    is_exact = False

    def __init__(
        self, estimator: BaseEstimator, X: Floats, n_outputs: int, seeds: np.random.RandomState
    ) -> None:
        super().__init__(n_outputs, len(X))
        self._estimator, self._X, self._seeds = estimator, X, seeds

    def offer(self, coef: Floats) -> Offer:
        columns = []
        for output in np.flatnonzero(coef.any(axis=1)).tolist():
            learner = self._fit(coef[output])
            values = np.asarray(learner.predict(self._X), dtype=np.float64)
            columns.append(Column(learner, slice(output, output + 1), values[None]))
        return Offer(columns, max(column.edge(coef) for column in columns), False)

    def _fit(self, coef: Floats) -> BaseEstimator | Stump:
        check_deadline()
        rows = np.flatnonzero(coef)
        labels, weights = np.sign(coef[rows]).astype(int), np.abs(coef[rows])
        if labels.min() == labels.max():  # Most classifiers refuse a single class.
            return Stump(0, -np.inf, int(labels[0]))
        learner = clone(self._estimator)
        for key, seed in learner.get_params().items():
            if key.split("__")[-1] == "random_state" and seed is None:
                learner.set_params(**{key: self._seeds.randint(2**31 - 1)})
        # Weights that average 1 over all rows leave its regularisation as the user meant it.
        weights *= len(coef) / weights.sum()
        try:
            return learner.fit(self._X[rows], labels, sample_weight=weights)
        except ValueError as error:
            raise ValueError(
                f"The weak learner {self._estimator!r} failed on weighted rows with the labels -1 "
                f"and 1. Change its arguments, or choose another. It said: {error}"
            ) from error
