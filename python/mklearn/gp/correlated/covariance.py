"""The covariance V = Σ_j B_j ⊗ K_j + R ⊗ I of T targets on n rows, restricted to the known cells.

P and β are as in `mklearn.gp.covariance`. A vector has the shape (T, n). Its unknown cells are
ignored, and are 0 in any result. `matrices` has each B_j and then R.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import eigh

from mklcore.linalg import (
    cholesky,
    inner_products,
    invert_triangular,
    matrix_product,
    square_triangular,
)
from mklearn.common.arrays import Floats, Mask
from mklearn.gp.covariance import Covariance, NotDefinite, Observations, Spectrum

LEAST_NOISE = 1e-7  # an eigenvalue of R, for targets whose variance is 1
DIAGONALISED_SHARE = 0.25  # of the cells. With more unknown, a Cholesky factor is quicker.


@dataclass(frozen=True)
class Cells:
    """The targets, the design and the kernels, with each row times the root of its precision."""

    y: Floats
    is_known: Mask
    design: Floats  # (q, n). Each target has effects of its own.
    grams: Sequence[Floats]

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(self.grams[0], self.design[:0])

    def under(self, matrices: Floats) -> "CellCovariance":
        """Return the covariance in the quicker of its forms, or raise `NotDefinite`."""
        is_quick = can_diagonalise(self.is_known, len(self.grams))
        return (Diagonalised if is_quick else Dense)(self, matrices)


def can_diagonalise(is_known: Mask, n_kernels: int) -> bool:
    return n_kernels == 1 and bool(np.mean(~is_known) <= DIAGONALISED_SHARE)


def count_bytes(is_known: Mask, n_kernels: int, n_effects: int) -> int:
    """Return the memory that a search needs, with two covariances at a time."""
    n_targets, n_rows = is_known.shape
    n_vectors = (n_kernels + 1) * n_targets * (n_targets + 1) // 2 + n_targets * n_effects
    entries = (n_kernels + 1) * n_rows**2 + 6 * n_vectors * (is_known.size + n_vectors)
    if can_diagonalise(is_known, n_kernels):
        return 8 * (entries + 4 * n_rows**2 + 6 * np.count_nonzero(~is_known) * is_known.size)
    return 8 * (entries + 2 * n_rows**2 + 4 * np.count_nonzero(is_known) ** 2)


class Dense:
    """Any kernels and any missing cells, by a Cholesky factor of V."""

    def __init__(self, cells: Cells, matrices: Floats) -> None:
        self._cells, known = cells, cells.is_known
        self._targets, self._rows = np.nonzero(known)  # of each known cell
        ends = np.cumsum([0, *known.sum(axis=1)]).tolist()
        self._spans = list(map(slice, ends, ends[1:]))
        gram = np.zeros((ends[-1], ends[-1]))
        for j, a, span, K in self._strips():
            gram[span, span.start :] += matrices[j, a, self._targets[span.start :]] * K
        design = np.kron(np.eye(len(known)), cells.design)[:, known.ravel()].astype(float)
        observations = Observations.of(cells.y[known][None], np.ones(len(gram)), design)
        self._inner = inner = Covariance(observations, gram, LEAST_NOISE)
        self.value, self.effects_root = float(inner.values[0]), inner.effects_root

    def solve(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return P v for each vector v, and the fixed effects that v would have as targets."""
        inner, result = self._inner, np.zeros(vectors.shape)
        known = np.ascontiguousarray(vectors[:, self._cells.is_known])
        along = inner_products(known, inner.absorbed)
        solved = inner_products(matrix_product(known, inner.root), inner.root)
        result[:, self._cells.is_known] = solved - along @ inner.absorbed
        return result, along @ self.effects_root

    def traces(self) -> Floats:
        """Return tr(P_ab K) for each kernel and then the identity, and each pair of targets."""
        P, size = self._precision(), len(self._spans)
        traces = np.zeros((len(self._cells.grams) + 1, size, size))
        for j, a, span, K in self._strips():
            by_cell = np.einsum("ik,ik->k", P[span, span.start :], K)
            traces[j, a] = np.bincount(self._targets[span.start :], by_cell)
        return traces + np.triu(traces, 1).swapaxes(1, 2)

    def row_blocks(self) -> Floats:
        """Return the block of P among each row's cells, in the shape (n, T, T)."""
        known = self._cells.is_known
        places = (known.cumsum().reshape(known.shape) - 1).T
        pairs = np.sort(np.broadcast_arrays(places[:, None], places[..., None]), axis=0)
        return self._precision()[tuple(pairs)] * known.T[:, None] * known.T[..., None]

    def _strips(self) -> Iterator[tuple[int, int, slice, Any]]:
        """Yield each kernel j, and the identity, from target a's span of cells to those onwards."""
        for a, span in enumerate(self._spans):
            rows, onwards = self._rows[span], self._rows[span.start :]
            for j, K in enumerate(self._cells.grams):
                yield j, a, span, K[rows].take(onwards, axis=1)
            yield -1, a, span, rows[:, None] == onwards

    def _precision(self) -> Floats:
        """Return the blocks of P on and above the diagonal."""
        inner, P = self._inner, np.zeros_like(self._inner.root)
        square_triangular(inner.root, P)
        for span in self._spans:
            P[span, span] = np.triu(P[span, span]) + np.triu(P[span, span], 1).T
            P[span, span.start :] -= inner.absorbed[:, span].T @ inner.absorbed[:, span.start :]
        return P


