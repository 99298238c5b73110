"""Factors and inverses of the kernel on a face: the rows whose coefficients are at no bound.

Where a factor would be too large or too slow, conjugate gradients take its place.
"""

import time

import numpy as np
from scipy.linalg import eigh

from mklcore.deadline import seconds_left
from mklcore.linalg import cholesky, inner_products, matrix_product, solve_triangular
from mklcore.rows import KernelRows, RowCache
from mklearn.common.arrays import Floats, Indices, Mask
from mklearn.common.linalg import (
    ConjugateGradients,
    PartialFactor,
    dots,
    first_factor,
    pivoted_cholesky,
    ratios,
    solve_with_factor,
)

FACTOR_COST = 0.02  # nanoseconds for each of the n³ of a Cholesky factor
USUAL_PRODUCTS = 150  # that the iterations and their preconditioner cost
MOST_RANK, PIVOTS = 1024, 32  # of the preconditioner, and rows of it that are found together
CLOSING_PRODUCTS = 2  # that certifying a result takes. They must fit before the deadline too.
HESSIAN_ACCURACY, HESSIAN_STEPS = 0.03, 25

RIDGES = (1e-13, 1e-10, 1e-7, 1e-4)  # shares of the diagonal, tried until a face has a factor


def has_time_for(nanoseconds: float) -> bool:
    """Say whether a job takes at most half of the time before the deadline, or 10 ms."""
    return nanoseconds / 1e9 <= max(seconds_left() / 2, 0.01)


def can_factor(kernel: RowCache, count: int) -> bool:
    """Say whether the Cholesky factor of `count` rows fits in memory and time, and pays."""
    if 8 * count**2 > kernel.room or not has_time_for(FACTOR_COST * count**3):
        return False
    width = count if kernel.product_cost(count) > kernel.product_cost(1) else kernel.size
    iterating = USUAL_PRODUCTS * kernel.product_cost(count) * width
    return count <= MOST_RANK or FACTOR_COST * count**3 <= iterating


