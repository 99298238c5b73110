"""Kernels that are read in tiles: of the user's matrices, of our own, or computed from the rows."""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mklcore.geometry import Geometry, Stored
from mklcore.threads import call_each
from mklcore.tiled import TiledKernels
from mklcore.tiles import whole_matrix
from mklearn.banks.called import gram_in_tiles
from mklearn.banks.definiteness import Findings, count_steps, inspect_kernel, is_supplied
from mklearn.banks.stores import Block, Grams
from mklearn.banks.tabulated import Tabulated, WidthTables, bin_distances
from mklearn.common.arrays import Floats, Indices, Mask, spans
from mklearn.common.memory import Budget
from mklearn.common.memory_maps import page_releaser
from mklearn.inputs.matrices import as_matrices
from mklearn.kernels.evaluation import geometry_key, geometry_of, group_by_geometry
from mklearn.kernels.profile import IDENTITY, add_kernels

# A geometry is stored if an entry costs at least max(LEAST_STORED_COST, COST_FOR_EACH_ROW * n)
# nanoseconds. The first is the cost of 17 columns, below which computing is as fast as reading. The
# second grows with n because a fit on more rows reads a smaller share of the matrix.
LEAST_STORED_COST, COST_FOR_EACH_ROW = 1.65, 1.2e-3
MOST_VALUE_BYTES, STRIP_ENTRIES = 2**30, 2**14
LEAST_WIDTHS, LEAST_TABLE_ROWS, WIDEST_RANGE = 5, 400, 1e12
MOST_TABLE_BYTES = 2**26
CALLED_SHARE, GEOMETRY_SHARE, TABLE_SHARE = 0.9, 0.6, 0.1  # of the memory that is left

# Whole matrices on one set of rows, by `geometry_key`, which one bank hands on to the next.
KeptGeometries = dict[Hashable, Floats]


