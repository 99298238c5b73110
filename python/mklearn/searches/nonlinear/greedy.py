"""Searching a family of kernels that is too large to list: solve on a few, price all, add some."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats
from mklearn.kernels import Kernel
from mklearn.solvers.certificate import Model
from mklearn.solvers.loop import Limits, run
from mklearn.solvers.solution import Solution
from mklearn.solvers.weight_search import WeightSearch, stall_advice_for
from mklearn.tasks.base import Task

ROUGHEST, FINEST = 1e-2, 1e-12  # the relative gap to which a round is solved

MakeBank = Callable[[Sequence[Kernel]], Bank]


class GreedySearch(ABC):
    """A `Search` that solves on the kernels chosen so far, and adds the family's worst violators.

    Its duality gap is over the whole family.
    """

    max_iter = 200
    patience = 200  # The gap can stand still until the last kernel that matters has been added.

    def __init__(self, task: Task, make_bank: MakeBank, tol: float, deadline: float) -> None:
        self.stall_advice = stall_advice_for(task)
        self.kernels: list[Kernel] = []  # of the best model; all have weight
        self._task, self._make_bank, self._deadline = task, make_bank, deadline
        self._finest, self._accuracy = max(tol / 3, FINEST), max(tol / 3, ROUGHEST)
        self._upper, self._lower, self._n_solves = math.inf, 0.0, 0
        self._price(task.probe(), 0.0, 0.0)
        self._grow()
        self._round()

    @abstractmethod
    def _restricted(self) -> tuple[list[Kernel], WeightSearch]:
        """Start a search on the kernels chosen so far."""

    @abstractmethod
    def _conclude(self, search: WeightSearch) -> Model:
        """Return a finished round's model, and keep what the next round can start from."""

    @abstractmethod
    def _price(self, coef: Floats, inside: float, slack: float) -> float:
        """Bound the squared dual norm over the whole family, given `inside` for the chosen ones.

        Also record, for `_grow`, the kernels whose prices pass `inside` by more than `slack`.
        """

    @abstractmethod
    def _grow(self) -> bool:
        """Add some of the kernels that `_price` recorded. Return False if none is added."""

    @property
    def width(self) -> float:
        return max(self._upper - self._lower, 0.0)

    @property
    def gap(self) -> float:
        return self.width / max(self._upper, 1e-300)

    def settle(self, tol: float) -> bool:
        return self.gap <= tol

    def summary(self) -> dict[str, float]:
        return {
            "objective": self._objective,
            "gap": self.gap,
            "active_kernels": len(self.kernels),
            "svm_solves": self._n_solves,
        }

    def advance(self, idle: int) -> bool:
        if self._grow():
            self._accuracy = min(self._accuracy, max(self.gap / 10, self._finest))
        elif self._accuracy > self._finest:
            self._accuracy = self._finest
        else:
            return False
        self._round()
        return True

    def solution(self) -> Solution:
        return self._solution

    def _round(self) -> None:
        kernels, search = self._restricted()
        now = time.perf_counter()
        run(search, Limits(self._accuracy, None, self._deadline - now, now))
        model = self._conclude(search)
        self._n_solves += search.problem.n_solves
        if model.upper <= self._upper:
            kept = np.flatnonzero(model.solution.weights)
            self.kernels = [kernels[j] for j in kept]
            self._solution = model.solution._replace(weights=model.solution.weights[kept])
            self._upper, self._objective = model.upper, model.objective

        coef = search.certificate.lower_coef
        dual = self._task.dual(coef)
        inside = max(2 * (dual - search.certificate.lower), 0.0)
        highest = self._price(coef, inside, self._finest * self._upper)
        if dual > 0 and highest < math.inf:
            # While the family holds much better kernels, a shrunken `coef` proves more.
            t = dual / max(highest, dual)
            self._lower = max(self._lower, self._task.dual(t * coef) - t * t * highest / 2)
