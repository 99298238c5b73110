"""Storing kernels as pivoted-Cholesky factors."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklcore.deadline import check_deadline
from mklcore.factored import FactoredKernels
from mklcore.pivoted_cholesky import pivoted_cholesky
from mklcore.threads import call_each
from mklearn.banks.stores import Block, Grams, row_factors
from mklearn.common.arrays import Floats
from mklearn.common.memory import Budget
from mklearn.inputs.table import Rows, dense_numbers, is_sparse, objects_of, packed_of, take_columns
from mklearn.kernels.evaluation import Features, features_of, geometry_key, geometry_of
from mklearn.kernels.formulas import EuclideanKernel
from mklearn.kernels.normalization import Normalization

# The share of the diagonal that a factor may leave out: little above the rounding in its own sums.
RESIDUAL = 2e-14
FACTOR_SHARE = 0.8  # of the memory that is left
SLAB_BYTES = 2**28  # reserved for one batch of factors. What they do not fill is never touched.
MOST_DENSE_COLUMNS = 16  # of a sparse matrix, copied while one kernel is factored
N_WAVES = 16  # Batches are small enough for this many to fit in the room.


def rank_limit(n_rows: int) -> int:
    """Return the rank above which a factor costs more to build and use than tiles."""
    return min(n_rows, max(n_rows // 3, 48), 300)


def low_rank_candidates(grams: Grams, formulas: list[int]) -> list[int]:
    """Return the formulas that are smooth in few columns, or whose columns take few values."""
    kernels, X, max_rank = grams.kernels, grams.X, rank_limit(len(grams.X))
    sample = X[np.linspace(0, len(X) - 1, min(len(X), 2 * max_rank)).astype(np.intp)]

    @cache
    def has_few_values(columns: tuple[int, ...]) -> bool:
        if len(columns) > 1 and not has_few_values(columns[:1]):
            return False
        features = take_columns(sample, columns)
        if objects_of(features) or _is_too_wide(features):
            return False
        return 4 * len({row.tobytes() for row in dense_numbers(features)}) <= len(sample)

    return [
        j
        for j in formulas
        if kernels[j].profiled.may_have_low_rank(len(kernels[j].columns), max_rank)
        or has_few_values(kernels[j].columns)
    ]


def _is_too_wide(X: Rows) -> bool:
    return bool(packed_of(X)) or (is_sparse(X) and X.shape[1] > MOST_DENSE_COLUMNS)


def factor_source(kernel: Any, X: Rows) -> Any:
    """Return what `factor_kernel` reads: the kernel's columns, one to a row, or its geometry."""
    is_euclidean = isinstance(kernel.profiled.formula_kernel, EuclideanKernel)
    if is_euclidean and not (is_sparse(X) and len(kernel.columns) > MOST_DENSE_COLUMNS):
        features = Features.of(kernel, X)
        if not features.are_absent:
            return np.ascontiguousarray(dense_numbers(features.values).T)
    return geometry_of(kernel, X)


def factor_kernel(
    kernel: Any,
    source: Any,
    diagonal: Floats,
    normalization: Normalization,
    out: Floats,
    tolerance: float | None = None,
) -> tuple[int, float] | None:
    """Write a factor into `out`, and return its rank and residual; None if `out` is too short."""
    tolerance = tolerance or RESIDUAL
    rank, residual = pivoted_cholesky(
        source, np.array(kernel.profiled.profile()), diagonal, tolerance, out
    )
    if not residual <= tolerance:
        return None
    if (factors := row_factors(kernel, diagonal, normalization)) is not None:
        out[:rank] *= factors
    return rank, residual


class Slab(NamedTuple):
    """The factors of several kernels, stacked in one array with a column for each training row."""

    factors: NDArray[Any]
    kernels: list[int]
    ranks: list[int]
    residuals: list[float]


class Grade(NamedTuple):
    """The accuracy of a set of factors: their residual, their precision and their largest rank."""

    tolerance: float | None = None  # None is RESIDUAL
    dtype: Any = np.float64
    rank_share: float = 1.0  # of `rank_limit`


FINE = Grade()


def store_factors(grams: Grams, chosen: list[int], budget: Budget, grade: Grade = FINE) -> Block:
    """Factor the `chosen` kernels within FACTOR_SHARE of the budget, and return them as a block.

    A kernel is left out if its rank is too high, or if the memory has run out.
    """
    row_bytes, room = 8 * len(grams.X), FACTOR_SHARE * budget.left
    most = max(int(grade.rank_share * rank_limit(len(grams.X))), 1)
    reserve = min(SLAB_BYTES, room / N_WAVES)
    size = max(min(int(reserve / (most * row_bytes)), max(len(chosen) // N_WAVES, 64)), 1)
    batches = [chosen[start : start + size] for start in range(0, len(chosen), size)]
    slabs: list[Slab] = []
    while batches and room >= 2 * row_bytes * size:
        max_rank = int(min(most, room / (row_bytes * size)))
        count = int(min(len(batches), max(room / (max_rank * row_bytes * size), 1)))
        wave = call_each(partial(factor_slab, grams, grade, max_rank), batches[:count])
        n_bytes = sum(slab.factors.nbytes for slab in wave)
        budget.take(n_bytes)
        slabs, batches, room = slabs + wave, batches[count:], room - n_bytes
    ranks = np.array([rank for slab in slabs for rank in slab.ranks], dtype=np.intp)
    return Block(
        FactoredKernels(len(grams.X), [slab.factors for slab in slabs], ranks),
        np.array([j for slab in slabs for j in slab.kernels], dtype=np.intp),
        np.array([residual for slab in slabs for residual in slab.residuals]),
    )


def factor_slab(grams: Grams, grade: Grade, max_rank: int, chosen: list[int]) -> Slab:
    """Factor the `chosen` kernels into one array, except those of rank above `max_rank`."""
    factors = np.empty((len(chosen) * max_rank, len(grams.X)))
    slab, used = Slab(factors, [], [], []), 0
    key = source = None
    for j in chosen:
        check_deadline()
        kernel = grams.kernels[j]
        if geometry_key(kernel) != key:
            key, source = geometry_key(kernel), factor_source(kernel, grams.X)
        diagonal, out = grams.diagonals.of(j), factors[used : used + max_rank]
        found = factor_kernel(kernel, source, diagonal, grams.normalization, out, grade.tolerance)
        if found:
            slab.kernels.append(j)
            slab.ranks.append(found[0])
            slab.residuals.append(found[1])
            used += found[0]
    if grade.dtype != factors.dtype:
        return slab._replace(factors=factors[:used].astype(grade.dtype))
    factors.resize((used, len(grams.X)), refcheck=False)  # No view of it is alive here.
    return slab


def store_products(grams: Grams, chosen: list[int]) -> Block:
    """Return a block of rank-one kernels, held as their features."""
    members, (table, row_of) = np.array(chosen, dtype=np.intp), grams.diagonals
    features = np.ascontiguousarray(features_of([grams.kernels[j] for j in chosen], grams.X))
    table[row_of[members]] = features**2
    if (factors := grams.normalization.row_factors(features**2)) is not None:
        features *= factors
    return Block(FactoredKernels(len(grams.X), [features], np.ones_like(members)), members, 0.0)