class Tiling:
    """Gathers kernels for one `TiledKernels`, and checks the matrices that came from Python."""

    def __init__(self, grams: Grams, budget: Budget, tests_in_place: bool) -> None:
        self.findings: dict[int, Findings] = {}
        self._grams, self._kernels, self._X = grams, grams.kernels, grams.X
        self._budget, self._tests_in_place = budget, tests_in_place
        self._matrix_bytes = 8 * len(grams.X) ** 2
        self._geometries: list[Geometry] = []
        self._groups: list[list[int]] = []
        self._profiles: list[tuple[float, float, float]] = []

    def add_given(self, chosen: list[int], defers: bool) -> None:
        """Add `Precomputed` kernels, which are read where they lie."""
        kernels = [self._kernels[j] for j in chosen]
        indices = [kernel.row_numbers(self._X) for kernel in kernels]
        # Unpickling, as on a cluster, can leave a matrix unaligned.
        matrices = [as_matrices(kernel.K, "K") for kernel in kernels]
        release = page_releaser(matrices, self._budget.limit)
        self._add_matrices(chosen, matrices, indices, release, defers)

    def add_called(self, chosen: list[int]) -> list[int]:
        """Add the matrices of as many Python kernels as fit, and return the others."""
        count = int(min(len(chosen), CALLED_SHARE * self._budget.left / self._matrix_bytes))
        self._budget.take(count * self._matrix_bytes)
        held, room = chosen[:count], self._budget.left
        matrices = [gram_in_tiles(self._kernels[j], self._X, room) for j in held]
        self._add_matrices(held, matrices, [np.arange(len(self._X))] * count)
        return chosen[count:]

    def add_formulas(self, chosen: list[int], is_reread: bool, kept: KeptGeometries) -> None:
        """Add kernels that have a profile, storing the geometries that are dearest to compute.

        With `is_reread`, a kernel that shares its geometry with no other has its values stored
        instead. Matrices in `kept` are reused, and on return `kept` holds the geometries that this
        store keeps.
        """
        kernels, X = self._kernels, self._X
        groups = group_by_geometry(kernels, chosen)
        least_cost = max(LEAST_STORED_COST, COST_FOR_EACH_ROW * len(X))
        found = [(geometry_of(kernels[group[0]], X), group) for group in groups]
        keeps_values = is_reread and len(groups) * self._matrix_bytes <= MOST_VALUE_BYTES
        found.sort(key=lambda pair: -pair[0].cost)
        wanted = [
            k
            for k, (geometry, group) in enumerate(found)
            if geometry.cost >= least_cost or (keeps_values and len(group) == 1)
        ][: int(min(GEOMETRY_SHARE * self._budget.left / self._matrix_bytes, len(found)))]
        self._budget.take(len(wanted) * self._matrix_bytes)
        keys = {k: geometry_key(kernels[found[k][1][0]]) for k in wanted}
        known = {k: kept[key] for k, key in keys.items() if key in kept and not keeps_values}
        kept.clear()
        new = [k for k in wanted if k not in known]
        # In one block, small matrices get huge pages too, which are far quicker to fill.
        matrices = dict(zip(new, np.empty((len(new), len(X), len(X))), strict=True))
        for k, (geometry, group) in enumerate(found):
            # By mantissa and then exponent, so that each gamma follows its half.
            group.sort(key=lambda j: math.frexp(kernels[j].profiled.profile()[0]))
            formulas = [kernels[j].profiled for j in group]
            profiles = [formula.profile() for formula in formulas]
            if k in keys:
                matrix = known[k] if k in known else whole_matrix(geometry, True, matrices[k])
                if keeps_values and len(group) == 1:
                    _turn_into_values(formulas, matrix)
                    profiles = [IDENTITY]
                else:
                    kept[keys[k]] = matrix
                geometry = Stored(matrix, np.arange(len(X)))
            self._geometries.append(geometry)
            self._groups.append(group)
            self._profiles += profiles

    def block(self) -> Block:
        """Return all the kernels that were added, as one store."""
        members = np.array([j for group in self._groups for j in group], dtype=np.intp)
        factors = [self._grams.row_factors(j) for j in members]
        has_factors = np.array([own is not None for own in factors], dtype=bool)
        store = TiledKernels(
            self._geometries,
            np.repeat(np.arange(len(self._groups)), [len(group) for group in self._groups]),
            np.array(self._profiles).reshape(-1, 3),
            np.array([own for own in factors if own is not None]).reshape(-1, len(self._X)),
            np.where(has_factors, np.cumsum(has_factors, dtype=np.intp) - 1, -1),
        )
        widths = list(self._widths(has_factors)) if len(self._X) >= LEAST_TABLE_ROWS else []
        tabulated = Tabulated(store, widths) if widths else store
        return Block(tabulated, members, tabulated.residuals)

    def _widths(self, has_factors: Mask) -> Iterator[WidthTables]:
        """Tabulate each geometry whose kernels are many plain exponentials, while there is room."""
        stop, room = 0, min(TABLE_SHARE * self._budget.left, MOST_TABLE_BYTES)
        for geometry, group in zip(self._geometries, self._groups, strict=True):
            first, stop = stop, stop + len(group)
            if len(group) < LEAST_WIDTHS or has_factors[first:stop].any():
                continue
            gammas, *others = np.array(self._profiles[first:stop]).T
            if np.any(others) or not 0 < gammas.max() < WIDEST_RANGE * gammas.min():
                continue
            binned = bin_distances(geometry, gammas.min(), gammas.max())
            if (room := room - (n_bytes := 8 * len(group) * binned.n_terms)) < 0:
                return
            self._budget.take(n_bytes)
            yield WidthTables.of(first, binned, gammas)

    def _add_matrices(
        self,
        chosen: list[int],
        matrices: list[NDArray[Any]],
        indices: list[Indices],
        release: Callable[[], None] | None = None,
        defers: bool = False,
    ) -> None:
        """Check the `chosen` kernels' Gram matrices, and add them without copying."""
        room = self._budget.left
        is_in_place = self._tests_in_place and not release
        n_steps = count_steps(len(chosen), len(self._X), room) if is_in_place else 0

        def inspect(k: int) -> Findings:
            kernel, diagonal = self._kernels[chosen[k]], self._grams.diagonals.of(chosen[k])
            steps = n_steps if is_supplied(kernel) else 0
            found = inspect_kernel(kernel, matrices[k], indices[k], room, release, defers, steps)
            diagonal[:] = found.diagonal
            return found._replace(diagonal=diagonal)

        for k, found in enumerate(call_each(inspect, range(len(chosen)))):
            geometry = Stored(matrices[k], indices[k], found.needs_symmetrizing, release)
            self._geometries.append(geometry)
            self._groups.append([chosen[k]])
            self._profiles.append(IDENTITY)
            self.findings[chosen[k]] = found


def _turn_into_values(formulas: list[Any], geometry: Floats) -> None:
    """Overwrite a matrix of distances or inner products with the values of its one kernel."""
    for rows in spans(len(geometry), STRIP_ENTRIES // len(geometry) + 1):
        entries, geometry[rows] = geometry[rows].copy(), 0.0
        add_kernels(formulas, [1.0], entries, geometry[rows])
