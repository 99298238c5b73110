"""Survival curves as step functions, and Harrell's concordance index."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mklearn.common.arrays import Floats, Indices, spans

TIED = 1e-8  # Risks this close count as equal, as in scikit-survival.
MOST_PAIRS = 2**20  # at a time


@dataclass(frozen=True, eq=False)
class StepFunction:
    """One row's survival function or cumulative hazard, as :class:`~mklearn.MKLCox` predicts it.

    It is a right-continuous step function of time. Call it with a time or an array of times.

    Attributes
    ----------
    x : ndarray of shape (n_times,)
        The distinct times of the training rows, in increasing order.
    y : ndarray of shape (n_times,)
        The values: ``y[k]`` holds from ``x[k]`` until just before ``x[k + 1]``.
    first : float
        The value before ``x[0]``: 1 for a survival function, and 0 for a cumulative hazard.
    domain : tuple of float
        The least and the greatest time at which it can be evaluated, ``(0, x[-1])``.

    Examples
    --------
    >>> import numpy as np
    >>> from mklearn import StepFunction
    >>> survival = StepFunction(np.array([2.0, 5.0]), np.array([0.8, 0.3]), 1.0)
    >>> survival([0, 2, 4, 5])
    array([1. , 0.8, 0.8, 0.3])
    """

    x: Floats
    y: Floats
    first: float

    @property
    def domain(self) -> tuple[float, float]:
        return 0.0, float(self.x[-1])

    def __call__(self, times: Any) -> Any:
        """Evaluate the function.

        Parameters
        ----------
        times : float or array-like
            Times from 0 to the last training time, in the units of the training times.

        Returns
        -------
        float or ndarray
            The value at each time, in the shape of ``times``.

        Raises
        ------
        ValueError
            If a time is NaN, negative, or later than every training time, where the data say
            nothing.
        """
        times = np.asarray(times, dtype=np.float64)
        if not ((times >= 0) & (times <= self.x[-1])).all():
            raise ValueError(f"Times must be from 0 to {self.x[-1]:g}, the last one seen in fit.")
        return np.append(self.first, self.y)[np.searchsorted(self.x, times, "right")]


def concordance(
    records: Any, risks: Floats, weights: Floats, strata: Indices | None = None
) -> float:
    """Return the share of comparable pairs in which the earlier event has the higher risk.

    An event is comparable with every later time, and with censoring at its own. Equal risks count
    half. A pair has the product of its rows' weights, and must share any stratum.
    """
    times, events = records["time"], np.flatnonzero(records["event"])
    agreeing = total = 0.0
    for span in spans(len(events), max(MOST_PAIRS // len(times), 1)):
        own = events[span, None]
        outlast = np.where(records["event"], times > times[own], times >= times[own])
        outlast &= strata is None or strata == strata[own]
        pairs, leads = outlast * weights * weights[own], risks[own] - risks
        agreeing += float((pairs * np.where(np.abs(leads) <= TIED, 0.5, leads > 0)).sum())
        total += float(pairs.sum())
    if not total:
        raise ValueError(
            "y has no comparable pair, so there is no concordance. It needs an event that some "
            "other row outlasts."
        )
    return agreeing / total
