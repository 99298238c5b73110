"""Screening: which of many columns tell of y, by any curve, and on how fine a scale.

A column's rows are cut into runs of its ranks, at several scales. The test is that of the analysis
of variance: the runs' means of y vary more than those of random runs would.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc
from scipy.stats import false_discovery_control, rankdata

from mklcore.deadline import check_deadline
from mklearn.common.arrays import Floats, Indices, Mask, centred_within, spans
from mklearn.inputs.table import Rows, column_counts, dense_numbers, stored_values, take_columns

MOST_ROWS, MOST_OUTPUTS, CHUNK_CELLS = 10_000, 8, 2**20
LEAST_NONZERO = 5  # cells, for a column to be tested
MOST_PAIRED, FALSE_ALARMS = 24, 1e-4  # columns, and the chance of a fine scale in mere noise
N_ROUNDS, N_REMOVED = 3, 8  # Each round takes out the strongest effects, which may hide others.


def standard_outputs(y: Floats) -> Floats:
    """Return a few uncorrelated outputs of variance 1, from the ranks of y's, so none is wild."""
    ranks = rankdata(y, axis=1)
    _, sizes, outputs = np.linalg.svd(ranks - ranks.mean(axis=1, keepdims=True), False)
    return outputs[sizes > 1e-9 * sizes[0]][:MOST_OUTPUTS] * np.sqrt(y.shape[1])


def ranks_of(values: Floats) -> Floats:
    """Return each column's ranks between 0 and 1, as a row. A missing cell has the middle one."""
    ranks = (rankdata(np.nan_to_num(values.T, nan=np.inf), axis=1) - 0.5) / len(values)
    return np.where(np.isnan(values.T), 0.5, ranks)


def scales_for(n_rows: int, n_columns: int = 1) -> list[int]:
    """Return numbers of runs along each of some columns, until a few rows are left in a cell."""
    most = max((n_rows / 3) ** (1 / n_columns), 2)
    return np.unique(np.geomspace(2, most, int(n_columns * np.log2(most))).astype(int)).tolist()


def variance_test(runs: Indices, y: Floats) -> Floats:
    """Return a p-value for each row of `runs`, which numbers the run of each column of y."""
    size = int(runs.max(initial=0)) + 1
    cells = (runs + size * np.arange(len(runs))[:, None]).ravel()

    def sums(values: Floats | None) -> NDArray[Any]:
        return np.bincount(cells, values, size * len(runs)).reshape(-1, size)

    counts = sums(None)
    squares = sum(np.square(sums(np.tile(own, len(runs)))) for own in y) / np.maximum(counts, 1)
    freedom, n_rows = np.count_nonzero(counts, axis=1) - 1, runs.shape[1]
    shares = np.minimum(squares.sum(axis=1) / np.square(y).sum(), 1 - 1e-12)
    within = len(y) * (n_rows - 1 - freedom)
    is_tested = (freedom > 0) & (within > 0)
    return np.where(is_tested, betainc(within / 2, len(y) * freedom / 2, 1 - shares), 1.0)


def screen(X: Rows, is_category: Mask, y: Floats) -> Floats:
    """Return each column's false discovery rate. Categories are numbered from 0, or are NaN."""
    rows = np.linspace(0, len(X) - 1, min(len(X), MOST_ROWS)).astype(np.intp)
    X, y, p_values = X[rows], standard_outputs(y[:, rows]), np.ones(X.shape[1])
    n_nonzero = column_counts(X, stored_values(X) != 0)
    tested, scales = np.flatnonzero(n_nonzero >= LEAST_NONZERO), scales_for(len(X))[:5]

    def runs_of(columns: Indices) -> Iterator[Indices]:
        values = dense_numbers(take_columns(X, columns))
        ranks, codes = ranks_of(values), np.nan_to_num(values.T + 1)
        for scale in scales:
            yield np.where(is_category[columns, None], codes, ranks * scale).astype(np.intp)

    for _ in range(N_ROUNDS if len(y) and len(tested) else 0):
        found = np.ones(len(p_values))
        for chunk in spans(len(tested), CHUNK_CELLS // len(X) + 1):
            check_deadline()
            tests = [variance_test(runs, y) for runs in runs_of(tested[chunk])]
            found[tested[chunk]] = np.minimum(len(tests) * np.min(tests, axis=0), 1.0)
        p_values = np.minimum(p_values, found)
        strongest = np.argsort(found)[: min(N_REMOVED, np.sum(found < 0.01 / len(tested)))]
        if not len(strongest):
            break
        for runs in list(runs_of(strongest))[-2:][0]:
            y = np.array([centred_within(runs, own) for own in y])
    p_values[tested] = false_discovery_control(p_values[tested]) if len(tested) else 1.0
    return p_values


def find_fine_scale(values: Floats, residuals: Floats) -> dict[int, int]:
    """Return one or two columns along which residuals vary quickly, with the runs that show it."""
    ranks, y, n_rows = ranks_of(values), standard_outputs(residuals), len(values)
    pairs = np.array(np.triu_indices(min(len(ranks), MOST_PAIRED), 1))
    found = [(FALSE_ALARMS, 0, list[int]())]
    for sets in (np.arange(len(ranks))[None], pairs) if len(y) else ():
        scales = scales_for(n_rows, len(sets))[2:] if sets.size else ()
        for scale in scales:
            runs = np.ravel_multi_index(
                tuple((ranks * scale).astype(np.intp)[sets]), [scale] * len(sets)
            )
            p_values = variance_test(runs, y) * len(runs) * len(scales)
            found.append((p_values.min(), scale, sets[:, p_values.argmin()].tolist()))
    _, scale, columns = min(found)
    return dict.fromkeys(columns, scale)
