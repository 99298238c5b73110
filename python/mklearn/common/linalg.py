"""Cholesky factors, conjugate gradients and least squares.

As in `mklcore.linalg`, a factor is upper triangular, and a set of vectors has one to a row.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dpstrf

from mklcore.linalg import cholesky, matrix_product, solve_triangular
from mklearn.common.arrays import Floats, Indices


def first_factor(shifted: Callable[[float], Floats], shifts: Iterable[float]) -> Floats | None:
    """Return the Cholesky factor of the first shifted(shift) that has one. Each is overwritten."""
    for shift in shifts:
        matrix = shifted(shift)
        if cholesky(matrix):
            return matrix
        del matrix  # Free this one before the next is built.
    return None


def jittered_cholesky(make: Callable[[], Floats], noise: Floats) -> Floats:
    """Return the Cholesky factor of make() + diag(noise), with more noise if rounding needs it."""

    def jittered(share: float) -> Floats:
        matrix = make()
        size = float(np.abs(matrix.diagonal()).max() + noise.min())
        matrix.flat[:: len(matrix) + 1] += noise + (share and max(share * size, 1e-300))
        return matrix

    # No eigenvalue of a kernel passes n times its largest diagonal entry.
    shares = (100.0**k for k in range(-6, 6) if 100.0 ** (k - 1) <= len(noise))
    if (factor := first_factor(jittered, (0.0, *shares))) is None:
        raise ValueError("The kernels' values overflow. Standardise their columns.")
    return factor


def solve_with_factor(factor: Floats, vectors: Floats) -> Floats:
    """Multiply each row of `vectors`, in place, by the inverse of the factored matrix."""
    solve_triangular(factor, vectors, True)
    solve_triangular(factor, vectors, False)
    return vectors


def whitener(gram: Floats) -> Floats:
    """Return the Cholesky factor of a Gram matrix, with a little jitter on its diagonal."""
    return jittered_cholesky(gram.copy, np.full(len(gram), 1e-9 * gram.diagonal().mean()))


def whitened_squares(factor: Floats, vectors: Floats) -> Floats:
    """Return vᵀA⁻¹v for each row v, which is overwritten, from the Cholesky factor of A."""
    solve_triangular(factor, vectors, True)
    return np.einsum("ij,ij->i", vectors, vectors)


class PartialFactor(NamedTuple):
    """A matrix as factor.T @ factor, plus a remainder that is 0 in the rows of the pivots."""

    pivots: Indices
    factor: Floats  # (rank, n). Up to rounding, factor[:, pivots] is upper triangular.
    remainder: Floats  # its diagonal
    is_complete: bool  # whether that is as small as was asked


def pivoted_cholesky(
    rows_of: Callable[[Indices], Floats],
    diagonal: Floats,
    residual: float,
    most_rank: int,
    *,
    floor: Floats | float = 0.0,
    block: int = 96,
    least_pivot: float = 1e-2,
    goes_on: Callable[[], bool] = lambda: True,
) -> PartialFactor:
    """Factor a semidefinite matrix, of which `rows_of` returns some rows in a new array.

    It stops when what is left of each diagonal entry is within the share `residual` of it, plus
    `floor`; or at `most_rank`; or when `goes_on` says no. Each round reads up to `block` rows.
    Pivots under `least_pivot` times the largest remainder wait, since they magnify rounding errors.
    """
    random, pivots = np.random.RandomState(0), np.zeros(0, dtype=np.intp)
    factor, left = np.empty((most_rank, len(diagonal))), np.maximum(diagonal, 0.0)
    allowed = floor + residual * np.abs(diagonal)
    while (rank := len(pivots)) < most_rank and (left > allowed).any() and goes_on():
        least = least_pivot * left[left > allowed].max()
        candidates = np.flatnonzero(left > np.maximum(allowed, least))
        # The largest remainders lie close together, so rows are drawn in proportion to theirs.
        draws = left[candidates] / random.exponential(size=len(candidates))
        rows = np.sort(candidates[np.argsort(-draws)[:block]])
        new = rows_of(rows)
        new -= matrix_product(np.ascontiguousarray(factor[:rank, rows].T), factor[:rank])
        least = max(least, residual * diagonal[rows].max() / 2)
        triangle, order, count, _ = dpstrf(new[:, rows], tol=least, lower=True)
        if (count := min(count, most_rank - rank)) == 0:
            break
        order, added = order[:count] - 1, factor[rank : rank + count]
        added[:] = scipy.linalg.solve_triangular(
            triangle[:count, :count], new[order], lower=True, check_finite=False
        )
        pivots = np.append(pivots, rows[order])
        left -= np.einsum("ki,ki->i", added, added)
        left[pivots] = 0.0
    return PartialFactor(
        pivots, factor[: len(pivots)], np.maximum(left, 0.0), bool((left <= allowed).all())
    )


class ConjugateGradients:
    """The iterates of conjugate gradients on A x = b, for each b along the first axis.

    `times` multiplies by A, and `residual` is b − A @ start. The caller preconditions each
    residual, and decides when to stop.
    """

    def __init__(self, times: Callable[[Floats], Floats], start: Floats, residual: Floats) -> None:
        self.x, self.residual, self._times = start.copy(), residual.copy(), times
        self._direction = np.zeros(start.shape)
        self.restart()

    def restart(self) -> None:
        """Forget the earlier directions, as a change of preconditioner requires."""
        self._size: Floats | float = 0.0

    def step(self, preconditioned: Floats) -> Floats:
        """Take a step, and return each direction's curvature. Without any, that x stays."""
        size = dots(self.residual, preconditioned)
        self._direction = preconditioned + ratios(size, self._size) * self._direction
        change = self._times(self._direction)
        curvature, self._size = dots(self._direction, change), size
        length = ratios(size, curvature)
        self.x += length * self._direction
        self.residual -= length * change
        return curvature


def dots(left: Floats, right: Floats) -> Floats:
    """Return the inner product of each left[k] and right[k], in a shape that broadcasts to them."""
    products = np.einsum("ki,ki->k", left.reshape(len(left), -1), right.reshape(len(right), -1))
    return products.reshape(-1, *[1] * (left.ndim - 1))


def ratios(above: Floats, below: Floats | float) -> Floats:
    """Return above / below, with 0 where `below` is not positive."""
    return (below > 1e-300) * above / np.where(below > 1e-300, below, 1.0)


def least_squares(
    design: Floats, targets: Floats, weights: Floats, cutoff: float | None = None
) -> Floats:
    """Return the shortest C, of shape (c, q), that minimises Σ weights · (targets − C @ design)².

    `design` has the shape (q, n), and `targets` (c, n). Singular values under `cutoff` times the
    largest count as 0; by default, those at the level of rounding.
    """
    roots = np.sqrt(weights)
    solution = np.linalg.lstsq((design * roots).T, (targets * roots).T, rcond=cutoff)[0]
    return np.asarray(solution.T, dtype=np.float64)