class BlockSystem:
    """A = K[rows][:, rows] + diag(ridge), on the vectors that sum to 0 if `balanced`.

    The preconditioner is a partial Cholesky factor plus the diagonal that it leaves. For a kernel
    of low rank, that is A itself.
    """

    def __init__(
        self, kernel: RowCache, rows: Indices, ridge: Floats | float = 0.0, balanced: bool = True
    ) -> None:
        self._kernel, self._rows, self._ridge = kernel, rows, ridge
        self.is_definite = True  # as far as is known
        diagonal = kernel.diagonal_entries()[rows]
        _, factor, left, _ = partial_factor(kernel, rows, min(MOST_RANK, len(rows) // 2), ridge)
        floor = 1e-10 * np.abs(diagonal).mean() + 1e-300
        self._roots = 1 / np.sqrt(np.maximum(left + ridge, floor))
        factor *= self._roots
        self._factor = factor
        self._core = inner_products(factor, factor)
        self._core.flat[:: len(factor) + 1] += 1
        if not cholesky(self._core):
            self._factor, self._core = factor[:0], np.empty((0, 0))
        self._balance = self._approximate(np.ones((1, len(rows)))) if balanced else None

    def times(self, vectors: Floats) -> Floats:
        """Return A times each row of `vectors`."""
        coef = np.zeros((len(vectors), self._kernel.size))
        coef[:, self._rows] = vectors
        return self._kernel.dot(coef, self._rows) + self._ridge * vectors

    def solve(
        self, right: Floats, start: Floats, accuracy: float, max_steps: int, deadline: float
    ) -> Floats:
        """Minimise each x @ A @ x / 2 - right @ x from `start`, to about `accuracy`² of it.

        With a ridge, the residual's own loss, which is the duality gap, must reach `accuracy` too.
        It stops early, and clears `is_definite`, on a direction without curvature.
        """
        search = ConjugateGradients(self.times, start, right - self.times(start))
        for _ in range(max_steps):
            began = time.perf_counter()
            residual = search.residual = self._centred(search.residual)
            step = self._precondition(residual)
            allowed = accuracy * np.abs(dots(search.x, right + residual))
            loss = dots(residual, ratios(residual, self._ridge))
            is_open = (dots(residual, step) > accuracy * allowed) | (loss > allowed / 10)
            if not is_open.any():
                break
            if (is_open & (search.step(step) < 0)).any():
                self.is_definite = False
                break
            now = time.perf_counter()
            if now + CLOSING_PRODUCTS * (now - began) > deadline:
                break
        return search.x

    def whiten(self, vectors: Floats) -> Floats:
        """Return B, where B @ B.T is a little below vectors @ inv(A) @ vectors.T."""
        vectors = self._centred(np.ascontiguousarray(vectors))
        basis = self.solve(
            vectors, np.zeros(vectors.shape), HESSIAN_ACCURACY, HESSIAN_STEPS, np.inf
        )
        return whiten_in_span(vectors, basis, self.times(basis))

    def _approximate(self, vectors: Floats) -> Floats:
        """Apply the preconditioner's inverse by Woodbury's identity, without the constraint."""
        scaled = vectors * self._roots
        amounts = solve_with_factor(self._core, inner_products(scaled, self._factor))
        return (scaled - matrix_product(amounts, self._factor)) * self._roots

    def _precondition(self, vectors: Floats) -> Floats:
        steps = self._approximate(vectors)
        if self._balance is not None:
            steps -= ratios(steps.sum(axis=1, keepdims=True), self._balance.sum()) * self._balance
        return self._centred(steps)

    def _centred(self, vectors: Floats) -> Floats:
        return vectors if self._balance is None else vectors - vectors.mean(axis=1, keepdims=True)


def partial_factor(
    kernel: RowCache, rows: Indices, rank: int, ridge: Floats | float
) -> PartialFactor:
    """Factor the kernel on `rows`, until what is left is small beside `ridge`, or up to `rank`."""
    time_for_steps = 0.75 * seconds_left()
    return pivoted_cholesky(
        lambda pivots: kernel.block(rows[pivots], rows),
        kernel.diagonal_entries()[rows],
        residual=1e-12,
        most_rank=int(min(rank, kernel.room / (12 * len(rows)))),
        floor=np.maximum(1e-3 * ridge, 2 * kernel.ridge),
        block=PIVOTS,
        least_pivot=1e-8,  # A preconditioner needs few digits.
        goes_on=lambda: seconds_left() >= time_for_steps,
    )


def whiten_in_span(vectors: Floats, basis: Floats, products: Floats) -> Floats:
    """Return a factor of vectors @ inv(A) @ vectors.T, from approximate solves.

    `basis` approximates vectors @ inv(A), and `products` is basis @ A. The result is exact for A
    restricted to the span of `basis`, and so semidefinite however rough the solves are.
    """
    gram = inner_products(basis, products)
    units = ratios(np.ones(len(gram)), np.sqrt(np.abs(gram.diagonal())))
    values, directions = eigh(np.nan_to_num(gram * np.outer(units, units)))
    kept = values > 1e-12
    mixing = (directions[:, kept] / np.sqrt(values[kept])).T * units
    return inner_products(inner_products(vectors, basis), np.ascontiguousarray(mixing))


def factor_face(kernel: KernelRows, free: Indices, balanced: bool = True) -> Floats | None:
    """Return a Cholesky factor that acts as K[free][:, free], or None if there is none.

    If `balanced`, it does so only on the vectors that sum to 0.
    """

    def shifted(ridge: float) -> Floats:
        matrix = kernel.submatrix(free)
        if balanced:  # A constant changes nothing on those, and improves the condition.
            matrix += abs(matrix.trace()) / len(free)
        matrix.flat[:: len(free) + 1] *= 1 + ridge
        return matrix

    return first_factor(shifted, RIDGES) if len(free) > balanced else None


def whiten(kernel: RowCache, free: Mask, vectors: Floats, balanced: bool = True) -> Floats:
    """Return B with B @ B.T = vectors @ P @ vectors.T. It overwrites `vectors`.

    Their columns are ordered as `free.nonzero()`. P inverts the kernel on each output's free rows,
    for the moves that keep that output's sum if `balanced`.
    """

    def on_face(rows: Indices, part: Floats) -> Floats:
        if not can_factor(kernel, len(rows)):
            return BlockSystem(kernel, rows, balanced=balanced).whiten(part)
        if (factor := factor_face(kernel, rows, balanced)) is None:
            return part[:, :0]
        if balanced:
            part -= part.mean(axis=1, keepdims=True)
            return whiten_balanced(factor, part)
        part = np.ascontiguousarray(part)
        solve_triangular(factor, part, True)
        return part

    parts = np.split(vectors, np.cumsum(free.sum(axis=1))[:-1], axis=1)
    return np.hstack(list(map(on_face, map(np.flatnonzero, free), parts)))


def whiten_balanced(factor: Floats, vectors: Floats) -> Floats:
    """Whiten `vectors` by a Cholesky factor, for the moves that sum to 0."""
    whitened = np.ones((len(vectors) + 1, len(factor)))
    whitened[1:] = vectors
    solve_triangular(factor, whitened, True)
    return off_constraint(whitened)


def off_constraint(vectors: Floats) -> Floats:
    """Project the rows after the first orthogonally to the first, in place, and return them."""
    normal, others = vectors[0], vectors[1:]
    others -= np.outer((others * normal).sum(axis=1), normal / np.square(normal).sum())
    return others


def narrowed(factor: Floats) -> Floats:
    """Return F with F @ F.T = factor @ factor.T, and if possible no more columns than rows."""
    if factor.shape[1] <= len(factor):
        return factor
    matrix = inner_products(factor, factor)
    matrix.flat[:: len(matrix) + 1] = matrix.diagonal() * (1 + 1e-12) + 1e-100
    return np.triu(matrix).T.copy() if cholesky(matrix) else factor
