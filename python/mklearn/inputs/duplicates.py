"""Copies of rows, which would leak from the rows of a fit into those that score it.

There is one rule. Rows that are equal, or far nearer to each other than to any others, are
*alike*. Discrete tables and replicated designs have such rows too, so they are *copies*, and count
as one subject, only if the table tells its other rows apart with columns to spare.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import bdtrc

from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.inputs.digest import row_hashes, telling_digest
from mklearn.inputs.source import open_source
from mklearn.inputs.survey import LEAST_SEQUENCE
from mklearn.inputs.table import (
    Rows,
    as_rows,
    column_values,
    is_flat,
    is_sparse,
    join_rows,
    numbers_of,
    objects_of,
    stored_values,
    take_columns,
    with_values,
)

COINCIDENCE = 1e-4  # What independent rows show less often than this is not chance.
# Of the rows that are found near to others: the share that may be so by chance, and a few more.
FALSE_SHARE, SPARE_ROWS = 0.1, 8
N_NEIGHBOURS = 12  # and so the most rows in a set, unless they are equal
N_COORDINATES, N_SEARCHED = 32, 4  # of a row: for distances, and for the search of its neighbours
LEAST_SUBJECTS, LEAST_FACTORS = 15, 8  # Fewer distinct rows, or categories alone, are a design.
N_HALVES, MOST_COMPARED = 9, 64
OFF_GRID = 15  # A measurement has two values this much nearer than usual, and twice as many in all.


def number_distinct(values: Iterable[Hashable]) -> Indices:
    """Number the distinct values, in order of appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.intp)


def number_linked(n_rows: int, rows: Indices, others: Indices) -> Indices:
    """Number the sets that links between pairs of rows make, in order of appearance."""
    links = coo_matrix((np.ones(len(rows)), (rows, others)), (n_rows, n_rows))
    return connected_components(links, directed=False)[1].astype(np.intp)


def first_of_each(numbers: Indices) -> Indices:
    """Return the first row that has each number, by increasing number."""
    return np.unique(numbers, return_index=True)[1]


def number_subjects(X: Rows, categories: Collection[int] = ()) -> Indices:
    """Return a number for each row, which only its copies share, in order of appearance.

    `categories` are the positions of any columns whose numbers are only codes.
    """
    numbers = number_alike(X, categories)
    repeats = np.bincount(numbers) > 1
    if repeats.any() and len(repeats) >= LEAST_SUBJECTS:
        distinct = X[first_of_each(numbers)]
        if any(test(distinct, categories, repeats) for test in (_halves_suffice, _is_measured)):
            return numbers
    return np.arange(len(X))


def number_alike(X: Rows, categories: Collection[int] = ()) -> Indices:
    """Return a number for each row, which those alike to it share, in order of appearance.

    If independent rows have a density, the ratio of a row's distances to two successive neighbours
    is a p-value, in any dimension. Benjamini and Hochberg's rule says which ratios are too small.
    """
    equal = number_distinct(row_hashes(X).tolist())
    if (count := int(equal.max()) + 1) < LEAST_SUBJECTS:
        return equal
    points = _as_points(X if count == len(X) else X[first_of_each(equal)], categories)
    searched = _projected(points, N_SEARCHED)
    near = KDTree(searched).query(searched, N_NEIGHBOURS + 1)[1]
    distances = np.column_stack([np.linalg.norm(points[own] - points, axis=1) for own in near.T])
    order = np.argsort(distances, axis=1)[:, 1:]
    near, distances = (np.take_along_axis(own, order, 1) for own in (near, distances))
    ratios = distances[:, :-1] / (distances[:, 1:] + 1e-300)
    limits = np.maximum(FALSE_SHARE * (np.arange(count) - SPARE_ROWS), COINCIDENCE) / count
    limit = limits[np.sort(ratios.min(axis=1)) <= limits].max(initial=-1.0)
    rows, places = np.nonzero(np.logical_or.accumulate(ratios[:, ::-1] <= limit, axis=1)[:, ::-1])
    return number_linked(count, rows, near[rows, places])[equal]


def count_leaked(numbers: Indices, n_seen: int) -> int:
    """Count the later rows that are alike to one of the first `n_seen`; 0 if chance explains them.

    Whatever the source of independent rows, each repeat falls among the later ones in proportion to
    their number. `numbers` are those of `number_alike`.
    """
    seen, new = (np.bincount(own, minlength=len(numbers)) for own in np.split(numbers, [n_seen]))
    if not (n_shared := np.count_nonzero(seen * new)):
        return 0
    chance = bdtrc(n_shared - 1, n_shared + seen[seen > 1].sum(), new.sum() / len(numbers))
    return int(new[seen > 0].sum()) if chance < COINCIDENCE or (seen == new).all() else 0


