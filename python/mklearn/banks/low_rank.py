"""Storing kernels as pivoted-Cholesky factors."""

from collections.abc import Mapping

import numpy as np

from mklcore.factored import FactoredKernels
from mklcore.pivoted_cholesky import pivoted_cholesky
from mklearn._typing import Floats
from mklearn.banks.bank import Block
from mklearn.kernels._basis import BasisProduct, stacked_features
from mklearn.kernels._columns import take_columns
from mklearn.kernels._formulas import ProfileKernel
from mklearn.kernels._sum import cosine_factors

# The share of the diagonal that a factor may leave out: little above the rounding in its own sums.
RESIDUAL = 2e-14


def rank_limit(n_rows: int) -> int:
    """Return the rank above which a factor costs more to build and use than a dense matrix."""
    return min(n_rows, max(n_rows // 3, 48), 300)


def factor_kernel(
    kernel: ProfileKernel, features: Floats, diagonal: Floats, cosine: bool, out: Floats
) -> tuple[int, float] | None:
    """Write a factor into `out`, and return its rank and residual; None if `out` is too short.

    `features` holds the kernel's columns, one to a row.
    """
    rank, residual = pivoted_cholesky(
        features, np.array(kernel._profile()), diagonal, RESIDUAL, out
    )
    if not residual <= RESIDUAL:
        return None
    if cosine:
        out[:rank] *= cosine_factors(diagonal)
    return rank, residual


def factor_kernels(
    kernels: Mapping[int, ProfileKernel], X: Floats, diagonals: Floats, cosine: bool, room: float
) -> tuple[Block, int]:
    """Return a block of those of `kernels` whose rank proves to be low, and its size.

    Beyond `room` bytes the factors are only counted, so that the caller can say what is needed.
    """
    n_rows, n_bytes = len(X), 0
    max_rank = rank_limit(n_rows)
    factors = np.empty((0, n_rows))
    factored, residuals, starts = [], [], [0]
    columns, features = None, X
    for j, kernel in kernels.items():
        if kernel.columns != columns:
            columns = kernel.columns
            features = np.ascontiguousarray(take_columns(X, columns).T)
        start = starts[-1]
        if len(factors) < start + max_rank:
            # Growing in place avoids holding two copies. No view of `factors` is alive here.
            factors.resize((start + start // 8 + max_rank, n_rows), refcheck=False)
        found = factor_kernel(kernel, features, diagonals[j], cosine, factors[start:][:max_rank])
        if found:
            rank, residual = found
            n_bytes += 8 * rank * n_rows
            factored.append(j)
            residuals.append(residual)
            starts.append(start + rank if n_bytes <= room else start)
    factors.resize((starts[-1], n_rows), refcheck=False)
    store = FactoredKernels(factors, np.array(starts, dtype=np.intp))
    return Block(store, np.array(factored, dtype=np.intp), np.array(residuals)), n_bytes


def store_products(
    kernels: Mapping[int, BasisProduct], X: Floats, diagonals: Floats, cosine: bool
) -> Block:
    """Return a block of kernels that are their own factor, and fill in their `diagonals`."""
    members, features = np.array(list(kernels), np.intp), stacked_features([*kernels.values()], X)
    diagonals[members] = features**2
    if cosine:
        features *= cosine_factors(features**2)
    store = FactoredKernels(features, np.arange(len(members) + 1))
    return Block(store, members, np.zeros(len(members)))
