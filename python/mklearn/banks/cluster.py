"""Kernels that are built, kept and priced on the workers of a Dask cluster.

The fit on the combined kernel stays here, and builds its own copy of the kernels that have weight.
"""

import heapq
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mklcore.rows import RowSource
from mklearn.banks.low_rank import RESIDUAL
from mklearn.banks.placement import StoredKernels, least_bytes, on_demand, store_kernels
from mklearn.banks.stores import Block, Diagonals, OnDemand, PriceBounds, Shelf
from mklearn.banks.workers import Residents, current_client, live_workers
from mklearn.common.arrays import Floats, Indices, aligned
from mklearn.common.memory import Budget, available_memory
from mklearn.common.threads import threads
from mklearn.inputs.table import Rows, Table, take_columns
from mklearn.kernels import Kernel
from mklearn.kernels.evaluation import group_by_geometry
from mklearn.kernels.normalization import Normalization

# Of a worker's memory. One that takes over a lost worker's kernels stays below Dask's 70%.
WORKER_SHARE = 0.3
TILE_LOAD = 10  # A kernel on several columns takes about this many times the work of one on one.


def store_on_cluster(
    kernels: Sequence[Kernel],
    X: Rows,
    normalization: Normalization,
    budget: Budget,
    worker_limit: float | None,
) -> StoredKernels:
    """Store the kernels on the current Dask client's workers, within `worker_limit` bytes each."""
    client = current_client()
    workers = live_workers(client)
    shares = share_out(kernels, len(workers))
    shards = [
        WorkerShare([kernels[j] for j in share], X, normalization, worker_limit) for share in shares
    ]
    residents = Residents(client, shards, workers[: len(shards)])
    roots, indefinite = Diagonals.of_ones(kernels, len(X)), []
    allowances = np.empty(len(kernels))
    for k, part in residents.ask("describe", dict.fromkeys(range(len(shards)), ())).items():
        roots.table[roots.row_of[shares[k]][part.roots.row_of > 0]] = part.roots.table[1:]
        indefinite += shares[k][part.indefinite].tolist()
        allowances[shares[k]] = part.allowances
    store = Remote(residents, shares, on_demand(kernels, X, normalization, budget))
    # The copy here, or one rebuilt after a loss, may be stored in another way than the first.
    residuals = RESIDUAL * np.array([bool(kernel.profiled) for kernel in kernels])
    shelf = Shelf([Block(store, np.arange(len(kernels)), residuals)], len(kernels))
    return StoredKernels(shelf, roots, sorted(indefinite), allowances)


def share_out(kernels: Sequence[Kernel], n_workers: int) -> list[Indices]:
    """Split the kernels evenly, keeping those that share tiles together if all workers get some."""
    groups = group_by_geometry(kernels, range(len(kernels)))
    while len(groups) < min(n_workers, len(kernels)):
        largest = groups.pop(int(np.argmax([len(group) for group in groups])))
        groups += [largest[: len(largest) // 2], largest[len(largest) // 2 :]]

    def load(group: list[int]) -> int:
        return len(group) * (1 if len(kernels[group[0]].columns) == 1 else TILE_LOAD)

    shares: list[list[int]] = [[] for _ in range(min(n_workers, len(groups)))]
    loads = [(0, k) for k in range(len(shares))]
    for group in sorted(groups, key=load, reverse=True):
        least, k = loads[0]
        shares[k] += group
        heapq.heapreplace(loads, (least + load(group), k))
    return [np.sort(share).astype(np.intp) for share in shares]


class WorkerShare:
    """One worker's kernels. It travels as their definitions and columns, and builds on arrival."""

    def __init__(
        self, kernels: list[Kernel], X: Rows, normalization: Normalization, limit: float | None
    ) -> None:
        self._kernels, self._X, self._normalization, self._limit = kernels, X, normalization, limit

    def __reduce__(self) -> tuple[Any, ...]:
        column_sets = {kernel.columns for kernel in self._kernels}
        used = tuple(sorted({column for columns in column_sets for column in columns}))
        places = {column: k for k, column in enumerate(used)}
        moved = {columns: tuple(places[c] for c in columns) for columns in column_sets}
        kernels = [kernel.with_changes(columns=moved[kernel.columns]) for kernel in self._kernels]
        return WorkerShare, (kernels, take_columns(self._X, used), self._normalization, self._limit)

    def call(self, method: str, *arguments: Any) -> Any:
        """Run a method of this worker's `Shelf`. "describe" returns its other stored facts."""
        with threads(_worker().state.nthreads):
            if method == "describe":
                return self._stored._replace(shelf=Shelf([], 0), test=list)  # Neither can travel.
            arguments = tuple(_aligned(array) for array in arguments)
            return getattr(self._stored.shelf, method)(*arguments)

    @cached_property
    def _stored(self) -> StoredKernels:
        memory = min(_worker().memory_manager.memory_limit or np.inf, available_memory())
        budget = Budget(WORKER_SHARE * memory if self._limit is None else self._limit)
        budget.take(least_bytes(self._kernels, len(self._X)))
        return store_kernels(self._kernels, _aligned(self._X), self._normalization, budget)


def _aligned(array: Any) -> Any:
    """Return an array or table in aligned memory, which unpickling does not guarantee."""
    if isinstance(array, Table):
        return Table(_aligned(array.numbers), array.objects, array.is_flat)
    return array if issparse(array) else aligned(array)


def _worker() -> Any:
    from distributed import get_worker

    return get_worker()


class Remote:
    """A store whose prices and products come from shards, and whose rows come from `local`."""

    def __init__(self, residents: Residents, shares: list[Indices], local: OnDemand) -> None:
        self._residents, self._local = residents, local
        self._index = Shelf([Block(local, share, 0.0) for share in shares], sum(map(len, shares)))

    def price(self, coef: Floats, kernels: Indices) -> Floats:
        prices = np.empty(len(kernels))
        for positions, answer in self._ask("price", coef, kernels):
            prices[positions] = answer
        return prices

    def estimate(self, coef: Floats, kernels: Indices) -> PriceBounds:
        prices, is_exact = np.empty(len(kernels)), np.empty(len(kernels), dtype=bool)
        for positions, answer in self._ask("estimate", coef, kernels):
            prices[positions], is_exact[positions] = answer
        return PriceBounds(prices, is_exact)

    def apply(self, coef: Floats, kernels: Indices, outputs: Indices, rows: Indices) -> Floats:
        products = np.empty((len(kernels), len(rows)))
        for positions, answer in self._ask("apply", coef, kernels, outputs, rows):
            products[positions] = answer
        return products

    def rows(self, kernels: Indices, weights: Floats) -> list[RowSource]:
        return self._local.rows(kernels, weights)

    def _ask(
        self, method: str, coef: Floats, kernels: Indices, *more: Indices
    ) -> list[tuple[Indices, Any]]:
        """Call each shard on its part of `kernels`. Return each part's positions and answer."""
        parts = list(self._index.split(kernels))
        answers = self._residents.ask(method, {k: (coef, share, *more) for k, _, share in parts})
        return [(positions, answers[k]) for k, positions, _ in parts]
