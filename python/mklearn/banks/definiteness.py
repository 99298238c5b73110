"""Checking that a user's matrix is a kernel: finite, symmetric and positive semidefinite."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigvalsh
from scipy.linalg.blas import dgemv, dnrm2
from scipy.linalg.lapack import spotrf

from mklcore.deadline import check_deadline
from mklcore.geometry import Stored
from mklcore.linalg import cholesky, symmetric_product
from mklcore.symmetry import scan_matrix
from mklcore.tiles import whole_matrix
from mklearn.banks.stores import Shelf
from mklearn.common.arrays import N_TEMPORARIES, Floats, Indices
from mklearn.kernels import Kernel

# Shares of the largest entry. The first is the rounding of a text file with four decimals.
ASYMMETRY_ALLOWED = 2e-4
ASYMMETRY_IGNORED = 1e-14
# Entries are trusted to this share of the largest: six digits, or sums in single precision.
ENTRY_ROUNDING = 2e-6
# Factoring every matrix whole would cost more than the fit. Larger ones have so many rows
# factored, and then `least_eigenvalue` looks at the whole.
LEAST_FACTORED_ROWS, FACTORED_ROWS = 200, 600

# Each Lanczos step reads a whole matrix. Few and small ones get more steps.
LEAST_STEPS, MOST_STEPS, ENTRIES_TO_READ = 8, 40, 4e8


class Findings(NamedTuple):
    """What `inspect_kernel` learned of a matrix that it did not refuse."""

    needs_symmetrizing: bool
    indefinite: bool
    diagonal: Floats
    entry_error: float  # the size of rounding error that its entries may have
    is_complete: bool  # whether all the rows were tested
    later: "Callable[[], Findings] | None" = None  # makes the tests that were put off


def inspect_kernel(
    kernel: Kernel,
    matrix: NDArray[Any],
    index: Indices,
    room: float,
    release: Callable[[], None] | None = None,
    defers: bool = False,
    n_steps: int = 0,
) -> Findings:
    """Check the rows and columns `index` of a kernel's matrix, and raise at a plain fault.

    With `defers`, a large matrix gets only the one pass that finds those. If BLAS can read a large
    one, it gets `n_steps` of the Lanczos method here. It is still in the CPU's cache and only one
    triangle is read, so that is three times as fast as `find_indefinite`.
    """
    label = kernel.label()
    largest, asymmetry, excess, diagonal = scan_matrix(Stored(matrix, index, False, release))
    sample = index[spread_sample(len(index), room)]
    if not asymmetry <= ASYMMETRY_ALLOWED * largest:  # NaN too
        _refuse_one_triangle(label, matrix[np.ix_(*[np.unique(sample)] * 2)])
        if np.isnan(largest):
            raise kernel.not_finite_error()
        raise ValueError(
            f"{label} is not symmetric: K[i, j] and K[j, i] differ by up to {asymmetry:.3g}. Its "
            "rows and columns must be the same objects in the same order, and a stack must have "
            "the layout (n, n, D). If they are, use (K + K.T) / 2."
        )
    symmetrize = asymmetry > ASYMMETRY_IGNORED * largest
    if largest == 0:
        return Findings(symmetrize, False, diagonal, 0.0, True)

    def block() -> Floats:
        return whole_matrix(Stored(matrix, sample, False, release), not symmetrize)

    small = ASYMMETRY_ALLOWED * largest
    if np.abs(diagonal).max() <= small and -block().min() <= small:
        raise ValueError(
            f"{label} holds distances and not similarities: its diagonal is 0, and other entries "
            f"are up to {largest:.3g}. Convert distances D to a kernel, for example by "
            "numpy.exp(-(D / numpy.median(D)) ** 2). If they are similarities, fill in the "
            "diagonal."
        )
    some = np.asarray(matrix[np.ix_(sample[:: len(sample) // 8 + 1], sample)], np.float64)
    error, is_whole = _entry_error(some, diagonal), len(sample) == len(index)

    def factored() -> Findings:
        indefinite = excess > small or not _is_semidefinite(block(), symmetrize, error)
        plain = matrix.T if matrix.flags.f_contiguous else matrix
        is_plain = plain.dtype == np.float64 and plain.flags.c_contiguous and not symmetrize
        is_plain = is_plain and np.array_equal(index, np.arange(len(plain)))
        if indefinite or is_whole or not (n_steps and is_plain):
            return Findings(symmetrize, indefinite, diagonal, error, is_whole)
        least = least_eigenvalue(partial(symmetric_product, plain), len(index), n_steps)
        allowance = eigenvalue_error(error, len(index))
        return Findings(symmetrize, least < -allowance, diagonal, error, True)

    if defers and not is_whole and excess <= small:
        return Findings(symmetrize, False, diagonal, error, False, factored)
    return factored()


def is_supplied(kernel: Kernel) -> bool:
    """Say whether any part of a kernel is the user's own, so that no formula vouches for it."""
    return any(leaf.is_supplied for leaf in kernel.leaves())


