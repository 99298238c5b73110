"""Classification: the hinge loss, for one output or for each class against the rest."""

import numpy as np

from mklcore.rows import RowCache
from mklearn._typing import Floats
from mklearn.tasks.base import Fit
from mklearn.tasks.pair_form import PairForm
from mklearn.tasks.pair_task import PairTask


class Hinge(PairTask):
    """The loss sum(costs * max(0, 1 - signs * predictions)), for signs of shape (n_outputs, n)."""

    name = "hinge"

    def __init__(self, signs: Floats, costs: Floats) -> None:
        self.signs = np.ascontiguousarray(signs)
        self.costs = costs
        self.pair_forms = [
            PairForm(y, np.minimum(y * costs, 0.0), np.maximum(y * costs, 0.0)) for y in self.signs
        ]

    def probe(self) -> Floats:
        return class_contrasts(self.signs, self.costs)

    def solve(
        self,
        kernel: RowCache,
        start: Floats,
        pull: Floats | float,
        accuracy: float,
        deadline: float,
    ) -> Fit:
        # Margins short by δ cost about δ of the objective, whatever C is, after `polish`.
        return self._improve(kernel, start, kernel.dot(start) - pull, accuracy, deadline)

    def dual(self, coef: Floats) -> float:
        return float((self.signs * coef).sum())

    def loss(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> float:
        return hinge_loss(self._margins(outputs, intercept, errors), self.costs)

    def polish(self, fit: Fit, errors: Floats, penalty: float) -> tuple[float, Floats]:
        t = best_stretch(self._margins(fit.outputs, fit.intercept, errors), self.costs, penalty)
        return t, t * fit.intercept

    def _margins(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> Floats:
        return self.signs * (outputs + intercept[:, None]) - errors


def class_contrasts(signs: Floats, costs: Floats) -> Floats:
    """Return coefficients whose price is the squared distance between the two sides' means."""
    shares = costs / costs.sum()
    positive, negative = shares * (signs > 0), shares * (signs < 0)
    sizes = positive.sum(axis=1, keepdims=True), negative.sum(axis=1, keepdims=True)
    return positive * sizes[1] - negative * sizes[0]


def hinge_loss(margins: Floats, costs: Floats) -> float:
    return float((costs * np.maximum(1 - margins, 0.0)).sum())


def best_stretch(margins: Floats, costs: Floats, penalty: float) -> float:
    """Return the t >= 0 that minimises t² penalty / 2 + hinge_loss(t margins, costs).

    Without it, C would multiply whatever a solve leaves undone.
    """
    pulls = costs * margins
    # As t grows, rows with a positive margin leave the loss one by one, at t = 1 / margin.
    positive = margins > 1e-100
    order = np.argsort(-margins[positive])
    kinks = np.append(1 / margins[positive][order], np.inf)
    remaining = np.append(np.cumsum(pulls[positive][order][::-1])[::-1], 0.0)
    with np.errstate(over="ignore"):
        stationary = (remaining + pulls[~positive].sum()) / max(penalty, 1e-300)
    best = float(np.minimum(stationary, kinks).max())
    return max(best, 0.0)
