"""LPBoost over kernels: by column generation, or as ℓ1 kernel learning with Newton's method."""

import math
from collections.abc import Sequence

import numpy as np

from mklearn.banks.bank import Bank
from mklearn.common.arrays import Floats
from mklearn.penalties import L1
from mklearn.searches.boosting.bracket import Bracket
from mklearn.searches.boosting.column_generation import ColumnGeneration
from mklearn.searches.boosting.learners import NO_EDGE, Column, Ensemble, Learners, Offer
from mklearn.solvers.problem import Problem
from mklearn.solvers.registry import SOLVERS
from mklearn.solvers.solution import Solution
from mklearn.solvers.weight_search import WeightSearch
from mklearn.tasks.soft_margin import SoftMargin

STABILIZED_OFFER = 5  # kernels in each round; the published algorithm takes one


class KernelLearners(Learners):
    """The best edge in kernel j's ball is sqrt(s_j), and coef @ K_j / sqrt(s_j) attains it.

    An ensemble's weights are the norms ‖f_j‖. Its members are the coefficients of f_j / ‖f_j‖, for
    the kernels that have weight.
    """

    def __init__(self, bank: Bank, n_outputs: int, n_offered: int = 1) -> None:
        super().__init__(n_outputs, bank.n_rows)
        self._bank, self._n_offered = bank, n_offered
        self._negligible = NO_EDGE**2 * bank.largest_diagonals()
        sizes = bank.mean_diagonals()
        self.unit = float(np.sqrt(np.median(sizes[sizes > 0]))) if sizes.any() else 1.0

    @property
    def is_exact(self) -> bool:
        return not self._bank.indefinite

    def is_void(self, prices: Floats) -> bool:
        """Say whether no kernel has an edge at these prices, so that the optimum is 0."""
        return bool((prices <= self._negligible).all())

    def offer(self, coef: Floats) -> Offer:
        bank = self._bank
        prices = bank.price_from_above(coef)
        best = np.argsort(-prices, kind="stable")[: self._n_offered]
        prices[best] = bank.price(coef, best)
        best = best[prices[best] > 0]
        products = bank.products(coef, best)
        columns = [
            Column((j, coef / edge), slice(0, len(coef)), values / edge)
            for j, edge, values in zip(best.tolist(), np.sqrt(prices[best]), products, strict=True)
        ]
        highest = prices + bank.price_errors(coef)
        return Offer(columns, float(np.sqrt(highest.max())), self.is_void(prices))

    def combine(self, columns: Sequence[Column], weights: Floats) -> Ensemble:
        owners = np.array([column.learner[0] for column in columns], dtype=np.intp)
        kernels, places = np.unique(owners, return_inverse=True)
        coef, outputs = np.zeros((2, len(kernels), *self._shape))
        for column, place, weight in zip(columns, places, weights, strict=True):
            coef[place] += weight * column.learner[1]
            outputs[place] += weight * column.values
        norms = np.zeros(self._bank.n_kernels)
        norms[kernels] = np.sqrt(np.maximum((coef * outputs).sum(axis=(1, 2)), 0))
        kept = norms[kernels] > 0
        # Learners of one kernel partly cancel, so scaling the norms' sum back to 1 is a free gain.
        total = norms.sum() or 1.0
        members = coef[kept] / norms[norms > 0, None, None]
        return Ensemble(norms / total, members, outputs[kept].sum(axis=0) / total)

    def worst_case(self, ensemble: Ensemble) -> tuple[Floats, float]:
        errors, total = np.zeros(self._shape), 0.0
        for j, coef in zip(np.argwhere(ensemble.weights), ensemble.members, strict=True):
            price_errors, output_errors = self._bank.errors(coef, ensemble.weights[j], j)
            errors += output_errors
            total += float(ensemble.weights[j] @ np.sqrt(1 + price_errors))
        return errors, total or 1.0

    def counts(self, ensemble: Ensemble) -> dict[str, int]:
        return {"active_kernels": len(ensemble.members), "svm_solves": 0}


class KernelColumns(ColumnGeneration):
    """Column generation, with the kernels' unit balls as learners."""

    def __init__(self, bank: Bank, task: SoftMargin, stabilize: bool, deadline: float) -> None:
        learners = KernelLearners(bank, len(task.signs), STABILIZED_OFFER if stabilize else 1)
        super().__init__(learners, task, stabilize, deadline)

    def solution(self) -> Solution:
        return _as_solution(self.bracket.ensemble)


class FastRoute(WeightSearch):
    """Newton's method on ℓ1 kernel learning with the soft-margin loss.

    If LPBoost's optimum is γ, that problem's is -γ² / 2, and the same function up to scale attains
    both.
    """

    def __init__(self, bank: Bank, task: SoftMargin, deadline: float) -> None:
        self._learners = KernelLearners(bank, len(task.signs))
        self.bracket = Bracket(self._learners, task)
        super().__init__(Problem(bank, task, L1(), deadline=deadline), SOLVERS["newton"])

    def settle(self, tol: float) -> bool:
        super().settle((1 + tol) ** 2 - 1)
        self.bracket.upper = math.sqrt(-2 * self.certificate.lower)
        if self._learners.is_void(self.latest.prices):
            self.bracket.declare_void()
            return True
        best = self.certificate.model.source
        total = best.norms.sum() or 1.0
        edges = np.sqrt(best.prices[best.norms > 0])
        members = best.fit.coef / edges[:, None, None]
        self.bracket.keep(Ensemble(best.norms / total, members, best.fit.outputs / total))
        return self.bracket.gap <= tol

    def summary(self) -> dict[str, float]:
        return {**self.bracket.summary(), "svm_solves": self.problem.n_solves}

    def solution(self) -> Solution:
        return _as_solution(self.bracket.ensemble)


def _as_solution(ensemble: Ensemble) -> Solution:
    weights, coef, outputs = ensemble
    return Solution(weights, coef, np.zeros(len(outputs)), outputs)
