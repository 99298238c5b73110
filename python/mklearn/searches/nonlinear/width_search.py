"""The greedy search of Argyriou et al. over a continuum of Gaussians.

The highest price of any Gaussian in a range of widths is found by DC programming.
"""

import math
from typing import NamedTuple

import numpy as np

from mklcore.geometry import Geometry, Stored
from mklearn.banks.tabulated import N_POINTS, POWERS, bin_distances, nodes_of
from mklearn.banks.tiled import KeptGeometries
from mklearn.common.arrays import Floats
from mklearn.inputs.table import Rows, take_columns
from mklearn.kernels import Kernel
from mklearn.kernels.evaluation import geometry_key, geometry_of
from mklearn.kernels.formulas import gamma_of, with_gamma
from mklearn.kernels.masked import present_rows
from mklearn.penalties import L1
from mklearn.searches.nonlinear.greedy import GreedySearch, MakeBank
from mklearn.solvers.certificate import Model
from mklearn.solvers.problem import Problem, Start
from mklearn.solvers.registry import SOLVERS
from mklearn.solvers.weight_search import WeightSearch
from mklearn.tasks.base import Task

ERROR = 2e-14  # of a price, as a share of its pairs' weights: the tables' error, and rounding
FIRST_BOXES, MOST_BOXES, MAX_DEPTH = 32, 4096, 40
BATCH = 128  # values of γ at a time

MOST_PEAKS = 4  # of one view, in a round


class Peaks(NamedTuple):
    gammas: Floats  # local maxima of the price, the highest first
    prices: Floats
    bound: float  # on the price over the whole range


class WidthPrices:
    """s(γ) = Σ β_a β_b exp(-γ d_ab) for low <= γ <= high.

    One pass reduces the pairs to a few hundred distances with signed weights. The positive ones
    and the negative ones each sum to a convex function, so s is a difference of two.
    """

    def __init__(self, distances: Geometry, coef: Floats, low: float, high: float) -> None:
        self._low, self._high = low, high
        binned = bin_distances(distances, low, high)
        moments = binned.moments(coef).reshape(-1, N_POINTS)
        used = moments.any(axis=1)
        self._nodes = nodes_of(binned, high)[used].ravel()
        weights = np.linalg.solve(POWERS.T, moments[used].T).T.ravel()
        positive, negative = np.maximum(weights, 0.0), np.maximum(-weights, 0.0)
        self._terms = np.array([positive, negative, -negative * self._nodes])
        self._error = ERROR * float(np.square(np.abs(coef).sum(axis=1)).sum())

    def maximize(self, floor: float, slack: float) -> Peaks:
        """Branch and bound, until the bound is within `slack` of the best price or of `floor`."""
        edges = np.geomspace(self._low, self._high, FIRST_BOXES + 1)
        left, right, bound = edges[:-1], edges[1:], -math.inf
        gammas, prices = [edges], [np.subtract(*self._evaluate(edges)[:2])]
        for depth in range(MAX_DEPTH + 1):
            middle = np.sqrt(left) * np.sqrt(right)
            convex, concave, slope = self._evaluate(middle)
            gammas.append(middle)
            prices.append(convex - concave)
            # With its tangent in place of the second part, s is convex, and so highest at an end.
            ends = [
                self._evaluate(end)[0] - concave - slope * (end - middle) for end in (left, right)
            ]
            bounds, best = np.maximum(*ends), max(floor, *(own.max() for own in prices))
            is_open = bounds > best + max(slack, self._error, 1e-3 * (best - floor))
            if depth == MAX_DEPTH or 2 * np.count_nonzero(is_open) > MOST_BOXES:
                is_open[:] = False
            bound = max(bound, float(bounds[~is_open].max(initial=-math.inf)))
            if not is_open.any():
                break
            left, middle, right = left[is_open], middle[is_open], right[is_open]
            left, right = np.append(left, middle), np.append(middle, right)
        clipped = np.concatenate(gammas).clip(self._low, self._high)
        tried, first = np.unique(clipped, return_index=True)
        found = np.concatenate(prices)[first]
        padded = np.pad(found, 1, constant_values=-np.inf)
        peaks = np.flatnonzero((found > padded[:-2]) & (found >= padded[2:]))
        peaks = peaks[np.argsort(-found[peaks])]
        return Peaks(tried[peaks], found[peaks], bound + self._error)

    def _evaluate(self, gammas: Floats) -> Floats:
        """Return the two convex parts, and the slope of the one that is subtracted."""
        parts = [
            np.einsum("tk,gk->tg", self._terms, np.exp(-np.outer(batch, self._nodes)))
            for batch in np.split(gammas, range(BATCH, len(gammas), BATCH))
        ]
        return np.hstack(parts)


