"""Kernels that only Python can compute, such as callables, when their matrices do not fit."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mklcore.deadline import seconds_left
from mklcore.linalg import inner_products
from mklcore.rows import RowSource
from mklearn.banks.definiteness import Findings, inspect_kernel, spread_sample
from mklearn.banks.stores import Block, Diagonals
from mklearn.common.arrays import (
    LARGEST_SIDE,
    LEAST_SIDE,
    N_TEMPORARIES,
    Floats,
    Indices,
    spans,
    tile_side,
)
from mklearn.common.memory import Budget
from mklearn.inputs.table import Rows
from mklearn.kernels import Kernel
from mklearn.kernels.evaluation import diagonal_of, gram_of
from mklearn.kernels.normalization import Normalization

TILE_SHARE = 0.25  # of what is left of the limit
ENTRY_COST = 20.0  # nanoseconds; a guess, high enough that rows are kept


def gram_in_tiles(kernel: Kernel, X: Rows, room: float) -> Floats:
    """Return a kernel's Gram matrix on X, using at most `room` bytes of temporaries.

    It takes one call if that fits and there is no time limit, and otherwise one for each tile.
    """
    side = _side_for(room)
    if len(X) <= side or (8 * N_TEMPORARIES * len(X) ** 2 <= room and seconds_left() == math.inf):
        return gram_of(kernel, X, X)
    matrix, parts = np.empty((len(X), len(X))), spans(len(X), side)
    for top in parts:
        for left in parts:
            matrix[top, left] = gram_of(kernel, X[top], X[left])
    return matrix


def store_calls(
    kernels: Sequence[Kernel],
    chosen: list[int],
    X: Rows,
    diagonals: Diagonals,
    normalization: Normalization,
    budget: Budget,
) -> tuple[Block, dict[int, Findings]]:
    """Return a block that calls the `chosen` kernels tile by tile, and fill in their `diagonals`.

    Also returns the result of checking each kernel on a sample of the rows.
    """
    side = _side_for(budget.take_share(TILE_SHARE, most=8 * N_TEMPORARIES * LARGEST_SIDE**2))
    findings, sample = {}, spread_sample(len(X), budget.left)
    for j in chosen:
        diagonals.of(j)[:] = diagonal_of(kernels[j], X)
        matrix = gram_in_tiles(kernels[j], X[sample], 8 * N_TEMPORARIES * side**2)
        found = inspect_kernel(kernels[j], matrix, np.arange(len(sample)), budget.left)
        findings[j] = found._replace(diagonal=diagonals.of(j), is_complete=len(sample) == len(X))
    factors = [normalization.row_factors(diagonals.of(j)) for j in chosen]
    store = CalledKernels([kernels[j] for j in chosen], X, factors, side)
    return Block(store, np.array(chosen, dtype=np.intp), 0.0), findings


def _side_for(room: float) -> int:
    """Return a tile's side: small under a time limit, as a callable cannot be interrupted."""
    return tile_side(room) if seconds_left() == math.inf else LEAST_SIDE


class CalledKernels:
    """A store that calls its kernels for each tile, of at most `side`² entries."""

    def __init__(
        self, kernels: list[Kernel], X: Rows, factors: list[Floats | None], side: int
    ) -> None:
        self.size = len(X)
        self._kernels, self._X, self._factors, self._side = kernels, X, factors, side

    def price(self, coef: Floats, kernels: Indices) -> Floats:
        support = np.flatnonzero(coef.any(axis=0))
        packed = coef[:, support]
        return np.array([(self.product(j, coef, support) * packed).sum() for j in kernels])

    def apply(self, coef: Floats, kernels: Indices, outputs: Indices, rows: Indices) -> Floats:
        distinct, places = np.unique(rows, return_inverse=True)
        products = [self.product(j, coef, distinct)[outputs, places] for j in kernels]
        return np.array(products).reshape(len(kernels), len(rows))

    def rows(self, kernels: Indices, weights: Floats) -> list[RowSource]:
        return [_CalledRows(self, j, weight) for j, weight in zip(kernels, weights, strict=True)]

    def product(self, j: int, coef: Floats, columns: Indices) -> Floats:
        """Return (coef @ K_j)[:, columns]."""
        support = np.flatnonzero(coef.any(axis=0))
        result = np.zeros((len(coef), len(columns)))
        for top, left, tile in self.tiles(j, columns, support):
            result[:, top] += inner_products(np.take(coef, support[left], axis=1), tile)
        return result

    def tiles(
        self, j: int, rows: Indices, columns: Indices
    ) -> Iterator[tuple[slice, slice, Floats]]:
        """Yield (top, left, tile), where tile is K_j[rows[top]][:, columns[left]]."""
        kernel, factors = self._kernels[j], self._factors[j]
        height = min(max(len(rows), 1), self._side)
        for left in spans(len(columns), min(self._side**2 // height, 4 * self._side)):
            right = self._X[columns[left]]
            for top in spans(len(rows), height):
                tile = gram_of(kernel, self._X[rows[top]], right)
                if not np.isfinite(tile).all():
                    raise kernel.not_finite_error()
                if factors is not None:
                    tile = tile * factors[rows[top], None] * factors[columns[left]]
                yield top, left, np.ascontiguousarray(tile)


class _CalledRows(RowSource):
    """One kernel of a `CalledKernels`, times a weight, as a source of rows."""

    def __init__(self, store: CalledKernels, kernel: int, weight: float) -> None:
        self.size, self.entry_cost, self.prefers_batches = store.size, ENTRY_COST, True
        self._store, self._kernel, self._weight = store, kernel, weight

    def add_block(self, rows: Indices, columns: Indices, out: Floats, lower: bool) -> int:
        rows, columns, out = np.asarray(rows), np.asarray(columns), np.asarray(out)
        for top, left, tile in self._store.tiles(self._kernel, rows, columns):
            out[top, left] += self._weight * tile
        return 0

    def product(self, coef: Floats, columns: Indices) -> Floats:
        return self._weight * self._store.product(self._kernel, coef, columns)
