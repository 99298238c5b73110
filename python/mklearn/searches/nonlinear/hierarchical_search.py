"""Bach's penalty on a grid of product kernels, and his active-set search of that grid."""

from typing import Any

import numpy as np
from scipy.linalg import cholesky

from mklcore.linalg import inner_products
from mklearn.common.arrays import Floats
from mklearn.kernels import Kernel
from mklearn.searches.nonlinear.greedy import GreedySearch, MakeBank
from mklearn.searches.nonlinear.grid import Grid, Node
from mklearn.solvers.barrier import BarrierSearch, step_on_plane
from mklearn.solvers.certificate import Model
from mklearn.solvers.problem import Problem, Start
from mklearn.solvers.weight_search import WeightSearch
from mklearn.tasks.base import Task

ENTERING = 10  # nodes in a round, or a third of those there already
# Shares of the largest λ below which nodes are dropped, tried from the boldest.
PRUNING_THRESHOLDS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
FRESH_SHARE = 0.1  # of λ, spread over all the nodes when some have entered


class Hierarchy:
    """Ω(a) = Σ_v d_v ‖a over v and its descendants‖, as a `Region`.

    A point λ of the simplex stands for the weights 1 / η_w = Σ d_v² / λ_v, over the ancestors v of
    w. `squared_costs[v, w]` is d_v² for those, w itself included, and 0 otherwise.
    """

    def __init__(self, squared_costs: Floats, point: Floats) -> None:
        self.squared_costs = squared_costs
        self.point, self.size = point, len(point)

    def value(self, a: Floats) -> float:
        return float(np.sqrt(np.einsum("vw,w->v", self.squared_costs, a**2)).sum() ** 2)

    def dual(self, s: Floats) -> float:
        """Bound max η @ s. It is concave in λ, so its largest partial derivative is a bound."""
        squared_norms = self.weights_at(self.point) ** 2 * s
        slopes = np.einsum("vw,w->v", self.squared_costs, squared_norms) / self.point**2
        return float(slopes.max())

    def weights_at(self, point: Floats) -> Floats:
        return 1 / np.einsum("vw,v->w", self.squared_costs, 1 / point)

    def barrier(self, point: Floats) -> float:
        return -float(np.log(point).sum()) if point.min() > 0 else np.inf

    def step(
        self, prices: Floats, factor: Floats, mu: float, hessian_mu: float
    ) -> tuple[Floats, float]:
        # In relative changes of λ and η, for which `shares` is the Jacobian.
        weights = self.weights_at(self.point)
        shares = self.squared_costs * weights / self.point[:, None]
        gains = weights * prices / 2
        pulls = np.einsum("vw,w->v", shares, gains)
        bends = inner_products(shares, np.ascontiguousarray(factor.T * weights))
        hessian = inner_products(bends, bends) - 2 * inner_products(shares * gains, shares)
        hessian.flat[:: self.size + 1] += 2 * pulls + hessian_mu
        hessian.flat[:: self.size + 1] += 1e-13 * (hessian.diagonal() + pulls)
        gradient = -pulls - mu
        change = step_on_plane(cholesky(hessian), gradient, self.point)
        return self.point * change, float(gradient @ change)


class HierarchicalSearch(GreedySearch):
    """The greedy search over a `Grid`, of at most `max_kernels` nodes, by the barrier method."""

    def __init__(
        self,
        task: Task,
        grid: Grid,
        max_kernels: int,
        make_bank: MakeBank,
        tol: float,
        deadline: float,
    ) -> None:
        self._grid, self._max_kernels = grid, max_kernels
        self._point: Floats = np.ones(1)
        self._start: Start | None = None
        self._waiting: list[Node] = []
        self.node_of: dict[Kernel, Node] = {}
        super().__init__(task, make_bank, tol, deadline)

    def _restricted(self) -> tuple[list[Kernel], WeightSearch]:
        nodes = self._grid.nodes
        n_new = len(nodes) - len(self._point)
        self.node_of |= {self._grid.kernel(node): node for node in nodes[len(self.node_of) :]}
        point = np.append(self._point, np.zeros(n_new)) + FRESH_SHARE * (n_new > 0) / len(nodes)
        region: Any = Hierarchy(self._grid.squared_costs(), point / point.sum())
        kernels = list(self.node_of)
        bank = self._make_bank(kernels)
        problem = Problem(bank, self._task, region, self._start, deadline=self._deadline)
        return kernels, BarrierSearch(problem)

    def _conclude(self, search: WeightSearch) -> Model:
        """Return the model without the nodes of negligible λ, unless that makes it worse."""
        problem, best, latest = search.problem, search.certificate.model, search.latest
        region: Any = problem.penalty
        self._point, self._start = region.point, Start(latest.weights, latest.fit.coef)
        point, is_ancestor = region.point, region.squared_costs > 0
        for threshold in PRUNING_THRESHOLDS:
            is_kept = is_ancestor[:, point >= threshold * point.max()].any(axis=1)
            if is_kept.all() or problem.is_out_of_time():
                break
            weights = is_kept * region.weights_at(point / point[is_kept].sum())
            pruned = search.certificate.offer(problem.solve(weights, latest))
            if pruned.upper <= best.upper * (1 + self._accuracy / 3):
                return pruned
        return best

    def _price(self, coef: Floats, inside: float, slack: float) -> float:
        sources = sorted(self._grid.sources, key=lambda node: (len(node), node))
        self._waiting = []
        if not sources:
            return inside
        at_source = self._grid.source_prices(coef, sources)
        below = self._grid.descendant_prices(coef, sources)
        # Alternate between the two rankings. A source with a high price lowers the objective, and
        # one with high descendants leads to interactions that have no main effects.
        ranked = [np.argsort(-prices, kind="stable") for prices in (at_source, below)]
        places = np.column_stack(ranked).ravel()
        passes = np.column_stack([at_source[ranked[0]], below[ranked[1]]]).ravel() > inside + slack
        self._waiting = [sources[t] for t in dict.fromkeys(places[passes].tolist())]
        return max(inside, float(below.max()))

    def _grow(self) -> bool:
        size = len(self._grid.nodes)
        entering = self._waiting[: min(max(ENTERING, size // 3), self._max_kernels - size)]
        if self._waiting and not entering:
            self.stall_advice = (
                f"it has used its budget of max_kernels={self._max_kernels}. The model is the best "
                "on those kernels, and the gap is over the whole grid. To close it, raise "
                "max_kernels or depth_cost, or lower C."
            )
        for node in entering:
            self._grid.add(node)
        return bool(entering)