class Continuum(NamedTuple):
    """All the Gaussians on the columns of one bound kernel, with low <= gamma <= high."""

    template: Kernel
    low: float
    high: float

    def kernel(self, gamma: float) -> Kernel:
        kernel = with_gamma(self.template, gamma)
        return kernel.with_changes(name=f"{kernel.formula()} on {kernel.view}")


class WidthSearch(GreedySearch):
    """The greedy search over `continua` of Gaussians, each round by Newton's method with ℓ1."""

    def __init__(
        self,
        task: Task,
        X: Rows,
        continua: list[Continuum],
        make_bank: MakeBank,
        geometries: KeptGeometries,
        tol: float,
        deadline: float,
    ) -> None:
        self._X, self._continua, self._geometries = X, continua, geometries
        # Kernels with their weights: at first one on each view, in case pricing prefers none.
        self._chosen = {continuum.kernel(continuum.high): 0.0 for continuum in continua}
        self._coef: Floats | None = None
        self._waiting: list[Kernel] = []
        super().__init__(task, make_bank, tol, deadline)

    def _restricted(self) -> tuple[list[Kernel], WeightSearch]:
        views = {continuum.template.view: place for place, continuum in enumerate(self._continua)}
        order = sorted(self._chosen, key=lambda kernel: (views[kernel.view], gamma_of(kernel)))
        self._chosen = {kernel: self._chosen[kernel] for kernel in order}
        weights = np.array(list(self._chosen.values()))
        start = None if self._coef is None else Start(weights, self._coef)
        problem = Problem(self._make_bank(order), self._task, L1(), start, deadline=self._deadline)
        return order, WeightSearch(problem, SOLVERS["newton"])

    def _conclude(self, search: WeightSearch) -> Model:
        # Kernels without weight stay: they cost little, and keep the next coefficients in check.
        model = search.certificate.model
        self._chosen = dict(zip(self._chosen, model.solution.weights.tolist(), strict=True))
        self._coef = model.source.fit.coef
        return model

    def _price(self, coef: Floats, inside: float, slack: float) -> float:
        support = np.flatnonzero(coef.any(axis=0))
        self._waiting, highest = [], inside
        for continuum in self._continua:
            template, low, high = continuum
            rows = support
            if template.allows_missing:
                rows = rows[present_rows(take_columns(self._X[rows], template.columns))]
            if len(rows) == 0:
                continue
            kept = self._geometries.get(geometry_key(template))
            distances = geometry_of(template, self._X[rows]) if kept is None else Stored(kept, rows)
            prices = WidthPrices(distances, np.take(coef, rows, axis=1), low, high)
            peaks = prices.maximize(inside, slack / 2)
            passing = peaks.gammas[peaks.prices > inside + slack][:MOST_PEAKS]
            self._waiting += [continuum.kernel(gamma) for gamma in passing.tolist()]
            highest = max(highest, peaks.bound)
        return highest

    def _grow(self) -> bool:
        entering = [kernel for kernel in self._waiting if kernel not in self._chosen]
        self._chosen |= dict.fromkeys(entering, 0.0)
        return bool(entering)
