"""Choosing a store for each kernel."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mklcore.threads import call_each
from mklearn.banks.called import store_calls
from mklearn.banks.definiteness import Findings, eigenvalue_error, find_indefinite, is_supplied
from mklearn.banks.low_rank import RESIDUAL, low_rank_candidates, store_factors, store_products
from mklearn.banks.sketches import Sketched, is_worth_sketching
from mklearn.banks.stores import Block, Diagonals, Grams, Shelf
from mklearn.banks.tiled import KeptGeometries, Tiling
from mklearn.common.arrays import Floats, Indices
from mklearn.common.memory import Budget
from mklearn.kernels import Kernel
from mklearn.kernels.base import Storage
from mklearn.kernels.evaluation import each_diagonal

N_VECTORS = 16  # of one number for each row, in the solver and the smallest row cache


class StoredKernels(NamedTuple):
    """The kernels' stores, and their tests of definiteness."""

    shelf: Shelf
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
    grams: Grams,
    budget: Budget,
    is_first: bool = True,
    is_reread: bool = False,
    kept: KeptGeometries | None = None,
    defers_tests: bool = False,
) -> StoredKernels:
    """Store as much of the kernels as pays and fits, and turn their diagonals into square roots.

    The caller has taken `least_bytes`. Each store in turn may take its share of what is then left.

    `is_first=False` is for copies of kernels that another store has already checked: they are
    neither sketched nor tested for negative eigenvalues on all the rows. `is_reread` says that many
    searches will each read every entry. `kept` passes stored distance matrices from one bank to the
    next. With `defers_tests`, large ready matrices are tested for definiteness only on request.
    """
    groups: dict[Storage, list[int]] = {storage: [] for storage in Storage}
    for j, kernel in enumerate(grams.kernels):
        groups[kernel.storage].append(j)
    formulas = groups[Storage.FORMULA]
    _fill_in_formulas(grams, formulas)
    tiling = Tiling(grams, budget, is_first and not grams.normalization.has_row_factors)
    tiling.add_given(groups[Storage.MATRIX], defers_tests)
    blocks, findings = [], tiling.findings
    if uncached := tiling.add_called(groups[Storage.CALL]):
        block, found = store_calls(grams, uncached, budget)
        blocks, findings = [block], findings | found
    if groups[Storage.FEATURE]:
        blocks.append(store_products(grams, groups[Storage.FEATURE]))

    candidates = low_rank_candidates(grams, formulas)
    if is_first and is_worth_sketching(grams, candidates, budget):
        sketched = Sketched(grams, candidates, partial(store_copies, grams), budget)
        blocks.append(Block(sketched, sketched.members, RESIDUAL))
        candidates = np.setdiff1d(candidates, sketched.members).tolist()
    blocks.append(store_factors(grams, candidates, budget))

    others = np.setdiff1d(formulas, np.concatenate([block.kernels for block in blocks])).tolist()
    tiling.add_formulas(others, is_reread, {} if kept is None else kept)
    shelf = Shelf([*blocks, tiling.block()], len(grams.kernels))
    allowances = _allowances(grams, findings)
    grams.diagonals.turn_into_roots(grams.normalization)

    def test(chosen: Iterable[int]) -> list[int]:
        waiting = {j: findings.pop(j) for j in chosen if j in findings}
        done = call_each(lambda own: own.later() if own.later else own, waiting.values())
        found = dict(zip(waiting, done, strict=True))
        unproven = [j for j, own in found.items() if not (own.indefinite or own.is_complete)]
        to_test = {j: allowances[j] for j in unproven if is_first and allowances[j] < np.inf}
        indefinite = find_indefinite(shelf, to_test, len(grams.X), budget.left)
        return sorted(indefinite + [j for j, own in found.items() if own.indefinite])

    indefinite = test([j for j, found in findings.items() if not found.later])
    return StoredKernels(shelf, indefinite, allowances, test)


def store_copies(grams: Grams, chosen: Indices, budget: Budget) -> Shelf:
    """Return exact copies of the `chosen` kernels, which another store has checked."""
    some = Grams([grams.kernels[j] for j in chosen.tolist()], grams.X, grams.normalization)
    return store_kernels(some, budget, is_first=False).shelf


def _fill_in_formulas(grams: Grams, formulas: list[int]) -> None:
    """Compute the diagonals of the `formulas`, and refuse a kernel that is not finite."""
    table, row_of = grams.diagonals
    for j, diagonal in each_diagonal(grams.kernels, [j for j in formulas if row_of[j]], grams.X):
        table[row_of[j]] = diagonal
    # No entry exceeds the largest on the diagonal.
    finite = np.isfinite(table.max(axis=1))[row_of]
    if not finite.all():
        raise grams.kernels[int(finite.argmin())].not_finite_error()


def _allowances(grams: Grams, findings: dict[int, Findings]) -> Floats:
    """Return how far below 0 rounding could put each supplied kernel's eigenvalues; else inf."""
    allowances = np.full(len(grams.kernels), np.inf)
    for j, found in findings.items():
        if is_supplied(grams.kernels[j]):
            factors = grams.normalization.row_factors(found.diagonal)
            magnified = 1.0 if factors is None else float(factors.max()) ** 2
            allowances[j] = eigenvalue_error(magnified * found.entry_error, len(grams.X))
    return allowances
