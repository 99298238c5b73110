"""Decision stumps as weak learners."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mklcore.stumps import StumpSearch
from mklearn.common.arrays import Floats
from mklearn.searches.boosting.learners import NO_EDGE, Column, Learners, Offer

OFFERED = 5  # features whose best stump is offered, for each output


@dataclass(frozen=True)
class Stump:
    """A decision stump: a vote of ±1 from one threshold on one column.

    It predicts ``sign`` where ``X[:, feature] > threshold``, and ``-sign`` elsewhere. Stumps are
    the default weak learners of `LPBoostClassifier`, which lists the fitted ones in
    ``estimators_``. A stump is immutable, and two with equal fields are equal.

    Parameters
    ----------
    feature : int
        The position, from 0, of the column of X that it reads.
    threshold : float
        The value at which the vote changes. A value equal to it counts as below. With ``-inf``, the
        stump is the constant ``sign``, and a fit sets ``feature`` to 0.
    sign : {1, -1}
        The vote for values above the threshold.

    See Also
    --------
    LPBoostClassifier : Learns a weighted vote of stumps, or of other weak learners.

    Examples
    --------
    >>> from mklearn import Stump
    >>> stump = Stump(feature=1, threshold=0.5, sign=-1)
    >>> stump.predict([[9.0, 0.2], [9.0, 0.5], [9.0, 0.8]])
    array([ 1.,  1., -1.])
    """

    feature: int
    threshold: float
    sign: int

    def predict(self, X: Any) -> Floats:
        """Return the stump's vote on each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Dense numeric rows. The column is found by its position, even in a dataframe, and X is
            not validated.

        Returns
        -------
        ndarray of shape (n_samples,)
            1.0 or -1.0 for each row.
        """
        below = np.asarray(X)[:, self.feature] <= self.threshold
        return np.where(below, -float(self.sign), float(self.sign))


class Stumps(Learners):
    """Every stump that separates the training rows differently, and the two constants."""

    def __init__(self, X: Floats, n_outputs: int) -> None:
        super().__init__(n_outputs, len(X))
        self._X = X
        self._search = StumpSearch(X)

    def offer(self, coef: Floats) -> Offer:
        columns, largest = [], 0.0
        for output, row_weights in enumerate(coef):
            thresholds, edges = self._search.best(row_weights)
            largest = max(largest, float(np.abs(edges).max()))
            stumps = dict.fromkeys(
                Stump(
                    feature if thresholds[feature] > -np.inf else 0,
                    float(thresholds[feature]),
                    1 if edges[feature] >= 0 else -1,
                )
                for feature in np.argsort(-np.abs(edges), kind="stable")[:OFFERED].tolist()
            )
            place = slice(output, output + 1)
            columns += [Column(stump, place, stump.predict(self._X)[None]) for stump in stumps]
        return Offer(columns, largest, largest <= NO_EDGE)
