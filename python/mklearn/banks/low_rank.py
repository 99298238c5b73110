"""Storing kernels as pivoted-Cholesky factors."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklcore.deadline import check_deadline
from mklcore.factored import FactoredKernels
from mklcore.pivoted_cholesky import pivoted_cholesky
from mklcore.threads import call_each
from mklearn.banks.stores import Block, Diagonals, row_factors
from mklearn.common.arrays import Floats
from mklearn.common.memory import Budget
from mklearn.inputs.table import Rows, dense_numbers, is_sparse, objects_of, packed_of, take_columns
from mklearn.kernels.evaluation import Features, features_of, geometry_key, geometry_of
from mklearn.kernels.formulas import EuclideanKernel
from mklearn.kernels.normalization import Normalization

# The share of the diagonal that a factor may leave out: little above the rounding in its own sums.
RESIDUAL = 2e-14
SLAB_BYTES = 2**28  # reserved for one batch of factors. What they do not fill is never touched.
MOST_DENSE_COLUMNS = 16  # of a sparse matrix, copied while one kernel is factored
N_WAVES = 16  # Batches are small enough for this many to fit in the room.


def rank_limit(n_rows: int) -> int:
    """Return the rank above which a factor costs more to build and use than tiles."""
    return min(n_rows, max(n_rows // 3, 48), 300)


def low_rank_candidates(kernels: Sequence[Any], formulas: list[int], X: Rows) -> list[int]:
    """Return the formulas that are smooth in few columns, or whose columns take few values."""
    max_rank = rank_limit(len(X))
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


class Factoring(NamedTuple):
    """Bound kernels on the rows X, some of which are to be factored."""

    kernels: Sequence[Any]
    X: Rows
    diagonals: Diagonals
    normalization: Normalization

    def store(self, chosen: list[int], budget: Budget, share: float, grade: Grade = FINE) -> Block:
        """Factor the `chosen` kernels within `share` of the budget, and return them as a block.

        A kernel is left out if its rank is too high, or if the memory has run out.
        """
        row_bytes, room = 8 * len(self.X), share * budget.left
        most = max(int(grade.rank_share * rank_limit(len(self.X))), 1)
        reserve = min(SLAB_BYTES, room / N_WAVES)
        size = max(min(int(reserve / (most * row_bytes)), max(len(chosen) // N_WAVES, 64)), 1)
        batches = [chosen[start : start + size] for start in range(0, len(chosen), size)]
        slabs: list[Slab] = []
        while batches and room >= 2 * row_bytes * size:
            max_rank = int(min(most, room / (row_bytes * size)))
            count = int(min(len(batches), max(room / (max_rank * row_bytes * size), 1)))
            wave = call_each(partial(self.slab, max_rank=max_rank, grade=grade), batches[:count])
            n_bytes = sum(slab.factors.nbytes for slab in wave)
            budget.take(n_bytes)
            slabs, batches, room = slabs + wave, batches[count:], room - n_bytes
        ranks = np.array([rank for slab in slabs for rank in slab.ranks], dtype=np.intp)
        return Block(
            FactoredKernels(len(self.X), [slab.factors for slab in slabs], ranks),
            np.array([j for slab in slabs for j in slab.kernels], dtype=np.intp),
            np.array([residual for slab in slabs for residual in slab.residuals]),
        )

    def slab(self, chosen: list[int], max_rank: int, grade: Grade = FINE) -> Slab:
        """Factor the `chosen` kernels into one array, except those of rank above `max_rank`."""
        factors = np.empty((len(chosen) * max_rank, len(self.X)))
        slab, used = Slab(factors, [], [], []), 0
        key = source = None
        for j in chosen:
            check_deadline()
            kernel = self.kernels[j]
            if geometry_key(kernel) != key:
                key, source = geometry_key(kernel), factor_source(kernel, self.X)
            found = factor_kernel(
                kernel,
                source,
                self.diagonals.of(j),
                self.normalization,
                factors[used : used + max_rank],
                grade.tolerance,
            )
            if found:
                slab.kernels.append(j)
                slab.ranks.append(found[0])
                slab.residuals.append(found[1])
                used += found[0]
        if grade.dtype != factors.dtype:
            return slab._replace(factors=factors[:used].astype(grade.dtype))
        factors.resize((used, len(self.X)), refcheck=False)  # No view of it is alive here.
        return slab


def store_products(
    kernels: Sequence[Any],
    chosen: list[int],
    X: Rows,
    diagonals: Diagonals,
    normalization: Normalization,
) -> Block:
    """Return a block of rank-one kernels, held as their features. Fill in their `diagonals`."""
    members = np.array(chosen, dtype=np.intp)
    features = np.ascontiguousarray(features_of([kernels[j] for j in chosen], X))
    diagonals.table[diagonals.row_of[members]] = features**2
    if (factors := normalization.row_factors(features**2)) is not None:
        features *= factors
    return Block(FactoredKernels(len(X), [features], np.ones_like(members)), members, 0.0)