def spread_sample(n_rows: int, room: float) -> Indices:
    """Return the rows of a kernel that are factored, to test that it is semidefinite."""
    affordable = max(math.sqrt(max(room, 0) / (8 * N_TEMPORARIES)), LEAST_FACTORED_ROWS)
    return np.linspace(0, n_rows - 1, int(min(n_rows, FACTORED_ROWS, affordable))).astype(np.intp)


def eigenvalue_error(entry_error: Any, n_rows: int) -> Any:
    """Return e sqrt(n), about how far independent errors e in the entries move an eigenvalue."""
    return entry_error * math.sqrt(n_rows)


def least_eigenvalue(times: Callable[[Floats], Floats], n_rows: int, n_steps: int) -> float:
    """Return an upper bound on a symmetric matrix's least eigenvalue, by the Lanczos method.

    `times` multiplies the matrix by a vector. The result is v @ K @ v for a unit vector v, so a
    negative one proves that the matrix is indefinite.
    """
    basis, projected = np.empty((n_steps, n_rows)), np.zeros((n_steps, n_steps))
    vector, size = np.random.RandomState(0).standard_normal(n_rows), 0
    while size < n_steps:
        length = dnrm2(vector)
        for _ in range(2 if size else 0):  # Once is not enough to keep the basis orthogonal.
            known = basis[:size].T
            vector = dgemv(-1.0, known, dgemv(1.0, known, vector, trans=1), 1.0, vector)
        if not (left := dnrm2(vector)) > 1e-10 * length:
            break
        basis[size] = vector / left
        vector = times(basis[size])
        projected[size, : size + 1] = dgemv(1.0, basis[: size + 1].T, vector, trans=1)
        size += 1
    return float(eigvalsh(np.nan_to_num(projected[:size, :size]), lower=True)[0])


def _refuse_one_triangle(label: str, block: NDArray[Any]) -> None:
    is_blank = ~(np.abs(block) > 0)
    lower, upper = (side[np.tril_indices(len(block), -1)].all() for side in (is_blank, is_blank.T))
    if lower != upper and len(block) > 2:
        raise ValueError(
            f"{label} is not symmetric: it is half filled, with nothing in its "
            f"{'lower' if lower else 'upper'} triangle. Set any NaN there to 0, and mirror the "
            "other: K + K.T - numpy.diag(K.diagonal())."
        )


def _is_semidefinite(block: Floats, symmetrize: bool, entry_error: float) -> bool:
    """Test by Cholesky factorisation, allowing for `entry_error`. It may overwrite `block`."""
    allowance = eigenvalue_error(entry_error, len(block))
    if symmetrize:
        block = (block + block.T) / 2
    # Single precision is twice as fast, and half the allowance is still far above its errors.
    quick = np.multiply(block, 1 / max(allowance, 1e-300), out=np.empty(block.shape, np.float32))
    quick.flat[:: len(block) + 1] += 0.5
    if spotrf(quick.T, lower=True, clean=False, overwrite_a=True)[1] == 0:
        return True
    block.flat[:: len(block) + 1] += allowance + 1e-300
    return cholesky(block)


def _entry_error(entries: Floats, diagonal: Floats) -> float:
    """Return the size of the entries' errors, which is larger if they were cut to few decimals."""
    largest = max(np.abs(entries).max(), np.abs(diagonal).max())
    for decimals in (4, 5):
        if largest < 1e3 and np.array_equal(entries, entries.round(decimals)):
            return max(min(10.0**-decimals, ASYMMETRY_ALLOWED * largest), ENTRY_ROUNDING * largest)
    return ENTRY_ROUNDING * largest


def count_steps(n_kernels: int, n_rows: int, room: float) -> int:
    """Return the number of Lanczos steps for each kernel, given `room` bytes for their vectors."""
    affordable = min(ENTRIES_TO_READ / max(n_kernels * n_rows**2, 1), room / (8 * n_rows))
    return int(np.clip(affordable, LEAST_STEPS, MOST_STEPS))


def find_indefinite(
    shelf: Shelf, allowances: Mapping[int, float], n_rows: int, room: float
) -> list[int]:
    """Return each kernel j in `allowances` that shows an eigenvalue below -allowances[j]."""
    n_steps = count_steps(len(allowances), n_rows, room)
    outputs, rows = np.zeros(n_rows, dtype=np.intp), np.arange(n_rows)

    def is_indefinite(j: int) -> bool:
        def times(vector: Floats) -> Floats:
            check_deadline()
            return shelf.apply(vector[None], np.array([j]), outputs, rows)[0]

        return least_eigenvalue(times, n_rows, n_steps) < -allowances[j]

    return list(filter(is_indefinite, allowances))
