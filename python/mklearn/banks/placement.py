"""Choosing a store for each kernel."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mklcore.threads import call_each
from mklearn.banks.called import store_calls
from mklearn.banks.definiteness import Findings, eigenvalue_error, find_indefinite
from mklearn.banks.low_rank import RESIDUAL, Factoring, low_rank_candidates, store_products
from mklearn.banks.sketches import Sketched, is_worth_sketching, sketch_kernels
from mklearn.banks.stores import Block, Diagonals, OnDemand, Shelf
from mklearn.banks.tiled import KeptGeometries, Tiling
from mklearn.common.arrays import Floats, Indices
from mklearn.common.memory import Budget
from mklearn.inputs.table import Rows
from mklearn.kernels import Kernel
from mklearn.kernels.base import Storage
from mklearn.kernels.evaluation import each_diagonal
from mklearn.kernels.normalization import Normalization

N_VECTORS = 16  # of one number for each row, in the solver and the smallest row cache

# The stores are served in this order, and each may take this share of what is then left.
CALLED_SHARE, FACTOR_SHARE, DEMAND_SHARE, GEOMETRY_SHARE = 0.9, 0.8, 0.7, 0.6


class StoredKernels(NamedTuple):
    """The kernels' stores, the square roots of their diagonals, and their tests of definiteness."""

    shelf: Shelf
    roots: Diagonals
    indefinite: list[int]
    # How far below 0 rounding could put each kernel's eigenvalues; inf if a formula vouches for it.
    allowances: Floats
    # Tests some kernels that have not been yet, and returns those that are indefinite.
    test: Callable[[Iterable[int]], list[int]] = lambda chosen: []


def least_bytes(kernels: Sequence[Kernel], n_rows: int) -> int:
    """Return the memory that a fit needs even if every kernel is computed as it goes."""
    n_products = sum(kernel.storage is Storage.FEATURE for kernel in kernels)
    n_diagonals = int(Diagonals.rows_for(kernels).max(initial=0))
    return 8 * n_rows * (N_VECTORS + n_diagonals + n_products) + 8 * N_VECTORS * len(kernels)


def store_kernels(
    kernels: Sequence[Kernel],
    X: Rows,
    normalization: Normalization,
    budget: Budget,
    is_first: bool = True,
    is_reread: bool = False,
    kept: KeptGeometries | None = None,
    defers_tests: bool = False,
) -> StoredKernels:
    """Store as much of bound `kernels` as pays and fits. The caller has taken `least_bytes`.

    `is_first=False` is for copies of kernels that another store has already checked: they are
    neither sketched nor tested for negative eigenvalues on all the rows. `is_reread` says that many
    searches will each read every entry. `kept` passes stored distance matrices from one bank to the
    next. With `defers_tests`, large ready matrices are tested for definiteness only on request.
    """
    diagonals = Diagonals.of_ones(kernels, len(X))
    groups = _by_storage(kernels)
    formulas, products = groups[Storage.FORMULA], groups[Storage.FEATURE]
    _fill_in_formulas(kernels, [j for j in formulas if diagonals.row_of[j]], X, diagonals)
    tiling = Tiling(kernels, X, diagonals, is_first and not normalization.has_row_factors)
    tiling.add_given(groups[Storage.MATRIX], budget, defers_tests)
    uncached = tiling.add_called(groups[Storage.CALL], budget, CALLED_SHARE)
    blocks, findings = [], tiling.findings
    if uncached:
        block, found = store_calls(kernels, uncached, X, diagonals, normalization, budget)
        blocks, findings = [block], findings | found
    if products:
        blocks.append(store_products(kernels, products, X, diagonals, normalization))

    factoring = Factoring(kernels, X, diagonals, normalization)
    candidates = low_rank_candidates(kernels, formulas, X)
    if is_first and is_worth_sketching(factoring, candidates, FACTOR_SHARE * budget.left):
        sketches = sketch_kernels(factoring, candidates, budget, FACTOR_SHARE)
        members = [kernels[j] for j in sketches.kernels.tolist()]
        exact = on_demand(members, X, normalization, budget)
        blocks.append(Block(Sketched(sketches, exact, diagonals), sketches.kernels, RESIDUAL))
        candidates = np.setdiff1d(candidates, sketches.kernels).tolist()
    blocks.append(factoring.store(candidates, budget, FACTOR_SHARE))

    factored = np.concatenate([block.kernels for block in blocks])
    others = np.setdiff1d(formulas, factored).tolist()
    tiling.add_formulas(others, budget, GEOMETRY_SHARE, is_reread, {} if kept is None else kept)
    blocks.append(tiling.block(normalization, budget))
    shelf, allowances = Shelf(blocks, len(kernels)), _allowances(kernels, findings, normalization)
    diagonals.turn_into_roots(normalization)

    def test(chosen: Iterable[int]) -> list[int]:
        waiting = {j: findings.pop(j) for j in chosen if j in findings}
        done = call_each(lambda own: own.later() if own.later else own, waiting.values())
        found = dict(zip(waiting, done, strict=True))
        unproven = [j for j, own in found.items() if not (own.indefinite or own.is_complete)]
        to_test = {j: allowances[j] for j in unproven if is_first and allowances[j] < np.inf}
        indefinite = find_indefinite(shelf, to_test, len(X), budget.left)
        return sorted(indefinite + [j for j, own in found.items() if own.indefinite])

    indefinite = test([j for j, found in findings.items() if not found.later])
    return StoredKernels(shelf, diagonals, indefinite, allowances, test)


def on_demand(
    kernels: Sequence[Kernel], X: Rows, normalization: Normalization, budget: Budget
) -> OnDemand:
    """Return a store that builds exact copies of `kernels` when they are first used."""
    room = budget.take_share(DEMAND_SHARE)
    return OnDemand(partial(_store_some, kernels, X, normalization), len(kernels), room)


def _store_some(
    kernels: Sequence[Kernel],
    X: Rows,
    normalization: Normalization,
    chosen: Indices,
    budget: Budget,
) -> Shelf:
    return store_kernels(
        [kernels[j] for j in chosen.tolist()], X, normalization, budget, is_first=False
    ).shelf


def _by_storage(kernels: Sequence[Kernel]) -> dict[Storage, list[int]]:
    groups: dict[Storage, list[int]] = {storage: [] for storage in Storage}
    for j, kernel in enumerate(kernels):
        groups[kernel.storage].append(j)
    return groups


def _fill_in_formulas(
    kernels: Sequence[Kernel], chosen: list[int], X: Rows, diagonals: Diagonals
) -> None:
    """Compute the `chosen` kernels' diagonals, and refuse a kernel that is not finite."""
    for j, diagonal in each_diagonal(kernels, chosen, X):
        diagonals.of(j)[:] = diagonal
    # No entry exceeds the largest on the diagonal.
    finite = np.isfinite(diagonals.table.max(axis=1))[diagonals.row_of]
    if not finite.all():
        raise kernels[int(finite.argmin())].not_finite_error()


def _allowances(
    kernels: Sequence[Kernel], findings: dict[int, Findings], normalization: Normalization
) -> Floats:
    """Return how far below 0 rounding could put each supplied kernel's eigenvalues; else inf."""
    allowances = np.full(len(kernels), np.inf)
    for j, found in findings.items():
        if any(leaf.is_supplied for leaf in kernels[j].leaves()):
            factors = normalization.row_factors(found.diagonal)
            magnified = 1.0 if factors is None else float(factors.max()) ** 2
            allowances[j] = eigenvalue_error(magnified * found.entry_error, len(found.diagonal))
    return allowances
