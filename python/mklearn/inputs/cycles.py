"""The cycles of the calendar: which ones a column of dates can show, and their phases."""

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.inputs.table import Rows, dense_numbers

DAY = 86400.0  # seconds
WEEK, YEAR = 7 * DAY, 365.2425 * DAY
CYCLES = {DAY: "Daily", WEEK: "Weekly", YEAR: "Yearly"}
LEAST_TURNS = 1.25  # With fewer, a cycle cannot be told from a trend.


def cycles_of(seconds: Floats) -> tuple[float, ...]:
    """Return the periods that some dates go round, at a spacing that resolves them."""
    times = np.unique(seconds[np.isfinite(seconds)])
    if len(times) < 4:
        return ()
    span, gap = times[-1] - times[0], np.quantile(np.diff(times), 0.1)
    return tuple(own for own in CYCLES if span >= LEAST_TURNS * own and gap <= 0.55 * own)


def on_circle(values: Floats, period: float) -> Floats:
    """Return the cosines of the columns' phases, and then their sines."""
    angles = np.mod(values, period) * (2 * np.pi / period)
    return np.hstack([np.cos(angles), np.sin(angles)])


def cycle_features(column: Rows, period: float) -> Floats:
    """Return one column's phases, and for the week a mark on weekends; or 0s for a missing cell."""
    values = dense_numbers(column)
    features = on_circle(values, period)
    if period == WEEK:  # The first day of 1970 was a Thursday.
        features = np.hstack(
            [features / 2, 2.0 * (np.abs(np.mod(values, WEEK) / DAY + 1e-9 - 3) < 1)]
        )
    return np.nan_to_num(features)
