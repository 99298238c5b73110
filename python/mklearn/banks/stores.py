"""What stores share: their protocol, the `Shelf` that joins them, and the kernels' diagonals."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from mklcore.linalg import inner_products
from mklcore.rows import RowSource
from mklearn.common.arrays import Floats, Indices, Mask, spans
from mklearn.common.memory import Budget
from mklearn.inputs.table import Rows
from mklearn.kernels import Kernel
from mklearn.kernels.normalization import Normalization

BATCH = 1024  # kernels that are built together, just to be priced
DEMAND_SHARE = 0.7  # of the memory that is left, for the kernels that are built on demand


class Store(Protocol):
    """One way of holding kernels. It numbers them from 0, and knows nothing of their scales.

    A store whose prices are dear may also have `estimate`, as `Shelf` does.
    """

    def price(self, coef: Floats, kernels: Indices) -> Floats:
        """Return the sum of c @ K_j @ c over the rows c of `coef`, for each j of `kernels`."""

    def apply(self, coef: Floats, kernels: Indices, outputs: Indices, rows: Indices) -> Floats:
        """Return (coef @ K_j)[outputs, rows] for each j of `kernels`, one kernel to a row."""

    def rows(self, kernels: Indices, weights: Floats) -> list[RowSource]:
        """Return sources of rows whose sum is the weighted sum of `kernels`."""


class Block(NamedTuple):
    """A store, with the shelf's number for each of its kernels, and how far off each may be.

    An entry (i, l) of a stored kernel is within residual * sqrt(K[i, i] * K[l, l]) of the truth.
    """

    store: Store
    kernels: Indices
    residuals: Floats | float


class Shelf:
    """Stores side by side, as one store of `n_kernels`. Only those that it `holds` may be used."""

    def __init__(self, blocks: Sequence[Block], n_kernels: int) -> None:
        self.stores = [block.store for block in blocks]
        self.residuals = np.zeros(n_kernels)
        self._store_of = np.full(n_kernels, -1, dtype=np.intp)
        self._local_number = np.zeros(n_kernels, dtype=np.intp)
        for number, block in enumerate(blocks):
            self._store_of[block.kernels] = number
            self._local_number[block.kernels] = np.arange(len(block.kernels))
            self.residuals[block.kernels] = block.residuals

    def holds(self, kernels: Indices) -> Mask:
        return self._store_of[kernels] >= 0

    def price(self, coef: Floats, kernels: Indices) -> Floats:
        prices = np.empty(len(kernels))
        for positions, answer in self._ask("price", coef, kernels):
            prices[positions] = answer
        return prices

    def estimate(self, coef: Floats, kernels: Indices) -> tuple[Floats, Mask]:
        """Return the prices, or upper bounds where those come cheaper; and which are exact."""
        prices, is_exact = np.empty(len(kernels)), np.empty(len(kernels), dtype=bool)
        for positions, answer in self._ask("estimate", coef, kernels):
            prices[positions], is_exact[positions] = answer
        return prices, is_exact

    def apply(self, coef: Floats, kernels: Indices, outputs: Indices, rows: Indices) -> Floats:
        products = np.empty((len(kernels), len(rows)))
        for positions, answer in self._ask("apply", coef, kernels, outputs, rows):
            products[positions] = answer
        return products

    def rows(self, kernels: Indices, weights: Floats) -> list[RowSource]:
        return [
            source
            for number, positions, local in self._split(kernels)
            for source in self.stores[number].rows(local, weights[positions])
        ]

    def _ask(
        self, method: str, coef: Floats, kernels: Indices, *more: Indices
    ) -> Iterator[tuple[Indices, Any]]:
        """Call each store on its part of `kernels`. Yield each part's positions and answer."""
        for number, positions, local in self._split(kernels):
            if method == "estimate" and not hasattr(self.stores[number], method):
                yield positions, (self.stores[number].price(coef, local), True)
            else:
                yield positions, getattr(self.stores[number], method)(coef, local, *more)

    def _split(self, kernels: Indices) -> Iterator[tuple[int, Indices, Indices]]:
        """Group `kernels` by their store.

        Yields the store's number, the positions in `kernels` of those that it holds, and the
        numbers that they have inside that store.
        """
        store_of, local = self._store_of[kernels], self._local_number[kernels]
        order, start = np.lexsort((local, store_of)), 0  # Those that share tiles adjoin.
        for number, count in enumerate(np.bincount(store_of).tolist()):
            if count:
                positions, start = order[start : start + count], start + count
                yield number, positions, local[positions]


