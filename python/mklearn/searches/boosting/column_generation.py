"""LPBoost: add the weak learner of largest edge, and solve the linear programme again.

The programme's row weights jump between vertices, which stalls the plain method when nu is small.
The stabilised one searches mostly at the weights that have given the best upper bound.
"""

import itertools
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mklearn.common.arrays import Floats
from mklearn.searches.boosting.bracket import Bracket
from mklearn.searches.boosting.learners import Column, Learners
from mklearn.solvers.linear_program import LinearProgram
from mklearn.tasks.soft_margin import SoftMargin

IDLE_SOLVES = 20  # A column that has had no weight for so long leaves. It can be offered again.

STEADINESS = 0.8  # Learners are sought at this mix of the best row weights with the latest.
NU_GRID, LEAST_EDGE = np.geomspace(0.8, 0.03, 26).tolist(), 0.6  # in units of 1 / √(ν m)
LEAST_CUT = 1e-10  # To enter, a column's edge must pass the master's by this share of `unit`.


class Saddle(NamedTuple):
    """A solution of the master problem: the rows' weights, and the columns' weights."""

    coef: Floats  # the row weights, times the signs
    edge: float  # the largest of any column under them
    columns: list[Column]  # those that have weight
    weights: Floats


class Master:
    """Minimise γ over the task's dual variables, with every column's edge at most γ."""

    def __init__(self, task: SoftMargin, unit: float) -> None:
        self._task = task
        self._unit = unit
        # HiGHS's tolerances are absolute, so its variables are scaled to average 1.
        self._size = task.signs.size
        # Each output also has a variable for its sum of coefficients, raised by `_size`.
        n_outputs, n_rows = task.signs.shape
        upper = np.append(self._size * task.caps.ravel(), np.full(n_outputs, np.inf))
        self._lp = LinearProgram(upper)
        self._lp.add_row(np.arange(self._size), np.ones(self._size), self._size, self._size)
        for output, signs in enumerate(task.signs):
            variables = np.append(output * n_rows + np.arange(n_rows), self._size + output)
            self._lp.add_row(variables, np.append(-signs, 1.0), self._size, self._size)
        self._first_row = 1 + n_outputs
        self._columns: list[Column] = []
        self._idle = np.zeros(0, dtype=np.intp)
        self._edge = -np.inf

    def add(self, column: Column) -> bool:
        """Add a column, or return False if its values are beyond the solver's range."""
        n_outputs, n_rows = self._task.signs.shape
        # Less its median, a vote of ±1 is mostly 0, and the simplex method is faster for that.
        medians = np.quantile(column.values, 0.5, axis=1, method="lower")
        margins = (self._task.signs[column.outputs] * (column.values - medians[:, None])).ravel()
        entries = np.flatnonzero(margins)
        sums = self._size + np.arange(n_outputs)[column.outputs]
        variables = [column.outputs.start * n_rows + entries, sums, [self._size + n_outputs]]
        values = np.concatenate([-margins[entries], -medians, [self._unit]]) / self._unit
        least = -self._size * medians.sum() / self._unit
        added = self._lp.add_row(np.concatenate(variables), values, least)
        if added:
            self._columns.append(column)
            self._idle = np.append(self._idle, 0)
        return added

    def solve(self, deadline: float) -> Saddle | None:
        """Return the optimum, or None if HiGHS fails or the deadline passes."""
        vertex = self._lp.minimize(deadline)
        if vertex is None:
            return None
        signs = self._task.signs
        masses = vertex.point[: self._size].reshape(signs.shape) / self._size
        coef = self._task.make_feasible(signs * masses)
        weights = vertex.multipliers[self._first_row :]
        used = np.flatnonzero(weights > 1e-12)
        edge = float(vertex.point[-1]) * self._unit / self._size
        columns = [self._columns[p] for p in used]
        self._idle += 1
        self._idle[used] = 0
        # While the edge stands still, dropping columns could make the rounds cycle.
        if edge > self._edge + 1e-9 * abs(edge) and self._idle.max() >= 2 * IDLE_SOLVES:
            self._drop_idle_columns()
        self._edge = edge
        return Saddle(coef, edge, columns, weights[used] / weights[used].sum())

    def _drop_idle_columns(self) -> None:
        stays = self._idle < IDLE_SOLVES
        self._lp.delete_rows(self._first_row + np.flatnonzero(~stays))
        self._columns = [self._columns[p] for p in np.flatnonzero(stays)]
        self._idle = self._idle[stays]


class ColumnGeneration:
    """LPBoost by column generation, as a `Search` over any family of weak learners."""

    max_iter, patience = 2000, 300
    stall_advice = "raise tol or nu."

    def __init__(
        self, learners: Learners, task: SoftMargin, stabilize: bool, deadline: float
    ) -> None:
        self.bracket = Bracket(learners, task)
        self._learners = learners
        self._steadiness = STEADINESS if stabilize else 0.0
        self._deadline = deadline
        self._master = Master(task, learners.unit)
        self._centre = task.probe()
        self._pending = self._search(self._centre)
        if not self.bracket.is_void:
            self._solve_master(math.inf)

    @property
    def width(self) -> float:
        return self.bracket.width if self._learners.is_exact else 1 - self.bracket.objective

    def settle(self, tol: float) -> bool:
        if self._learners.is_exact:
            return self.bracket.is_void or self.bracket.gap <= tol
        return not self._pending

    def summary(self) -> dict[str, float]:
        return self.bracket.summary()

    def advance(self, idle: int) -> bool:
        if not self._pending:
            return False
        # Out of time, the loop has its own warning to give.
        return self._solve_master(self._deadline) or time.perf_counter() > self._deadline

    def _solve_master(self, deadline: float) -> bool:
        """Add the pending columns, solve, and find new columns. Return False on failure."""
        added = [self._master.add(column) for column in self._pending]
        saddle = self._master.solve(deadline) if any(added) else None
        if saddle is None:
            return False
        self.bracket.offer(self._learners.combine(saddle.columns, saddle.weights))
        needed = saddle.edge + LEAST_CUT * self._learners.unit
        for share in dict.fromkeys((self._steadiness, 0.0)):
            found = self._search(share * self._centre + (1 - share) * saddle.coef)
            self._pending = [column for column in found if column.edge(saddle.coef) > needed]
            if self._pending or self.bracket.is_void:
                break
        return True

    def _search(self, coef: Floats) -> list[Column]:
        """Return the learners of largest edge under `coef`, and update the upper bound."""
        offer = self._learners.offer(coef)
        if offer.edge < self.bracket.upper:
            self.bracket.upper, self._centre = offer.edge, coef
        if offer.is_void:
            self.bracket.declare_void()
            return []
        return offer.columns


def choose_nu(
    learners: Learners, task_for: Callable[[float], SoftMargin], deadline: float
) -> float:
    """Return about the least ν whose optimum stands out from chance.

    Row weights spread over ν m rows give a learner an edge of about 1 / √(ν m) by chance. Far below
    that, the vote fits noise, and the programme is slow to solve.
    """
    for above, nu in itertools.pairwise(NU_GRID):
        search = ColumnGeneration(learners, task := task_for(nu), True, deadline)
        wanted, bracket = LEAST_EDGE * math.sqrt(task.unit_cap), search.bracket
        while bracket.lower < wanted < bracket.upper and time.perf_counter() < deadline:
            if not search.advance(0):
                break
        if bracket.lower < wanted:
            return math.sqrt(above * nu)
    return NU_GRID[-1]
