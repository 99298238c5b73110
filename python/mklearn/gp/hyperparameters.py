"""Hyperparameters as functions of standard normal numbers z, and Adam's steps in those."""

import copy
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, hstack

from mklearn.common.arrays import Floats

Named = Mapping[str, Floats]
SMALL_GRADIENT = 0.1


class Prior:
    """A hierarchical prior: each named quantity is its median plus a sum of independent effects.

    An effect is deviation · (z + tail · z³) for a standard normal z. Most quantities are logs.
    """

    def __init__(self, medians: Mapping[str, ArrayLike]) -> None:
        arrays = [np.atleast_1d(values) for values in medians.values()]
        ends = np.cumsum([0, *map(len, arrays)]).tolist()
        self._spans = dict(zip(medians, map(slice, ends, ends[1:]), strict=True))
        self._medians = np.concatenate(arrays)
        self._effects = csr_matrix((len(self._medians), 0))
        self._transposed, self._tails = self._effects.T, np.zeros(0)

    @property
    def size(self) -> int:
        return len(self._tails)

    def vary(
        self, deviation: float | Floats, groups: Mapping[str, ArrayLike], tail: float = 0.0
    ) -> slice:
        """Add effects, and return their place in z.

        `groups` says, for each entry of some quantities, which of the new effects it gets; or -1.
        `deviation` is one for them all, or one for each entry that gets an effect.
        """
        numbers = np.full(len(self._medians), -1)
        for name, own in groups.items():
            numbers[self._spans[name]] = own
        entries, first = np.flatnonzero(numbers >= 0), self.size
        shape = (len(numbers), numbers.max() + 1)
        block = csr_matrix((np.full(len(entries), deviation), (entries, numbers[entries])), shape)
        self._effects = hstack([self._effects, block], format="csr")
        self._transposed = self._effects.T
        self._tails = np.append(self._tails, np.full(shape[1], tail))
        return slice(first, self.size)

    def shifted(self, shifts: Named) -> "Prior":
        """Return the prior with something added to the medians of some quantities."""
        other = copy.copy(self)
        other._medians = self._medians.copy()
        for name, shift in shifts.items():
            other._medians[self._spans[name]] += shift
        return other

    def at(self, z: Floats) -> Named:
        """Return the quantities."""
        values = self._medians + self._effects @ (z + self._tails * z**3)
        return {name: values[span] for name, span in self._spans.items()}

    def gradient(self, z: Floats, by_quantities: Mapping[str, ArrayLike]) -> Floats:
        """Turn a gradient in the quantities into one in z."""
        slopes = np.zeros(len(self._medians))
        for name, span in self._spans.items():
            slopes[span] = by_quantities[name]
        return (self._transposed @ slopes) * (1 + 3 * self._tails * z**2)


class Adam:
    """Adam's descent (Kingma and Ba 2015), with a short memory, since it takes few steps."""

    def __init__(self, z: Floats) -> None:
        self.z, self._count = z, 0
        self._mean, self._square = np.zeros((2, len(z)))

    def step(self, gradient: Floats, rate: float | Floats) -> None:
        """Move each entry of z by about `rate`."""
        self._count += 1
        self._mean += 0.3 * (gradient - self._mean)
        self._square += 0.05 * (gradient**2 - self._square)
        size = np.sqrt(self._square / (1 - 0.95**self._count))
        # A gradient far below the prior's is rounding, and must not decide a whole step.
        self.z = self.z - rate * self._mean / (1 - 0.7**self._count) / (size + SMALL_GRADIENT)
