"""Kernels that depend non-linearly on their weights η >= 0."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.blas import daxpy, dgemv

from mklcore.geometry import Distances
from mklcore.linalg import inner_products
from mklcore.rows import RowSource
from mklcore.tile_sources import MatrixRows
from mklcore.tiled import TiledKernels
from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.table import Rows, dense_numbers
from mklearn.kernels import Exponential, Gaussian, Kernel, KernelSum, Power, Product
from mklearn.kernels.evaluation import Features, group_by_geometry
from mklearn.kernels.formulas import gamma_of, with_gamma

MOST_PACKED_BYTES = 2**28


class GaussianProduct:
    """Π K_j^η_j for Gaussians K_j: one Gaussian on rescaled columns, so no base kernel is built."""

    def __init__(self, kernels: Sequence[Kernel], X: Rows) -> None:
        self.scales = np.ones(len(kernels))  # the base kernels' normalising factors
        places: dict[int, Indices] = {}  # of each kernel's features, among all of them
        blocks, width = [], 0
        for group in group_by_geometry(kernels, range(len(kernels))):
            blocks.append(dense_numbers(Features.of(kernels[group[0]], X).values))
            places |= dict.fromkeys(group, width + np.arange(blocks[-1].shape[1]))
            width += blocks[-1].shape[1]
        self._X = np.hstack(blocks)
        self._X -= np.median(self._X, axis=0)
        self._owners = np.repeat(list(places), list(map(len, places.values())))
        self._columns = np.concatenate(list(places.values()))
        self._gammas = np.array(list(map(gamma_of, kernels)))[self._owners]

    def rows(self, weights: Floats) -> tuple[list[RowSource], Floats]:
        """Return K(η) on the training rows, and its diagonal."""
        # A solve reads only its support rows, so they are computed as it goes.
        rates = np.bincount(self._columns, self._gammas * weights[self._owners])
        scaled, used, first = self._X * np.sqrt(rates), np.flatnonzero(rates), np.zeros(1, np.intp)
        distances = Distances(scaled, scaled, used if len(used) else first)
        profile, no_factors = np.array([Gaussian(1.0).profile()]), np.zeros((0, len(scaled)))
        store = TiledKernels([distances], first, profile, no_factors, first - 1)
        return store.rows(first, np.ones(1)), np.ones(len(scaled))

    def slopes(self, weights: Floats, support: Indices, pairs: Floats, block: Floats) -> Floats:
        """Return the gradient of sum(pairs * K(η)) on some rows, where K(η) there is `block`."""
        # Σ M_ab (x_a - x_b)² = 2 x @ L @ x, where L is the Laplacian of M.
        laplacian = -pairs * block
        np.fill_diagonal(laplacian, 0.0)
        np.fill_diagonal(laplacian, -laplacian.sum(axis=1))
        columns = np.ascontiguousarray(self._X[support].T)
        spreads = 2 * (columns * inner_products(columns, laplacian)).sum(axis=1)
        return -np.bincount(self._owners, self._gammas * spreads[self._columns]).astype(np.float64)

    def kernel(self, summed: KernelSum) -> Kernel:
        """Return K(η), bound to all the columns, given Σ η_j K_j bound likewise."""
        factors = zip(summed.kernels, summed.weights, strict=True)
        parts = [with_gamma(gaussian, weight * gamma_of(gaussian)) for gaussian, weight in factors]
        columns = summed.columns
        return Product(parts or [Exponential(summed, columns=columns)], columns=columns)


class FunctionOfSum:
    """exp(S), or S to a whole power, entry by entry, where S is the weighted sum of a bank."""

    def __init__(self, bank: Bank, degree: int | None) -> None:
        self.scales = bank.scales
        self._bank, self._degree = bank, degree
        self._triangles: Floats | None = None
        n_bytes = 4 * (bank.n_kernels + 4) * bank.n_rows * (bank.n_rows + 1)
        if n_bytes <= min(MOST_PACKED_BYTES, bank.budget.left / 2):
            # Every step reads every entry of every kernel, so their lower triangles are kept.
            bank.budget.take(n_bytes)
            rows, columns = np.tril_indices(bank.n_rows)
            self._places = np.empty((bank.n_rows, bank.n_rows), dtype=np.intp)
            self._places[rows, columns] = self._places[columns, rows] = np.arange(len(rows))
            self._triangles = np.empty((bank.n_kernels, len(rows)))
            for j, triangle in enumerate(self._triangles):
                bank.matrix(j).take(rows * bank.n_rows + columns, out=triangle, mode="clip")

    def rows(self, weights: Floats) -> tuple[list[RowSource], Floats]:
        """Return K(η) on the training rows, and its diagonal. It may overflow."""
        total = self._sum(weights, np.arange(self._bank.n_rows), is_packed=True)
        with np.errstate(over="ignore"):
            total = np.exp(total, out=total) if self._degree is None else total**self._degree
        matrix = total if self._triangles is None else total.take(self._places)
        return [MatrixRows(matrix)], matrix.diagonal().copy()

    def slopes(self, weights: Floats, support: Indices, pairs: Floats, block: Floats) -> Floats:
        if self._degree is not None:
            block = self._degree * self._sum(weights, support) ** (self._degree - 1)
        pairs = pairs * block
        if self._triangles is None:
            matrices = (self._bank.matrix(j, support) for j in range(len(weights)))
            return np.array([np.einsum("ab,ab->", matrix, pairs) for matrix in matrices])
        places = self._places[np.ix_(support, support)].ravel()
        packed = np.bincount(places, pairs.ravel(), self._triangles.shape[1])
        return dgemv(1.0, self._triangles.T, packed, trans=1)

    def _sum(self, weights: Floats, rows: Indices, is_packed: bool = False) -> Floats:
        """Return the weighted sum on `rows`. With `is_packed` it may be a packed triangle."""
        if self._triangles is None:
            return self._bank.sum_matrix(weights, rows)
        total = np.zeros(self._triangles.shape[1])
        for j in np.flatnonzero(weights).tolist():
            daxpy(self._triangles[j], total, a=weights[j])
        return total if is_packed else total[self._places[np.ix_(rows, rows)]]

    def kernel(self, summed: KernelSum) -> Kernel:
        if self._degree is None:
            return Exponential(summed, columns=summed.columns)
        return Power(summed, self._degree, columns=summed.columns)


# A kernel K(η) on the training rows, as a differentiable function of the weights η.
Combination = GaussianProduct | FunctionOfSum
