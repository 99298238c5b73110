"""Inner products of wide rows, a block of columns at a time, so that no float copy is whole."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import get_blas_funcs

from mklcore.deadline import check_deadline
from mklcore.linalg import inner_products, matrix_product
from mklearn.common.arrays import Floats, spans
from mklearn.inputs.packed import BLOCK_ENTRIES
from mklearn.inputs.table import Rows, Table, column_blocks, packed_of, row_sums, stored_values

SINGLE_DIGITS = 2**24  # Single precision holds every whole number up to this.
STRIP = 512  # rows


def products_between(X: Rows, Y: Rows) -> Floats:
    """Return X Yᵀ. Small integers are multiplied in single precision, where that is exact."""
    largest = _largest(X) * _largest(Y) * X.shape[1]
    dtype = np.float32 if largest <= SINGLE_DIGITS else np.float64
    total = np.zeros((len(X), len(Y)), dtype)
    syrk, gemm = get_blas_funcs(("syrk", "gemm"), [total])
    for left, right in _paired_blocks(X, Y, dtype):
        if Y is X:
            syrk(1.0, left.T, 1.0, total.T, trans=True, overwrite_c=True)
        else:
            gemm(1.0, right.T, left.T, 1.0, total.T, trans_a=True, overwrite_c=True)
    for rows in spans(len(X) * (Y is X), STRIP):  # The lower triangle is mirrored.
        total[rows, rows] += np.tril(total[rows, rows], -1).T
        total[: rows.start, rows] = total[rows, : rows.start].T
    return total


def squared_norms(X: Rows) -> Floats:
    if packed_of(X):
        return sum(map(squared_norms, column_blocks(X)), np.zeros(len(X)))
    if isinstance(X, Table):
        with np.errstate(over="ignore"):
            return row_sums(X, stored_values(X) ** 2)
    return np.einsum("ij,ij->i", X, X)


def through_slopes(X: Rows, Y: Rows, coef: Floats) -> Floats:
    """Return X Yᵀ coefᵀ by way of each column's slope, in time linear in the rows."""
    total, coef = np.zeros((len(X), len(coef))), np.ascontiguousarray(coef)
    for left, right in _paired_blocks(X, Y, np.float64):
        total += inner_products(left, matrix_product(coef, right))
    return total


def _paired_blocks(X: Rows, Y: Rows, dtype: type) -> Iterator[tuple[Floats, Floats]]:
    width = max(BLOCK_ENTRIES // max(len(X), len(Y)), 64)
    rights = column_blocks(Y, width, dtype)
    for left in column_blocks(X, width, dtype):
        check_deadline()
        yield left, left if Y is X else next(rights)


def _largest(X: Rows) -> float:
    """Return the largest size of an entry if all are packed integers, and else infinity."""
    if not (packed := packed_of(X)) or len(packed.places):
        return np.inf
    return max(-int(packed.codes.min(initial=0)), int(packed.codes.max(initial=1)))
