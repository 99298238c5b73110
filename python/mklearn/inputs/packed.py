"""Wide tables of one-byte integers, such as genotypes, which stay so and are read in blocks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklearn.common.arrays import Floats, Indices

LEAST_PACKED = 256  # columns
BLOCK_ENTRIES = 2**22  # that are floats at a time


class Packed(NamedTuple):
    """A matrix of numbers, of which all but a few columns take one byte for each cell."""

    codes: NDArray[Any]  # (n, n_columns), of int8 or uint8. It is never written to.
    places: Indices  # of the other columns, increasing. Their `codes` mean nothing.
    others: Floats  # (n, len(places))

    def take_rows(self, rows: Any) -> "Packed":
        return Packed(self.codes[rows], self.places, self.others[rows])

    def take_columns(self, positions: Indices) -> "Packed":
        is_other = np.isin(positions, self.places)
        others = self.others[:, np.searchsorted(self.places, positions[is_other])]
        if len(positions) and (np.diff(positions) == 1).all():  # A view needs no memory.
            codes = self.codes[:, positions[0] : positions[-1] + 1]
        else:
            codes = self.codes.take(positions, axis=1)
        return Packed(codes, np.flatnonzero(is_other), others)

    def floats(self, dtype: Any = np.float64) -> Floats:
        values = self.codes.astype(dtype, order="C")
        values[:, self.places] = self.others
        return values
