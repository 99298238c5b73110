"""LPBoost's certificate: the best ensemble seen, and the least upper bound on any."""

import math

import numpy as np

from mklearn.searches.boosting.learners import Ensemble, Learners
from mklearn.tasks.soft_margin import SoftMargin


class Bracket:
    """For an exact family, lower <= the ensemble's soft margin <= the optimum <= upper."""

    def __init__(self, learners: Learners, task: SoftMargin) -> None:
        self._learners = learners
        self._task = task
        self.upper = math.inf
        self.is_void = False
        self.keep(learners.combine([], np.zeros(0)))
        self._has_candidate = False

    @property
    def width(self) -> float:
        return max(self.upper - self.lower, 0.0)

    @property
    def gap(self) -> float:
        if self.is_void:  # The zero function misses all of the optimum, however small that is.
            return 1.0
        return self.width / abs(self.objective) if self.objective else math.inf

    def offer(self, ensemble: Ensemble) -> None:
        """Keep `ensemble` if it is the best so far, or the first, whatever its margin."""
        if self._task.margin(ensemble.outputs)[0] > self.objective or not self._has_candidate:
            self.keep(ensemble)

    def keep(self, ensemble: Ensemble) -> None:
        """Make `ensemble` the model, and bound its soft margin from below."""
        errors, total = self._learners.worst_case(ensemble)
        self.ensemble, self._has_candidate = ensemble, True
        self.objective = self._task.margin(ensemble.outputs)[0]
        least = self._task.margin(ensemble.outputs, errors)[0]
        self.lower = min(least, least / float(total))

    def declare_void(self) -> None:
        """Record that the optimum is 0, which the zero function attains."""
        self.is_void = True
        self.keep(self._learners.combine([], np.zeros(0)))

    def summary(self) -> dict[str, float]:
        gap = self.gap if self._learners.is_exact else math.nan
        return {"objective": self.objective, "gap": gap, **self._learners.counts(self.ensemble)}