def join_shared_columns(tables: Sequence[Any]) -> Rows:
    """Return raw tables one below another, without any column that may only name their rows.

    That is one of whole numbers or of objects, in which no value repeats.
    """
    sources = [open_source(X, any_objects=True, one_column=True) for X in tables]
    columns = [tuple(range(own.shape[1])) for own in sources]
    if (first := sources[0].labels) and sources[-1].labels:
        shared = [label for label in first if label in sources[-1].header().position_of]
        columns = [own.header().find(shared) for own in sources]
    if not columns[0] or len(columns[0]) != len(columns[-1]):
        raise ValueError(
            f"The new rows must have the columns of X, and under the same labels if any. They have "
            f"{sources[-1].shape[1]}, and X has {sources[0].shape[1]}."
        )
    parts = [own.read(np.array(chosen)) for own, chosen in zip(sources, columns, strict=True)]
    X = join_rows(*parts)
    values = np.where(np.isfinite(stored_values(X)), stored_values(X), np.nan)
    X = as_rows(with_values(X, values), objects_of(X), is_flat(X))
    whole = () if is_sparse(X) else np.flatnonzero(~(values % 1).any(axis=0)).tolist()
    names = [k for k in whole if len(np.unique(_values(X, k))) == len(X)]
    others = np.delete(np.arange(X.shape[1]), names)
    return take_columns(X, others) if len(others) > len(names) else X


def _as_points(X: Rows, categories: Collection[int]) -> Floats:
    """Return points between which neither a column's units nor its far values count."""
    if is_sparse(X):
        sizes = np.abs(stored_values(X))
        values = np.nan_to_num(stored_values(X) / (sizes + np.fmax.reduce(sizes, initial=1e-300)))
        return _projected(with_values(X, values).tocsr(), N_COORDINATES)
    values = numbers_of(X) / 4  # No difference of two then overflows.
    sample = values[:: max(len(X) // 64, 1)]
    sample = np.sort(np.where(np.isnan(sample), np.nan_to_num(np.fmax.reduce(sample)), sample), 0)
    least, low, centre, high, most = sample[np.arange(5) * (len(sample) - 1) // 4]
    values -= centre
    values /= np.abs(values) + (np.where(high > low, high - low, most - least) + 1e-300)
    np.copyto(values, 2.0, where=np.isnan(values))
    if codes := sorted({*categories, *objects_of(X)}):  # Rows that differ in any are far apart.
        values[:, codes] = 0.0
        places = row_hashes(take_columns(X, tuple(codes))).view(np.uint16).reshape(-1, 4)
        values = np.hstack([values, places / 2.0**14])
    return _projected(values, N_COORDINATES)


def _projected(points: Floats, count: int) -> Floats:
    if isinstance(points, np.ndarray) and points.shape[1] <= count:
        return points
    return points @ np.random.default_rng(0).standard_normal((points.shape[1], count))


def _halves_suffice(distinct: Rows, categories: Collection[int], repeats: Mask) -> bool:
    """Say whether fewer pairs of distinct rows agree in half the columns than there are repeats.

    Where chance repeats whole rows, it repeats halves far more often.
    """
    columns, random = list(range(distinct.shape[1])), np.random.RandomState(0)
    if not is_sparse(distinct) and len(columns) <= MOST_COMPARED:
        # A column adds nothing if it is constant, or only renames the levels of another.
        levels = {k: number_distinct(_values(distinct, k).tolist()) for k in columns}
        keys = {k: k if own[-1] + 1 == len(own) else own.tobytes() for k, own in levels.items()}
        columns = list({keys[k]: k for k in columns if levels[k].any()}.values())
    are_factors = set(columns) <= {*categories, *objects_of(distinct)}
    if len(columns) < (LEAST_FACTORS if are_factors else 2):
        return False
    pairs = []
    for _ in range(N_HALVES):
        half = np.sort(random.permutation(columns)[len(columns) // 2 :])
        counts = np.unique(row_hashes(take_columns(distinct, half)), return_counts=True)[1]
        pairs.append((counts * (counts - 1)).sum() / 2)
    return bool(np.quantile(pairs, 0.75) < repeats.sum())


def _is_measured(distinct: Rows, categories: Collection[int], repeats: Mask) -> bool:
    """Say whether one column of sequences, or of numbers on no grid, identifies most repeats."""
    for k in () if is_sparse(distinct) else set(range(distinct.shape[1])) - set(categories):
        values, places, counts = np.unique(_values(distinct, k), False, True, True)
        if np.mean(counts[places[repeats]] == 1) <= 0.5:
            continue
        if k in objects_of(distinct):
            if np.median([len(str(own)) for own in column_values(distinct, k)]) >= LEAST_SEQUENCE:
                return True
        elif (
            len(gaps := np.diff(values / 4)) > 2 * OFF_GRID
            and gaps.min() < np.median(gaps) / OFF_GRID
        ):
            return True
    return False


def _values(X: Rows, position: int) -> Floats:
    return telling_digest(take_columns(X, (position,)))[:, -1]
