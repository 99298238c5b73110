"""Array types, grouping by integer labels, and cutting into spans and tiles."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
N_TEMPORARIES = 6  # matrices that computing one is assumed to need
LEAST_SIDE, LARGEST_SIDE = 128, 512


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


def centred_within(labels: Indices, values: Floats) -> Floats:
    """Return a vector less the mean of each entry's group. The labels number the groups from 0."""
    return values - (np.bincount(labels, values) / np.bincount(labels).clip(1))[labels]


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """Return an array that compiled code can read. One from the network can start at any byte."""
    return np.require(array, requirements=["C", "A"])


def tile_side(room: float | None) -> int:
    """Return the side of a square tile whose computation fits in `room` bytes."""
    side = math.inf if room is None else math.sqrt(max(room, 0) / (8 * N_TEMPORARIES))
    return int(min(max(side, LEAST_SIDE), LARGEST_SIDE))


def spans(length: int, step: int) -> list[slice]:
    """Cut range(length) into slices of `step`."""
    return [slice(start, start + step) for start in range(0, length, step)]


def rounded(values: Floats) -> Floats:
    """Round to single precision. That hides the errors which depend on the order of a sum."""
    return values.astype(np.float32).astype(np.float64)
