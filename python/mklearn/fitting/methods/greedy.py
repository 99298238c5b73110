"""Methods that choose their own kernels, from a family too large to list."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mklcore.threads import call_each
from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_choice, check_number
from mklearn.fitting.losses import HingeLoss, Loss, RegressionLoss
from mklearn.fitting.methods.base import Method, Outcome
from mklearn.fitting.training_set import Banks, TrainingSet
from mklearn.inputs.source import Source
from mklearn.inputs.table import dense_numbers
from mklearn.kernels import Gaussian, Linear, per_feature, per_view
from mklearn.kernels.basis import BASES
from mklearn.kernels.binding import resolve_kernels
from mklearn.kernels.formulas import gamma_of
from mklearn.kernels.normalization import Normalization
from mklearn.kernels.proposal import FOR_WIDTHS, Proposal
from mklearn.model.details import GridDetails
from mklearn.searches.nonlinear.grid import Grid
from mklearn.searches.nonlinear.hierarchical_search import HierarchicalSearch
from mklearn.searches.nonlinear.width_search import Continuum, WidthSearch
from mklearn.tasks.base import Task

DEFAULT_RANGE = (1 / 64, 16)  # times a view's "scale"
MAX_DEGREE = 20
MOMENT_BYTES = 400  # for each row, of the histograms that price the widths


class Greedy(Method):
    """A method whose search makes its own kernels, to which no `Normalization` is applied."""

    builds_listed_kernels = False

    def conclude(
        self,
        search: WidthSearch | HierarchicalSearch,
        task: Task,
        training: TrainingSet,
        banks: Banks,
    ) -> Outcome:
        kernels = search.kernels
        normalization = Normalization(None, np.ones(len(kernels)))
        return Outcome(kernels, search.solution(), normalization, bank=partial(banks.of, kernels))


@dataclass(frozen=True)
class GaussianWidths(Greedy):
    """ℓ1 weights over every Gaussian in a range of widths, on each view."""

    gamma_range: Any
    views: Any

    def __post_init__(self) -> None:
        self._range(1.0)

    def default_kernels(
        self, source: Source, rows: Indices, reserved: Sequence[int], y: Floats | None
    ) -> Proposal:
        """Propose a Gaussian for each view, whose width the search will vary.

        With a `gamma_range` they are plain, since it is in the columns' own units. Otherwise they
        are default kernels, which do not depend on the units.
        """
        kernels = [Gaussian()] if self.views is None else per_view(Gaussian(), self.views)
        if not kernels:
            raise ValueError("views is empty. Give at least one, or None for all the columns.")
        if self.gamma_range is not None:
            return Proposal(list(kernels))
        if self.views is None:
            return FOR_WIDTHS(source, rows, reserved)
        resolved = resolve_kernels(kernels, source.header(rows))
        return FOR_WIDTHS(
            source, rows, reserved, views={kernel.view: kernel.columns for kernel in resolved}
        )

    def workspace(self, task: Task, training: TrainingSet) -> int:
        return MOMENT_BYTES * len(training.rows)

    def start(
        self, task: Task, training: TrainingSet, banks: Banks, deadline: float
    ) -> WidthSearch:
        continua = [Continuum(k, *self._range(gamma_of(k))) for k in training.kernels]
        return WidthSearch(
            task,
            training.features,
            continua,
            banks.of,
            banks.geometries,
            training.settings.tol,
            deadline,
        )

    def _range(self, scale: float) -> tuple[float, float]:
        if self.gamma_range is None:
            return DEFAULT_RANGE[0] * scale, DEFAULT_RANGE[1] * scale
        if np.asarray(self.gamma_range, dtype=object).shape != (2,):
            raise ValueError(
                f"gamma_range must be None or a pair (low, high); got {self.gamma_range!r}."
            )
        low, high = self.gamma_range
        check_number("The low end of gamma_range", low, 1e-100, 1e100)
        check_number("The high end of gamma_range", high, low, 1e100, closed="left")
        return float(low), float(high)


@dataclass(frozen=True)
class Hierarchical(Greedy):
    """Bach's hierarchical penalty, over the grid of products of basis functions."""

    degree: int
    basis: str
    depth_cost: float | None
    max_kernels: int
    C: float | None  # the loss's
    least_depth_cost: float = 2.0  # if `depth_cost` is None

    needs_dense_rows = True

    def __post_init__(self) -> None:
        check_number("degree", self.degree, 1, MAX_DEGREE, closed="both", integer=True)
        check_number("max_kernels", self.max_kernels, 2, closed="left", integer=True)
        check_choice("basis", self.basis, BASES)
        if self.depth_cost is not None:
            advice = "Values from 2 to 10 are usual."
            check_number("depth_cost", self.depth_cost, 1, 1e3, advice=advice)

    def default_kernels(
        self, source: Source, rows: Indices, reserved: Sequence[int], y: Floats | None
    ) -> Proposal:
        return Proposal(per_feature(Linear(), source.shape[1]))

    def adapt(self, loss: Loss, n_columns: int) -> Loss:
        assert isinstance(loss, HingeLoss | RegressionLoss)
        return replace(loss, usual_cost=self._cost(n_columns))

    def workspace(self, task: Task, training: TrainingSet) -> int:
        # The basis, its scaled copies for pricing, and Newton's matrices.
        n_rows, n_columns = training.features.shape
        return 8 * (
            4 * n_rows * n_columns * (int(self.degree) + 1) + 6 * self._size(n_columns) ** 2
        )

    def start(
        self, task: Task, training: TrainingSet, banks: Banks, deadline: float
    ) -> HierarchicalSearch:
        is_polynomial = self.basis == "polynomial"
        X = training.without_counters() if is_polynomial else dense_numbers(training.features)
        basis = BASES[self.basis]
        functions = call_each(lambda x: basis(x, training.row_weights, int(self.degree)), X.T)
        grid = Grid(X, functions, list(map(str, training.views)), self._depth_cost(X.shape[1]))
        return HierarchicalSearch(
            task, grid, self._size(X.shape[1]), banks.of, training.settings.tol, deadline
        )

    def conclude(self, search: Any, task: Task, training: TrainingSet, banks: Banks) -> Outcome:
        nodes = [search.node_of[kernel] for kernel in search.kernels]
        details = self._details(nodes, training.schema.n_columns)
        return super().conclude(search, task, training, banks)._replace(details=details)

    def give_up(self, task: Task, training: TrainingSet) -> tuple[Outcome, dict[str, Any]]:
        outcome, step = super().give_up(task, training)
        return outcome._replace(details=self._details([], training.schema.n_columns)), step

    def _details(self, nodes: list[Any], n_columns: int) -> GridDetails:
        active = np.zeros((len(nodes), n_columns), dtype=np.intp)
        for degrees, node in zip(active, nodes, strict=True):
            for feature, degree in node:
                degrees[feature] = degree
        costs = float(self._cost(n_columns)), self._depth_cost(n_columns)
        return GridDetails(active, (int(self.degree) + 1) ** n_columns, *costs)

    def _depth_cost(self, n_columns: int) -> float:
        return float(self.depth_cost or max(self.least_depth_cost, math.sqrt(n_columns) - 1))

    def _cost(self, n_columns: int) -> float:
        return (1 + self._depth_cost(n_columns)) ** 2 if self.C is None else self.C

    def _size(self, n_columns: int) -> int:
        return min(int(self.max_kernels), (int(self.degree) + 1) ** n_columns)
