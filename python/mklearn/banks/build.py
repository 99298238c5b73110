"""Building a bank: dividing the memory limit between the stores, the row cache and the solver."""

from collections.abc import Sequence
from typing import NamedTuple

from mklcore.rows import RowCache
from mklearn.banks.bank import Bank
from mklearn.banks.cluster import store_on_cluster
from mklearn.banks.placement import least_bytes, store_kernels
from mklearn.banks.stores import Grams
from mklearn.banks.tiled import KeptGeometries
from mklearn.common.arrays import Floats
from mklearn.common.memory import Budget
from mklearn.inputs.table import Rows
from mklearn.kernels import Kernel
from mklearn.kernels.normalization import Normalization

LEAST_CACHED_ROWS = 2
CACHE_SHARE = 0.4  # of what the stores leave. The rest is room for the matrices of a solve.
# Of one number for each row, left for the solver's temporaries.
SPARE_VECTORS, SPARE_VECTORS_PER_OUTPUT = 64, 32
LEAST_ROOM = 2**20  # Like the threads' tiles, this much is scratch that no limit counts.


class Reserve(NamedTuple):
    """The memory that a fit needs beside its kernels, and how it will read them."""

    workspace: int = 0  # bytes that it cannot do without
    room: int = 0  # bytes for a solve's matrices, granted ahead of the stores if they fit
    n_outputs: int = 1
    is_reread: bool = False  # Many searches will each read every entry.
    defers_tests: bool = False  # It calls `Bank.test` for the kernels that its model keeps.


NO_RESERVE = Reserve()


def build_bank(
    kernels: Sequence[Kernel],
    X: Rows,
    row_weights: Floats,
    normalization: Normalization,
    memory_limit: float | None,
    reserve: Reserve = NO_RESERVE,
    backend: str | None = None,
    kept: KeptGeometries | None = None,
) -> Bank:
    """Return the bank of bound `kernels` on X, within the limit less the `reserve`.

    A `normalization` that has no scales yet is fitted on these rows.
    """
    n_rows, budget = len(X), Budget.within(memory_limit)
    budget.take(reserve.workspace + least_bytes(kernels, n_rows))
    room = reserve.room if reserve.room <= budget.left else 0
    budget.take(room)
    n_vectors = SPARE_VECTORS + SPARE_VECTORS_PER_OUTPUT * reserve.n_outputs
    budget.take_share(0.5, most=8 * n_rows * n_vectors)
    grams = Grams(kernels, X, normalization)
    if backend is None:
        stored = store_kernels(grams, budget, True, reserve.is_reread, kept, reserve.defers_tests)
    else:
        stored = store_on_cluster(grams, budget, memory_limit)
    capacity = LEAST_CACHED_ROWS + budget.take_cache(8 * n_rows, n_rows, CACHE_SHARE)
    if capacity < n_rows:
        capacity -= min(capacity // 5, 128)  # New rows are staged before they replace others.
    cache = RowCache(n_rows, capacity, max(room + budget.left, LEAST_ROOM))
    return Bank(grams, stored, cache, budget, row_weights)
