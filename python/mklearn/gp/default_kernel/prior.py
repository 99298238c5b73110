"""The default kernels as a function of their hyperparameters: the prior, and the chain rule.

docs/bayesian.md describes the model, and docs/architecture.md what each part of it is worth.
"""

import copy
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, expit, softmax

from mklcore import metric_single
from mklcore.linalg import matrix_product
from mklcore.metric import MetricSum
from mklearn.common.arrays import Floats, Indices, rounded
from mklearn.gp.default_kernel.structure import Structure
from mklearn.gp.hyperparameters import Named, Prior
from mklearn.inputs.table import Rows, take_columns
from mklearn.kernels import Kernel, LearnedMetric
from mklearn.kernels.category_levels import number_levels
from mklearn.kernels.masked import present_rows, unmasked

# For each shape: the median variance, over all the views, and the median of its `gamma`.
MEDIANS = {
    "Linear": (0.2, 1.0),
    "Gaussian": (0.5, 0.5),
    "Matern": (0.5, 1.5),
    "Exponential": (0.2, 0.5),
}
LEAST_NOISE, NONE = 1e-6, np.zeros(0)
# With these tails, a column's escape costs about log(columns), as in subset selection.
TAIL, LINEAR_TAIL = 0.04, 0.08
SIGNAL_SPREAD = 2.0  # of the log of all the weights together
WIDE_VIEW, FEW_LEVELS = 30, 8  # features
STEEPEST = 10.0  # rate of a column's own kernel, whose exponentials must not overflow
# Single precision holds exp(x) up to this x, and distances among points of these squared norms.
MOST_SINGLE_EXPONENT, MOST_SINGLE_NORM = 40.0, 100.0
N_DIRECTIONS, ROWS_PER_PARAMETER = 6, 2  # of the projection


class Features(NamedTuple):
    """Some rows as the kernels see them, before any hyperparameter is applied."""

    values: Floats  # (n, n_features): scaled numbers, and indicators of categories
    to_ranks: Floats  # the features' ranks, less `values`
    # These three have the rows on their last axis.
    present: Floats  # for each space of `MetricSum`
    numbers: Floats  # for the kernels on single columns, with NaN where one is masked
    codes: Floats  # likewise, of categories

    def take(self, rows: Indices) -> "Features":
        by_kernel = (np.take(own, rows, axis=1) for own in self[2:])
        return Features(self.values[rows], self.to_ranks[rows], *by_kernel)


class Hyperparameters(NamedTuple):
    """The kernels' parameters in their natural units. A scale is 1 over a lengthscale."""

    weights: Floats  # for each kernel
    noise: float
    warps: Floats = NONE  # for each feature: how far it is moved towards its ranks
    scales: Floats = NONE  # for each feature of each view
    linear_scales: Floats = NONE  # likewise, in the linear kernels
    manhattan_scales: Floats = NONE  # for each feature, in the Laplacian kernel
    projection: Floats = NONE
    shares: Floats = NONE  # of each view in the joint squared distance
    rates: Floats = NONE  # for each Euclidean kernel: its `gamma`
    column_rates: Floats = NONE


class Compiled(NamedTuple):
    """The sum of all the kernels but the fixed ones, on some rows."""

    hyper: Hyperparameters
    features: Features
    kernel: MetricSum | None
    scaled: Floats  # its Euclidean features
    dtype: type = np.float64


