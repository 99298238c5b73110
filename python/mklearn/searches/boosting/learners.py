"""What column generation needs from a family of weak learners."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mklearn.common.arrays import Floats

NO_EDGE = 1e-6  # Below this share of a learner's largest value, its edge counts as zero.


class Column(NamedTuple):
    """A weak learner, and its values on the training rows for one output or all."""

    learner: Any
    outputs: slice
    values: Floats

    def edge(self, coef: Floats) -> float:
        return float((coef[self.outputs] * self.values).sum())


class Offer(NamedTuple):
    """The learners of largest edge under some coefficients."""

    columns: list[Column]
    edge: float  # the largest; for an exact family, an upper bound on the optimum
    is_void: bool  # No learner of the family has an edge, so the optimum is 0.


class Ensemble(NamedTuple):
    """A combination of learners, of total weight 1, or 0 if it is empty."""

    weights: Floats
    members: Any
    outputs: Floats  # on the training rows


class Learners(ABC):
    """A family of weak learners. A learner's edge under `coef` is sum(coef * its values).

    The methods here are for learners that each vote ±1 on one output.
    """

    unit = 1.0  # a typical size of their values

    def __init__(self, n_outputs: int, n_rows: int) -> None:
        self._shape = (n_outputs, n_rows)

    @property
    def is_exact(self) -> bool:
        """Whether `offer` finds the largest edge of the whole family."""
        return True

    @abstractmethod
    def offer(self, coef: Floats) -> Offer:
        """Return the learners of largest edge under `coef`."""

    def combine(self, columns: Sequence[Column], weights: Floats) -> Ensemble:
        """Return the weighted sum of `columns`, of which there may be none."""
        outputs = np.zeros(self._shape)
        for column, weight in zip(columns, weights, strict=True):
            outputs[column.outputs] += weight * column.values
        return Ensemble(weights, [(c.learner, c.outputs.start) for c in columns], outputs)

    def worst_case(self, ensemble: Ensemble) -> tuple[Floats | float, float]:
        """Bound the errors in an ensemble's outputs, and its true total weight."""
        return 0.0, 1.0

    def counts(self, ensemble: Ensemble) -> dict[str, int]:
        """Return an ensemble's entries for the history."""
        return {"active_learners": len(ensemble.weights)}
