"""Gaussian conditioning: the restricted likelihood, solves, left-out errors and variances.

With the covariance V and the design Z, P = V⁻¹ − V⁻¹Z(ZᵀV⁻¹Z)⁻¹ZᵀV⁻¹ and β = Py. The negative log
restricted likelihood is

    L = (yᵀβ + log|V| + log|ZᵀV⁻¹Z|) / 2,   whose derivative is   (tr(P dV) − βᵀ dV β) / 2.

A prior on the fixed effects adds its precision to ZᵀV⁻¹Z. V comes in three forms. `Covariance`
holds a Cholesky factor. Under a `LowRank` kernel the same class works in a few coordinates.
`Spectrum` holds an eigendecomposition, which serves every ratio of the signal to the noise.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh, qr
from scipy.linalg.blas import get_blas_funcs

from mklcore.deadline import OutOfTime, check_deadline, seconds_left
from mklcore.linalg import (
    cholesky,
    inner_products,
    invert_triangular,
    matrix_product,
    square_triangular,
)
from mklearn.common.arrays import Floats, Indices, spans

LEAST_NOISE = 1e-9  # for targets whose variance is 1
RANK = 1e-9  # Directions of a design that are this much shorter than the longest are rounding.
MOST_OUTPUTS = 64  # More are replaced by so many random mixtures, for the information alone.
BATCH_ENTRIES = 2**22
LEAST_SINGLE_PIVOT = 1e-4  # of its diagonal entry. Below that, single precision is too coarse.


class NotDefinite(Exception):
    """A covariance is not positive definite, to working precision."""


class LowRank(NamedTuple):
    """A kernel of low rank: f(rows) = f(support) @ interpolation."""

    support: Indices
    interpolation: Floats


@dataclass(frozen=True)
class Observations:
    """targets = mixing @ f(support) + fixed effects on `design` + white noise, in m coordinates.

    The coordinates are the rows times the roots of their precisions; or, if the kernels have low
    rank, a `basis` of the space that they and the design span. What lies `outside` it is noise.
    """

    targets: Floats  # (n_outputs, m)
    mixing: Floats  # (m, n_support), or its diagonal
    roots: Floats  # of the n rows' precisions
    design: Floats  # (q, m), orthonormal
    from_design: Floats  # takes the rows' own design to that one
    lengths: Floats  # the singular values of the rows' own design
    effect_precision: float  # of the prior on the effects of the rows' own design; 0 if it is flat
    basis: Floats | None = None  # (m, n)
    outside: Floats = field(default_factory=lambda: np.zeros((1, 1)))  # (n_outputs, n)

    @classmethod
    def of(
        cls,
        targets: Floats,
        precisions: Floats,
        design: Floats,
        effect_precision: float = 0.0,
        low_rank: LowRank | None = None,
    ) -> "Observations":
        """Whiten `targets` and `design`, whose columns are the rows, by the rows' `precisions`."""
        roots = np.sqrt(precisions)
        left, lengths, directions = np.linalg.svd(design * roots, full_matrices=False)
        kept = lengths > RANK * lengths[0]
        design, targets = map(np.ascontiguousarray, (directions[kept], targets * roots))
        from_design, lengths = left.T[kept] / lengths[kept, None], lengths[kept]
        if low_rank is None:
            return cls(targets, roots, roots, design, from_design, lengths, effect_precision)
        spanning = np.vstack([low_rank.interpolation * roots, design])
        columns, triangle = qr(spanning.T, mode="economic", overwrite_a=True, check_finite=False)
        basis = np.ascontiguousarray(columns.T)
        inside = inner_products(targets, basis)
        return cls(
            targets=inside,
            mixing=np.ascontiguousarray(triangle[:, : len(low_rank.support)]),
            roots=roots,
            design=inner_products(design, basis),
            from_design=from_design,
            lengths=lengths,
            effect_precision=effect_precision,
            basis=basis,
            outside=targets - matrix_product(inside, basis),
        )

    @property
    def size(self) -> int:
        return self.targets.shape[1]

    @property
    def n_outside(self) -> int:
        return len(self.roots) - self.size

    @property
    def freedom(self) -> int:
        """The degrees of freedom that the fixed effects leave to each output."""
        return len(self.roots) - len(self.design)

    @property
    def constant(self) -> float:
        """The part of one output's negative log density that no variance changes."""
        count = len(self.design)
        prior = math.log(self.effect_precision or 2 * math.pi) * count / 2
        volume = np.log(self.lengths).sum() - np.log(self.roots).sum()
        return len(self.roots) / 2 * math.log(2 * math.pi) - prior + float(volume)

    def squares_outside(self) -> Floats:
        """Return each output's sum of squares outside the basis."""
        return np.einsum("ci,ci->c", self.outside, self.outside) * np.ones(len(self.targets))

    def lift(self, vectors: Floats) -> Floats:
        """Map vectors from the m coordinates back to the n rows."""
        if self.basis is None:
            return vectors
        return matrix_product(np.ascontiguousarray(vectors), self.basis)

    def left_out_errors(
        self, coef: Floats, diagonals: Floats, noise: Floats, outputs: Indices | slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """Return each row's error if it is left out, and that error's variance.

        They are β_i / P_ii and 1 / P_ii, from the lifted P's `diagonals` within the basis. A row
        that alone decides a fixed effect with a flat prior cannot be predicted, and gets NaN.
        """
        noise, coef = noise[:, None], self.lift(coef)
        if self.basis is not None:
            coef = coef + self.outside[outputs] / noise
            diagonals = diagonals + (1 - np.einsum("ki,ki->i", self.basis, self.basis)) / noise
        if not self.effect_precision:
            leverages = np.square(self.lift(self.design)).sum(axis=0)
            diagonals = np.where((leverages < 1 - 1e-9) & (diagonals > 0), diagonals, np.nan)
        return coef / diagonals / self.roots, 1 / diagonals / self.roots**2


def mixed(values: Floats, mixing: Floats) -> Floats:
    """Return values on the support rows, along the last axis, in the observations' coordinates."""
    if mixing.ndim == 1:
        return values if (mixing == 1).all() else values * mixing
    flat = np.ascontiguousarray(values.reshape(-1, values.shape[-1]))
    return inner_products(flat, mixing).reshape(*values.shape[:-1], -1)


def mixed_matrix(gram: Floats, mixing: Floats) -> Floats:
    """Return a kernel on the support rows as the observations' covariance. It may overwrite it."""
    if mixing.ndim == 2:
        return matrix_product(mixing, mixed(gram, mixing))
    if (mixing != 1).any():
        gram *= (mixing := mixing.astype(gram.dtype))
        gram *= mixing[:, None]
    return gram


def on_support(coef: Floats, mixing: Floats) -> Floats:
    """Return coefficients of the observations as coefficients of the support rows."""
    coef = np.ascontiguousarray(coef)
    return mixed(coef, mixing) if mixing.ndim == 1 else matrix_product(coef, mixing)


class Covariance:
    """The observations under a kernel, whose matrix on the support rows is `gram`, and a noise.

    `gram` is overwritten. Unless the kernel has low rank, only its upper triangle is read. If it
    is in single precision, so are `root` and the `slope`, which then serve only to steer a search.
    """

    def __init__(self, observations: Observations, gram: Floats, noise: float) -> None:
        factor = mixed_matrix(gram, observations.mixing)
        factor.flat[:: len(factor) + 1] += noise
        least = np.sqrt(factor.diagonal() * LEAST_SINGLE_PIVOT * (factor.dtype == np.float32))
        is_definite, pivots = cholesky(factor), factor.diagonal().astype(float)
        if not (is_definite and ((least <= pivots) & (pivots < math.inf)).all()):
            raise NotDefinite
        self.observations, self.noise, size = observations, noise, len(factor)
        self.root = invert_triangular(factor)  # V⁻¹ = root @ root.T
        # The prior on the fixed effects counts as further observations of them, which are 0.
        prior = np.diag(math.sqrt(observations.effect_precision) / observations.lengths)
        both = np.concatenate([observations.design, observations.targets], dtype=factor.dtype)
        both = matrix_product(both, self.root).astype(float)
        design, whitened = both[: len(prior)], both[len(prior) :]
        directions, triangle = np.linalg.qr(np.vstack([design.T, prior]))
        directions, on_prior = np.ascontiguousarray(directions[:size].T), directions[size:]
        along = inner_products(whitened, directions)
        whitened -= matrix_product(along, directions)
        # The effects of the rows' own design have the covariance effects_root.T @ effects_root.
        self.effects_root = np.linalg.solve(triangle.T, observations.from_design)
        self.effects = along @ self.effects_root
        both = np.concatenate([directions, whitened], dtype=factor.dtype)
        both = inner_products(both, self.root).astype(float)
        # P = V⁻¹ − absorbed.T @ absorbed
        self.absorbed, self.coef = both[: len(prior)], both[len(prior) :]
        self.squares = np.square(whitened).sum(axis=1) + np.square(along @ on_prior.T).sum(axis=1)
        self.squares += observations.squares_outside() / noise
        pivots = np.abs(np.concatenate([pivots, triangle.diagonal()]))
        self.log_size = 2 * np.log(pivots).sum() + observations.n_outside * math.log(noise)

    @property
    def values(self) -> Floats:
        """The negative log density of each output."""
        return (self.squares + self.log_size) / 2 + self.observations.constant

    @property
    def support_coef(self) -> Floats:
        """The posterior mean's coefficient for each support row."""
        return on_support(self.coef, self.observations.mixing)

    def rescale(self) -> float:
        """Multiply the covariance by the factor that lowers L most, and return that."""
        freedom = self.observations.freedom
        factor = max(float(self.squares.mean()) / freedom, LEAST_NOISE / self.noise)
        self.noise *= factor
        self.log_size += freedom * math.log(factor)
        self.effects_root *= math.sqrt(factor)
        self.root /= math.sqrt(factor)
        self.absorbed /= math.sqrt(factor)
        self.coef /= factor
        self.squares /= factor
        return factor

    def slope(self) -> tuple[Floats, float]:
        """Return twice the derivatives of the outputs' mean L in the kernel and in the noise.

        The first is the upper triangle of a matrix. The kernel must not have low rank.
        """
        slope = np.zeros_like(self.root)
        square_triangular(self.root, slope)
        vectors = np.vstack([self.absorbed, self.coef / math.sqrt(len(self.coef))])
        get_blas_funcs("syrk", [slope])(-1.0, vectors.T, 1.0, slope.T, lower=True, overwrite_c=True)
        by_noise = float(slope.trace())
        return mixed_matrix(slope, self.observations.mixing), by_noise

    def noise_terms(self) -> tuple[float, float]:
        """Return tr(P) and the outputs' mean of βᵀβ over all n rows: the noise's terms of dL."""
        observations = self.observations
        trace = np.einsum("ij,ij->", self.root, self.root) - np.square(self.absorbed).sum()
        outside = observations.squares_outside().mean() / self.noise**2
        price = np.square(self.coef).sum() / len(self.coef) + outside
        return float(trace + observations.n_outside / self.noise), float(price)

    def information(self, products: Callable[[Floats], Floats], n_kernels: int) -> Floats:
        """Return the average information, (K_j β)ᵀ P (K_l β) / 2, as the mean over the outputs.

        `products` gives K_j β on the support rows for all the kernels. The noise comes after them.
        """
        coef, mixing = self.coef / math.sqrt(len(self.coef)), self.observations.mixing
        if len(coef) > MOST_OUTPUTS:
            signs = np.random.RandomState(0).choice([-1.0, 1.0], (MOST_OUTPUTS, len(coef)))
            coef = matrix_product(signs / math.sqrt(MOST_OUTPUTS), coef)
        total, size = np.zeros((n_kernels + 1, n_kernels + 1)), len(self.root)
        for batch in spans(len(coef), max(BATCH_ENTRIES // (size * len(total)), 1)):
            images = mixed(products(on_support(coef[batch], mixing)), mixing)
            vectors = np.vstack([images, coef[None, batch]]).reshape(-1, size)
            whitened = matrix_product(vectors, self.root).reshape(len(total), -1)
            along = inner_products(vectors, self.absorbed).reshape(len(total), -1)
            total += inner_products(whitened, whitened) - inner_products(along, along)
        total[-1, -1] += self.observations.squares_outside().mean() / self.noise**3
        return total / 2

    def left_out_errors(self) -> tuple[Floats, Floats]:
        """Return each row's leave-one-out errors, and their variance."""
        root, absorbed = map(self.observations.lift, (self.root.T, self.absorbed))
        diagonal = np.einsum("ki,ki->i", root, root) - np.einsum("ki,ki->i", absorbed, absorbed)
        return self.observations.left_out_errors(self.coef, diagonal[None], np.array([self.noise]))

    def errors_hiding(self, rows: Indices) -> tuple[Floats, Floats]:
        """Return `left_out_errors` as if some `rows` had no targets. The rank must be full."""
        absorbed = self.absorbed
        columns = inner_products(self.root, self.root[rows]) - absorbed.T @ absorbed[:, rows]
        gains = columns @ np.linalg.pinv(columns[rows], hermitian=True)
        diagonal = np.einsum("ik,ik->i", self.root, self.root) - np.square(absorbed).sum(axis=0)
        diagonal -= np.einsum("ik,ik->i", gains, columns)
        errors, variances = self.observations.left_out_errors(
            self.coef - self.coef[:, rows] @ gains.T, diagonal[None], np.array([self.noise])
        )
        errors[:, rows], variances[:, rows] = self.errors_without(rows)
        return errors, variances

    def errors_without(self, rows: Indices) -> tuple[Floats, Floats]:
        """Return the errors of some rows that are left out together, and their variance."""
        observations, noise = self.observations, self.noise
        roots = observations.roots[rows]

        def inverse(root: Floats, absorbed: Floats, outside: Any) -> Any:
            block = inner_products(root, root) - absorbed.T @ absorbed + outside
            return np.linalg.pinv(block, hermitian=True)

        if observations.basis is None:
            covariance = inverse(self.root[rows], self.absorbed[:, rows], 0.0)
            return self.coef[:, rows] @ covariance / roots, covariance.diagonal() / roots**2
        # These rows may be many, but their block of P is 1 / noise outside the span of the basis.
        span, mixing = np.linalg.qr((basis := observations.basis[:, rows]).T)
        unit = np.eye(len(mixing))
        block = inverse(
            mixing @ self.root, self.absorbed @ mixing.T, (unit - mixing @ mixing.T) / noise
        )
        extra = span @ (block - noise * unit)
        coef = self.coef @ basis + observations.outside[:, rows] / noise
        variances = noise + np.einsum("ik,ik->i", extra, span)
        return (noise * coef + coef @ extra @ span.T) / roots, variances / roots**2


class Spectrum(NamedTuple):
    """The eigenvalues and eigenvectors (as rows) of a covariance, orthogonal to a design."""

    values: Floats
    vectors: Floats

    @classmethod
    def of(cls, covariance: Floats, design: Floats) -> "Spectrum":
        matrix = project_out(covariance, design)
        # The design's own directions get a negative eigenvalue, which sets them apart.
        shift = np.abs(matrix.diagonal()).sum() + 1e-100
        matrix -= shift * matrix_product(np.ascontiguousarray(design.T), design)
        _require_time_for_eigh(matrix)
        values, vectors = eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
        return cls(np.maximum(values[len(design) :], 0.0), vectors.T[len(design) :])


def _require_time_for_eigh(matrix: Floats, probe: int = 512) -> None:
    """Raise `OutOfTime` if `eigh`, which cannot be interrupted, would pass the deadline."""
    check_deadline()
    if len(matrix) > probe and seconds_left() < np.inf:
        block, started = matrix[:probe, :probe].copy(), time.perf_counter()
        matrix_product(block, block)
        # An eigendecomposition takes about as long as four matrix products of its size.
        if 4 * (len(matrix) / probe) ** 3 * (time.perf_counter() - started) > seconds_left():
            raise OutOfTime


def project_out(covariance: Floats, design: Floats) -> Floats:
    """Return a covariance, projected on both sides away from an orthonormal design."""
    along = matrix_product(design, covariance)
    along -= matrix_product(inner_products(along, design), design) / 2
    sides = np.vstack([design, along]).T.copy(), np.vstack([along, design])
    return covariance - matrix_product(*sides)