class FixedFamily:
    """Default kernels that have nothing to learn but their weights, as those on text have.

    It has the methods of `KernelFamily`, with no features and an empty compiled sum.
    """

    rank, projection, column_of = 0, slice(0), np.zeros(0, np.intp)

    def __init__(
        self, kernels: Sequence[Kernel], structure: Structure, n_rows: int, size: float = 1.0
    ) -> None:
        self.kernels, self.structure, count = kernels, structure, len(kernels)
        self.prior = Prior(
            {"noise": np.log(0.15), "fixed weights": np.full(count, np.log(size / count))}
        )
        self.prior.vary(3.0, {"noise": 0})
        self.prior.vary(SIGNAL_SPREAD, {"fixed weights": 0})
        self.prior.vary(2.5, {"fixed weights": range(count)})

    def start(self, features: Features, y: Floats) -> Floats:
        return np.zeros(self.prior.size)

    def features(self, X: Rows) -> Features:
        return Features(*np.zeros((2, len(X), 0)), *np.zeros((3, 0, len(X))))

    def at(self, z: Floats) -> Hyperparameters:
        logs = self.prior.at(z)
        noise = float(np.exp(logs["noise"][0])) + LEAST_NOISE
        return Hyperparameters(np.exp(logs["fixed weights"]), noise)

    def compiled(self, hyper: Hyperparameters, features: Features, is_rough: bool) -> Compiled:
        return Compiled(hyper, features, None, features.values)

    def coordinates(self, hyper: Hyperparameters, features: Features) -> Floats:
        return features.values

    def gradient(self, z: Floats, compiled: Compiled, by: Named) -> Floats:
        noise = by["noise"] * (compiled.hyper.noise - LEAST_NOISE)
        weights = by["fixed weights"] * compiled.hyper.weights
        return self.prior.gradient(z, {"noise": noise, "fixed weights": weights})

    def bind(self, hyper: Hyperparameters) -> list[Kernel]:
        return list(self.kernels)


