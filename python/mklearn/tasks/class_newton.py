"""Crammer and Singer's dual on an ill-conditioned kernel, where sweeps over the rows crawl.

This is the proximal method of multipliers. Each of its subproblems is smooth and unconstrained in
the coefficients w of the primal function, and Newton's method solves it in a few steps, however
many entries reach or leave their bounds.
"""

import time
from typing import NamedTuple

import numpy as np

from mklcore.class_sweeps import project_rows
from mklcore.linalg import cholesky, inner_products, solve_triangular
from mklcore.rows import RowCache
from mklearn.common.arrays import Floats, Mask
from mklearn.common.linalg import solve_with_factor

CENTRE_ROWS = 32
MAX_ROUNDS, MAX_STEPS, EASY_STEPS, MAX_SHRINKS = 60, 30, 6, 30
FIRST_RIDGE, LEAST_RIDGE = 1e-3, 1e-10  # as shares of the kernel's stiffness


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
        self._inverses = [_inverse(matrix[np.ix_(own, own)]) for own in self._positions]
        matrix[:] = 0.0
        for positions, inverse in zip(self._positions, self._inverses, strict=True):
            matrix[np.ix_(positions, positions)] += inverse
        self._schur = _factor(matrix)

    def solve(self, vectors: Floats) -> Floats:
        """Apply the inverse to each row of `vectors`, which is ordered as `free.nonzero()`."""
        ends = np.cumsum([len(positions) for positions in self._positions])[:-1]
        parts = [part.copy() for part in np.split(vectors, ends, axis=1)]
        blocks = list(zip(self._positions, self._inverses, parts, strict=True))
        multipliers = np.zeros((len(vectors), len(self._schur)))
        for positions, inverse, part in blocks:
            multipliers[:, positions] += inner_products(part, inverse)
        solve_with_factor(self._schur, multipliers)
        for positions, inverse, part in blocks:
            part[:] = inner_products(part - np.take(multipliers, positions, axis=1), inverse)
        return np.hstack(parts)


def _factor(matrix: Floats) -> Floats:
    if not cholesky(matrix):
        raise np.linalg.LinAlgError
    return matrix


def _inverse(matrix: Floats) -> Floats:
    columns = np.eye(len(matrix))
    solve_triangular(_factor(matrix), columns, False)
    columns = np.ascontiguousarray(columns.T)
    return inner_products(columns, columns)


def proximal_newton(
    kernel: CentredKernel,
    target: Floats,
    upper: Floats,
    coef: Floats,
    bias: Floats,
    tolerance: float,
    imbalance: float,
    deadline: float,
) -> tuple[Floats, Floats]:
    """Return better coefficients and biases. The stopping rule is that of `sweep_rows`."""
    ridge, least_ridge = FIRST_RIDGE * kernel.stiffness, LEAST_RIDGE * kernel.stiffness
    w, best, idle = coef, np.inf, 0
    for _ in range(MAX_ROUNDS):
        subproblem = _Subproblem(kernel, target - bias[:, None], upper, coef, ridge)
        try:
            w, moved, steps = subproblem.solve(w, tolerance, deadline)
        except np.linalg.LinAlgError:
            ridge = least_ridge = 100 * ridge
            continue
        if steps == MAX_STEPS:  # Newton's method did not converge: retry with a larger ridge.
            ridge, idle = 10 * ridge, idle + 1
        else:
            coef, sums = moved, moved.sum(axis=1)
            gradient = subproblem.target - kernel.dot(coef)
            rise = np.where(coef < upper, gradient, -np.inf).max(axis=0) - gradient.min(axis=0)
            residual, mass = np.abs(sums).max(), np.maximum(coef, 0.0).sum() / len(coef)
            error = max(rise.max(), kernel.stiffness * residual)
            if error <= tolerance and residual <= imbalance * mass:
                break
            bias = bias + kernel.stiffness * sums
            best, idle = min(best, error), 0 if error < best or ridge > least_ridge else idle + 1
            if steps <= EASY_STEPS:
                ridge = max(ridge / 5, least_ridge)
        if idle > 4 or time.perf_counter() > deadline:
            break
    return coef, bias


class _Subproblem(NamedTuple):
    """Maximise target·x - x·Qx / 2 - ridge |x - centre|² / 2 within each row's constraints."""

    kernel: CentredKernel
    target: Floats
    upper: Floats
    centre: Floats
    ridge: float

    def solve(self, w: Floats, tolerance: float, deadline: float) -> tuple[Floats, Floats, int]:
        """Solve w = `_response`(Qw) by Newton's method. Return w, its response and the steps."""
        outputs = self.kernel.dot(w)
        coef = self._response(outputs)
        for step in range(MAX_STEPS):
            move = coef - w
            change = self.kernel.dot(move)
            allowed = max(0.3 * self.ridge * np.abs(coef - self.centre).max(), 0.1 * tolerance)
            if np.abs(change).max() <= allowed or time.perf_counter() > deadline:
                return w, coef, step
            free, correction = movable(coef, self.upper), np.zeros(w.shape)
            if free.any():
                face = ClassFace(self.kernel, free, self.ridge)
                correction[free] = face.solve(change[free][None])[0]
            move -= correction
            change -= self.kernel.dot(correction)
            length, coef = self._line_search(w, outputs, coef, move, change)
            if length == 0:  # Rounding leaves no descent direction.
                return w, coef, step
            w, outputs = w + length * move, outputs + length * change
        return w, coef, MAX_STEPS

    def _response(self, outputs: Floats) -> Floats:
        """Return the best x when Qx is replaced by fixed `outputs`."""
        gradient = self.target - outputs
        gradient -= gradient.min(axis=0)
        return project_rows(self.centre + gradient / self.ridge, self.upper)

    def _line_search(
        self, w: Floats, outputs: Floats, coef: Floats, move: Floats, change: Floats
    ) -> tuple[float, Floats]:
        """Return a step length near the minimum along `move`, and the response there.

        It bisects on the slope, because differences of values are lost in rounding.
        """
        first = float(((w - coef) * change).sum())
        low, high, length = 0.0, 1.0, 1.0
        for _ in range(MAX_SHRINKS if first < 0 else 0):
            trial = self._response(outputs + length * change)
            slope = float(((w + length * move - trial) * change).sum())
            if abs(slope) <= -0.1 * first or (slope < 0 and length == 1):
                return length, trial
            if slope < 0:
                low, coef = length, trial
            else:
                high = length
            length = (low + high) / 2 if low else high / 4
        return low, coef
