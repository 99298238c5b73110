"""The one view of the training kernels that tasks and solvers have."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mklcore.linalg import inner_products
from mklcore.rows import RowCache, RowSource
from mklearn._typing import Floats, Indices
from mklearn.banks.memory import Budget

ROUNDING = float(np.finfo(np.float64).eps)


class Store(Protocol):
    """One way of holding kernels. It numbers them from 0, and knows nothing of their scales."""

    def price(self, coef: Floats, kernels: Indices) -> Floats: ...

    def apply(self, coef: Floats, kernels: Indices, outputs: Indices, rows: Indices) -> Floats: ...

    def rows(self, kernels: Indices, weights: Floats) -> RowSource: ...


@dataclass(frozen=True)
class Block:
    """A store, with the bank's number for each of its kernels, and how far off each may be.

    An entry (i, l) of a stored kernel is within residual * sqrt(K[i, i] * K[l, l]) of the truth.
    """

    store: Store
    kernels: Indices
    residuals: Floats


class Bank:
    """D normalised kernels on n rows, spread over stores.

    Coefficients have shape (n_outputs, n) throughout.
    """

    def __init__(
        self, blocks: list[Block], root_diagonals: Floats, cached_rows: int, budget: Budget
    ) -> None:
        self.n_kernels, self.n_rows = root_diagonals.shape
        self.budget = budget
        self.scales = np.ones(self.n_kernels)
        # A gap is a certificate only while this is empty.
        self.indefinite: list[int] = []
        self._stores = [block.store for block in blocks]
        self._root_diagonals = root_diagonals
        self._cache = RowCache(self.n_rows, cached_rows)
        self._combined: tuple[bytes, bytes, float] | None = None  # what the cache stands for
        self._store_of = np.empty(self.n_kernels, dtype=np.intp)
        self._place = np.empty(self.n_kernels, dtype=np.intp)
        self._precision = np.empty(self.n_kernels)
        for number, block in enumerate(blocks):
            self._store_of[block.kernels] = number
            self._place[block.kernels] = np.arange(len(block.kernels))
            self._precision[block.kernels] = block.residuals + ROUNDING

    def price(self, coef: Floats, kernels: Indices | None = None) -> Floats:
        """Return s_j = sum over outputs of coef @ K_j @ coef, for `kernels` or for all."""
        kernels = np.arange(self.n_kernels) if kernels is None else kernels
        prices = np.empty(len(kernels))
        for store, mine, places in self._split(kernels):
            prices[mine] = store.price(coef, places)
        return np.maximum(prices * self.scales[kernels], 0.0)

    def apply(self, coef: Floats, kernels: Indices, outputs: Indices, rows: Indices) -> Floats:
        """Return (coef @ K_j)[outputs, rows] for each j of `kernels`, one kernel to a row."""
        outputs, rows = np.ascontiguousarray(outputs), np.ascontiguousarray(rows)
        products = np.empty((len(kernels), len(rows)))
        for store, mine, places in self._split(kernels):
            products[mine] = store.apply(coef, places, outputs, rows)
        products *= self.scales[kernels, None]
        return products

    def combine(self, weights: Floats, ridge: float = 0.0) -> RowCache:
        """Return the rows of sum(weights * K) + ridge * I. The next call overwrites them."""
        kernels = np.flatnonzero(weights)
        scaled = (weights * self.scales)[kernels]
        wanted = (kernels.tobytes(), scaled.tobytes(), ridge)
        if wanted == self._combined:
            return self._cache
        sources = [store.rows(places, scaled[mine]) for store, mine, places in self._split(kernels)]
        roots = self._root_diagonals[kernels]
        self._cache.reset(sources, np.einsum("j,ji,ji->i", scaled, roots, roots), ridge)
        self._combined = wanted
        return self._cache

    def matrix(self, kernel: int, rows: Indices | None = None) -> Floats:
        """Return one kernel on some increasing rows, or on all. It overwrites `combine`'s rows."""
        alone = self.combine((np.arange(self.n_kernels) == kernel).astype(np.float64))
        return alone.submatrix(np.arange(self.n_rows) if rows is None else rows)

    def single_rows(self) -> list[RowSource]:
        """Return the rows of each kernel alone."""
        return [
            self._stores[number].rows(self._place[j : j + 1], self.scales[j : j + 1])
            for j, number in enumerate(self._store_of)
        ]

    def diagonals(self) -> Floats:
        return self.scales[:, None] * self._root_diagonals**2

    def mean_diagonals(self, row_weights: Floats) -> Floats:
        """Return each kernel's mean diagonal entry, for `row_weights` that sum to 1."""
        roots = self._root_diagonals
        return self.scales * np.einsum("i,ji,ji->j", row_weights, roots, roots)

    def largest_diagonals(self) -> Floats:
        return self.scales * self._root_diagonals.max(axis=1) ** 2

    def errors(
        self, coef: Floats, weights: Floats, kernels: Indices | slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """Bound how far `kernels`' prices, and their weighted sum's outputs, are from the truth."""
        roots = self._root_diagonals[kernels]
        reach = inner_products(roots, np.abs(coef))
        slack = (self._precision[kernels] * self.scales[kernels])[:, None] * reach
        used = np.flatnonzero(weights)
        outputs = np.einsum("jc,ji->ci", np.abs(weights[used, None]) * slack[used], roots[used])
        return (slack * reach).sum(axis=1), outputs

    def price_errors(self, coef: Floats) -> Floats:
        """Bound how far `price(coef)` is from the truth."""
        return self.errors(coef, np.zeros(self.n_kernels))[0]

    def _split(self, kernels: Indices) -> Iterator[tuple[Store, Indices, Indices]]:
        """Yield each store, the positions in `kernels` that it holds, and its numbers for them."""
        store_of = self._store_of[kernels]
        for number, store in enumerate(self._stores):
            mine = np.flatnonzero(store_of == number)
            if len(mine):
                places = self._place[kernels[mine]]
                order = np.argsort(places)  # Kernels that share a matrix come together.
                yield store, mine[order], places[order]