class KernelFamily:
    """The default kernels on some columns, as a function of standard normal hyperparameters z.

    The first joint kernel and the fixed ones must be bound. `size` multiplies the median weights.
    The compiled sum has these spaces: each view's warped features; the projection; and each view's
    plain features, for its linear kernel.
    """

    def __init__(
        self, kernels: Sequence[Kernel], structure: Structure, n_rows: int, size: float = 1.0
    ) -> None:
        self.kernels, self.structure = kernels, structure
        self._joint: LearnedMetric = unmasked(kernels[structure.joint[0]])
        place_of = {column: k for k, column in enumerate(self._joint.columns)}
        self._narrowed = {
            j: self._joint.narrowed(
                np.array([place_of[c] for c in kernels[j].columns]), j not in structure.numbers
            )
            for j in (*structure.linear, *structure.gaussian, *structure.numbers)
        }
        by_view = [self._narrowed[j][1] for j in structure.linear]
        self._widths = np.array(list(map(len, by_view)))
        # The views' features side by side. Views may overlap.
        self.places = np.concatenate(by_view)
        self._view_of = np.repeat(range(len(by_view)), self._widths)
        # Here a column is any of the joint kernel's parts: an entry of a vector, or a cycle, too.
        places, widths = self._joint.parts
        order = np.argsort(places, kind="stable")
        self.column_of = np.repeat(order.argsort(), widths)  # for each feature
        self._variances = rounded(self._joint.variances)
        self._euclidean = [*structure.gaussian, *structure.linear, *structure.joint[:2]]
        self._additive = [*structure.numbers, *structure.categories]
        self._shapes = [unmasked(kernels[j]) for j in self._euclidean]
        # With as many parameters as rows, a projection can sort any classes, and learns nothing.
        n_features = len(self.column_of)
        self.rank = min(N_DIRECTIONS, n_features, n_rows // (ROWS_PER_PARAMETER * n_features))
        self.rank *= len(places) > 1
        own_columns = [place_of[kernels[j].columns[0]] for j in self._additive]
        self._make_prior(size, places[order].searchsorted(own_columns))

    def _make_prior(self, size: float, own_columns: Indices) -> None:
        structure, n_views, n_columns = self.structure, len(self._widths), self.column_of.max() + 1
        weights, rates = np.array([MEDIANS[kernel.shape] for kernel in self._shapes]).T
        weights[:-2] /= n_views
        n_fixed, n_terms = len(structure.fixed), len(weights)
        # A column that is in several views belongs to the first.
        view_of = np.zeros(n_columns, np.intp)
        view_of[self.column_of[self.places[::-1]]] = self._view_of[::-1]
        columns, n_numbers = np.arange(n_columns), len(structure.numbers)
        prior = self.prior = Prior(
            {
                "noise": np.log(0.15),
                "weights": np.log(size * weights),
                "laplacian weight": np.log(size * 0.5),
                "additive weight": np.log(size * 0.3),
                "fixed weights": np.full(n_fixed, np.log(size * 0.5 / max(n_fixed, 1))),
                "rates": np.log(rates),
                "laplacian rate": 0.0,
                "column rates": np.full(n_numbers, np.log(0.5)),
                "shares": np.full(n_views, -np.log(n_views)),
                "euclidean": 0.0 * columns,
                "linear": 0.0 * columns,
                "manhattan": -np.log(np.bincount(view_of)[view_of]),
                "additive": 0.0 * own_columns,
                "levels": 0.0 * self.column_of,
                "warps": 0.0 * columns,
                "projection": np.zeros(len(self.column_of) * self.rank),
            }
        )
        all_weights = ("weights", "laplacian weight", "additive weight", "fixed weights")
        self._noise = prior.vary(3.0, {"noise": 0})
        self._signal = prior.vary(SIGNAL_SPREAD, dict.fromkeys(all_weights, 0))
        shapes = [kernel.compiled_shape for kernel in self._shapes]
        prior.vary(1.5, {"weights": shapes, "laplacian weight": 4, "additive weight": 5})
        prior.vary(2.5, {"fixed weights": range(n_fixed)})
        prior.vary(2.0, {"rates": shapes})
        prior.vary(1.0, {"laplacian rate": 0})
        prior.vary(1.0, {"column rates": 0})
        prior.vary(1.2, {"column rates": range(n_numbers)})
        prior.vary(2.0, {"warps": 0})
        prior.vary(0.6, {"warps": columns})
        if n_views > 1:
            on_gaussians = [*range(n_views), *[-1] * (n_views + 2)]
            prior.vary(1.5, {"weights": [*range(n_terms - 2), -1, -1]})
            prior.vary(1.0, {"rates": on_gaussians})
            prior.vary(2.0, {"shares": range(n_views), "rates": on_gaussians, "manhattan": view_of})
            prior.vary(1.5, {"shares": range(n_views)})
            prior.vary(2.0, {"warps": view_of})
        # The narrow core keeps a wide table's many columns from fitting noise together, and the
        # heavy tail lets the few that matter escape.
        narrowing = min(1.0, (8 / n_columns) ** 0.25)
        relevances = dict.fromkeys(("euclidean", "linear", "manhattan"), columns)
        prior.vary(1.2 * narrowing, relevances | {"additive": own_columns}, TAIL)
        self._linear = prior.vary(
            0.7 * narrowing, {"linear": columns}, LINEAR_TAIL / (0.7 * narrowing)
        )
        prior.vary(0.5 * narrowing, {"manhattan": columns})
        prior.vary(0.7, {"additive": range(len(own_columns))})
        # One level of a category can stand apart from the others, as the weekend does in a week.
        # Many levels could together learn their effects by heart, and misplace a new one.
        is_level = (widths := np.bincount(self.column_of)[self.column_of]) > 2
        spreads = 0.6 * np.minimum(FEW_LEVELS / widths[is_level], 1.0)
        prior.vary(spreads, {"levels": np.where(is_level, is_level.cumsum() - 1, -1)})
        self.projection = prior.vary(0.3, {"projection": range(len(self.column_of) * self.rank)})

    def amplified(self, z: Floats) -> Floats:
        """Return z with a larger signal, if it is large already and classes nearly separate.

        The evidence is then flat for any larger signal, so its mode is far below its mean.
        """
        z, size = z.copy(), self.at(z).weights.sum()
        z[self._signal] += np.log(np.clip((size / 4) ** 0.7, 1, max(1e4 / size, 1))) / SIGNAL_SPREAD
        return z

    def start(self, features: Features, y: Floats) -> Floats:
        """Return the prior's mode, but for the few columns of a wide view that correlate with y.

        Among many columns, each has too little weight for the gradient to lead there.
        """
        z, values = np.zeros(self.prior.size), features.values.take(self.places, axis=1)
        values, y = values - values.mean(axis=0), y - y.mean(axis=1, keepdims=True)
        squares = np.square(matrix_product(np.ascontiguousarray(y), values)).sum(axis=0)
        scores = squares / (np.square(values).sum(axis=0) * np.square(y).mean() + 1e-300)
        widths = self._widths[self._view_of]
        # Under the χ² test, one table in ten has a false alarm.
        is_strong = (scores > chdtri(len(y), 0.1 / len(widths))) & (widths >= WIDE_VIEW)
        counts = np.bincount(self._view_of, is_strong)[self._view_of]
        is_strong &= counts <= widths / 10
        logs = np.log(3 * widths[is_strong] / counts[is_strong])
        z[self._linear][self.column_of[self.places[is_strong]]] = np.cbrt(logs / LINEAR_TAIL)
        return z

    def features(self, X: Rows) -> Features:
        """Return what the kernels need of the rows X, whatever their hyperparameters."""
        values = self._joint.plain_features(take_columns(X, self._joint.columns))
        to_ranks, structure = self._joint.ranks(values) - values, self.structure

        def presence(j: int) -> Floats:
            kernel = self.kernels[j]
            is_present = present_rows(take_columns(X, kernel.columns))
            return (is_present | (not kernel.allows_missing)).astype(np.float64)

        views, anywhere = [presence(j) for j in structure.linear], presence(structure.joint[0])
        numbers = np.zeros((len(structure.numbers), len(X)))
        for own, j in zip(numbers, structure.numbers, strict=True):
            (place,) = self._narrowed[j][1]
            own[:] = np.where(presence(j), values[:, place] + to_ranks[:, place] / 2, np.nan)
        codes = np.zeros((len(structure.categories), len(X)))
        for own, j in zip(codes, structure.categories, strict=True):
            levels = number_levels(X, self.kernels[j].columns[0])[1]
            own[:] = np.where(levels >= 0, levels, np.nan)
        present = np.array([*views, anywhere, *views, anywhere])
        return Features(values, to_ranks, present, numbers, codes)

    def at(self, z: Floats) -> Hyperparameters:
        """Turn standard normal numbers into the kernels' parameters."""
        logs, structure = self.prior.at(z), self.structure
        weights = np.zeros(len(self.kernels))
        weights[self._euclidean] = np.exp(logs["weights"])
        weights[structure.joint[2]] = np.exp(logs["laplacian weight"][0])
        weights[list(structure.fixed)] = np.exp(logs["fixed weights"])
        if self._additive:
            weights[self._additive] = np.exp(logs["additive weight"]) * softmax(logs["additive"])
        manhattan = np.exp(logs["laplacian rate"]) * softmax(logs["manhattan"])
        return Hyperparameters(
            warps=expit(logs["warps"])[self.column_of],
            scales=self._scales(logs["euclidean"][self.column_of] + logs["levels"]),
            linear_scales=self._scales(logs["linear"][self.column_of]),
            manhattan_scales=manhattan[self.column_of] * np.exp(logs["levels"]),
            projection=logs["projection"].reshape(len(self.column_of), -1)
            / len(self._widths) ** 0.5,
            shares=np.exp(logs["shares"]),
            weights=weights,
            rates=np.exp(logs["rates"]),
            column_rates=np.minimum(np.exp(logs["column rates"]), STEEPEST),
            noise=float(np.exp(logs["noise"][0])) + LEAST_NOISE,
        )

    def _scales(self, logs: Floats) -> Floats:
        """Return scales that follow the features' log relevances, and give each view variance 1."""
        squares = np.exp(np.maximum(logs - logs.max(), -200.0))[self.places]
        totals = np.bincount(self._view_of, squares * self._variances[self.places])
        return np.sqrt(squares / np.where(totals > 0, totals, np.inf)[self._view_of])

    def _by_relevances(self, scales: Floats, scaled: Floats, by_scaled: Floats) -> Floats:
        """Turn a gradient in scaled features into one in their log relevances."""
        by_squares = np.einsum("ij,ij->j", by_scaled, scaled) / 2
        portions = scales**2 * self._variances[self.places]  # of its view's fixed total
        by_squares -= portions * np.bincount(self._view_of, by_squares)[self._view_of]
        return np.bincount(self.places, by_squares).astype(np.float64)

    def _warped(self, hyper: Hyperparameters, features: Features) -> Floats:
        warped = features.to_ranks * hyper.warps
        warped += features.values
        return warped.take(self.places, axis=1) * hyper.scales

    def coordinates(self, hyper: Hyperparameters, features: Features) -> Floats:
        """Return points whose distances are those of the joint Euclidean kernels."""
        warped = self._warped(hyper, features)
        projected = matrix_product(warped, hyper.projection[self.places])
        return np.hstack([warped * np.sqrt(hyper.shares[self._view_of]), projected])

    def compiled(self, hyper: Hyperparameters, features: Features, is_rough: bool) -> Compiled:
        """Return the compiled sum; in single precision if it `is_rough`, and that holds it."""
        structure, widths, warped = self.structure, self._widths, self._warped(hyper, features)
        # A projection that is 0 has no gradient either, and so stays 0.
        has_projection = bool(hyper.projection.any())
        projection = hyper.projection[self.places, : self.rank * has_projection]
        projected = matrix_product(warped, projection)
        linear = features.values.take(self.places, axis=1) * hyper.linear_scales
        scaled = np.hstack([warped, projected, linear])
        first_linear = len(widths) + has_projection
        joint = first_linear + len(widths)
        spaces = [*range(len(structure.gaussian)), *range(first_linear, joint), joint, joint]
        halfway = (features.values + features.to_ranks / 2) * hyper.manhattan_scales
        numbers = features.numbers * hyper.column_rates[:, None]
        norm = hyper.rates.max() * (hyper.shares.sum() + np.square(projected).sum() / len(scaled))
        is_rough &= norm < MOST_SINGLE_NORM and not (np.abs(numbers) > MOST_SINGLE_EXPONENT).any()
        kernel = (metric_single.MetricSum if is_rough else MetricSum)(
            features=scaled,
            starts=np.cumsum([0, *widths, *[self.rank] * has_projection, *widths], dtype=np.intp),
            shares=np.concatenate([hyper.shares, [1] * has_projection, 0 * hyper.shares]),
            present=features.present
            if has_projection
            else np.delete(features.present, len(widths), 0),
            spaces=np.array(spaces, np.intp),
            shapes=np.array([kernel.compiled_shape for kernel in self._shapes], np.intp),
            rates=hyper.rates,
            weights=hyper.weights[self._euclidean],
            manhattan=(np.ascontiguousarray(halfway.T), hyper.weights[structure.joint[2]]),
            columns=(numbers, hyper.weights[list(structure.numbers)]),
            categories=(features.codes, hyper.weights[list(structure.categories)]),
        )
        return Compiled(hyper, features, kernel, scaled, np.float32 if is_rough else np.float64)

    def gradient(self, z: Floats, compiled: Compiled, by: Named) -> Floats:
        """Return the gradient in z, by the chain rule.

        `by` is the result of `MetricSum.gradients`, with "fixed weights" and "noise" added.
        """
        hyper, features, scaled = compiled.hyper, compiled.features, compiled.scaled
        count, n_views = len(self.places), len(self._widths)
        by_warped = by["features"][:, :count].copy()
        by_projection = np.zeros(hyper.projection.shape)
        if hyper.projection.any():
            by_projected = np.ascontiguousarray(by["features"][:, count : count + self.rank])
            warped = np.ascontiguousarray(scaled[:, :count].T)
            np.add.at(by_projection, self.places, matrix_product(warped, by_projected))
            by_warped += matrix_product(by_projected, hyper.projection[self.places].T.copy())
        to_ranks = features.to_ranks.take(self.places, axis=1)
        by_warps = np.einsum("ij,ij->j", by_warped, to_ranks) * hyper.scales
        by_warps = np.bincount(self.places, by_warps) * hyper.warps * (1 - hyper.warps)
        by_euclidean = self._by_relevances(hyper.scales, scaled[:, :count], by_warped)
        by_linear = self._by_relevances(
            hyper.linear_scales, scaled[:, -count:], by["features"][:, -count:]
        )
        by_manhattan = np.bincount(self.column_of, by["manhattan"])
        by_additive = np.concatenate([by["column weights"], by["category weights"]])
        manhattan = softmax(self.prior.at(z)["manhattan"])
        additive = hyper.weights[self._additive]
        slopes = {
            "noise": by["noise"] * (hyper.noise - LEAST_NOISE),
            "weights": by["weights"],
            "laplacian weight": by["manhattan weight"],
            "additive weight": by_additive.sum(),
            "fixed weights": by["fixed weights"] * hyper.weights[list(self.structure.fixed)],
            "rates": by["rates"],
            "laplacian rate": by_manhattan.sum(),
            "column rates": by["columns"] * (hyper.column_rates < STEEPEST),
            "shares": by["shares"][:n_views],
            "euclidean": np.bincount(self.column_of, by_euclidean),
            "linear": np.bincount(self.column_of, by_linear),
            "levels": by_euclidean + by["manhattan"],
            "manhattan": by_manhattan - manhattan * by_manhattan.sum(),
            "additive": by_additive - additive * by_additive.sum() / (additive.sum() or 1.0),
            "warps": np.bincount(self.column_of, by_warps),
            "projection": by_projection.ravel() / n_views**0.5,
        }
        return self.prior.gradient(z, slopes)

    def afresh(self, z: Floats) -> Floats:
        """Return z with its first noise and signal, for when a signal has passed for noise."""
        z = z.copy()
        z[self._noise] = z[self._signal] = 0.0
        return z

    def finer(self, z: Floats, runs: dict[int, int]) -> "KernelFamily":
        """Return the family in which, at z, some features' ranges span so many lengthscales."""
        hyper, wanted, other = self.at(z), np.zeros(len(self.column_of)), copy.copy(self)
        wanted[list(runs)] = np.square(list(runs.values())) / 12  # A range is √12 deviations.
        rates = hyper.scales**2 * hyper.shares[self._view_of] * hyper.rates[-2]
        factors = np.maximum(wanted[self.places] / (rates + 1e-300), 1.0)
        shifts = np.zeros(self.column_of.max() + 1)
        shifts[self.column_of[self.places]] = np.log(factors)
        # A view's scales are normalised, so its share must grow to leave its others as they are.
        portions = hyper.scales**2 * self._variances[self.places]
        growth = np.log(np.maximum(np.bincount(self._view_of, portions * factors), 1.0))
        other.prior = self.prior.shifted({"euclidean": shifts, "shares": growth})
        return other

    def with_projection(self, z: Floats, scaled: Floats, by_features: Floats) -> Floats:
        """Return z with a projection on the directions along which more distance gains most."""
        z = self.afresh(z)
        firsts = np.unique(self.places, return_index=True)[1]
        slopes = scaled[:, firsts].T @ by_features[:, firsts]
        gains, directions = (own[..., : self.rank] for own in np.linalg.eigh(slopes + slopes.T))
        sizes = np.maximum(-gains / (abs(gains[0]) + 1e-300), 0.1) ** 2
        directions = directions * sizes * np.sqrt(len(firsts) / np.mean(sizes**2))
        z[self.projection] = directions.ravel() / 2
        return z

    def bind(self, hyper: Hyperparameters) -> list[Kernel]:
        """Return the kernels with these hyperparameters."""
        structure, ends = self.structure, np.cumsum(self._widths)[:-1]
        squares = np.bincount(self.places, hyper.shares[self._view_of] * hyper.scales**2)
        projection = np.bincount(self.places, hyper.scales)[:, None] * hyper.projection
        euclidean = self._joint.with_changes(
            bend=hyper.warps,
            stretch=np.sqrt(squares),
            projection=projection if projection.any() else None,
        )
        halfway = np.full(len(hyper.warps), 0.5)
        manhattan = self._joint.with_changes(bend=halfway, stretch=hyper.manhattan_scales)
        leaves = dict(zip(structure.joint, (euclidean, euclidean, manhattan), strict=True))
        for j, scales in zip(structure.linear, np.split(hyper.linear_scales, ends), strict=True):
            leaves[j] = self._narrowed[j][0].with_changes(stretch=scales)
        for j, scales in zip(structure.gaussian, np.split(hyper.scales, ends), strict=False):
            kernel, features = self._narrowed[j]
            leaves[j] = kernel.with_changes(stretch=scales, bend=hyper.warps[features])
        for j in structure.numbers:
            leaves[j] = self._narrowed[j][0].with_changes(stretch=np.ones(1), bend=np.full(1, 0.5))

        order = [*self._euclidean, *structure.numbers, structure.joint[2]]
        gammas = np.concatenate([hyper.rates, hyper.column_rates**2, [1.0]]).tolist()
        kernels = list(self.kernels)
        for j, gamma in zip(order, gammas, strict=True):
            kernels[j] = kernels[j].map_leaves(partial(leaves[j].in_place_of, gamma=gamma))
        return kernels
