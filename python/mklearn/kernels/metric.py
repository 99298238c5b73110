"""Kernels on a learned metric: input warping, and a lengthscale for each column (ARD)."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from mklcore.metric import Shape
from mklearn.common.arrays import Floats, Indices
from mklearn.inputs.table import Rows, dense_numbers
from mklearn.kernels._entrywise import Laplacian
from mklearn.kernels.base import Sample
from mklearn.kernels.formulas import Gaussian, Linear
from mklearn.kernels.scaling import WIDEST_RANGE
from mklearn.kernels.standardized import Standardized

N_KNOTS = 128  # quantiles, between which a column's ranks are interpolated
FAR_KNOT = 100.0  # standard deviations beyond the training rows
JOINT_VIEW = "all views"  # of a default kernel that spans them
# The second number of each shape's profile.
SMOOTHNESS = {"Gaussian": 0.0, "Laplacian": 0.0, "Exponential": 0.5, "Matern": 2.5}


class LearnedMetric(Standardized):
    """A kernel on features that the Bayesian estimators learn. They list it in `kernel_.kernels`.

    Numbers are scaled as by `Standardized(keep_trends=True)`, categories become indicators, and all
    are centred. Each feature u then becomes `stretch` · (u + `bend` · (its ranks − u)): that is
    input warping, and automatic relevance determination (ARD). A few more features may be linear
    combinations of them all. With r² = gamma · ‖x − z‖² on those features:

    =============  ===========================================
    `shape`        Kernel
    =============  ===========================================
    "Linear"       x · z
    "Gaussian"     exp(−r²)
    "Exponential"  exp(−r)
    "Matern"       (1 + r + r² / 3) exp(−r), of smoothness 5/2
    "Laplacian"    exp(−gamma · Σ abs(x − z))
    =============  ===========================================

    Parameters
    ----------
    shape : "Linear", "Gaussian", "Exponential", "Matern" or "Laplacian"
        The formula that is applied to the features.
    categories : sequence of int, default=()
        Which of the kernel's columns hold categories, counted from its first.
    **placement : dict
        The kernel's `columns` of X, its `name` and its `view`.

    Attributes
    ----------
    gamma : float
        The factor on the squared distance; for "Laplacian", on the Manhattan distance.
    bend : ndarray of shape (n_features,)
        How far each feature is moved towards its ranks: first the numbers in the order of
        `columns`, then the vectors' entries, the indicators, and the cycles.
    stretch : ndarray of shape (n_features,)
        The factor on each feature, in the same order: 1 over its lengthscale.
    projection : ndarray of shape (n_features, n_combinations), or None
        The coefficients of the further linear combinations.
    """

    shape: str
    _parameters = (*Standardized._parameters, "shape", "gamma", "bend", "stretch", "projection")
    gamma = 1.0
    bend: Any = 0.0
    stretch: Any = 1.0
    projection: Any = None
    # Measured in `fit`, for each feature: its mean and variance, some quantiles, and their ranks.
    _moments: Any = None
    _knots: Any = None

    def __init__(self, shape: str, *, categories: Sequence[int] = (), **placement: Any) -> None:
        decaying = Laplacian if shape == "Laplacian" else Gaussian
        formula = Linear(**placement) if shape == "Linear" else decaying(1.0, **placement)
        super().__init__(formula, keep_trends=True, categories=categories)
        vars(self).update(shape=shape)

    @property
    def compiled_shape(self) -> Shape:
        return Shape[self.shape.upper()]

    @property
    def variances(self) -> Floats:
        """The features' variances on the training rows, before they are warped or scaled."""
        return self._moments[1]

    @property
    def n_features(self) -> int:
        return len(self.variances) + (0 if self.projection is None else self.projection.shape[1])

    def plain_features(self, X: Rows) -> Floats:
        """Return the kernel's own columns as centred features."""
        return dense_numbers(super().features(X)) - self._moments[0]

    def ranks(self, plain: Floats) -> Floats:
        """Return features as their standardised ranks. One with two values stays as it is."""
        ranks, (values, levels) = plain.T.copy(), self._knots
        for k in np.flatnonzero(values[:, 1] < values[:, -1]).tolist():
            ranks[k] = np.interp(ranks[k], values[k], levels[k])
        return np.ascontiguousarray(ranks.T)

    def features(self, X: Rows) -> Floats:
        features = self.plain_features(X)
        if np.any(self.bend):
            features += self.bend * (self.ranks(features) - features)
        if self.projection is None:
            return features * self.stretch
        return np.hstack([features * self.stretch, np.einsum("ij,jk", features, self.projection)])

    def spread_changes(self, places: Indices, changes: Floats) -> tuple[Indices, Floats]:
        if self.projection is None:
            return places, changes
        bent = changes / np.maximum(self.stretch[places], 1e-300)
        others = len(self.stretch) + np.arange(self.projection.shape[1])
        projected = np.einsum("ij,jk", bent, self.projection[places])
        return np.append(places, others), np.hstack([changes, projected])

    def narrowed(self, places: Indices, has_cycles: bool = True) -> tuple["LearnedMetric", Indices]:
        """Return the measured kernel on some of its columns, and the places of their features."""
        (columns, widths), rank_of = self.parts, np.full(len(self.columns), -1)
        rank_of[places] = np.arange(len(places))
        counts = [sum(self._lengths), len(self.categories), len(self.cycles)]
        sections = np.repeat(range(4), [len(columns) - sum(counts), *counts])
        is_kept = (rank_of[columns] >= 0) & ((sections < 3) | has_cycles)
        kept = np.flatnonzero(np.repeat(is_kept, widths))
        features = kept[np.lexsort(np.repeat([rank_of[columns], sections], widths, 1)[:, kept])]

        def moved(pairs: Iterable[tuple[int, Any]]) -> dict[int, Any]:
            return dict(sorted((int(rank_of[k]), own) for k, own in pairs if rank_of[k] >= 0))

        levels = moved(zip(self.categories, self._levels, strict=True))
        lengths = moved(zip(self.vectors, self._lengths, strict=True))
        cycles = [
            (int(rank_of[k]), own) for k, own in self.cycles if rank_of[k] >= 0 and has_cycles
        ]
        kernel = self.with_changes(
            categories=tuple(levels),
            vectors=tuple(lengths),
            cycles=tuple(sorted(cycles)),
            _levels=tuple(levels.values()),
            _lengths=tuple(lengths.values()),
            _scaling=self._scaling[:, features[features < len(self._scaling[0])]],
            _moments=self._moments[:, features],
            _knots=self._knots[:, features],
        )
        return kernel, features

    def places_in(self, wider: "LearnedMetric") -> Indices | None:
        """Return where this kernel's plain features lie among a wider one's, or None if not."""
        place_of = {column: k for k, column in enumerate(wider.columns)}
        if not place_of.keys() >= set(self.columns):
            return None
        places = np.array([place_of[column] for column in self.columns])
        narrow, features = wider.narrowed(places, bool(self.cycles))
        is_same = (narrow._encoding, narrow._levels) == (self._encoding, self._levels) and all(
            np.array_equal(getattr(narrow, key), getattr(self, key))
            for key in ("_scaling", "_moments", "_knots")
        )
        return features if is_same else None

    def in_place_of(self, kernel: Any, gamma: float) -> "LearnedMetric":
        """Return a kernel on this one's features, with another's shape, columns, name and view."""
        formula = {"kernel": kernel.kernel, "shape": kernel.shape, "gamma": gamma}
        return self.with_changes(**formula, **kernel._placement)

    def _measure(self, sample: Sample) -> "LearnedMetric":
        if self._knots is not None:
            return self
        kernel = self._with_scaling(sample.X, sample.weights)
        plain = dense_numbers(Standardized.features(kernel, sample.X))
        means = plain.mean(axis=0)
        plain = plain - means
        moments = np.array([means, plain.var(axis=0)])
        return kernel.with_changes(_moments=moments, _knots=_measure_ranks(plain))

    @property
    def _metric(self) -> Hashable:
        return self.kernel._metric, id(self._scaling), id(self.stretch)

    def profile(self) -> tuple[float, float, float]:
        is_linear = self.shape == "Linear"
        return self.kernel.profile() if is_linear else (self.gamma, SMOOTHNESS[self.shape], 0.0)

    def may_have_low_rank(self, n_columns: int, max_rank: int) -> bool:
        return self.shape == "Linear" and n_columns < max_rank

    def formula(self) -> str:
        return self.shape

    def __repr__(self) -> str:
        return f"LearnedMetric(<{self.name or self.shape}>)"


