"""Array types, and grouping by integer labels."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


def group_places(labels: Indices) -> dict[int, Indices]:
    """Return a dict from each label to the positions that have it, both in increasing order."""
    order = np.argsort(labels, kind="stable")
    distinct, firsts = np.unique(labels[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False))


def ranks_in_runs(ordered: NDArray[Any]) -> Indices:
    """Return, for each entry of a sorted array, how many equal entries come before it."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)


def sums_by(labels: Indices, values: Floats, n_labels: int) -> Floats:
    """Return, for each label, the sum of `values` along their first axis."""
    sums = np.zeros((n_labels, *values.shape[1:]))
    np.add.at(sums, labels, values)
    return sums


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """Return an array that compiled code can read. One from the network can start at any byte."""
    return np.require(array, requirements=["C", "A"])
