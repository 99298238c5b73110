"""Choosing a store for each kernel."""

from collections.abc import Sequence

import numpy as np

from mklearn._typing import Floats
from mklearn.banks.bank import Bank
from mklearn.banks.dense import dense_bytes, store_kernels
from mklearn.banks.low_rank import factor_kernels, rank_limit, store_products
from mklearn.banks.memory import Budget
from mklearn.banks.normalization import measure_scales
from mklearn.kernels import BasisProduct, Kernel
from mklearn.kernels._binding import group_by_matrix
from mklearn.kernels._columns import take_columns
from mklearn.kernels._formulas import ProfileKernel
from mklearn.kernels._sum import cosine_factors

LEAST_CACHED_ROWS = 2


def build_bank(
    kernels: Sequence[Kernel],
    X: Floats,
    row_weights: Floats,
    normalize: str | None,
    memory_limit: float | None,
    workspace: int = 0,
) -> Bank:
    """Return the bank of bound `kernels` on X: factors where the rank is low, else matrices.

    `workspace` bytes of the limit are left for the task.
    """
    n_rows, cosine = len(X), normalize == "cosine"
    everything = range(len(kernels))
    formulas = {j: kernel for j, kernel in enumerate(kernels) if isinstance(kernel, ProfileKernel)}
    candidates = {
        j: kernel
        for j, kernel in formulas.items()
        if kernel._may_have_low_rank(len(kernel.columns), rank_limit(n_rows))
    }
    budget = Budget(memory_limit)
    fixed_bytes = workspace + 8 * n_rows * (len(kernels) + LEAST_CACHED_ROWS)
    products = {j: kernel for j, kernel in enumerate(kernels) if isinstance(kernel, BasisProduct)}
    fixed_bytes += 8 * n_rows * len(products)
    others = (j for j in everything if j not in candidates and j not in products)
    surely_dense = group_by_matrix(kernels, others)
    budget.require(fixed_bytes + dense_bytes(kernels, surely_dense, n_rows))
    budget.take(fixed_bytes)

    diagonals = np.zeros((len(kernels), n_rows))
    for group in group_by_matrix(kernels, formulas):
        features = take_columns(X, kernels[group[0]].columns)
        for j in group:
            diagonals[j] = kernels[j]._diagonal(features)
    finite = np.isfinite(diagonals).all(axis=1)  # No entry exceeds the largest on the diagonal.
    if not finite.all():
        raise kernels[int(finite.argmin())]._not_finite()

    block, factor_bytes = factor_kernels(candidates, X, diagonals, cosine, budget.left)
    blocks = [block, store_products(products, X, diagonals, cosine)] if products else [block]
    factored = np.concatenate([block.kernels for block in blocks])
    indefinite: list[int] = []
    groups = group_by_matrix(kernels, np.setdiff1d(everything, factored).tolist())
    budget.take(factor_bytes + dense_bytes(kernels, groups, n_rows))
    if groups:
        block, indefinite = store_kernels(kernels, groups, X, diagonals, cosine)
        blocks.append(block)

    if cosine:
        diagonals[:] = cosine_factors(diagonals) > 0
    roots = np.sqrt(np.maximum(diagonals, 0.0, out=diagonals), out=diagonals)
    cached_rows = LEAST_CACHED_ROWS + budget.take_cache(8 * n_rows, n_rows)
    bank = Bank(blocks, roots, cached_rows, budget)
    bank.scales = measure_scales(bank, normalize, row_weights)
    bank.indefinite = indefinite
    return bank
