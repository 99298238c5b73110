"""Weights for the listed kernels under a penalty, by any of the registered solvers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mklearn.common.arrays import Floats, Indices
from mklearn.common.messages import check_choice
from mklearn.fitting.methods.base import Method
from mklearn.fitting.training_set import Banks, TrainingSet
from mklearn.penalties import L1, Lp, Penalty, Uniform
from mklearn.penalties.capabilities import TakesViews
from mklearn.solvers.problem import Problem, Start
from mklearn.solvers.registry import SOLVER_NAMES, Solver, choose_solver
from mklearn.solvers.weight_search import WeightSearch
from mklearn.tasks.base import Task

NAMED_PENALTIES: dict[str, Callable[[], Penalty]] = {"l1": L1, "l2": Lp, "uniform": Uniform}


class WarmStart(NamedTuple):
    """An earlier model's kernel weights, and its coefficients on the rows `support` of X."""

    weights: Floats
    support: Indices
    coef: Floats


@dataclass(frozen=True)
class Penalized(Method):
    """Minimise Ω(‖f_1‖, …, ‖f_D‖)² / 2 + loss, where Ω is the `penalty`."""

    penalty: Any
    solver: str = "auto"
    warm_start: WarmStart | None = None

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, SOLVER_NAMES)

    def penalty_for(self, training: TrainingSet) -> Penalty:
        """Return the penalty as an object, with the kernels' views as groups if it takes those."""
        penalty = read_penalty(self.penalty)
        return penalty.with_views(training.views) if isinstance(penalty, TakesViews) else penalty

    def wants_warm_start(self, training: TrainingSet) -> bool:
        """Say whether a rough fit to a sample should supply the first weights.

        It should not if the weights are fixed, if there is a warm start already, or if the user
        named a solver, which then runs as published.
        """
        is_fixed = len(training.resolved) == 1 or isinstance(read_penalty(self.penalty), Uniform)
        return self.solver == "auto" and self.warm_start is None and not is_fixed

    def workspace(self, task: Task, training: TrainingSet) -> int:
        solver = self._solver(self.penalty_for(training), task, training)
        return (
            solver.workspace(len(training.resolved), *task.start().shape) if solver.workspace else 0
        )

    def start(
        self, task: Task, training: TrainingSet, banks: Banks, deadline: float
    ) -> WeightSearch:
        penalty, start = self.penalty_for(training), self._start(task, training)
        problem = Problem(banks.listed, task, penalty, start, deadline=deadline)
        return WeightSearch(problem, self._solver(penalty, task, training))

    def _solver(self, penalty: Penalty, task: Task, training: TrainingSet) -> Solver:
        return choose_solver(self.solver, penalty, task, len(training.resolved))

    def _start(self, task: Task, training: TrainingSet) -> Start | None:
        """Return the warm start on these rows, if it has as many kernels and outputs."""
        if self.warm_start is None:
            return None
        weights, support, coef = self.warm_start
        if len(weights) != len(training.resolved) or len(coef) != len(task.start()):
            return None
        everywhere = np.zeros((len(coef), max(len(training.X), support.max(initial=0) + 1)))
        everywhere[:, support] = coef
        return Start(weights, np.take(everywhere, training.rows, axis=1))


def read_penalty(penalty: Any) -> Penalty:
    """Check the argument `penalty`, and return it as an object."""
    if isinstance(penalty, str) and penalty in NAMED_PENALTIES:
        return NAMED_PENALTIES[penalty]()
    methods = ("value", "dual", "weights")
    if isinstance(penalty, type) or not all(hasattr(penalty, method) for method in methods):
        raise ValueError(
            f"penalty must be one of {', '.join(map(repr, NAMED_PENALTIES))}, or an object with "
            f"the methods {', '.join(methods)}, such as mklearn.penalties.Lp(1.5); got {penalty!r}."
        )
    return penalty
