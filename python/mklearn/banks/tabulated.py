"""Exponentials of one distance as piecewise polynomials, so that many cost no more than one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mklcore.binned import Binned
from mklcore.geometry import Geometry
from mklcore.linalg import inner_products
from mklcore.rows import RowSource
from mklcore.tiled import TiledKernels
from mklearn.common.arrays import Floats, Indices

# On bins a sixteenth as wide as they are far from 0, interpolating exp(-γ d) at eight Chebyshev
# points errs by under 64⁻⁸, whatever γ is. RESIDUAL also covers the rounding.
N_BINS, N_POINTS, RESIDUAL = 16, 8, 5e-15
POINTS = np.cos(np.pi * (np.arange(N_POINTS) + 0.5) / N_POINTS)
POWERS = np.vander(POINTS, increasing=True)
NEGLIGIBLE = 40  # exp(-γ d) counts as constant beyond this γ d.
# Nanoseconds: for a call, and for each number of a table in a product.
CALL_COST, TERM_COST = 3e4, 0.06


def bin_distances(geometry: Geometry, low: float, high: float) -> Binned:
    """Return the bins that serve every exp(-γ d) with low <= γ <= high."""
    return Binned(geometry, high, 1 + NEGLIGIBLE * high / low)


def nodes_of(binned: Binned, high: float) -> Floats:
    """Return the distances at which each bin interpolates, one bin to a row."""
    octaves, parts = np.divmod(np.arange(binned.n_terms // N_POINTS)[:, None], N_BINS)
    return (2.0**octaves * (1 + (parts + (POINTS + 1) / 2) / N_BINS) - 1) / high


class WidthTables(NamedTuple):
    """Tables of the kernels exp(-γ d) on one geometry. The store numbers them from `first`."""

    first: int
    binned: Binned
    tables: Floats

    @classmethod
    def of(cls, first: int, binned: Binned, gammas: Floats) -> "WidthTables":
        exponents = gammas[:, None, None] * nodes_of(binned, gammas.max())
        values = np.exp(-exponents.clip(max=2 * NEGLIGIBLE)).reshape(-1, N_POINTS)
        # Only the rise across a bin is solved for, so that its rounding is small too.
        tables = np.linalg.solve(POWERS, (values - values[:, :1]).T).T.copy()
        tables[:, 0] += values[:, 0]
        return cls(first, binned, tables.reshape(len(gammas), -1))


class Tabulated:
    """A tiled store that uses the tables of its `WidthTables`, wherever that is quicker."""

    def __init__(self, direct: TiledKernels, widths: Sequence[WidthTables]) -> None:
        self._direct, self._widths = direct, widths
        self.residuals = direct.residuals.copy()
        self._group_of = np.full(len(self.residuals), -1)
        for group, (first, _, tables) in enumerate(widths):
            self._group_of[first : first + len(tables)] = group
        self.residuals[self._group_of >= 0] += RESIDUAL

    def price(self, coef: Floats, kernels: Indices) -> Floats:
        prices, n_support = np.empty(len(kernels)), np.count_nonzero(coef.any(axis=0))
        # The pairs' weights are made again for each geometry.
        for positions, binned, tables in self._split(kernels, n_support**2 / 2, 1, 0.1 * len(coef)):
            if binned is None:
                prices[positions] = self._direct.price(coef, kernels[positions])
            else:
                prices[positions] = inner_products(tables, binned.moments(coef)[None])[:, 0]
        return prices

    def apply(self, coef: Floats, kernels: Indices, outputs: Indices, rows: Indices) -> Floats:
        products = np.empty((len(kernels), len(rows)))
        n_entries = len(np.unique(rows)) * int(np.count_nonzero(coef.any(axis=0)))
        binned_entries = np.count_nonzero(coef, axis=1)[outputs].sum()  # Each output bins its own.
        extra_cost = 3 * (binned_entries / max(n_entries, 1) - 1)
        for positions, binned, tables in self._split(kernels, n_entries, len(rows), extra_cost):
            if binned is None:
                products[positions] = self._direct.apply(coef, kernels[positions], outputs, rows)
                continue
            for output in np.unique(outputs).tolist():
                selected = np.flatnonzero(outputs == output)
                products[np.ix_(positions, selected)] = binned.products(
                    coef[[output]], rows[selected], tables
                )
        return products

    def rows(self, kernels: Indices, weights: Floats) -> list[RowSource]:
        sources = []
        for positions, binned, tables in self._split(kernels, self._direct.size**2 / 2, 1, 0.3):
            if binned is None:
                sources += self._direct.rows(kernels[positions], weights[positions])
            else:
                sources.append(binned.rows(np.einsum("j,jt->t", weights[positions], tables)))
        return sources

    def _split(
        self, kernels: Indices, n_entries: float, n_products: int, extra_cost: float
    ) -> Iterator[tuple[Indices, Binned | None, Floats]]:
        """Group `kernels` by how they are computed faster: from tables, or from their formulas.

        Yields positions in `kernels` with their bins and tables, and last the remaining positions
        with None. The job covers `n_entries` of a kernel. With tables it also takes `n_products`
        inner products with each table, and `extra_cost` nanoseconds for each entry.
        """
        groups, is_left = self._group_of[kernels], np.ones(len(kernels), dtype=bool)
        for group in np.flatnonzero(np.bincount(groups + 1)[1:] > 2).tolist():
            positions = np.flatnonzero(groups == group)
            first, binned, tables = self._widths[group]
            saving = self._direct.cost(kernels[positions]) - binned.cost - extra_cost
            overhead = CALL_COST + TERM_COST * n_products * binned.n_terms * (len(positions) + 4)
            if saving * n_entries > overhead:
                is_left[positions] = False
                yield positions, binned, tables[kernels[positions] - first]
        if is_left.any():
            yield np.flatnonzero(is_left), None, np.empty(0)
