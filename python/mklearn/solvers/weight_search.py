"""Certifying a solver's iterates, and setting the accuracy of its inner solves."""

import math
from typing import Any

import numpy as np

from mklearn.solvers.certificate import Certificate
from mklearn.solvers.problem import Problem
from mklearn.solvers.registry import Solver
from mklearn.solvers.solution import Solution
from mklearn.solvers.working_set import pruned_weights
from mklearn.tasks.base import Task

LEAD = 0.03  # the inner solves' accuracy, as a share of the gap. Tighter would waste time.
NOISE = 1e-12  # A smaller gap drifts down by rounding alone, which is no progress.
# An iteration is futile if all but this share of the gap is due to storage errors and rounding.
# The search ends after MOST_FUTILE of them in a row.
FUTILE, MOST_FUTILE = 0.003, 8


def stall_advice_for(task: Task) -> str:
    """Return what a user can change when a search on this task stops improving."""
    return (
        f"raise tol, {task.remedy}, or improve the scaling (standardise the features, normalise "
        "the kernels, and give precomputed ones in double precision)."
    )


class WeightSearch:
    """The `Search` for kernel weights, by any of the registered solvers."""

    def __init__(self, problem: Problem, solver: Solver) -> None:
        self.max_iter, self.patience = solver.max_iter, solver.patience
        self.stall_advice = stall_advice_for(problem.task)
        self.problem, self._n_futile = problem, 0
        if problem.bank.n_kernels == 1:
            problem.tighten(problem.task.lone_accuracy)
        self._iterates = solver.iterates(problem)
        self.latest = next(self._iterates)
        self.certificate = Certificate(problem, self.latest)

    @property
    def width(self) -> float:
        upper = self.certificate.model.upper
        return max(upper - self.certificate.lower, NOISE * abs(upper))

    def settle(self, tol: float) -> bool:
        self.certificate.model = self.certificate.rechecked(self.certificate.model, tol)
        if self.certificate.gap <= tol:
            self._prune(tol)
        return self.certificate.gap <= tol

    def summary(self) -> dict[str, Any]:
        return {
            "objective": self.certificate.model.objective,
            "gap": math.nan if self.problem.bank.indefinite else self.certificate.gap,
            "active_kernels": int(np.count_nonzero(self.solution().weights)),
            "svm_solves": self.problem.n_solves,
        }

    def advance(self, idle: int) -> bool:
        gap = self.problem.gap = self.certificate.gap
        # A gap that stands still may be held up by the inner solves' errors.
        self.problem.tighten(LEAD * min(gap, 1.0) / 10 ** min(10 * idle // self.patience, 12))
        iterate = next(self._iterates, None)
        if iterate is None:
            return False
        self.latest, width = iterate, self.width
        closable = self.certificate.width_without_errors(self.certificate.offer(iterate))
        is_futile = max(closable, width - self.width) < FUTILE * self.width
        self._n_futile = (self._n_futile + 1) * is_futile
        return self._n_futile < MOST_FUTILE

    def solution(self) -> Solution:
        return self.certificate.model.solution

    def _prune(self, tol: float) -> None:
        """Prefer the model without its negligible kernels, if that one is certified too."""
        problem, certificate = self.problem, self.certificate
        best = certificate.model.source
        weights = pruned_weights(problem.penalty, best.weights, best.prices)
        if weights is not None and problem.n_solves > 0:  # A solver without SVM solves stays so.
            problem.tighten(LEAD * tol)
            pruned = certificate.rechecked(certificate.offer(problem.solve(weights, best)), tol)
            if certificate.gap_of(pruned) <= tol:
                certificate.model = pruned
