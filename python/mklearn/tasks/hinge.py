"""Classification: a hinge on margins, and the usual one for each class against the rest."""

from abc import abstractmethod

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.tasks.base import Fit, Task
from mklearn.tasks.pair_form import PairForm
from mklearn.tasks.pair_task import PairTask


class MarginTask(Task):
    """The loss sum(costs * max(0, 1 - margins)), for signs of shape (n_outputs, n)."""

    def __init__(self, signs: Floats, costs: Floats) -> None:
        self.signs = self.targets = np.ascontiguousarray(signs)
        self.costs = costs

    @abstractmethod
    def _margins(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> Floats:
        """Return the least margins of any outputs within `errors` of these."""

    def probe(self) -> Floats:
        # Its price is the squared distance between the two class means in a kernel's space.
        shares = self.costs / self.costs.sum()
        positive, negative = shares * (self.signs > 0), shares * (self.signs < 0)
        sizes = positive.sum(axis=1, keepdims=True), negative.sum(axis=1, keepdims=True)
        return positive * sizes[1] - negative * sizes[0]

    def constant(self) -> Floats:
        return np.average(self.signs, axis=1, weights=self.costs)

    def loss(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> float:
        margins = self._margins(outputs, intercept, errors)
        return float((self.costs * np.maximum(1 - margins, 0.0)).sum())

    def polish(self, fit: Fit, errors: Floats, penalty: float) -> tuple[float, Floats]:
        """Return the multiple t of the function that minimises the objective, and its intercept.

        An inexact solve leaves the margins slightly short, and without t, C would multiply that
        error.
        """
        margins = self._margins(fit.outputs, fit.intercept, errors)
        pulls = self.costs * margins
        # As t grows, rows with a positive margin leave the loss one by one, at t = 1 / margin.
        positive = margins > 1e-100
        order = (-margins[positive]).argsort()
        kinks, remaining = np.full(len(order) + 1, np.inf), np.zeros(len(order) + 1)
        kinks[:-1] = 1 / margins[positive][order]
        remaining[:-1] = pulls[positive][order[::-1]].cumsum()[::-1]
        with np.errstate(over="ignore"):
            stationary = (remaining + pulls[~positive].sum()) / max(penalty, 1e-300)
        t = max(float(np.minimum(stationary, kinks).max()), 0.0)
        return t, t * fit.intercept


class Hinge(MarginTask, PairTask):
    """The loss sum(costs * max(0, 1 - signs * predictions)), for signs of shape (n_outputs, n)."""

    name = "hinge"
    gap_is_tolerance = True  # After `polish`, margins short by δ cost about δ of the objective.

    def __init__(self, signs: Floats, costs: Floats) -> None:
        super().__init__(signs, costs)
        bounds = self.signs * costs
        self.form = PairForm(self.signs, np.minimum(bounds, 0.0), np.maximum(bounds, 0.0))

    def _margins(self, outputs: Floats, intercept: Floats, errors: Floats | float) -> Floats:
        return self.signs * (outputs + intercept[:, None]) - errors
