"""Kernels that only Python can compute, such as callables, when their matrices do not fit."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mklcore.deadline import seconds_left
from mklcore.linalg import inner_products
from mklcore.rows import RowSource
from mklearn.banks.definiteness import Findings, inspect_kernel, spread_sample
from mklearn.banks.stores import Block, Grams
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
    grams: Grams, chosen: list[int], budget: Budget
) -> tuple[Block, dict[int, Findings]]:
    """Return a block that calls the `chosen` kernels tile by tile.

    Also returns the result of checking each kernel on a sample of the rows.
    """
    side = _side_for(budget.take_share(TILE_SHARE, most=8 * N_TEMPORARIES * LARGEST_SIDE**2))
    X, findings, store = grams.X, {}, CalledKernels([])
    sample = spread_sample(len(X), budget.left)
    for j in chosen:
        kernel, diagonal = grams.kernels[j], grams.diagonals.of(j)
        diagonal[:] = diagonal_of(kernel, X)
        matrix = gram_in_tiles(kernel, X[sample], 8 * N_TEMPORARIES * side**2)
        found = inspect_kernel(kernel, matrix, np.arange(len(sample)), budget.left)
        findings[j] = found._replace(diagonal=diagonal, is_complete=len(sample) == len(X))
        factors = grams.normalization.row_factors(diagonal)
        store.sources.append(partial(_CalledRows, kernel, X, factors, side))
    return Block(store, np.array(chosen, dtype=np.intp), 0.0), findings


def _side_for(room: float) -> int:
    """Return a tile's side: small under a time limit, as a callable cannot be interrupted."""
    return tile_side(room) if seconds_left() == math.inf else LEAST_SIDE


class CalledKernels(NamedTuple):
    """A store that holds nothing. For each kernel, it can make a source of rows from a weight."""

    sources: list[Callable[[float], RowSource]]

    def price(self, coef: Floats, kernels: Indices) -> Floats:
        support = np.flatnonzero(coef.any(axis=0))
        products = (self.sources[j](1.0).product(coef, support) for j in kernels)
        return np.array([(own * coef[:, support]).sum() for own in products])

    def apply(self, coef: Floats, kernels: Indices, outputs: Indices, rows: Indices) -> Floats:
        distinct, places = np.unique(rows, return_inverse=True)
        products = [self.sources[j](1.0).product(coef, distinct)[outputs, places] for j in kernels]
        return np.array(products).reshape(len(kernels), len(rows))

    def rows(self, kernels: Indices, weights: Floats) -> list[RowSource]:
        return [self.sources[j](weight) for j, weight in zip(kernels, weights, strict=True)]


class _CalledRows(RowSource):
    """A kernel times a weight, which is called for each tile, of at most `side`² entries."""

    def __init__(
        self, kernel: Kernel, X: Rows, factors: Floats | None, side: int, weight: float
    ) -> None:
        self.size, self.entry_cost, self.prefers_batches = len(X), ENTRY_COST, True
        self._kernel, self._X, self._factors = kernel, X, factors
        self._side, self._weight = side, weight

    def add_block(self, rows: Indices, columns: Indices, out: Floats, lower: bool) -> int:
        rows, columns, out = np.asarray(rows), np.asarray(columns), np.asarray(out)
        for top, left, tile in self._tiles(rows, columns):
            out[top, left] += self._weight * tile
        return 0

    def product(self, coef: Floats, columns: Indices) -> Floats:
        support = np.flatnonzero(coef.any(axis=0))
        result = np.zeros((len(coef), len(columns)))
        for top, left, tile in self._tiles(columns, support):
            result[:, top] += inner_products(np.take(coef, support[left], axis=1), tile)
        return self._weight * result

    def _tiles(self, rows: Indices, columns: Indices) -> Iterator[tuple[slice, slice, Floats]]:
        """Yield (top, left, tile), where tile is K[rows[top]][:, columns[left]]."""
        height = min(max(len(rows), 1), self._side)
        for left in spans(len(columns), min(self._side**2 // height, 4 * self._side)):
            right = self._X[columns[left]]
            for top in spans(len(rows), height):
                tile = gram_of(self._kernel, self._X[rows[top]], right)
                if not np.isfinite(tile).all():
                    raise self._kernel.not_finite_error()
                if self._factors is not None:
                    tile = tile * self._factors[rows[top], None] * self._factors[columns[left]]
                yield top, left, np.ascontiguousarray(tile)
