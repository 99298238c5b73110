"""What each column holds, and what its readers ask of it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklearn.inputs.needs import Need, Reads


class Kind(IntEnum):
    """What a column holds. Saved models store these numbers, for the columns of `fit`."""

    UNREAD = 0
    NUMBER = 1
    DATE = 2  # held as seconds since 1970, in UTC
    DURATION = 3  # held as seconds
    NUMBER_CODE = 4  # categories that were all numbers
    CATEGORY = 5
    OBJECT = 6  # anything that reaches its kernel unchanged
    UNTYPED = 7  # It had no value, so it may hold anything.
    TEXT = 8  # strings that reach their kernel unchanged
    NUMBER_AND_CODE = 9  # numbers that are compared as categories too


class Request(NamedTuple):
    """The columns that the kernels or the estimator will read, and the values that they accept."""

    reads: NDArray[np.uint8]  # for each column, the `Reads` of all its readers together
    needs: tuple[Need, ...]
    not_numbers: str  # the remedy for other values where numbers are needed
    not_present: str  # the remedy for missing values

    @property
    def is_quantity(self) -> NDArray[np.bool_]:
        """Mark the columns whose dates become numbers. Other dates reach a kernel as given."""
        return (self.reads & Reads.NUMBERS > 0) | (self.reads == Reads.CATEGORIES)