class Diagonalised:
    """One kernel. Its eigenvectors, and those of B against R, make V diagonal on all the cells.

    Each unknown cell then gets a fixed effect of its own, which takes it out of the likelihood.
    """

    def __init__(self, cells: Cells, matrices: Floats) -> None:
        (self._values, self._vectors), self._is_known = cells.spectrum, cells.is_known
        n_targets, n_rows = cells.y.shape
        noise = matrices[-1] + LEAST_NOISE * np.eye(n_targets)
        ratios, self._basis = eigh(matrices[0], noise)
        self._roots = (1 + np.outer(ratios.clip(min=0), self._values)) ** -0.5
        targets, rows = np.nonzero(~cells.is_known)
        count = n_targets * len(cells.design)
        targets = np.append(np.arange(count) // len(cells.design), targets)
        rotated = inner_products(cells.design, self._vectors)
        rotated = np.vstack([*[rotated] * n_targets, self._vectors.T[rows]])
        design = self._basis[targets, :, None] * self._roots * rotated[:, None]
        design = design.reshape(len(targets), -1)
        if not cholesky(factor := inner_products(design, design)):
            raise NotDefinite
        log_size = 2 * (np.log(factor.diagonal()).sum() - np.log(self._roots).sum())
        log_size += n_rows * np.linalg.slogdet(noise)[1]
        inverse = np.ascontiguousarray(invert_triangular(factor).T)
        self._directions, self.effects_root = matrix_product(inverse, design), inverse[:, :count]
        squares = np.square(self._whitened(cells.y[None])[0]).sum()
        constant = (cells.y.size - len(targets)) * math.log(2 * math.pi)
        self.value = float(squares + log_size + constant) / 2

    def solve(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return P v for each vector v, and the fixed effects that v would have as targets."""
        whitened, along = self._whitened(vectors)
        return self._lifted(whitened) * self._is_known, along @ self.effects_root

    def traces(self) -> Floats:
        """Return tr(P_ab K) for the kernel and then the identity, and each pair of targets."""
        weights = np.array([self._values, np.ones(len(self._values))])
        absorbed = self._directions.reshape(-1, *self._roots.shape) * self._roots
        blocks = -(absorbed.T @ absorbed.transpose(2, 0, 1))
        blocks += self._roots.T[:, None] ** 2 * np.eye(len(self._roots))
        return self._basis @ np.einsum("ji,iab->jab", weights, blocks) @ self._basis.T

    def row_blocks(self) -> Floats:
        """Return the block of P among each row's cells, in the shape (n, T, T)."""
        diagonals = matrix_product(self._roots**2, np.square(self._vectors))
        absorbed, known = self._lifted(self._directions), self._is_known.T
        blocks = self._basis * diagonals.T[:, None] @ self._basis.T
        blocks -= absorbed.T @ absorbed.transpose(2, 0, 1)
        return blocks * known[:, None] * known[..., None]

    def _whitened(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return whitened vectors less their part along the fixed effects, and that part."""
        flat = (vectors * self._is_known).reshape(-1, vectors.shape[-1])
        rotated = inner_products(np.ascontiguousarray(flat), self._vectors).reshape(vectors.shape)
        whitened = (self._basis.T @ rotated * self._roots).reshape(len(vectors), -1)
        along = inner_products(whitened, self._directions)
        return whitened - matrix_product(along, self._directions), along

    def _lifted(self, whitened: Floats) -> Floats:
        rotated = self._basis @ (whitened.reshape(-1, *self._roots.shape) * self._roots)
        flat = rotated.reshape(-1, rotated.shape[-1])
        return matrix_product(flat, self._vectors).reshape(rotated.shape)


CellCovariance: TypeAlias = Dense | Diagonalised