def _measure_ranks(plain: Floats) -> Floats:
    """Return each feature's distinct quantiles, padded with the last, and their scaled ranks."""
    n_rows = len(plain)
    lower = np.linspace(0, (n_rows - 1) / 2, N_KNOTS // 2).astype(np.intp)
    places = np.union1d(lower, n_rows - 1 - lower)  # Negating a column gives the same knots.
    knots = np.zeros((2, plain.shape[1], len(places) + 2))
    # Values that differ only by rounding, as the cosines of one hour do, must share their rank.
    for k, column in enumerate(np.sort(plain.T, axis=1).round(10)):
        if len(values := np.unique(column[places])) > 2:
            ranks = column.searchsorted(values, "left") + column.searchsorted(values, "right")
            spread = max(np.interp(column, values, ranks).std(), np.ptp(ranks) / WIDEST_RANGE)
            own = _continued(values, (ranks - n_rows) / spread)
            knots[:, k] = own[:, -1:]
            knots[:, k, : own.shape[1]] = own
    return knots


def _continued(values: Floats, ranks: Floats) -> Floats:
    """Return knots with a far one at each end, so that the ranks go on as in their outer tenths.

    Ranks that stopped at the last date would make a forecast seem nearer to the data than it is.
    """
    inner = ranks[0] + np.ptp(ranks) * np.array([0.1, 0.9])
    slopes = (ranks[[0, -1]] - inner) / (values[[0, -1]] - np.interp(inner, ranks, values))
    knots = np.pad([values, ranks], ((0, 0), (1, 1)), mode="edge")
    knots[:, [0, -1]] += [-FAR_KNOT, FAR_KNOT] * np.array([[1, 1], np.minimum(slopes, 1.0)])
    return knots
