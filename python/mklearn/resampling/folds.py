"""Dividing rows into folds: at random, or as a user's `cv` says. Copies of a row stay together."""

import math
import numbers
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from mklearn.common.arrays import Indices, ranks_in_runs
from mklearn.common.messages import check_number
from mklearn.inputs.duplicates import first_of_each, number_distinct

N_FOLDS = 5
LONGEST_RUN = 8

N_SAMPLED_FOLDS = 4
ENOUGH_ROWS = 2000  # to leave out in all. Larger problems need fewer folds for that.


class Fold(NamedTuple):
    train: Indices  # A row can come more than once.
    validation: Indices


def deal_folds(
    draws: Indices, n_folds: int, random: np.random.RandomState, strata: Indices | None = None
) -> Indices:
    """Return each row's fold, from 0 to `n_folds` − 1.

    Rows with one number in `draws` share a fold. The draws are shuffled, sorted by the stratum of
    their first row, and dealt in turn, so that every fold gets its share of each stratum.
    """
    _, firsts, numbers = np.unique(draws, return_index=True, return_inverse=True)
    order = random.permutation(len(firsts))
    if strata is not None:
        order = order[np.argsort(strata[firsts[order]], kind="stable")]
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % n_folds
    return folds[numbers]


def shuffled_in_runs(
    rows: Indices, groups: Indices | None, random: np.random.RandomState
) -> Indices:
    """Return `rows` in a random order, in which a few rows of each of their `groups` adjoin.

    The first rows then show the variance within groups, as well as that between many groups.
    """
    rows = random.permutation(rows)
    if groups is None:
        return rows
    rows = rows[np.argsort(number_distinct(groups[rows].tolist()), kind="stable")]
    runs = np.cumsum(ranks_in_runs(number_distinct(groups[rows].tolist())) % LONGEST_RUN == 0)
    return rows[np.argsort(random.permutation(len(rows) + 1)[runs], kind="stable")]


def read_cv(
    cv: Any,
    X: Any,
    y: Any,
    groups: Any,
    labels: Indices | None,
    random_state: Any,
    copies: Indices | None = None,
) -> list[Fold]:
    """Split the rows by scikit-learn's splitters, so that `cv` means what it does in its searches.

    `labels` numbers the rows' classes, and `copies` the distinct rows, if given.
    """
    n_rows = len(y)
    if groups is not None and np.shape(groups)[:1] != (n_rows,):
        raise ValueError(
            f"groups must have one label for each of the {n_rows} rows; got {np.shape(groups)}."
        )
    if isinstance(cv, numbers.Number):
        check_number("cv", cv, 2, closed="left", integer=True, advice="Or give a splitter.")
    if copies is not None and len(firsts := first_of_each(copies)) < n_rows:
        classes = None if labels is None else labels[firsts]
        if (len(firsts) / 2 if classes is None else np.bincount(classes).max()) >= (cv or 2):
            folds = read_cv(cv, firsts[:, None], np.asarray(y)[firsts], None, classes, random_state)
            return [Fold(*(np.flatnonzero(np.isin(copies, part)) for part in own)) for own in folds]
    if cv is None:
        cv = _default_cv(n_rows, labels, groups, random_state)
    if isinstance(cv, numbers.Number) and groups is not None:
        cv = (GroupKFold if labels is None else StratifiedGroupKFold)(cv)
    splitter, rows = check_cv(cv, y, classifier=labels is not None), np.arange(n_rows)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # Folds may lack one.
        splits = list(splitter.split(X, y, groups))
    try:
        return [Fold(*(rows[np.asarray(p) if len(p) else []] for p in split)) for split in splits]
    except (IndexError, TypeError) as error:
        raise ValueError(
            f"cv must give pairs of training and validation row numbers below {n_rows}: {error}"
        ) from None


def _default_cv(n_rows: int, labels: Indices | None, groups: Any, random_state: Any) -> Any:
    """Return five folds, or fewer for few rows. Data often come sorted, so rows are shuffled."""
    most = n_rows // 2 if labels is None else int(np.unique(labels, return_counts=True)[1].max())
    if most < 2:
        raise ValueError(f"With n_samples={n_rows}, there are too few rows to cross-validate.")
    if groups is not None:
        return max(min(N_FOLDS, most, len(np.unique(groups))), 2)
    splitter = KFold if labels is None else StratifiedKFold
    seed = 0 if random_state is None else random_state
    return splitter(min(N_FOLDS, most), shuffle=True, random_state=seed)


def sample_folds(numbers: Indices) -> Iterator[Indices]:
    """Yield the rows of a few fixed folds, until there are enough to score a model on.

    Rows with one number stay together, and adjoin.
    """
    count = int(numbers.max()) + 1
    places = np.random.default_rng(0).permutation(count)[numbers]
    size = min(math.ceil(count / N_SAMPLED_FOLDS), ENOUGH_ROWS)
    for first in range(0, min(count, ENOUGH_ROWS), size):
        rows = np.flatnonzero((first <= places) & (places < first + size))
        yield rows[np.argsort(numbers[rows], kind="stable")]
