"""Copies of rows, which would leak from the rows of a fit into those that score it.

Discrete data repeat themselves, so equal rows alone prove nothing. Each rule here asks whether
independent draws could have given the repeats that there are. Rows come as numeric *keys*.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import bdtrc, gammainccinv, gammaincinv

from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.quantiles import Samples

EXPLAINED = 0.1  # Repeats are chance if independent columns give this share of the equal pairs.
COINCIDENCE = 1e-4  # Repeats that are less likely than this are copies.
MOST_COPIES = 0.2  # of rows of measurements. Public tables often have a few percent.
LEAST_DISTINCT = 20  # rows, to tell measurements from categories

Tally = Counter[bytes]  # how often each distinct row occurs


def number_distinct(values: Iterable[Hashable]) -> Indices:
    """Number the distinct values, in order of appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.intp)


def row_bytes(keys: Floats, exact_from: float = 0.0) -> list[bytes]:
    """Return a hashable form of each row of keys.

    Keys smaller than `exact_from` are rounded to single precision, so that a copy that has been
    through it still counts.
    """
    if exact_from:
        with np.errstate(over="ignore"):
            keys = np.where(np.abs(keys) < exact_from, keys.astype(np.float32), keys)
    return [row.tobytes() for row in keys + 0.0]  # Adding 0 mends -0.


def number_copies(keys: Floats, is_open_ended: Sequence[bool], tolerance: float) -> Indices | None:
    """Number the distinct rows, in order of appearance; None unless some rows are copies.

    Equal rows count as copies only if some column that `is_open_ended` seldom repeats otherwise, as
    measurements and sequences do, or if the columns' frequencies cannot explain them. Copies may
    differ by about `tolerance` times each column's median distance from its median.
    """
    numbers = number_distinct(row_bytes(keys))
    if tolerance:
        numbers = _number_near(keys[np.unique(numbers, return_index=True)[1]], tolerance)[numbers]
    counts = np.bincount(numbers)
    if len(counts) == len(keys):
        return None
    n_pairs = expected = _count_pairs(np.array([len(keys)]))
    for column, may_identify in zip(keys.T, is_open_ended, strict=True):
        frequencies = np.unique(column, return_counts=True)[1]
        if may_identify and len(frequencies) > len(counts) / 2:
            return numbers
        expected *= _count_pairs(frequencies) / n_pairs
    return None if expected >= EXPLAINED * _count_pairs(counts) else numbers


def count_leaked_rows(keys: Sequence[tuple[Floats, Floats]]) -> int:
    """Count the new rows that repeat training rows, or return 0 if chance can explain them.

    Each pair holds keys of the training rows and of the new ones, from the finest to the coarsest.
    Discrete data repeat themselves, and the repeats among the training rows show how often.
    """
    tallies = [[Counter(row_bytes(own, np.inf)) for own in pair] for pair in keys]
    if tallies[0][0] == tallies[0][1]:
        return len(keys[0][1])
    return max(_count_unexplained(*pair) for pair in tallies)


def _count_unexplained(seen: Tally, given: Tally) -> int:
    copies = sum(count for row, count in given.items() if row in seen)
    if not copies:
        return 0
    # For independent rows, each repeat falls among the new ones in proportion to their number.
    repeats = sum(count for count in seen.values() if count > 1)
    distinct = len(given.keys() & seen.keys())
    chance = bdtrc(distinct - 1, distinct + repeats, given.total() / (given.total() + seen.total()))
    return copies if chance < COINCIDENCE else 0


def repeats_measurements(tally: Tally) -> bool:
    """Say whether many rows are copies, though two columns each tell the distinct ones apart."""
    if len(tally) < LEAST_DISTINCT or len(tally) > (1 - MOST_COPIES) * tally.total():
        return False
    columns = np.sort([np.frombuffer(row) for row in tally], axis=0)
    return bool(((np.diff(columns, axis=0) > 0).mean(axis=0) > 0.9).sum() >= 2)


def are_too_frequent(first: Tally, second: Tally) -> list[bool]:
    """Say whether repeated rows lie too often in the first tally only, the second only, or both.

    Under independent draws, each copy of a row falls in a sample in proportion to its size.
    """
    repeated = [(first[row], second[row]) for row, count in (first + second).items() if count > 1]
    if not repeated:
        return [False] * 3
    counts, share = np.array(repeated), first.total() / (first.total() + second.total())
    seen = [(counts[:, 1] == 0).sum(), (counts[:, 0] == 0).sum(), counts.all(axis=1).sum()]
    chances = [np.mean(own ** counts.sum(axis=1)) for own in (share, 1 - share)]
    tails = bdtrc(np.subtract(seen, 1), len(counts), [*chances, 1 - sum(chances)])
    return (tails < COINCIDENCE / 3).tolist()


def is_underdispersed(tally: Tally) -> bool:
    """Say whether the numbers of copies are more alike than chance allows, as when all are 2.

    Let N_j rows occur j times. Independent draws make the counts a mixture of Poisson laws, for
    which j (E N_j)² <= (j + 1) E N_(j-1) E N_(j+1), by the Cauchy-Schwarz inequality.
    """
    n = np.append(np.bincount(list(tally.values())), 0)
    j = np.flatnonzero(n[2:]) + 2
    least = gammaincinv(n[j], COINCIDENCE)  # Poisson confidence limits on the expectations
    fewer, more = (gammainccinv(n[j + step] + 1, COINCIDENCE) for step in (-1, 1))
    return bool((j * least**2 > (j + 1) * fewer * more).any())


def _number_near(keys: Floats, tolerance: float) -> Indices:
    """Number distinct rows, with one number for those that are near in a few random directions."""
    keys = np.where(np.isfinite(keys), keys, 0.0)  # Building a faulty matrix will name it.
    columns = Samples(keys.T, np.ones(keys.T.shape))
    sizes = columns.median_distances(centres := columns.medians())
    directions = np.random.RandomState(0).randn(keys.shape[1], 4) / np.sqrt(4 * keys.shape[1])
    points = np.clip((keys - centres) / np.where(sizes > 0, sizes, 1.0), -1e9, 1e9) @ directions
    near = KDTree(points).query(points, k=[2, 3, 4, 5], distance_upper_bound=tolerance)[1]
    rows, places = np.nonzero(near < len(keys))
    links = coo_matrix((np.ones(len(rows)), (rows, near[rows, places])), (len(keys),) * 2)
    return connected_components(links, directed=False)[1].astype(np.intp)


def _count_pairs(counts: Indices) -> float:
    return float((counts * (counts - 1.0)).sum() / 2)
