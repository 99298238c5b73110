"""A fitted function that is a weighted vote of weak learners."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats, Indices, spans
from mklearn.inputs.table import Rows, dense_numbers
from mklearn.searches.boosting.stumps import Stump

MOST_ENTRIES = 2**24  # of a sparse X that are dense at a time


@dataclass(frozen=True)
class Vote:
    """A weighted vote: learner k predicts ±1, and adds shares[k] times that to output_of[k]."""

    learners: list[Any]
    shares: Floats
    output_of: Indices
    n_outputs: int

    @property
    def columns(self) -> Indices | None:
        """The positions of the columns of X that the stumps read; None if any learner reads all."""
        if not all(isinstance(learner, Stump) for learner in self.learners):
            return None
        features = [stump.feature for stump in self.learners if stump.threshold > -np.inf]
        return np.unique(np.array(features, dtype=np.intp))

    def evaluate(self, rows: Rows, memory_limit: float | None) -> Floats:
        """Return the votes, of shape (n_rows, n_outputs)."""
        votes = np.zeros((len(rows), self.n_outputs))
        for part in spans(len(rows), max(MOST_ENTRIES // rows.shape[1], 1)):
            X = dense_numbers(rows[part])
            for learner, share, output in zip(
                self.learners, self.shares, self.output_of, strict=True
            ):
                votes[part, output] += share * learner.predict(X)
        return votes
