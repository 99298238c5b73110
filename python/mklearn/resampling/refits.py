"""Fitting again with some rows left out, on kernels that were built once for all the rows.

A row that is left out keeps a negligible weight, so that the task has the shape of the bank. Its
coefficient is then set to exactly 0.
"""

import math
from collections.abc import Iterator

import numpy as np

from mklcore.linalg import invert_triangular
from mklcore.rows import RowCache
from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Indices, spans
from mklearn.tasks.base import Fit, Task

LEFT_OUT = 1e-30  # the factor on the weight of a row that is left out; negligible under any cost
ACCURACY = 1e-2  # of each solve
BATCH_ENTRIES = 2**20  # values of single kernels' functions held at a time
N_COPIES = 8  # of a batch, on its way out of the stores and into the sums


def weight_factors(n_rows: int, left_out: Indices) -> Floats:
    """Return the factor on each row's weight that leaves some rows out."""
    factors = np.ones(n_rows)
    factors[left_out] = LEFT_OUT
    return factors


def solve_roughly(task: Task, kernel: RowCache, start: Floats | None = None) -> Fit:
    """Fit one fixed kernel, as accurately as a score needs. `start` may be infeasible."""
    start = task.start() if start is None else task.make_feasible(start)
    return task.solve(kernel, start, 0.0, ACCURACY, math.inf)


def without_rows(coef: Floats, rows: Indices) -> Floats:
    """Return the coefficients with those of the rows left out at exactly 0.

    They are negligible, but follow those rows' targets. Under a narrow kernel they would be all
    that the function has there, and a test that ignores its scale would see a perfect prediction.
    """
    coef = coef.copy()
    coef[:, rows] = 0.0
    return coef


def terms_of(
    bank: Bank, weights: Floats, coef: Floats, rows: Indices, order: Indices
) -> Iterator[tuple[Indices, Floats]]:
    """Yield the kept kernels' terms η_j K_j β on `rows`, a batch of kernels at a time.

    Each batch has positions among the kept kernels, taken from `order`, and an array of shape
    (n_positions, n_outputs, n_rows).
    """
    outputs, places = np.indices((len(coef), len(rows))).reshape(2, -1)
    kept = np.flatnonzero(weights)
    n_entries = int(min(BATCH_ENTRIES, bank.budget.left / (8 * N_COPIES)))
    for batch in spans(len(kept), max(n_entries // len(places), 1)):
        kernels = kept[order[batch]]
        terms = bank.apply(coef, kernels, outputs, rows[places]) * weights[kernels, None]
        yield order[batch], terms.reshape(len(kernels), len(coef), len(rows))


def left_out_errors(factor: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients, and each row's error when it is left out, with a free intercept.

    With H the inverse of K + ridge on the vectors that sum to 0, they are H y, and H y / diag(H).
    """
    root = invert_triangular(factor)
    normal = root.sum(axis=0)
    root -= np.outer(root @ normal, normal / (normal @ normal))
    coef = np.ascontiguousarray(y @ root @ root.T)
    return coef, coef / np.einsum("ik,ik->i", root, root)
