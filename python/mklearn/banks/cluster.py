"""Kernels that are built, kept and priced on the workers of a Dask cluster.

The fit on the combined kernel stays here, and builds its own copy of the kernels that have weight.
"""

import heapq
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mklcore.rows import RowSource
from mklearn.banks.low_rank import RESIDUAL
from mklearn.banks.placement import StoredKernels, least_bytes, store_copies, store_kernels
from mklearn.banks.stores import Block, Grams, OnDemand, Shelf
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


def store_on_cluster(grams: Grams, budget: Budget, worker_limit: float | None) -> StoredKernels:
    """Store the kernels on the current Dask client's workers, within `worker_limit` bytes each."""
    client, kernels = current_client(), grams.kernels
    workers = live_workers(client)
    shares = share_out(kernels, len(workers))
    shards = [
        WorkerShare([kernels[j] for j in share], grams.X, grams.normalization, worker_limit)
        for share in shares
    ]
    residents = Residents(client, shards, workers[: len(shards)])
    (table, row_of), indefinite, allowances = grams.diagonals, [], np.empty(len(kernels))
    for k, answer in residents.ask("describe", dict.fromkeys(range(len(shards)), ())).items():
        roots, failed, allowances[shares[k]] = answer
        table[row_of[shares[k]][roots.row_of > 0]] = roots.table[1:]
        indefinite += shares[k][failed].tolist()
    local = OnDemand(partial(store_copies, grams), np.arange(len(kernels)), budget)
    # The copy here, or one rebuilt after a loss, may be stored in another way than the first.
    residuals = RESIDUAL * np.array([bool(kernel.profiled) for kernel in kernels])
    shelf = Remote(residents, shares, local, residuals)
    return StoredKernels(shelf, sorted(indefinite), allowances)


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
        from distributed import get_worker

        with threads(get_worker().state.nthreads):
            grams, stored = self._stored
            if method == "describe":
                return grams.diagonals, stored.indefinite, stored.allowances
            return getattr(stored.shelf, method)(*map(_aligned, arguments))

    @cached_property
    def _stored(self) -> tuple[Grams, StoredKernels]:
        from distributed import get_worker

        memory = min(get_worker().memory_manager.memory_limit or np.inf, available_memory())
        budget = Budget(WORKER_SHARE * memory if self._limit is None else self._limit)
        budget.take(least_bytes(self._kernels, len(self._X)))
        grams = Grams(self._kernels, _aligned(self._X), self._normalization)
        return grams, store_kernels(grams, budget)


def _aligned(array: Any) -> Any:
    """Return an array or table in aligned memory, which unpickling does not guarantee."""
    if isinstance(array, Table):
        return Table(_aligned(array.numbers), array.objects, array.is_flat)
    return array if issparse(array) else aligned(array)


class Remote(Shelf):
    """A shelf whose prices and products come from the workers, and whose rows come from `local`."""

    def __init__(
        self, residents: Residents, shares: list[Indices], local: OnDemand, residuals: Floats
    ) -> None:
        super().__init__([Block(local, own, residuals[own]) for own in shares], len(residuals))
        self._residents, self._local = residents, local

    def rows(self, kernels: Indices, weights: Floats) -> list[RowSource]:
        return self._local.rows(kernels, weights)

    def _ask(
        self, method: str, coef: Floats, kernels: Indices, *more: Indices
    ) -> Iterator[tuple[Indices, Any]]:
        parts = list(self._split(kernels))
        answers = self._residents.ask(method, {k: (coef, share, *more) for k, _, share in parts})
        return ((positions, answers[k]) for k, positions, _ in parts)
