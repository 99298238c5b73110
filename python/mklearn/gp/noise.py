"""Noise that varies with the row: an additive model of the log size of the left-out errors.

Its terms are polynomials in the ranks of the prediction and of the columns. One joins only if a
score test, corrected for their number, finds it in the errors; so even noise gets no model at all.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import chdtri, eval_legendre

from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.table import take_columns
from mklearn.kernels import LearnedMetric

DEGREE, MOST_TERMS, N_KNOTS = 4, 12, 41
MOST_CELLS = 2**20  # of the features, which limits the rows that are used
FALSE_ALARMS = 0.02  # the chance that even noise gets a term, for each of the two kinds
RIDGE = 4.0  # on a standardised term's coefficient
LARGEST = 10.0  # factor, up or down


@dataclass(frozen=True)
class NoiseModel:
    """The factor on a row's standard deviation is exp(Σ a broken line in each of some features).

    Feature 0 is the prediction, and the others are those of the `metric`.
    """

    metric: LearnedMetric | None
    features: Indices
    knots: Floats  # (n_features, N_KNOTS)
    heights: Floats

    @classmethod
    def fit(
        cls, metric: LearnedMetric | None, X: Any, means: Floats, errors: Floats, subjects: Indices
    ) -> "NoiseModel | None":
        """Select terms forwards, from standardised left-out errors of rows in random order."""
        rows = slice(max(MOST_CELLS // (len(metric.variances) if metric else 1), 250))
        values, sizes = _features(metric, X[rows], means[rows]), np.abs(errors[rows])
        knots = np.quantile(values, np.linspace(0, 1, N_KNOTS), axis=1).T
        # A value that fills several knots has their mean rank.
        ranks = np.array([own.searchsorted(own) + own.searchsorted(own, "right") for own in knots])
        shapes = eval_legendre(np.arange(1, DEGREE + 1)[:, None, None], ranks / N_KNOTS - 1)
        terms = np.array([list(map(np.interp, values, knots, own)) for own in shapes])
        centres, spreads = terms.mean(axis=2, keepdims=True), terms.std(axis=2, keepdims=True)
        spreads[spreads < 1e-9] = np.inf
        terms, shapes = (terms - centres) / spreads, (shapes - centres) / spreads
        # Each kind has its own budget of false alarms, and low degrees get most of it.
        counts = np.where(np.arange(len(values)) == 0, 1, len(values) - 1)
        limits = chdtri(1, FALSE_ALARMS / np.outer(2.0 ** np.arange(1, DEGREE + 1), counts))
        terms, chosen = terms.reshape(-1, len(sizes)), list[int]()
        by_subject = csr_matrix((np.ones(len(sizes)), (subjects[rows], np.arange(len(sizes)))))
        while True:
            coef, excess = _regress(terms[chosen], sizes)
            scores = by_subject @ (terms * excess).T
            leads = scores.sum(axis=0) ** 2 / (np.square(scores).sum(axis=0) + 1e-300)
            leads = leads - limits.ravel()
            leads[chosen] = 0.0
            if leads.max() <= 0 or len(chosen) == MOST_TERMS:
                break
            chosen.append(int(leads.argmax()))
        if not chosen:
            return None
        degrees, used = np.divmod(np.array(chosen), len(values))
        heights = coef[:, None] * shapes[degrees, used]
        return cls(metric if used.any() else None, used, knots[used], heights)

    def factors(self, X: Any, means: Floats) -> Floats:
        """Return the factor for each row, from its prediction on the warped scale."""
        values = _features(self.metric, X, means)[self.features]
        logs = np.sum(list(map(np.interp, values, self.knots, self.heights)), axis=0)
        return np.exp(np.clip(logs, -math.log(LARGEST), math.log(LARGEST)))


def _features(metric: LearnedMetric | None, X: Any, means: Floats) -> Floats:
    if metric is None:
        return means[None]
    return np.vstack([means, metric.plain_features(take_columns(X, metric.columns)).T])


def _regress(terms: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Fit a gamma regression by Fisher scoring; return its slopes, and sizes / fitted − 1."""
    information = terms @ terms.T + RIDGE * np.eye(len(terms))
    coef = np.zeros(len(terms))
    for _ in range(20 if len(terms) else 1):
        ratios = sizes * np.exp(-coef @ terms)
        excess = ratios / (ratios.mean() or 1.0) - 1
        coef += np.linalg.solve(information, terms @ excess - RIDGE * coef).clip(-0.5, 0.5)
    return coef, excess
