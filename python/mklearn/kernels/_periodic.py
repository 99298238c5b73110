"""A kernel on cycles, such as the time of day."""

import datetime
from collections.abc import Hashable
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.random import RandomState

from mklcore.geometry import Distances, Geometry
from mklearn.common.arrays import Floats
from mklearn.common.docstrings import fill_docstring
from mklearn.common.messages import check_number
from mklearn.inputs.cycles import on_circle
from mklearn.inputs.quantities import in_seconds
from mklearn.inputs.statistics import column_moments
from mklearn.inputs.table import Rows, dense_numbers
from mklearn.kernels.base import Kernel, with_constructor
from mklearn.kernels.profile import DecayKernel


@fill_docstring(Kernel)
@with_constructor
class Periodic(DecayKernel):
    """The kernel `exp(-multiplier * gamma * Σ 4 sin²(π (x - z) / period))`, for seasonal cycles.

    It is a Gaussian on each column wrapped around a circle of radius 1 (MacKay 1998). Multiply it
    by a `Gaussian` on the same column for a cycle whose shape drifts.

    Parameters
    ----------
    period : float or timedelta
        The length of the cycle, in the columns' unit. For dates and durations that is seconds.
    gamma : float, "scale" or "median", default="scale"
        A larger gamma allows sharper peaks. "scale" is 1 over the variance on the circle, and so 1
        for phases that are spread evenly. "median" is 1 over the median squared distance there.
    multiplier : float, default=1.0
        A factor on gamma, for a range of widths around one of the rules.
    {columns, name, view}

    Examples
    --------
    >>> Periodic(24, 1.0)([[0.0]], [[6.0], [48.0]]).round(3)
    array([[0.135, 1.   ]])
    """

    period: Any  # kept as a float
    gamma: float | str = "scale"
    _: KW_ONLY
    multiplier: float = 1.0

    def __post_init__(self) -> None:
        if isinstance(period := self.period, datetime.timedelta | np.timedelta64):
            period = float(in_seconds(np.array([period], "timedelta64[us]"))[0])
        advice = "It can also be a timedelta."
        vars(self).update(period=check_number("period", period, 0, advice=advice))
        super().__post_init__()

    @property
    def _metric(self) -> Hashable:
        return "circle", self.period

    def may_have_low_rank(self, n_columns: int, max_rank: int) -> bool:
        return n_columns == 1

    def _tiles(self, X: Rows, Y: Rows) -> Geometry:
        left, right = (on_circle(dense_numbers(own), self.period) for own in (X, Y))
        return Distances(left, right, np.arange(left.shape[1]))

    def _half_mean_distance(self, X: Rows, weights: Floats, random_state: RandomState) -> float:
        points = on_circle(dense_numbers(X), self.period)
        spread = float(column_moments(points, weights).variance.sum())
        return spread if spread > 1e-20 else 0.0  # The phases are equal, but for rounding.

    def formula(self) -> str:
        return super().formula().replace("(", f"(period={self.period:.8g}, ", 1)