class Diagonals(NamedTuple):
    """Kernel j's diagonal is table[row_of[j]]. Row 0 is all ones."""

    table: Floats
    row_of: Indices

    @staticmethod
    def rows_for(kernels: Sequence[Kernel]) -> Indices:
        """Return each kernel's row of the table: 0 for a unit diagonal, or else a new row."""
        varies = np.array([not kernel.has_unit_diagonal for kernel in kernels], dtype=bool)
        return np.cumsum(varies, dtype=np.intp) * varies

    def of(self, kernel: int) -> Floats:
        return self.table[self.row_of[kernel]]

    def turn_into_roots(self, normalization: Normalization) -> None:
        """Replace the entries, in place, by their square roots after any cosine normalisation."""
        if normalization.has_row_factors:
            for row in self.table:
                row[:] = normalization.diagonal(row)
        np.sqrt(np.maximum(self.table, 0.0, out=self.table), out=self.table)

    def against(self, vectors: Floats, kernels: Indices | slice) -> Floats:
        """Return the inner products of some kernels' diagonals with some vectors."""
        rows = self.row_of[kernels]
        if 4 * len(rows) < len(self.table):
            return inner_products(self.table[rows], vectors)
        return inner_products(self.table, vectors)[rows]


class Grams:
    """Bound kernels on the rows X. Whatever stores one fills in its row of `diagonals`."""

    def __init__(self, kernels: Sequence[Any], X: Rows, normalization: Normalization) -> None:
        self.kernels, self.X, self.normalization = kernels, X, normalization
        row_of = Diagonals.rows_for(kernels)
        self.diagonals = Diagonals(np.ones((row_of.max(initial=0) + 1, len(X))), row_of)

    def row_factors(self, j: int) -> Floats | None:
        return row_factors(self.kernels[j], self.diagonals.of(j), self.normalization)


def row_factors(kernel: Kernel, diagonal: Floats, normalization: Normalization) -> Floats | None:
    """Return the r for which the stored kernel is r[i] * K[i, l] * r[l], or None if it is K.

    It applies cosine normalisation, or zeroes the rows that have a missing value.
    """
    if kernel.has_unit_diagonal:
        return None
    if normalization.has_row_factors:
        return normalization.row_factors(diagonal)
    return np.sign(diagonal) if kernel.allows_missing and not diagonal.all() else None


Build = Callable[[Indices, Budget], Shelf]  # stores some kernels, numbered from 0, within a budget


class OnDemand:
    """A store of some `members` of the kernels. `build` stores those that it is newly asked for."""

    def __init__(self, build: Build, members: Indices, budget: Budget) -> None:
        self._build, self.members, self._room = build, members, budget.take_share(DEMAND_SHARE)
        self._hold([])

    def price(self, coef: Floats, kernels: Indices) -> Floats:
        if len(kernels) < len(self.members) or self._held.holds(kernels).all():
            return self._shelf_with(kernels).price(coef, kernels)
        # Pricing every kernel does not show which will be used, so these batches are not kept.
        prices = np.empty(len(kernels))
        for part in spans(len(kernels), BATCH):
            chosen = self.members[kernels[part]]
            local = np.arange(len(chosen))
            prices[part] = self._build(chosen, self._free_budget()).price(coef, local)
        return prices

    def apply(self, coef: Floats, kernels: Indices, outputs: Indices, rows: Indices) -> Floats:
        return self._shelf_with(kernels).apply(coef, kernels, outputs, rows)

    def rows(self, kernels: Indices, weights: Floats) -> list[RowSource]:
        return self._shelf_with(kernels).rows(kernels, weights)

    def _free_budget(self) -> Budget:
        return Budget(self._room - sum(n_bytes for _, n_bytes in self._batches))

    def _shelf_with(self, kernels: Indices) -> Shelf:
        """Return a shelf that holds `kernels`, building those that are missing.

        If over half of the room is taken, batches with none of `kernels` are dropped first.
        """
        missing = np.unique(kernels[~self._held.holds(kernels)])
        if len(missing) == 0:
            return self._held
        if self._free_budget().left < self._room / 2:
            self._hold([own for own in self._batches if np.isin(own[0].kernels, kernels).any()])
        budget = self._free_budget()
        block = Block(self._build(self.members[missing], budget), missing, 0.0)
        self._hold([*self._batches, (block, budget.used)])
        return self._held

    def _hold(self, batches: list[tuple[Block, float]]) -> None:
        """Keep these blocks, each given with its bytes, and no others."""
        self._batches = batches
        self._held = Shelf([block for block, _ in batches], len(self.members))
