"""Some training rows, with what the stages of an approximate fit have found out about each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklearn.batches.on_cluster import Batches
from mklearn.common.arrays import Floats, Indices, group_places
from mklearn.inputs.digest import telling_digest
from mklearn.inputs.duplicates import first_of_each, number_alike, number_distinct
from mklearn.inputs.table import Rows, join_rows, take_columns

ASIDE = 1e-100  # the share of a row that is set aside


@dataclass(frozen=True)
class Points:
    """A batch of rows. Every field has the rows on its first axis, or is None if not needed.

    Values are on the latent scale, with a column for each output.
    """

    numbers: Indices  # among all the rows
    is_complete: NDArray[np.bool_]  # It lacks no cell.
    y: Floats
    precisions: Floats  # of y; and after the Nyström part, of the residuals
    shares: Floats  # 1 over the number of its copies, or `ASIDE`
    rows: Any = None  # as the schema reads them, and later as the experts hold them
    design: Any = None  # the intercept and the covariates
    groups: Any = None  # as hashes
    given_y: Any = None  # as the coding reads it
    given_precisions: Any = None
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
        return replace(self, **{k: own[places] for k, own in vars(self).items() if own is not None})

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
    ordered = np.sort(numbers)
    pieces = batches.reduce(lambda own: [own[is_among(ordered, own.numbers)]], list.__add__)
    found = in_order(0, pieces)
    return found[np.searchsorted(found.numbers, numbers)]


def is_among(ordered: Indices, numbers: Indices) -> Any:
    """Mark the `numbers` that are in an increasing array."""
    return np.append(ordered, -1)[np.searchsorted(ordered, numbers)] == numbers


def share_among_copies(batches: Batches, columns: Indices, pool: Rows, size: int) -> Batches:
    """Return the batches with copies made equal, and `shares` that make them weigh as one row.

    Copies meet when the rows are cut into ranges of the column that varies most in the `pool`.
    """
    values = [np.unique(own) for own in telling_digest(take_columns(pool, columns)).T]
    place = int(np.argmax(list(map(len, values))))
    ordered = values[place]
    cuts = (ordered[:-1] / 2 + ordered[1:] / 2)[:: len(ordered) // len(batches) + 1][1:]
    split = partial(_by_range, columns, place, cuts)
    ranges = batches.shuffle(split, len(cuts) + 1, partial(_with_shares, columns))
    return ranges.shuffle(partial(by_batch, size), len(batches), in_order)


def by_batch(size: int, points: Points) -> dict[int, Indices]:
    """Return the rows that came from each batch, where those had `size` rows."""
    return group_places(points.numbers // size)


def in_order(batch: int, pieces: list[Points]) -> Points:
    points = join(pieces)
    return points[np.argsort(points.numbers)]


def _by_range(columns: Indices, place: int, cuts: Floats, points: Points) -> dict[int, Indices]:
    values = telling_digest(take_columns(points.rows, columns))
    return group_places(np.searchsorted(cuts, values[:, min(place, values.shape[1] - 1)]))


def _with_shares(columns: Indices, group: int, pieces: list[Points]) -> Points:
    points = join(pieces)
    sets = number_alike(take_columns(points.rows, columns))
    if points.groups is not None:
        sets = number_distinct(zip(sets.tolist(), points.groups.tolist(), strict=True))
    rows = points.rows[first_of_each(sets)[sets]]
    return replace(points, rows=rows, shares=1 / np.bincount(sets)[sets])
