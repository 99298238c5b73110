"""Linear algebra on the coefficients of Crammer and Singer's dual that are free to move."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mklcore.linalg import cholesky, inner_products, solve_triangular
from mklcore.rows import RowCache
from mklearn.common.arrays import Floats
from mklearn.common.linalg import solve_with_factor

CENTRE_ROWS = 32
Mask = NDArray[np.bool_]


class CentredKernel(NamedTuple):
    """The matrix K[i, j] - shifts[i] - shifts[j]: K about a centre, plus the constant `stiffness`.

    On vectors that sum to 0 it acts as K does, and it charges the others for their sum.
    """

    kernel: RowCache
    centre: Floats  # each row's inner product with it
    offset: float  # its squared norm
    stiffness: float

    @classmethod
    def of(cls, kernel: RowCache, least_stiffness: float) -> "CentredKernel":
        rows = np.linspace(0, kernel.size - 1, min(kernel.size, CENTRE_ROWS)).astype(np.intp)
        shares = np.zeros((1, kernel.size))
        shares[0, rows] = 1 / len(rows)
        centre = kernel.dot(shares)[0]
        offset, diagonal = float(centre[rows].mean()), kernel.submatrix(rows).trace() / len(rows)
        variance = max(diagonal - offset, 1e-9 * abs(diagonal))
        return cls(kernel, centre, offset, max(variance, least_stiffness))

    @property
    def shifts(self) -> Floats:
        return self.centre - (self.offset + self.stiffness) / 2

    def dot(self, coef: Floats) -> Floats:
        shifts = self.shifts
        sums, moments = coef.sum(axis=1, keepdims=True), (coef * shifts).sum(axis=1, keepdims=True)
        return self.kernel.dot(coef) - sums * shifts - moments


def movable(coef: Floats, upper: Floats) -> Mask:
    """Mark the entries below their bound, in the rows that have at least two."""
    below = coef < upper
    return below & (below.sum(axis=0) > 1)


def face_cost(free: Mask) -> float:
    """Return about how many multiplications a `ClassFace` takes."""
    return float((free.sum(axis=1) ** 3.0).sum() + free.any(axis=0).sum() ** 3.0 / 3)


def face_fits(free: Mask, kernel: RowCache) -> bool:
    """Say whether the matrices of a `ClassFace` have room."""
    blocks = free.sum(axis=1) ** 2.0
    return bool(8 * (free.any(axis=0).sum() ** 2 + blocks.sum() + 3 * blocks.max()) <= kernel.room)


class ClassFace:
    """The inverse of a kernel plus `ridge` on moves of the `free` entries that keep each row's sum.

    The classes share nothing but those sums. So each has a factor of its own, and one more matrix,
    the Schur complement, gives the sums' multipliers. Raises LinAlgError if one has no factor.
    """

    def __init__(self, kernel: CentredKernel, free: Mask, ridge: float) -> None:
        rows = np.flatnonzero(free.any(axis=0))
        shifts = kernel.shifts[rows]
        matrix = kernel.kernel.submatrix(rows)
        matrix -= shifts
        matrix -= shifts[:, None]
        matrix.flat[:: len(rows) + 1] += ridge
        self._positions = [np.flatnonzero(positions[rows]) for positions in free]
        self._inverses = [
            _inverse(matrix[np.ix_(positions, positions)]) for positions in self._positions
        ]
        matrix[:] = 0.0
        for positions, inverse in zip(self._positions, self._inverses, strict=True):
            matrix[np.ix_(positions, positions)] += inverse
        self._schur = _factor(matrix)

    def solve(self, vectors: Floats) -> Floats:
        """Apply the inverse to each row of `vectors`, which is ordered as `free.nonzero()`."""
        ends = np.cumsum([len(positions) for positions in self._positions])[:-1]
        parts = [np.ascontiguousarray(part) for part in np.split(vectors, ends, axis=1)]
        blocks = list(zip(self._positions, self._inverses, parts, strict=True))
        multipliers = np.zeros((len(vectors), len(self._schur)))
        for positions, inverse, part in blocks:
            multipliers[:, positions] += inner_products(part, inverse)
        solve_with_factor(self._schur, multipliers)
        return np.hstack(
            [
                inner_products(part - np.take(multipliers, positions, axis=1), inverse)
                for positions, inverse, part in blocks
            ]
        )


def _factor(matrix: Floats) -> Floats:
    if not cholesky(matrix):
        raise np.linalg.LinAlgError
    return matrix


def _inverse(matrix: Floats) -> Floats:
    columns = np.eye(len(matrix))
    solve_triangular(_factor(matrix), columns, False)
    columns = np.ascontiguousarray(columns.T)
    return inner_products(columns, columns)
