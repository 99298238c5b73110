"""Some training rows, with what the stages of an approximate fit have found out about each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn.batches.base import Batches
from mklearn.common.arrays import Floats, Indices, group_places
from mklearn.inputs.digest import row_hashes
from mklearn.inputs.table import join_rows, take_columns


@dataclass(frozen=True)
class Points:
    """A batch of rows. Every field has the rows on its first axis, or is None if not needed.

    Values are on the latent scale, with a column for each output.
    """

    numbers: Indices  # among all the rows
    is_complete: NDArray[np.bool_]  # It lacks no cell.
    y: Floats
    precisions: Floats  # of y; and after the Nyström part, of the residuals
    shares: Floats  # 1 over the number of its copies
    rows: Any = None  # as the schema reads them, and later as the experts hold them
    design: Any = None  # the intercept and the covariates
    trend: Any = None  # what was taken off y, in its own units
    residuals: Any = None  # what the stages so far leave of the sites' means
    # Leave-one-out predictions: by the Nyström part and the random effects, and by the experts.
    broad: Any = None
    local: Any = None
    leverages: Any = None  # the share of a row's error that `broad` has taken off its residual
    variances: Any = None  # of the error of `local`
    scores: Any = None  # what its residual adds to each covariate's coefficient
    keys: Any = None  # hashes of the rows
    leaves: Any = None  # the nearest ones in the tree
    distances: Any = None  # to those

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, places: Any) -> "Points":
        return replace(
            self, **{k: values[places] for k, values in vars(self).items() if values is not None}
        )

    @property
    def weights(self) -> Floats:
        return self.precisions * self.shares


def join(parts: Sequence[Points]) -> Points:
    def joined(name: str) -> Any:
        values = [getattr(part, name) for part in parts]
        if values[0] is None:
            return None
        return join_rows(*values) if name == "rows" else np.concatenate(values)

    return Points(*(joined(field.name) for field in fields(Points)))


def pick(batches: Batches, numbers: Indices) -> Points:
    """Return the rows that have these numbers, in that order."""
    found = join(batches.reduce(partial(_among, np.sort(numbers)), list.__add__))
    order = np.argsort(found.numbers)
    return found[order[np.searchsorted(found.numbers[order], numbers)]]


def is_among(ordered: Indices, numbers: Indices) -> Any:
    """Mark the `numbers` that are in an increasing array."""
    return np.append(ordered, -1)[np.searchsorted(ordered, numbers)] == numbers


def _among(ordered: Indices, points: Points) -> list[Points]:
    return [points[is_among(ordered, points.numbers)]]


def share_among_copies(batches: Batches, columns: Indices, batch_size: int) -> Batches:
    """Return the batches with `shares` that make each set of copies weigh as one row."""
    count = len(batches)
    hashes = batches.map(partial(_hashes, columns))
    counted = hashes.shuffle(partial(_by_hash, count), count, _count)
    counts = counted.shuffle(partial(_by_number, batch_size), count, _in_order)
    return batches.map(_with_shares, counts)


def _hashes(columns: Indices, points: Points) -> Any:
    hashes = row_hashes(take_columns(points.rows, columns)).view(np.int64)
    return np.column_stack([hashes, points.numbers])


def _by_hash(count: int, pairs: Any) -> dict[int, Indices]:
    return group_places(pairs[:, 0] % count)


def _count(group: int, pieces: list[Any]) -> Any:
    hashes, numbers = np.concatenate([np.zeros((0, 2), np.int64), *pieces]).T
    _, places, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return np.column_stack([counts[places], numbers])


def _by_number(batch_size: int, pairs: Any) -> dict[int, Indices]:
    return group_places(pairs[:, 1] // batch_size)


def _in_order(group: int, pieces: list[Any]) -> Indices:
    counts, numbers = np.concatenate(pieces).T
    return counts[np.argsort(numbers)]


def _with_shares(points: Points, counts: Indices) -> Points:
    return replace(points, shares=1 / counts)
