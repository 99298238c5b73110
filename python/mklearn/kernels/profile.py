"""Kernels that are a simple function, their profile, of a matrix that compiled code can fill."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.random import RandomState
from scipy.sparse import csr_matrix

from mklcore.comparisons import Comparisons
from mklcore.geometry import Geometry
from mklcore.sparse import SparseComparisons
from mklcore.tiles import add_profiles, whole_matrix
from mklearn.common.arrays import Floats
from mklearn.common.messages import check_number
from mklearn.inputs.statistics import Samples
from mklearn.inputs.table import Rows, is_sparse, numbers_of, packed_of
from mklearn.kernels.base import Kernel, Sample
from mklearn.kernels.products import squared_norms

IDENTITY = (1.0, 0.0, 1.0)  # the profile of a matrix that holds kernel values already

MOST_ROWS = 2000  # for a rule that looks at every pair. More are sampled.

DecayT = TypeVar("DecayT", bound="DecayKernel")


class ProfileKernel(Kernel):
    """A kernel that is an exponential or a power of a *geometry*: distances or inner products.

    Kernels with the same columns and `_metric` share one geometry, which is computed once.
    """

    _metric: Any
    keeps_features = False  # whether they cost more than a copy of its columns
    _not_finite = (
        "overflows on these rows: its values are infinite or NaN. Standardise its columns, or use "
        "a smaller degree or gamma."
    )

    def profile(self) -> tuple[float, float, float]:
        """Return (gamma, coef0, degree), as mklcore/profile.pxd defines them."""
        return IDENTITY

    @property
    def formula_kernel(self) -> "ProfileKernel":
        """The plain formula that this kernel applies to its `features`."""
        return self

    def features(self, X: Rows) -> Rows:
        """Return the kernel's own columns as its formula sees them."""
        return X

    def with_formula(self, kernel: "ProfileKernel") -> "ProfileKernel":
        """Return the kernel that applies another formula to the same features."""
        return kernel.with_changes(**self._placement)

    def may_have_low_rank(self, n_columns: int, max_rank: int) -> bool:
        return False

    # The next four are asked only of a `formula_kernel`, and on features.

    def _diagonal_geometry(self, X: Rows) -> Floats:
        """Return the geometry's entry for each row against itself: by default, x·x."""
        return squared_norms(X)

    def _tiles(self, X: Rows, Y: Rows) -> Geometry:
        if is_sparse(X) or is_sparse(Y):
            left = csr_matrix(numbers_of(X))
            right = left if Y is X else csr_matrix(numbers_of(Y))
            return SparseComparisons(left, right, self._metric)
        return self._dense_tiles(numbers_of(X), numbers_of(Y))

    def tiles_among(self, features: Rows) -> Geometry:
        """Return the geometry among some rows, given as this kernel's `features`."""
        return self.formula_kernel._tiles(features, features)

    def _dense_tiles(self, X: Floats, Y: Floats) -> Geometry:
        return Comparisons(X, Y, self._metric)

    def _geometry(self, X: Rows, Y: Rows) -> Floats:
        return whole_matrix(self._tiles(X, Y), Y is X)

    @property
    def profiled(self) -> "ProfileKernel":
        return self

    def _gram(self, X: Rows, Y: Rows) -> Floats:
        left = self.features(X)
        right = left if Y is X else self.features(Y)
        return self._apply_to(self.formula_kernel._geometry(left, right))

    def _diagonal(self, X: Rows) -> Floats:
        if self.has_unit_diagonal:
            return np.ones(len(X))
        return self._apply_to(self.formula_kernel._diagonal_geometry(self.features(X)))

    def _apply_to(self, geometry: Floats) -> Floats:
        values = np.zeros(geometry.shape)
        add_kernels([self], [1.0], geometry, values)
        return values


def add_kernels(
    kernels: Sequence[ProfileKernel], weights: Sequence[float], geometry: Floats, out: Floats
) -> None:
    """Add to the contiguous `out` a weighted sum of kernels that share `geometry`."""
    profiles = np.array([kernel.profile() for kernel in kernels])
    add_profiles(geometry.ravel(), profiles, np.array(weights), out.ravel())


class DecayKernel(ProfileKernel):
    """exp(-multiplier * gamma * distance). For the rules, weight 2 acts as a repeated row."""

    gamma: Any
    multiplier: float
    _rules: tuple[str | None, ...] = ("scale", "median")  # what gamma can be, if not a number
    has_unit_diagonal = True

    def __post_init__(self) -> None:
        if not (isinstance(self.gamma, str | None) and self.gamma in self._rules):
            advice = 'It can also be "scale" or "median".'
            vars(self).update(gamma=check_number("gamma", self.gamma, 0, advice=advice))
        vars(self).update(multiplier=check_number("multiplier", self.multiplier, 0))
        super().__post_init__()

    def _measure(self: DecayT, sample: Sample) -> DecayT:
        if not isinstance(self.gamma, str):
            return self
        X, weights, random_state, memo = sample
        if (key := (self._metric, self.gamma)) not in memo:
            memo[key] = self.gamma_by_rule(self.gamma, X, weights, random_state)
        gamma = self.multiplier * memo[key]
        if not 0 < gamma < math.inf:
            raise self.not_finite_error()
        return self.with_changes(gamma=gamma, multiplier=1.0)

    @property
    def measured_rule(self) -> str | None:
        return self.gamma if isinstance(self.gamma, str) else None

    def gamma_by_rule(
        self, rule: str, X: Rows, weights: Floats, random_state: RandomState
    ) -> float:
        """Return gamma by `rule`, or 1 if X is constant or empty."""
        if len(X) == 0 or (not packed_of(X) and numbers_of(X).min() == numbers_of(X).max()):
            return 1.0
        measure = self._half_mean_distance if rule == "scale" else self._median_distance
        with np.errstate(over="ignore", invalid="ignore"):
            spread = measure(X, weights, random_state)
        return 1.0 / spread if spread != 0 else 1.0

    def _half_mean_distance(self, X: Rows, weights: Floats, random_state: RandomState) -> float:
        matrix, weights = self._sampled_distances(X, weights, random_state)
        return float(np.einsum("i,ij,j", weights, matrix, weights) / weights.sum() ** 2 / 2)

    def _median_distance(self, X: Rows, weights: Floats, random_state: RandomState) -> float:
        matrix, weights = self._sampled_distances(X, weights, random_state)
        pairs = np.triu(matrix > 0)
        distances = matrix[pairs]
        if len(distances) == 0:
            return 0.0
        if weights.min() == weights.max():
            return float(np.median(distances))
        return float(Samples(distances[None], np.outer(weights, weights)[pairs][None]).medians()[0])

    def _sampled_distances(
        self, X: Rows, weights: Floats, random_state: RandomState
    ) -> tuple[Floats, Floats]:
        if len(X) > MOST_ROWS:
            sample = random_state.choice(len(X), MOST_ROWS, replace=False)
            X, weights = X[sample], weights[sample]
        return self._geometry(X, X), weights

    def profile(self) -> tuple[float, float, float]:
        return (self.multiplier * float(self.gamma), 0.0, 0.0)

    def _arguments(self) -> list[str]:
        return super()._arguments()[: -1 if self.multiplier == 1 else None]

    def formula(self) -> str:
        gamma = f"{self.gamma:.4g}" if isinstance(self.gamma, float) else self.gamma
        factor = "" if self.multiplier == 1 else f"{self.multiplier:.4g}*"
        return f"{type(self).__name__}(gamma={factor}{gamma})"
