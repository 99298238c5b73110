"""Columns that hold a vector in each cell, such as an embedding."""

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.inputs.needs import LARGEST
from mklearn.inputs.table import Objects


def unpack_vectors(column: Objects, reader: str, length: int | None = None) -> Floats:
    """Return the vectors as the rows of a matrix, with NaN for a missing one."""
    is_present = np.array([cell is not None for cell in column], bool)
    result = np.full((len(column), length or 1), np.nan)
    if not is_present.any():
        return result
    try:
        values = np.array(column[is_present].tolist(), np.float64)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.ndim != 2 or values.shape[1] != (length or max(values.shape[1], 1)):
        raise ValueError(
            f"{reader} reads a column of vectors, so each cell must be a list or an array of "
            f"{length or 'equally many'} numbers, or be missing."
        )
    if (np.abs(values) > LARGEST).any():
        raise ValueError(f"{reader} reads a column of vectors, and one of them has an infinity.")
    result = np.full((len(column), values.shape[1]), np.nan)
    result[is_present] = values
    return result
