"""Kernels that are read in tiles: of the user's matrices, of our own, or computed from the rows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklcore.geometry import Distances, Geometry, Products, Stored
from mklcore.threads import call_each
from mklcore.tiled import TiledKernels
from mklcore.tiles import whole_matrix
from mklearn._typing import Floats, Indices
from mklearn.banks.called import gram_in_tiles
from mklearn.banks.diagonals import Diagonals
from mklearn.banks.inspection import inspect_matrix
from mklearn.banks.memory import Budget
from mklearn.banks.stores import Block
from mklearn.kernels._binding import group_by_matrix
from mklearn.kernels._columns import take_columns
from mklearn.kernels._mapped import page_releaser
from mklearn.kernels._sum import cosine_factors
from mklearn.kernels._supplied import as_matrices

IDENTITY = (1.0, 0.0, 1.0)  # the profile of a matrix that holds kernel values already
# With fewer columns than this, computing a distance costs no more than reading it.
LEAST_STORED_COLUMNS = 17
# With more rows than this for each column, a fit reads too little of a matrix to repay building it.
MOST_ROWS_PER_COLUMN = 64


class Tiling:
    """Gathers kernels for one `TiledKernels`. It fills in the diagonals of ready matrices."""

    def __init__(self, kernels: Sequence[Any], X: Floats, diagonals: Diagonals) -> None:
        self.indefinite: list[int] = []
        self._kernels, self._X, self._diagonals = kernels, X, diagonals
        self._matrix_bytes = 8 * len(X) ** 2
        self._geometries: list[Geometry] = []
        self._groups: list[list[int]] = []
        self._profiles: list[tuple[float, float, float]] = []

    def add_given(self, chosen: list[int], budget: Budget) -> None:
        """Add `Precomputed` kernels, which are read where they lie."""
        kernels = [self._kernels[j] for j in chosen]
        indices = [k._row_numbers(take_columns(self._X, k.columns)) for k in kernels]
        # Unpickling, as on a cluster, can leave a matrix unaligned.
        matrices = [as_matrices(kernel.K, "K") for kernel in kernels]
        release = page_releaser(matrices, budget.limit)
        self._add_matrices(chosen, matrices, indices, budget.left, release)

    def add_called(self, chosen: list[int], budget: Budget, share: float) -> list[int]:
        """Add the matrices of as many Python kernels as fit, and return the others."""
        count = int(min(len(chosen), share * budget.left / self._matrix_bytes))
        budget.take(count * self._matrix_bytes)
        matrices = [gram_in_tiles(self._kernels[j], self._X, budget.left) for j in chosen[:count]]
        self._add_matrices(chosen[:count], matrices, [np.arange(len(self._X))] * count, budget.left)
        return chosen[count:]

    def add_formulas(self, chosen: list[int], budget: Budget, share: float) -> None:
        """Add kernels of distances or inner products, storing those of the most columns."""
        kernels, X = self._kernels, self._X
        room = share * budget.left
        groups = group_by_matrix(kernels, chosen)
        for group in sorted(groups, key=lambda group: -len(kernels[group[0]].columns)):
            first = kernels[group[0]]
            kind = Distances if first._takes_distances else Products
            geometry: Geometry = kind(X, X, np.array(first.columns, dtype=np.intp))
            least_columns = max(LEAST_STORED_COLUMNS, len(X) / MOST_ROWS_PER_COLUMN)
            if len(first.columns) >= least_columns and self._matrix_bytes <= room:
                room -= self._matrix_bytes
                budget.take(self._matrix_bytes)
                geometry = Stored(whole_matrix(geometry, True), np.arange(len(X)))
            # By mantissa and then exponent, so that each gamma follows its half.
            group.sort(key=lambda j: math.frexp(kernels[j]._profile()[0]))
            self._geometries.append(geometry)
            self._groups.append(group)
            self._profiles += [kernels[j]._profile() for j in group]

    def block(self, cosine: bool) -> Block:
        members = np.array([j for group in self._groups for j in group], dtype=np.intp)
        rows = self._diagonals.row_of[members] * cosine
        factor_of = np.where(rows > 0, np.cumsum(rows > 0, dtype=np.intp) - 1, -1)
        store = TiledKernels(
            self._geometries,
            np.repeat(np.arange(len(self._groups)), [len(group) for group in self._groups]),
            np.array(self._profiles).reshape(-1, 3),
            cosine_factors(self._diagonals.table[rows[rows > 0]]),
            factor_of,
        )
        return Block(store, members, store.residuals)

    def _add_matrices(
        self,
        chosen: list[int],
        matrices: list[NDArray[Any]],
        indices: list[Indices],
        room: float,
        release: Callable[[], None] | None = None,
    ) -> None:
        def inspect(k: int) -> tuple[bool, bool]:
            found = inspect_matrix(self._kernels[chosen[k]], matrices[k], indices[k], room, release)
            self._diagonals.of(chosen[k])[:] = found.diagonal
            return found.needs_symmetrizing, found.indefinite

        for k, (symmetrize, indefinite) in enumerate(call_each(inspect, range(len(chosen)))):
            self._geometries.append(Stored(matrices[k], indices[k], symmetrize, release))
            self._groups.append([chosen[k]])
            self._profiles.append(IDENTITY)
            if indefinite:
                self.indefinite.append(chosen[k])
