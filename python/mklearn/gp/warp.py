"""A monotone warp for a skewed y: a logarithm whose pole lies beyond the short tail.

See Snelson, Rasmussen and Ghahramani (2004). The warp keeps the mean of y in place and has the
slope 1 there, so variances and coefficients on its scale are roughly in the units of y.
"""

import math
from dataclasses import dataclass

import numpy as np

from mklearn.common.arrays import Floats

# The candidates' distances from the pole to the nearest y, over that from there to the mean.
SHIFTS = 2.0 ** np.arange(-6, 2)
# No pole is nearer than this share of the short tail, which it would turn into outliers. And a
# candidate's logarithm ends either at the last y, or this share before it.
TAIL = 0.02


@dataclass(frozen=True)
class Warp:
    """centre + log(1 + rate · (y − centre)) / rate, continued by straight lines outside a range.

    A positive rate suits a long upper tail, and the rate 0 leaves y as it is. The lines keep an
    extrapolation from growing exponentially.
    """

    rate: float = 0.0
    centre: float = 0.0
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def candidates(cls, y: Floats) -> list["Warp"]:
        """Return warps of several strengths that shorten the longer tail of y."""
        centre = float(y.mean())
        sign = math.copysign(1.0, np.mean(((y - centre) / (np.ptp(y) or 1.0)) ** 3))
        levels = [0, TAIL, 1 - TAIL, 1]
        short, near, *ends = np.quantile(sign * (y - centre), levels).tolist()
        shifts = np.unique(np.maximum(-short * SHIFTS, near - short)).tolist()
        return [
            cls(
                sign / (shift - short),
                centre,
                *sorted([centre + sign * short, centre + sign * end]),
            )
            for shift in shifts
            for end in ends
            if short < 0 < end
        ]

    def __call__(self, y: Floats) -> Floats:
        if not self.rate:
            return y
        inside = np.clip(y, self.low, self.high)
        curved = np.log1p(self.rate * (inside - self.centre)) / self.rate
        return self.centre + curved + (y - inside) * self.slope(y)

    def slope(self, y: Floats) -> Floats:
        return 1 / (1 + self.rate * (np.clip(y, self.low, self.high) - self.centre))

    def inverse(self, values: Floats) -> Floats:
        if not self.rate:
            return values
        inside = np.clip(values, *self(np.array([self.low, self.high])))
        y = self.centre + np.expm1(self.rate * (inside - self.centre)) / self.rate
        return y + (values - inside) / self.slope(y)

    def lift(self, y: Floats, left_out: Floats) -> float:
        """Return c such that inverse(left_out + c) has the mean of y.

        The inverse alone gives the median. Solving for the difference needs no law of the noise.
        """
        lift = 0.0
        for _ in range(8 if self.rate else 0):  # Newton's method, on the distance to the pole
            means = self.inverse(left_out + lift)
            distance, wanted = (1 + self.rate * (own.mean() - self.centre) for own in (means, y))
            distance = max(distance, 1e-3)
            gain = self.rate * np.mean(1 / self.slope(means)) / distance
            lift += math.log(max(wanted, 1e-3) / distance) / gain
        return float(lift)


NO_WARP = Warp()
