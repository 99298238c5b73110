"""Factors and inverses of the kernel on a face: the rows whose coefficients are at no bound."""

import numpy as np

from mklcore.linalg import cholesky, inner_products, solve_triangular
from mklcore.rows import KernelRows, RowCache
from mklearn.common.arrays import Floats, Indices
from mklearn.common.linalg import first_factor
from mklearn.tasks.conjugate import BlockSystem, can_factor

RIDGES = (1e-13, 1e-10, 1e-7, 1e-4)  # shares of the diagonal, tried until a face has a factor


def factor_face(kernel: KernelRows, free: Indices) -> Floats | None:
    """Return a Cholesky factor that acts as K[free][:, free] on vectors that sum to zero."""
    # A constant changes nothing on such vectors, and makes the matrix better conditioned.
    return factor_block(kernel, free, lift=1.0) if len(free) > 1 else None


def factor_block(kernel: KernelRows, free: Indices, lift: float = 0.0) -> Floats | None:
    """Return the Cholesky factor of K[free][:, free] plus `lift` times its mean diagonal."""

    def shifted(ridge: float) -> Floats:
        matrix = kernel.submatrix(free)
        matrix += lift * abs(matrix.trace()) / len(free)
        matrix.flat[:: len(free) + 1] *= 1 + ridge
        return matrix

    return first_factor(shifted, RIDGES)


def whiten(kernel: RowCache, free: Indices, products: Floats) -> Floats:
    """Return B with B @ B.T = products @ P @ products.T, where P inverts the kernel on the face."""
    if not can_factor(kernel, len(free)):
        return BlockSystem(kernel, free).whiten(products)
    factor = factor_face(kernel, free)
    if factor is None:
        return products[:, :0]
    vectors = np.empty((len(products) + 1, len(free)))
    vectors[0] = 1.0
    np.subtract(products, products.mean(axis=1, keepdims=True), out=vectors[1:])
    solve_triangular(factor, vectors, True)
    return off_constraint(vectors)


def whiten_freely(kernel: RowCache, free: Indices, vectors: Floats) -> Floats:
    """Return B with B @ B.T = vectors @ inv(K[free][:, free]) @ vectors.T, in place."""
    if not can_factor(kernel, len(free)):
        return BlockSystem(kernel, free, balanced=False).whiten(vectors)
    factor = factor_block(kernel, free)
    if factor is None:
        return vectors[:, :0]
    solve_triangular(factor, vectors, True)
    return vectors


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
