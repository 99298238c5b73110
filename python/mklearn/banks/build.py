"""From kernels and a memory limit to a bank."""

from collections.abc import Sequence

from mklcore.rows import RowCache
from mklearn._typing import Floats
from mklearn.banks.bank import Bank
from mklearn.banks.cluster import place_on_cluster
from mklearn.banks.memory import Budget
from mklearn.banks.normalization import measure_scales
from mklearn.banks.placement import least_bytes, place
from mklearn.kernels import Kernel

LEAST_CACHED_ROWS = 2
CACHE_SHARE = 0.4  # of what the stores leave. The rest is room for the matrices of a solve.
SPARE_VECTORS = 96  # of one number for each row, left for the solver's temporaries
LEAST_ROOM = 2**20  # Like the threads' tiles, this much is scratch that no limit counts.


def build_bank(
    kernels: Sequence[Kernel],
    X: Floats,
    row_weights: Floats,
    normalize: str | None,
    memory_limit: float | None,
    workspace: int = 0,
    backend: str | None = None,
) -> Bank:
    """Return the bank of bound `kernels` on X, leaving `workspace` bytes of the limit alone."""
    n_rows, cosine = len(X), normalize == "cosine"
    budget = Budget(memory_limit)
    budget.take(workspace + least_bytes(kernels, n_rows))
    budget.take_share(0.5, most=8 * n_rows * SPARE_VECTORS)
    if backend is None:
        placed = place(kernels, X, cosine, budget)
    else:
        placed = place_on_cluster(kernels, X, cosine, budget, memory_limit)
    capacity = LEAST_CACHED_ROWS + budget.take_cache(8 * n_rows, n_rows, CACHE_SHARE)
    if capacity < n_rows:
        capacity -= min(capacity // 5, 128)  # New rows are staged before they replace others.
    cache = RowCache(n_rows, capacity, max(budget.left, LEAST_ROOM))
    bank = Bank(placed.shelf, placed.roots, cache, budget)
    bank.scales = measure_scales(bank, normalize, row_weights)
    bank.indefinite = placed.indefinite
    return bank
